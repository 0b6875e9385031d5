"""Prevent exported predictions from being reimported as human labels."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby
from pathlib import Path

from camtrap_al.domain.annotation import Observation
from camtrap_al.domain.prediction import ExportedPredictions
from camtrap_al.domain.taxon import get_name_key
from camtrap_al.services.annotation.annotations import Annotation
from camtrap_al.services.annotation.species import RenameMap
from camtrap_al.storage.exports import ExportRepository
from camtrap_al.storage.project import Project

# A few manually entered rows often agree with an accurate model by chance.
MIN_REPEATED_ROWS = 5
# A partly corrected export still matches the predictions in most rows, or in a long run of rows.
MIN_REPEATED_FRACTION = 2 / 3
MIN_REPEATED_RUN = 20
# A file with this fraction of queried media is treated as a response to annotation tasks.
MIN_QUERIED_FRACTION = 0.9


def record_export(
    project: Project,
    output_path: Path,
    last_edit_id: int,
    predictions: Iterable[tuple[int, tuple[Observation, ...]]],
) -> bool:
    """Store the export to `output_path` with its `predictions`, as (media ID, groups) pairs.

    `last_edit_id` is the latest edit that the export includes. Return False if `project` is
    read-only.
    """
    predicted_species = (
        (media_id, tuple([group.species for group in prediction]))
        for media_id, prediction in predictions
    )
    try:
        with project.write_transaction():
            ExportRepository(project.db).add_export(
                format_source_name(output_path), last_edit_id, predicted_species
            )
    except sqlite3.OperationalError:
        return False
    return True


def format_source_name(file: Path) -> str:
    """Return the absolute path of `file` as the edit history stores it."""
    return str(file.resolve()).encode(errors="backslashreplace").decode()


def find_reimported_predictions(
    project: Project, annotations: Sequence[Annotation], is_manual: bool
) -> list[Annotation]:
    """Return the `annotations` that repeat an export's predictions, if too many do for chance.

    `annotations` are normalised, name no labeller, and would each create a new label. `is_manual`
    means that their file does not have the structure of an export.
    """
    exports = ExportRepository(project.db)
    if not annotations or not exports.get_last_edit_ids():
        return []
    queried_ids = project.batches.get_all_queried_ids()
    queried_count = (
        sum(annotation.media_id in queried_ids for annotation in annotations) if is_manual else 0
    )
    if is_manual and queried_count >= MIN_QUERIED_FRACTION * len(annotations):
        return []
    renames, known_names = RenameMap.from_project(project), project.labels.get_species_names()
    longest_match: list[Annotation] = []
    for export in exports.iter_predictions():
        if export is None:  # migrated from format 1, so its predictions are unknown
            repeated = (
                list(annotations) if len(annotations) >= MIN_REPEATED_RUN or not is_manual else []
            )
        else:
            repeated = _find_repeated_predictions(
                annotations, export, renames, known_names, is_manual
            )
        longest_match = max(longest_match, repeated, key=len)
    return longest_match


def _find_repeated_predictions(
    annotations: Sequence[Annotation],
    export: ExportedPredictions,
    renames: RenameMap,
    known_names: set[str],
    is_manual: bool,
) -> list[Annotation]:
    rows = [
        (annotation, prediction)
        for annotation in annotations
        if (prediction := export.get_prediction(annotation.media_id))
    ]
    imported_species = [
        frozenset(group.species for group in annotation.observations) for annotation, _ in rows
    ]
    imported_by_prediction = defaultdict(list)
    for (_, prediction), names in zip(rows, imported_species, strict=True):
        imported_by_prediction[prediction].append(names)
    expected_keys, exported_counts = {}, export.count_media_by_prediction()
    for prediction, imported in imported_by_prediction.items():
        # A prediction renamed by search and replace is still a prediction.
        is_replaced = (
            len(imported) >= MIN_REPEATED_FRACTION * exported_counts[prediction]
            and len({*imported}) == 1
        )
        is_renamed = is_replaced and not imported[0] & known_names
        expected_keys[prediction] = {
            *map(get_name_key, imported[0] if is_renamed else map(renames.resolve_name, prediction))
        }
    matches = [
        {*map(get_name_key, names)} == expected_keys[prediction]
        for (_, prediction), names in zip(rows, imported_species, strict=True)
    ]
    min_match_count = min(MIN_REPEATED_ROWS, sum(exported_counts.values())) if is_manual else 1
    longest_run = max((len([*run]) for is_match, run in groupby(matches) if is_match), default=0)
    if longest_run < MIN_REPEATED_RUN and sum(matches) < max(
        min_match_count, MIN_REPEATED_FRACTION * len(rows)
    ):
        return []
    return [annotation for (annotation, _), is_match in zip(rows, matches, strict=True) if is_match]
