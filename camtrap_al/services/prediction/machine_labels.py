"""Accepted labels and predictions, in a compact form for exporting a million media."""

import numpy as np

from camtrap_al.domain.annotation import Observation, Scope, Source
from camtrap_al.domain.errors import UserError
from camtrap_al.domain.media import MediaRecord
from camtrap_al.services.prediction.attribute_predictions import (
    ReliableValues,
    find_reliable_values,
    is_reliable,
)
from camtrap_al.services.prediction.attributes import get_attribute_predictions
from camtrap_al.services.prediction.snapshot import Snapshot
from camtrap_al.storage.project import Project


class MachineLabels:
    """The accepted labels of a project and, with `include_predictions`, the model's predictions.

    If predicting fails, `notes` has a warning for the user and predictions are omitted.
    """

    def __init__(self, project: Project, include_predictions: bool) -> None:
        size = project.inventory.get_last_id() + 1
        self.notes: list[str] = []
        self._labels: list[tuple[tuple[Observation, ...], Source, Scope]] = []
        self._indices = [-1] * size
        self._confidences: list[float | None] = [None] * size
        # For each attribute: its reliable values, and the value and probability by media ID.
        self.attributes: dict[str, tuple[ReliableValues, np.ndarray, np.ndarray]] = {}
        if include_predictions:
            self._add_predictions(project)
        label_indices: dict[tuple[str, Scope], int] = {}
        for media_id, species, confidence, scope in project.acceptance.iter_accepted_labels():
            if (species, scope) not in label_indices:
                label_indices[species, scope] = len(self._labels)
                self._labels.append(((Observation(species),), Source.ACCEPTED, scope))
            self._indices[media_id], self._confidences[media_id] = (
                label_indices[species, scope],
                confidence,
            )

    @property
    def species(self) -> set[str]:
        """The names that an accepted label or a prediction may have."""
        return {observations[0].species for observations, *_ in self._labels}

    def apply_to(self, record: MediaRecord) -> MediaRecord:
        """Return `record` with a machine label if it has no human one, and predicted attributes."""
        if not record.source and (index := self._indices[record.id]) >= 0:
            observations, source, scope = self._labels[index]
            probability = self._confidences[record.id]
            confidence = None if probability is None else round(probability, 4)
            record = record._replace(
                observations=observations, source=source, confidence=confidence, scope=scope
            )
        if self.attributes and len(record.observations) == 1:
            (observation,) = record.observations
            predicted = tuple(
                (name, values[record.id])
                for name, (reliable, values, probabilities) in self.attributes.items()
                if not observation.get_attribute(name)
                and is_reliable(
                    reliable, observation.species, values[record.id], probabilities[record.id]
                )
            )
            return record._replace(predicted_attributes=predicted) if predicted else record
        return record

    def _add_predictions(self, project: Project) -> None:
        try:
            snapshot = Snapshot(project)
            predictions = snapshot.predictions
            for attribute, reliable in find_reliable_values(snapshot).items():
                self._add_attribute(snapshot, attribute, reliable)
        except (UserError, OSError) as error:  # human labels must still be exported
            self.notes.append(f"The model's guesses are left out. {error}")
            return
        self._labels = [
            ((Observation(name),), Source.MODEL, Scope.PHOTO) for name in predictions.species
        ]
        indices, confidences = np.array(self._indices), np.array(self._confidences)
        indices[snapshot.catalog.ids] = predictions.classes
        if len(predictions.species) > 1:  # the probability of a single class is always 1
            confidences[snapshot.catalog.ids] = predictions.confidences
        self._indices, self._confidences = indices.tolist(), confidences.tolist()

    def _add_attribute(self, snapshot: Snapshot, attribute: str, reliable: ReliableValues) -> None:
        predictions = get_attribute_predictions(snapshot, attribute)
        values, probabilities = np.full(len(self._indices), None), np.zeros(len(self._indices))
        values[snapshot.catalog.ids] = predictions.get_names()
        probabilities[snapshot.catalog.ids] = predictions.confidences
        self.attributes[attribute] = reliable, values, probabilities
