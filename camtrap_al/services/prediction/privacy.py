"""Determine which media may show people or sensitive species, and which may be shared."""

from collections.abc import Callable, Iterable
from functools import cached_property

import numpy as np

from camtrap_al.domain.annotation import LabelType
from camtrap_al.domain.errors import UserError
from camtrap_al.domain.taxon import SpeciesList
from camtrap_al.formats.common.sharing import SharingRestrictions, is_fully_identified
from camtrap_al.services.annotation.labelled_media import find_labelled_media
from camtrap_al.services.annotation.species import RenameMap
from camtrap_al.services.prediction.people import find_suspected_people
from camtrap_al.services.prediction.priors import get_prior_state
from camtrap_al.services.prediction.snapshot import Snapshot
from camtrap_al.storage.media_records import MediaRecordRepository
from camtrap_al.storage.project import Project


class PrivacyFilter:
    """Finds the media of a project that must not be shared.

    If predicting fails, `notes` has a warning for the user and all media count as showing people.
    """

    def __init__(
        self, project: Project, snapshot: Snapshot | None = None, species: SpeciesList | None = None
    ) -> None:
        self._project, self._snapshot = project, snapshot
        self._species = species or project.labels.get_species_list()
        self._records = MediaRecordRepository(project.db)
        self.notes: list[str] = []

    @cached_property
    def people_ids(self) -> set[int]:
        """The media IDs of bursts in which a person or vehicle is labelled, predicted or detected.

        An open second opinion counts as a label, so both sides of a dispute do.
        """
        media_ids = self._find_media_named(self._species.is_person_or_vehicle)
        for label_type in (LabelType.PERSON, LabelType.VEHICLE):
            media_ids += self._project.detections.list_detected_ids(label_type)
        if media_ids:  # the heads for people and vehicles have positive examples
            media_ids += self._query_model(find_suspected_people)
        if self.notes:
            return set(range(self._project.inventory.get_last_id() + 1))
        return self._expand_to_bursts(media_ids)

    @cached_property
    def sensitive_ids(self) -> set[int]:
        """The media IDs of bursts in which a sensitive species is labelled or predicted."""
        if not self._species.sensitive:
            return set()
        return self._expand_to_bursts(self._find_media_named(self._species.is_sensitive))

    def get_sharing_restrictions(self, with_sensitive: bool = False) -> SharingRestrictions:
        """Return the restrictions for an export.

        `with_sensitive` allows media of sensitive species, and keeps location tags.
        """
        sensitive = set() if with_sensitive else self.sensitive_ids
        return SharingRestrictions(
            self.people_ids, sensitive, strips_location_tags=not with_sensitive
        )

    def filter_public(self, media_ids: Iterable[int], all_reviewed: bool = False) -> set[int]:
        """Return the `media_ids` that a report may embed.

        `all_reviewed` asserts that a person has labelled all of them.
        """
        media_ids, restrictions = list(media_ids), self.get_sharing_restrictions()
        labels = self._project.labels.get_current_labels(media_ids)
        identified = {
            media_id
            for media_id, label in labels.items()
            if is_fully_identified(label.observations)
        }
        return {
            media_id
            for media_id in media_ids
            if restrictions.is_public(media_id, all_reviewed or media_id in identified)
        }

    def _find_media_named(self, predicate: Callable[[str], bool]) -> list[int]:
        """Return the media IDs labelled or predicted as a name that `predicate` matches."""
        media_ids = list(find_labelled_media(self._project, predicate))
        renames = RenameMap.from_project(self._project)
        is_known = any(
            predicate(renames.resolve_name(name)) for name in self._records.get_species_names()
        )
        if is_known or get_prior_state(self._project):
            media_ids += self._query_model(
                lambda snapshot: _find_predicted_ids(snapshot, predicate)
            )
        return media_ids

    def _expand_to_bursts(self, media_ids: list[int]) -> set[int]:
        """Return `media_ids` with their bursts and duplicates.

        The second pass adds the duplicates of the other frames, and the bursts of the duplicates.
        """
        return self._records.expand_to_bursts(self._records.expand_to_bursts(media_ids))

    def _query_model(self, find_ids: Callable[[Snapshot], list[int]]) -> list[int]:
        """Return `find_ids(snapshot)`. On failure, set `notes` so that labels still export."""
        try:
            self._snapshot = self._snapshot or Snapshot(self._project)
            return find_ids(self._snapshot) if self._snapshot.has_model else []
        except (UserError, OSError) as error:
            self.notes = [f"No photo is shared, as the model cannot look for people. {error}"]
            return []


def _find_predicted_ids(snapshot: Snapshot, predicate: Callable[[str], bool]) -> list[int]:
    """Return the media IDs whose predicted name `predicate` matches.

    A prediction is ignored where a person identified a species that the model has no class for,
    such as one seen only in the holdout: the model had to choose some other name.
    """
    predictions = snapshot.predictions
    is_match = np.array([predicate(name) for name in predictions.species])
    media_ids = snapshot.catalog.ids[is_match[predictions.classes]].tolist()
    class_names = set(predictions.species)
    ignored_ids = {
        media_id
        for media_id, label in snapshot.project.labels.get_current_labels(media_ids).items()
        if is_fully_identified(label.observations) and class_names.isdisjoint(label.species)
    }
    return [media_id for media_id in media_ids if media_id not in ignored_ids]
