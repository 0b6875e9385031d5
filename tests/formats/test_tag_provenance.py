"""A classifier's keywords and directories are imported only where a person verified them."""

import json

import pytest
from PIL import ExifTags, Image

from camtrap_al.formats.common.label_file import LabelFormat, ReadOptions
from camtrap_al.formats.label_files import read_labels
from tests.formats.test_tags_and_folders import make_xmp, read_directory_labels, write_image

FOX_KEYWORDS = ["Red fox", "V. vulpes"]
FOX = {"label": "red fox", "common_name": "Red fox", "scientific_name": "V. vulpes"}
VERIFIED_FOX = FOX | {"verified": True}
DEER = {"label": "roe deer", "common_name": "Roe deer", "verified": False}
PERSON = {"category": "person", "label": None}


def write_tagged_image(file, keywords, detections=None, software=None, encoding="ascii"):
    """Write an image as AddaxAI does: flat `keywords`, with `detections` in the UserComment."""
    exif = Image.Exif()
    if software:
        exif[ExifTags.Base.Software] = software
    if detections:
        prefix = b"ASCII\0\0\0" if encoding == "ascii" else b"UNICODE\0"
        comment = json.dumps({"app": "AddaxAI 7.0", "detections": detections}).encode(encoding)
        exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.UserComment] = prefix + comment
    write_image(file, xmp=make_xmp(dc=keywords), exif=exif)


@pytest.mark.parametrize(
    ("keywords", "detections", "expected"),
    [
        (FOX_KEYWORDS, [FOX], None),
        ([*FOX_KEYWORDS, "night"], [FOX], None),
        (FOX_KEYWORDS, [VERIFIED_FOX], "Red fox"),
        (FOX_KEYWORDS, [VERIFIED_FOX, FOX], "Red fox"),
        ([*FOX_KEYWORDS, "Roe deer"], [VERIFIED_FOX, DEER], None),
        (FOX_KEYWORDS, [VERIFIED_FOX, DEER], "Red fox"),
        (FOX_KEYWORDS, [VERIFIED_FOX, PERSON], None),
        (FOX_KEYWORDS, [VERIFIED_FOX, PERSON | {"verified": True}], "Red fox; person"),
        (["badger"], [FOX], "badger"),
        ([*FOX_KEYWORDS, "Species|Jackal"], [FOX], "Jackal"),
    ],
)
@pytest.mark.parametrize("has_sidecar", [False, True])
def test_read_tags_returns_only_verified_addaxai_keywords(
    tmp_path, keywords, detections, expected, has_sidecar
):
    write_tagged_image(tmp_path / "1.jpg", FOX_KEYWORDS if has_sidecar else keywords, detections)
    if has_sidecar:
        (tmp_path / "1.jpg.xmp").write_bytes(make_xmp(dc=keywords))
    assert read_directory_labels(tmp_path).get("1.jpg") == expected


def test_verified_species_uses_project_name(tmp_path):
    write_tagged_image(tmp_path / "1.jpg", FOX_KEYWORDS, [VERIFIED_FOX], encoding="utf-16-le")
    assert read_directory_labels(tmp_path, species=frozenset(["V. vulpes"])) == {
        "1.jpg": "V. vulpes"
    }


@pytest.mark.parametrize(
    ("keywords", "software"),
    [
        (["fox"], "AddaxAI 7.0 (MD5A)"),
        (["Species|fox"], "SpeciesNet v4"),
        (["fox", "DeepFaune"], None),
        (["Species|fox", "Confidence|0.93"], None),
        (["Species|fox (93%)"], None),
    ],
)
def test_other_classifier_keywords_require_vouch(tmp_path, keywords, software):
    write_tagged_image(tmp_path / "1.jpg", keywords, software=software)
    labels = read_labels(tmp_path, ReadOptions(LabelFormat.TAGS))
    assert (labels.rows, labels.machine_row_count) == ([], 1)
    assert "--vouch" in labels.notes[0]
    assert read_directory_labels(tmp_path, vouched=True)["1.jpg"].startswith("fox")


