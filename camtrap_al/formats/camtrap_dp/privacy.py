"""Remove people, free text and labellers' names from the records of a package."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from camtrap_al.domain.annotation import INDIVIDUAL, LabelType
from camtrap_al.domain.media import MediaRecord
from camtrap_al.formats.camtrap_dp.rows import ATTRIBUTE_COLUMNS
from camtrap_al.formats.common.export_options import ExportOptions
from camtrap_al.formats.common.sharing import is_fully_identified
from camtrap_al.formats.common.survey import Survey, group_by_burst
from camtrap_al.formats.common.text import format_truncated_list

UNREADABLE_COMMENT = "The file could not be read."


class PrivacyFilter:
    """A filter that omits or redacts the records of `survey` as `options` requires."""

    def __init__(self, survey: Survey, options: ExportOptions) -> None:
        self._survey, self._options = survey, options
        self._omitted_attributes: set[str] = set()
        self._replaced_individuals: set[str] = set()
        self._omitted_media_count = 0
        self._omitted_animal_bursts: Counter[str] = Counter()

    def iter_media(self) -> Iterator[MediaRecord]:
        """Yield the redacted records of distinct media, ordered by camera and burst."""
        for burst in group_by_burst(self._survey.iter_distinct_media()):
            frames = burst if self._options.with_people else self._remove_people(burst)
            yield from map(self._redact_record, frames)

    def get_notes(self) -> list[str]:
        """Return user-facing notes on the data that `iter_media` has omitted."""
        notes = []
        if self._omitted_media_count:
            notes.append(
                "Photos of bursts that may show a person or vehicle, left out: "
                f"{self._omitted_media_count:,}. Add --with-people to list them."
            )
        if animal_bursts := self._omitted_animal_bursts.most_common():
            descriptions = ", ".join(f"'{name}' in {count:,}" for name, count in animal_bursts)
            notes.append(f"Those bursts also show animals: {descriptions}.")
        if self._omitted_attributes:
            notes.append(
                "Free text is left out of "
                f"{format_truncated_list(sorted(self._omitted_attributes))}. Add --with-notes to "
                "publish all of it, or declare the values to publish with `camtrap-al attributes "
                "add NAME VALUE...`."
            )
        if self._replaced_individuals:
            notes.append(
                "Values of 'individual' replaced by opaque IDs: "
                f"{len(self._replaced_individuals):,}. Add --with-notes to publish them."
            )
        return notes

    def _remove_people(self, burst: list[MediaRecord]) -> list[MediaRecord]:
        """Return the frames of `burst` to publish.

        A prediction or detection of a person does not remove a burst that has a trusted label,
        because a false positive would turn an animal's record into an absence.
        """
        survey = self._survey
        trusted_frames = [record for record in burst if record.is_trusted]
        is_labelled = any(map(self._has_person_label, trusted_frames)) or any(
            record.id in survey.get_labelled_people() for record in burst
        )
        is_suspected = any(
            record.id in survey.get_restrictions().person_media_ids
            or self._has_person_label(record)
            for record in burst
        )
        is_identified = any(is_fully_identified(record.observations) for record in trusted_frames)
        if is_labelled or (is_suspected and not is_identified):
            frames = []
            names = {group.species for record in trusted_frames for group in record.observations}
            self._omitted_animal_bursts.update(
                name for name in sorted(names) if survey.species.get_type(name) is LabelType.ANIMAL
            )
        else:
            frames = [record for record in burst if not self._has_person_label(record)]
        self._omitted_media_count += len(burst) - len(frames)
        return frames

    def _has_person_label(self, record: MediaRecord) -> bool:
        is_person_or_vehicle = self._survey.species.is_person_or_vehicle
        return any(is_person_or_vehicle(group.species) for group in record.observations)

    def _redact_record(self, record: MediaRecord) -> MediaRecord:
        if record.labeller and not self._options.with_labellers:
            record = record._replace(labeller=None)
        if self._options.with_notes:
            return record
        if record.problem:  # an error message can contain an absolute path
            record = record._replace(problem=UNREADABLE_COMMENT)
        # An attribute is omitted from every group of the record, so `label` keeps all its values.
        given_pairs = (pair for group in record.observations for pair in group.attributes)
        private_names = {
            name
            for name, value in (*given_pairs, *record.predicted_attributes)
            if self._get_public_value(name, value) is None
        }
        self._omitted_attributes |= private_names
        if not record.predicted_attributes and not any(
            group.attributes for group in record.observations
        ):
            return record

        def filter_pairs(pairs: tuple[tuple[str, str], ...]) -> tuple[tuple[str, str], ...]:
            self._replaced_individuals.update(
                value for name, value in pairs if name == INDIVIDUAL and name not in private_names
            )
            return tuple(
                (name, public_value)
                for name, value in pairs
                if name not in private_names
                and (public_value := self._get_public_value(name, value))
            )

        return record._replace(
            observations=tuple(
                replace(group, attributes=filter_pairs(group.attributes))
                for group in record.observations
            ),
            predicted_attributes=filter_pairs(record.predicted_attributes),
        )

    def _get_public_value(self, name: str, value: str) -> str | None:
        """Return the public form of `value` of the attribute `name`, or None for free text."""
        if name == INDIVIDUAL:
            return self._survey.get_individual_ids().get(value)
        is_built_in = value.lower() in ATTRIBUTE_COLUMNS.get(name, ())
        return value if is_built_in or value in self._survey.declared_values.get(name, ()) else None
