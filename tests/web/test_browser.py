"""End-to-end tests of the review page in a browser."""

import signal

import pytest
from playwright.sync_api import expect

from camtrap_al.domain.annotation import Observation, Scope
from tests.web.browser_actions import ReviewServer, create_context
from tests.web.review_page import ReviewPage, get_burst_ids, mark_firefox, mark_quick


def test_keyboard_input_labels_three_batches(context, survey, cli):
    with ReviewServer(survey.project_directory, "--batch", "8", "--labeller", "Ada") as server:
        tab = ReviewPage.open_tab(context, server, survey, queue="learn")
        annotated_ids, is_held_out, has_prediction = [], [], []
        for _ in range(30):
            tab.wait_for_media()
            is_held_out.append("tests the model" in tab["#hint"].inner_text())
            has_prediction.append(tab["#confirm:enabled"].count() > 0)
            annotated_ids.append(tab.annotate_correctly())
        assert cli("status", "--json").json["labelled"] == 30
    assert is_held_out == ([False] * 8 + [True] * 2) * 3
    assert has_prediction == [False] * 10 + ([True] * 8 + [False] * 2) * 2
    actual = {
        media_id: (label.species, label.labeller) for media_id, label in tab.get_labels().items()
    }
    assert actual == {
        media_id: ((tab.true_species[media_id],), "Ada") for media_id in annotated_ids
    }
    assert cli("evaluate", "--json").json["n_holdout"] == 6


def test_killed_server_loses_no_acknowledged_label(context, survey):
    with ReviewServer(survey.project_directory) as server:
        tab = ReviewPage.open_tab(context, server, survey, queue="learn")
        saved_ids = [tab.annotate_correctly() for _ in range(5)]
        pending_id = tab.wait_for_media()
        server.stop(signal.SIGKILL)
    tab.press_keys("0")
    expect(tab["#banner"]).to_contain_text("not confirmed yet")
    expect(tab["#media"]).to_have_attribute("data-media-id", str(pending_id))
    assert {media_id: label.species for media_id, label in tab.get_labels().items()} == {
        media_id: (tab.true_species[media_id],) for media_id in saved_ids
    }
    tab.page.close()
    with ReviewServer(survey.project_directory, port=server.port) as restarted_server:
        tab = ReviewPage.open_tab(context, restarted_server, survey, queue="learn")
        expect(tab["#label-count"]).to_contain_text("6 labelled")  # the new tab delivers the save
    assert tab.get_labels()[pending_id].species == ("empty",)


def test_replaced_file_shows_an_error_and_rejects_labels(context, survey, shared_server):
    with survey.open_project() as project:
        project.db.execute("UPDATE media SET bytes = 1 WHERE id = 1")  # its digest is now checked
    with ReviewServer(survey.project_directory) as server:
        tab = ReviewPage.open_tab(context, server, survey, media_ids=[1])
        expect(tab["#media-error"]).to_contain_text("another photo has taken its place")
        expect(tab["body"]).to_have_attribute("data-ready", "true")
        tab.press_keys("0")
        # Another project's server on the same host must not replace this tab's token.
        ReviewPage.open_tab(context, *shared_server, queue="learn").wait_for_media()
        tab.page.reload()
        expect(tab["#label-count"]).to_contain_text("0 labelled")
        expect(tab["#banner"]).to_be_hidden()
    assert tab.get_labels() == {}


def test_browser_is_launched_with_a_single_use_url(browser, context, survey):
    with ReviewServer(survey.project_directory, opens_browser=True) as server:
        url = server.process.stdout.readline().strip()
        assert server.token not in url
        tab = ReviewPage(context.new_page(), survey)
        tab.page.goto(url)
        assert tab.annotate_with_keys(".") in tab.get_labels()
        with create_context(browser) as other_context:
            other_page = other_context.new_page()
            other_page.goto(url)
            expect(other_page.locator("#banner")).to_contain_text("no longer works")


@mark_firefox
def test_undo_history_persists_after_a_reload(tab):
    first_id, skipped_id = tab.annotate_correctly(), tab.annotate_with_keys("-")
    third_id = tab.wait_for_media()
    tab.page.reload()
    assert tab.wait_for_media() == third_id
    assert "token" not in tab.page.url
    tab.annotate_with_keys("Control+z")
    assert tab.wait_for_media() == skipped_id
    assert first_id in tab.get_labels()
    tab.annotate_with_keys("Control+z")
    assert tab.wait_for_media() == first_id
    assert first_id not in tab.get_labels()
    tab.expect_status(f"Undid {tab.true_species[first_id]}")
    tab.annotate_with_keys("Control+Shift+Z")
    assert (tab.wait_for_media(), tab.get_species(first_id)) == (
        skipped_id,
        (tab.true_species[first_id],),
    )


