"""Measure the throughput and memory of `init` at each speed against plain timm, on one card.

python -m benchmarks.embedding_speed [--sets NAME ...] [--bursts 200] [peer] [fast] [balanced] ...

Each variant runs in a fresh process, first on three images and then on the card. The rate excludes
the start-up time, which the first run measures. All variants use a GPU if there is one, the timm
baseline in half precision.
"""

import argparse
import shutil
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context, set_start_method
from pathlib import Path
from resource import RUSAGE_CHILDREN, RUSAGE_SELF, getrusage
from tempfile import TemporaryDirectory

from benchmarks.cards import write_card
from benchmarks.datasets import CACHE_DIRECTORY
from camtrap_al.cli.progress import show_progress
from camtrap_al.domain.embedding import Speed
from camtrap_al.storage.project import Project
from camtrap_al.storage.state import Configuration


def embed_directory(name: str, root: Path, detector_file: Path | None) -> int:
    """Embed the images under `root` with variant `name`, and return the number of crops."""
    if name == "peer":
        from benchmarks.peer_features import iter_baseline_embeddings

        set_start_method(None, force=True)  # its loaders start as in a user's own script
        list(iter_baseline_embeddings(sorted(root.rglob("*.JPG"))))
        return 0
    from camtrap_al.embedding.backbone import build_embedding_config
    from camtrap_al.services.ingestion import workflow

    configuration = Configuration(
        str(root), build_embedding_config(None, Speed(name), detector_file)
    )
    with (
        TemporaryDirectory() as directory,
        Project.create(Path(directory), configuration) as project,
    ):
        workflow.add_media(
            project,
            None,
            workflow.IngestionOptions(),
            workflow.IngestionCallbacks(print, show_progress),
        )
        return len(project.embeddings.list_crop_ids())


def embed_with_peak_memory(name: str, root: Path, detector_file: Path | None) -> tuple[int, float]:
    """Return the result of `embed_directory` and the peak memory of this process in GB."""
    crop_count, bytes_per_unit = (
        embed_directory(name, root, detector_file),
        1 if sys.platform == "darwin" else 1024,
    )
    return crop_count, getrusage(RUSAGE_SELF).ru_maxrss * bytes_per_unit / 1e9


def measure_variant(
    name: str, root: Path, detector_file: Path | None
) -> tuple[float, float, int, float]:
    """Return the seconds, CPU seconds, crop count and peak GB of variant `name` in a subprocess."""
    start, initial_cpu = time.perf_counter(), sum(getrusage(RUSAGE_CHILDREN)[:2])
    with ProcessPoolExecutor(1, get_context("spawn")) as executor:
        crop_count, memory = executor.submit(
            embed_with_peak_memory, name, root, detector_file
        ).result()
    return (
        time.perf_counter() - start,
        sum(getrusage(RUSAGE_CHILDREN)[:2]) - initial_cpu,
        crop_count,
        memory,
    )


def main() -> None:
    """Print one table row per variant."""
    parser = argparse.ArgumentParser()
    parser.add_argument("names", nargs="*", default=["peer", *Speed])
    parser.add_argument("--sets", nargs="+", default=["missouri", "california"])
    parser.add_argument("--bursts", type=int, default=200)
    parser.add_argument("--detector-weights", type=Path, help="Replaces the packaged weights.")
    options = parser.parse_args()
    card = CACHE_DIRECTORY / "-".join(["card", *options.sets, str(options.bursts)])
    if not card.exists():
        write_card(card, options.sets, options.bursts)
    image_count, rates = 3 * options.bursts, []
    speeds = f"Start-up, s | Photos a second | Times {options.names[0]} | CPU ms each"
    print(f"| | {speeds} | Close-ups | GB |")
    print("| --- " * 7 + "|")
    with TemporaryDirectory() as warm_up_directory:
        for file in sorted(card.rglob("*.JPG"))[:3]:
            shutil.copy(file, warm_up_directory)
        for name in options.names:
            start_up, cpu_at_start, _, _ = measure_variant(
                name, Path(warm_up_directory), options.detector_weights
            )
            seconds, cpu, crop_count, memory = measure_variant(name, card, options.detector_weights)
            rates.append((image_count - 3) / (seconds - start_up))
            speed = f"{start_up:.1f} | {rates[-1]:.1f} | {rates[-1] / rates[0]:.2f}"
            speed += f" | {1000 * (cpu - cpu_at_start) / (image_count - 3):.0f}"
            print(
                f"| {name} | {speed} | {crop_count / image_count:.0%} | {memory:.2f} |", flush=True
            )


if __name__ == "__main__":
    main()
