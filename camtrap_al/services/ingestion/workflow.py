"""The workflows of `init`, `add` and `relink`. Each can be interrupted and rerun."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from camtrap_al.domain.annotation import HoldoutUnit
from camtrap_al.domain.embedding import EmbeddingConfig, Speed
from camtrap_al.domain.errors import UserError
from camtrap_al.formats.model_file import SavedModel, read_model
from camtrap_al.media.paths import get_path_key
from camtrap_al.media.scan import ScanResult, scan_directory
from camtrap_al.services.ingestion.embedding import ProgressFactory, embed_pending_media
from camtrap_al.services.ingestion.grouping import TOTALS, regroup_media
from camtrap_al.services.ingestion.metadata import read_media_metadata, sample_initial_media
from camtrap_al.services.ingestion.moves import MediaChanges, detect_changes
from camtrap_al.services.ingestion.sources import (
    ExternalMetadata,
    IngestionOptions,
    read_external_metadata,
    store_external_metadata,
)
from camtrap_al.services.media_root import MediaRoot, build_wrong_media_error
from camtrap_al.services.prediction.saved_model import (
    resolve_model_embedding_config,
    set_starting_model,
)
from camtrap_al.services.prediction.snapshot import Snapshot
from camtrap_al.storage.project import Project, lock_ingestion
from camtrap_al.storage.state import Configuration

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ProjectOptions:
    """The options of `init`. None keeps an existing project's value, or selects the default."""

    backbone: str | None = None
    speed: Speed | None = None
    holdout_by: HoldoutUnit | None = None
    seed: int | None = None
    model: Path | None = None  # a saved model to start from


@dataclass(frozen=True)
class IngestionCallbacks:
    """The callbacks through which ingestion reports messages, progress and milestones."""

    on_message: Callable[[str], None]
    progress: ProgressFactory
    # Called when cameras, bursts and the holdout are assigned, before the main embedding pass.
    on_grouped: Callable[[Project, MediaChanges], None] = lambda project, changes: None
    open_page: Callable[[], None] | None = None  # opens the review page once labelling can start


@dataclass(frozen=True)
class IngestionResult:
    """The scan, the changes that it revealed, and the number of media embedded."""

    scan: ScanResult
    changes: MediaChanges
    embedded_count: int = 0


def init_project(
    project_directory: Path,
    root: Path,
    project_options: ProjectOptions,
    options: IngestionOptions,
    callbacks: IngestionCallbacks,
) -> IngestionResult:
    """Create or resume the project in `project_directory`, and ingest the media under `root`.

    Return the result of the ingestion. Raise `UserError` if `root` or `project_options` conflict
    with an existing project.
    """
    root = root.absolute()
    if project_directory.resolve() == root.resolve() or project_directory.is_file():
        raise UserError(
            f"The project needs a folder of its own, not {project_directory}. Use --project."
        )
    model = read_model(project_options.model) if project_options.model else None
    if Project.exists(project_directory):
        with Project(project_directory) as project, lock_ingestion(project_directory):
            _require_compatible_options(project, root, project_options)
            scan = scan_directory(root, exclude=[project_directory])
            external = read_external_metadata(options, scan, root, callbacks.on_message)
            config = _resolve_config(project_options, project.embedding_config, model, callbacks)
            if model:
                set_starting_model(project, model)
            return _ingest_media(project, scan, external, config, options, callbacks)
    # All input is validated before the project is created.
    scan = scan_directory(root, exclude=[project_directory])
    external = read_external_metadata(options, scan, root, callbacks.on_message)
    if project_options.holdout_by == HoldoutUnit.CAMERA and len(set(external.cameras.values())) < 2:
        raise UserError("--holdout-by camera needs two cameras or more, and these photos have one.")
    config = _resolve_config(project_options, None, model, callbacks)
    configuration = Configuration(
        str(root.resolve()),
        config,
        project_options.seed or 0,
        project_options.holdout_by or HoldoutUnit.BURST,
    )
    with (
        Project.create(project_directory, configuration) as project,
        lock_ingestion(project_directory),
    ):
        _require_compatible_options(project, root, project_options)
        if model:
            set_starting_model(project, model)
        return _ingest_media(project, scan, external, config, options, callbacks)


def add_media(
    project: Project,
    card_directory: Path | None,
    options: IngestionOptions,
    callbacks: IngestionCallbacks,
) -> IngestionResult:
    """Ingest new media into `project`, and return the result.

    `card_directory` restricts new media to one subdirectory of the media root.
    """
    with lock_ingestion(project.directory):
        root = MediaRoot(project).root
        path_prefix = _get_card_prefix(card_directory, root) if card_directory else ""
        scan = scan_directory(root, exclude=[project.directory])
        external = read_external_metadata(options, scan, root, callbacks.on_message)
        return _ingest_media(
            project, scan, external, project.embedding_config, options, callbacks, path_prefix
        )


def relink_media(project: Project, root: Path) -> IngestionResult:
    """Match the media of `project` to the files under `root`, and return the changes.

    `root` becomes the media root. Nothing is embedded.
    """
    with lock_ingestion(project.directory):
        scan = scan_directory(root, exclude=[project.directory])
        changes = detect_changes(project, root, scan)
        if changes.retained_count <= len(changes.replaced):
            raise UserError(f"{root} does not hold this project's photos. Check the folder.")
        with project.write_transaction():
            changes.apply(project)
            project.configuration = replace(project.configuration, root=str(root.resolve()))
        regroup_media(project)
    return IngestionResult(scan, changes)


