"""Assign media to cameras, from a user's path pattern or from paths and serial numbers."""

from collections import defaultdict
from collections.abc import Container, Sequence

from camtrap_al.domain.errors import UserError
from camtrap_al.media.camera_evidence import TaggedFile, infer_cameras
from camtrap_al.media.cameras import AUTOMATIC_PATTERN, CameraPattern
from camtrap_al.media.directory_names import get_card_directory
from camtrap_al.services.holdout import HOLDOUT_NEEDS_RESELECTION
from camtrap_al.services.ingestion.grouping import GROUPING_STALE
from camtrap_al.storage.project import Project
from camtrap_al.storage.state import StateKey

# Persisted, so that it also applies to media that are added later.
CAMERA_PATTERN: StateKey[str | None] = StateKey("camera_pattern", str | None, None)


def match_camera_pattern(pattern_text: str, paths: Sequence[str]) -> dict[str, str]:
    """Return the camera of each of `paths` that matches `pattern_text`.

    Raise `UserError` if no path matches.
    """
    pattern = CameraPattern(pattern_text)
    cameras = {path: camera for path in paths if (camera := pattern.match_camera(path))}
    if not cameras:
        raise UserError(
            f"--cameras '{pattern_text}' fits no photo. It is matched from the start of a path "
            f"such as '{paths[0]}'."
        )
    return cameras


def set_camera_pattern(project: Project, pattern_text: str) -> None:
    """Store `pattern_text`, so that the next `assign_cameras` reassigns all media of `project`.

    Call inside `write_transaction`.
    """
    project.state[CAMERA_PATTERN] = (
        None if pattern_text.lower() == AUTOMATIC_PATTERN else pattern_text
    )
    project.grouping.mark_cameras_provisional()


def assign_cameras(project: Project, media_ids: Container[int] | None = None) -> None:
    """Assign the final camera to all media of `project` that have a provisional one.

    With `media_ids`, update only those and leave them provisional, because the tags of unread files
    may still change the inference.
    """
    if not project.grouping.has_provisional_cameras():
        return
    evidence = project.grouping.list_camera_evidence()
    inferred = infer_cameras(
        [TaggedFile(media.path, media.serial, media.exif_time) for media in evidence]
    )
    # New media inherit the camera name of known media with the same inferred camera or card.
    names_by_key = defaultdict(set)
    for media, camera in zip(evidence, inferred, strict=True):
        if media.is_camera_final and media.has_planned_burst:
            for key in (camera, (camera, get_card_directory(media.path))):
                names_by_key[key].add(media.camera)
    existing_names = {key: names.pop() for key, names in names_by_key.items() if len(names) == 1}
    pattern_text = project.state[CAMERA_PATTERN]
    pattern = CameraPattern(pattern_text) if pattern_text else None

    def resolve_name(path: str, camera: str) -> str:
        return (
            (pattern and pattern.match_camera(path))
            or existing_names.get((camera, get_card_directory(path)))
            or existing_names.get(camera, camera)
        )

    names = [
        (media, resolve_name(media.path, camera))
        for media, camera in zip(evidence, inferred, strict=True)
        if not media.is_camera_final and (media_ids is None or media.id in media_ids)
    ]
    with project.write_transaction():
        project.grouping.set_cameras(
            ((media.id, name) for media, name in names), final=media_ids is None
        )
        if any(media.has_planned_burst and media.camera != name for media, name in names):
            project.state[HOLDOUT_NEEDS_RESELECTION] = project.state[GROUPING_STALE] = True
