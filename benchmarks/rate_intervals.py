"""Measure the coverage of the report's 95% intervals on event rates.

python -m benchmarks.rate_intervals [--projects DIRECTORY]

Visits are simulated at known rates. Each of their bursts is a real one, with the prediction of a
model that was not trained on its group. Predictions are audited as the planner would, and the
remaining bursts get their true labels.
"""

from collections import defaultdict
from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np
import typer

from benchmarks.datasets import CACHE_DIRECTORY
from benchmarks.finishing import ProjectsDirectoryOption, ensure_embedded_project
from benchmarks.large_survey import SurveyPredictions, compute_out_of_fold_predictions
from camtrap_al.domain.annotation import EMPTY, Observation, Scope, Source
from camtrap_al.domain.deployment import Deployment, DeploymentIndex
from camtrap_al.domain.media import MediaRecord
from camtrap_al.formats.analysis.events import collect_events, count_events
from camtrap_al.formats.common.export_options import ExportOptions
from camtrap_al.statistics.acceptance.certificates import AuditSample, Certificate, certify_strata
from camtrap_al.statistics.acceptance.sample_plan import plan_sampling, select_initial_samples
from camtrap_al.statistics.acceptance.strata import build_strata, compute_audit_alpha
from camtrap_al.statistics.ecology.rates import PER_NIGHTS, Rates, estimate_event_rates
from camtrap_al.statistics.finishing.costs import DEFAULT_COSTS

SITES = [f"site {number:02}" for number in range(30)]
NIGHTS = 120
VISITS_PER_NIGHT = 2.0  # total over all species, at an average site
EMPTY_BURSTS_PER_NIGHT = 5.0
BURST_FRACTION_PER_SITE = 1 / 3  # of the real bursts, so that the model's errors cluster by site
START = datetime(2024, 1, 1)
DEPLOYMENTS = DeploymentIndex(
    Deployment(site, site, START, START + timedelta(NIGHTS + 1)) for site in SITES
)


