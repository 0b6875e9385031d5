"""The Python API and its documented examples."""

import re
from pathlib import Path

import numpy as np
import pytest

import camtrap_al
from tests.simulation.clusters import make_clusters

API_REFERENCE = (Path(__file__).parent.parent / "docs/reference/api.md").read_text(encoding="utf-8")
DATASET = make_clusters(burst_count=20)
FEATURES = DATASET.embeddings.frame_embeddings
UNLABELLED = [None] * 60


@pytest.mark.parametrize("example_index", [0, 1])
def test_documented_examples_run(example_index):
    examples = re.findall(r"```python\n(.*?)```", API_REFERENCE, re.DOTALL)
    assert len(examples) == 2
    exec(examples[example_index], {})


def test_suggest_skips_labelled_rows_and_predict_omits_unknown():
    labels = [*DATASET.labels[:30], *["unknown"] * 10, *[None] * 10, *[""] * 5, *[np.nan] * 5]
    result = camtrap_al.suggest(FEATURES, labels, batch=50, policy="margin")
    assert sorted(result.indices) == list(range(40, 60))
    assert set(camtrap_al.predict(FEATURES, labels).species) == set(DATASET.labels[:30])


def test_suggest_accepts_string_burst_ids():
    bursts = [f"event {burst}" for burst in DATASET.bursts]
    result = camtrap_al.suggest(FEATURES.tolist(), UNLABELLED, bursts=bursts, blocks=(8, 16))
    assert len(set(DATASET.bursts[result.indices])) == 20


@pytest.mark.parametrize("missing_value", [None, np.nan, ""])
def test_predict_treats_missing_burst_ids_as_separate_bursts(missing_value):
    labels = [*DATASET.labels[:30], *UNLABELLED[30:]]
    np.testing.assert_array_equal(
        camtrap_al.predict(FEATURES, labels, bursts=[missing_value] * 60).probabilities,
        camtrap_al.predict(FEATURES, labels).probabilities,
    )


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"features": FEATURES[0]}, "matrix of finite numbers"),
        ({"features": FEATURES * np.nan}, "matrix of finite numbers"),
        ({"labels": UNLABELLED[1:]}, "each of the 60 rows"),
        ({"labels": np.full(60, -1)}, r"labels\[0\] is .*-1"),
        ({"bursts": [1, 2]}, "each of the 60 rows"),
        ({"blocks": (8, 8)}, "add up to 16"),
        ({"blocks": (30, -6)}, "widths of 1 or more"),
        ({"seed": -1}, "seed must not be negative"),
        ({"batch": -1}, "batch is -1"),
        ({"policy": "best"}, "no policy 'best'"),
        ({"q": -1}, "order q"),
    ],
)
def test_suggest_error_names_invalid_argument(overrides, message):
    with pytest.raises(camtrap_al.UserError, match=message):
        camtrap_al.suggest(**{"features": FEATURES, "labels": UNLABELLED} | overrides)


def test_predict_requires_a_label():
    with pytest.raises(camtrap_al.UserError, match="No row has a species"):
        camtrap_al.predict(FEATURES, UNLABELLED)
