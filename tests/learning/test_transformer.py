"""The transform from embeddings to model inputs."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.decomposition import PCA
from sklearn.metrics import silhouette_score
from sklearn.preprocessing import normalize

from camtrap_al.learning import transformer as transformer_module
from camtrap_al.learning.config import DEFAULT_CONFIG
from camtrap_al.learning.embeddings import (
    CropEmbeddings,
    Embeddings,
    chunk_by_burst,
    compute_auxiliary_features,
    compute_log_motion,
    compute_propagation_weights,
)
from camtrap_al.learning.transformer import AUXILIARY_COUNT, FeatureTransformer
from tests.simulation.clusters import make_clusters

seeds = st.integers(0, 2**32 - 1)


def make_single_frame_bursts(values, blocks=None):
    return Embeddings(values, blocks or values.shape[1:], np.arange(len(values)))


def make_embeddings_with_crops(seed=0, count=300):
    """Return embeddings whose bursts are interleaved. One row in three has a crop embedding."""
    rng = np.random.default_rng(seed)
    rows = np.flatnonzero(rng.random(count) < 1 / 3)
    crops = CropEmbeddings(rows, rng.normal(size=(len(rows), 20)), (10, 10))
    bursts = rng.integers(count // 4, size=count)
    return Embeddings(rng.normal(size=(count, 16)), (8, 8), bursts, rng.random(count), crops)


def test_projection_preserves_principal_component_cosines():
    rng = np.random.default_rng(0)
    values = (
        5 + rng.normal(size=(600, 60)) @ rng.normal(size=(60, 200)) + rng.normal(size=(600, 200))
    )
    values[:, 80:] *= 1000  # a block's own scale must not matter
    frame, animal = map(normalize, np.split(values - values.mean(0), [80], axis=1))
    weighted = np.c_[DEFAULT_CONFIG.frame_weight * frame, animal]
    expected = normalize(PCA(DEFAULT_CONFIG.dimensions).fit_transform(weighted))
    embeddings = make_single_frame_bursts(values, (80, 120))
    features = FeatureTransformer.fit(embeddings).project(embeddings)
    np.testing.assert_allclose(features @ features.T, expected @ expected.T, atol=0.01)


def test_smoothing_increases_species_silhouette():
    dataset = make_clusters(burst_count=400, frames_per_burst=1, spread=1.5)
    train, test = map(dataset.embeddings.take_rows, np.split(np.arange(400), 2))
    transformer = FeatureTransformer.fit(train)
    projected, smoothed = (
        transformer.project(test),
        transformer.transform(test)[:, :-AUXILIARY_COUNT],
    )
    labels = dataset.labels[200:]
    assert silhouette_score(smoothed, labels) > 1.2 * silhouette_score(projected, labels)


def test_smoothing_preserves_outlier():
    transformer = FeatureTransformer.fit(make_clusters(width=100).embeddings)
    outlier = make_single_frame_bursts(np.eye(100)[:1] * 100)
    assert (
        transformer.transform(outlier)[0, :-AUXILIARY_COUNT] @ transformer.project(outlier)[0]
        > 0.98
    )


def test_transform_is_independent_of_chunking(monkeypatch):
    embeddings = make_embeddings_with_crops()
    monkeypatch.setattr(transformer_module, "READ_CHUNK_SIZE", 20)
    transformer, inputs = transformer_module.fit_transform_collection(
        embeddings.take_rows, embeddings.bursts, seed=0
    )
    np.testing.assert_allclose(inputs, transformer.transform(embeddings), atol=2e-3, rtol=1e-3)
    np.testing.assert_allclose(np.linalg.norm(inputs[:, :-AUXILIARY_COUNT], axis=1), 1, atol=2e-3)
    assert transformer.transform(embeddings.take_rows(np.arange(0))).shape == (0, inputs.shape[1])


@pytest.mark.parametrize("row_count", [1, 3, 40])
def test_transform_of_duplicate_rows_is_finite(row_count):
    duplicates = Embeddings(
        np.ones((row_count, 300), np.float16), (100, 200), np.zeros(row_count, int)
    )
    assert np.isfinite(FeatureTransformer.fit(duplicates).transform(duplicates)).all()


@given(seeds)
def test_crop_embeddings_propagate_only_within_burst(seed):
    embeddings = make_embeddings_with_crops(seed, count=40)
    bursts, crop_rows = embeddings.bursts, embeddings.crops.rows
    weights = compute_propagation_weights(
        bursts, crop_rows, normalize(embeddings.frame_embeddings), DEFAULT_CONFIG
    ).toarray()
    assert not weights[bursts[:, None] != bursts[crop_rows]].any()
    np.testing.assert_allclose(weights.sum(1), np.isin(bursts, bursts[crop_rows]))
    assert (weights[crop_rows].argmax(1) == np.arange(len(crop_rows))).all()


def test_propagation_separates_two_species_in_one_burst():
    frames = np.eye(2)[[0, 1, 0, 1, 1, 0]]
    weights = compute_propagation_weights(
        np.zeros(6, int), np.array([0, 1]), frames, DEFAULT_CONFIG
    ).toarray()
    assert (weights[frames == 1] > 0.85).all()


def test_motion_is_distance_to_nearer_adjacent_frame():
    frames = np.eye(3)[[0, 0, 0, 1, 2, 1, 1]]
    frames[2, 1] = 1e-4
    motion = np.exp(compute_log_motion(np.array([4, 9, 4, 4, 4, 7, 7]), frames))
    np.testing.assert_allclose(motion, [0, np.nan, 0, 1, 1, np.nan, np.nan], atol=0.002)


def test_motion_uses_frame_difference_and_falls_back_to_embeddings():
    frames, differences = np.eye(2)[[0, 0, 0, 1]], np.array([0.5, 0.02, np.nan, np.nan])
    frames[1, 1] = 1e-4
    motion = compute_auxiliary_features(
        Embeddings(frames, (2,), np.zeros(4, int), frame_differences=differences),
        frames,
        DEFAULT_CONFIG,
    )[:, 1]
    assert motion[3] > motion[0] > motion[1] > motion[2]


@given(seeds, st.integers(1, 50))
def test_chunk_by_burst_partitions_rows_without_splitting_bursts(seed, size):
    bursts = np.random.default_rng(seed).integers(12, size=40)
    chunks = chunk_by_burst(bursts, size)
    assert sorted(np.concatenate(chunks)) == list(range(40))
    assert sum(len(set(bursts[rows])) for rows in chunks) == len(set(bursts))
