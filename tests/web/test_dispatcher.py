"""The dispatcher on a real project and model, with jobs run in the test process."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from camtrap_al.domain.annotation import Observation, Scope
from camtrap_al.domain.errors import UserError
from camtrap_al.domain.request import Queue
from camtrap_al.services.annotation.annotations import Annotation
from camtrap_al.services.annotation.recording import record_annotations
from camtrap_al.services.annotation.species_edits import rename_species
from camtrap_al.services.evaluation.holdout_labels import load_holdout_labels
from camtrap_al.services.prediction.snapshot import Snapshot
from camtrap_al.storage.batches import AnnotationTask, Purpose
from camtrap_al.storage.media import Role
from camtrap_al.web.annotations import StalePageError
from camtrap_al.web.backlog import RETRY_SECONDS, SKIP_DURATION_ANNOTATIONS, QueueEntry
from camtrap_al.web.dispatcher import RELOAD_TIMEOUT_SECONDS, TAB_TIMEOUT_SECONDS
from camtrap_al.web.messages import strip_cli_hints
from camtrap_al.web.pages import select_page_entries
from camtrap_al.web.schemas import (
    AnnotationPayload,
    Layout,
    ObservationPayload,
    SaveMessage,
    TabMessage,
    TabView,
)
from tests.projects import create_synthetic_survey, read_rows, write_rows
from tests.web.harness import ADA, DispatcherHarness, TabClient
from tests.web.review_page import get_burst_ids


def import_label(harness, media_id, species="fox"):
    """Record `species` for `media_id` as another user's import."""
    record_annotations(
        harness.project, [Annotation(media_id, (Observation(species),))], author="bo", source="x"
    )


def test_page_tasks_equal_suggest_tasks(trained_survey, cli, tmp_path):
    twin_survey = create_synthetic_survey(tmp_path / "twin")
    twin_survey.record_true_labels(twin_survey.list_paths(held_out=False)[:90:3])
    cli("suggest", "--batch", 12, "--out", tmp_path / "sheet.csv")
    sheet = read_rows(tmp_path / "sheet.csv")
    tab, actual = DispatcherHarness(twin_survey, 12).open_tab(), []
    for _ in sheet:
        (item,) = tab["items"]
        actual.append((item["frames"][item["targetIndex"]]["path"], item["isHeldOut"]))
        tab.annotate_item()
    assert actual == [(row["path"], row["purpose"] == "holdout") for row in sheet]


def test_concurrent_sheet_excludes_displayed_media(trained_survey, cli, tmp_path):
    tab = DispatcherHarness(trained_survey, 20).open_tab(layout="grid")
    cli("suggest", "--out", tmp_path / "sheet.csv")
    displayed_paths = {item["frames"][item["targetIndex"]]["path"] for item in tab["items"]}
    assert not displayed_paths & {row["path"] for row in read_rows(tmp_path / "sheet.csv")}


def test_open_batch_is_resumed_without_a_query(trained_survey):
    tab = DispatcherHarness(trained_survey, 20).open_tab()
    tab.annotate_item()
    assert (
        TabClient(DispatcherHarness(trained_survey, 20), "a", ADA).sync_state().media_ids
        == tab.media_ids
    )


def test_next_batch_is_prefetched_before_the_backlog_is_empty(survey):
    harness = DispatcherHarness(survey, 20)
    tab, counts_at_query = harness.open_tab(), []
    for annotation_count in range(1, 61):
        tab.annotate_item()
        assert (len(tab["items"]), len(tab["upcomingItems"])) == (1, 3)
        if harness.pending_jobs:
            counts_at_query.append(annotation_count)
            harness.run_pending_jobs()
    assert len(counts_at_query) == 2
    assert counts_at_query[0] >= 5
    assert len(harness.get_species_by_media()) == 60
    holdout = load_holdout_labels(Snapshot(harness.project))
    assert (len(holdout.rows), holdout.skipped_count, holdout.non_random_count) == (10, 0, 0)


def test_slow_query_raises_the_prefetch_threshold(trained_survey):
    harness = DispatcherHarness(trained_survey, 20)
    harness.now += 10
    tab = harness.open_tab()
    for _ in range(6):
        tab.annotate_item()
    assert tab["isQuerying"]


