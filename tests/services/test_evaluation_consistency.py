"""`evaluate` and `status` agree with the labels, and their metrics with each other."""

import re
from collections import Counter

import numpy as np
import pytest
from sklearn.metrics import confusion_matrix

from camtrap_al.reports import evaluation as evaluation_report
from camtrap_al.services.evaluation.learning_curve import (
    CURVE_SUMMARY,
    is_summary_current,
    load_curve_summary,
)
from camtrap_al.statistics.evaluation import evaluate_outcomes
from camtrap_al.statistics.metrics import compare_predictions
from tests.projects import create_synthetic_survey, write_rows
from tests.services.test_evaluation import (
    ReportParser,
    label_holdout,
    request_holdout_sheet,
)

SPECIES = ["deer", "fox", "lynx"]


@pytest.fixture
def trained_survey(tmp_path):
    """A survey with 60 training labels, whose model makes errors."""
    survey = create_synthetic_survey(tmp_path, media_per_camera=240, noise=2.5)
    survey.record_true_labels(survey.list_paths(held_out=False)[::15][:60])
    return survey


def import_labels(cli, rows):
    cli("label", write_rows(cli.project_directory.parent / "labels.csv", rows))


def get_counts(cli):
    counts = cli("evaluate", "--json").json["outlook"]["counts"]
    return {count["species"]: count["photos"] for count in counts}


def test_editing_counts_does_not_change_learning_curve(cli, trained_survey):
    label_holdout(cli, trained_survey, 40)
    expected = cli("evaluate", "--json").json["outlook"]
    truth = trained_survey.true_labels
    earliest_paths = trained_survey.list_paths(held_out=False)[::15][:30]
    animal_paths = [path for path in earliest_paths if truth[path] != "empty"]

    import_labels(cli, [{"path": path, "label": truth[path], "count": 2} for path in animal_paths])

    actual = cli("evaluate", "--json").json["outlook"]
    assert actual.pop("state") != expected.pop("state")
    assert actual == expected


def test_matrix_reproduces_precision_and_recall_with_weights_and_multiple_species():
    rng = np.random.default_rng(0)
    present = np.eye(3, dtype=bool)[rng.integers(3, size=200)] | (rng.random((200, 3)) < 0.2)
    outcomes = compare_predictions(present, rng.random((200, 3)))

    evaluation = evaluate_outcomes(outcomes, SPECIES, rng.uniform(1, 9, 200), np.arange(200))

    cells = np.array(evaluation_report._build_matrix(evaluation).cells)
    assert cells.shape == (3, 4)
    assert cells[:, :3].sum() == pytest.approx(200)
    for index, scores in enumerate(evaluation.species):
        assert cells[index, index] / cells[index].sum() == pytest.approx(scores.recall.value)
        assert cells[index, index] / cells[:, index].sum() == pytest.approx(scores.precision.value)


def test_matrix_keeps_unweighted_counts_and_folds_rare_classes(monkeypatch):
    truth, predictions, weights = np.random.default_rng(0).integers(3, size=(3, 90))
    evaluation = evaluate_outcomes(
        compare_predictions(truth, np.eye(3)[predictions]), SPECIES, weights + 1.0, np.arange(90)
    )
    expected = confusion_matrix(truth, predictions)
    for cell in evaluation.confusions:
        indices = SPECIES.index(cell.truth), SPECIES.index(cell.predicted)
        assert cell.sampled_photos == expected[indices]

    monkeypatch.setattr(evaluation_report, "MAX_MATRIX_SPECIES", 1)
    first_row, other_row = evaluation_report._build_matrix(evaluation).cells

    scores = evaluation.species[0]
    assert first_row[0] / sum(first_row) == pytest.approx(scores.recall.value)
    assert first_row[0] / (first_row[0] + other_row[0]) == pytest.approx(scores.precision.value)


