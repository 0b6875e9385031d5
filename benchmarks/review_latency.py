"""Measure the latency from a key press to the next image on the review page, in Chromium.

python -m benchmarks.review_latency DIRECTORY               # DIRECTORY caches the project
python -m benchmarks.review_latency DIRECTORY --labellers 10
python -m benchmarks.review_latency PHOTOS --embedding      # during `init PHOTOS --review`

The project has synthetic embeddings of full dimension, and every image is an 8-megapixel JPEG that
the server decodes on each request. Training and batch queries run concurrently. Additional
labellers simulate remote clients: they send a browser's requests, and render nothing.
"""

import argparse
import pickle
import shutil
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event

import httpx
import numpy as np
from PIL import Image
from playwright.sync_api import sync_playwright

from camtrap_al.storage.project import Project
from camtrap_al.web.links import issue_link
from tests.projects import SyntheticSurvey, create_synthetic_survey
from tests.web.browser_actions import ReviewServer, create_context, launch_browser
from tests.web.review_page import ReviewPage, get_burst_ids

CAMERA_COUNT = 50
INITIAL_LABEL_COUNT = 300
BLOCKS = (384, 384, 384)
IMAGE_SIZE = (3264, 2448)
CROP_QUERY = "side=560&left=0.25&top=0.25&width=0.45&height=0.45"

# Times from the key event until after the first animation frame that displays another image.
TIMER_SCRIPT = """() => {
  const canvas = document.getElementById("media");
  addEventListener("keydown", (event) => {
    const initialId = canvas.dataset.mediaId;
    window.latency = new Promise((resolve) => {
      const checkCanvas = () => {
        if (!canvas.checkVisibility() || ["", initialId].includes(canvas.dataset.mediaId)) {
          return requestAnimationFrame(checkCanvas);
        }
        setTimeout(() => resolve(performance.now() - event.timeStamp));
      };
      requestAnimationFrame(checkCanvas);
    });
  }, true);
}"""


def write_test_image(file: Path) -> Path:
    """Write a noise JPEG to `file`, about as compressible as vegetation, and return `file`."""
    rng = np.random.default_rng(0)
    coarse_noise = Image.fromarray(rng.integers(40, 200, (150, 200, 3), np.uint8)).resize(
        IMAGE_SIZE
    )
    fine_noise = rng.integers(0, 24, (*IMAGE_SIZE[::-1], 1), np.uint8)
    Image.fromarray(np.asarray(coarse_noise) + fine_noise).save(file, quality=88)
    return file


