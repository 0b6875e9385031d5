"""Species name validation, typo detection, renames and privacy flags."""

import unicodedata
from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from camtrap_al.domain.taxon import normalise_whitespace
from camtrap_al.services.annotation.species import SpeciesVocabulary, find_name_error
from tests.annotation.media_paths import A, B, C
from tests.projects import read_rows, write_rows


@pytest.mark.parametrize(
    ("input_name", "expected"),
    [
        ("racoon", "raccoon"),
        ("fxo", "fox"),
        ("dear", "deer"),
        ("bobcats", "bobcat"),
        ("foxes", "fox"),
        ("grey fox", "gray fox"),
        ("emtpy", "empty"),
        ("-", "empty"),
        ("0", "empty"),
        ("lk", "elk"),
        ("unkown", "unknown"),
        ("montain loin", "mountain lion"),
    ],
)
def test_suggest_correction_detects_typos(input_name, expected):
    assert SpeciesVocabulary([expected]).suggest_correction(input_name) == expected


@pytest.mark.parametrize(
    "names",
    [("mouse", "moose"), ("cat", "rat"), ("bear", "boar"), ("bird 1", "bird 2"), ("sp1", "sp2"),
     ("rodent_a", "rodent_b"), ("red deer", "roe deer"), ("lionmale", "lionfemale")],
)  # fmt: skip
def test_suggest_correction_ignores_distinct_species(names):
    for known, new in permutations(names):
        assert SpeciesVocabulary([known]).suggest_correction(new) is None


@pytest.mark.parametrize(
    "input_name",
    ["fox, deer", "Fox + deer", "deer and fox", "fox/deer", "2 deer", "fox x3", "deer 12"],
)
def test_import_rejects_list_or_count_as_species(cli, survey, tmp_path, input_name):
    names = [input_name, "fox", "deer", "black and white colobus", "13 lined ground squirrel"]
    rows = [
        {"path": path, "label": name} for path, name in zip(survey.true_labels, names, strict=False)
    ]
    assert "line 2" in cli.expect_error("label", write_rows(tmp_path / "sheet.csv", rows))
    cli("label", tmp_path / "sheet.csv", "--new-species", input_name)
    assert len(cli("species", "--json").json) == 5


def test_import_reports_all_typos_in_one_error(cli, survey, tmp_path):
    names = ["raccoon", "raccoon", "bobcat", "bobcat", "racoon", "bobact"]
    rows = [
        {"path": path, "label": name} for path, name in zip(survey.true_labels, names, strict=False)
    ]
    message = cli.expect_error("label", write_rows(tmp_path / "sheet.csv", rows))
    assert "line 6: 'racoon'" in message and "Also 'bobact' (line 7)." in message


def test_import_accepts_class_numbers_as_names(cli, survey, tmp_path):
    names = ["0", "0", "1", "27"]
    rows = [
        {"path": path, "label": name} for path, name in zip(survey.true_labels, names, strict=False)
    ]
    assert "New species: 0, 1, 27." in cli("label", write_rows(tmp_path / "sheet.csv", rows)).stdout


def test_real_species_names_pass_validation(shared_directory):
    truth_files = shared_directory.glob("data/*/truth.csv")
    names = {row["label"] for truth_file in truth_files for row in read_rows(truth_file)} - {
        "empty"
    }
    assert len(names) > 30
    assert not [
        name for name in names if SpeciesVocabulary(names - {name}).suggest_correction(name)
    ]
    assert not [name for name in names if find_name_error(name, SpeciesVocabulary(names))]


def test_blank_synonyms_normalise_to_empty():
    assert {SpeciesVocabulary([]).add_name(word) for word in ("Blank", "no animal", "EMPTY")} == {
        "empty"
    }


@given(st.text())
def test_normalise_whitespace_is_idempotent_and_ignores_unicode_form(name):
    assert (
        normalise_whitespace(unicodedata.normalize("NFD", name))
        == normalise_whitespace(name)
        == normalise_whitespace(normalise_whitespace(name))
    )


@pytest.mark.parametrize(
    "input_name",
    ["fox or badger", "fox?", "?fox", "maybe lynx", "prob. marten", "coyote 3", "elk*12",
     "elk x 12", "3x elk", "12 elk", "two deer", "boar (4)", "boar: 4", "deer3", "&", "...", "#",
     "x", "tbd", "same as above", "too dark",
     "fox and badger", "fox & badger", "fox, badger", "not a deer", "ask Anna", "check later",
     "hard to tell", "nothing visible", "no fox", "deer #2", "deer 5-10", "a few deer", "six deer",
     "deer 2 adults", "pair of foxes", "zorro o tejón", "weiß nicht", "0.93", "IMG_0001.JPG"],
)  # fmt: skip
def test_find_name_error_rejects_non_species_text(input_name):
    assert find_name_error(input_name, SpeciesVocabulary(["deer"]))


