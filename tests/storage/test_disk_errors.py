"""Full and read-only disks, and paths that need escaping in SQLite URIs."""

import sqlite3
import sys
from contextlib import closing
from pathlib import Path, PureWindowsPath

import pytest

from camtrap_al.storage.database import build_sqlite_uri
from tests.conftest import REPOSITORY_ROOT
from tests.namespaces import run_unshared
from tests.projects import read_rows, write_rows


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        ("cat /dev/zero >disk/filler 2>/dev/null || true", "The disk is full"),
        ("mount -o remount,ro disk", "is read-only"),
    ],
)
def test_unwritable_disk_reports_cause_and_allows_export(survey, tmp_path, fault, expected):
    first_path, second_path, *_ = survey.true_labels
    survey.record_true_labels([first_path])
    write_rows(tmp_path / "new.csv", [{"path": second_path, "label": "fox"}])
    script = f"""
        mkdir disk; mount -t tmpfs -o size=4m none disk; cp -r project disk; {fault}
        export PYTHONPATH="$2"
        "$1" -m camtrap_al --project disk/project export --trusted-only --out export.csv 2>&1
        "$1" -m camtrap_al --project disk/project label new.csv
    """
    process = run_unshared("mount", script, sys.executable, REPOSITORY_ROOT, cwd=tmp_path)
    assert process.returncode == 1
    assert expected in process.stderr
    assert "readonly database" not in process.stdout + process.stderr
    assert read_rows(tmp_path / "export.csv")[0]["label"] == survey.true_labels[first_path]


@pytest.mark.skipif(sys.platform == "win32", reason="creates files that are named as Windows paths")
@pytest.mark.parametrize("name", [r"\\server\share\backup.sqlite", r"C:\50% #1?\é.sqlite"])
def test_sqlite_uri_opens_windows_path_verbatim(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    with closing(sqlite3.connect(Path(name))) as db:
        db.execute("PRAGMA user_version = 7")
    uri = build_sqlite_uri(PureWindowsPath(name), "mode=ro")
    with closing(sqlite3.connect(uri, uri=True)) as db:
        assert db.execute("PRAGMA user_version").fetchone() == (7,)
        with pytest.raises(sqlite3.OperationalError, match="readonly"):
            db.execute("PRAGMA user_version = 8")
