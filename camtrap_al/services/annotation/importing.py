"""Import labels from a file or directory into a project."""

import logging
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

from camtrap_al.domain.annotation import LabelRow, Observation
from camtrap_al.domain.errors import UserError
from camtrap_al.domain.groups import get_detail_names
from camtrap_al.formats.common.label_file import LabelFile, LabelFormat, ReadOptions
from camtrap_al.formats.label_files import read_labels
from camtrap_al.media.digests import compute_file_digest
from camtrap_al.services.annotation.annotations import (
    Annotation,
    join_annotations,
    normalise_annotations,
)
from camtrap_al.services.annotation.details import (
    declare_attribute,
    normalise_attribute_name,
    restore_numbers,
)
from camtrap_al.services.annotation.disputes import is_same_person
from camtrap_al.services.annotation.exported_predictions import (
    find_reimported_predictions,
    format_source_name,
)
from camtrap_al.services.annotation.individuals import restore_individuals
from camtrap_al.services.annotation.matching import match_media, redirect_to_originals
from camtrap_al.services.annotation.merging import is_restatement
from camtrap_al.services.annotation.recording import (
    RecordingSummary,
    get_current_user,
    resolve_annotations,
)
from camtrap_al.services.annotation.species import RenameMap
from camtrap_al.services.annotation.stale_rows import (
    RowClassifier,
    RowStatus,
    convert_to_corrections,
)
from camtrap_al.services.media_root import require_originals
from camtrap_al.storage.media import get_camera_names
from camtrap_al.storage.project import Project
from camtrap_al.timing import log_duration

logger = logging.getLogger(__name__)


AnnotatedRows = list[tuple[LabelRow, Annotation]]


@dataclass(frozen=True)
class ImportSummary:
    """The result of an import: the recorded labels and the skipped rows."""

    outcome: RecordingSummary
    outdated_rows: list[str]  # references to the rows that would have reverted a correction
    unfilled_row_count: int
    missing_row_count: int  # skipped rows whose media are not in the project
    machine_row_count: int  # skipped rows that contain model predictions
    notes: Sequence[str]


