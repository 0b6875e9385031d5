"""Rename and merge species, and set their type and sensitivity."""

from dataclasses import replace
from enum import StrEnum
from typing import NamedTuple

from camtrap_al.domain.annotation import EMPTY, UNKNOWN, LabelType
from camtrap_al.domain.errors import UserError
from camtrap_al.domain.taxon import SpeciesList, get_name_key, normalise_whitespace
from camtrap_al.services.annotation.details import normalise_groups
from camtrap_al.services.annotation.species import MAX_NAME_LENGTH, RenameMap, SpeciesVocabulary
from camtrap_al.storage.labels import SPECIES_LIST, LabelWeight
from camtrap_al.storage.project import Project
from camtrap_al.storage.state import StateKey

NAME_BY_TYPE = {LabelType.BLANK: EMPTY, LabelType.UNKNOWN: UNKNOWN}


class SpeciesFlag(StrEnum):
    """A privacy-related property of a species. The values are stored."""

    TYPE = "type"  # person or vehicle
    SENSITIVE = "sensitive"


class InheritedFlag(NamedTuple):
    """A flag that a rename or merge copied to a name. It is stored as an array."""

    edit_id: int
    name: str  # normalised by `get_name_key`
    flag: SpeciesFlag
    merged: bool  # the name was already in use before the edit


INHERITED_FLAGS: StateKey[tuple[InheritedFlag, ...]] = StateKey(
    "carried_marks", tuple[InheritedFlag, ...], ()
)


def propagate_flags(
    project: Project, edit_id: int, old_name: str, new_name: str, *, merged: bool
) -> None:
    """Copy the privacy flags of `old_name` to `new_name`, so that private media stay private.

    The copies are recorded under `edit_id` for undo. `merged` means that `new_name` was already in
    use.
    """
    species_list = project.labels.get_species_list()
    inherited = project.state[INHERITED_FLAGS]
    key = get_name_key(new_name)
    # A flag inherited from another merge must persist if that merge is undone.
    inherited_flags = {
        entry.flag for entry in inherited if entry.name == key and key != get_name_key(old_name)
    }
    flags = set()
    if species_list.is_person_or_vehicle(old_name):
        flags |= inherited_flags & {SpeciesFlag.TYPE}
        if not species_list.is_person_or_vehicle(new_name):
            if key in species_list.types:
                raise UserError(
                    f"'{old_name}' is a {species_list.get_type(old_name)} but '{new_name}' is an "
                    "animal. Give both one type with `camtrap-al species type` first."
                )
            species_list = species_list.with_type(new_name, species_list.get_type(old_name))
            flags.add(SpeciesFlag.TYPE)
    if species_list.is_sensitive(old_name) and (
        SpeciesFlag.SENSITIVE in inherited_flags or not species_list.is_sensitive(new_name)
    ):
        species_list = species_list.with_sensitive(new_name, True)
        flags.add(SpeciesFlag.SENSITIVE)
    project.state[SPECIES_LIST] = species_list
    project.state[INHERITED_FLAGS] = (
        *inherited,
        *(InheritedFlag(edit_id, key, flag, merged) for flag in flags),
    )


def make_flag_explicit(project: Project, name: str, flag: SpeciesFlag) -> None:
    """Mark `flag` of the species `name` as set by the user, so that no undo reverts it."""
    project.state[INHERITED_FLAGS] = tuple(
        entry
        for entry in project.state[INHERITED_FLAGS]
        if (entry.name, entry.flag) != (get_name_key(name), flag)
    )


def revert_inherited_flags(project: Project, undone_edit_id: int) -> None:
    """Remove the flags that the edit `undone_edit_id` copied, unless they are still needed."""
    inherited = project.state[INHERITED_FLAGS]
    if not (reverted := [entry for entry in inherited if entry.edit_id == undone_edit_id]):
        return
    remaining = tuple(entry for entry in inherited if entry.edit_id != undone_edit_id)
    needed = {(entry.name, entry.flag) for entry in remaining}
    species_list = project.labels.get_species_list()
    keys_in_use = set(map(get_name_key, project.labels.get_species_names()))
    for _, name, flag, merged in reverted:
        # Media labelled with the new name after the rename still need the flag.
        if (name, flag) in needed or (name in keys_in_use and not merged):
            continue
        if flag == SpeciesFlag.SENSITIVE:
            species_list = SpeciesList(species_list.types, species_list.sensitive - {name})
        else:
            types = {
                key: label_type for key, label_type in species_list.types.items() if key != name
            }
            species_list = SpeciesList(types, species_list.sensitive)
    project.state[SPECIES_LIST], project.state[INHERITED_FLAGS] = species_list, remaining


def require_known_species(project: Project, name: str) -> str:
    """Return the canonical spelling of `name`, or raise `UserError` if no label uses it."""
    names = project.labels.get_species_names()
    vocabulary = SpeciesVocabulary(names)
    if (spelling := vocabulary.find_spelling(name)) and spelling in names:
        return spelling
    suggestion = vocabulary.suggest_correction(name)
    hint = (
        f"Did you mean '{suggestion}'?"
        if suggestion in names
        else "`camtrap-al species` lists them."
    )
    raise UserError(f"No photo is labelled '{name}'. {hint}")


