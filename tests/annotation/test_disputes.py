"""Disputes between labellers, expert rulings and agreement statistics."""

import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score

from camtrap_al.domain.annotation import Observation
from camtrap_al.domain.errors import UserError
from camtrap_al.services.annotation.recording import Annotation, record_annotations
from camtrap_al.services.history import undo_edit
from tests.annotation.media_paths import A, B, C


@pytest.fixture
def importer(cli, survey, sheet):
    """A function that imports CSV `lines` as `labeller`, and returns the JSON summary."""

    def import_rows(labeller, *lines, header="path,label"):
        file = sheet(*lines, header=header, name=f"{labeller}.csv")
        return cli("label", file, "--labeller", labeller, "--json").json

    return import_rows


@pytest.fixture
def dispute_count(cli):
    """A function that returns the number of open disputes."""
    return lambda: cli("agreement", "--json").json["disputes"]


def test_conflicting_label_is_disputed_until_expert_rules(cli, importer, labels, dispute_count):
    importer("first", f"{A},fox", f"{B},fox")
    assert importer("second", f"{A},deer", f"{B},fox")["disputed"] == 1
    assert (labels()[A], dispute_count()) == ("fox", 1)
    assert f"{A}: first says fox, second says deer" in cli("agreement").stdout
    cli("experts", "add", "Third")
    importer("third", f"{A},hare")
    assert (labels()[A], dispute_count()) == ("hare", 0)
    cli("undo")
    assert (labels()[A], dispute_count()) == ("fox", 1)


def test_expert_label_takes_precedence_regardless_of_order(cli, importer, labels, dispute_count):
    importer("volunteer", f"{A},deer")
    importer("expert", f"{A},fox", f"{B},fox")
    assert "settles 1 dispute" in cli("experts", "add", "expert").stdout
    importer("volunteer", f"{A},deer", f"{B},deer")
    assert (labels(), dispute_count()) == ({A: "fox", B: "fox"}, 1)
    importer("expert", f"{B},fox")
    assert dispute_count() == 0


def test_conflicting_expert_labels_create_dispute(cli, importer, labels, dispute_count):
    for expert, name in (("one", "fox"), ("two", "deer")):
        cli("experts", "add", expert)
        importer(expert, f"{A},{name}")
    assert (labels()[A], dispute_count()) == ("fox", 1)


@pytest.mark.parametrize(("labeller", "name"), [("first", "deer"), ("second", "fox")])
def test_dispute_is_resolved_when_one_labeller_adopts_the_other_label(
    importer, labels, dispute_count, labeller, name
):
    importer("first", f"{A},fox")
    importer("second", f"{A},deer")
    importer(labeller, f"{A},{name}")
    assert (labels()[A], dispute_count()) == (name, 0)


def test_adding_count_does_not_permit_species_change(importer, labels, dispute_count):
    importer("first", f"{A},fox,female", header="path,label,sex")
    importer("second", f"{A},fox,2", header="path,label,count")
    assert (labels()[A], dispute_count()) == ("fox x2 (female)", 0)
    importer("second", f"{A},deer")
    assert (labels()[A], dispute_count()) == ("fox x2 (female)", 1)


def test_unknown_label_creates_no_dispute(importer, labels, dispute_count):
    importer("first", f"{A},unknown", f"{B},fox")
    importer("second", f"{A},fox", f"{B},not sure")
    assert (labels(), dispute_count()) == ({A: "fox", B: "fox"}, 0)


def test_expert_can_rule_unknown(cli, importer, labels, dispute_count):
    cli("experts", "add", "expert")
    for labeller, name in (("first", "fox"), ("second", "deer"), ("expert", "unknown")):
        importer(labeller, f"{A},{name}")
    assert (labels()[A], dispute_count()) == ("unknown", 0)
    importer("third", f"{A},fox")
    assert (labels()[A], dispute_count()) == ("unknown", 1)


def test_burst_dispute_is_counted_once_and_resolved_by_merge(cli, importer, labels, dispute_count):
    importer("first", f"{A},fox,burst", "cam02/IMG_00000.JPG,vixen,", header="path,label,scope")
    importer("second", f"{B},vixen,burst", header="path,label,scope")
    assert (labels()[C], dispute_count()) == ("fox", 1)
    cli("species", "merge", "vixen", "fox")
    assert dispute_count() == 0


def test_burst_annotation_disputes_conflicting_frame_label(cli, importer, labels, dispute_count):
    cli("experts", "add", "expert")
    importer("volunteer", f"{B},dog", f"{C},empty")
    assert importer("expert", f"{A},fox,burst", header="path,label,scope")["disputed"] == 1
    assert (labels(), dispute_count()) == ({A: "fox", B: "dog", C: "empty"}, 1)
    importer("expert", f"{B},fox")
    assert (labels()[B], dispute_count()) == ("fox", 0)


