"""A dispatcher with a manual clock and manually run jobs, and a client for its tabs."""

from concurrent.futures import Future
from dataclasses import replace

from camtrap_al.domain.annotation import Scope
from camtrap_al.domain.errors import UserError
from camtrap_al.domain.request import Queue, create_request
from camtrap_al.web.dispatcher import Dispatcher
from camtrap_al.web.permissions import MediaPermissions, User
from camtrap_al.web.schemas import (
    AnnotationPayload,
    ObservationPayload,
    SaveMessage,
    StepMessage,
    SyncMessage,
    TabMessage,
    TabView,
)

ADA = User("ada")


class DispatcherHarness:
    """A dispatcher for `survey`. The harness is also its query runner."""

    def __init__(self, survey, batch_size=8, queue=Queue.LEARN):
        self.project = survey.open_project()
        self.true_species = dict(enumerate(survey.true_labels.values(), 1))
        self.now, self.pending_jobs, self.tabs = 0.0, [], {}
        self.permissions = MediaPermissions()
        default_request = create_request(queue, size=batch_size, labeller=ADA.name, in_browser=True)
        self.dispatcher = Dispatcher(
            self.project,
            self,
            _SynchronousRunner(),
            self.permissions,
            default_request,
            lambda: self.now,
        )

    def submit(self, job, *args):
        """Queue `job(*args)` until `run_pending_jobs`, and return its future."""
        self.pending_jobs.append((Future(), job, args))
        return self.pending_jobs[-1][0]

    def run_pending_jobs(self):
        """Run the queued jobs in this process."""
        while self.pending_jobs:
            future, job, args = self.pending_jobs.pop(0)
            try:
                future.set_result(job(*args))
            except UserError as error:
                future.set_exception(error)

    def open_tab(self, name="a", user=ADA, **view):
        """Return the idle client of `user`'s tab `name`, with the `TabView` fields in `view`."""
        tab = self.tabs.setdefault((user, name), TabClient(self, name, user))
        tab.view = TabView(**view)
        return tab.wait_until_idle()

    def get_species_by_media(self):
        """Return the species of each current label, by media ID."""
        return {
            label.media_id: label.species for label in self.project.labels.list_current_labels()
        }


class _SynchronousRunner:
    def submit(self, job, *args):
        future = Future()
        future.set_result(replace(job(*args), elapsed_seconds=0))
        return future


class TabClient:
    """Sends the messages of one browser tab. Indexing reads its latest state."""

    def __init__(self, harness, name, user):
        self.harness, self.name, self.user = harness, name, user
        self.view, self.state = TabView(), {}

    def __getitem__(self, key):
        return self.state[key]

    @property
    def media_ids(self):
        """The media IDs of the items on the page."""
        return [item["mediaId"] for item in self["items"]]

    def send_message(self, method_name, message):
        """Pass `message` to the dispatcher's `method_name`, store the state, and return `self`."""
        self.state = getattr(self.harness.dispatcher, method_name)(self.user, message)
        self.view = self["view"]
        return self

    def sync_state(self):
        """Send a sync message, and return `self`."""
        return self.send_message("sync_tab", SyncMessage(self.name, self.view))

    def wait_until_idle(self):
        """Sync and run jobs until none is pending, and return `self`."""
        for _ in range(20):
            if not self.sync_state()["isQuerying"] and not self["isComputingStatistics"]:
                return self
            self.harness.run_pending_jobs()
            self.harness.now += 0.01
        raise AssertionError("the tab still has pending jobs after 20 syncs")

    def send_save(self, **fields):
        """Send a `SaveMessage` with `fields` for the current page, and return `self`."""
        return self.send_message(
            "save_annotations", SaveMessage(self.name, self["pageNumber"], **fields)
        )

    def build_annotation(self, media_id, species=None, scope=Scope.PHOTO):
        """Return a payload that labels `media_id` as `species`, by default its true species."""
        return AnnotationPayload(
            media_id, (ObservationPayload(species or self.harness.true_species[media_id]),), scope
        )

    def annotate_item(self, species=None, scope=None, index=0):
        """Annotate the item at `index` with `species` and `scope`, and return its media ID."""
        item = self["items"][index]
        self.send_save(
            annotations=[self.build_annotation(item["mediaId"], species, scope or item["scope"])]
        )
        return item["mediaId"]

    def annotate_page(self):
        """Annotate all items with their true species, complete the page, and return their IDs."""
        annotations = [
            self.build_annotation(item["mediaId"], scope=item["scope"]) for item in self["items"]
        ]
        self.send_save(annotations=annotations, completes_page=True)
        return [annotation.media_id for annotation in annotations]

    def skip_page(self):
        """Skip the page, and return the media ID of its first item."""
        media_id = self.media_ids[0]
        self.send_save(completes_page=True)
        return media_id

    def undo_step(self, action="undo"):
        """Undo the latest step, or redo one if `action` is "redo", and return `self`."""
        return self.send_message(f"{action}_step", StepMessage(self.name, self[f"{action}Step"]))

    def close_tab(self):
        """Notify the dispatcher that the tab has closed."""
        self.harness.dispatcher.close_tab(self.user, TabMessage(self.name))