def rename_species(project: Project, old_name: str, new_name: str, author: str) -> int:
    """Rename `old_name` to `new_name` as `author`, and return the changed label count."""
    with project.write_transaction():
        old_name = require_known_species(project, old_name)
        other_names = project.labels.get_species_names() - {old_name}
        new_name = SpeciesVocabulary(other_names).add_name(_require_valid_name(new_name))
        if new_name == old_name:
            raise UserError(f"'{old_name}' is already spelt so.")
        if new_name in other_names:
            raise UserError(
                f"'{new_name}' is already in use. To join the two, run "
                f'`camtrap-al species merge "{old_name}" "{new_name}"`.'
            )
        species_list = project.labels.get_species_list()
        inherits_type = (
            species_list.is_person_or_vehicle(old_name)
            and get_name_key(new_name) not in species_list.types
        )
        if get_name_key(old_name) in species_list.types and not (
            inherits_type or species_list.is_person_or_vehicle(new_name)
        ):
            project.state[SPECIES_LIST] = species_list.with_type(
                new_name, species_list.get_type(old_name)
            )
        return _count_edit_labels(
            project,
            apply_renames(
                project, {old_name: new_name}, author, f"rename {old_name} to {new_name}"
            ),
        )


def merge_species(project: Project, source_names: list[str], target_name: str, author: str) -> int:
    """Merge `source_names` into `target_name` as `author`, and return the changed label count."""
    with project.write_transaction():
        is_reserved = get_name_key(target_name) in (EMPTY, UNKNOWN)
        target_name = (
            get_name_key(target_name)
            if is_reserved
            else require_known_species(project, target_name)
        )
        old_names = sorted(
            {require_known_species(project, name) for name in source_names} - {target_name}
        )
        if not old_names:
            raise UserError(f"Name a species other than '{target_name}' to merge into it.")
        source = f"merge {', '.join(old_names)} into {target_name}"
        return _count_edit_labels(
            project, apply_renames(project, dict.fromkeys(old_names, target_name), author, source)
        )


def set_type(project: Project, name: str, label_type: LabelType, author: str) -> str:
    """Set the `label_type` of `name`, which need not be in use, and return its spelling.

    A blank or unknown type instead merges `name` into `empty` or `unknown`, in current and future
    labels, with an edit by `author`.
    """
    with project.write_transaction():
        raw_name, name = name, _resolve_spelling(project, name)
        if name in (EMPTY, UNKNOWN):
            if name != NAME_BY_TYPE.get(label_type):
                hint = (
                    ""
                    if get_name_key(raw_name) == name
                    else " See `camtrap-al history` to undo that."
                )
                raise UserError(f"'{raw_name}' means '{name}', so its type is fixed.{hint}")
        elif target_name := NAME_BY_TYPE.get(label_type):
            apply_renames(project, {name: target_name}, author, f"{name} means {target_name}")
        else:
            project.state[SPECIES_LIST] = project.labels.get_species_list().with_type(
                name, label_type
            )
            make_flag_explicit(project, name, SpeciesFlag.TYPE)
    return name


def set_sensitive(project: Project, name: str, sensitive: bool) -> str:
    """Set whether the locations of the species `name` are `sensitive`, and return its spelling."""
    with project.write_transaction():
        name = _resolve_spelling(project, name)
        project.state[SPECIES_LIST] = project.labels.get_species_list().with_sensitive(
            name, sensitive
        )
        make_flag_explicit(project, name, SpeciesFlag.SENSITIVE)
    return name


def apply_renames(
    project: Project,
    renames: dict[str, str],
    author: str,
    source: str,
    redone_edit_id: int | None = None,
) -> int:
    """Record one edit that applies `renames` to all current labels, and return its ID.

    `renames` maps old names to new ones. `author`, `source` and `redone_edit_id` are stored with
    the edit.
    """
    labels = []
    for label in project.labels.list_current_labels():
        if renames.keys() & label.species:
            renamed_groups = [
                replace(group, species=renames.get(group.species, group.species))
                for group in label.observations
            ]
            observations = normalise_groups(
                [group for group in renamed_groups if group.species != EMPTY] or renamed_groups
            )
            labels.append(replace(label, observations=observations, weight=LabelWeight.NORMAL))
    names_in_use = project.labels.get_species_names()
    edit_id = project.labels.append_edit(
        labels, author=author, source=source, renames=renames, redone_edit_id=redone_edit_id
    )
    for old_name, new_name in renames.items():
        if new_name not in (EMPTY, UNKNOWN):
            propagate_flags(project, edit_id, old_name, new_name, merged=new_name in names_in_use)
    return edit_id


def _count_edit_labels(project: Project, edit_id: int) -> int:
    return project.labels.list_edits(edit_id)[0].label_count


def _resolve_spelling(project: Project, name: str) -> str:
    """Return the canonical spelling of `name`, or raise `UserError` for a likely typo.

    A flag set on a misspelling would leave the intended species unprotected.
    """
    name = RenameMap.from_project(project).resolve_name(_require_valid_name(name))
    vocabulary = SpeciesVocabulary(project.labels.get_species_names())
    if not vocabulary.find_spelling(name) and (suggestion := vocabulary.suggest_correction(name)):
        raise UserError(f"No photo is labelled '{name}'. Did you mean '{suggestion}'?")
    return vocabulary.add_name(name)


def _require_valid_name(name: str) -> str:
    if not 0 < len(normalise_whitespace(name)) <= MAX_NAME_LENGTH or ";" in name:
        raise UserError(f"A species name needs 1 to {MAX_NAME_LENGTH} characters, and no ';'.")
    return name
