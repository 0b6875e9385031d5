"""Parsers stop early in padding. The tests count bytes read instead of measuring time."""

import io
import random

import av
import pytest

from camtrap_al.media import video
from camtrap_al.media.image import (
    MediaIOError,
    UnreadableMediaError,
    decode_image,
    open_header,
    read_bytes,
)
from tests.media.clips import draw_animal_frames, write_clip

IMAGES = draw_animal_frames(frame_count=30, entry_frame=0, exit_frame=30)
PADDING_SIZE = 64 * 2**20
CODECS = {
    **dict.fromkeys(("mp4", "mkv", "mts"), "libx264"),
    "avi": "mjpeg",
    "mpg": "mpeg2video",
    "asf": "msmpeg4v2",
}


class CountingStream(io.BytesIO):
    """An in-memory stream that counts the bytes read in `byte_count`."""

    byte_count = 0

    def read(self, size=-1):
        """Return up to `size` bytes, and add their number to `byte_count`."""
        data = super().read(size)
        self.byte_count += len(data)
        return data


@pytest.fixture
def clip_bytes(tmp_path, monkeypatch, extension):
    """The content of a clip with `extension`, with the search limit reduced to 256 KiB."""
    monkeypatch.setattr(video, "MAX_SEARCH_BYTES", 2**18)
    file = tmp_path / f"clip.{extension}"
    return write_clip(file, IMAGES, CODECS[extension], rate=25).read_bytes()


@pytest.mark.parametrize("extension", CODECS)
@pytest.mark.parametrize("padding", [b"\0", b"\xff"])
def test_clip_with_padding_as_header_is_rejected_early(clip_bytes, padding):
    stream = CountingStream(clip_bytes[:12] + padding * PADDING_SIZE)
    with pytest.raises((UnreadableMediaError, av.FFmpegError)):
        video.Clip(stream)
    assert stream.byte_count < PADDING_SIZE / 8


@pytest.mark.parametrize("extension", CODECS)
def test_clip_with_trailing_zeros_is_read(clip_bytes):
    stream = CountingStream(clip_bytes + bytes(PADDING_SIZE))
    clip = video.Clip(stream)
    assert clip.frame_count >= len(IMAGES) - 1
    assert [number for number, _ in clip.iter_frames([0, 20])] == [0, 20]
    assert stream.byte_count < PADDING_SIZE


@pytest.mark.parametrize("extension", ["mts"])
def test_resynchronisation_does_not_reset_byte_limit(clip_bytes):
    stream = CountingStream(clip_bytes + random.Random(0).randbytes(PADDING_SIZE // 4))
    assert video.Clip(stream).frame_count >= len(IMAGES) - 1
    assert stream.byte_count < PADDING_SIZE // 4


@pytest.mark.parametrize("extension", ["avi"])
def test_search_limit_applies_per_frame(clip_bytes, monkeypatch):
    monkeypatch.setattr(video, "MAX_SEARCH_BYTES", len(clip_bytes) // 3)
    assert video.Clip(io.BytesIO(clip_bytes)).frame_count == len(IMAGES)


@pytest.mark.parametrize("padding", [b"\0", b"\xff", b"\xff\xfe\0\2"])
def test_jpeg_with_padding_as_header_is_rejected_early(padding):
    stream = CountingStream(b"\xff\xd8\xff\xfe\0\2" + padding * 2**22)
    with pytest.raises(UnreadableMediaError):
        open_header(stream)
    assert stream.byte_count < 2**20


def test_jpeg_with_padding_between_segments_is_decoded():
    IMAGES[0].save(stream := io.BytesIO(), "JPEG")
    data = stream.getvalue()
    padded = data.replace(b"\xff\xdb", bytes(2**16) + b"\xff\xdb", 1)
    assert decode_image(padded).tobytes() == decode_image(data).tobytes()


def test_media_io_error_is_raised_only_for_os_errors(tmp_path):
    (directory := tmp_path / "a.jpg").mkdir()
    with pytest.raises(MediaIOError, match="cannot be read"):
        read_bytes(directory)
    with pytest.raises(UnreadableMediaError, match="file is missing") as raised:
        read_bytes(tmp_path / "b.jpg")
    assert not isinstance(raised.value, MediaIOError)
