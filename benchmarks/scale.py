"""Measure the CPU time and peak memory of each command, on up to a million images.

python -m benchmarks.scale

Embeddings are synthetic, at the default dimension. Every image is the same full-size camera file.
"""

import shutil
import sys
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import typer

from benchmarks.datasets import CACHE_DIRECTORY, DATA_DIRECTORY
from benchmarks.program import EXECUTABLE, ProcessMeasurement, measure_command, measure_process
from sample_data.answer import fill_sheet
from tests.projects import create_synthetic_survey, read_rows, write_rows

# (camera count, images per camera, training label count)
SIZES = [(5, 1157, 300), (20, 5000, 2000), (200, 5000, 2000)]
ANIMAL_FRACTIONS = [0.35, 0.25, 0.15, 0.1, 0.05, 0.04, 0.02, 0.02, 0.01, 0.005, 0.005]
CLASS_FRACTIONS = {"empty": 0.6} | {
    f"species {rank}": 0.4 * fraction for rank, fraction in enumerate(ANIMAL_FRACTIONS)
}
IMAGE_FILE = DATA_DIRECTORY / "camera_files/images/no_make_tag_reconyx/Reconyx_HC500_Hyperfire.jpg"
HOLDOUT_LABEL_COUNT = 200


def build_project(
    directory: Path, camera_count: int, images_per_camera: int, label_count: int
) -> None:
    """Create a synthetic project with `label_count` training labels in `directory`."""
    shutil.rmtree(directory, ignore_errors=True)
    survey = create_synthetic_survey(
        directory,
        camera_count,
        images_per_camera,
        species_fractions=CLASS_FRACTIONS,
        blocks=(384,) * 3,
        noise=6,
        image_file=IMAGE_FILE,
    )
    pool = survey.list_paths(held_out=False)
    survey.record_true_labels(pool[:: len(pool) // label_count][:label_count])
    sheet = directory / "sheet.csv"
    options = "--batch", 0, "--holdout", HOLDOUT_LABEL_COUNT, "--out", sheet
    measure_command(survey.project_directory, "suggest", *options)
    survey.record_true_labels([row["path"] for row in read_rows(sheet)])
    write_rows(
        directory / "truth.csv",
        [{"path": path, "label": name} for path, name in survey.true_labels.items()],
    )


def run_in_subprocess(function, *arguments) -> None:
    """Call `function` in a subprocess, because a child inherits its parent's peak memory."""
    with ProcessPoolExecutor(1) as pool:
        pool.submit(function, *arguments).result()


def time_commands(
    source_directory: Path, work_directory: Path, rounds: int
) -> dict[str, list[ProcessMeasurement]]:
    """Return the measurements of each command on a copy of the project in `source_directory`."""
    project, sheet = work_directory / "project", work_directory / "sheet.csv"
    shutil.copytree(
        source_directory / "project", project, ignore=shutil.ignore_patterns("features")
    )
    (project / "features").symlink_to(source_directory / "project/features")
    runs = defaultdict(list)

    def record_command(name: str, *arguments: object) -> None:
        runs[name].append(measure_command(project, *name.split(), *arguments))

    for _ in range(rounds):
        runs['python -c "import torch"'].append(
            measure_process(sys.executable, "-c", "import torch")
        )
        runs["--help"].append(measure_process(EXECUTABLE, "--help"))
        record_command("suggest --batch 20", "--out", sheet)
        run_in_subprocess(fill_sheet, sheet, source_directory / "truth.csv")
        record_command("label", sheet)
        record_command("status")
        record_command("history")
        record_command("evaluate")
    record_command("accept")
    record_command("suggest --remaining")
    record_command("suggest --find", "species 9")
    record_command("suggest --doubts")
    record_command("undo")
    record_command("export --format csv")
    record_command("clock")
    return runs


def main(sizes: int = len(SIZES), rounds: int = 5) -> None:
    """Measure the first `sizes` project sizes `rounds` times, and print a Markdown table."""
    columns = {}
    for camera_count, images_per_camera, label_count in SIZES[:sizes]:
        directory = CACHE_DIRECTORY / f"scale-{camera_count * images_per_camera}"
        if not (directory / "truth.csv").exists():
            run_in_subprocess(
                build_project, directory, camera_count, images_per_camera, label_count
            )
        with TemporaryDirectory() as work_directory:
            title = f"{camera_count * images_per_camera:,} photos, {label_count:,} labels"
            columns[title] = time_commands(directory, Path(work_directory), rounds)
    print(f"| Command | {' | '.join(columns)} |\n|{'---|' * (len(columns) + 1)}")
    for command in next(iter(columns.values())):
        cells = (
            f"{median(run.cpu_seconds for run in runs[command]):.2f} s, "
            f"{max(run.peak_megabytes for run in runs[command]):,.0f} MB"
            for runs in columns.values()
        )
        print(f"| `{command}` | {' | '.join(cells)} |")


if __name__ == "__main__":
    typer.run(main)
