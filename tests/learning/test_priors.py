"""Priors from a saved model or external predictions, and their fusion with the labels."""

import io
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse import csr_array

from camtrap_al.domain.annotation import LabelType
from camtrap_al.domain.errors import UserError
from camtrap_al.domain.prediction import ExternalClass
from camtrap_al.formats.model_file import read_model
from camtrap_al.learning.learner import build_training_labels
from camtrap_al.learning.prior import Prior
from camtrap_al.services.annotation.species_edits import set_type
from camtrap_al.services.prediction.saved_model import (
    resolve_model_embedding_config,
    set_starting_model,
)
from camtrap_al.services.prediction.snapshot import Snapshot
from tests.conftest import CliRunner
from tests.projects import create_synthetic_survey, read_rows
from tests.simulation.clusters import create_learner, make_clusters

DATASET = make_clusters(burst_count=600, frames_per_burst=1, spread=2.5)
LEARNER = create_learner(DATASET)


def build_prior(names):
    classes, columns = np.unique(names, return_inverse=True)
    return Prior(tuple(classes.tolist()), csr_array(0.9 * np.eye(len(classes))[columns]))


def fit_with_prior(prior, label_count):
    return replace(LEARNER, prior=prior).fit(
        build_training_labels(dict(enumerate(DATASET.labels[:label_count])))
    )


def compute_accuracy(prior, label_count):
    learner = fit_with_prior(prior, label_count)
    return np.mean((learner.predict().get_names() == DATASET.labels)[100:])


def test_accurate_prior_predicts_without_labels_and_improves_accuracy():
    external = np.where(np.arange(600) % 10, DATASET.labels, np.roll(DATASET.labels, 1))
    assert compute_accuracy(build_prior(external), 0) == np.mean((external == DATASET.labels)[100:])
    assert compute_accuracy(build_prior(external), 40) > max(0.9, compute_accuracy(None, 40) + 0.1)


@pytest.mark.parametrize("names", [DATASET.labels, np.array(["zebra", "gnu", "lion"]).repeat(200)])
def test_random_prior_does_not_reduce_accuracy(names):
    prior = build_prior(np.random.default_rng(0).permutation(names))
    assert compute_accuracy(prior, 60) > compute_accuracy(None, 60) - 0.02


def test_prior_without_empty_class_preserves_empty_probability():
    external = np.where(DATASET.labels == "fox", "fox", ["deer", "lynx"] * 300)
    external[-9:] = "gnu"
    learner = fit_with_prior(build_prior(external), 60)
    assert "gnu" in learner.species
    without_prior = replace(learner, prior=None, fusion=None)
    with_prior, expected = (
        model.predict_proba()[:, model.species.index("empty")] for model in (learner, without_prior)
    )
    np.testing.assert_allclose(with_prior, expected, atol=1e-4)


def test_fusion_maps_differently_named_classes():
    prior = build_prior(np.char.add("wild ", DATASET.labels))
    assert compute_accuracy(prior, 40) > 0.95
    assert fit_with_prior(prior, 40).score_prior_disagreement()[:40].max() < 0.5


def test_fusion_keeps_unlabelled_species_after_one_prior_error():
    external, unlabelled_species = DATASET.labels.copy(), "fox"
    labelled = np.flatnonzero(external != unlabelled_species)[:30]
    external[labelled[0]] = unlabelled_species
    labels = build_training_labels({row: DATASET.labels[row] for row in labelled})
    learner = replace(LEARNER, prior=build_prior(external)).fit(labels)
    predictions = learner.predict().get_names()
    assert np.mean(predictions[DATASET.labels == unlabelled_species] == unlabelled_species) > 0.9


def test_disagreement_is_positive_where_top_classes_differ():
    external = DATASET.labels.copy()
    error_rows = np.flatnonzero(external == "empty")[-20:]
    external[error_rows] = "fox"
    learner = fit_with_prior(build_prior(external), 100)
    without_prior = replace(learner, prior=None, fusion=None)
    disagrees = without_prior.predict().get_names() != external
    np.testing.assert_array_equal(learner.score_prior_disagreement() > 0, disagrees)
    assert disagrees[error_rows].mean() > 0.8


@pytest.fixture(scope="module")
def model_file(tmp_path_factory):
    directory = tmp_path_factory.mktemp("last season")
    survey = create_synthetic_survey(directory)
    survey.record_true_labels(survey.list_paths(held_out=False)[::3])
    with survey.open_project() as project:
        set_type(project, "raccoon", LabelType.PERSON, "test")
    CliRunner(survey.project_directory)("model", "save", directory / "season.model")
    return directory / "season.model"


