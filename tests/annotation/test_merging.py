"""Merging preserves details that an annotation does not state or another labeller gave."""

from contextlib import suppress
from itertools import chain

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from camtrap_al.domain.annotation import COUNT, Observation, Scope
from camtrap_al.domain.errors import UserError
from camtrap_al.domain.groups import merge_observations
from camtrap_al.services.annotation.details import format_observations
from camtrap_al.services.annotation.disputes import list_open_disputes
from camtrap_al.services.annotation.merging import AmbiguousCountError, merge_details
from camtrap_al.services.annotation.recording import Annotation, record_annotations
from camtrap_al.web.permissions import User
from camtrap_al.web.schemas import AnnotationPayload, ObservationPayload
from tests.annotation.media_paths import A, D
from tests.projects import create_synthetic_survey
from tests.web.harness import ADA, DispatcherHarness

VOLUNTEER = User("val", is_trusted=False)
GROUP_HEADER = "path,label,count,sex,life_stage"
COWS_AND_CALF = (f"{A},elk,2,female,adult", f"{A},elk,1,,juvenile")
VALUES = {
    "sex": ["female", "male"],
    "life_stage": ["adult", "juvenile"],
    "behaviour": ["grazing", "running"],
    "individual": ["E1", "E2"],
    "notes": ["limps", "at the lick"],
}
DETAILS = (COUNT, *VALUES)
detail_sets = st.frozensets(st.sampled_from(DETAILS))


def build_labels(species, details=DETAILS):
    """Return a strategy for labels of all of `species`, with values only for `details`."""

    def build_groups(name):
        counts = st.none() | st.integers(1, 4) if COUNT in details else st.none()
        attributes = {key: st.sampled_from(["", *VALUES[key]]) for key in VALUES if key in details}
        group = st.builds(
            Observation.from_attributes, st.just(name), counts, st.fixed_dictionaries(attributes)
        )
        return st.lists(group, min_size=1, max_size=3)

    per_species = st.tuples(*map(build_groups, species))
    return per_species.map(lambda lists: merge_observations(chain(*lists)))


def collect_values(groups, name):
    """Return the (species, value) pairs of the attribute `name` in `groups`, with notes split."""
    return {
        (group.species, part)
        for group in groups
        for part in group.get_attribute(name).split("; ")
        if part
    }


def sum_counts(groups, species):
    """Return the total count of `species` in `groups`."""
    return sum(group.count or 0 for group in groups if group.species == species)


@settings(max_examples=400, deadline=None, derandomize=True)
@given(st.data(), detail_sets, st.sampled_from([["elk"], ["elk", "fox"]]))
def test_merge_keeps_unstated_details_and_applies_stated_details(data, stated, species):
    old, new = data.draw(build_labels(species)), data.draw(build_labels(species, stated))
    try:
        merged = merge_details(new, old, stated)
    except AmbiguousCountError:
        assert COUNT in stated
        return
    # Only a stated count together with an identity attribute can remove a group.
    may_remove_group = COUNT in stated and stated & {"sex", "life_stage", "individual"}
    for name in VALUES:
        if name in stated:
            assert collect_values(merged, name) == collect_values(new, name)
        elif may_remove_group:
            assert collect_values(merged, name) <= collect_values(old, name)
        else:
            assert collect_values(merged, name) == collect_values(old, name)
    for name in species:
        expected = sum_counts(new if COUNT in stated else old, name)
        assert sum_counts(merged, name) == expected


@settings(max_examples=200, deadline=None, derandomize=True)
@given(build_labels(["elk"]), st.sampled_from([*VALUES]))
def test_merge_of_one_attribute_preserves_other_details(old, name):
    annotation = (Observation.from_attributes("elk", None, {name: "new"}),)
    expected = merge_observations(
        Observation.from_attributes("elk", group.count, dict(group.attributes) | {name: "new"})
        for group in old
    )
    assert {*merge_details(annotation, old, {name})} == {*expected}


@settings(max_examples=200, deadline=None, derandomize=True)
@given(build_labels(["elk", "fox"]), build_labels(["elk", "fox"]))
def test_merge_with_all_details_stated_replaces_label(new, old):
    assume(new != old)
    assert {*merge_details(new, old, DETAILS)} == {*new}


