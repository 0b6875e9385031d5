"""Users of the review page, and the media that each may access."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from camtrap_al.domain.errors import UserError
from camtrap_al.services.annotation.labelled_media import find_labelled_media
from camtrap_al.storage.media_contents import (
    find_detected_people,
    get_burst_frames,
    get_duplicate_groups,
)
from camtrap_al.storage.project import Project


@dataclass(frozen=True)
class User:
    """An authenticated user. The owner is the user who started `review`."""

    name: str
    is_trusted: bool = True  # True for the owner and experts, False for a volunteer


class MediaWithheldError(UserError):
    """The user may not access the media."""

    def __init__(self) -> None:
        super().__init__("That photo is kept for the project's owner and experts.")


class MediaPermissions:
    """Restricts a volunteer to the media assigned to them, excluding any that may show people.

    `find_withheld_ids` is the single check for every image, tab state and annotation. The
    dispatcher thread writes, and the other request threads read.
    """

    def __init__(self) -> None:
        self._granted_ids: dict[str, set[int]] = defaultdict(set)
        self._pinned_ids: frozenset[int] = frozenset()
        self._duplicates: tuple[int | None, dict[int, set[int]]] = (None, {})  # by revision
        # Predictions require training, so background jobs set these: with every batch, and after
        # every label of a person.
        self.people_at_last_query: frozenset[int] = frozenset()
        self.people_at_last_label: frozenset[int] = frozenset()

    def grant_access(self, user: User, media_ids: Iterable[int]) -> None:
        """Record that `media_ids` were assigned to `user`."""
        if not user.is_trusted:
            self._granted_ids[user.name].update(media_ids)

    def pin_withheld_ids(self, project: Project, user: User, media_ids: Iterable[int]) -> None:
        """Pin the `media_ids` that are withheld from `user` as withheld for this run."""
        self._pinned_ids |= self.find_withheld_ids(project, user, media_ids)

    def find_withheld_ids(self, project: Project, user: User, media_ids: Iterable[int]) -> set[int]:
        """Return the `media_ids` whose burst may show people, or none if `user` is trusted.

        Labels and detections are read from `project`, so another command's take effect at once.
        """
        if user.is_trusted:
            return set()
        duplicates = self._get_duplicate_groups(project)
        related_ids = {
            media_id: frames.union(*(duplicates.get(frame, ()) for frame in frames))
            for media_id, frames in get_burst_frames(project.db, media_ids).items()
        }
        candidate_ids: set[int] = set().union(*related_ids.values())
        is_person_or_vehicle = project.labels.get_species_list().is_person_or_vehicle
        people_ids = find_labelled_media(project, is_person_or_vehicle, candidate_ids)
        people_ids |= find_detected_people(project.db, candidate_ids)
        for known_ids in (self._pinned_ids, self.people_at_last_query, self.people_at_last_label):
            people_ids |= candidate_ids & known_ids
        return {media_id for media_id, frames in related_ids.items() if frames & people_ids}

    def find_visible_ids(self, project: Project, user: User, media_ids: Iterable[int]) -> set[int]:
        """Return the `media_ids` that `user` may request by id."""
        requested_ids = set(media_ids)
        if user.is_trusted:
            return requested_ids
        assigned_ids = {
            media_id for media_id in requested_ids if media_id in self._granted_ids[user.name]
        }
        assigned_ids |= project.labels.get_ids_labelled_by(user.name, requested_ids - assigned_ids)
        return assigned_ids - self.find_withheld_ids(project, user, assigned_ids)

    def _get_duplicate_groups(self, project: Project) -> dict[int, set[int]]:
        if self._duplicates[0] != (revision := project.revision):
            self._duplicates = (revision, get_duplicate_groups(project.db))
        return self._duplicates[1]
