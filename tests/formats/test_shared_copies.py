"""Copies for sharing have no location, and the same pixels, orientation and capture time."""

import errno
import io
import struct
from datetime import datetime
from types import SimpleNamespace

import av
import numpy as np
import pytest
from PIL import ExifTags, Image, PngImagePlugin

from camtrap_al.media.headers import read_header
from camtrap_al.media.image import UnreadableMediaError, decode_image
from camtrap_al.media.location.copies import copy_without_location, has_location
from camtrap_al.media.video import read_frames

Tag = ExifTags.Base
SECRET = b"Lynx den"
LATITUDE = (51.0, 12.0, 44.0)
CAPTURE_TIME = datetime(2024, 5, 1, 6, 7, 8)
XMP = b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><Location>%s</Location></x:xmpmeta>' % SECRET


def make_image(seed=0):
    """Return a 64x48 RGB noise image generated from `seed`."""
    return Image.fromarray(np.random.default_rng(seed).integers(0, 255, (48, 64, 3), np.uint8))


def make_exif(maker_note=SECRET, capture_time="2024:05:01 06:07:08"):
    """Return EXIF bytes with GPS tags, `maker_note` and `capture_time`."""
    exif = Image.Exif()
    exif.update({Tag.Orientation: 6, Tag.Make: "Acme", Tag.ImageDescription: SECRET.decode()})
    exif[ExifTags.IFD.GPSInfo] = {1: "N", 2: LATITUDE, 3: "E", 4: (5.0, 20.0, 28.0)}
    exif[ExifTags.IFD.Exif] = {Tag.DateTimeOriginal: capture_time, Tag.MakerNote: maker_note}
    return exif.tobytes()


def encode_jpeg(**options):
    """Return the JPEG bytes of a noise image, saved with Pillow's `options`."""
    make_image().save(stream := io.BytesIO(), "JPEG", **options)
    return stream.getvalue()


def strip_copy(source):
    """Return the stripped copy of `source`, having checked that no location bytes remain."""
    original_bytes, target = source.read_bytes(), source.with_stem("copy")
    copy_without_location(source, target)
    assert source.read_bytes() == original_bytes
    for secret in (SECRET, *(struct.pack(f"{order}4I", 51, 1, 12, 1) for order in "<>")):
        assert secret not in target.read_bytes()
    assert has_location(source) and not has_location(target)
    return target


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.jpg", {"xmp": XMP, "comment": SECRET, "restart_marker_blocks": 1}),
        ("a.jpg", {"progressive": True}),
        ("a.jpg", {"format": "MPO", "save_all": True, "append_images": [make_image(1)]}),
        ("a.jpg", {"format": "PNG"}),
        ("a.png", {}),
        ("a.webp", {"xmp": XMP}),
        ("a.tif", {}),
        ("a.tif", {"big_tiff": True}),
    ],
)
def test_still_loses_only_its_location(tmp_path, name, options):
    text_chunks = PngImagePlugin.PngInfo()
    text_chunks.add_text("Place", SECRET.decode())
    make_image().save(source := tmp_path / name, exif=make_exif(), pnginfo=text_chunks, **options)
    with source.open("ab") as stream:
        stream.write(encode_jpeg(exif=make_exif()))  # an embedded preview
    target = strip_copy(source)
    assert decode_image(target.read_bytes()).size == (48, 64)
    assert (
        decode_image(target.read_bytes()).tobytes() == decode_image(source.read_bytes()).tobytes()
    )
    assert read_header(target).tags.taken_at == CAPTURE_TIME
    with Image.open(target) as image:
        assert image.getexif()[Tag.Make] == "Acme"


@pytest.mark.parametrize("compression", ["tiff_lzw", "jpeg"])
def test_compressed_tiff_keeps_every_page(tmp_path, compression):
    options = {"save_all": True, "append_images": [make_image(1)], "tiffinfo": {Tag.XMLPacket: XMP}}
    make_image().save(source := tmp_path / "a.tif", compression=compression, **options)
    with Image.open(strip_copy(source)) as copy, Image.open(source) as original:
        for page_index in (0, 1):
            copy.seek(page_index)
            original.seek(page_index)
            assert copy.tobytes() == original.tobytes()


def test_capture_time_moves_out_of_the_maker_note(tmp_path):
    maker_note = b"\x01\xf1".ljust(22, b"\0") + struct.pack("<6H", 8, 7, 6, 5, 1, 2024) + SECRET
    make_image().save(source := tmp_path / "a.jpg", exif=make_exif(maker_note, capture_time=""))
    assert read_header(strip_copy(source)).tags.taken_at == CAPTURE_TIME


