"""`schema.sql` and the migrations produce the same database."""

import re
import shutil

import pytest
from sqlite_utils import Database, Migrations

from camtrap_al.storage import database
from camtrap_al.storage import migrations as migrations_module
from camtrap_al.storage.backups import BackupStore
from camtrap_al.storage.format import FORMAT_VERSION
from camtrap_al.storage.migrations import migrations
from camtrap_al.storage.project import Project
from tests.conftest import REPOSITORY_ROOT

# A comment, or a token: a string literal, a word or a punctuation character.
SQL_TOKEN = re.compile(r"--.*|('[^']*'|\w+|\S)")


def read_schema(project_directory):
    """Open a project, and return its format version, migration names and tokenised schema."""
    with Project(project_directory) as project:
        rows = project.db.execute("SELECT name, coalesce(sql, '') FROM sqlite_schema")
        definitions = {name: [*filter(None, SQL_TOKEN.findall(sql))] for name, sql in rows}
        return definitions | {
            "user_version": project.db.execute("PRAGMA user_version").fetchone()[0],
            "migrations": [entry.name for entry in migrations.applied(Database(project.db))],
        }


@pytest.mark.parametrize("release", ["format_1", "format_3"])
def test_migrated_schema_equals_fresh_schema(survey, tmp_path, release):
    golden_project = REPOSITORY_ROOT / "tests" / "golden" / release / "project"
    migrated_project = shutil.copytree(golden_project, tmp_path / release)
    assert read_schema(migrated_project) == read_schema(survey.project_directory)


def test_fresh_database_has_current_format_and_needs_no_upgrade(survey):
    schema = read_schema(survey.project_directory)
    assert schema["user_version"] == len(schema["migrations"]) == FORMAT_VERSION
    assert not BackupStore(survey.project_directory).list_backups()


def test_fresh_database_runs_only_later_migrations(survey, monkeypatch):
    expected_names = [*read_schema(survey.project_directory)["migrations"], "add_weather"]
    next_release = Migrations(migrations.name)
    for migration in migrations.pending(Database(memory=True)):
        next_release(name=migration.name)(migration.fn)

    @next_release()
    def add_weather(db):
        db.execute("ALTER TABLE media ADD COLUMN weather TEXT")
        db.execute(f"PRAGMA user_version = {FORMAT_VERSION + 1}")

    monkeypatch.setattr(migrations_module, "migrations", next_release)
    monkeypatch.setattr(database, "FORMAT_VERSION", FORMAT_VERSION + 1)
    schema = read_schema(survey.project_directory)
    assert "weather" in schema["media"]
    assert schema["migrations"] == expected_names
    assert schema["user_version"] == FORMAT_VERSION + 1
