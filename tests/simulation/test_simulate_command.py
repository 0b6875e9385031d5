"""The `simulate` command and its ground-truth table."""

from dataclasses import replace

import numpy as np
import pytest

from camtrap_al.simulation.dataset import load_simulation_dataset
from tests.conftest import dump_database
from tests.projects import read_rows, write_rows

QUICK_OPTIONS = (
    "--policy",
    "margin",
    "--policy",
    "random",
    "--budget",
    30,
    "--repeats",
    2,
    "--jobs",
    1,
)


@pytest.fixture
def rows(survey):
    """Return the ground-truth rows, with days of ten images that split some bursts of three."""
    return [
        {"path": path, "label": label, "Day": f"day {index // 10}", "site": "the only one"}
        for index, (path, label) in enumerate(survey.true_labels.items())
    ]


@pytest.fixture
def truth_file(rows, tmp_path):
    return write_rows(tmp_path / "truth.csv", rows)


def load_dataset(survey, truth_file, group_by=None):
    with survey.open_project() as project:
        return load_simulation_dataset(project, truth_file, group_by)


def dump_without_written_files(project):
    return [line for line in dump_database(project) if "written_files" not in line]


def test_simulate_writes_outputs_resumes_and_leaves_project_unchanged(cli, survey, truth_file):
    survey.record_true_labels(survey.list_paths(held_out=False)[:5])
    before = dump_without_written_files(cli.project_directory)
    first = cli("simulate", truth_file, *QUICK_OPTIONS, "--no-sweeps")
    output_directory = cli.project_directory / "simulation"
    assert str(output_directory / "report.html") in first.stdout and "Simulating" in first.stderr
    curves = read_rows(output_directory / "curves.csv")
    assert [row["labels"] for row in curves] == ["20", "30"] * 4
    assert all(0.6 < float(row["accuracy"]) <= 1 for row in curves)

    resumed = cli("simulate", truth_file, *QUICK_OPTIONS, "--no-sweeps", "--json")
    assert (
        "Simulating" not in resumed.stderr and read_rows(output_directory / "curves.csv") == curves
    )
    margin = next(result for result in resumed.json["policies"] if result["policy"] == "margin")
    f1 = [float(row["macro_f1"]) for row in curves if row["policy"] == "margin"]
    assert margin["mean_macro_f1"]["mean"] == pytest.approx(np.mean(f1), abs=1e-5)
    assert dump_without_written_files(cli.project_directory) == before


@pytest.mark.parametrize(
    ("group_by", "group_count"), [(None, 100), ("camera", 5), ("DAY", 10), ("path", 300)]
)
def test_only_grouping_by_path_splits_bursts(survey, truth_file, group_by, group_count):
    dataset, _ = load_dataset(survey, truth_file, group_by)
    assert len(set(dataset.groups)) == group_count
    pool, test_rows = dataset.split_rows(0.3, 0)
    assert bool(set(dataset.bursts[pool]) & set(dataset.bursts[test_rows])) == (group_by == "path")


def test_spreadsheet_formatted_truth_loads_same_dataset(survey, rows, truth_file):
    expected, _ = load_dataset(survey, truth_file, "day")
    lines = [
        f"{row['Day']};{row['label'].title()} ;{row['path']}" for row in [*rows[::-1], rows[0]]
    ]
    text = "\r\n".join(["Season 2025;;", "Day;LABEL;Path", *lines, ";;"]).replace("/", "\\")
    truth_file.write_text(text, encoding="utf-8-sig", newline="")
    actual, excluded_counts = load_dataset(survey, truth_file, "day")
    in_lower_case = replace(actual, labels=np.char.lower(actual.labels))
    assert in_lower_case.fingerprint == expected.fingerprint and not excluded_counts
    assert {"empty", "Fox"} <= set(actual.labels)


def test_unusable_truth_rows_are_excluded_and_counted(survey, rows, truth_file):
    rows = [row | {"source": "human"} for row in rows]
    for row, label in zip(rows, ["", "Unknown", "fox; deer"], strict=False):
        row["label"] = label
    rows[3]["source"] = "model"
    dataset, excluded_counts = load_dataset(survey, write_rows(truth_file, rows))
    assert list(dataset.labels) == list(survey.true_labels.values())[4:]
    assert sorted(excluded_counts.values()) == [1, 1, 2]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"path": "cam09/IMG_1.JPG"}, "line 7: 'cam09/IMG_1.JPG' is not a photo"),
        ({"path": "cam01/IMG_00000.JPG", "label": "yeti"}, "another label or group on line 2"),
        ({"Day": ""}, "line 7: the 'day' cell is empty"),
    ],
)
def test_invalid_truth_row_error_names_line(cli, rows, truth_file, overrides, message):
    rows[5] |= overrides
    assert message in cli.expect_error(
        "simulate", write_rows(truth_file, rows), "--group-by", "day"
    )


def test_simulate_rejects_invalid_options_before_writing(cli, rows, truth_file):
    for options, message in [
        (("--group-by", "site"), "Too few groups"),
        (("--group-by", "week"), "no column headed 'week'"),
        (("--budget", 250), "beyond the pool"),
        (("--budget", 0), "1 or more"),
        (("--repeats", 0), "--repeats"),
        (("--test-share", 30), "between 0 and 1"),
        (("--q", 0), "always zero"),
    ]:
        assert message in cli.expect_error("simulate", truth_file, *options)
    write_rows(truth_file, [row | {"label": "fox"} for row in rows])
    assert "two classes" in cli.expect_error("simulate", truth_file)
    assert not (cli.project_directory / "simulation").exists()


@pytest.mark.parametrize("name", ["curves.csv", "sweeps.csv", "report.html"])
def test_simulate_does_not_overwrite_or_delete_user_file(cli, truth_file, tmp_path, name):
    (tmp_path / name).write_text("my own work")
    assert name in cli.expect_error(
        "simulate", truth_file, *QUICK_OPTIONS, "--no-sweeps", "--out", tmp_path
    )
    assert (tmp_path / name).read_text() == "my own work"


def test_report_omits_bursts_with_person_or_vehicle(cli, survey, rows, truth_file):
    for row in rows:
        row["label"] = {"deer": "person", "fox": "vehicle"}.get(row["label"], row["label"])
    for row in rows[::3]:  # excluded rows also count
        row["label"] = row["label"].replace("raccoon", "raccoon; person")
    cli("simulate", write_rows(truth_file, rows), *QUICK_OPTIONS, "--no-sweeps")
    html = (cli.project_directory / "simulation/report.html").read_text(encoding="utf-8")
    shown_labels = {label for path, label in survey.true_labels.items() if path in html}
    assert shown_labels and shown_labels <= {"empty", "lynx"}
