"""The project, model file and interfaces of the format 3 release still work.

`format_3/make.py` ran that release, and the files beside it are its output.
"""

import io
import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from camtrap_al.formats.model_file import read_model, serialise_model
from tests.conftest import SAMPLE_DIRECTORY
from tests.golden.contracts import list_options, list_output_names, list_stored_fields
from tests.projects import read_rows

GOLDEN = Path(__file__).with_name("format_3")


def read_golden_json(name):
    return json.loads((GOLDEN / f"{name}.json").read_bytes())


def is_json_superset(actual, expected):
    """Return whether the JSON value `actual` equals `expected`, apart from additional keys."""
    if isinstance(expected, dict):
        return all(
            key in actual and is_json_superset(actual[key], expected[key]) for key in expected
        )
    if isinstance(expected, list):
        return len(actual) == len(expected) and all(
            map(is_json_superset, actual, expected, strict=True)
        )
    return actual == expected


@pytest.fixture
def released_project(cli, monkeypatch):
    monkeypatch.setenv("CAMTRAP_AL_LABELLER", "ana")
    shutil.copytree(GOLDEN / "project", cli.project_directory)
    cli("relink", SAMPLE_DIRECTORY / "photos")
    return cli.project_directory


def test_released_options_exist():
    assert set(read_golden_json("contracts")["options"]) - set(list_options()) == set()


def test_released_state_fields_keep_their_serialised_names():
    assert set(read_golden_json("contracts")["stored"]) - set(list_stored_fields()) == set()


def test_released_json_keys_and_csv_columns_exist(cli, released_project, tmp_path):
    corrections = GOLDEN / "corrections.csv"
    actual = list_output_names(
        lambda *arguments: cli(*arguments).stdout,
        tmp_path / "out",
        corrections=corrections,
        truth=SAMPLE_DIRECTORY / "answers.csv",
        path=read_rows(corrections)[0]["path"],
    )
    missing = {
        output: set(names) - set(actual.get(output, ()))
        for output, names in read_golden_json("contracts")["outputs"].items()
    }
    assert {output: names for output, names in missing.items() if names} == {}


def test_trusted_labels_export_as_released(cli, released_project, tmp_path):
    cli("export", "--out", tmp_path / "export.csv")
    actual, expected = read_rows(tmp_path / "export.csv"), read_rows(GOLDEN / "export.csv")
    assert {row["source"] for row in expected} == {"human", "accepted", "model"}
    for actual_row, row in zip(actual, expected, strict=True):
        columns = ("path", "burst", "timestamp", "source") if row["source"] == "model" else row
        assert [actual_row[column] for column in columns] == [row[column] for column in columns]


@pytest.mark.parametrize("command", ["history", "clock", "agreement", "deployments"])
def test_command_output_is_as_released(cli, released_project, command):
    assert is_json_superset(cli(command, "--json").json, read_golden_json(command))


def test_open_batch_resumes_with_its_stored_request(cli, released_project, tmp_path):
    def read_requests(directory):
        with closing(sqlite3.connect(directory / "project.sqlite")) as db:
            return [json.loads(text) for (text,) in db.execute("SELECT request FROM batches")]

    requests = read_requests(released_project)
    cli("suggest", "--finish", "--batch", "6", "--out", tmp_path / "open.csv")
    assert read_rows(tmp_path / "open.csv") == read_rows(GOLDEN / "open.csv")
    assert read_requests(released_project) == requests


def test_model_file_round_trips_with_all_arrays_and_fields():
    content = serialise_model(read_model(GOLDEN / "model.npz"))
    with np.load(io.BytesIO(content)) as actual, np.load(GOLDEN / "model.npz") as expected:
        assert set(actual) == set(expected)
        for name in set(expected) - {"description"}:
            np.testing.assert_array_equal(actual[name], expected[name])
        descriptions = [json.loads(file["description"].tobytes()) for file in (actual, expected)]
    for description in descriptions:
        description["species_list"]["sensitive"].sort()  # stored as a set
    assert is_json_superset(*descriptions)
