"""Overwrite protection for output files."""

import shutil
import subprocess
import sys

import pytest

from tests.conftest import REPOSITORY_ROOT
from tests.formats.survey_records import fill_templates
from tests.projects import read_rows, write_rows


@pytest.fixture
def export_file(survey, cli, tmp_path):
    survey.record_true_labels(survey.list_paths(held_out=False)[:30:3])
    cli("export", "--out", tmp_path / "labels.csv")
    return tmp_path / "labels.csv"


def expect_overwrite_error(cli, file, *command):
    """Run `command` (default: export to `file`), assert `file` is unchanged; return the error."""
    original_content = file.read_bytes()
    message = cli.expect_error(*(command or ("export", "--out", file)))
    assert file.read_bytes() == original_content
    return message


def test_unmodified_export_is_overwritten_after_rename(export_file, survey, cli, tmp_path):
    survey.record_true_labels(survey.list_paths(held_out=False)[30:33])
    renamed_file = export_file.rename(tmp_path / "moved.csv")
    cli("export", "--out", renamed_file)
    assert sum(row["source"] == "human" for row in read_rows(renamed_file)) == 13


@pytest.mark.parametrize(
    ("name", "content"),
    [("notes.txt", b"mine"), ("found.json", b"{}"), ("IMG.JPG", b""), ("mine.csv", b"a,b\n1,2\n")],
)
def test_user_file_is_not_overwritten(survey, cli, tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert "did not write it" in expect_overwrite_error(cli, tmp_path / name)


def test_imported_user_label_file_is_not_overwritten(survey, cli, tmp_path):
    path = survey.list_paths(held_out=False)[0]
    user_file = write_rows(tmp_path / "labels.csv", [{"path": path, "label": "fox"}])
    cli("label", user_file)
    assert "did not write it" in expect_overwrite_error(cli, user_file)


def test_export_rejects_directory_or_workbook_path(survey, cli, tmp_path):
    assert "not a file" in cli.expect_error("export", "--out", tmp_path)
    assert "written as CSV" in cli.expect_error("export", "--out", tmp_path / "new.xlsx")


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"weather": "sleet"}, "column of your own ('weather')"),
        ({"problem": "lens fogged"}, "'lens fogged' under 'problem' on line 2"),
        ({"camera": "cam02"}, "'cam02' under 'camera'"),
        ({"timestamp": "2025-05-01T07:07:00"}, "under 'timestamp'"),
        ({"label": "", "count": "12"}, "'12' under 'count'"),
    ],
)
def test_export_with_edited_cells_is_not_overwritten(export_file, cli, cells, message):
    first_row, *other_rows = read_rows(export_file)
    write_rows(export_file, [first_row | cells, *other_rows])
    cli.run_command("label", export_file)
    assert message in expect_overwrite_error(cli, export_file)


@pytest.mark.parametrize("source", ["human", "model"])
def test_export_with_note_is_overwritten_only_after_import(export_file, cli, source):
    rows = [row | {"notes": ""} for row in read_rows(export_file)]
    next(row for row in rows if row["source"] == source)["notes"] = "limps"
    write_rows(export_file, rows)
    expect_overwrite_error(cli, export_file)
    cli.run_command("label", export_file, "--labeller", "test")
    cli.run_command("export", "--out", export_file)
    assert "limps" in export_file.read_text()


def test_package_with_added_column_is_not_overwritten(survey, cli, tmp_path):
    fill_templates(cli)
    export_command = ("export", "--format", "camtrap-dp", "--out", tmp_path / "package")
    cli(*export_command)
    cli(*export_command)
    table = tmp_path / "package/deployments.csv"
    write_rows(table, [row | {"habitat": "heath"} for row in read_rows(table)])
    assert "has been changed" in expect_overwrite_error(cli, table, *export_command)


def test_export_with_line_above_header_is_not_overwritten(export_file, cli):
    export_file.write_bytes(
        b"Checked up to row 40\r\n" + export_file.read_bytes().removeprefix(b"\xef\xbb\xbf")
    )
    assert "above its header" in expect_overwrite_error(cli, export_file)


def test_export_reformatted_by_spreadsheet_is_overwritten(export_file, cli):
    rows = [
        row | {"timestamp": f"{time[5:7]}/{time[8:10]}/{time[:4]} {time[11:16]}", "": ""}
        for row in read_rows(export_file)[::-2]
        if (time := row["timestamp"])
    ]
    write_rows(
        export_file, [row | {"confidence": row["confidence"][:5].replace(".", ",")} for row in rows]
    )
    cli("export", "--out", export_file)
    assert len(read_rows(export_file)) == 300


def test_imported_sheet_is_overwritten_without_cache(survey, cli, tmp_path):
    sheet = tmp_path / "sheet.csv"
    for _ in range(2):
        cli("suggest", "--out", sheet)
        survey.fill_sheet(sheet)
        cli("label", sheet)
        shutil.rmtree(cli.project_directory / "cache", ignore_errors=True)
    cli("suggest", "--out", sheet)
    assert not any(row["label"] for row in read_rows(sheet))


EXIT_AFTER_FIRST_OUTPUT = """
import os, pathlib
from camtrap_al.cli.app import main

def exit_after(rename):
    def rename_and_exit(source, target):
        rename(source, target)
        if pathlib.Path(target).name.startswith("output"):
            os._exit(9)
    return rename_and_exit

pathlib.Path.replace = exit_after(pathlib.Path.replace)
pathlib.Path.rename = exit_after(pathlib.Path.rename)
main()
"""


@pytest.mark.parametrize(
    "command",
    [
        "export --out output.csv",
        "export --format camtrap-dp --out output",
        "suggest --out output.csv",
        "report --out output.html",
        "model save output.npz",
    ],
)
def test_rerun_succeeds_after_kill_just_after_output_appears(survey, cli, tmp_path, command):
    survey.record_true_labels(survey.list_paths(held_out=False)[:30:3])
    fill_templates(cli)
    *arguments, output_name = command.split()
    arguments.append(output := tmp_path / output_name)
    program = [sys.executable, "-c", EXIT_AFTER_FIRST_OUTPUT, "--project", cli.project_directory]
    assert subprocess.run([*program, *arguments], cwd=REPOSITORY_ROOT).returncode == 9
    assert output.exists()
    cli(*arguments)
