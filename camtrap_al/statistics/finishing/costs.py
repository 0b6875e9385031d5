"""Model the time that annotation takes, and estimate the workload of finishing a survey."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from camtrap_al.domain.row_grouping import Grouping

PAGE_SIZE = 24  # tiles
# The weight of the default costs, in timed annotations and in timed pages.
PRIOR_ANNOTATION_COUNT = 10
PRIOR_PAGE_COUNT = 2
OUTLIER_FACTOR = 10  # a timing above this multiple of its default cost includes a pause

INITIAL_SINGLE_COUNT = 10
MAX_SINGLES_WITH_ONE_CLASS = 60  # while all labels have the same class
LEARNING_CURVE_EXPONENT = 0.1  # the error rate decays as the label count to this power
MIN_BURSTS_TO_CERTIFY = 3000  # below it, nearly all bursts are confirmed, which trains the model
MIN_LARGE_CLASS_SIZE = 500  # bursts
LABEL_GROWTH_RATE = 0.5  # relative growth of the label count between two trainings
MAX_PAGE_COUNT = 40

# Defaults that apply until there is a model.
DEFAULT_UNCERTAINTY = 0.15
DEFAULT_AUDIT_SAMPLE_COUNT = 1000
DEFAULT_CERTIFIED_SHARE = 0.75


@dataclass(frozen=True)
class AnnotationCosts:
    """The seconds that each kind of annotation takes."""

    single: float = 4.0  # one single task
    tile: float = 0.7  # one prediction confirmed in a grid
    correction: float = 3.0  # in addition, if that prediction is incorrect
    single_by_prediction: dict[str, float] = field(default_factory=dict)

    def estimate_seconds(
        self, singles: float = 0, tiles: float = 0, corrections: float = 0
    ) -> float:
        """Return the duration of the given numbers of `singles`, `tiles` and `corrections`."""
        return singles * self.single + tiles * self.tile + corrections * self.correction

    @property
    def break_even_tile_count(self) -> float:
        """The number of other grid tasks that one audit task must eliminate to offset its cost."""
        return max(self.single / self.tile - 1, 0.2)


DEFAULT_COSTS = AnnotationCosts()


def fit_annotation_costs(timings: Sequence[tuple[float, int, int, str | None]]) -> AnnotationCosts:
    """Return costs fitted to `timings`: (seconds, tile count, corrected count, prediction).

    The tile count of a single task is 0.
    """
    single_durations: dict[str | None, list[float]] = defaultdict(list)
    pages = []
    for seconds, tile_count, corrected_count, prediction in timings:
        expected = DEFAULT_COSTS.estimate_seconds(not tile_count, tile_count, corrected_count)
        if 0 < seconds < OUTLIER_FACTOR * expected:
            if tile_count:
                pages.append((tile_count, corrected_count, seconds))
            else:
                single_durations[prediction].append(seconds)
    single = _compute_smoothed_mean(
        [duration for durations in single_durations.values() for duration in durations],
        DEFAULT_COSTS.single,
    )
    by_prediction = {
        prediction: _compute_smoothed_mean(durations, single)
        for prediction, durations in single_durations.items()
        if prediction
    }
    return AnnotationCosts(single, *_fit_grid_costs(pages), by_prediction)


def _compute_smoothed_mean(seconds: list[float], prior_mean: float) -> float:
    return (sum(seconds) + PRIOR_ANNOTATION_COUNT * prior_mean) / (
        len(seconds) + PRIOR_ANNOTATION_COUNT
    )


def _fit_grid_costs(pages: list[tuple[int, int, float]]) -> tuple[float, float]:
    """Return the least-squares cost of a tile and of a correction, shrunk to the defaults."""
    if not pages:
        return DEFAULT_COSTS.tile, DEFAULT_COSTS.correction
    prior_pages = [
        (PAGE_SIZE, corrected_count, DEFAULT_COSTS.estimate_seconds(0, PAGE_SIZE, corrected_count))
        for corrected_count in (0, PAGE_SIZE // 4)
    ]
    table = np.array(pages + prior_pages * (PRIOR_PAGE_COUNT // 2))
    tile, correction = np.linalg.lstsq(table[:, :2], table[:, 2], rcond=None)[0].tolist()
    return max(tile, DEFAULT_COSTS.tile / OUTLIER_FACTOR), max(
        correction, DEFAULT_COSTS.correction / OUTLIER_FACTOR
    )


@dataclass(frozen=True)
class Workload:
    """The expected numbers of single tasks, audit samples (`checks`), tiles and corrections."""

    singles: float = 0
    checks: float = 0
    tiles: float = 0
    corrections: float = 0

    def estimate_seconds(self, costs: AnnotationCosts) -> float:
        """Return the duration of this workload at `costs`."""
        return costs.estimate_seconds(self.singles + self.checks, self.tiles, self.corrections)

    def subtract_annotations(self, burst_count: int) -> Workload:
        """Return the workload that remains after `burst_count` bursts, taken in field order."""
        singles, checks, tiles = np.diff(
            np.maximum(np.cumsum([0, self.singles, self.checks, self.tiles]) - burst_count, 0)
        ).tolist()
        return Workload(singles, checks, tiles, self.corrections * tiles / max(self.tiles, 1))


def compute_single_task_count(
    label_count: int,
    class_count: int,
    remaining_count: int,
    uncertainty: float,
    costs: AnnotationCosts,
) -> int:
    """Return the number of further single tasks that save more time than they cost.

    `uncertainty` is the mean over the `remaining_count` bursts. The n-th label saves
    remaining_count * uncertainty * LEARNING_CURVE_EXPONENT / n corrections. That applies only if
    most bursts will be accepted automatically: otherwise tiles train the model at a lower cost.
    """
    extra_seconds = costs.single - costs.estimate_seconds(tiles=1, corrections=uncertainty)
    if extra_seconds <= 0:
        return min(
            remaining_count, max(INITIAL_SINGLE_COUNT, round(LABEL_GROWTH_RATE * label_count))
        )
    target_count = INITIAL_SINGLE_COUNT
    if class_count < 2 and label_count >= INITIAL_SINGLE_COUNT:
        target_count = min(label_count + INITIAL_SINGLE_COUNT, MAX_SINGLES_WITH_ONE_CLASS)
    if remaining_count >= MIN_BURSTS_TO_CERTIFY:
        target_count = max(
            target_count,
            round(
                remaining_count
                * uncertainty
                * LEARNING_CURVE_EXPONENT
                * costs.correction
                / extra_seconds
            ),
        )
    return min(remaining_count, max(target_count - label_count, 0))


def compute_confirmation_priorities(
    classes: np.ndarray, uncertainties: np.ndarray, seed: int
) -> np.ndarray:
    """Return a priority in [0, 1) for each burst, given `classes` and `uncertainties` [B].

    A random order needs the fewest corrections: it trains the model on common cases, and does not
    present all difficult bursts while the model is least accurate. In a class that is large enough
    to be certified later, the most uncertain bursts come first.
    """
    priorities = np.random.default_rng(seed).random(len(classes))
    for class_index in np.flatnonzero(np.bincount(classes) >= MIN_LARGE_CLASS_SIZE):
        indices = np.flatnonzero(classes == class_index)
        priorities[indices[np.argsort(uncertainties[indices])]] = np.sort(priorities[indices])
    return priorities


def select_grid_pages(
    classes: np.ndarray, priorities: np.ndarray, label_counts: np.ndarray
) -> np.ndarray:
    """Return the indices of the bursts to confirm before the next training, grouped by class.

    `classes` and `priorities` have shape [B]. Whole pages are selected, because a tile is fast only
    among others of its class, and a page has the priority of its first burst. A class gets at most
    one page or its entry of `label_counts` [C], whichever is larger, so that one systematic error
    is not corrected many times.
    """
    target_count = PAGE_SIZE * min(
        max(round(LABEL_GROWTH_RATE * label_counts.sum() / PAGE_SIZE), 1), MAX_PAGE_COUNT
    )
    ranked = Grouping.from_keys(classes, -priorities)
    rank_in_class = np.arange(len(classes)) - ranked.broadcast(ranked.starts)
    is_allowed = (
        rank_in_class // PAGE_SIZE
        < np.maximum(label_counts // PAGE_SIZE, 1)[classes[ranked.members]]
    )
    members, starts = (
        ranked.members[is_allowed],
        np.flatnonzero(rank_in_class[is_allowed] % PAGE_SIZE == 0),
    )
    pages = Grouping(members, np.diff(starts, append=len(members)))
    order = np.argsort(-priorities[pages.first_members], kind="stable")
    page_count = np.searchsorted(np.cumsum(pages.sizes[order]), target_count) + 1
    selected = pages.select_groups(np.isin(np.arange(len(pages)), order[:page_count])).members
    sizes = np.bincount(classes[selected])
    return selected[np.lexsort((classes[selected], -sizes[classes[selected]]))]


def estimate_corrections(uncertainties: np.ndarray, tile_count: float, label_count: int) -> float:
    """Return the expected corrections among the `tile_count` largest `uncertainties` [B].

    The error rate decays as those tiles are added to the `label_count` training labels.
    """
    error_decay = (max(label_count, 1) / (label_count + 1 + tile_count / 2)) ** (
        2 * LEARNING_CURVE_EXPONENT
    )
    return float(np.sort(uncertainties)[::-1][: round(tile_count)].sum() * error_decay)


def estimate_default_workload(
    burst_count: int, label_count: int, costs: AnnotationCosts
) -> Workload:
    """Return the cheapest workload at `costs` for `burst_count` bursts without predictions."""
    singles = compute_single_task_count(label_count, 2, burst_count, DEFAULT_UNCERTAINTY / 3, costs)
    remaining_count = burst_count - singles
    tiles = (1 - DEFAULT_CERTIFIED_SHARE) * remaining_count
    alternatives = [Workload(singles, 0, remaining_count, DEFAULT_UNCERTAINTY * remaining_count)]
    if remaining_count >= MIN_BURSTS_TO_CERTIFY:
        alternatives.append(
            Workload(singles, DEFAULT_AUDIT_SAMPLE_COUNT, tiles, DEFAULT_UNCERTAINTY * tiles)
        )
    return min(alternatives, key=lambda workload: workload.estimate_seconds(costs))
