"""A typed key-value store for a project's configuration and other small values."""

import sqlite3
from dataclasses import dataclass
from typing import Any

import msgspec

from camtrap_al.domain.annotation import HoldoutUnit
from camtrap_al.domain.embedding import EmbeddingConfig


@dataclass(frozen=True)
class Configuration:
    """The user's project settings. The field names are part of the stored format."""

    root: str  # the media root
    recipe: EmbeddingConfig
    seed: int = 0
    holdout_by: HoldoutUnit = HoldoutUnit.BURST


@dataclass(frozen=True)
class StateKey[T]:
    """A typed key, declared in the module that owns its value. `name` is in the stored format."""

    name: str
    type: Any
    default: T


CONFIGURATION: StateKey[Configuration | None] = StateKey("configuration", Configuration, None)
# Incremented when the media, their bursts or their embeddings change.
REVISION = StateKey("revision", int, 0)


class StateStore:
    """The `state` table as a mapping from `StateKey` to JSON-encoded values."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def __getitem__[T](self, key: StateKey[T]) -> T:
        row = self._db.execute("SELECT value FROM state WHERE name = ?", (key.name,)).fetchone()
        return msgspec.json.decode(row[0], type=key.type) if row else key.default

    def __setitem__[T](self, key: StateKey[T], value: T) -> None:
        encoded = msgspec.json.encode(value, enc_hook=lambda number: number.tolist())  # NumPy types
        self._db.execute("REPLACE INTO state VALUES (?, ?)", (key.name, encoded.decode()))
