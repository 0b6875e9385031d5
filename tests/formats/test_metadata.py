"""Parsing of the user's metadata table."""

from datetime import datetime

import pytest

from camtrap_al.domain.errors import UserError
from camtrap_al.formats.metadata import MetadataRow, read_metadata

MEDIA_PATHS = ["A/1.jpg", "A/2.jpg", "B/1.jpg"]


@pytest.fixture
def read_metadata_text(tmp_path):
    """A function that writes `text` to a metadata table and reads it."""

    def write_and_read(text):
        (tmp_path / "meta.csv").write_text(text, encoding="utf-8")
        return read_metadata(tmp_path / "meta.csv", MEDIA_PATHS, tmp_path / "photos")

    return write_and_read


def test_read_metadata_parses_excel_csv(read_metadata_text):
    metadata = read_metadata_text(
        "\ufeffSurvey;;;\n\nPath;Camera;Sequence;Timestamp\n"
        "A\\1.JPG;007;s1;25.03.2024 18:05\n;;;\nA\\2.JPG;007;NA;NA\nB\\1.JPG;;s2;\n"
    )
    assert metadata.by_path == {
        "A/1.jpg": MetadataRow("007", "s1", datetime(2024, 3, 25, 18, 5)),
        "A/2.jpg": MetadataRow("007"),
        "B/1.jpg": MetadataRow(sequence="s2"),
    }
    assert metadata.notes == []


def test_camera_names_are_unicode_normalised(read_metadata_text):
    metadata = read_metadata_text("path,camera\nA/1.jpg,Río\u00a01\nA/2.jpg,Ri\u0301o  1\n")
    assert set(metadata.by_path.values()) == {MetadataRow("Río 1")}


def test_unmatched_rows_and_media_are_reported(read_metadata_text):
    metadata = read_metadata_text("path,camera\nA/1.jpg,x\nA/1.jpg,x\nC/1.jpg,y\n")
    assert metadata.by_path == {"A/1.jpg": MetadataRow("x")}
    assert "line 4: 'C/1.jpg'" in metadata.notes[0]
    assert "2 of 3 photos" in metadata.notes[1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,site\nA/1.jpg,x\n", "camera, sequence or timestamp"),
        ("path,camera\n", "no rows"),
        ("path,camera\n,x\n", "line 2: the path is empty"),
        ("path,camera\nA/1.jpg,x\na/1.JPG,y\n", "line 3: .* on line 2"),
        ("path,camera\nZ/9.jpg,x\n", "none of its"),
        ("path,camera\n1.jpg,x\n", "fit both"),
        ("path,timestamp\nA/1.jpg,soon\n", "line 2"),
    ],
)
def test_invalid_table_raises_user_error(read_metadata_text, text, message):
    with pytest.raises(UserError, match=message):
        read_metadata_text(text)
