"""Label files above the size limits are rejected before they are parsed."""

import io
import json
import tracemalloc

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from camtrap_al.domain.errors import UserError
from camtrap_al.formats.common.json_stream import JsonArray, parse_object
from camtrap_al.formats.common.label_file import ReadOptions
from camtrap_al.formats.label_files import read_labels
from camtrap_al.formats.tables import limits

LIMIT_MESSAGE = "over the limit of .* rows or records"


def write_csv(directory, row_count, newline="\n", encoding="utf-8"):
    """Write `row_count` labels as CSV in `directory`, and return the file."""
    file = directory / "labels.csv"
    file.write_bytes((f"path,label{newline}" + f"a.jpg,fox{newline}" * row_count).encode(encoding))
    return file


def write_utf16_csv(directory, row_count):
    """Write `row_count` labels as UTF-16 CSV in `directory`, and return the file."""
    return write_csv(directory, row_count, "\r\n", "utf-16")


def write_mac_csv(directory, row_count):
    """Write `row_count` labels as CSV with CR line endings in `directory`, and return the file."""
    return write_csv(directory, row_count, "\r")


def write_workbook(directory, row_count):
    """Write `row_count` labels as a workbook in `directory`, and return the file."""
    workbook = openpyxl.Workbook()
    for row in [["path", "label"], *[["a.jpg", "fox"]] * row_count]:
        workbook.active.append(row)
    workbook.save(directory / "labels.xlsx")
    return directory / "labels.xlsx"


def write_coco(directory, row_count):
    """Write `row_count` labels as COCO JSON in `directory`, and return the file."""
    annotations = ",".join(['{"image_id":1,"category_id":1}'] * row_count)
    (directory / "labels.json").write_text(
        '{"images":[{"id":1,"file_name":"a.jpg"}],"categories":[{"id":1,"name":"fox"}],'
        f'"annotations":[{annotations}]}}'
    )
    return directory / "labels.json"


def write_package(directory, row_count):
    """Write `row_count` labels as Camtrap DP tables in `directory`, and return `directory`."""
    (directory / "media.csv").write_text("mediaID,deploymentID,timestamp,filePath\n1,A,,a.jpg\n")
    header = "observationID,observationType,mediaID,classificationMethod\n"
    (directory / "observations.csv").write_text(header + "1,blank,1,human\n" * row_count)
    return directory


@pytest.mark.parametrize(
    "write", [write_csv, write_utf16_csv, write_mac_csv, write_workbook, write_coco, write_package]
)
def test_row_limit_applies_to_every_format(tmp_path, monkeypatch, write):
    monkeypatch.setattr(limits, "MAX_ROWS", 10)
    assert read_labels(write(tmp_path, 10), ReadOptions()).rows
    with pytest.raises(UserError, match=LIMIT_MESSAGE):
        read_labels(write(tmp_path, 11), ReadOptions())


@pytest.mark.parametrize("write", [write_csv, write_coco])
def test_five_million_rows_are_rejected_in_constant_memory(tmp_path, write):
    file = write(tmp_path, 5_000_000)
    tracemalloc.start()
    try:
        with pytest.raises(UserError, match=LIMIT_MESSAGE):
            read_labels(file, ReadOptions())
        assert tracemalloc.get_traced_memory()[1] < 10 * limits.CHUNK_SIZE
    finally:
        tracemalloc.stop()
        file.unlink()


def test_overlong_line_is_rejected(tmp_path):
    (file := tmp_path / "labels.csv").write_text("path,label\n" + "," * 3 * limits.CHUNK_SIZE)
    with pytest.raises(UserError, match=r"line 2: over the limit of .* characters"):
        read_labels(file, ReadOptions())


def test_long_json_array_is_rejected(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROWS", 10)
    (file := tmp_path / "labels.json").write_text(json.dumps({"other": [0] * 11}))
    with pytest.raises(UserError, match=LIMIT_MESSAGE):
        read_labels(file, ReadOptions())


@pytest.mark.parametrize("chunk_size", [1, 2, 5, 100])
def test_tokens_are_counted_across_chunks(monkeypatch, chunk_size):
    monkeypatch.setattr(limits, "CHUNK_SIZE", chunk_size)
    counts = limits.count_tokens(io.StringIO("</row>\n</row>x</row>\n"), ["</row>", "\n"])
    assert counts == {"</row>": 3, "\n": 2}


json_values = st.recursive(
    st.none() | st.integers() | st.text('a"],:', max_size=3),
    lambda values: (
        st.lists(values, max_size=3) | st.dictionaries(st.text("ab"), values, max_size=3)
    ),
    max_leaves=8,
)


@given(
    st.dictionaries(st.text("ab"), json_values, max_size=3), st.sampled_from([None, 1]), st.data()
)
def test_parse_object_matches_json_module(document, indent, data):
    text = json.dumps(document, indent=indent)
    offset = data.draw(st.integers(1, len(text)))
    corrupt = text[:offset] + data.draw(st.text(',]}" ', max_size=1)) + text[offset + 1 :]
    for candidate in (text, corrupt):
        try:
            expected = json.loads(candidate)
        except ValueError:
            with pytest.raises(json.JSONDecodeError):
                parse_object(candidate, lambda count: None)
            continue
        parsed = parse_object(candidate, lambda count: None)
        assert expected == {
            key: list(value) if isinstance(value, JsonArray) else value
            for key, value in parsed.items()
        }
