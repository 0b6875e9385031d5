"""The output of each export format, and its atomicity and memory use."""

import csv
import json
import tracemalloc
from dataclasses import replace

import pytest

from camtrap_al.domain.annotation import Source
from camtrap_al.formats.common.export_options import ExportFormat, ExportOptions, IntervalFrom
from camtrap_al.formats.exports import export_survey
from tests.formats.survey_records import (
    MEDIA_RECORDS,
    fill_sheets,
    make_media_record,
    make_survey,
    run_export,
)

COPY = make_media_record("A/copy/1.jpg", "fox", copy_of="A/1.jpg")
CLIP = make_media_record("A/7.AVI", "fox", burst=9, frame=12, frame_rate=30.0)


def read_csv_rows(file):
    """Return the rows of the CSV `file` as dicts."""
    with file.open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.DictReader(stream))


def test_csv_has_one_row_per_media_file(tmp_path):
    output_path, summary = run_export(tmp_path, "csv")
    lines = output_path.read_text().splitlines()
    assert summary.rows == len(lines) - 1 == len(MEDIA_RECORDS)
    assert lines[:8] == [
        "path,camera,burst,timestamp,label,confidence,source,count,scope,labeller,problem,"
        "model_label,seen,edit,copy_of",
        "A/1.jpg,A,1,2024-06-20T12:00:00,fox; badger,,human,2;,photo,ab,,,yes,,",
        "A/2.jpg,A,1,2024-06-20T12:00:06,fox,0.8765,model,,photo,,,fox,,,",
        "A/3.jpg,A,1,2024-06-20T12:00:12,empty,0.8765,accepted,,photo,,,empty,,,",
        "A/4..jpg,A,2,2024-06-20T13:00:00,'=1+1,,human,1,burst,,,,no,,",
        "A/5.png,A,3,2024-06-20T14:00:00,unknown,,human,,photo,,,,yes,,",
        "A/6.jpg,A,4,2024-06-20T15:00:00,,,,,,,,,,,",
        "NA/0.jpg,NA,,,,,,,,,empty file,,,,",
    ]


def test_observations_have_one_row_per_group(tmp_path):
    female_deer = ("deer", 2, (("collar", "red"), ("sex", "female")))
    media_records = [
        make_media_record("A/1.jpg", female_deer, ("deer", 1), "fox"),
        make_media_record("A/2.jpg"),
        COPY,
    ]
    output_path, _ = run_export(tmp_path, "observations", media_records)
    keys = ("path", "label", "count", "source", "sex", "life_stage", "collar")
    assert [[row[key] for key in keys] for row in read_csv_rows(output_path)] == [
        ["A/1.jpg", "deer", "2", "human", "female", "", "red"],
        ["A/1.jpg", "deer", "1", "human", "", "", ""],
        ["A/1.jpg", "fox", "", "human", "", "", ""],
    ]


def simulate_timelapse_import(records, *files):
    """Apply `files` to `records` and return (file, species, count, sex) for each record.

    As in Timelapse's source code, the rows of a file update its records in order, and empty cells
    are written too.
    """
    for file in files:
        pending_records = list(records)
        for row in read_csv_rows(file):
            record = next(record for record in pending_records if record["File"] == row["File"])
            pending_records.remove(record)
            record.update(row)
    return [
        (record["File"], record["Species"], record["Count"], record.get("sex"))
        for record in records
    ]


def test_timelapse_import_keeps_counts_without_duplicates(tmp_path):
    media_records = [
        make_media_record("A/B/1.jpg", ("fox", 2), ("hare", 1)),
        make_media_record("A/B/2.jpg", "fox", source=Source.MODEL),
        make_media_record("3.jpg", ("deer", None, (("sex", "male"),))),
    ]
    records = [
        {"File": "1.jpg", "Species": "fox", "Count": "1"},
        {"File": "1.jpg", "Species": "hare", "Count": "1"},
        {"File": "2.jpg", "Species": "", "Count": "4", "sex": "female"},
        {"File": "3.jpg", "Species": "", "Count": "7"},
    ]
    output_path, summary = run_export(tmp_path, "timelapse", media_records)
    assert simulate_timelapse_import(records, *tmp_path.glob("timelapse*.csv")) == [
        ("1.jpg", "fox", "2", None),
        ("1.jpg", "hare", "1", None),
        ("2.jpg", "fox", "4", "female"),
        ("3.jpg", "deer", "7", "male"),
    ]
    assert read_csv_rows(output_path)[0]["RelativePath"] == "A\\B"
    assert "file name alone" in summary.notes[-1]


def test_timelapse_writes_one_file_if_all_groups_are_counted(tmp_path):
    run_export(tmp_path, "timelapse")
    output_path, _ = run_export(
        tmp_path, "timelapse", [make_media_record("A/1.jpg", ("fox", 2))], species_column="art"
    )
    assert list(tmp_path.iterdir()) == [output_path]
    assert [(row["art"], row["Count"]) for row in read_csv_rows(output_path)] == [("fox", "2")]


@pytest.fixture
def import_megadetector(monkeypatch):
    """An importer of MegaDetector modules, which need libGL and change a global Pillow setting."""
    monkeypatch.setattr("PIL.ImageFile.LOAD_TRUNCATED_IMAGES", False)
    return lambda module: pytest.importorskip(f"megadetector.{module}", exc_type=ImportError)


def test_megadetector_passes_official_validator(tmp_path, import_megadetector):
    validator = import_megadetector("postprocessing.validate_batch_results")
    for media_records in ([*MEDIA_RECORDS, CLIP], []):
        output_path, _ = run_export(tmp_path, "megadetector", media_records)
        results = validator.validate_batch_results(str(output_path))["validation_results"]
        assert results["errors"] == results["warnings"] == []


