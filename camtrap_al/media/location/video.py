"""Remove the metadata that can hold a location from a clip, without re-encoding it."""

import io
import os
import re
import struct
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import av
from av.container import InputContainer

from camtrap_al.media.image import MediaIOError, UnreadableMediaError
from camtrap_al.media.location.image import LOCATION_KEYWORDS, overwrite_jpeg_metadata
from camtrap_al.media.video import demux_packets, open_clip

# By demuxer, in order of preference. Cameras put codecs in MP4 files that only `mov` accepts.
_MUXERS = {
    "mov": ("mp4", "mov"),
    "matroska": ("matroska",),
    "asf": ("asf",),
    "mpeg": ("vob",),
    "mpegts": ("mpegts",),
}
_DEMUXER_OPTIONS = {"format_whitelist": ",".join(("avi", *_MUXERS))}
_ALLOWED_KEYS = ("creation_time", "date")

# Headers, indices, the capture time (IDIT, ICRD), and video, palette and audio packets.
_ALLOWED_AVI_CHUNK = re.compile(
    rb"avih|strh|strf|vprp|dmlh|indx|idx1|ix..|..ix|IDIT|ICRD|\d\d(dc|db|pc|wb)"
)
_AVI_CHUNK_ID = re.compile(rb"[ -~]{4}")

# FFmpeg does not report XMP, which is at the start or the end of a clip.
_XMP_LOCATION = re.compile(rb"GPSLatitude|GPSCoordinates|:Location|photoshop:City")
_XMP_SEARCH_BYTES = 2**19

# AVCHD cameras put 5-byte records in an H.264 SEI message. Tags 0xB0 to 0xCA are GPS fields.
_AVCHD_SIGNATURE = bytes.fromhex("17ee8c60f84d11d98cd60800200c9a66") + b"MDPM"
_AVCHD_RECORD = re.compile(rb"(?:(?:(?<=\x00\x00)\x03)?+.){5}", re.DOTALL)
_AVCHD_GPS_TAG = re.compile(rb"[\xb0-\xca]")


class _SourceReader(io.BufferedReader):
    """A source file that raises `MediaIOError`, so that any `OSError` comes from the target."""

    def __init__(self, source: Path) -> None:
        try:
            super().__init__(source.open("rb", buffering=0))
        except OSError as error:
            raise MediaIOError.from_os_error(error) from None

    def read(self, size: int | None = -1, /) -> bytes:
        """Return up to `size` bytes. Raises `MediaIOError` if the read fails."""
        try:
            return super().read(size)
        except OSError as error:
            raise MediaIOError.from_os_error(error) from None


def strip_clip_metadata(source: Path, target: Path) -> None:
    """Write the clip `source` to `target` with only its video, audio, rotation and capture time.

    Raises `UnreadableMediaError` if a frame of `source` cannot be copied, and `OSError` only if
    `target` cannot be written. The copy of a corrupt clip ends where `open_clip` stops reading.
    """
    frame_count = _count_frames(source)
    with _SourceReader(source) as stream:
        is_avi = stream.read(4) == b"RIFF"
        try:
            (_filter_avi if is_avi else _remux_clip)(stream, target)
        except (av.FFmpegError, ValueError) as error:
            # After a write error, closing the muxer raises an `FFmpegError` that masks it.
            cause = error.__context__
            if isinstance(cause, OSError) and not isinstance(cause, av.FFmpegError):
                raise cause from None
            raise UnreadableMediaError(f"cannot be remuxed ({error})") from None
    if _count_frames(target) != frame_count:
        raise UnreadableMediaError("malformed container: a copy would lose frames")


