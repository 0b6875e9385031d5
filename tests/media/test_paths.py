"""Matching of paths in external files to the project's media."""

import unicodedata
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from camtrap_al.domain.errors import UserError
from camtrap_al.media.paths import (
    UNMATCHED,
    AmbiguousPathError,
    PathResolver,
    UnknownPathError,
    get_path_key,
    match_paths,
)

ROOT = Path("/nowhere/north/survey")
FILE = Path("/nowhere/results.json")
MEDIA_PATHS = [
    f"{camera}/DCIM/100RECNX/IMG_{number}.JPG" for camera in "AB" for number in (1, 2, 3)
]
ACCENTED = unicodedata.normalize("NFD", "Cámara [1]!!/a.b.JPG")
RESOLVER = PathResolver.from_paths([*MEDIA_PATHS, ACCENTED, "IMG_7.JPG"], ROOT)


@pytest.mark.parametrize(
    "text",
    [
        "B/DCIM/100RECNX/IMG_1.JPG",
        r" .\b\dcim\100recnx\img_1.jpg ",
        "B//DCIM/./100RECNX/IMG_1.JPG",
        "/nowhere/north/survey/B/DCIM/100RECNX/IMG_1.JPG",
        r'"E:\Field work\B\DCIM\100RECNX\IMG_1.JPG"',
        r"\\server\share\B\DCIM\100RECNX\IMG_1.JPG",
        "../images/B/DCIM/100RECNX/IMG_1.JPG",
        "file:///Volumes/My%20Disk/B/DCIM/100RECNX/IMG%5F1.JPG",
    ],
)
def test_resolve_accepts_path_variants(text):
    assert RESOLVER.resolve_path(text) == (3, MEDIA_PATHS[3])


def test_resolve_ignores_unicode_normalisation_form():
    assert RESOLVER.resolve_path("Cámara [1]!!/a.b.JPG") == (6, ACCENTED)


@pytest.mark.parametrize(
    "text", ["IMG_1.JPG", "DCIM/100RECNX/IMG_1.JPG", "C/DCIM/100RECNX/IMG_1.JPG", "", "a/" * 9999]
)
def test_resolve_rejects_partial_or_unknown_paths(text):
    with pytest.raises(UnknownPathError):
        RESOLVER.resolve_path(text)


def test_resolve_rejects_top_level_name_under_other_directory():
    assert RESOLVER.resolve_path(r"D:\Survey\IMG_7.JPG") == (7, "IMG_7.JPG")
    with pytest.raises(AmbiguousPathError, match="another card"):
        RESOLVER.resolve_path("C/IMG_7.JPG")


def test_resolve_allows_one_alternative_root_for_flat_directory(tmp_path):
    for name in ("1.jpg", "2.jpg"):
        (tmp_path / name).touch()
    resolver = PathResolver.from_paths(["1.jpg", "2.jpg"], tmp_path)
    path_variants = (str(tmp_path / "2.jpg"), r"D:\card\1.jpg", r"D:\card\2.jpg")
    assert [resolver.resolve_path(text)[0] for text in path_variants] == [1, 0, 1]
    with pytest.raises(AmbiguousPathError):
        resolver.resolve_path(r"D:\second card\2.jpg")


def test_resolve_prefers_exact_to_case_folded_match():
    resolver = PathResolver.from_paths(["a/x.jpg", "a/X.jpg"])
    assert [resolver.resolve_path(text)[0] for text in (r"a\x.jpg", "/mnt/a/X.jpg")] == [0, 1]
    with pytest.raises(AmbiguousPathError, match="exactly"):
        resolver.resolve_path("A/X.JPG")


def test_resolve_accepts_copy_but_rejects_other_site(tmp_path):
    for site, content in {"north": "fox", "copy": "fox", "south": "badger"}.items():
        (tmp_path / site / "cam").mkdir(parents=True)
        (tmp_path / site / "cam" / "1.jpg").write_text(content)
    resolver = PathResolver.from_paths(["cam/1.jpg"], tmp_path / "north")
    assert resolver.resolve_path(str(tmp_path / "copy/cam/1.jpg")) == (0, "cam/1.jpg")
    for text in (str(tmp_path / "south/cam/1.jpg"), r"south\cam\1.jpg"):
        with pytest.raises(AmbiguousPathError):
            resolver.resolve_path(text)


@given(st.lists(st.text("aAéÉßİ.[]! 1", min_size=1).map("x{}x".format), min_size=1, max_size=4))
def test_path_key_ignores_unicode_form_case_and_separators(parts):
    other = unicodedata.normalize("NFD", ".\\" + "\\".join(parts).upper())
    assert get_path_key(other) == get_path_key("/".join(parts))


def test_match_paths_excludes_sibling_sites():
    for pattern in ("{}/{}", "D:/data/{}/{}"):
        external_paths = [
            pattern.format(site, path) for site in ("other", "survey") for path in MEDIA_PATHS
        ]
        assert match_paths(FILE, external_paths, MEDIA_PATHS, ROOT) == [UNMATCHED] * 6 + list(
            range(6)
        )
    external_paths = [
        f"{site}/survey/{path}" for site in ("south", "north") for path in MEDIA_PATHS
    ]
    assert match_paths(FILE, external_paths, MEDIA_PATHS, ROOT) == [UNMATCHED] * 6 + list(range(6))
    assert match_paths(
        FILE, [f"other/{MEDIA_PATHS[0]}", f"survey/{MEDIA_PATHS[1]}"], MEDIA_PATHS, ROOT
    ) == [-1, 1]


def test_match_paths_rejects_two_unknown_prefixes():
    external_paths = [f"{site}/{path}" for site in ("east", "west") for path in MEDIA_PATHS]
    with pytest.raises(UserError, match="'east' and under 'west'"):
        match_paths(FILE, external_paths, MEDIA_PATHS, ROOT)


def test_match_paths_accepts_mixed_prefixes():
    external_paths = [
        MEDIA_PATHS[0],
        f"D:/x/{MEDIA_PATHS[1]}",
        f"/mnt/y/{MEDIA_PATHS[2]}",
        f"{ROOT}/{MEDIA_PATHS[3]}",
    ]
    assert match_paths(FILE, external_paths, MEDIA_PATHS, ROOT) == [0, 1, 2, 3]


def test_match_paths_accepts_one_prefix_for_flat_directory():
    assert match_paths(FILE, ["D:/x/2.jpg", "D:/x/1.jpg"], ["1.jpg", "2.jpg"], ROOT) == [1, 0]
    with pytest.raises(UserError, match="none of its"):
        match_paths(FILE, ["A/1.jpg", "B/2.jpg"], ["1.jpg", "2.jpg"], ROOT)


def test_match_paths_accepts_paths_relative_to_subdirectory():
    media_paths = ["2023/C/1.jpg", *(f"2024/{path}" for path in MEDIA_PATHS)]
    assert match_paths(FILE, MEDIA_PATHS, media_paths, ROOT) == [1, 2, 3, 4, 5, 6]


def test_match_paths_disambiguates_by_file_location():
    external_paths = [path.removeprefix("A/") for path in MEDIA_PATHS[:3]]
    with pytest.raises(UserError, match="Move the file"):
        match_paths(FILE, external_paths, MEDIA_PATHS, ROOT)
    assert match_paths(ROOT / "B" / "results.json", external_paths, MEDIA_PATHS, ROOT) == [3, 4, 5]
    assert match_paths(ROOT / "B" / "results.json", MEDIA_PATHS, MEDIA_PATHS, ROOT) == list(
        range(6)
    )
