"""The stored form of a request: one JSON object with the keys of every queue."""

import json

import msgspec

from camtrap_al.domain.policy import PolicyName
from camtrap_al.domain.request import Queue, Request, create_request

_JSON_KEYS = {
    "example_id": "example",
    "external_example": "outside_example",
    "attributes": "tasks",
    "max_rows": "most_rows",
}


class _StoredRequest(msgspec.Struct, rename=_JSON_KEYS):
    """A key that a request's type lacks is written with its default. SQL queries read some keys."""

    size: int = 20
    policy: PolicyName = PolicyName.VIG
    q: float = 1.0
    holdout: int | None = None
    queue: Queue = Queue.LEARN
    species: str | None = None
    example_id: int | None = None
    external_example: str | None = None
    attributes: tuple[str, ...] = ()
    labeller: str | None = None
    in_browser: bool = False
    max_rows: int | None = None
    precision: float | None = None


def encode_request(request: Request) -> str:
    """Return the JSON to store for `request`."""
    stored = _StoredRequest(queue=request.queue, **vars(request))
    # JSON cannot represent infinity, so the order `q` is stored as a string.
    return json.dumps(msgspec.to_builtins(stored) | {"q": str(float(stored.q))})


def decode_request(request_json: str) -> Request:
    """Return the request that this or an earlier release stored as `request_json`."""
    stored = msgspec.json.decode(request_json, type=_StoredRequest, strict=False)
    return create_request(**msgspec.structs.asdict(stored))
