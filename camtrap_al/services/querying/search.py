"""Search for a species or for similar photos, and decide when to advise stopping."""

import os
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from operator import itemgetter
from pathlib import Path

import numpy as np

from camtrap_al.domain.annotation import EMPTY, UNKNOWN
from camtrap_al.domain.errors import UserError
from camtrap_al.learning.policies.base import QueryResult, select_top_scoring
from camtrap_al.media.digests import compute_file_digest
from camtrap_al.media.paths import UnknownPathError, UnresolvedPathError
from camtrap_al.services.ingestion.grouping import TOTALS
from camtrap_al.services.media_root import create_path_resolver
from camtrap_al.services.prediction.snapshot import Snapshot
from camtrap_al.storage.project import Project
from camtrap_al.storage.state import StateKey

# A model that knows fewer other animals gives any unfamiliar animal a high probability.
MIN_OTHER_SPECIES = 2

MISSES_TO_STOP = 40
# After this many consecutive misses in the pool, the search selects its deferred photos.
MISSES_TO_SELECT_DEFERRED = 20


def find_example(project: Project, text: str) -> tuple[int | None, str | None]:
    """Return (media ID, None) if the path `text` is a photo of `project`, or else (None, file).

    Raise UserError if it is neither such a photo nor an existing file.
    """
    file = Path(text)
    if not os.path.isfile(text):  # noqa: PTH113 (accepts a path of any length)
        try:
            return create_path_resolver(project).resolve_path(text)[0], None
        except UnknownPathError:
            raise UserError(
                f"'{text[:300]}' is not a photo of this project, and there is no such file. "
                "Check its spelling and its folder."
            ) from None
    root = project.media_root
    if file.absolute().is_relative_to(root) or file.resolve().is_relative_to(root):
        with suppress(UnresolvedPathError):
            return create_path_resolver(project).resolve_path(text)[0], None
    # A copy of one of the project's photos is that photo, held out or not.
    copies = project.media.find_media_by_digests({compute_file_digest(file) or b""})
    return next(((media_id, None) for _, media_id in copies), (None, str(file.resolve())))


def has_reliable_probabilities(model_species: Collection[str], species: str) -> bool:
    """Return whether a model of `model_species` can estimate the probability of `species`."""
    return len(set(model_species) - {species, EMPTY}) >= MIN_OTHER_SPECIES


def get_predicted_mask(snapshot: Snapshot, species: str) -> np.ndarray:
    """Return a mask of the catalog rows of `snapshot` whose predicted class is `species`."""
    if not snapshot.has_model or species not in snapshot.predictions.species:
        return np.zeros(len(snapshot.catalog), bool)
    predictions = snapshot.predictions
    return np.asarray(predictions.classes == predictions.species.index(species))


def select_search_results(
    snapshot: Snapshot, species: str, size: int, is_available: np.ndarray
) -> QueryResult:
    """Return up to `size` unlabelled rows of the mask `is_available`, ranked for `species`.

    Rows predicted as `species` come first, one per burst, and then the most similar other rows.
    Each score is the model's probability of `species`. Held-out photos are included, and
    `evaluate` counts one only once the random order reaches it.
    """
    from camtrap_al.learning.search import compute_species_similarity, query_species

    learner = snapshot.require_model()
    if species not in learner.species:
        raise UserError(
            f"Only held-out photos are labelled '{species}', and the model never learns from "
            "those. Label another photo of it first."
        )
    is_available = is_available & ~snapshot.labelled
    is_predicted = is_available & get_predicted_mask(snapshot, species)
    rows = np.flatnonzero(is_predicted)
    # With few classes the confidence hardly varies, and with one it is 1 for every row.
    scores = np.log(snapshot.predictions.confidences[rows])
    scores += compute_species_similarity(learner, rows, species)
    selected = rows[select_top_scoring(scores, snapshot.catalog.bursts[rows], size).indices]
    remaining_size = size - len(selected)
    if remaining_size and len(
        rows := learner.find_candidates(remaining_size, ~is_available | is_predicted)
    ):
        rows = learner.subsample_pool(rows, species=species)
        similar = query_species(learner.build_query_context(rows), remaining_size, species)
        selected = np.append(selected, rows[similar.indices])
    return QueryResult(
        selected, snapshot.predict_proba(selected)[:, learner.species.index(species)]
    )


@dataclass(frozen=True)
class SearchState:
    """The stored state of the search for one species."""

    media_count: int = 0  # of embedded photos, when the search last selected a batch
    last_stale_batch: int = 0  # misses up to this batch number were ranked among fewer photos
    deferred_ids: frozenset[int] = frozenset()
    asks_deferred: bool = False  # has reached `MISSES_TO_SELECT_DEFERRED`; not reset by a hit


SEARCH_STATES: StateKey[dict[str, SearchState]] = StateKey("searches", dict[str, SearchState], {})


