"""Clip decoding, frame sampling, playback and limits."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from camtrap_al.media import video
from camtrap_al.media.headers import read_header
from camtrap_al.media.image import UnreadableMediaError
from camtrap_al.media.video import iter_playback_frames, read_frames
from camtrap_al.media.video_sampling import SAMPLED_FRAMES, sample_clip
from tests.media.clips import draw_animal_frames, write_clip

IMAGES = draw_animal_frames()


def find_animal_x(image):
    """Return the left edge of the white square in `image`, or None if it is absent."""
    columns = np.flatnonzero(np.asarray(image.convert("L"))[60] > 190)
    return columns[0] if len(columns) else None


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    """An H.264 AVI file of `IMAGES` with a key frame every 10 frames."""
    return write_clip(tmp_path_factory.mktemp("clip") / "a.avi", IMAGES, g="10")


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.AVI", "mjpeg", {}),
        ("a.avi", "libx264", {"g": "10"}),
        ("a.mp4", "libx264", {}),
        ("a.MOV", "libx264", {"g": "25"}),
        ("a.asf", "msmpeg4v2", {}),
    ],
)
def test_sample_clip_finds_brief_motion_with_correct_frame_numbers(tmp_path, name, codec, options):
    file = write_clip(tmp_path / name, IMAGES, codec, **options)
    metadata, frames = sample_clip(file, include=[101, 9999])
    assert (metadata.width, metadata.height, metadata.clip.duration) == (160, 120, 15)
    assert 70 <= metadata.clip.first_frame <= 90
    assert len(frames) <= SAMPLED_FRAMES + 1
    animal_frames = [frame for frame in frames if 90 <= frame.number < 120]
    assert {frame.number for frame in animal_frames} > {101}
    reread_images = read_frames(file, [frame.number for frame in animal_frames])
    for frame, image in zip(animal_frames, reread_images, strict=True):
        assert abs(find_animal_x(frame.image) - 4 * (frame.number - 90)) <= 1
        assert image.tobytes() == frame.image.tobytes()


def test_sample_clip_selects_background_and_distinct_frames(tmp_path):
    images = [IMAGES[0]] * 60 + [image for image in IMAGES[95:116:10] for _ in range(30)]
    frames = sample_clip(write_clip(tmp_path / "a.mp4", images, g="10")).frames
    assert [find_animal_x(frame.image) for frame in frames] == [None, 20, 60, 100]


def test_sample_clip_selects_two_frames_of_static_clip(tmp_path):
    assert len(sample_clip(write_clip(tmp_path / "a.mp4", IMAGES[:1] * 150)).frames) == 2


def test_playback_starts_at_requested_time(clip):
    playback_frames = list(iter_playback_frames(clip, 9.5, max_side=160, rate=5))
    assert [second for second, _ in playback_frames[:3]] == [9.5, 9.7, 9.9]
    assert [find_animal_x(image) for _, image in playback_frames[:3]] == [20, 28, 36]
    assert playback_frames[-1][0] == 14.9


def test_truncated_clip_is_read_up_to_truncation(clip, tmp_path):
    data = clip.read_bytes()
    (tmp_path / "cut.avi").write_bytes(data[: 3 * len(data) // 4])
    assert 5 < sample_clip(tmp_path / "cut.avi").metadata.clip.duration < 15


@given(st.floats(0, 1), st.binary(min_size=1, max_size=200), st.booleans())
def test_corrupt_clip_yields_frames_or_error_message(
    clip, relative_offset, corrupt_bytes, is_truncated
):
    data = clip.read_bytes()
    offset = int(relative_offset**3 * len(data))
    file = clip.with_name("damaged.avi")
    file.write_bytes(
        data[:offset]
        + corrupt_bytes
        + (b"" if is_truncated else data[offset + len(corrupt_bytes) :])
    )
    try:
        read_header(file)
        assert sample_clip(file).frames
    except UnreadableMediaError as error:
        assert str(error)


def test_playlist_is_rejected(clip):
    playlist = clip.with_name("list.avi")
    playlist.write_text(f"ffconcat version 1.0\nfile {clip.name}\n")
    with pytest.raises(UnreadableMediaError, match="not a video"):
        sample_clip(playlist)


@pytest.mark.parametrize("limit", ["MAX_SECONDS", "MAX_FRAME_PIXELS"])
def test_limits_are_enforced_before_decoding(clip, monkeypatch, limit):
    monkeypatch.setattr(video, limit, 10)
    with pytest.raises(UnreadableMediaError, match="limit"):
        read_header(clip)


def test_real_clips_have_expected_durations(shared_directory):
    files = [
        path for path in (shared_directory / "data/videos").glob("*/*") if path.suffix != ".JPG"
    ]
    durations = sorted(round(sample_clip(file).metadata.clip.duration) for file in files)
    assert durations == [15, 15, 15, 15, 61]