def export_labels(cli, tmp_path):
    cli("export", "--out", tmp_path / "labels.csv")
    return read_rows(tmp_path / "labels.csv")


def test_starting_model_predicts_without_labels_and_follows_renames(cli, model_file, tmp_path):
    survey = create_synthetic_survey(tmp_path, seed=1)
    with survey.open_project() as project:
        set_starting_model(project, read_model(model_file))
        assert project.labels.get_species_list().is_person_or_vehicle("raccoon")
    rows = export_labels(cli, tmp_path)
    assert {row["source"] for row in rows} == {"model"}
    assert np.mean([row["label"] == survey.true_labels[row["path"]] for row in rows]) > 0.95
    survey.record_true_labels(
        [path for path in survey.list_paths(held_out=False) if survey.true_labels[path] == "fox"][
            :1
        ]
    )
    cli("species", "rename", "fox", "Vulpes vulpes")
    labels = {row["label"] for row in export_labels(cli, tmp_path)}
    assert {"Vulpes vulpes", "deer", "empty"} <= labels and "fox" not in labels


def test_model_file_contains_no_paths_or_pickles(model_file):
    with np.load(model_file, allow_pickle=False) as arrays:
        content = b"".join(arrays[name].tobytes() for name in arrays)
    assert b"last season" not in content and b"IMG_" not in content


def rewrite_arrays(content, **changes):
    with np.load(io.BytesIO(content)) as arrays:
        changed = {name: changes.get(name, np.asarray)(array) for name, array in arrays.items()}
    np.savez(stream := io.BytesIO(), **changed)
    return stream.getvalue()


def build_oversized_archive(_):
    with zipfile.ZipFile(stream := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("description.npy", bytes(65 << 20))
    return stream.getvalue()


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda content: b"",
        lambda content: content[:-100],
        lambda content: content[:2000] + bytes(50) + content[2050:],
        lambda content: rewrite_arrays(content, head=lambda array: array * np.nan),
        lambda content: rewrite_arrays(content, head=lambda array: array[:, 1:]),
        lambda content: rewrite_arrays(content, anchors=lambda array: array[:, 1:]),
        lambda content: rewrite_arrays(content, centre=lambda array: array.astype(object)),
        build_oversized_archive,
    ],
)
def test_read_model_rejects_corrupt_file_with_hint(model_file, tmp_path, corrupt):
    (tmp_path / "bad.model").write_bytes(corrupt(model_file.read_bytes()))
    with pytest.raises(UserError, match=r"bad\.model is damaged.*model save"):
        read_model(tmp_path / "bad.model")


def test_incompatible_embedding_config_is_rejected_with_hint(model_file):
    model = read_model(model_file)
    assert (
        resolve_model_embedding_config(model, model.embedding_config, is_fixed=True)
        == model.embedding_config
    )
    with pytest.raises(UserError, match=r"other features.*--speed balanced"):
        resolve_model_embedding_config(
            model, replace(model.embedding_config, digest="other weights"), is_fixed=False
        )


def test_model_save_requires_labels_and_does_not_overwrite_user_file(cli, survey, tmp_path):
    assert "two classes" in cli.expect_error("model", "save", tmp_path / "new.model")
    survey.record_true_labels(survey.list_paths(held_out=False)[:60])
    (tmp_path / "thesis.docx").write_text("three years")
    assert "did not write it" in cli.expect_error("model", "save", tmp_path / "thesis.docx")


def test_external_classes_match_labels_by_spelling_or_scientific_name(survey):
    classes = [
        ExternalClass("Red Fox", "fox"),
        ExternalClass("DEER", None),
        ExternalClass("x", None),
    ]
    external = [{"fox": 0, "deer": 1}.get(label, 2) for label in survey.true_labels.values()]
    pool_paths = survey.list_paths(held_out=False)
    with survey.open_project() as project:
        rows = np.array([(row, 0, class_index, 0.9) for row, class_index in enumerate(external)])
        project.detections.store_predictions(list(survey.true_labels), classes, rows)
        predictions = Snapshot(project).predictions
        assert list(np.array(predictions.species)[predictions.classes]) == [
            classes[index].name for index in external
        ]
        survey.record_true_labels(
            [
                next(path for path in pool_paths if survey.true_labels[path] == name)
                for name in ("fox", "deer")
            ]
        )
        assert Snapshot(project).predictions.species == ("deer", "fox", "x")
