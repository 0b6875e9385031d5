"""Random keys, and the selection of the holdout by burst and by camera."""

import numpy as np
from scipy.stats import kstest

from camtrap_al.services.holdout import compute_random_key
from tests.projects import create_synthetic_survey


def test_random_keys_are_uniform_and_independent_across_seeds():
    random_keys = [
        [compute_random_key(b"%d" % index, seed) for index in range(3000)] for seed in (0, 1)
    ]
    assert kstest(random_keys[0], "uniform").pvalue > 0.01
    assert abs(np.corrcoef(random_keys)[0, 1]) < 0.06


def test_holdout_is_20_percent_in_whole_bursts(survey):
    with survey.open_project() as project:
        catalog = project.media.load_catalog()
    assert catalog.held_out.sum() == 60
    assert not np.isin(catalog.bursts[catalog.held_out], catalog.bursts[~catalog.held_out]).any()


def test_holdout_by_camera_selects_whole_cameras(tmp_path):
    survey = create_synthetic_survey(
        tmp_path, camera_count=10, media_per_camera=9, holdout_by="camera"
    )
    held_out, pool = (
        {path[:5] for path in survey.list_paths(held_out=side)} for side in (True, False)
    )
    assert len(held_out) == 2
    assert held_out.isdisjoint(pool)


def test_new_media_extend_holdout_without_removing_training_labels(tmp_path):
    survey = create_synthetic_survey(tmp_path, camera_count=5, media_per_camera=300)
    before, trained = survey.list_paths(held_out=True), survey.list_paths(held_out=False)[::3]
    survey.record_true_labels(trained)
    survey.add_cameras(5, 300)
    after = survey.list_paths(held_out=True)
    assert set(before) <= set(after)
    assert set(trained).isdisjoint(after)
    assert 0.15 < sum(path >= "cam06" for path in after) / 1500 < 0.25
