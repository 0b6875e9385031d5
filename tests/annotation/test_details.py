"""Import and export of counts and attributes."""

import pytest

from tests.annotation.media_paths import A, B, C, D
from tests.projects import read_rows


def test_import_reads_groups_from_rows_or_one_cell(cli, sheet, labels):
    rows = [f"{A},deer,2,F,Ad.", f"{A},deer,1,male,", f"{A},fox,,,", f"{B},deer,2; 1,f; M,adult;"]
    cli("label", sheet(*rows, header="path,label,count,Sex,Life stage"))
    expected_groups = "deer x2 (adult, female); deer x1 (male)"
    assert labels() == {A: f"{expected_groups}; fox", B: expected_groups}
    assert cli("species", "--json").json == {"deer": 2, "fox": 1}


def test_import_rejects_one_attribute_value_for_two_species(cli, survey, sheet):
    file = sheet(f"{A},deer; fox,female", header="path,label,sex")
    assert "line 2: 2 groups of animals but the sex 'female'" in cli.expect_error("label", file)


def test_import_reports_unread_column_until_declared_as_attribute(cli, sheet, labels):
    file = sheet(f"{A},fox,Deep,", f"{B},fox,deep,", header="path,label,Snow depth,wind")
    assert "not read: Snow depth." in cli("label", file).stderr
    assert "not read" not in cli("label", file, "--attribute", "Snow depth").stderr
    cli("label", sheet(f"{C},fox,none", header="path,label,snow_depth", name="next.csv"))
    assert labels() == {A: "fox (Deep)", B: "fox (Deep)", C: "fox (none)"}
    assert cli("attributes", "--json").json["snow_depth"]["values"] == ["Deep", "none"]
    assert "'rain'" in cli.expect_error("label", file, "--attribute", "rain")


def test_import_reads_declared_attribute(cli, sheet, labels):
    cli("attributes", "add", "Collar", "yes", "no")
    cli("label", sheet(f"{A},fox,YES", header="path,label,collar"))
    assert labels() == {A: "fox (yes)"}
    assert "column of our own" in cli.expect_error("attributes", "add", "camera")


def test_import_preserves_details_without_a_column(cli, sheet, labels):
    cli("label", sheet(f"{A},fox,2,female,limps; badly", header="path,label,count,sex,notes"))
    cli("label", sheet(f"{A},fox,juvenile", header="path,label,age", name="ages.csv"))
    assert cli("label", sheet(f"{A},fox", name="bare.csv"), "--json").json["unchanged"] == 1
    assert labels() == {A: "fox x2 (juvenile, limps; badly, female)"}
    cli("label", sheet(f"{A},fox,,3", header="path,label,sex,count", name="again.csv"))
    cli("species", "rename", "fox", "Fox")
    assert labels() == {A: "Fox x3 (juvenile, limps; badly)"}
    cli("label", sheet(f"{A},jackal", name="other.csv"))
    assert labels() == {A: "jackal (limps; badly)"}


@pytest.mark.parametrize("format", ["csv", "observations", "timelapse", "coco", "megadetector"])
def test_export_round_trip_preserves_attributes_and_inherited_frames(
    cli, survey, sheet, tmp_path, format
):
    from tests.conftest import CliRunner
    from tests.projects import create_synthetic_survey

    header = "path,label,count,sex,notes,collar,scope"
    row = f"{A},deer; deer; fox,2; 1;,female; male;,a|b: 5%\\; c;;,;;yes,burst"
    cli("label", sheet(row, header=header), "--attribute", "collar")
    output_path = tmp_path / ("out.json" if format in ("coco", "megadetector") else "out.csv")
    cli("export", "--format", format, "--trusted-only", "--out", output_path)
    other_survey = create_synthetic_survey(tmp_path / "twin", camera_count=1, media_per_camera=3)
    CliRunner(other_survey.project_directory)(
        "label", output_path, "--attribute", "collar", "--skip-missing"
    )

    def get_stored_labels(source_survey):
        with source_survey.open_project() as project:
            current_labels = project.labels.get_current_labels([1, 2, 3]).values()
        return [(label.observations, label.scope, label.inherited) for label in current_labels]

    assert (
        get_stored_labels(other_survey) == get_stored_labels(survey)
        and len(get_stored_labels(other_survey)) == 3
    )


