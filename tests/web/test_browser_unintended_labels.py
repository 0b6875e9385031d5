"""Browser tests that no label is saved for media that the user did not intend it for."""

import pytest
from playwright.sync_api import expect

from camtrap_al.domain.annotation import Scope
from camtrap_al.services.annotation.disputes import list_open_disputes
from camtrap_al.services.annotation.species_edits import rename_species
from tests.web.browser_actions import ReviewServer
from tests.web.review_page import ReviewPage, get_burst_ids, mark_firefox

# Repeats a key press or click at the moment when the next media is drawn.
REPEAT_INPUT_SCRIPT = """trigger => {
  const canvas = document.getElementById("media"), initialId = canvas.dataset.mediaId;
  const observer = new MutationObserver(() => {
    if (["", initialId].includes(canvas.dataset.mediaId)) return;
    observer.disconnect();
    if (trigger === "Enter") {
      document.body.dispatchEvent(new KeyboardEvent("keydown", {key: trigger, bubbles: true}));
    } else {
      dispatchEvent(new PointerEvent("pointerdown"));
      document.querySelector(trigger).click();
    }
  });
  observer.observe(canvas, {attributes: true});
}"""


def advance_to_prediction(tab):
    """Annotate items in `tab` until one has a prediction, and return its media ID."""
    while tab.wait_for_media() and tab["#confirm"].is_disabled():
        tab.annotate_correctly()
    return tab.wait_for_media()


@mark_firefox
@pytest.mark.parametrize("trigger", ["Enter", "#empty"])
def test_double_press_labels_one_item(tab, trigger):
    media_id, initial_ids = advance_to_prediction(tab), tab.get_labels().keys()
    tab.page.evaluate(REPEAT_INPUT_SCRIPT, trigger)
    tab.press_keys(trigger) if trigger == "Enter" else tab[trigger].click()
    tab.wait_for_media(other_than=media_id)
    assert tab.get_labels().keys() - initial_ids == {media_id}


def test_double_click_corrects_one_tile(context, shared_server):
    tab = ReviewPage.open_tab(context, *shared_server, queue="remaining")
    first_id, initial_ids = tab.wait_for_tiles()[0], tab.get_labels().keys()
    tab["#unknown"].dblclick()
    tab.expect_status("Saved unknown")
    tab.wait_for_tiles()
    assert tab.get_labels().keys() - initial_ids == {first_id}


@pytest.mark.parametrize(
    ("known_name", "typed_name"), [("chat forestier", "chat"), ("ratel", "rat")]
)
def test_partial_name_requires_confirmation(tab, known_name, typed_name):
    tab.annotate_with_keys(known_name, "Enter")
    media_id = tab.wait_for_media()
    tab.press_keys(typed_name, "Enter")
    assert tab.wait_for_dialog() == f"Did you mean “{known_name}”?"
    assert media_id not in tab.get_labels()
    tab.press_keys("Tab", "Enter")
    tab.wait_for_media(other_than=media_id)
    assert tab.get_species(media_id) == (typed_name,)
    assert tab.get_species(tab.annotate_with_keys(known_name[:-1], "Tab", "Enter")) == (known_name,)


@mark_firefox
def test_empty_with_burst_scope_prompts_with_all_frames(tab):
    while get_burst_ids(tab.wait_for_media()) & tab.get_labels().keys():
        tab.annotate_with_keys("-")
    frame_ids = get_burst_ids(tab.wait_for_media())
    tab.press_keys("/", "ArrowRight", "ArrowRight")
    expect(tab["#media"]).to_have_attribute("data-media-id", str(max(frame_ids)))
    tab.press_keys("0")
    assert tab.wait_for_dialog() == "Are all 3 frames empty?"
    assert tab["#prompt canvas"].count() == 3
    tab.press_keys("Enter")
    tab.expect_status("Saved empty")
    assert frame_ids & tab.get_labels().keys() == {max(frame_ids)}
    assert tab.get_labels()[max(frame_ids)].scope == Scope.PHOTO


def test_draft_remains_with_its_media_after_a_concurrent_import(tab):
    media_id, initial_ids = tab.wait_for_media(), tab.get_labels().keys()
    tab.press_keys("squi")
    tab.import_label(media_id, "fox")
    expect(tab["#hint"]).to_contain_text("Labelled “fox”")
    assert tab.wait_for_media() == media_id
    tab.press_keys("rrel", "Enter")
    expect(tab["#banner"]).to_contain_text("labelled “fox” by Ada while you were looking")
    assert (tab.get_labels().keys() - initial_ids, tab.get_species(media_id)) == (
        {media_id},
        ("fox",),
    )
    assert tab.get_species(tab.annotate_with_keys("squirrel", "Enter")) == ("squirrel",)


