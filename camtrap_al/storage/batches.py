"""Batches of annotation tasks, in the order in which they were queried."""

import json
import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import groupby
from operator import itemgetter
from pathlib import Path

import msgspec
import numpy as np

from camtrap_al.domain.annotation import Scope
from camtrap_al.domain.request import Queue, Request
from camtrap_al.storage.request_json import decode_request, encode_request

# The review page prefetches batches before the current one is complete.
MAX_OPEN_BROWSER_BATCHES = 3
MAX_RANKED_PREDICTIONS = 5  # per task

_PROPOSAL_DECODER = msgspec.json.Decoder(
    tuple[tuple[tuple[str, float], ...], tuple[str, ...], tuple[int, ...]]
)


class Purpose(StrEnum):
    """The use of a task's annotation."""

    TRAIN = "train"  # training data
    HOLDOUT = "holdout"  # evaluation data
    AUDIT = "check"  # an audit sample for acceptance
    CONFIRM = "confirm"  # a prediction to confirm or correct


@dataclass(frozen=True, slots=True)
class AnnotationTask:
    """A request to annotate one media file or its burst."""

    media_id: int
    purpose: Purpose
    at_random: bool = False  # sampled at random, so usable in estimates
    score: float | None = None
    # (species, probability), descending; empty where a prediction would bias an evaluation.
    ranked_predictions: tuple[tuple[str, float], ...] = ()
    predicted_species: tuple[str, ...] = ()  # every species that the model predicts
    context_media_ids: tuple[int, ...] = ()  # the key frames of a second species or visit
    scope: Scope = Scope.PHOTO
    second_opinion: bool = False  # also assigned to another labeller


def rank_predictions(
    species: Sequence[str], probabilities: np.ndarray
) -> tuple[tuple[str, float], ...]:
    """Return the top (species, probability) pairs from `probabilities` of shape [len(species)].

    A single-class model outputs 1 for every input, which is uninformative, so it has no pairs.
    """
    indices = np.argsort(-probabilities)[:MAX_RANKED_PREDICTIONS] if len(species) > 1 else ()
    return tuple((species[index], round(float(probabilities[index]), 4)) for index in indices)


@dataclass(frozen=True, slots=True)
class Batch:
    """The tasks that one request produced."""

    number: int
    request: Request
    revision: int  # the project's media revision at creation
    last_edit_id: int  # the latest edit at creation
    tasks: tuple[AnnotationTask, ...]
    sheet: str | None = None  # the file that it was last written to

    def get_default_sheet_path(self, project_directory: Path) -> Path:
        """Return the default path of this batch's sheet in `project_directory`."""
        return project_directory / "sheets" / f"batch-{self.number:03}.csv"


def _encode_proposal(task: AnnotationTask) -> str:
    return json.dumps([task.ranked_predictions, task.predicted_species, task.context_media_ids])