class Rollback(Exception):
    """Restores the project for the next example."""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A project of three images, shared by all examples."""
    survey = create_synthetic_survey(
        tmp_path_factory.mktemp("merging"), camera_count=1, media_per_camera=3
    )
    with survey.open_project() as project:
        yield project


@settings(max_examples=200, deadline=None, derandomize=True)
@given(st.data(), build_labels(["elk"]), st.sampled_from(Scope))
def test_volunteer_annotations_never_remove_owner_details(project, data, old, scope):
    with suppress(Rollback), project.write_transaction():
        record_annotations(project, [Annotation(1, old, scope)], author="owner", source="test")
        for _ in range(3):
            stated = data.draw(st.frozensets(st.sampled_from(DETAILS), max_size=2))
            groups = data.draw(build_labels(["elk"], stated))
            annotation = Annotation(
                1, groups, data.draw(st.sampled_from(Scope)), stated_details=stated
            )
            try:
                record_annotations(project, [annotation], author="val", source="test")
            except UserError as error:
                assert "lower than the total" in str(error)
            current = project.labels.get_current_labels([1])[1].observations
            for name in VALUES:
                assert collect_values(old, name) <= collect_values(current, name)
            assert sum_counts(current, "elk") >= sum_counts(old, "elk")
            if all(group.count for group in old):
                assert sum_counts(current, "elk") == sum_counts(old, "elk")
        raise Rollback


@pytest.mark.parametrize(
    ("columns", "cells", "expected"),
    [
        ("notes", "lick", "elk x2 (adult, lick, female); elk x1 (juvenile, lick)"),
        ("behaviour", "run", "elk x2 (run, adult, female); elk x1 (run, juvenile)"),
        ("count,notes", "3,lick", "elk x2 (adult, lick, female); elk x1 (juvenile, lick)"),
        ("count", "5", "elk x2 (adult, female); elk x1 (juvenile); elk x2"),
        ("sex", "", "elk x2 (adult); elk x1 (juvenile)"),
        ("count", "", "elk (adult, female); elk (juvenile)"),
        ("count,life_stage", "1,juvenile", "elk x1 (juvenile)"),
        ("count,life_stage", "3;2,juvenile;adult", "elk x3 (juvenile); elk x2 (adult, female)"),
    ],
)
def test_import_updates_multi_group_label(cli, sheet, labels, columns, cells, expected):
    cli("label", sheet(*COWS_AND_CALF, header=GROUP_HEADER))
    cli("label", sheet(f"{A},elk,{cells}", header=f"path,label,{columns}", name="update.csv"))
    assert labels() == {A: expected}


def test_import_rejects_total_below_group_counts(cli, survey, sheet):
    cli("label", sheet(*COWS_AND_CALF, header=GROUP_HEADER))
    file = sheet(f"{A},elk,2", header="path,label,count", name="update.csv")
    assert "line 2: the count 2 is lower than the total" in cli.expect_error("label", file)


def test_volunteer_note_is_appended_to_expert_note(cli, sheet, labels):
    cli("experts", "add", "expert")
    rows = f"{A},elk,2,female,adult,collared", f"{A},elk,1,,juvenile,"
    cli("label", sheet(*rows, header=f"{GROUP_HEADER},notes"), "--labeller", "expert")
    for note in ("lack", "lick"):
        file = sheet(f"{A},elk,,{note}", header="path,label,count,notes", name=f"{note}.csv")
        cli("label", file, "--labeller", "val")
    assert labels() == {A: "elk x2 (adult, collared; lick, female); elk x1 (juvenile, lick)"}


def test_unknown_sex_conflicts_with_no_group():
    cows = Observation.from_attributes("elk", 3, {"sex": "female", "notes": "collar"})
    annotation = (
        Observation.from_attributes("elk", 1, {"sex": "female"}),
        Observation.from_attributes("elk", 2, {"sex": "unknown"}),
    )
    merged = merge_details(annotation, (cows,), {COUNT, "sex"})
    assert [group.get_attribute("notes") for group in merged] == ["collar", "collar"]


def test_species_correction_keeps_notes_of_all_groups(cli, sheet, labels):
    rows = f"{A},elk,female,fog", f"{A},elk,male,collared"
    cli("label", sheet(*rows, header="path,label,sex,notes"))
    result = cli("label", sheet(f"{A},moose", name="update.csv"))
    assert "drop the old species' count or attributes: 1." in result.stdout
    assert labels() == {A: "moose (fog; collared)"}


def test_blank_count_in_sheet_preserves_existing_count(cli, sheet, labels):
    cli("label", sheet(f"{A},fox,2", f"{D},fox,2", header="path,label,count"))
    rows = f"{A},fox,3,1,train", f"{D},fox,,2,train"
    cli("label", sheet(*rows, header="path,label,count,rank,purpose", name="update.csv"))
    assert labels() == {A: "fox x3", D: "fox x2"}


@pytest.mark.parametrize("format", ["csv", "observations", "timelapse", "coco"])
def test_uncounted_group_is_preserved_by_merge_and_export(cli, sheet, labels, tmp_path, format):
    cli("label", sheet(f"{A},vixen;fox,;2", header="path,label,count"))
    cli("species", "merge", "vixen", "fox")
    assert labels() == {A: "fox; fox x2"}
    output = tmp_path / ("export.json" if format == "coco" else "export.csv")
    cli("export", "--format", format, "--trusted-only", "--out", output)
    assert cli("label", output, "--json").json["unchanged"] == 1


def test_different_counts_per_sex_create_dispute(cli, sheet, labels):
    for name, counts in (("first", "2;1"), ("second", "1;2")):
        file = sheet(f"{A},elk,{counts},f;m", header="path,label,count,sex", name=f"{name}.csv")
        summary = cli("label", file, "--labeller", name, "--json").json
    assert (summary["disputed"], labels()) == (1, {A: "elk x2 (female); elk x1 (male)"})


def annotate_from_recent(harness, user, media_id, scope, count=None, **attributes):
    """Annotate `media_id` as `user` through the Recent list, and return the resulting label."""
    tab = harness.open_tab(
        user=user, media_ids=(media_id,), search_id=harness.project.labels.get_last_edit_id()
    )
    tab.send_save(
        annotations=[
            AnnotationPayload(media_id, (ObservationPayload("fox", count, attributes),), scope)
        ]
    )
    return format_observations(
        harness.project.labels.get_current_labels([media_id])[media_id].observations
    )


@pytest.mark.parametrize("owner_scope", Scope)
@pytest.mark.parametrize("scope", Scope)
@pytest.mark.parametrize("adds_sex_first", [False, True])
def test_volunteer_count_from_recent_disputes_owner_count(
    survey, owner_scope, scope, adds_sex_first
):
    harness = DispatcherHarness(survey)
    media_id = harness.open_tab(user=VOLUNTEER).annotate_item("fox", Scope.BURST)
    expected = annotate_from_recent(harness, ADA, media_id, owner_scope, 3)
    if adds_sex_first:
        expected = annotate_from_recent(harness, VOLUNTEER, media_id, scope, sex="female")
    assert expected == ("fox x3 (female)" if adds_sex_first else "fox x3")
    assert annotate_from_recent(harness, VOLUNTEER, media_id, scope, 1, sex="female") == expected
    assert media_id in [dispute.media_id for dispute in list_open_disputes(harness.project)]


def test_volunteer_can_correct_own_added_detail(survey):
    harness = DispatcherHarness(survey)
    media_id = harness.open_tab(user=VOLUNTEER).annotate_item("fox", Scope.PHOTO)
    annotate_from_recent(harness, ADA, media_id, Scope.PHOTO, 3)
    annotate_from_recent(harness, VOLUNTEER, media_id, Scope.PHOTO, sex="female")
    assert (
        annotate_from_recent(harness, VOLUNTEER, media_id, Scope.PHOTO, sex="male")
        == "fox x3 (male)"
    )
    assert not list_open_disputes(harness.project)
