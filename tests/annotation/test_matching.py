"""Matching of rows from tools that omit directories or rename files.

The survey's two cameras have equal file names and capture times, with hourly bursts of three frames
from 06:07.
"""

import json

import pytest

from tests.annotation.media_paths import A, B, C, D
from tests.projects import read_rows, write_rows

TIMES = ["06:07:00", "06:07:01", "06:07:02", "07:07:00"]
SECOND_CAMERA_PATHS = [path.replace("cam01", "cam02") for path in (A, B, C, D)]


def write_package(directory, names, times, location_name="", zone="+02:00"):
    """Write a Camtrap DP to `directory` with a three-frame fox event and one blank frame."""
    timestamps = [f"2025-05-01T{time}{zone}" for time in times]
    media = [
        {
            "mediaID": index,
            "deploymentID": "9f2c",
            "timestamp": timestamp,
            "filePath": f"https://example.org/{index}",
            "fileName": name,
        }
        for index, (name, timestamp) in enumerate(zip(names, timestamps, strict=True))
    ]
    events = [
        ("animal", timestamps[0], timestamps[2], "male"),
        ("blank", timestamps[3], timestamps[3], ""),
    ]
    observations = [
        {
            "observationID": observation_type,
            "deploymentID": "9f2c",
            "eventID": observation_type,
            "eventStart": start,
            "eventEnd": end,
            "observationType": observation_type,
            "scientificName": "Vulpes vulpes",
            "sex": sex,
            "classificationMethod": "human",
        }
        for observation_type, start, end, sex in events
    ]
    directory.mkdir()
    write_rows(directory / "media.csv", media)
    write_rows(directory / "observations.csv", observations)
    write_rows(
        directory / "deployments.csv", [{"deploymentID": "9f2c", "locationName": location_name}]
    )
    return directory


UPLOAD_NAMES = [f"20250601120000-IMG_0000{index}.JPG" for index in range(4)]
EXPECTED_LABELS = ["Vulpes vulpes (male)"] * 3 + ["empty"]


@pytest.mark.parametrize("names", [UPLOAD_NAMES, ["d.jpg", "c.jpg", "b.jpg", "a.jpg"]], ids=str)
def test_equal_file_names_require_location_to_match(cli, tmp_path, labels, names):
    assert "could be" in cli.expect_error("label", write_package(tmp_path / "a", names, TIMES))
    cli("label", write_package(tmp_path / "b", names, TIMES, location_name="Cam 02"))
    assert labels() == dict(zip(SECOND_CAMERA_PATHS, EXPECTED_LABELS, strict=True))


@pytest.mark.parametrize("hours", [("04", "05"), ("06", "07"), ("08", "09")])
def test_deployment_is_matched_by_time_in_any_zone(cli, survey, tmp_path, labels, hours):
    with survey.open_project() as project, project.write_transaction():
        project.db.execute("UPDATE media SET exif_time = '2024-01-01T00:00:09' WHERE id > 45")
        project.db.execute("UPDATE media SET clock_offset = 77 WHERE id <= 45")
    times = [hours[time == TIMES[3]] + time[2:] for time in TIMES]
    cli("label", write_package(tmp_path / "dp", UPLOAD_NAMES, times, zone="Z"))
    assert labels() == dict(zip((A, B, C, D), EXPECTED_LABELS, strict=True))


def test_equal_file_name_at_different_time_does_not_match(cli, tmp_path, labels):
    directory = write_package(
        tmp_path / "dp", UPLOAD_NAMES, [*TIMES[:3], "07:07:30"], location_name="cam01"
    )
    assert "is not a photo of this project" in cli.expect_error("label", directory)
    assert cli("label", directory, "--skip-missing", "--json").json["missing"] == 1
    assert labels().keys() == {A, B, C}


def test_event_without_media_is_reported(cli, tmp_path, labels):
    directory = write_package(tmp_path / "dp", UPLOAD_NAMES, TIMES, location_name="cam01")
    write_rows(directory / "media.csv", read_rows(directory / "media.csv")[:3])
    assert "between eventStart and eventEnd: 1." in cli("label", directory).stderr
    assert labels().keys() == {A, B, C}


