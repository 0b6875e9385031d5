"""The planner behind `suggest --finish`, and the progress and next step that it reports."""

import shutil
import socket
from collections import Counter
from dataclasses import replace
from unittest.mock import patch

import pytest

from benchmarks.finishing import finish_survey
from camtrap_al.domain.annotation import Observation, Scope
from camtrap_al.domain.request import (
    ChecksRequest,
    FinishRequest,
    LearnRequest,
)
from camtrap_al.services.acceptance.audit import Audit
from camtrap_al.services.acceptance.candidates import (
    build_burst_candidates,
    get_remaining_mask,
    predict_calibrated_bursts,
)
from camtrap_al.services.annotation.annotations import Annotation
from camtrap_al.services.annotation.open_batches import open_batch
from camtrap_al.services.annotation.recording import record_annotations
from camtrap_al.services.ingestion.grouping import publish_embeddings
from camtrap_al.services.prediction.snapshot import Snapshot
from camtrap_al.services.querying.batches import create_next_batch
from camtrap_al.services.querying.finishing import apply_plan, update_acceptance
from camtrap_al.services.querying.planner import create_plan
from camtrap_al.services.querying.progress import get_progress
from camtrap_al.services.querying.sheets import attach_contact_sheets, create_sheet
from camtrap_al.statistics.finishing.costs import DEFAULT_COSTS
from camtrap_al.storage.batches import AnnotationTask, Purpose
from tests.conftest import CliRunner, dump_database
from tests.projects import create_synthetic_survey, read_rows, write_rows
from tests.web.browser_actions import ReviewServer

SPECIES_FRACTIONS = {"empty": 0.7, "deer": 0.25, "fox": 0.045, "lynx": 0.005}


@pytest.fixture(autouse=True)
def disable_drawing():
    with patch("camtrap_al.services.querying.contact_sheets.draw_page"):
        yield


@pytest.fixture
def suggest_rows(cli, tmp_path):
    """A function that runs `suggest --finish` and returns the rows of its sheet."""

    def run_suggest(*options):
        cli("suggest", "--finish", "--out", tmp_path / "sheet.csv", *options)
        return read_rows(tmp_path / "sheet.csv")

    return run_suggest


@pytest.fixture
def label_rows(cli, tmp_path):
    """A function that imports the true labels of sheet rows, with optional column overrides."""

    def run_label(survey, rows, **overrides):
        labelled_rows = [
            {"path": row["path"], "label": survey.true_labels[row["path"]], "scope": row["scope"]}
            | overrides
            for row in rows
        ]
        cli("label", write_rows(tmp_path / "answers.csv", labelled_rows))

    return run_label


@pytest.fixture
def auditing_survey(tmp_path, suggest_rows, label_rows):
    """A survey whose next sheet contains audit tasks."""
    survey = create_synthetic_survey(
        tmp_path, 10, 600, species_fractions=SPECIES_FRACTIONS, noise=0.8
    )
    while (rows := suggest_rows("--precision", 0.9))[0]["purpose"] != "check":
        label_rows(survey, rows)
    assert {row["purpose"] for row in rows} == {"check"}
    return survey


def test_planning_writes_nothing_at_any_stage(tmp_path):
    survey = create_synthetic_survey(
        tmp_path, 10, 600, species_fractions=SPECIES_FRACTIONS, noise=0.8
    )
    request = FinishRequest(precision=0.9)
    purposes, audit_kinds = set(), set()
    while audit_kinds != {"proposed", "resumed"}:
        with survey.open_project() as project:
            snapshot = Snapshot(project)
            audit_round = update_acceptance(snapshot, request)
            expected_dump = dump_database(survey.project_directory)
            expected_files = set(project.cache_directory.glob("audit*"))

            plan = create_plan(snapshot, request, audit_round)

            assert dump_database(survey.project_directory) == expected_dump
            assert set(project.cache_directory.glob("audit*")) == expected_files
            assert plan.tasks
            assert create_plan(snapshot, request, audit_round).tasks == plan.tasks
            purposes.update(task.purpose for task in plan.tasks)
            if plan.audit:
                audit_kinds.add("proposed" if plan.audit.is_proposal else "resumed")
            apply_plan(snapshot, plan)
            assert dump_database(survey.project_directory) != expected_dump
            open_batch(project, request, plan.tasks)
            paths = dict(project.media.iter_paths(task.media_id for task in plan.tasks))
            annotations = [
                Annotation(media_id, (Observation(survey.true_labels[path]),), scope=Scope.BURST)
                for media_id, path in paths.items()
            ]
            record_annotations(project, annotations, author="test", source="truth")

    assert purposes == {Purpose.TRAIN, Purpose.CONFIRM, Purpose.AUDIT}


