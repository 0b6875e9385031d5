"""Assign tasks to browser tabs, and apply their saves, undos and redos."""

import time
from collections.abc import Callable
from itertools import count

from camtrap_al.domain.errors import UserError
from camtrap_al.domain.request import Request
from camtrap_al.services import history
from camtrap_al.storage.project import Project
from camtrap_al.web import messages
from camtrap_al.web.annotations import EDIT_SOURCE, StalePageError
from camtrap_al.web.backlog import Backlog, QueueEntry
from camtrap_al.web.browsing import build_browse_entries
from camtrap_al.web.jobs import JobRunner
from camtrap_al.web.pages import (
    Page,
    Step,
    Tab,
    get_bursts_by_media,
    get_default_layout,
    select_page_entries,
)
from camtrap_al.web.permissions import MediaPermissions, MediaWithheldError, User
from camtrap_al.web.queues import BacklogRegistry
from camtrap_al.web.schemas import (
    GRID_PAGE,
    Layout,
    ReviseMessage,
    SaveMessage,
    StepMessage,
    SyncMessage,
    TabMessage,
    TabView,
)
from camtrap_al.web.state import StateBuilder, TabState
from camtrap_al.web.statistics import StatisticsQuery
from camtrap_al.web.submission import PageSigner, get_receipt, record_submission

# A hidden tab may sync only once a minute. A closing tab notifies the server, but may be reloading.
TAB_TIMEOUT_SECONDS = 150
RELOAD_TIMEOUT_SECONDS = 15
MAX_TABS_PER_USER = 20


