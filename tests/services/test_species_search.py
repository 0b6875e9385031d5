"""`suggest --find` and `--like`: ranking, displayed probabilities and the advice to stop."""

from unittest.mock import patch

import pytest

from camtrap_al.domain.request import (
    FindRequest,
    Queue,
    create_request,
)
from camtrap_al.services.querying.batches import create_next_batch
from camtrap_al.services.querying.search import SpeciesSearch
from tests.projects import create_synthetic_survey, write_rows

STOP_ADVICE = "you may stop"


@pytest.fixture(autouse=True)
def disable_drawing():
    with patch("camtrap_al.services.querying.contact_sheets.draw_page"):
        yield


@pytest.fixture
def survey(tmp_path):
    """600 photos, in which the only label is one lynx."""
    survey = create_synthetic_survey(tmp_path, 5, 120)
    survey.record_true_labels(get_pool_paths(survey, "lynx")[:1])
    return survey


def get_pool_paths(survey, species):
    return [
        path for path in survey.list_paths(held_out=False) if survey.true_labels[path] == species
    ]


def suggest_rows(cli, *options):
    return cli("suggest", "--json", *options).json["rows"]


def get_advice(survey):
    with survey.open_project() as project:
        return SpeciesSearch(project, "lynx").get_progress().message


def count_unfound(survey):
    with survey.open_project() as project:
        found_count = sum(
            label.species == ("lynx",) for label in project.labels.list_current_labels()
        )
    return list(survey.true_labels.values()).count("lynx") - found_count


def search_until_stop(cli, survey, *options, max_sheets=10):
    """Answer search sheets, and return whether the advice to stop came within `max_sheets`."""
    for _ in range(max_sheets):
        survey.record_true_labels(
            row["path"] for row in suggest_rows(cli, "--find", "lynx", *options)
        )
        if STOP_ADVICE in get_advice(survey):
            return True
    return False


def test_one_label_ranks_its_species_first_without_a_prediction(cli, survey):
    rows = suggest_rows(cli, "--find", "lynx", "--batch", 6)

    assert [survey.true_labels[row["path"]] for row in rows] == ["lynx"] * 6
    assert {(row["score"], row["guess"]) for row in rows} == {(None, None)}


@pytest.mark.parametrize(
    ("other_species", "expected"),
    [((), False), (("empty",), False), (("empty", "fox"), False), (("deer", "fox"), True)],
)
def test_search_shows_probabilities_only_with_two_other_animals(survey, other_species, expected):
    survey.record_true_labels(get_pool_paths(survey, species)[0] for species in other_species)

    with survey.open_project() as project:
        batch = create_next_batch(project, FindRequest(species="lynx", in_browser=True))

    assert any(task.ranked_predictions for task in batch.tasks) == expected
    assert any(task.score for task in batch.tasks) == expected


@pytest.mark.parametrize("queue", [Queue.LEARN, Queue.FINISH, Queue.REMAINING])
def test_one_class_model_shows_no_probability_in_other_queues(survey, queue):
    with survey.open_project() as project:
        tasks = create_next_batch(project, create_request(queue, in_browser=True)).tasks

    assert tasks
    assert not any(task.ranked_predictions for task in tasks)


@pytest.mark.parametrize("batch_size", [20, 100])
def test_search_from_one_label_stops_only_when_all_are_found(cli, survey, batch_size):
    assert search_until_stop(cli, survey, "--batch", batch_size)
    assert count_unfound(survey) == 0
    assert STOP_ADVICE in cli("suggest", "--find", "lynx").stdout


def test_owner_search_requests_results_on_another_sheet_before_it_stops(cli, survey):
    held_rows = suggest_rows(cli, "--find", "lynx", "--for", "Ana")

    first_rows = suggest_rows(cli, "--find", "lynx")

    assert {row["path"] for row in first_rows}.isdisjoint(row["path"] for row in held_rows)
    assert search_until_stop(cli, survey)
    assert count_unfound(survey) == 0


def test_labeller_receives_no_stop_recommendation_while_another_has_the_results(cli, survey):
    held_rows = suggest_rows(cli, "--find", "lynx", "--for", "Ana")

    assert not search_until_stop(cli, survey, "--for", "Ben", max_sheets=3)
    assert "likely photos have no label yet" in get_advice(survey)

    survey.record_true_labels(row["path"] for row in held_rows)
    assert search_until_stop(cli, survey, "--for", "Ben")
    assert count_unfound(survey) == 0


def test_skipped_results_suppress_the_stop_recommendation(cli, survey):
    rows = suggest_rows(cli, "--find", "lynx", "--batch", 70)

    survey.record_true_labels(
        row["path"] for row in rows if survey.true_labels[row["path"]] != "lynx"
    )

    assert "likely photos have no label yet" in get_advice(survey)


def test_unknown_is_not_a_miss(cli, survey, tmp_path):
    rows = suggest_rows(cli, "--find", "lynx", "--batch", 50)
    answers = [{"path": row["path"], "label": "unknown"} for row in rows]

    cli("label", write_rows(tmp_path / "answers.csv", answers))

    assert get_advice(survey) == "Found lynx in 0 of 50 photos so far."


def test_new_media_reopen_a_search(cli, survey):
    assert search_until_stop(cli, survey, "--batch", 50)

    survey.add_cameras(1, 120)

    assert "held none" not in get_advice(survey)
    assert search_until_stop(cli, survey, "--batch", 50)
    assert count_unfound(survey) == 0


def test_labelled_held_out_example_needs_a_finished_survey(cli, survey):
    example = next(
        path for path in survey.list_paths(held_out=True) if survey.true_labels[path] == "deer"
    )
    survey.record_true_labels([example])
    assert "held out" in cli.expect_error("suggest", "--like", example)

    with patch("camtrap_al.services.querying.progress.estimate_remaining_bursts", return_value=0):
        rows = suggest_rows(cli, "--like", example, "--batch", 5)

    assert [survey.true_labels[row["path"]] for row in rows] == ["deer"] * 5
    assert example in survey.list_paths(held_out=True)
