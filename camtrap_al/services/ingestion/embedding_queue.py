"""Choose the media that need a frame or crop embedding, in order."""

from collections.abc import Iterator

import numpy as np

from camtrap_al.domain.annotation import EMPTY
from camtrap_al.domain.embedding import EmbeddingConfig, Speed
from camtrap_al.embedding.crop_selection import (
    ANIMAL_OBJECTNESS_THRESHOLD,
    EMPTY_OBJECTNESS_THRESHOLD,
    select_frames_to_crop,
    split_burst,
)
from camtrap_al.services.prediction.snapshot import Snapshot, list_training_labels
from camtrap_al.statistics.sampling import HOLDOUT_SHARE
from camtrap_al.storage.embeddings import split_into_chunks
from camtrap_al.storage.project import Project
from camtrap_al.storage.state import StateKey

FULL_OBJECTNESS_QUANTILE = 0.98  # format 1 crop blocks at this quantile of norms have objectness 1

MAX_RECENT_LABELS = 500  # bounds the cost after a whole survey's labels are imported
MIN_LABELS_FOR_UNCERTAINTY = 30  # with fewer, every prediction is uncertain
MAX_UNCERTAIN_CROPS = 100  # per selection
UNCERTAIN_CONFIDENCE_THRESHOLD = 0.6

# The number of training labels when uncertain media were last selected.
LABEL_COUNT_AT_LAST_SELECTION = StateKey("labels_at_last_close_ups", int, 0)


def list_pending_bursts(project: Project) -> list[list[int]]:
    """Return the ids of the unembedded media of `project`, as one list per burst.

    Each burst is in shooting order. Bursts are in random order across cameras. Holdout bursts are
    interleaved at `HOLDOUT_SHARE`, in the order in which they will be queried.
    """
    media = project.inventory.list_unembedded_media()
    if not len(media):
        return []
    media = media[np.argsort(media["burst"], kind="stable")]
    _, starts = np.unique(media["burst"], return_index=True)
    held_out = media["held_out"][starts]
    # A burst's minimum key favours long bursts, a bias that only the holdout estimator corrects.
    keys = np.where(held_out, np.minimum.reduceat(media["key"], starts), media["key"][starts])
    ranks = np.empty(len(starts))
    for mask, fraction in ((held_out, HOLDOUT_SHARE), (~held_out, 1 - HOLDOUT_SHARE)):
        ranks[mask] = (keys[mask].argsort(kind="stable").argsort() + 0.5) / fraction
    media_ids, bounds = media["id"].tolist(), [*starts.tolist(), len(media)]
    return [
        media_ids[bounds[index] : bounds[index + 1]]
        for index in ranks.argsort(kind="stable").tolist()
    ]


def invalidate_corrupt_frame_embeddings(project: Project) -> None:
    """Mark the media of `project` whose frame embedding is corrupt as pending."""
    if len(corrupt_ids := project.embeddings.find_corrupt_frame_embeddings()):
        with project.write_transaction():
            project.inventory.invalidate_embeddings(corrupt_ids)
    _backfill_format_1_rows(project)


def _backfill_format_1_rows(project: Project) -> None:
    """Add the checksum and objectness that format 1 rows lack.

    Format 1 recorded objectness only as a scale factor of the inline crop blocks.
    """
    store, config = project.embeddings, project.embedding_config
    if not len(media_ids := store.list_ids_without_checksum()):
        return
    objectness: np.ndarray = np.ones(len(media_ids))
    if config.has_inline_crop:
        crop_cls_columns = slice(config.blocks[0], sum(config.blocks[:2]))
        chunks = (
            store.read_frame_embeddings(chunk)[:, crop_cls_columns].astype(np.float32)
            for chunk in split_into_chunks(media_ids)
        )
        norms = np.concatenate([np.linalg.norm(chunk, axis=1) for chunk in chunks])
        objectness = (norms / np.quantile(norms, FULL_OBJECTNESS_QUANTILE)).clip(max=1)
    with project.write_transaction():
        for chunk, chunk_objectness in zip(
            split_into_chunks(media_ids), split_into_chunks(objectness), strict=True
        ):
            store.backfill_checksums(chunk, store.read_frame_embeddings(chunk), chunk_objectness)


def iter_key_frames_without_crops(project: Project, config: EmbeddingConfig) -> Iterator[int]:
    """Yield the ids of the key frames in `project` that lack a crop embedding under `config`."""
    store = project.get_embedding_store(config)
    cropped_ids = set(store.list_crop_ids().tolist())
    bursts = store.find_bursts_without_crops(
        EMPTY_OBJECTNESS_THRESHOLD, include_partial=config.speed is Speed.BEST
    )
    for segment in (segment for burst in bursts for segment in split_burst(burst)):
        detections = store.get_detections(segment)
        rows = select_frames_to_crop(
            [detections[media_id][0] for media_id in segment],
            store.read_frame_embeddings(np.array(segment)),
            config,
        )
        yield from (segment[row] for row in rows if segment[row] not in cropped_ids)


def select_priority_crops(project: Project) -> tuple[list[int], int]:
    """Return the ids of labelled and uncertain media to crop, and the training label count.

    Holdout labels and audit samples are excluded: a crop embedding would make their predictions
    more accurate than those of the population that they represent.
    """
    labels = [label for label in list_training_labels(project) if not label.inherited]
    animal_ids = [label.media_id for label in labels if label.species != (EMPTY,)][
        -MAX_RECENT_LABELS:
    ]
    media_ids = project.embeddings.find_crop_candidates(animal_ids, ANIMAL_OBJECTNESS_THRESHOLD)
    uncertain_count = min(
        len(labels) - project.state[LABEL_COUNT_AT_LAST_SELECTION], MAX_UNCERTAIN_CROPS
    )
    if (
        uncertain_count > 0
        and len(labels) >= MIN_LABELS_FOR_UNCERTAINTY
        and not project.inventory.has_pending_reembedding()
    ):
        media_ids += _rank_uncertain_media(Snapshot(project))[:uncertain_count]
    return media_ids, len(labels)


def _rank_uncertain_media(snapshot: Snapshot) -> list[int]:
    """Return one media id per unlabelled burst, by descending objectness times uncertainty."""
    if not snapshot.labels:
        return []
    catalog, store = snapshot.catalog, snapshot.project.embeddings
    confidences = snapshot.predictions.confidences
    labelled_bursts = catalog.bursts[
        catalog.get_membership_mask(label.media_id for label in snapshot.labels)
    ]
    uncertain_ids = catalog.ids[
        (confidences < UNCERTAIN_CONFIDENCE_THRESHOLD) & ~np.isin(catalog.bursts, labelled_bursts)
    ]
    rows = catalog.get_row_indices(
        store.find_crop_candidates(uncertain_ids, ANIMAL_OBJECTNESS_THRESHOLD)
    )
    priorities = store.get_objectness(catalog.ids[rows]) * (1 - confidences[rows])
    rows = rows[np.argsort(-priorities, kind="stable")]
    first_indices = np.unique(catalog.bursts[rows], return_index=True)[1]
    return catalog.ids[rows[np.sort(first_indices)]].tolist()