def test_holdout_items_have_no_prediction(trained_survey):
    harness = DispatcherHarness(trained_survey)
    holdout_ids = set(harness.project.media.load_catalog(Role.HOLDOUT).ids.tolist())
    items = harness.open_tab(layout="grid")["items"]
    assert {item["isHeldOut"] for item in items} == {True, False}
    for item in items:
        assert item["isHeldOut"] == (item["mediaId"] in holdout_ids)
        assert item["isHeldOut"] == (not item["probabilities"]) == (not item["predictedSpecies"])


def test_item_moved_to_an_audit_sample_loses_its_prediction(trained_survey):
    harness = DispatcherHarness(trained_survey)
    (item,) = harness.open_tab()["items"]
    assert item["predictedSpecies"]
    harness.project.media.set_role([item["mediaId"]], Role.AUDIT)
    (updated_item,) = harness.open_tab()["items"]
    assert (
        updated_item["mediaId"],
        updated_item["predictedSpecies"],
        updated_item["probabilities"],
    ) == (item["mediaId"], [], [])


def test_predictions_are_renamed_and_removed_with_their_species(trained_survey):
    harness = DispatcherHarness(trained_survey)
    initial_predictions = [
        item["predictedSpecies"] for item in harness.open_tab(queue="remaining")["items"]
    ]
    assert ["deer"] in initial_predictions
    rename_species(harness.project, "deer", "roe deer", "bo")
    renamed_predictions = [
        item["predictedSpecies"] for item in harness.open_tab(queue="remaining")["items"]
    ]
    assert renamed_predictions == [
        ["roe deer"] if predicted_species == ["deer"] else predicted_species
        for predicted_species in initial_predictions
    ]
    for edit in (2, 1):
        with harness.project.write_transaction():
            harness.project.labels.append_edit([], author="bo", source="undo", undone_edit_id=edit)
    assert not any(
        item["predictedSpecies"] for item in harness.open_tab(queue="remaining")["items"]
    )


def test_species_search_continues_after_a_rename(trained_survey):
    harness = DispatcherHarness(trained_survey)
    tab = harness.open_tab(queue="find", species="deer")
    rename_species(harness.project, "deer", "roe deer", "bo")
    for _ in range(3):
        tab.annotate_page()
        assert tab.wait_until_idle()["errorMessage"] is None
    assert tab["instruction"].startswith("Found roe deer in")


def test_externally_labelled_entry_is_removed_unless_displayed(trained_survey):
    harness = DispatcherHarness(trained_survey)
    tab = harness.open_tab()
    (first_id,), (second_id, third_id, _) = (
        tab.media_ids,
        (item["mediaId"] for item in tab["upcomingItems"]),
    )
    import_label(harness, first_id)
    import_label(harness, second_id)
    assert (
        tab.wait_until_idle().media_ids,
        tab["items"][0]["isAnnotated"],
        tab["labelledCount"],
    ) == (
        [first_id],
        True,
        32,
    )
    tab.skip_page()
    assert (tab.media_ids, tab["skippedCount"]) == ([third_id], 0)


def test_burst_annotation_is_rejected_once_if_a_frame_label_changed(trained_survey):
    harness = DispatcherHarness(trained_survey)
    tab = harness.open_tab()
    import_label(harness, max(get_burst_ids(tab.media_ids[0]) - {*tab.media_ids}))
    initial_labels = harness.get_species_by_media()
    with pytest.raises(UserError, match="labelled “fox” by bo while you were looking"):
        tab.annotate_item("empty", Scope.BURST)
    assert harness.get_species_by_media() == initial_labels
    media_id = tab.annotate_item("empty", Scope.BURST)
    assert harness.get_species_by_media()[media_id] == ("empty",)


def test_save_for_undisplayed_media_raises_stale_page_error(trained_survey):
    harness = DispatcherHarness(trained_survey)
    tab = harness.open_tab()
    with pytest.raises(StalePageError):
        tab.send_save(annotations=[tab.build_annotation(tab["upcomingItems"][0]["mediaId"])])
    stale_message = SaveMessage("a", tab["pageNumber"], [tab.build_annotation(tab.media_ids[0])])
    tab.skip_page()
    with pytest.raises(StalePageError):
        tab.send_message("save_annotations", stale_message)
    assert len(harness.get_species_by_media()) == 30


