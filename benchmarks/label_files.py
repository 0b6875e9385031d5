"""CPU time of `label` for each table format, and of reading tags compared with ExifTool."""

import csv
import resource
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from openpyxl import Workbook
from PIL import Image

from benchmarks.program import measure_command, measure_process
from camtrap_al.formats.common.label_file import ReadOptions
from camtrap_al.formats.tags.reader import read_tags
from tests.formats.test_tags_and_folders import make_xmp
from tests.projects import create_synthetic_survey

CAMERA_COUNT = 50
TAGGED_IMAGE_COUNT = 2000


def measure_cpu_seconds(function: Callable[[], object]) -> float:
    """Call `function` and return the CPU seconds used by this process and its children."""

    def get_cpu_seconds() -> float:
        usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
        return sum(usage.ru_utime + usage.ru_stime for usage in usages)

    start_seconds = get_cpu_seconds()
    function()
    return get_cpu_seconds() - start_seconds


def write_tables(directory: Path, media_count: int) -> list[Path]:
    """Create a project and label tables of `media_count` rows in `directory`; return the tables."""
    survey = create_synthetic_survey(
        directory, CAMERA_COUNT, media_count // CAMERA_COUNT, blocks=(4, 4)
    )
    sheet = [("path", "label"), *survey.true_labels.items()]
    images = [("deployment_id", "filename", "timestamp", "identified_by", "common_name")]
    with survey.open_project() as project:
        for media in project.media.get_media_by_ids(range(1, media_count + 1)).values():
            name = survey.true_labels[media.path]
            images.append((*media.path.split("/"), media.taken_at, "benchmark", name))
    for name, rows in (("sheet.csv", sheet), ("images.csv", images)):
        with (directory / name).open("w", newline="") as stream:
            csv.writer(stream).writerows(rows)
    workbook = Workbook(write_only=True)
    worksheet = workbook.create_sheet()
    for row in sheet:
        worksheet.append(row)
    workbook.save(directory / "sheet.xlsx")
    return [directory / name for name in ("sheet.csv", "sheet.xlsx", "images.csv")]


def time_tables(directory: Path, media_count: int) -> None:
    """Print the CPU time to import each table of `media_count` rows, built in `directory`."""
    for table in write_tables(directory, media_count):
        project = Path(shutil.copytree(directory / "project", directory / f"for {table.name}"))
        seconds = measure_cpu_seconds(partial(measure_command, project, "label", table))
        print(f"{table.name}, {media_count:,} rows: {seconds:.1f} s", flush=True)
    (directory / "one.csv").write_text("path,label\ncam01/IMG_00000.JPG,fox\n")
    import_one_row = partial(measure_command, directory / "project", "label", directory / "one.csv")
    print(
        f"One row, among {media_count:,} photos: {measure_cpu_seconds(import_one_row):.2f} s",
        flush=True,
    )


def time_tags(directory: Path) -> None:
    """Print the CPU time to read the keywords of tagged images, created in `directory`."""
    directory.mkdir()
    Image.new("RGB", (640, 480)).save(
        directory / "0.jpg", xmp=make_xmp(lr=["Species|Fox", "Sex|male"])
    )
    for number in range(1, TAGGED_IMAGE_COUNT):
        shutil.copy(directory / "0.jpg", directory / f"{number}.jpg")
    seconds = measure_cpu_seconds(partial(read_tags, directory, ReadOptions()))
    print(f"Reading the tags of {TAGGED_IMAGE_COUNT:,} photos: {seconds:.1f} s")
    if shutil.which("exiftool"):
        command = "exiftool", "-fast2", "-csv", "-HierarchicalSubject", directory
        print(
            f"The same by ExifTool: {measure_cpu_seconds(partial(measure_process, *command)):.1f} s"
        )


if __name__ == "__main__":
    with TemporaryDirectory() as temporary_directory:
        for size in (1000, 60_000):
            time_tables(Path(temporary_directory, str(size)), size)
        time_tags(Path(temporary_directory, "tagged"))
