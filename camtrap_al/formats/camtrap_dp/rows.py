"""Convert a deployment's media records to Camtrap DP media and observation rows."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from functools import lru_cache
from typing import NamedTuple

from camtrap_al.domain.annotation import LabelType, Observation, Scope, Source
from camtrap_al.domain.deployment import Deployment
from camtrap_al.domain.media import MediaRecord
from camtrap_al.domain.taxon import get_name_key
from camtrap_al.formats.camtrap_dp.reader import BURST_COUNT_TAG, LABEL_TAG, LABELLER_TAG
from camtrap_al.formats.camtrap_dp.sheets import Taxon, get_observation_type
from camtrap_al.formats.common.survey import Survey, is_burst_level
from camtrap_al.formats.common.text import join_tags, percent_encode
from camtrap_al.formats.tables.table import Cell
from camtrap_al.media.file_names import get_media_type
from camtrap_al.statistics.ecology.event_groups import Frame, merge_frames

RowSink = Callable[[Iterable[Cell]], None]
TimestampedMedia = tuple[datetime, MediaRecord]

# The attributes that have a column, with the only values that the standard allows there.
ATTRIBUTE_COLUMNS = {
    "life_stage": ("adult", "subadult", "juvenile"),
    "sex": ("female", "male"),
    "behaviour": (),
    "individual": (),
    "notes": (),
}
SOURCE_PRIORITIES = {source: -index for index, source in enumerate([*Source, None])}
_NO_POSITION_OR_BOX = (None,) * 7
_FORBIDDEN_IN_PATH = re.compile(r"^[.~]|\.(?=\.)|[\r\n]")


class ObservationSpan(NamedTuple):
    """The subject of an observation: one media file or a whole event."""

    id: str
    deployment_id: str
    media_id: str | None
    event_id: str
    start: str
    end: str

    @property
    def level(self) -> str:
        """The value of `observationLevel`."""
        return "media" if self.media_id else "event"


class RowWriter:
    """A writer of media and observation rows that collects scientific names and summary counts."""

    def __init__(
        self,
        survey: Survey,
        taxa: dict[str, Taxon],
        capture_method: str,
        add_media: RowSink,
        add_observation: RowSink,
    ) -> None:
        self._species, self._withheld, self._taxa = survey.species, survey.get_restrictions(), taxa
        self._capture_method = None if capture_method == "both" else capture_method
        self._add_media, self._add_observation = add_media, add_observation
        self._types: dict[str, LabelType] = {}
        self.scientific_names: dict[str, str] = {}  # by label; empty if it has none
        self.counts: Counter[str] = Counter()

    def add_deployment(
        self, deployment_id: str, deployment: Deployment, records: list[TimestampedMedia]
    ) -> None:
        """Write the media rows and the media- and event-level observation rows of `records`.

        `records` holds the (timestamp, record) pairs of `deployment`, and is sorted in place.
        """
        zone = deployment.zone
        for event in _iter_events(records):
            first_record = event[0][1]
            event_id = (
                first_record.path if first_record.burst is None else f"burst{first_record.burst}"
            )
            if not deployment.start <= event[0][0] <= deployment.end:
                self.counts["outside"] += len(event)
            timestamp_texts = [
                timestamp.replace(tzinfo=zone).isoformat(timespec="seconds")
                for timestamp, _ in event
            ]
            frame_counts = Counter(record.burst for _, record in event)
            for timestamp_text, (_, record) in zip(timestamp_texts, event, strict=True):
                self._add_media_row(record, deployment_id, timestamp_text)
                span = ObservationSpan(
                    record.path,
                    deployment_id,
                    record.path,
                    event_id,
                    timestamp_text,
                    timestamp_text,
                )
                if is_burst_level(record, frame_counts[record.burst]):
                    self._add_burst_level_frame(span, record)
                else:
                    self._add_observations(span, [(record, group) for group in record.observations])
            span = ObservationSpan(
                f"{deployment_id}/{event_id}",
                deployment_id,
                None,
                event_id,
                timestamp_texts[0],
                timestamp_texts[-1],
            )
            self._add_observations(span, self._summarise_event([record for _, record in event]))

    def resolve_label_type(self, label: str) -> LabelType:
        """Return the type of `label`, and record its scientific name in `scientific_names`."""
        if label not in self._types:
            label_type = self._types[label] = self._species.get_type(label)
            taxon = self._taxa.get(get_name_key(label))
            has_scientific_name = taxon and label_type in (LabelType.ANIMAL, LabelType.PERSON)
            self.scientific_names[label] = (
                taxon.scientific_name if taxon and has_scientific_name else ""
            )
        return self._types[label]

    def _summarise_event(self, event: list[MediaRecord]) -> list[tuple[MediaRecord, Observation]]:
        """Return the distinct groups in `event`, each with the record that it is attributed to.

        The event is blank or unknown only if every record is labelled and none has another label.
        """
        frames_by_species: dict[str, list[MediaRecord]] = defaultdict(list)
        for record in event:
            for name in dict.fromkeys(group.species for group in record.observations):
                frames_by_species[name].append(record)
        names = list(frames_by_species)
        for generic_type in (LabelType.BLANK, LabelType.UNKNOWN):
            specific_names = [
                name for name in names if self.resolve_label_type(name) is not generic_type
            ]
            if specific_names or not all(record.observations for record in event):
                names = specific_names
        return [pair for name in names for pair in _merge_species(name, frames_by_species[name])]

    def _add_burst_level_frame(self, span: ObservationSpan, record: MediaRecord) -> None:
        """Add `record` as unclassified, with its burst's label in tags for `label` to read."""
        seen = "yes" if record.seen else "no"
        for number, group in enumerate(record.observations, 1):
            tags = [(LABEL_TAG, group.species), ("scope", record.scope.value), ("seen", seen)]
            tags += [(BURST_COUNT_TAG, str(group.count))] if group.count else []
            tags += [(LABELLER_TAG, record.labeller)] if record.labeller else []
            self._add_unclassified_row(span, number, join_tags([*tags, *group.attributes]))

    def _add_unclassified_row(
        self, span: ObservationSpan, number: int = 1, tags: str | None = None
    ) -> None:
        self._add_observation(
            (
                f"{span.id}#{number}",
                *span[1:],
                span.level,
                "unclassified",
                *(None,) * 18,
                tags,
                None,
            )
        )

    def _add_media_row(self, record: MediaRecord, deployment_id: str, timestamp_text: str) -> None:
        name = record.path.rpartition("/")[2]
        is_public = self._withheld.is_record_public(record)
        self.counts["media"] += 1
        self.counts["public"] += is_public
        self.counts["predicted"] += record.source is Source.MODEL
        self.counts["people"] += record.id in self._withheld.person_media_ids
        self.counts["sensitive"] += record.id in self._withheld.sensitive_media_ids
        self._add_media(
            (
                *(record.path, deployment_id, self._capture_method, timestamp_text),
                _FORBIDDEN_IN_PATH.sub(percent_encode, record.path),
                *("true" if is_public else "false", name),
                get_media_type(name),
                *(None, None, record.problem),
            )
        )

    def _add_observations(
        self, span: ObservationSpan, observations: list[tuple[MediaRecord, Observation]]
    ) -> None:
        span_cells = (*span[1:], span.level)
        if not observations:
            self._add_unclassified_row(span)
        for number, (record, observation) in enumerate(observations, 1):
            observation_type = get_observation_type(self.resolve_label_type(observation.species))
            is_human = record.source is Source.HUMAN
            *attributes, notes, tags = _format_attribute_cells(
                observation, record.source, record.scope, record.predicted_attributes
            )
            self._add_observation(
                (
                    *(f"{span.id}#{number}", *span_cells, observation_type, None),
                    *(self.scientific_names[observation.species], observation.count),
                    *(*attributes, *_NO_POSITION_OR_BOX),
                    "human" if is_human else "machine",
                    record.labeller if is_human else "camtrap-al",
                    *(_format_utc_timestamp(record.labelled_at), record.confidence, tags, notes),
                )
            )


