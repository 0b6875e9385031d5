"""Adapt a project to the `Survey` interface of the exporters, and run an export."""

import logging
import sqlite3
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import date, datetime
from functools import cache, cached_property
from pathlib import Path

from camtrap_al.domain.annotation import (
    BUILTIN_ATTRIBUTES,
    EMPTY,
    UNKNOWN,
    LabelType,
    Observation,
    Source,
)
from camtrap_al.domain.deployment import DeploymentIndex, expand_to_whole_days
from camtrap_al.domain.errors import UserError
from camtrap_al.domain.media import MediaRecord
from camtrap_al.domain.taxon import SpeciesList, get_name_key
from camtrap_al.formats import exports
from camtrap_al.formats.camtrap_dp.sheets import find_sheet_file, read_taxa
from camtrap_al.formats.common.export_options import (
    ExportFormat,
    ExportOptions,
    ExportSummary,
    Selection,
)
from camtrap_al.formats.common.sharing import SharingRestrictions
from camtrap_al.formats.common.survey import Survey, iter_with_timestamps
from camtrap_al.formats.common.text import format_truncated_list
from camtrap_al.formats.deployments.sheet import CameraNameResolver
from camtrap_al.media.clocks import ClockFault
from camtrap_al.services.annotation.exported_predictions import record_export
from camtrap_al.services.annotation.individuals import get_individual_ids
from camtrap_al.services.annotation.labelled_media import find_labelled_media
from camtrap_al.services.annotation.species import RenameMap
from camtrap_al.services.annotation.species_edits import NAME_BY_TYPE, set_type
from camtrap_al.services.export.deployments import (
    ResolvedDeployments,
    get_sheets_directory,
    resolve_deployments,
)
from camtrap_al.services.ingestion.grouping import get_clock_warnings
from camtrap_al.services.media_root import MediaRoot
from camtrap_al.services.output_files import guard_overwrite
from camtrap_al.services.prediction.machine_labels import MachineLabels
from camtrap_al.services.prediction.privacy import PrivacyFilter
from camtrap_al.storage.labels import DECLARED_ATTRIBUTES
from camtrap_al.storage.media_records import MediaRecordRepository
from camtrap_al.storage.project import Project
from camtrap_al.timing import log_duration

logger = logging.getLogger(__name__)