def test_read_tags_ignores_digikam_auto_tags(tmp_path):
    write_image(tmp_path / "1.jpg", xmp=make_xmp(digiKam=["auto/dog"], dc=["dog"]))
    write_image(tmp_path / "2.jpg", xmp=make_xmp(digiKam=["auto/dog", "fox"], dc=["dog", "fox"]))
    write_tagged_image(tmp_path / "3.jpg", ["fox"], software="digiKam-8.5.0")
    assert read_directory_labels(tmp_path) == {"2.jpg": "fox", "3.jpg": "fox"}


def test_scored_caption_marks_clip_as_predicted(tmp_path):
    caption = b'<description xmlns="http://purl.org/dc/elements/1.1/">Red fox 95%</description>'
    packet = make_xmp(dc=["Red fox"])
    (tmp_path / "1.mp4").write_bytes(packet.replace(b"<subject", caption + b"<subject"))
    (tmp_path / "2.mp4").write_bytes(packet)
    assert read_directory_labels(tmp_path) == {"2.mp4": "Red fox"}


@pytest.mark.parametrize("root", ["output", "output/mammalia"])
@pytest.mark.parametrize("format", [LabelFormat.FOLDERS, LabelFormat.TAGS])
def test_addaxai_output_directory_yields_only_verified_labels(tmp_path, root, format):
    directory = tmp_path / "output/mammalia/red_fox/north"
    write_tagged_image(directory / "1.jpg", FOX_KEYWORDS, [VERIFIED_FOX])
    write_tagged_image(directory / "2.jpg", FOX_KEYWORDS, [FOX])
    write_tagged_image(directory / "3.jpg", FOX_KEYWORDS)
    (tmp_path / "output/.addaxai-output").touch()
    labels = read_labels(tmp_path / root, ReadOptions(format))
    assert ([row.path for row in labels.rows], labels.machine_row_count) == (
        [str(directory / "1.jpg")],
        2,
    )


@pytest.mark.parametrize("format", ["folders", "tags"])
def test_verified_copy_labels_original(cli, survey, tmp_path, format):
    output = tmp_path / "output"
    write_tagged_image(output / "red_fox/cam01/IMG_00000.JPG", FOX_KEYWORDS, [VERIFIED_FOX])
    write_tagged_image(output / "red_fox/cam01/IMG_00003.JPG", FOX_KEYWORDS, [FOX])
    (output / ".addaxai-output").touch()
    outcome = cli("label", output, "--format", format, "--json").json
    assert (outcome["added"], outcome["machine_rows"]) == (1, 1)
    with survey.open_project() as project:
        assert [label.media_id for label in project.labels.list_current_labels()] == [1]


def test_unmarked_classifier_directories_require_vouch(tmp_path):
    root = tmp_path / "sorted"
    write_tagged_image(root / "fox/1.jpg", FOX_KEYWORDS, [FOX])
    write_image(root / "fox/conf_0.8-0.9/2.jpg")
    write_image(root / "fox/3.jpg")
    assert read_directory_labels(root, LabelFormat.FOLDERS) == {"fox/3.jpg": "fox"}
    assert len(read_directory_labels(root, LabelFormat.FOLDERS, vouched=True)) == 3
    root = tmp_path / "deepfaune_01-05-2024_10-00-00"
    write_image(root / "fox/4.jpg")
    assert read_directory_labels(root, LabelFormat.FOLDERS) == {}


def test_xmp_manifest_does_not_verify_classifier_directories(tmp_path):
    write_image(tmp_path / "fox/1.jpg")
    (tmp_path / ".addaxai-output").touch()
    (tmp_path / "camtrap-al-files.csv").write_text("file,source\nfox/1.jpg.xmp,human\n")
    assert read_directory_labels(tmp_path, LabelFormat.FOLDERS) == {}


@pytest.mark.parametrize("format", [LabelFormat.FOLDERS, LabelFormat.TAGS])
@pytest.mark.parametrize(
    ("caption", "expected"),
    [("Battery 85%", {"fox/1.jpg": "fox"}), ("Fox (V. vulpes) 95%, Person 80%", {})],
)
def test_scored_caption_marks_prediction_only_for_matching_keyword(
    tmp_path, format, caption, expected
):
    element = f'<description xmlns="http://purl.org/dc/elements/1.1/">{caption}</description>'
    packet = make_xmp(dc=["fox"]).replace(b"<subject", element.encode() + b"<subject")
    write_image(tmp_path / "fox/1.jpg", xmp=packet)
    assert read_directory_labels(tmp_path, format) == expected
