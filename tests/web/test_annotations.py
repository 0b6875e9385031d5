"""Recording of the page's annotations: merging of details, and burst corrections."""

import pytest

from camtrap_al.domain.annotation import Observation, Scope
from camtrap_al.domain.errors import UserError
from camtrap_al.domain.request import Queue
from camtrap_al.services.annotation.details import format_observations
from camtrap_al.services.annotation.disputes import list_open_disputes
from camtrap_al.web.permissions import User
from camtrap_al.web.schemas import AnnotationPayload, ObservationPayload
from tests.web.harness import DispatcherHarness

FRAME_IDS = (1, 2, 3)


@pytest.fixture
def harness(survey):
    """A dispatcher harness for an unlabelled survey."""
    harness = DispatcherHarness(survey)
    with harness.project:
        yield harness


def save_groups(harness, *groups):
    """Annotate media 1 with `groups` in Browse, and return its stored observations."""
    harness.open_tab(media_ids=(1,)).send_save(annotations=[AnnotationPayload(1, groups)])
    return harness.project.labels.get_current_labels([1])[1].observations


def relabel_tiles(harness, media_ids, species):
    """Annotate `media_ids` as `species` in one save from Browse."""
    tab = harness.open_tab(media_ids=media_ids)
    tab.send_save(
        annotations=[
            tab.build_annotation(item["mediaId"], species, item["scope"]) for item in tab["items"]
        ]
    )


def get_species(harness):
    """Return the species of each of `FRAME_IDS`."""
    return [harness.get_species_by_media()[frame_id][0] for frame_id in FRAME_IDS]


def test_only_the_cleared_details_are_removed(harness):
    save_groups(harness, ObservationPayload("deer", 3, {"sex": "female", "notes": "collar"}))
    expected = Observation.from_attributes("deer", 3, {"notes": "collar"})
    assert save_groups(harness, ObservationPayload("deer", cleared=("sex",))) == (expected,)
    expected = Observation.from_attributes("deer", None, {"notes": "collar"})
    assert save_groups(harness, ObservationPayload("deer", cleared=("count",))) == (expected,)


def test_volunteer_clearing_another_users_count_raises(harness):
    tab = harness.open_tab(user=User("vic", is_trusted=False), queue=Queue.LEARN)
    (media_id,) = tab.media_ids
    harness.open_tab(media_ids=(media_id,)).send_save(
        annotations=[AnnotationPayload(media_id, (ObservationPayload("deer", 3),))]
    )
    with pytest.raises(UserError, match="while you were looking"):
        tab.annotate_item("deer")
    with pytest.raises(UserError, match="Another person gave the count"):
        tab.send_save(
            annotations=[
                AnnotationPayload(media_id, (ObservationPayload("deer", cleared=("count",)),))
            ]
        )
    assert len(harness.project.labels.get_histories([media_id])[media_id]) == 1


def test_detail_of_one_species_does_not_clear_detail_of_another_species(harness):
    save_groups(
        harness, ObservationPayload("deer", 3, {"sex": "female"}), ObservationPayload("fox")
    )
    deer = Observation.from_attributes("deer", 3, {"sex": "female"})
    observations = save_groups(
        harness, ObservationPayload("deer"), ObservationPayload("fox", 2, {"sex": "male"})
    )
    assert observations == (deer, Observation.from_attributes("fox", 2, {"sex": "male"}))
    observations = save_groups(
        harness, ObservationPayload("deer"), ObservationPayload("fox", cleared=("count", "sex"))
    )
    assert observations == (deer, Observation("fox"))


def test_another_expert_corrects_the_whole_burst_after_a_bulk_relabel(harness):
    harness.open_tab(media_ids=(1,)).annotate_item("deer", Scope.BURST)
    relabel_tiles(harness, FRAME_IDS, "fox")
    harness.open_tab(user=User("bo"), media_ids=FRAME_IDS).annotate_item("lynx")
    assert get_species(harness) == ["lynx"] * 3
    assert list_open_disputes(harness.project) == []


def test_burst_correction_updates_separately_relabelled_frames(harness):
    harness.open_tab(media_ids=FRAME_IDS).annotate_item("deer", Scope.BURST)
    relabel_tiles(harness, (1,), "fox")
    relabel_tiles(harness, (2, 3), "fox")
    tab = harness.open_tab(media_ids=FRAME_IDS)
    assert tab["items"][0]["coveredFrameCount"] == 3
    tab.annotate_item("lynx")
    assert get_species(harness) == ["lynx"] * 3
    tab.undo_step()
    assert get_species(harness) == ["fox"] * 3


def test_burst_correction_keeps_a_frame_with_another_species(harness):
    relabel_tiles(harness, (1, 2), "fox")
    relabel_tiles(harness, (3,), "empty")
    tab = harness.open_tab(media_ids=FRAME_IDS)
    assert tab["items"][0]["coveredFrameCount"] == 2
    tab.annotate_item("lynx", Scope.BURST)
    assert get_species(harness) == ["lynx", "lynx", "empty"]


def test_confirmation_describes_the_stored_label(harness):
    save_groups(harness, ObservationPayload("deer", 4))
    tab = harness.open_tab(media_ids=(1,))
    tab.send_save(
        annotations=[
            AnnotationPayload(1, (ObservationPayload("deer", attributes={"sex": "female"}),))
        ]
    )
    label = harness.project.labels.get_current_labels([1])[1]
    assert f"Saved {format_observations(label.observations)}" in str(tab.state)
