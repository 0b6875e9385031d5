"""Finish a survey of 300,000 photos, 70% empty, resampled from a real set's predictions.

python -m benchmarks.large_survey [--projects DIRECTORY]

A model would memorise copies of real features, so each photo's features are instead its out-of-fold
probabilities, with folds by day or camera. The model still corrects some recurring errors, so the
audits are also run on fixed predictions.
"""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from shutil import copytree
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import typer

from benchmarks.datasets import CACHE_DIRECTORY, DATA_DIRECTORY
from benchmarks.finishing import (
    FinishingRun,
    ProjectsDirectoryOption,
    ensure_embedded_project,
    finish_survey,
)
from camtrap_al.domain.annotation import EMPTY
from camtrap_al.domain.detection import Detection
from camtrap_al.domain.prediction import BurstPredictions
from camtrap_al.learning.learner import build_training_labels
from camtrap_al.services.prediction.snapshot import Snapshot
from camtrap_al.statistics.acceptance.certificates import AuditSample, certify_strata
from camtrap_al.statistics.acceptance.sample_plan import plan_sampling, select_initial_samples
from camtrap_al.statistics.acceptance.strata import build_strata, compute_audit_alpha
from camtrap_al.statistics.finishing.burst_predictions import (
    get_manual_review_mask,
    get_rare_class_mask,
    predict_bursts,
)
from camtrap_al.statistics.finishing.costs import DEFAULT_COSTS
from camtrap_al.storage.project import Project
from tests.conftest import CliRunner
from tests.projects import BOX, FRAMES_PER_BURST, create_synthetic_survey, read_rows

EMPTY_SHARE = 0.7
PRECISION = 0.95
MAX_RARE_SHARE = 0.01  # of the photos, by the publishers' labels
FOLD_COUNT = 5
REPEAT_COUNT = 3
CAMERA_COUNT = 100
EMBEDDING_DIMENSION = 48
JITTER = 0.02


