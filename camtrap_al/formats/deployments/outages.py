"""Read and write camtrapR's `ProblemN_from` and `ProblemN_to` columns.

As in camtrapR's `cameraOperation`, a date covers that whole day at either end of a period, and a
`_to` with a time of day is the moment at which the camera worked again.
"""

import re
from collections.abc import Mapping, Sequence
from datetime import datetime, time, timedelta
from itertools import pairwise
from typing import NamedTuple

from camtrap_al.domain.deployment import ONE_SECOND, Deployment, Outage
from camtrap_al.formats.tables.table import Row, Table, make_column_key

_OUTAGE_COLUMN_KEY = re.compile(r"problem(\d*)\W?(from|to)")


class OutageColumns(NamedTuple):
    """The two columns of one period. The table may lack either."""

    name: str  # for error messages, such as `Problem1`
    from_column: str
    to_column: str


class _ParsedOutage(NamedTuple):
    outage: Outage
    name: str
    ends_with_date: bool


def find_outage_columns(table: Table) -> list[OutageColumns]:
    """Return the column pair of each period number that occurs in the header of `table`."""
    columns_by_name: dict[str, dict[str, str]] = {}
    for column in table.columns:
        if match := _OUTAGE_COLUMN_KEY.fullmatch(make_column_key(column)):
            columns_by_name.setdefault(f"Problem{match[1]}", {})[match[2]] = column
    return [
        OutageColumns(name, columns.get("from", f"{name}_from"), columns.get("to", f"{name}_to"))
        for name, columns in columns_by_name.items()
    ]


def is_date_only(text: str, timestamp: datetime) -> bool:
    """Return whether the cell `text`, parsed as `timestamp`, has no time of day."""
    return timestamp.time() == time.min and ":" not in text


def parse_outages(
    row: Row,
    column_pairs: Sequence[OutageColumns],
    timestamps: Mapping[str, datetime | None],
    deployment: Deployment,
) -> tuple[Outage, ...]:
    """Return the outages that `row` gives for `deployment`, sorted by start.

    `timestamps` has the parsed cell of each column in `column_pairs`. Raises `UserError` for a
    period that is incomplete, reversed, outside `deployment` or overlapping another.
    """
    periods = sorted(
        (
            _parse_outage(row, columns, timestamps, deployment)
            for columns in column_pairs
            if timestamps[columns.from_column] or timestamps[columns.to_column]
        ),
        key=lambda period: (period.outage.start, period.outage.end),
    )
    outages = [period.outage for period in periods]
    for index, (earlier, later) in enumerate(pairwise(periods), 1):
        if later.outage.start > earlier.outage.end:
            continue
        shares_last_day = later.outage.start.date() == earlier.outage.end.date()
        if not (earlier.ends_with_date and shares_last_day):
            raise row.make_error(
                f"{later.name} overlaps {earlier.name}. Correct the dates, or merge the periods."
            )
        outages[index] = Outage(earlier.outage.end + ONE_SECOND, later.outage.end)
    return tuple(outage for outage in outages if outage.start <= outage.end)


def _parse_outage(
    row: Row,
    columns: OutageColumns,
    timestamps: Mapping[str, datetime | None],
    deployment: Deployment,
) -> _ParsedOutage:
    name, from_text, to_text = columns.name, row[columns.from_column], row[columns.to_column]
    from_time, to_time = timestamps[columns.from_column], timestamps[columns.to_column]
    if from_time is None:
        raise row.make_error(f"{name}_to is '{to_text}', but {name}_from is empty. Fill in both.")
    if to_time is None:
        raise row.make_error(
            f"{name}_from is '{from_text}', but {name}_to is empty. If the camera never worked "
            f"again, write the deployment's end, '{row['end']}'."
        )
    starts_with_date = is_date_only(from_text, from_time)
    ends_with_date = is_date_only(to_text, to_time)
    start, to_time = deployment.to_clock_time(from_time), deployment.to_clock_time(to_time)
    end = to_time + timedelta(days=ends_with_date) - ONE_SECOND
    if end < start:
        raise row.make_error(
            f"{name}_to '{to_text}' is not after {name}_from '{from_text}'. Correct the dates."
        )
    if starts_with_date and start.date() == deployment.start.date():
        start = deployment.start
    # The deployment includes the second of its `end`, which must not remain as effort.
    if to_time == deployment.end or (ends_with_date and end.date() == deployment.end.date()):
        end = deployment.end
    if not deployment.start <= start <= end <= deployment.end:
        raise row.make_error(
            f"{name}, from '{from_text}' to '{to_text}', is not within the deployment, from "
            f"'{row['start']}' to '{row['end']}'. Correct the dates."
        )
    return _ParsedOutage(Outage(start, end), name, ends_with_date)


def format_outage_columns(deployments: Sequence[Deployment]) -> tuple[list[str], list[list[str]]]:
    """Return the headers that the outages of `deployments` need, and each deployment's cells."""
    rows = [
        [
            str(timestamp)
            for outage in deployment.clip_outages()
            for timestamp in (outage.start, outage.end + ONE_SECOND)
        ]
        for deployment in deployments
    ]
    column_count = max(map(len, rows), default=0)
    headers = [
        f"Problem{number}_{suffix}"
        for number in range(1, column_count // 2 + 1)
        for suffix in ("from", "to")
    ]
    return headers, [cells + [""] * (column_count - len(cells)) for cells in rows]
