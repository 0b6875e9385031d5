"""Every field of `ModelConfig` reaches the computation that it configures."""

from dataclasses import fields, replace
from functools import cache

import numpy as np
import pytest
from scipy.sparse import csr_array

from camtrap_al.domain.annotation import Scope
from camtrap_al.domain.policy import PolicyName
from camtrap_al.learning.config import ModelConfig
from camtrap_al.learning.embeddings import CropEmbeddings
from camtrap_al.learning.learner import Learner, TrainingLabel
from camtrap_al.learning.prior import Prior
from tests.simulation.clusters import make_clusters

DATASET = make_clusters(burst_count=60, frames_per_burst=6, spread=2)
ROW_COUNT = len(DATASET.labels)
BASE_CONFIG = ModelConfig(shortlist_size=16)  # the default would shortlist this whole pool
# Halving these thresholds and limits would not affect a dataset this small.
EXTREME_VALUES = {
    "dimensions": 8,
    "fit_sample_size": 20,
    "max_smoothing_neighbours": 1,
    "max_full_cycle_rows": 1,
    "fit_tolerance": 0.1,
    "max_pseudo_labels": 5,
    "log_temperature_std": 0.01,
    "min_mapping_probability": 2.0,
    "empty_mapping_threshold": 2.0,
    "max_pool_size": 50,
    "shortlist_size": 1,
    "finalist_count": 1,
    "screen_reference_size": 10,
    "screen_impurity_exponent": 8.0,
    "local_reference_size": 10,
    "local_noise_variance": 50.0,
    "max_empty_search_labels": 0,
}


def make_embeddings():
    rng, embeddings = np.random.default_rng(0), DATASET.embeddings
    crop_rows = np.flatnonzero(rng.random(ROW_COUNT) < 0.7)
    return replace(
        embeddings,
        objectness=rng.random(ROW_COUNT),
        crops=CropEmbeddings(crop_rows, embeddings.frame_embeddings[crop_rows], (12, 12)),
        frame_differences=np.where(DATASET.bursts % 2, rng.random(ROW_COUNT), np.nan),
    )


def make_prior():
    """Return an accurate prior that renames `empty`, and has one class that no label has."""
    names = np.where(DATASET.labels == "empty", "blank", DATASET.labels)
    names[-6:] = "gnu"
    classes, columns = np.unique(names, return_inverse=True)
    return Prior(tuple(classes.tolist()), csr_array(0.9 * np.eye(len(classes))[columns]))


@cache
def compute_outputs(config):
    """Return the probabilities and `vig` picks of learners that use `config`, as bytes."""
    untrained = Learner.from_embeddings(make_embeddings(), 0, config)
    labels = [
        TrainingLabel(row, (str(DATASET.labels[row]),), Scope.BURST, inherited=row % 6 > 0)
        for row in range(180)
    ]
    learner = replace(untrained, prior=make_prior()).fit(labels)
    without_empty = untrained.fit(label for label in labels if label.species != ("empty",))
    result = without_empty.query(PolicyName.VIG, 10, np.arange(180, ROW_COUNT))
    return [array.tobytes() for array in (learner.predict_proba(), *result)]


def test_equal_configs_yield_identical_outputs():
    assert compute_outputs.__wrapped__(replace(BASE_CONFIG)) == compute_outputs(BASE_CONFIG)


@pytest.mark.parametrize("name", [field.name for field in fields(ModelConfig)])
def test_changing_field_changes_probabilities_or_selected_indices(name):
    default = getattr(BASE_CONFIG, name)
    changed = default[::-1][:2] if isinstance(default, tuple) else type(default)(default / 2)
    config = replace(BASE_CONFIG, **{name: EXTREME_VALUES.get(name, changed)})
    assert compute_outputs(config) != compute_outputs(BASE_CONFIG)