@dataclass(frozen=True)
class SurveyPredictions:
    """The probabilities and ground truth of B bursts of `FRAMES_PER_BURST` frames."""

    names: np.ndarray  # [C]
    probabilities: np.ndarray  # [B, FRAMES_PER_BURST, C]
    truth: np.ndarray  # [B, FRAMES_PER_BURST], indices into `names`

    @property
    def empty_index(self) -> int:
        """The index of the empty class in `names`."""
        return self.names.tolist().index(EMPTY)

    def resample_bursts(self, burst_count: int, rng: np.random.Generator) -> SurveyPredictions:
        """Return `burst_count` bursts drawn with replacement, `EMPTY_SHARE` of them empty."""
        is_empty = (self.truth == self.empty_index).all(axis=1)
        weights = np.where(
            is_empty, EMPTY_SHARE / is_empty.sum(), (1 - EMPTY_SHARE) / (~is_empty).sum()
        )
        indices = rng.choice(len(weights), burst_count, p=weights)
        return SurveyPredictions(self.names, self.probabilities[indices], self.truth[indices])

    def predict_bursts(self) -> tuple[BurstPredictions, np.ndarray]:
        """Return the prediction of each burst, and the mask [B] of the incorrect ones."""
        rows = np.arange(self.truth.size)
        chunk = rows, self.probabilities.reshape(len(rows), -1), np.ones(len(rows))
        predictions = predict_bursts([chunk], rows // FRAMES_PER_BURST, self.empty_index)
        has_predicted_class = self.truth == predictions.classes[:, None]
        return predictions, ~(
            has_predicted_class.any(axis=1)
            & (has_predicted_class | (self.truth == self.empty_index)).all(axis=1)
        )


def compute_out_of_fold_predictions(directory: Path, name: str) -> SurveyPredictions:
    """Return `REPEAT_COUNT` grouped cross-validations of every burst of dataset `name`."""
    table = {row["path"]: row for row in read_rows(DATA_DIRECTORY / name / "truth.csv")}
    with (
        TemporaryDirectory() as temporary_directory,
        Project(copytree(directory, Path(temporary_directory) / name)) as project,
    ):
        snapshot = Snapshot(project)
        rows = [table[path] for _, path in sorted(project.media.iter_paths(snapshot.catalog.ids))]
        learner, bursts = snapshot.learner, snapshot.catalog.bursts
        names, truth = np.unique([row["label"] for row in rows], return_inverse=True)
        _, first_rows, bursts = np.unique(bursts, return_index=True, return_inverse=True)
        groups = np.unique([row["group"] for row in rows], return_inverse=True)[1][first_rows][
            bursts
        ]
        rng, burst_samples = np.random.default_rng(0), []
        for _ in range(REPEAT_COUNT):
            folds = rng.permutation(groups.max() + 1)[groups] % FOLD_COUNT
            probabilities = np.zeros((len(rows), len(names)))
            for fold in range(FOLD_COUNT):
                train_rows, test_rows = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
                model = learner.fit(
                    build_training_labels({row: names[truth[row]] for row in train_rows})
                )
                assert model.classifier
                columns = names.searchsorted(model.classifier.species)
                probabilities[np.ix_(test_rows, columns)] = model.predict_proba(test_rows)
            for burst in range(len(first_rows)):  # simulate a camera that takes three frames
                frames = np.resize(np.flatnonzero(bursts == burst), FRAMES_PER_BURST)
                burst_samples.append((probabilities[frames], truth[frames]))
    return SurveyPredictions(names, *map(np.array, zip(*burst_samples, strict=True)))


def build_project(directory: Path, resampled: SurveyPredictions, seed: int) -> dict[str, str]:
    """Create a project of the `resampled` bursts in `directory`; return each path's true label."""
    photo_count, rng = resampled.truth.size, np.random.default_rng(seed)
    survey = create_synthetic_survey(
        directory,
        CAMERA_COUNT,
        photo_count // CAMERA_COUNT,
        blocks=(EMBEDDING_DIMENSION,),
        seed=seed,
    )
    axes = np.linalg.qr(rng.normal(size=(EMBEDDING_DIMENSION, len(resampled.names)))).Q
    probabilities = resampled.probabilities.reshape(photo_count, -1)
    features = np.sqrt(probabilities) @ axes.T + rng.normal(
        0, JITTER, (photo_count, EMBEDDING_DIMENSION)
    )
    detections = (
        [Detection(0, BOX, 1 - empty_probability)]
        for empty_probability in probabilities[:, resampled.empty_index].tolist()
    )
    with survey.open_project() as project, project.write_transaction():
        project.embeddings.save_frame_embeddings(
            [*zip(range(1, photo_count + 1), features, detections, strict=True)]
        )
    return dict(
        zip(survey.true_labels, resampled.names[resampled.truth.ravel()].tolist(), strict=True)
    )


def format_cells(run: FinishingRun, resampled: SurveyPredictions, seconds: float) -> list[str]:
    """Return the table cells for `run`, which took `seconds` of CPU time."""
    predictions, is_error = resampled.predict_bursts()
    accepted = [row for row in run.exported_rows if row["source"] == "accepted"]
    min_precision = min(
        np.mean([row["truth"] == name for row in accepted if row["label"] == name])
        for name in {row["label"] for row in accepted}
    )
    is_reviewed = np.array(
        [row["source"] == "human" for row in sorted(run.exported_rows, key=_get_burst_id)]
    )
    shares = (
        np.bincount(resampled.truth.ravel(), minlength=len(resampled.names)) / resampled.truth.size
    )
    is_rare_and_correct = (shares < MAX_RARE_SHARE)[predictions.classes] & ~is_error
    return [
        f"{1 - is_error.mean():.1%}",
        f"{run.seconds / 3600:.1f} h",
        f"1/{DEFAULT_COSTS.estimate_seconds(run.burst_count) / run.seconds:.1f}",
        f"{run.seconds / DEFAULT_COSTS.estimate_seconds(0, run.burst_count, is_error.sum()):.0%}",
        *(f"{run.row_counts[purpose]:,}" for purpose in ("train", "check", "confirm")),
        f"{run.correction_count:,}",
        f"{min_precision:.1%}",
        f"{run.accuracy:.1%}",
        f"{is_reviewed[is_rare_and_correct].sum():,} of {is_rare_and_correct.sum():,}",
        f"{seconds / run.sheet_count:.0f} s x {run.sheet_count}",
    ]


def _get_burst_id(row: dict[str, str]) -> int:
    return int(row["burst"])


def iter_fixed_audits(
    resampled: SurveyPredictions, seed: int, audit_count: int
) -> Iterator[tuple[bool, float]]:
    """Yield (guarantee violated, annotation seconds) for in-memory audits of fixed predictions.

    Each of the `audit_count` audits has its own random order.
    """
    predictions, is_error = resampled.predict_bursts()
    counts = np.bincount(
        resampled.probabilities.argmax(axis=2).ravel(), minlength=len(resampled.names)
    )
    is_eligible = ~get_manual_review_mask(
        predictions, get_rare_class_mask(counts, resampled.empty_index)
    )
    review_seconds = DEFAULT_COSTS.estimate_seconds(
        0, (~is_eligible).sum(), is_error[~is_eligible].sum()
    )
    for audit_index in range(audit_count):
        keys = np.random.default_rng([seed, audit_index]).random(is_eligible.sum())
        is_violated, seconds = _run_audit(
            predictions.classes[is_eligible],
            predictions.uncertainties[is_eligible],
            is_error[is_eligible],
            keys,
        )
        yield is_violated, seconds + review_seconds


def _run_audit(
    classes: np.ndarray, uncertainties: np.ndarray, is_error: np.ndarray, keys: np.ndarray
) -> tuple[bool, float]:
    is_sampled, is_violated = np.zeros(len(is_error), bool), False
    min_gain_per_sample = DEFAULT_COSTS.break_even_tile_count
    strata = build_strata(
        classes,
        1 - uncertainties,
        keys,
        is_sampled,
        PRECISION,
        compute_audit_alpha(0),
        min_gain_per_sample,
    )
    while True:
        sample = AuditSample(is_sampled, is_sampled, is_sampled & is_error)
        certificates, needs_tile = certify_strata(strata, sample, PRECISION), ~is_sampled
        for certificate in certificates.values():
            max_errors = min(
                certificate.max_error_count, (1 - PRECISION) * len(certificate.accepted)
            )
            is_violated |= bool(is_error[certificate.accepted].sum() > max_errors)
            needs_tile[certificate.accepted] = False
        if not (
            steps := plan_sampling(strata, sample, certificates, PRECISION, min_gain_per_sample)
        ):
            return is_violated, DEFAULT_COSTS.estimate_seconds(
                is_sampled.sum(), needs_tile.sum(), is_error[needs_tile].sum()
            )
        is_sampled[select_initial_samples(steps, np.bincount(classes, is_sampled).astype(int))] = (
            True
        )


def main(
    projects: ProjectsDirectoryOption = CACHE_DIRECTORY / "projects",
    name: str = "california",
    photos: int = 300_000,
    first_seed: int = 100,
    seeds: int = 1,
    audits: int = 100,
) -> None:
    """Print the table for surveys of `photos` photos resampled from dataset `name`."""
    source = compute_out_of_fold_predictions(ensure_embedded_project(projects, name), name)
    print(
        "| Model right | Time | Of by hand | Of a grid of all | Single answers | Checks | Tiles "
        "| Corrected | Worst class accepted | Bursts right | Rare bursts seen | CPU a sheet |\n"
        + "|---" * 12 + "|"
    )  # fmt: skip
    for seed in range(first_seed, first_seed + seeds):
        resampled = source.resample_bursts(photos // FRAMES_PER_BURST, np.random.default_rng(seed))
        # Every photo is the same placeholder image, so contact sheets are not drawn.
        drawing_patch = patch("camtrap_al.services.querying.contact_sheets.draw_page")
        with TemporaryDirectory() as temporary_directory, drawing_patch:
            truth = build_project(Path(temporary_directory), resampled, seed)
            started = time.process_time()
            run = finish_survey(CliRunner(Path(temporary_directory) / "project"), truth)
        print(
            f"| {' | '.join(format_cells(run, resampled, time.process_time() - started))} |",
            flush=True,
        )
    resampled = source.resample_bursts(
        photos // FRAMES_PER_BURST, np.random.default_rng(first_seed)
    )
    violations, seconds = np.array(list(iter_fixed_audits(resampled, first_seed, audits))).T
    print(
        f"\nWith fixed predictions: {seconds.mean():,.0f} s, at worst {seconds.max():,.0f} s. "
        f"The promise or a class's bound was missed in {violations.sum():.0f} of {audits} audits."
    )


if __name__ == "__main__":
    typer.run(main)