def test_save_is_retried_after_a_lost_connection(tab, context):
    media_id = tab.wait_for_media()
    context.set_offline(True)
    tab.press_keys(".")
    expect(tab["#banner"]).to_contain_text("being sent again")
    tab.press_keys("0")
    expect(tab["#media"]).to_have_attribute("data-media-id", str(media_id))
    assert media_id not in tab.get_labels()
    context.set_offline(False)
    next_id = tab.wait_for_media(other_than=media_id)
    assert (tab.get_species(media_id), next_id in tab.get_labels()) == (("unknown",), False)


@mark_firefox
@mark_quick
def test_species_input_handles_new_names_typos_and_markup(tab):
    assert tab.get_species(tab.annotate_with_keys("pine marten", "Enter")) == ("pine marten",)
    expect(tab["#status-message"]).to_contain_text("new: pine marten")
    assert tab.get_species(tab.annotate_with_keys("mart", "Tab", "Enter")) == ("pine marten",)
    assert tab.get_species(tab.annotate_with_keys("V", "ulpes zerda", "Enter")) == ("Vulpes zerda",)
    for keys, name in ((["Enter"], "raccoon"), (["Tab", "Enter"], "racoon")):
        tab.press_keys("racoon", "Enter")
        assert tab.wait_for_dialog() == "Did you mean “raccoon”?"
        assert tab.get_species(tab.annotate_with_keys(*keys)) == (name,)
    tab.press_keys("<b>x</b>", "Enter")
    assert "<b>x</b>" in tab.wait_for_dialog()
    assert tab.get_species(tab.annotate_with_keys("Tab", "Enter")) == ("<b>x</b>",)
    tab.press_keys("<b")
    expect(tab["#matches li span"].first).to_have_text("<b>x</b>")
    tab.press_keys("Escape", "%")
    for selector in ("#status-message", "#picker-rows", "#queue", "#species-rows"):
        expect(tab[selector]).to_contain_text("<b>x</b>")
    assert tab["b"].count() == 0


@mark_firefox
def test_keyboard_sets_counts_attributes_groups_and_burst_scope(tab):
    media_id = tab.annotate_with_keys(
        "*", "12", ";", "f", "Enter", "deer", "+", ";", "m", "Enter", "deer", "+", "ArrowUp", "fox",
        "Enter",
    )  # fmt: skip
    assert tab.get_labels()[media_id].observations == (
        Observation.from_attributes("deer", 12, {"sex": "female"}),
        Observation.from_attributes("deer", None, {"sex": "male"}),
        Observation("fox", 1),
    )
    initial_ids = tab.get_labels().keys()
    target_id = tab.annotate_with_keys("/", "fox", "Enter")
    new_labels = {
        media_id: (tab.get_species(media_id), tab.get_labels()[media_id].scope)
        for media_id in tab.get_labels().keys() - initial_ids
    }
    assert new_labels == dict.fromkeys(
        get_burst_ids(target_id) - initial_ids, (("fox",), Scope.BURST)
    )


def test_viewer_plays_the_burst_and_labels_the_selected_frame(tab):
    while get_burst_ids(tab.wait_for_media()) & tab.get_labels().keys():
        tab.annotate_with_keys("-")
    target_id = tab.wait_for_media()
    tab.press_keys("Space")
    tab.wait_for_media(other_than=target_id)
    tab.press_keys(
        "Space", "ArrowLeft" if target_id == max(get_burst_ids(target_id)) else "ArrowRight"
    )
    other_id = tab.wait_for_media(other_than=target_id)
    assert tab.annotate_with_keys(".") == other_id
    assert (tab.wait_for_media(), target_id in tab.get_labels(), tab.get_species(other_id)) == (
        target_id,
        False,
        ("unknown",),
    )


def test_exposure_key_applies_a_screen_blend(tab):
    def get_grey_level():
        return tab["#media"].evaluate(
            "canvas => canvas.getContext('2d')"
            ".getImageData(canvas.width / 2, canvas.height / 2.5, 1, 1).data[0]"
        )

    tab.wait_for_media()
    initial_level = get_grey_level()
    tab.press_keys("]", "]")
    assert get_grey_level() == pytest.approx(255 - (255 - initial_level) ** 2 / 255, abs=3)


