"""The content and schema validity of Camtrap DP exports."""

import csv
import json

import pytest

from camtrap_al.domain.errors import UserError
from camtrap_al.formats.common.label_file import ReadOptions
from camtrap_al.formats.label_files import read_labels
from tests.formats.survey_records import MEDIA_RECORDS, fill_sheets, make_media_record, run_export


def read_package_table(package, name):
    """Return the rows of the table `name` in the directory `package`."""
    with (package / f"{name}.csv").open(encoding="utf-8", newline="") as stream:
        return list(csv.DictReader(stream))


def replace_in_file(file, old, new):
    """Replace `old`, which must occur in `file`, with `new`."""
    text = file.read_text(encoding="utf-8")
    assert old in text
    file.write_text(text.replace(old, new), encoding="utf-8")


def list_validation_errors(package, shared):
    """Return the errors of `package` against the official schemas in `shared`, offline."""
    import frictionless
    import jsonschema
    import referencing.jsonschema

    def load_schema(name):
        return json.loads((shared / "formats/camtrap_dp/schemas" / name).read_text("utf-8"))

    schema_files_by_url = {
        "https://specs.frictionlessdata.io/schemas/data-package.json": "data-package.json",
        "http://json.schemastore.org/geojson.json": "geojson.json",
    }
    registry = referencing.Registry().with_resources(
        (url, referencing.jsonschema.DRAFT4.create_resource(load_schema(name)))
        for url, name in schema_files_by_url.items()
    )
    descriptor = json.loads((package / "datapackage.json").read_text())
    profile = jsonschema.Draft4Validator(load_schema("camtrap-dp-profile.json"), registry=registry)
    errors = [error.message for error in profile.iter_errors(descriptor)]
    del descriptor["profile"]
    for resource in descriptor["resources"]:
        resource["schema"] = load_schema(resource["schema"].rpartition("/")[2])
    report = frictionless.Package(descriptor, basepath=str(package)).validate()
    return errors + report.flatten(["message"])


def test_package_validates_against_official_schemas(tmp_path, shared_directory):
    edge_case_records = [
        make_media_record("~B/.é,x;.jpg", "fox", burst=9),
        make_media_record("=C/1.tif", "fox", burst=None),
    ]
    edge_case_records.append(
        make_media_record("D/1.AVI", ("fox", 1, (("life_stage", "cub"), ("sex", "male"))), burst=10)
    )
    for options in ({}, {"with_people": True, "with_notes": True, "with_labellers": True}):
        package, _ = run_export(
            tmp_path, "camtrap-dp", MEDIA_RECORDS + edge_case_records, **options
        )
        assert list_validation_errors(package, shared_directory) == []
    replace_in_file(package / "observations.csv", ",blank,", ",empty,")
    assert list_validation_errors(package, shared_directory)


def test_package_has_media_and_event_observations(tmp_path):
    package, summary = run_export(tmp_path, "camtrap-dp")
    keys = "observationLevel observationType scientificName count classificationMethod"
    first_burst = [
        " ".join(row[key] or "-" for key in keys.split())
        for row in read_package_table(package, "observations")
        if row["eventID"] == "burst1"
    ]
    assert sorted(first_burst) == [
        "event animal Meles meles - human",
        "event animal Vulpes vulpes 2 human",
        "media animal Meles meles - human",
        "media animal Vulpes vulpes - machine",
        "media animal Vulpes vulpes 2 human",
        "media blank - - machine",
    ]
    assert read_package_table(package, "media")[0]["timestamp"] == "2024-06-20T12:00:00+02:00"
    assert (
        read_package_table(package, "deployments")[0]["deploymentEnd"]
        == "2024-06-30T23:59:59+02:00"
    )
    assert summary.rows == 7  # without the person and the vehicle
    assert "cannot list: 2" in summary.notes[0]


