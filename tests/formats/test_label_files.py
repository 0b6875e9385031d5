"""Format detection and parsing of label files."""

import csv
import json
from collections import Counter
from datetime import datetime

import pytest

from camtrap_al.domain.annotation import LabelRow, Observation, Scope
from camtrap_al.domain.errors import UserError
from camtrap_al.formats.common.label_file import LabelFormat, ReadOptions
from camtrap_al.formats.label_files import read_labels
from camtrap_al.formats.sheet.writer import SheetRow, write_sheet

COCO = {
    "images": [{"id": 1, "file_name": "a.jpg"}, {"id": "2", "file_name": "b.jpg"}],
    "categories": [{"id": 1, "name": "fox"}, {"id": 2, "name": "hare"}],
    "annotations": [
        {"image_id": "1", "category_id": 1, "count": 2, "sequence_level_annotation": True},
        {"image_id": 1, "category_id": 2, "count": "11-50", "sequence_level_annotation": True},
        {"image_id": 2, "category_id": 2, "score": 0.9},
    ],
}


def read_label_content(tmp_path, content, **options):
    """Write `content` as CSV (a string) or JSON, and return the labels read with `options`."""
    file = tmp_path / ("labels.csv" if isinstance(content, str) else "labels.json")
    file.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
    return read_labels(file, ReadOptions(**options))


def summarise_rows(label_file):
    """Return the (species, count) pairs of each labelled path in `label_file`."""
    rows = [row for row in label_file.rows if row.observations]
    return {row.path: [(group.species, group.count) for group in row.observations] for row in rows}


def test_new_sheet_is_plain_csv_and_reads_as_unlabelled(tmp_path):
    file = tmp_path / "sheet.csv"
    write_sheet(
        [SheetRow("Cám/1.jpg", "train", 1, -0.5, "=1+1", "Cám", datetime(2024, 1, 2))], file
    )
    with file.open(encoding="utf-8-sig", newline="") as stream:
        (row,) = csv.DictReader(stream)
    assert list(row.items())[:5] == [
        *[("path", "Cám/1.jpg"), ("label", ""), ("purpose", "train")],
        *[("rank", "1"), ("score", "-0.5")],
    ]
    assert row["guess"] == "'=1+1"
    assert read_labels(file, ReadOptions()).rows == [LabelRow("line 2", "Cám/1.jpg", (), rank=1)]


def test_sheet_rows_are_not_merged(tmp_path):
    label_file = read_label_content(
        tmp_path,
        "path,label,count,scope,labeller,source\n"
        "a,Fox ; hare,2.0; 1,Burst,ab,\n"
        "a,Rötelmaus,0,,,human\n"
        "b,fox,,,,Model\n"
        "c,fox,,,,accepted\n",
    )
    assert label_file.rows == [
        LabelRow("line 2", "a", (Observation("Fox", 2), Observation("hare", 1)), Scope.BURST, "ab"),
        LabelRow("line 3", "a", (Observation("Rötelmaus"),), human_verified=True),
    ]
    assert label_file.machine_row_count == 2


def test_sheet_treats_na_as_missing(tmp_path):
    label_file = read_label_content(
        tmp_path, '"","path","label","count","scope"\n"1","a",NA,NA,NA\n'
    )
    assert label_file.rows == [LabelRow("line 2", "a", ())]


@pytest.mark.parametrize("count", ["1200", "1200.0", "1,200", "1.200", "1 200", "1.2E+03"])
def test_counts_accept_spreadsheet_number_formats(tmp_path, count):
    assert summarise_rows(read_label_content(tmp_path, f"path;label;count\na;rook;{count}")) == {
        "a": [("rook", 1200)]
    }


def test_timelapse_merges_repeated_rows_and_splits_species(tmp_path):
    label_file = read_label_content(
        tmp_path,
        "File,RelativePath,Species,Count,Country\n"
        "1.jpg,A\\B,fox,1,x\n1.jpg,A\\B,fox,2,x\n1.jpg,A\\B,hare,0,x\n"
        '1.jpg,,"fox,hare",5,x\n2.jpg,A,,0,x\n',
    )
    assert summarise_rows(label_file) == {
        "A/B/1.jpg": [("fox", 3), ("hare", None)],
        "1.jpg": [("fox", None), ("hare", None)],
    }
    assert "left unlabelled: 1" in label_file.notes[0]


def test_coco_merges_annotations_and_skips_predictions(tmp_path):
    label_file = read_label_content(tmp_path, COCO)
    assert summarise_rows(label_file) == {"a.jpg": [("fox", 2), ("hare", None)]}
    assert (label_file.rows[0].scope, label_file.machine_row_count) == (Scope.BURST, 1)


def test_coco_keys_are_read_as_attributes_or_reported(tmp_path):
    annotation = {"image_id": 1, "category_id": 1, "Sex": "male", "collar": "red", "note": ""}
    label_file = read_label_content(tmp_path, COCO | {"annotations": [annotation]})
    assert label_file.rows[0].observations == (
        Observation.from_attributes("fox", None, {"sex": "male"}),
    )
    assert "not read: collar." in label_file.notes[0]