def _require_compatible_options(
    project: Project, root: Path, project_options: ProjectOptions
) -> None:
    if root.resolve() != project.media_root:
        raise UserError(
            f"{project.directory} is the project of {project.media_root}. "
            "Use `camtrap-al add` for new cards, `camtrap-al relink` if the photos have moved, "
            "or --project for a new project."
        )
    configuration = project.configuration
    for option, value, stored_value in (
        ("--seed", project_options.seed, configuration.seed),
        ("--holdout-by", project_options.holdout_by, configuration.holdout_by),
    ):
        if value is not None and value != stored_value:
            raise UserError(
                f"{project.directory} was made with {option} {stored_value}, which fixes its "
                "held-out photos. Use --project for a new project."
            )


def _resolve_config(
    project_options: ProjectOptions,
    current: EmbeddingConfig | None,
    model: SavedModel | None,
    callbacks: IngestionCallbacks,
) -> EmbeddingConfig:
    config = current
    if not config or project_options.backbone or project_options.speed:
        from camtrap_al.embedding.backbone import resolve_embedding_config

        speed = project_options.speed or (
            model.embedding_config.speed if model and not current else None
        )
        config = resolve_embedding_config(
            current, project_options.backbone, speed, callbacks.on_message
        )
    return (
        resolve_model_embedding_config(model, config, is_fixed=config == current)
        if model
        else config
    )


def _get_card_prefix(card_directory: Path, root: Path) -> str:
    """Return the common prefix of the path keys under `card_directory`, relative to `root`."""
    if not card_directory.is_dir() and (root / card_directory).is_dir():
        card_directory = root / card_directory
    if not card_directory.is_dir():
        raise UserError(
            f"{card_directory} is not a folder. Check the path, and that the drive is plugged in."
        )
    for resolved_path in (
        card_directory.resolve(),
        card_directory.parent.resolve() / card_directory.name,
    ):
        if resolved_path.is_relative_to(root):
            return "".join(
                f"{get_path_key(part)}/" for part in resolved_path.relative_to(root).parts
            )
    raise UserError(
        f"{card_directory} is outside the photo folder. Copy or link it into {root}, "
        "under its camera's folder, and run `camtrap-al add`."
    )


def _ingest_media(
    project: Project,
    scan: ScanResult,
    external: ExternalMetadata,
    config: EmbeddingConfig,
    options: IngestionOptions,
    callbacks: IngestionCallbacks,
    path_prefix: str = "",
) -> IngestionResult:
    changes = detect_changes(project, project.media_root, scan)
    if changes.replaced and changes.retained_count <= len(changes.replaced):
        raise build_wrong_media_error(project.media_root)
    changes.new = [path for path in changes.new if get_path_key(path).startswith(path_prefix)]
    logger.debug(
        "Media changes: %d new, %d moved, %d replaced, %d missing",
        len(changes.new),
        len(changes.moved),
        len(changes.replaced),
        len(changes.missing),
    )
    logger.debug("Embedding configuration: %s", config)
    inventory = project.inventory
    with project.write_transaction():
        changes.apply(project)
        inventory.insert_media(
            ((path, external.cameras[path]) for path in changes.new), provisional=True
        )
        store_external_metadata(project, options, external, scan.media_paths)
        if config.fingerprint != project.embedding_config.fingerprint:
            callbacks.on_message(
                "Features made this way are unlike the stored ones: embedding all again."
            )
            inventory.invalidate_all_embeddings()
        project.configuration = replace(project.configuration, recipe=config)
    revision = project.revision
    embedded_count = _read_and_embed(project, changes, options, callbacks)
    project.embeddings.delete_unused_files()
    if not (totals := project.state[TOTALS]) or not totals.images:
        root, first_unreadable = project.media_root, project.media.list_unreadable_media()[0]
        if not project.labels.get_last_edit_id():
            project.delete_database()
        raise UserError(
            f"None of the photos in {root} can be read. "
            f"{first_unreadable.path}: {first_unreadable.problem}."
        )
    if project.revision != revision:
        _ = Snapshot(project).inputs  # fills the cache, so that the next command starts quickly
    return IngestionResult(scan, changes, embedded_count)


def _read_and_embed(
    project: Project,
    changes: MediaChanges,
    options: IngestionOptions,
    callbacks: IngestionCallbacks,
) -> int:
    def embed_pending_bursts(max_bursts: int | None = None) -> int:
        progress, on_message = callbacks.progress, callbacks.on_message
        return embed_pending_media(
            project, progress, options.scheduler, options.device, on_message, max_bursts
        )

    embedded_count = 0
    if callbacks.open_page and (initial_ids := sample_initial_media(project)):
        # Reading all headers from a slow drive takes minutes, so embed a sample for the page first.
        read_media_metadata(project, callbacks.progress, initial_ids)
        regroup_media(project)
        callbacks.open_page()
        planned = project.media.load_planned_catalog()
        embedded_count = embed_pending_bursts(
            len(set(planned.bursts[planned.get_membership_mask(initial_ids)]))
        )
    read_media_metadata(project, callbacks.progress)
    regroup_media(project)
    callbacks.on_grouped(project, changes)
    if callbacks.open_page:
        callbacks.open_page()
    embedded_count += embed_pending_bursts()
    regroup_media(project)
    return embedded_count
