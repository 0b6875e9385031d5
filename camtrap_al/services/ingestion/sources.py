"""Read and store user-supplied metadata: a camera pattern, a metadata table and detections."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from camtrap_al.detection.imported import DetectionState, ImportedDetections, read_detections
from camtrap_al.domain.errors import UserError
from camtrap_al.formats.metadata import MetadataRow, read_metadata
from camtrap_al.media.cameras import AUTOMATIC_PATTERN, infer_cameras_from_paths
from camtrap_al.media.scan import ScanResult
from camtrap_al.services.holdout import HOLDOUT_NEEDS_RESELECTION
from camtrap_al.services.ingestion.cameras import match_camera_pattern, set_camera_pattern
from camtrap_al.services.ingestion.grouping import GROUPING_STALE, publish_embeddings
from camtrap_al.storage.project import Project


@dataclass(frozen=True)
class IngestionOptions:
    """The user's metadata sources, and the scheduler and device for embedding."""

    metadata: Path | None = None
    detections: Path | None = None
    threshold: float | None = None
    scheduler: str | None = None
    device: str | None = None
    cameras: str | None = None  # a path pattern


@dataclass
class ExternalMetadata:
    """The parsed metadata sources. The dictionaries are keyed by media path."""

    cameras: dict[str, str]  # provisional, as serial numbers are not known yet
    metadata_by_path: dict[str, MetadataRow] = field(default_factory=dict)
    detections: ImportedDetections | None = None


def read_external_metadata(
    options: IngestionOptions, scan: ScanResult, root: Path, on_message: Callable[[str], None]
) -> ExternalMetadata:
    """Validate `options`, and return their metadata for the media in `scan`, the scan of `root`.

    Invalid input raises `UserError` here, before the project is modified. `on_message` receives
    warnings and summaries.
    """
    if options.scheduler:
        from camtrap_al.embedding.cluster import require_scheduler

        require_scheduler(options.scheduler)
    if options.device:
        from camtrap_al.embedding.runtime import select_device

        select_device(options.device)
    for message in scan.notes:
        on_message(message)
    external = ExternalMetadata(
        dict(zip(scan.media_paths, infer_cameras_from_paths(scan.media_paths), strict=True))
    )
    if options.cameras is not None and options.cameras.lower() != AUTOMATIC_PATTERN:
        matched = match_camera_pattern(options.cameras, scan.media_paths)
        external.cameras |= matched
        if unmatched := [path for path in scan.media_paths if path not in matched]:
            on_message(
                f"--cameras does not fit {len(unmatched):,} of {len(scan.media_paths):,} photos, "
                f"such as '{unmatched[0]}'. Their cameras are inferred."
            )
    if options.metadata:
        metadata = read_metadata(options.metadata, scan.media_paths, root)
        external.metadata_by_path = metadata.by_path
        external.cameras |= {
            path: row.camera for path, row in metadata.by_path.items() if row.camera
        }
        for message in metadata.notes:
            on_message(message)
    if options.detections:
        external.detections = read_detections(
            options.detections,
            scan.media_paths,
            root,
            [*external.cameras.values()],
            options.threshold,
        )
        on_message(external.detections.format_summary())
    elif options.threshold is not None:
        raise UserError("--detection-threshold needs --detections FILE.")
    return external


def store_external_metadata(
    project: Project, options: IngestionOptions, external: ExternalMetadata, paths: list[str]
) -> None:
    """Store `external` and the camera pattern of `options` for the media at `paths`.

    Call inside `write_transaction`, after the media have been inserted into `project`.
    """
    if options.cameras is not None:
        set_camera_pattern(project, options.cameras)
    rows = external.metadata_by_path.items()
    if project.grouping.override_cameras((path, row.camera) for path, row in rows if row.camera):
        project.state[HOLDOUT_NEEDS_RESELECTION] = project.state[GROUPING_STALE] = True
    if project.inventory.apply_user_metadata(
        (path, row.sequence, row.taken_at) for path, row in rows
    ):
        project.state[GROUPING_STALE] = True
    if external.detections:
        _store_detections(project, paths, external.detections)


def _store_detections(project: Project, paths: list[str], detections: ImportedDetections) -> None:
    project.detections.store_detections(
        (path, *detection)
        for path, detection in zip(paths, detections.per_media, strict=True)
        if detection.state != DetectionState.NOT_IN_FILE
    )
    if len(detections.predictions):
        project.detections.store_predictions(paths, detections.classes, detections.predictions)
        publish_embeddings(project)