def test_camtrap_dp_events_label_their_media(tmp_path):
    (tmp_path / "media.csv").write_text(
        "mediaID,deploymentID,timestamp,filePath,fileName\n"
        "1,d,2024-01-01T12:00:00+02:00,d/1.jpg,\n"
        "2,d,2024-01-01T12:00:05+02:00,https://example.org/2,2.jpg\n"
        "3,d,2024-01-01T12:00:06+02:00,d/3.jpg,\n"
        "4,e,2024-01-01T12:00:00+02:00,e/1.jpg,\n"
    )
    span = "2024-01-01T10:00:00Z,2024-01-01T10:00:05Z"
    label_file = read_label_content(
        tmp_path,
        "observationID,deploymentID,mediaID,eventID,eventStart,eventEnd,observationType,"
        "scientificName,count,classificationMethod,classifiedBy\n"
        f"a,d,NA,x,{span},animal,Vulpes vulpes,2,human,ab\n"
        f"b,d,NA,x,{span},animal,Vulpes vulpes,2,human,cd\n"
        f"c,d,3,y,{span},blank,NA,NA,machine,\n"
        f"d,e,4,z,{span},blank,NA,NA,NA,\n",
    )
    assert summarise_rows(label_file) == {
        "d/1.jpg": [("Vulpes vulpes", 2)],
        "2.jpg": [("Vulpes vulpes", 2)],
    }
    assert {row.scope for row in label_file.rows if row.observations} == {Scope.BURST}
    assert label_file.machine_row_count == 1
    assert "classificationMethod: 1" in label_file.notes[0]


def test_species_directories_label_their_files(tmp_path):
    files = {"fox/1.jpg": "a", "hare/copy.JPG": "a", "hare/A/1.jpg": "b", "loose.jpg": "c"}
    for name, content in {**files, "fox/._1.jpg": "d", "fox/notes.txt": "e"}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    label_file = read_labels(tmp_path, ReadOptions())
    assert summarise_rows(label_file) == {
        str(tmp_path / "fox/1.jpg"): [("fox", None), ("hare", None)],
        str(tmp_path / "hare/A/1.jpg"): [("hare", None)],
    }
    assert "left unlabelled: 1" in label_file.notes[0]


@pytest.mark.parametrize(
    ("content", "format", "message"),
    [
        ("path,label,count\na,fox,many\n", None, "line 2: the count 'many'"),
        ("path,label,count\na,fox,1.000\n", None, "line 2: the count '1.000'"),
        ("path,label,count\na,fox;hare,3\n", None, "line 2: 2 groups of animals but the count '3'"),
        ("path,label,scope\na,fox,camera\n", None, "line 2: the scope 'camera'"),
        ("path,label\na,#REF!\n", None, "line 2: the label is the spreadsheet error"),
        ("path,label,count\na,fox,2.5\n", None, "line 2: the count '2.5'"),
        ("path,label\n,fox\n", None, "line 2: the label 'fox' has no path"),
        ("File,RelativePath,Soort\n", None, "--species-column; the file has .*soort"),
        ("path,label\n", "timelapse", "no column headed 'File'"),
        ("path,label\n", "coco", "not valid JSON"),
        pytest.param("[" * 100_000, "coco", "not valid JSON", id="deep"),
        ("path,label\n", "camtrap-dp", "no column headed 'observationID'"),
        ("path,label\n", "folders", "not a folder"),
        ([], None, "no JSON object"),
        (COCO, "camtrap-dp", "not Camtrap DP"),
        (COCO, "megadetector", "not MegaDetector"),
        (COCO | {"categories": []}, None, "annotation 1: not valid COCO .*'1' is missing"),
        (COCO | {"images": [{"id": 1, "file_name": 5}]}, None, "images: not valid COCO"),
        ({"detection_categories": {}, "images": []}, None, "--detections"),
    ],
)
def test_invalid_files_raise_with_location_and_cause(tmp_path, content, format, message):
    with pytest.raises(UserError, match=message):
        read_label_content(tmp_path, content, format=format and LabelFormat(format))


def test_read_labels_parses_published_samples(shared_directory):
    samples = shared_directory / "formats"
    label_file = read_labels(
        samples / "timelapse/reconstructed_export.csv", ReadOptions(species_column="img_species")
    )
    assert summarise_rows(label_file)["Station1/Deployment1b/IMG_001.jpg"] == [("tapir", 9)]

    label_file = read_labels(samples / "coco_camera_traps/ena24_small_coco.json", ReadOptions())
    assert (len(label_file.rows), summarise_rows(label_file)["2480.jpg"]) == (
        21,
        [("Virginia Opossum", None)],
    )

    label_file = read_labels(samples / "camtrap_dp/example", ReadOptions())
    names = Counter(
        observation.species for row in label_file.rows for observation in row.observations
    )
    assert (label_file.machine_row_count, names["human"], names["vehicle"]) == (22, 33, 20)
    assert summarise_rows(label_file)["20200709093328-RCNX0001.JPG"] == [("Anas platyrhynchos", 1)]
    assert "not read: cameraSetupType" in label_file.notes[-1]
    assert any(
        group.get_attribute("sex") == "female"
        for row in label_file.rows
        for group in row.observations
    )
