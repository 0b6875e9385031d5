"""Select the held-out photos, and list them in their fixed random order of annotation."""

import hashlib
import math
from collections.abc import Iterator

import numpy as np

from camtrap_al.domain.annotation import HoldoutUnit
from camtrap_al.statistics.sampling import (
    MAX_HOLDOUT_GROUPS,
    choose_holdout,
    compute_annotation_order,
)
from camtrap_al.storage.media import Catalog, Role
from camtrap_al.storage.project import Project
from camtrap_al.storage.state import StateKey

TARGET_HOLDOUT_LABEL_COUNT = 200
HOLDOUT_CAMERAS: StateKey[list[str]] = StateKey("holdout_cameras", list[str], [])
# Set if cameras changed since the last update, or the holdout was selected from part of the files.
HOLDOUT_NEEDS_RESELECTION = StateKey("choose_holdout_anew", bool, False)


def compute_random_key(digest: bytes, seed: int) -> float:
    """Return a uniform key in [0, 1) from a file's `digest` and the project's `seed`.

    The key depends only on the content, so moving or copying the file does not change it.
    """
    hashed = hashlib.sha256(b"%d:%b" % (seed, digest)).digest()
    return (int.from_bytes(hashed[:8]) >> 11) / 2**53


def update_holdout(project: Project, *, regrouped: bool, unread_count: int) -> None:
    """Update the holdout of `project` for the whole collection, embedded or not.

    New media only add to it. After bursts (`regrouped`) or cameras change, it is selected again,
    and only the photos already requested are certain to stay. While `unread_count` files are
    unread, the others get a proportional share, which approximates the selection from all files.
    """
    catalog = project.media.load_planned_catalog()
    by_camera = project.configuration.holdout_by == HoldoutUnit.CAMERA
    reselect = project.state[HOLDOUT_NEEDS_RESELECTION] or (regrouped and not by_camera)
    was_held_out = catalog.get_membership_mask(project.media.list_ids_by_role(Role.HOLDOUT))
    is_retained = (
        was_held_out & catalog.get_membership_mask(project.batches.get_random_sample_ids())
        if reselect
        else was_held_out
    )
    is_training = catalog.get_membership_mask(
        label.media_id for label in project.labels.list_current_labels(held_out=False)
    )
    groups = merge_duplicate_bursts(catalog)
    if by_camera:
        is_selected = _select_holdout_cameras(
            project, catalog, is_training, is_retained if reselect else None
        )
    else:
        max_group_count = math.ceil(
            MAX_HOLDOUT_GROUPS * len(catalog) / (len(catalog) + unread_count)
        )
        is_selected = choose_holdout(catalog.random_keys, groups, max_group_count=max_group_count)
        is_selected &= ~np.isin(groups, groups[is_training])
    is_held_out = np.isin(groups, groups[is_selected | is_retained])
    project.media.set_role(catalog.ids[is_held_out & ~catalog.held_out], Role.HOLDOUT)
    project.media.set_role(catalog.ids[was_held_out & ~is_held_out], Role.POOL)
    project.state[HOLDOUT_NEEDS_RESELECTION] = unread_count > 0


def _select_holdout_cameras(
    project: Project, catalog: Catalog, is_training: np.ndarray, is_requested: np.ndarray | None
) -> np.ndarray:
    """Store the held-out cameras, and return the mask of their photos in `catalog`.

    If `is_requested` is given, the cameras of that mask replace the stored ones.
    """
    names, cameras = np.unique(
        np.array(project.media.list_cameras(catalog.ids), object), return_inverse=True
    )
    is_selected = choose_holdout(catalog.random_keys, cameras) & ~np.isin(
        cameras, cameras[is_training]
    )
    previous_names = (
        project.state[HOLDOUT_CAMERAS]
        if is_requested is None
        else names[np.unique(cameras[is_requested])]
    )
    holdout_names = {*previous_names, *names[np.unique(cameras[is_selected])]}
    project.state[HOLDOUT_CAMERAS] = sorted(holdout_names)
    return np.array([name in holdout_names for name in names])[cameras]


def merge_duplicate_bursts(catalog: Catalog) -> np.ndarray:
    """Return a group ID for each photo of `catalog`, merging bursts that share identical files."""
    _, first_copy, content_indices = np.unique(
        catalog.random_keys, return_index=True, return_inverse=True
    )
    bursts = catalog.bursts
    if len(first_copy) == len(bursts):
        return bursts
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    size = bursts.max() + 1
    adjacency = coo_array(
        (np.ones(len(bursts)), (bursts, bursts[first_copy[content_indices]])), (size, size)
    )
    return connected_components(adjacency, directed=False)[1][bursts]


def count_missing_holdout_labels(project: Project) -> int:
    """Return the number of labels that `project` lacks of `TARGET_HOLDOUT_LABEL_COUNT`.

    Each ingestion has its share of the target, which keeps the sample random over the collection.
    """
    holdout = project.media.load_catalog(Role.HOLDOUT)
    is_labelled = holdout.get_membership_mask(project.labels.get_current_labels(holdout.ids))
    all_rows = np.ones(len(holdout), bool)
    target_rows = compute_annotation_order(holdout.random_keys, holdout.bursts, all_rows)[
        :TARGET_HOLDOUT_LABEL_COUNT
    ]
    in_target_ingestion = np.isin(holdout.ingestions, holdout.ingestions[target_rows])
    target_counts = np.bincount(holdout.ingestions[target_rows])
    is_sampled = (
        is_labelled
        & in_target_ingestion
        & holdout.get_membership_mask(project.batches.get_random_sample_ids())
    )
    is_sampled[target_rows] = is_labelled[target_rows]
    sample_counts = np.bincount(holdout.ingestions[is_sampled], minlength=len(target_counts))
    return int(np.maximum(target_counts - sample_counts, 0).sum())


def iter_unlabelled_holdout(project: Project) -> Iterator[int]:
    """Return the IDs of the unlabelled held-out photos of `project`, in annotation order."""
    holdout = project.media.load_catalog(Role.HOLDOUT)
    is_unlabelled = ~holdout.get_membership_mask(project.labels.get_current_labels(holdout.ids))
    return iter(
        holdout.ids[
            compute_annotation_order(holdout.random_keys, holdout.bursts, is_unlabelled)
        ].tolist()
    )
