"""The media withheld for privacy include every annotation and every duplicate of a burst."""

import pytest

from camtrap_al.services.prediction.privacy import PrivacyFilter
from tests.projects import write_rows


@pytest.fixture
def label_importer(survey, cli, tmp_path):
    """A function that imports the label `name` for `media_id` as `labeller`."""

    def import_label(media_id, name, labeller):
        row = {"path": list(survey.true_labels)[media_id - 1], "label": name}
        label_file = write_rows(tmp_path / f"{labeller}{media_id}.csv", [row])
        cli("label", label_file, "--labeller", labeller)

    return import_label


def get_person_media_ids(survey):
    """Return the ids of the media of `survey` that are withheld as showing people."""
    with survey.open_project() as project:
        return PrivacyFilter(project).people_ids


@pytest.mark.parametrize("names", [("deer", "person"), ("person", "deer")])
def test_either_label_of_a_dispute_withholds_the_burst(survey, label_importer, names):
    for name, labeller in zip(names, ("first", "second"), strict=True):
        label_importer(1, name, labeller)
    assert get_person_media_ids(survey) >= {1, 2, 3}


def test_second_annotation_is_matched_after_species_rename(survey, cli, label_importer):
    label_importer(1, "deer", "first")
    label_importer(1, "biped", "second")
    label_importer(4, "biped", "second")
    assert not get_person_media_ids(survey)
    cli("species", "rename", "biped", "person")
    assert get_person_media_ids(survey) >= {1, 2, 3, 4, 5, 6}


def test_duplicate_of_another_frame_of_the_burst_is_withheld(survey):
    with survey.open_project() as project:
        project.db.execute(
            "UPDATE media SET digest = (SELECT digest FROM media WHERE id = 1) WHERE id = 61"
        )
        project.db.execute("INSERT INTO detections (media, state, person) VALUES (2, 'empty', 1)")
    assert get_person_media_ids(survey) >= {1, 2, 3, 61}


def test_species_that_the_model_lacks_is_not_withheld_as_a_predicted_person(survey):
    pool_paths, holdout_paths = survey.list_paths(held_out=False), survey.list_paths(held_out=True)
    survey.true_labels |= {pool_paths[0]: "mountain biker", pool_paths[3]: "pickup truck"}
    survey.true_labels |= dict.fromkeys(holdout_paths[:3], "badger")
    survey.record_true_labels([pool_paths[0], pool_paths[3], *holdout_paths[:3]])
    people = get_person_media_ids(survey)
    public_paths = [path for index, path in enumerate(survey.true_labels, 1) if index not in people]
    assert public_paths == holdout_paths[:3]
