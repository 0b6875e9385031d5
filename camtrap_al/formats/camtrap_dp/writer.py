"""Write a Camtrap DP package, after checking that its required metadata is present."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from tempfile import TemporaryDirectory

from camtrap_al.atomic import write_atomically
from camtrap_al.domain.annotation import LabelType
from camtrap_al.domain.deployment import Deployment, DeploymentIndex
from camtrap_al.domain.errors import UserError
from camtrap_al.domain.media import MediaRecord
from camtrap_al.formats.analysis.events import require_dates
from camtrap_al.formats.camtrap_dp.descriptor import COLUMNS, DESCRIPTOR_VERSIONS, build_descriptor
from camtrap_al.formats.camtrap_dp.privacy import PrivacyFilter
from camtrap_al.formats.camtrap_dp.reader import DESCRIPTOR_FILE_NAME
from camtrap_al.formats.camtrap_dp.rows import RowWriter, TimestampedMedia
from camtrap_al.formats.camtrap_dp.sheets import (
    find_sheet_file,
    read_project,
    read_taxa,
    require_sheet_file,
)
from camtrap_al.formats.common.export_options import ExportOptions, ExportSummary
from camtrap_al.formats.common.sharing import (
    COARSE_DEGREES,
    COARSE_METRES,
    describe_assumed_animals,
    round_coordinates,
)
from camtrap_al.formats.common.survey import Survey
from camtrap_al.formats.common.text import format_truncated_list
from camtrap_al.formats.deployments.sheet import is_unfilled
from camtrap_al.formats.tables.table import MISSING_VALUES, Cell, open_table_writer, write_table

NOTE_TEMPLATES = {
    "undated": "Photos without a time, which the standard cannot list: {:,}.",
    "outside": "Photos taken outside their camera's deployments: {:,}. Check dates and clocks.",
    "outage": "Photos taken during an outage, left out: {:,}.",
    "predicted": "Photos that carry the model's unchecked guess: {:,}. GBIF would publish those as "
    "occurrences. Without --with-guesses they are unclassified.",
    "people": "Photos that are not public because of a person or vehicle in their burst: {:,}.",
    "sensitive": "Photos that are not public because of a sensitive species: {:,}.",
}


def list_output_files(survey: Survey, output_directory: Path) -> list[Path]:
    """Return the files in `output_directory` that an export of `survey` replaces."""
    return [
        *(output_directory / name for name in DESCRIPTOR_VERSIONS),
        *(output_directory / f"{name}.csv" for name in COLUMNS),
    ]


def write_camtrap_dp(
    survey: Survey, output_directory: Path, options: ExportOptions
) -> ExportSummary:
    """Write `survey` as a package in `output_directory`, and return a summary.

    Raises `UserError`, and writes nothing, if the deployments or the sheets in
    `options.sheet_directory` lack a required value.
    """
    species_sheet = require_sheet_file(options.sheet_directory, "species")
    deployments = require_dates(survey.get_deployments())
    _require_locations(deployments, find_sheet_file(options.sheet_directory, "deployments"))
    # The standard has no outages, so each active period is published as a deployment.
    if not (active_periods := deployments.split_at_outages()):
        raise UserError("Every deployment is an outage from start to end, so there is no effort.")
    taxa = read_taxa(species_sheet)
    project = read_project(require_sheet_file(options.sheet_directory, "project"))
    period_ids = _assign_deployment_ids(active_periods)
    privacy_filter = PrivacyFilter(survey, options)
    clock_fault_cameras = survey.get_clock_fault_cameras()
    with _stage_package(output_directory) as staging_directory:
        with (
            open_table_writer(
                staging_directory / "media.csv", COLUMNS["media"].split()
            ) as add_media,
            open_table_writer(
                staging_directory / "observations.csv", COLUMNS["observations"].split()
            ) as add_observation,
        ):
            writer = RowWriter(survey, taxa, project["captureMethod"], add_media, add_observation)
            _add_media(writer, privacy_filter.iter_media(), deployments, period_ids)
        labels = _get_labels_by_scientific_name(writer, species_sheet)
        # All sites are rounded, because exact neighbours would reveal a sensitive site's position.
        is_rounded = survey.get_restrictions().rounds_coordinates
        published_periods = [
            round_coordinates(period) if is_rounded else period for period in period_ids
        ]
        rows = (
            _format_deployment_row(
                deployment_id, deployment, is_rounded, deployment.camera in clock_fault_cameras
            )
            for deployment_id, deployment in zip(
                period_ids.values(), published_periods, strict=True
            )
        )
        write_table(staging_directory / "deployments.csv", COLUMNS["deployments"].split(), rows)
        for name, version in DESCRIPTOR_VERSIONS.items():
            descriptor = build_descriptor(
                version, project, published_periods, labels, COARSE_DEGREES * is_rounded
            )
            with write_atomically(staging_directory / name) as temporary_path:
                temporary_path.write_text(json.dumps(descriptor, indent=2) + "\n", encoding="ascii")
    counts = writer.counts
    notes = [note.format(counts[key]) for key, note in NOTE_TEMPLATES.items() if counts[key]]
    notes += privacy_filter.get_notes()
    notes += describe_assumed_animals(writer.scientific_names, survey.species)
    if flagged_cameras := sorted(active_periods.by_camera.keys() & set(clock_fault_cameras)):
        notes.append(
            "timestampIssues is true for the deployments of "
            f"{format_truncated_list(flagged_cameras)}. `camtrap-al clock` lists the clock faults "
            "and corrects them."
        )
    if is_rounded:
        notes.append(
            f"All coordinates are rounded to {COARSE_DEGREES} degrees, as the survey has a "
            "sensitive species."
        )
    notes.append(
        f"{counts['public']:,} of {counts['media']:,} photos are marked public. Only a photo that "
        "a person has labelled can be."
    )
    notes.append("For camtraptor 0.28 or camtrapdp 0.4, open datapackage-1.0.json.")
    return ExportSummary(counts["media"], notes)


def _add_media(
    writer: RowWriter,
    records: Iterable[MediaRecord],
    deployments: DeploymentIndex,
    period_ids: dict[Deployment, str],
) -> None:
    """Pass `records` to `writer` by active period, holding one camera's in memory at a time.

    `period_ids` has the deploymentID of each active period of `deployments`.
    """
    active_periods = DeploymentIndex(period_ids)
    for camera, camera_records in groupby(records, attrgetter("camera")):
        records_by_period: dict[Deployment, list[TimestampedMedia]] = defaultdict(list)
        for record in camera_records:
            if (timestamp := record.taken_at) is None:
                writer.counts["undated"] += 1
                continue
            period = active_periods.find_nearest_deployment(camera, timestamp)
            if period is None or deployments.is_in_outage(camera, timestamp):
                writer.counts["outage"] += 1
            else:
                records_by_period[period].append((timestamp, record))
        for period, period_records in records_by_period.items():
            writer.add_deployment(period_ids[period], period, period_records)


def _require_locations(deployments: DeploymentIndex, sheet: Path) -> None:
    predicates_by_fields = {
        "start, end, latitude, longitude and timezone": lambda deployment: not deployment.stated,
        "latitude and longitude": lambda deployment: deployment.latitude is None,
        "timezone": lambda deployment: not deployment.timezone,
    }
    for field_names, is_missing in predicates_by_fields.items():
        if cameras := list(
            dict.fromkeys(deployment.camera for deployment in deployments if is_missing(deployment))
        ):
            hint = _get_missing_location_hint(deployments, sheet)
            raise UserError(
                f"Camtrap DP needs the {field_names} of camera {format_truncated_list(cameras)}. "
                f"{hint}"
            )


def _get_missing_location_hint(deployments: DeploymentIndex, sheet: Path) -> str:
    """Return a hint on where to enter the missing deployment fields.

    A blank template is not suggested once `deployments` were entered, because it would replace them
    when it is filled in.
    """
    if any(deployment.stated for deployment in deployments) and (
        not sheet.exists() or is_unfilled(sheet)
    ):
        return "Add that to your table, and pass it to `camtrap-al deployments` again."
    return f"Fill that in, in {sheet}." if sheet.exists() else "Add --templates for a sheet."


def _get_labels_by_scientific_name(writer: RowWriter, sheet: Path) -> dict[str, str]:
    names = writer.scientific_names
    unnamed_labels = [
        label
        for label in names
        if not names[label] and writer.resolve_label_type(label) is LabelType.ANIMAL
    ]
    if unnamed_labels:
        raise UserError(
            f"{sheet}: no scientificName for {format_truncated_list(unnamed_labels)}. Fill that in."
        )
    return {name: label for label, name in sorted(names.items(), reverse=True) if name}


def _assign_deployment_ids(deployments: DeploymentIndex) -> dict[Deployment, str]:
    return {
        deployment: _escape_identifier(camera)
        if len(camera_deployments) == 1
        else f"{camera}#{number}"
        for camera, camera_deployments in deployments.by_camera.items()
        for number, deployment in enumerate(camera_deployments, 1)
    }


def _escape_identifier(name: str) -> str:
    """Return `name`, with a prefix if readers would parse it as a missing value such as NA."""
    return f"camera {name}" if name in MISSING_VALUES else name


def _format_deployment_row(
    deployment_id: str, deployment: Deployment, is_rounded: bool, has_clock_fault: bool
) -> list[Cell]:
    start, end = (
        timestamp.replace(tzinfo=deployment.zone)
        for timestamp in (deployment.start, deployment.end)
    )
    cells: dict[str, Cell] = {
        "deploymentID": deployment_id,
        "locationID": _escape_identifier(deployment.site),
        "locationName": _escape_identifier(deployment.site),
        "latitude": deployment.latitude,
        "longitude": deployment.longitude,
        "coordinateUncertainty": COARSE_METRES if is_rounded else None,
        "deploymentStart": start.isoformat(timespec="seconds"),
        "deploymentEnd": end.isoformat(timespec="seconds"),
        "cameraID": _escape_identifier(deployment.camera),
        "timestampIssues": "true" if has_clock_fault else None,
    }
    return [cells.get(column) for column in COLUMNS["deployments"].split()]


@contextmanager
def _stage_package(output_directory: Path) -> Iterator[Path]:
    """Yield a staging directory whose files move into `output_directory` on success."""
    existing_ancestor = next(
        directory
        for directory in (output_directory, *output_directory.parents)
        if directory.exists()
    )
    with TemporaryDirectory(prefix=".partial", dir=existing_ancestor) as temporary_directory:
        directory = Path(temporary_directory, "package")
        yield directory
        if not output_directory.exists():
            output_directory.parent.mkdir(parents=True, exist_ok=True)
            directory.rename(output_directory)
            return
        # Remove the descriptor first and add it last, so a mix of old and new tables is invalid.
        (output_directory / DESCRIPTOR_FILE_NAME).unlink(missing_ok=True)
        for file in sorted(directory.iterdir(), key=lambda file: file.name == DESCRIPTOR_FILE_NAME):
            file.replace(output_directory / file.name)
