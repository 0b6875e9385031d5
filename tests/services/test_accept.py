"""`accept`: audit sheets, the precision guarantee, and the lifetime of accepted labels."""

import shutil
from collections import Counter

import pytest

from camtrap_al.statistics.acceptance.strata import compute_audit_alpha
from tests.projects import create_synthetic_survey, read_rows, write_rows


@pytest.fixture
def trained_survey(tmp_path):
    survey = create_synthetic_survey(tmp_path, camera_count=6, media_per_camera=300)
    survey.record_true_labels(survey.list_paths(held_out=False)[::12])
    return survey


def draw_audit_sheet(cli, survey, count=100):
    """Return the path of a new audit sheet, and its rows with their true labels."""
    sheet = cli("accept", "--precision", 0.9, "--draw", count, "--json").json["sheet"]
    return sheet, [row | {"label": survey.true_labels[row["path"]]} for row in read_rows(sheet)]


@pytest.fixture
def acceptance_report(cli, trained_survey):
    cli("label", write_rows(*draw_audit_sheet(cli, trained_survey)))
    assert cli("status", "--json").json["next_command"].endswith(" accept")
    return cli("accept", "--json").json


@pytest.fixture
def two_accepted_classes(cli, trained_survey, acceptance_report):
    cli("label", write_rows(*draw_audit_sheet(cli, trained_survey)))
    cli("accept")


def export_rows(cli):
    cli("export", "--format", "csv", "--out", file := cli.project_directory.parent / "all.csv")
    return read_rows(file)


def count_sources(cli):
    return Counter(row["source"] for row in export_rows(cli))


def test_accept_without_samples_accepts_nothing_and_recommends_sampling(cli, trained_survey):
    report = cli("accept", "--json").json

    assert (report["precision"], report["accepted"]) == (0.95, 0)
    assert report["remaining"] == report["photos"] - report["labelled"]
    assert report["more_checks"] > 50
    assert "accept --draw" in cli("accept").stdout
    assert "accepted" not in count_sources(cli)


@pytest.mark.slow
def test_report_states_reason_for_each_unaccepted_class(cli, trained_survey):
    sheet, rows = draw_audit_sheet(cli, trained_survey, 40)
    cli("label", write_rows(sheet, [row | {"label": "unknown"} for row in rows]))

    classes = {
        entry["species"]: entry["standing"] for entry in cli("accept", "--json").json["classes"]
    }

    assert classes["empty"] == "too many errors"
    assert classes["fox"] == "needs checks"
    strict = cli("accept", "--precision", 0.99, "--json").json["classes"]
    assert {entry["standing"] for entry in strict} == {"too few photos"}


@pytest.mark.slow
def test_precision_change_reports_replaced_labels(cli, acceptance_report):
    assert (
        f"replaces the {acceptance_report['accepted']:,} "
        in cli("accept", "--precision", 0.999).stdout
    )
    assert "accepted" not in count_sources(cli)


def test_accepted_labels_meet_guarantee_and_are_exported(cli, trained_survey, acceptance_report):
    rows = [row for row in export_rows(cli) if row["source"] == "accepted"]

    assert acceptance_report["precision"] == 0.9
    assert (
        len(rows) == acceptance_report["accepted"] == cli("status", "--json").json["accepted"] > 500
    )
    assert count_sources(cli)["model"] == acceptance_report["remaining"]
    error_counts = Counter(
        row["label"] for row in rows if row["label"] != trained_survey.true_labels[row["path"]]
    )
    for entry in acceptance_report["classes"]:
        assert error_counts[entry["species"]] <= entry["most_wrong"] <= 0.1 * entry["accepted"]
    assert error_counts["empty"] < acceptance_report["animals_lost_at_most"]
    assert "Animals lost" in cli("accept").stdout


@pytest.mark.slow
def test_audit_samples_are_blind_and_affect_neither_model_nor_evaluation(
    cli, trained_survey, tmp_path
):
    cli("suggest", "--batch", 0, "--holdout", 20, "--out", tmp_path / "sheet.csv")
    trained_survey.fill_sheet(tmp_path / "sheet.csv")
    cli("label", tmp_path / "sheet.csv")
    before = {row["path"]: row for row in export_rows(cli)}
    sheet, rows = draw_audit_sheet(cli, trained_survey)
    assert {(row["purpose"], row["score"], row.get("guess", "")) for row in rows} == {
        ("check", "", "")
    }

    cli("label", write_rows(sheet, [row | {"label": "lynx"} for row in rows]))

    assert all(row == before[row["path"]] for row in export_rows(cli) if row["source"] != "human")
    assert cli("evaluate", "--json").json["n_holdout"] < 30


@pytest.mark.parametrize("label", ["unknown", ""])
def test_unknown_and_skipped_samples_count_as_errors(cli, trained_survey, label):
    sheet, rows = draw_audit_sheet(cli, trained_survey)
    rows[::3] = [row | {"label": label} for row in rows[::3]]
    cli("label", write_rows(sheet, rows))

    assert cli("accept", "--json").json["accepted"] == 0


@pytest.mark.slow
def test_identical_copies_count_as_one_sample(cli, trained_survey):
    with trained_survey.open_project() as project:
        project.db.execute(
            "UPDATE media SET random_key = (SELECT random_key FROM media AS first "
            "WHERE first.id = media.id - (media.id - 1) % 3)"
        )
    sheet, rows = draw_audit_sheet(cli, trained_survey, 10)
    cli("label", write_rows(sheet, rows))

    trained_survey.record_true_labels(trained_survey.list_paths(held_out=True))

    report = cli("accept", "--json").json
    with trained_survey.open_project() as project:
        catalog = project.media.load_catalog()
    distinct = len(set(catalog.random_keys[catalog.held_out]))
    assert (
        0
        < sum(entry["checked"] for entry in report["classes"])
        <= distinct
        < catalog.held_out.sum()
    )


