"""Every request type is stored with the JSON keys of the released format."""

import json
import math

import pytest

from camtrap_al.domain.policy import PolicyName
from camtrap_al.domain.request import (
    REQUEST_TYPES,
    DoubtsRequest,
    FindRequest,
    FinishRequest,
    LearnRequest,
    LikeRequest,
    Queue,
    create_request,
)
from camtrap_al.storage.request_json import decode_request, encode_request

RELEASED_DEFAULTS = {
    "size": 20,
    "policy": "vig",
    "q": "1.0",
    "holdout": None,
    "queue": "learn",
    "species": None,
    "example": None,
    "outside_example": None,
    "tasks": [],
    "labeller": None,
    "in_browser": False,
    "most_rows": None,
    "precision": None,
}


@pytest.mark.parametrize(
    ("batch_request", "overrides"),
    [
        (LearnRequest(), {}),
        (LearnRequest(q=math.inf, holdout=3), {"q": "inf", "holdout": 3}),
        (LearnRequest(policy=PolicyName.RANDOM, size=5), {"policy": "random", "size": 5}),
        (
            FinishRequest(attributes=("sex",), max_rows=7, precision=0.9),
            {"queue": "finish", "tasks": ["sex"], "most_rows": 7, "precision": 0.9},
        ),
        (FindRequest(species="fox"), {"queue": "find", "species": "fox"}),
        (LikeRequest(example_id=4), {"queue": "like", "example": 4}),
        (LikeRequest(external_example="a.jpg"), {"queue": "like", "outside_example": "a.jpg"}),
        (
            DoubtsRequest(labeller="Ana", in_browser=True),
            {"queue": "doubts", "labeller": "Ana", "in_browser": True},
        ),
    ],
)
def test_request_matches_released_json(batch_request, overrides):
    expected = json.dumps(RELEASED_DEFAULTS | overrides)

    assert encode_request(batch_request) == expected
    assert decode_request(expected) == batch_request


@pytest.mark.parametrize("queue", Queue)
def test_request_of_each_queue_round_trips(queue):
    request = create_request(queue, size=9, species="fox", q=2)

    decoded = decode_request(encode_request(request))

    assert decoded == request
    assert (type(decoded), decoded.queue) == (REQUEST_TYPES[queue], queue)


def test_decode_defaults_missing_keys_and_ignores_keys_of_other_queues():
    assert decode_request('{"size": 5}') == LearnRequest(size=5)
    assert decode_request('{"queue": "doubts", "q": "2.0"}') == DoubtsRequest()
