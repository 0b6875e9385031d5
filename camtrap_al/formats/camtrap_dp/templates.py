"""Write prefilled templates of the deployments, species and project sheets."""

from collections import Counter
from pathlib import Path

from camtrap_al.domain.annotation import EMPTY, UNKNOWN
from camtrap_al.domain.deployment import Deployment
from camtrap_al.formats.camtrap_dp.sheets import (
    OPTIONAL_PROJECT_FIELDS,
    PROJECT_COLUMNS,
    PROJECT_FIELDS,
    SPECIES_COLUMNS,
    find_sheet_file,
    get_observation_type,
)
from camtrap_al.formats.common.survey import Survey
from camtrap_al.formats.deployments.outages import format_outage_columns
from camtrap_al.formats.deployments.sheet import COLUMNS as DEPLOYMENT_COLUMNS
from camtrap_al.formats.deployments.sheet import MEDIA_DATE_COLUMNS
from camtrap_al.formats.tables.table import Cell, write_table

HINTS = {
    "title": "the survey's name",
    "contact": "a person or an organization",
    "language": "of your labels, in three letters, if not eng",
}


def write_templates(survey: Survey, directory: Path) -> list[Path]:
    """Write the templates for `survey` that `directory` lacks, and return their paths."""
    label_counts = Counter(
        name
        for record in survey.iter_distinct_media()
        for name in {group.species for group in record.observations} - {EMPTY, UNKNOWN}
    )
    sheets: dict[str, tuple[tuple[str, ...], list[list[Cell]]]] = {
        "species": (
            (*SPECIES_COLUMNS, "type", "photos"),
            [
                [label, "", get_observation_type(survey.species.get_type(label)), media_count]
                for label, media_count in sorted(label_counts.items())
            ],
        ),
        "project": (
            (*PROJECT_COLUMNS, "hint"),
            [
                [name, "", HINTS.get(name) or " or ".join(PROJECT_FIELDS.get(name, ["optional"]))]
                for name in (*PROJECT_FIELDS, *OPTIONAL_PROJECT_FIELDS)
            ],
        ),
    }
    deployments = list(survey.get_deployments())
    if not all(
        deployment.timezone and deployment.latitude is not None for deployment in deployments
    ):
        outage_headers, outage_rows = format_outage_columns(deployments)
        columns = (*DEPLOYMENT_COLUMNS, *MEDIA_DATE_COLUMNS, *outage_headers)
        rows: list[list[Cell]] = [
            [*_format_deployment_row(deployment), *outage_cells]
            for deployment, outage_cells in zip(deployments, outage_rows, strict=True)
        ]
        sheets = {"deployments": (columns, rows)} | sheets
    written_files = []
    for name, (header, rows) in sheets.items():
        if not (file := find_sheet_file(directory, name)).exists():
            write_table(file, header, rows, for_excel=True)
            written_files.append(file)
    return written_files


def _format_deployment_row(deployment: Deployment) -> list[Cell]:
    """Return the template cells of `deployment`.

    An inferred period goes only in `MEDIA_DATE_COLUMNS`, because a camera also runs before its
    first capture and after its last.
    """
    if not deployment.stated:
        return [
            deployment.camera,
            *[""] * (len(DEPLOYMENT_COLUMNS) - 1),
            str(deployment.start.date()),
            str(deployment.end.date()),
        ]
    timezone = (
        f"UTC{deployment.timezone}"
        if deployment.timezone and deployment.timezone[0] in "+-"
        else deployment.timezone
    )
    return [
        deployment.camera,
        deployment.latitude,
        deployment.longitude,
        str(deployment.start),
        str(deployment.end),
        timezone,
        deployment.site,
        "",
        "",
    ]
