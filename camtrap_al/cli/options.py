"""Options that several commands share."""

from datetime import datetime
from typing import Annotated

import typer

from camtrap_al.cli.terminal import format_count, print_message
from camtrap_al.formats.common.export_options import IntervalFrom, Selection

FILTER_PANEL = "Filters"
PRIVACY_PANEL = "Privacy"
EVENT_PANEL = "Independent events"

Cameras = Annotated[
    list[str] | None,
    typer.Option(
        "--camera",
        metavar="NAME",
        rich_help_panel=FILTER_PANEL,
        help="Only this camera. Repeat it for more.",
    ),
]
Sites = Annotated[
    list[str] | None,
    typer.Option(
        "--site",
        metavar="NAME",
        rich_help_panel=FILTER_PANEL,
        help="Only this site. Repeat it for more.",
    ),
]
SpeciesNames = Annotated[
    list[str] | None,
    typer.Option(
        "--species",
        metavar="NAME",
        rich_help_panel=FILTER_PANEL,
        help="Only this species. Repeat it for more.",
    ),
]
FirstDay = Annotated[
    datetime | None,
    typer.Option(
        "--from",
        formats=["%Y-%m-%d"],
        metavar="YYYY-MM-DD",
        rich_help_panel=FILTER_PANEL,
        help="Only from this day on, inclusive.",
    ),
]
LastDay = Annotated[
    datetime | None,
    typer.Option(
        "--to",
        formats=["%Y-%m-%d"],
        metavar="YYYY-MM-DD",
        rich_help_panel=FILTER_PANEL,
        help="Only up to this day, inclusive.",
    ),
]
WithPredictions = Annotated[
    bool,
    typer.Option("--with-guesses", help="Also count the model's guesses that are not accepted."),
]
WithSensitive = Annotated[
    bool,
    typer.Option(
        "--with-sensitive",
        rich_help_panel=PRIVACY_PANEL,
        help="Treat sensitive species, and their places, as any other.",
    ),
]
Interval = Annotated[
    int,
    typer.Option(
        min=0,
        max=10**7,
        metavar="MINUTES",
        rich_help_panel=EVENT_PANEL,
        help="The minimum gap between independent events. Of the exports, it applies to "
        "events, camtrapr and detection-history.",
    ),
]
IntervalStart = Annotated[
    IntervalFrom, typer.Option(rich_help_panel=EVENT_PANEL, help="Where that gap is measured from.")
]

Precision = Annotated[
    float | None,
    typer.Option(
        metavar="P",
        help="For finishing the survey: the share of accepted bursts that must be right. By "
        "default the last one used, at first 0.95. A higher one withdraws the labels "
        "that were accepted at a lower one.",
    ),
]
AttributeNames = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME",
        help="Also pick photos for learning this attribute, or `count`. Repeat it for more. "
        "It needs the policy vig.",
    ),
]


def build_selection(
    cameras: list[str] | None,
    sites: list[str] | None,
    species: list[str] | None,
    first_day: datetime | None,
    last_day: datetime | None,
) -> Selection:
    """Return the `Selection` for the --camera, --site, --species, --from and --to values."""
    first, last = (day.date() if day else None for day in (first_day, last_day))
    return Selection(tuple(cameras or ()), tuple(sites or ()), tuple(species or ()), first, last)


def print_withdrawn_count(label_count: int) -> None:
    """Print on stderr that `label_count` accepted labels were withdrawn, unless it is zero."""
    if label_count:
        print_message(
            f"Withdrew {format_count(label_count, 'label')} accepted at a lower precision."
        )
