"""CPU time and peak memory of `report` and of every export, at a million photos.

python -m benchmarks.exports [--photos N] [--only NAME]

The survey is synthetic: 2,000 cameras in pairs, 70% empty, with three in four bursts accepted.
"""

import resource
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import typer

from benchmarks.datasets import CACHE_DIRECTORY
from benchmarks.program import measure_command
from benchmarks.scale import run_in_subprocess
from camtrap_al.domain.annotation import Scope
from camtrap_al.formats.common.export_options import ExportFormat
from camtrap_al.services.prediction.snapshot import Snapshot
from camtrap_al.storage.acceptance import AuditStage, CertifiedClass, StoredAudit
from tests.conftest import CliRunner
from tests.formats.survey_records import fill_templates
from tests.projects import FRAMES_PER_BURST, create_synthetic_survey, write_rows

LABEL_FREQUENCIES = {"empty": 0.7} | {f"species {rank}": 0.3 / 20 for rank in range(20)}
CAMERA_COUNT = 2000
OPTIONS = {
    ExportFormat.DETECTION_HISTORY: ("--species", "species 1", "--occasion", 2),
    ExportFormat.FOLDERS: ("--links",),
}


def build_project(directory: Path, media_count: int) -> None:
    """Create a synthetic project of `media_count` media in `directory`, ready to export."""
    survey = create_synthetic_survey(
        directory,
        CAMERA_COUNT,
        media_count // CAMERA_COUNT,
        species_fractions=LABEL_FREQUENCIES,
        noise=0.5,
    )
    survey.record_true_labels(survey.list_paths(held_out=False)[:6000:FRAMES_PER_BURST])
    rng = np.random.default_rng(0)
    truth = np.array(list(survey.true_labels.values()))
    with survey.open_project() as project:
        snapshot = Snapshot(project)
        snapshot.predictions  # noqa: B018 (fills the cache, as any training command does)
        catalog = snapshot.catalog
        with project.write_transaction():
            proposal = StoredAudit(0, Scope.BURST, 0.95, 0.05, "", 0, AuditStage.NEW)
            audit = project.acceptance.open_audit(proposal)
            for index, name in enumerate(LABEL_FREQUENCIES):
                media_ids = catalog.ids[(truth == name) & (catalog.bursts % 4 > 0)].tolist()
                burst_count = len(media_ids) // FRAMES_PER_BURST
                certified_class = CertifiedClass(
                    name, 0.9, len(media_ids), burst_count, burst_count // 25, 150, 1
                )
                project.acceptance.add_certificate(
                    audit.id,
                    index,
                    certified_class,
                    ((media_id, 0.97) for media_id in media_ids),
                    (),
                )
    positions = rng.random((CAMERA_COUNT // 2 + 1, 2))
    deployments = [
        {"camera": f"cam{number:02}", "site": f"site {number // 2}", "start": start, "end": end}
        | dict(zip(("latitude", "longitude"), positions[number // 2] + (51, 5), strict=True))
        | {"timezone": "Europe/Berlin"}
        for number in range(1, CAMERA_COUNT + 1)
        for start, end in (("2025-01-01", "2025-03-31"), ("2025-04-20", "2025-12-31"))
    ]
    cli = CliRunner(survey.project_directory)
    cli("deployments", write_rows(directory / "deployments.csv", deployments))
    fill_templates(cli)


def main(photos: int = 1_000_000, only: list[str] | None = None) -> None:
    """Print the CPU time and peak memory of each output in `only` (default: all) at `photos`."""
    directory = CACHE_DIRECTORY / f"exports-{photos}"
    if not (directory / "project/survey/project.csv").exists():
        shutil.rmtree(directory, ignore_errors=True)
        run_in_subprocess(build_project, directory, photos)
    commands = {"report": ("report",)} | {
        format.value: ("export", "--format", format, *OPTIONS.get(format, ()))
        for format in ExportFormat
    }
    print("| Output | CPU time | Peak memory |\n|---|---|---|")
    for name in only or commands:
        with TemporaryDirectory() as temporary_directory:
            output_path = Path(temporary_directory, "out.html" if name == "report" else "out")
            start_seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
            run = measure_command(directory / "project", *commands[name], "--out", output_path)
            seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - start_seconds
        print(f"| `{name}` | {seconds:.1f} s | {run.peak_megabytes:,.0f} MB |", flush=True)


if __name__ == "__main__":
    typer.run(main)
