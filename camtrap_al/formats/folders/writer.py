"""Write media in camtrapR's directory layout: Station/Species or Station/Camera/Species."""

import os
import re
import shutil
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

from camtrap_al.domain.annotation import EMPTY, Source
from camtrap_al.domain.errors import UserError
from camtrap_al.domain.media import MediaRecord
from camtrap_al.formats.common.export_options import ExportOptions, ExportSummary
from camtrap_al.formats.common.file_tree import write_tree
from camtrap_al.formats.common.sharing import (
    SharingRestrictions,
    describe_assumed_animals,
    is_fully_identified,
)
from camtrap_al.formats.common.survey import Survey
from camtrap_al.formats.common.tree_manifest import TreeFile
from camtrap_al.formats.sheet.media_table import SEEN_CELLS
from camtrap_al.media.digests import compute_file_digest
from camtrap_al.media.image import UnreadableMediaError
from camtrap_al.media.location.copies import copy_without_location, has_location

# A `content_key` is `LINK`, or the size of the original, with this suffix if it is stripped.
LINK = "link"
STRIPPED_SUFFIX = " without location"
NOTE_TEMPLATES = {
    "people": "Photos left out because their burst may show a person or vehicle: {:,}. "
    "Add --with-people if the folders are not for sharing.",
    "unverified": "Photos left out because no person has identified them, so they may show people: "
    "{:,}. Add --with-people if the folders are not for sharing.",
    "sensitive": "Photos left out because their burst may show a sensitive species: {:,}. "
    "Add --with-sensitive if the folders are not for sharing.",
    "missing": "Photos that are no longer in the photo folder, left out: {:,}.",
    "empty": "Empty photos, left out: {:,}. Add --species empty to get those.",
    "unlinked": "Photos with a location tag, copied without it instead of linked: {:,}. "
    "Add --with-sensitive if the folders are not for sharing.",
}
_INVALID_IN_FILE_NAME = re.compile(r'[<>:"/\\|?*\x00-\x1f]|[. ]$|^\.')


def write_folders(survey: Survey, output_directory: Path, options: ExportOptions) -> ExportSummary:
    """Copy or link the shareable media of `survey` into `output_directory`, and return a summary.

    Raises `UserError` if `output_directory` is inside the media root.
    """
    media_root = survey.media_root.resolve()
    if output_directory.is_relative_to(media_root):
        raise UserError(
            f"{output_directory} lies in the photo folder, where the sorted photos would be taken "
            "for new ones. Give --out a folder elsewhere."
        )
    note_counts: Counter[str] = Counter()
    exported_names: set[str] = set()
    missing_media_ids, restrictions = survey.get_missing_media_ids(), survey.get_restrictions()

    def describe_size(path: str) -> str:
        with suppress(OSError):
            return f"{os.stat(f'{media_root}/{path}').st_size} bytes"  # noqa: PTH116 (a million calls)
        return ""

    def describe_content(path: str) -> str:
        if not restrictions.strips_location_tags:
            return LINK if options.use_symlinks else describe_size(path)
        if options.use_symlinks:
            with suppress(UnreadableMediaError):  # `_create_file` reports the reason
                if not has_location(media_root / path):
                    return LINK
                note_counts["unlinked"] += 1
        return describe_size(path) + STRIPPED_SUFFIX

    def is_removable(file: TreeFile) -> bool:
        """Return False if the original of `file` is gone or changed, so it may be the last copy."""
        return file.content_key.removesuffix(STRIPPED_SUFFIX) in (
            LINK,
            describe_size(file.media_path),
        )

    def iter_files() -> Iterator[TreeFile]:
        deployments = survey.get_deployments()
        has_multi_camera_site = any(
            len({row.camera for row in rows}) > 1 for rows in deployments.by_site.values()
        )
        name_counts: Counter[str] = Counter()
        for record in survey.iter_distinct_media():
            names = [
                name
                for name in dict.fromkeys(group.species for group in record.observations)
                if (name in options.species if options.species else name != EMPTY)
            ]
            if not names:
                note_counts["empty"] += bool(record.observations)
            elif reason := _get_exclusion_reason(record, restrictions, options):
                note_counts[reason] += 1
            elif record.id in missing_media_ids:
                note_counts["missing"] += 1
            else:
                exported_names.update(group.species for group in record.observations)
                site = deployments.get_site(record.camera, record.taken_at)
                content, seen = describe_content(record.path), SEEN_CELLS[record.seen] or ""
                for name in names:
                    directory = (
                        _build_directory_path(site, record.camera, name)
                        if has_multi_camera_site
                        else _build_directory_path(site, name)
                    )
                    file = _reserve_unique_name(
                        f"{directory}/{record.path.rpartition('/')[2]}", name_counts
                    )
                    yield TreeFile(file, record.path, str(record.source), content, seen)

    summary = write_tree(
        output_directory, iter_files(), partial(_create_file, media_root), is_removable
    )
    summary.notes += [
        note.format(note_counts[key]) for key, note in NOTE_TEMPLATES.items() if note_counts[key]
    ]
    summary.notes += describe_assumed_animals(exported_names, survey.species)
    return summary


def _get_exclusion_reason(
    record: MediaRecord, restrictions: SharingRestrictions, options: ExportOptions
) -> str | None:
    """Return the `NOTE_TEMPLATES` key of the reason to exclude `record`, or None to export it."""
    if record.id in restrictions.person_media_ids and not options.with_people:
        return "people"
    if record.id in restrictions.sensitive_media_ids:
        return "sensitive"
    is_identified = (
        is_fully_identified(record.observations)
        if record.source is Source.HUMAN
        else options.with_predictions
    )
    return None if is_identified or options.with_people else "unverified"


def _create_file(media_root: Path, file: TreeFile, target: str) -> bytes | None:
    """Link or copy `file` from `media_root` to `target`. Return a stripped copy's digest."""
    source = media_root / file.media_path
    if file.content_key == LINK:
        Path(target).symlink_to(source)
        return None
    is_stripped = file.content_key.endswith(STRIPPED_SUFFIX)
    if is_stripped:
        copy_without_location(source, Path(target))
    else:
        shutil.copyfile(source, target)
    status = source.stat()
    # For many clips, the modification time is the only record of the capture time.
    os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns))
    return compute_file_digest(Path(target)) if is_stripped else None


@cache
def _build_directory_path(*names: str) -> str:
    """Return `names` joined into a relative path that is valid on every operating system."""
    return "/".join(_INVALID_IN_FILE_NAME.sub("_", name)[:80] or "_" for name in names)


def _reserve_unique_name(file: str, name_counts: Counter[str]) -> str:
    """Return `file`, with a number appended if it is in `name_counts`, ignoring case.

    File numbering restarts on every memory card, and most file systems are case-insensitive.
    """
    stem, _, suffix = file.rpartition(".")
    key = file.casefold()
    name_counts[key] += 1
    return (
        file
        if name_counts[key] == 1
        else _reserve_unique_name(f"{stem}({name_counts[key]}).{suffix}", name_counts)
    )
