"""Parse columns of timestamps in the formats that people and spreadsheets write."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from functools import lru_cache
from pathlib import Path

from camtrap_al.domain.errors import UserError
from camtrap_al.formats.tables.table import MISSING_VALUES

MISSING_TIMESTAMPS = MISSING_VALUES | {"None", "-", "0000:00:00 00:00:00", "0000-00-00 00:00:00"}
MAX_LENGTH = 80
VALID_YEARS = range(1900, 2200)
SPREADSHEET_EPOCH = datetime(1899, 12, 30)

_SERIAL = re.compile(r"\d{5}([.,]\d+)?")
_YEAR_FIRST = re.compile(r"(\d{4})[:/.-](\d\d?)[:/.-](\d\d?)(?!\d)(.*)")
_COMPACT = re.compile(r"(\d{4})(\d\d)(\d\d)(?:[T_ ]?(\d{6}(?!\d).*|\d\d:.*))?")
_YEAR_LAST = re.compile(r"(?<![\d:])(\d\d?)([/.-]) ?(\d\d?)\2 ?(\d{4}|\d\d)(?![\d:])")
_MONTH_NAME = re.compile("jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec", re.IGNORECASE)
_TIME_OF_DAY = re.compile(
    r"(\d\d?)([:.-])(\d\d)(?:\2(\d\d))?\s?(?:([ap])\.? ?m\.?)?", re.IGNORECASE
)
_DATE_TEXT_THEN_TIME = re.compile(r"(.+?)(?:\s(\d\d?:\d\d(?::\d\d)?(?:\s?[AaPp][Mm])?))?")

# The candidate timestamps of a cell, keyed by field order: "dmy", "mdy" or "ymd".
CandidatesByOrder = dict[str, datetime]


def parse_timestamps(
    file: Path, cells: Iterable[tuple[int, str]], keep_timezone: bool = False
) -> list[datetime | None]:
    """Return the timestamp of each (line, text) pair in `cells`, or None for an empty cell.

    One unambiguous date, such as 25/01/2024, determines the field order of the whole column. The
    local time is kept as written, and its UTC offset is dropped unless `keep_timezone` is set.
    Raises `UserError`, naming `file` and the line, for an invalid or ambiguous date.
    """
    timestamps: list[datetime | None] = []
    ambiguous_cells: list[tuple[int, int, str, CandidatesByOrder]] = []
    orders = {"dmy", "mdy", "ymd"}
    for line, text in cells:
        try:
            parsed = _parse_cell(text.strip())
        except ValueError, OverflowError:
            raise _make_date_error(file, line, text, "is not a date") from None
        if isinstance(parsed, dict):
            orders &= parsed.keys()
            if not orders:
                raise _make_date_error(
                    file, line, text, "has day and month in another order than above"
                )
            ambiguous_cells.append((len(timestamps), line, text, parsed))
            parsed = None
        timestamps.append(parsed)
    for index, line, text, candidates in ambiguous_cells:
        first, *alternatives = sorted({candidates[order] for order in orders})
        if alternatives:
            problem = f"could be {first:%d %B %Y} or {alternatives[0]:%d %B %Y}"
            raise _make_date_error(file, line, text, problem)
        timestamps[index] = first
    if keep_timezone:
        return timestamps
    return [
        timestamp.replace(tzinfo=None) if timestamp and timestamp.tzinfo else timestamp
        for timestamp in timestamps
    ]


def _make_date_error(file: Path, line: int, text: str, problem: str) -> UserError:
    return UserError(
        f"{file}, line {line}: '{text[:MAX_LENGTH]}' {problem}. "
        "Write dates like 2024-03-31 18:05:00."
    )


def _parse_cell(text: str) -> datetime | CandidatesByOrder | None:
    if text in MISSING_TIMESTAMPS:
        return None
    if len(text) > MAX_LENGTH:
        raise ValueError(text)
    if _SERIAL.fullmatch(text):
        days = float(text.replace(",", "."))
        return SPREADSHEET_EPOCH + timedelta(seconds=round(days * 86400))
    if match := _YEAR_FIRST.fullmatch(text) or _COMPACT.fullmatch(text):
        return _combine_date_and_time(int(match[1]), int(match[2]), int(match[3]), match[4] or "")
    if match := _YEAR_LAST.search(text):
        return _parse_candidates(match)
    if not _MONTH_NAME.search(text):
        raise ValueError(text)  # dateutil would guess at the order of bare numbers
    if (match := _DATE_TEXT_THEN_TIME.fullmatch(text)) and ":" not in match[1]:
        day = _parse_free_form(match[1])  # cached, as many media share a day
        return _combine_date_and_time(day.year, day.month, day.day, match[2]) if match[2] else day
    return _parse_free_form(text)


def _parse_candidates(match: re.Match[str]) -> CandidatesByOrder:
    first, separator, second, last = match.groups()
    time_text = f"{match.string[: match.start()]} {match.string[match.end() :]}"
    dates = {"dmy": (last, second, first)}
    if separator != ".":  # dotted dates put the day first wherever they are used
        dates["mdy"] = (last, first, second)
    if separator == "-" and len(last) == 2:
        dates["ymd"] = (first, second, last)
    candidates = {}
    for order, (year, month, day) in dates.items():
        with suppress(ValueError):
            full_year = int(year) if len(year) == 4 else int(year) + 2000 - 100 * (int(year) > 68)
            candidates[order] = _combine_date_and_time(full_year, int(month), int(day), time_text)
    if not candidates:
        raise ValueError(match.string)
    return candidates


def _combine_date_and_time(year: int, month: int, day: int, time_text: str) -> datetime:
    if year not in VALID_YEARS:
        raise ValueError(year)
    time_text = time_text.strip(" ,_").removeprefix("T")
    if match := _TIME_OF_DAY.fullmatch(time_text):
        hour, meridiem = int(match[1]), match[5]
        if meridiem and hour <= 12:
            hour = hour % 12 + 12 * (meridiem in "Pp")
        return datetime(year, month, day, hour, int(match[3]), int(match[4] or 0))
    calendar_day = date(year, month, day)
    try:
        return datetime.combine(calendar_day, time.fromisoformat(time_text or "00:00"))
    except ValueError:
        return _parse_free_form(f"{calendar_day} {time_text}")


@lru_cache(maxsize=4096)
def _parse_free_form(text: str) -> datetime:
    from dateutil.parser import parse

    # dateutil fills gaps from its default, so two defaults expose an incomplete date.
    first_result, second_result = (
        parse(text, default=default, tzinfos=lambda name, offset: offset)
        for default in (datetime(2000, 1, 1), datetime(2004, 3, 3))
    )
    if first_result != second_result or first_result.year not in VALID_YEARS:
        raise ValueError(text)
    return first_result
