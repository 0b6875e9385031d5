"""Run `suggest --find` from one label until it advises stopping, and count what it found.

python -m benchmarks.species_search PROJECT TRUTH_CSV SPECIES...

PROJECT is an embedded project without labels. It is copied for each run, and never modified.
"""

import csv
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from camtrap_al.domain.annotation import Observation
from camtrap_al.domain.request import FindRequest
from camtrap_al.services.annotation.recording import Annotation, record_annotations
from camtrap_al.services.querying.batches import create_next_batch
from camtrap_al.services.querying.search import SpeciesSearch
from camtrap_al.storage.project import Project

SEED_COUNT = 5


def run_search(
    project: Project, truth: dict[str, str], species: str, seed: int, has_other_sheet: bool
) -> tuple[int, int, int, int]:
    """Return the hits on the first sheet, the rows answered, and the photos and bursts unfound.

    With `has_other_sheet`, the first results go to a labeller who never answers them.
    """
    catalog = project.media.load_catalog()
    labels = {media_id: truth[path] for media_id, path in project.media.iter_paths(catalog.ids)}
    is_target = catalog.get_membership_mask(
        media_id for media_id in labels if labels[media_id] == species
    )

    def record_labels(media_ids: list[int]) -> None:
        annotations = [
            Annotation(media_id, (Observation(labels[media_id]),)) for media_id in media_ids
        ]
        record_annotations(project, annotations, author="benchmark", source="truth")

    example_id = np.random.default_rng(seed).choice(catalog.ids[is_target & ~catalog.held_out])
    record_labels([int(example_id)])
    if has_other_sheet:
        create_next_batch(project, FindRequest(species=species, labeller="absent"))
    sheets = []
    while not SpeciesSearch(project, species).get_progress().may_stop:
        if not (batch := create_next_batch(project, FindRequest(species=species))).tasks:
            break
        sheets.append([task.media_id for task in batch.tasks])
        record_labels(sheets[-1])
    is_found = is_target & catalog.get_membership_mask(
        project.labels.get_current_labels(catalog.ids)
    )
    return (
        sum(labels[media_id] == species for media_id in sheets[0]),
        sum(map(len, sheets)),
        int((is_target & ~is_found).sum()),
        len(np.setdiff1d(catalog.bursts[is_target], catalog.bursts[is_found])),
    )


def main(project_directory: str, truth_file: str, *species_names: str) -> None:
    """Print the mean results of searching for each of `species_names`."""
    with Path(truth_file).open(newline="", encoding="utf-8") as stream:
        truth = {row["path"]: row["label"] for row in csv.DictReader(stream)}
    print("Species | Photos | Other sheet | First hits | Rows | Photos unfound | Bursts unfound")
    for species in species_names:
        for has_other_sheet in (False, True):
            results = []
            for seed in range(SEED_COUNT):
                with TemporaryDirectory() as directory:
                    copy = shutil.copytree(project_directory, Path(directory, "project"))
                    with Project(copy) as project:
                        results.append(run_search(project, truth, species, seed, has_other_sheet))
            means = (f"{mean:.1f}" for mean in np.mean(results, axis=0))
            photo_count = list(truth.values()).count(species)
            print(species, photo_count, has_other_sheet, *means, sep=" | ", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
