"""`suggest`: the composition of a batch, its reuse, and each queue."""

import shutil
from collections import Counter

import pytest

from camtrap_al.domain.request import (
    LearnRequest,
)
from camtrap_al.services.querying.batches import create_next_batch
from tests.conftest import CliRunner
from tests.projects import create_synthetic_survey, read_rows, write_rows


@pytest.fixture
def suggest(cli, tmp_path):
    def run_suggest(*options, runner=cli):
        sheet = runner.project_directory.with_suffix(".csv")
        runner("suggest", "--out", sheet, *options)
        return read_rows(sheet)

    return run_suggest


@pytest.fixture
def trained_survey(survey):
    survey.record_true_labels(survey.list_paths(held_out=False)[::6])
    return survey


def get_paths(rows, purpose="train"):
    return [row["path"] for row in rows if row["purpose"] == purpose]


def get_burst_key(path):
    return path[:5], int(path[-9:-4]) // 3


def test_sheet_has_training_rows_then_blind_holdout_rows(trained_survey, suggest):
    rows = suggest()
    assert [row["purpose"] for row in rows] == ["train"] * 20 + ["holdout"] * 5
    assert [int(row["rank"]) for row in rows] == list(range(1, 26))
    assert len({get_burst_key(row["path"]) for row in rows}) == 25
    assert not any(row["label"] for row in rows)
    assert all(row["guess"] and row["score"] for row in rows[:20])
    assert not any(row["guess"] or row["score"] for row in rows[20:])
    held_out = set(trained_survey.list_paths(held_out=True))
    assert held_out >= set(get_paths(rows, "holdout"))
    assert held_out.isdisjoint(get_paths(rows))
    assert list((trained_survey.project_directory / "sheets").glob("*.jpg"))


def test_repeated_request_reuses_batch(cli, trained_survey, suggest):
    assert suggest() == suggest()
    assert get_paths(cli("suggest", "--json").json["rows"]) == get_paths(suggest())
    with trained_survey.open_project() as project:
        assert project.batches.find_latest_batch().number == 1


@pytest.mark.slow
def test_seed_determines_selection(tmp_path, suggest):
    def select_rows(name, seed):
        survey = create_synthetic_survey(tmp_path / name, seed=seed)
        survey.record_true_labels(survey.list_paths(held_out=False)[::6])
        return suggest(runner=CliRunner(survey.project_directory))

    assert select_rows("first", 1) == select_rows("again", 1) != select_rows("other", 2)


@pytest.mark.slow
def test_unlabelled_rows_are_carried_over_and_unknown_is_not_reselected(
    cli, trained_survey, suggest, tmp_path
):
    rows = suggest("--batch", 8)
    rows[0]["label"], rows[1]["label"] = "unknown", "fox"
    cli("label", write_rows(tmp_path / "filled.csv", rows))
    assert cli("status", "--json").json["open_rows"] == 8
    next_rows = suggest("--batch", 8)
    assert get_paths(next_rows)[:6] == get_paths(rows)[2:]
    assert get_paths(next_rows, "holdout") == get_paths(rows, "holdout")
    all_rows = suggest("--batch", 1000, "--policy", "random")
    assert rows[0]["path"] not in get_paths(all_rows)
    assert "unknown" not in {row["guess"] for row in all_rows}


def test_selection_explores_with_one_known_class(survey, suggest):
    survey.record_true_labels(
        [path for path in survey.list_paths(held_out=False) if survey.true_labels[path] == "empty"][
            :4
        ]
    )
    assert {survey.true_labels[path] for path in get_paths(suggest())} >= {"deer", "fox"}


def test_edited_sheet_is_not_overwritten(cli, survey, tmp_path):
    sheet = tmp_path / "sheet.csv"
    cli("suggest", "--out", sheet)
    filled = survey.fill_sheet(sheet)
    cli("suggest", "--out", sheet)
    assert "holds labels" in cli.expect_error("suggest", "--batch", 5, "--out", sheet)
    assert read_rows(sheet) == filled
    cli("label", sheet)
    cli("suggest", "--out", sheet)
    assert not any(row["label"] for row in read_rows(sheet))


def test_holdout_labels_do_not_affect_selection_or_predictions(
    cli, trained_survey, suggest, tmp_path
):
    held_out = trained_survey.list_paths(held_out=True)[::3]
    copy_cli = CliRunner(shutil.copytree(trained_survey.project_directory, tmp_path / "twin"))
    results = []
    for runner, name in ((cli, None), (copy_cli, "wolverine")):
        answers = [
            {"path": path, "label": name or trained_survey.true_labels[path]} for path in held_out
        ]
        runner("label", write_rows(tmp_path / "answers.csv", answers))
        runner("export", "--format", "csv", "--out", tmp_path / f"all-{name}.csv")
        predicted = [
            row for row in read_rows(tmp_path / f"all-{name}.csv") if row["source"] == "model"
        ]
        results.append((suggest(runner=runner), predicted))
    assert results[0] == results[1]
    assert len(results[0][1]) > 200


