"""The rules for which media and coordinates may be shared."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from camtrap_al.domain.annotation import UNKNOWN, Observation, Source
from camtrap_al.domain.deployment import Deployment
from camtrap_al.domain.media import MediaRecord
from camtrap_al.domain.taxon import SpeciesList

# GBIF's grid size for sensitive species, and the distance from a cell's centre to its corner.
COARSE_DEGREES = 0.1
COARSE_METRES = 7_900


def round_coordinates(deployment: Deployment) -> Deployment:
    """Return a copy of `deployment` with its coordinates rounded to `COARSE_DEGREES`."""
    if deployment.latitude is None or deployment.longitude is None:
        return deployment
    return deployment._replace(
        latitude=round(deployment.latitude, 1), longitude=round(deployment.longitude, 1)
    )


def is_fully_identified(observations: Iterable[Observation]) -> bool:
    """Return whether none of `observations` is unknown.

    An unidentified shape near the lens is often the person who serviced the camera.
    """
    return all(group.species != UNKNOWN for group in observations)


def describe_assumed_animals(names: Iterable[str], species: SpeciesList) -> list[str]:
    """Return a note that lists all `names` that are animals only by default, or no note if none is.

    `names` are the labels in a shared output, and `species` has the types that the user has set.
    """
    assumed_names = sorted(filter(species.is_assumed_animal, set(names)), key=str.casefold)
    if not assumed_names:
        return []
    quoted_names = ", ".join(f"'{name}'" for name in assumed_names)
    return [
        f"Assumed to be animals: {quoted_names}. If one is not, run "
        "`camtrap-al species type NAME person` (or `vehicle`), then repeat this command."
    ]


@dataclass(frozen=True)
class SharingRestrictions:
    """The media and metadata that must not be shared.

    Whole bursts are restricted, because a person in one frame is often partly visible in the next.
    """

    person_media_ids: Collection[int] = frozenset()  # bursts with a possible person or vehicle
    sensitive_media_ids: Collection[int] = frozenset()  # bursts with a possible sensitive species
    strips_location_tags: bool = True  # whether location tags are removed from copies

    @property
    def rounds_coordinates(self) -> bool:
        """Whether all coordinates are rounded.

        This is independent of the selection, because site names are the same in every export.
        """
        return bool(self.sensitive_media_ids)

    def is_public(self, media_id: int, identified_by_person: bool) -> bool:
        """Return whether `media_id` is unrestricted and `identified_by_person` is true."""
        return (
            identified_by_person
            and media_id not in self.person_media_ids
            and media_id not in self.sensitive_media_ids
        )

    def is_record_public(self, record: MediaRecord) -> bool:
        """Return whether `record` is unrestricted and fully identified by a human label."""
        return self.is_public(
            record.id, record.source is Source.HUMAN and is_fully_identified(record.observations)
        )
