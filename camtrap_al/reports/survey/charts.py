"""The charts of the survey report."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from camtrap_al.domain.deployment import Deployment
from camtrap_al.reports.charts import create_chart
from camtrap_al.reports.survey.tables import CURVE_STEP, SiteRow
from camtrap_al.services.export.survey_statistics import SurveyStatistics
from camtrap_al.statistics.ecology.activity import ActivityDensity

GREEN, PALE_GREEN, OCHRE, GREY = "#2f6b4f", "#9dc0ac", "#d08a1d", "#6b726d"
MAX_NAMED_CAMERAS = 60
MAX_NAMED_SITES = 30
KM_PER_DEGREE = 111.2


def render_effort_chart(statistics: SurveyStatistics) -> str:
    """Return the data URI of a timeline of the deployments in `statistics`.

    Each camera has a bar for each active period, over a thin line that shows its outages.
    """
    cameras = sorted(
        statistics.deployments.by_camera.values(),
        key=lambda periods: (periods[0].site, periods[0].camera),
    )
    has_names = len(cameras) <= MAX_NAMED_CAMERAS
    if not has_names:
        cameras.sort(key=lambda periods: periods[0].start)
    height = 0.19 * len(cameras) if has_names else 6
    thickness = min(8.5, 72 * height / len(cameras) * (0.7 if has_names else 1))

    def build_segments(spans: list[tuple[int, object, object]], **style: object) -> LineCollection:
        rows, *ends = zip(*spans, strict=True)
        points = np.stack([np.transpose([dates.date2num(end), rows]) for end in ends], axis=1)
        return LineCollection(list(points), capstyle="butt", **style)

    with create_chart(9.4, height + 0.7) as chart:
        axes = _style_axes(chart.axes)
        full_spans = [
            (row, periods[0].start, periods[-1].end) for row, periods in enumerate(cameras)
        ]
        axes.add_collection(
            build_segments([*full_spans], color=OCHRE, linewidth=min(1.2, thickness))
        )
        active_spans = [
            (row, period.start, period.end)
            for row, periods in enumerate(cameras)
            for period in periods
        ]
        colours = [
            GREEN if period.stated else PALE_GREEN for periods in cameras for period in periods
        ]
        axes.add_collection(build_segments([*active_spans], color=colours, linewidth=thickness))
        axes.autoscale()
        axes.margins(x=0.01)
        locator = dates.AutoDateLocator(minticks=3)
        axes.xaxis.set(major_locator=locator, major_formatter=dates.ConciseDateFormatter(locator))
        names = [_format_camera_name(periods[0]) for periods in cameras] if has_names else []
        axes.set_yticks(range(len(names)), names)
        axes.set(
            ylim=(len(cameras) - 0.3, -0.7), ylabel="" if has_names else f"{len(cameras):,} cameras"
        )
        axes.spines["left"].set_visible(False)
        axes.tick_params(axis="y", length=0, labelsize=8.5)
        axes.grid(axis="x")
    return chart.uri


def render_accumulation_chart(statistics: SurveyStatistics) -> str:
    """Return the data URI of the observed and expected accumulation curves in `statistics`."""
    curve = statistics.accumulation
    nights = np.r_[0, curve.trap_nights]
    with create_chart(9.4, 3.0) as chart:
        axes = _style_axes(chart.axes)
        axes.plot(
            nights, np.r_[0, curve.expected], color=GREEN, lw=2, label="with days in random order"
        )
        axes.step(
            nights, np.r_[0, curve.observed], color=OCHRE, where="post", label="as they were found"
        )
        axes.set(xlabel="trap-nights", ylabel="species", xlim=(0, None), ylim=(0, None))
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,g}"))
        axes.yaxis.set_major_locator(MaxNLocator(6, integer=True))
        axes.grid(axis="y")
        axes.legend(loc="lower right")
    return chart.uri


def render_site_map(sites: Sequence[SiteRow]) -> str:
    """Return the data URI of a map of `sites`, all of which must have coordinates.

    A marker's area shows the event rate, and its colour the species count.
    """
    latitudes, longitudes = _get_coordinates(sites)
    with create_chart(9.4, 5.2) as chart:
        axes = _style_axes(chart.axes)
        rates = np.array([site.events / site.trap_nights for site in sites])
        max_area = min(520, 16_000 / len(sites))
        markers = axes.scatter(
            longitudes,
            latitudes,
            max_area * (0.08 + 0.92 * rates / (rates.max() or 1)),
            [site.species for site in sites],
            cmap="YlGn",
            vmin=0,
            edgecolors=GREEN,
            linewidths=0.8 if len(sites) < 300 else 0,
        )
        if len(sites) <= MAX_NAMED_SITES:
            for site, x, y, area in zip(
                sites, longitudes, latitudes, markers.get_sizes(), strict=True
            ):
                nearest = np.argsort(np.hypot(longitudes - x, latitudes - y))[:2][-1]
                direction = 1 if latitudes[nearest] < y else -1  # away from the nearest site
                axes.annotate(
                    _truncate_name(site.site),
                    (x, y),
                    (0, direction * (8 + math.sqrt(area) / 2)),
                    textcoords="offset points",
                    ha="center",
                    va="center",
                    fontsize=8,
                )
        # A fixed aspect ratio may remove the margins, which the site names need.
        padding = 0.08 * max(np.ptp(longitudes), np.ptp(latitudes))
        axes.update_datalim(
            [
                (longitudes.min() - padding, latitudes.min() - padding),
                (longitudes.max() + padding, latitudes.max() + padding),
            ]
        )
        axes.set_aspect(
            1 / max(math.cos(math.radians(latitudes.mean())), 0.05), adjustable="datalim"
        )
        axes.set(xlabel="longitude", ylabel="latitude")
        axes.ticklabel_format(useOffset=False)
        axes.grid(True)
        colour_bar = axes.figure.colorbar(
            markers, label="species", shrink=0.5, ticks=MaxNLocator(integer=True)
        )
        colour_bar.ax.set_frame_on(False)
    return chart.uri


def project_sites(sites: Sequence[SiteRow]) -> tuple[np.ndarray, float]:
    """Return `sites` projected onto the unit square, [sites, 2], and its side in kilometres.

    The y axis points south, as in SVG.
    """
    latitudes, longitudes = _get_coordinates(sites)
    points = np.transpose([longitudes * math.cos(math.radians(latitudes.mean())), -latitudes])
    side = np.ptp(points, axis=0).max() or 1.0
    return 0.5 + (points - (points.min(0) + points.max(0)) / 2) / side, side * KM_PER_DEGREE


def format_activity_polyline(activity: ActivityDensity) -> str:
    """Return `activity` as SVG polyline points: x in hours, y from 1 (zero) to 0 (the peak)."""
    density = activity.compute_density()[::CURVE_STEP]
    heights = 1 - np.r_[density, density[0]] / density.max()
    return " ".join(
        f"{x:g},{y:.3f}" for x, y in zip(np.linspace(0, 24, len(heights)), heights, strict=True)
    )


def _get_coordinates(sites: Sequence[SiteRow]) -> tuple[np.ndarray, np.ndarray]:
    latitudes, longitudes = np.array([(site.latitude, site.longitude) for site in sites], float).T
    # Use longitudes in [0, 360) for a survey that crosses the antimeridian.
    return latitudes, longitudes % 360 if np.ptp(longitudes % 360) + 1 < np.ptp(
        longitudes
    ) else longitudes


def _style_axes(axes: Axes) -> Axes:
    axes.spines[:].set_color("#b9bfba")
    axes.tick_params(color="#b9bfba", labelcolor="#454b47", labelsize=9)
    return axes


def _format_camera_name(deployment: Deployment) -> str:
    return " · ".join(map(_truncate_name, dict.fromkeys((deployment.site, deployment.camera))))


def _truncate_name(name: str) -> str:
    return name if len(name) <= 28 else f"…{name[-27:]}"