def simulate_bursts(truth: np.ndarray, rates: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the site, second and real burst index of each simulated burst, shape [3, bursts].

    `truth` has the class of each real burst, and `rates`, shape [sites, classes], the visits per
    night. A visit produces one or more bursts.
    """
    bursts = []
    for (site, label), rate in np.ndenumerate(rates):
        rows = np.flatnonzero(truth == label)
        site_rows = rng.choice(rows, int(len(rows) * BURST_FRACTION_PER_SITE) + 1)
        starts = rng.uniform(0, NIGHTS * 86_400, rng.poisson(rate * NIGHTS))
        seconds = np.repeat(starts, rng.geometric(0.7, len(starts)))
        seconds += rng.uniform(0, 120, len(seconds))
        bursts.append([np.full(len(seconds), site), seconds, rng.choice(site_rows, len(seconds))])
    return np.concatenate(bursts, axis=1).astype(int)


def run_audit(
    predicted: np.ndarray,
    uncertainties: np.ndarray,
    is_wrong: np.ndarray,
    precision: float,
    keys: np.ndarray,
) -> dict[int, Certificate]:
    """Audit `predicted` until the sample plan is empty, and return the certificates by class."""
    is_audited = np.zeros(len(is_wrong), bool)
    strata = build_strata(
        predicted,
        1 - uncertainties,
        keys,
        is_audited,
        precision,
        compute_audit_alpha(0),
        DEFAULT_COSTS.break_even_tile_count,
    )
    while True:
        sample = AuditSample(is_audited, is_audited, is_audited & is_wrong)
        certificates = certify_strata(strata, sample, precision)
        steps = plan_sampling(
            strata, sample, certificates, precision, DEFAULT_COSTS.break_even_tile_count
        )
        if not steps:
            return certificates
        is_audited[
            select_initial_samples(steps, np.bincount(predicted, is_audited).astype(int))
        ] = True


def run_campaign(source: SurveyPredictions, precision: float, seed: int) -> dict[str, float]:
    """Simulate a survey from `source`, audit it at `precision`, and return the metrics by name."""
    rng, names = np.random.default_rng(seed), source.names.tolist()
    predictions, _ = source.predict_bursts()
    truth = np.where(source.truth == source.empty_index, -1, source.truth).max(axis=1)
    truth[truth < 0] = source.empty_index
    animals = [class_index for class_index in np.unique(truth) if class_index != source.empty_index]
    abundance = np.bincount(truth, minlength=len(names)) / np.isin(truth, animals).sum()
    rates = VISITS_PER_NIGHT * abundance * rng.gamma(1, 1, (len(SITES), len(names)))
    rates[:, source.empty_index] = EMPTY_BURSTS_PER_NIGHT
    rates = rates * np.isin(range(len(names)), truth)
    sites, seconds, rows = simulate_bursts(truth, rates, rng)
    true_classes, predicted = truth[rows], predictions.classes[rows]
    keys = rng.random(len(rows))
    certificates = run_audit(
        predicted, predictions.uncertainties[rows], true_classes != predicted, precision, keys
    )
    accepted = np.zeros(len(rows), bool)
    for certificate in certificates.values():
        accepted[certificate.accepted] = True
    bounds = {
        names[class_index]: certificate.max_error_count / len(certificate.accepted)
        for class_index, certificate in certificates.items()
    }

    def count_simulated_events(accepted: np.ndarray):
        labels = [(Observation(name),) for name in names]
        bursts = zip(
            sites,
            seconds.tolist(),
            np.where(accepted, predicted, true_classes),
            accepted,
            strict=True,
        )
        records = (
            MediaRecord(
                "", SITES[site], burst, START + timedelta(seconds=second), 1, 1, labels[label],
                Source.ACCEPTED if is_accepted else Source.HUMAN, scope=Scope.BURST,
            )
            for burst, (site, second, label, is_accepted) in enumerate(bursts, 1)
            if is_accepted or label != source.empty_index  # a human `empty` label affects no count
        )  # fmt: skip
        log = collect_events(records, DEPLOYMENTS, ExportOptions())
        return count_events(log, SITES, [names[class_index] for class_index in animals], bounds)

    nights, counts = np.full(len(SITES), float(NIGHTS)), count_simulated_events(accepted)
    by_site, overall = estimate_event_rates(counts, nights)
    uncorrected, _ = estimate_event_rates(
        replace(counts, max_errors=0 * counts.max_errors, max_other_errors=0 * nights), nights
    )
    manual, overall_manual = estimate_event_rates(
        count_simulated_events(np.zeros_like(accepted)), nights
    )

    def compute_event_rate(visits: np.ndarray) -> np.ndarray:
        """Return the rate of events for `visits` per night, given a 30-minute dead time."""
        return PER_NIGHTS * visits / (1 + visits / 48)

    expected = compute_event_rate(rates[:, animals])
    area_rates = compute_event_rate(
        VISITS_PER_NIGHT * abundance[animals] * rng.gamma(1, 1, (9999, 1))
    )
    return {
        "Bursts accepted": accepted.mean(),
        "Animal bursts accepted": accepted[true_classes != names.index(EMPTY)].mean(),
        "Site, true rate": compute_coverage(by_site, expected),
        "Site, rate by hand": compute_coverage(by_site, manual.value),
        "Site, true rate, ignoring errors": compute_coverage(uncorrected, expected),
        "Survey, true rate of the area": compute_coverage(overall, area_rates.mean(axis=0)),
        "Survey, rate by hand": compute_coverage(overall, overall_manual.value),
        "Width at a site, against by hand": np.median(
            compute_width(by_site) / compute_width(manual)
        ),
        "Width for the survey, against by hand": np.median(
            compute_width(overall) / compute_width(overall_manual)
        ),
    }


def compute_coverage(rates: Rates, truth: np.ndarray) -> np.ndarray:
    """Return, for each species, the fraction of the intervals in `rates` that contain `truth`."""
    return np.atleast_2d((rates.low <= truth) & (truth <= rates.high)).mean(axis=0)


def compute_width(rates: Rates) -> np.ndarray:
    """Return the width of each interval in `rates`."""
    return rates.high - rates.low


def main(
    projects: ProjectsDirectoryOption = CACHE_DIRECTORY / "projects",
    names: list[str] = ["california", "caltech_night"],  # noqa: B006
    first_seed: int = 100,
    campaigns: int = 50,
) -> None:
    """Run `campaigns` simulations on each data set in `names`, and print a Markdown table."""
    table = defaultdict(list)
    for name in names:
        source = compute_out_of_fold_predictions(ensure_embedded_project(projects, name), name)
        if EMPTY not in source.names:
            probabilities = np.pad(source.probabilities, ((0, 0), (0, 0), (0, 1)))
            source = SurveyPredictions(np.append(source.names, EMPTY), probabilities, source.truth)
        for precision in (0.95, 0.8):
            seeds = range(first_seed, first_seed + campaigns)
            runs = [run_campaign(source, precision, seed) for seed in seeds]
            table[""].append(f"`{name}` at {precision}")
            for metric in runs[0]:
                means = np.mean([run[metric] for run in runs], axis=0)
                worst = f" ({means.min():.0%})" if means.ndim else ""
                table[metric].append(f"{means.mean():.1%}{worst}")
    for metric, cells in table.items():
        print(f"| {metric} | {' | '.join(cells)} |")
        if not metric:
            print("|---" * (len(cells) + 1) + "|")


if __name__ == "__main__":
    typer.run(main)
