"""The parameters of a batch request, with one request type for each queue."""

import math
from dataclasses import dataclass, fields, replace
from enum import StrEnum
from typing import Any, ClassVar

from camtrap_al.domain.annotation import Scope
from camtrap_al.domain.errors import UserError
from camtrap_al.domain.policy import PolicyName

MAX_BATCH_SIZE = 1000
MAX_HOLDOUT_SIZE = 100_000


class Queue(StrEnum):
    """The strategy that selects the tasks of a batch."""

    FINISH = "finish"  # the next step of the planner
    LEARN = "learn"  # the most informative photos
    FIND = "find"  # more of one species
    LIKE = "like"  # photos similar to an example
    DOUBTS = "doubts"  # human labels that are probably incorrect
    DISPUTES = "disputes"  # labels on which labellers disagree
    PEOPLE = "people"  # bursts that may contain a person or a vehicle
    DISAGREEMENTS = "disagreements"  # between another model and the one trained here
    REMAINING = "remaining"  # neither labelled nor accepted
    CHECKS = "checks"  # audit samples that are requested and still unlabelled
    STREAM = "stream"  # added photos above the current score threshold


@dataclass(frozen=True, kw_only=True)
class Request:
    """The parameters that every queue has. Instantiate the subclass of a queue."""

    queue: ClassVar[Queue]
    scope: ClassVar[Scope] = Scope.PHOTO  # of the annotations that the tasks require
    is_relabelling: ClassVar[bool] = False  # the queue selects photos that already have a label

    size: int = 20
    holdout: int | None = None  # held-out rows to append; None is the default of the queue
    labeller: str | None = None  # the recipient; None is the project's owner
    in_browser: bool = False

    def __post_init__(self) -> None:
        if not 0 <= self.size <= MAX_BATCH_SIZE:
            raise UserError(f"--batch must be from 0 to {MAX_BATCH_SIZE}.")
        if self.holdout is not None and not 0 <= self.holdout <= MAX_HOLDOUT_SIZE:
            raise UserError(f"--holdout must be from 0 to {MAX_HOLDOUT_SIZE:,}.")
        if not self.size and not self.holdout:
            raise UserError("--batch 0 asks for nothing. Give a larger batch, or --holdout N.")

    @property
    def is_reproducible(self) -> bool:
        """Whether the tasks depend only on the project, so that an open batch can be reused."""
        return True

    def is_continuation_of(self, previous: Request) -> bool:
        """Return whether `previous` differs at most in `size`, `holdout` and `labeller`."""
        return self == replace(
            previous, size=self.size, holdout=self.holdout, labeller=self.labeller
        )


@dataclass(frozen=True, kw_only=True)
class PolicyRequest(Request):
    """The parameters of the queues that select training photos with a query policy."""

    policy: PolicyName = PolicyName.VIG
    q: float = 1.0  # the order of the Vendi entropy
    attributes: tuple[str, ...] = ()  # to learn in addition to the species

    def __post_init__(self) -> None:
        super().__post_init__()
        require_policy_options(self.queue, self.policy, self.q, self.attributes)


@dataclass(frozen=True, kw_only=True)
class LearnRequest(PolicyRequest):
    """A request for the most informative photos."""

    queue = Queue.LEARN


@dataclass(frozen=True, kw_only=True)
class FinishRequest(PolicyRequest):
    """A request for the planner's next step, which may have more than `size` tasks."""

    queue = Queue.FINISH
    scope = Scope.BURST

    max_rows: int | None = None  # limits the number of tasks
    precision: float | None = None  # replaces the stored precision of accepted labels


@dataclass(frozen=True, kw_only=True)
class FindRequest(Request):
    """A request for more photos of `species`."""

    queue = Queue.FIND

    species: str


@dataclass(frozen=True, kw_only=True)
class LikeRequest(Request):
    """A request for photos similar to the photo `example_id` or the file `external_example`."""

    queue = Queue.LIKE

    example_id: int | None = None
    external_example: str | None = None  # the path of a file outside the project
    q: float = 1.0

    @property
    def is_reproducible(self) -> bool:
        """False for an external file, which may change at any time."""
        return not self.external_example


@dataclass(frozen=True, kw_only=True)
class StreamRequest(Request):
    """A request for the next added photos whose gain, at order `q`, reaches the threshold."""

    queue = Queue.STREAM

    q: float = 1.0


class DoubtsRequest(Request):
    """A request for human labels that are probably incorrect."""

    queue = Queue.DOUBTS
    is_relabelling = True


class DisputesRequest(Request):
    """A request for labels on which labellers disagree."""

    queue = Queue.DISPUTES
    is_relabelling = True


class PeopleRequest(Request):
    """A request for bursts that may contain a person or a vehicle."""

    queue = Queue.PEOPLE
    scope = Scope.BURST


class DisagreementsRequest(Request):
    """A request for bursts on which an external model and the trained one disagree."""

    queue = Queue.DISAGREEMENTS
    scope = Scope.BURST


class RemainingRequest(Request):
    """A request for photos that are neither labelled nor accepted."""

    queue = Queue.REMAINING


class ChecksRequest(Request):
    """A request for audit samples."""

    queue = Queue.CHECKS


REQUEST_TYPES: dict[Queue, type[Request]] = {
    request_type.queue: request_type
    for request_type in (
        FinishRequest,
        LearnRequest,
        FindRequest,
        LikeRequest,
        DoubtsRequest,
        DisputesRequest,
        PeopleRequest,
        DisagreementsRequest,
        RemainingRequest,
        ChecksRequest,
        StreamRequest,
    )
}


def create_request(queue: Queue, **options: Any) -> Request:
    """Return a request for `queue`, ignoring the `options` that its type has no field for."""
    request_type = REQUEST_TYPES[queue]
    names = {field.name for field in fields(request_type)}
    return request_type(**{name: value for name, value in options.items() if name in names})


def require_policy_options(
    queue: Queue, policy: PolicyName, q: float, attributes: tuple[str, ...]
) -> None:
    """Raise UserError unless `q` and `attributes` are valid for `policy` and `queue`."""
    if math.isnan(q) or q < 0:
        raise UserError("--q must be 0 or more, or inf.")
    if attributes and (policy != PolicyName.VIG or queue not in (Queue.LEARN, Queue.FINISH)):
        raise UserError("--task adds to the gain of `vig`. Leave out --policy and any search.")
    if q == 0 and policy == PolicyName.VIG:
        raise UserError(
            "The gain of `vig` is always zero at q = 0. Use a q above 0, or --policy vig-exact."
        )
