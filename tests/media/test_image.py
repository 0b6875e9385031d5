"""Still image decoding, EXIF parsing and parallel reading."""

import csv
import io
import struct
from datetime import datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from camtrap_al.media import image as image_module
from camtrap_al.media import parallel
from camtrap_al.media.digests import compute_file_digest
from camtrap_al.media.exif import parse_reconyx_tags
from camtrap_al.media.headers import read_header
from camtrap_al.media.image import UnreadableMediaError, decode_image, read_bytes
from camtrap_al.media.metadata import extract_image_metadata
from tests.media.images import encode_image, make_noise_image

# pytest discards the warning filter that `camtrap_al.media.image` installs on import.
pytestmark = pytest.mark.filterwarnings("ignore:::PIL.Image", "ignore:::PIL.TiffImagePlugin")

JPEG = encode_image(make_noise_image(), exif_tags={0x9003: "2021:04:11 20:43:09"}, orientation=6)


def read_metadata(data):
    """Return the metadata of the image encoded in `data`."""
    return extract_image_metadata(data, decode_image(data, 32))


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"", "0 bytes"),
        (b"<html>not found</html>", "not an image"),
        (bytes(5000), "not an image"),
        (JPEG[: len(JPEG) // 2], "truncated"),
        (JPEG[:-200], "truncated"),
        (encode_image(make_noise_image(), "PNG")[:2000], "truncated"),
    ],
    ids=["empty", "text", "zeros", "half", "tail", "png"],
)
def test_invalid_file_raises_error_with_reason(data, reason):
    with pytest.raises(UnreadableMediaError, match=reason):
        decode_image(data, 16)


def test_jpeg_without_end_marker_is_decoded():
    assert np.array_equal(np.array(decode_image(JPEG[:-2])), np.array(decode_image(JPEG)))


@pytest.mark.parametrize("options", [{}, {"restart_marker_rows": 1}, {"progressive": True}])
def test_slightly_truncated_jpeg_is_decoded(options):
    data = encode_image(make_noise_image(16, 12).resize((640, 480)), **options)
    assert np.array_equal(
        np.array(decode_image(data[:-40]))[:440], np.array(decode_image(data))[:440]
    )
    assert decode_image(data[:-40], 60).size == (80, 60)


def test_missing_and_oversized_files_raise_errors(tmp_path, monkeypatch):
    with pytest.raises(UnreadableMediaError, match="missing"):
        read_bytes(tmp_path / "a.jpg")
    assert compute_file_digest(tmp_path / "a.jpg") is None
    (tmp_path / "a.jpg").write_bytes(JPEG)
    assert compute_file_digest(tmp_path / "a.jpg") == read_metadata(JPEG).digest
    monkeypatch.setattr(image_module, "MAX_FILE_BYTES", 100)
    with pytest.raises(UnreadableMediaError, match="limit"):
        read_bytes(tmp_path / "a.jpg")


@pytest.mark.parametrize("side", [13_000, 60_000])
def test_pixel_limit_is_enforced_before_decoding(side):
    data = bytearray(encode_image(make_noise_image()))
    struct.pack_into(">HH", data, data.index(b"\xff\xc0") + 5, side, side)
    with pytest.raises(UnreadableMediaError, match="150 megapixels"):
        decode_image(bytes(data))


@given(st.sampled_from(["JPEG", "PNG", "TIFF"]), st.integers(0, 400), st.binary(max_size=6))
def test_corrupt_file_yields_image_or_error_message(format, offset, corrupt_bytes):
    data = encode_image(make_noise_image(), format, 6, {0x9003: "2021:04:11 20:43:09"})
    try:
        metadata = read_metadata(
            data[:offset] + corrupt_bytes + data[offset + len(corrupt_bytes) :]
        )
    except UnreadableMediaError as error:
        assert str(error)
    else:
        assert len(metadata.signature) == 192


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_decode_image_applies_orientation(format, orientation):
    data = encode_image(make_noise_image(), format, orientation)
    expected = ImageOps.exif_transpose(Image.open(io.BytesIO(data)))
    assert expected.size == ((48, 64) if orientation > 4 else (64, 48))
    assert np.array_equal(np.array(decode_image(data)), np.array(expected))
    metadata = read_metadata(data)
    assert (metadata.width, metadata.height, metadata.size) == (*expected.size, len(data))


