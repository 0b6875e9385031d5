"""Media of people is withheld from volunteers, whenever and however it is identified."""

import json

import pytest

from camtrap_al.domain.annotation import Observation
from camtrap_al.domain.errors import UserError
from camtrap_al.services.annotation.annotations import Annotation
from camtrap_al.services.annotation.recording import record_annotations
from camtrap_al.web.messages import ONLY_PEOPLE_CLASSES
from camtrap_al.web.permissions import MediaWithheldError, User
from camtrap_al.web.schemas import ReviseMessage
from tests.projects import create_synthetic_survey
from tests.web.harness import DispatcherHarness
from tests.web.review_page import get_burst_ids

VOLUNTEER = User("val", is_trusted=False)


def add_label(harness, media_id, species="person", author="bo"):
    """Record `species` for `media_id` as a sheet import by `author`."""
    record_annotations(
        harness.project,
        [Annotation(media_id, (Observation(species),))],
        author=author,
        source="sheet.csv",
    )


def add_second_opinion(harness, media_id):
    """Label `media_id` as a deer, and add a conflicting `person` label."""
    add_label(harness, media_id, "deer", "wes")
    add_label(harness, media_id, "person", "yun")
    assert harness.get_species_by_media()[media_id] == ("deer",)


def label_other_frame(harness, media_id):
    """Label another frame of the burst of `media_id` as a person."""
    add_label(harness, max(get_burst_ids(media_id) - {media_id}))


def add_detection(harness, media_id):
    """Store a person detection for `media_id`."""
    path = harness.project.media.get_media_by_ids([media_id])[media_id].path
    with harness.project.write_transaction():
        harness.project.detections.store_detections([(path, "found", None, 0.9, True, False, 0)])


def assert_absent(harness, tab, media_id):
    """Assert that no frame of the burst of `media_id` is in `tab`'s state or can be requested."""
    frames = harness.project.media.get_media_by_ids(get_burst_ids(media_id))
    state_text = json.dumps(tab.state, default=str)
    assert not [frame.path for frame in frames.values() if frame.path in state_text]
    assert not harness.permissions.find_visible_ids(harness.project, VOLUNTEER, frames)


@pytest.fixture
def harness(trained_survey):
    """A dispatcher harness for a survey with training labels."""
    return DispatcherHarness(trained_survey)


@pytest.mark.parametrize("layout", ["single", "grid"])
@pytest.mark.parametrize(
    "mark_person", [add_label, add_second_opinion, label_other_frame, add_detection]
)
def test_withheld_media_is_removed_from_the_page_and_the_prefetch_list(
    harness, layout, mark_person
):
    tab = harness.open_tab(user=VOLUNTEER, layout=layout)
    media_ids = [tab.media_ids[0], (tab["upcomingItems"] or tab["items"])[-1]["mediaId"]]
    page_number = tab["pageNumber"]
    for media_id in media_ids:
        mark_person(harness, media_id)
    assert "taken off your page" in tab.sync_state()["notice"]
    assert tab["pageNumber"] != page_number
    for media_id in media_ids:
        assert_absent(harness, tab, media_id)
    assert tab.wait_until_idle().media_ids


def test_person_label_on_a_duplicate_withholds_the_media(trained_survey):
    with trained_survey.open_project() as project:
        project.db.execute("UPDATE media SET copy_of = 100 WHERE id = 200")
    harness = DispatcherHarness(trained_survey)
    add_label(harness, 200)
    assert harness.permissions.find_withheld_ids(harness.project, VOLUNTEER, [100, 150]) == {100}


@pytest.mark.parametrize("species", ["unknown", "deer"])
def test_annotation_of_withheld_media_is_not_recorded(harness, species):
    tab = harness.open_tab(user=VOLUNTEER)
    (media_id,) = tab.media_ids
    add_detection(harness, media_id)
    with pytest.raises(MediaWithheldError):
        tab.annotate_item(species)
    assert media_id not in harness.get_species_by_media()