def test_one_held_out_image_yields_intervals_without_point_estimates(cli, trained_survey, tmp_path):
    sheet, (row,) = request_holdout_sheet(cli, trained_survey, 1)
    cli("label", write_rows(sheet, [row | {"label": "wolverine"}]))

    output = cli("evaluate", "--report", tmp_path / "report.html").stdout

    page_text, status_output = ReportParser(tmp_path / "report.html").text, cli("status").stdout
    for text in (output, page_text):
        assert "Accuracy cannot be stated" in text
    for text in (output, page_text, status_output):
        assert "0.00 to 0.9" in text
        assert not re.search(r"right for|0\.000|0\.00 \(|100\.0% \(", text)
    assert cli("evaluate", "--json").json["sufficient_sample"] is False
    assert cli("status", "--json").json["outlook"]["sufficient_sample"] is False


def test_many_images_from_two_clusters_are_insufficient():
    outcomes = compare_predictions(np.zeros(100, int), np.tile([0.9, 0.1], (100, 1)))
    assert evaluate_outcomes(outcomes, SPECIES[:2], np.ones(100), np.arange(100)).sufficient_sample
    assert not evaluate_outcomes(
        outcomes, SPECIES[:2], np.ones(100), np.arange(100) % 2
    ).sufficient_sample


def test_skipped_rows_widen_curve_and_summary_metric_equally(cli, trained_survey):
    sheet, rows = request_holdout_sheet(cli, trained_survey, 50)
    cli("label", write_rows(sheet, rows[10:]))

    result = cli("evaluate", "--json").json

    accuracy = result["outlook"]["learning_curve"][-1]["accuracy"]
    assert result["n_skipped"] == 10
    assert [accuracy["low"], accuracy["high"]] == pytest.approx(result["accuracy_interval"])
    assert result["sufficient_sample"] == result["outlook"]["sufficient_sample"] is True


@pytest.mark.parametrize("unlabelled_bursts", [0, 2])
def test_burst_labels_bound_counts(cli, survey, tmp_path, unlabelled_bursts):
    paths = [*survey.list_paths(held_out=False)[::3], *survey.list_paths(held_out=True)[::3]]
    labels = {path: survey.true_labels[path] for path in paths[unlabelled_bursts:]}
    labels |= {paths[5]: "bear", paths[6]: "otter;mink"}
    import_labels(cli, [{"path": path, "label": labels[path], "scope": "burst"} for path in labels])

    counts = get_counts(cli)

    slack = 3 * unlabelled_bursts
    for name in ("bear", "otter", "mink"):
        assert 1 == counts[name]["low"] <= counts[name]["value"] <= 3 + slack
        assert counts[name]["high"] == 3 + slack
    burst_counts = Counter(labels.values())
    assert counts["deer"]["low"] == burst_counts["deer"]
    assert counts["deer"]["high"] == 3 * burst_counts["deer"] + slack
    assert counts["empty"]["low"] == 3 * burst_counts["empty"]
    summary = cli("evaluate", "--json", "--report", tmp_path / "report.html").json["outlook"]
    assert summary["unmet_species_chance"]["high"] == pytest.approx(slack / len(survey.true_labels))


def test_status_omits_counts_that_later_labels_may_contradict(cli, trained_survey):
    label_holdout(cli, trained_survey, 30)
    assert get_counts(cli)
    assert cli("status", "--json").json["outlook"]["counts"]

    trained_survey.record_true_labels(trained_survey.true_labels)

    assert cli("status", "--json").json["outlook"]["counts"] == []
    expected = Counter(trained_survey.true_labels.values())
    assert get_counts(cli) == {
        name: {"value": count, "low": count, "high": count} for name, count in expected.items()
    }


def test_curve_summary_without_version_is_outdated(cli, trained_survey):
    label_holdout(cli, trained_survey, 40)
    cli("evaluate")
    with trained_survey.open_project() as project:
        project.db.execute(
            "UPDATE state SET value = json_remove(value, '$.state[2]', '$.sufficient_sample') "
            "WHERE name = ?",
            (CURVE_SUMMARY.name,),
        )
        summary = load_curve_summary(project)
        assert not is_summary_current(summary, project)
    assert (summary.counts, summary.sufficient_sample) == ([], True)
