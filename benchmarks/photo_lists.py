"""Measure the CPU time and memory of the steps of `init` that precede embedding.

python -m benchmarks.photo_lists [MEDIA_COUNT]
"""

import json
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from camtrap_al.detection.imported import read_detections
from camtrap_al.formats.metadata import read_metadata
from camtrap_al.media.bursts import find_bursts
from camtrap_al.media.shots import Shot

CAMERA_COUNT = 50
BOXES_PER_IMAGE = 6  # every second image has a box above the threshold

Step = Callable[[], object]


def make_paths(media_count: int) -> list[str]:
    """Return `media_count` synthetic paths, divided evenly among the cameras."""
    return [
        f"cam{index * CAMERA_COUNT // media_count}/DCIM/100RECNX/IMG_{index:07}.JPG"
        for index in range(media_count)
    ]


def get_capture_time(index: int) -> datetime:
    """Return the capture time of the file at `index`, in bursts of three frames."""
    return datetime(2024, 3, 1, 7, 5) + timedelta(seconds=index // 3 * 97 + index % 3)


def prepare_detections(media_count: int, directory: Path) -> Step:
    """Write detections for `media_count` images into `directory`, and return the read step."""
    media_paths, rng, file = (
        make_paths(media_count),
        np.random.default_rng(0),
        directory / "boxes.json",
    )

    def format_boxes(max_confidence: float) -> str:
        rows = rng.uniform(0.02, 0.5, (BOXES_PER_IMAGE, 4)).round(4).tolist()
        boxes = [{"category": "1", "conf": 0.01, "bbox": row} for row in rows]
        boxes[0]["conf"] = max_confidence
        return json.dumps(boxes, indent=4)

    box_lists = [format_boxes(0.9 if index % 2 else 0.1) for index in range(20_000)]
    with file.open("w") as stream:
        stream.write('{"info": {"detector": "md_v5a"}, "images": [')
        for index, path in enumerate(media_paths):
            box_list = box_lists[index % len(box_lists)]
            entry = f'{{"file": "D:/survey/{path}", "detections": {box_list}}}'
            stream.write(f",{entry}" if index else entry)
        stream.write("]}")
    return partial(read_detections, file, media_paths, directory)


def prepare_metadata(media_count: int, directory: Path) -> Step:
    """Write a table of `media_count` rows into `directory`, and return the read step."""
    media_paths, file = make_paths(media_count), directory / "metadata.csv"
    with file.open("w") as stream:
        stream.write("path,camera,sequence,timestamp\n")
        stream.writelines(
            f"{path},{path[:5]},{index // 3},{get_capture_time(index)}\n"
            for index, path in enumerate(media_paths)
        )
    return partial(read_metadata, file, media_paths, directory)


def prepare_bursts(media_count: int, directory: Path, timed: bool) -> Step:
    """Return the step that groups `media_count` shots, which have capture times if `timed`."""
    rng = np.random.default_rng(0)
    signatures = [rng.bytes(192) for _ in range(1000)]
    shots = [
        Shot(
            path,
            None,
            get_capture_time(index) if timed else None,
            signatures[index // 3 % len(signatures)],
        )
        for index, path in enumerate(make_paths(media_count))
    ]
    return partial(find_bursts, shots)


STEPS: dict[str, Callable[[int, Path], Step]] = {
    "`--detections`": prepare_detections,
    "`--metadata`": prepare_metadata,
    "Bursts by time, all in one camera": partial(prepare_bursts, timed=True),
    "Bursts by likeness, all in one camera": partial(prepare_bursts, timed=False),
}


def measure_step(name: str, media_count: int) -> str:
    """Run the step `name` on `media_count` files, and return its Markdown result row."""
    with TemporaryDirectory() as directory:
        step = STEPS[name](media_count, Path(directory))
        size = sum(file.stat().st_size for file in Path(directory).iterdir())
        start = time.process_time()
        step()
        seconds = time.process_time() - start
    peak_megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    size_text = f"{size / 2**20:,.0f} MB" if size else ""
    return (
        f"| {name} | {media_count:,} | {size_text} | {seconds:.1f} s | {peak_megabytes:,.0f} MB |"
    )


def main() -> None:
    """Print the result table."""
    media_count = int(sys.argv[1]) if sys.argv[1:] else 1_000_000
    print("| Step | Photos | File | CPU time | Peak memory |\n|---|---|---|---|---|")
    # One process per step resets peak memory.
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for row in pool.map(partial(measure_step, media_count=media_count), STEPS):
            print(row, flush=True)


if __name__ == "__main__":
    main()