def test_letters_typed_during_a_slow_save_are_kept(tab):
    first_id = tab.wait_for_media()
    with tab.survey.open_project() as project, project.write_transaction():
        tab.press_keys(".")
        expect(tab["#banner"]).to_contain_text("Saving…")
        tab.press_keys("por", "Enter")
    second_id = tab.wait_for_media(other_than=first_id)
    assert second_id not in tab.get_labels()
    tab.annotate_with_keys("cupine", "Enter")
    assert (tab.get_species(first_id), tab.get_species(second_id)) == (("unknown",), ("porcupine",))


@mark_firefox
def test_grid_correction_is_saved_immediately_and_not_resent(context, shared_server):
    tab = ReviewPage.open_tab(context, *shared_server, queue="remaining")
    corrected_id, imported_id, *_ = tab.wait_for_tiles()
    tab.press_keys("wolverine", "Enter")
    tab.expect_status("Saved wolverine")
    assert tab.get_species(corrected_id) == ("wolverine",)  # saved before the page is confirmed
    tab.press_keys("wolv")
    expect(tab["#matches li span"].first).to_have_text("wolverine")
    tab.press_keys("Escape")
    assert "wolverine" in tab["#picker-rows"].text_content()
    tab.import_label(corrected_id, "badger")
    tab.import_label(imported_id, "badger")
    tab.wait_for_tiles()
    tab.press_keys("Enter")
    tab.expect_status("answers")
    assert tab.get_species(corrected_id) == tab.get_species(imported_id) == ("badger",)


def test_species_rename_updates_tiles(context, trained_survey):
    with ReviewServer(trained_survey.project_directory) as server:
        tab = ReviewPage.open_tab(context, server, trained_survey, queue="find", species="deer")
        first_id, key = tab.wait_for_tiles()[0], tab.get_number_keys()["deer"]
        assert tab.get_captions()[0] == "deer"
        with trained_survey.open_project() as project:
            rename_species(project, "deer", "roe deer", "test")
        expect(tab["#grid span"].first).to_have_text("roe deer")
        assert tab.get_number_keys()["roe deer"] == key
        expect(tab["#queue option:checked"]).to_have_text("Find roe deer")
        tab.wait_for_tiles()
        tab.press_keys("Enter")
        tab.expect_status("answers")
    assert tab.get_species(first_id) == ("roe deer",)


def test_empty_on_a_cropped_burst_tile_prompts_with_all_frames(context, trained_survey):
    trained_survey.record_true_labels(trained_survey.list_paths(held_out=False)[:150])
    with ReviewServer(trained_survey.project_directory) as server:
        tab = ReviewPage.open_tab(context, server, trained_survey, layout="grid")
        while tab.wait_for_tiles() and set(tab.get_captions()) == {"empty"}:
            first_id = tab.wait_for_tiles()[0]
            tab.press_keys("Enter")
            expect(tab[f'#grid [data-media-id="{first_id}"]']).to_have_count(0)
        index = next(
            index for index, caption in enumerate(tab.get_captions()) if caption != "empty"
        )
        media_id = tab.wait_for_tiles()[index]
        tab["#grid figure"].nth(index).click()
        tab.press_keys("0")
        assert tab.wait_for_dialog() == "Are all 3 frames empty?"
        assert tab["#prompt canvas"].count() == 3
        assert media_id not in tab.get_labels()
        tab.click_buttons("The whole burst is empty")
        tab.expect_status("Saved empty")
    assert {tab.get_species(frame_id) for frame_id in get_burst_ids(media_id)} == {("empty",)}


def test_empty_on_a_cropped_tile_prompts_with_the_full_frame(context, shared_server):
    tab = ReviewPage.open_tab(context, *shared_server, queue="find", species="deer")
    media_id = tab.wait_for_tiles()[0]
    tab.press_keys("0")
    assert tab.wait_for_dialog() == "Is the whole frame empty?"
    tab.press_keys("Escape")
    assert media_id not in tab.get_labels()


def test_dispute_grid_shows_both_labels_and_resolves_individually(context, trained_survey):
    importer = ReviewPage(None, trained_survey)
    for media_id in list(importer.get_labels())[:3]:
        importer.import_label(media_id, "moose", author="Bo")
    with ReviewServer(trained_survey.project_directory) as server:
        tab = ReviewPage.open_tab(context, server, trained_survey, queue="disputes", layout="grid")
        first_id, *other_ids = tab.wait_for_tiles()
        assert tab["#grid small"].all_text_contents() == ["or moose?"] * 3
        tab["#dispute-options button"].filter(has_text="moose").click()
        tab.expect_status("Saved moose")
        tab.wait_for_tiles()
        tab.press_keys("Enter")
        tab.expect_status("Skipped")
    assert tab.get_species(first_id) == ("moose",)
    with trained_survey.open_project() as project:
        assert [dispute.media_id for dispute in list_open_disputes(project)] == other_ids
