"""Tests that corrupt or non-finite embeddings are rejected and recomputed."""

import shutil

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis.extra.numpy import arrays
from safetensors.torch import load_file, save_file

from camtrap_al.domain.embedding_tasks import (
    INVALID_EMBEDDING_ERROR,
    MAX_FEATURE_MAGNITUDE,
    is_valid_embedding,
)
from camtrap_al.embedding.torch_runtime import TorchRuntime
from camtrap_al.storage.embeddings import InvalidEmbeddingsError
from camtrap_al.storage.project import Project
from tests.projects import write_rows

CORRUPTIONS = {
    "not a number": lambda data: data[:-100] + b"\xff" * 100,
    "partly zeroed": lambda data: data[:-100] + bytes(100),
    "bit flip": lambda data: data[:-2] + bytes([data[-2] ^ 1]) + data[-1:],
    "truncated": lambda data: data[:-100],
}


@pytest.fixture
def root(sample_files, tmp_path):
    (tmp_path / "photos").mkdir()
    for file in sample_files[:90:15]:
        shutil.copy(file, tmp_path / "photos" / "-".join(file.parts[-4:]))
    return tmp_path / "photos"


def read_frame_embeddings(project_directory):
    with Project(project_directory) as project:
        return project.embeddings.read_frame_embeddings(project.media.load_catalog().ids).tobytes()


@given(arrays(np.float16, (5, 3)))
def test_valid_embeddings_are_finite_bounded_and_nonzero(rows):
    expected = [
        any(row) and all(abs(value) < MAX_FEATURE_MAGNITUDE for value in row)
        for row in rows.tolist()
    ]
    assert is_valid_embedding(rows).tolist() == expected


@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_corrupt_row_is_rejected_and_recomputed(corruption, cli, root, small_backbone, tmp_path):
    cli("init", root, "--backbone", small_backbone)
    rows = [{"path": file.name, "label": "fox"} for file in root.iterdir()][:4]
    cli("label", write_rows(tmp_path / "labels.csv", rows))
    before, (file,) = (
        read_frame_embeddings(cli.project_directory),
        cli.project_directory.rglob("*.f16"),
    )
    file.write_bytes(CORRUPTIONS[corruption](file.read_bytes()))
    shutil.rmtree(cli.project_directory / "cache")

    assert "camtrap-al add" in cli.run_command("suggest", "--out", tmp_path / "sheet.csv").stderr
    assert "Embedded 1 photo" in cli("add").stdout
    assert read_frame_embeddings(cli.project_directory) == before


@pytest.mark.parametrize("fill_byte", [b"\xff", b"\0"])
def test_rows_without_checksum_are_validated(fill_byte, survey):
    with survey.open_project() as project:
        with project.write_transaction():
            project.db.execute("UPDATE frames SET checksum = NULL")
        store = project.embeddings
        store.file.write_bytes(store.file.read_bytes()[:-64] + fill_byte * 64)
        assert store.find_corrupt_frame_embeddings().tolist() == [300]
        with pytest.raises(InvalidEmbeddingsError):
            store.read_frame_embeddings(np.array([1, 300]))


def test_invalid_embeddings_are_not_stored(cli, root, small_backbone, monkeypatch):
    original_call, faults = (
        TorchRuntime.__call__,
        iter([0, np.nan, 1e9]),
    )  # the first call is a trial

    def call_with_fault(runtime, images):
        tokens = original_call(runtime, images)
        tokens.cls_token[0, 0] += next(faults, 0)
        return tokens

    monkeypatch.setattr(TorchRuntime, "__call__", call_with_fault)
    output = cli("init", root, "--backbone", small_backbone).stdout
    assert "Embedded 4 photos" in output
    assert output.count(INVALID_EMBEDDING_ERROR) == 2
    assert "Embedded 2 photos" in cli("add").stdout


def test_non_finite_weights_are_rejected(cli, root, small_backbone, tmp_path):
    weights = load_file(small_backbone)
    weights["conv1.0.weight"][:] = torch.nan
    save_file(weights, tmp_path / small_backbone.name)
    assert "no finite" in cli.expect_error(
        "init", root, "--backbone", tmp_path / small_backbone.name
    )