def make_wildlife_insights_row(index, common_name, labeller="first", **cells):
    """Return a Wildlife Insights row for the image `index` of cam02, overridden by `cells`."""
    return {
        "deployment_id": "cam02",
        "filename": f"IMG_0000{index}.JPG",
        "is_blank": "",
        "sequence_id": index,
        "identified_by": labeller,
        "genus": "",
        "species": "",
        "common_name": common_name,
        "timestamp": f"2025-05-01 {TIMES[index]}",
        "number_of_objects": "",
        "age": "",
        "markings": "",
    } | cells


def test_wildlife_insights_images_are_imported(cli, sheet, tmp_path, labels):
    cli("label", sheet(f"{A},Meles meles"))
    rows = [
        make_wildlife_insights_row(0, "Red Fox", number_of_objects=2, age="Adult", markings="scar"),
        make_wildlife_insights_row(
            0, "Eurasian Badger", genus="Meles", species="meles", age="Unknown"
        ),
        make_wildlife_insights_row(1, "Blank"),
        make_wildlife_insights_row(2, "Red Fox", "Computer Vision"),
    ]
    result = cli("label", write_rows(tmp_path / "images_2004.csv", rows))
    assert labels() == {
        A: "Meles meles",
        SECOND_CAMERA_PATHS[0]: "Red Fox x2 (adult); Meles meles",
        SECOND_CAMERA_PATHS[1]: "empty",
    }
    assert "passed over: 1" in result.stdout and "not read: markings" in result.stderr


def test_rows_of_different_labellers_are_not_joined(cli, tmp_path, labels):
    rows = [
        make_wildlife_insights_row(0, "Red Fox"),
        make_wildlife_insights_row(0, "Dog", "second"),
    ]
    assert cli("label", write_rows(tmp_path / "images.csv", rows), "--json").json["disputed"] == 1
    assert labels() == {SECOND_CAMERA_PATHS[0]: "Red Fox"}


def test_wildlife_insights_sequences_are_imported(cli, tmp_path, labels):
    images = [make_wildlife_insights_row(index, "", "", sequence_id="s") for index in range(3)]
    sequence = {"sequence_id": "s", "identified_by": "first", "common_name": "Elk", "group_size": 4}
    write_rows(tmp_path / "sequences.csv", [sequence])
    cli("label", write_rows(tmp_path / "images.csv", images))
    assert labels() == dict.fromkeys(SECOND_CAMERA_PATHS[:3], "Elk x4")


def test_camtrapr_records_match_by_path_or_station_and_time(cli, tmp_path, labels):
    def make_record(station, species, time, directory, name):
        return {
            "Station": station,
            "Species": species,
            "DateTimeOriginal": f"2025-05-01 {time}",
            "Directory": directory,
            "FileName": name,
            "metadata_Sex": "female",
        }

    renamed = "cam02__2025-05-01__07-07-00(1).JPG"
    rows = [
        make_record("cam01", "PBE", TIMES[0], "C:/survey/cam01", "IMG_00000.JPG"),
        *(
            make_record("cam02", name, TIMES[3], f"C:/sorted/cam02/{name}", renamed)
            for name in ("PBE", "VTA")
        ),
    ]
    cli("label", write_rows(tmp_path / "record_table.csv", rows))
    assert labels() == {A: "PBE (female)", SECOND_CAMERA_PATHS[3]: "PBE (female); VTA (female)"}


@pytest.mark.parametrize(
    ("name", "content", "expected_message"),
    [
        ("p.json", json.dumps({"predictions": [{"filepath": A}]}), "SpeciesNet's predictions"),
        ("d.csv", f"filename,date,seqnum,prediction,score\n{A},,1,fox,0.9\n", "DeepFaune's"),
        ("a.csv", f"relative_path,label,confidence,human_verified\n{A},fox,1,False\n", "AddaxAI's"),
        ("m.csv", f"path,label,confidence\n{A},fox,0.93\n", "a model's guesses (line 2"),
    ],
)
def test_import_identifies_model_output_files(
    cli, survey, tmp_path, name, content, expected_message
):
    (tmp_path / name).write_text(content)
    assert expected_message in cli.expect_error("label", tmp_path / name)
