"""Timestamp parsing, date order inference and info bar OCR."""

import csv
from datetime import datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageFilter

from camtrap_al.media.info_bar import InfoBarReader, read_bar_timestamps
from camtrap_al.media.shots import Shot
from camtrap_al.media.timestamp_inference import TimestampEvidence, infer_timestamps
from camtrap_al.media.timestamp_text import (
    DateOrder,
    interpret_timestamp,
    parse_bar_timestamp,
    parse_file_name_timestamp,
)
from tests.media.images import make_info_bar_image

TIMES = st.datetimes(datetime(2000, 1, 1), datetime(2060, 1, 1)).map(
    lambda time: time.replace(microsecond=0, fold=0)
)
DATE_ORDER_BY_FORMAT = {
    "%Y-%m-%d": DateOrder.YEAR_FIRST,
    "%y/%m/%d": DateOrder.YEAR_FIRST,
    "%d %b %Y": DateOrder.YEAR_FIRST,
    "%b.%d.%Y": DateOrder.YEAR_FIRST,
    "%b.%d,%y": DateOrder.YEAR_FIRST,
    "%m-%d-%Y": DateOrder.MONTH_FIRST,
    "%m/%d/%y": DateOrder.MONTH_FIRST,
    "%d.%m.%Y": DateOrder.DAY_FIRST,
}
DAY = timedelta(days=1)


@given(
    TIMES,
    st.sampled_from([*DATE_ORDER_BY_FORMAT]),
    st.sampled_from(["%H:%M:%S", "%I:%M:%S %p"]),
    st.data(),
)
def test_bar_timestamp_round_trips(time, date_format, time_format, data):
    parts = data.draw(st.permutations([time.strftime(date_format), time.strftime(time_format)]))
    timestamp = " ".join(parts)
    if (
        data.draw(st.booleans())
        and "%y" not in date_format
        and parts[0] == time.strftime(date_format)
    ):
        timestamp = timestamp.replace(" ", "")
    line = data.draw(st.sampled_from(["{}", "CAM 12 {} M 1/3", "80F 26C {} 29.91 inHg"]))
    assert (
        interpret_timestamp(parse_bar_timestamp(line.format(timestamp)).text)[
            DATE_ORDER_BY_FORMAT[date_format]
        ]
        == time
    )


@given(st.text("0123456789-/.: APM٣é", max_size=30))
def test_arbitrary_text_yields_plausible_time_or_none(text):
    assert not (timestamp := parse_bar_timestamp(text)) or interpret_timestamp(timestamp.text)
    assert not (name := parse_file_name_timestamp(text)) or interpret_timestamp(name)


@pytest.mark.parametrize(
    "line",
    [
        "2015-07-30 8:19:09",  # a 12-hour time without its PM
        "2015-07-30 10:19:09 P",
        "2015-07-30 15:19:09 AM",
        "2015-07-30 PM 04:19:09",
        "2015-07-30 20:19:0",
        "2015-02-30 20:19:09",
        "2015-07-30 25:19:09",
        "2015-07-30",
        "2011-04-15 12:4 4:46 AM",  # an extra space or a missing colon must not give a wrong time
        "2011-04-15 12 14:46",
        "12.17.20 12 12:18:38",
        "2011-04-15 12:14 46 AM",
    ],
)
def test_ambiguous_bar_text_yields_none(line):
    assert parse_bar_timestamp(line) is None


@given(
    TIMES,
    st.sampled_from(
        [
            "IMG_%Y%m%d_%H%M%S.jpg",
            "A/North 2__%Y-%m-%d__%H-%M-%S(1).JPG",
            "%Y%m%d%H%M%S.mp4",
            "%Y %m %d %H %M %S.JPG",
            "%Y-%m-%d - %Hh%Mm%Ss.JPG",
            "cam1_%Y.%m.%dT%H.%M.%S_0007.JPG",
            "Photo %Y-%m-%d at %I.%M.%S %p.jpeg",
        ]
    ),
)
def test_file_name_timestamp_round_trips(time, name_format):
    assert interpret_timestamp(parse_file_name_timestamp(time.strftime(name_format))) == {
        DateOrder.YEAR_FIRST: time
    }


@pytest.mark.parametrize(
    "name", ["20210531082538-RCNX0031.JPG", "2024-05-17 10.11.12/1.jpg", "20240517_0001.jpg"]
)
def test_file_name_parser_ignores_upload_times_directories_and_counters(name):
    assert parse_file_name_timestamp(name) is None


def infer_formatted_times(bars, order=None, names=None, tags=None, headers=None):
    """Return the inferred time, formatted or None, of each file with a timestamp in `bars`.

    `names`, `tags` and `headers` map file indices to paths, EXIF times and container times.
    """
    files = [
        TimestampEvidence(
            Shot(
                (names or {}).get(index, f"A/{index}.jpg"),
                None,
                (tags or {}).get(index),
                None,
                duration=15,
            ),
            bar,
            (headers or {}).get(index),
        )
        for index, bar in enumerate(bars)
    ]
    times = infer_timestamps(files, order).times
    return [
        f"{times[index][0]:%b %d %H}" if index in times else None for index in range(len(files))
    ]


