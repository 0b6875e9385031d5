"""Parsing of timestamp columns."""

from datetime import datetime, timedelta
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from camtrap_al.domain.errors import UserError
from camtrap_al.formats.tables.dates import parse_timestamps


def parse_column(*texts, **options):
    """Return the timestamps of `texts`, parsed as one column that starts on line 2."""
    return parse_timestamps(Path("times.csv"), enumerate(texts, 2), **options)


@pytest.mark.parametrize(
    "text",
    [
        "2024-03-25T18:05:00",
        " 2024-03-25 18:05",
        "2024:03:25 18:05:00",
        "2024/3/25 6:05 PM",
        "2024-03-25T18:05:00+02:00",
        "2024-03-25 18:05:00 UTC",
        "25/03/2024 18:05",
        "3/25/24 6:05:00 PM",
        "25.03.2024, 18:05:00",
        "25-Mar-2024 18:05:00",
        "25-Mar-24 18:05",
        "March 25, 2024 at 6:05 pm",
        "Mon 25/03/2024 18:05",
        "20240325T180500",
        "20240325180500",
        "20240325_180500",
        "2024-03-25_18-05-00",
        "25.3.2024 18.05",
        "45376.753472222",
        "45376,753472222",
    ],
)
def test_parse_timestamps_accepts_common_formats(text):
    assert parse_column(text, "", "NA") == [datetime(2024, 3, 25, 18, 5), None, None]


@given(
    st.lists(st.datetimes(datetime(1990, 1, 1), datetime(2060, 1, 1)), max_size=5),
    st.sampled_from(["%d/%m/%Y %H:%M:%S", "%m/%d/%y %I:%M:%S %p", "%d-%b-%Y %I:%M:%S %p"]),
)
def test_unambiguous_date_determines_column_order(timestamps, date_format):
    timestamps = [
        timestamp.replace(microsecond=0) for timestamp in [*timestamps, datetime(2024, 3, 25)]
    ]
    assert (
        parse_column(*(timestamp.strftime(date_format) for timestamp in timestamps)) == timestamps
    )


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["01/01/2024", "01/02/2024"], "line 3: '01/02/2024' could be 02 January 2024 or 01 Feb"),
        (["25/01/2024", "01/25/2024"], "line 3: .* another order"),
        (["24-03-25"], "could be"),
        (["2024-25-03"], "not a date"),
        (["31/02/2024"], "not a date"),
        (["03 04 2024"], "not a date"),
        (["1711389900"], "not a date"),
        (["18:05"], "not a date"),
        (["March 2024"], "not a date"),
        (["########"], "not a date"),
    ],
)
def test_invalid_or_ambiguous_dates_raise_with_line_number(texts, message):
    with pytest.raises(UserError, match=message):
        parse_column(*texts)


def test_keep_timezone_preserves_utc_offset():
    (timestamp,) = parse_column("2024-03-25T18:05:00-05:00", keep_timezone=True)
    assert timestamp.utcoffset() == timedelta(hours=-5)
