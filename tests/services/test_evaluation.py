"""`evaluate`: its sample, metrics, species counts and HTML report."""

import subprocess
import sys
from collections import Counter
from html.parser import HTMLParser
from itertools import islice

import numpy as np
import pytest
from sklearn.metrics import accuracy_score, f1_score

from camtrap_al.domain.detection import Detection
from camtrap_al.domain.request import (
    LearnRequest,
)
from camtrap_al.services.annotation.open_batches import open_batch
from camtrap_al.services.holdout import iter_unlabelled_holdout
from camtrap_al.services.ingestion.grouping import publish_embeddings
from camtrap_al.storage.batches import AnnotationTask
from camtrap_al.storage.project import Project
from tests.projects import BOX, SPECIES_FRACTIONS, create_synthetic_survey, read_rows, write_rows


@pytest.fixture
def noisy_survey(tmp_path):
    """A survey whose model makes mistakes, with 60 training labels."""
    survey = create_synthetic_survey(tmp_path, media_per_camera=240, noise=2.5)
    survey.record_true_labels(survey.list_paths(held_out=False)[::15][:60])
    return survey


def request_holdout_sheet(cli, survey, count):
    sheet = (
        cli.project_directory.parent
        / f"sheet{len(list(cli.project_directory.parent.glob('*.csv')))}.csv"
    )
    cli("suggest", "--batch", 0, "--holdout", count, "--out", sheet)
    return sheet, survey.fill_sheet(sheet)


def label_holdout(cli, survey, count):
    sheet, rows = request_holdout_sheet(cli, survey, count)
    cli("label", sheet)
    return rows


def export_predictions(cli):
    cli("export", "--format", "csv", "--out", file := cli.project_directory.parent / "all.txt.csv")
    return {row["path"]: row["label"] for row in read_rows(file)}


def test_metrics_match_exported_predictions(cli, noisy_survey):
    predicted = export_predictions(cli)
    rows = label_holdout(cli, noisy_survey, 40)

    result = cli("evaluate", "--json").json

    pair = [row["label"] for row in rows], [predicted[row["path"]] for row in rows]
    assert (result["n_holdout"], result["n_clusters"]) == (40, 40)
    assert result["accuracy"] == pytest.approx(accuracy_score(*pair))
    assert result["macro_f1"] == pytest.approx(f1_score(*pair, average="macro"))
    assert result["accuracy_interval"][0] < result["accuracy"] < result["accuracy_interval"][1] < 1
    assert result["outlook"]["learning_curve"][-1]["accuracy"]["value"] == result["accuracy"]
    assert f"{result['accuracy']:.3f}" in cli("evaluate").stdout


def test_non_random_labels_do_not_change_metrics(cli, noisy_survey):
    predicted = export_predictions(cli)
    sampled_paths = {row["path"] for row in label_holdout(cli, noisy_survey, 20)}
    before = cli("evaluate", "--json").json
    others = [path for path in noisy_survey.list_paths(held_out=True) if path not in sampled_paths]

    noisy_survey.record_true_labels(
        [path for path in others if predicted[path] == noisy_survey.true_labels[path]][::4]
    )

    after = cli("evaluate", "--json").json
    assert (after["n_holdout"], after["accuracy"]) == (20, before["accuracy"])
    assert "picked by hand" in after["notes"][-1]


def test_skipping_difficult_rows_does_not_raise_lower_limit(cli, noisy_survey):
    predicted = export_predictions(cli)
    sheet, rows = request_holdout_sheet(cli, noisy_survey, 70)
    correct_rows = [row for row in rows if predicted[row["path"]] == row["label"]]

    cli("label", write_rows(sheet, correct_rows))

    result = cli("evaluate", "--json").json
    assert result["n_skipped"] > 5
    assert result["accuracy_interval"][0] < len(correct_rows) / len(rows)


@pytest.mark.slow
def test_trailing_unlabelled_rows_do_not_count_as_skipped(cli, noisy_survey):
    sheet, rows = request_holdout_sheet(cli, noisy_survey, 70)
    cli("label", write_rows(sheet, rows[:30]))
    request_holdout_sheet(cli, noisy_survey, 5)

    result = cli("evaluate", "--json").json

    assert (result["n_holdout"], result["n_skipped"]) == (30, 0)


