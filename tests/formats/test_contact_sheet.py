"""Rendering and pagination of contact sheets."""

import numpy as np
from PIL import Image

from camtrap_al.domain.detection import Box
from camtrap_al.formats.sheet.contact_sheet import TILES_PER_PAGE, Tile, draw_page
from camtrap_al.media.originals import OriginalFile
from camtrap_al.services.querying.contact_sheets import draw_contact_sheets
from tests.media.images import encode_image


def count_red_pixels(page):
    """Return the number of red pixels in the image file `page`."""
    with Image.open(page) as image:
        red, green, _ = np.array(image, int).T
    return np.count_nonzero(red - green > 120)


def test_draw_page_enlarges_box_in_rotated_image(tmp_path):
    upright = Image.new("RGB", (1600, 1200), "darkgreen")
    upright.paste("red", (1520, 0, 1600, 60))
    file = tmp_path / "1.jpg"
    file.write_bytes(encode_image(upright.transpose(Image.Transpose.ROTATE_90), orientation=6))
    original = OriginalFile(file, None, None, None, None)
    draw_page([Tile(1, original, None, "")], tmp_path / "whole.jpg")
    draw_page([Tile(1, original, Box(0.95, 0, 0.05, 0.05), "Cámara\n" * 99)], tmp_path / "zoom.jpg")
    assert (
        count_red_pixels(tmp_path / "zoom.jpg") > 50 * count_red_pixels(tmp_path / "whole.jpg") > 0
    )


def test_pagination_tolerates_missing_media_and_keeps_modified_pages(survey, tmp_path):
    target = tmp_path / "pages/sheet.jpg"
    (survey.media_root / "cam01").rename(tmp_path / "moved")
    with survey.open_project() as project:
        pages = draw_contact_sheets(project, [(1, 1, "")] * (2 * TILES_PER_PAGE + 1), target)
        assert [page.stem for page in pages] == ["sheet", "sheet-page2", "sheet-page3"]
        pages[2].write_bytes(b"drawn on")
        draw_contact_sheets(project, [(1, 1, "")], target)
    assert set(target.parent.iterdir()) == {target, pages[2]}
