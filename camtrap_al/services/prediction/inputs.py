"""The model inputs of a project's media, computed once per ingestion and cached.

They are much smaller than the stored embeddings, so a pass over a million media is fast.
"""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from camtrap_al.storage.cache import Arrays, compute_cache_key
from camtrap_al.storage.media import Catalog
from camtrap_al.storage.project import Project
from camtrap_al.timing import log_duration

if TYPE_CHECKING:
    from camtrap_al.learning.embeddings import Embeddings
    from camtrap_al.learning.transformer import FeatureTransformer

logger = logging.getLogger(__name__)


# Increment when the same labels would give a different model, to invalidate the caches.
MODEL_VERSION = 4


@log_duration(logger, "Loading model inputs")
def load_model_inputs(
    project: Project, catalog: Catalog, version: str
) -> tuple[FeatureTransformer, np.ndarray]:
    """Return the fitted transformer and the model inputs of `catalog`, from the cache if possible.

    `version` must change whenever the stored embeddings do.
    """
    from camtrap_al.learning.transformer import FeatureTransformer, fit_transform_collection

    def compute_arrays() -> Arrays:
        with project.read_transaction():
            read_rows = create_embedding_reader(project, catalog)
            transformer, inputs = fit_transform_collection(read_rows, catalog.bursts, project.seed)
        return {**transformer.to_arrays(), "inputs": inputs}

    key = compute_cache_key(version, catalog.ids)
    arrays = project.array_cache.load_or_compute("space", key, compute_arrays, mapped="inputs")
    inputs = arrays.pop("inputs")
    return FeatureTransformer.from_arrays(arrays), inputs


def create_embedding_reader(
    project: Project, catalog: Catalog, include_crops: bool | None = None
) -> Callable[[np.ndarray], Embeddings]:
    """Return a function that reads the stored embeddings of ascending row indices of `catalog`.

    `include_crops` says whether to read crop embeddings; None reads them if there are any.
    """
    from camtrap_al.learning.embeddings import CropEmbeddings, Embeddings

    store, config = project.embeddings, project.embedding_config
    has_crop = np.isin(catalog.ids, store.list_crop_ids())
    crop_config = (
        config.close_up if (has_crop.any() if include_crops is None else include_crops) else None
    )

    def read_rows(rows: np.ndarray) -> Embeddings:
        media_ids, crop_rows = catalog.ids[rows], np.flatnonzero(has_crop[rows])
        return Embeddings(
            store.read_frame_embeddings(media_ids),
            tuple(config.blocks),
            catalog.bursts[rows],
            store.get_objectness(media_ids),
            CropEmbeddings(
                crop_rows, store.read_crop_embeddings(media_ids[crop_rows]), crop_config.blocks
            )
            if crop_config
            else None,
            store.get_frame_differences(media_ids),
        )

    return read_rows


def compute_file_features(
    project: Project, transformer: FeatureTransformer, file: Path
) -> np.ndarray:
    """Return the features [d] of the image `file`, which need not be in the project."""
    from camtrap_al.embedding.pipeline import embed_file
    from camtrap_al.learning.embeddings import CropEmbeddings, Embeddings
    from camtrap_al.learning.transformer import AUXILIARY_COUNT

    config, row = project.embedding_config, np.zeros(1, int)
    result, crops = embed_file(file, config), None
    if config.close_up and transformer.close_up_centre.size:
        assert result.crop_embedding is not None
        crops = CropEmbeddings(row, result.crop_embedding[None], config.close_up.blocks)
    # No objectness is passed: the user asserts that the image shows an animal.
    embeddings = Embeddings(result.frame_embedding[None], tuple(config.blocks), row, None, crops)
    return transformer.transform(embeddings)[0, :-AUXILIARY_COUNT]
