"""Fixtures for the embedding tests."""

from pathlib import Path
from unittest.mock import patch

import pytest
import torch

from camtrap_al.domain.embedding import DINOV2_SMALL, CropEmbeddingConfig, Speed
from camtrap_al.embedding.backbone import build_embedding_config
from camtrap_al.embedding.burst_embedder import BurstEmbedder
from camtrap_al.embedding.decoding import Decoder
from camtrap_al.embedding.runtime import CPU
from camtrap_al.embedding.weights import load_network

# DINOv2-S at a small input size substitutes for DINOv2-L, through the same code.
STUB_CROP_CONFIG = CropEmbeddingConfig(DINOV2_SMALL, (384, 384), 112, "c12d236ed5560a0a")


@pytest.fixture(scope="session")
def sample_files():
    """The image files of the sample survey."""
    return sorted((Path(__file__).parents[2] / "sample_data" / "photos").rglob("*.JPG"))


@pytest.fixture(scope="session")
def dinov2():
    return load_network(DINOV2_SMALL)


def patch_crop_config(crop_config):
    """Return a context manager that replaces the default crop stage with `crop_config`."""
    return patch("camtrap_al.domain.embedding.LARGE_CROP_CONFIG", crop_config)


@pytest.fixture(autouse=True)
def stub_crop_config():
    with patch_crop_config(STUB_CROP_CONFIG):
        yield


@pytest.fixture(scope="session")
def fast_config():
    return build_embedding_config(None, Speed.FAST)


@pytest.fixture(scope="session")
def embed_fast(fast_config):
    """A function that embeds tasks as one burst at fast speed, and sorts the results by id."""
    embedder = BurstEmbedder(fast_config, CPU)

    def embed_burst(tasks, decoder=None):
        thread_count = torch.get_num_threads()
        torch.set_num_threads(1)  # as in the pipeline; on some CPUs rounding depends on this
        try:
            return sorted(
                embedder.embed_bursts([tasks], decoder or Decoder()),
                key=lambda result: result.task.media_id,
            )
        finally:
            torch.set_num_threads(thread_count)

    return embed_burst


def embed_individually(pipeline, tasks):
    """Return an iterator over the results of `pipeline`, with each of `tasks` as its own burst."""
    return (
        result for results in pipeline.embed_bursts([task] for task in tasks) for result in results
    )
