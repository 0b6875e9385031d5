"""The `init`, `add` and `relink` commands."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from camtrap_al.cli.progress import show_progress
from camtrap_al.cli.review import manage_review_process
from camtrap_al.cli.status import print_media_summary, print_next_command
from camtrap_al.cli.terminal import (
    format_command,
    format_count,
    open_project,
    print_list,
    print_message,
    print_result,
    quote_argument,
)
from camtrap_al.domain.annotation import HoldoutUnit
from camtrap_al.domain.embedding import Speed

if TYPE_CHECKING:
    from camtrap_al.services.ingestion.moves import MediaChanges
    from camtrap_al.services.ingestion.workflow import (
        IngestionCallbacks,
        IngestionOptions,
        IngestionResult,
    )
    from camtrap_al.storage.project import Project

METADATA_PANEL = "Cameras, times and detections"
EMBEDDING_PANEL = "Embedding"

Metadata = Annotated[
    Path | None,
    typer.Option(
        metavar="CSV",
        rich_help_panel=METADATA_PANEL,
        help="A table of `path` and any of `camera`, `sequence` and `timestamp`. It overrides "
        "folders and EXIF.",
    ),
]
Detections = Annotated[
    Path | None,
    typer.Option(
        metavar="JSON",
        rich_help_panel=METADATA_PANEL,
        help="Results from MegaDetector, SpeciesNet or AddaxAI. Their boxes replace the "
        "built-in detector's, and their species become the first guesses.",
    ),
]
Threshold = Annotated[
    float | None,
    typer.Option(
        metavar="P",
        rich_help_panel=METADATA_PANEL,
        help="The minimum confidence of a box. By default the detector's own.",
    ),
]
Cameras = Annotated[
    str | None,
    typer.Option(
        metavar="PATTERN",
        rich_help_panel=METADATA_PANEL,
        help="Where a photo's path names its camera, as in '*/{camera}'. 'auto' infers the "
        "cameras again.",
    ),
]
Device = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        rich_help_panel=EMBEDDING_PANEL,
        help="Where to embed: cpu, cuda, cuda:N or mps. By default a GPU, if it works.",
    ),
]
Review = Annotated[
    bool, typer.Option("--review", help="Open the review page, to label while embedding goes on.")
]
Scheduler = Annotated[
    str | None,
    typer.Option(
        metavar="ADDRESS",
        rich_help_panel=EMBEDDING_PANEL,
        help="Embed on the Dask cluster at this address.",
    ),
]

_TIME_SOURCE_DESCRIPTIONS = {
    "info bar": "from the info bar",
    "file name": "from the file's name",
    "clip header": "from the clip's header",
}


def init(
    context: typer.Context,
    photos: Annotated[Path, typer.Argument(help="The folder that holds all the photos.")],
    cameras: Cameras = None,
    metadata: Metadata = None,
    detections: Detections = None,
    detection_threshold: Threshold = None,
    model: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Start from a model that `model save` wrote, which gives every photo a guess at "
            "once.",
        ),
    ] = None,
    backbone: Annotated[
        str | None,
        typer.Option(
            metavar="NAME|FILE",
            rich_help_panel=EMBEDDING_PANEL,
            help="Any timm network, or a file of weights for offline use. On an existing project, "
            "a change embeds again and keeps all labels.",
        ),
    ] = None,
    speed: Annotated[
        Speed | None,
        typer.Option(
            rich_help_panel=EMBEDDING_PANEL,
            help="Trade embedding time for accuracy. By default balanced. On an existing project, "
            "a change embeds again as needed and keeps all labels.",
        ),
    ] = None,
    holdout_by: Annotated[
        HoldoutUnit | None,
        typer.Option(
            help="What is held out whole. By default burst; choose camera to measure how the "
            "model does at new sites. It cannot be changed later."
        ),
    ] = None,
    seed: Annotated[
        int | None,
        typer.Option(
            min=0,
            max=2**32 - 1,
            help="Fixes the holdout and every pick. By default 0. It cannot be changed later.",
        ),
    ] = None,
    review: Review = False,
    device: Device = None,
    scheduler: Scheduler = None,
) -> None:
    """Scan a folder into a new project and embed each photo. Run it again to resume."""
    from camtrap_al.services.ingestion.workflow import (
        IngestionOptions,
        ProjectOptions,
        init_project,
    )

    project_options = ProjectOptions(backbone, speed, holdout_by, seed, model)
    options = IngestionOptions(
        metadata, detections, detection_threshold, scheduler, device, cameras
    )
    with _open_callbacks(context, options, review=review) as callbacks:
        _print_ingestion_result(
            context, init_project(context.obj, photos, project_options, options, callbacks)
        )


def add(
    context: typer.Context,
    folder: Annotated[
        Path | None, typer.Argument(help="Take only this folder, inside the photo folder.")
    ] = None,
    cameras: Cameras = None,
    metadata: Metadata = None,
    detections: Detections = None,
    detection_threshold: Threshold = None,
    review: Review = False,
    device: Device = None,
    scheduler: Scheduler = None,
) -> None:
    """Take in new cards, metadata or detections, embedding only what is new.

    Options about cameras, times and detections apply to the old photos too.
    """
    from camtrap_al.services.ingestion import workflow

    options = workflow.IngestionOptions(
        metadata, detections, detection_threshold, scheduler, device, cameras
    )
    with _open_callbacks(context, options, review=review) as callbacks:
        result = workflow.add_media(open_project(context), folder, options, callbacks)
        print_result(f"Found {format_count(len(result.changes.new), 'new photo')}.")
        _print_ingestion_result(context, result)


def relink(
    context: typer.Context,
    folder: Annotated[
        Path | None, typer.Argument(help="Where the photos are now. By default where they were.")
    ] = None,
) -> None:
    """Follow a moved or reorganised drive, without embedding again."""
    from camtrap_al.services.ingestion import workflow

    project = open_project(context)
    result = workflow.relink_media(project, folder or project.media_root)
    print_result(f"The photo folder is {project.media_root}.")
    print_list("Not in the project; `add` takes them in", result.changes.new)
    _print_ingestion_result(context, result)


@contextmanager
def _open_callbacks(
    context: typer.Context, options: IngestionOptions, *, review: bool
) -> Iterator[IngestionCallbacks]:
    """Yield the callbacks that report ingestion progress on the terminal.

    With `review`, leaving the context blocks until the user stops the review server.
    """
    from camtrap_al.services.ingestion.workflow import IngestionCallbacks

    def print_changes(project: Project, changes: MediaChanges) -> None:
        if changes.new or options.cameras or options.metadata:
            _print_survey_summary(context, project)
        if changes.new:
            _print_tag_hint(context, project, changes.new)

    with manage_review_process(context) if review else nullcontext() as start_review:
        yield IngestionCallbacks(print_message, show_progress, print_changes, start_review)


def _print_ingestion_result(context: typer.Context, result: IngestionResult) -> None:
    """Print the changes in `result`, the media summary and the next command."""
    from camtrap_al.services.status import get_status

    changes = result.changes
    for count, template in (
        (result.embedded_count, "Embedded {}."),
        (len(changes.moved), "Followed {} to a new path."),
        (len(changes.retagged), "Kept {} whose file changed but whose picture did not."),
        (len(changes.replaced), "Set aside {} that another had overwritten, with labels kept."),
        (len(changes.generated), "Set aside {} that a program had generated, with labels kept."),
    ):
        if count:
            print_result(template.format(format_count(count, "photo")))
    print_list(f"No longer on the drive ({len(changes.missing):,}; labels kept)", changes.missing)
    print_list(
        f"Kept in an output directory, with no original found ({len(changes.without_original):,})",
        changes.without_original,
    )
    print_list("Skipped", [f"{path}: {reason}" for path, reason in result.scan.skipped])
    project_status = get_status(open_project(context))
    print_media_summary(project_status)
    print_next_command(context, project_status)


def _print_survey_summary(context: typer.Context, project: Project) -> None:
    """Print the inferred cameras, timestamp sources and duplicate directories of `project`."""
    from camtrap_al.services.ingestion.grouping import REJECTED_SEQUENCE_COUNT

    cameras = [
        f"{name}: {format_count(media_count, 'photo')}"
        + (f", {first[:10]} to {last[:10]}" if first and last else "")
        for name, media_count, first, last in project.inventory.list_camera_spans()
    ]
    if not cameras:
        return
    print_list(format_count(len(cameras), "camera"), cameras, "; `camtrap-al clock` lists all")
    print_result(
        f"If these are wrong, run `{format_command(context, 'add --cameras PATTERN')}` at any time."
    )

    sources = sum(
        map(Counter, project.capture_times.count_media_by_source().values()), Counter[str]()
    )
    if descriptions := [
        f"{sources[source]:,} {_TIME_SOURCE_DESCRIPTIONS[source]}"
        for source in _TIME_SOURCE_DESCRIPTIONS
        if sources[source]
    ]:
        print_result(f"Times that are not in the files' tags: {', '.join(descriptions)}.")
    duplicates = [
        f"{format_count(count, 'file')} of {duplicate or 'the top folder'} "
        + ("more than once" if duplicate == first else f"also in {first or 'the top folder'}")
        for (
            duplicate,
            first,
        ), count in project.grouping.count_duplicates_by_directory().most_common()
    ]
    print_list("Copied twice, and counted once", duplicates)
    if invalid_count := project.state[REJECTED_SEQUENCE_COUNT]:
        print_result(
            f"Not taken as they stand: {format_count(invalid_count, 'sequence value')} "
            "that cannot be one burst each, such as positions (1, 2, 3) "
            "or numbers that start again on each card."
        )


def _print_tag_hint(context: typer.Context, project: Project, paths: list[str]) -> None:
    """Print the command that imports keywords, if a sample of `paths` has any."""
    from camtrap_al.formats.tags.reader import count_tagged_media

    tagged_count, sampled_count = count_tagged_media(project.media_root, paths)
    if tagged_count:
        command = format_command(
            context, f"label {quote_argument(project.media_root)} --format tags --dry-run"
        )
        print_result(
            f"Found keywords, as digiKam and Lightroom write them, on {tagged_count:,} of "
            f"{format_count(sampled_count, 'photo')} looked at. To see what labels they give:",
            f"  {command}",
        )
