"""Manual and automatic backups, and restoration from them."""

import multiprocessing
import os
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from camtrap_al.storage import auto_backup, backups
from camtrap_al.storage.backups import BackupReason, BackupStore
from camtrap_al.storage.database import DATABASE_NAME
from camtrap_al.storage.project import Project, lock_review
from tests.conftest import CliRunner
from tests.projects import create_synthetic_survey, read_rows, write_rows


def count_labelled_media(cli):
    return cli("status", "--json").json["labelled"]


@pytest.fixture
def import_labels(cli, survey, tmp_path):
    """A function that labels the next `count` media through the `label` command."""
    rows = ({"path": path, "label": name} for path, name in survey.true_labels.items())
    return lambda count: cli(
        "label", write_rows(tmp_path / "user_labels.csv", [next(rows) for _ in range(count)])
    )


def label_and_exit(survey, paths):
    """Label `paths` and exit while a second connection is open, which prevents a checkpoint."""
    with survey.open_project() as project:
        project.labels.get_last_edit_id()
        survey.record_true_labels(paths)
        os._exit(0)


def leave_uncheckpointed_wal(survey, paths):
    """Label `paths` and leave the changes in the write-ahead log, as a killed `review` does."""
    process = multiprocessing.get_context("spawn").Process(
        target=label_and_exit, args=(survey, paths)
    )
    process.start()
    process.join()
    assert (survey.project_directory / f"{DATABASE_NAME}-wal").stat().st_size


def corrupt_pages(file):
    data = file.read_bytes()
    file.write_bytes(data[:4096] + b"\xa5" * (len(data) - 4096))


CORRUPTIONS = {
    "emptied": lambda file: file.write_bytes(b""),
    "deleted": lambda file: file.unlink(),
    "overwritten": lambda file: file.write_bytes(b"path,label\n" * 500),
    "truncated": lambda file: file.write_bytes(file.read_bytes()[:10_000]),
    "corrupt pages": corrupt_pages,
}


@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_corruption_error_names_backup_and_restore_recovers_all_labels(
    cli, survey, import_labels, corruption
):
    import_labels(5)
    import_labels(4)
    CORRUPTIONS[corruption](survey.project_directory / DATABASE_NAME)
    for command in (["status"], ["backup"], ["export"]):
        result = cli.run_command(*command)
        assert result.exit_code == 1
        assert "restore" in result.stderr
        assert BackupStore(survey.project_directory).list_backups()[0].file.name in result.stderr
    assert "9 labels" in cli("restore").stdout
    assert count_labelled_media(cli) == 9
    import_labels(1)
    assert count_labelled_media(cli) == 10


def test_create_rejects_directory_with_backups_but_no_database(survey, import_labels):
    import_labels(3)
    with survey.open_project() as project:
        configuration = project.configuration
    (survey.project_directory / DATABASE_NAME).unlink()
    with pytest.raises(Exception, match="is missing"):
        Project.create(survey.project_directory, configuration)
    assert not Project.exists(survey.project_directory)


def test_backup_includes_uncheckpointed_labels(cli, survey, tmp_path):
    leave_uncheckpointed_wal(survey, [*survey.true_labels][:40])
    cli("backup", tmp_path / "backup.sqlite")
    other_cli = CliRunner(tmp_path / "new laptop")
    other_cli("restore", tmp_path / "backup.sqlite")
    assert count_labelled_media(other_cli) == 40
    assert [file.name for file in tmp_path.glob("backup*")] == ["backup.sqlite"]


@pytest.mark.parametrize("is_database_empty", [False, True])
def test_restore_discards_stale_wal(cli, survey, import_labels, tmp_path, is_database_empty):
    import_labels(5)
    cli("backup", tmp_path / "backup.sqlite")
    leave_uncheckpointed_wal(survey, [*survey.true_labels][100:200])
    if is_database_empty:
        (survey.project_directory / DATABASE_NAME).write_bytes(b"")
    cli("restore", tmp_path / "backup.sqlite")
    assert count_labelled_media(cli) == 5
    with survey.open_project() as project:
        assert project.db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert project.db.execute("PRAGMA journal_mode").fetchone() == ("wal",)


def test_restore_backs_up_newer_labels(cli, survey, import_labels, tmp_path):
    import_labels(5)
    cli("backup", tmp_path / "backup.sqlite")
    survey.record_true_labels([*survey.true_labels][100:103])
    assert "holds labels" in cli.expect_error("restore")
    previous_database = (
        cli("restore", tmp_path / "backup.sqlite").stdout.split("To go back:")[1].split()[4]
    )
    assert count_labelled_media(cli) == 5
    cli("restore", previous_database)
    assert count_labelled_media(cli) == 8


def test_restore_skips_or_rejects_corrupt_backup(cli, survey, import_labels):
    import_labels(5)
    import_labels(4)
    newest = BackupStore(survey.project_directory).list_backups()[0].file
    corrupt_pages(newest)
    assert "damaged" in cli.expect_error("restore", newest)
    (survey.project_directory / DATABASE_NAME).unlink()
    cli("restore")
    assert count_labelled_media(cli) == 5


def test_restore_rejects_other_files_and_running_review(cli, survey, import_labels, tmp_path):
    import_labels(2)
    with closing(sqlite3.connect(tmp_path / "timelapse.ddb")) as other_db:
        other_db.executescript("CREATE TABLE DataTable (File); PRAGMA user_version = 1")
    for file in ("user_labels.csv", "timelapse.ddb", "absent", f"project/{DATABASE_NAME}"):
        assert str(tmp_path / file) in cli.expect_error("restore", tmp_path / file)
    with lock_review(survey.project_directory):
        assert "review" in cli.expect_error("restore")


