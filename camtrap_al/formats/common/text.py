"""Text helpers of the formats: abbreviated lists, Camtrap DP tags and XML characters."""

import re
from collections.abc import Iterable, Sequence
from urllib.parse import unquote

MAX_LISTED_NAMES = 6

_RESERVED = re.compile(r"[|%:]")

INVALID_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def format_truncated_list(names: Sequence[str]) -> str:
    """Return the first `MAX_LISTED_NAMES` of `names`, quoted, and the count of the remainder."""
    suffix = f" and {len(names) - MAX_LISTED_NAMES:,} more" if len(names) > MAX_LISTED_NAMES else ""
    return ", ".join(f"'{name}'" for name in names[:MAX_LISTED_NAMES]) + suffix


def join_tags(tags: Iterable[tuple[str, str]]) -> str:
    """Return the (name, value) pairs in `tags` as a cell of the form `name:value|name:value`."""
    return "|".join(
        f"{_RESERVED.sub(percent_encode, name)}:{_RESERVED.sub(percent_encode, value)}"
        for name, value in tags
    )


def split_tags(cell: str) -> dict[str, str]:
    """Return the tags in `cell` by name. This is the inverse of `join_tags`."""
    pairs = (tag.partition(":") for tag in cell.split("|"))
    return {unquote(name.strip()): unquote(value.strip()) for name, _, value in pairs if value}


def percent_encode(match: re.Match[str]) -> str:
    """Return the percent-encoding of the one character in `match`."""
    return f"%{ord(match[0]):02X}"
