"""Searching for media by filters, and correcting the results."""

from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import expect

from camtrap_al.domain.annotation import Scope, Source
from camtrap_al.services.history import undo_edit
from camtrap_al.services.prediction.snapshot import Snapshot
from camtrap_al.storage.media import Role
from camtrap_al.storage.media_index import Filters, MediaIndex
from camtrap_al.web.browsing import build_browse_entries
from tests.conftest import CliRunner
from tests.projects import SPECIES_FRACTIONS, create_synthetic_survey, read_rows, write_rows
from tests.web.review_page import ReviewPage, mark_firefox


def sample_optional(*values):
    """Return a strategy that draws None or one of `values`."""
    return st.sampled_from([None, None, *values])


DAYS = sample_optional(date(2025, 5, 1), date(2025, 5, 3), date(2025, 5, 9))
FILTERS = st.builds(
    Filters,
    sample_optional(*SPECIES_FRACTIONS, "moa"),
    sample_optional("cam01", "cam03"),
    DAYS,
    DAYS,
    sample_optional(*Source),
    sample_optional("test", "bo"),
    sample_optional(0.505, 0.905),
    sample_optional(0.805, 0.995),
    sample_optional("m02/img", "_001", "%"),
)


@pytest.fixture(scope="module")
def indexed_survey(tmp_path_factory):
    """An index that was refreshed between edits, and the final export as (media, row) pairs."""
    directory = tmp_path_factory.mktemp("browsing")
    survey, cli = (
        create_synthetic_survey(directory, 4, 600, noise=0.8),
        CliRunner(directory / "project"),
    )
    with survey.open_project() as project:
        index = MediaIndex(project)
        index.warm_cache()
        survey.record_true_labels(survey.list_paths(held_out=False)[:300:3])
        index.warm_cache()
        survey.record_true_labels(survey.list_paths(held_out=False)[600:630])
        index.warm_cache()
        undo_edit(project, "test")
        rows = [
            {"path": path, "label": "fox; deer"} for path in survey.list_paths(held_out=False)[-9:]
        ]
        cli("label", write_rows(directory / "bo.csv", rows), "--labeller", "bo")
        cli("suggest", "--batch", 0, "--holdout", 300, "--out", directory / "sheet.csv")
        survey.fill_sheet(directory / "sheet.csv")
        cli("label", directory / "sheet.csv", "--labeller", "test")
        cli("accept", "--precision", 0.85)
        Snapshot(project).publish_predictions()
        cli("export", "--out", directory / "export.csv")
        ids_by_path = {path: media_id for media_id, path in enumerate(survey.true_labels, 1)}
        media_by_id = project.media.get_media_by_ids(ids_by_path.values())
        yield (
            index,
            [
                (media_by_id[ids_by_path[row["path"]]], row)
                for row in read_rows(directory / "export.csv")
            ],
        )


def matches_filters(media, row, filters):
    """Return whether `media`, with its exported `row`, satisfies `filters`."""
    has_label_filter = any(
        (
            filters.species,
            filters.source,
            filters.labeller,
            filters.min_confidence,
            filters.max_confidence,
        )
    )
    if has_label_filter and row["source"] == "model" and media.role != Role.POOL:
        return False
    if (filters.min_confidence or filters.max_confidence) and row["source"] == "human":
        return False
    return (
        filters.species in (None, *row["label"].split("; "))
        and filters.camera in (None, media.camera)
        and (filters.first_day or date.min)
        <= media.taken_at.date()
        <= (filters.last_day or date.max)
        and filters.source in (None, row["source"])
        and filters.labeller in (None, row["labeller"])
        and (filters.min_confidence or 0)
        <= float(row["confidence"] or 0)
        <= (filters.max_confidence or 1)
        and (filters.path or "").lower() in media.path.lower()
    )


def test_fixture_has_every_label_source(indexed_survey):
    assert {row["source"] for _, row in indexed_survey[1]} == {*Source}


@given(FILTERS)
def test_search_results_match_the_export(indexed_survey, filters):
    index, exported_rows = indexed_survey
    expected = [media for media, row in exported_rows if matches_filters(media, row, filters)]
    expected.sort(key=lambda media: (media.camera, media.taken_at))
    actual_ids, offset = [], 0
    while offset is not None:
        page = index.search_media(filters, offset, 500)
        assert (page.preceding_count, page.total_count) == (len(actual_ids), len(expected))
        actual_ids, offset = actual_ids + page.media_ids, page.next_offset
    assert actual_ids == [media.id for media in expected]


@mark_firefox
def test_browse_filters_opens_and_corrects_media(tab):
    tab.wait_for_media()
    tab.click_buttons("Browse")
    expect(tab["#instruction-text"]).to_have_text("1 to 24 of 3,000 photos")
    tab["[name=camera]"].select_option("cam04")
    expect(tab["#instruction-text"]).to_have_text("1 to 24 of 600 photos")
    tab.wait_for_tiles()
    tab.click_buttons("Next page")
    expect(tab["#instruction-text"]).to_have_text("25 to 48 of 600 photos")
    tab["[name=path]"].fill("nowhere")
    tab.press_keys("Enter")
    expect(tab["#idle-title"]).to_have_text("No photo matches")
    tab["[name=path]"].fill("00599")
    tab.press_keys("Enter")
    assert tab.wait_for_media() == 2400
    tab.press_keys("moose", "Enter")
    tab.expect_status("Saved moose")
    assert tab.get_species(2400) == ("moose",)


def test_recent_panel_revises_an_edit_and_keeps_later_edits(context, shared_server):
    tab = ReviewPage.open_tab(context, *shared_server, queue="learn")
    mistaken_id, later_id = tab.annotate_with_keys("zebra", "Enter"), tab.annotate_correctly()
    tab.click_buttons("Recent")
    row = tab["#recent li"].filter(has_text="zebra")
    row.get_by_text("Undo").click()
    expect(row).to_have_class("undone")
    assert (mistaken_id in tab.get_labels(), later_id in tab.get_labels()) == (False, True)
    row.get_by_text("Redo").click()
    expect(row).to_have_class("")
    assert tab.get_species(mistaken_id) == ("zebra",)
    row.get_by_text("Open").click()
    assert tab.wait_for_media() == mistaken_id
    tab.press_keys("okapi", "Enter")
    tab.expect_status("Saved okapi")
    assert (tab.get_species(mistaken_id), later_id in tab.get_labels()) == (("okapi",), True)


def test_accepted_media_is_corrected_with_burst_scope(indexed_survey):
    media = next(media for media, row in indexed_survey[1] if row["source"] == "accepted")
    (entry,) = build_browse_entries(indexed_survey[0]._project, [media.id])
    assert entry.task.scope == Scope.BURST