def test_restore_of_other_project_deletes_embeddings(cli, survey, tmp_path):
    other_survey = create_synthetic_survey(tmp_path / "other", seed=1)
    CliRunner(other_survey.project_directory)("backup", tmp_path / "other.sqlite")
    assert "embed" in cli("restore", tmp_path / "other.sqlite").stdout
    assert not (survey.project_directory / "features").exists()


def test_backup_does_not_overwrite_files(cli, survey, import_labels, tmp_path):
    import_labels(2)
    assert "exists" in cli.expect_error("backup", tmp_path / "user_labels.csv")
    assert "plugged in" in cli.expect_error("backup", tmp_path / "unplugged" / "copy.sqlite")
    (tmp_path / "usb_drive").mkdir()
    cli("backup", tmp_path / "usb_drive")
    cli("backup", tmp_path / "usb_drive")
    assert len([*(tmp_path / "usb_drive").iterdir()]) == 2


def test_pruning_retains_recent_and_manual_backups(cli, survey, import_labels):
    import_labels(1)
    store = BackupStore(survey.project_directory)
    (first_backup,) = store.list_backups()
    cli("backup")
    midnight = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    for hours in range(1, 200):
        timestamp = f"{midnight - timedelta(hours=hours):%Y-%m-%d-%H%M%S-%f}"
        shutil.copy(first_backup.file, store.directory / f"{timestamp}-edit-1-automatic.sqlite")
    (store.directory / "my copy.sqlite").write_text("mine")
    for _ in range(5):
        import_labels(1)
    remaining = store.list_backups()
    automatic = [backup for backup in remaining if backup.reason is BackupReason.AUTOMATIC]
    assert [backup.last_edit_id for backup in automatic[:3]] == [6, 5, 4]
    assert len({backup.created_at.date() for backup in automatic}) == 5
    assert len(automatic) <= sum(backups.RETENTION_COUNTS.values())
    assert [backup.reason for backup in remaining].count(BackupReason.MANUAL) == 1
    assert (store.directory / "my copy.sqlite").exists()
    assert automatic[0].file.name in cli("backup", "--list").stdout


def test_large_database_is_backed_up_only_after_interval(cli, survey, import_labels, monkeypatch):
    monkeypatch.setattr(backups, "MAX_SMALL_DATABASE_BYTES", 0)
    import_labels(1)
    import_labels(1)
    assert [
        backup.last_edit_id for backup in BackupStore(survey.project_directory).list_backups()
    ] == [1]
    monkeypatch.setattr(backups, "LARGE_BACKUP_INTERVAL", timedelta())
    cli("status")
    assert [
        backup.last_edit_id for backup in BackupStore(survey.project_directory).list_backups()
    ] == [
        2,
        1,
    ]


def test_auto_backup_and_checkpoint_run_during_command(survey, tmp_path, monkeypatch):
    monkeypatch.setattr(auto_backup, "CHECKPOINT_INTERVAL_SECONDS", 0.01)
    monkeypatch.setattr(auto_backup, "BACKUP_INTERVAL_SECONDS", 0)
    with (
        survey.open_project() as project,
        auto_backup.run_auto_backup(survey.project_directory, project.db, pytest.fail),
    ):
        survey.record_true_labels([*survey.true_labels][:7])
        wal_file = survey.project_directory / f"{DATABASE_NAME}-wal"
        for _ in range(6000):
            if BackupStore(survey.project_directory).list_backups() and not wal_file.stat().st_size:
                break
            time.sleep(0.01)
        assert BackupStore(survey.project_directory).list_backups()
        (tmp_path / "copied").mkdir()
        # In another process, because closing the file here would release SQLite's POSIX locks.
        copy_command = [sys.executable, "-c", "import shutil, sys; shutil.copy(*sys.argv[1:])"]
        database_file = survey.project_directory / DATABASE_NAME
        subprocess.run([*copy_command, database_file, tmp_path / "copied"], check=True)
    assert count_labelled_media(CliRunner(tmp_path / "copied")) == 7


@pytest.mark.parametrize("killed", [False, True])
def test_export_succeeds_when_project_disk_is_full(survey, tmp_path, killed):
    resource = pytest.importorskip("resource")

    paths = [*survey.true_labels][:30]
    leave_uncheckpointed_wal(survey, paths) if killed else survey.record_true_labels(paths)
    (survey.project_directory / f"{DATABASE_NAME}-shm").unlink(missing_ok=True)
    command = [
        "--project",
        survey.project_directory,
        "export",
        "--trusted-only",
        "--out",
        tmp_path / "o.csv",
    ]
    process = subprocess.run(
        [sys.executable, "-B", "-m", "camtrap_al", *command],
        # The limit fits the export, but not SQLite's WAL index.
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000)),
        capture_output=True,
    )
    assert process.returncode == 0, process.stderr
    assert {row["path"] for row in read_rows(tmp_path / "o.csv") if row["label"]} == {*paths}


@pytest.mark.parametrize("is_corrupt", [False, True])
def test_restore_preserves_cached_tables(cli, survey, import_labels, tmp_path, is_corrupt):
    import_labels(5)
    cli("suggest", "--finish", "--out", tmp_path / "s.csv")
    cli("backup")
    cached_tables = list(survey.project_directory.glob("cache/written/*"))
    if is_corrupt:
        corrupt_pages(survey.project_directory / DATABASE_NAME)
    cli("restore")
    assert count_labelled_media(cli) == 5
    assert cached_tables and all(file.exists() for file in cached_tables)