def test_megadetector_distinguishes_empty_failed_and_unlabelled(tmp_path):
    document = json.loads(run_export(tmp_path, "megadetector")[0].read_text())
    images = {image["file"]: image for image in document["images"]}
    assert images["A/2.jpg"]["detections"] == [
        {
            "category": "1",
            "conf": 0.8765,
            "bbox": [0.1, 0.2, 0.3, 0.4],
            "classifications": [["0", 0.8765]],
        }
    ]
    assert images["A/3.jpg"]["detections"] == []
    assert images["NA/0.jpg"]["failure"] == "empty file"
    assert "A/6.jpg" not in images
    assert images["NA/1.jpg"]["detections"][0]["category"] == "2"
    assert [*document["classification_categories"].values()] == ["fox", "badger", "unknown"]


def test_coco_is_readable_by_reference_library(tmp_path, import_megadetector):
    utils = import_megadetector("data_management.cct_json_utils")
    database = utils.IndexedJsonDb(str(run_export(tmp_path, "coco")[0]))
    image = database.image_id_to_image["A/1.jpg"]
    assert sorted(database.get_classes_for_image(image)) == ["badger", "fox"]
    assert (image["datetime"], image["seq_num_frames"]) == ("2024-06-20 12:00:00", 3)
    assert database.cat_name_to_id["empty"] == 0


@pytest.mark.parametrize(
    ("start", "expected"),
    [
        (IntervalFrom.LAST_INDEPENDENT_RECORD, [("12:00", 0), ("12:40", 40), ("13:10", 30)]),
        (IntervalFrom.LAST_RECORD, [("12:00", 0), ("13:10", 30)]),
    ],
)
def test_camtrapr_applies_independence_rule(tmp_path, start, expected):
    foxes = [
        make_media_record(f"A/{minutes}.jpg", "fox", burst=minutes, minutes=minutes)
        for minutes in (70, 0, 20, 40)
    ]
    others = [
        make_media_record("A/e.jpg", "empty"),
        make_media_record("A/h.jpg", "hare"),
        make_media_record("B/f.jpg", "fox"),
    ]
    output_path, summary = run_export(tmp_path, "camtrapr", foxes + others, interval_from=start)
    *records, hare, other_station = read_csv_rows(output_path)
    assert [(row["Time"][:5], float(row["delta.time.mins"])) for row in records] == expected
    assert (hare["Species"], other_station["Station"]) == ("hare", "B")
    assert summary.rows == len(expected) + 2


def test_camtrapr_record_aggregates_frames(tmp_path):
    media_records = [
        make_media_record("A/1.jpg", "fox", source=Source.MODEL),
        make_media_record("A/2.jpg", ("fox", 3)),
        make_media_record("A/3.jpg", "fox", burst=2, minutes=None),
        COPY,
    ]
    output_path, summary = run_export(tmp_path, "camtrapr", media_records, interval_minutes=0)
    assert output_path.read_text().splitlines()[1:] == [
        "A,fox,2024-06-20 12:00:00,2024-06-20,12:00:00,0,0.0,0.0,0.0,A,1.jpg,2,3,human,A"
    ]
    assert "without a time, left out: 1" in summary.notes[1]


def test_camtrapr_prefers_accepted_to_predicted_source(tmp_path):
    media_records = [
        make_media_record(f"A/{source}.jpg", "fox", source=source)
        for source in (Source.MODEL, Source.ACCEPTED)
    ]
    output_path, _ = run_export(tmp_path, "camtrapr", media_records)
    assert [row["LabelSource"] for row in read_csv_rows(output_path)] == ["accepted"]


PER_MEDIA_FORMATS = ["csv", "observations", "timelapse", "coco", "megadetector", "camtrap-dp"]


@pytest.mark.parametrize("format", [*PER_MEDIA_FORMATS, "events", "camtrapr"])
def test_interrupted_export_leaves_files_unchanged(tmp_path, format):
    def iter_then_interrupt():
        yield from MEDIA_RECORDS
        raise KeyboardInterrupt

    def read_all_files():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    output_path, _ = run_export(tmp_path, format)
    expected, survey = (
        read_all_files(),
        replace(make_survey(MEDIA_RECORDS), iter_media=iter_then_interrupt),
    )
    for target in (output_path, tmp_path / "new"):
        with pytest.raises(KeyboardInterrupt):
            export_survey(
                ExportFormat(format),
                survey,
                target,
                ExportOptions(sheet_directory=tmp_path / "sheets"),
            )
    assert read_all_files() == expected


@pytest.mark.parametrize("format", PER_MEDIA_FORMATS)
def test_export_memory_is_independent_of_media_count(tmp_path, format):
    camera_records = [make_media_record(f"{camera}/1.jpg", "fox") for camera in range(40)]
    fill_sheets(tmp_path, camera_records)

    def measure_peak_bytes(media_count):
        def iter_media():
            return (
                make_media_record(f"{index // 100}/{index}.jpg", "fox", burst=index // 3 + 1)
                for index in range(media_count)
            )

        survey = replace(make_survey(camera_records), iter_media=iter_media)
        tracemalloc.start()
        export_survey(
            ExportFormat(format), survey, tmp_path / "out", ExportOptions(sheet_directory=tmp_path)
        )
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak_bytes

    # Keeping the records in memory would take 1 MB more.
    assert measure_peak_bytes(1000) + 200_000 > measure_peak_bytes(4000)