def test_small_survey_is_fully_reviewed_in_a_third_of_manual_time(cli, survey):
    run = finish_survey(cli, survey.true_labels)

    assert run.row_counts == {"train": 10, "confirm": 90}
    assert run.seconds < 4 * run.burst_count / 3
    assert {row["source"] for row in run.exported_rows} == {"human"}
    assert run.accuracy == 1
    elapsed, remaining = run.time_estimates[1]
    assert elapsed + remaining == pytest.approx(run.seconds, rel=0.25)
    status = cli("status", "--json").json
    assert (status["minutes_left"], status["next_command"].split()[-3]) == (0, "export")
    assert "Finished" in cli("suggest", "--finish").stdout
    evaluation = cli("evaluate").stdout
    assert "guess in view" in evaluation
    assert cli("evaluate", "--json").json["outlook"]["n_guess_in_view"] > 0
    assert "more labelling" not in (evaluation + cli("status").stdout).lower()
    assert "nothing to accept" in cli("accept").stdout


def test_large_survey_is_certified_when_audit_cost_is_lower(cli, auditing_survey):
    run = finish_survey(cli, auditing_survey.true_labels)

    accepted = Counter(row["label"] for row in run.exported_rows if row["source"] == "accepted")
    assert accepted["empty"] > 1000
    assert accepted.keys() <= {"empty", "deer"}
    assert run.seconds < 0.7 * run.burst_count
    assert run.accuracy > 0.97
    assert all(row["source"] == "human" for row in run.exported_rows if row["truth"] == "lynx")
    assert "bursts accepted as empty" in cli("status").stdout


@pytest.mark.slow
def test_audit_tasks_are_blind_and_persist_after_training_and_rename(
    cli, auditing_survey, suggest_rows, label_rows
):
    rows = suggest_rows("--precision", 0.9)
    assert {(row["guess"], row["scope"]) for row in rows} == {("", "burst")}
    label_rows(auditing_survey, rows)
    auditing_survey.record_true_labels(auditing_survey.list_paths(held_out=False)[:30])
    cli("species", "rename", "deer", "roe")

    run = finish_survey(
        cli,
        {path: name.replace("deer", "roe") for path, name in auditing_survey.true_labels.items()},
    )

    with auditing_survey.open_project() as project:
        assert {certificate.audit_id for certificate in project.acceptance.list_certificates()} == {
            1
        }
    assert run.accuracy > 0.97


@pytest.mark.slow
def test_audit_is_abandoned_early_after_failed_samples(
    cli, auditing_survey, suggest_rows, label_rows
):
    sample_count = 0
    while (rows := suggest_rows())[0]["purpose"] == "check":
        label_rows(auditing_survey, rows, label="fox; deer")
        sample_count += len(rows)

    assert sample_count <= 60
    assert cli("status", "--json").json["accepted"] == 0
    cli("accept", "--revoke")
    with auditing_survey.open_project() as project:
        assert project.acceptance.count_tested_audits() == 1


@pytest.mark.slow
def test_pending_audit_tasks_are_queued_and_not_requested_twice(auditing_survey):
    with auditing_survey.open_project() as project:
        pending_tasks = create_next_batch(project, ChecksRequest(size=500, in_browser=True)).tasks
        assert pending_tasks == project.batches.list_open_batches()[0].tasks
        request = FinishRequest(in_browser=True)
        next_tasks = create_next_batch(
            project, request, pending=[task.media_id for task in pending_tasks]
        ).tasks
    assert {task.purpose for task in next_tasks} == {"confirm"}


@pytest.mark.slow
def test_confirmation_is_deferred_while_large_survey_is_embedding(
    cli, tmp_path, suggest_rows, label_rows
):
    survey = create_synthetic_survey(
        tmp_path, 20, 600, species_fractions=SPECIES_FRACTIONS, noise=0.8
    )
    with survey.open_project() as project, project.write_transaction():
        project.db.execute("UPDATE media SET embedded = 0, burst = NULL WHERE id > 1800")
        publish_embeddings(project)
    while rows := suggest_rows():
        label_rows(survey, rows)

    status = cli("status", "--json").json

    assert status["bursts_left"] > 300
    assert (status["finished"], status["next_command"].split()[-1]) == (False, "add")


def test_browser_prefetch_receives_no_extra_single_tasks(survey):
    request = FinishRequest(in_browser=True)
    with survey.open_project() as project:
        first_ids = [task.media_id for task in create_next_batch(project, request).tasks]
        assert len(first_ids) == 10
        assert not create_next_batch(project, request, pending=first_ids).tasks