def test_event_is_not_blank_with_an_unlabelled_frame(tmp_path):
    package, _ = run_export(
        tmp_path,
        "camtrap-dp",
        [make_media_record("A/1.jpg", "empty"), make_media_record("A/2.jpg")],
    )
    types = [row["observationType"] for row in read_package_table(package, "observations")]
    assert types == ["blank", "unclassified", "unclassified"]


@pytest.mark.parametrize(
    ("sheet", "old", "new", "message"),
    [
        ("species", "Vulpes vulpes", "", "species.csv: no scientificName for 'fox'"),
        ("project", "Field team", "", "no value for contact"),
        ("project", "targeted", "grid", "line 4: samplingDesign cannot be 'grid'"),
    ],
)
def test_export_rejects_incomplete_sheets_without_writing(tmp_path, sheet, old, new, message):
    fill_sheets(tmp_path / "sheets", MEDIA_RECORDS)
    replace_in_file(tmp_path / f"sheets/{sheet}.csv", old, new)
    with pytest.raises(UserError, match=message):
        run_export(tmp_path, "camtrap-dp")
    assert [path.name for path in tmp_path.iterdir()] == ["sheets"]


def test_export_merges_overlapping_bursts_into_one_event(tmp_path):
    times = {"1": (1, 0), "2": (1, 2), "3": (2, 1), "4": (2, 3), "5": (3, 3), "6": (4, 4)}
    records = [
        make_media_record(f"A/{name}.jpg", "fox", burst=burst, minutes=minutes)
        for name, (burst, minutes) in times.items()
    ]
    package, _ = run_export(tmp_path, "camtrap-dp", records)
    observations = read_package_table(package, "observations")
    events = [row for row in observations if row["observationLevel"] == "event"]
    assert len(events) == 2
    for row in observations:
        matching_events = [
            event
            for event in events
            if event["eventStart"] <= row["eventStart"] <= event["eventEnd"]
        ]
        assert [event["eventID"] for event in matching_events] == [row["eventID"]]


def test_attributes_use_standard_columns_for_allowed_values(tmp_path):
    attributes = ("behaviour", "runs"), ("collar", "a|b"), ("life_stage", "cub"), ("sex", "Male")
    records = [make_media_record("A/1.AVI", ("fox", 1, attributes))]
    package, _ = run_export(tmp_path, "camtrap-dp", records, with_notes=True)
    for row in read_package_table(package, "observations"):
        assert (row["sex"], row["behavior"], row["lifeStage"]) == ("male", "runs", "")
        assert row["observationTags"].endswith("|collar:a%7Cb|life_stage:cub")
    assert read_package_table(package, "media")[0]["fileMediatype"] == "video/x-msvideo"


def test_predicted_attribute_is_not_imported_as_human(tmp_path):
    fox = make_media_record("A/1.JPG", ("fox", 1, ()))._replace(
        predicted_attributes=(("collar", "yes"),)
    )
    package, _ = run_export(tmp_path, "camtrap-dp", [fox], with_notes=True)
    assert "model_collar:yes" in read_package_table(package, "observations")[0]["observationTags"]
    (row,) = read_labels(package, ReadOptions()).rows
    assert [(group.species, group.attributes) for group in row.observations] == [("fox", ())]


def test_descriptors_have_fields_required_by_r_packages(tmp_path):
    package, _ = run_export(tmp_path, "camtrap-dp")
    current, older = (
        json.loads((package / name).read_text())
        for name in ("datapackage.json", "datapackage-1.0.json")
    )
    assert {"scientificName": "Vulpes vulpes", "vernacularNames": {"eng": "fox"}} in older[
        "taxonomic"
    ]
    assert "/1.0.2/" in current["profile"]
    assert "1.0.2" not in json.dumps(older)


def test_export_replaces_only_package_files(tmp_path):
    package, _ = run_export(tmp_path, "camtrap-dp")
    (package / "notes.txt").write_text("mine")
    run_export(tmp_path, "camtrap-dp", MEDIA_RECORDS[:1])
    assert len(read_package_table(package, "media")) == 1
    assert (package / "notes.txt").read_text() == "mine"
    assert len(list(package.iterdir())) == 6
