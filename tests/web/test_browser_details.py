"""Browser tests that each count and attribute is saved for the media it was entered for."""

from dataclasses import replace

from playwright.sync_api import expect

from camtrap_al.domain.annotation import Observation
from camtrap_al.services.annotation.annotations import Annotation
from camtrap_al.services.annotation.recording import record_annotations
from tests.web.review_page import ReviewPage, mark_firefox

DOE = Observation.from_attributes("deer", 1, {"sex": "female"})
FAWNS = Observation.from_attributes("deer", 2, {"life_stage": "juvenile"})


def open_labelled_media(context, shared_server, media_id, *observations):
    """Label `media_id` with `observations`, and return a tab that displays it enlarged."""
    with shared_server[1].open_project() as project:
        record_annotations(
            project, [Annotation(media_id, observations)], author="Ada", source="sheet.csv"
        )
    tab = ReviewPage.open_tab(context, *shared_server, media_ids=[media_id])
    tab.wait_for_media()
    return tab


def wait_for_caption(tab, index, text):
    """Wait until tile `index` has the caption `text` and the grid accepts input."""
    expect(tab["#grid span"].nth(index)).to_have_text(text)
    tab.wait_for_tiles()


def test_enter_after_the_first_group_keeps_the_pending_details(tab):
    media_id = tab.wait_for_media()
    tab.press_keys("+", "*", "1", ";", "f", "Enter", "deer", "Enter")
    tab.press_keys("*", "2", ";", "Tab", "j", "Enter", "Enter")
    assert "no species" in tab.wait_for_dialog()
    tab.press_keys("Enter")
    tab.wait_for_media(other_than=media_id)
    assert tab.get_labels()[media_id].observations == (DOE, FAWNS)


def test_equal_groups_are_summed(tab):
    media_id = tab.annotate_with_keys("*", "2", "deer", "+", "*", "3", "deer", "Enter")
    assert tab.get_labels()[media_id].observations == (Observation("deer", 5),)


def test_empty_keeps_a_note_and_does_not_replace_a_pending_group(tab):
    tab.wait_for_media()
    tab.press_keys("deer", "+", "0")
    expect(tab["#banner"]).to_contain_text("Empty cannot be added to deer")
    tab.press_keys("Escape", ";", "f")
    tab["[name=notes]"].fill("lens fogged")
    media_id = tab.annotate_with_keys("Enter", "0")
    expected = Observation.from_attributes("empty", None, {"notes": "lens fogged"})
    assert tab.get_labels()[media_id].observations == (expected,)


@mark_firefox
def test_fields_show_the_label_and_blank_fields_are_cleared(context, shared_server):
    label = Observation.from_attributes("deer", 3, {"sex": "female", "notes": "collar"})
    tab = open_labelled_media(context, shared_server, 2001, label)
    tab.click_buttons("Details")
    expect(tab["#count"]).to_have_value("3")
    expect(tab["[name=sex]"]).to_have_value("female")
    tab["[name=sex]"].select_option("")
    tab.press_keys("Enter")
    tab.expect_status("Saved deer")
    assert tab.get_labels()[2001].observations == (
        Observation.from_attributes("deer", 3, {"notes": "collar"}),
    )
    tab.wait_for_media()
    tab.press_keys("*", "Backspace", "deer", "Enter")
    expect(tab["#hint"]).to_contain_text("“deer (collar)”")
    assert tab.get_labels()[2001].observations == (
        Observation.from_attributes("deer", None, {"notes": "collar"}),
    )


def test_species_correction_saves_the_displayed_count(context, shared_server):
    tab = open_labelled_media(context, shared_server, 2004, Observation("deer", 3))
    tab.press_keys("fox", "Enter")
    tab.expect_status("Saved fox")
    assert tab.get_labels()[2004].observations == (Observation("fox", 3),)


def test_species_correction_keeps_every_group(context, shared_server):
    tab = open_labelled_media(context, shared_server, 2004, DOE, FAWNS)
    tab.press_keys("fox", "Enter")
    tab.expect_status("Saved fox")
    assert {*tab.get_labels()[2004].observations} == {
        replace(group, species="fox") for group in (DOE, FAWNS)
    }


def test_added_species_inherits_no_stored_details(context, shared_server):
    tab = open_labelled_media(context, shared_server, 2004, DOE)
    tab.click_buttons("Details")
    tab["[name=notes]"].press("Enter")
    tab.press_keys("fox;deer", "Enter")
    tab.expect_status("Saved")
    assert {*tab.get_labels()[2004].observations} == {Observation("fox"), DOE}


