"""The queues that each user may open, and the backlog for each user and request."""

from collections.abc import Callable, Collection

from camtrap_al.domain.errors import UserError
from camtrap_al.domain.request import FindRequest, Queue, Request, create_request
from camtrap_al.storage.project import Project
from camtrap_al.web.backlog import Backlog
from camtrap_al.web.jobs import JobRunner
from camtrap_al.web.permissions import MediaPermissions, MediaWithheldError, User
from camtrap_al.web.schemas import GRID_PAGE, TabView

VOLUNTEER_QUEUES = (Queue.FINISH, Queue.LEARN, Queue.REMAINING, Queue.CHECKS)
SEARCH_QUEUES = (Queue.FIND, Queue.LIKE)  # require a species or an example ID


def list_queues(user: User) -> list[Queue]:
    """Return the queues that the page lists for `user`, which exclude the searches."""
    queues = Queue if user.is_trusted else VOLUNTEER_QUEUES
    return [queue for queue in queues if queue not in (*SEARCH_QUEUES, Queue.STREAM)]


class BacklogRegistry:
    """The backlogs in use, by request and user."""

    def __init__(
        self,
        project: Project,
        query_runner: JobRunner,
        permissions: MediaPermissions,
        default_request: Request,
        clock: Callable[[], float],
    ) -> None:
        """Start the first query of `default_request`, so that it runs while the browser starts."""
        self._project, self._query_runner, self._clock = project, query_runner, clock
        self._permissions, self._default_request = permissions, default_request
        self._backlogs: dict[tuple[Request, User], Backlog] = {}
        self._default_backlog = self.get_backlog(User(default_request.labeller or ""), TabView())
        self._default_backlog.prefetch_batch(1, set())

    @property
    def target_species(self) -> frozenset[str]:
        """The species of all active searches."""
        searches = (request for request, _ in self._backlogs if isinstance(request, FindRequest))
        return frozenset(request.species for request in searches if request.species)

    def find_view_error(self, user: User, view: TabView) -> UserError | None:
        """Return the error for `user` opening `view`, or None if it is permitted."""
        if view.queue not in (None, *SEARCH_QUEUES, *list_queues(user)):
            return UserError("That queue is not open to you. Choose another.")
        media_ids = {*(view.media_ids or ()), *([view.example_id] if view.example_id else ())}
        if media_ids - self._permissions.find_visible_ids(self._project, user, media_ids):
            return MediaWithheldError()
        return None

    def get_backlog(self, user: User, view: TabView) -> Backlog:
        """Return the backlog of `user` for `view`, creating it if necessary."""
        queue = view.queue or self._default_request.queue
        is_default_size = queue in (Queue.FINISH, Queue.LEARN)
        options = vars(self._default_request) | {
            "size": self._default_request.size if is_default_size else GRID_PAGE,
            "labeller": user.name,
            "species": view.species or "",
            "example_id": view.example_id,
        }
        request = create_request(queue, **options)
        if (request, user) not in self._backlogs:
            permissions = None if user.is_trusted else self._permissions
            self._backlogs[request, user] = Backlog(
                self._project, self._query_runner, request, self._clock, permissions
            )
        return self._backlogs[request, user]

    def retain_backlogs(self, active_backlogs: Collection[Backlog | None]) -> None:
        """Evict every backlog except `active_backlogs` and the default one."""
        self._backlogs = {
            key: backlog
            for key, backlog in self._backlogs.items()
            if backlog in active_backlogs or backlog is self._default_backlog
        }
