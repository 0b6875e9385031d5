"""Sheets for the owner and for named labellers: privacy, concurrency and output files."""

import multiprocessing
from collections import Counter
from unittest.mock import patch

import pytest

from camtrap_al.services.evaluation.holdout_labels import load_holdout_labels
from camtrap_al.services.holdout import iter_unlabelled_holdout
from camtrap_al.services.prediction.privacy import PrivacyFilter
from camtrap_al.services.prediction.snapshot import Snapshot
from tests.conftest import CliRunner
from tests.projects import create_synthetic_survey, read_rows, write_rows

SPECIES_FRACTIONS = {"empty": 0.4, "deer": 0.25, "person": 0.25, "fox": 0.1}


@pytest.fixture(autouse=True)
def drawn_pages():
    """Map the file of each page that is drawn to its row numbers, without rendering it."""
    pages = {}

    def record_page(tiles, file):
        pages[str(file)] = {tile.number for tile in tiles}
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(repr(sorted(pages[str(file)])))

    with patch("camtrap_al.services.querying.contact_sheets.draw_page", record_page):
        yield pages


@pytest.fixture
def survey(tmp_path):
    survey = create_synthetic_survey(tmp_path, 5, 120, species_fractions=SPECIES_FRACTIONS)
    survey.record_true_labels(survey.list_paths(held_out=False)[::15])
    return survey


def get_withheld_paths(survey):
    with survey.open_project() as project:
        return {path for _, path in project.media.iter_paths(PrivacyFilter(project).people_ids)}


def get_paths(result):
    return [row["path"] for row in result["rows"]]


def label_sheet(cli, survey, result):
    survey.fill_sheet(result["sheet"])
    cli("label", result["sheet"])


def test_owner_sheet_keeps_predictions_and_draws_people_on_private_pages(cli, survey, drawn_pages):
    result = cli("suggest", "--finish", "--json").json
    while not any(row["guess"] == "person" for row in result["rows"]):
        label_sheet(cli, survey, result)
        result = cli("suggest", "--finish", "--json").json

    withheld_paths = get_withheld_paths(survey)
    private_ranks = {row["rank"] for row in result["rows"] if row["path"] in withheld_paths}
    public_ranks = {row["rank"] for row in result["rows"]} - private_ranks
    assert all(row["guess"] and row["purpose"] == "confirm" for row in result["rows"])
    assert private_ranks
    for key, expected_ranks in (("private_pictures", private_ranks), ("pictures", public_ranks)):
        assert {rank for page in result[key] for rank in drawn_pages[page]} == expected_ranks
    assert "Do not share" in cli("suggest", "--finish").stdout


def test_pages_drawn_with_show_people_are_removed_by_a_rerun_without_it(cli, survey):
    assert cli("suggest", "--people", "--show-people", "--json").json["pictures"]

    result = cli("suggest", "--people", "--json").json

    assert result["private_pictures"]
    assert not result["pictures"]
    assert not list((survey.project_directory / "sheets").glob("*.jpg"))


@pytest.mark.parametrize(
    "options", [(), ("--finish",), ("--remaining",), ("--find", "deer"), ("--policy", "random")]
)
def test_labeller_sheet_is_full_and_has_no_row_with_people(cli, survey, options):
    cli("suggest", "--for", "Ben", "--show-people", "--batch", 20)  # a source of second opinions

    result = cli("suggest", "--for", "Ana", "--batch", 12, "--holdout", 6, "--json", *options).json

    assert len(result["rows"]) >= 18
    assert get_withheld_paths(survey).isdisjoint(get_paths(result))
    assert not any(survey.true_labels[path] == "person" for path in get_paths(result))
    assert result["withheld_bursts"] > 0
    assert not result["private_pictures"]


def test_open_labeller_sheet_is_replaced_when_a_name_is_typed_as_person(cli, survey):
    def count_deer():
        result = cli("suggest", "--for", "Ana", "--policy", "random", "--json").json
        return sum(survey.true_labels[path] == "deer" for path in get_paths(result))

    assert count_deer() > 0
    cli("species", "type", "deer", "person")
    assert count_deer() == 0


def test_people_queue_is_rejected_for_a_labeller(cli, survey):
    assert "--show-people" in cli.expect_error("suggest", "--people", "--for", "Ana")


def test_expert_receives_a_dispute_about_a_person_on_a_private_page(cli, survey, tmp_path):
    path = survey.list_paths(held_out=False)[0]
    rows = [{"path": path, "label": "hiker", "labeller": "Bo"}]
    cli("label", write_rows(tmp_path / "second.csv", rows))
    cli("experts", "add", "Cy")

    result = cli("suggest", "--disputes", "--for", "Cy", "--json").json

    assert (get_paths(result), result["pictures"]) == ([path], [])
    assert result["private_pictures"]


