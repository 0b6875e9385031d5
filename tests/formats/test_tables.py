"""Reading of CSV files and workbooks, and writing of CSV files."""

import csv
import zipfile
from datetime import datetime

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from camtrap_al.domain.errors import UserError
from camtrap_al.formats.tables import limits
from camtrap_al.formats.tables.table import read_table, write_table

PLAIN_CSV = "path,label\nCám/1.jpg,Rötelmaus\nB/2.jpg,fox\n"
EXPECTED_PAIRS = [("Cám/1.jpg", "Rötelmaus"), ("B/2.jpg", "fox")]


def read_table_rows(tmp_path, content):
    """Write `content` to a CSV file in `tmp_path`, and return its parsed rows."""
    file = tmp_path / "sheet.csv"
    file.write_bytes(content if isinstance(content, bytes) else content.encode())
    return list(read_table(file, ["path", "label"]))


@pytest.mark.parametrize(
    "content",
    [
        PLAIN_CSV,
        PLAIN_CSV.replace(",", ";"),
        PLAIN_CSV.replace(",", "\t").encode("utf-16"),
        "sep=;\r\n" + PLAIN_CSV.replace(",", ";").replace("\n", "\r\n"),
        f"\ufeff{PLAIN_CSV}".encode("utf-16-be"),
        PLAIN_CSV.encode("utf-8-sig"),
        PLAIN_CSV.replace("\n", "\r"),
        PLAIN_CSV.replace("path,label", " Path ,\u00a0LABEL"),
        '"Spring" survey, north\n,\n' + PLAIN_CSV + ",\n\n",
        PLAIN_CSV.replace("\n", ",,\n"),
        '"path";"label"\n"Cám/1.jpg";"Rötelmaus"\n"B/2.jpg";"fox"',
        "label,path\nRötelmaus,Cám/1.jpg\nlabel,path\nfox,B/2.jpg\n",
    ],
)
def test_read_table_accepts_encodings_and_separators(tmp_path, content):
    assert [
        (row["path"], row["label"]) for row in read_table_rows(tmp_path, content)
    ] == EXPECTED_PAIRS


@pytest.mark.parametrize("header", ["RelativePath", "Relative Path", "relative_path"])
def test_headers_match_regardless_of_word_separators(tmp_path, header):
    (tmp_path / "table.csv").write_text(f"{header}\nA\n")
    (row,) = read_table(tmp_path / "table.csv", ["RelativePath"])
    assert row["relativepath"] == "A"


def test_rows_have_source_line_numbers(tmp_path):
    rows = read_table_rows(tmp_path, 'Title\n\npath,label,note\na,fox,"two\nlines"\n\nb\n')
    assert [(row.line, row["label"], row["absent"]) for row in rows] == [
        (4, "fox", ""),
        (7, "", ""),
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("path,species\na,fox\n", "no column headed 'label'"),
        ("", "no column headed 'path', 'label'"),
        (bytes(range(1, 128)), "no column headed"),
        ("path,label\na,fox\n".encode("utf-16-le"), "not readable as text"),
        (PLAIN_CSV.encode("cp1252"), "line 2: .* CSV UTF-8"),
        (PLAIN_CSV.replace("\n", "\r").encode("mac_roman"), "line 2: .* CSV UTF-8"),
        ("path,label\na,fox\nb,fox,badger\n", "line 3: 3 cells under 2 headers"),
        ('path,label\na,"fox\nb,badger\n', "line 2: not valid CSV"),
        ("path,label,Label\na,fox,cat\n", "two columns are headed 'label'"),
        (PLAIN_CSV.encode("utf-16")[:-1], "not readable as text"),
        (b"PK\x03\x04 broken", "not a workbook"),
    ],
)
def test_invalid_tables_raise_with_cause(tmp_path, content, message):
    with pytest.raises(UserError, match=message):
        [row["label"] for row in read_table_rows(tmp_path, content)]


def test_read_table_rejects_missing_and_oversized_files(tmp_path, monkeypatch):
    with pytest.raises(UserError, match="cannot be read"):
        read_table(tmp_path / "absent.csv", ["path"])
    monkeypatch.setattr(limits, "MAX_BYTES", 10)
    with pytest.raises(UserError, match="over the limit"):
        read_table_rows(tmp_path, PLAIN_CSV)


