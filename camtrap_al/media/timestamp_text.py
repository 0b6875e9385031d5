"""Parse timestamps from info bar text and file names.

A timestamp is stored as text such as `06-26-2016 12:03:16`: the date fields in their displayed
order, then a 24-hour time. The date order is resolved later for each camera.
"""

import re
from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

from camtrap_al.media.exif import build_plausible_time
from camtrap_al.media.file_names import get_file_name

_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_MONTH = f"(?P<name>{'|'.join(_MONTHS)})[A-Z]{{0,6}}"
_YEAR = r"(?:19|20)\d\d"
# OCR omits spaces, so the time's digits may directly follow the year.
_YEAR_LAST = rf"(?P<c>{_YEAR}(?!:)|\d\d(?!:))"
_BAR_DATES = [
    re.compile(pattern)
    for pattern in (
        rf"(?P<a>{_YEAR}) ?[-/.] ?(?P<b>\d\d) ?[-/.] ?(?P<c>\d\d)",
        rf"(?P<a>{_YEAR})[-/.](?P<b>\d\d?)[-/.](?P<c>\d\d?)(?= |$)",
        rf"(?P<a>\d\d?) ?[-/.] ?(?P<b>\d\d?) ?[-/.] ?(?P<c>{_YEAR})(?!:)",
        rf"{_MONTH}[-/. ]{{0,2}}(?P<a>\d\d?)[-/., ]{{0,2}}(?P<c>{_YEAR})(?!:)",
        rf"{_MONTH}[. ]{{0,2}}(?P<a>\d\d?), ?(?P<c>\d\d)(?!:)",
        rf"(?P<a>\d\d?) ?[-/.]? ?{_MONTH} ?[-/.]? ?{_YEAR_LAST}",
        r"(?P<a>\d\d) ?[-/.] ?(?P<b>\d\d) ?[-/.] ?(?P<c>\d\d)(?!:)",
        r"(?P<a>\d\d?)/(?P<b>\d\d?)/(?P<c>\d\d)(?!:)",
    )
]
_FULLWIDTH_TRANSLATION = str.maketrans("\N{FULLWIDTH COLON}年月日", ":-- ")
_BAR_TIME = re.compile(
    r"(?<![:\d])(?P<hour>\d\d?) ?: ?(?P<minute>\d\d)(?: ?: ?(?P<second>\d\d))?(?![:\d])"
    r"(?: ?(?P<meridiem>[AP])(?P<m> ?M)?)?"
)
_NAME_DATE = rf"(?:({_YEAR})[-_. ]?(\d\d)[-_. ]?(\d\d)|(\d\d)[-_.](\d\d)[-_.]({_YEAR}))"
_NAME_TIMESTAMP = re.compile(
    rf"(?<!\d){_NAME_DATE}(?:[-_ T]{{0,3}}| at )(\d\d)([-_.: ]?|h)(\d\d)(?:\8|m)(\d\d)(?!\d)"
    r"(?: ?([AP])M)?",
    re.IGNORECASE,
)
# Agouti prefixes the original file name with the upload time.
_UPLOAD_TIME = re.compile(r"\d{14}-\D*\d{3}")


class DateOrder(StrEnum):
    """The order of the day, month and year fields in a date."""

    DAY_FIRST = "day-first"
    MONTH_FIRST = "month-first"
    YEAR_FIRST = "year-first"


class BarTimestamp(NamedTuple):
    """A timestamp parsed from an info bar, with its display format."""

    text: str
    character_indices: list[int]  # of its source characters in the parsed line
    has_seconds: bool
    has_meridiem: bool  # AM or PM

    @property
    def time_format(self) -> tuple[bool, bool]:
        """Whether the bar displays seconds, and whether it displays AM or PM."""
        return self.has_seconds, self.has_meridiem

    @property
    def may_lack_meridiem(self) -> bool:
        """Whether the hour is from 1 to 12 and no AM or PM was read."""
        return not self.has_meridiem and 1 <= int(self.text[-8:-6]) <= 12