@pytest.mark.parametrize("extension", ["jpg", "png", "bmp", "webp", "tif"])
def test_still_without_metadata_is_copied_unchanged(tmp_path, extension):
    make_image().save(source := tmp_path / f"a.{extension}")
    copy_without_location(source, target := source.with_stem("copy"))
    assert target.read_bytes() == source.read_bytes()


def write_clip(file, codec, metadata, edit_packet=bytes, rotation=0):
    """Write a six-frame clip with `codec` and `metadata` to `file`, and return `file`.

    `edit_packet` transforms the bytes of each packet. `rotation` is in degrees.
    """
    with av.open(str(file), "w") as container:
        container.metadata.update(metadata)
        track = container.add_stream(codec, rate=25, width=64, height=48)
        track.codec_context.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        if rotation:
            track.set_display_rotation(rotation)
        frames = [av.VideoFrame.from_image(make_image(seed)) for seed in range(6)]
        for packet in (packet for frame in (*frames, None) for packet in track.encode(frame)):
            edited = av.Packet(edit_packet(bytes(packet)))
            for name in ("stream", "time_base", "pts", "dts", "is_keyframe"):
                setattr(edited, name, getattr(packet, name))
            container.mux(edited)
    return file


def assert_same_frames(source, target):
    """Assert that the clips `source` and `target` decode to identical frames."""
    assert read_frames(target, range(6)) == read_frames(source, range(6))


@pytest.mark.parametrize(
    ("extension", "codec"),
    [("mp4", "libx264"), ("mov", "mjpeg"), ("3gp", "mpeg4"), ("mkv", "libx264"), ("wmv", "wmv2")],
)
def test_clip_loses_only_its_location(tmp_path, extension, codec):
    metadata = {"location": "+51.2128+005.3412/", "comment": SECRET.decode()}
    metadata["creation_time"] = f"{CAPTURE_TIME.isoformat()}Z"
    rotation = 90 if extension == "mp4" else 0
    source = write_clip(tmp_path / f"a.{extension}", codec, metadata, rotation=rotation)
    target = strip_copy(source)
    assert_same_frames(source, target)
    assert read_header(target).container_time == read_header(source).container_time
    assert read_frames(target, [0])[0].size == ((48, 64) if rotation else (64, 48))


@pytest.mark.parametrize("extension", ["avi", "mov"])
def test_motion_jpeg_frames_lose_their_exif(tmp_path, extension):
    frame = encode_jpeg(exif=make_exif())
    metadata = {"comment": SECRET.decode()}
    source = write_clip(tmp_path / f"a.{extension}", "mjpeg", metadata, lambda packet: frame)
    assert_same_frames(source, strip_copy(source))


def test_avchd_clip_loses_gps_records_and_keeps_time_records(tmp_path):
    time_records = bytes.fromhex("18 02202405 19 01060708")
    gps_records = bytes.fromhex("b0 02020001 b1 4e00000300 b2 00330001 b3 000c0001 b4 002c0001")
    payload = bytes.fromhex("17ee8c60f84d11d98cd60800200c9a66") + b"MDPM\x07"
    payload += time_records + gps_records
    sei = b"\0\0\0\x01\x06\x05" + bytes([len(payload) - 1]) + payload + b"\x80"
    source = write_clip(tmp_path / "a.mts", "libx264", {}, lambda packet: sei + packet)
    target = strip_copy(source)
    assert_same_frames(source, target)
    assert time_records in target.read_bytes()
    assert bytes.fromhex("b4 002c0001") not in target.read_bytes()


def test_program_stream_keeps_its_frames(tmp_path):
    source = write_clip(tmp_path / "a.mpg", "mpeg2video", {})
    copy_without_location(source, target := tmp_path / "copy.mpg")
    assert_same_frames(source, target)


@pytest.mark.parametrize("name", ["a.jpg", "a.mp4"])
def test_unparsable_file_is_not_copied(tmp_path, name):
    (source := tmp_path / name).write_bytes(SECRET * 10)
    with pytest.raises(UnreadableMediaError):
        copy_without_location(source, source.with_stem("copy"))


def test_corrupt_transport_stream_is_copied_up_to_the_corruption(tmp_path):
    source = write_clip(tmp_path / "a.mts", "libx264", {})
    source.write_bytes(source.read_bytes() + bytes(300_000))
    copy_without_location(source, target := tmp_path / "copy.mts")
    # The demuxer drops the last frame, whose end it cannot find.
    assert read_frames(target, range(5)) == read_frames(source, range(5))


def test_write_error_is_not_reported_as_an_unreadable_clip(tmp_path):
    class FullDisk(io.BytesIO):
        def write(self, data):
            raise OSError(errno.ENOSPC, "No space left on device")

    source = write_clip(tmp_path / "a.mts", "libx264", {})
    with pytest.raises(OSError, match="No space left"):
        copy_without_location(source, SimpleNamespace(open=lambda mode: FullDisk()))
