"""Exports and reports withhold people and sensitive species."""

import base64
import re
import shutil
from xml.etree import ElementTree

import pytest

from tests.formats.survey_records import fill_templates
from tests.projects import read_rows, write_rows


@pytest.fixture
def labelled_paths(survey, cli, tmp_path):
    """The paths of cam01, all labelled. Burst 1 has a person and a dog, and burst 2 a van."""
    paths = list(survey.true_labels)[:60]
    survey.true_labels |= dict.fromkeys(paths[:3], "dog") | {paths[0]: "biped", paths[3]: "van"}
    survey.true_labels |= dict.fromkeys(paths[6:9], "<b>otter")
    survey.record_true_labels(paths)
    with survey.open_project() as project:
        project.db.execute("INSERT INTO detections (media, state, person) VALUES (10, 'empty', 1)")
    cli("species", "type", "biped", "person")
    return paths


def export_package(cli, *options):
    """Export Camtrap DP with `options`, and return the public media ids and first deployment."""
    directory = cli.project_directory / "exports/camtrap-dp"
    cli("export", "--format", "camtrap-dp", *options)
    public_ids = [
        row["mediaID"] for row in read_rows(directory / "media.csv") if row["filePublic"] == "true"
    ]
    return public_ids, read_rows(directory / "deployments.csv")[0]


def test_only_viewed_bursts_without_people_are_public(labelled_paths, cli):
    fill_templates(cli)
    public, _ = export_package(cli)
    assert set(labelled_paths[6:9]) < set(public) <= set(labelled_paths[6:9] + labelled_paths[12:])


def test_no_media_are_public_without_embeddings(labelled_paths, cli):
    fill_templates(cli)
    assert export_package(cli)[0]
    for directory in ("features", "cache"):
        shutil.rmtree(cli.project_directory / directory)
    assert export_package(cli)[0] == []
    assert "cannot look for people" in cli("export", "--format", "folders").stderr


def test_media_labelled_unknown_are_not_public(survey, cli):
    first, second = list(survey.true_labels)[:6:3]
    survey.true_labels |= {first: "unknown"}
    survey.record_true_labels([first, second])
    fill_templates(cli)
    assert export_package(cli)[0] == [second]


def test_media_labelled_dog_are_withheld_if_person_is_predicted(survey, cli, tmp_path):
    """Treat the fox cluster as people with dogs: half are labelled as both, half as a dog only."""
    pool = survey.list_paths(held_out=False)[::3]
    dog_paths = [path for path in pool if survey.true_labels[path] == "fox"]
    names = dict.fromkeys(dog_paths, "dog") | dict.fromkeys(dog_paths[::2], "dog; person")
    rows = [{"path": path, "label": names.get(path, survey.true_labels[path])} for path in pool]
    cli("label", write_rows(tmp_path / "walks.csv", rows))
    fill_templates(cli)
    public, _ = export_package(cli)
    assert len(public) > len(pool) / 2
    assert not set(public) & set(dog_paths)


def test_species_sheet_type_is_stored_but_does_not_override_existing_type(labelled_paths, cli):
    fill_templates(cli)
    sheet, types = (
        cli.project_directory / "survey/species.csv",
        {"<b>otter": "human", "biped": "animal"},
    )
    write_rows(
        sheet, [row | {"type": types.get(row["label"], row["type"])} for row in read_rows(sheet)]
    )
    assert not set(export_package(cli)[0]) & set(labelled_paths[:12])
    sheet.unlink()
    assert "otter" not in str(cli("report", "--json").json["species"])


def test_sensitive_species_rounds_package_coordinates_and_is_omitted_from_report(
    labelled_paths, cli, tmp_path
):
    fill_templates(cli)
    sheet = cli.project_directory / "survey/deployments.csv"
    write_rows(sheet, [row | {"latitude": 5.4321} for row in read_rows(sheet)])
    cli("species", "sensitive", "<b>otter")
    public, deployment = export_package(cli)
    assert labelled_paths[6] not in public
    assert (deployment["latitude"], deployment["coordinateUncertainty"]) == ("5.4", "7900")
    assert export_package(cli, "--with-sensitive")[1]["latitude"] == "5.4321"
    cli("report", "--out", tmp_path / "out/r.html")
    assert not [
        file for file in (tmp_path / "out").rglob("*.*") if "otter" in file.read_text("utf-8")
    ]
    assert "Add --with-sensitive" in cli.expect_error("report", "--species", "<b>otter")


def test_report_events_equal_exported_events_without_people(labelled_paths, cli, tmp_path):
    stderr = cli("report", "--out", tmp_path / "r.html", "--title", "<i>Mine").stderr
    assert re.search("no picture of .*'dog'", stderr)
    page = (tmp_path / "r.html").read_text("utf-8")
    events = read_rows(cli("export", "--format", "events", "--json").json["out"])
    animals = [row for row in events if row["species"] not in ("biped", "van")]
    assert read_rows(tmp_path / "r-tables/events.csv") == animals != events
    for row in read_rows(tmp_path / "r-tables/species.csv"):
        count = sum(event["species"] == row["species"] for event in animals)
        assert (int(row["events"]), float(row["rate_per_100_nights"])) == (count, 100 * count / 10)
    image_names = re.findall(r'<img src="data:image/jpeg[^"]*" alt="([^"]*)"', page)
    assert "&lt;b&gt;otter" in image_names
    assert "dog" not in image_names
    assert not re.search(r"biped|<b>otter|<i>Mine|(src|href)=\"(?!data:)", page)
    assert "240 of 300 photos have no label" in page
    assert "5 cameras at 5 sites ran for 10 trap-nights" in page
    embedded = re.search(r'base64,([^"]*)" download="species.csv"', page)[1]
    assert base64.b64decode(embedded) == (tmp_path / "r-tables/species.csv").read_bytes()

    (tmp_path / "r-tables/sites.csv").write_text("mine")
    assert "sites.csv has been changed" in cli.expect_error("report", "--out", tmp_path / "r.html")


