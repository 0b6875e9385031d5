"""Read and write JSON documents without holding their long arrays in memory."""

import json
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from camtrap_al.atomic import write_atomically

_WHITESPACE = re.compile(r"[ \t\n\r]*")
_DELIMITER = re.compile(r"[ \t\n\r]*([,:\]}]?)[ \t\n\r]*")
_decode_value = json.JSONDecoder().raw_decode

COPY_CHUNK_SIZE = 1 << 16  # characters
_encode_value = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


@dataclass(frozen=True)
class JsonArray:
    """A validated array at `offset` in `text`. Each iteration decodes its elements again."""

    text: str
    offset: int

    def __iter__(self) -> Iterator[Any]:
        return (element for element, _ in _iter_elements(self.text, self.offset))


def parse_object(text: str, check_count: Callable[[int], None]) -> dict[str, Any] | None:
    """Return the JSON object in `text`, with a `JsonArray` for each top-level array.

    Returns None for another JSON value, and raises ValueError for invalid JSON. `check_count` is
    called with the running length of the object and of each array, and may raise to stop.
    """
    offset = _skip_whitespace(text, 0)
    if not text.startswith("{", offset):
        if text.startswith("[", offset):
            _skip_array(text, offset, check_count)
        else:
            json.loads(text)
        return None
    document: dict[str, Any] = {}
    delimiter, offset = _read_opening_bracket(text, offset, "}")
    while delimiter != "}":
        if not text.startswith('"', offset):
            raise json.JSONDecodeError("Expecting a key in double quotes", text, offset)
        key, offset = _decode_value(text, offset)
        _, offset = _read_delimiter(text, offset, ":")
        if text.startswith("[", offset):
            document[key], offset = JsonArray(text, offset), _skip_array(text, offset, check_count)
        else:
            document[key], offset = _decode_value(text, offset)
        check_count(len(document))
        delimiter, offset = _read_delimiter(text, offset, ",}")
    if offset < len(text):
        raise json.JSONDecodeError("Extra data", text, offset)
    return document


def _skip_array(text: str, offset: int, check_count: Callable[[int], None]) -> int:
    """Validate the array at `offset`, and return the offset after it."""
    _, end = _read_opening_bracket(text, offset, "]")
    for count, (_, next_offset) in enumerate(_iter_elements(text, offset), 1):
        check_count(count)
        end = next_offset
    return end


def _iter_elements(text: str, offset: int) -> Iterator[tuple[Any, int]]:
    """Yield each element of the array at `offset`, with the offset after its delimiter."""
    delimiter, offset = _read_opening_bracket(text, offset, "]")
    while delimiter != "]":
        element, offset = _decode_value(text, offset)
        delimiter, offset = _read_delimiter(text, offset, ",]")
        yield element, offset


def _read_opening_bracket(text: str, offset: int, closing: str) -> tuple[str, int]:
    """Skip the bracket at `offset`. Return `closing` if that follows, and the next offset."""
    offset = _skip_whitespace(text, offset + 1)
    is_empty = text.startswith(closing, offset)
    return _read_delimiter(text, offset, closing) if is_empty else ("", offset)


def _read_delimiter(text: str, offset: int, expected: str) -> tuple[str, int]:
    """Return the delimiter at `offset`, which must be in `expected`, and the next offset."""
    match = _DELIMITER.match(text, offset)
    if not match or not match[1] or match[1] not in expected:
        raise json.JSONDecodeError(f"Expecting one of '{expected}'", text, offset)
    return match[1], match.end()


def _skip_whitespace(text: str, offset: int) -> int:
    match = _WHITESPACE.match(text, offset)
    return match.end() if match else offset


class SpooledList:
    """An append-only JSON array whose encoded elements are buffered in the file `spool`."""

    def __init__(self, spool: IO[str]) -> None:
        self.spool = spool
        self.length = 0

    def append(self, item: object) -> None:
        """Encode `item` as JSON and append it to the spool file."""
        self.spool.write((",\n" if self.length else "\n") + _encode_value(item))
        self.length += 1


@contextmanager
def write_json_document(file: Path, *spooled_keys: str) -> Iterator[dict[str, Any]]:
    """Yield a dict that is written atomically to `file` as JSON when the block exits.

    Each of `spooled_keys` holds a `SpooledList`. These arrays are written last, so that a streaming
    reader gets the categories first.
    """
    from tempfile import TemporaryFile  # lazy: every command imports this module

    with write_atomically(file) as temporary_path, ExitStack() as stack:
        lists = {
            name: SpooledList(stack.enter_context(TemporaryFile("w+", dir=temporary_path.parent)))
            for name in spooled_keys
        }
        document: dict[str, Any] = dict(lists)
        yield document
        header = {key: value for key, value in document.items() if key not in lists}
        with temporary_path.open("w", encoding="ascii") as stream:
            stream.write(json.dumps(header, indent=1).removesuffix("\n}"))
            for name, items in lists.items():
                stream.write(f',\n"{name}": [')
                items.spool.seek(0)
                shutil.copyfileobj(items.spool, stream, COPY_CHUNK_SIZE)
                stream.write("\n]")
            stream.write("\n}\n")
