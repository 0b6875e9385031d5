"""The unsupervised transform from embeddings to model inputs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from camtrap_al.learning.config import DEFAULT_CONFIG, ModelConfig
from camtrap_al.learning.embeddings import (
    Embeddings,
    chunk_by_burst,
    compute_auxiliary_features,
    compute_propagation_weights,
)

READ_CHUNK_SIZE = 4096
AUXILIARY_COUNT = 2  # objectness and log motion, the last columns of the model inputs
SMOOTHING_CHUNK_SIZE = 256  # rows; fits in the CPU cache


@dataclass(frozen=True)
class FeatureTransformer:
    """Centres and normalises each block, projects onto the principal subspace, and smooths.

    The whole-frame block is mostly background, so it has less weight than the animal blocks. Those
    are the burst's crop embeddings or, without a crop stage, the later blocks of the frame
    embedding. The subspace has a random basis: with principal axes, dropout of one leading input
    would remove much of the signal.

    The names of the array fields are those in a saved model file and must not change.
    """

    centre: np.ndarray  # mean frame embedding
    close_up_centre: np.ndarray  # mean crop embedding; empty if fitted without crops
    cue_centre: np.ndarray  # [AUXILIARY_COUNT], mean of the auxiliary features
    cue_spread: np.ndarray  # [AUXILIARY_COUNT], their standard deviation
    projection: np.ndarray  # [width, d]
    anchors: np.ndarray  # [a, d], the key frame of each burst of the sample
    hubness: np.ndarray  # [a], each anchor's mean cosine to its own neighbours
    config: ModelConfig = DEFAULT_CONFIG

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return the fitted arrays by field name."""
        return {name: value for name, value in vars(self).items() if name != "config"}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> FeatureTransformer:
        """Return the transformer whose `to_arrays` gave `arrays`, with the default `config`."""
        return cls(**arrays, config=DEFAULT_CONFIG)

    @classmethod
    def fit(cls, sample: Embeddings, config: ModelConfig = DEFAULT_CONFIG) -> FeatureTransformer:
        """Return a transformer fitted to `sample`, a random subset of whole bursts."""
        unset = np.empty(0, np.float32)
        crop_centre = _compute_mean(sample.crops.values) if sample.crops else unset
        frame_centre = _compute_mean(sample.frame_embeddings)
        transformer = cls(frame_centre, crop_centre, unset, unset, unset, unset, unset, config)
        rng = np.random.default_rng(0)
        rows, auxiliary = transformer._build_features(sample, None)
        sampled_rows = rng.permutation(len(rows))[: config.fit_sample_size]
        projection = _fit_principal_subspace(rows[sampled_rows], rng, config)
        by_objectness = np.argsort(-auxiliary[:, 0], kind="stable")
        key_frames = by_objectness[np.unique(sample.bursts[by_objectness], return_index=True)[1]]
        anchors = normalise_rows(rows[key_frames] @ projection)
        finite = np.ma.masked_invalid(auxiliary)
        return replace(
            transformer,
            cue_centre=finite.mean(0).filled(0).astype(np.float32),
            cue_spread=finite.std(0).filled(0).clip(0.1).astype(np.float32),
            projection=projection,
            anchors=anchors,
            hubness=np.sort(anchors @ anchors.T)[:, -_count_neighbours(anchors, config) :].mean(1),
        )

    def transform(self, embeddings: Embeddings) -> np.ndarray:
        """Return the model inputs [n, d + AUXILIARY_COUNT] for `embeddings` of whole bursts.

        A row is unit-length features followed by standardised auxiliary features. Features are
        averaged with their nearest anchors to reduce noise. Anchors are weighted by cosine, so an
        outlier barely moves, and anchors with high hubness are penalised in the search.
        """
        rows, auxiliary = self._build_features(embeddings, self.projection)
        features = normalise_rows(rows)
        neighbour_count = _count_neighbours(self.anchors, self.config)
        for start in range(0, len(features), SMOOTHING_CHUNK_SIZE):
            chunk = features[start : start + SMOOTHING_CHUNK_SIZE]
            similarities = chunk @ self.anchors.T
            similarities -= self.config.hubness_penalty * self.hubness
            neighbours = similarities.argpartition(-neighbour_count)[:, -neighbour_count:]
            nearest = self.anchors[neighbours]
            weights = (nearest @ chunk[..., None]).clip(0)
            chunk[:] = normalise_rows(chunk + (weights.mT @ nearest)[:, 0] / neighbour_count)
        return np.hstack([features, np.nan_to_num((auxiliary - self.cue_centre) / self.cue_spread)])

    def project(self, embeddings: Embeddings) -> np.ndarray:
        """Return the unit-length features [n, d] of `embeddings`, without smoothing."""
        return normalise_rows(self._build_features(embeddings, self.projection)[0])

    def _build_features(
        self, embeddings: Embeddings, projection: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the concatenated weighted blocks times any `projection`, and the auxiliaries."""
        bursts, crops, config = embeddings.bursts, embeddings.crops, self.config
        frame_blocks = _normalise_blocks(
            embeddings.frame_embeddings, self.centre, embeddings.blocks
        )
        auxiliary = compute_auxiliary_features(embeddings, frame_blocks[0], config)
        frames = config.frame_weight * frame_blocks[0]
        if crops is None:
            rows = np.hstack([frames, *frame_blocks[1:]])
            return rows if projection is None else rows @ projection, auxiliary
        blocks = _normalise_blocks(crops.values, self.close_up_centre, crops.blocks)
        crop_features = np.hstack(
            [weight * block for weight, block in zip(config.crop_weights, blocks, strict=True)]
        )
        propagation = compute_propagation_weights(bursts, crops.rows, frame_blocks[-1], config)
        propagation = propagation.astype(np.float32)
        # An indicator for a missing crop embedding makes clearly empty frames similar.
        frame_features = np.column_stack([frames, 1 - propagation.sum(1)])
        if projection is None:
            return np.hstack([frame_features, propagation @ crop_features]), auxiliary
        frame_projection, crop_projection = np.split(projection, [frame_features.shape[1]])
        projected_crops = propagation @ (crop_features @ crop_projection)
        return frame_features @ frame_projection + projected_crops, auxiliary


def fit_transform_collection(
    read_rows: Callable[[np.ndarray], Embeddings],
    bursts: np.ndarray,
    seed: int,
    config: ModelConfig = DEFAULT_CONFIG,
) -> tuple[FeatureTransformer, np.ndarray]:
    """Return a transformer fitted to a collection, and all its model inputs as float16.

    `read_rows` returns the embeddings of the given ascending indices into `bursts` [n].
    """
    _, groups, lengths = np.unique(bursts, return_inverse=True, return_counts=True)
    order = np.random.default_rng(seed).permutation(len(lengths))[: config.fit_sample_size]
    order = order[: lengths[order].cumsum().searchsorted(2 * READ_CHUNK_SIZE) + 1]
    transformer = FeatureTransformer.fit(read_rows(np.flatnonzero(np.isin(groups, order))), config)
    inputs = np.empty((len(bursts), transformer.projection.shape[1] + AUXILIARY_COUNT), np.float16)
    for rows in chunk_by_burst(bursts, READ_CHUNK_SIZE):
        inputs[rows] = transformer.transform(read_rows(rows))
    return transformer, inputs


def normalise_rows(rows: np.ndarray) -> np.ndarray:
    """Return `rows` [n, d] scaled to unit L2 norm."""
    return rows / np.sqrt(np.vecdot(rows, rows)).clip(1e-12)[:, None]


def _compute_mean(rows: np.ndarray) -> np.ndarray:
    return (rows.sum(0, float) / max(len(rows), 1)).astype(np.float32)


def _count_neighbours(anchors: np.ndarray, config: ModelConfig) -> int:
    return min(config.max_smoothing_neighbours, len(anchors) // config.anchors_per_neighbour + 1)


def _normalise_blocks(
    values: np.ndarray, centre: np.ndarray, blocks: Sequence[int]
) -> list[np.ndarray]:
    centred = values.astype(np.float32) - centre
    return [normalise_rows(block) for block in np.split(centred, np.cumsum(blocks)[:-1], 1)]


def _fit_principal_subspace(
    rows: np.ndarray, rng: np.random.Generator, config: ModelConfig
) -> np.ndarray:
    size = min(config.dimensions, rows.shape[1])
    basis = rng.standard_normal((rows.shape[1], size), np.float32)
    for _ in range(config.power_iterations):
        # The ridge term keeps the basis at full rank when the sample is rank-deficient.
        basis = np.linalg.qr(rows.T @ (rows @ basis) + 1e-3 * basis).Q
    return basis @ np.linalg.qr(rng.standard_normal((size, size), np.float32)).Q
