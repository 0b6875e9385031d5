"""Clock shifts are edits, which `history` lists and `undo` and `redo` reverse."""

from datetime import timedelta

import pytest
from dateutil.relativedelta import relativedelta

from camtrap_al.domain.errors import UserError
from camtrap_al.services.ingestion.clocks import shift_clock
from camtrap_al.storage.project import Project, lock_ingestion
from camtrap_al.web.schemas import ReviseMessage
from tests.projects import create_synthetic_survey, write_rows
from tests.services.memory_cards import START_TIME, write_card
from tests.web.harness import ADA, DispatcherHarness

PATHS = [f"A/IMG_{number:04}.JPG" for number in range(1, 5)]


@pytest.fixture
def get_offsets(cli, tmp_path, small_backbone):
    """A function that returns the timestamp change, in minutes, of each of `PATHS` in a project."""
    write_card(tmp_path / "photos/A", 2)
    cli("init", tmp_path / "photos", "--backbone", small_backbone)

    def get_times():
        with Project(cli.project_directory) as project:
            return [
                media.taken_at for media in project.media.get_media_by_ids(range(1, 5)).values()
            ]

    initial_times = get_times()
    return lambda: [
        (time - initial_time) / timedelta(minutes=1)
        for time, initial_time in zip(get_times(), initial_times, strict=True)
    ]


def test_shifts_are_listed_and_reversed_in_any_order(cli, get_offsets):
    cli("clock", "A", "--offset", "+1d2h", "--labeller", "owner")
    cli("clock", "A", "--offset", "-59m", "--from", PATHS[2])
    rows = cli("history", "--json").json
    assert rows[0]["who"] == "owner"
    assert [row["source"] for row in rows] == [
        "clock shift of A by +1d2h",
        f"clock shift of A by -59m, {PATHS[2]} to {PATHS[3]}",
    ]
    assert cli("status", "--json").json["bursts"] == 1
    assert "clock shift of A by +1d2h (4 photos)" in cli("undo", 1).stdout
    assert get_offsets() == [0, 0, -59, -59]
    cli("undo")
    assert get_offsets() == [0, 0, 0, 0]
    assert cli("status", "--json").json["bursts"] == 2
    cli("redo", 1)
    assert get_offsets() == [26 * 60] * 4
    with lock_ingestion(cli.project_directory):
        assert "Another command" in cli.expect_error("undo")
    assert get_offsets() == [26 * 60] * 4
    cli("undo")
    assert get_offsets() == [0, 0, 0, 0]


def test_undo_and_redo_keep_timestamp_corrected_after_shift(cli, get_offsets, tmp_path):
    cli("clock", "A", "--offset", "+5h", "--to", PATHS[1])
    for hours in (-1, 0):  # the second table restores the EXIF time
        row = {"path": PATHS[0], "timestamp": str(START_TIME + timedelta(hours=hours))}
        cli("add", "--metadata", write_rows(tmp_path / "times.csv", [row]))
    assert "(1 photo)" in cli("undo").stdout
    assert get_offsets() == [0, 0, 0, 0]
    cli("redo")
    assert get_offsets() == [0, 300, 0, 0]


def test_interrupted_shift_is_rolled_back(cli, get_offsets, monkeypatch):
    def raise_interrupt(project):
        raise KeyboardInterrupt

    monkeypatch.setattr("camtrap_al.services.ingestion.clocks.regroup_media", raise_interrupt)
    with Project(cli.project_directory) as project, pytest.raises(KeyboardInterrupt):
        shift_clock(project, "A", relativedelta(hours=1), author="owner")
    assert get_offsets() == [0, 0, 0, 0]
    assert cli("history", "--json").json == []


def test_review_page_cannot_undo_shift(tmp_path):
    harness = DispatcherHarness(
        create_synthetic_survey(tmp_path, camera_count=1, media_per_camera=45)
    )
    tab = harness.open_tab()
    tab.annotate_item()
    ((camera, *_),) = harness.project.inventory.list_camera_spans()
    shift = shift_clock(harness.project, camera, relativedelta(hours=1), author=ADA.name)
    shifted_spans = harness.project.inventory.list_camera_spans()
    tab.wait_until_idle().undo_step()
    assert not harness.get_species_by_media()
    with pytest.raises(UserError, match="given in the page"):
        tab.send_message("revise_edit", ReviseMessage("a", shift.edit_id, True))
    assert harness.project.inventory.list_camera_spans() == shifted_spans
