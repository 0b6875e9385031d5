"""The queues for people, model disagreement, attributes and external examples."""

import numpy as np
import pytest
from PIL import Image

from camtrap_al.domain.prediction import ExternalClass
from tests.conftest import SAMPLE_DIRECTORY
from tests.projects import read_rows, write_rows


def test_people_queue_selects_one_task_per_suspected_burst(cli, survey):
    assert not cli("suggest", "--people", "--json").json["rows"]
    survey.true_labels = {
        path: name.replace("fox", "person") for path, name in survey.true_labels.items()
    }
    survey.record_true_labels(survey.list_paths(held_out=False)[:120])

    rows = cli("suggest", "--people", "--batch", 8, "--json").json["rows"]

    assert [(survey.true_labels[row["path"]], row["scope"]) for row in rows] == [
        ("person", "burst")
    ] * 8
    assert len({(row["camera"], row["taken_at"][:13]) for row in rows}) == 8


def test_disagreement_queue_ranks_external_model_error_first(cli, survey):
    survey.record_true_labels(survey.list_paths(held_out=False)[::3])
    assert "Two models" in cli.expect_error("suggest", "--disagreements")
    names, external_classes = np.unique([*survey.true_labels.values()], return_inverse=True)
    external_classes[30:33] = (external_classes[30] + 1) % len(names)
    with survey.open_project() as project:
        classes = [ExternalClass(str(name), None) for name in names]
        rows = np.array(
            [(index, 0, class_index, 0.9) for index, class_index in enumerate(external_classes)]
        )
        project.detections.store_predictions([*survey.true_labels], classes, rows)

    first = cli("suggest", "--disagreements", "--json").json["rows"][0]

    assert first["path"] in [*survey.true_labels][30:33]


@pytest.mark.slow
def test_attribute_is_queried_and_evaluated(cli, survey, tmp_path):
    def label_rows(rows):
        for row in rows:
            row["label"] = survey.true_labels[row["path"]]
            row["sex"] = {"deer": "male", "fox": "female"}.get(row["label"], "")
        cli("label", write_rows(tmp_path / "answers.csv", rows))

    label_rows([{"path": path} for path in survey.list_paths(held_out=False)[::6]])
    baseline_rows = cli("suggest", "--json").json["rows"]
    sheet = cli("suggest", "--task", "sex", "--holdout", 40, "--json").json["sheet"]
    rows = read_rows(sheet)
    assert "sex" in rows[0]
    assert [row["path"] for row in rows[:20]] != [row["path"] for row in baseline_rows[:20]]
    label_rows(rows)

    (sex,) = cli("evaluate", "--json", "--report", tmp_path / "r.html").json["attributes"]

    assert sex["n_holdout"] == sum(bool(row["sex"]) for row in rows if row["purpose"] == "holdout")
    assert sex["accuracy"]["value"] > max(0.9, sex["commonest_share"])
    assert "always the commonest" in (tmp_path / "r.html").read_text()
    assert "Choose from" in cli.expect_error("suggest", "--task", "colour")
    assert "--task" in cli.expect_error("suggest", "--task", "sex", "--policy", "random")


@pytest.mark.slow
def test_external_example_finds_similar_images(cli, sample_project, tmp_path):
    truth = {row["path"]: row["label"] for row in read_rows(SAMPLE_DIRECTORY / "answers.csv")}
    first = next(
        row for row in cli("suggest", "--json").json["rows"] if truth[row["path"]] != "empty"
    )
    with Image.open(SAMPLE_DIRECTORY / "photos" / first["path"]) as image:
        image.save(external_file := tmp_path / first["path"].rpartition("/")[2], quality=70)

    rows = cli("suggest", "--like", external_file, "--batch", 3, "--json").json["rows"]

    assert truth[rows[0]["path"]] == truth[first["path"]]
    external_file.write_text("not an image")
    assert "cannot be used" in cli.expect_error("suggest", "--like", external_file, "--batch", 3)
