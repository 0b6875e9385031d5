"""The bursts that still need a label, and the construction of their annotation tasks."""

from collections.abc import Collection

import numpy as np

from camtrap_al.domain.annotation import EMPTY, UNKNOWN, Scope
from camtrap_al.domain.prediction import BurstPredictions
from camtrap_al.domain.row_grouping import Grouping
from camtrap_al.services.prediction.snapshot import Snapshot
from camtrap_al.storage.batches import AnnotationTask, Purpose, rank_predictions


class RemainingBursts:
    """One entry per burst of `predictions` or, without a model, of the mask `is_remaining`.

    `key_rows` [B] has the catalog row to display. `is_available` [B] is false for a burst that has
    one of `unavailable_ids`, or whose unlabelled frames are all in `missing_ids`.
    """

    def __init__(
        self,
        snapshot: Snapshot,
        predictions: BurstPredictions | None,
        is_remaining: np.ndarray,
        unavailable_ids: Collection[int],
        missing_ids: Collection[int],
    ) -> None:
        self._snapshot, self.predictions, catalog = snapshot, predictions, snapshot.catalog
        self._frames = frames = (
            predictions.frames if predictions else _group_by_objectness(snapshot, is_remaining)
        )
        is_displayable = (~snapshot.labelled & ~catalog.get_membership_mask(missing_ids))[
            frames.members
        ]
        positions = np.where(
            is_displayable, np.arange(len(is_displayable)), len(is_displayable) - 1
        )
        # The best-ranked frame that is unlabelled and whose file exists.
        self.key_rows = frames.members[frames.reduce(np.minimum, positions)]
        self.is_available = frames.any(is_displayable) & ~frames.any(
            catalog.get_membership_mask(unavailable_ids)[frames.members]
        )

    def __len__(self) -> int:
        return len(self.key_rows)

    def build_tasks(
        self, indices: np.ndarray, purpose: Purpose, scores: np.ndarray | None = None
    ) -> list[AnnotationTask]:
        """Return a burst task with `purpose` for each of the bursts at `indices`.

        `scores` has one entry per index, and defaults to the uncertainties.
        """
        catalog_ids, predictions = self._snapshot.catalog.ids, self.predictions
        media_ids = catalog_ids[self.key_rows[indices]].tolist()
        if predictions is None:
            return [AnnotationTask(media_id, purpose, scope=Scope.BURST) for media_id in media_ids]
        species = self._snapshot.require_model().species
        scores = predictions.uncertainties[indices] if scores is None else scores
        tasks = []
        for index, media_id, score, labelled_species in zip(
            indices.tolist(),
            media_ids,
            scores.tolist(),
            self._list_labelled_species(indices),
            strict=True,
        ):
            probabilities, second_row = (
                predictions.probabilities[index],
                int(predictions.second_rows[index]),
            )
            ranked = rank_predictions(species, probabilities)
            second_species = [
                species[class_index]
                for class_index in [predictions.second_classes[index]]
                if class_index >= 0
            ]
            names = dict.fromkeys(
                [*(labelled_species or [species[probabilities.argmax()]]), *second_species]
            )
            predicted_species = tuple(name for name in names if name != EMPTY) or (EMPTY,)
            context_ids = (
                (int(catalog_ids[second_row]),)
                if second_row >= 0 and catalog_ids[second_row] != media_id
                else ()
            )
            tasks.append(
                AnnotationTask(
                    media_id,
                    purpose,
                    False,
                    score,
                    ranked,
                    predicted_species,
                    context_ids,
                    Scope.BURST,
                )
            )
        return tasks

    def _list_labelled_species(self, indices: np.ndarray) -> list[list[str]]:
        """Return the animal species in the existing labels of each burst at `indices`."""
        catalog_ids = self._snapshot.catalog.ids
        id_lists = [catalog_ids[rows].tolist() for rows in self._frames.list_members(indices)]
        labels = self._snapshot.project.labels.get_current_labels(
            media_id for media_ids in id_lists for media_id in media_ids
        )
        return [
            [
                name
                for media_id in media_ids
                if media_id in labels
                for name in labels[media_id].species
                if name not in (EMPTY, UNKNOWN)
            ]
            for media_ids in id_lists
        ]


def _group_by_objectness(snapshot: Snapshot, is_remaining: np.ndarray) -> Grouping:
    catalog = snapshot.catalog
    rows = snapshot.expand_to_bursts(np.flatnonzero(is_remaining))
    objectness = snapshot.project.embeddings.get_objectness(catalog.ids[rows])
    bursts = Grouping.from_keys(catalog.bursts[rows], -objectness)
    return Grouping(rows[bursts.members], bursts.sizes)
