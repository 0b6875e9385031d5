"""Fixtures for the annotation tests."""

import pytest

from camtrap_al.services.annotation.details import format_observations
from tests.projects import create_synthetic_survey


@pytest.fixture
def survey(tmp_path):
    """A synthetic survey of two cameras with 45 images each."""
    return create_synthetic_survey(tmp_path, camera_count=2, media_per_camera=45)


@pytest.fixture
def sheet(tmp_path):
    """A factory that writes CSV `lines` under `header` to the file `name`, and returns its path."""

    def write_sheet(*lines, header="path,label", name="sheet.csv"):
        file = tmp_path / name
        file.write_text("\n".join([header, *lines]) + "\n", encoding="utf-8")
        return file

    return write_sheet


@pytest.fixture
def labels(survey):
    """A function that returns the formatted current label of each labelled path."""

    def get_current_labels():
        with survey.open_project() as project:
            paths = dict(project.media.iter_paths(range(1, 1000)))
            return {
                paths[label.media_id]: format_observations(label.observations)
                for label in project.labels.list_current_labels()
            }

    return get_current_labels
