"""Invariants of the label history under arbitrary sequences of annotations."""

from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from camtrap_al.domain.annotation import Observation
from camtrap_al.domain.errors import UserError
from camtrap_al.services.annotation.disputes import list_open_disputes, set_expert
from camtrap_al.services.annotation.recording import Annotation, record_annotations
from camtrap_al.services.history import redo_edit, undo_edit
from tests.projects import create_synthetic_survey

annotation_steps = st.tuples(
    st.sampled_from(["one", "two", "expert"]),
    st.sampled_from([1, 4]),
    st.builds(Observation, st.sampled_from(["fox", "deer"]), st.sampled_from([None, 1, 2])),
)


class Rollback(Exception):
    """Rolls back the transaction, to restore the project for the next example."""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A project of six images with one expert, shared by all examples."""
    survey = create_synthetic_survey(
        tmp_path_factory.mktemp("team"), camera_count=1, media_per_camera=6
    )
    with survey.open_project() as project:
        set_expert(project, "expert", True, "owner")
        yield project


def get_current_observations(project):
    """Return the current observations of `project` by media ID."""
    return {label.media_id: label.observations for label in project.labels.list_current_labels()}


@settings(max_examples=150)
@given(st.lists(annotation_steps, max_size=8))
def test_conflicts_are_always_disputed_and_edits_are_reversible(project, steps):
    with suppress(Rollback), project.write_transaction():
        latest_by_labeller, states = {}, [{}]
        for labeller, media_id, observation in steps:
            previous = get_current_observations(project).get(media_id)
            summary = record_annotations(
                project, [Annotation(media_id, (observation,))], author=labeller, source="page"
            )
            latest_by_labeller[labeller, media_id], (current,) = (
                observation,
                get_current_observations(project)[media_id],
            )
            states += [get_current_observations(project)] * bool(summary.edit)
            if expert_observation := latest_by_labeller.get(("expert", media_id)):
                assert (
                    current.species == expert_observation.species
                    and expert_observation.count in (None, current.count)
                )
            is_disputed = media_id in {dispute.media_id for dispute in list_open_disputes(project)}
            assert (
                current.species == observation.species
                or is_disputed
                or (expert_observation and not summary.edit)
            )
            others = [
                other
                for (name, other_id), other in latest_by_labeller.items()
                if other_id == media_id and name != labeller
            ]
            if (
                previous
                and not expert_observation
                and any(other.species != current.species for other in others)
            ):
                assert is_disputed
        for state in states[-2::-1]:
            undo_edit(project, "owner")
            assert get_current_observations(project) == state
        with pytest.raises(UserError):
            undo_edit(project, "owner")
        for state in states[1:]:
            redo_edit(project, "owner")
            assert get_current_observations(project) == state
        raise Rollback