def test_undo_of_first_label_promotes_second_opinion(cli, survey, importer, labels):
    importer("first", f"{A},fox")
    importer("second", f"{A},deer")
    with survey.open_project() as project, pytest.raises(UserError):
        undo_edit(project, "second", 1, only_own=True)
    cli("undo", 1)
    assert labels() == {A: "deer"}


def test_two_labellers_in_one_file_create_dispute(importer, labels, dispute_count):
    importer("owner", f"{A},fox,first", f"{A},deer,second", header="path,label,labeller")
    assert (labels(), dispute_count()) == ({A: "fox"}, 1)


def test_overruling_annotation_replaces_current_label(survey, importer, labels, dispute_count):
    importer("first", f"{A},fox")
    with survey.open_project() as project:
        annotation = Annotation(1, (Observation("deer"),), overrules=True)
        record_annotations(project, [annotation], author="owner", source="review")
    assert (labels(), dispute_count()) == ({A: "deer"}, 0)


def test_agreement_kappa_matches_scikit_learn(cli, survey, importer):
    rng = np.random.default_rng(0)
    first = np.array([*survey.true_labels.values()])
    second = np.where(rng.random(len(first)) < 0.3, rng.choice(["fox", "deer"], len(first)), first)
    for labeller, names in (("first", first), ("second", second)):
        importer(labeller, *map(",".join, zip(survey.true_labels, names, strict=True)))
    result = cli("agreement", "--json").json
    assert (result["compared"], result["disputes"]) == (len(first), (first != second).sum())
    assert result["by_person"]["second"]["kappa"] == pytest.approx(cohen_kappa_score(first, second))
    symmetric_labels = np.r_[first, second], np.r_[second, first]
    assert result["kappa"] == pytest.approx(cohen_kappa_score(*symmetric_labels))
    fox_kappa = cohen_kappa_score(*(names == "fox" for names in symmetric_labels))
    assert result["by_species"]["fox"]["kappa"] == pytest.approx(fox_kappa)


def test_ruling_inherits_details_of_supported_label(cli, importer, labels):
    cli("experts", "add", "expert")
    importer("first", f"{A},deer,2,on a log", header="path,label,count,notes")
    importer("second", f"{A},fox,1,limps", header="path,label,count,notes")
    importer("expert", f"{A},fox")
    assert labels() == {A: "fox x1 (limps)"}


def test_count_dispute_requires_ruling_with_count(cli, importer, labels, dispute_count):
    cli("experts", "add", "expert")
    for labeller, count in (("first", 1), ("second", 2)):
        importer(labeller, f"{A},fox,{count}", header="path,label,count")
    assert (importer("expert", f"{A},fox")["unsettled"], dispute_count()) == (1, 1)
    importer("expert", f"{A},fox,2", header="path,label,count")
    assert (labels(), dispute_count()) == ({A: "fox x2"}, 0)


def test_edited_note_in_export_does_not_resolve_dispute(
    cli, importer, labels, dispute_count, tmp_path
):
    importer("first", f"{A},fox,limps", header="path,label,notes")
    importer("second", f"{A},deer")
    cli("export", "--trusted-only", "--out", output_path := tmp_path / "out.csv")
    output_path.write_text(output_path.read_text().replace("limps", "lame"))
    cli("label", output_path)
    assert (labels(), dispute_count()) == ({A: "fox (lame)"}, 1)


def test_outdated_sheet_does_not_restore_withdrawn_label(cli, importer, sheet, dispute_count):
    importer("first", f"{A},fox")
    old_sheet = sheet(f"{A},deer", name="old.csv")
    cli("label", old_sheet, "--labeller", "second")
    importer("second", f"{A},fox")
    assert cli("label", old_sheet, "--labeller", "second", "--json").json["outdated"] == 1
    assert dispute_count() == 0


def test_count_from_second_labeller_propagates_to_burst(importer, labels):
    importer("first", f"{A},fox,burst", header="path,label,scope")
    importer("second", f"{A},fox,burst,2", header="path,label,scope,count")
    assert labels() == dict.fromkeys([A, B, C], "fox x2")


def test_import_rejects_sheet_of_different_labeller(cli, survey, sheet):
    file = sheet(f"{A},fox,train,1,first", header="path,label,purpose,rank,labeller")
    assert "line 2: this sheet's labeller is first" in cli.expect_error(
        "label", file, "--labeller", "b"
    )
    assert "--for" in cli.expect_error("suggest", "--disputes")


def test_labeller_name_keeps_first_spelling(cli, survey, importer, sheet, labels):
    importer("Ana", f"{A},fox")
    importer("ANA", f"{B},fox")
    cli("label", sheet(f"{C},fox,bo", f"{C},deer,Bo", header="path,label,labeller"))
    assert labels()[C] == "fox; deer"
    with survey.open_project() as project:
        assert project.labels.list_labellers() == ["Ana", "bo"]