@pytest.mark.parametrize("has_synced", [False, True])
def test_grid_confirmation_saves_the_other_tiles(harness, has_synced):
    tab = harness.open_tab(user=VOLUNTEER, layout="grid")
    state, (withheld_id, *other_ids) = tab.state, tab.media_ids
    add_detection(harness, withheld_id)
    if has_synced:
        tab.sync_state().state = state
    tab.annotate_page()
    assert harness.project.labels.get_ids_labelled_by("val", [withheld_id, *other_ids]) == set(
        other_ids
    )
    assert tab["notice"].startswith("1 answer was not saved")


def test_undo_does_not_show_and_redo_does_not_record_withheld_media(harness):
    tab = harness.open_tab(user=VOLUNTEER)
    media_id = tab.annotate_item("deer")
    label_other_frame(harness, media_id)
    assert_absent(harness, tab.undo_step(), media_id)
    with pytest.raises(MediaWithheldError):
        tab.undo_step("redo")
    assert not harness.project.labels.get_ids_labelled_by("val", [media_id])


def test_volunteers_undo_of_a_person_label_keeps_the_media_withheld(harness):
    tab = harness.open_tab(user=VOLUNTEER)
    media_id = tab.annotate_item("person")
    tab.undo_step().wait_until_idle()
    assert media_id not in harness.get_species_by_media()
    assert_absent(harness, tab, media_id)


@pytest.mark.parametrize("view_kind", ["recent", "like"])
def test_undo_does_not_reopen_a_view_of_withheld_media(harness, view_kind):
    media_id = harness.open_tab(user=VOLUNTEER).annotate_item("deer")
    view = (
        {"media_ids": (media_id,)}
        if view_kind == "recent"
        else {"queue": "like", "example_id": media_id}
    )
    tab = harness.open_tab(user=VOLUNTEER, **view)
    tab.annotate_item("fox")
    label_other_frame(harness, media_id)
    with pytest.raises(MediaWithheldError):
        tab.sync_state()
    assert_absent(harness, tab.undo_step(), media_id)


def test_volunteer_annotates_all_media_except_withheld_media(tmp_path):
    harness = DispatcherHarness(create_synthetic_survey(tmp_path, 1, 18))
    tab = harness.open_tab(user=VOLUNTEER)
    media_id = tab.annotate_item("person")
    tab.undo_step()
    while tab.wait_until_idle().media_ids:
        tab.annotate_item()
    annotated_ids = {
        frame
        for labelled_id in harness.get_species_by_media()
        for frame in get_burst_ids(labelled_id)
    }
    assert annotated_ids == set(range(1, 19)) - get_burst_ids(media_id)


def test_volunteer_cannot_redo_an_edit_undone_by_an_expert(harness):
    tab = harness.open_tab(user=VOLUNTEER)
    media_id = tab.annotate_item()
    edit_id = harness.project.labels.get_current_labels([media_id])[media_id].edit_id
    harness.open_tab().send_message("revise_edit", ReviseMessage("a", edit_id, undone=True))
    with pytest.raises(UserError, match="ada"):
        tab.send_message("revise_edit", ReviseMessage("a", edit_id, undone=False))
    with pytest.raises(UserError, match="ada"):
        tab.undo_step().undo_step("redo")
    assert tab.sync_state()["redoStep"] is None
    assert media_id not in harness.get_species_by_media()


def test_model_with_only_a_person_class_is_explained_until_animals_are_labelled(tmp_path):
    harness = DispatcherHarness(create_synthetic_survey(tmp_path))
    harness.open_tab().annotate_item("person")
    volunteer_tab, owner_tab = harness.open_tab("b", VOLUNTEER), harness.open_tab()
    assert not volunteer_tab.media_ids
    assert volunteer_tab["errorMessage"] == ONLY_PEOPLE_CLASSES
    assert ONLY_PEOPLE_CLASSES in owner_tab["instruction"]
    for _ in range(6):
        owner_tab.annotate_item()
        owner_tab.wait_until_idle()
    assert volunteer_tab.wait_until_idle().media_ids
    assert not volunteer_tab["errorMessage"]
    assert ONLY_PEOPLE_CLASSES not in owner_tab["instruction"]
