"""A format 1 project migrates without data loss.

`format_1/make.py` created it with the first release, whose output is in the files beside it.
"""

import json
import multiprocessing
import shutil
import sqlite3
from collections import Counter
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from camtrap_al.storage.backups import BackupReason, BackupStore
from camtrap_al.storage.database import DATABASE_NAME
from camtrap_al.storage.format import FORMAT_VERSION
from camtrap_al.storage.project import Project
from sample_data.answer import fill_sheet
from tests.conftest import SAMPLE_DIRECTORY
from tests.projects import read_rows

GOLDEN = Path(__file__).with_name("format_1")


def read_golden_json(command):
    return json.loads((GOLDEN / f"{command}.json").read_bytes())


def run_query(project_directory, sql):
    with closing(sqlite3.connect(project_directory / DATABASE_NAME)) as db:
        return db.execute(sql).fetchall()


@pytest.fixture
def format_1_project(tmp_path):
    return Path(shutil.copytree(GOLDEN / "project", tmp_path / "project"))


@pytest.fixture
def upgraded_project(cli, format_1_project):
    cli("relink", SAMPLE_DIRECTORY / "photos")
    return format_1_project


def export_rows_by_path(cli, tmp_path):
    output_file = tmp_path / f"export{len([*tmp_path.iterdir()])}.csv"
    cli("export", "--out", output_file)
    return {row["path"]: row for row in read_rows(output_file)}


def test_migration_preserves_exported_media_and_trusted_labels(cli, upgraded_project, tmp_path):
    expected = {row["path"]: row for row in read_rows(GOLDEN / "export.csv")}
    assert Counter(row["source"] for row in expected.values()).keys() == {
        "human",
        "accepted",
        "model",
    }
    actual = export_rows_by_path(cli, tmp_path)
    assert actual.keys() == expected.keys()
    for path, row in expected.items():
        columns = ["camera", "burst", "timestamp", "source"]
        if row["source"] != "model":
            columns += ["label", "confidence", "count", "labeller"]
        if row["source"] == "human":
            columns += ["scope"]
        assert [actual[path][key] for key in columns] == [row[key] for key in columns], path
    predicted_paths = [path for path, row in expected.items() if row["source"] == "model"]
    assert sum(
        actual[key]["label"] == expected[key]["label"] for key in predicted_paths
    ) > 0.9 * len(predicted_paths)


def test_migration_preserves_status_history_and_clocks(cli, upgraded_project):
    actual, expected = cli("status", "--json").json, read_golden_json("status")
    for key in (
        *("images", "cameras", "bursts", "reserved", "speed", "species", "accepted"),
        *("labelled", "labelled_train", "labelled_holdout", "open_rows"),
    ):
        assert actual[key] == expected[key], key
    assert actual["outlook"]["learning_curve"] == expected["outlook"]["learning_curve"]
    for command in ("history", "clock"):
        for row, expected_row in zip(
            cli(command, "--json").json, read_golden_json(command), strict=True
        ):
            assert {key: row[key] for key in expected_row} == expected_row


def test_migration_preserves_holdout_and_tasks(format_1_project):
    roles = {"pool": "pool", "reserved": "holdout", "audit": "check"}
    media_rows = run_query(format_1_project, "SELECT id, role, draw, digest FROM photos")
    task_rows = run_query(format_1_project, "SELECT batch, rank, photo, drawn FROM questions")
    assert {role for _, role, *_ in media_rows} == roles.keys()
    with Project(format_1_project) as project:
        assert project.seed == 3
    assert run_query(format_1_project, "SELECT id, role, random_key, digest FROM media") == [
        (media_id, roles[role], *rest) for media_id, role, *rest in media_rows
    ]
    assert (
        run_query(format_1_project, "SELECT batch, rank, media, at_random FROM questions")
        == task_rows
    )
    assert run_query(format_1_project, "PRAGMA foreign_key_check") == []


