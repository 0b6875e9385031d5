"""Stream wrappers that bound how far a parser searches through padding or corrupt data."""

import io
from typing import BinaryIO


class ByteLimitedStream(io.RawIOBase):
    """A stream that reports end of file after `max_bytes` are read without a reset.

    A forward seek resets the limit, because it shows that the parser found a valid structure. A
    backward seek does not, because parsers repeat those while searching for a sync byte.
    """

    def __init__(self, stream: BinaryIO, max_bytes: int) -> None:
        self._stream = stream
        self._max_bytes = self._remaining_bytes = max_bytes

    def reset_limit(self) -> None:
        """Allow another `max_bytes` to be read."""
        self._remaining_bytes = self._max_bytes

    def readable(self) -> bool:
        """Return True, because the stream supports `read`."""
        return True

    def seekable(self) -> bool:
        """Return True, because the stream supports `seek`."""
        return True

    def read(self, size: int = -1) -> bytes:
        """Return up to `size` bytes, or no bytes once the limit is reached."""
        data = self._stream.read(size) if self._remaining_bytes > 0 else b""
        self._remaining_bytes -= len(data)
        return data

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        """Seek to `offset` from `whence`, and return the new position in bytes."""
        previous_position = self._stream.tell()
        position = self._stream.seek(offset, whence)
        if position > previous_position:
            self.reset_limit()
        return position

    def tell(self) -> int:
        """Return the current position in bytes."""
        return self._stream.tell()


class CallLimitedStream:
    """A proxy for `stream` that reports end of file after `remaining_calls` calls of `read`."""

    def __init__(self, stream: BinaryIO, remaining_calls: float) -> None:
        self._stream = stream
        self.remaining_calls = remaining_calls

    def read(self, size: int = -1) -> bytes:
        """Return up to `size` bytes, or no bytes once the call limit is reached."""
        self.remaining_calls -= 1
        return self._stream.read(size) if self.remaining_calls >= 0 else b""

    def __getattr__(self, name: str) -> object:
        return getattr(self._stream, name)
