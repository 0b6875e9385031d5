"""Camera inference from paths and tags, and `--cameras` patterns."""

from datetime import datetime, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from camtrap_al.domain.errors import UserError
from camtrap_al.media.camera_evidence import TaggedFile, infer_cameras
from camtrap_al.media.cameras import ROOT_CAMERA, CameraPattern, infer_cameras_from_paths

MAY = datetime(2024, 5, 17, 4, 10)
NAMES = st.text("abcXYZ019 _.-é()[]+", min_size=1, max_size=8).filter(lambda name: name.strip(" ."))


@pytest.mark.parametrize(
    ("path", "camera"),
    [
        ("A/DCIM/100RECNX/1.jpg", "A"),
        ("B/dcim/100GOPRO/1.jpg", "B"),
        ("site/B/101EK113/1.jpg", "site/B"),
        ("B/100_BTCF/1.jpg", "B"),
        ("B/2024-05-17/DCIM/100MEDIA/1.jpg", "B"),
        ("2024-05-17/B/1.jpg", "B"),
        ("2024/B/1.jpg", "B"),
        ("B/DCIM/MOVIE/1.avi", "B"),
        ("B/DCIM/100MEDIA (2)/1.jpg", "B"),
        ("B/100RECNX_2/1.jpg", "B"),
        ("B/Videos/1.avi", "B"),
        ("U10/U10_R4/1.jpg", "U10"),
        ("North/North_2024-05-17/1.jpg", "North"),
        ("site/2011/1.jpg", "site/2011"),
        ("site/10_11/1.jpg", "site/10_11"),
        ("Mayfield/Checkpoint 2/1.jpg", "Mayfield/Checkpoint 2"),
        ("card1/1.jpg", "card1"),
        ("100NORTH/1.jpg", "100NORTH"),
        ("DCIM/north/1.jpg", "DCIM/north"),
        ("DCIM/100RECNX/1.jpg", ROOT_CAMERA),
        ("1.jpg", ROOT_CAMERA),
    ],
)
def test_camera_is_inferred_from_single_path(path, camera):
    assert infer_cameras_from_paths([path]) == [camera]


@pytest.mark.parametrize(
    "visit",
    [
        *("06-May-2013", "May2013", "2013-05", "17.05.2024", "20240517", "5-17-24", "June"),
        *("check2", "Visit 03", "Second_visit", "2nd check", "Round-1", "SD card 2", "Fall 2023"),
        *("2024-05-01_to_2024-06-01", "check 2 2024-05-17", "download_20240517"),
        *("juin 2024", "enero_2024", "2024Q1", "Visit 1 (May)", "2nd"),
    ],
)
def test_visit_directory_is_ignored_at_any_depth(visit):
    assert (
        infer_cameras_from_paths([f"T1/{visit}/C2/1.jpg", f"T1/C2/{visit}/1.jpg"]) == ["T1/C2"] * 2
    )


LAYOUTS = {
    "species in stations": {
        "N/Red fox/1.jpg": "N", "N/Tayra/2.jpg": "N", "V/Tayra/3.jpg": "V", "V/empty/4.jpg": "V",
    },
    "Latin names": {"N/Vulpes vulpes/1.jpg": "N", "N/Eira barbara/2.jpg": "N"},
    "stations in species": {"fox/N/1.jpg": "N", "empty/N/2.jpg": "N", "fox/V/3.jpg": "V"},
    "paired cameras": {"S1/left/1.jpg": "S1/left", "S2/left/1.jpg": "S2/left"},
    "stations named after animals": {
        "Fox/1.jpg": "Fox", "Badger/1.jpg": "Badger", "P/Bear Creek/1.jpg": "P/Bear Creek",
    },
    "camtrapR with cameras": {
        "S1/fox/S1__C1__2024-05-17__04-10-00(1).JPG": "S1/C1",
        "S1/fox/S1__C2__2024-05-17__04-10-00(1).JPG": "S1/C2",
    },
    "camtrapR with unknown species": {
        "S1/Tayra/S1__2024-05-17__04-10-00(1).JPG": "S1",
        "S1/Grison/S1__2024-05-18__04-10-00(1).JPG": "S1",
    },
    "camtrapR by species alone": {
        "Tayra/S1__2024-05-17__04-10-00(1).JPG": "S1",
        "Grison/S1__2024-05-18__04-10-00(1).JPG": "S1",
        "Grison/S2__2024-05-18__04-10-00(1).JPG": "S2",
    },
    "stations before the camera's names": {
        f"all/{station}_IMG_000{number}.JPG": station for station in "AB" for number in (1, 2)
    },
    "stations before dates": {
        f"CAM{station}_2024051{day}_041000.jpg": f"CAM{station}" for station in "12" for day in "12"
    },
    "sequences before the camera's names": {
        f"A/SEQ{sequence}_IMG_000{number}.JPG": "A" for sequence in (7, 8) for number in (1, 2)
    },
    "stills and clips": {
        f"A/{kind}_2024051{day}_041000.x": "A" for kind in ("IMG", "VID") for day in "12"
    },
    "stations before bare counters": {
        f"{station}_000{number}.JPG": station for station in ("CAM01", "Ridge") for number in (1, 2)
    },
    "stations after times": {
        f"2024-05-1{day}_041000_{station}.JPG": station for station in ("A", "B") for day in "12"
    },
    "an exchanged camera's own names": {
        f"A/{maker}_000{number}.JPG": "A" for maker in ("IMG", "XYZ") for number in (1, 2)
    },
    "events before bare counters": {
        f"A/ev{event}_00{number}.JPG": "A" for event in range(5) for number in (1, 2)
    },
    "visits in the stations' own names": {
        "N_2024-05-17/1.jpg": "N", "20240614 N/1.jpg": "N", "V check 2/1.jpg": "V",
    },
    "numbers in the stations' own names": {
        f"{name}/1.jpg": name for name in ("Plot_1_2_10", "Plot_1_2_11", "Cam_2011_1", "Cam_2011_2")
    },
    "counts in species": {"N/fox/01/1.jpg": "N", "N/deer/02/2.jpg": "N", "V/fox/01/1.jpg": "V"},
    "numbered stations in species": {"all/fox/01/1.jpg": "all/01", "all/deer/02/2.jpg": "all/02"},
    "species in a card's folder": {"N/100RECNX/fox/1.jpg": "N", "N/100RECNX/empty/2.jpg": "N"},
    "stations in species, without empties": {
        "fox/Ridge/1.jpg": "Ridge", "deer/Ridge/2.jpg": "Ridge", "deer/Creek/1.jpg": "Creek",
    },
    "paired cameras at stations named after animals": {
        "Fox/left/1.jpg": "Fox/left", "Badger/left/1.jpg": "Badger/left",
    },
    "a file manager's copy": {"N/1.jpg": "N", "N - Copy/1.jpg": "N"},
}  # fmt: skip


