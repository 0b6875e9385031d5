"""Decode selected frames of a clip with minimal decoding.

A frame's number is its index in a full sequential decode, as in MegaDetector's `frame_number`.
Frames are located by counting and never by timestamp, because cameras write AVI files with
out-of-order timestamps.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import chain, count, dropwhile, islice, pairwise
from pathlib import Path
from typing import BinaryIO, NamedTuple

import av
from av.container import InputContainer
from PIL import Image

from camtrap_al.media.image import UnreadableMediaError, open_media_file
from camtrap_al.media.read_limits import ByteLimitedStream

MAX_SECONDS = 30 * 60
MAX_FRAME_PIXELS = 36_000_000  # 8K
# The maximum that a demuxer may read for the header, or to find and read one frame.
MAX_SEARCH_BYTES = 32 * 2**20

_PROBE_LENGTHS = (2, 6, 18)  # packets; encoders write at most 16 consecutive B-frames
_DEFAULT_FRAME_RATE = 30.0
# Excludes playlist formats, with which FFmpeg would open other files and URLs.
_CONTAINER_OPTIONS = {"format_whitelist": "avi,mov,asf,mpeg,mpegts,matroska"}
_CORRUPT_MESSAGE = "not a video, or its header is damaged"


class _Gop(NamedTuple):
    """A group of pictures: the packets from one key frame to the next, and their frames.

    In an open GOP, leading frames are displayed before the key frame and need the previous GOP.
    """

    start: int  # packet index
    stop: int
    first_number: int
    frame_count: int


class _GopRun(NamedTuple):
    """Consecutive `gops` that are decoded without a reset, up to the frame `last_number`."""

    gops: list[_Gop]
    last_number: int


def demux_packets(
    container: InputContainer, tracks: Sequence[av.stream.Stream]
) -> Iterator[av.Packet]:
    """Yield the non-empty packets of `tracks` in `container`, up to the first corrupt data."""
    # MPEG-TS reports a lost sync byte as BlockingIOError.
    with suppress(av.InvalidDataError, BlockingIOError):
        yield from (packet for packet in container.demux(list(tracks)) if packet.size)


class Clip:
    """A video that supports random access by frame number.

    Create it with `open_clip`. It is not thread-safe.
    """

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = ByteLimitedStream(stream, MAX_SEARCH_BYTES)
        self._leading_counts: dict[int, int] = {}  # by `_Gop.start`, for the GOPs probed so far
        with self._open_container() as container:
            if not container.streams.video or not container.streams.video[0].codec_context:
                raise UnreadableMediaError("it holds no video that can be decoded")
            video = container.streams.video[0]
            self.frame_rate = float(video.average_rate or video.guessed_rate or _DEFAULT_FRAME_RATE)
            self.stated_duration = (container.duration or 0) / av.time_base
            self.creation_time = container.metadata.get("creation_time", "")
            self._may_reorder = video.codec_context.codec.reorder
            pixel_count = video.codec_context.width * video.codec_context.height
        if self.stated_duration > MAX_SECONDS:
            raise UnreadableMediaError(f"longer than the limit of {MAX_SECONDS // 60} minutes")
        if pixel_count > MAX_FRAME_PIXELS:
            raise UnreadableMediaError(
                f"larger than the limit of {MAX_FRAME_PIXELS // 10**6} megapixels"
            )

    @contextmanager
    def _open_decoder(self) -> Iterator[tuple[av.VideoCodecContext, Iterator[av.Packet]]]:
        """Yield a decoder and the video packets, each with its index in the file as its `pts`."""
        with self._open_container() as container:
            decoder = container.streams.video[0].codec_context
            decoder.thread_count = 1  # callers parallelise over files
            yield decoder, self._read_packets(container)

    def _open_container(self) -> InputContainer:
        self._stream.seek(0)
        self._stream.reset_limit()
        return av.open(self._stream, "r", container_options=_CONTAINER_OPTIONS)

    def _read_packets(self, container: InputContainer) -> Iterator[av.Packet]:
        for index, packet in enumerate(demux_packets(container, container.streams.video[:1])):
            self._stream.reset_limit()
            packet.pts = index  # the decoder copies it to the packet's frame
            yield packet

    @cached_property
    def _gops(self) -> list[_Gop]:
        """The GOPs in file order. The first includes any packets before the first key frame."""
        with self._open_decoder() as (_, packets):
            flags = [(packet.is_keyframe, packet.is_discard) for packet in packets]
        key_indices = [
            index for index, (is_key, is_discard) in enumerate(flags) if is_key and not is_discard
        ]
        gops, first_number = [], 0
        for start, stop in pairwise([0, *key_indices[1:], len(flags)]):
            gop = _Gop(start, stop, first_number, sum(not flag for _, flag in flags[start:stop]))
            if start == 0 and (key_indices[:1] != [0] or self._locate_key_frames([gop]) != [0]):
                # A trimmed clip may start with frames whose reference frames are missing.
                with self._open_decoder() as (decoder, packets):
                    frame_count = sum(1 for _ in _decode_packets(decoder, [islice(packets, stop)]))
                gop = gop._replace(frame_count=frame_count)
            gops.append(gop)
            first_number += gop.frame_count
        return gops

    @property
    def frame_count(self) -> int:
        """The number of frames in the clip."""
        return self._gops[-1].first_number + self._gops[-1].frame_count

    def find_nearest_key_frames(self, numbers: Sequence[float]) -> list[int]:
        """Return the number of a key frame, which decodes fastest, near each of `numbers`."""
        gops = [
            min(self._gops, key=lambda gop: abs(gop.first_number - number)) for number in numbers
        ]
        return [min(number, self.frame_count - 1) for number in self._locate_key_frames(gops)]

    def _locate_key_frames(self, gops: Sequence[_Gop]) -> list[int]:
        """Return the number of the key frame of each of `gops`."""
        unknown_gops = sorted({gop for gop in gops if gop.start not in self._leading_counts})
        if unknown_gops and self._may_reorder:
            with self._open_decoder() as (decoder, packets):
                for gop in unknown_gops:
                    gop_packets = _slice_packets(packets, gop.start, gop.stop)
                    self._leading_counts[gop.start] = _count_leading_frames(decoder, gop_packets)
        return [gop.first_number + self._leading_counts.get(gop.start, 0) for gop in gops]

    def iter_frames(self, numbers: Iterable[int]) -> Iterator[tuple[int, av.VideoFrame]]:
        """Yield (number, frame), in ascending order, for each of `numbers` that can be decoded."""
        requested = set(numbers)
        if requested == {0}:  # needs no index of the file
            with self._open_decoder() as (decoder, packets):
                yield from enumerate(islice(_decode_packets(decoder, [packets]), 1))
            return
        runs = self._plan_runs(
            sorted(number for number in requested if 0 <= number < self.frame_count)
        )
        with self._open_decoder() as (decoder, packets):
            for run in runs:
                for number, frame in self._decode_run(decoder, packets, run):
                    if number in requested:
                        yield number, frame
                    if number >= run.last_number:
                        break

    def _plan_runs(self, numbers: list[int]) -> list[_GopRun]:
        """Return the runs that contain the sorted frame `numbers`."""
        requested: dict[int, list[int]] = defaultdict(list)  # by GOP index
        for number in numbers:
            index = bisect_right(self._gops, number, key=lambda gop: gop.first_number) - 1
            requested[index].append(number)
        self._locate_key_frames(
            [self._gops[index] for index in requested if index - 1 not in requested]
        )
        runs: list[_GopRun] = []
        for index, gop_numbers in requested.items():
            gop = self._gops[index]
            leading_count = self._leading_counts.get(gop.start) if self._may_reorder else 0
            if index and leading_count == gop.stop - gop.start:
                # Decoding cannot start at this key frame, as with H.264's intra refresh.
                return [_GopRun(self._gops, numbers[-1])]
            if index == 0 or (
                leading_count is not None and gop_numbers[0] >= gop.first_number + leading_count
            ):
                gops = [gop]
            elif index - 1 in requested:
                gops = runs.pop().gops
                gops.append(gop)
            else:
                gops = [self._gops[index - 1], gop]
            runs.append(_GopRun(gops, gop_numbers[-1]))
        return runs

    def _decode_run(
        self, decoder: av.VideoCodecContext, packets: Iterator[av.Packet], run: _GopRun
    ) -> Iterator[tuple[int, av.VideoFrame]]:
        """Yield (number, frame) for `run`, from its first key frame or the start of the clip."""
        first_gop = run.gops[0]
        counters = {gop.start: count(gop.first_number) for gop in run.gops}
        batches = (_slice_packets(packets, gop.start, gop.stop) for gop in run.gops)
        if first_gop.start == 0:
            frames = _decode_packets(decoder, batches)
        else:
            key_number = first_gop.first_number + self._leading_counts.get(first_gop.start, 0)
            counters[first_gop.start] = count(key_number)
            if run == ([first_gop], key_number):
                batches = (islice(batch, 1) for batch in batches)
            frames = dropwhile(
                lambda frame: frame.pts != first_gop.start and (frame.pts or 0) < first_gop.stop,
                _decode_packets(decoder, batches),
            )
        starts = list(counters)
        for frame in frames:
            yield next(counters[starts[bisect_right(starts, frame.pts or 0) - 1]]), frame


@contextmanager
def open_clip(file: Path) -> Iterator[Clip]:
    """Yield the `Clip` in `file`, or raise `UnreadableMediaError`."""
    with open_media_file(file) as stream:
        try:
            yield Clip(stream)
        except av.FFmpegError, OSError, UnicodeError:
            raise UnreadableMediaError(_CORRUPT_MESSAGE) from None


def _slice_packets(packets: Iterator[av.Packet], start: int, stop: int) -> Iterator[av.Packet]:
    """Advance `packets` to the index `start`, and return an iterator that ends before `stop`."""
    return islice(dropwhile(lambda packet: (packet.pts or 0) < start, packets), stop - start)


def _decode_packets(
    decoder: av.VideoCodecContext, batches: Iterable[Iterable[av.Packet]]
) -> Iterator[av.VideoFrame]:
    """Reset `decoder`, and yield the frames of `batches`. An error skips the rest of its batch."""
    decoder.flush_buffers()
    for batch in chain(batches, [[None]]):  # None drains the decoder
        with suppress(av.FFmpegError):
            for packet in batch:
                yield from decoder.decode(packet)


def _count_leading_frames(decoder: av.VideoCodecContext, packets: Iterator[av.Packet]) -> int:
    """Return how many of one GOP's `packets` follow its key frame but are displayed before it.

    They directly follow the key frame, so the count ends at the first packet displayed after it.
    If the key frame cannot be decoded on its own, return the number of `packets`.
    """
    prefix: list[av.Packet] = []
    for prefix_length in _PROBE_LENGTHS:
        prefix += islice(packets, prefix_length - len(prefix))
        displayed = [frame.pts for frame in _decode_packets(decoder, [prefix])]
        if not prefix or prefix[0].pts not in displayed:
            break
        trailing = displayed[displayed.index(prefix[0].pts) + 1 :]
        for leading_count, packet in enumerate(prefix[1:]):
            if packet.pts in trailing or packet.is_discard:
                return leading_count
    else:
        return len(prefix) - 1
    return len(prefix) + sum(1 for _ in packets)


def frame_to_image(frame: av.VideoFrame, min_side: int | None = None) -> Image.Image:
    """Return `frame` as an upright RGB image, with its shorter side reduced to `min_side`."""
    scale = min(1, min_side / min(frame.width, frame.height)) if min_side else 1
    width, height = (max(1, round(side * scale)) for side in (frame.width, frame.height))
    pixels = frame.to_ndarray(width=width, height=height, format="rgb24", interpolation="AREA")
    image = Image.fromarray(pixels)
    return image.rotate(frame.rotation, expand=True) if frame.rotation else image


def get_upright_size(frame: av.VideoFrame) -> tuple[int, int]:
    """Return the (width, height) of `frame` after its rotation is applied."""
    return (frame.height, frame.width) if frame.rotation % 180 else (frame.width, frame.height)


def read_frames(
    file: Path, numbers: Sequence[int], min_side: int | None = None
) -> list[Image.Image]:
    """Return the images of the frame `numbers` in `file`, or raise `UnreadableMediaError`.

    `min_side` is as in `frame_to_image`.
    """
    with open_clip(file) as clip:
        images = {
            number: frame_to_image(frame, min_side) for number, frame in clip.iter_frames(numbers)
        }
    if missing := set(numbers) - set(images):
        raise UnreadableMediaError(f"damaged video data (frame {min(missing)} cannot be decoded)")
    return [images[number] for number in numbers]


def iter_playback_frames(
    file: Path, start_second: float, max_side: int, rate: float
) -> Iterator[tuple[float, Image.Image]]:
    """Yield (time in seconds, image) from `start_second` to the end of the clip in `file`.

    It yields about `rate` images per second, each at most `max_side` pixels on a side.
    """
    with open_clip(file) as clip:
        step = max(1, round(clip.frame_rate / rate))
        first_number = max(0, round(start_second * clip.frame_rate))
        for number, frame in clip.iter_frames(range(first_number, clip.frame_count, step)):
            shorter, longer = sorted((frame.width, frame.height))
            yield number / clip.frame_rate, frame_to_image(frame, max_side * shorter // longer)
