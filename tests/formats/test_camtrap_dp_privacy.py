"""The omission of bursts with people and of free-text attribute values from Camtrap DP."""

import pytest

from camtrap_al.services.annotation.labelled_media import find_labelled_media
from tests.formats.survey_records import fill_templates
from tests.formats.test_export_defaults import export_human_rows, export_package, read_package_text
from tests.projects import read_rows, write_rows


@pytest.mark.parametrize("scope", ["photo", "burst"])
@pytest.mark.parametrize("resolution", ["undo", "ruling", "correction"])
def test_closed_person_opinion_does_not_remove_an_animal(survey, cli, tmp_path, scope, resolution):
    path = survey.list_paths(held_out=False)[0]

    def record_label(labeller, label, label_scope):
        row = {"path": path, "label": label, "scope": label_scope, "labeller": labeller}
        cli("label", write_rows(tmp_path / f"{labeller}-{label}.csv", [row]))

    def is_published():
        with survey.open_project() as project:
            media_ids = range(project.inventory.get_last_id() + 1)
            people = find_labelled_media(project, "person".__eq__)
            assert find_labelled_media(project, "person".__eq__, media_ids) == people
        return path in {row["mediaID"] for row in read_rows(export_package(cli) / "media.csv")}

    cli("experts", "add", "expert")
    record_label("owner", "fox", scope)
    record_label("volunteer", "person", scope)
    fill_templates(cli)
    assert not is_published()
    if resolution == "undo":
        cli("undo")
    elif resolution == "ruling":
        record_label("expert", "fox", "photo")
    else:
        record_label("volunteer", "fox", scope)
    assert is_published()
    if resolution == "ruling":
        cli("undo")
        assert not is_published()


@pytest.mark.parametrize("count", ["", 1])
def test_package_has_only_vocabulary_and_opaque_ids(survey, cli, tmp_path, count):
    first, second, third = survey.list_paths(held_out=False)[:9:3]
    cli("attributes", "add", "behaviour", "grazing")
    groups = [
        (first, "John Smith", "den behind church, Oakley, Smith"),
        (first, "31UFS6351 7523", "Oakley"),
        (second, "John Smith", "grazing"),
        (third, "", "Oakley"),
        (third, "", "church"),
    ]
    label = {"label": "deer", "count": count, "sex": "male"}
    rows = [
        label | {"path": path, "individual": individual, "behaviour": behaviour}
        for path, individual, behaviour in groups
    ]
    cli("label", write_rows(tmp_path / "labels.csv", rows))
    expected = export_human_rows(cli)
    fill_templates(cli)
    output = cli("export", "--format", "camtrap-dp").stderr
    assert "Free text is left out of 'behaviour'" in output
    assert "replaced by opaque IDs: 2" in output
    package = cli.project_directory / "exports/camtrap-dp"
    text = read_package_text(package)
    assert [word for word in ("Smith", "Oakley", "church", "31UFS") if word in text] == []
    assert {
        (row["mediaID"], row["individualID"], row["behavior"], row["sex"])
        for row in read_rows(package / "observations.csv")
        if row["mediaID"] in (first, second)
    } == {
        (first, "individual-1", "", "male"),
        (first, "individual-2", "", "male"),
        (second, "individual-2", "grazing", "male"),
    }
    assert "Recorded 0 labels" in cli("label", package).stdout
    assert export_human_rows(cli) == expected