class Dispatcher:
    """The state of all tabs. Only the thread that opened `project` may call it."""

    def __init__(
        self,
        project: Project,
        query_runner: JobRunner,
        statistics_runner: JobRunner,
        permissions: MediaPermissions,
        default_request: Request,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._project, self._permissions, self._clock = project, permissions, clock
        self._backlogs = BacklogRegistry(project, query_runner, permissions, default_request, clock)
        self._state_builder = StateBuilder(
            project, statistics_runner, permissions, default_request.queue, clock
        )
        self._signer = PageSigner(project)
        self.annotation_count = 0  # since the server started
        self._tabs: dict[tuple[str, str], Tab] = {}
        # Seeded from the time, so that no page of an earlier run has the same number.
        self._sequence_numbers = count(time.time_ns() // 1000)

    def sync_tab(self, user: User, message: SyncMessage) -> TabState:
        """Set the view and tile count of `user`'s tab from `message`, and return its state."""
        tab = self._get_or_create_tab(user, message)
        if error := self._backlogs.find_view_error(user, message.view):
            raise error
        tab.tile_count = message.tile_count
        self._set_view(tab, message.view)
        return self._build_response(tab)

    def save_annotations(self, user: User, message: SaveMessage) -> TabState:
        """Commit the annotations in `message` for `user`, then return the tab's state."""
        tab = self._get_or_create_tab(user, message)
        self._save_once(tab, message)
        return self._build_response(tab)

    def save_without_state(self, user: User, message: SaveMessage) -> TabState:
        """Save `message` for `user`, whose token has expired, and return only the notice."""
        tab = self._get_or_create_tab(user, message)
        tab.expires_at = max(tab.expires_at, self._clock() + RELOAD_TIMEOUT_SECONDS)
        self._save_once(tab, message)
        return {"notice": tab.pop_notice()}

    def _save_once(self, tab: Tab, message: SaveMessage) -> None:
        """Apply `message`, unless it is a retry, which gets the result of the first attempt."""
        if tab.last_rejection and tab.last_rejection[0] == message.request_id:
            raise tab.last_rejection[1]  # otherwise the retry would overwrite the conflicting label
        if (notice := get_receipt(self._project, tab.user, message.request_id)) is not None:
            tab.notice = notice
            return
        try:
            if not (tab.page and tab.page.has_number(message.page_number)):
                if message == tab.last_save:
                    return
                self._restore_page(tab, message)
            self._apply_save(tab, message)
        except UserError as error:
            tab.last_rejection = (message.request_id, error) if message.request_id else None
            raise

    def _restore_page(self, tab: Tab, message: SaveMessage) -> None:
        """Reopen the page of `message`, which `tab` lost to a restart or a timeout."""
        page = self._signer.restore_page(tab.user, message.snapshot)
        was_completed = any(
            step.completes_page and step.page.has_number(message.page_number)
            for step in tab.undo_stack
        )
        if (
            not page
            or not page.has_number(message.page_number)
            or was_completed
            or not message.annotations
        ):
            raise StalePageError
        self._set_view(tab, page.view)
        tab.reopen_page(page)
        self._permissions.grant_access(tab.user, page.seen_event_ids)

    def _apply_save(self, tab: Tab, message: SaveMessage) -> None:
        page = tab.page
        assert page
        result, tab.notice = record_submission(
            self._project, self._permissions, tab.user, page, message
        )
        open_ids = frozenset(entry.media_id for entry in page.entries) - page.annotated_ids
        annotated_ids = open_ids & {annotation.media_id for annotation in result.annotations}
        completes_page = message.completes_page or (
            page.layout == Layout.SINGLE and bool(annotated_ids)
        )
        skipped_ids = (
            (open_ids if completes_page else open_ids & {*message.skipped_ids})
            - annotated_ids
            - page.skipped_ids
        )
        description = messages.describe_step(result.annotations, result.summary, len(skipped_ids))
        step = Step(
            next(self._sequence_numbers),
            page,
            result.summary.edit,
            description,
            annotated_ids,
            skipped_ids,
            completes_page,
        )
        tab.apply_step(step)
        tab.last_save = message
        self.annotation_count += len(annotated_ids)
        if step.edit_id or skipped_ids:
            tab.undo_stack.append(step)
            tab.redo_stack.clear()
            tab.status_message = (
                messages.describe_save(description, result.summary)
                if step.edit_id
                else "Skipped for now"
            )

    def undo_step(self, user: User, message: StepMessage) -> TabState:
        """Undo the tab's last step if `message` names it, and return the tab's state."""
        tab = self._get_or_create_tab(user, message)
        tab.require_step(message.step_number)
        if tab.undo_stack and (step := tab.undo_stack[-1]).number == message.step_number:
            self._restore_step(tab, step, undone=True)
            step.page.annotated_ids -= step.annotated_ids
            step.page.skipped_ids -= step.skipped_ids
            tab.redo_stack.append(tab.undo_stack.pop())
            tab.status_message = f"Undid {step.description}"
        return self._build_response(tab)

    def redo_step(self, user: User, message: StepMessage) -> TabState:
        """Redo the tab's last undone step if `message` names it, and return the tab's state."""
        tab = self._get_or_create_tab(user, message)
        tab.require_step(message.step_number)
        if tab.redo_stack and (step := tab.redo_stack[-1]).number == message.step_number:
            try:
                self._restore_step(tab, step, undone=False)
            except UserError:
                tab.redo_stack.pop()  # a rejected step must not block the others
                raise
            tab.apply_step(step)
            tab.undo_stack.append(tab.redo_stack.pop())
            tab.status_message = f"Redid {step.description}"
        return self._build_response(tab)

    def revise_edit(self, user: User, message: ReviseMessage) -> TabState:
        """Undo or redo the edit that `message` names, and return the tab's state."""
        tab = self._get_or_create_tab(user, message)
        if any(
            edit.source != EDIT_SOURCE for edit in self._project.labels.list_edits(message.edit_id)
        ):
            raise UserError("Only answers that were given in the page can be undone here.")
        edit_id = self._set_undone(user, message.edit_id, message.undone)
        for step in (*tab.undo_stack, *tab.redo_stack):
            step.edit_id = edit_id if step.edit_id == message.edit_id else step.edit_id
        if tab.page:
            tab.page.refresh_seen_events(self._project, tab.page.seen_event_ids)
            if message.undone:
                tab.page.annotated_ids -= {
                    label.media_id
                    for label in self._project.labels.list_labels_by_edit(message.edit_id)
                }
        tab.status_message = f"{'Undid' if message.undone else 'Redid'} an earlier answer"
        return self._build_response(tab)

    def requeue_skipped_entries(self, user: User, message: TabMessage) -> TabState:
        """Move the tab's skipped entries to the front of its queue, and return its state."""
        tab = self._get_or_create_tab(user, message)
        tab.release_page()
        if tab.backlog:
            tab.backlog.requeue_skipped_entries()
        return self._build_response(tab)

    def close_tab(self, user: User, message: TabMessage) -> TabState:
        """Make the tab expire after `RELOAD_TIMEOUT_SECONDS`, and return an empty state."""
        if tab := self._tabs.get((user.name, message.tab_id)):
            tab.expires_at = self._clock() + RELOAD_TIMEOUT_SECONDS
        return {}

    def _restore_step(self, tab: Tab, step: Step, *, undone: bool) -> None:
        if step.edit_id:
            step.edit_id = self._set_undone(tab.user, step.edit_id, undone)
        self._set_view(tab, step.page.view)
        tab.reopen_page(step.page)
        step.page.refresh_seen_events(self._project, step.page.seen_event_ids)
        tab.last_save = None

    def _set_undone(self, user: User, edit_id: int, undone: bool) -> int:
        """Undo or redo edit `edit_id`, and return its ID, which is new after a redo."""
        if any(edit.is_undone == undone for edit in self._project.labels.list_edits(edit_id)):
            return edit_id
        apply_change = history.undo_edit if undone else history.redo_edit
        with self._project.write_transaction():
            media_ids = [
                label.media_id for label in self._project.labels.list_labels_by_edit(edit_id)
            ]
            if undone:  # a volunteer's undo of a person label must not release the media
                self._permissions.pin_withheld_ids(self._project, user, media_ids)
            elif self._permissions.find_withheld_ids(self._project, user, media_ids):
                raise MediaWithheldError
            return apply_change(self._project, user.name, edit_id, only_own=not user.is_trusted).id

    def _get_or_create_tab(self, user: User, message: TabMessage) -> Tab:
        if (user.name, message.tab_id) not in self._tabs:
            user_keys = [key for key in self._tabs if key[0] == user.name]
            if len(user_keys) >= MAX_TABS_PER_USER:
                self._tabs.pop(
                    min(user_keys, key=lambda key: self._tabs[key].expires_at)
                ).release_page()
        tab = self._tabs.setdefault((user.name, message.tab_id), Tab(user))
        tab.user = user
        return tab

    def _set_view(self, tab: Tab, view: TabView) -> None:
        backlog = self._backlogs.get_backlog(tab.user, view) if view.media_ids is None else None
        if view != tab.view or backlog is not tab.backlog:
            tab.release_page()
        tab.view, tab.backlog = view, backlog

    def _build_response(self, tab: Tab) -> TabState:
        tab.expires_at = self._clock() + TAB_TIMEOUT_SECONDS
        self._remove_withheld_media(tab)
        self._set_view(tab, tab.view)  # its backlog may have been evicted
        active_users = self._release_expired_tabs()
        upcoming_entries = self._serve_queue(tab, tab.backlog) if tab.backlog else []
        if not tab.backlog:
            self._serve_media(tab)
        self._permissions.grant_access(
            tab.user, (entry.media_id for entry in upcoming_entries[: tab.tile_count])
        )
        statistics_query = StatisticsQuery(
            labeller=tab.user.name if len(active_users) == 1 else None,
            target_species=self._backlogs.target_species,
            has_volunteers=not all(user.is_trusted for user in active_users),
        )
        return self._state_builder.build_state(tab, upcoming_entries, statistics_query) | {
            "pageSnapshot": tab.page and self._signer.create_snapshot(tab.user, tab.page),
            "notice": tab.pop_notice(),
        }

    def _remove_withheld_media(self, tab: Tab) -> None:
        """Remove from `tab` the entries and the view that its user may no longer see."""
        if page := tab.page:
            media_ids = (entry.media_id for entry in page.entries)
            if withheld_ids := self._permissions.find_withheld_ids(
                self._project, tab.user, media_ids
            ):
                page.remove_media(withheld_ids, next(self._sequence_numbers))
                tab.notice = tab.notice or messages.MEDIA_WITHHELD
            tab.page = page if page.entries else None
        if self._backlogs.find_view_error(tab.user, tab.view):
            self._set_view(tab, TabView())

    def _release_expired_tabs(self) -> set[User]:
        """Release the pages and backlogs of expired tabs, and return the users of the others."""
        open_tabs = []
        for tab in self._tabs.values():
            if tab.expires_at < self._clock():
                tab.release_page()
            else:
                open_tabs.append(tab)
        self._backlogs.retain_backlogs([tab.backlog for tab in open_tabs])
        return {tab.user for tab in open_tabs}

    def _serve_queue(self, tab: Tab, backlog: Backlog) -> list[QueueEntry]:
        """Fill the tab's page if it is empty, and return the entries that will follow it."""
        backlog.refresh_entries()
        if tab.page:
            backlog.remove_entries(tab.page.entries)
        displayed_entries = [
            entry
            for other_tab in self._tabs.values()
            if other_tab is not tab and other_tab.page and other_tab.backlog
            for entry in other_tab.page.entries
        ]
        displayed_burst_ids = {entry.burst_id for entry in displayed_entries}
        available_entries = [
            entry
            for entry in backlog.entries
            if entry.task.second_opinion or entry.burst_id not in displayed_burst_ids
        ]
        queue = backlog.request.queue
        if not tab.page:
            layout = tab.view.layout or get_default_layout(queue, available_entries)
            entries = select_page_entries(queue, layout, available_entries, tab.tile_count)
            self._open_page(tab, layout, entries)
            backlog.remove_entries(entries)
            available_entries = [entry for entry in available_entries if entry not in entries]
        displayed_entries += tab.page.entries if tab.page else []
        is_grid = (tab.view.layout or get_default_layout(queue, available_entries)) == Layout.GRID
        backlog.prefetch_batch(
            GRID_PAGE if is_grid else 1, {entry.media_id for entry in displayed_entries}
        )
        return available_entries

    def _serve_media(self, tab: Tab) -> None:
        entries = build_browse_entries(self._project, tab.view.media_ids or ())
        if not tab.page:
            self._open_page(tab, Layout.GRID, entries)
            return
        # Predictions may arrive late. Updating them is safe: browsing has no bulk confirmation.
        updated_entries = {
            entry.media_id: entry for entry in entries if entry.label_event_id is None
        }
        tab.page.entries = [
            updated_entries.get(entry.media_id, entry) if entry.label_event_id is None else entry
            for entry in tab.page.entries
        ]

    def _open_page(self, tab: Tab, layout: Layout, entries: list[QueueEntry]) -> None:
        if entries:
            tab.page = Page(next(self._sequence_numbers), tab.view, layout, entries)
            bursts = get_bursts_by_media(
                self._project, (entry.media_id for entry in entries)
            ).values()
            tab.page.refresh_seen_events(
                self._project, (frame.id for burst in bursts for frame in burst)
            )
            self._permissions.grant_access(tab.user, tab.page.seen_event_ids)
