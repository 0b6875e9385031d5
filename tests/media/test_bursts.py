"""Burst grouping and clock problem detection."""

import csv
import random
from collections import Counter
from datetime import datetime
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from camtrap_al.media.bursts import MAX_SIMILAR_SHOTS, MAX_TIMED_SHOTS, find_bursts
from camtrap_al.media.clocks import ClockFault, find_clock_problems
from camtrap_al.media.image import decode_image, read_bytes
from camtrap_al.media.metadata import extract_image_metadata
from camtrap_al.media.shots import Shot
from tests.media.images import make_shots, make_signature

FACTORY_TIME = datetime(2017, 1, 1)
DAY = 86400


def get_burst_sizes(shots):
    """Return the number of `shots` in each burst."""
    return list(Counter(find_bursts(shots)).values())


def randomise_names(shots):
    """Return `shots` with random file names that carry no order."""
    rng = random.Random(0)
    return [shot._replace(path=f"A/{rng.getrandbits(96):x}.jpg") for shot in shots]


def test_gap_over_one_minute_starts_new_burst():
    assert find_bursts(make_shots([0, 1, 61, 122, 123, 5000])) == [0, 0, 0, 1, 1, 2]
    assert find_bursts([]) == []


def test_sequence_ids_take_precedence_over_times():
    ids = ["b", "a", "b", None, None]
    shots = [
        shot._replace(sequence=sequence_id)
        for shot, sequence_id in zip(make_shots([0, 1, 2, 3, 4]), ids, strict=True)
    ]
    assert find_bursts(shots) == [0, 1, 0, 2, 2]


def test_burst_continues_across_card_subdirectories():
    shots = make_shots([0, 1], "A/DCIM/100RECNX", first_number=9998) + make_shots(
        [2, 500], "A/DCIM/101RECNX"
    )
    assert find_bursts(shots) == [0, 0, 0, 1]


def test_cards_with_equal_reset_times_do_not_interleave():
    shots = make_shots([0, 2, 900, 902], "may", FACTORY_TIME) + make_shots(
        [1, 3, 901, 903], "june", FACTORY_TIME
    )
    assert get_burst_sizes(shots) == [2, 2, 2, 2]


def test_clock_reset_at_every_trigger_separates_bursts():
    assert get_burst_sizes(make_shots([0, 1, 2] * 40, start=FACTORY_TIME)) == [3] * 40


def test_unordered_names_are_grouped_by_time():
    shots = randomise_names(
        make_shots([hour * 3600 + second for hour in range(20) for second in range(3)])
    )
    assert get_burst_sizes(shots) == [3] * 20
    assert find_clock_problems(shots) == []


def test_bursts_are_preserved_across_species_directories():
    shots = [
        shot._replace(path=shot.path.replace("A/", "empty/" if index % 3 == 2 else "deer/"))
        for index, shot in enumerate(
            make_shots([day * DAY + second for day in range(9) for second in range(3)])
        )
    ]
    assert get_burst_sizes(shots) == [3] * 9


@pytest.mark.parametrize("second", [None, 0], ids=["missing", "stuck"])
@pytest.mark.parametrize("rename", [list, randomise_names])
def test_similar_shots_are_grouped_without_valid_times(second, rename):
    signatures = [
        make_signature(burst, animal_offset=40 * shot) for burst in range(4) for shot in range(3)
    ]
    assert get_burst_sizes(rename(make_shots([second] * 12, signatures=signatures))) == [3] * 4


def test_occluded_frame_remains_in_its_burst():
    assert get_burst_sizes(
        make_shots(
            [None] * 4,
            signatures=[make_signature(1), make_signature(2), make_signature(1), make_signature(3)],
        )
    ) == [3, 1]


def test_uniform_frames_of_different_brightness_are_separate():
    assert get_burst_sizes(
        make_shots([None] * 2, signatures=[bytes([10] * 192), bytes([160] * 192)])
    ) == [
        1,
        1,
    ]