def test_xmp_round_trip_changes_no_label(cli, survey, sheet, labels, tmp_path):
    rows = [
        f"{A},zebra; gnu,4; 2,female;,",
        f"{B},deer; deer,2; 2,female;,",
        f"{C},mouse/vole,1,,left/right",
        f"{D},deer; deer,,female; male,,burst",
    ]
    file = sheet(*rows, header="path,label,count,sex,notes,scope")
    cli("label", file, "--new-species", "mouse/vole")
    initial_labels = labels()
    cli("export", "--format", "xmp", "--trusted-only", "--out", survey.media_root)
    assert cli("label", survey.media_root, "--format", "tags", "--json").json["changed"] == 0
    assert labels() == initial_labels


def test_ignored_timelapse_count_preserves_existing_counts(cli, sheet, labels):
    cli("label", sheet(f"{A},deer; fox,2; 1", header="path,label,count"))
    row = 'IMG_00000.JPG,cam01,"deer,fox",3'
    cli("label", sheet(row, header="File,RelativePath,Species,Count", name="timelapse.csv"))
    assert labels() == {A: "deer x2; fox x1"}


def test_attribute_declaration_persists_after_undo(cli, survey, sheet):
    cli("label", sheet(f"{A},fox,open", header="path,label,habitat"), "--attribute", "habitat")
    cli("undo")
    assert "habitat" in cli("attributes", "--json").json


def test_import_of_filtered_observations_removes_no_group(cli, sheet, labels, tmp_path):
    cli("label", sheet(f"{A},deer; fox,2; 1", f"{B},fox,1", header="path,label,count"))
    initial_labels, output_path = labels(), tmp_path / "out.csv"
    cli(
        "export",
        "--format",
        "observations",
        "--trusted-only",
        "--species",
        "fox",
        "--out",
        output_path,
    )
    assert "other rows that are not in this file: 1" in cli("label", output_path).stderr
    assert labels() == initial_labels
    cli(
        "export",
        "--format",
        "observations",
        "--trusted-only",
        "--out",
        output_path := tmp_path / "b.csv",
    )
    output_path.write_text(output_path.read_text().replace(",deer,2,", ",,,"))
    cli("label", output_path)
    assert labels() == {A: "fox x1", B: "fox x1"}


def test_import_restores_leading_zeros_removed_by_spreadsheet(cli, sheet, labels, tmp_path):
    cli("label", sheet(f"{A},fox,3,007,burst", header="path,label,count,individual,scope"))
    cli("export", "--trusted-only", "--out", output_path := tmp_path / "out.csv")
    output_path.write_text(
        output_path.read_text().replace(",007", ",7").replace(",3,burst", ",2,burst", 1)
    )
    cli("label", output_path)
    assert labels() == dict.fromkeys([A, B, C], "fox x2 (007)")


def test_declared_attribute_has_sheet_column_and_accepts_abbreviations(
    cli, sheet, labels, tmp_path
):
    cli("attributes", "add", "collar", "yes", "no")
    cli("suggest", "--batch", 2, "--holdout", 0, "--out", output_path := tmp_path / "out.csv")
    assert "collar" in read_rows(output_path)[0]
    cli("label", sheet(f"{A},fox,Y,?", header="path,label,collar,sex"))
    assert labels() == {A: "fox (yes)"}


def test_import_reports_user_groups_column_as_unread(cli, survey, sheet):
    file = sheet(f"{A},fox,2", header="path,label,groups")
    assert "not read: groups." in cli("label", file).stderr