@pytest.mark.parametrize(
    ("is_closed", "timeout"), [(True, RELOAD_TIMEOUT_SECONDS), (False, TAB_TIMEOUT_SECONDS)]
)
def test_expired_tabs_entries_are_requeued(trained_survey, is_closed, timeout):
    harness = DispatcherHarness(trained_survey, 20)
    expired_tab = harness.open_tab("gone")
    other_ids = expired_tab.media_ids
    if is_closed:
        expired_tab.close_tab()
    harness.now += timeout - 1
    assert harness.open_tab("b").media_ids != other_ids
    harness.now += 2
    assert harness.open_tab("c").media_ids == other_ids
    assert expired_tab.wait_until_idle().media_ids != other_ids


def test_undo_is_per_tab_and_idempotent(trained_survey):
    harness = DispatcherHarness(trained_survey)
    tab = harness.open_tab()
    first_id, second_id = tab.annotate_item(), tab.annotate_item(scope=Scope.BURST)
    other_id, state = harness.open_tab("b").annotate_item(), tab.state
    assert len(harness.get_species_by_media()) == 35
    tab.undo_step().state = state
    assert tab.undo_step().media_ids == [second_id]
    assert len(harness.get_species_by_media()) == 32
    assert {first_id, other_id} <= harness.get_species_by_media().keys()
    tab.undo_step("redo").undo_step().undo_step("redo")
    assert len(harness.get_species_by_media()) == 35


def test_undo_restores_the_view_of_its_step(trained_survey):
    harness = DispatcherHarness(trained_survey)
    media_id = harness.open_tab().annotate_item()
    tab = harness.open_tab(queue="remaining").undo_step()
    assert (tab.view, tab["layout"], tab.media_ids) == (TabView(), "single", [media_id])


@pytest.mark.parametrize("layout", ["single", "grid"])
def test_repeated_save_creates_one_edit_and_one_step(trained_survey, layout):
    harness = DispatcherHarness(trained_survey)
    tab = harness.open_tab(layout=layout)
    message = SaveMessage("a", tab["pageNumber"], [tab.build_annotation(tab.media_ids[0])])
    assert (
        tab.send_message("save_annotations", message)["undoStep"]
        == tab.send_message("save_annotations", message)["undoStep"]
    )
    assert [edit.author for edit in harness.project.labels.list_edits()] == ["test", "ada"]


def test_skipped_entry_is_requeued_after_the_skip_duration(trained_survey):
    tab = DispatcherHarness(trained_survey).open_tab()
    skipped_id = tab.skip_page()
    later_ids = [
        tab.wait_until_idle().annotate_item() for _ in range(SKIP_DURATION_ANNOTATIONS + 2)
    ]
    assert skipped_id in later_ids[1:]


def test_skipped_entries_are_requeued_on_exhaustion_or_request(tmp_path):
    harness = DispatcherHarness(create_synthetic_survey(tmp_path, 1, 12))
    tab = harness.open_tab()
    last_id = tab.skip_page()
    while tab.wait_until_idle().media_ids not in ([], [last_id]):
        tab.annotate_item()
    assert tab.skip_page() == last_id
    while tab.wait_until_idle().media_ids:
        tab.annotate_item()
    assert (harness.get_species_by_media().keys(), tab["skippedCount"]) == (
        {*range(1, 13)} - {last_id},
        1,
    )
    assert tab.send_message("requeue_skipped_entries", TabMessage("a")).media_ids == [last_id]


@pytest.mark.parametrize("species", ["fox", "deer"])
def test_confirmed_or_corrected_label_leaves_the_relabelling_queue(survey, species):
    survey.record_true_labels(survey.list_paths(held_out=False)[:90:3])
    harness = DispatcherHarness(survey)
    mislabelled_id = next(
        media_id for media_id, names in harness.get_species_by_media().items() if names == ("deer",)
    )
    harness.open_tab(media_ids=(mislabelled_id,)).annotate_item("fox")
    tab = harness.open_tab(queue="doubts")
    index = tab.media_ids.index(mislabelled_id)
    assert tab["items"][index]["frames"][0]["label"]["observations"][0]["species"] == "fox"
    tab.annotate_item(species, index=index)
    assert harness.get_species_by_media()[mislabelled_id] == (species,)
    assert mislabelled_id not in DispatcherHarness(survey).open_tab(queue="doubts").media_ids