@pytest.mark.parametrize(
    ("seconds", "max_size"),
    [
        (range(0, 2000, 2), MAX_TIMED_SHOTS),
        (range(0, 60_000, 60), 16),
        ([0] * 1000, MAX_SIMILAR_SHOTS),
        ([None] * 1000, MAX_SIMILAR_SHOTS),
    ],
    ids=["wind", "time-lapse", "stuck", "missing"],
)
@pytest.mark.parametrize("rename", [list, randomise_names])
def test_burst_size_is_bounded(seconds, max_size, rename):
    burst_sizes = get_burst_sizes(
        rename(make_shots(seconds, signatures=[make_signature(0)] * 1000))
    )
    assert max(burst_sizes) <= max_size
    assert len(burst_sizes) < 200


def test_long_run_is_split_between_triggers():
    shots = make_shots([trigger * 20 + shot for trigger in range(100) for shot in range(3)])
    assert all(size % 3 == 0 for size in get_burst_sizes(shots))


@given(st.lists(st.none() | st.integers(0, 400), max_size=25), st.randoms())
def test_find_bursts_is_independent_of_input_order(seconds, rng):
    shots = make_shots(
        seconds, signatures=[make_signature(index // 3) for index in range(len(seconds))]
    )
    shuffled = rng.sample(shots, len(shots))
    bursts = find_bursts(shots)
    assert dict(zip(shuffled, find_bursts(shuffled), strict=True)) == dict(
        zip(shots, bursts, strict=True)
    )
    assert set(bursts) == set(range(len(set(bursts))))


def test_similarity_recovers_real_sequences(shared_directory):
    directory = shared_directory / "data" / "missouri"
    rows = list(csv.DictReader((directory / "metadata.csv").read_text().splitlines()))[:400]
    shots = []
    for row in rows:
        data = read_bytes(directory / "images" / row["path"])
        shots.append(
            Shot(
                row["path"],
                None,
                None,
                extract_image_metadata(data, decode_image(data, 64)).signature,
            )
        )
    joined = {True: [], False: []}
    for (first_row, second_row), (first_burst, second_burst) in zip(
        pairwise(rows), pairwise(find_bursts(shots)), strict=True
    ):
        joined[first_row["sequence"] == second_row["sequence"]].append(first_burst == second_burst)
    assert sum(joined[True]) > 0.9 * len(joined[True])
    assert sum(joined[False]) < 0.2 * len(joined[False])


def test_valid_clock_has_no_problems():
    daylight_saving_shots = make_shots([0, 0, 0, 1, DAY, DAY - 3000, 2 * DAY])
    unordered_card_shots = make_shots([90 * DAY, 91 * DAY], "august") + make_shots([0, DAY], "may")
    assert (
        find_clock_problems(daylight_saving_shots)
        == find_clock_problems(unordered_card_shots)
        == []
    )


def test_reset_extends_until_clock_is_set():
    shots = make_shots([0, DAY]) + make_shots(
        [60, DAY, 9 * DAY], start=FACTORY_TIME, first_number=3
    )
    (problem,) = find_clock_problems(shots + make_shots([20 * DAY], first_number=6))
    assert problem.fault is ClockFault.RESET
    assert str(problem) == (
        "clock reset from 2024-05-18 12:07:30 to 2017-01-01 00:01:00 "
        "(3 photos, A/IMG_0003.JPG to A/IMG_0005.JPG)"
    )


def test_each_card_with_unset_clock_is_reported():
    shots = make_shots([5, 9 * DAY], "1", FACTORY_TIME) + make_shots(
        [7, 8 * DAY], "2", FACTORY_TIME
    )
    assert [(problem.first_path, problem.last_path) for problem in find_clock_problems(shots)] == [
        ("1/IMG_0001.JPG", "1/IMG_0002.JPG"),
        ("2/IMG_0001.JPG", "2/IMG_0002.JPG"),
    ]


def test_stuck_and_missing_clocks_are_reported():
    stuck, missing = find_clock_problems(make_shots([0, None, *[500] * 30, None, 900]))
    assert (stuck.fault, len(stuck.paths), stuck.first_path) == ("stuck", 30, "A/IMG_0003.JPG")
    assert (missing.fault, missing.paths) == ("missing", ("A/IMG_0002.JPG", "A/IMG_0033.JPG"))


def rename_shots(shots, names):
    """Return `shots` with the file names `names`."""
    return [shot._replace(path=f"A/{name}") for shot, name in zip(shots, names, strict=True)]


@pytest.mark.parametrize(
    "names",
    [
        ["IMG_9996.JPG", "IMG_9997.JPG", "IMG_9999.JPG", "IMG_0001.JPG", "IMG_0002.JPG"],
        ["12300007.JPG", "12310008.JPG", "12310009.JPG", "01010010.JPG", "01020011.JPG"],
        ["12300001.JPG", "12310001.JPG", "12310002.JPG", "01010001.JPG", "01020001.JPG"],
        ["30120997.JPG", "31120998.JPG", "31120999.JPG", "01010001.JPG", "02010002.JPG"],
    ],
    ids=["counter", "month and day", "daily counter", "day and month"],
)
def test_counter_wraparound_is_not_a_clock_reset(names):
    start = datetime(2023, 12, 31, 23, 59, 59)
    shots = rename_shots(make_shots([-DAY, -3600, 0, 2, DAY + 2], start=start), names)
    assert find_clock_problems(shots) == []
    assert find_bursts(shots) == [0, 1, 2, 2, 3]


def test_reset_is_detected_with_date_prefixed_names():
    shots = make_shots([0, DAY]) + make_shots([60, DAY], start=FACTORY_TIME)
    names = ["05170001.JPG", "05180002.JPG", "01010003.JPG", "01020004.JPG"]
    (problem,) = find_clock_problems(rename_shots(shots, names))
    assert problem.paths == ("A/01010003.JPG", "A/01020004.JPG")


@pytest.mark.parametrize(
    ("names", "seconds"),
    [
        (["IMG_1.JPG", "VID_2.AVI", "IMG_3.JPG", "VID_4.AVI"], [0, None, DAY, None]),
        (["IMG_5.JPG", "VID_1.AVI", "IMG_6.JPG", "VID_2.AVI"], [0, 2, DAY, DAY + 2]),
        (["P/1.JPG", "V/1.AVI", "P/2.JPG", "V/2.AVI"], [0, 2, DAY, DAY + 2]),
    ],
)
def test_still_and_following_clip_form_one_burst(names, seconds):
    shots = rename_shots(
        make_shots(seconds, signatures=[make_signature(index) for index in range(4)]), names
    )
    shots[1::2] = [shot._replace(duration=15.0) for shot in shots[1::2]]
    first, first_clip, second, second_clip = find_bursts(shots)
    assert first == first_clip != second == second_clip
    assert ClockFault.RESET not in {problem.fault for problem in find_clock_problems(shots)}


def test_restarted_sequence_ids_without_times_are_split():
    shots = make_shots([None] * 9, "may") + make_shots([None] * 9, "june")
    assert (
        get_burst_sizes(
            [shot._replace(sequence=str(index % 9 // 3)) for index, shot in enumerate(shots)]
        )
        == [3] * 6
    )


@pytest.mark.parametrize(
    "column", ["abc" * 3, ["01-Mar", "02-Mar", "03-Mar"] * 3, ["1 3", "2 3", "3 3"] * 3]
)
def test_frame_index_column_does_not_split_bursts(column):
    shots = [
        Shot(f"A/{index}.jpg", position, datetime(2024, 5, 1 + index // 3, 4, 10, index % 3), None)
        for index, position in enumerate(column)
    ]
    assert find_bursts(shots) == [0, 0, 0, 1, 1, 1, 2, 2, 2]


def test_timelapse_episodes_are_used_as_sequences():
    episodes = ["1:1|2", "1:2|2", "2:1|1"]
    shots = [Shot(f"A/{index}.jpg", episode, None, None) for index, episode in enumerate(episodes)]
    assert find_bursts(shots) == [0, 0, 1]
