"""A resent save is recorded exactly once, or rejected with the reason."""

import pytest

from camtrap_al.domain.errors import UserError
from camtrap_al.web.annotations import StalePageError
from camtrap_al.web.dispatcher import TAB_TIMEOUT_SECONDS
from camtrap_al.web.permissions import MediaWithheldError
from camtrap_al.web.schemas import SaveMessage, StepMessage
from camtrap_al.web.submission import PageSigner
from tests.web.harness import DispatcherHarness, TabClient
from tests.web.test_permissions import VOLUNTEER, add_detection, add_label


def build_save(tab, media_ids, species=None, request_id="1", **fields):
    """Return a save of `species` for `media_ids`, with the page snapshot of `tab`."""
    annotations = [tab.build_annotation(media_id, species) for media_id in media_ids]
    return SaveMessage(
        tab.name, tab["pageNumber"], annotations, request_id=request_id,
        snapshot=tab["pageSnapshot"], **fields,
    )  # fmt: skip


def restart_server(survey, tab):
    """Return `tab` as a client of a new dispatcher for `survey`."""
    return TabClient(DispatcherHarness(survey), tab.name, tab.user)


def list_authors(tab):
    """Return the author of each edit in the project of `tab` that was made in the page."""
    return [
        edit.author for edit in tab.harness.project.labels.list_edits() if edit.source == "review"
    ]


@pytest.mark.parametrize("was_recorded", [False, True])
@pytest.mark.parametrize("layout", ["single", "grid"])
def test_save_is_recorded_once_across_restarts(trained_survey, layout, was_recorded):
    tab = DispatcherHarness(trained_survey).open_tab(user=VOLUNTEER, layout=layout)
    media_ids = tab.media_ids
    message = build_save(tab, media_ids, completes_page=layout == "grid")
    if was_recorded:
        tab.send_message("save_annotations", message)
    for _ in range(2):
        tab = (
            restart_server(trained_survey, tab)
            .send_message("save_annotations", message)
            .send_message("save_annotations", message)
        )
        assert (list_authors(tab), tab["notice"]) == (["val"], "")
    assert tab.harness.project.labels.get_ids_labelled_by("val", media_ids) == set(media_ids)


def test_queued_corrections_apply_in_order_and_can_be_undone(trained_survey):
    tab = DispatcherHarness(trained_survey).open_tab(layout="grid")
    media_ids = tab.media_ids
    messages = [build_save(tab, media_ids[:1], name, request_id=name) for name in ("fox", "deer")]
    tab = restart_server(trained_survey, tab)
    for message in messages:
        tab.send_message("save_annotations", message)
    assert (tab.media_ids, tab.harness.get_species_by_media()[media_ids[0]]) == (
        media_ids,
        ("deer",),
    )
    assert tab.undo_step().harness.get_species_by_media()[media_ids[0]] == ("fox",)


def test_save_is_recorded_after_the_tab_timed_out(trained_survey):
    harness = DispatcherHarness(trained_survey)
    tab = harness.open_tab()
    message = build_save(tab, tab.media_ids)
    harness.now += TAB_TIMEOUT_SECONDS + 1
    harness.open_tab("other")
    assert list_authors(tab.send_message("save_annotations", message)) == ["ada"]


def test_retry_does_not_overwrite_a_newer_label(trained_survey):
    tab = DispatcherHarness(trained_survey).open_tab()
    (media_id,) = tab.media_ids
    message = build_save(tab, [media_id], "deer")
    add_label(tab.harness, media_id, "fox")
    tab = restart_server(trained_survey, tab)
    for _ in range(2):
        with pytest.raises(UserError, match="labelled “fox” by bo"):
            tab.send_message("save_annotations", message)
    assert list_authors(tab) == []


def test_grid_confirmation_reports_outdated_annotations_on_every_retry(trained_survey):
    tab = DispatcherHarness(trained_survey).open_tab(layout="grid")
    message = build_save(tab, tab.media_ids, completes_page=True)
    add_label(tab.harness, tab.media_ids[0], "fox")
    for _ in range(2):
        tab = restart_server(trained_survey, tab).send_message("save_annotations", message)
        assert tab["notice"].startswith("1 answer was not saved, as the label changed")
    assert list_authors(tab) == ["ada"]


def test_restored_page_is_filtered_for_people(trained_survey):
    tab = DispatcherHarness(trained_survey).open_tab(user=VOLUNTEER)
    message = build_save(tab, tab.media_ids)
    add_detection(tab.harness, tab.media_ids[0])
    tab = restart_server(trained_survey, tab)
    with pytest.raises(MediaWithheldError):
        tab.send_message("save_annotations", message)
    assert message.annotations[0].media_id not in tab.sync_state().media_ids


def test_snapshot_is_valid_only_for_its_user_and_media(trained_survey):
    harness = DispatcherHarness(trained_survey)
    owner = harness.open_tab()
    with pytest.raises(StalePageError):
        harness.open_tab(user=VOLUNTEER).send_message(
            "save_annotations", build_save(owner, owner.media_ids)
        )
    with pytest.raises(StalePageError):
        restart_server(trained_survey, owner).send_message(
            "save_annotations", build_save(owner, [1])
        )
    assert list_authors(owner) == []


def test_snapshot_with_an_outdated_schema_is_rejected_as_stale(trained_survey):
    harness = DispatcherHarness(trained_survey)
    tab = harness.open_tab()
    outdated_page = {"number": tab["pageNumber"]}
    tab.state["pageSnapshot"] = PageSigner(harness.project).create_snapshot(tab.user, outdated_page)
    message = build_save(tab, tab.media_ids)
    with pytest.raises(StalePageError):
        restart_server(trained_survey, tab).send_message("save_annotations", message)


def test_undo_from_before_a_restart_is_rejected(trained_survey):
    tab = DispatcherHarness(trained_survey).open_tab()
    tab.annotate_item()
    with pytest.raises(UserError, match="under Recent"):
        restart_server(trained_survey, tab).send_message(
            "undo_step", StepMessage("a", tab["undoStep"])
        )