def test_date_order_is_inferred_or_time_is_unset():
    first, second, third = (f"05-{day}-2024 10:00:00" for day in ("06", "07", "09"))
    assert infer_formatted_times([first, second]) == [None, None]
    assert infer_formatted_times(["05-05-2024 10:00:00", first]) == ["May 05 10", None]
    assert infer_formatted_times([first, "05-13-2024 10:00:00"]) == ["May 06 10", "May 13 10"]
    assert infer_formatted_times([first, "13-06-2024 10:00:00"]) == ["Jun 05 10", "Jun 13 10"]
    assert infer_formatted_times([first, second, third]) == ["May 06 10", "May 07 10", "May 09 10"]
    assert infer_formatted_times([first, "06-05-2024 10:00:00"]) == ["May 06 10", "Jun 05 10"]
    assert infer_formatted_times([None, first], tags={0: datetime(2024, 6, 5, 9)}) == [
        None,
        "Jun 05 10",
    ]
    assert infer_formatted_times([first], names={0: "A/05060001.AVI"}) == ["May 06 10"]
    assert infer_formatted_times([first], DateOrder.DAY_FIRST) == ["Jun 05 10"]


@pytest.mark.parametrize("misread_index", [0, 2, 4])
@pytest.mark.parametrize("year", [2016, 2019])
def test_time_contradicted_by_file_order_is_unset(misread_index, year):
    bars = [
        f"{year if index == misread_index else 2018}-05-17 10:00:0{index}" for index in range(5)
    ]
    # Then file order does not contradict it.
    in_order = (misread_index, year) in ((0, 2016), (4, 2019))
    assert infer_formatted_times(bars) == [
        None if index == misread_index and not in_order else "May 17 10" for index in range(5)
    ]


def test_times_after_clock_reset_are_kept():
    assert all(infer_formatted_times([f"2024-05-1{index} 10:00:00" for index in "123"] + [
        f"2017-01-0{index} 04:00:00" for index in "123"
    ]))  # fmt: skip


def test_name_and_header_times_are_used_unless_from_conversion():
    bar, names = (
        "2024-05-17 10:00:00",
        {index: f"A/V_20240601_12{index}000.mp4" for index in (0, 1)},
    )
    assert infer_formatted_times([None, None], names=names) == ["Jun 01 12"] * 2
    assert infer_formatted_times([bar, None], names=names) == ["May 17 10", None]
    start = datetime(2024, 6, 1, 12)
    assert infer_formatted_times([None, None], headers={0: start, 1: start + DAY}) == [
        "Jun 01 12",
        "Jun 02 12",
    ]
    assert infer_formatted_times([bar, None], headers={0: start, 1: start + DAY}) == [
        "May 17 10",
        None,
    ]
    assert (
        infer_formatted_times([None, None], headers={0: start, 1: start + timedelta(seconds=3)})
        == [None] * 2
    )


def test_counter_after_date_is_not_a_time():
    names = {0: "A/20240517_000123.JPG", 1: "A/20240518_000124.JPG"}
    assert infer_formatted_times([None] * 2, names=names) == [None] * 2
    assert (
        infer_formatted_times([None] * 3, names=names | {2: "A/20240518_041000.JPG"})[0]
        == "May 17 00"
    )


def test_reader_tracks_changing_bar_and_rejects_illegible_bar():
    reader = InfoBarReader()
    for bar_text, timestamp in [
        ("9/30/2024 9:59:08 PM", "09-30-2024 21:59:08"),
        ("9/30/2024 9:59:08 PM", "09-30-2024 21:59:08"),
        ("9/30/2024 9:59:09 PM", "09-30-2024 21:59:09"),
        ("9/30/2024 9:59:09 AM", "09-30-2024 09:59:09"),
        ("9/30/2024 8:59:10 AM", "09-30-2024 08:59:10"),
        ("9/30/2023 8:59:11 AM", "09-30-2023 08:59:11"),
        ("10/12/2024 11:00:41 PM", "10-12-2024 23:00:41"),
    ]:
        assert reader.read_timestamp(image := make_info_bar_image(bar_text)) == timestamp
    assert reader.read_timestamp(image.filter(ImageFilter.GaussianBlur(5))) is None
    assert reader.read_timestamp(make_info_bar_image("10/12/2024 11:00:43")) is None
    assert InfoBarReader().read_timestamp(Image.new("RGB", (3, 2000))) is None


@pytest.mark.slow
def test_real_bar_times_match_exiftool_to_the_minute(shared_directory):
    directory = shared_directory / "data/camera_files"
    rows = list(csv.DictReader((directory / "expected.csv").read_text().splitlines()))
    results = read_bar_timestamps([directory / "images" / row["path"] for row in rows])
    for index, row in enumerate(rows):
        (time,) = interpret_timestamp(results[index][0]).values()
        assert f"{time:%Y:%m:%d %H:%M}" == row["datetime_original"][:-3]
