"""With `only_own`, a labeller can redo only the edits that they made and undid."""

import pytest

from camtrap_al.domain.annotation import Observation
from camtrap_al.domain.errors import UserError
from camtrap_al.services.annotation.recording import Annotation, record_annotations
from camtrap_al.services.history import redo_edit, undo_edit


@pytest.fixture
def project(survey):
    """A project in which `volunteer` labelled media 1 in edit 1, and media 4 in edit 2."""
    with survey.open_project() as project:
        for media_id in (1, 4):
            annotation = Annotation(media_id, (Observation("fox"),))
            record_annotations(project, [annotation], author="volunteer", source="review")
        yield project


def get_labelled_ids(project):
    """Return which of the media IDs 1 and 4 have a current label in `project`."""
    return project.labels.get_current_labels([1, 4]).keys()


@pytest.mark.parametrize("edit_id", [2, None])
def test_volunteer_cannot_redo_an_edit_that_an_expert_undid(project, edit_id):
    undo_edit(project, "expert", 2)
    with pytest.raises(UserError, match="expert undid edit 2"):
        redo_edit(project, "volunteer", edit_id, only_own=True)
    assert get_labelled_ids(project) == {1}
    redo_edit(project, "expert", edit_id)
    assert get_labelled_ids(project) == {1, 4}


def test_default_redo_skips_a_later_undo_by_an_expert(project):
    undo_edit(project, "Volunteer", 1, only_own=True)
    undo_edit(project, "expert", 2)
    assert redo_edit(project, "volunteer", only_own=True).redone_edit_id == 1
    assert get_labelled_ids(project) == {1}


def test_an_earlier_own_undo_does_not_permit_a_second_redo(project):
    undo_edit(project, "volunteer", 2, only_own=True)
    repeated_edit = redo_edit(project, "volunteer", 2, only_own=True)
    undo_edit(project, "expert", repeated_edit.id)
    for edit_id in (2, repeated_edit.id, None):
        with pytest.raises(UserError):
            redo_edit(project, "volunteer", edit_id, only_own=True)
    assert get_labelled_ids(project) == {1}
