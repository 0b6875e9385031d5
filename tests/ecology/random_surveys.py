"""Random surveys with outages and paired cameras, and their comparison with results from R."""

import random
from datetime import datetime, timedelta

import numpy as np

from camtrap_al.domain.deployment import Deployment
from camtrap_al.formats.common.export_options import IntervalFrom, PartialOccasions
from camtrap_al.statistics.ecology.activity import ActivityDensity, compute_overlap
from tests.formats.survey_records import make_media_record, run_export
from tests.projects import read_rows

START = datetime(2024, 4, 1)
# By species: the visit count at each site, and the hours of peak activity.
VISIT_PATTERNS = {"fox": (13, (22, 4)), "deer": (13, (6, 19)), "marten": (3, (1,))}


def generate_survey(seed):
    """Return the deployments and the sorted media records of the survey for `seed`."""
    rng = random.Random(seed)

    def draw_integer(low, high):
        return low + int(rng.random() * (high - low))

    def draw_time(first_day, last_day):
        return START + timedelta(
            days=draw_integer(first_day, last_day), minutes=draw_integer(5, 1435)
        )

    deployments, records = [], []
    for site_index in range(6):
        site = f"S{site_index}"
        for camera in (f"{site}a", f"{site}b")[: 1 + site_index % 2]:
            times = [draw_time(0, 7), draw_time(40, 48)]
            if site_index == 0 or rng.random() < 0.5:
                times[1:1] = draw_time(10, 20), draw_time(21, 33)
            deployments += [
                Deployment(camera, site, start, end)
                for start, end in zip(times[::2], times[1::2], strict=True)
            ]
        for species, (visits, peaks) in VISIT_PATTERNS.items():
            for _ in range(visits + 2):
                hour = peaks[draw_integer(0, len(peaks))] + 6 * (rng.random() - rng.random())
                time = START + timedelta(days=draw_integer(1, 46), seconds=int(hour * 3600))
                for _ in range(draw_integer(1, 5)):
                    time += timedelta(minutes=(1, 10, 20, 29, 30, 31)[draw_integer(0, 6)])
                    records += [
                        make_media_record(
                            f"{deployment.camera}/{time:%j%H%M%S}{species}.jpg",
                            species,
                            burst=None,
                            taken_at=time,
                        )
                        for deployment in deployments
                        if deployment.site == site
                        and deployment.start <= time <= deployment.end
                        and rng.random() < 0.8
                    ]
    return deployments, sorted(records)


def compare_with_r(directory, seed, r_result):
    """Return (value count, maximum difference from `r_result`) for each output of survey `seed`."""
    deployments, records = generate_survey(seed)

    def export_rows(format, **options):
        return read_rows(run_export(directory, format, records, deployments, **options)[0])

    def parse_matrices(rows, expected):
        assert [row.pop("site") for row in rows] == sorted(expected)
        actual = np.array([[*row.values()] for row in rows])
        expected = np.array([expected[name].split() for name in sorted(expected)])
        return [
            np.where(matrix == "NA", "-9", matrix).astype(float) for matrix in (actual, expected)
        ]

    differences = {}
    for start, expected in r_result["events"].items():
        keys = "Station", "Species", "DateTimeOriginal", "delta.time.secs"
        actual = [
            " ".join(map(row.get, keys))
            for row in export_rows("camtrapr", interval_from=IntervalFrom(start))
        ]
        differences[f"events from the {start}"] = len(expected), len(set(actual) ^ set(expected))
    by_camera, expected = parse_matrices(
        export_rows("camera-operation", by_camera=True), r_result["by_camera"]
    )
    differences["operation by camera"] = expected.size, abs(by_camera - expected).max()
    # camtrapR sums the effort of a site's cameras, whereas we take the union. Capped at one day,
    # the results are equal unless both cameras were active for only part of that day.
    by_site, expected = parse_matrices(export_rows("camera-operation"), r_result["by_site"])
    partial = np.add.reduceat((by_camera > 0) & (by_camera < 1), [0, 1, 3, 4, 6, 7], dtype=int)
    differences["operation by site"] = (
        (partial < 2).sum(),
        abs(by_site - expected.clip(max=1))[partial < 2].max(),
    )
    for mode, expected in r_result["history"].items():
        options = {
            "species": ("fox",),
            "occasion_days": 5,
            "partial_occasions": PartialOccasions(mode),
        }
        actual, expected = parse_matrices(export_rows("detection-history", **options), expected)
        differences[f"history with partial occasions {mode}"] = (
            expected.size,
            abs(actual - expected).max(),
        )
    hours = {name: [] for name in VISIT_PATTERNS}
    for event in export_rows("events"):
        hours[event["species"]].append(
            (datetime.fromisoformat(event["start"]) - START).seconds / 3600
        )
    fox, *others = (ActivityDensity(np.array(hours[name])) for name in VISIT_PATTERNS)
    for other, expected, name in zip(
        others, r_result["overlap"].values(), ("Δ4", "Δ1"), strict=True
    ):
        differences[f"overlap {name}"] = 1, abs(compute_overlap(fox, other) - expected)
    return differences
