"""The heads other than the species head: attributes, people and vehicles."""

import numpy as np
import pytest

from camtrap_al.domain.annotation import Observation
from camtrap_al.domain.errors import UserError
from camtrap_al.learning.screening import fit_for_recall
from camtrap_al.services.annotation.recording import Annotation, record_annotations
from camtrap_al.services.prediction import attributes, people
from camtrap_al.services.prediction.snapshot import Snapshot
from tests.simulation.clusters import add_auxiliary_features


def record_observations(survey, paths, build_observations):
    media_ids = {path: media_id for media_id, path in enumerate(survey.true_labels, 1)}
    annotations = [
        Annotation(media_ids[path], build_observations(survey.true_labels[path])) for path in paths
    ]
    with survey.open_project() as project:
        record_annotations(project, annotations, author="test", source="truth")


def test_attribute_is_learnable_with_two_values_in_training_labels(survey):
    def build_observations(name):
        sex = {"deer": "male", "fox": "female"}.get(name, "")
        return (
            Observation.from_attributes(name, None, {"sex": sex, "notes": name if sex else ""}),
        )

    record_observations(survey, survey.list_paths(held_out=True), build_observations)
    with survey.open_project() as project:
        assert attributes.list_learnable_attributes(Snapshot(project)) == []
        record_observations(survey, survey.list_paths(held_out=False)[:90], build_observations)
        snapshot = Snapshot(project)
        assert attributes.list_learnable_attributes(snapshot) == ["sex"]
        predictions, truth = (
            attributes.get_attribute_predictions(snapshot, "sex"),
            np.array([*survey.true_labels.values()]),
        )
        assert predictions.species == ("female", "male")
        assert predictions.classes[truth == "deer"].mean() > 0.95
        assert predictions.classes[truth == "fox"].mean() < 0.05
        with pytest.raises(UserError, match=r"'notes' is no attribute.*count, sex"):
            attributes.train_attribute_learners(snapshot, ["notes"])


def test_people_head_detects_person_labelled_with_animal(survey):
    def build_observations(name):
        return (
            (Observation("dog"), Observation("person")) if name == "fox" else (Observation(name),)
        )

    record_observations(survey, survey.list_paths(held_out=False)[::2], build_observations)
    with survey.open_project() as project:
        suspected = people.compute_people_scores(Snapshot(project)) >= people.PERSON_SCORE_THRESHOLD
    is_present = np.array([*survey.true_labels.values()]) == "fox"
    assert suspected[is_present].all() and suspected[~is_present].mean() < 0.1


def test_people_head_trains_on_detections_missing_from_labels(survey):
    survey.record_true_labels(survey.list_paths(held_out=False)[::2])
    person_paths = [path for path, label in survey.true_labels.items() if label == "fox"]
    labelled = [path for path in person_paths if path in survey.list_paths(held_out=False)]
    with survey.open_project() as project:
        assert not people.find_suspected_people(Snapshot(project))
        project.detections.store_detections(
            (path, "person", None, 0.9, True, False, 0) for path in labelled
        )
        suspected = dict(project.media.iter_paths(people.find_suspected_people(Snapshot(project))))
    assert set(labelled) < set(person_paths) <= set(suspected.values())
    assert len(suspected) < 1.3 * len(person_paths)


@pytest.mark.parametrize("seed", range(3))
def test_fit_for_recall_has_high_recall_on_weak_signal(seed):
    rng = np.random.default_rng(seed)
    is_present = rng.random(4000) < 0.08
    features = rng.normal(size=(4000, 16)) + 0.7 * is_present[:, None]
    inputs = add_auxiliary_features(features / 4).astype(np.float32)
    head = fit_for_recall(inputs[:200], is_present[:200], np.arange(200))
    is_flagged = head.predict_proba(inputs[200:]) >= 0.5
    assert is_flagged[is_present[200:]].mean() > 0.88 and is_flagged[~is_present[200:]].mean() < 0.3