def test_frame_label_is_proposed_for_rest_of_burst(cli, survey, suggest_rows, label_rows):
    label_rows(survey, suggest_rows())
    labelled_path = next(row["path"] for row in suggest_rows() if row["guess"] == "empty")
    label_rows(survey, [{"path": labelled_path, "scope": ""}], label="owl")

    run = finish_survey(cli, survey.true_labels | {labelled_path: "owl"})

    assert run.correction_count < 15
    (row,) = (
        exported_row
        for exported_row in read_rows(cli.project_directory.parent / "labels.csv")
        if exported_row["path"] == labelled_path
    )
    assert (row["label"], row["scope"]) == ("owl", "photo")


@pytest.mark.slow
def test_new_media_reopen_finished_survey(cli, survey):
    finish_survey(cli, survey.true_labels)
    survey.add_cameras(1, 30)

    status = cli("status", "--json").json

    assert (status["finished"], status["bursts_left"]) == (False, 10)
    assert finish_survey(cli, survey.true_labels).row_counts == {"confirm": 10}


def test_bursts_with_missing_files_are_ordered_last_without_prediction(
    cli, survey, suggest_rows, label_rows
):
    (survey.media_root / "cam05").unlink()
    while "cam05" not in str(rows := suggest_rows()):
        label_rows(survey, rows)

    assert len(rows) == cli("status", "--json").json["bursts_left"] == 20
    assert not any(row["guess"] for row in rows)
    assert "answer `unknown`" in cli("suggest", "--finish").stdout
    label_rows(survey, rows, label="unknown")
    assert cli("status", "--json").json["finished"]


def test_owner_confirms_predictions_of_people(cli, survey, suggest_rows):
    survey.true_labels = {
        path: name.replace("deer", "person") for path, name in survey.true_labels.items()
    }
    survey.record_true_labels(survey.list_paths(held_out=False)[:60])

    task_kinds = {
        (row["purpose"], row["guess"])
        for row in suggest_rows()
        if survey.true_labels[row["path"]] == "person"
    }

    assert task_kinds == {("confirm", "person")}
    assert "may show a person" in cli("suggest", "--finish").stdout


def test_suggest_and_label_succeed_after_survey_is_finished(cli, tmp_path, suggest_rows):
    survey = create_synthetic_survey(tmp_path, 1, 30)
    finish_survey(cli, survey.true_labels)

    assert suggest_rows() == []
    cli("label", tmp_path / "sheet.csv")
    assert cli("status", "--json").json["finished"] is True


def test_confirmed_predictions_are_recorded_after_export(cli, survey, suggest_rows, label_rows):
    label_rows(survey, suggest_rows())
    assert max(float(row["score"]) for row in suggest_rows()) > 0.5  # the model's confidence
    cli("export", "--out", cli.project_directory.parent / "guesses.csv")

    assert finish_survey(cli, survey.true_labels).accuracy == 1


def test_audit_task_is_drawn_with_whole_burst(cli, tmp_path):
    with patch("tests.projects.FRAMES_PER_BURST", 8):
        survey = create_synthetic_survey(tmp_path, 1, 16)
    tasks = [AnnotationTask(1, Purpose.AUDIT), AnnotationTask(9, Purpose.TRAIN)]
    with (
        survey.open_project() as project,
        patch("camtrap_al.services.querying.contact_sheets.draw_page") as draw,
    ):
        sheet = create_sheet(
            project, LearnRequest(), [replace(task, scope="burst") for task in tasks], None
        )
        attach_contact_sheets(project, sheet, None)

    assert Counter(tile.number for tile in draw.call_args.args[0]) == {1: 8, 2: 3}


def test_next_step_resolves_dispute(cli, tmp_path, label_rows):
    def get_next_command():
        return cli("status", "--json").json["next_command"].split()[3:]

    survey = create_synthetic_survey(tmp_path, 1, 30)
    finish_survey(cli, survey.true_labels)
    label_rows(
        survey, [{"path": min(survey.true_labels), "scope": "burst"}], label="owl", labeller="Bo"
    )

    assert get_next_command() == ["experts", "add", "NAME"]
    assert "experts add Cy" in cli.expect_error("suggest", "--disputes", "--for", "Cy")
    cli("experts", "add", "Cy")
    sheet = cli(*get_next_command(), "--json").json["sheet"]
    survey.fill_sheet(sheet)
    cli("label", sheet)
    assert get_next_command()[0] == "export"


def test_survey_finishes_with_only_unknown_labels(cli, tmp_path):
    survey = create_synthetic_survey(tmp_path, 2, 30)
    assert finish_survey(cli, dict.fromkeys(survey.true_labels, "unknown")).row_counts == {
        "train": 20
    }


