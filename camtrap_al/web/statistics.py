"""Project-wide statistics. Their cost grows with the project, so a worker process computes them."""

import time
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from camtrap_al.services.annotation.species import RenameMap
from camtrap_al.services.ingestion.grouping import TOTALS
from camtrap_al.services.prediction.priors import get_prior_state
from camtrap_al.services.prediction.privacy import PrivacyFilter
from camtrap_al.services.prediction.snapshot import list_training_labels
from camtrap_al.services.querying.progress import Progress, get_progress
from camtrap_al.services.querying.search import SpeciesSearch
from camtrap_al.storage.progress import get_change_token
from camtrap_al.storage.project import Project
from camtrap_al.web.jobs import JobRunner
from camtrap_al.web.messages import get_job_error
from camtrap_al.web.permissions import MediaPermissions

# The maximum fraction of one core that the computation may use.
MAX_DUTY_CYCLE = 0.25


@dataclass(frozen=True)
class ProjectStatistics:
    """The counts and progress that the page displays."""

    species_counts: dict[str, int] = field(default_factory=dict)
    labelled_count: int = 0
    attributes: dict[str, tuple[str, ...]] = field(default_factory=dict)
    embedded_count: int = 0
    pending_count: int = 0
    progress: Progress | None = None
    people_media_ids: frozenset[int] = frozenset()  # computed only while a volunteer is active
    has_only_people_classes: bool = False  # likewise; all media are then withheld
    has_other_model: bool = False  # a saved model, or imported predictions
    search_summaries: dict[str, str] = field(default_factory=dict)  # by target species
    elapsed_seconds: float = 0


@dataclass(frozen=True)
class StatisticsQuery:
    """The parameters of the statistics, which depend on the open tabs."""

    labeller: str | None = None  # whose timings estimate the remaining time; None for all
    target_species: frozenset[str] = frozenset()
    has_volunteers: bool = False


def compute_statistics(project_directory: Path, query: StatisticsQuery) -> ProjectStatistics:
    """Return the statistics for `query` of the project in `project_directory`."""
    start_time = time.monotonic()
    with Project(project_directory) as project, project.read_transaction():
        totals, renames = project.state[TOTALS], RenameMap.from_project(project)
        species_counts = project.labels.count_labels_by_species()
        is_person_or_vehicle = project.labels.get_species_list().is_person_or_vehicle
        people_counts = frozenset(
            pair for pair in species_counts.items() if is_person_or_vehicle(pair[0])
        )
        labels = list_training_labels(project) if query.has_volunteers and people_counts else []
        class_names = frozenset(name for label in labels for name in label.species)
        has_other_model = bool(get_prior_state(project))
        has_only_people = bool(class_names) and all(map(is_person_or_vehicle, class_names))
        people_ids: frozenset[int] = frozenset()
        if query.has_volunteers and people_counts:
            people_ids = _find_people(
                project_directory, (people_counts, class_names, len(labels).bit_length())
            )
        return ProjectStatistics(
            species_counts=dict(species_counts),
            people_media_ids=people_ids,
            has_only_people_classes=has_only_people and not has_other_model,
            labelled_count=project.labels.count_labels_by_role().total(),
            attributes=project.labels.get_attribute_choices(),
            embedded_count=totals.images if totals else 0,
            pending_count=project.inventory.count_pending_media(),
            progress=get_progress(project, query.labeller),
            has_other_model=has_other_model,
            search_summaries={
                name: SpeciesSearch(project, renames.resolve_name(name)).get_progress().message
                for name in query.target_species
            },
            elapsed_seconds=time.monotonic() - start_time,
        )


@lru_cache(maxsize=1)
def _find_people(project_directory: Path, cache_key: Hashable) -> frozenset[int]:
    """Return the media IDs that may show people. This trains a model, so the result is cached.

    `cache_key` changes with the labels of people, the classes, and each doubling of the labels.
    """
    with Project(project_directory) as project:
        return frozenset(PrivacyFilter(project).people_ids)


class StatisticsCache:
    """The latest statistics, recomputed in the background within `MAX_DUTY_CYCLE`."""

    def __init__(
        self,
        project: Project,
        statistics_runner: JobRunner,
        permissions: MediaPermissions,
        clock: Callable[[], float],
    ) -> None:
        self._project, self._statistics_runner, self._clock = project, statistics_runner, clock
        self._permissions = permissions
        self._statistics = ProjectStatistics()
        self._job: Future[ProjectStatistics] | None = None
        self._job_inputs: object = None
        self._next_job_time = 0.0
        self.is_current = False

    def get_latest_statistics(self, query: StatisticsQuery) -> ProjectStatistics:
        """Return the cached statistics. Start a job if the project or `query` has changed."""
        if self._job and self._job.done():
            if not get_job_error(self._job):
                self._statistics = self._job.result()
                self._permissions.people_at_last_label = self._statistics.people_media_ids
            self._next_job_time = self._clock() + self._statistics.elapsed_seconds * (
                1 / MAX_DUTY_CYCLE - 1
            )
            self._job = None
        job_inputs = (get_change_token(self._project.db), query)
        if (
            job_inputs != self._job_inputs
            and not self._job
            and self._clock() >= self._next_job_time
        ):
            self._job_inputs = job_inputs
            self._job = self._statistics_runner.submit(
                compute_statistics, self._project.directory, query
            )
        self.is_current = job_inputs == self._job_inputs and not self._job
        return self._statistics