def parse_bar_timestamp(line: str) -> BarTimestamp | None:
    """Return the timestamp in the info bar text `line`, or None if it is absent or ambiguous."""
    line = "".join(
        character.upper() if character.isascii() else "?"
        for character in line.translate(_FULLWIDTH_TRANSLATION)
    )
    date = next((match for pattern in _BAR_DATES if (match := pattern.search(line))), None)
    if not date:
        return None
    if len(date["c"]) == 2 and re.match(r" \d\d \d", line[date.end() :]):
        return None  # a year split by a space, as in 12.17.20 12 12:18:38
    masked_line = line[: date.start()] + "|" * len(date[0]) + line[date.end() :]
    time = _BAR_TIME.search(masked_line, date.end()) or _BAR_TIME.search(masked_line)
    if not time or _is_fragment(time):
        return None
    meridiem = time["meridiem"] if time["m"] else None
    hour = _convert_to_24_hour(int(time["hour"]), meridiem)
    if hour is None or (not meridiem and _is_missing_meridiem(time)):
        return None
    parts = date.groupdict()
    if month_name := parts.get("name"):
        year = parts["c"] if len(parts["c"]) == 4 else f"20{parts['c']}"
        parts = {"a": year, "b": str(_MONTHS.index(month_name) + 1), "c": parts["a"]}
    text = _format_timestamp(
        parts["a"], parts["b"], parts["c"], hour, time["minute"], time["second"] or "00"
    )
    end = time.end() if meridiem or not time["meridiem"] else time.start("meridiem")
    indices = [*range(*date.span()), *range(time.start(), end)]
    return (
        BarTimestamp(text, indices, bool(time["second"]), bool(meridiem))
        if interpret_timestamp(text)
        else None
    )


def _is_missing_meridiem(time: re.Match[str]) -> bool:
    """Return whether `time` appears to be a 12-hour time without a usable AM or PM.

    An AM or PM before the time is not usable, because it may be the camera's name.
    """
    partial_meridiem = time["meridiem"] or re.search(
        r"(?<![A-Z])[AP]M ?$", time.string[: time.start()]
    )
    return len(time["hour"]) == 1 or bool(partial_meridiem and int(time["hour"]) <= 12)


def _is_fragment(time: re.Match[str]) -> bool:
    """Return whether the text adjacent to `time` shows that OCR missed one of its characters."""
    before, after = time.string[: time.start()], time.string[time.end() :]
    return bool(
        re.search(r"\d ?:[\d ]{0,3}$", before)
        or re.match(r"[\d ]{0,3}:|[\d ]{1,4}[AP]M", after)
        or (not time["second"] and re.search(r"(?<!\w)\d\d? $", before))
    )


def parse_file_name_timestamp(path: str) -> str | None:
    """Return the timestamp text in the file name of `path`, or None if it has none.

    Examples are IMG_20240517_041000.JPG and camtrapR's North__2024-05-17__04-10-00(1).JPG.
    """
    name = get_file_name(path)
    if _UPLOAD_TIME.match(name) or not (match := _NAME_TIMESTAMP.search(name)):
        return None
    *date, hour, _, minute, second, meridiem = match.groups()
    first, middle, last = filter(None, date)
    hour = _convert_to_24_hour(int(hour), meridiem and meridiem.upper())
    text = hour is not None and _format_timestamp(first, middle, last, hour, minute, second)
    return text if text and interpret_timestamp(text) else None


def interpret_timestamp(timestamp: str) -> dict[DateOrder, datetime]:
    """Return the datetime of `timestamp` under each date order in which it is plausible."""
    first, middle, last, *time_fields = map(int, re.split("[- :]", timestamp))
    dates = {}
    if first > 99 or last <= 99:
        dates[DateOrder.YEAR_FIRST] = _expand_year(first), middle, last
    if first <= 99:
        dates[DateOrder.DAY_FIRST] = _expand_year(last), middle, first
        dates[DateOrder.MONTH_FIRST] = _expand_year(last), first, middle
    times = {order: build_plausible_time(*date, *time_fields) for order, date in dates.items()}
    return {order: time for order, time in times.items() if time}


def _format_timestamp(
    first: str, middle: str, last: str, hour: int, minute: str, second: str
) -> str:
    return f"{first:0>2}-{middle:0>2}-{last:0>2} {hour:02}:{minute}:{second}"


def _expand_year(year: int) -> int:
    return year if year > 99 else 2000 + year


def _convert_to_24_hour(hour: int, meridiem: str | None) -> int | None:
    if not meridiem:
        return hour
    if hour > 12:  # some cameras print PM after a 24-hour time
        return hour if meridiem == "P" else None
    return hour % 12 + (12 if meridiem == "P" else 0)