def _iter_events(records: list[TimestampedMedia]) -> Iterator[list[TimestampedMedia]]:
    """Yield the bursts in `records`, merging bursts that overlap in time.

    The standard links media to an event by time alone, so events must not overlap.
    """
    records.sort(key=lambda pair: pair[0])
    burst_end_times = {record.burst or record.path: timestamp for timestamp, record in records}
    event: list[TimestampedMedia] = []
    end = datetime.min
    for timestamp, record in records:
        if event and timestamp > end:
            yield event
            event = []
        event.append((timestamp, record))
        end = max(end, burst_end_times[record.burst or record.path])
    yield event


def _merge_species(
    species: str, records: list[MediaRecord]
) -> list[tuple[MediaRecord, Observation]]:
    """Return the groups of `species` in the `records` with the most trusted source.

    Each group is paired with a record that has its attributes, or else with the top-ranked record.
    """
    records = sorted(
        records,
        key=lambda record: (
            SOURCE_PRIORITIES[record.source],
            bool(record.seen),
            record.confidence or 0,
        ),
        reverse=True,
    )
    frames: list[Frame] = []
    records_by_attributes: dict[tuple[tuple[str, str], ...], MediaRecord] = {}
    for record in records:
        if record.source is records[0].source:
            frame = tuple(group for group in record.observations if group.species == species)
            frames.append(frame)
            for group in frame:
                records_by_attributes.setdefault(group.attributes, record)
    return [
        (records_by_attributes.get(group.attributes, records[0]), group)
        for group in merge_frames(frames)
    ]


@lru_cache(maxsize=4096)
def _format_attribute_cells(
    observation: Observation,
    source: Source,
    scope: Scope,
    predicted_attributes: tuple[tuple[str, str], ...],
) -> tuple[str | None, ...]:
    """Return a cell for each of `ATTRIBUTE_COLUMNS`, then a tags cell with the remaining values."""
    cells: dict[str, str | None] = dict.fromkeys(ATTRIBUTE_COLUMNS)
    tags = [(LABEL_TAG, observation.species), ("source", source.value)]
    if scope is Scope.BURST:
        tags.append(("scope", "burst"))
    for name, value in observation.attributes:
        allowed_values = ATTRIBUTE_COLUMNS.get(name)
        if allowed_values is None or (allowed_values and value.lower() not in allowed_values):
            tags.append((name, value))
        else:
            cells[name] = value.lower() if allowed_values else value
    tags += [(f"model_{name}", value) for name, value in predicted_attributes]
    return *cells.values(), join_tags(tags)


def _format_utc_timestamp(timestamp: datetime | None) -> str | None:
    return (
        timestamp.replace(tzinfo=timestamp.tzinfo or UTC).isoformat(timespec="seconds")
        if timestamp
        else None
    )
