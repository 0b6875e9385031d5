"""Synthetic datasets with one Gaussian cluster of bursts per species. The last species is rare."""

from pathlib import Path

import numpy as np

from camtrap_al.learning.embeddings import Embeddings
from camtrap_al.learning.learner import Learner, build_training_labels
from camtrap_al.learning.transformer import AUXILIARY_COUNT
from camtrap_al.media.originals import OriginalFile
from camtrap_al.simulation.dataset import SimulationDataset

SPECIES = np.array(["empty", "deer", "fox", "lynx"])


def create_learner(dataset):
    """Return an untrained learner for `dataset`."""
    return Learner.from_embeddings(dataset.embeddings, seed=0)


def get_inputs(learner):
    """Return the model inputs of `learner` as float32."""
    return learner.inputs.astype(np.float32)


def add_auxiliary_features(features):
    """Return `features` [n, d] as model inputs whose auxiliary features are zero."""
    return np.pad(features, ((0, 0), (0, AUXILIARY_COUNT)))


def train_classifier(learner, names):
    """Return the classifier that `learner` fits to `names`, a species name by row index."""
    return learner.fit(build_training_labels(names)).classifier


def make_clusters(burst_count=80, frames_per_burst=3, width=24, spread=1.0, seed=0):
    """Return a dataset whose bursts deviate from their species' centre by `spread`."""
    rng = np.random.default_rng(seed)
    species = rng.choice(len(SPECIES), burst_count, p=[0.5, 0.25, 0.17, 0.08])
    scenes = rng.normal(size=(len(SPECIES), width))[species]
    scenes += spread * rng.normal(size=scenes.shape)
    bursts = np.arange(burst_count).repeat(frames_per_burst)
    values = scenes[bursts] + 0.2 * rng.normal(size=(len(bursts), width))
    files = [OriginalFile(Path(f"{row}.jpg"), None, None, None, None) for row in range(len(bursts))]
    embeddings = Embeddings(values.astype(np.float16), (width,), bursts)
    return SimulationDataset(embeddings, SPECIES[species[bursts]], bursts, files)