def test_duplicated_tab_receives_different_media(tab, context):
    tab.wait_for_media()
    with context.expect_page() as page_event:
        tab.page.evaluate("void open('/')")  # copies the session storage, as Duplicate Tab does
    duplicate_tab = ReviewPage(page_event.value, tab.survey)
    annotated_ids = []
    for _ in range(3):
        assert tab.wait_for_media() != duplicate_tab.wait_for_media()
        annotated_ids += [tab.annotate_correctly(), duplicate_tab.annotate_correctly()]
    assert len(set(annotated_ids)) == 6


@mark_firefox
@mark_quick
def test_grid_confirmation_is_undone_as_one_step(context, shared_server):
    tab = ReviewPage.open_tab(context, *shared_server, queue="find", species="deer")
    tile_ids, initial_ids = tab.wait_for_tiles(), tab.get_labels().keys()
    tab.press_keys("Shift+ArrowRight", "lynx", "Enter", "ArrowRight", "-")
    tab.expect_status("Skipped")
    tab.page.reload()
    assert tab.wait_for_tiles() == tile_ids
    captions = dict(zip(tile_ids, tab.get_captions(), strict=True))
    assert [*captions.values()][:3] == ["lynx", "lynx", "skipped"]
    tab.press_keys("Enter")
    tab.expect_status("answers")
    saved_species = {
        media_id: label.species[0]
        for media_id, label in tab.get_labels().items()
        if media_id not in initial_ids
    }
    assert saved_species == {
        media_id: name for media_id, name in captions.items() if name not in ("skipped", "held out")
    }
    tab.press_keys("Control+z")
    tab.expect_status("Undid")
    assert tab.wait_for_tiles() == tile_ids
    assert tab.get_labels().keys() - initial_ids == {*tile_ids[:2]}


def test_grid_hides_holdout_predictions_and_does_not_crop_empty_frames(context, trained_survey):
    urls = []
    context.on("request", lambda request: "side=240" in request.url and urls.append(request.url))
    with ReviewServer(trained_survey.project_directory, "--batch", "16") as server:
        tab = ReviewPage.open_tab(context, server, trained_survey, queue="learn", layout="grid")
        tile_ids, initial_ids = tab.wait_for_tiles(), tab.get_labels().keys()
        captions = dict(zip(tile_ids, tab.get_captions(), strict=True))
        assert [*captions.values()][16:20] == ["held out"] * 4
        uncropped_ids = {
            media_id
            for media_id in tile_ids
            if any(f"/{media_id}?" in url and "width=1." in url for url in urls)
        }
        assert uncropped_ids == {
            media_id for media_id, name in captions.items() if name in ("empty", "held out")
        }
        tab["#grid figure"].last.click()
        tab.press_keys("=", "Enter")  # if "=" opened a search, Enter would save nothing
        tab.expect_status("Saved 16 answers")
    assert tab.get_labels().keys() - initial_ids == {*tile_ids[:16]}


def test_keyboard_opens_similarity_search_and_queue_list(tab):
    while tab.wait_for_media() and tab["#find-similar"].is_disabled():
        tab.annotate_correctly()
    example_id = tab.wait_for_media()
    tab.press_keys("=")
    assert tab.wait_for_tiles()
    expect(tab["#example"]).to_have_attribute("data-media-id", str(example_id))
    expect(tab["#queue option:checked"]).to_have_text("Look-alikes")
    tab.press_keys("@")
    expect(tab["#queue"]).to_be_focused()
    tab["#queue"].select_option(label="Remaining, not accepted")
    assert not set(tab.wait_for_tiles()) & tab.get_labels().keys()
    tab.press_keys("ArrowRight")
    expect(tab["#grid figure"].nth(1)).to_have_attribute("aria-selected", "true")


def test_progress_panel_matches_evaluate_and_help_dialog_toggles(context, trained_survey, cli):
    sheet = trained_survey.project_directory / "holdout.csv"
    cli("suggest", "--batch", 0, "--holdout", 40, "--out", sheet)
    trained_survey.fill_sheet(sheet)
    cli("label", sheet)
    with ReviewServer(trained_survey.project_directory) as server:
        tab = ReviewPage.open_tab(context, server, trained_survey, queue="learn")
        tab.wait_for_media()
        tab.press_keys("%")
        expect(tab["#curve text.accuracy"]).to_be_visible()
    accuracy = cli("evaluate", "--json").json["accuracy"]
    displayed_percent = (
        tab["#curve text.accuracy"].text_content().removeprefix("accuracy ").rstrip("%")
    )
    assert int(displayed_percent) == pytest.approx(100 * accuracy, abs=0.5)
    tab.press_keys("?")
    expect(tab["#help"]).to_be_visible()
    tab.press_keys("?")
    expect(tab["#help"]).to_be_hidden()
