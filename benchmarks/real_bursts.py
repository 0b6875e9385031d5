"""Measure how well signature similarity alone recovers the bursts of real data sets.

python -m benchmarks.real_bursts
"""

import csv
from collections import Counter, defaultdict
from functools import cache
from itertools import pairwise
from pathlib import Path

from camtrap_al.formats.tables.dates import parse_timestamps
from camtrap_al.media.bursts import find_bursts
from camtrap_al.media.image import decode_image, read_bytes
from camtrap_al.media.metadata import extract_image_metadata
from camtrap_al.media.shots import Shot

DATA_DIRECTORY = Path(__file__).resolve().parents[2] / "shared" / "data"


def _read_rows(file: Path) -> list[dict[str, str]]:
    with file.open(newline="") as stream:
        return list(csv.DictReader(stream))


@cache
def _load_shots_by_camera(name: str) -> list[list[Shot]]:
    file = DATA_DIRECTORY / name / "metadata.csv"
    rows = _read_rows(file)
    times = parse_timestamps(file, [(line, row["timestamp"]) for line, row in enumerate(rows, 2)])
    cameras = defaultdict(list)
    for row, time in zip(rows, times, strict=True):
        data = read_bytes(DATA_DIRECTORY / name / "images" / row["path"])
        signature = extract_image_metadata(data, decode_image(data, min_side=128)).signature
        cameras[row["camera"]].append(Shot(row["path"], row["sequence"] or None, time, signature))
    return list(cameras.values())


def _number_bursts(cameras: list[list[Shot]]) -> dict[str, int]:
    numbers: dict[tuple[int, int], int] = {}
    return {
        shot.path: numbers.setdefault((camera, burst), len(numbers))
        for camera, shots in enumerate(cameras)
        for shot, burst in zip(shots, find_bursts(shots), strict=True)
    }


def _measure_dataset(name: str) -> str:
    truth = {row["path"]: row for row in _read_rows(DATA_DIRECTORY / name / "truth.csv")}
    cameras = [sorted(shots) for shots in _load_shots_by_camera(name)]
    burst_by_path = _number_bursts(
        [[shot._replace(sequence=None, taken_at=None) for shot in shots] for shots in cameras]
    )
    event_by_path = {
        shot.path: shot.sequence or truth[shot.path]["group"] for shots in cameras for shot in shots
    }
    is_pair_joined = [
        burst_by_path[first.path] == burst_by_path[second.path]
        for shots in cameras
        for first, second in pairwise(shots)
        if first.sequence and first.sequence == second.sequence
    ]
    events: dict[int, set[str]] = defaultdict(set)
    species: dict[int, set[str]] = defaultdict(set)
    for path, burst in burst_by_path.items():
        events[burst].add(event_by_path[path])
        species[burst] |= {truth[path]["label"]} - {"empty"}
    cells = [
        name,
        len(burst_by_path),
        len(events),
        max(Counter(burst_by_path.values()).values()),
        f"{sum(is_pair_joined) / len(is_pair_joined):.1%}" if is_pair_joined else "",
        f"{sum(len(names) > 1 for names in events.values()) / len(events):.1%}",
        f"{sum(len(names) > 1 for names in species.values()) / len(events):.1%}",
    ]
    return "| " + " | ".join(map(str, cells)) + " |"


def main() -> None:
    """Print the result table."""
    print(
        "| Set | Photos | Bursts found | Largest | Neighbours in a true sequence kept together "
        "| Bursts spanning two sequences or days | Bursts with two species |"
    )
    print("|---" * 7 + "|")
    for name in ("california", "missouri", "caltech_night"):
        print(_measure_dataset(name))


if __name__ == "__main__":
    main()