@dataclass(frozen=True)
class SearchProgress:
    """The hit and miss counts of the search for `species`."""

    species: str
    answer_count: int
    hit_count: int
    consecutive_miss_count: int
    # The next two are counted only after `MISSES_TO_STOP` consecutive misses.
    candidate_count: int = 0  # unlabelled photos that are deferred or predicted as the species
    unembedded_count: int = 0

    @property
    def may_stop(self) -> bool:
        """Whether enough consecutive misses have occurred and no candidate remains."""
        is_blocked = self.candidate_count or self.unembedded_count
        return self.consecutive_miss_count >= MISSES_TO_STOP and not is_blocked

    @property
    def message(self) -> str:
        """The description of the progress for the user."""
        if not self.answer_count:
            return f"The photos likeliest to show {self.species} come first."
        summary = (
            f"Found {self.species} in {self.hit_count:,} of {self.answer_count:,} photos so far."
        )
        if self.consecutive_miss_count < MISSES_TO_STOP:
            return summary
        summary = f"{summary} The last {self.consecutive_miss_count:,} held none"
        if self.may_stop:
            return f"{summary} and no likely photo is left, so you may stop. A few may be unfound."
        if self.unembedded_count:
            return f"{summary}, but photos are still to be embedded ({self.unembedded_count:,})."
        return (
            f"{summary}, but likely photos have no label yet ({self.candidate_count:,}). "
            "Continue the search, and collect any sheets that others have."
        )


class SpeciesSearch:
    """The stored history of the search for `species`, by all labellers."""

    def __init__(self, project: Project, species: str) -> None:
        self._project, self._species = project, species
        self._results = project.batches.get_search_results(species)
        self._labels = project.labels.get_current_labels(
            {media_id for _, media_id in self._results}
        )

    def get_progress(self) -> SearchProgress:
        """Return the label, hit and consecutive-miss counts.

        The model is needed only once the miss count reaches `MISSES_TO_STOP`.
        """
        hit_count = sum(self._species in label.species for label in self._labels.values())
        miss_count = self._count_consecutive_misses(self._labels)
        counts = self._species, len(self._labels), hit_count, miss_count
        if miss_count < MISSES_TO_STOP:
            return SearchProgress(*counts)
        if unembedded_count := self._project.inventory.count_pending_media():
            return SearchProgress(*counts, unembedded_count=unembedded_count)
        snapshot = Snapshot(self._project)
        is_candidate = self._get_deferred_mask(snapshot)
        is_candidate |= get_predicted_mask(snapshot, self._species)
        return SearchProgress(*counts, int((is_candidate & ~snapshot.labelled).sum()))

    def get_due_rows(self, snapshot: Snapshot, avoided_ids: Collection[int]) -> np.ndarray:
        """Return the catalog rows to select now, because they would block the advice to stop.

        They are the deferred photos, and those of `avoided_ids` that are predicted as the species.
        """
        if not self._selects_deferred_media(snapshot):
            return np.empty(0, int)
        is_avoided = snapshot.catalog.get_membership_mask(avoided_ids)
        is_due = get_predicted_mask(snapshot, self._species) & is_avoided
        return np.flatnonzero((is_due & ~snapshot.labelled) | self._get_deferred_mask(snapshot))

    def record_selection(self, snapshot: Snapshot, size: int, excluded: Collection[int]) -> None:
        """Store which of the `excluded` media IDs a batch of `size` rows would have had."""
        miss_count = self._count_pool_misses(snapshot)
        deferred_ids = set(self._state.deferred_ids if miss_count else ())
        if excluded and miss_count < MISSES_TO_SELECT_DEFERRED:
            depth = max(size, MISSES_TO_SELECT_DEFERRED)
            all_rows = np.ones(len(snapshot.catalog), bool)
            rows = select_search_results(snapshot, self._species, depth, all_rows).indices
            deferred_ids |= set(snapshot.catalog.ids[rows].tolist()).intersection(excluded)
        state = replace(
            self._state,
            deferred_ids=frozenset(deferred_ids),
            asks_deferred=self._selects_deferred_media(snapshot),
        )
        with self._project.write_transaction():
            states = self._project.state[SEARCH_STATES]
            self._project.state[SEARCH_STATES] = states | {self._species: state}

    @cached_property
    def _state(self) -> SearchState:
        """The stored state, or a new one if the number of embedded photos has changed."""
        totals = self._project.state[TOTALS]
        media_count = totals.images if totals else 0
        state = self._project.state[SEARCH_STATES].get(self._species)
        if state and state.media_count == media_count:
            return state
        return SearchState(media_count, max((batch for batch, _ in self._results), default=0))

    def _selects_deferred_media(self, snapshot: Snapshot) -> bool:
        return (
            self._state.asks_deferred
            or self._count_pool_misses(snapshot) >= MISSES_TO_SELECT_DEFERRED
        )

    def _count_pool_misses(self, snapshot: Snapshot) -> int:
        """Return the consecutive misses in the pool: held-out labels must not affect selection."""
        return self._count_consecutive_misses({label.media_id for label in snapshot.labels})

    def _count_consecutive_misses(self, counted_ids: Collection[int]) -> int:
        """Return the number of misses since the last hit, among the labels of `counted_ids`."""
        missed_ids = set()
        for batch, media_id in reversed(self._results):
            if batch <= self._state.last_stale_batch:
                break
            if media_id in counted_ids and (label := self._labels.get(media_id)):
                if self._species in label.species:
                    break
                if UNKNOWN not in label.species:
                    missed_ids.add(media_id)
        return len(missed_ids)

    def _get_deferred_mask(self, snapshot: Snapshot) -> np.ndarray:
        """Return a catalog mask of the skipped photos whose burst still has no label."""
        deferred_ids = set(self._state.deferred_ids)
        for _, results in groupby(self._results, itemgetter(0)):
            media_ids = [media_id for _, media_id in results]
            while media_ids and media_ids[-1] not in self._labels:
                media_ids.pop()  # rows after the last label were not skipped
            deferred_ids.update(media_ids)
        bursts = snapshot.catalog.bursts
        is_deferred = snapshot.catalog.get_membership_mask(deferred_ids)
        return is_deferred & ~np.isin(bursts, bursts[snapshot.labelled])
