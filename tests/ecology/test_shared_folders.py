"""Privacy and crash recovery of the `folders` and `xmp` exports."""

import signal
import subprocess
import sys

import pytest
from PIL import ExifTags, Image

from tests.ecology.test_survey_report import accept_empty_media
from tests.formats.test_shared_copies import make_exif, make_image
from tests.projects import create_synthetic_survey, write_rows

# Runs the command line, and kills it just before or just after its third file appears.
KILLED_RUN = """
import os, signal, sys
from camtrap_al.cli.app import main
kill_point, rename, targets = sys.argv.pop(), os.rename, []
def rename_or_kill(source, target):
    targets.append(target)
    if len(targets) < 3 or kill_point == "after":
        rename(source, target)
    if len(targets) == 3:
        os.kill(os.getpid(), signal.SIGKILL)
os.rename = rename_or_kill
main()
"""


@pytest.fixture
def survey(tmp_path):
    """Sixty images with GPS tags. The first six are labelled `fox`."""
    make_image().save(image_path := tmp_path / "gps.jpg", exif=make_exif())
    survey = create_synthetic_survey(tmp_path, camera_count=1, image_file=image_path)
    paths = list(survey.true_labels)[:6]
    survey.true_labels |= dict.fromkeys(paths, "fox")
    survey.record_true_labels(paths)
    return survey


@pytest.fixture
def export(survey, cli, tmp_path):
    """A function that exports `folders` and returns the command's result and the image paths."""

    def run_export(*options):
        run = cli("export", "--format", "folders", "--out", tmp_path / "sorted", *options)
        return run, sorted((tmp_path / "sorted").rglob("*.JPG"))

    return run_export


def has_gps(file):
    """Return whether the image `file` has EXIF GPS tags."""
    with Image.open(file) as image:
        return bool(image.getexif().get_ifd(ExifTags.IFD.GPSInfo))


@pytest.mark.parametrize("options", [(), ("--links",)], ids=str)
def test_rerun_replaces_exact_copies_with_stripped_copies(export, tmp_path, options):
    original_bytes = (tmp_path / "gps.jpg").read_bytes()
    _, files = export("--with-sensitive", *options)
    assert [file.read_bytes() for file in files] == [original_bytes] * 6
    _, files = export(*options)
    assert [has_gps(file) for file in files] == [False] * 6
    assert (tmp_path / "gps.jpg").read_bytes() == original_bytes
    assert files[0].stat().st_mtime_ns == (tmp_path / "gps.jpg").stat().st_mtime_ns


def test_moved_and_renamed_copy_labels_its_original(survey, export, cli, tmp_path):
    (original := survey.media_root / "cam01/IMG_00000.JPG").unlink()
    make_image(seed=1).save(original, exif=make_exif())
    _, files = export()
    (badger_directory := tmp_path / "sorted/cam01/badger").mkdir()
    files[0].rename(badger_directory / "renamed.JPG")
    cli("label", tmp_path / "sorted", "--format", "folders", "--labeller", "test")
    with survey.open_project() as project:
        labels = project.labels.get_current_labels([1, 2])
    assert (labels[1].species, labels[2].species) == (("badger",), ("fox",))


def test_corrupt_image_is_skipped_and_reported(survey, export):
    (corrupt_file := survey.media_root / "cam01/IMG_00000.JPG").unlink()
    corrupt_file.write_bytes(b"not a JPEG")
    run, files = export()
    assert len(files) == 5
    assert "could not be copied, left out: 'cam01/IMG_00000.JPG" in run.stderr


def test_accepted_and_unknown_media_are_not_shared(survey, export):
    accept_empty_media(survey, max_errors=0)
    unknown_path = [path for path, name in survey.true_labels.items() if name != "empty"][-1]
    survey.true_labels[unknown_path] = "unknown"
    survey.record_true_labels([unknown_path])
    selection = ("--species", "empty", "--species", "unknown")
    run, files = export(*selection)
    assert not files and "no person has identified" in run.stderr
    assert {file.parent.name for file in export(*selection, "--with-guesses")[1]} == {"empty"}
    _, files = export(*selection, "--with-people")
    assert {file.parent.name for file in files} == {"empty", "unknown"}


@pytest.mark.parametrize("command", [("report",), ("export", "--format", "folders")], ids=str)
def test_assumed_animals_are_listed_until_their_type_is_set(survey, cli, command):
    assert "Assumed to be animals: 'fox'. " in cli(*command).stderr
    cli("species", "type", "fox", "animal")
    assert "Assumed to be animals" not in cli(*command).stderr


def test_sidecar_omits_count_if_a_group_is_uncounted(survey, cli, tmp_path):
    rows = [
        {"path": "cam01/IMG_00009.JPG", "label": "deer", "count": count, "life_stage": stage}
        for count, stage in (("", "adult"), (2, "juvenile"))
    ]
    cli("label", write_rows(tmp_path / "groups.csv", rows))
    cli("export", "--format", "xmp", "--out", tmp_path / "xmp")
    sidecar = (tmp_path / "xmp/cam01/IMG_00009.JPG.xmp").read_text()
    assert "LifeStage|juvenile" in sidecar and "Count" not in sidecar


@pytest.mark.parametrize(("export_format", "kill_point"), [("folders", "before"), ("xmp", "after")])
def test_rerun_after_killed_export_equals_clean_run(
    survey, cli, tmp_path, export_format, kill_point
):
    def list_files(directory):
        return sorted(path.relative_to(directory) for path in directory.rglob("*"))

    command = ("export", "--format", export_format, "--out")
    arguments = ["--project", cli.project_directory, *command, tmp_path / "killed", kill_point]
    killed_run = subprocess.run([sys.executable, "-c", KILLED_RUN, *arguments])
    assert killed_run.returncode == -signal.SIGKILL
    rerun, clean_run = (cli(*command, tmp_path / name, "--json") for name in ("killed", "clean"))
    assert rerun.json["rows"] == 6
    assert rerun.json["notes"] == clean_run.json["notes"]
    assert list_files(tmp_path / "killed") == list_files(tmp_path / "clean")
