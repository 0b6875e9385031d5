"""User-facing text of the review page."""

import re
from collections.abc import Sequence
from concurrent.futures import Future
from traceback import print_exception

from camtrap_al.domain.errors import UserError
from camtrap_al.domain.request import Queue
from camtrap_al.services.annotation.annotations import Annotation
from camtrap_al.services.annotation.details import format_observations
from camtrap_al.services.annotation.recording import RecordingSummary
from camtrap_al.storage.batches import AnnotationTask, Purpose

MEDIA_WITHHELD = "A photo was taken off your page: it is kept for the project's owner and experts."
ONLY_PEOPLE_CLASSES = (
    "Volunteers get no photos: the model has been trained only on people or vehicles, so it "
    "predicts one in every photo. The project's owner or an expert must label some animals or "
    "empty photos first."
)

_CLI_HINT_PATTERN = re.compile(r"`camtrap-al|(?<!\S)--[a-z]")
_INSTRUCTIONS_BY_QUEUE = {
    Queue.LIKE: "Look-alikes of this photo, the most alike first.",
    Queue.DISPUTES: "People answered differently here. Your answer settles it.",
    Queue.PEOPLE: "This burst may hold a person or a vehicle. Name everything in it.",
    Queue.DISAGREEMENTS: "The two models differ here. Name what you see.",
    Queue.DOUBTS: "The model doubts these labels. Correct the wrong ones, and confirm the rest.",
}
_INSTRUCTIONS_BY_PURPOSE = {
    Purpose.TRAIN: "Name what you see. These answers teach the model the most.",
    Purpose.HOLDOUT: "Name what you see. These answers measure the model.",
    Purpose.AUDIT: "Name what you see. A few of these checks can settle many bursts at once.",
}


def strip_cli_hints(message: str) -> str:
    """Return `message` without the clauses that name a command or an option."""
    sentences = []
    for sentence in re.split(r"(?<=[.?]) (?=[A-Z`])", message):
        clauses = [
            clause for clause in sentence.split(", or ") if not _CLI_HINT_PATTERN.search(clause)
        ]
        if clauses:
            sentences.append(", or ".join(clauses).rstrip(".").replace("`", ""))
    return (
        " ".join(sentence if sentence.endswith("?") else f"{sentence}." for sentence in sentences)
        or "That cannot be done."
    )


def get_job_error(job: Future) -> str | None:
    """Return the error message of the finished `job`, or None if it succeeded."""
    error = job.exception()
    if error is None:
        return None
    if isinstance(error, UserError):
        return strip_cli_hints(str(error))
    print_exception(error)
    return f"The model failed ({error})."


def format_instruction(
    queue: Queue, task: AnnotationTask | None, predicted_species: Sequence[str]
) -> str:
    """Return the instruction for a page of `queue`, whose first task is `task`.

    `predicted_species` has the distinct top predictions on the page.
    """
    if queue != Queue.FINISH or not task:
        return _INSTRUCTIONS_BY_QUEUE.get(queue, "")
    if task.purpose != Purpose.CONFIRM or not predicted_species:
        return _INSTRUCTIONS_BY_PURPOSE.get(task.purpose, "Name what you see.")
    if len(predicted_species) > 1:
        return "Confirm the model's guesses. This page has several species, so read each caption."
    return f"Confirm the model's guess: {predicted_species[0]}."


def describe_step(
    annotations: Sequence[Annotation], summary: RecordingSummary, skipped_count: int
) -> str:
    """Return a phrase for a step's `annotations` or skips, to follow "Saved" or "Undid"."""
    if not annotations:
        return "the skip" if skipped_count == 1 else f"{skipped_count} skips"
    description = (
        format_observations(annotations[0].observations)
        if len(annotations) == 1
        else f"{len(annotations)} answers"
    )
    frame_count = summary.added + summary.changed
    return (
        f"{description} for {frame_count} frames" if frame_count > len(annotations) else description
    )


def describe_unsaved_annotations(withheld_count: int, outdated_count: int) -> str:
    """Return a notice of the annotations that a save omitted, or "" if both counts are 0."""
    reasons = (
        (withheld_count, "the photo is kept for the project's owner and experts"),
        (outdated_count, "the label changed while you were looking"),
    )
    return " ".join(
        f"{count} {'answer was' if count == 1 else 'answers were'} not saved, as {reason}."
        for count, reason in reasons
        if count
    )


def describe_save(description: str, summary: RecordingSummary) -> str:
    """Return the status message for the saved step `description`, with details from `summary`."""
    new_species_text = f" (new: {', '.join(summary.new_species)})" if summary.new_species else ""
    dispute_text = "; someone else answered otherwise, so an expert will decide" * bool(
        summary.disputed
    )
    return f"Saved {description}{new_species_text}{dispute_text}"