@pytest.mark.parametrize(
    "name",
    ["Vulpes vulpes", "Martes sp.", "Felis cf. silvestris", "rodent sp. 2", "sp1", "bird_2",
     "deer, white-tailed", "black-and-white colobus", "nine-banded armadillo", "two toed sloth",
     "Thomson's gazelle", "Human-Camera Trapper", "oryx", "Rötelmaus", "päästäinen", "ñandú",
     "cão", "écureuil", "bœuf", "srnec obecný", "þröstur", "лиса", "ёж", "狐", "dog (domestic)",
     "see-see partridge", "four horned antelope", "fox squirrel", "black bear", "toucan"],
)  # fmt: skip
def test_find_name_error_accepts_valid_names(name):
    assert find_name_error(name, SpeciesVocabulary(["deer"])) is None


def test_uncertainty_synonyms_normalise_to_unknown():
    words = ("not sure", "??", "Don't know", "can\N{RIGHT SINGLE QUOTATION MARK}t tell", "unsure?")
    assert {SpeciesVocabulary([]).add_name(word) for word in words} == {"unknown"}


def test_species_keeps_spelling_until_renamed(cli, sheet, labels):
    cli("label", sheet(f"{A},vulpes_vulpes"))
    cli("species", "rename", "vulpes vulpes", "Vulpes vulpes")
    cli("label", sheet(f"{B},VULPES-VULPES"))
    assert labels() == {A: "Vulpes vulpes", B: "Vulpes vulpes"}


def test_name_with_blank_type_is_imported_as_empty(cli, sheet, labels):
    cli("label", sheet(f"{A},vide"))
    cli("species", "type", "Vide", "blank")
    cli("label", sheet(f"{B},VIDE"))
    assert labels() == {A: "empty", B: "empty"}
    assert "means 'empty'" in cli.expect_error("species", "type", "vide", "animal")


def test_merge_preserves_person_type(cli, survey, sheet):
    cli("label", sheet(f"{A},person", f"{B},biped", f"{C},dog"))
    cli("species", "type", "dog", "animal")
    assert "'person' is a person" in cli.expect_error("species", "merge", "person", "dog")
    cli("species", "merge", "person", "biped")
    with survey.open_project() as project:
        assert project.labels.get_species_list().get_type("biped") == "person"


def test_flags_propagate_through_renames_and_merges(cli, survey, sheet):
    cli("label", sheet(f"{A},biped", f"{B},lynx", f"{C},wild cat"))
    assert "Did you mean 'biped'" in cli.expect_error("species", "type", "bipedd", "person")
    cli("species", "type", "biped", "person")
    cli("species", "sensitive", "Lynx")
    cli("species", "rename", "biped", "stranger")
    cli("species", "merge", "lynx", "wild cat")
    with survey.open_project() as project:
        species = project.labels.get_species_list()
    assert species.get_type("stranger") == "person" and species.is_sensitive("wild cat")
    assert species.get_type("wild cat") == "animal" and not species.is_sensitive("stranger")


def get_flags(survey, name):
    """Return the type and sensitivity of the species `name` in `survey`."""
    with survey.open_project() as project:
        species = project.labels.get_species_list()
    return species.get_type(name), species.is_sensitive(name)


@pytest.mark.parametrize("edit", [("merge", "hiker", "deer"), ("rename", "hiker", "elk")])
def test_undo_reverts_inherited_flags(cli, survey, sheet, edit):
    cli("label", sheet(f"{A},hiker", f"{B},deer"))
    cli("species", "sensitive", "hiker")
    cli("species", *edit)
    for step in ("undo", "redo", "undo"):
        cli(step)
        assert get_flags(survey, edit[2]) == (
            ("person", True) if step == "redo" else ("animal", False)
        )
    assert get_flags(survey, "hiker") == ("person", True)


def test_undo_keeps_flag_required_by_another_merge(cli, survey, sheet):
    cli("label", sheet(f"{A},lynx", f"{B},serval", f"{C},cat"))
    for name in ("lynx", "serval"):
        cli("species", "sensitive", name)
        cli("species", "merge", name, "cat")
    cli("undo", 2)
    assert get_flags(survey, "cat") == ("animal", True)
    cli("undo", 3)
    assert get_flags(survey, "cat") == ("animal", False)


@pytest.mark.parametrize("is_flagged_first", [True, False])
def test_undo_keeps_explicit_flags(cli, survey, sheet, is_flagged_first):
    cli("label", sheet(f"{A},hiker", f"{B},biped"))
    cli("species", "sensitive", "hiker")
    flag_commands = [("type", "biped", "person"), ("sensitive", "biped")]
    merge_commands = [("merge", "hiker", "biped")]
    for step in (
        flag_commands + merge_commands if is_flagged_first else merge_commands + flag_commands
    ):
        cli("species", *step)
    cli("undo")
    assert get_flags(survey, "biped") == ("person", True)


def test_undo_of_rename_keeps_flag_for_later_labels(cli, survey, sheet):
    cli("label", sheet(f"{A},hiker"))
    cli("species", "rename", "hiker", "stranger")
    cli("label", sheet(f"{B},stranger"))
    cli("undo", 2)
    assert get_flags(survey, "stranger") == ("person", False)