@pytest.mark.parametrize(
    ("mode", "format"),
    [("L", "JPEG"), ("CMYK", "JPEG"), ("P", "PNG"), ("RGBA", "PNG"), ("CMYK", "TIFF")],
)
def test_decode_image_converts_every_mode_to_rgb(mode, format):
    image = decode_image(
        encode_image(Image.new("RGB", (64, 48), (102,) * 3).convert(mode), format), 8
    )
    assert image.mode == "RGB"
    assert np.allclose(np.array(image), 102, atol=2)


@pytest.mark.parametrize("format", ["PNG", "TIFF"])
@pytest.mark.parametrize("max_value", [4095, 65535])
def test_decode_image_rescales_16_bit_values(format, max_value):
    ramp = np.linspace(0, max_value, 256).astype(np.uint16)[None].repeat(4, 0)
    image = decode_image(encode_image(Image.fromarray(ramp), format))
    assert np.array(image)[0, :, 1].tolist() == list(range(256))


def test_decode_image_respects_min_side():
    data = encode_image(make_noise_image(640, 480))
    assert [decode_image(data, side).height for side in (60, 61, 240, 1000)] == [60, 120, 240, 480]
    assert (read_metadata(data).width, read_metadata(data).height) == (640, 480)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2021:04:11 20:43:09", datetime(2021, 4, 11, 20, 43, 9)),
        ("2021/04/11 20:43:09\0", datetime(2021, 4, 11, 20, 43, 9)),
        ("2021-04-11T20:43", datetime(2021, 4, 11, 20, 43)),
        ("0000:00:00 00:00:00", None),
        ("1970:01:01 00:00:05", None),
        ("2021:13:45 99:00:00", None),
        ("    :  :     :  :  ", None),
    ],
)
def test_exif_time_is_parsed_or_none(text, expected):
    assert (
        read_metadata(encode_image(make_noise_image(), exif_tags={0x9003: text})).taken_at
        == expected
    )


@pytest.mark.parametrize(
    "maker_note",
    [
        b"\x01\xf1" + bytes(20) + struct.pack("<6H", 9, 43, 20, 4, 11, 2021),
        b"\x01\xf1" + bytes(20) + struct.pack(">6H", 9, 43, 20, 4, 11, 2021),
        b"RECONYXUF" + bytes(50) + struct.pack("<5BH", 9, 43, 20, 11, 4, 2021),
    ],
    ids=["hyperfire", "swapped", "ultrafire"],
)
def test_maker_note_supplies_missing_time(maker_note):
    taken_at = read_metadata(
        encode_image(make_noise_image(), exif_tags={0x927C: maker_note})
    ).taken_at
    assert taken_at == datetime(2021, 4, 11, 20, 43, 9)
    assert parse_reconyx_tags(maker_note[:-1]).taken_at is None


def test_real_camera_metadata_matches_exiftool(shared_directory):
    directory = shared_directory / "data" / "camera_files"
    rows = list(csv.DictReader((directory / "expected.csv").read_text().splitlines()))
    assert len(rows) == 20
    for row in rows:
        data = read_bytes(directory / "images" / row["path"])
        metadata = read_metadata(data)
        assert f"{metadata.taken_at:%Y:%m:%d %H:%M:%S}" == row["datetime_original"]
        assert f"{metadata.width}x{metadata.height}" == row["size"]
        if row["reconyx_sequence"]:
            maker_note = Image.open(io.BytesIO(data)).getexif().get_ifd(0x8769)[0x927C]
            assert parse_reconyx_tags(maker_note).taken_at == metadata.taken_at


@pytest.mark.slow
def test_parallel_read_matches_sequential_read(tmp_path, monkeypatch):
    names = [f"{number}.jpg" for number in range(30)]
    for number, name in enumerate(names):
        (tmp_path / name).write_bytes(JPEG + bytes(number) if number % 7 else b"")
    sequential_results = [*map(repr, parallel.read_files(read_header, tmp_path, names))]
    monkeypatch.setattr(parallel, "MIN_PARALLEL_FILES", 0)
    monkeypatch.setattr(parallel, "FILES_PER_TASK", 1)
    assert [*map(repr, parallel.read_files(read_header, tmp_path, names))] == sequential_results
    assert len(set(sequential_results)) == 26
