"""Read the detail columns of a table: the count and the attributes of an observation."""

import re
from collections.abc import Iterable, Sequence

from camtrap_al.domain.annotation import BUILTIN_ATTRIBUTES, COUNT, Observation
from camtrap_al.formats.common.label_file import LabelFile
from camtrap_al.formats.tables.observations import SEPARATOR, parse_count, split_cell
from camtrap_al.formats.tables.table import MISSING_VALUES, Row, Table, make_column_key

# Alternative column keys for each detail, in order of preference.
_COLUMN_ALIASES = {
    COUNT: ("individualcount", "numberofanimals", "numberofobjects", "groupsize"),
    "sex": ("gender",),
    "life_stage": ("age", "ageclass", "stage"),
    "behaviour": ("behavior",),
    "individual": ("individualid",),
    "notes": (
        *("note", "comments", "comment", "remarks"),
        *("observationcomments", "individualanimalnotes"),
    ),
}
_TEMPLATE_PREFIX = re.compile("^(img|metadata)")  # as in Timelapse's and camtrapR's columns
PER_GROUP_ATTRIBUTES = ("sex", "life_stage", "behaviour", "individual")


def get_detail_names_by_key(custom_attributes: Iterable[str]) -> dict[str, str]:
    """Return the detail name for each column key, including aliases and `custom_attributes`."""
    canonical_names = {
        make_column_key(name): name for name in (COUNT, *BUILTIN_ATTRIBUTES, *custom_attributes)
    }
    aliases = {
        key: name
        for name, keys in _COLUMN_ALIASES.items()
        for key in keys
        if key not in canonical_names
    }
    return canonical_names | aliases


class DetailColumns:
    """The columns of `table` that hold the count or an attribute."""

    def __init__(self, table: Table, custom_attributes: Iterable[str]) -> None:
        self._table = table
        keys_without_prefix = {_TEMPLATE_PREFIX.sub("", key): key for key in table.column_indices}
        self.columns: dict[str, str] = {}  # by the detail's name
        for key, name in get_detail_names_by_key(custom_attributes).items():
            if column := key if key in table.column_indices else keys_without_prefix.get(key):
                self.columns.setdefault(name, column)

    def read_cells(self, row: Row) -> dict[str, str]:
        """Return the non-empty detail cells of `row`, keyed by detail name."""
        return {
            name: text for name, column in self.columns.items() if (text := row.get_value(column))
        }

    def report_ignored_columns(self, label_file: LabelFile, known_columns: Iterable[str]) -> None:
        """Add a note to `label_file` on filled columns other than details and `known_columns`."""
        if ignored_columns := self._table.find_other_filled_columns(
            [*known_columns, *self.columns.values()]
        ):
            label_file.notes.append(
                f"Filled columns that were not read: {', '.join(ignored_columns)}. To keep one as "
                "an attribute, pass the file again with --attribute and its name."
            )


def parse_observations(
    row: Row, names: Sequence[str], cells: dict[str, str]
) -> tuple[Observation, ...]:
    """Return the observations of the species `names`, with the details in `cells`.

    Each cell holds one value per group. `row` provides the line number for errors.
    """
    if not names or not cells:
        return tuple(Observation.from_attributes(name, None, {}) for name in names)
    if len(names) == 1:  # `deer` with `female; male` is two groups
        group_counts = (cells.get(name, "").count(SEPARATOR) + 1 for name in ("sex", "life_stage"))
        names = [*names] * max(group_counts)
    values = {
        name: _split_among_groups(row, name, cell, len(names)) for name, cell in cells.items()
    }
    counts = values.pop(COUNT, [""] * len(names))
    return tuple(
        Observation.from_attributes(
            species,
            parse_count(row, counts[index]),
            {name: group_values[index] for name, group_values in values.items()},
        )
        for index, species in enumerate(names)
    )


def _split_among_groups(row: Row, detail: str, cell: str, group_count: int) -> list[str]:
    """Return the value of `detail` in `cell` for each of `group_count` groups."""
    if group_count == 1 and detail != COUNT:
        return [cell]
    values = split_cell(cell)
    if len(values) == group_count:
        return ["" if value in MISSING_VALUES else value for value in values]
    if detail != COUNT and detail not in PER_GROUP_ATTRIBUTES:
        return [cell] * group_count  # other attributes, such as notes, apply to every group
    raise row.make_error(
        f"{group_count} groups of animals but the {detail} '{cell}'. Give one {detail} for each "
        f"species, sex or life stage in the row, with ';' between them."
    )