@pytest.mark.slow
def test_revoke_restores_export(cli, acceptance_report):
    assert cli("accept", "--revoke", "--json").json == {"revoked": acceptance_report["accepted"]}
    assert (
        count_sources(cli)["model"]
        == acceptance_report["accepted"] + acceptance_report["remaining"]
    )


def export_accepted_labels(cli):
    return {row["path"]: row["label"] for row in export_rows(cli) if row["source"] == "accepted"}


@pytest.mark.slow
def test_accepted_labels_persist_after_training_new_media_and_renames(
    cli, trained_survey, two_accepted_classes
):
    before = export_accepted_labels(cli)
    relabelled_path = next(path for path, label in before.items() if label == "empty")
    animal = min({*before.values()} - {"empty"})
    trained_survey.true_labels[relabelled_path] = "lynx"
    trained_survey.record_true_labels([relabelled_path])
    trained_survey.add_cameras(1, 30)
    cli("species", "rename", animal, "roe deer")
    cli("species", "rename", "roe deer", "Capreolus")
    shutil.rmtree(trained_survey.project_directory / "cache")

    del before[relabelled_path]
    assert export_accepted_labels(cli) == {
        path: name.replace(animal, "Capreolus") for path, name in before.items()
    }
    assert cli("status", "--json").json["accepted"] == len(before)
    cli("undo")
    assert "roe deer" in export_accepted_labels(cli).values()


@pytest.mark.slow
def test_later_audit_extends_first_with_smaller_alpha(cli, trained_survey, acceptance_report):
    before = export_accepted_labels(cli)
    trained_survey.add_cameras(4, 300)
    for _ in range(2):
        cli("label", write_rows(*draw_audit_sheet(cli, trained_survey)))
    report = cli("accept", "--json").json

    assert export_accepted_labels(cli).items() > before.items()
    assert report["accepted"] == len(export_accepted_labels(cli))
    with trained_survey.open_project() as project:
        assert (
            project.acceptance.find_latest_audit().alpha
            == compute_audit_alpha(1)
            < compute_audit_alpha(0) / 3
        )


@pytest.mark.slow
def test_corrected_sample_invalidates_only_its_class(
    cli, trained_survey, two_accepted_classes, tmp_path
):
    before = export_accepted_labels(cli)
    sample_row = next(
        row
        for row in export_rows(cli)
        if row["label"] == "empty"
        and row["source"] == "human"
        and row["path"] in trained_survey.list_paths(held_out=True)
    )
    cli("label", write_rows(tmp_path / "fix.csv", [{"path": sample_row["path"], "label": "fox"}]))

    assert (
        export_accepted_labels(cli)
        == {path: name for path, name in before.items() if name != "empty"}
        != {}
    )
    cli("undo")
    assert export_accepted_labels(cli) == before


@pytest.mark.slow
def test_certificate_persists_after_new_sample_but_not_undo(cli, trained_survey, acceptance_report):
    unlabelled = {row["path"] for row in export_rows(cli) if row["source"] != "human"}
    result = trained_survey.record_true_labels(
        [path for path in trained_survey.list_paths(held_out=True) if path in unlabelled][:1]
    )
    assert not cli("status", "--json").json["acceptance_stale"]

    cli("undo", result.edit - 1)

    assert cli("status", "--json").json["acceptance_stale"]
    assert "accepted" not in count_sources(cli)


@pytest.mark.parametrize(
    "options",
    [
        ["--precision", 95],
        ["--precision", 1],
        ["--precision", "nan"],
        ["--draw", 0],
        ["--out", "checks.csv"],
        ["--revoke", "--draw", 5],
        [],  # no training label
    ],
)
def test_invalid_options_are_rejected(cli, survey, options):
    assert str(options[0] if options else "suggest") in cli.expect_error("accept", *options)


@pytest.mark.slow
def test_burst_scope_accepts_and_invalidates_whole_bursts(cli, tmp_path):
    survey = create_synthetic_survey(
        tmp_path, 8, 600, species_fractions={"empty": 0.8, "deer": 0.2}, noise=0.5
    )
    survey.record_true_labels(survey.list_paths(held_out=False)[::60])
    assert not cli("accept", "--per", "burst", "--json").json["accepted"]
    sheet, rows = draw_audit_sheet(cli, survey)
    assert {row["scope"] for row in rows} == {"burst"}
    cli("label", write_rows(sheet, rows))

    assert "bursts accepted, at least 90%" in cli("accept").stdout
    by_burst = Counter(row["burst"] for row in export_rows(cli) if row["source"] == "accepted")
    assert set(by_burst.values()) == {3}

    relabelled_path, before = (
        next(iter(export_accepted_labels(cli))),
        len(export_accepted_labels(cli)),
    )
    remaining_count = cli("status", "--json").json["bursts_left"]
    cli("label", write_rows(tmp_path / "lynx.csv", [{"path": relabelled_path, "label": "lynx"}]))
    status = cli("status", "--json").json
    assert len(export_accepted_labels(cli)) == status["accepted"] == before - 3
    assert status["bursts_left"] == remaining_count + 1

    sample_row = next(row for row in rows if row["label"] == "empty")
    frame = next(row for row in export_rows(cli) if row["path"] == sample_row["path"])
    other = next(row for row in export_rows(cli) if row["burst"] == frame["burst"] and row != frame)
    cli("label", write_rows(tmp_path / "found.csv", [{"path": other["path"], "label": "deer"}]))
    assert "empty" not in export_accepted_labels(cli).values()
