"""Tests of the crop stage in a project, from `init` onwards."""

import shutil
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest
from safetensors.torch import save_file

from camtrap_al.domain.detection import Box, Detection
from camtrap_al.domain.embedding import DINOV2_LARGE, Speed
from camtrap_al.domain.errors import UserError
from camtrap_al.embedding.backbone import build_embedding_config
from camtrap_al.embedding.crop_selection import EMPTY_OBJECTNESS_THRESHOLD
from camtrap_al.embedding.pipeline import EmbeddingPipeline, embed_file
from camtrap_al.services.ingestion import embedding, embedding_queue
from camtrap_al.storage.project import Project
from tests.conftest import SAMPLE_DIRECTORY, CliRunner
from tests.embedding.conftest import STUB_CROP_CONFIG, patch_crop_config
from tests.projects import read_rows, write_rows

pytestmark = pytest.mark.slow

TRUE_LABELS = {
    row["path"]: row["label"] for row in read_rows(SAMPLE_DIRECTORY / "answers.csv")[:24]
}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    directory = tmp_path_factory.mktemp("photos")
    for path in TRUE_LABELS:
        (directory / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(SAMPLE_DIRECTORY / "photos" / path, directory / path)
    return directory


def init_project(root, directory, crop_config):
    with patch_crop_config(crop_config):
        CliRunner(directory / "project")("init", root)
    return directory / "project"


@pytest.fixture(scope="module")
def two_stage_project(root, tmp_path_factory):
    return init_project(root, tmp_path_factory.mktemp("both"), STUB_CROP_CONFIG)


@pytest.fixture(scope="module")
def format_1_project(root, tmp_path_factory):
    """A project as format 1 stored it: inline crops, and no checksum or objectness."""
    directory = init_project(root, tmp_path_factory.mktemp("released"), None)
    with Project(directory) as project, project.write_transaction():
        project.db.execute("UPDATE frames SET presence = NULL, checksum = NULL")
    return directory


@pytest.fixture
def project(two_stage_project, cli):
    with Project(shutil.copytree(two_stage_project, cli.project_directory)) as opened:
        yield opened


def get_paths(project, ids):
    return {path for _, path in project.media.iter_paths(ids)}


def read_crops(project):
    ids = project.embeddings.list_crop_ids()
    return ids.tolist(), project.embeddings.read_crop_embeddings(ids).tobytes()


def import_labels(cli, paths):
    rows = [{"path": path, "label": TRUE_LABELS[path]} for path in paths]
    cli("label", write_rows(cli.project_directory.parent / "labels.csv", rows))


def assert_one_crop_per_animal_burst(project):
    catalog, cropped = project.media.load_catalog(), project.embeddings.list_crop_ids()
    animals = [
        media_id
        for media_id, path in project.media.iter_paths(catalog.ids)
        if TRUE_LABELS[path] != "empty"
    ]
    animal_bursts = set(catalog.bursts[catalog.get_membership_mask(animals)])
    assert animal_bursts <= set(catalog.bursts[catalog.get_membership_mask(cropped)])
    assert len(cropped) <= len(set(catalog.bursts)) + 2


def test_animal_bursts_have_crops_and_empty_frames_do_not(project):
    assert_one_crop_per_animal_burst(project)
    ids, cropped = project.media.load_catalog().ids, project.embeddings.list_crop_ids()
    low_objectness_ids = ids[project.embeddings.get_objectness(ids) < EMPTY_OBJECTNESS_THRESHOLD]
    assert {TRUE_LABELS[path] for path in get_paths(project, low_objectness_ids)} == {"empty"}
    assert not np.isin(low_objectness_ids, cropped).any()


def test_embed_file_matches_project_embedding(project, root, tmp_path):
    (media_id,) = ids = project.embeddings.list_crop_ids()[:1]
    result = embed_file(root / get_paths(project, [media_id]).pop(), project.embedding_config)
    np.testing.assert_array_equal(
        result.frame_embedding, project.embeddings.read_frame_embeddings(ids)[0]
    )
    # The box may differ slightly, because a single file has no background suppression.
    stored_crops = project.embeddings.read_crop_embeddings(
        project.embeddings.list_crop_ids()
    ).astype(float)
    assert np.corrcoef(result.crop_embedding, stored_crops)[0, 1:].argmax() == 0
    (tmp_path / "text.jpg").write_text("a fox")
    with pytest.raises(UserError, match=r"text\.jpg cannot be used as an example: not an image"):
        embed_file(tmp_path / "text.jpg", project.embedding_config)


def test_stored_detections_are_sorted_by_frame_quality(project):
    (media_id,) = ids = project.media.load_catalog().ids[:1]
    # The last has higher objectness than the second, but a tiny box.
    cases = [(0, 0.5, 0.9), (2, 0.5, 0.7), (1, 0.01, 0.8)]
    detections = tuple(
        Detection(number, Box(0, 0, side, side), objectness) for number, side, objectness in cases
    )
    with project.write_transaction():
        project.embeddings.save_frame_embeddings(
            [(int(media_id), project.embeddings.read_frame_embeddings(ids)[0], detections)]
        )
    assert [
        detection.frame_number for detection in project.embeddings.get_detections(ids)[media_id]
    ] == [0, 2, 1]


def test_deleted_crops_are_recomputed_without_frame_embeddings(project, cli):
    before = read_crops(project)
    next(cli.project_directory.rglob("close-up-*")).unlink()
    assert "Embedded" not in cli("add").stdout
    assert read_crops(project) == before


def test_training_labels_add_crops_and_holdout_labels_do_not(project, cli, monkeypatch):
    monkeypatch.setattr(embedding_queue, "ANIMAL_OBJECTNESS_THRESHOLD", 0)
    catalog, cropped = (
        project.media.load_catalog(),
        get_paths(project, project.embeddings.list_crop_ids()),
    )
    animals = {path for path in TRUE_LABELS if TRUE_LABELS[path] != "empty"} - cropped
    held_out = animals & get_paths(project, catalog.ids[catalog.held_out])
    assert held_out
    import_labels(cli, animals)
    revision = project.revision
    assert embedding.embed_priority_crops(cli.project_directory) == len(animals - held_out)
    assert get_paths(project, project.embeddings.list_crop_ids()) == cropped | animals - held_out
    assert project.revision > revision
    assert embedding.embed_priority_crops(cli.project_directory) == 0


def test_low_objectness_frame_is_candidate_only_in_uncropped_burst(project):
    catalog, cropped = project.media.load_catalog(), project.embeddings.list_crop_ids()
    is_uncropped_burst = ~np.isin(
        catalog.bursts, catalog.bursts[catalog.get_membership_mask(cropped)]
    )
    assert (
        project.embeddings.find_crop_candidates(catalog.ids, 1.1)
        == catalog.ids[is_uncropped_burst].tolist()
    )


def test_one_uncertain_crop_is_added_per_new_label(project, cli, monkeypatch):
    monkeypatch.setattr(embedding_queue, "MIN_LABELS_FOR_UNCERTAINTY", 2)
    monkeypatch.setattr(embedding_queue, "UNCERTAIN_CONFIDENCE_THRESHOLD", 1.1)
    catalog, cropped = project.media.load_catalog(), project.embeddings.list_crop_ids()
    labelled_ids = np.intersect1d(cropped, catalog.ids[~catalog.held_out])[:2]
    import_labels(cli, get_paths(project, labelled_ids))
    cli("add")
    cli("add")
    added = np.setdiff1d(project.embeddings.list_crop_ids(), cropped)
    assert len(added) == 2
    assert len(set(catalog.bursts[catalog.get_membership_mask([*added, *labelled_ids])])) == 4


def test_format_1_project_adds_crop_stage_and_keeps_its_data(format_1_project, cli, monkeypatch):
    def raise_connection_error(*_):
        raise UserError("No connection.")

    with Project(shutil.copytree(format_1_project, cli.project_directory)) as project:
        import_labels(cli, list(TRUE_LABELS)[:1])
        before = (
            project.embedding_config,
            project.embeddings.file.read_bytes(),
            project.labels.list_current_labels(),
        )
        with monkeypatch.context() as offline:
            offline.setattr("camtrap_al.embedding.backbone.require_weights", raise_connection_error)
            assert "Carrying on without it. No connection." in cli("add").stderr
        with monkeypatch.context() as interrupted:
            interrupted.setattr(EmbeddingPipeline, "embed_crops", raise_connection_error)
            assert cli.run_command("add").exit_code
        assert project.embedding_config == before[0]

        assert "Embedded" not in cli("add").stdout
        assert project.embedding_config == replace(before[0], close_up=STUB_CROP_CONFIG)
        assert (
            project.embeddings.file.read_bytes(),
            project.labels.list_current_labels(),
        ) == before[1:]
        assert_one_crop_per_animal_burst(project)


def test_best_speed_only_adds_crops(project, cli, root):
    cropped = project.embeddings.list_crop_ids()
    assert "Embedded" not in cli("init", root, "--speed", "best").stdout
    assert len(project.embeddings.list_crop_ids()) > 1.5 * len(cropped)


def test_suggest_reads_whole_bursts_during_embedding(
    cli, root, small_backbone, tmp_path, monkeypatch
):
    partial_catalogs = []

    @contextmanager
    def suggest_during_progress(title, total):
        def advance_progress():
            with Project(cli.project_directory) as project:
                catalog = project.revision and project.media.load_catalog()
            if catalog and not partial_catalogs:
                cli("suggest", "--batch", 2, "--holdout", 0, "--out", tmp_path / "sheet.csv")
                partial_catalogs.append(catalog)

        yield advance_progress

    monkeypatch.setattr(embedding, "MIN_PUBLISH_COUNT", 8)
    monkeypatch.setattr(embedding, "SAVE_INTERVAL_SECONDS", 0)
    monkeypatch.setattr("camtrap_al.cli.ingestion.show_progress", suggest_during_progress)
    cli("init", root, "--backbone", small_backbone)
    with Project(cli.project_directory) as project:
        full_catalog = project.media.load_catalog()
    assert 8 <= len(partial_catalogs[0]) < len(full_catalog)
    assert np.isin(full_catalog.bursts, partial_catalogs[0].bursts).sum() == len(
        partial_catalogs[0]
    )
    assert len(read_rows(tmp_path / "sheet.csv")) == 2


def test_local_weights_files_enable_both_stages(dinov2, tmp_path, monkeypatch):
    default, small = build_embedding_config(None, Speed.BALANCED), tmp_path / "model.safetensors"
    monkeypatch.delattr("camtrap_al.embedding.weights._load_from_hub")
    monkeypatch.delattr("camtrap_al.embedding.backbone.fetch_published_weights")
    save_file(dinov2.state_dict(), small)
    assert build_embedding_config(str(small), Speed.BALANCED).close_up is None
    shutil.copy(small, tmp_path / f"{DINOV2_LARGE}.safetensors")
    assert build_embedding_config(str(small), Speed.BALANCED).stages == default.stages
