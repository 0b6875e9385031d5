"""Fill in a sheet with the true labels: python -m sample_data.answer SHEET [ANSWERS]."""

import sys
from collections import defaultdict
from pathlib import Path

from PIL import ExifTags, Image

from camtrap_al.formats.tables.table import read_table, write_table

ANSWERS_FILE = Path(__file__).with_name("answers.csv")
MEDIA_ROOT = Path(__file__).with_name("photos")


def fill_sheet(sheet: Path, answers_file: Path = ANSWERS_FILE) -> None:
    """Write the labels from `answers_file` into the `label` column of `sheet`.

    Rows with burst scope are supported only for the sample survey's own images.
    """
    true_labels = {row["path"]: row["label"] for row in read_table(answers_file, ["path", "label"])}
    table = read_table(sheet, ["path", "label"])
    rows = [{column: row[column] for column in table.columns} for row in table]
    burst_labels = (
        _compute_burst_labels(true_labels)
        if any(row.get("scope") == "burst" for row in rows)
        else {}
    )
    for row in rows:
        row["label"] = (burst_labels if row.get("scope") == "burst" else true_labels)[row["path"]]
    write_table(sheet, table.columns, [[*row.values()] for row in rows])


def _compute_burst_labels(true_labels: dict[str, str]) -> dict[str, str]:
    """Return the burst-level label of each path in `true_labels`.

    Bursts are grouped by camera and date, because no sample camera has two bursts on one day.
    """
    bursts = defaultdict(list)
    for path in true_labels:
        with Image.open(MEDIA_ROOT / path) as image:
            time = image.getexif().get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal]
        bursts[path.split("/")[0], time.split()[0]].append(path)
    return {
        path: "; ".join(sorted({true_labels[frame_path] for frame_path in burst} - {"empty"}))
        or "empty"
        for burst in bursts.values()
        for path in burst
    }


if __name__ == "__main__":
    fill_sheet(*map(Path, sys.argv[1:]))