def test_read_table_selects_the_only_matching_worksheet(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Notes on the survey"])
    sheet = workbook.create_sheet("Labels")
    for row in [[], [None, "Path", "Count", "When"], [None, "a", 2, datetime(2024, 1, 2, 3, 4, 5)]]:
        sheet.append(row)
    workbook.save(tmp_path / "sheet.xlsx")
    (row,) = read_table(tmp_path / "sheet.xlsx", ["path"])
    assert (row.line, row["path"], row["count"], row["when"]) == (
        3,
        "a",
        "2",
        "2024-01-02 03:04:05",
    )

    workbook.copy_worksheet(sheet)
    workbook.save(tmp_path / "sheet.xlsx")
    with pytest.raises(UserError, match="both hold"):
        read_table(tmp_path / "sheet.xlsx", ["path"])


@given(st.lists(st.text("=+-@'\",;|\t\r\n aé1").map(str.rstrip), max_size=5))
def test_written_text_round_trips_with_formulas_escaped(tmp_path_factory, texts):
    file = tmp_path_factory.mktemp("table") / "out.csv"
    write_table(file, ["path", "number"], [(text, -1.5) for text in texts])
    assert [row["path"] for row in read_table(file, ["path", "number"])] == texts
    with file.open(encoding="utf-8", newline="") as stream:
        for row in csv.DictReader(stream):
            assert not row["path"].lstrip().startswith(tuple("=+-@"))
            assert row["number"] == "-1.5"


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        (["a", None, "", 1, 1.0, -1.5], "a,,,1,1.0,-1.5"),
        (["a,b", 'a"b', "a\nb", "a\rb"], '"a,b","a""b","a\nb","a\rb"'),
        (["=1", -1, "-1"], "'=1,-1,'-1"),
        (["a", "''@b,c"], "a,\"'''@b,c\""),
        (["a", "\nb"], 'a,"\'\nb"'),
        (["a, =b", "'c"], '"a, =b",\'c'),
        ([""], ""),
        ([None], ""),
    ],
)
def test_write_table_quotes_and_guards_cells(tmp_path, row, expected):
    write_table(file := tmp_path / "out.csv", ["header"], [iter(row)])
    assert file.read_bytes() == f"header\r\n{expected}\r\n".encode()


def test_failed_write_preserves_existing_file(tmp_path):
    file = tmp_path / "out.csv"
    file.write_text("old")
    with pytest.raises(ZeroDivisionError):
        write_table(file, ["n"], ([1 / value] for value in (1, 0)))
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("text", "has_bom"),
    [("fox", False), ("Cám", True), pytest.param("x" * 99_999 + "é", True, id="long")],
)
def test_for_excel_adds_bom_only_to_non_ascii_files(tmp_path, text, has_bom):
    write_table(file := tmp_path / "out.csv", ["path"], [[text]], for_excel=True)
    assert file.read_bytes() == b"\xef\xbb\xbf" * has_bom + f"path\r\n{text}\r\n".encode()


@pytest.mark.parametrize("cell_reference", ["XFD1048576", "CQ1000000"])
def test_sparse_xlsx_is_rejected_before_loading(tmp_path, cell_reference):
    workbook = openpyxl.Workbook()
    workbook.active.append(["path", "label"])
    workbook.active["ZZ900000"].number_format = "0.0"  # formatting alone costs nothing
    workbook.save(file := tmp_path / "sheet.xlsx")
    assert list(read_table(file, ["path"])) == []
    workbook.active[cell_reference] = "x"
    workbook.save(file)
    with pytest.raises(UserError, match=f"as far as {cell_reference}"):
        read_table(file, ["path"])


def test_sparse_ods_is_rejected_before_loading(tmp_path):
    filled_cell = (
        '<table:table-cell office:value-type="string"><text:p>x</text:p></table:table-cell>'
    )
    with zipfile.ZipFile(file := tmp_path / "sheet.ods", "w") as archive:
        archive.writestr(
            "content.xml",
            f"<table:table><table:table-row>{filled_cell}</table:table-row>"
            '<table:table-row table:number-rows-repeated="899998"/><table:table-row>'
            f'<table:table-cell table:number-columns-repeated="99"/>'
            f"{filled_cell}</table:table-row>",
        )
    with pytest.raises(UserError, match="as far as CV900000"):
        read_table(file, ["path"])
