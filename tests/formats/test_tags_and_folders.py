"""Reading of labels from keywords and from species directories."""

from xml.sax.saxutils import escape

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from camtrap_al.domain.errors import UserError
from camtrap_al.formats.common.label_file import LabelFormat, ReadOptions
from camtrap_al.formats.label_files import read_labels
from camtrap_al.formats.tags.keywords import parse_xmp
from camtrap_al.formats.tags.reader import count_tagged_media
from camtrap_al.services.annotation.details import format_observations

KEYWORD_LIST_TAGS = {
    "lr": ("http://ns.adobe.com/lightroom/1.0/", "hierarchicalSubject"),
    "digiKam": ("http://www.digikam.org/ns/1.0/", "TagsList"),
    "dc": ("http://purl.org/dc/elements/1.1/", "subject"),
}


def make_xmp(**lists):
    """Return an XMP packet with the keyword `lists`, keyed by namespace prefix."""
    body = "".join(
        f'<{KEYWORD_LIST_TAGS[prefix][1]} xmlns="{KEYWORD_LIST_TAGS[prefix][0]}"><rdf:Bag>'
        + "".join(f"<rdf:li>{escape(word)}</rdf:li>" for word in words)
        + f"</rdf:Bag></{KEYWORD_LIST_TAGS[prefix][1]}>"
        for prefix, words in lists.items()
    )
    return (
        '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF '
        'xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
        f"<rdf:Description>{body}</rdf:Description></rdf:RDF></x:xmpmeta>"
    ).encode()


def write_image(file, **options):
    """Write a small JPEG with unique content to `file`, saved with Pillow's `options`."""
    file.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (8, 8)).save(file, "JPEG", comment=str(file), **options)


def read_directory_labels(root, format=LabelFormat.TAGS, **options):
    """Return the formatted label of each file under `root`, read in `format` with `options`."""
    label_file = read_labels(root, ReadOptions(format, **options))
    return {
        row.row_reference.removeprefix("file "): format_observations(row.observations)
        for row in label_file.rows
    }


@pytest.mark.parametrize(
    "lists",
    [
        {"lr": ["Species|Okapi", "Sex|female", "Count|2"], "dc": ["Okapi", "female", "2", "night"]},
        {
            "digiKam": [
                "Species",
                "Species/Mammals",
                "Species/Mammals/Okapi",
                "Sex/female",
                "Count/2",
            ]
        },
        {"dc": ["Species: Okapi", "female", "count=2", "favourite"]},
    ],
)
def test_read_tags_accepts_each_keyword_convention(tmp_path, lists):
    write_image(tmp_path / "A/1.jpg", xmp=make_xmp(**lists))
    assert read_directory_labels(tmp_path) == {"A/1.jpg": "Okapi x2 (female)"}


def test_flat_keywords_yield_only_species(tmp_path):
    write_image(tmp_path / "1.jpg", xmp=make_xmp(dc=["red fox", "night"]))
    write_image(tmp_path / "2.jpg", xmp=make_xmp(dc=["okapi", "night", "2024"]))
    assert read_directory_labels(tmp_path) == {"1.jpg": "red fox"}
    assert "night (2), okapi (1)" in read_labels(tmp_path, ReadOptions(LabelFormat.TAGS)).notes[0]
    assert read_directory_labels(tmp_path, species=frozenset(["Okapi"]))["2.jpg"] == "okapi"


def test_custom_headings_require_options(tmp_path):
    write_image(tmp_path / "1.jpg", xmp=make_xmp(lr=["Tiere|Okapi", "Ort|Wald"]))
    with pytest.raises(UserError, match=r"no keyword is known to be a species: Tiere\|Okapi"):
        read_directory_labels(tmp_path)
    assert read_directory_labels(tmp_path, species_column="tiere", attributes=("ort",)) == {
        "1.jpg": "Okapi (Wald)"
    }


