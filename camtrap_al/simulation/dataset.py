"""Load a simulation's dataset: embeddings, true labels and split groups."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import joblib
import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from camtrap_al.domain.annotation import UNKNOWN
from camtrap_al.domain.errors import UserError
from camtrap_al.formats.common.label_file import is_machine_source
from camtrap_al.formats.tables.observations import split_species
from camtrap_al.formats.tables.table import Table, normalise_column_name, read_table
from camtrap_al.learning.embeddings import Embeddings
from camtrap_al.media.originals import OriginalFile
from camtrap_al.media.paths import UnresolvedPathError
from camtrap_al.services.annotation.species import SpeciesVocabulary, normalise_whitespace
from camtrap_al.services.media_root import create_path_resolver, get_original_files
from camtrap_al.services.prediction.inputs import create_embedding_reader
from camtrap_al.services.prediction.privacy import PrivacyFilter
from camtrap_al.services.prediction.snapshot import Snapshot
from camtrap_al.storage.project import Project

MIN_GROUP_COUNT = 3

MAX_MEDIA_COUNT = 250_000


@dataclass(frozen=True)
class SimulationDataset:
    """Embeddings with the true label and the split group of each row."""

    embeddings: Embeddings
    labels: np.ndarray  # [n] species names
    groups: np.ndarray  # [n] integers; no group is in both the pool and the test set
    files: Sequence[OriginalFile | None]  # None for media that a report must not show
    duplicate_keys: np.ndarray | None = None  # [n], equal for identical files

    @property
    def bursts(self) -> np.ndarray:
        """The burst ID [n] of each row."""
        return self.embeddings.bursts

    @cached_property
    def fingerprint(self) -> str:
        """A digest of everything that a replay reads."""
        digest = joblib.hash(
            (self.embeddings, self.labels.astype(str), self.groups, self.duplicate_keys)
        )
        return str(digest)

    def split_rows(self, test_share: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the row indices of the pool and the test set, split at random by whole groups.

        The test fraction is as close to `test_share` as the groups allow. Raises `UserError` if
        there are fewer than `MIN_GROUP_COUNT` groups.
        """
        names, groups, sizes = np.unique(self.groups, return_inverse=True, return_counts=True)
        if len(names) < MIN_GROUP_COUNT:
            raise UserError(
                f"Too few groups to split: {len(names)}, and at least {MIN_GROUP_COUNT} are needed "
                "(groups that share a burst count as one). Choose a finer --group-by column."
            )
        order = np.random.default_rng(seed).permutation(len(names))
        fractions = sizes[order].cumsum()[:-1] / len(groups)
        is_test = np.isin(groups, order[: np.abs(fractions - test_share).argmin() + 1])
        return np.flatnonzero(~is_test), np.flatnonzero(is_test)


def merge_groups_by_burst(groups: np.ndarray, bursts: np.ndarray) -> np.ndarray:
    """Return integer IDs [n] for `groups` [n], merging groups that share one of `bursts` [n]."""
    group_nodes = np.unique(groups, return_inverse=True)[1]
    burst_nodes = np.unique(bursts, return_inverse=True)[1] + group_nodes.max() + 1
    node_count = burst_nodes.max() + 1
    edges = coo_array(
        (np.ones(len(groups)), (group_nodes, burst_nodes)), shape=(node_count, node_count)
    )
    return connected_components(edges, directed=False)[1][group_nodes]


class TruthRecord(NamedTuple):
    """The true species and the split group of one media."""

    species: str
    group: str  # empty without a group column


@dataclass(frozen=True)
class GroundTruth:
    """The parsed contents of a ground-truth table."""

    records: dict[int, TruthRecord]  # by media ID
    excluded_counts: Counter[str]  # table rows, by exclusion reason
    media_names: set[tuple[int, str]]  # (media ID, name) pairs from all rows, even excluded ones


