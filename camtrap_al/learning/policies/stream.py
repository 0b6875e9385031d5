"""Stream-based selection: accept or skip each newly added row in order."""

import numpy as np

from camtrap_al.learning.policies.base import QueryContext, QueryResult
from camtrap_al.learning.policies.vig import VendiGain, query_vig
from camtrap_al.learning.threads import limit_blas_threads

THRESHOLD_BATCH_SIZE = 20
WINDOW_SIZE = 32
MIN_THRESHOLD = 1e-4  # a lower gain changes less than about one prediction in ten thousand


@limit_blas_threads
def query_stream(context: QueryContext, size: int, new_rows: np.ndarray) -> QueryResult:
    """Return up to `size` of the pool indices `new_rows`, in order, whose gain exceeds a threshold.

    The threshold is the median gain of a `vig` batch from the whole pool. Each selected row lowers
    the gain of similar later rows, and excludes the rest of its burst.
    """
    if not len(new_rows):
        return QueryResult(np.empty(0, int), np.empty(0))
    threshold = max(
        float(np.median(query_vig(context, THRESHOLD_BATCH_SIZE).scores)), MIN_THRESHOLD
    )
    gains = VendiGain(context)
    selected: dict[int, float] = {}
    while len(new_rows) and len(selected) < size:
        scores = gains.compute_gains(new_rows[:WINDOW_SIZE])
        first_index = int((scores > threshold).argmax())
        if scores[first_index] <= threshold:
            new_rows = new_rows[WINDOW_SIZE:]
            continue
        row, remaining = int(new_rows[first_index]), new_rows[first_index + 1 :]
        selected[row] = scores[first_index]
        gains.condition_on(row)
        new_rows = remaining[context.bursts[remaining] != context.bursts[row]]
    return QueryResult(
        np.array(list(selected), dtype=int), np.array(list(selected.values()), dtype=float)
    )
