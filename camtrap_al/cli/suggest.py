"""The `suggest` command."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from camtrap_al.cli.options import AttributeNames, Precision, print_withdrawn_count
from camtrap_al.cli.status import print_next_step
from camtrap_al.cli.terminal import (
    AsJson,
    format_command,
    format_count,
    open_project,
    print_json,
    print_list,
    print_message,
    print_result,
    print_table,
    quote_argument,
)
from camtrap_al.domain.annotation import Scope
from camtrap_al.domain.errors import UserError
from camtrap_al.domain.policy import PolicyName

if TYPE_CHECKING:
    from camtrap_al.formats.sheet.writer import SheetRow
    from camtrap_al.services.querying.sheets import Sheet

QUEUE_PANEL = "Other queues (choose at most one)"

MAX_LISTED_ROWS = 50

ShowPeople = Annotated[
    bool,
    typer.Option(
        "--show-people",
        help="Treat photos that may show a person like any others: on the ordinary pages of "
        "pictures, and on sheets for one person.",
    ),
]


def suggest(
    context: typer.Context,
    finish: Annotated[
        bool,
        typer.Option(
            "--finish",
            rich_help_panel=QUEUE_PANEL,
            help="Whatever finishes the survey soonest, by burst. It may accept labels on the "
            "way, at --precision.",
        ),
    ] = False,
    precision: Precision = None,
    batch: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            help="How many photos to pick, from 0 to 1,000. By default 20, or as many as --finish "
            "needs.",
        ),
    ] = None,
    policy: Annotated[
        PolicyName,
        typer.Option(metavar="NAME", help=f"How to pick them: {', '.join(PolicyName)}."),
    ] = PolicyName.VIG,
    q: Annotated[
        float, typer.Option("--q", help="The order of the Vendi entropy, which may be inf.")
    ] = 1,
    task: AttributeNames = None,
    holdout: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            help="Held-out rows to add after the picks, with no guess beside them. By default a "
            "quarter of the batch, until 200 are labelled; with --finish, none.",
        ),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="CSV",
            help="The sheet. By default sheets/batch-NNN.csv in the project, where the pictures "
            "always go.",
        ),
    ] = None,
    labeller: Annotated[
        str | None,
        typer.Option("--for", metavar="NAME", help="Give this person a share of their own."),
    ] = None,
    find: Annotated[
        str | None,
        typer.Option(
            metavar="SPECIES",
            rich_help_panel=QUEUE_PANEL,
            help="More photos of a species that has a training label.",
        ),
    ] = None,
    like: Annotated[
        str | None,
        typer.Option(
            metavar="PHOTO",
            rich_help_panel=QUEUE_PANEL,
            help="Photos similar to this one, which may be a file from elsewhere. A labelled "
            "held-out burst is refused until the survey is finished.",
        ),
    ] = None,
    doubts: Annotated[
        bool,
        typer.Option(
            "--doubts",
            rich_help_panel=QUEUE_PANEL,
            help="Labels that are probably wrong, shown as `labelled_as`. Giving the same label "
            "again confirms it.",
        ),
    ] = False,
    disputes: Annotated[
        bool,
        typer.Option(
            "--disputes",
            rich_help_panel=QUEUE_PANEL,
            help="Photos on which people differ, for an expert to settle.",
        ),
    ] = False,
    people: Annotated[
        bool,
        typer.Option(
            "--people",
            rich_help_panel=QUEUE_PANEL,
            help="Bursts that may hold a person or a vehicle.",
        ),
    ] = False,
    disagreements: Annotated[
        bool,
        typer.Option(
            "--disagreements",
            rich_help_panel=QUEUE_PANEL,
            help="Bursts on which this survey's model differs from a saved model or from another "
            "program's predictions.",
        ),
    ] = False,
    remaining: Annotated[
        bool,
        typer.Option(
            "--remaining",
            rich_help_panel=QUEUE_PANEL,
            help="Photos that are neither labelled nor accepted, the least certain first.",
        ),
    ] = False,
    stream: Annotated[
        bool,
        typer.Option(
            "--stream",
            rich_help_panel=QUEUE_PANEL,
            help="Photos that `add` brought in, in order of time, whose information gain passes "
            "the current threshold.",
        ),
    ] = False,
    show_people: ShowPeople = False,
    as_json: AsJson = False,
) -> None:
    """Pick the photos most worth labelling, and write a sheet to fill in."""
    from camtrap_al.domain.request import (
        FindRequest,
        Queue,
        Request,
        create_request,
        require_policy_options,
    )
    from camtrap_al.domain.taxon import normalise_whitespace
    from camtrap_al.services.annotation.disputes import is_expert
    from camtrap_al.services.annotation.recording import get_current_user
    from camtrap_al.services.annotation.species_edits import require_known_species
    from camtrap_al.services.media_root import MediaRoot
    from camtrap_al.services.querying.next_sheet import write_next_sheet
    from camtrap_al.services.querying.search import SpeciesSearch, find_example

    queue_flags = {
        Queue.FINISH: finish,
        Queue.FIND: find is not None,
        Queue.LIKE: like is not None,
        Queue.DOUBTS: doubts,
        Queue.DISPUTES: disputes,
        Queue.PEOPLE: people,
        Queue.DISAGREEMENTS: disagreements,
        Queue.REMAINING: remaining,
        Queue.STREAM: stream,
    }
    queues = [queue for queue, is_set in queue_flags.items() if is_set]
    if len(queues) > 1:
        raise UserError(f"--{queues[0]} and --{queues[1]} are different queues. Choose one.")
    if queues and not finish and policy != PolicyName.VIG:
        raise UserError(f"--{queues[0]} picks in its own way. Leave out --policy.")
    if precision is not None and not finish:
        raise UserError("--precision belongs to --finish, which accepts labels. Add it.")
    if labeller is not None and not normalise_whitespace(labeller):
        raise UserError("--for needs the name under which the person labels.")
    project = open_project(context)
    if disputes and not is_expert(
        project, name := normalise_whitespace(labeller or get_current_user())
    ):
        hint = format_command(context, f"experts add {quote_argument(name)}")
        raise UserError(
            f"Only an expert's answers settle disputes. Name one with --for, or run `{hint}`."
        )
    example_id, external_example = (None, None) if like is None else find_example(project, like)
    queue, attributes = queues[0] if queues else Queue.LEARN, tuple(task or ())
    request = create_request(
        queue,
        size=Request.size if batch is None else batch,
        holdout=holdout,
        labeller=labeller and normalise_whitespace(labeller),
        policy=policy,
        q=q,
        attributes=attributes,
        max_rows=batch,
        precision=precision,
        species=None if find is None else require_known_species(project, find),
        example_id=example_id,
        external_example=external_example,
    )
    require_policy_options(queue, policy, q, attributes)  # also for a queue that ignores them
    media_root = MediaRoot(project)
    withdrawn_count = project.acceptance.count_accepted_media(below_precision=precision or 0)
    sheet = write_next_sheet(project, request, media_root, out, show_people)
    print_withdrawn_count(withdrawn_count)
    missing_paths = sorted(media_root.known_missing.values())
    if as_json:
        print_json(
            {
                "sheet": sheet.file,
                "pictures": sheet.images,
                "private_pictures": sheet.private_images,
                "rows": list(map(_build_json_object, sheet.rows)),
                "withheld_bursts": sheet.withheld_burst_count,
                "missing": missing_paths,
            }
        )
        return
    missing_in_sheet = {*missing_paths} & {row.path for row in sheet.rows}
    hint = "Only missing files are left. Put them back, or answer `unknown`"
    print_list(hint if missing_in_sheet else "Passed over, as the file is missing", missing_paths)
    if pending_count := project.inventory.count_pending_media():
        print_result(
            f"Picked from what is embedded so far; "
            f"{format_count(pending_count, 'photo')} still to come."
        )
    if isinstance(request, FindRequest):
        print_result(SpeciesSearch(project, request.species).get_progress().message)
    if sheet.withheld_burst_count:
        print_result(
            f"Withheld {format_count(sheet.withheld_burst_count, 'burst')} that may show a person. "
            "Only a sheet made without --for asks about those."
        )
    if sheet.rows:
        print_sheet(context, sheet)
    elif sheet.withheld_burst_count:
        print_result(f"Nothing else is left to ask {request.labeller}.")
        print_next_step(context, project)
    else:
        print_result("Nothing is left to ask.")
        print_next_step(context, project)


def print_sheet(context: typer.Context, sheet: Sheet) -> None:
    """Print the first rows of `sheet`, the paths of its images and how to import it."""
    is_relabelling = any(row.labelled_as for row in sheet.rows)
    print_table(
        [">rank", "path", "labelled as" if is_relabelling else "purpose", ">score", "guess"],
        (
            (row.rank, row.path, row.labelled_as if is_relabelling else row.purpose,
             row.score and f"{row.score:.3g}", row.prediction)
            for row in sheet.rows[:MAX_LISTED_ROWS]
        ),
    )  # fmt: skip
    if len(sheet.rows) > MAX_LISTED_ROWS:
        print_result(f"The sheet has {len(sheet.rows) - MAX_LISTED_ROWS:,} more rows.")
    if sheet.is_preserved:
        print_message(f"{sheet.file} has been started on, so it was left as it is.")
    if sheet.images:
        print_result(f"Look at {_describe_pages(sheet.images)}.")
    if sheet.private_images:
        print_result(
            f"For {format_count(sheet.private_row_count, 'row')} that may show a person, look at "
            f"{_describe_pages(sheet.private_images)}. Do not share these pictures."
        )
    if any(row.scope == Scope.BURST for row in sheet.rows):
        print_result(
            "Each row stands for a whole burst. Name every species in it, as `fox; badger`."
        )
    if any(row.purpose == "confirm" for row in sheet.rows):
        print_result("To confirm, copy the `guess` column into `label`, and correct what is wrong.")
    print_result(
        f"Fill in the `label` column of {sheet.file} (a species, `empty` or `unknown`), then run:"
    )
    print_result(f"  {format_command(context, f'label {quote_argument(sheet.file)}')}")


def _build_json_object(row: SheetRow) -> dict[str, object]:
    """Return the fields of `row`, with `prediction` under its documented key, `guess`."""
    return {"guess" if name == "prediction" else name: value for name, value in asdict(row).items()}


def _describe_pages(pages: Sequence[Path]) -> str:
    first_page, *other_pages = pages
    if not other_pages:
        return str(first_page)
    return f"{first_page} and the {format_count(len(other_pages), 'page')} beside it"