@pytest.mark.parametrize("layout", LAYOUTS)
def test_cameras_are_inferred_for_directory_layout(layout):
    expected = LAYOUTS[layout]
    assert dict(zip(expected, infer_cameras_from_paths([*expected]), strict=True)) == expected


def make_camera_files(directories, seed, first_number=1):
    """Return 60 consecutively numbered files of one camera, spread randomly over `directories`."""
    rng = np.random.default_rng(seed)
    hours = rng.integers(1, 9, 60).cumsum().tolist()
    return [
        TaggedFile(
            f"{rng.choice(directories)}/IMG_{number:04}.JPG", None, MAY + timedelta(hours=hour)
        )
        for number, hour in enumerate(hours, first_number)
    ]


@given(st.integers(0, 999))
def test_directories_with_shared_counter_are_one_camera(seed):
    files = [
        *make_camera_files(["N/PBE", "N/лиса", "N/Tayra"], seed),
        *make_camera_files(["V/Tayra"], seed + 1),
    ]
    assert infer_cameras(files) == ["N"] * 60 + ["V"] * 60
    assert set(infer_cameras(make_camera_files(["PBE/N1", "Tayra/N1"], seed))) == {"N1"}


@given(st.integers(0, 999), st.integers(0, 999), st.integers(1, 9000))
def test_directories_with_separate_counters_are_separate_cameras(seed, other_seed, first_number):
    files = [
        *make_camera_files(["Park/Ridge"], seed),
        *make_camera_files(["Park/Creek"], other_seed, first_number),
    ]
    assert infer_cameras(files) == ["Park/Ridge"] * 60 + ["Park/Creek"] * 60


def test_relocated_camera_yields_two_stations():
    files = make_camera_files(["Park/Ridge"], 0)
    files[20:40] = [
        file._replace(path=file.path.replace("Ridge", "Creek")) for file in files[20:40]
    ]
    assert set(infer_cameras(files)) == {"Park/Ridge", "Park/Creek"}


@pytest.mark.parametrize(
    ("directory", "camera"),
    [
        *((f"N/{date}", "N") for date in ("2024", "2024/05", "2024/05/17", "240601", "010624")),
        ("240601/N", "N"),
        *((name, name) for name in ("N/2011", "N/101112", "240601")),
        ("N/2024/07", "N/07"),
    ],
)
def test_numeric_directory_matching_capture_date_is_ignored(directory, camera):
    assert infer_cameras([TaggedFile(f"{directory}/1.jpg", None, MAY)]) == [camera]


@pytest.mark.parametrize(
    ("pattern", "camera"),
    [
        ("{camera}", "Park"),
        ("*/*/{camera}", "C2"),
        ("{camera}\\*\\{Camera}\\", "Park/C2"),
        ("park/*/C{camera}", "2"),
        ("**/{camera}_*.jpg", "S7"),
        ("*/*/*/{camera}", None),
        ("other/{camera}", None),
    ],
)
def test_pattern_extracts_camera(pattern, camera):
    assert CameraPattern(pattern).match_camera("Park/May/C2/S7_IMG_1.JPG") == camera


@given(st.lists(NAMES, min_size=1, max_size=5), st.data())
def test_pattern_captures_directory_at_placeholder(directories, data):
    camera_index = data.draw(st.integers(0, len(directories) - 1))
    prefix_tokens = [data.draw(st.sampled_from(["*", name])) for name in directories[:camera_index]]
    path = "/".join(["top", *directories, "IMG_7.JPG"])
    assert (
        CameraPattern("/".join(["*", *prefix_tokens, "{camera}"])).match_camera(path)
        == directories[camera_index]
    )


@pytest.mark.parametrize("pattern", ["", "*/*", "{site}/{camera}", "{camera}" + "*a" * 9])
def test_invalid_pattern_is_rejected(pattern):
    with pytest.raises(UserError, match="--cameras"):
        CameraPattern(pattern)