@pytest.mark.slow
def test_unstarted_batch_does_not_count_as_skipped(cli, noisy_survey):
    with Project(noisy_survey.project_directory) as project:  # as `review` does for two tabs
        unlabelled_ids = iter_unlabelled_holdout(project)
        for _ in range(2):
            media_ids = list(islice(unlabelled_ids, 3))
            open_batch(
                project,
                LearnRequest(),
                [AnnotationTask(media_id, "holdout", True) for media_id in media_ids],
            )
        second_paths = [media.path for media in project.media.get_media_by_ids(media_ids).values()]
    noisy_survey.record_true_labels(second_paths)

    result = cli("evaluate", "--json").json

    assert (result["n_holdout"], result["n_skipped"]) == (3, 0)


def test_unknown_is_excluded_and_untrained_species_is_an_error(cli, noisy_survey):
    sheet, rows = request_holdout_sheet(cli, noisy_survey, 3)
    for row, label in zip(
        rows, ["unknown", "wolverine", ";".join([*SPECIES_FRACTIONS][1:])], strict=True
    ):
        row["label"] = label
    cli("label", write_rows(sheet, rows))

    result = cli("evaluate", "--json").json

    assert (result["n_holdout"], result["n_unknown"]) == (2, 1)
    (wolverine,) = (row for row in result["species"] if row["species"] == "wolverine")
    assert (wolverine["recall"]["value"], wolverine["precision"]) == (0, None)
    assert 6 < result["cross_entropy"] < 14
    assert result["outlook"]["unmet_species_chance"]["value"] == pytest.approx(0.5)


@pytest.mark.slow
def test_camera_holdout_uses_cameras_as_clusters(cli, tmp_path):
    survey = create_synthetic_survey(tmp_path, camera_count=10, holdout_by="camera")
    survey.record_true_labels(survey.list_paths(held_out=False)[::9])
    label_holdout(cli, survey, 40)

    result = cli("evaluate", "--json").json

    assert (result["n_holdout"], result["n_clusters"]) == (40, 2)
    assert result["accuracy_interval"][0] < 0.3


@pytest.mark.slow
def test_new_media_widen_counts_until_sampled(cli, noisy_survey):
    label_holdout(cli, noisy_survey, 40)
    noisy_survey.add_cameras(2, 240)

    result = cli("evaluate", "--json").json

    assert "480" in result["notes"][-1]
    assert all(count["photos"]["high"] > 480 for count in result["outlook"]["counts"])
    label_holdout(cli, noisy_survey, 40)
    assert not cli("evaluate", "--json").json["notes"]


@pytest.mark.slow
def test_counts_cover_shifted_unlabelled_season(cli, tmp_path):
    survey = create_synthetic_survey(
        tmp_path, media_per_camera=240, species_fractions={"deer": 0.5, "fox": 0.5}
    )
    survey.record_true_labels(survey.true_labels)
    survey.species_fractions = {
        "deer": 0.5,
        "lynx": 0.5,
    }  # every lynx is predicted as a fox
    survey.add_cameras(2, 480)
    label_holdout(cli, survey, 100)

    counts = cli("evaluate", "--json").json["outlook"]["counts"]

    truth = Counter(survey.true_labels.values())
    assert {count["species"] for count in counts} == {*truth}
    assert all(
        count["photos"]["low"] <= truth[count["species"]] <= count["photos"]["high"]
        for count in counts
    )


def test_burst_label_does_not_count_empty_frames_as_species(cli, survey, tmp_path):
    # A hare is visible in only one frame of each of these bursts.
    first_frames = [
        path
        for path in survey.list_paths(held_out=False)[::3]
        if survey.true_labels[path] == "empty"
    ][:8]
    survey.record_true_labels(
        path
        for path in survey.list_paths(held_out=False)[1::3]
        if survey.true_labels[path] != "empty"
    )
    rows = [{"path": path, "label": "hare", "scope": "burst"} for path in first_frames]
    cli("label", write_rows(tmp_path / "hares.csv", rows))
    label_holdout(cli, survey, 20)

    counts = cli("evaluate", "--json").json["outlook"]["counts"]

    (hare,) = (count for count in counts if count["species"] == "hare")
    assert hare["labelled"] == hare["photos"]["low"] == 8
    assert sum(count["photos"]["value"] for count in counts) == len(survey.true_labels)


def test_status_shows_curve_summary_without_torch_and_flags_outdated(cli, noisy_survey):
    label_holdout(cli, noisy_survey, 40)
    cli("suggest")
    code = "import sys; sys.modules['torch'] = None; from camtrap_al.cli.app import main; main()"
    command = [sys.executable, "-c", code, "--project", cli.project_directory, "status"]

    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout

    assert "Learning curve" in output
    assert "not yet met" in output
    state = cli("status", "--json").json
    assert state["outlook_current"]
    assert state["outlook"] == cli("evaluate", "--json").json["outlook"]
    noisy_survey.record_true_labels(noisy_survey.list_paths(held_out=False)[1:2])
    assert "brings it up to date" in cli("status").stdout


