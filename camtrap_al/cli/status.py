"""The `status` command, and the summaries that other commands print when they end."""

from dataclasses import asdict
from typing import TYPE_CHECKING

import typer

from camtrap_al.cli.terminal import (
    AsJson,
    format_command,
    format_count,
    open_project,
    print_json,
    print_list,
    print_result,
    print_table,
    quote_argument,
)

if TYPE_CHECKING:
    from camtrap_al.services.evaluation.learning_curve import LearningCurveSummary
    from camtrap_al.services.querying.progress import Progress
    from camtrap_al.services.status import Status
    from camtrap_al.storage.project import Project


def status(context: typer.Context, as_json: AsJson = False) -> None:
    """Show where the campaign stands, and the next command to type."""
    from camtrap_al.services import status as status_service

    state = status_service.get_status(open_project(context))
    if as_json:
        print_json(asdict(state) | {"next_command": _format_arguments(context, state.next_command)})
        return
    print_result(f"Photos in {state.photo_folder}, embedded by {state.backbone} ({state.speed}).")
    if not state.photos_found:
        print_result("They are not there now. Plug in the drive, or follow them with `relink`.")
    print_media_summary(state)
    print_result(
        f"Labelled: {state.labelled:,} ({state.labelled_train:,} for training, "
        f"{state.labelled_holdout:,} held out)."
    )
    if state.species:
        print_result("  " + ", ".join(f"{name} {count:,}" for name, count in state.species.items()))
    if state.accepted:
        print_result(
            " ".join([f"Accepted: {format_count(state.accepted, 'photo')}.", *state.promise])
        )
    if state.acceptance_stale:
        print_result("Some accepted labels were withdrawn, as the checks behind them have changed.")
    if (summary := state.outlook) and not state.finished:
        refresh_hint = "" if state.outlook_current else "; `evaluate` brings it up to date"
        print_result(
            "",
            f"Outlook at {summary.training_labels:,} training and {summary.n_holdout:,} "
            f"held-out labels{refresh_hint}.",
            "",
        )
        print_learning_curve_summary(summary)
    print_next_command(context, state)


def print_media_summary(state: Status) -> None:
    """Print the media counts, unreadable files and clock faults in `state`."""
    print_result(
        f"{format_count(state.images, 'photo')} from {format_count(state.cameras, 'camera')} in "
        f"{format_count(state.bursts, 'burst')}; {state.reserved:,} held out to test the model."
    )
    if state.clips:
        print_result(
            f"Of these, {state.clips:,} {'is a clip' if state.clips == 1 else 'are clips'}."
        )
    if state.waiting:
        percent = 100 * state.images // (state.images + state.waiting)
        print_result(
            f"{format_count(state.waiting, 'photo')} still to embed; {percent}% are embedded."
        )
    overflow_hint = "; `status --json` lists all"
    unreadable = [f"{path}: {reason}" for path, reason in state.unreadable_photos.items()]
    print_list(
        f"{format_count(state.unreadable, 'photo')} could not be read", unreadable, overflow_hint
    )
    clock_faults = [
        f"{warning.camera}: {warning.text}"
        for warning in state.clocks
        if warning.fault != "missing"
    ]
    print_list("Clock problems, which `camtrap-al clock` can mend", clock_faults, overflow_hint)
    if undated_cameras := {
        warning.camera for warning in state.clocks if warning.fault == "missing"
    }:
        cameras = format_count(len(undated_cameras), "camera")
        print_result(f"Photos without a capture time at {cameras}; `camtrap-al clock` lists them.")


def print_learning_curve_summary(summary: LearningCurveSummary) -> None:
    """Print the species counts, learning curve and labelling advice in `summary`."""
    from camtrap_al.reports import evaluation_tables as tables

    if summary.counts:
        print_table(*tables.build_counts_table(summary.counts))
        print_result(tables.COUNTS_NOTE, "")
    else:
        print_result("`evaluate` estimates the photos per species.", "")
    print_table(*tables.build_learning_curve_table(summary))
    print_result(tables.format_unobserved_species(summary))
    print_result(summary.advice)


def _format_arguments(context: typer.Context, arguments: list[str]) -> str:
    return format_command(context, " ".join(map(quote_argument, arguments)))


def print_next_command(context: typer.Context, state: Status) -> None:
    """Print the remaining work and the next command, both taken from `state`."""
    _print_remaining_work(state)
    print_result(
        f"Next, {state.next_reason}:", f"  {_format_arguments(context, state.next_command)}"
    )


def print_next_step(context: typer.Context, project: Project) -> None:
    """Compute and print the remaining work of `project` and the next command."""
    from camtrap_al.services.querying.next_step import get_next_step, is_media_root_available
    from camtrap_al.services.querying.progress import get_progress

    state = get_progress(project)
    command, reason = get_next_step(project, is_media_root_available(project), state)
    _print_remaining_work(state)
    print_result(f"Next, {reason}:", f"  {_format_arguments(context, command)}")


def _print_remaining_work(state: Status | Progress) -> None:
    if state.finished:
        print_result("Finished: every burst is confirmed by a person or certified.")
    elif state.bursts_left:
        minutes = max(round(state.minutes_left), 1)
        duration = format_count(minutes, "minute") if minutes < 100 else f"{minutes / 60:.1f} hours"
        print_result(
            f"Left: {state.bursts_left:,} of {format_count(state.bursts, 'burst')}, "
            f"about {duration} of work."
        )
