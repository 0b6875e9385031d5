"""Build the JSON state from which a tab renders. `types.d.ts` declares its keys."""

import hashlib
from collections.abc import Callable, Sequence
from typing import Any

from camtrap_al.domain.request import Queue
from camtrap_al.services.annotation.species import RenameMap
from camtrap_al.services.querying.progress import Progress
from camtrap_al.storage.project import Project
from camtrap_al.web import messages
from camtrap_al.web.backlog import QueueEntry
from camtrap_al.web.items import NameResolver, build_items, serialise_dispute, serialise_frame
from camtrap_al.web.jobs import JobRunner
from camtrap_al.web.pages import Tab, get_default_layout, select_page_entries
from camtrap_al.web.permissions import MediaPermissions
from camtrap_al.web.queues import list_queues
from camtrap_al.web.schemas import Layout
from camtrap_al.web.statistics import ProjectStatistics, StatisticsCache, StatisticsQuery

SINGLE_PREFETCH_COUNT = 3
ENUMERATED_ATTRIBUTES = ("sex", "life_stage")

TabState = dict[str, Any]


class StateBuilder:
    """Builds tab states from the project and its cached statistics."""

    def __init__(
        self,
        project: Project,
        statistics_runner: JobRunner,
        permissions: MediaPermissions,
        default_queue: Queue,
        clock: Callable[[], float],
    ) -> None:
        self._project, self._default_queue = project, default_queue
        self._statistics_cache = StatisticsCache(project, statistics_runner, permissions, clock)
        self._statistics_cache.get_latest_statistics(StatisticsQuery())
        self._seen_names: set[str] = set()
        self._predicted_names: set[str] = set()
        # Scopes the browser's stored number keys and logins to this project.
        self._project_key = hashlib.sha256(bytes(project.directory.resolve())).hexdigest()[:16]

    def build_state(
        self, tab: Tab, upcoming_entries: Sequence[QueueEntry], statistics_query: StatisticsQuery
    ) -> TabState:
        """Return the state of `tab`, with `upcoming_entries` for it to prefetch.

        `statistics_query` specifies the project statistics that the open tabs need.
        """
        statistics = self._statistics_cache.get_latest_statistics(statistics_query)
        with self._project.read_transaction():
            names = self._project.labels.get_species_names()
            resolve_name = self._create_name_resolver(names)
            page_state = self._build_page_state(tab, upcoming_entries, resolve_name, statistics)
            # An imported model may predict species that have no label in this project.
            self._predicted_names.update(
                name for item in page_state["items"] for name in item["predictedSpecies"]
            )
            predicted_names = set(filter(None, map(resolve_name, self._predicted_names)))
            error_message = tab.backlog and tab.backlog.error_message
            if statistics.has_only_people_classes and tab.user.is_trusted:
                page_state["instruction"] = (
                    f"{messages.ONLY_PEOPLE_CLASSES} {page_state['instruction']}".strip()
                )
            elif statistics.has_only_people_classes:
                error_message = error_message or messages.ONLY_PEOPLE_CLASSES
            return {
                **page_state,
                **self._build_project_state(statistics, names | predicted_names),
                "view": tab.view,
                "targetSpecies": tab.view.species and resolve_name(tab.view.species),
                "isQuerying": bool(tab.backlog and tab.backlog.is_querying),
                "errorMessage": error_message,
                "skippedCount": len(tab.backlog.skipped) if tab.backlog else 0,
                "statusMessage": tab.status_message,
                "undoStep": tab.undo_stack[-1].number if tab.undo_stack else None,
                "redoStep": tab.redo_stack[-1].number if tab.redo_stack else None,
                "labeller": tab.user.name,
                "queues": [
                    queue
                    for queue in list_queues(tab.user)
                    if queue != Queue.DISAGREEMENTS or statistics.has_other_model
                ],
                "isTrusted": tab.user.is_trusted,
            }

    def _create_name_resolver(self, names: set[str]) -> NameResolver:
        renames = RenameMap.from_project(self._project)
        self._seen_names |= names
        removed_names = self._seen_names - names
        return lambda name: (
            None if (current_name := renames.resolve_name(name)) in removed_names else current_name
        )

    def _build_page_state(
        self,
        tab: Tab,
        upcoming_entries: Sequence[QueueEntry],
        resolve_name: NameResolver,
        statistics: ProjectStatistics,
    ) -> TabState:
        page, queue = tab.page, tab.view.queue or self._default_queue
        entries = page.entries if page else []
        items = build_items(self._project, entries, resolve_name, with_bursts=True)
        for item in items:
            assert page
            item["isAnnotated"] |= item["mediaId"] in page.annotated_ids
            if not tab.backlog:  # browsing displays any frame, with burst scope only if accepted
                item["isAccepted"], item["isKeyFrame"] = item["isKeyFrame"], False
            item["isSkipped"] = item["mediaId"] in page.skipped_ids
            if queue == Queue.DISPUTES and tab.backlog:
                item["dispute"] = serialise_dispute(self._project, item["mediaId"])
        default_layout = get_default_layout(queue, entries) if tab.backlog else Layout.GRID
        layout = page.layout if page else tab.view.layout or default_layout
        upcoming_entries = (
            upcoming_entries[:SINGLE_PREFETCH_COUNT]
            if layout == Layout.SINGLE
            else select_page_entries(queue, layout, upcoming_entries, tab.tile_count)
        )
        example_by_id = self._project.media.get_media_by_ids(
            [tab.view.example_id] if tab.view.example_id else []
        )
        predicted_species = list({name for item in items for name in item["predictedSpecies"][:1]})
        first_task = entries[0].task if entries else None
        instruction = (
            messages.format_instruction(queue, first_task, predicted_species) if tab.backlog else ""
        )
        return {
            "pageNumber": page and page.number,
            "layout": layout,
            "defaultLayout": default_layout,
            "items": items,
            "upcomingItems": build_items(
                self._project, upcoming_entries, resolve_name, with_bursts=False
            ),
            "instruction": statistics.search_summaries.get(tab.view.species or "", instruction),
            "exampleFrame": next(map(serialise_frame, example_by_id.values()), None),
        }

    def _build_project_state(self, statistics: ProjectStatistics, names: set[str]) -> TabState:
        counts = {name: statistics.species_counts.get(name, 0) for name in sorted(names)}
        return {
            "isComputingStatistics": not self._statistics_cache.is_current,
            "speciesCounts": sorted(counts.items(), key=lambda pair: -pair[1]),
            "disputeCount": statistics.progress and statistics.progress.disputes,
            "labelledCount": statistics.labelled_count,
            "embeddedCount": statistics.embedded_count,
            "mediaCount": statistics.embedded_count + statistics.pending_count,
            "progress": statistics.progress and _serialise_progress(statistics.progress),
            "attributeFields": [
                {"name": name, "values": values, "isEnumerated": name in ENUMERATED_ATTRIBUTES}
                for name, values in statistics.attributes.items()
            ],
            "projectName": self._project.media_root.name,
            "projectKey": self._project_key,
        }


def _serialise_progress(progress: Progress) -> dict[str, float]:
    return {
        "isFinished": progress.finished,
        "minutesLeft": progress.minutes_left,
        "burstCount": progress.bursts,
        "resolvedCount": progress.bursts - progress.bursts_left,
    }