@pytest.mark.parametrize(
    ("run_lengths", "tile_count", "expected_sizes"),
    [
        ([30, 12, 5, 4, 1], 24, [24, 6, 12, 10]),
        ([11, 9, 5, 3], 24, [20, 8]),
        ([8, 2], 6, [6, 4]),
    ],
)
def test_select_page_entries_merges_only_short_species_runs(
    run_lengths, tile_count, expected_sizes
):
    names = [f"species {rank}" for rank, size in enumerate(run_lengths) for _ in range(size)]
    remaining_entries = [
        QueueEntry(
            AnnotationTask(media_id, Purpose.CONFIRM, predicted_species=(name,)), media_id, None
        )
        for media_id, name in enumerate(names)
    ]
    remaining_entries.append(QueueEntry(AnnotationTask(len(names), Purpose.AUDIT), None, None))
    for size in [*expected_sizes, 1]:
        assert (
            select_page_entries(Queue.FINISH, Layout.GRID, remaining_entries, tile_count)
            == remaining_entries[:size]
        )
        remaining_entries = remaining_entries[size:]


def test_similarity_search_returns_its_example_and_preserves_rank(trained_survey):
    harness = DispatcherHarness(trained_survey)
    example_id = next(
        media_id for media_id, names in harness.get_species_by_media().items() if names == ("deer",)
    )
    tab = harness.open_tab(queue="like", example_id=example_id)
    assert tab["exampleFrame"]["id"] == example_id
    assert [harness.true_species[media_id] for media_id in tab.media_ids[:8]] == ["deer"] * 8
    batch = next(
        batch
        for batch in harness.project.batches.list_open_batches()
        if batch.request.queue == "like"
    )
    assert tab.media_ids == [task.media_id for task in batch.tasks]


def test_attributes_are_merged_and_not_predicted_from_one_value(trained_survey):
    harness = DispatcherHarness(trained_survey)
    deer_ids, fox_ids = (
        [media_id for media_id, names in harness.get_species_by_media().items() if names == (name,)]
        for name in ("deer", "fox")
    )
    for media_ids, name, sex in ((deer_ids, "deer", "female"), (fox_ids, "fox", "male")):
        tab = harness.open_tab(media_ids=tuple(media_ids))
        for group in (
            ObservationPayload(name, 2),
            ObservationPayload(name, attributes={"sex": sex}),
        ):
            tab.send_save(
                annotations=[AnnotationPayload(media_id, (group,)) for media_id in media_ids]
            )
    label = harness.project.labels.get_current_labels(deer_ids)[deer_ids[0]]
    assert label.observations == (Observation.from_attributes("deer", 2, {"sex": "female"}),)
    items = harness.open_tab(queue="find", species="fox")["items"]
    assert any(item["predictedSpecies"] for item in items)
    assert not any(item["attributePredictions"] for item in items)


def test_reliable_attributes_are_predicted_except_for_holdout_items(tmp_path, cli):
    sexes = {"sow": "female", "male": "male"}
    survey = create_synthetic_survey(
        tmp_path, 4, 150, species_fractions={"sow": 0.35, "male": 0.35, "fox": 0.3}
    )
    rows = [
        {"path": path, "label": "boar" if cluster in sexes else "fox", "sex": sexes.get(cluster)}
        for path in survey.list_paths(held_out=False)[:330:3]
        for cluster in [survey.true_labels[path]]
    ]
    cli("label", write_rows(tmp_path / "sexes.csv", rows))
    harness = DispatcherHarness(survey)
    items = harness.open_tab(queue="find", species="boar")["items"]
    predicted_item = next(item for item in items if item["predictedSpecies"])
    assert (
        predicted_item["attributePredictions"]["sex"][0]
        == sexes[harness.true_species[predicted_item["mediaId"]]]
    )
    assert not any(item["attributePredictions"] for item in items if item["isHeldOut"])