def test_read_tags_reads_sidecars_clips_and_legacy_keywords(tmp_path):
    write_image(tmp_path / "1.JPG", xmp=make_xmp(lr=["Species|Fox"]))
    (tmp_path / "1.xmp").write_bytes(make_xmp(lr=["Species|Wolf", "Species|Raven"]))
    for name in ("1.AVI", "2.AVI"):
        (tmp_path / name).write_bytes(b"RIFF")
    (tmp_path / "2.AVI.XMP").write_bytes(make_xmp(digiKam=["Species/Elk"]))
    (tmp_path / "3.MP4").write_bytes(b"\0" * 99 + make_xmp(lr=["Species|Lynx"]) + b"\0")
    exif = Image.Exif()
    exif[0x9C9E] = "badger\0".encode("utf-16-le")
    write_image(tmp_path / "4.jpg", exif=exif)
    write_image(tmp_path / "5.jpg", xmp=make_xmp(lr=["Species|Fox", "LabelSource|accepted"]))
    record = b"\x1c\x02\x19\x00\x05otter"
    block = b"Photoshop 3.0\x008BIM\x04\x04\0\0" + len(record).to_bytes(4) + record
    write_image(tmp_path / "6.jpg", extra=b"\xff\xed" + (len(block) + 2).to_bytes(2) + block)
    assert read_directory_labels(tmp_path) == {
        "1.JPG": "Wolf; Raven", "2.AVI": "Elk", "3.MP4": "Lynx", "4.jpg": "badger", "6.jpg": "otter"
    }  # fmt: skip
    assert count_tagged_media(tmp_path, ["1.JPG", "4.jpg", "gone.jpg"]) == (2, 3)
    (tmp_path / "1.xmp").write_bytes(b"<x:xmp")
    with pytest.raises(UserError, match=r"1\.xmp: its XMP is damaged"):
        read_directory_labels(tmp_path)


words = st.text("abé狐 <&'", min_size=1, max_size=5).map(str.strip).filter(bool)


@given(st.lists(st.lists(words, min_size=1, max_size=3).map(tuple), max_size=4, unique=True))
def test_parse_xmp_deduplicates_keyword_lists(keywords):
    lists = {
        "lr": ["|".join(keyword) for keyword in keywords],
        "digiKam": ["/".join(keyword) for keyword in keywords],
        "dc": [keyword[-1] for keyword in keywords],
    }
    assert parse_xmp(make_xmp(**lists)).keywords == keywords


@given(st.integers(0, 300), st.binary(max_size=6))
def test_corrupt_xmp_parses_or_raises_value_error(offset, noise):
    packet = make_xmp(lr=["Species|Fox"])
    try:
        assert len(parse_xmp(packet[:offset] + noise + packet[offset + 1 :]).keywords) <= 1
    except ValueError as error:
        assert "damaged" in str(error)


@pytest.mark.parametrize(
    ("directories", "options"),
    [
        (["North/fox", "Valley/okapi", "Valley/fox"], {}),
        (["North/Cam1/fox", "Valley/Cam1/okapi", "Valley/Cam2/fox/DCIM/100RECNX"], {}),
        (["North/Cam1/fox", "Valley/okapi", "Valley/fox"], {"species": frozenset(["okapi"])}),
        (["fox/North", "okapi/North", "fox/Valley"], {}),
        (["2024/fox", "2024/okapi", "2025/fox"], {}),
    ],
)
def test_read_folders_infers_species_level(tmp_path, directories, options):
    for directory in directories:
        write_image(tmp_path / directory / "1.jpg")
    expected = dict(
        zip(
            (f"{directory}/1.jpg" for directory in directories),
            ["fox", "okapi", "fox"],
            strict=True,
        )
    )
    assert read_directory_labels(tmp_path, None, **options) == expected


def test_read_folders_rejects_ambiguous_species_level(tmp_path):
    for directory in ("North/okapi", "Valley/bongo"):
        write_image(tmp_path / directory / "1.jpg")
    with pytest.raises(UserError, match="cannot tell whether"):
        read_directory_labels(tmp_path, LabelFormat.FOLDERS)
    cameras = frozenset(["North", "Valley"])
    assert set(read_directory_labels(tmp_path, None, cameras=cameras).values()) == {
        "okapi",
        "bongo",
    }
    with pytest.raises(UserError, match="looks like a camera's folder"):
        read_directory_labels(tmp_path / "North", None, cameras=frozenset(["North/okapi"]))


def test_read_folders_rejects_camera_among_species_directories(tmp_path):
    for directory in ("fox", "deer", "cam1"):
        write_image(tmp_path / directory / "1.jpg")
    with pytest.raises(UserError, match="'cam1' looks like a camera's folder"):
        read_directory_labels(tmp_path, None)