class ReportParser(HTMLParser):
    """The tags, URLs and text of the HTML report in `file`."""

    def __init__(self, file):
        super().__init__()
        self.tags, self.sources, self.text = [], [], ""
        self.feed(file.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.sources += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_report_is_self_contained_shows_errors_and_escapes_names(cli, noisy_survey, tmp_path):
    name = "<script>alert(1)</script>"
    sheet, rows = request_holdout_sheet(cli, noisy_survey, 30)
    cli("label", write_rows(sheet, [rows[0] | {"label": name}, *rows[1:]]), "--new-species", name)

    result = cli("evaluate", "--json", "--report", tmp_path / "report.html").json

    page = ReportParser(tmp_path / "report.html")
    assert "script" not in page.tags
    assert name in page.text
    assert all(source.startswith("data:image/") for source in page.sources)
    images = [source for source in page.sources if source.startswith("data:image/jpeg")]
    assert len(images) == round(30 * (1 - result["accuracy"]))


def test_error_messages_include_hint(cli, survey, tmp_path):
    assert "no training label" in cli.expect_error("evaluate")
    survey.record_true_labels(survey.list_paths(held_out=False)[:10])
    assert "--holdout" in cli.expect_error("evaluate")
    assert ".html" in cli.expect_error("evaluate", "--report", tmp_path / "IMG_0001.JPG")


def test_empty_frame_with_burst_label_is_not_an_error(cli, survey, tmp_path):
    survey.record_true_labels(survey.list_paths(held_out=False)[::2])
    with survey.open_project() as project, project.write_transaction():
        paths_by_id = dict(project.media.iter_paths(project.media.load_catalog().ids))
        empty_id = next(
            media_id
            for media_id, path in paths_by_id.items()
            if survey.true_labels[path] == "empty"
        )
        last_frame_ids = [
            media_id for media_id in project.media.list_ids_by_role("holdout") if media_id % 3 == 0
        ]
        (features,) = project.embeddings.read_frame_embeddings(np.array([empty_id]))
        project.embeddings.save_frame_embeddings(
            [(media_id, features, [Detection(0, BOX, 0.1)]) for media_id in last_frame_ids]
        )
    rows = [
        {"path": path, "label": survey.true_labels[path], "scope": "burst"}
        for path in survey.list_paths(held_out=True)[::3]
    ]
    cli("label", write_rows(tmp_path / "bursts.csv", rows))

    result = cli("evaluate", "--json").json

    assert result["accuracy"] > 0.9
    assert "guess for their burst" in result["notes"][0]


@pytest.mark.slow
def test_result_reports_embedded_share(cli, noisy_survey):
    with noisy_survey.open_project() as project, project.write_transaction():
        project.db.execute("UPDATE media SET embedded = 0, burst = NULL WHERE (id - 1) / 3 % 4 = 0")
        publish_embeddings(project)
    label_holdout(cli, noisy_survey, 30)

    result, status = cli("evaluate", "--json").json, cli("status", "--json").json

    assert (result["share_embedded"], result["n_holdout"], status["finished"]) == (0.75, 30, False)
    assert result["notes"][0].startswith("75% of the photos are embedded")


def test_report_omits_images_of_people(cli, noisy_survey, tmp_path):
    sheet, rows = request_holdout_sheet(cli, noisy_survey, 5)
    cli("label", write_rows(sheet, [row | {"label": "person"} for row in rows]))

    result = cli("evaluate", "--report", tmp_path / "report.html")

    assert "Assumed to be animals: 'deer'" in result.stderr
    page = ReportParser(tmp_path / "report.html")
    assert page.text.count("Not shown") == 5
    assert not [source for source in page.sources if source.startswith("data:image/jpeg")]


def test_report_shows_one_error_per_burst(cli, noisy_survey, tmp_path):
    predicted = export_predictions(cli)
    rows = label_holdout(cli, noisy_survey, 200)
    wrong_paths = [row["path"] for row in rows if predicted[row["path"]] != row["label"]]
    bursts = {(path[:5], int(path[-9:-4]) // 3) for path in wrong_paths}
    assert len(bursts) < len(wrong_paths)

    cli("evaluate", "--report", report := tmp_path / "evaluation.html")

    page = report.read_text("utf-8")
    assert page.count("</strong>, taken for") == len(bursts)
    assert "Trained on 60 labelled photos" in page and "<th>confirmed</th>" in page
