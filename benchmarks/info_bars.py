"""Measure the coverage and CPU cost of info bar OCR on real data sets without EXIF tags.

python -m benchmarks.info_bars
"""

import shutil
import time
from collections import defaultdict
from contextlib import nullcontext
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image

from benchmarks import datasets
from camtrap_al.domain.embedding import EmbeddingConfig, Speed
from camtrap_al.formats.tables.table import read_table
from camtrap_al.media.file_names import get_directory
from camtrap_al.services.ingestion.metadata import read_media_metadata
from camtrap_al.storage.project import Project
from camtrap_al.storage.state import Configuration

BUSHNELL_STILL = "06260041.JPG"
BUSHNELL_CLIP_TIMES = {"b/06260042.AVI": "2016-06-26 12:03", "b/06260048.AVI": "2016-06-26 12:04"}


def infer_capture_times(
    root: Path, files: list[tuple[str, str, str]], directory: Path
) -> tuple[dict[str, datetime], float]:
    """Return the capture time by path that `init` infers for `files`, and the CPU seconds used.

    `files` are (path, camera, sequence) under `root`. The project is created in `directory`.
    """
    with Project.create(
        directory, Configuration(str(root), EmbeddingConfig("", Speed.FAST, ()))
    ) as project:
        with project.write_transaction():
            project.inventory.insert_media((path, camera) for path, camera, _ in files)
            project.inventory.apply_user_metadata(
                (path, sequence or None, None) for path, _, sequence in files
            )
        start_time = time.process_time()
        read_media_metadata(project, lambda title, total: nullcontext(lambda: None))
        seconds = time.process_time() - start_time
        media = project.media.get_media_by_ids(range(1, len(files) + 1)).values()
    return {
        media_file.path: media_file.taken_at for media_file in media if media_file.taken_at
    }, seconds


def measure_dataset(name: str, directory: Path) -> str:
    """Return the Markdown result row for the data set `name`, using the temporary `directory`."""
    paths, cameras, sequences = (
        datasets.read_column(name, "metadata", column).tolist()
        for column in ("path", "camera", "sequence")
    )
    files = [*zip(paths, cameras, sequences, strict=True)]
    capture_times, seconds = infer_capture_times(
        datasets.DATA_DIRECTORY / name / "images", files, directory
    )
    times = defaultdict(list)
    for path, sequence in sorted(zip(paths, sequences, strict=True)):
        if sequence and path in capture_times:
            times[sequence].append(capture_times[path])
    backward_steps = sum(
        later < earlier
        for sequence_times in times.values()
        for earlier, later in pairwise(sequence_times)
    )
    milliseconds_per_file = 1000 * seconds / len(paths)
    return (
        f"| {name} | {len(paths):,} | {len(capture_times):,} | {backward_steps} "
        f"| {milliseconds_per_file:.1f} ms |"
    )


def measure_stripped_originals(directory: Path) -> str:
    """Return a summary of the accuracy on real originals with their EXIF tags removed.

    The files, and the Bushnell clips, are copied into `directory`.
    """
    source, root = datasets.DATA_DIRECTORY / "camera_files", directory / "photos"
    shutil.copytree(
        datasets.DATA_DIRECTORY / "videos/bushnell", root / "b", ignore=lambda *_: [BUSHNELL_STILL]
    )
    expected_times = dict(BUSHNELL_CLIP_TIMES)
    for row in read_table(source / "expected.csv", ["path"]):
        (file := root / row["path"]).parent.mkdir(exist_ok=True)
        Image.open(source / "images" / row["path"]).save(file, quality=90)
        expected_times[row["path"]] = row["datetime_original"].replace(":", "-", 2)[:-3]
    capture_times, _ = infer_capture_times(
        root, [(path, get_directory(path), "") for path in expected_times], directory / "project"
    )
    correct_count = sum(
        f"{time:%F %R}" == expected_times[path] for path, time in capture_times.items()
    )
    undated_paths = sorted(expected_times.keys() - capture_times.keys())
    wrong_count = len(capture_times) - correct_count
    return (
        f"Of {len(expected_times)} files, {correct_count} right and {wrong_count} wrong. "
        f"Blank: {undated_paths}"
    )


def main() -> None:
    """Print the accuracy summary and the result table."""
    with TemporaryDirectory() as directory:
        print(measure_stripped_originals(Path(directory)), flush=True)
    print("| Set | Photos | Given a time | Steps back within a sequence | CPU time a photo |")
    print("|---" * 5 + "|")
    for name in datasets.DATASET_NAMES:
        with TemporaryDirectory() as directory:
            print(measure_dataset(name, Path(directory)), flush=True)


if __name__ == "__main__":
    main()
