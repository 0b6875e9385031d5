"""The prediction types. Each holds parallel arrays, so that a million media take little memory.

- `Predictions`: every class probability of each row, as the Python API returns them.
- `TopPredictions`: the top class of each row. This is what a project caches and queries in SQL.
- `BurstPredictions`: one prediction per burst, aggregated from its frames.
- `ExternalPredictions`: another classifier's top few classes per media, imported from a file.
- `ExportedPredictions`: the names that one export contained, by media ID.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from camtrap_al.domain.row_grouping import Grouping

PredictedSpecies = tuple[str, ...]


class Predictions(NamedTuple):
    """The class names, and each row's probability for each class."""

    species: tuple[str, ...]
    probabilities: np.ndarray  # [n, len(species)]


@dataclass(frozen=True)
class TopPredictions:
    """The most probable class of each of n rows, and its probability."""

    species: tuple[str, ...]
    classes: np.ndarray  # [n], indices into `species`
    confidences: np.ndarray  # [n]

    def get_names(self) -> np.ndarray:
        """Return the predicted class name of each row, as an object array [n]."""
        return np.array(self.species, object)[self.classes]

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return the fields as arrays by name."""
        return {name: np.asarray(value) for name, value in vars(self).items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> TopPredictions:
        """Return the predictions whose `to_arrays` gave `arrays`."""
        return cls(tuple(arrays["species"].tolist()), arrays["classes"], arrays["confidences"])


@dataclass(frozen=True)
class BurstPredictions:
    """The predictions for B bursts over C classes."""

    frames: Grouping  # the catalog rows of each burst, key frame first
    probabilities: np.ndarray  # [B, C]
    second_classes: np.ndarray  # [B], the class of a second species, or -1
    second_rows: np.ndarray  # [B], the best row of the second species or second visit, or -1
    classes: np.ndarray  # [B], the most probable class
    uncertainties: np.ndarray  # [B], the probability that `classes` is incorrect


class ExternalClass(NamedTuple):
    """A class of an external classifier."""

    name: str
    scientific_name: str | None = None


class ExternalPredictions(NamedTuple):
    """An external classifier's predictions, as parallel arrays sorted by media ID, then rank."""

    classes: list[ExternalClass]
    media_ids: np.ndarray
    ranks: np.ndarray  # 0 for the classifier's final prediction
    class_indices: np.ndarray
    scores: np.ndarray


@dataclass(frozen=True)
class ExportedPredictions:
    """One export's predictions, dictionary-encoded because a project is exported many times."""

    names: list[PredictedSpecies]
    codes: np.ndarray  # by media id: 0 for no prediction, or else 1 + an index into `names`

    def count_media_by_prediction(self) -> dict[PredictedSpecies, int]:
        """Return the number of media with each distinct prediction."""
        counts = np.bincount(self.codes, minlength=len(self.names) + 1)[1:]
        return dict(zip(self.names, counts.tolist(), strict=True))

    def get_prediction(self, media_id: int) -> PredictedSpecies | None:
        """Return the exported prediction for `media_id`, or None if it had none."""
        code = self.codes[media_id] if media_id < len(self.codes) else 0
        return self.names[code - 1] if code else None
