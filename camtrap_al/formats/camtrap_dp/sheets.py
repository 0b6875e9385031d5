"""Read the species and project sheets that a Camtrap DP export requires."""

import re
from pathlib import Path
from typing import NamedTuple

from camtrap_al.domain.annotation import LabelType
from camtrap_al.domain.errors import UserError
from camtrap_al.domain.taxon import get_name_key
from camtrap_al.formats.tables.table import Row, read_table

SPECIES_COLUMNS = ("label", "scientificName")
PROJECT_COLUMNS = ("field", "value")

# Each field of the project sheet, with its choices, or () for free text.
PROJECT_FIELDS = {
    "title": (),
    "contact": (),
    "samplingDesign": (
        *("simpleRandom", "systematicRandom", "clusteredRandom"),
        *("experimental", "targeted", "opportunistic"),
    ),
    "captureMethod": ("activityDetection", "timeLapse", "both"),
    "individualAnimals": ("no", "yes"),
}
OPTIONAL_PROJECT_FIELDS = ("email", "organization", "description", "language")


class Taxon(NamedTuple):
    """One row of the species sheet."""

    label: str
    scientific_name: str
    type: LabelType | None  # if the sheet gives one


def get_observation_type(label_type: LabelType) -> str:
    """Return the Camtrap DP `observationType` for `label_type`."""
    return "human" if label_type is LabelType.PERSON else label_type.value


def find_sheet_file(directory: Path, name: str) -> Path:
    """Return the most recently modified file of the sheet `name` in `directory`.

    Users often save a CSV template as a workbook. If no file exists, returns the CSV path.
    """
    candidates = [directory / f"{name}{suffix}" for suffix in (".csv", ".xlsx", ".xls", ".ods")]
    existing_files = [file for file in candidates if file.exists()]
    return max(existing_files, key=lambda file: file.stat().st_mtime, default=candidates[0])


def require_sheet_file(directory: Path, name: str) -> Path:
    """Return the file of the sheet `name` in `directory`, or raise `UserError` if it is missing."""
    file = find_sheet_file(directory, name)
    if not file.exists():
        raise UserError(
            f"{file} is missing: Camtrap DP needs scientific names and a few facts about the "
            "project from you. Add --templates to get sheets to fill in."
        )
    return file


def read_taxa(file: Path) -> dict[str, Taxon]:
    """Return the taxa in the species sheet `file`, keyed by normalised label."""
    types_by_name = {"person": LabelType.PERSON} | {
        get_observation_type(member): member for member in LabelType
    }
    taxa: dict[str, Taxon] = {}
    for row in read_table(file, SPECIES_COLUMNS):
        name, label_type = " ".join(row.get_value("scientificname").split()), None
        if row.get_value("type"):
            label_type = types_by_name[
                _parse_choice(row, "type", row["type"], tuple(types_by_name))
            ]
        if name.lower().startswith("homo sapiens"):
            label_type = LabelType.PERSON
        taxon = Taxon(row["label"], name, label_type)
        if (name or label_type) and taxa.setdefault(get_name_key(taxon.label), taxon)[1:] != taxon[
            1:
        ]:
            raise row.make_error(
                f"'{taxon.label}' is listed twice, differently. Keep one row for it."
            )
    return taxa


def read_project(file: Path) -> dict[str, str]:
    """Return the validated fields of the project sheet `file`, keyed by field name."""
    rows = {_normalise_token(row["field"]): row for row in read_table(file, PROJECT_COLUMNS)}
    project = {}
    for name in (*PROJECT_FIELDS, *OPTIONAL_PROJECT_FIELDS):
        if (row := rows.get(name.lower())) and (value := row.get_value("value")):
            choices = PROJECT_FIELDS.get(name)
            project[name] = _parse_choice(row, name, value, choices) if choices else value
    if not re.fullmatch("[a-zA-Z]{3}", project.get("language", "eng")):
        raise rows["language"].make_error("the language must be a code of three letters, like fra.")
    if missing := [name for name in PROJECT_FIELDS if name not in project]:
        raise UserError(f"{file}: no value for {', '.join(missing)}. Fill that in.")
    return project


def _parse_choice(row: Row, name: str, text: str, choices: tuple[str, ...]) -> str:
    token = {"true": "yes", "false": "no"}.get(text.lower(), _normalise_token(text))
    for choice in choices:
        if choice.lower() == token:
            return choice
    raise row.make_error(f"{name} cannot be '{text}'. Write one of {', '.join(choices)}.")


def _normalise_token(text: str) -> str:
    return re.sub(r"[\W_]", "", text.lower())
