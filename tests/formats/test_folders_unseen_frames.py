"""The marking of frames with an inherited burst label in `export --format folders`."""

import pytest

from camtrap_al.domain.annotation import Observation, Scope
from camtrap_al.formats.common.file_tree import write_tree
from camtrap_al.formats.common.label_file import ReadOptions
from camtrap_al.formats.common.tree_manifest import read_exported_files
from camtrap_al.formats.folders.reader import read_folders
from camtrap_al.services.annotation.recording import Annotation, record_annotations
from tests.formats.test_shared_copies import make_image
from tests.projects import create_synthetic_survey, read_rows, write_rows


@pytest.fixture
def survey(tmp_path):
    """A survey whose first burst is labelled with two species from its first frame."""
    survey = create_synthetic_survey(tmp_path, camera_count=1)
    for index in range(3):
        (file := survey.media_root / f"cam01/IMG_{index:05}.JPG").unlink()
        make_image(seed=index).save(file)
    annotation = Annotation(1, (Observation("deer"), Observation("fox")), Scope.BURST)
    with survey.open_project() as project:
        record_annotations(project, [annotation], author="test", source="truth")
    return survey


@pytest.fixture
def output_directory(survey, cli, tmp_path):
    """The directory of a `folders` export of `survey`."""
    run = cli("export", "--format", "folders", "--out", tmp_path / "sorted")
    assert "4 of 6 files are frames that nobody saw" in run.stderr
    return tmp_path / "sorted"


def get_inherited_flags(survey):
    """Return the `inherited` flag of each label in the first burst of `survey`."""
    with survey.open_project() as project:
        return [
            label.inherited
            for _, label in sorted(project.labels.get_current_labels([1, 2, 3]).items())
        ]


@pytest.mark.parametrize("subdirectory", [".", "cam01"])
def test_unseen_copies_remain_unseen(survey, cli, output_directory, subdirectory):
    rows = read_folders(output_directory / subdirectory, ReadOptions()).rows
    assert [row.inherited for row in rows] == [False, True, True]
    cli("label", output_directory / subdirectory)
    assert get_inherited_flags(survey) == [False, True, True]


def test_moved_copy_is_seen(output_directory):
    (output_directory / "cam01/badger").mkdir()
    (output_directory / "cam01/fox/IMG_00002.JPG").move_into(output_directory / "cam01/badger")
    rows = read_folders(output_directory, ReadOptions()).rows
    assert [row.path[-5:] for row in rows if row.inherited] == ["1.JPG"]


def test_manifest_without_seen_is_read_and_upgraded(survey, cli, output_directory):
    expected_rows = read_rows(manifest := output_directory / "camtrap-al-files.csv")
    assert [row["seen"] for row in expected_rows] == ["yes"] * 2 + ["no"] * 4
    files = read_exported_files(output_directory).values()
    write_rows(manifest, [{key: row[key] for key in row if key != "seen"} for row in expected_rows])
    cli("label", output_directory)
    assert get_inherited_flags(survey) == [False, True, True]
    write_tree(output_directory, files, lambda file, target: pytest.fail(f"{file.name} was copied"))
    assert read_rows(manifest) == expected_rows
