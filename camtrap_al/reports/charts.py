"""Matplotlib charts in a shared style, rendered as SVG data URIs."""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from camtrap_al.formats.common.text import INVALID_IN_XML
from camtrap_al.reports.page import encode_data_uri

# Okabe and Ito's palette, which is colour-blind safe, with two darker additions.
COLOURS = ("#d55e00", "#0072b2", "#009e73", "#cc79a7", "#666666", "#e69f00", "#56b4e9", "#332288")
_LINE_STYLES = ("-", "--", ":", "-.")


@dataclass(frozen=True)
class Line:
    """A named curve with an error band of `y` ± `error`. All arrays have shape [points]."""

    name: str
    x: np.ndarray
    y: np.ndarray
    error: np.ndarray
    style: int  # index of the colour and line style, shared between charts


@dataclass
class Chart:
    """The `axes` of a chart, and its data `uri`, which is set when `create_chart` exits."""

    axes: Axes
    uri: str = ""


@contextmanager
def create_chart(width: float = 7.0, height: float = 4.0) -> Iterator[Chart]:
    """Yield a `Chart` of `width` by `height` inches, and render it to its `uri` on exit."""
    with matplotlib.rc_context(
        {
            "axes.axisbelow": True,
            "axes.prop_cycle": cycler(color=COLOURS),
            "axes.spines.right": False,
            "axes.spines.top": False,
            "font.size": 10,
            "grid.color": "#e6e6e6",
            "legend.frameon": False,
            "svg.fonttype": "none",  # the browser has glyphs for every script
            "svg.hashsalt": "camtrap-al",  # makes the output deterministic
            "text.parse_math": False,  # a $ in a species name is literal
        }
    ):
        figure = Figure(figsize=(width, height), layout="constrained")
        chart = Chart(figure.subplots())
        yield chart
        svg = io.StringIO()
        with warnings.catch_warnings():  # the browser's fonts draw the text, not matplotlib's
            warnings.filterwarnings("ignore", r"Glyph \d+")
            figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    chart.uri = encode_data_uri(INVALID_IN_XML.sub("?", svg.getvalue()).encode(), "image/svg+xml")


def draw_lines(axes: Axes, lines: Sequence[Line], x_label: str, y_label: str) -> None:
    """Draw `lines` with error bands on `axes`, earlier lines on top, and add a legend."""
    for index, line in enumerate(lines):
        colour = COLOURS[line.style % len(COLOURS)]
        axes.plot(
            line.x,
            line.y,
            label=line.name,
            color=colour,
            linestyle=_LINE_STYLES[line.style // len(COLOURS) % len(_LINE_STYLES)],
            marker="o" if len(line.x) == 1 else "",
            zorder=len(lines) + 2 - index,
        )
        low, high = line.y - line.error, line.y + line.error
        axes.fill_between(line.x, low, high, color=colour, alpha=0.13, linewidth=0)
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.grid(True)
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize=9, labelspacing=0.3)


def render_line_chart(lines: Sequence[Line], x_label: str, y_label: str) -> str:
    """Return the data URI of a chart of `lines`, with the axis titles `x_label` and `y_label`."""
    with create_chart() as chart:
        draw_lines(chart.axes, lines, x_label, y_label)
    return chart.uri
