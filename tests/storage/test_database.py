"""The embedding file, transactions, format checks and the species name query."""

import sqlite3
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from camtrap_al.services.annotation.species_edits import rename_species
from camtrap_al.services.history import undo_edit
from camtrap_al.storage.database import DATABASE_NAME
from camtrap_al.storage.embeddings import EmbeddingFile
from camtrap_al.storage.format import FORMAT_VERSION
from camtrap_al.storage.migrations import migrations

ROWS = np.random.default_rng(0).normal(size=(20_000, 4)).astype(np.float16)


@pytest.fixture(scope="module")
def embedding_file(tmp_path_factory):
    file = EmbeddingFile(tmp_path_factory.mktemp("embeddings") / "rows.f16", 4)
    file.write_rows(reversed(list(enumerate(ROWS, 1))))
    return file


@given(st.lists(st.integers(1, len(ROWS)) | st.integers(8180, 8200), max_size=60))
def test_read_rows_returns_requested_order(embedding_file, positions):
    positions = np.array(positions, int)
    np.testing.assert_array_equal(embedding_file.read_rows(positions), ROWS[positions - 1])


def test_format_version_equals_migration_count(survey):
    from sqlite_utils import Database

    with survey.open_project() as project:
        assert project.db.execute("PRAGMA user_version").fetchone() == (FORMAT_VERSION,)
        assert len(migrations.applied(Database(project.db))) == FORMAT_VERSION


def test_write_transaction_rolls_back_on_exception(survey):
    with survey.open_project() as project:
        with pytest.raises(KeyboardInterrupt), project.write_transaction():
            project.configuration = replace(project.configuration, seed=99)
            raise KeyboardInterrupt
        assert project.seed == 0


def test_newer_format_is_rejected_and_unmodified(cli, survey):
    db = sqlite3.connect(survey.project_directory / DATABASE_NAME)
    db.execute(f"PRAGMA user_version = {FORMAT_VERSION + 1}")
    db.close()
    original_content = (survey.project_directory / DATABASE_NAME).read_bytes()
    result = cli.run_command("status")
    assert result.exit_code == 1
    assert "newer camtrap-al" in result.stderr
    assert (survey.project_directory / DATABASE_NAME).read_bytes() == original_content


def test_corrupt_database_is_reported(cli, survey):
    (survey.project_directory / DATABASE_NAME).write_bytes(b"not a database" * 100)
    result = cli.run_command("status")
    assert result.exit_code == 1
    assert "damaged" in result.stderr


def test_status_does_not_create_project(cli):
    assert "init" in cli.expect_error("status")
    assert not cli.project_directory.exists()


def test_get_species_names_does_not_rescan_superseded_labels(survey):
    survey.true_labels = dict.fromkeys(survey.true_labels, "fox")
    survey.record_true_labels(survey.true_labels)
    with survey.open_project() as project:
        rename_species(project, "fox", "red fox", "test")
        assert project.labels.get_species_names() == {"red fox"}
        survey.true_labels[first_path := min(survey.true_labels)] = "owl"
        survey.record_true_labels([first_path])
        vm_steps = []
        project.db.set_progress_handler(lambda: vm_steps.append(1), 1)
        assert project.labels.get_species_names() == {"red fox", "owl"}
        assert len(vm_steps) < len(survey.true_labels)


def test_get_species_names_reflects_other_connections_and_rollbacks(survey):
    survey.true_labels = dict.fromkeys(survey.true_labels, "fox")
    survey.record_true_labels(list(survey.true_labels)[:3])
    with survey.open_project() as project, survey.open_project() as other_connection:
        rename_species(other_connection, "fox", "dog", "test")
        assert project.labels.get_species_names() == {"dog"}
        undo_edit(other_connection, "test")
        assert project.labels.get_species_names() == {"fox"}
        with pytest.raises(KeyError), project.write_transaction():
            rename_species(project, "fox", "cat", "test")
            assert project.labels.get_species_names() == {"cat"}
            raise KeyError
        survey.true_labels |= dict.fromkeys(survey.true_labels, "owl")
        survey.record_true_labels(
            list(survey.true_labels)[3:4]
        )  # reuses the id of the rolled-back edit
        assert project.labels.get_species_names() == {"fox", "owl"}
