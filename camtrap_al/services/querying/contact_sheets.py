"""Draw the contact sheets of a batch."""

import logging
from collections.abc import Sequence
from pathlib import Path

from camtrap_al.formats.sheet.contact_sheet import (
    Tile,
    draw_page,
    find_continuation_pages,
    paginate_tiles,
)
from camtrap_al.services.media_root import get_original_files
from camtrap_al.services.output_files import is_replaceable, record_outputs
from camtrap_al.storage.project import Project
from camtrap_al.timing import log_duration

logger = logging.getLogger(__name__)


@log_duration(logger, "Drawing contact sheets")
def draw_contact_sheets(
    project: Project, entries: Sequence[tuple[int, int, str]], first_page: Path
) -> list[Path]:
    """Draw `entries` (row number, media ID, caption suffix), and return the page files.

    The pages are `first_page` and its continuations. A file that the user has edited is preserved.
    """
    media_by_id = project.media.get_media_by_ids(media_id for _, media_id, _ in entries)
    original_files = get_original_files(project, media_by_id)
    tiles = [
        Tile(
            number,
            original_files[media_id],
            media.box,
            media.path + caption,
            min(media.width or 1, media.height or 1),
        )
        for number, media_id, caption in entries
        if (media := media_by_id.get(media_id))
    ]
    pages = paginate_tiles(tiles, first_page)
    for file, page in pages.items():
        if is_replaceable(project, file):
            with record_outputs(project, file):
                draw_page(page, file)
    # A stale page of a longer batch would show other photos under these row numbers.
    for file in (first_page, *find_continuation_pages(first_page)):
        if file not in pages and is_replaceable(project, file):
            file.unlink(missing_ok=True)
    return list(pages)
