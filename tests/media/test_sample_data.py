"""The committed sample survey is consistent with its generator."""

import csv
from collections import Counter
from itertools import groupby
from pathlib import Path

from camtrap_al.media.bursts import find_bursts
from camtrap_al.media.cameras import infer_cameras_from_paths
from camtrap_al.media.clocks import find_clock_problems
from camtrap_al.media.image import decode_image, read_bytes
from camtrap_al.media.metadata import extract_image_metadata
from camtrap_al.media.scan import scan_directory
from camtrap_al.media.shots import Shot
from sample_data.generate import CAMERAS, VISITS

SAMPLE_DIRECTORY = Path(__file__).parents[2] / "sample_data"


def test_sample_survey_has_generated_cameras_and_visits():
    true_labels = dict(
        list(csv.reader((SAMPLE_DIRECTORY / "answers.csv").read_text().splitlines()))[1:]
    )
    media_paths = scan_directory(SAMPLE_DIRECTORY / "photos").media_paths
    assert media_paths == list(true_labels)
    assert (
        sum((SAMPLE_DIRECTORY / "photos" / path).stat().st_size for path in media_paths) < 4_500_000
    )
    cameras = dict(zip(media_paths, infer_cameras_from_paths(media_paths), strict=True))
    assert set(cameras.values()) == set(CAMERAS)
    visit_counts = Counter()
    for _, paths in groupby(media_paths, cameras.get):
        shots = []
        for path in paths:
            data = read_bytes(SAMPLE_DIRECTORY / "photos" / path)
            metadata = extract_image_metadata(data, decode_image(data, 32))
            shots.append(Shot(path, None, metadata.taken_at, metadata.signature))
        assert find_clock_problems(shots) == []
        bursts = find_bursts(shots)
        visit_counts.update(true_labels[shots[bursts.index(burst)].path] for burst in set(bursts))
    assert visit_counts == {species: count for species, (count, *_) in VISITS.items()}