class BatchRepository:
    """The `batches` and `questions` tables. Write inside `Project.write_transaction`."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def add_batch(
        self, request: Request, revision: int, last_edit_id: int, tasks: Sequence[AnnotationTask]
    ) -> Batch:
        """Store and return an open batch of `tasks`, and close the labeller's older batches."""
        (number,) = self._db.execute(
            "INSERT INTO batches (request, revision, last_edit) VALUES (?, ?, ?) RETURNING id",
            (encode_request(request), revision, last_edit_id),
        ).fetchone()
        self._db.execute(
            """UPDATE batches SET open = 0 WHERE id IN (
                   SELECT id FROM batches
                   WHERE open AND labeller IS ? COLLATE NOCASE AND in_browser = ?
                   ORDER BY id DESC LIMIT -1 OFFSET ?)""",
            (
                request.labeller,
                request.in_browser,
                MAX_OPEN_BROWSER_BATCHES if request.in_browser else 1,
            ),
        )
        self._db.executemany(
            "INSERT INTO questions SELECT ?1, ?2, id, path_key, ?4, ?5, ?6, ?7, ?8, ?9 "
            "FROM media WHERE id = ?3",
            (
                (number, rank, task.media_id, task.purpose, task.at_random, task.score,
                 _encode_proposal(task), task.scope, task.second_opinion)
                for rank, task in enumerate(tasks, 1)
            ),
        )  # fmt: skip
        return Batch(number, request, revision, last_edit_id, tuple(tasks))

    def find_latest_batch(self) -> Batch | None:
        """Return the most recent batch, or None if there is none."""
        return next(iter(self._select_batches("id = (SELECT max(id) FROM batches)")), None)

    def list_open_batches(self) -> list[Batch]:
        """Return each labeller's latest sheet batch and latest browser batches, oldest first."""
        return self._select_batches("open")

    def _select_batches(self, condition: str) -> list[Batch]:
        rows = self._db.execute(
            "SELECT id, request, revision, last_edit, sheet FROM batches "
            f"WHERE {condition} ORDER BY id"
        ).fetchall()
        return [
            Batch(number, decode_request(request), revision,
                  last_edit_id, self._select_tasks("batch = ?", number), sheet)
            for number, request, revision, last_edit_id, sheet in rows
        ]  # fmt: skip

    def list_tasks(self, purpose: Purpose) -> tuple[AnnotationTask, ...]:
        """Return the tasks with `purpose` from all batches, in query order."""
        return self._select_tasks("purpose = ?", purpose)

    def _select_tasks(self, condition: str, value: object) -> tuple[AnnotationTask, ...]:
        rows = self._db.execute(
            "SELECT media, purpose, at_random, score, proposal, scope, second_opinion "
            f"FROM questions WHERE {condition} ORDER BY batch, rank",
            (value,),
        )
        return tuple(
            AnnotationTask(media_id, Purpose(purpose), bool(at_random), score,
                           *_PROPOSAL_DECODER.decode(proposal), Scope(scope), bool(second_opinion))
            for media_id, purpose, at_random, score, proposal, scope, second_opinion in rows
        )  # fmt: skip

    def record_sheet(self, batch_number: int, file: str) -> None:
        """Record that `file` now contains the batch `batch_number`, and no other open batch."""
        self._db.execute(
            "UPDATE batches SET sheet = iif(id = ?2, ?1, NULL) "
            "WHERE id = ?2 OR (open AND sheet = ?1)",
            (file, batch_number),
        )

    def list_queried_ids(self, queue: Queue) -> list[int]:
        """Return the media ids that `queue` selected, without random samples, in query order."""
        rows = self._db.execute(
            """SELECT media FROM batches CROSS JOIN questions ON batch = id
               WHERE json_extract(request, '$.queue') = ? AND NOT at_random ORDER BY batch, rank""",
            (queue,),
        )
        return [media_id for (media_id,) in rows]

    def get_search_results(self, species: str) -> list[tuple[int, int]]:
        """Return the (batch number, media id) of each result for `species`, in query order.

        Holdout rows that were appended to a batch are not results.
        """
        return self._db.execute(
            """SELECT batch, media FROM batches CROSS JOIN questions ON batch = id
               WHERE json_extract(request, '$.queue') = ? AND json_extract(request, '$.species') = ?
               AND NOT at_random AND rank <= json_extract(request, '$.size')
               ORDER BY batch, rank""",
            (Queue.FIND, species),
        ).fetchall()

    def get_annotated_ids(self, queue: Queue) -> set[int]:
        """Return the ids of the media that `queue` selected and that were labelled afterwards."""
        rows = self._db.execute(
            """SELECT media FROM batches CROSS JOIN questions ON batch = batches.id
               CROSS JOIN label_events USING (media)
               WHERE json_extract(request, '$.queue') = ? AND edit > last_edit
               AND NOT EXISTS (SELECT 1 FROM edits WHERE undoes = edit)""",
            (queue,),
        )
        return {media_id for (media_id,) in rows}

    def get_moved_media(self) -> dict[tuple[int, str], int]:
        """Return the media id by (rank, queried path key) for tasks whose file has since moved."""
        rows = self._db.execute(
            "SELECT rank, questions.path_key, media FROM questions CROSS JOIN media ON id = media "
            "WHERE questions.path_key != media.path_key ORDER BY batch"
        )
        return {(rank, key): media_id for rank, key, media_id in rows}

    def get_all_queried_ids(self) -> set[int]:
        """Return the media ids of all tasks. Their labels may equal an exported prediction."""
        return {
            media_id for (media_id,) in self._db.execute("SELECT DISTINCT media FROM questions")
        }

    def get_ids_shown_with_prediction(self) -> set[int]:
        """Return the media ids of the tasks, of any purpose, that included a prediction."""
        rows = self._db.execute(
            "SELECT media FROM questions WHERE json_array_length(proposal, '$[1]')"
        )
        return {media_id for (media_id,) in rows}

    def get_random_sample_ids(self) -> set[int]:
        """Return the media ids of all randomly sampled tasks."""
        return {
            media_id
            for (media_id,) in self._db.execute("SELECT media FROM questions WHERE at_random")
        }

    def list_random_samples_by_batch(self) -> list[list[int]]:
        """Return the randomly sampled media ids of each batch that has any, in query order."""
        rows = self._db.execute(
            "SELECT batch, media FROM questions WHERE at_random ORDER BY 1, rank"
        )
        return [[media_id for _, media_id in batch] for _, batch in groupby(rows, itemgetter(0))]
