"""The schemas of the page's requests. Anything else is rejected before it reaches the project."""

from enum import StrEnum
from typing import Annotated

from msgspec import Meta, Struct, field

from camtrap_al.domain.annotation import Scope
from camtrap_al.domain.request import Queue
from camtrap_al.statistics.finishing.costs import PAGE_SIZE as GRID_PAGE

MAX_BODY_BYTES = 256 * 1024

Id = Annotated[int, Meta(ge=1, lt=2**53)]
Fraction = Annotated[float, Meta(ge=0, le=1)]
TileCount = Annotated[int, Meta(ge=1, le=GRID_PAGE)]
Side = Annotated[int, Meta(ge=16, le=2048)]


class Layout(StrEnum):
    """Whether a page displays one item or a grid of tiles."""

    SINGLE = "single"
    GRID = "grid"


class TabView(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """The content that a tab requests: a queue, or exactly `media_ids`."""

    queue: Queue | None = None  # by default, the queue that `review` was started with
    layout: Layout | None = None  # by default, chosen from the tasks
    species: str | None = None
    example_id: Id | None = None
    media_ids: Annotated[tuple[Id, ...], Meta(max_length=GRID_PAGE)] | None = None
    search_id: int = 0  # a new value reloads the same `media_ids` as a new page


class TabMessage(Struct, forbid_unknown_fields=True):
    """A request from one browser tab."""

    tab_id: Annotated[str, Meta(min_length=1, max_length=64)]


class SyncMessage(TabMessage):
    """A periodic request for the tab's state, which is also its heartbeat."""

    view: TabView = TabView()
    tile_count: TileCount = GRID_PAGE  # the capacity of its window


class ObservationPayload(Struct, forbid_unknown_fields=True):
    """An observation as the page submits it."""

    species: str
    count: int | None = None
    attributes: dict[str, str] = {}
    cleared: tuple[str, ...] = ()  # the attributes, or `count`, that the user has blanked
    inherits: bool = False  # keep the groups and details of the species that this one replaces


class AnnotationPayload(Struct, forbid_unknown_fields=True):
    """The observations for one media file or its burst."""

    media_id: Id = field(name="photo")
    observations: Annotated[tuple[ObservationPayload, ...], Meta(max_length=50)]
    scope: Scope = Scope.PHOTO


class SaveMessage(TabMessage):
    """One step on one page, which is undone as a unit.

    Browsers store unacknowledged messages in localStorage, so the JSON names must not change.
    """

    page_number: int = field(name="page")
    annotations: Annotated[list[AnnotationPayload], Meta(max_length=GRID_PAGE)] = field(
        default_factory=list, name="answers"
    )
    skipped_ids: list[Id] = field(default_factory=list, name="skipped")
    completes_page: bool = field(default=False, name="turn")  # skips all unannotated entries
    new_species: list[str] = []
    seconds: Annotated[float, Meta(ge=0)] = 0  # for which the page was displayed
    request_id: Annotated[str, Meta(max_length=64)] = ""  # a repeated id is not recorded again
    snapshot: str = ""  # the state's `pageSnapshot`, which restores the page after a restart


class StepMessage(TabMessage):
    """A request to undo or redo the tab's latest step."""

    step_number: int  # makes the request idempotent


class ReviseMessage(TabMessage):
    """A request to undo or redo one of the recent edits."""

    edit_id: Id
    undone: bool


class TicketMessage(Struct):
    """A request to exchange a ticket for the owner's token."""

    ticket: str


class CropQuery(Struct, forbid_unknown_fields=True):
    """A region in fractions of an image, scaled to about `side` pixels on its shorter side."""

    side: Side = 720
    left: Fraction = 0
    top: Fraction = 0
    width: Annotated[float, Meta(ge=0.001, le=1)] = 1
    height: Annotated[float, Meta(ge=0.001, le=1)] = 1


class ExcerptQuery(Struct, forbid_unknown_fields=True):
    """The frames of a clip from second `start`, with about `side` pixels on their longer side."""

    start: Annotated[float, Meta(ge=0, le=86_400)] = 0
    side: Side = 720
