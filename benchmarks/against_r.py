"""Compare events, effort, detection histories and overlap with the R packages' results.

python -m benchmarks.against_r

Requires Rscript with camtrapR, jsonlite, overlap, spOccupancy and unmarked. R's results for the
first `STORED_SURVEY_COUNT` surveys are stored for the tests.
"""

import json
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import typer

from camtrap_al.domain.deployment import DeploymentIndex
from camtrap_al.formats.tables.table import write_table
from tests.ecology.random_surveys import compare_with_r, generate_survey
from tests.formats.survey_records import run_export

RESULTS_FILE = Path(__file__).parent.parent / "tests/ecology/results_in_r.json"
STORED_SURVEY_COUNT = 2


def write_inputs(directory: Path, seed: int) -> None:
    """Write the survey generated from `seed`, and its exports, to `directory` for the R script."""
    deployments, records = generate_survey(seed)
    index = DeploymentIndex(deployments)
    stations = [
        (periods[0].site, camera, str(periods[0].start), str(periods[-1].end))
        + ((str(periods[0].end), str(periods[1].start)) if len(periods) > 1 else ("", ""))
        for camera, periods in index.by_camera.items()
    ]
    columns = "Station", "Camera", "Setup", "Retrieval", "Problem1_from", "Problem1_to"
    write_table(directory / "stations.csv", columns, stations)
    write_table(
        directory / "photos.csv",
        ("Station", "Camera", "Species", "DateTimeOriginal"),
        (
            (
                index.get_site(record.camera, None),
                record.camera,
                record.observations[0].species,
                str(record.taken_at),
            )
            for record in records
        ),
    )
    run_export(directory, "camtrapr", records, deployments)
    run_export(directory, "camera-operation", records, deployments)
    run_export(
        directory, "detection-history", records, deployments, species=("fox",), occasion_days=5
    )


def main(surveys: int = 20) -> None:
    """Run the comparison on `surveys` random surveys, and print a Markdown table."""
    with TemporaryDirectory() as directory:
        for seed in range(surveys):
            write_inputs(Path(directory, f"{seed:03}"), seed)
        script = Path(__file__).with_suffix(".R")
        subprocess.run(["Rscript", script, directory], check=True)
        results = json.loads(Path(directory, "results.json").read_text())
        comparisons = [
            compare_with_r(Path(directory), seed, r_result) for seed, r_result in enumerate(results)
        ]
    RESULTS_FILE.write_text(json.dumps(results[:STORED_SURVEY_COUNT]) + "\n")
    print("| Result | Values compared | Largest difference |\n|---|---|---|")
    for name in comparisons[0]:
        counts, differences = zip(*(comparison[name] for comparison in comparisons), strict=True)
        print(f"| {name} | {sum(counts):,} | {max(differences):.2g} |")


if __name__ == "__main__":
    typer.run(main)
