"""Frame numbers agree with a full sequential decode."""

import av
import pytest

from camtrap_al.media.video import frame_to_image, open_clip
from camtrap_al.media.video_sampling import sample_clip
from tests.media.clips import draw_animal_frames, write_clip

IMAGES = draw_animal_frames(frame_count=34, entry_frame=0, exit_frame=34)
X265 = "log-level=none:pools=none:keyint=8:min-keyint=8:scenecut=0:b-adapt=0:bframes=3"
X264 = "keyint=8:min-keyint=8:scenecut=0:b-adapt=0:bframes=3"
ENCODERS = {
    "open HEVC": ("libx265", {"x265-params": f"{X265}:open-gop=1"}),
    "closed HEVC with leading frames": ("libx265", {"x265-params": f"{X265}:open-gop=0:radl=2"}),
    "open H.264": ("libx264", {"x264-params": f"{X264}:open-gop=1"}),
    "closed H.264": ("libx264", {"x264-params": X264}),
    "intra-refresh H.264": ("libx264", {"x264-params": "keyint=8:bframes=0:intra-refresh=1"}),
    "MPEG-2": ("mpeg2video", {"g": "9", "bf": "2"}),
    "MPEG-4": ("mpeg4", {"g": "9", "bf": "2"}),
}


def write_encoded_clip(file, encoder):
    """Write `IMAGES` to `file` with the `ENCODERS` entry `encoder`, and return `file`."""
    codec, options = ENCODERS[encoder]
    return write_clip(file, IMAGES, codec, rate=25, **options)


def assert_matches_sequential_decode(file):
    """Assert that random access to `file` gives the same frames as a sequential decode."""
    with av.open(file) as container:
        expected = [frame_to_image(frame).tobytes() for frame in container.decode(video=0)]
    numbers = range(len(expected))
    assert len(set(expected)) == len(expected) > 10
    requests = [[number] for number in numbers] + [numbers[3::step] for step in (1, 2, 7, 9, 17)]
    for request in requests:
        with open_clip(file) as clip:
            actual = [
                (number, frame_to_image(frame).tobytes())
                for number, frame in clip.iter_frames(request)
            ]
            assert clip.frame_count == len(expected)
        assert [number for number, _ in actual] == list(request)
        assert [number for number, pixels in actual if pixels != expected[number]] == []
    for frame in sample_clip(file, include=numbers[::5]).frames:
        assert frame.image.tobytes() == expected[frame.number]


@pytest.mark.parametrize(
    ("encoder", "extension"),
    [
        *((encoder, "mp4") for encoder in ENCODERS),
        *(("open HEVC", extension) for extension in ("mkv", "mts")),
        *(("MPEG-2", extension) for extension in ("mpg", "mts", "avi")),
        ("open H.264", "avi"),
        ("MPEG-4", "avi"),
    ],
)
def test_frames_match_a_sequential_decode(tmp_path, encoder, extension):
    assert_matches_sequential_decode(write_encoded_clip(tmp_path / f"clip.{extension}", encoder))


@pytest.mark.parametrize("encoder", ["open HEVC", "open H.264", "MPEG-2"])
@pytest.mark.parametrize("cut", ["at a key frame", "inside a GOP", "by an edit list"])
def test_frames_of_a_trimmed_clip_match_a_sequential_decode(tmp_path, encoder, cut):
    extension = "mp4" if cut == "by an edit list" else "mts"
    source_file = write_encoded_clip(tmp_path / f"source.{extension}", encoder)
    trimmed_file = tmp_path / f"trimmed.{extension}"
    with av.open(source_file) as source, av.open(trimmed_file, "w") as target:
        stream = target.add_stream_from_template(source.streams.video[0])
        packets = [packet for packet in source.demux(video=0) if packet.size]
        second_key_index = [index for index, packet in enumerate(packets) if packet.is_keyframe][1]
        start = {"at a key frame": second_key_index, "inside a GOP": second_key_index + 4}
        for packet in packets[start.get(cut, 0) :]:
            if cut == "by an edit list":  # the muxer hides frames with a negative timestamp
                packet.pts -= 3 * packet.duration
                packet.dts -= 3 * packet.duration
            packet.stream = stream
            target.mux(packet)
    assert_matches_sequential_decode(trimmed_file)