def test_remaining_minutes_depend_on_labeller_timings(survey):
    with survey.open_project() as project:
        for _ in range(30):
            project.timings.record_timing("slow", 12)
            project.timings.record_timing("slow", 48, tile_count=24)
        assert (
            get_progress(project, "slow").minutes_left
            > 1.8 * get_progress(project, "new").minutes_left
        )


def test_batch_option_limits_sheet_and_precision_requires_finish(cli, survey, suggest_rows):
    assert len(suggest_rows("--batch", 3)) == 3
    assert "--finish" in cli.expect_error("suggest", "--precision", 0.9)
    assert "--precision" in cli.expect_error("suggest", "--finish", "--precision", 95)


@pytest.mark.parametrize("purpose", [Purpose.CONFIRM, Purpose.TRAIN])
def test_burst_with_displayed_prediction_is_not_audit_candidate(survey, purpose):
    def list_candidate_ids():
        snapshot = Snapshot(project)
        is_remaining = get_remaining_mask(snapshot)
        candidates = build_burst_candidates(
            snapshot, predict_calibrated_bursts(snapshot, is_remaining), is_remaining
        )
        return candidates.media_ids.first_members.tolist()

    survey.record_true_labels(survey.list_paths(held_out=False)[:60])
    with survey.open_project() as project:
        displayed_id, *other_ids = list_candidate_ids()
        open_batch(
            project,
            LearnRequest(),
            [AnnotationTask(displayed_id, purpose, predicted_species=("fox",), scope="burst")],
        )
        assert list_candidate_ids() == other_ids


def test_confirmations_during_audit_do_not_certify(cli, auditing_survey, label_rows):
    def resume_audit():
        return Audit.resume(
            Snapshot(project), project.acceptance.find_latest_audit(), DEFAULT_COSTS
        )

    with auditing_survey.open_project() as project:
        requested_ids = {task.media_id for task in project.batches.list_tasks(Purpose.AUDIT)}
        leading_indices = {
            index for stratum in resume_audit().strata for index in stratum.indices[:150].tolist()
        }
        media_ids = (
            resume_audit().candidates.media_ids.first_members[sorted(leading_indices)].tolist()
        )
        tiles = [
            AnnotationTask(media_id, Purpose.CONFIRM, predicted_species=("empty",), scope="burst")
            for media_id in media_ids
        ]
        open_batch(project, LearnRequest(in_browser=True), tiles)
        label_rows(
            auditing_survey,
            [{"path": path, "scope": "burst"} for _, path in project.media.iter_paths(media_ids)],
        )

        assert not resume_audit().certificates
        assert (
            resume_audit().sample.is_sampled.sum()
            == resume_audit().sample.is_error.sum()
            == len(requested_ids)
        )


def test_higher_precision_revokes_only_on_success_and_reports_count(
    cli, auditing_survey, suggest_rows, label_rows, tmp_path
):
    while not (accepted := cli("status", "--json").json["accepted"]):
        label_rows(auditing_survey, suggest_rows())
    expected_message = f"Withdrew {accepted:,} labels"
    review = ("review", "--no-browser", "--precision", 0.99, "--port")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        assert "is in use" in cli.expect_error(*review, listener.getsockname()[1])
    copy = CliRunner(tmp_path / "copy")
    shutil.copytree(cli.project_directory, copy.project_directory)
    assert expected_message in copy("suggest", "--finish", "--precision", 0.99).stderr
    with ReviewServer(cli.project_directory, "--precision", 0.99) as server:
        assert expected_message in server.stop()


def test_dispute_on_missing_file_does_not_block_export(cli, tmp_path, label_rows):
    survey = create_synthetic_survey(tmp_path, 2, 15)
    finish_survey(cli, survey.true_labels)
    label_rows(
        survey, [{"path": min(survey.true_labels), "scope": "burst"}], label="owl", labeller="Bo"
    )
    cli("experts", "add", "Cy")
    (survey.media_root / "cam01").unlink()

    status = cli("status", "--json").json

    assert status["next_command"].split()[3] == "export"
    assert "missing" in status["next_reason"]
    assert len(cli("suggest", "--disputes", "--for", "Cy", "--json").json["rows"]) == 1


def test_next_step_names_only_existing_sheet(cli, survey, tmp_path):
    def get_next_command():
        return cli("status", "--json").json["next_command"].split()[3:]

    cli("suggest", "--finish")
    cli.project_directory = cli.project_directory.rename(tmp_path / "moved")
    sheet = cli.project_directory / "sheets/batch-001.csv"
    assert get_next_command() == ["label", str(sheet)]
    sheet.unlink()
    assert get_next_command() == ["suggest", "--finish"]
