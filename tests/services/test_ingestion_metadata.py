"""Tests of camera, timestamp, burst and holdout assignment during ingestion."""

import json
import shutil
import struct
from collections import Counter
from contextlib import nullcontext
from datetime import datetime, timedelta
from operator import itemgetter

import numpy as np
import pytest
from PIL import ExifTags

from camtrap_al.domain.annotation import HoldoutUnit
from camtrap_al.domain.errors import UserError
from camtrap_al.media.image import UnreadableMediaError
from camtrap_al.services.ingestion import metadata, workflow
from camtrap_al.services.ingestion.embedding_queue import list_pending_bursts
from camtrap_al.services.ingestion.grouping import GROUPING_STALE, regroup_media
from camtrap_al.services.media_root import MediaRoot, get_original_files, require_originals
from camtrap_al.storage.media import Role
from camtrap_al.storage.project import Project
from tests.conftest import CliRunner
from tests.media.clips import write_clip
from tests.media.images import make_info_bar_image
from tests.projects import create_synthetic_survey, read_rows, write_rows
from tests.services.memory_cards import START_TIME, write_card, write_image

HOUR = timedelta(hours=1)


@pytest.fixture
def root(tmp_path):
    return tmp_path / "photos"


@pytest.fixture
def init_project(cli, root, small_backbone):
    return lambda *options: cli("init", root, "--backbone", small_backbone, *options)


@pytest.fixture
def export_column(cli, tmp_path):
    def read_column(name):
        cli("export", "--trusted-only", "--out", tmp_path / "all.csv")
        return {
            row["path"]: row[name]
            for row in sorted(read_rows(tmp_path / "all.csv"), key=itemgetter("path"))
        }

    return read_column


def get_holdout_ids(cli):
    with Project(cli.project_directory) as project:
        return set(project.media.list_ids_by_role(Role.HOLDOUT))


def test_camera_pattern_renames_cameras_and_applies_to_new_cards(
    cli, root, init_project, export_column, tmp_path
):
    for number, directory in enumerate(("ann/N", "bob/N", "bob/V")):
        write_card(root / directory, 2, START_TIME + 24 * number * HOUR)
    assert "bob/V: 4 photos" in init_project().stdout
    cli("label", write_rows(tmp_path / "l.csv", [{"path": "ann/N/IMG_0001.JPG", "label": "fox"}]))
    assert "fits no photo" in cli.expect_error("add", "--cameras", "x/{camera}")
    assert "Embedded" not in cli("add", "--cameras", "*/{camera}").stdout
    write_card(root / "cy/W", 1)
    cli("add")
    assert Counter(export_column("camera").values()) == {"N": 8, "V": 4, "W": 2}
    assert export_column("label")["ann/N/IMG_0001.JPG"] == "fox"
    cli("add", "--cameras", "auto")
    assert len(set(export_column("camera").values())) == 4


