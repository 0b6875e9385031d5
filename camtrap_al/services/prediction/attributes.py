"""Train and apply one head per categorical attribute, such as sex or count."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from camtrap_al.domain.annotation import COUNT, EMPTY, UNKNOWN
from camtrap_al.domain.errors import UserError
from camtrap_al.domain.prediction import TopPredictions
from camtrap_al.services.prediction.snapshot import Snapshot, load_or_predict
from camtrap_al.storage.cache import compute_cache_key
from camtrap_al.storage.labels import Label

if TYPE_CHECKING:
    from camtrap_al.learning.learner import Learner


def get_attribute_values(label: Label, attribute: str) -> tuple[str, ...]:
    """Return the distinct values, possibly none, that `label` has for `attribute`.

    A count is reduced to "one" or "several".
    """
    animals = [
        observation
        for observation in label.observations
        if observation.species not in (EMPTY, UNKNOWN)
    ]
    if attribute != COUNT:
        return tuple(
            sorted(
                {observation.get_attribute(attribute) for observation in animals} - {"", UNKNOWN}
            )
        )
    if sum(observation.count or 1 for observation in animals) > 1:
        return ("several",)
    return ("one",) if animals and animals[0].count else ()


def list_categorical_attributes(snapshot: Snapshot) -> list[str]:
    """Return `COUNT` and the names of the project's attributes that have fixed choices."""
    choices_by_name = snapshot.project.labels.get_attribute_choices()
    return [COUNT, *(name for name, choices in choices_by_name.items() if choices)]


def list_learnable_attributes(snapshot: Snapshot) -> list[str]:
    """Return the categorical attributes with at least two values in the training labels."""
    detailed_labels = [
        label
        for label in snapshot.labels
        if any(observation.attributes or observation.count for observation in label.observations)
    ]
    return [
        attribute
        for attribute in (list_categorical_attributes(snapshot) if detailed_labels else ())
        if len(
            {value for label in detailed_labels for value in get_attribute_values(label, attribute)}
        )
        > 1
    ]


def train_attribute_learner(snapshot: Snapshot, attribute: str) -> Learner:
    """Return a learner whose classes are the values of `attribute`.

    Its predictions are meaningful only for media that show an animal.
    """
    return snapshot.train_on_examples(get_training_examples(snapshot, attribute))


def train_attribute_learners(snapshot: Snapshot, attributes: Iterable[str]) -> list[Learner]:
    """Return a learner for each distinct name in `attributes`, for `Learner.query`.

    Raises `UserError` if a name is not a categorical attribute.
    """
    available = (
        list_categorical_attributes(snapshot)
        if (attributes := list(dict.fromkeys(attributes)))
        else []
    )
    if unknown := [attribute for attribute in attributes if attribute not in available]:
        raise UserError(
            f"'{unknown[0]}' is no attribute with values to choose from. "
            f"Choose from {', '.join(available)}."
        )
    return [train_attribute_learner(snapshot, attribute) for attribute in attributes]


def get_attribute_predictions(snapshot: Snapshot, attribute: str) -> TopPredictions:
    """Return the cached top value of a learnable `attribute` for every row of the catalog."""
    examples = [
        (label.media_id, values) for label, values in get_training_examples(snapshot, attribute)
    ]
    kind, key = f"task_{compute_cache_key(attribute)}", compute_cache_key(snapshot.key, examples)
    return load_or_predict(
        snapshot.project, kind, key, lambda: train_attribute_learner(snapshot, attribute)
    )


def get_training_examples(
    snapshot: Snapshot, attribute: str
) -> list[tuple[Label, tuple[str, ...]]]:
    """Return each training label of `snapshot` that has values for `attribute`, with the values."""
    return [
        (label, values)
        for label in snapshot.labels
        if (values := get_attribute_values(label, attribute))
    ]
