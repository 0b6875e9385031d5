"""Ecological results equal those of the R packages camtrapR and overlap."""

import json
from pathlib import Path

import pytest

from tests.ecology.random_surveys import compare_with_r

# Written by benchmarks/against_r.py.
R_RESULTS = json.loads(Path(__file__).with_name("results_in_r.json").read_text())


@pytest.mark.parametrize("seed", range(len(R_RESULTS)))
def test_results_equal_camtrapr_and_overlap_results(tmp_path, seed):
    differences = compare_with_r(tmp_path, seed, R_RESULTS[seed])
    assert len(differences) == 8
    assert {
        name: difference
        for name, (value_count, difference) in differences.items()
        if difference > 0.001 or not value_count
    } == {}