def test_serial_numbers_split_concurrent_cameras_but_not_a_replacement(
    root, init_project, export_column
):
    for number in range(4):
        for directory, serial in (("both", "AB"[number % 2]), ("exchanged", "CD"[number // 2])):
            tags = {ExifTags.Base.BodySerialNumber: f"{serial}17"}
            write_image(root / f"{directory}/{number}.JPG", START_TIME + number * HOUR, tags=tags)
    init_project()
    assert Counter(export_column("camera").values()) == {
        "both/A17": 2,
        "both/B17": 2,
        "exchanged": 4,
    }


def test_duplicate_card_is_reported_and_shares_bursts(cli, root, init_project):
    write_card(root / "A/check1", 3)
    shutil.copytree(root / "A/check1", root / "A/check2")
    output = init_project().stdout
    assert "6 files of A/check2 also in A/check1" in output and "reset" not in output
    assert cli("status", "--json").json["bursts"] == 3


def test_time_lapse_frame_is_excluded_from_triggered_burst(root, init_project, export_column):
    for second, mode in enumerate((b"M", b"T", b"M")):
        maker_note = struct.pack("<H10x2s8x6H", 0xF101, mode, second, 7, 6, 5, 1, 2025)
        time = START_TIME + timedelta(seconds=second)
        write_image(root / f"A/{second}.JPG", time, tags={ExifTags.Base.MakerNote: maker_note})
    init_project()
    first, timer, second = export_column("burst").values()
    assert first == second != timer


def test_clip_uses_info_bar_timestamp_and_joins_burst_of_still(
    cli, root, init_project, export_column
):
    write_image(root / "A/IMG_0001.JPG", datetime(2024, 5, 6, 10, 0, 1))
    for name, bar in (("A/VID_0002", "10:00:03"), ("A/VID_0003", "11:30:00"), ("B/1", "12:00:00")):
        write_clip(
            root / f"{name}.MP4", [make_info_bar_image(f"06/05/2024 {bar}")] * 3, preset="ultrafast"
        )
    assert "--date-order" in init_project().stdout
    assert [*export_column("timestamp").values()][1:] == [
        "2024-05-06T10:00:03",
        "2024-05-06T11:30:00",
        "",
    ]
    still, clip, later, _ = export_column("burst").values()
    assert still == clip != later
    cli("clock", "B", "--date-order", "month-first")
    cli("clock", "B", "--offset", "-1y2mo3m")
    assert export_column("timestamp")["B/1.MP4"] == "2023-04-05T11:57:00"
    assert cli("clock", "--json").json[0]["time_sources"] == {"exif": 1, "info bar": 2}
    assert "1900" in cli.expect_error("clock", "B", "--offset", "99999y")


@pytest.mark.parametrize(
    "sequence",
    [lambda n: f"{n % 3 + 1} of 3", lambda n: n % 3 + 1, lambda n: n // 3 % 10, lambda n: 7],
)
def test_invalid_sequence_ids_do_not_merge_bursts_across_days(cli, survey, sequence):
    before = cli("status", "--json").json["bursts"], get_holdout_ids(cli)
    with survey.open_project() as project, project.write_transaction():
        rows = [
            (path, str(sequence(number)), None) for number, path in enumerate(survey.true_labels)
        ]
        project.inventory.apply_user_metadata(rows)
        project.db.execute("UPDATE media SET clock_offset = (id - 1) / 3 * 86400")
        project.state[GROUPING_STALE] = True
    with survey.open_project() as project:
        regroup_media(project)
    assert (cli("status", "--json").json["bursts"], get_holdout_ids(cli)) == before


def test_corrected_sequence_ids_restore_holdout(cli, root, init_project, tmp_path):
    write_card(root / "A", 30)
    init_project()
    expected = get_holdout_ids(cli)
    cli("suggest", "--out", tmp_path / "sheet.csv")
    # Reproduce a format 1 project that imported sequence ids such as "1 of 2".
    with Project(cli.project_directory) as project, project.write_transaction():
        project.db.execute(
            "UPDATE media SET sequence = id % 2, planned_burst = id % 2 + 1, burst = id % 2 + 1, "
            "role = 'holdout'"
        )
    rows = [{"path": f"A/IMG_{n + 1:04}.JPG", "sequence": f"s{n // 2}"} for n in range(60)]
    cli("add", "--metadata", write_rows(tmp_path / "right.csv", rows))
    assert get_holdout_ids(cli) == expected


def test_pending_bursts_interleave_holdout_in_query_order(tmp_path):
    survey = create_synthetic_survey(tmp_path, camera_count=10, media_per_camera=300)
    with survey.open_project() as project:
        catalog = project.media.load_catalog()
        with project.write_transaction():
            project.inventory.invalidate_all_embeddings()
        bursts = list_pending_bursts(project)
        is_early = catalog.get_membership_mask(
            media_id for burst in bursts[:100] for media_id in burst
        )
        cameras = project.media.list_cameras(catalog.ids[is_early])
    assert sorted(media_id for burst in bursts for media_id in burst) == catalog.ids.tolist()
    assert all(len(set(catalog.bursts[catalog.get_row_indices(burst)])) == 1 for burst in bursts)
    assert len(set(cameras)) == 10
    assert catalog.held_out[is_early].mean() == 0.2
    first_queried = np.argsort(catalog.random_keys)[:20]
    assert (is_early & catalog.held_out)[first_queried].all()


def test_replaced_file_of_same_size_is_detected(cli, root, init_project):
    write_card(root / "A", 2)
    files = sorted(root.glob("A/*"))

    def pad_file(file):
        file.write_bytes(file.read_bytes().ljust(9000, b"\0"))

    for file in files:
        pad_file(file)
    init_project()
    write_image(files[0], START_TIME, scene="another")
    pad_file(files[0])
    data = files[1].read_bytes()
    files[1].write_bytes(data[:2] + b"\xff\xfe\x00\x06note" + data[2:])  # changes metadata only
    with Project(cli.project_directory) as project:
        original_files = get_original_files(project, [1, 2])
        assert MediaRoot(project).find_missing_ids([1, 2, 3]) == {1}
        require_originals(project, [2, 3])
        with pytest.raises(UserError, match=r"IMG_0001\.JPG"):
            require_originals(project, [1, 2])
    assert original_files[2].read_image().size == (96, 72)
    with pytest.raises(UnreadableMediaError, match="taken its place"):
        original_files[1].read_image()
    for file in files:
        write_image(file, START_TIME, scene=f"another {file}")
    assert "right drive" in cli.expect_error("suggest")


def test_imported_predictions_replace_earlier_predictions_per_file(
    cli, root, init_project, tmp_path
):
    def write_results(*names):
        images = [
            {"filepath": f"A/IMG_000{number}.JPG", "prediction": name, "prediction_score": 0.5}
            for number, name in enumerate(names, 1)
        ]
        (tmp_path / "results.json").write_text(json.dumps({"predictions": images}))
        return tmp_path / "results.json"

    write_card(root / "A", 1)
    init_project("--detections", write_results("fox", "deer"))
    cli("add", "--detections", write_results("lynx"))
    with Project(cli.project_directory) as project:
        predictions = project.detections.load_predictions()
    assert [predictions.classes[index].name for index in predictions.class_indices] == [
        "lynx",
        "deer",
    ]
    assert predictions.media_ids.tolist() == [1, 2]


@pytest.fixture
def init_with_review(root, small_backbone, monkeypatch, tmp_path):
    """A function that runs `init`, and returns the CLI and the state at each `open_page` call."""
    monkeypatch.setattr(metadata, "INITIAL_RUN_COUNT", 3)
    monkeypatch.setattr(metadata, "INITIAL_RUN_LENGTH", 7)

    def run_init(**options):
        early_cli, snapshots = CliRunner(tmp_path / "early"), []

        def open_page():
            with Project(early_cli.project_directory) as project:
                snapshots.append(
                    (project.media.load_planned_catalog(), len(project.media.load_catalog()))
                )

        callbacks = workflow.IngestionCallbacks(
            print, lambda *_: nullcontext(lambda: None), open_page=open_page
        )
        options = workflow.ProjectOptions(str(small_backbone), **options)
        workflow.init_project(
            early_cli.project_directory, root, options, workflow.IngestionOptions(), callbacks
        )
        return early_cli, snapshots

    return run_init


def test_initial_sample_has_whole_bursts_and_preserves_holdout(
    cli, root, init_project, init_with_review
):
    for camera in "ABC":
        write_card(root / camera, 15)
    early_cli, ((first, _), (complete, embedded_count)) = init_with_review()
    assert 0 < len(first) == embedded_count <= 21 and len(complete) == 90
    assert set(Counter(first.bursts).values()) == {2}
    init_project()
    assert get_holdout_ids(early_cli) == get_holdout_ids(cli)


def test_initial_sample_leaves_cameras_provisional(root, init_with_review):
    for number in range(50):
        tags = {ExifTags.Base.BodySerialNumber: "B17" if number == 10 else "A17"}
        write_image(root / f"N/{number}.JPG", START_TIME + number * HOUR, tags=tags)
    early_cli, ((first, _), _) = init_with_review()
    assert 11 not in first.ids
    assert [row["camera"] for row in early_cli("clock", "--json").json] == ["N/A17", "N/B17"]


def test_camera_holdout_waits_for_all_cameras(root, init_with_review):
    for camera in "ABCDE":
        write_card(root / camera, 5)
    _, ((planned, _),) = init_with_review(holdout_by=HoldoutUnit.CAMERA)
    assert (len(planned), planned.held_out.sum()) == (50, 10)
