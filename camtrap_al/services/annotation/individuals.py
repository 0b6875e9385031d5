"""Opaque IDs that replace the values of `individual` in a published package."""

from dataclasses import replace

from camtrap_al.domain.annotation import INDIVIDUAL, Observation
from camtrap_al.services.annotation.annotations import Annotation
from camtrap_al.storage.project import Project


def get_individual_ids(project: Project) -> dict[str, str]:
    """Return the stable ID of each `individual` value in `project`."""
    values = project.labels.get_value_history(INDIVIDUAL)
    return {value: f"individual-{number}" for number, value in enumerate(values, 1)}


def restore_individuals(project: Project, annotations: list[Annotation]) -> list[Annotation]:
    """Return `annotations` with opaque IDs replaced by their `individual` values.

    An ID is replaced only if its value occurs in the history of the same media file.
    """
    individual_ids = get_individual_ids(project)
    histories = project.labels.get_histories(
        (
            annotation.media_id
            for annotation in annotations
            if any(group.get_attribute(INDIVIDUAL) for group in annotation.observations)
        ),
        include_undone=True,
    )

    def restore_annotation(annotation: Annotation) -> Annotation:
        values_by_id = {
            individual_ids[value]: value
            for label in histories[annotation.media_id]
            for group in label.observations
            if (value := group.get_attribute(INDIVIDUAL))
        }
        groups = tuple(
            Observation.from_attributes(
                group.species, group.count, dict(group.attributes) | {INDIVIDUAL: name}
            )
            if (name := values_by_id.get(group.get_attribute(INDIVIDUAL)))
            else group
            for group in annotation.observations
        )
        return replace(annotation, observations=groups)

    return [
        restore_annotation(annotation) if annotation.media_id in histories else annotation
        for annotation in annotations
    ]