def test_blank_count_is_cleared_for_every_species(context, shared_server):
    tab = open_labelled_media(
        context, shared_server, 2004, Observation("deer"), Observation("fox", 2)
    )
    tab.press_keys("*", "Backspace", "Enter", "Enter")
    tab.expect_status("Saved")
    assert {*tab.get_labels()[2004].observations} == {Observation("deer"), Observation("fox")}


def test_mixed_values_are_kept_until_deleted(context, shared_server):
    tab = open_labelled_media(context, shared_server, 2007, DOE, FAWNS)
    tab.press_keys(";")
    expect(tab["[name=sex] option:checked"]).to_have_text("mixed: female")
    tab.press_keys("Delete", "Enter", "Enter")
    tab.expect_status("Saved deer")
    assert {*tab.get_labels()[2007].observations} == {Observation("deer", 1), FAWNS}


@mark_firefox
def test_doubled_digit_labels_one_tile(context, shared_server):
    tab = ReviewPage.open_tab(context, *shared_server, queue="remaining")
    first_id, initial_ids = tab.wait_for_tiles()[0], tab.get_labels().keys()
    names = tuple(tab.get_number_keys())[:2]
    tab.press_keys("+122")
    wait_for_caption(tab, 0, " + ".join(names))
    assert tab.get_species(first_id) == names
    tab.press_keys("1")
    wait_for_caption(tab, 0, names[0])
    tab.press_keys("2")
    wait_for_caption(tab, 0, names[1])
    assert tab.get_labels().keys() - initial_ids == {first_id}


def test_count_after_the_species_remains_with_its_tile(context, shared_server):
    tab = ReviewPage.open_tab(context, *shared_server, queue="remaining")
    media_ids, initial_ids = tab.wait_for_tiles(), tab.get_labels().keys()
    tab.press_keys("otter", "Enter", "*", "3", "Enter", "Enter")
    wait_for_caption(tab, 0, "otter \N{MULTIPLICATION SIGN}3")
    tab.press_keys("ArrowRight", "otter", "Enter", "*", "4", "ArrowRight")
    wait_for_caption(tab, 1, "otter \N{MULTIPLICATION SIGN}4")
    tab.press_keys("otter", "Enter")
    wait_for_caption(tab, 2, "otter")
    labels = tab.get_labels()
    assert labels.keys() - initial_ids == {*media_ids[:3]}
    assert [labels[media_id].observations[0].count for media_id in media_ids[:3]] == [3, 4, None]


def test_draft_does_not_follow_the_selection(context, shared_server):
    tab = ReviewPage.open_tab(context, *shared_server, queue="remaining")
    media_ids, initial_ids = tab.wait_for_tiles(), tab.get_labels().keys()
    for index, keys in enumerate((["*", "3"], ["fox", "+"], ["ly"])):
        tab["#grid figure"].nth(6 + 2 * index).click()
        tab.press_keys(*keys)
        tab["#grid figure"].nth(7 + 2 * index).click()
        expect(tab["#banner"]).to_contain_text("unfinished answer was cleared")
        tab.press_keys("stoat", "Enter")
        wait_for_caption(tab, 7 + 2 * index, "stoat")
    assert tab.get_labels().keys() - initial_ids == {*media_ids[7:12:2]}


def test_second_click_on_undo_does_not_redo(tab):
    media_id = tab.annotate_correctly()
    bounds = tab["#undo"].bounding_box()
    position = bounds["x"] + bounds["width"] - 5, bounds["y"] + bounds["height"] / 2
    tab.page.mouse.click(*position)
    tab.expect_status("Undid")
    tab.page.mouse.click(*position)
    assert (tab.wait_for_media(), tab["#undo"].bounding_box()) == (media_id, bounds)
    assert media_id not in tab.get_labels()


def test_burst_tile_corrects_its_burst_after_a_bulk_relabel(context, shared_server):
    frame_ids = [2401, 2402, 2403]
    tab = ReviewPage.open_tab(context, *shared_server, media_ids=frame_ids[:1])
    tab.wait_for_media()
    tab.press_keys("/", "deer", "Enter")
    tab.expect_status("Saved deer for 3 frames")
    tab = ReviewPage.open_tab(context, *shared_server, media_ids=frame_ids)
    tab.wait_for_tiles()
    tab.press_keys("Control+a", "fox", "Enter")
    wait_for_caption(tab, 2, "fox")
    tab["#grid figure"].filter(has_text="3 frames").click()
    tab.press_keys("lynx", "Enter")
    tab.expect_status("Saved lynx for 3 frames")
    tab["#grid figure"].last.click()
    tab.press_keys("deer", "Enter")
    expect(tab["#grid i"].first).to_have_text("2 of 3 frames")
    assert [tab.get_species(frame_id) for frame_id in frame_ids] == [
        ("lynx",),
        ("lynx",),
        ("deer",),
    ]
