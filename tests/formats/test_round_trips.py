"""Human labels are unchanged by an export followed by an import."""

from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from camtrap_al.domain.annotation import Scope, Source
from camtrap_al.formats.common.label_file import ReadOptions
from camtrap_al.formats.label_files import read_labels
from tests.formats.survey_records import make_media_record, run_export

EDGE_CASE_NAMES = [
    "=1+1",
    "-x",
    "'=a",
    "@b",
    "a;b",
    "a,b",
    "a|b:c",
    "a\\",
    "%41",
    "na",
    "rötelmaus",
    "狐",
]
names = st.one_of(
    st.sampled_from([*EDGE_CASE_NAMES, "fox", "empty", "unknown", "person", "vehicle", "animal"]),
    st.text("ab ;,|\\'\"=%é", min_size=1, max_size=6).map(str.strip).filter(bool),
)
observations = st.dictionaries(names, st.none() | st.integers(1, 500), max_size=3)
directories = st.sampled_from(["A", "=B", "~c/.d", "Cám 1/100RECNX", "x..y", "NA", "%2E", "a,b;c"])
record_specs = st.lists(
    st.tuples(
        directories, observations, st.sampled_from(Scope), st.sampled_from(Source), st.booleans()
    ),
    min_size=1,
    max_size=6,
)


@pytest.mark.parametrize("format", ["csv", "timelapse", "coco", "camtrap-dp", "megadetector"])
@settings(max_examples=30)
@given(record_specs)
def test_round_trip_returns_only_human_labels(tmp_path_factory, format, specs):
    records, burst = [], 0
    for index, (directory, counts, scope, source, new_burst) in enumerate(
        sorted(specs, key=lambda spec: spec[0])
    ):
        burst += new_burst or not records or not records[-1].path.startswith(directory)
        # A prediction has no count.
        counts = counts if source is Source.HUMAN else dict.fromkeys(counts)
        path = f"{directory}/-{index} (é).jpg"
        records.append(
            make_media_record(
                path, *counts.items(), burst=burst, minutes=index, scope=scope, source=source
            )
        )
    output_path, _ = run_export(tmp_path_factory.mktemp("trip"), format, records, with_people=True)

    label_file = read_labels(output_path, ReadOptions())

    assert label_file.format == format
    # In megadetector, burst-level labels follow the images, so the order of rows may differ.
    assert Counter(
        (row.path, row.observations, row.scope) for row in label_file.rows if row.observations
    ) == Counter(
        (record.path, record.observations, record.scope)
        for record in records
        if record.source is Source.HUMAN
    )
    has_predictions = any(record.source in (Source.MODEL, Source.ACCEPTED) for record in records)
    assert bool(label_file.machine_row_count) == has_predictions


@pytest.mark.parametrize("format", ["csv", "coco", "camtrap-dp", "megadetector"])
def test_round_trip_preserves_labeller(tmp_path, format):
    output_path, _ = run_export(tmp_path, format, with_labellers=True)
    assert read_labels(output_path, ReadOptions()).rows[0].labeller == "ab"
