"""Select unlabelled catalog rows for the queues that rank photos by a score."""

from collections.abc import Collection
from pathlib import Path

import numpy as np

from camtrap_al.domain.errors import UserError
from camtrap_al.domain.request import (
    DisagreementsRequest,
    FindRequest,
    LearnRequest,
    LikeRequest,
    PeopleRequest,
    Queue,
    RemainingRequest,
    Request,
    StreamRequest,
)
from camtrap_al.domain.row_grouping import Grouping
from camtrap_al.learning.policies.base import QueryResult, select_top_scoring
from camtrap_al.services.acceptance.candidates import get_remaining_mask
from camtrap_al.services.prediction.attributes import train_attribute_learners
from camtrap_al.services.prediction.inputs import compute_file_features
from camtrap_al.services.prediction.people import PERSON_SCORE_THRESHOLD, compute_people_scores
from camtrap_al.services.prediction.snapshot import Snapshot
from camtrap_al.services.querying.progress import get_progress
from camtrap_al.services.querying.search import select_search_results

STREAM_WINDOW = 5000
EMPTY_RESULT = QueryResult(np.empty(0, int), np.empty(0))


def select_rows(
    snapshot: Snapshot, request: Request, size: int, excluded_ids: Collection[int]
) -> QueryResult:
    """Return up to `size` catalog rows for the queue of `request`, outside `excluded_ids`."""
    is_available = ~snapshot.catalog.get_membership_mask(excluded_ids)
    match request:
        case LearnRequest():
            return _select_informative(snapshot, request, size, is_available)
        case FindRequest():
            return select_search_results(snapshot, request.species, size, is_available)
        case LikeRequest():
            return _select_similar(snapshot, request, size, is_available)
        case PeopleRequest():
            return _select_people(snapshot, size, is_available)
        case DisagreementsRequest():
            return _select_disagreements(snapshot, size, is_available)
        case RemainingRequest():
            return _select_remaining_media(snapshot, size, is_available)
        case StreamRequest():
            return _select_from_stream(snapshot, request, size, is_available)
    raise ValueError(f"request.queue={request.queue!r} does not select unlabelled rows by score")


def _select_informative(
    snapshot: Snapshot, request: LearnRequest, size: int, is_available: np.ndarray
) -> QueryResult:
    candidates = _get_candidate_rows(snapshot, is_available, size)
    attribute_learners = train_attribute_learners(snapshot, request.attributes)
    return snapshot.learner.query(
        request.policy, size, candidates, request.q, attribute_learners=attribute_learners
    )


def _select_similar(
    snapshot: Snapshot, request: LikeRequest, size: int, is_available: np.ndarray
) -> QueryResult:
    from camtrap_al.learning.search import query_similar

    if request.external_example:
        example = compute_file_features(
            snapshot.project, snapshot.transformer, Path(request.external_example)
        )
    else:
        is_example = snapshot.catalog.ids == request.example_id
        example, is_available = (
            _get_example_features(snapshot, is_example),
            is_available & ~is_example,
        )
    rows = snapshot.learner.subsample_pool(
        _get_candidate_rows(snapshot, is_available, size), example=example
    )
    context = snapshot.learner.build_query_context(rows, request.q)
    return query_similar(context, size, example).map_indices(rows)


def _get_example_features(snapshot: Snapshot, is_example: np.ndarray) -> np.ndarray:
    if not is_example.any():
        raise UserError("That photo could not be read, so it has no look-alikes. Choose another.")
    burst_rows = snapshot.expand_to_bursts(np.flatnonzero(is_example))
    is_evaluated = (snapshot.catalog.held_out & snapshot.labelled)[burst_rows].any()
    if is_evaluated and not get_progress(snapshot.project).finished:
        raise UserError(
            "That photo's burst is held out, and training on similar photos would inflate the "
            "measured accuracy. Choose another photo, or finish the survey first."
        )
    return np.asarray(snapshot.get_features(np.flatnonzero(is_example))[0])


def _select_people(snapshot: Snapshot, size: int, is_available: np.ndarray) -> QueryResult:
    scores = compute_people_scores(snapshot)
    return _select_best_per_burst(
        snapshot, scores, is_available & (scores >= PERSON_SCORE_THRESHOLD), size
    )


def _select_disagreements(snapshot: Snapshot, size: int, is_available: np.ndarray) -> QueryResult:
    if not (snapshot.labels and snapshot.learner.prior):
        raise UserError(
            "Two models are needed to disagree: one trained on your labels, and one from "
            "`init --model` or from species predictions in a --detections file."
        )
    scores = snapshot.learner.score_prior_disagreement()
    return _select_best_per_burst(snapshot, scores, is_available & (scores > 0), size)


def _select_best_per_burst(
    snapshot: Snapshot, scores: np.ndarray, is_eligible: np.ndarray, size: int
) -> QueryResult:
    rows = np.flatnonzero(is_eligible & ~snapshot.labelled)
    rows = rows[Grouping.from_keys(snapshot.catalog.bursts[rows], -scores[rows]).first_members]
    rows = rows[np.argsort(-scores[rows], kind="stable")][:size]
    return QueryResult(rows, scores[rows])


def _select_remaining_media(snapshot: Snapshot, size: int, is_available: np.ndarray) -> QueryResult:
    rows = np.flatnonzero(is_available & get_remaining_mask(snapshot))
    uncertainties = 1 - snapshot.predictions.confidences[rows]
    return select_top_scoring(uncertainties, snapshot.catalog.bursts[rows], size).map_indices(rows)


def _select_from_stream(
    snapshot: Snapshot, request: StreamRequest, size: int, is_available: np.ndarray
) -> QueryResult:
    from camtrap_al.learning.policies.stream import query_stream

    catalog, project = snapshot.catalog, snapshot.project
    if catalog.ingestions.max() == 1:
        raise UserError("There are no new arrivals. Take in new cards with `camtrap-al add` first.")
    snapshot.require_model()
    added_rows = project.media.list_added_ids()
    added_rows = catalog.get_row_indices(added_rows[np.isin(added_rows, catalog.ids)])
    was_queried = (
        catalog.get_membership_mask(project.batches.list_queried_ids(Queue.STREAM))
        & ~catalog.held_out
    )
    queried_positions = np.flatnonzero(was_queried[added_rows])
    added_rows = added_rows[queried_positions.max(initial=-1) + 1 :]
    candidates = _get_candidate_rows(snapshot, is_available, size)
    added_rows = added_rows[np.isin(added_rows, candidates)]
    pool = snapshot.learner.subsample_pool(candidates)
    selected = EMPTY_RESULT
    for start in range(0, len(added_rows), STREAM_WINDOW):
        window = added_rows[start : start + STREAM_WINDOW]
        rows = np.union1d(pool, window)
        remaining_size = size - len(selected.indices)
        window_result = query_stream(
            snapshot.learner.build_query_context(rows, request.q),
            remaining_size,
            np.searchsorted(rows, window),
        )
        selected = QueryResult(
            *map(np.concatenate, zip(selected, window_result.map_indices(rows), strict=True))
        )
        if len(selected.indices) == size:
            break
    return selected


def _get_candidate_rows(snapshot: Snapshot, is_available: np.ndarray, size: int) -> np.ndarray:
    is_excluded = snapshot.labelled | ~is_available
    return snapshot.learner.find_candidates(size, is_excluded, snapshot.catalog.held_out)