def test_holdout_sample_is_never_counted_without_its_withheld_media(cli, survey):
    def get_sample_paths():
        with survey.open_project() as project:
            snapshot = Snapshot(project)
            media_ids = snapshot.catalog.ids[load_holdout_labels(snapshot).rows]
            return {path for _, path in project.media.iter_paths(media_ids)}

    options = ("suggest", "--batch", 0, "--holdout", 25, "--json")
    with survey.open_project() as project:
        media_ids = list(iter_unlabelled_holdout(project))[:20]
        random_order = list(map(dict(project.media.iter_paths(media_ids)).get, media_ids))
    withheld_paths = get_withheld_paths(survey)
    first_gap = next(index for index, path in enumerate(random_order) if path in withheld_paths)

    label_sheet(cli, survey, cli(*options, "--for", "Ana").json)
    assert get_sample_paths() == set(random_order[:first_gap])

    label_sheet(cli, survey, cli(*options).json)
    assert get_sample_paths() >= set(random_order)


@pytest.mark.parametrize(
    "photos_per_camera", [30, pytest.param(1500, marks=pytest.mark.slow)], ids=["small", "audited"]
)
def test_survey_is_finished_by_a_labeller_and_then_the_owner(cli, tmp_path, photos_per_camera):
    shares = {"empty": 0.75, "deer": 0.15, "person": 0.1}
    survey = create_synthetic_survey(
        tmp_path, 5, photos_per_camera, species_fractions=shares, noise=0.8
    )
    survey.record_true_labels(survey.list_paths(held_out=False)[:120:3])
    purposes = Counter()
    for options in (("--for", "Ana"), ()):
        while (result := cli("suggest", "--finish", "--json", *options).json)["rows"]:
            assert not options or get_withheld_paths(survey).isdisjoint(get_paths(result))
            purposes.update(row["purpose"] for row in result["rows"])
            label_sheet(cli, survey, result)
        if options:
            assert "Nothing else is left to ask Ana" in cli("suggest", "--finish", *options).stdout

    status = cli("status", "--json").json
    assert status["finished"]
    assert bool(purposes["check"]) == bool(status["accepted"]) == (photos_per_camera > 30)


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (("--for", "Ana"), ("--for", "Ben"), "the sheet for Ana"),
        (("--for", "Ana"), (), "the sheet for Ana"),
        ((), ("--for", "Ben"), "the owner's sheet"),
    ],
)
def test_open_sheet_of_another_labeller_is_not_replaced(
    cli, survey, tmp_path, first, second, expected
):
    sheet = tmp_path / "sheet.csv"
    cli("suggest", *first, "--out", sheet)
    content = sheet.read_bytes()

    assert expected in cli.expect_error("suggest", *second, "--out", sheet)
    assert sheet.read_bytes() == content

    survey.fill_sheet(sheet)
    cli("label", sheet)
    cli("suggest", *second, "--out", sheet)


def test_file_name_belongs_to_its_latest_labeller_after_a_move(cli, survey, tmp_path):
    sheet = tmp_path / "sheet.csv"
    cli("suggest", "--for", "Ana", "--out", sheet)
    sheet.rename(tmp_path / "ana.csv")

    cli("suggest", "--for", "Ben", "--out", sheet)
    cli("suggest", "--for", "ben", "--batch", 5, "--out", sheet)

    assert "for ben" in cli.expect_error("suggest", "--for", "Ana", "--out", sheet)


def run_suggest(barrier, project_directory, labeller, output_file, options):
    import camtrap_al.services.querying.next_sheet  # noqa: F401 (so that the commands overlap)

    barrier.wait(timeout=120)
    with patch("camtrap_al.services.querying.contact_sheets.draw_page"):
        arguments = ("suggest", "--for", labeller, "--batch", 10, "--out", output_file, *options)
        raise SystemExit(CliRunner(project_directory).run_command(*arguments).exit_code)


def run_concurrently(survey, output_files, *options):
    """Run `suggest --for` in one process per item of `output_files`, and return the exit codes."""
    context = multiprocessing.get_context("spawn")
    barrier = context.Barrier(len(output_files))
    processes = [
        context.Process(
            target=run_suggest, args=(barrier, survey.project_directory, labeller, file, options)
        )
        for labeller, file in output_files.items()
    ]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    return [process.exitcode for process in processes]


def test_concurrent_commands_share_only_the_second_opinions(survey, tmp_path):
    output_files = {labeller: tmp_path / f"{labeller}.csv" for labeller in ("Ana", "Ben", "Cy")}

    assert run_concurrently(survey, output_files, "--finish", "--holdout", 2) == [0, 0, 0]

    path_counts = Counter(row["path"] for file in output_files.values() for row in read_rows(file))
    assert len(path_counts) == 3 * 12
    assert path_counts.total() == 3 * 12 + 2


def test_one_of_two_concurrent_commands_acquires_a_file_name(survey, tmp_path):
    output_files = dict.fromkeys(("Ana", "Ben"), tmp_path / "sheet.csv")

    exit_codes = run_concurrently(survey, output_files)

    assert exit_codes.count(0) == 1
    expected_labeller = list(output_files)[exit_codes.index(0)]
    assert {row["labeller"] for row in read_rows(tmp_path / "sheet.csv")} == {expected_labeller}