def test_open_sheet_imports_and_querying_continues_after_migration(cli, upgraded_project, tmp_path):
    sheet = Path(shutil.copy(GOLDEN / "open.csv", tmp_path))
    fill_sheet(sheet)
    assert cli("label", sheet, "--json").json["added"] == 8
    assert cli("evaluate", "--json").json["n_holdout"] >= 32
    assert len(cli("suggest", "--batch", 5, "--holdout", 0, "--json").json["rows"]) == 5


def test_format_1_rename_can_be_undone(cli, upgraded_project):
    (edit_id,) = [
        row["edit"] for row in read_golden_json("history") if row["source"].startswith("rename")
    ]
    cli("undo", edit_id)
    names = cli("species", "--json").json
    assert "écureuil" in names
    assert not {"red squirrel", "wolf"} & names.keys()


def test_upgrade_backup_has_format_1_and_can_be_restored(cli, upgraded_project):
    (upgrade_backup,) = [
        backup
        for backup in BackupStore(upgraded_project).list_backups()
        if backup.reason is BackupReason.UPGRADE
    ]
    with closing(sqlite3.connect(upgrade_backup.file)) as db:
        assert db.execute("PRAGMA user_version").fetchone() == (1,)
    cli("restore", upgrade_backup.file)
    status = cli("status", "--json").json
    assert (status["labelled"], status["accepted"]) == (75, 75)
    assert (upgraded_project / "features").exists()


def test_format_2_migration_preserves_labels(upgraded_project):
    labels = run_query(upgraded_project, "SELECT * FROM labels")
    with closing(sqlite3.connect(upgraded_project / DATABASE_NAME)) as db:
        db.executescript(
            """ALTER TABLE frames DROP COLUMN change; PRAGMA user_version = 2;
               DELETE FROM _sqlite_migrations WHERE name > 'm003'"""
        )
    with Project(upgraded_project) as project:
        assert np.isnan(
            project.embeddings.get_frame_differences(project.media.load_catalog().ids)
        ).all()
    assert run_query(upgraded_project, "SELECT * FROM labels") == labels


def test_failed_migration_rolls_back(format_1_project, monkeypatch):
    expected = run_query(format_1_project, "SELECT * FROM label_events")
    monkeypatch.setattr("camtrap_al.storage.migrations._decode_format_1_acceptance", lambda *_: "[")
    with pytest.raises(sqlite3.OperationalError, match="JSON"):
        Project(format_1_project)
    assert run_query(format_1_project, "PRAGMA user_version") == [(1,)]
    assert run_query(format_1_project, "SELECT * FROM label_events") == expected


def test_concurrent_processes_migrate_once(format_1_project):
    context = multiprocessing.get_context("spawn")
    processes = [context.Process(target=Project, args=(format_1_project,)) for _ in range(3)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    assert [process.exitcode for process in processes] == [0, 0, 0]
    assert run_query(format_1_project, "PRAGMA user_version") == [(FORMAT_VERSION,)]
    assert run_query(format_1_project, "SELECT count(*) FROM labels") == [(75,)]


def test_format_3_migration_preserves_offsets_and_clears_false_reset(cli, upgraded_project):
    clock_problem = {
        "camera": "heath",
        "fault": "reset",
        "text": "old",
        "first_path": "",
        "last_path": "",
    }
    with closing(sqlite3.connect(upgraded_project / DATABASE_NAME)) as db:
        db.executescript(
            f"""DROP TRIGGER clock_shifts_superseded; DROP TABLE clock_shifts;
                DELETE FROM _sqlite_migrations WHERE name > 'm004'; PRAGMA user_version = 3;
                UPDATE media SET clock_offset = clock_offset + 60;
                REPLACE INTO state VALUES ('clocks', '{json.dumps([clock_problem])}')"""
        )
    content_query = "SELECT taken_at, event FROM media LEFT JOIN labels ON media = id"
    expected = run_query(upgraded_project, content_query)
    assert clock_problem not in cli("status", "--json").json["clocks"]
    assert not run_query(
        upgraded_project, "SELECT 1 FROM state WHERE name = 'unsettled' AND value = 'true'"
    )
    cli("clock", "heath", "--offset", "+1h")
    assert run_query(upgraded_project, content_query) != expected
    cli("undo")
    assert run_query(upgraded_project, content_query) == expected