class ProjectSurvey:
    """A view of a project, filtered by a `Selection`.

    Construct it outside a transaction, because it may store types from the species sheet, and use
    it inside a read transaction. With `for_summary`, a date filter keeps undated media, which may
    belong to any day.
    """

    def __init__(
        self,
        project: Project,
        selection: Selection,
        *,
        with_predictions: bool,
        for_summary: bool = False,
        with_sensitive: bool = False,
        sheets_directory: Path | None = None,
    ) -> None:
        if (selection.first_day or date.min) > (selection.last_day or date.max):
            raise UserError("--from is after --to. Exchange them.")
        self._project, self._selection = project, selection
        self._sheets_directory = sheets_directory
        self._with_predictions, self.with_sensitive = with_predictions, with_sensitive
        self._for_summary = for_summary
        self._records = MediaRecordRepository(project.db)
        self._species, self.merges = _apply_species_sheet(
            project, sheets_directory or get_sheets_directory(project)
        )
        self.notes: list[str] = []
        self.machine_labels: dict[int, tuple[Observation, ...]] = {}  # of the media yielded so far

    def to_survey(self) -> Survey:
        """Return the `Survey` that exporters read. Its media and deployments load lazily."""
        project, used_attributes = self._project, self._records.get_attribute_names()
        return Survey(
            iter_media=self._iter_media,
            get_deployments=cache(self._select_deployments),
            get_restrictions=cache(self._build_restrictions),
            get_missing_media_ids=lambda: MediaRoot(project).find_missing_ids(
                range(project.inventory.get_last_id() + 1)
            ),
            species=self._species,
            attributes=tuple(
                name
                for name in dict.fromkeys((*BUILTIN_ATTRIBUTES, *sorted(used_attributes)))
                if name in used_attributes
            ),
            get_predicted_attributes=lambda: tuple(self._model_labels.attributes),
            media_root=project.media_root,
            get_labelled_people=cache(self._find_labelled_people),
            get_clock_fault_cameras=lambda: {
                warning.camera
                for warning in get_clock_warnings(project)
                if warning.fault != ClockFault.MISSING
            },
            declared_values=project.state[DECLARED_ATTRIBUTES],
            get_individual_ids=cache(lambda: get_individual_ids(project)),
        )

    def resolve_selected_species(self) -> tuple[str, ...]:
        """Return the current spelling of each selected species, or raise `UserError`."""
        if not self._selection.species:
            return ()
        names = (
            *self._records.get_species_names(),
            *self._project.labels.get_species_names(),
            *self._model_labels.species,
        )
        names_by_key = {get_name_key(name): name for name in (*names, EMPTY, UNKNOWN)}
        for name in self._selection.species:
            if get_name_key(name) not in names_by_key:
                raise UserError(
                    f"No photo is labelled '{name}'. `camtrap-al species` lists the names."
                )
        get_latest_name = RenameMap.from_project(self._project).resolve_name
        return tuple(
            dict.fromkeys(
                get_latest_name(names_by_key[get_name_key(name)])
                for name in self._selection.species
            )
        )

    @cached_property
    def resolved_deployments(self) -> ResolvedDeployments:
        """The deployments in effect, before the selection is applied."""
        return resolve_deployments(self._project, self._sheets_directory)

    @cached_property
    def _cameras(self) -> set[str] | None:
        names = self._selection.cameras
        return _resolve_names("camera", names, self.resolved_deployments.cameras) if names else None

    @cached_property
    def _sites(self) -> set[str] | None:
        names = self._selection.sites
        return (
            _resolve_names("site", names, list(self.resolved_deployments.deployments.by_site))
            if names
            else None
        )

    @cached_property
    def _period(self) -> tuple[datetime, datetime]:
        first, last = self._selection.first_day or date.min, self._selection.last_day or date.max
        return expand_to_whole_days(first, last)

    def _select_deployments(self) -> DeploymentIndex:
        """Return the deployments of the selected cameras and sites, clipped to the period."""
        start, end = self._period
        selected = DeploymentIndex(
            deployment._replace(start=max(deployment.start, start), end=min(deployment.end, end))
            for deployment in self.resolved_deployments.deployments
            if deployment.start <= end
            and deployment.end >= start
            and deployment.camera in (self._cameras or [deployment.camera])
            and deployment.site in (self._sites or [deployment.site])
        )
        if self.resolved_deployments.deployments and not selected:
            raise UserError("No camera was running at the chosen places and dates. Choose others.")
        return selected

    def _build_restrictions(self) -> SharingRestrictions:
        privacy_filter = PrivacyFilter(self._project, species=self._species)
        restrictions = privacy_filter.get_sharing_restrictions(self.with_sensitive)
        self.notes += privacy_filter.notes
        return restrictions

    def _find_labelled_people(self) -> set[int]:
        media_ids = find_labelled_media(self._project, self._species.is_person_or_vehicle)
        return self._records.expand_to_bursts(media_ids)

    def _iter_media(self) -> Iterator[MediaRecord]:
        records = self._records.iter_records(self._cameras)
        if self._for_summary and self.resolved_deployments.reset_clock_cameras:
            records = map(self.resolved_deployments.clear_invalid_timestamp, records)
        if self._selection.first_day or self._selection.last_day:
            start, end = self._period
            records = (
                record
                for record, time in iter_with_timestamps(records)
                if (start <= time <= end if time else self._for_summary)
            )
        if sites := self._sites:
            get_site = self.resolved_deployments.deployments.get_site
            records = (
                record for record in records if get_site(record.camera, record.taken_at) in sites
            )
        for record in map(self._model_labels.apply_to, records):
            if record.source and record.source is not Source.HUMAN:
                self.machine_labels[record.id] = record.observations
            yield record

    @cached_property
    def _model_labels(self) -> MachineLabels:
        labels = MachineLabels(self._project, self._with_predictions)
        self.notes += labels.notes
        return labels