def list_image_paths(directory):
    """Return the relative paths of the images under `directory`."""
    return {path.relative_to(directory).as_posix() for path in directory.rglob("*.JPG*")}


@pytest.mark.parametrize("options", [(), ("--links",)])
def test_folders_export_applies_corrections_and_keeps_modified_files(
    labelled_paths, survey, cli, tmp_path, options
):
    output_directory = tmp_path / "sorted"
    export = ("export", "--format", "folders", "--out", output_directory, *options)
    assert "deployments" not in cli(*export).stderr
    otters = [f"cam01/_b_otter/IMG_0000{number}.JPG" for number in (6, 7, 8)]
    assert set(otters) < list_image_paths(output_directory)
    assert not [
        name
        for name in list_image_paths(output_directory)
        if re.search("dog|biped|van|empty", name)
    ]
    assert (output_directory / otters[0]).read_bytes() == (
        survey.media_root / labelled_paths[6]
    ).read_bytes()

    (output_directory / otters[1]).unlink()
    (output_directory / otters[1]).write_text("retouched")
    survey.true_labels |= dict.fromkeys(labelled_paths[6:9], "mink")
    survey.record_true_labels(labelled_paths[6:9])
    cli(*export, "--with-people")
    assert list_image_paths(output_directory) & set(otters) == {otters[1]}
    assert {"cam01/mink/IMG_00006.JPG", "cam01/dog/IMG_00001.JPG"} < list_image_paths(
        output_directory
    )
    assert "lies in the photo folder" in cli.expect_error(*export[:4], survey.media_root / "sorted")


def test_copy_is_kept_when_original_is_deleted(labelled_paths, survey, cli, tmp_path):
    export = ("export", "--format", "folders", "--out", tmp_path / "sorted")
    cli(*export)
    copies = list_image_paths(tmp_path / "sorted")
    (survey.media_root / labelled_paths[6]).unlink()
    assert "no longer in the photo folder" in cli(*export).stderr
    assert list_image_paths(tmp_path / "sorted") == copies


def test_xmp_export_writes_keywords_and_keeps_foreign_sidecars(
    labelled_paths, survey, cli, tmp_path
):
    foreign_sidecar = tmp_path / "xmp/cam01/IMG_00007.JPG.xmp"
    foreign_sidecar.parent.mkdir(parents=True)
    foreign_sidecar.write_text("five stars")
    export = ("export", "--format", "xmp", "--out", tmp_path / "xmp")
    assert foreign_sidecar.name in cli(*export).stderr
    row = {"path": labelled_paths[6], "label": "<b>otter", "count": 2, "life_stage": "adult"}
    cli("label", write_rows(tmp_path / "l.csv", [row]), "--labeller", "test")
    assert cli(*export, "--json").json["rows"] == 59
    sidecar = ElementTree.parse(foreign_sidecar.with_name("IMG_00006.JPG.xmp"))
    assert [element.text for element in sidecar.findall(".//{*}hierarchicalSubject//{*}li")] == [
        *("Species|<b>otter", "Count|2", "LifeStage|adult", "LabelSource|human")
    ]
    assert foreign_sidecar.read_text() == "five stars"


@pytest.fixture
def sensitive_survey(labelled_paths, cli):
    """Deployments with coordinates, and a sensitive otter that only cam01 recorded, on day 1."""
    fill_templates(cli)
    sheet = cli.project_directory / "survey/deployments.csv"
    write_rows(sheet, [row | {"latitude": 5.4321} for row in read_rows(sheet)])
    cli("species", "sensitive", "<b>otter")


@pytest.mark.parametrize(
    "filter_options", [("--species", "fox"), ("--from", "2025-05-02")], ids=str
)
def test_filtered_package_without_sensitive_media_has_rounded_coordinates(
    sensitive_survey, cli, filter_options
):
    assert export_package(cli, *filter_options)[1]["latitude"] == "5.4"
    assert (
        "5.4321" not in (cli.project_directory / "exports/camtrap-dp/datapackage.json").read_text()
    )
    assert "rounded to 0.1" in cli("export", "--format", "camtrap-dp", *filter_options).stderr
    assert export_package(cli, *filter_options, "--with-sensitive")[1]["latitude"] == "5.4321"


def test_report_rounds_coordinates_and_omits_map_with_sensitive_species(
    sensitive_survey, cli, tmp_path
):
    def run_report(*options):
        cli("report", "--out", tmp_path / "r.html", "--species", "fox", *options)
        has_map = "The sites by their coordinates" in (tmp_path / "r.html").read_text("utf-8")
        return {row["latitude"] for row in read_rows(tmp_path / "r-tables/sites.csv")}, has_map

    assert run_report() == ({"5.4"}, False)
    assert run_report("--with-sensitive") == ({"5.4321"}, True)


@pytest.mark.parametrize("command", ["export", "report"])
def test_species_sheet_merge_is_reported_and_not_reapplied_after_undo(labelled_paths, cli, command):
    fill_templates(cli)
    sheet = cli.project_directory / "survey/species.csv"
    rows = read_rows(sheet)
    write_rows(sheet, [row | {"type": "blank"} if row["label"] == "dog" else row for row in rows])
    assert re.search("'dog' .*`empty`.*`camtrap-al undo", cli(command).stderr)
    assert "dog" not in cli("species", "--json").json
    cli("undo")
    assert "undo" not in cli(command).stderr
    assert cli("species", "--json").json["dog"] == 2
