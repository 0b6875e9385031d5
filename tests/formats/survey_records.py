"""Media records and completed survey sheets for the export tests."""

from datetime import datetime, timedelta

from camtrap_al.domain.annotation import Observation, Scope, Source
from camtrap_al.domain.deployment import Deployment, DeploymentIndex
from camtrap_al.domain.detection import Box
from camtrap_al.domain.media import MediaRecord
from camtrap_al.formats.common.export_options import ExportFormat, ExportOptions
from camtrap_al.formats.common.survey import Survey
from camtrap_al.formats.exports import EXPORTERS, export_survey
from camtrap_al.formats.tables.table import write_table
from tests.projects import read_rows, write_rows

NOON = datetime(2024, 6, 20, 12)
PROJECT_SHEET = """field,value
title,Test survey
contact,Field team
samplingDesign,targeted
captureMethod,activityDetection
individualAnimals,no
"""


def make_media_record(path, *labels, burst=1, minutes=0, source=Source.HUMAN, **fields):
    """Return a record for `path`, taken `minutes` after noon, with one observation per label.

    Each of `labels` is a species name or a tuple of `Observation` arguments.
    """
    observations = tuple(
        Observation(*label) if isinstance(label, tuple) else Observation(label) for label in labels
    )
    is_predicted = observations and source is not Source.HUMAN
    defaults = {
        "camera": path.partition("/")[0],
        "taken_at": None if minutes is None else NOON + timedelta(minutes=minutes),
        "width": 400,
        "height": 300,
        "source": source if observations else None,
        "confidence": 0.8765 if is_predicted else None,
        "seen": True if observations and not is_predicted else None,
    }
    return MediaRecord(path=path, burst=burst, observations=observations, **defaults | fields)


MEDIA_RECORDS = [
    make_media_record(
        "A/1.jpg", ("fox", 2), "badger", labeller="ab", labelled_at=datetime(2024, 9, 1)
    ),
    make_media_record(
        "A/2.jpg", "fox", minutes=0.1, source=Source.MODEL, box=Box(0.1, 0.2, 0.3, 0.4)
    ),
    make_media_record("A/3.jpg", "empty", minutes=0.2, source=Source.ACCEPTED),
    make_media_record("A/4..jpg", ("=1+1", 1), burst=2, minutes=60, scope=Scope.BURST, seen=False),
    make_media_record("A/5.png", "unknown", burst=3, minutes=120),
    make_media_record("A/6.jpg", burst=4, minutes=180),
    make_media_record(
        "NA/0.jpg", burst=None, minutes=None, width=None, height=None, problem="empty file"
    ),
    make_media_record("NA/1.jpg", "person", burst=5, source=Source.MODEL),
    make_media_record("NA/2.jpg", "empty", burst=5, source=Source.MODEL),
    make_media_record("NA/3.jpg", "fox", burst=6, minutes=60),
    make_media_record("NA/4.jpg", "vehicle", burst=7, minutes=120),
    make_media_record("NA/5.jpg", "fox", burst=8, minutes=None),
]


def fill_sheets(directory, records):
    """Write the species sheet for `records` and the project sheet to `directory`."""
    names = {group.species for record in records for group in record.observations}
    scientific_names = {"fox": "Vulpes vulpes", "badger": "Meles meles", "person": ""}
    rows = [[name, scientific_names.get(name, "Mammalia")] for name in sorted(names)]
    write_table(directory / "species.csv", ["label", "scientificName"], rows)
    (directory / "project.csv").write_text(PROJECT_SHEET)


def fill_templates(cli):
    """Generate the Camtrap DP templates with `cli` and complete their required fields."""
    directory = cli.project_directory / "survey"
    assert "species.csv" in cli("export", "--format", "camtrap-dp", "--templates").stdout
    location = {"latitude": 5, "longitude": -3, "start": "2025-04-30", "end": "2025-06-30"}
    for name, cells in {
        "deployments.csv": location | {"timezone": "UTC+1"},
        "species.csv": {"scientificName": "Mammalia"},
    }.items():
        if (directory / name).exists() and (rows := read_rows(directory / name)):
            write_rows(directory / name, [row | cells for row in rows])
    (directory / "project.csv").write_text(PROJECT_SHEET)


def make_survey(records, deployments=None, **fields):
    """Return a survey of `records`. Without `deployments`, each camera is active in June 2024."""
    june = datetime(2024, 6, 1), datetime(2024, 6, 30, 23, 59, 59)
    deployments = deployments or [
        Deployment(camera, camera, *june, -1.5 - index / 10, 35.25, "Europe/Berlin")
        for index, camera in enumerate(sorted({record.camera for record in records}))
    ]
    attribute_names = {
        name for record in records for group in record.observations for name, _ in group.attributes
    }
    fields.setdefault("attributes", tuple(sorted(attribute_names)))
    return Survey(lambda: iter(records), lambda: DeploymentIndex(deployments), **fields)


def run_export(directory, format, records=MEDIA_RECORDS, deployments=None, **options):
    """Export `records` in `format` to `directory`, and return the output path and the summary."""
    format, sheet_directory = ExportFormat(format), directory / "sheets"
    output_path = directory / EXPORTERS[format].default_name
    if format == "camtrap-dp" and not sheet_directory.exists():
        fill_sheets(sheet_directory, records)
    export_options = ExportOptions(sheet_directory=sheet_directory, **options)
    return output_path, export_survey(
        format, make_survey(records, deployments), output_path, export_options
    )