def _resolve_names(kind: str, requested_names: tuple[str, ...], known_names: list[str]) -> set[str]:
    """Return the `known_names` that `requested_names` match, or raise `UserError`."""
    names = set(map(CameraNameResolver(known_names), requested_names))
    if unknown_names := sorted(names.difference(known_names)):
        raise UserError(
            f"There is no {kind} {format_truncated_list(unknown_names)}. "
            f"The project has {format_truncated_list(known_names)}."
        )
    return names


def _apply_species_sheet(project: Project, sheets_directory: Path) -> tuple[SpeciesList, list[str]]:
    """Store the types in the Camtrap DP species sheet for the names that have none.

    Return the species list, and a note for each name that was merged into `empty` or `unknown`.
    """
    species = project.labels.get_species_list()
    sheet = find_sheet_file(sheets_directory, "species")
    taxa, merge_notes = {}, []
    with suppress(UserError):  # the Camtrap DP export reports an invalid sheet
        taxa = read_taxa(sheet)
    for key, (label, scientific_name, label_type) in taxa.items():
        if not label_type or key in species.types or label_type is species.get_type(label):
            continue
        # A template's prefilled `animal` must not override a name now recognised as a person.
        if (
            label_type is LabelType.ANIMAL
            and species.is_person_or_vehicle(label)
            and not scientific_name
        ):
            continue
        target_name = NAME_BY_TYPE.get(label_type)
        if target_name and _was_merged(project, label, target_name):
            continue
        species = species.with_type(label, label_type)
        with suppress(UserError, sqlite3.OperationalError), project.write_transaction():
            name = set_type(project, label, label_type, "species sheet")
            if target_name and name != target_name:
                merge_notes.append(
                    f"'{name}' now means `{target_name}`, "
                    f"as {sheet} gives it the type {label_type}. "
                    f"`camtrap-al undo {project.labels.get_last_edit_id()}` reverses that."
                )
    return species, merge_notes


def _was_merged(project: Project, name: str, target_name: str) -> bool:
    """Return whether `name` was ever merged into `target_name`.

    An undone merge counts, so that the sheet does not override the undo.
    """
    spellings = {
        get_name_key(name),
        get_name_key(RenameMap.from_project(project).resolve_name(name)),
    }
    return not spellings.isdisjoint(map(get_name_key, project.labels.get_former_names(target_name)))


@log_duration(logger, "Export")
def export_project(
    project: Project,
    project_survey: ProjectSurvey,
    format: ExportFormat,
    output_path: Path,
    options: ExportOptions,
) -> ExportSummary:
    """Write `project_survey` to `output_path` in `format`, and return the export's summary.

    Unless the format is a summary, record the exported predictions, so that a later import
    recognises them.
    """
    exporter, survey = exports.EXPORTERS[format], project_survey.to_survey()
    with (
        guard_overwrite(project, *exporter.list_output_files(survey, output_path)),
        project.read_transaction(),
    ):
        last_edit = project.labels.get_last_edit_id()
        summary = exports.export_survey(
            format,
            survey,
            output_path,
            replace(options, species=project_survey.resolve_selected_species()),
        )
    if not exporter.is_summary:
        record_export(project, output_path, last_edit, project_survey.machine_labels.items())
    summary.notes[:0] = [
        *(project_survey.resolved_deployments.notes if exporter.uses_effort else ()),
        *project_survey.notes,
    ]
    return summary
