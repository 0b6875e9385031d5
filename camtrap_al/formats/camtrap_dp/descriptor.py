"""The `datapackage.json` descriptor and the columns of the Camtrap DP tables."""

from collections.abc import Collection, Mapping
from datetime import UTC, datetime
from typing import Any

from camtrap_al.domain.deployment import Deployment

STANDARD_BASE_URL = "https://raw.githubusercontent.com/tdwg/camtrap-dp"
# Both descriptors refer to the same tables. camtraptor 0.28 accepts only version 1.0.
DESCRIPTOR_VERSIONS = {"datapackage-1.0.json": "1.0", "datapackage.json": "1.0.2"}

# The standard requires every column, in this order, even if it is empty.
COLUMNS = {
    "deployments": """deploymentID locationID locationName latitude longitude coordinateUncertainty
        deploymentStart deploymentEnd setupBy cameraID cameraModel cameraDelay cameraHeight
        cameraDepth cameraTilt cameraHeading detectionDistance timestampIssues baitUse featureType
        habitat deploymentGroups deploymentTags deploymentComments""",
    "media": """mediaID deploymentID captureMethod timestamp filePath filePublic fileName
        fileMediatype exifData favorite mediaComments""",
    "observations": """observationID deploymentID mediaID eventID eventStart eventEnd
        observationLevel observationType cameraSetupType scientificName count lifeStage sex behavior
        individualID individualPositionRadius individualPositionAngle individualSpeed bboxX bboxY
        bboxWidth bboxHeight classificationMethod classifiedBy classificationTimestamp
        classificationProbability observationTags observationComments""",
}


def build_descriptor(
    version: str,
    project: dict[str, str],
    deployments: Collection[Deployment],
    labels: Mapping[str, str],
    coordinate_precision: float | None,
) -> dict[str, Any]:
    """Return the descriptor for `version` of the standard as a JSON object.

    `project` has the fields of the project sheet, and `deployments` sets the spatial and temporal
    extent. `labels` maps each scientific name to the project's label. `coordinate_precision` is in
    degrees, and is omitted if it is 0 or None.
    """
    language = project.get("language", "eng").lower()
    method = project["captureMethod"]
    contact = {key: project[key] for key in ("email", "organization") if key in project}
    return {
        "profile": f"{STANDARD_BASE_URL}/{version}/camtrap-dp-profile.json",
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "title": project["title"],
        "contributors": [{"title": project["contact"], "role": "contact", **contact}],
        "sources": [{"title": "camtrap-al"}],
        "project": {
            **{key: project[key] for key in ("title", "description") if key in project},
            "samplingDesign": project["samplingDesign"],
            "captureMethod": ["activityDetection", "timeLapse"] if method == "both" else [method],
            "individualAnimals": project["individualAnimals"] == "yes",
            "observationLevel": ["media", "event"],
        },
        **({"coordinatePrecision": coordinate_precision} if coordinate_precision else {}),
        "spatial": _compute_spatial_extent(deployments),
        "temporal": {
            "start": min(deployment.start.date() for deployment in deployments).isoformat(),
            "end": max(deployment.end.date() for deployment in deployments).isoformat(),
        },
        "taxonomic": [
            {"scientificName": name, "vernacularNames": {language: label}}
            for name, label in sorted(labels.items())
        ],
        "resources": [
            {
                "name": name,
                "path": f"{name}.csv",
                "profile": "tabular-data-resource",
                "format": "csv",
                "mediatype": "text/csv",
                "encoding": "utf-8",
                "schema": f"{STANDARD_BASE_URL}/{version}/{name}-table-schema.json",
            }
            for name in COLUMNS
        ],
    }


def _compute_spatial_extent(deployments: Collection[Deployment]) -> dict[str, Any]:
    longitudes = sorted(deployment.longitude or 0.0 for deployment in deployments)
    latitudes = sorted(deployment.latitude or 0.0 for deployment in deployments)
    west, east, south, north = longitudes[0], longitudes[-1], latitudes[0], latitudes[-1]
    ring = [[west, south], [east, south], [east, north], [west, north], [west, south]]
    return {"type": "Polygon", "bbox": [west, south, east, north], "coordinates": [ring]}
