"""Detection histories, sun time, activity, rarefaction and rate intervals."""

from datetime import UTC, date, datetime
from itertools import combinations

import astral.sun
import numpy as np
import pytest
from scipy import stats

from camtrap_al.domain.annotation import Source
from camtrap_al.domain.deployment import Deployment, expand_to_whole_days
from camtrap_al.statistics.ecology.accumulation import compute_rarefaction
from camtrap_al.statistics.ecology.activity import (
    ActivityDensity,
    compute_overlap,
    compute_sun_time,
)
from camtrap_al.statistics.ecology.events import EventCounts
from camtrap_al.statistics.ecology.rates import estimate_event_rates
from tests.formats.survey_records import make_media_record, run_export
from tests.projects import read_rows

MINUTES_PER_DAY = 1440


def test_occasion_with_unlabelled_media_is_not_an_absence(tmp_path):
    deployments = [
        Deployment("A", "A", *expand_to_whole_days(date(2024, 6, 20), date(2024, 6, 30)))
    ]
    records = [
        make_media_record("A/1.jpg", "fox"),
        make_media_record("A/2.jpg", minutes=1, burst=2),
        make_media_record(
            "A/3.jpg", "hare", minutes=2 * MINUTES_PER_DAY, burst=3, source=Source.ACCEPTED
        ),
        make_media_record("A/4.jpg", minutes=4 * MINUTES_PER_DAY, burst=4),
        make_media_record(
            "A/5.jpg", "fox", minutes=6 * MINUTES_PER_DAY, burst=5, source=Source.MODEL
        ),
        make_media_record(
            "A/6.jpg", "hare", minutes=8 * MINUTES_PER_DAY, burst=6, source=Source.MODEL
        ),
    ]
    output_path, summary = run_export(
        tmp_path, "detection-history", records, deployments, species=("fox",), occasion_days=2
    )
    assert [[*row.values()] for row in read_rows(output_path)] == [
        ["A", "1", "0", "NA", "1", "0", "NA"]
    ]
    assert summary.notes[-2:] == [
        "Absences that rest on the model's guesses: 1.",
        "Detections that rest on the model's guesses alone: 1.",
    ]
    output_path, _ = run_export(tmp_path, "camera-operation", records, deployments, occasion_days=2)
    assert [*read_rows(output_path)[0].values()] == ["A", "2", "2", "2", "2", "2", "1"]


@pytest.mark.parametrize(
    ("label", "burst", "expected"),
    [
        (["fox"], 1, ["1", "0"]),
        (["fox"], 2, ["NA", "NA"]),
        ([], 2, ["NA", "NA"]),
        (["hare"], 2, ["0", "0"]),
    ],
)
def test_undated_clip_causes_no_false_absence(tmp_path, label, burst, expected):
    deployments = [
        Deployment("A", "A", *expand_to_whole_days(date(2024, 6, 20), date(2024, 6, 21)))
    ]
    records = [
        make_media_record("A/1.jpg", "empty"),
        make_media_record("A/2.avi", *label, burst=burst, minutes=None),
    ]
    output_path, _ = run_export(
        tmp_path, "detection-history", records, deployments, species=("fox",), occasion_days=1
    )
    assert [*read_rows(output_path)[0].values()] == ["A", *expected]


@pytest.mark.parametrize("coordinates", [(51.2, 5.3), (-33.9, 151.2), (9.2, -79.8), (62.0, -149.9)])
@pytest.mark.parametrize("day", [date(2013, 2, 11), date(2024, 6, 21), date(2031, 11, 3)])
def test_sun_time_is_six_at_sunrise_and_eighteen_at_sunset(coordinates, day):
    observer = astral.Observer(*coordinates)
    times = [
        get_time(observer, day)
        for get_time in (astral.sun.sunrise, astral.sun.noon, astral.sun.sunset)
    ]
    utc = np.array([time.astimezone(UTC).replace(tzinfo=None) for time in times], "datetime64[s]")
    assert compute_sun_time(utc, *coordinates) == pytest.approx([6, 12, 18], abs=0.06)


def test_sun_time_is_nan_during_polar_day():
    assert np.isnan(
        compute_sun_time(np.array([datetime(2024, 6, 21)], "datetime64[s]"), 78.2, 15.6)
    ).all()


def test_overlap_is_defined_for_point_mass_and_uniform_activity():
    point_mass, uniform = ActivityDensity(np.full(12, 23.999)), ActivityDensity(np.arange(96) / 4)
    assert compute_overlap(point_mass, point_mass) == pytest.approx(1)
    assert compute_overlap(point_mass, uniform) < 0.1


def test_rarefaction_is_the_mean_over_every_sample():
    units = [{"a", "b"}, {"a"}, set(), {"a", "c"}, {"b"}]
    means = [
        np.mean([len(set().union(*sample)) for sample in combinations(units, size)])
        for size in range(6)
    ]
    assert compute_rarefaction(np.array([3, 2, 1]), 5, np.arange(6)) == pytest.approx(means)


def make_event_counts(events, **overrides):
    """Return the `EventCounts` of `events`, with zero in every field that `overrides` omits."""
    events = np.array(events, float)
    defaults = dict.fromkeys(("accepted", "predicted", "max_errors"), 0 * events)
    defaults |= dict.fromkeys(("max_other_errors", "unlabelled_bursts"), 0 * events[:, 0])
    return EventCounts(
        events, **defaults | {name: np.array(values, float) for name, values in overrides.items()}
    )


def test_human_labels_yield_the_exact_poisson_interval():
    rates, _ = estimate_event_rates(make_event_counts([[7, 0]]), np.array([50.0]))
    assert rates.value.tolist() == [[14, 0]]
    assert rates.low[0] == pytest.approx([stats.chi2.ppf(0.025, 14), 0])
    assert rates.high[0] == pytest.approx(stats.chi2.ppf(0.975, [16, 2]))


@pytest.mark.parametrize(
    ("overrides", "min_events", "max_events"),
    [
        ({"accepted": [[20]], "max_errors": [[4]]}, 16, 20),
        ({"max_other_errors": [5]}, 20, 25),
        ({"predicted": [[6]], "unlabelled_bursts": [9]}, 14, 23),
    ],
)
def test_label_uncertainty_widens_interval(overrides, min_events, max_events):
    _, rates = estimate_event_rates(make_event_counts([[20]], **overrides), np.array([200.0]))
    assert 4 * rates.low == pytest.approx(stats.chi2.ppf(0.025, 2 * min_events))
    assert 4 * rates.high == pytest.approx(stats.chi2.ppf(0.975, 2 * max_events + 2))


def test_overall_interval_covers_mean_of_overdispersed_sites():
    rng = np.random.default_rng(0)
    nights = rng.uniform(30, 90, 15)
    events = rng.poisson(rng.gamma(1, 0.2, (15, 2000)) * nights[:, None])
    _, rates = estimate_event_rates(make_event_counts(events), nights)
    assert 0.93 < np.mean((rates.low <= 20) & (rates.high >= 20)) < 0.99


def test_two_sites_use_the_poisson_interval_of_their_total():
    _, rates = estimate_event_rates(make_event_counts([[48], [8]]), np.array([50.0, 50.0]))
    assert 2 * rates.low == pytest.approx(stats.chi2.ppf(0.025, 2 * 56))
    assert 2 * rates.high == pytest.approx(stats.chi2.ppf(0.975, 2 * 57))
