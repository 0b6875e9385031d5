"""The input of exports and of the survey report, and iterators over its media."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from itertools import groupby
from operator import attrgetter
from pathlib import Path

from camtrap_al.domain.annotation import Scope, Source
from camtrap_al.domain.deployment import DeploymentIndex
from camtrap_al.domain.media import MediaRecord
from camtrap_al.domain.taxon import SpeciesList
from camtrap_al.formats.common.sharing import SharingRestrictions


@dataclass(frozen=True)
class Survey:
    """The media, deployments and vocabulary of a project.

    Expensive fields are callables, so that an export computes only those that it uses.
    """

    iter_media: Callable[[], Iterator[MediaRecord]]  # a new pass, by camera, burst and path
    get_deployments: Callable[[], DeploymentIndex]
    get_restrictions: Callable[[], SharingRestrictions] = SharingRestrictions
    get_missing_media_ids: Callable[[], set[int]] = set  # deleted or replaced on disk
    species: SpeciesList = field(default_factory=SpeciesList)
    attributes: tuple[str, ...] = ()  # the attributes that occur in a label
    get_predicted_attributes: Callable[[], tuple[str, ...]] = tuple
    media_root: Path = Path()
    # The media IDs of bursts with a person or vehicle in a label or an open second opinion.
    get_labelled_people: Callable[[], Collection[int]] = frozenset
    # The cameras with an uncorrected clock fault.
    get_clock_fault_cameras: Callable[[], Collection[str]] = frozenset
    declared_values: Mapping[str, Collection[str]] = field(default_factory=dict)  # by attribute
    # The opaque ID that is published for each value of `individual`.
    get_individual_ids: Callable[[], Mapping[str, str]] = dict

    def iter_distinct_media(self) -> Iterator[MediaRecord]:
        """Return an iterator over the media that excludes duplicate files, for counting."""
        return (record for record in self.iter_media() if record.copy_of is None)


def group_by_burst(records: Iterable[MediaRecord]) -> Iterator[list[MediaRecord]]:
    """Yield the `records` of each burst, sorted by time.

    A record whose `burst` is None is yielded as a single-element list.
    """
    for (_, burst), frames in groupby(records, attrgetter("camera", "burst")):
        if burst is None:
            yield from ([record] for record in frames)
        else:
            yield sorted(frames, key=lambda record: record.taken_at or datetime.max)


def is_burst_level(record: MediaRecord, frame_count: int) -> bool:
    """Return whether the label of `record` describes only its burst of `frame_count` frames.

    That holds for an unseen frame, and for an annotation with several species, which need not all
    be in the frame that was shown.
    """
    if record.seen is False:
        return True
    is_burst_annotation = (
        record.source is Source.HUMAN and record.scope == Scope.BURST and frame_count > 1
    )
    return is_burst_annotation and len({group.species for group in record.observations}) > 1


def iter_with_frame_counts(records: Iterable[MediaRecord]) -> Iterator[tuple[MediaRecord, int]]:
    """Yield each of `records`, in the same order, with the number of frames in its burst."""
    for (_, burst), group in groupby(records, attrgetter("camera", "burst")):
        frames = list(group)
        yield from ((record, 1 if burst is None else len(frames)) for record in frames)


def iter_with_timestamps(
    records: Iterable[MediaRecord],
) -> Iterator[tuple[MediaRecord, datetime | None]]:
    """Yield each of `records` with its timestamp, or with its burst's if it has none."""
    for burst in group_by_burst(records):
        for record in burst:
            yield record, record.taken_at or burst[0].taken_at