def has_clip_location(source: Path) -> bool:
    """Return whether the clip `source` has a location tag, a data track or tagged frames.

    Raises `UnreadableMediaError`.
    """
    with open_clip(source), source.open("rb") as stream:
        head = stream.read(_XMP_SEARCH_BYTES)
        stream.seek(max(source.stat().st_size - _XMP_SEARCH_BYTES, 0))
        if _XMP_LOCATION.search(head + stream.read()):
            return True
        with _open_container(stream) as container:
            first_packet = bytes(next(container.demux(container.streams.video[0])))
            return (
                bool(LOCATION_KEYWORDS.search(repr(container.metadata)))
                or any(track.type not in ("video", "audio") for track in container.streams)
                or _clear_packet_metadata(first_packet) != first_packet
            )


def _count_frames(clip_file: Path) -> int:
    with open_clip(clip_file) as clip:
        return clip.frame_count


def _open_container(stream: BinaryIO) -> InputContainer:
    stream.seek(0)
    return av.open(stream, "r", container_options=_DEMUXER_OPTIONS)


def _remux_clip(stream: BinaryIO, target: Path) -> None:
    with _open_container(stream) as source:
        *preferred_muxers, last_muxer = _MUXERS[source.format.name.partition(",")[0]]
        if source.metadata.get("major_brand", "").startswith("qt"):
            preferred_muxers = []
    for muxer in preferred_muxers:
        with suppress(ValueError):  # it does not support one of the codecs
            return _copy_tracks(stream, target, muxer)
    return _copy_tracks(stream, target, last_muxer)


def _copy_tracks(stream: BinaryIO, target: Path, muxer: str) -> None:
    options = {"fflags": "+bitexact"}  # makes two copies of one clip identical
    with (
        _open_container(stream) as source,
        target.open("wb") as output_stream,
        av.open(output_stream, "w", muxer, container_options=options) as output,
    ):
        output.metadata.update(
            {key: source.metadata[key] for key in _ALLOWED_KEYS if key in source.metadata}
        )
        audio_tracks = [track for track in source.streams.audio if track.codec_context]
        tracks = [source.streams.video[0], *audio_tracks]
        output_tracks = {
            track.index: output.add_stream_from_template(track, opaque=True) for track in tracks
        }
        for packet in demux_packets(source, tracks):
            if packet.stream_index == tracks[0].index:
                packet.update(_clear_packet_metadata(bytes(packet)))
            packet.stream = output_tracks[packet.stream_index]
            output.mux(packet)


def _filter_avi(stream: BinaryIO, target: Path) -> None:
    """Copy an AVI file with its metadata chunks zeroed. A remux would lose its capture time."""
    file_size = stream.seek(0, os.SEEK_END)
    stream.seek(0)
    with target.open("wb") as output:
        while len(header := stream.read(8)) == 8:
            chunk_id, size = struct.unpack("<4sI", header)
            size = min(size + size % 2, file_size - stream.tell())
            if chunk_id in (b"RIFF", b"LIST"):  # the list type, which its chunks follow
                output.write(header + stream.read(4))
            elif _ALLOWED_AVI_CHUNK.fullmatch(chunk_id):
                output.write(header + _clear_packet_metadata(stream.read(size)))
            elif _AVI_CHUNK_ID.fullmatch(chunk_id):
                output.write(b"JUNK" + header[4:])
                output.seek(stream.seek(size, os.SEEK_CUR))
            else:
                break
        output.truncate(file_size)


def _clear_packet_metadata(packet: bytes) -> bytes:
    """Return `packet`, at the same length, without its Motion JPEG tags or AVCHD GPS records."""
    if packet.startswith(b"\xff\xd8"):
        return overwrite_jpeg_metadata(packet)
    cleared = bytearray(packet)
    if (start := packet.find(_AVCHD_SIGNATURE)) >= 0:
        start += len(_AVCHD_SIGNATURE) + 1
        for _ in range(int.from_bytes(packet[start - 1 : start])):
            if not (record := _AVCHD_RECORD.match(packet, start)):
                break
            if _AVCHD_GPS_TAG.match(record[0]):
                # Bytes 0 and 3 stay, as they may form an H.264 emulation prevention sequence.
                cleared[start : record.end()] = re.sub(rb"[^\x00\x03]", b"\xff", record[0])
            start = record.end()
    return bytes(cleared)