def read_truth(
    table: Table, resolve_path: Callable[[str], tuple[int, str]], group_column: str | None
) -> GroundTruth:
    """Return the ground truth in `table`, which has the columns `path` and `label`.

    `resolve_path` maps a path to a media ID and its stored path. Raises `UserError` for an
    unresolved path, an empty `group_column` cell, conflicting rows or too many rows.
    """
    truth = GroundTruth({}, Counter(), set())
    vocabulary = SpeciesVocabulary(())
    line_numbers: dict[int, int] = {}
    for row in table:
        names = {vocabulary.add_name(name) for name in split_species(row["label"])}
        reason = _get_exclusion_reason(names, row["source"])
        try:
            media_id, path = resolve_path(row["path"])
            truth.media_names.update((media_id, name) for name in names)
        except UnresolvedPathError as error:
            if not reason:
                raise row.make_error(str(error)) from None
        if reason:
            truth.excluded_counts[reason] += 1
            continue
        record = TruthRecord(
            names.pop(), normalise_whitespace(row[group_column]).casefold() if group_column else ""
        )
        if group_column and not record.group:
            raise row.make_error(
                f"the '{group_column}' cell is empty. Fill it in or delete the row."
            )
        if truth.records.setdefault(media_id, record) != record:
            raise row.make_error(
                f"{path} has another label or group on line {line_numbers[media_id]}. Keep one."
            )
        line_numbers.setdefault(media_id, row.line)
        if len(line_numbers) > MAX_MEDIA_COUNT:
            raise row.make_error(
                f"a simulation takes {MAX_MEDIA_COUNT:,} photos at most. Keep fewer rows."
            )
    return truth


def _get_exclusion_reason(names: set[str], source: str) -> str | None:
    if is_machine_source(source):
        return "labelled by a model"
    if len(names) > 1:
        return "with several species"
    return "without a known label" if names <= {UNKNOWN} else None


def load_simulation_dataset(
    project: Project, truth_file: Path, group_by: str | None
) -> tuple[SimulationDataset, Counter[str]]:
    """Return the dataset labelled by `truth_file`, and the count of excluded rows by reason.

    `group_by` is a column of the table, or else the project's own `burst` or `camera`.
    """
    table = read_table(truth_file, ("path", "label"))
    grouping = normalise_column_name(group_by or "burst")
    column = grouping if group_by and grouping != "path" and grouping in table.columns else None
    if not column and grouping not in ("path", "burst", "camera"):
        raise UserError(
            f"{truth_file}: no column headed '{group_by}'. Give --group-by one of "
            f"{', '.join(dict.fromkeys([*filter(None, table.columns), 'burst', 'camera']))}."
        )
    truth = read_truth(table, create_path_resolver(project).resolve_path, column)
    snapshot = Snapshot(project)
    rows = np.flatnonzero(snapshot.catalog.get_membership_mask(truth.records))
    media_ids, bursts = snapshot.catalog.ids[rows], snapshot.catalog.bursts[rows]
    records = [truth.records[media_id] for media_id in media_ids.tolist()]
    if len({record.species for record in records}) < 2:
        raise UserError(
            f"{truth_file}: a simulation needs readable photos of two classes at least. "
            "Fill in the label column."
        )
    media = list(
        map(project.media.get_media_by_ids(media_ids.tolist()).__getitem__, media_ids.tolist())
    )
    if column:
        groups = np.array([record.group for record in records])
    elif grouping == "camera":
        groups = np.array([item.camera for item in media])
    else:
        groups = np.arange(len(media_ids))
    if grouping != "path":
        groups = merge_groups_by_burst(groups, bursts)
    species_list = project.labels.get_species_list()
    is_private = snapshot.catalog.get_membership_mask(
        media_id
        for media_id, name in truth.media_names
        if species_list.is_person_or_vehicle(name) or species_list.is_sensitive(name)
    )
    private_bursts = snapshot.catalog.bursts[is_private]
    public_ids = PrivacyFilter(project, snapshot).filter_public(
        media_ids[~np.isin(bursts, private_bursts)].tolist(), all_reviewed=True
    )
    duplicate_keys = snapshot.catalog.random_keys[rows]
    dataset = SimulationDataset(
        create_embedding_reader(project, snapshot.catalog)(rows),
        np.array([record.species for record in records]),
        merge_groups_by_burst(groups, duplicate_keys),
        list(map(get_original_files(project, public_ids).get, media_ids.tolist())),
        duplicate_keys,
    )
    return dataset, truth.excluded_counts + Counter(
        {"whose photo is unreadable": len(truth.records) - len(media_ids)}
    )
