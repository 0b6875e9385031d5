"""Browser tests on real files: `init --review`, and clip playback."""

import time
from datetime import datetime

import pytest
from playwright.sync_api import expect

from camtrap_al.storage.project import Project
from tests.media.clips import draw_animal_frames, write_clip
from tests.services.memory_cards import write_card
from tests.web.browser_actions import ReviewServer
from tests.web.review_page import ReviewPage, mark_firefox

# Codecs that no browser plays, and one that they do.
CODECS_BY_PATH = {"A/1.AVI": "mjpeg", "B/2.ASF": "wmv2", "C/3.MP4": "libx264"}
ONSET_SECONDS = 9

ANIMAL_POSITION_SCRIPT = """() => {
  const canvas = document.getElementById("media");
  const { data } = canvas.getContext("2d").getImageData(0, canvas.height / 2, canvas.width, 1);
  return data.findIndex((value, index) => index % 4 === 0 && value > 245) / data.length;
}"""


def wait_until_embedded(server, directory):
    """Wait until the project in `directory` has no pending media, or `server` exits."""
    with Project(directory) as project:
        while project.inventory.count_pending_media() and server.process.poll() is None:
            time.sleep(0.2)


@pytest.fixture(scope="module")
def ingesting_server(tmp_path_factory, small_backbone):
    """An `init --review` server for stills and clips, and its project directory."""
    directory = tmp_path_factory.mktemp("ingestion")
    write_card(directory / "photos/D", 12, datetime(2024, 5, 6))
    for seed, (path, codec) in enumerate(CODECS_BY_PATH.items()):
        write_clip(directory / "photos" / path, draw_animal_frames(seed=seed), codec)
    options = ["--backbone", small_backbone]
    with ReviewServer.start_with_init(
        directory / "project", directory / "photos", *options
    ) as server:
        yield server, directory / "project"
        wait_until_embedded(server, directory / "project")  # otherwise the stop interrupts it
        output = server.stop()
    assert "Traceback" not in output and "leaked" not in output
    assert server.process.returncode == 0


def test_init_review_displays_media_once_embedded(context, ingesting_server):
    tab = ReviewPage.open_tab(context, ingesting_server[0], None)
    media_id = tab.annotate_with_keys("fox", "Enter")
    expect(tab["#embedding-status"]).to_be_hidden()
    with Project(ingesting_server[1]) as project:
        assert project.labels.get_current_labels([media_id])[media_id].species == ("fox",)


@mark_firefox
@pytest.mark.parametrize("path", CODECS_BY_PATH)
def test_clip_playback_starts_at_the_animal_onset(context, ingesting_server, path):
    server, directory = ingesting_server
    wait_until_embedded(server, directory)
    with Project(directory) as project:
        media_id = next(
            candidate_id
            for candidate_id, name in project.media.iter_paths(range(1, 99))
            if name == path
        )
        # The tiny backbone cannot tell which frame shows the animal best.
        project.db.execute("UPDATE media SET clearest_frame = 105 WHERE id = ?", (media_id,))
    clip_urls = []
    context.on(
        "request",
        lambda request: f"/clips/{media_id}?" in request.url and clip_urls.append(request.url),
    )
    tab = ReviewPage.open_tab(context, server, None, media_ids=[media_id])
    assert tab.wait_for_media() == media_id
    for comparison in ("< 0", "> 0", "< 0"):  # the animal is absent, present, then absent
        tab.page.wait_for_function(f"() => ({ANIMAL_POSITION_SCRIPT})() {comparison}")
    start_seconds = float(clip_urls[0].partition("start=")[2].partition("&")[0])
    assert ONSET_SECONDS - 2.5 <= start_seconds <= ONSET_SECONDS + 0.5
    tab.click_buttons("Stop")
    tab["#seek"].fill("2")
    expect(tab["#frame-text"]).to_contain_text("2.0 s")