def test_missing_media_root_is_reported_and_retried(trained_survey):
    trained_survey.media_root.rename(trained_survey.media_root.with_name("away"))
    harness = DispatcherHarness(trained_survey)
    assert harness.open_tab()["errorMessage"].endswith("Plug in the drive.")
    trained_survey.media_root.with_name("away").rename(trained_survey.media_root)
    harness.now += RETRY_SECONDS + 1
    assert harness.open_tab().media_ids
    assert harness.open_tab()["errorMessage"] is None


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("No model yet. Run `camtrap-al suggest`, then `camtrap-al label`.", "No model yet."),
        ("It is new. Label one, or point at another with --like.", "It is new. Label one."),
        ("name a species, `empty` or `unknown`.", "name a species, empty or unknown."),
    ],
)
def test_strip_cli_hints_removes_commands_and_options(message, expected):
    assert strip_cli_hints(message) == expected


def test_open_tab_receives_the_whole_audit_sample(tmp_path, cli):
    survey = create_synthetic_survey(tmp_path, 5, 300)
    survey.record_true_labels(survey.list_paths(held_out=False)[:300:3])
    harness = DispatcherHarness(survey)
    tab = harness.open_tab(queue="checks")
    assert tab.media_ids == []
    cli("accept", "--precision", 0.8, "--draw", 60, "--out", tmp_path / "checks.csv")
    ids_by_path = {path: media_id for media_id, path in enumerate(survey.true_labels, 1)}
    audit_ids = [ids_by_path[row["path"]] for row in read_rows(tmp_path / "checks.csv")]
    assert len(audit_ids) > 48
    annotated_ids = []
    while tab.wait_until_idle().media_ids:
        assert not tab["items"][0]["predictedSpecies"]
        annotated_ids.append(tab.annotate_item())
    assert sorted(annotated_ids) == sorted(audit_ids)


ACTIONS = [
    "answer",
    "answer",
    "burst",
    "skip",
    "undo",
    "redo",
    "leave",
    "wait",
    "grid",
    "single",
    "work",
]


@pytest.mark.slow
def test_random_actions_never_share_a_burst_or_lose_a_label(tmp_path_factory):
    @settings(max_examples=20)
    @given(st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from(ACTIONS)), min_size=20))
    def run_script(script):
        harness = DispatcherHarness(
            create_synthetic_survey(tmp_path_factory.mktemp("survey"), 2, 30)
        )
        tabs = {name: harness.open_tab(name) for name in "abc"}
        has_used_history = False
        for name, action in script:
            tab = tabs[name].sync_state()
            if action in ("grid", "single"):
                tab.view = TabView(layout=action)
            elif action == "work":
                harness.run_pending_jobs()
            elif action == "wait":
                harness.now += RELOAD_TIMEOUT_SECONDS + 1
            elif action == "leave":
                tab.close_tab()
            elif action in ("undo", "redo") and tab[f"{action}Step"]:
                tab.undo_step(action)
            elif action == "skip" and tab.media_ids:
                tab.skip_page()
            elif (
                action in ("answer", "burst")
                and tab.media_ids
                and not tab["items"][0]["isAnnotated"]
            ):
                initial_ids = harness.get_species_by_media().keys()
                media_id = tab.annotate_item(
                    scope=Scope.BURST if action == "burst" else Scope.PHOTO
                )
                assert harness.get_species_by_media().keys() >= initial_ids | {media_id}
            has_used_history |= action in ("undo", "redo")  # may reopen another tab's page
            if not has_used_history:
                open_tabs = [
                    open_tab for open_tab in harness.dispatcher._tabs.values() if open_tab.page
                ]
                bursts = [
                    burst
                    for open_tab in open_tabs
                    for burst in {entry.burst_id for entry in open_tab.page.entries}
                ]
                assert len(set(bursts)) == len(bursts)
        assert tabs["a"].wait_until_idle()["labelledCount"] == len(harness.get_species_by_media())
        assert dict(tabs["a"]["speciesCounts"]) == harness.project.labels.count_labels_by_species()

    run_script()