@log_duration(logger, "Label import")
def import_labels(
    project: Project,
    source: Path,
    options: ReadOptions,
    *,
    labeller: str | None = None,
    new_species: Collection[str] = (),
    skip_missing: bool = False,
    dry_run: bool = False,
) -> ImportSummary:
    """Record all labels in `source` in one transaction, and return a summary.

    `options` control parsing. `labeller` is the author, by default the current user. `new_species`
    are exempt from the check for typos. `skip_missing` skips rows for unknown media instead of
    raising `UserError`. With `dry_run`, nothing is written.
    """
    labellers = project.labels.list_labellers()
    author = _build_labeller_normaliser(labellers)(labeller or get_current_user())
    custom_attributes = tuple(map(normalise_attribute_name, options.attributes))
    options = replace(options, attributes=custom_attributes, species=frozenset(new_species))
    file = _read_label_file(project, source, options)
    if file.detail_names is not None and (
        missing_attributes := set(custom_attributes) - file.detail_names
    ):
        raise UserError(
            f"{source}: nothing is filled in under '{min(missing_attributes)}'. Check --attribute."
        )
    if labeller:
        _require_matching_labeller(source, file, labeller)
    digest = compute_file_digest(source) if source.is_file() else None
    matches = match_media(project, source, file, skip_missing)
    with project.read_transaction() if dry_run else project.write_transaction():
        annotated_rows = _build_annotations(project, source, file, matches, new_species, labellers)
        matched_count = sum(1 for _ in groupby(matches, key=lambda pair: id(pair[0])))
        del matches  # frees one tuple per row
        classifier = RowClassifier(
            project,
            [annotation for _, annotation in annotated_rows],
            source,
            digest,
            file.is_tool_export,
        )
        rows_by_status: dict[RowStatus, AnnotatedRows] = {status: [] for status in RowStatus}
        for row, annotation in annotated_rows:
            rows_by_status[classifier.classify_row(annotation, row, labeller)].append(
                (row, annotation)
            )
        edited = convert_to_corrections(
            project,
            [annotation for _, annotation in rows_by_status[RowStatus.EDITED]],
            labeller is None,
        )
        added = [annotation for _, annotation in rows_by_status[RowStatus.NEW]]
        labels, summary = resolve_annotations(project, added + edited, author)
        if file.format != LabelFormat.FOLDERS:  # those files were matched by digest
            require_originals(project, {label.media_id for label in labels if not label.inherited})
        if not options.vouched:
            labelled_ids = {label.media_id for label in labels}
            unattributed = [
                annotation
                for row, annotation in rows_by_status[RowStatus.NEW]
                if annotation.media_id in labelled_ids and _is_unattributed(row)
            ]
            _require_no_predictions(
                project, source, unattributed, is_manual=not file.is_tool_export
            )
        edit_id = None
        for name in () if dry_run else custom_attributes:
            declare_attribute(project, name, ())
        if labels and not dry_run:
            edit_id = project.labels.append_edit(
                labels, author=author, source=format_source_name(source), source_digest=digest
            )
    filled_count = sum(bool(row.observations) for row in file.rows)
    if file.orphan_detail_count:
        file.notes.append(
            "Rows with a count or a note but no person's label, not read: "
            f"{file.orphan_detail_count:,}."
        )
    return ImportSummary(
        replace(
            summary,
            edit=edit_id,
            unchanged=summary.unchanged + len(rows_by_status[RowStatus.RESTATED]),
        ),
        outdated_rows=[row.row_reference for row, _ in rows_by_status[RowStatus.OUTDATED]],
        unfilled_row_count=0
        if any(row.camera for row in file.rows)
        else len(file.rows) - filled_count,
        missing_row_count=filled_count - matched_count,
        machine_row_count=file.machine_row_count,
        notes=file.notes,
    )


def has_unsaved_labels(project: Project, source: Path) -> bool:
    """Return whether `source` has a label, count or attribute absent from the label history."""
    try:
        file = _read_label_file(project, source, ReadOptions())
        annotated_rows = _build_annotations(
            project, source, file, match_media(project, source, file), (), ()
        )
    except UserError:
        return True  # partly edited, or not a label file
    histories = project.labels.get_histories(
        annotation.media_id for _, annotation in annotated_rows
    )
    renames = RenameMap.from_project(project)

    def is_saved(annotation: Annotation) -> bool:
        past_observations = (
            renames.rename_observations(label.observations)
            for label in histories.get(annotation.media_id, ())
        )
        return any(
            is_restatement(annotation.observations, groups, annotation.stated_details)
            for groups in past_observations
        )

    skipped_count = file.orphan_detail_count or file.incomplete_row_count
    return bool(skipped_count) or not all(is_saved(annotation) for _, annotation in annotated_rows)


def _read_label_file(project: Project, source: Path, options: ReadOptions) -> LabelFile:
    project_options = replace(
        options,
        attributes=(*project.labels.get_attribute_choices(), *options.attributes),
        species=options.species | project.labels.get_species_names(),
        cameras=get_camera_names(project.db) if source.is_dir() else frozenset(),
    )
    file = read_labels(source, project_options)
    if file.format in (LabelFormat.FOLDERS, LabelFormat.TAGS):
        redirect_to_originals(project, file.rows)
    return file


