"""An attribute is predicted only for species whose labels show that it is predictable."""

import numpy as np
import pytest

from camtrap_al.services.prediction.attribute_predictions import (
    find_reliable_values,
    predict_attributes,
)
from camtrap_al.services.prediction.snapshot import Snapshot
from tests.projects import FRAMES_PER_BURST, create_synthetic_survey, read_rows, write_rows

# Feature clusters. Sows and males differ in their features, and both are labelled `boar`.
CLUSTER_FRACTIONS = {"sow": 0.35, "male": 0.35, "fox": 0.3}
SPECIES = {"sow": "boar", "male": "boar", "fox": "fox"}
SEXES = {"sow": "female", "male": "male", "fox": "male"}


@pytest.fixture
def survey(tmp_path):
    return create_synthetic_survey(
        tmp_path, camera_count=4, media_per_camera=150, species_fractions=CLUSTER_FRACTIONS
    )


@pytest.fixture
def import_sexes(survey, cli, tmp_path):
    def import_labels(get_sex, *, burst_count=110, held_out=False):
        paths = survey.list_paths(held_out=held_out)[::FRAMES_PER_BURST][:burst_count]
        clusters = [survey.true_labels[path] for path in paths]
        rows = [
            {"path": path, "label": SPECIES[cluster], "sex": get_sex(cluster)}
            for path, cluster in zip(paths, clusters, strict=True)
        ]
        cli("label", write_rows(tmp_path / "sexes.csv", rows))

    return import_labels


def export_predicted_rows(cli):
    rows = read_rows(cli("export", "--json").json["out"])
    return [row for row in rows if row.get("model_sex")]


def test_attribute_is_not_predicted_from_one_value_per_species(cli, import_sexes):
    import_sexes(lambda cluster: "" if cluster == "male" else SEXES[cluster])
    assert export_predicted_rows(cli) == []


def test_attribute_is_not_predicted_from_too_few_bursts(cli, import_sexes):
    import_sexes(SEXES.get, burst_count=24)
    assert export_predicted_rows(cli) == []


@pytest.mark.parametrize("female_fraction", [0.5, 0.9])
def test_attribute_is_not_predicted_when_independent_of_features(
    cli, import_sexes, female_fraction
):
    rng = np.random.default_rng(0)
    import_sexes(lambda _: "female" if rng.random() < female_fraction else "male", burst_count=200)
    assert export_predicted_rows(cli) == []


def test_reliable_values_are_predicted_for_their_species_only(cli, survey, import_sexes):
    import_sexes(SEXES.get)
    rows = export_predicted_rows(cli)
    assert {(row["label"], row["sex"], row["model_sex"]) for row in rows} == {
        ("boar", "", "female"),
        ("boar", "", "male"),
    }
    assert (
        np.mean([row["model_sex"] == SEXES[survey.true_labels[row["path"]]] for row in rows]) > 0.95
    )
    clusters = dict(enumerate(survey.true_labels.values(), 1))
    with survey.open_project() as project:
        species_by_id = {media_id: SPECIES[cluster] for media_id, cluster in clusters.items()}
        predictions = predict_attributes(Snapshot(project), species_by_id)
    assert {clusters[media_id] for media_id, values in predictions.items() if values} == {
        "sow",
        "male",
    }


def test_find_reliable_values_ignores_held_out_labels(survey, import_sexes):
    import_sexes(SEXES.get, burst_count=24)
    import_sexes(SEXES.get, held_out=True)
    with survey.open_project() as project:
        assert find_reliable_values(Snapshot(project)) == {}