def load_cached_survey(directory: Path, media_count: int) -> SyntheticSurvey:
    """Return a fresh copy of the survey in `directory`, created with `media_count` if absent."""
    if not directory.exists():
        directory.mkdir(parents=True)
        image = write_test_image(directory / "photo.jpg")
        survey = create_synthetic_survey(
            directory,
            CAMERA_COUNT,
            media_count // CAMERA_COUNT // 3 * 3,
            blocks=BLOCKS,
            image_file=image,
        )
        pool = survey.list_paths(held_out=False)
        survey.record_true_labels(pool[:: len(pool) // INITIAL_LABEL_COUNT][:INITIAL_LABEL_COUNT])
        (directory / "survey.pickle").write_bytes(pickle.dumps(survey))
    survey = pickle.loads((directory / "survey.pickle").read_bytes())
    shutil.rmtree(directory / "run", ignore_errors=True)
    survey.project_directory = Path(shutil.copytree(survey.project_directory, directory / "run"))
    return survey


def measure_browser_latencies(
    server: ReviewServer, survey: SyntheticSurvey | None, press_count: int, interval_seconds: float
) -> list[float]:
    """Return the latency in milliseconds of each of `press_count` annotations in a browser.

    Without `survey`, every third media is labelled `fox` and the others `empty`.
    """
    latencies = []
    with sync_playwright() as playwright:
        context = create_context(launch_browser(playwright), 1366, 768)
        tab = ReviewPage.open_tab(context, server, survey, queue="learn")
        tab.wait_for_media()
        tab.page.evaluate(TIMER_SCRIPT)
        deadline = time.monotonic()
        for press_index in range(press_count):
            name = tab.true_species.get(tab.wait_for_media(), "empty" if press_index % 3 else "fox")
            deadline = max(deadline + interval_seconds, time.monotonic())
            time.sleep(max(0, deadline - time.monotonic()))
            tab.press_keys(*tab.get_species_keys(name))
            latencies.append(tab.page.evaluate("window.latency"))
    return latencies


def measure_remote_latencies(
    origin: str, token: str, true_species: list[str], interval_seconds: float, stop_event: Event
) -> list[tuple[int, float]]:
    """Annotate until `stop_event`, and return (media ID, milliseconds to the next image) pairs."""
    latencies, fetched_paths = [], set()
    headers = {"Authorization": f"Bearer {token}"}
    with httpx.Client(base_url=origin, headers=headers, trust_env=False, timeout=120) as client:

        def fetch_images(*paths: str) -> None:
            for path in set(paths) - fetched_paths:
                fetched_paths.add(path)
                client.get(f"/api/photos/{path}")

        def wait_for_page(state: dict) -> dict:
            while not state.get("items") and not stop_event.wait(0.2 * bool(state)):
                sync_message = {"tab_id": "t", "view": {"queue": "learn"}}
                state = client.post("/api/sync", json=sync_message).json()
            fetch_images(*(f"{item['mediaId']}?side=720" for item in state.get("items", ())))
            return state

        state = wait_for_page({})
        while state.get("items"):
            deadline, (item,) = time.monotonic() + interval_seconds, state["items"]
            for prefetched_item in (item, *state["upcomingItems"]):
                fetch_images(
                    f"{prefetched_item['mediaId']}?side=720",
                    f"{prefetched_item['mediaId']}?{CROP_QUERY}",
                )
            fetch_images(*(f"{frame['id']}?side=720" for frame in item["frames"]))
            wait_for_page({})  # the page's heartbeat
            if stop_event.wait(max(0, deadline - time.monotonic())):
                break
            annotation = {
                "photo": item["mediaId"],
                "observations": [{"species": true_species[item["mediaId"] - 1]}],
            }
            message = {
                "tab_id": "t",
                "page": state["pageNumber"],
                "answers": [annotation | {"scope": "burst"}],
            }
            start_time = time.monotonic()
            state = wait_for_page(client.post("/api/save", json=message).raise_for_status().json())
            latencies.append((item["mediaId"], 1000 * (time.monotonic() - start_time)))
    return latencies


def measure_multi_user(
    survey: SyntheticSurvey, options: argparse.Namespace
) -> dict[str, list[float]]:
    """Return the latencies of one browser and of `options.labellers - 1` remote clients."""
    with survey.open_project() as project:
        tokens = [issue_link(project, f"v{number}")[1] for number in range(options.labellers - 1)]
    stop_event, true_species = Event(), list(survey.true_labels.values())
    with (
        ReviewServer(survey.project_directory) as server,
        ThreadPoolExecutor(options.labellers) as pool,
    ):
        futures = [
            pool.submit(
                measure_remote_latencies,
                server.origin,
                token,
                true_species,
                options.seconds,
                stop_event,
            )
            for token in tokens
        ]
        try:
            browser_latencies = measure_browser_latencies(
                server, survey, options.presses, options.seconds
            )
        finally:
            stop_event.set()
        remote_measurements = [measurement for future in futures for measurement in future.result()]
    with survey.open_project() as project:
        rows = project.db.execute("SELECT media FROM questions WHERE second_opinion")
        second_opinion_bursts = {min(get_burst_ids(media_id)) for (media_id,) in rows}
    annotation_counts = Counter(min(get_burst_ids(media_id)) for media_id, _ in remote_measurements)
    duplicated_bursts = [
        burst
        for burst, count in annotation_counts.items()
        if count > 1 and burst not in second_opinion_bursts
    ]
    print(f"Bursts answered twice by accident: {len(duplicated_bursts)}")
    return {
        "In the browser": browser_latencies,
        "The others": [measurement for _, measurement in remote_measurements],
    }


def measure_during_embedding(options: argparse.Namespace) -> dict[str, list[float]]:
    """Return the browser's latencies while `init --review` embeds `options.directory`."""
    with (
        TemporaryDirectory() as temporary_directory,
        ReviewServer.start_with_init(
            temporary_directory, options.directory, "--speed", options.speed
        ) as server,
    ):
        latencies = measure_browser_latencies(server, None, options.presses, options.seconds)
        with Project(Path(temporary_directory)) as project:
            pending_count = project.inventory.count_pending_media()
            print(f"Photos still to embed at the last press: {pending_count}")
    return {"In the browser": latencies}


def main() -> None:
    """Print a Markdown table of the latencies."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--photos", type=int, default=100_200)
    parser.add_argument("--presses", type=int, default=105)
    parser.add_argument("--seconds", type=float, default=1, help="between one person's answers")
    parser.add_argument("--labellers", type=int, default=1)
    parser.add_argument("--embedding", action="store_true")
    parser.add_argument("--speed", default="balanced", help="of the embedding")
    options = parser.parse_args()
    if options.embedding:
        latencies = measure_during_embedding(options)
    else:
        latencies = measure_multi_user(
            load_cached_survey(options.directory, options.photos), options
        )
    print("| Key press to next photo | Presses | Median | 95th percentile | Slowest |")
    print("|---|---|---|---|---|")
    for title, values in latencies.items():
        if values:
            cells = [f"{percentile:.0f} ms" for percentile in np.percentile(values, [50, 95, 100])]
            print(f"| {title} | {len(values)} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