@pytest.mark.slow
def test_holdout_rows_stop_at_200_labels(cli, tmp_path, suggest):
    survey = create_synthetic_survey(tmp_path, camera_count=10, media_per_camera=150)
    survey.record_true_labels(get_paths(suggest("--batch", 0, "--holdout", 198), "holdout"))
    last = get_paths(suggest("--policy", "random"), "holdout")
    assert len(last) == 2
    survey.record_true_labels(last)
    assert not get_paths(suggest("--policy", "random"), "holdout")
    survey.add_cameras(10, 150)
    added_paths = get_paths(suggest("--policy", "random"), "holdout")
    assert len(added_paths) == 5
    assert all(path >= "cam11" for path in added_paths)


def test_missing_image_is_reported_and_skipped(cli, trained_survey, suggest, tmp_path):
    first = suggest()[0]["path"]
    (trained_survey.media_root / first).unlink()
    run = cli("suggest", "--out", tmp_path / "again.csv")
    next_paths = get_paths(read_rows(tmp_path / "again.csv"))
    assert first in run.stdout
    assert first not in next_paths
    assert len(next_paths) == 20


def test_missing_media_root_is_an_error(cli, survey, tmp_path):
    survey.media_root.rename(tmp_path / "elsewhere")
    assert "relink" in cli.expect_error("suggest")
    survey.media_root.mkdir()  # as an empty mount point is left
    assert "relink" in cli.expect_error("add")
    assert "relink" in cli("status", "--json").json["next_command"]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--q", 0], "always zero"),
        (["--q", -1], "--q"),
        (["--batch", -3], "--batch"),
        (["--find", "fx"], "No photo is labelled"),
        (["--like", "cam01/none.jpg"], "no such file"),
        (["--doubts", "--remaining"], "Choose one"),
        (["--stream"], "add"),
        (["--out", "photo.jpg"], ".csv"),
    ],
)
def test_invalid_options_are_rejected(cli, trained_survey, options, expected):
    assert expected in cli.expect_error("suggest", *options)


def test_species_and_similarity_search_rank_rare_species_first(trained_survey, suggest):
    example = next(
        path
        for path in trained_survey.list_paths(held_out=False)
        if trained_survey.true_labels[path] == "lynx"
    )
    trained_survey.record_true_labels([example])
    for options in (["--find", "Lynx"], ["--like", example]):
        result_paths = get_paths(suggest("--batch", 2, *options))
        assert [trained_survey.true_labels[path] for path in result_paths] == ["lynx", "lynx"]


def test_relabelling_queue_selects_wrong_label_until_confirmed(
    cli, trained_survey, suggest, tmp_path
):
    mislabelled_path = next(
        path
        for path in trained_survey.list_paths(held_out=False)[::6]
        if trained_survey.true_labels[path] == "deer"
    )
    label_file = write_rows(
        tmp_path / "wrong.csv", [{"path": mislabelled_path, "label": "fox", "labeller": "test"}]
    )
    cli("label", label_file)
    assert get_paths(suggest("--doubts"))[0] == mislabelled_path
    cli("label", label_file)
    assert mislabelled_path not in get_paths(suggest("--doubts"))


@pytest.mark.slow
def test_stream_selects_added_media_in_order(trained_survey, suggest):
    trained_survey.add_cameras(1, 300)
    first = get_paths(suggest("--stream", "--batch", 3))
    trained_survey.record_true_labels(first)
    selected_paths = first + get_paths(suggest("--stream", "--batch", 3))
    assert len(selected_paths) > 3
    assert selected_paths == sorted(selected_paths)
    assert all(path.startswith("cam06") for path in selected_paths)


def test_species_search_ranks_predicted_media_first_and_recommends_stopping(
    cli, trained_survey, suggest, tmp_path
):
    cli("export", "--out", tmp_path / "all.csv")
    rows = read_rows(tmp_path / "all.csv")
    predicted_paths = {
        row["path"] for row in rows if (row["label"], row["source"]) == ("raccoon", "model")
    }
    assert predicted_paths & {*trained_survey.list_paths(held_out=True)}

    result_rows = suggest("--find", "raccoon", "--batch", len(predicted_paths) + 45)

    assert {row["path"] for row in result_rows[: len(predicted_paths)]} == predicted_paths
    assert not any(row["guess"] for row in result_rows if row["purpose"] == "holdout")
    trained_survey.record_true_labels(row["path"] for row in result_rows)
    output = cli("suggest", "--find", "raccoon").stdout
    assert f"of {len(result_rows)} photos so far" in output
    assert "you may stop" in output


