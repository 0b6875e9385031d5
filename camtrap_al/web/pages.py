"""The state of one browser tab: its page of entries, and its undo history."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from camtrap_al.domain.errors import UserError
from camtrap_al.domain.request import Queue
from camtrap_al.storage.batches import Purpose
from camtrap_al.storage.media import Media
from camtrap_al.storage.project import Project
from camtrap_al.web.backlog import Backlog, QueueEntry, get_current_event_ids
from camtrap_al.web.permissions import User
from camtrap_al.web.schemas import GRID_PAGE, Layout, SaveMessage, TabView

_GRID_QUEUES = (Queue.FIND, Queue.LIKE, Queue.DOUBTS, Queue.REMAINING)
_RANKED_QUEUES = (Queue.FINISH, Queue.FIND, Queue.LIKE)
# A species with fewer tiles shares a page, since each page has a fixed time cost.
MIN_SINGLE_SPECIES_TILES = 12


@dataclass
class Page:
    """The entries that one tab displays. Other users' labels do not replace them."""

    number: int
    view: TabView
    layout: Layout
    entries: list[QueueEntry]
    # For each frame of its bursts, the label event that was displayed to the user.
    seen_event_ids: dict[int, int | None] = field(default_factory=dict)
    annotated_ids: frozenset[int] = frozenset()
    skipped_ids: frozenset[int] = frozenset()
    previous_numbers: frozenset[int] = frozenset()  # saves in transit may still carry one

    def has_number(self, number: int) -> bool:
        """Return whether a save for page `number` is for this page."""
        return number == self.number or number in self.previous_numbers

    def remove_media(self, media_ids: set[int], new_number: int) -> None:
        """Remove the entries of `media_ids`. `new_number` makes the browser reset its selection."""
        self.entries = [entry for entry in self.entries if entry.media_id not in media_ids]
        self.previous_numbers |= {self.number}
        self.number = new_number

    def refresh_seen_events(self, project: Project, frame_ids: Iterable[int]) -> None:
        """Record the current label events of `frame_ids` as displayed."""
        frame_ids = list(frame_ids)
        event_ids = get_current_event_ids(project, frame_ids)
        self.seen_event_ids |= {frame_id: event_ids.get(frame_id) for frame_id in frame_ids}


def get_bursts_by_media(project: Project, media_ids: Iterable[int]) -> dict[int, list[Media]]:
    """Return, for each of `media_ids`, all frames of its burst in order, including itself."""
    media_rows = project.media.get_media_by_ids(media_ids).values()
    bursts = defaultdict(list)
    for frame in project.media.list_media_by_bursts(
        {media.burst for media in media_rows if media.burst}
    ):
        bursts[frame.burst].append(frame)
    return {
        media.id: bursts[media.burst] if media in bursts[media.burst] else [media]
        for media in media_rows
    }


def get_default_layout(queue: Queue, entries: Sequence[QueueEntry]) -> Layout:
    """Return the layout for `entries` of `queue`, for a tab that specifies none."""
    is_confirmation = entries and entries[0].task.purpose == Purpose.CONFIRM
    return Layout.GRID if queue in _GRID_QUEUES or is_confirmation else Layout.SINGLE


def select_page_entries(
    queue: Queue, layout: Layout, entries: Sequence[QueueEntry], tile_count: int
) -> list[QueueEntry]:
    """Return the leading `entries` that form one page of `layout`, at most `tile_count`."""
    if layout == Layout.SINGLE or not entries:
        return list(entries[:1])
    if queue == Queue.FINISH:
        return _select_species_runs(entries, tile_count)
    page = list(entries[:tile_count])
    if queue in _RANKED_QUEUES:
        return page
    # Grouping by predicted species makes a misclassification easy to see.
    return sorted(
        page, key=lambda entry: (not entry.task.predicted_species, entry.task.predicted_species)
    )


def _select_species_runs(entries: Sequence[QueueEntry], tile_count: int) -> list[QueueEntry]:
    """Return the first run of one species, or as many complete short runs as fit `tile_count`."""
    page: list[QueueEntry] = []
    for species_key, group in groupby(entries, _get_species_key):
        run = list(group)
        if (
            species_key is None
            or len(run) >= MIN_SINGLE_SPECIES_TILES
            or len(page) + len(run) > tile_count
        ):
            return page or run[:tile_count]
        page += run
    return page


def _get_species_key(entry: QueueEntry) -> tuple[str, ...] | None:
    return entry.task.predicted_species[:1] if entry.task.purpose == Purpose.CONFIRM else None


@dataclass
class Step:
    """One save, which is the unit of undo and redo."""

    number: int
    page: Page
    edit_id: int | None  # changes after a redo
    description: str
    annotated_ids: frozenset[int]  # added to `page.annotated_ids` by this step
    skipped_ids: frozenset[int]
    completes_page: bool


@dataclass
class Tab:
    """The server-side state of one browser tab."""

    user: User
    view: TabView = field(default_factory=TabView)
    tile_count: int = GRID_PAGE
    backlog: Backlog | None = None  # None while browsing
    page: Page | None = None
    undo_stack: list[Step] = field(default_factory=list)
    redo_stack: list[Step] = field(default_factory=list)
    last_save: SaveMessage | None = None
    last_rejection: tuple[str, UserError] | None = None  # with the rejected `request_id`
    status_message: str = ""
    notice: str = ""  # for the banner, sent once
    expires_at: float = 0

    def pop_notice(self) -> str:
        """Return `notice`, and clear it."""
        notice, self.notice = self.notice, ""
        return notice

    def require_step(self, number: int) -> None:
        """Raise `UserError` unless this tab took step `number` since the server started."""
        if all(step.number != number for step in (*self.undo_stack, *self.redo_stack)):
            raise UserError("This tab can no longer undo or redo that step. Find it under Recent.")

    def release_page(self) -> None:
        """Close the page, and move its unannotated entries to the front of the backlog."""
        if self.page and self.backlog:
            open_entries = [
                entry
                for entry in self.page.entries
                if entry.media_id not in self.page.annotated_ids
            ]
            self.backlog.requeue_entries(open_entries)
        self.page = None

    def apply_step(self, step: Step) -> None:
        """Apply `step` to its page and the backlog, closing the page if `step` completes it."""
        page = step.page
        page.annotated_ids |= step.annotated_ids
        page.skipped_ids = (page.skipped_ids | step.skipped_ids) - page.annotated_ids
        if self.backlog:
            self.backlog.annotation_count += len(step.annotated_ids)
            if step.completes_page:
                self.backlog.skip_entries(
                    [entry for entry in page.entries if entry.media_id not in page.annotated_ids]
                )
        if step.completes_page:
            self.page = None

    def reopen_page(self, page: Page) -> None:
        """Make `page` the current page, and remove its entries from the backlog."""
        if self.page is not page:
            self.release_page()
            self.page = page
        if self.backlog:
            self.backlog.remove_entries(page.entries)
