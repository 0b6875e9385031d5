"""Measure the HTTP latency from a filter change to its page of results, at a million media.

python -m benchmarks.browsing DIRECTORY    # DIRECTORY caches the project between runs

Every combination of up to three filters is requested. The time covers the search and the tab's
state, but not the images, whose cost does not grow with the project.
"""

import sys
import time
from itertools import combinations
from pathlib import Path

import httpx
import numpy as np

from benchmarks.scale import CLASS_FRACTIONS
from camtrap_al.domain.annotation import Observation, Scope
from camtrap_al.services.annotation.annotations import Annotation
from camtrap_al.services.annotation.recording import record_annotations
from tests.conftest import CliRunner
from tests.projects import create_synthetic_survey, read_rows
from tests.web.browser_actions import ReviewServer

CAMERA_COUNT, MEDIA_PER_CAMERA = 2000, 501
LABELLED_BURST_COUNT = 20_000
FILTERS = [
    {"species": "empty"}, {"species": "species 10"}, {"camera": "cam1234"},
    {"first_day": "2025-05-03", "last_day": "2025-05-04"}, {"source": "human"},
    {"source": "accepted"}, {"source": "model"}, {"labeller": "bo"},
    {"min_confidence": 0.2, "max_confidence": 0.6},
    {"path": "img_00499"}, {"path": "cam"},
]  # fmt: skip


def build_project(directory: Path) -> None:
    """Create a project in `directory` with human, accepted and predicted labels."""
    survey = create_synthetic_survey(
        directory, CAMERA_COUNT, MEDIA_PER_CAMERA, species_fractions=CLASS_FRACTIONS, noise=0.8
    )
    cli, sheet, true_species = (
        CliRunner(survey.project_directory),
        directory / "sheet.csv",
        list(survey.true_labels.values()),
    )
    survey.record_true_labels(survey.list_paths(held_out=False)[:3000:3])
    cli("suggest", "--batch", 0, "--holdout", 600, "--out", sheet)
    survey.record_true_labels([row["path"] for row in read_rows(sheet)])
    cli("accept", "--precision", 0.9)
    with survey.open_project() as project:
        catalog = project.media.load_catalog()
        media_ids = catalog.ids[~catalog.held_out][3000::3][
            :: len(true_species) // 4 // LABELLED_BURST_COUNT
        ]
        annotations = [
            Annotation(media_id, (Observation(true_species[media_id - 1]),), Scope.BURST)
            for media_id in media_ids[:LABELLED_BURST_COUNT].tolist()
        ]
        record_annotations(project, annotations, author="bo", source="review")


def main() -> None:
    """Print the median, 95th percentile and maximum latency."""
    directory = Path(sys.argv[1])
    if not directory.exists():
        build_project(directory)
    with ReviewServer(directory / "project") as server:
        headers = {"Authorization": f"Bearer {server.token}"}
        client = httpx.Client(base_url=server.origin, headers=headers, trust_env=False, timeout=300)

        def time_search(filters: dict) -> tuple[float, int]:
            start_time = time.perf_counter()
            result = client.get("/api/browse", params=filters).raise_for_status().json()
            message = {"tab_id": "t", "view": {"media_ids": result["mediaIds"]}}
            client.post("/api/sync", json=message).raise_for_status()
            return 1000 * (time.perf_counter() - start_time), result["totalCount"]

        print(f"Asked the moment that the server starts: {time_search({})[0]:.0f} ms")
        client.get("/api/predictions")
        print(f"Asked the moment that new guesses are stored: {time_search(FILTERS[6])[0]:.0f} ms")
        print(
            "Photos by source:",
            {
                source_filter["source"]: time_search(source_filter)[1]
                for source_filter in FILTERS[4:7]
            },
        )
        filter_sets = [
            {name: value for single_filter in filter_set for name, value in single_filter.items()}
            for size in (0, 1, 2, 3)
            for filter_set in combinations(FILTERS, size)
        ]
        latencies = [time_search(filter_set)[0] for filter_set in filter_sets]
        median, percentile_95, maximum = np.percentile(latencies, [50, 95, 100])
        print(
            f"{len(filter_sets)} searches: median {median:.0f} ms, "
            f"95th percentile {percentile_95:.0f} ms"
        )
        print(f"Slowest: {maximum:.0f} ms, for {filter_sets[np.argmax(latencies)]}")


if __name__ == "__main__":
    main()