def test_relabelling_queue_includes_holdout_and_omits_corrected_labels(
    cli, trained_survey, suggest, tmp_path
):
    cli("export", "--out", tmp_path / "all.csv")
    empties = [row for row in read_rows(tmp_path / "all.csv") if row["label"] == "empty"]
    confidences = {row["path"]: float(row["confidence"] or 0) for row in empties}
    mislabelled_paths = [
        max(trained_survey.list_paths(held_out=side), key=lambda path: confidences.get(path, 0))
        for side in (False, True)
    ]
    wrong_rows = [{"path": path, "label": "deer", "labeller": "test"} for path in mislabelled_paths]
    cli("label", write_rows(tmp_path / "wrong.csv", wrong_rows))

    rows = suggest("--doubts")

    assert {row["path"]: row["guess"] for row in rows[:2]} == dict(
        zip(mislabelled_paths, ["empty", ""], strict=True)
    )
    assert all(row["guess"] != row["labelled_as"] for row in rows)
    cli("label", write_rows(tmp_path / "fix.csv", [row | {"label": "fox"} for row in wrong_rows]))
    assert {*mislabelled_paths}.isdisjoint(row["path"] for row in suggest("--doubts"))


def test_labeller_sheets_overlap_only_in_second_opinions(cli, trained_survey, tmp_path):
    sheets = {name: tmp_path / f"{name}.csv" for name in ("Ana", "Ben", "Cy")}
    for name, sheet in sheets.items():
        cli("suggest", "--for", name, "--batch", 10, "--out", sheet)
    burst_counts = Counter(
        get_burst_key(row["path"]) for file in sheets.values() for row in read_rows(file)
    )
    assert sorted(burst_counts.values())[-3:] == [1, 2, 2]

    trained_survey.fill_sheet(sheets["Ana"])
    cli("label", sheets["Ana"])
    rows = read_rows(sheets["Ben"])
    assert {row["labeller"] for row in rows} == {"Ben"}
    cli("suggest", "--for", "ben", "--batch", 10, "--out", sheets["Ben"])
    assert get_paths(rows)[:10] == get_paths(read_rows(sheets["Ben"]))[:10]


def test_dispute_row_lists_each_labeller_and_label(cli, trained_survey, suggest, tmp_path):
    path = trained_survey.list_paths(held_out=False)[0]
    cli("label", write_rows(tmp_path / "b.csv", [{"path": path, "label": "owl", "labeller": "Bo"}]))

    cli("experts", "add", "Cy")
    (row,) = suggest("--disputes", "--for", "Cy")

    assert (row["path"], row["labelled_as"]) == (
        path,
        f"test: {trained_survey.true_labels[path]} / Bo: owl",
    )


def test_unlabelled_row_carries_over_after_batch_size_change(
    cli, trained_survey, suggest, tmp_path
):
    unlabelled_row, *labelled_rows = suggest("--batch", 8)
    trained_survey.record_true_labels([row["path"] for row in labelled_rows])
    selected_paths = get_paths(suggest("--batch", 40, "--holdout", 3))
    assert selected_paths[0] == unlabelled_row["path"]
    assert len(set(map(get_burst_key, selected_paths))) == 40


def test_relabelling_row_shows_current_label(cli, trained_survey, suggest, tmp_path):
    path = next(
        candidate
        for candidate in trained_survey.list_paths(held_out=False)
        if trained_survey.true_labels[candidate] == "empty"
    )
    cli(
        "label",
        write_rows(tmp_path / "wrong.csv", [{"path": path, "label": "deer", "labeller": "test"}]),
    )
    first = suggest("--doubts")[0]
    assert (first["path"], first["labelled_as"], first["guess"]) == (path, "deer", "empty")


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("mine.csv", ["suggest", "--out"]),
        ("mine.csv", ["accept", "--draw", 5, "--out"]),
        ("mine.html", ["evaluate", "--report"]),
    ],
)
def test_user_file_is_not_overwritten(cli, trained_survey, tmp_path, name, command):
    (user_file := tmp_path / name).write_text("path,label,weather\n")
    assert "did not write it" in cli.expect_error(*command, user_file)
    assert user_file.read_text() == "path,label,weather\n"


def test_sheet_excludes_bursts_open_in_browser(trained_survey, suggest):
    with trained_survey.open_project() as project:
        batch = create_next_batch(project, LearnRequest(labeller="ana", in_browser=True))
        browser_paths = dict(
            project.media.iter_paths(task.media_id for task in batch.tasks)
        ).values()
    assert len(browser_paths) == 25
    assert {*map(get_burst_key, browser_paths)}.isdisjoint(map(get_burst_key, get_paths(suggest())))
    assert {*browser_paths}.isdisjoint(get_paths(suggest(), "holdout"))
