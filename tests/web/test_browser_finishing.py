"""Browser tests of the `finish` queue, from an unlabelled survey to completion."""

import pytest
from playwright.sync_api import expect

from tests.projects import create_synthetic_survey, read_rows
from tests.web.browser_actions import ReviewServer
from tests.web.review_page import ReviewPage, get_burst_ids, mark_firefox

READY_SELECTOR = '[data-ready="true"], #idle.finished:visible'


def annotate_until_finished(tab):
    """Annotate every page correctly, and return the counts of single items and of tiles."""
    single_count = tile_count = 0
    while True:
        tab[READY_SELECTOR].first.wait_for()
        if tab["#idle.finished"].is_visible():
            return single_count, tile_count
        if tab["#grid"].is_visible():
            tile_count += confirm_grid_correctly(tab)
        else:
            media_id = tab.wait_for_media()
            tab.press_keys(*tab.get_species_keys(tab.true_species[media_id]))
            expect(tab[f'#media:visible[data-media-id="{media_id}"]']).to_have_count(0)
            single_count += 1


def confirm_grid_correctly(tab):
    """Correct the mispredicted tiles in `tab`, confirm the page, and return its tile count."""
    media_ids = tab.wait_for_tiles()
    for index, (media_id, caption) in enumerate(zip(media_ids, tab.get_captions(), strict=True)):
        if caption != tab.true_species[media_id]:
            tab["#grid figure"].nth(index).click()
            tab.press_keys(*tab.get_species_keys(tab.true_species[media_id]))
            if tab.true_species[media_id] == "empty" and tab.wait_for_dialog():
                tab.click_buttons("The whole burst is empty")
            expect(tab["#grid span"].nth(index)).to_have_text(tab.true_species[media_id])
    tab.wait_for_tiles()
    tab.press_keys("Enter")
    expect(tab[f'#grid:visible [data-media-id="{media_ids[0]}"]']).to_have_count(0)
    return len(media_ids)


@mark_firefox
def test_finish_queue_completes_an_unlabelled_survey_with_accepted_rows(context, tmp_path, cli):
    species_fractions = {"empty": 0.95, "deer": 0.03, "fox": 0.02}
    survey = create_synthetic_survey(
        tmp_path, 6, 1500, species_fractions=species_fractions, noise=0.5
    )
    with ReviewServer(survey.project_directory) as server:
        tab = ReviewPage.open_tab(context, server, survey)
        expect(tab["#survey-progress-text"]).to_contain_text("0 of 3,000 bursts · about")
        single_count, tile_count = annotate_until_finished(tab)
        expect(tab["#survey-progress-text"]).to_have_text("3,000 of 3,000 bursts · finished")
    assert single_count and tile_count and single_count + tile_count < 1000
    assert cli("status", "--json").json["finished"]
    cli("export", "--out", tmp_path / "labels.csv")
    rows = read_rows(tmp_path / "labels.csv")
    assert {row["source"] for row in rows} == {"human", "accepted"}
    assert sum(row["label"] == survey.true_labels[row["path"]] for row in rows) >= 0.95 * len(rows)


def test_tile_plays_its_burst_and_propagates_its_annotation(context, trained_survey):
    with ReviewServer(trained_survey.project_directory) as server:
        tab = ReviewPage.open_tab(context, server, trained_survey, layout="grid")
        media_id = next(
            frame_id
            for frame_id in tab.wait_for_tiles()
            if not get_burst_ids(frame_id) & tab.get_labels().keys()
        )
        tab[f'#grid [data-media-id="{media_id}"]'].click()
        for frame_id in sorted(get_burst_ids(media_id) - {media_id}):
            tab.page.wait_for_selector(f'#grid [data-frame-id="{frame_id}"]')
        tab.press_keys("otter", "Enter")
        tab.expect_status("Saved otter")
    assert {
        frame_id: tab.get_labels()[frame_id].inherited for frame_id in get_burst_ids(media_id)
    } == {frame_id: frame_id != media_id for frame_id in get_burst_ids(media_id)}


@pytest.mark.parametrize("layout", ["single", "grid"])
def test_missing_file_accepts_only_unknown(context, tmp_path, layout):
    survey = create_synthetic_survey(tmp_path, 2, 30)
    survey.add_cameras(1, 3)
    survey.record_true_labels(list(survey.true_labels)[:60])
    (survey.media_root / "cam03").unlink()
    with ReviewServer(survey.project_directory) as server:
        tab = ReviewPage.open_tab(context, server, survey, layout=layout)
        tab['[data-ready="true"]'].wait_for()
        tab.press_keys("0")
        expect(tab["#banner"]).to_contain_text("only be answered Unknown")
        assert len(tab.get_labels()) == 60
        tab.press_keys(".")
        tab.expect_status("Saved unknown")
        if layout == "grid":
            tab.wait_for_tiles()
            tab.press_keys("Enter")
        expect(tab["#idle.finished"]).to_be_visible()
    assert {tab.get_species(media_id) for media_id in (61, 62, 63)} == {("unknown",)}


def test_people_queue_displays_media_of_people(context, survey):
    survey.true_labels = {
        path: name.replace("deer", "hiker") for path, name in survey.true_labels.items()
    }
    survey.record_true_labels(survey.list_paths(held_out=False)[:120:3])
    with ReviewServer(survey.project_directory) as server:
        tab = ReviewPage.open_tab(context, server, survey)
        tab[READY_SELECTOR].first.wait_for()
        tab.select_queue("May hold a person")
        expect(tab["body"]).to_contain_text("may hold a person or a vehicle")
        media_id = tab.annotate_with_keys("hiker; dog", "Enter")
    assert tab.true_species[media_id] == "hiker"
    assert tab.get_species(media_id) == ("hiker", "dog")


def test_progress_panel_reports_shown_predictions_and_no_zero_percentage(context, tmp_path):
    survey = create_synthetic_survey(tmp_path, camera_count=1)
    with ReviewServer(survey.project_directory) as server:
        ReviewPage.open_tab(context, server, survey)
        blind_text, prediction_shown_text, *unseen_species_texts = context.pages[0].evaluate(
            """async () => {
              const main = document.querySelector("script[type=module]").src;
              const view = await import(new URL("progress.js", main));
              return [
                ...[0, 7].map((count) =>
                  view.formatSampleDescription({ n_holdout: 40, n_guess_in_view: count })),
                ...[0, 0.0003, 0.02].map((high) =>
                  view.formatUnseenSpecies({ unmet_species_chance: { value: 0, high } })),
              ];
            }"""
        )
    assert "guess in view" not in blind_text and "guess in view: 7." in prediction_shown_text
    assert [text[:11] for text in unseen_species_texts] == [
        "Every photo",
        "Less than 0",
        "Up to 2.0% ",
    ]
