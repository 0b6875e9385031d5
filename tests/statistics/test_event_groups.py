"""Totals of groups, within one frame and across the frames of an event."""

import json
from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from camtrap_al.domain.annotation import Observation
from camtrap_al.domain.groups import get_exact_count
from camtrap_al.statistics.ecology.event_groups import merge_frames
from tests.formats.survey_records import make_media_record, run_export
from tests.projects import read_rows


def make_group(count=None, **attributes):
    """Return a boar observation with `count` and `attributes`."""
    return Observation.from_attributes("boar", count, attributes)


SOW = make_group(1, sex="female", life_stage="adult")
UNCOUNTED_SOW = make_group(sex="female", life_stage="adult")
TUSKER = make_group(1, sex="male", life_stage="adult")
PIGLETS = make_group(2, life_stage="juvenile")
FEMALE, ADULT = make_group(1, sex="female"), make_group(1, life_stage="adult")
CASES = {
    "conflicting groups": ([[SOW], [PIGLETS]], [SOW, PIGLETS]),
    "repeated group": ([[SOW], [SOW, PIGLETS], [PIGLETS]], [SOW, PIGLETS]),
    "no attributes": ([[SOW], [make_group(1)], [make_group()]], [SOW]),
    "fewer attributes": ([[SOW], [FEMALE], [ADULT]], [SOW]),
    "complementary attributes": ([[FEMALE], [ADULT]], [SOW]),
    "unknown sex": ([[SOW], [make_group(1, sex="Unknown")]], [SOW]),
    "total covers the groups": ([[SOW], [PIGLETS], [make_group(3)]], [SOW, PIGLETS]),
    "total exceeds the groups": ([[SOW], [make_group(4)]], [SOW, make_group(3)]),
    "largest count": ([[make_group(2)], [make_group(5)], [make_group()]], [make_group(5)]),
    "uncounted group": ([[UNCOUNTED_SOW, PIGLETS], [make_group(2)]], [UNCOUNTED_SOW, PIGLETS]),
    "counted in another frame": ([[UNCOUNTED_SOW, PIGLETS], [SOW]], [SOW, PIGLETS]),
    "counted by a total": ([[UNCOUNTED_SOW, PIGLETS], [make_group(3)]], [SOW, PIGLETS]),
    "rematching": ([[SOW, TUSKER], [ADULT, FEMALE]], [SOW, TUSKER]),
    "female and juveniles": ([[FEMALE], [PIGLETS]], [FEMALE, PIGLETS]),
    "female, juveniles and their total": (
        [[FEMALE], [PIGLETS], [make_group(3)]],
        [FEMALE, PIGLETS],
    ),
    "individuals": (
        [[make_group(1, individual="F1")], [make_group(1, individual="F2")]],
        [make_group(1, individual="F1"), make_group(1, individual="F2")],
    ),
}


def make_media_records(frames):
    """Return one record per list of observations in `frames`, one second apart."""
    return [
        make_media_record(f"A/{index}.jpg", "boar", minutes=index / 60)._replace(
            observations=tuple(frame)
        )
        for index, frame in enumerate(frames)
    ]


@pytest.mark.parametrize(("frames", "expected"), CASES.values(), ids=CASES)
def test_merge_frames_is_order_independent(frames, expected):
    for ordered_frames in permutations(map(tuple, frames)):
        assert sorted(merge_frames(ordered_frames), key=repr) == sorted(expected, key=repr)


def test_merge_frames_ignores_behaviour_and_notes():
    frames = [(make_group(2, behaviour="rooting"),), (make_group(2, behaviour="run", notes="x"),)]
    assert get_exact_count(merge_frames(frames)) == 2


groups = st.builds(
    make_group,
    st.integers(1, 999),
    sex=st.sampled_from(["", "female", "male"]),
    life_stage=st.sampled_from(["", "adult", "juvenile"]),
)


@given(st.lists(st.lists(groups, min_size=1, max_size=3).map(tuple), min_size=1, max_size=4))
def test_merge_frames_keeps_every_description_and_bounds_the_total(frames):
    merged = merge_frames(frames)
    frame_totals = [get_exact_count(frame) for frame in frames]
    assert max(frame_totals) <= sum(group.count or 0 for group in merged) <= sum(frame_totals)
    for group in (group for frame in frames for group in frame):
        matches = [other for other in merged if {*group.attributes} <= {*other.attributes}]
        assert get_exact_count(matches) >= group.count


@pytest.mark.parametrize(("format", "column"), [("events", "count"), ("camtrapr", "Count")])
@pytest.mark.parametrize(
    ("frames", "expected"),
    [
        ([[UNCOUNTED_SOW, PIGLETS]], ""),
        ([[SOW], [PIGLETS], [make_group(1)]], "3"),
        ([[FEMALE], [make_group(6, life_stage="juvenile")]], "7"),
    ],
)
def test_event_count_sums_distinct_groups(tmp_path, format, column, frames, expected):
    (event,) = read_rows(run_export(tmp_path, format, make_media_records(frames))[0])
    assert event[column] == expected


def test_package_event_has_the_groups_of_all_frames(tmp_path):
    package, _ = run_export(tmp_path, "camtrap-dp", make_media_records([[SOW], [PIGLETS], [ADULT]]))
    assert {
        (row["count"], row["sex"], row["lifeStage"])
        for row in read_rows(package / "observations.csv")
        if row["observationLevel"] == "event"
    } == {("1", "female", "adult"), ("2", "", "juvenile")}


def test_megadetector_has_no_total_for_an_uncounted_group(tmp_path):
    output_path, _ = run_export(
        tmp_path, "megadetector", make_media_records([[UNCOUNTED_SOW, PIGLETS]])
    )
    assert json.loads(output_path.read_text())["images"][0]["camtrap_al"]["species"] == {
        "boar": None
    }
