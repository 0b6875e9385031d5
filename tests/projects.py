"""Real projects with synthetic embeddings, one cluster per species. No backbone is run."""

import csv
import hashlib
import shutil
import sys
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import count
from pathlib import Path

import numpy as np
from PIL import Image

from camtrap_al.domain.annotation import Observation
from camtrap_al.domain.detection import Box, Detection
from camtrap_al.domain.embedding import EmbeddingConfig, Speed
from camtrap_al.domain.media import ImageMetadata
from camtrap_al.services.annotation.recording import Annotation, record_annotations
from camtrap_al.services.ingestion.grouping import GROUPING_STALE, regroup_media
from camtrap_al.storage.project import Project
from camtrap_al.storage.state import Configuration

SPECIES_FRACTIONS = {"empty": 0.4, "deer": 0.25, "fox": 0.2, "raccoon": 0.1, "lynx": 0.05}
FRAMES_PER_BURST = 3
BOX = Box(0.3, 0.3, 0.3, 0.3)


@dataclass
class SyntheticSurvey:
    """A synthetic project, its media root and its ground truth."""

    project_directory: Path
    media_root: Path
    species_fractions: dict[str, float]
    noise: float
    rng: np.random.Generator
    true_labels: dict[str, str] = field(default_factory=dict)  # by path, in order of id
    camera_count: int = 0

    def open_project(self):
        """Return a new connection to the project."""
        return Project(self.project_directory)

    def add_cameras(self, camera_count, media_per_camera, image_file=None):
        """Ingest `camera_count` more cameras with `media_per_camera` files each.

        Every file is a link to `image_file`, which defaults to a gradient image.
        """
        card_directory = self.media_root.parent / f"card{self.camera_count}"
        card_directory.mkdir(parents=True)
        self.media_root.mkdir(exist_ok=True)
        names = [f"IMG_{number:05}.JPG" for number in range(media_per_camera)]
        if image_file is None:
            image_file = card_directory.with_suffix(".jpg")
            Image.linear_gradient("L").resize((160, 120)).save(image_file)
        for name in names:
            _link_or_copy(image_file, card_directory / name)
        with self.open_project() as project:
            with project.write_transaction():
                cameras = [
                    f"cam{self.camera_count + index + 1:02}" for index in range(camera_count)
                ]
                first_id = project.inventory.get_last_id() + 1
                self.camera_count += camera_count
                project.inventory.insert_media(
                    (f"{camera}/{name}", camera) for camera in cameras for name in names
                )
                for index, camera in enumerate(cameras):
                    _link_or_copy(card_directory, self.media_root / camera)
                    self._embed_camera(project, camera, names, first_id + index * len(names))
                project.state[GROUPING_STALE] = True
            regroup_media(project)

    def _embed_camera(self, project, camera, names, first_id):
        width = project.embeddings.width
        centres = np.random.default_rng(0).normal(size=(len(self.species_fractions), width))
        bursts = np.arange(len(names)) // FRAMES_PER_BURST
        species = self.rng.choice(
            len(self.species_fractions), bursts[-1] + 1, p=[*self.species_fractions.values()]
        )
        burst_centres = centres[species] + self.noise * self.rng.normal(size=(len(species), width))
        embeddings = burst_centres[bursts] + 0.3 * self.rng.standard_normal(
            (len(names), width), np.float32
        )
        for index, name in enumerate(names):
            path = f"{camera}/{name}"
            digest = hashlib.sha256(path.encode()).digest()[:16]
            time = datetime(2025, 5, 1, 6, 7) + timedelta(
                hours=index // FRAMES_PER_BURST, seconds=index % FRAMES_PER_BURST
            )
            metadata = ImageMetadata(digest, 160, 120, time, bytes(192), 0)
            project.inventory.mark_media_embedded(first_id + index, metadata, BOX)
            self.true_labels[path] = [*self.species_fractions][species[bursts[index]]]
        objectness = np.where(
            np.array([*self.species_fractions])[species[bursts]] == "empty", 0.1, 0.9
        )
        detections = ([Detection(0, BOX, score)] for score in objectness.tolist())
        project.embeddings.save_frame_embeddings(
            [*zip(count(first_id), embeddings, detections, strict=False)]
        )

    def record_true_labels(self, paths):
        """Record the true labels of `paths` as one edit, and return the outcome."""
        ids = {path: media_id for media_id, path in enumerate(self.true_labels, 1)}
        annotations = [
            Annotation(ids[path], (Observation(self.true_labels[path]),)) for path in paths
        ]
        with self.open_project() as project:
            return record_annotations(project, annotations, author="test", source="truth")

    def list_paths(self, *, held_out):
        """Return the paths of the held-out media if `held_out`, or else of the pool."""
        with self.open_project() as project:
            catalog = project.media.load_catalog()
            return [
                path
                for _, path in project.media.iter_paths(catalog.ids[catalog.held_out == held_out])
            ]

    def fill_sheet(self, sheet):
        """Write the true labels into the file `sheet`, and return its rows."""
        rows = [row | {"label": self.true_labels[row["path"]]} for row in read_rows(sheet)]
        write_rows(sheet, rows)
        return rows


def create_synthetic_survey(
    directory, camera_count=5, media_per_camera=60, *, species_fractions=SPECIES_FRACTIONS,
    blocks=(16, 16), noise=1.0, seed=0, holdout_by="burst", image_file=None,
):  # fmt: skip
    """Return a new survey, with its project and media root in subdirectories of `directory`."""
    survey = SyntheticSurvey(
        directory / "project",
        directory / "photos",
        species_fractions,
        noise,
        np.random.default_rng(seed),
    )
    embedding_config = EmbeddingConfig("synthetic", Speed.BALANCED, blocks)
    configuration = Configuration(str(survey.media_root), embedding_config, seed, holdout_by)
    with Project.create(survey.project_directory, configuration):
        pass
    survey.add_cameras(camera_count, media_per_camera, image_file)
    return survey


def _link_or_copy(source, target):
    """Create `target` as a symlink to `source`, or as a copy on Windows, which restricts them."""
    if sys.platform == "win32":
        (shutil.copytree if source.is_dir() else shutil.copyfile)(source, target)
    else:
        target.symlink_to(source)


def read_rows(file):
    """Return the rows of the CSV `file` as dictionaries."""
    with Path(file).open(newline="", encoding="utf-8-sig") as stream:
        return list(csv.DictReader(stream))


def write_rows(file, rows):
    """Write the dictionaries `rows` to the CSV `file`, and return `file`."""
    with Path(file).open("w", newline="", encoding="utf-8") as stream:
        writer = csv.DictWriter(stream, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return file
