"""The real labelled sets in ../shared/data, with their features cached under benchmarks/.cache.

To run a benchmark on fewer sets, name them in the environment variable BENCHMARK_SETS.
"""

import csv
import json
import os
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from camtrap_al.atomic import write_atomically
from camtrap_al.cli.progress import show_progress
from camtrap_al.domain.detection import Box
from camtrap_al.domain.embedding import Speed
from camtrap_al.storage.project import Project
from camtrap_al.storage.state import Configuration

DATA_DIRECTORY = Path(__file__).resolve().parents[2] / "shared" / "data"
CACHE_DIRECTORY = Path(__file__).resolve().parent / ".cache"
DATASET_NAMES = tuple(os.environ.get("BENCHMARK_SETS", "caltech_night missouri california").split())
# DINOv2-S on whole frames, DINOv2-L on whole frames, and DINOv2-L on the published boxes.
BASELINE_VARIANTS = ("peer", "large-frames", "large-boxes")
# The `Dataset` fields that have another name in the cache files.
_FIELDS_BY_CACHE_KEY = {
    "presence": "objectness",
    "change": "frame_differences",
    "close_up_rows": "crop_rows",
    "close_ups": "crop_embeddings",
    "close_up_blocks": "crop_blocks",
}


@dataclass(frozen=True)
class Dataset:
    """One dataset, in the row order of its truth.csv. Text columns are arrays of str."""

    paths: np.ndarray
    labels: np.ndarray
    groups: np.ndarray  # a test split takes whole groups
    cameras: np.ndarray
    sequences: np.ndarray  # "" where the publisher gives none
    features: np.ndarray  # frame embeddings: float16 [n, d], neither centred nor scaled
    blocks: tuple[int, ...]  # widths of the feature blocks, which sum to d
    # Stored by `init --metadata`; absent for a baseline variant.
    bursts: np.ndarray | None = None
    objectness: np.ndarray | None = None
    frame_differences: np.ndarray | None = None
    boxes: np.ndarray | None = None  # [n, 4]: left, top, width, height
    crop_rows: np.ndarray | None = None  # [m], ascending
    crop_embeddings: np.ndarray | None = None  # float16 [m, e]
    crop_blocks: tuple[int, ...] = ()


def read_column(name: str, table: str, header: str) -> np.ndarray:
    """Return column `header` of `table` in dataset `name`, in the row order of truth.csv."""
    paths = _read_rows(name, "truth")
    rows = _read_rows(name, table)
    return np.array([rows[path][header] for path in paths])


def list_image_files(name: str) -> list[Path]:
    """Return the image paths of dataset `name`, in the row order of truth.csv."""
    return [DATA_DIRECTORY / name / "images" / path for path in read_column(name, "truth", "path")]


def read_boxes(name: str) -> list[list[Box]]:
    """Return the published boxes of each image of dataset `name`, largest first."""
    images = json.loads((DATA_DIRECTORY / name / "detections.json").read_bytes())["images"]
    boxes_by_path = {
        image["file"]: [Box(*detection["bbox"]) for detection in image["detections"]]
        for image in images
    }
    return [
        sorted(boxes_by_path.get(path, []), key=lambda box: -box.width * box.height)
        for path in read_column(name, "truth", "path")
    ]


def load_dataset(name: str, variant: str = "balanced") -> Dataset:
    """Return dataset `name` with the embeddings of `variant`, computing them on first use.

    `variant` is a speed; "boxes", the default speed with the published boxes; or one of
    `BASELINE_VARIANTS`. Delete the cache after a change to the embedding code.
    """
    cache_file = CACHE_DIRECTORY / f"{name}.{variant}.npz"
    if not cache_file.exists():
        arrays = (
            _compute_baseline_arrays(name, variant)
            if variant in BASELINE_VARIANTS
            else _compute_project_arrays(name, variant)
        )
        with write_atomically(cache_file) as temporary_path:
            np.savez(temporary_path, **arrays)
    with np.load(cache_file) as saved:
        fields = {
            _FIELDS_BY_CACHE_KEY.get(key, key): tuple(array.tolist())
            if key.endswith("blocks")
            else array
            for key, array in saved.items()
        }
    return Dataset(
        paths=read_column(name, "truth", "path"),
        labels=read_column(name, "truth", "label"),
        groups=read_column(name, "truth", "group"),
        cameras=read_column(name, "metadata", "camera"),
        sequences=read_column(name, "metadata", "sequence"),
        **fields,
    )


def create_project(name: str, variant: str, directory: Path) -> None:
    """Ingest dataset `name` into a new project in `directory`, as `init --metadata` does.

    `variant` is as in `load_dataset`. The patch detector is one trained without the dataset.
    """
    # Imported here, so that reading the cache needs no torch.
    from benchmarks.train_patch_detector import get_detector_excluding
    from camtrap_al.embedding.backbone import build_embedding_config
    from camtrap_al.services.ingestion import workflow

    speed = Speed.BALANCED if variant == "boxes" else Speed(variant)
    config = build_embedding_config(None, speed, get_detector_excluding(name))
    detections = DATA_DIRECTORY / name / "detections.json" if variant == "boxes" else None
    options = workflow.IngestionOptions(DATA_DIRECTORY / name / "metadata.csv", detections)
    with Project.create(
        directory, Configuration(str(DATA_DIRECTORY / name / "images"), config)
    ) as project:
        workflow.add_media(
            project, None, options, workflow.IngestionCallbacks(print, show_progress)
        )


def read_project_arrays(name: str, directory: Path) -> dict[str, Any]:
    """Return the arrays of the project in `directory`, in the row order of dataset `name`."""
    with Project(directory) as project:
        store, config, catalog = (
            project.embeddings,
            project.embedding_config,
            project.media.load_catalog(),
        )
        ids_by_path = {path: media_id for media_id, path in project.media.iter_paths(catalog.ids)}
        ids = np.array([ids_by_path[path] for path in read_column(name, "truth", "path")])
        detections = store.get_detections(ids)
        arrays = {
            "features": store.read_frame_embeddings(ids),
            "blocks": config.blocks,
            "bursts": catalog.bursts[catalog.get_row_indices(ids)],
            "presence": store.get_objectness(ids),
            "change": store.get_frame_differences(ids),
            "boxes": np.array([detections[media_id][0].box for media_id in ids]),
        }
        if config.close_up:
            rows = arrays["close_up_rows"] = np.flatnonzero(np.isin(ids, store.list_crop_ids()))
            arrays["close_ups"] = store.read_crop_embeddings(ids[rows])
            arrays["close_up_blocks"] = config.close_up.blocks
    return arrays


def _compute_project_arrays(name: str, variant: str) -> dict[str, Any]:
    with TemporaryDirectory() as directory:
        create_project(name, variant, Path(directory))
        return read_project_arrays(name, Path(directory))


def _compute_baseline_arrays(name: str, variant: str) -> dict[str, Any]:
    from benchmarks.peer_features import compute_large_embeddings, iter_baseline_embeddings

    if variant == "peer":
        features = np.concatenate(list(iter_baseline_embeddings(list_image_files(name))))
    else:
        boxes = (
            [candidates[0] if candidates else None for candidates in read_boxes(name)]
            if "boxes" in variant
            else None
        )
        features = compute_large_embeddings(list_image_files(name), boxes)
    return {"features": features.astype(np.float16), "blocks": features.shape[1:]}


def _read_rows(name: str, table: str) -> dict[str, dict[str, str]]:
    with (DATA_DIRECTORY / name / f"{table}.csv").open(encoding="utf-8", newline="") as stream:
        return {row["path"]: row for row in csv.DictReader(stream)}