def _build_annotations(
    project: Project,
    source: Path,
    file: LabelFile,
    matches: list[tuple[LabelRow, int]],
    new_species: Collection[str],
    labellers: Sequence[str],
) -> AnnotatedRows:
    """Return one normalised annotation per media file and labeller, with its first row."""
    normalise_labeller, file_name = _build_labeller_normaliser(labellers), str(source)
    annotations = [
        Annotation(
            media_id,
            row.observations,
            row.scope,
            row.labeller and normalise_labeller(row.labeller),
            row.row_reference,
            file=file_name,
            propagates=file.propagates_burst_labels,
            inherited=row.inherited,
            stated_details=file.detail_names if row.stated_details is None else row.stated_details,
        )
        for row, media_id in matches
    ]
    annotations = _restore_numeric_values(
        project, normalise_annotations(project, annotations, new_species)
    )
    if file.format == LabelFormat.CAMTRAP_DP:
        annotations = restore_individuals(project, annotations)
    if file.format == LabelFormat.TAGS:
        annotations = _restrict_keyword_details(project, annotations)
    annotated_rows: dict[tuple[int, str | None], tuple[LabelRow, Annotation]] = {}
    for (row, _), annotation in zip(matches, annotations, strict=True):
        first_row, first = annotated_rows.setdefault(
            (annotation.media_id, annotation.labeller), (row, annotation)
        )
        if first is not annotation:
            joined = join_annotations(first, annotation, is_export=file.is_tool_export)
            annotated_rows[annotation.media_id, annotation.labeller] = first_row, joined
    return list(annotated_rows.values())


def _build_labeller_normaliser(labellers: Sequence[str]) -> Callable[[str], str]:
    """Return a function that maps a name to its first spelling, starting with `labellers`."""
    spellings = {name.casefold(): name for name in reversed(labellers)}
    return lambda name: spellings.setdefault(name.casefold(), name)


def _restore_numeric_values(project: Project, annotations: list[Annotation]) -> list[Annotation]:
    """Return `annotations` with spreadsheet number conversions, as of `007` to `7`, reverted."""
    ids_with_attributes = (
        annotation.media_id
        for annotation in annotations
        if any(group.attributes for group in annotation.observations)
    )
    current_labels = project.labels.get_current_labels(ids_with_attributes)
    return [
        replace(
            annotation, observations=restore_numbers(annotation.observations, label.observations)
        )
        if (label := current_labels.get(annotation.media_id))
        else annotation
        for annotation in annotations
    ]


def _require_matching_labeller(source: Path, file: LabelFile, labeller: str) -> None:
    rows_by_labeller = {
        row.labeller: row for row in file.rows[::-1] if row.rank and row.observations
    }
    if (
        len(rows_by_labeller) == 1
        and (name := next(iter(rows_by_labeller)))
        and not is_same_person(name, labeller)
    ):
        raise UserError(
            f"{source}, {rows_by_labeller[name].row_reference}: "
            f"this sheet's labeller is {name}, "
            f"and not {labeller}. Correct its labeller column, or leave out --labeller."
        )


def _restrict_keyword_details(project: Project, annotations: list[Annotation]) -> list[Annotation]:
    """Return `annotations` without the details that a multi-group label already has.

    Keywords cannot specify which group of a species a value belongs to.
    """
    current_labels = project.labels.get_current_labels(
        annotation.media_id for annotation in annotations
    )
    restricted = []
    for annotation in annotations:
        label, (group, *others) = current_labels.get(annotation.media_id), annotation.observations
        if label and not others and label.observations[1:] and label.species == (group.species,):
            existing_names = get_detail_names(label.observations)
            attributes = {
                name: value for name, value in group.attributes if name not in existing_names
            }
            group = Observation.from_attributes(group.species, None, attributes)
            annotation = replace(
                annotation, observations=(group,), stated_details=frozenset(attributes)
            )
        restricted.append(annotation)
    return restricted


def _is_unattributed(row: LabelRow) -> bool:
    return not row.human_verified and row.rank is None


def _require_no_predictions(
    project: Project, source: Path, annotations: Sequence[Annotation], is_manual: bool
) -> None:
    if predictions := find_reimported_predictions(project, annotations, is_manual):
        raise UserError(
            f"{source}: {len(predictions):,} of its {len(annotations):,} new labels may be "
            f"guesses that this project exported (first at {predictions[0].row_reference}), and "
            "nothing in it says who gave them. Keep the export's source column, or leave those "
            "rows out. If a person did look at every one of these photos, pass --vouch."
        )
