"""The learner, as used by a project and by a simulation."""

import sqlite3
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from camtrap_al.domain.annotation import Scope
from camtrap_al.learning.learner import TrainingLabel, build_training_labels
from camtrap_al.services.prediction.snapshot import Snapshot
from camtrap_al.simulation.dataset import load_simulation_dataset
from camtrap_al.simulation.replay import Split, replay_campaign
from camtrap_al.simulation.settings import Campaign
from camtrap_al.storage.media import Role
from tests.projects import write_rows
from tests.simulation.clusters import create_learner, make_clusters


@pytest.mark.parametrize("policy", ["vig", "margin"])
def test_simulation_and_cli_select_same_rows(cli, survey, tmp_path, policy):
    truth = [{"path": path, "label": label} for path, label in survey.true_labels.items()]
    with survey.open_project() as project:
        project.media.set_role(project.media.load_catalog().ids, Role.POOL)
        dataset, _ = load_simulation_dataset(
            project, write_rows(tmp_path / "truth.csv", truth), None
        )
    rows = np.arange(len(truth))
    split = Split.from_rows(dataset, rows, rows, seed=0)
    simulated = replay_campaign(split, Campaign(policy, policy, 8), 32, {}).picks
    queried_paths = []
    for _ in range(4):
        sheet = tmp_path / "sheet.csv"
        cli("suggest", "--policy", policy, "--batch", 8, "--holdout", 0, "--out", sheet)
        queried_paths += [row["path"] for row in survey.fill_sheet(sheet)]
        cli("label", sheet)
    assert queried_paths == [truth[row]["path"] for row in simulated]


def test_predictions_are_independent_of_label_order_and_requested_rows():
    dataset = make_clusters()
    learner = create_learner(dataset)
    labels = build_training_labels({row: dataset.labels[row] for row in range(0, 120, 4)})
    probabilities = learner.fit(labels).predict_proba()
    rows = np.array([200, 7, 7, 131])
    np.testing.assert_allclose(
        learner.fit(labels[::-1]).predict_proba(rows), probabilities[rows], 1e-4
    )
    top = learner.fit(labels).predict()
    np.testing.assert_array_equal(probabilities[np.arange(240), top.classes], top.confidences)


@pytest.mark.parametrize(("name", "expected_rows"), [("fox", [99]), ("empty", [99, 0, 1, 2])])
def test_inherited_labels_are_examples_only_when_empty(name, expected_rows):
    learner = replace(create_learner(make_clusters()), bursts=np.zeros(240, int))
    labels = [TrainingLabel(row, (name,), Scope.BURST, row != 99) for row in range(240)]
    assert [row for row, _ in learner.fit(labels).list_examples()] == expected_rows


def zero_middle_bytes(content):
    return content[: len(content) // 2] + bytes(64) + content[len(content) // 2 + 64 :]


@pytest.mark.parametrize(
    "corrupt",
    [
        zero_middle_bytes,
        lambda content: content[:-99],
        lambda content: content[:200] + b"\xff" * 9999,
    ],
)
def test_snapshot_ignores_corrupt_cache_files(survey, corrupt):
    survey.record_true_labels(survey.list_paths(held_out=False)[:40])
    with survey.open_project() as project:
        original = Snapshot(project)
        inputs, confidences = np.array(original.inputs), original.predictions.confidences
        files = list(project.cache_directory.glob("*.np?"))
        assert len(files) == 3
        for file in files:
            content = corrupt(file.read_bytes())
            file.unlink()
            file.write_bytes(content)
        reloaded = Snapshot(project)
        np.testing.assert_array_equal(reloaded.predictions.confidences, confidences)
        np.testing.assert_array_equal(reloaded.inputs, inputs)


def test_publish_predictions_succeeds_during_concurrent_write(survey):
    query = "SELECT media, species FROM guesses JOIN media ON id = media ORDER BY id"
    with survey.open_project() as reader, survey.open_project() as project:
        assert not reader.predictions.attach_database()
        assert reader.db.execute(query).fetchall() == []
        for count in (3, 60):
            survey.record_true_labels(survey.list_paths(held_out=False)[:count])
            snapshot = Snapshot(project)
            with closing(sqlite3.connect(survey.project_directory / "project.sqlite")) as writer:
                writer.execute("BEGIN IMMEDIATE")
                snapshot.publish_predictions()
            assert reader.predictions.attach_database()
            names = snapshot.predictions.get_names()
            assert reader.db.execute(query).fetchall() == list(enumerate(names.tolist(), 1))
