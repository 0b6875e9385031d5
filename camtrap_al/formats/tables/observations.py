"""Format and parse species, counts and attributes as table cells, such as `fox; badger`."""

import re
from collections.abc import Sequence

from camtrap_al.domain.annotation import MAX_COUNT, Observation
from camtrap_al.formats.tables.table import MISSING_VALUES, Row

SEPARATOR = ";"

# `2.000` is left out: it may be two or two thousand.
_THOUSANDS = re.compile(r"[1-9]\d{0,2}(\s\d{3}|[.,'](?!000)\d{3})")
_NUMBER = re.compile(r"\+?\d{1,9}([.,]\d{1,2}|([.,]\d+)?E\+?\d\d?)?", re.IGNORECASE)


def join_species(observations: Sequence[Observation], separator: str = SEPARATOR) -> str:
    """Return the species of `observations` as one cell, joined by `separator` and escaped."""
    return _join_escaped_texts([observation.species for observation in observations], separator)


def join_attribute(observations: Sequence[Observation], attribute: str) -> str:
    """Return the `attribute` values of `observations` as one cell, unescaped if there is one."""
    values = [observation.get_attribute(attribute) for observation in observations]
    return (
        _join_escaped_texts(values, SEPARATOR)
        if len(values) > 1 and any(values)
        else "".join(values)
    )


def _join_escaped_texts(texts: Sequence[str], separator: str) -> str:
    """Return `texts` joined by `separator`, with separators and backslashes escaped."""
    delimiter = separator.strip()
    return separator.join(
        [text.replace("\\", "\\\\").replace(delimiter, "\\" + delimiter) for text in texts]
    )


def split_species(cell: str, separator: str = SEPARATOR) -> list[str]:
    """Return the non-empty species names in `cell`, split at `separator`."""
    return [name for name in split_cell(cell, separator) if name]


def split_cell(cell: str, separator: str = SEPARATOR) -> list[str]:
    """Return the trimmed, unescaped parts of `cell` between each `separator`, even empty parts."""
    if "\\" not in cell:
        return [part.strip() for part in cell.split(separator)]
    parts = re.findall(rf"(?:^|{separator})((?:\\[\\{separator}]|[^{separator}])*)", f" {cell}")
    return [re.sub(rf"\\([\\{separator}])", r"\1", part).strip() for part in parts]


def join_counts(observations: Sequence[Observation]) -> str:
    """Return the counts of `observations` as one cell, which is empty if none has a count."""
    counts = [str(observation.count or "") for observation in observations]
    return SEPARATOR.join(counts) if any(counts) else ""


def parse_count(row: Row, text: str) -> int | None:
    """Return the count in `text`, or None if it is missing or 0, which tools use for no count.

    Raises `UserError`, with the line of `row`, if `text` is not a whole number.
    """
    text = text.strip()
    if text in MISSING_VALUES or text == "-":
        return None
    if _THOUSANDS.fullmatch(text):
        return int(re.sub(r"\D", "", text))
    if _NUMBER.fullmatch(text):
        number = float(text.replace(",", "."))
        if number.is_integer() and number <= MAX_COUNT:
            return int(number) or None
    raise row.make_error(
        f"the count '{text}' is not a plain whole number. Write it like 3 or 1200."
    )
