"""Compare species accuracy on clips with accuracy on the same sequences as stills.

The clips are the sequences of `missouri`, each stretched to 15 seconds and encoded with H.264, so
the animals are real but the video is synthetic. Both conditions use a patch detector trained
without that dataset.

python -m benchmarks.clips DIRECTORY    # a later run resumes in DIRECTORY
"""

import sys
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks import datasets
from benchmarks.finishing import ensure_embedded_project
from benchmarks.program import measure_command
from benchmarks.train_patch_detector import get_detector_excluding
from camtrap_al.domain.annotation import EMPTY, Scope
from camtrap_al.domain.embedding import Speed
from camtrap_al.embedding.backbone import build_embedding_config
from camtrap_al.formats.tables.table import write_table
from camtrap_al.learning.learner import Learner, TrainingLabel
from camtrap_al.services.prediction.snapshot import Snapshot
from camtrap_al.simulation.results import MeanAndError
from camtrap_al.storage.project import Project
from camtrap_al.storage.state import Configuration
from tests.media.clips import write_clip

DATASET_NAME = "missouri"
CLIP_SECONDS, FRAME_RATE = 15, 10
FOLD_COUNT, SEEDS = 5, range(100, 110)

PATHS, LABELS, SEQUENCES = (
    datasets.read_column(DATASET_NAME, "truth", header) for header in ("path", "label", "group")
)
SPECIES = {
    str(sequence): str(name)
    for sequence, name in zip(SEQUENCES, LABELS, strict=True)
    if name != EMPTY
}


def write_as_clip(frames: list[Path], root: Path, sequence: str) -> None:
    """Write `frames` as the clip of `sequence` under `root`, unless it exists."""
    if not (file := root / frames[0].parent.name / f"{sequence}.MP4").exists():
        images = [Image.open(frame).convert("RGB") for frame in frames]
        clip_frames = [
            images[n * len(frames) // (CLIP_SECONDS * FRAME_RATE)]
            for n in range(CLIP_SECONDS * FRAME_RATE)
        ]
        write_clip(
            file, clip_frames, rate=FRAME_RATE, g=str(FRAME_RATE), preset="ultrafast", threads="1"
        )


def get_sequence_id(path: str) -> str:
    """Return the sequence id in the file name of `path`."""
    return Path(path).stem.partition("_")[0]


def ingest_clips(directory: Path) -> None:
    """Create a project of the clips in `directory`, with one burst per sequence.

    Synthetic timestamps avoid reading the info bars.
    """
    root, days = (
        directory / "files",
        {sequence: timedelta(index) for index, sequence in enumerate(SPECIES)},
    )
    paths = [file.relative_to(root).as_posix() for file in sorted(root.glob("*/*"))]
    start = datetime(2025, 3, 1, 7, 5)
    rows = (
        (path, get_sequence_id(path), f"{start + days[get_sequence_id(path)]}") for path in paths
    )
    write_table(directory / "metadata.csv", ("path", "sequence", "timestamp"), rows)
    config = build_embedding_config(None, Speed.BALANCED, get_detector_excluding(DATASET_NAME))
    with Project.create(directory / "project", Configuration(str(root.resolve()), config)):
        pass
    measure_command(directory / "project", "init", root, "--metadata", directory / "metadata.csv")


def compute_accuracies(directory: Path) -> np.ndarray:
    """Return each sequence's cross-validated accuracy over `SEEDS`, for the project `directory`."""
    with Project(directory) as project:
        snapshot = Snapshot(project)
        paths = dict(project.media.iter_paths(snapshot.catalog.ids))
        paths_by_row = [paths[media_id] for media_id in snapshot.catalog.ids.tolist()]
        untrained = Learner(np.array(snapshot.inputs), snapshot.catalog.bursts)
    sequences = np.array([*map(get_sequence_id, paths_by_row)])
    shows_animal = ~np.isin(paths_by_row, PATHS[LABELS == EMPTY])

    def build_burst_labels(sequence: str) -> list[TrainingLabel]:
        rows = np.flatnonzero(sequences == sequence)
        labelled_row = rows[shows_animal[rows].argmax()]
        return [
            TrainingLabel(row, (SPECIES[sequence],), Scope.BURST, row != labelled_row)
            for row in rows
        ]

    correct_counts = dict.fromkeys(SPECIES, 0.0)
    for seed in SEEDS:
        # Sorted by species, so that each fold has one sequence of each.
        order = np.random.default_rng(seed).permutation(np.unique(sequences)).tolist()
        order.sort(key=SPECIES.get)
        for fold in range(FOLD_COUNT):
            test_sequences = order[fold::FOLD_COUNT]
            learner = untrained.fit(
                label
                for sequence in order
                if sequence not in test_sequences
                for label in build_burst_labels(sequence)
            )
            names = np.array(learner.classifier.species)
            for sequence in test_sequences:
                votes = learner.predict_proba(np.flatnonzero(sequences == sequence)).sum(0)
                correct_counts[sequence] += (
                    names[(votes * (names != EMPTY)).argmax()] == SPECIES[sequence]
                )
    return np.array([*correct_counts.values()]) / len(SEEDS)


def main() -> None:
    """Write and ingest the clips, and print both accuracies and their paired difference."""
    directory, files = Path(sys.argv[1]), datasets.list_image_files(DATASET_NAME)
    for sequence in SPECIES:
        frames = sorted(files[row] for row in np.flatnonzero(sequence == SEQUENCES))
        write_as_clip(frames, directory / "files", sequence)
    ingest_clips(directory)
    clip_accuracies = compute_accuracies(directory / "project")
    still_accuracies = compute_accuracies(
        ensure_embedded_project(datasets.CACHE_DIRECTORY / "projects", DATASET_NAME)
    )
    for kind, accuracies in (("photos", still_accuracies), ("clips", clip_accuracies)):
        print(f"As {kind}: {accuracies.mean():.1%}")
    difference = MeanAndError.from_repeats(clip_accuracies - still_accuracies)
    print(f"Clips minus photos, paired by sequence: {difference:+.3f}")


if __name__ == "__main__":
    main()
