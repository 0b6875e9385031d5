"""A project directory: the database, its repositories, and the derived files beside it."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import Self

from camtrap_al.domain.embedding import EmbeddingConfig
from camtrap_al.domain.errors import CorruptDatabaseError, UserError
from camtrap_al.storage.acceptance import AcceptanceRepository
from camtrap_al.storage.backups import BackupStore
from camtrap_al.storage.batches import BatchRepository
from camtrap_al.storage.cache import ArrayCache, FileCache
from camtrap_al.storage.capture_times import CaptureTimeRepository
from camtrap_al.storage.database import (
    DATABASE_NAME,
    begin_transaction,
    create_database,
    open_database,
)
from camtrap_al.storage.detections import DetectionRepository
from camtrap_al.storage.embeddings import EmbeddingStore
from camtrap_al.storage.groups import GroupingRepository
from camtrap_al.storage.inventory import InventoryRepository
from camtrap_al.storage.labels import LabelRepository
from camtrap_al.storage.media import MediaRepository
from camtrap_al.storage.predictions import PredictionTable
from camtrap_al.storage.state import CONFIGURATION, REVISION, Configuration, StateStore
from camtrap_al.storage.timings import TimingRepository
from camtrap_al.storage.written_files import WrittenFileRepository


class Project:
    """One connection to a project. Each thread or process opens its own."""

    def __init__(self, directory: Path) -> None:
        if not self.exists(directory):
            _require_no_lost_database(directory)
            raise UserError(
                f"There is no project at {directory}. Run `camtrap-al init PHOTOS` to make one, "
                "or name its folder with --project."
            )
        self.directory = directory
        self.db = open_database(directory / DATABASE_NAME)
        self.state = StateStore(self.db)
        self.media = MediaRepository(self.db)
        self.inventory = InventoryRepository(self.db)
        self.grouping = GroupingRepository(self.db)
        self.capture_times = CaptureTimeRepository(self.db)
        self.detections = DetectionRepository(self.db)
        self.labels = LabelRepository(self.db)
        self.batches = BatchRepository(self.db)
        self.acceptance = AcceptanceRepository(self.db)
        self.timings = TimingRepository(self.db)
        file_cache = FileCache(self.cache_directory)
        self.array_cache = ArrayCache(file_cache)
        self.predictions = PredictionTable(self.db, file_cache)
        self.written_files = WrittenFileRepository(self.db)

    @staticmethod
    def exists(directory: Path) -> bool:
        """Return whether `directory` contains a project database."""
        return (directory / DATABASE_NAME).is_file()

    @classmethod
    def create(cls, directory: Path, configuration: Configuration) -> Self:
        """Return the project in `directory`, created with `configuration` if there is none."""
        directory.mkdir(parents=True, exist_ok=True)
        with lock_ingestion(directory):
            if not cls.exists(directory):
                _require_no_lost_database(directory)
                create_database(directory / DATABASE_NAME, configuration)
        return cls(directory)

    def delete_database(self) -> None:
        """Close and delete the database of an empty project. Other files are not deleted."""
        self.db.close()
        (self.directory / DATABASE_NAME).unlink()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.db.close()

    def write_transaction(self) -> AbstractContextManager[None]:
        """Return a context manager that commits its block's writes atomically and durably."""
        return begin_transaction(self.db, write=True)

    def read_transaction(self) -> AbstractContextManager[None]:
        """Return a context manager whose block reads one consistent snapshot of the database."""
        return begin_transaction(self.db, write=False)

    @property
    def configuration(self) -> Configuration:
        """The stored project settings."""
        configuration = self.state[CONFIGURATION]
        assert configuration  # `create_database` stores it before the atomic rename
        return configuration

    @configuration.setter
    def configuration(self, configuration: Configuration) -> None:
        self.state[CONFIGURATION] = configuration

    @property
    def media_root(self) -> Path:
        """The directory that media paths are relative to."""
        return Path(self.configuration.root)

    @property
    def seed(self) -> int:
        """The random seed of the project."""
        return self.configuration.seed

    @property
    def embedding_config(self) -> EmbeddingConfig:
        """The configuration that produced the project's embeddings."""
        return self.configuration.recipe

    @property
    def embeddings(self) -> EmbeddingStore:
        """The embedding store for `embedding_config`."""
        return self.get_embedding_store(self.embedding_config)

    def get_embedding_store(self, config: EmbeddingConfig) -> EmbeddingStore:
        """Return the store of the embeddings that `config` produces."""
        return EmbeddingStore(self.db, self.directory / "features", config)

    @property
    def cache_directory(self) -> Path:
        """The directory for files that are cheap to recompute."""
        return self.directory / "cache"

    @property
    def revision(self) -> int:
        """A counter that increases when the media, bursts or embeddings change."""
        return self.state[REVISION]


def lock_ingestion(directory: Path) -> AbstractContextManager[object]:
    """Acquire the lock for changing the media in project `directory`, or raise `UserError`."""
    return _acquire_lock(
        directory / "intake.lock",
        f"Another command is taking photos into {directory}. Wait for it to finish.",
    )


def lock_review(directory: Path) -> AbstractContextManager[object]:
    """Acquire the review lock in `directory`, so that two servers never assign the same tasks."""
    return _acquire_lock(
        directory / "review.lock",
        f"`review` is already running on {directory}. Open its address in another tab, or stop it.",
    )


def _acquire_lock(file: Path, error_message: str) -> AbstractContextManager[object]:
    """Lock `file`, or raise `UserError(error_message)`. The OS releases it if the process dies."""
    from filelock import FileLock, Timeout

    try:
        return FileLock(file).acquire(timeout=0)
    except Timeout:
        raise UserError(error_message) from None


def _require_no_lost_database(directory: Path) -> None:
    if BackupStore(directory).list_backups():
        raise CorruptDatabaseError(f"{directory / DATABASE_NAME} is missing.")
