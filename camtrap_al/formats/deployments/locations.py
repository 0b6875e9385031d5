"""Parse user-entered coordinates and time zones."""

import math
import re
import unicodedata
from functools import cache
from importlib.resources import files
from zoneinfo import available_timezones

from camtrap_al.formats.tables.table import Row

Position = tuple[float, float]  # latitude and longitude

EARTH_RADIUS_KM = 6371
SWAPPED_COORDINATES_MESSAGE = "latitude and longitude look swapped"

_DEGREES = re.compile(r"([+-]?)((?:\d+|\d*\.\d+)(?:E[+-]\d+)?) *°? *([NSEW]?)")
_OFFSET = re.compile(r"(?:UTC|GMT)? *([+-]?) *(0?\d|1[0-4])(?::?([0-5]\d))?")
_CITY = re.compile(r"^\w\w\t([+-]\d\d)\d+([+-]\d{3})\d+\t(\S+)", re.MULTILINE)


def read_position(row: Row, latitude: str, longitude: str) -> Position | None:
    """Return the position in the cells `latitude` and `longitude`, or None if both are empty.

    Raises `UserError`, with the line of `row`, for a missing, swapped or invalid coordinate.
    """
    if not latitude and not longitude:
        return None
    north, east = _parse_degrees(latitude, 90, "NS"), _parse_degrees(longitude, 180, "EW")
    if north is not None and east is not None:
        return north, east
    if not latitude or not longitude:
        raise row.make_error(
            f"there is no {'longitude' if latitude else 'latitude'}. Fill that in."
        )
    if None not in (_parse_degrees(longitude, 90, "NS"), _parse_degrees(latitude, 180, "EW")):
        raise row.make_error(
            f"{SWAPPED_COORDINATES_MESSAGE}, as '{latitude}' is no latitude. Exchange them."
        )
    name, text, limit = (
        ("latitude", latitude, 90) if north is None else ("longitude", longitude, 180)
    )
    raise row.make_error(
        f"{name} '{text}' is not in decimal degrees from -{limit} to {limit}. "
        "Write it like -12.3456 (WGS84)."
    )


def read_timezone(row: Row, text: str) -> str:
    """Return `text` as a UTC offset (`+02:00`) or an IANA name (`Europe/Berlin`).

    Raises `UserError`, with the line of `row`, for an unknown time zone.
    """
    if match := _OFFSET.fullmatch(_normalise_text(text)):
        return f"{match[1] or '+'}{int(match[2]):02}:{match[3] or '00'}"
    if name := _load_timezone_names().get(_normalise_text(text).replace(" ", "_")):
        return name
    raise row.make_error(
        f"the timezone '{text}' is not known. Write the offset of the camera's clock, "
        "like UTC+2, or a name like Europe/Berlin if the clock followed summer time."
    )


def compute_distance_km(position: Position, other_position: Position) -> float:
    """Return the great-circle distance between `position` and `other_position` in kilometres."""
    north, east, other_north, other_east = map(math.radians, (*position, *other_position))
    haversine = (
        math.sin((north - other_north) / 2) ** 2
        + math.cos(north) * math.cos(other_north) * math.sin((east - other_east) / 2) ** 2
    )
    return 2 * EARTH_RADIUS_KM * math.asin(math.sqrt(min(1, abs(haversine))))


@cache
def load_timezone_positions() -> dict[str, Position]:
    """Return the position of each time zone's principal city, in whole degrees."""
    table = files("tzdata").joinpath("zoneinfo/zone.tab").read_text("utf-8")
    return {name: (float(north), float(east)) for north, east, name in _CITY.findall(table)}


def _parse_degrees(text: str, limit: int, hemispheres: str) -> float | None:
    if match := _DEGREES.fullmatch(_normalise_text(text).replace(",", ".")):
        sign, number, hemisphere = match.groups()
        if float(number) <= limit and hemisphere in hemispheres and not (sign and hemisphere):
            return -float(number) if sign == "-" or hemisphere in ("S", "W") else float(number)
    return None


def _normalise_text(text: str) -> str:
    return (
        unicodedata.normalize("NFKC", text)
        .upper()
        .replace("\N{MINUS SIGN}", "-")
        .replace("\N{EN DASH}", "-")
    )


@cache
def _load_timezone_names() -> dict[str, str]:
    return {name.upper(): name for name in available_timezones()}
