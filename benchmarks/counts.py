"""Compare corrected and uncorrected species counts, for symmetric and biased simulated errors.

python -m benchmarks.counts
"""

import numpy as np

from camtrap_al.statistics.counts import correct_counts
from camtrap_al.statistics.metrics import compare_predictions

SURVEY_COUNT = 200
ACCURACY = 0.8
HOLDOUT_SIZE = 200
# Each species' share of the bursts, and the number of single-frame bursts.
SCENARIOS = {
    "1,000 photos, 6 even species": (np.full(6, 1 / 6), 1000),
    "20,000 photos, 8 uneven species": (
        0.65 ** np.arange(8) / (0.65 ** np.arange(8)).sum(),
        20_000,
    ),
}
# The model's bias towards some species, as the sigma of a log-normal factor.
BIAS_LEVELS = {"cancel exactly": 0, "lean a little": 0.5, "lean much": 1.5}


def sample_confusion_matrix(
    shares: np.ndarray, bias: float, rng: np.random.Generator
) -> np.ndarray:
    """Return the probabilities [C, C] that species i is predicted as j."""
    pairs = np.triu(rng.gamma(0.3, size=(len(shares), len(shares))), 1)
    flows = (pairs + pairs.T) * np.sqrt(np.outer(shares, shares))
    flows *= np.exp(bias * rng.normal(size=len(shares)))
    error_rates = flows * (1 - ACCURACY) / flows.sum() / shares[:, None]
    error_rates /= max(error_rates.sum(axis=1).max(), 1)
    return np.asarray(error_rates + np.diag(1 - error_rates.sum(axis=1)))


def compute_count_errors(
    shares: np.ndarray, photo_count: int, bias: float, rng: np.random.Generator
) -> list[float]:
    """Return the mean absolute error per species of the uncorrected and the corrected counts."""
    truth = rng.choice(len(shares), photo_count, p=shares)
    bounds = sample_confusion_matrix(shares, bias, rng).cumsum(axis=1)[truth, :-1]
    predicted = (rng.random((photo_count, 1)) > bounds).sum(axis=1)
    true_counts, raw = (
        np.bincount(classes[HOLDOUT_SIZE:], minlength=len(shares)) for classes in (truth, predicted)
    )
    outcomes = compare_predictions(
        truth[:HOLDOUT_SIZE], np.eye(len(shares))[predicted[:HOLDOUT_SIZE]]
    )
    corrected = correct_counts(raw, outcomes, np.ones(HOLDOUT_SIZE), np.arange(HOLDOUT_SIZE))
    return [float(np.abs(counts - true_counts).mean()) for counts in (raw, corrected)]


def main() -> None:
    """Print the table of errors for each scenario and bias level."""
    rng = np.random.default_rng(100)
    print("| Survey | The model's errors | Uncorrected | Corrected |\n|---|---|---|---|")
    for survey, (shares, photo_count) in SCENARIOS.items():
        for kind, bias in BIAS_LEVELS.items():
            raw, corrected = np.mean(
                [compute_count_errors(shares, photo_count, bias, rng) for _ in range(SURVEY_COUNT)],
                axis=0,
            )
            print(f"| {survey} | {kind} | {raw:.1f} | {corrected:.1f} |")


if __name__ == "__main__":
    main()
