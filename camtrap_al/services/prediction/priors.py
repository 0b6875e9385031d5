"""Load a project's prior from its starting model and from imported predictions.

Either source gives predictions before there is a label. The labels then determine its weight.
"""

from typing import TYPE_CHECKING

import numpy as np

from camtrap_al.services.annotation.species import RenameMap, SpeciesVocabulary
from camtrap_al.services.prediction.inputs import MODEL_VERSION, create_embedding_reader
from camtrap_al.storage.cache import Arrays, compute_cache_key
from camtrap_al.storage.media import Catalog
from camtrap_al.storage.project import Project
from camtrap_al.storage.state import StateKey

if TYPE_CHECKING:
    from camtrap_al.learning.prior import Prior

STARTING_MODEL: StateKey[bytes] = StateKey("starting_model", bytes, b"")
STARTING_MODEL_DIGEST = StateKey("starting_model_digest", str, "")
MAX_EXTERNAL_CLASSES = 200  # keeps those with the highest total score in this project


def get_prior_state(project: Project) -> tuple[object, ...]:
    """Return a value that, within one project revision, changes whenever the prior does.

    It is empty if `project` has no prior.
    """
    digest = project.state[STARTING_MODEL_DIGEST]
    if not digest and not project.detections.has_predictions():
        return ()
    return digest, project.labels.get_renames()


def load_prior(project: Project, catalog: Catalog, names: set[str]) -> Prior | None:
    """Return the prior for the rows of `catalog`, or None if `project` has none.

    Its class names are normalised to the spellings in `names`, those of the training labels.
    """
    from camtrap_al.learning.prior import Prior

    candidates = (_load_cached_prior(project, catalog, kind) for kind in ("model", "file"))
    priors = [prior for prior in candidates if prior]
    if not priors:
        return None
    vocabulary, renames = SpeciesVocabulary(sorted(names)), RenameMap.from_project(project)

    def resolve_class_name(aliases: str) -> str:
        current_names = [renames.resolve_name(name) for name in aliases.split("\n")]
        return next(
            filter(None, map(vocabulary.find_spelling, current_names)), None
        ) or vocabulary.add_name(current_names[0])

    return Prior.from_average(
        [prior.with_names(list(map(resolve_class_name, prior.names))) for prior in priors]
    )


def _load_cached_prior(project: Project, catalog: Catalog, source: str) -> Prior | None:
    """Return the prior from `source`. Each class name is a newline-separated list of aliases."""
    from camtrap_al.learning.prior import Prior

    digest = project.state[STARTING_MODEL_DIGEST]
    if not (digest if source == "model" else project.detections.has_predictions()):
        return None
    compute_prior = _compute_starting_model_prior if source == "model" else _compute_external_prior

    def compute_arrays() -> Arrays:
        with project.read_transaction():
            prior = compute_prior(project, catalog)
        return prior.to_arrays() if prior else {}

    stages = project.embedding_config.stages
    key = compute_cache_key(MODEL_VERSION, digest, project.revision, stages, catalog.ids)
    arrays = project.array_cache.load_or_compute(f"prior_{source}", key, compute_arrays)
    return Prior.from_arrays(arrays) if arrays else None


def _compute_starting_model_prior(project: Project, catalog: Catalog) -> Prior | None:
    from camtrap_al.formats.model_file import parse_model

    model = parse_model(project.state[STARTING_MODEL], "The project's starting model").model
    if not model.is_compatible_with(project.embedding_config.stages):  # after re-embedding
        return None
    return model.compute_prior(
        create_embedding_reader(project, catalog, len(model.stages) > 1), catalog.bursts
    )


def _compute_external_prior(project: Project, catalog: Catalog) -> Prior | None:
    from scipy.sparse import csr_array

    from camtrap_al.learning.prior import Prior

    external = project.detections.load_predictions()
    is_embedded = np.isin(external.media_ids, catalog.ids)
    if not is_embedded.any():
        return None
    rows, classes = (
        catalog.ids.searchsorted(external.media_ids[is_embedded]),
        external.class_indices[is_embedded],
    )
    scores, is_final = external.scores[is_embedded], external.ranks[is_embedded] == 0
    # A tool's final prediction may override its classifier's scores, for example by geofencing.
    final_scores = np.ones(len(catalog), np.float32)
    final_scores[rows[is_final]] = scores[is_final]
    scores = np.where(is_final, scores, np.minimum(scores, 0.99 * final_scores[rows]))
    scores /= np.bincount(rows, scores).clip(1)[rows]
    probabilities = csr_array((scores, (rows, classes)), (len(catalog), len(external.classes)))
    weights = probabilities.sum(0) * (
        np.bincount(classes[is_final], minlength=len(external.classes)) > 0
    )
    top_classes = np.argsort(-weights, kind="stable")[
        : min(MAX_EXTERNAL_CLASSES, np.count_nonzero(weights))
    ]
    names = tuple("\n".join(filter(None, external.classes[index])) for index in top_classes)
    return Prior(names, probabilities[:, top_classes]) if names else None
