"""The default pipeline, with the published DINOv2-L weights, on real photos."""

import shutil

import pytest

from tests.projects import read_rows, write_rows

SPECIES = ("bobcat", "mountain_lion", "squirrel", "striped_skunk")
DAYS_PER_SPECIES = 12
TRAINING_DAYS = 4
MIN_ACCURACY = 0.75


@pytest.mark.slow
def test_default_speed_classifies_real_images_from_other_days(cli, shared_directory, tmp_path):
    dataset = shared_directory / "data/california"
    truth = read_rows(dataset / "truth.csv")
    training_rows, expected = [], {}
    (tmp_path / "photos").mkdir()
    for species in SPECIES:
        # The first frame of a day is the likeliest to show the animal that triggered it.
        paths_by_day = {row["group"]: row["path"] for row in truth[::-1] if row["label"] == species}
        for index, path in enumerate(sorted(paths_by_day.values())[:DAYS_PER_SPECIES]):
            name = shutil.copy(dataset / "images" / path, tmp_path / "photos" / path[-11:]).name
            if index < TRAINING_DAYS:
                training_rows.append({"path": name, "label": species})
            else:
                expected[name] = species
    names = [*expected, *(row["path"] for row in training_rows)]
    metadata = [{"path": name, "sequence": name} for name in names]

    cli("init", tmp_path / "photos", "--metadata", write_rows(tmp_path / "bursts.csv", metadata))
    cli("label", write_rows(tmp_path / "labels.csv", training_rows))
    cli("export", "--out", tmp_path / "export.csv")

    assert any((tmp_path / "project/features").glob("close-up-*.f16"))
    actual = {row["path"]: row["label"] for row in read_rows(tmp_path / "export.csv")}
    assert len(expected) >= 30
    correct_count = sum(actual[name] == species for name, species in expected.items())
    assert correct_count / len(expected) >= MIN_ACCURACY
