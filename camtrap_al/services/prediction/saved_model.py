"""Save a project's model, and start another project from it."""

import hashlib
from dataclasses import replace
from pathlib import Path

from camtrap_al.atomic import write_atomically
from camtrap_al.domain.embedding import DINOV2_SMALL, EmbeddingConfig
from camtrap_al.domain.errors import UserError
from camtrap_al.domain.taxon import SpeciesList
from camtrap_al.formats.model_file import SavedModel, serialise_model
from camtrap_al.services.output_files import guard_overwrite
from camtrap_al.services.prediction.priors import STARTING_MODEL, STARTING_MODEL_DIGEST
from camtrap_al.services.prediction.snapshot import Snapshot
from camtrap_al.storage.labels import SPECIES_LIST
from camtrap_al.storage.project import Project


def save_model(project: Project, file: Path) -> SavedModel:
    """Write the model trained on the project's own labels to `file`, and return it.

    Raises `UserError` if fewer than two classes have training labels.
    """
    from camtrap_al.learning.model import Heads, Model

    with guard_overwrite(project, file):
        snapshot = Snapshot(project)
        classifier = snapshot.learner.classifier
        if classifier is None or len(classifier.species) < 2:
            raise UserError(
                "A model needs training labels of two classes at least. Label more photos with "
                "`camtrap-al review`, then save it."
            )
        config = project.embedding_config
        if not snapshot.transformer.close_up_centre.size:
            config = replace(config, close_up=None)
        heads = Heads(classifier.species, classifier.head, classifier.objectness_head)
        model = Model(config.stages, snapshot.transformer, heads)
        saved = SavedModel(model, config, project.labels.get_species_list())
        with write_atomically(file) as temporary_path:
            temporary_path.write_bytes(serialise_model(saved))
    return saved


def resolve_model_embedding_config(
    saved: SavedModel, config: EmbeddingConfig, *, is_fixed: bool
) -> EmbeddingConfig:
    """Return `config`, adapted to the input sizes of `saved` unless `is_fixed`.

    `is_fixed` means that media are already embedded with `config`. Raises `UserError` if the result
    is incompatible with the model.
    """
    required = saved.embedding_config
    if not is_fixed and (config.digest, config.speed) == (required.digest, required.speed):
        # The same weights, but the model may have been trained on other input sizes.
        config = replace(
            config, blocks=required.blocks, size=required.size, scout_size=required.scout_size
        )
    if saved.model.is_compatible_with(config.stages):
        return config
    options = f"--speed {required.speed}"
    if required.backbone != DINOV2_SMALL:
        options += f" --backbone {required.backbone or 'ITS_WEIGHTS_FILE'}"
    raise UserError(
        f"The model was made for other features than this project's. Start a new project with "
        f"{options}. If that is refused too, run `camtrap-al init` with this project's options in "
        "the project that the model came from, and save it again."
    )


def set_starting_model(project: Project, saved: SavedModel) -> None:
    """Store a copy of `saved` in `project`, and merge its species list into the project's."""
    content = serialise_model(saved)
    with project.write_transaction():
        project.state[STARTING_MODEL] = content
        project.state[STARTING_MODEL_DIGEST] = hashlib.sha256(content).hexdigest()
        model_species, project_species = saved.species_list, project.labels.get_species_list()
        project.state[SPECIES_LIST] = SpeciesList(
            model_species.types | project_species.types,
            model_species.sensitive | project_species.sensitive,
        )
