"""The `Annotation` type, and its validation and normalisation before recording."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from camtrap_al.domain.annotation import EMPTY, MAX_COUNT, UNKNOWN, Observation, Scope
from camtrap_al.domain.errors import UserError
from camtrap_al.domain.taxon import normalise_whitespace
from camtrap_al.formats.common.label_file import join_detail_names
from camtrap_al.services.annotation.details import (
    format_observations,
    normalise_attributes,
    normalise_groups,
)
from camtrap_al.services.annotation.species import (
    MAX_NAME_LENGTH,
    RenameMap,
    SpeciesVocabulary,
    find_name_error,
)
from camtrap_al.storage.project import Project

MAX_SPECIES = 2000
MAX_GROUPS = 200  # in one label
MAX_LISTED_TYPOS = 8


@dataclass(frozen=True, slots=True)
class Annotation:
    """A labeller's input for one media file, before it is resolved into a stored label."""

    media_id: int
    observations: tuple[Observation, ...]
    scope: Scope = Scope.PHOTO
    labeller: str | None = None  # if not the author of the edit
    row_reference: str = ""  # for messages: "line 12" of `file`
    propagates: bool = True  # False if the file lists each frame of its burst labels
    inherited: bool = False  # the file marks this frame as not viewed
    burst_was_shown: bool = False  # all frames were shown, so `empty` may replace a species
    overrules: bool = False  # made with the label visible, by a user who may resolve disputes
    amends: bool = False  # an edited export row, which resolves only the fields it changes
    # The details to overwrite: a blank one is cleared, and unlisted ones are kept. None means all.
    stated_details: frozenset[str] | None = None
    file: str = ""
    origin_media_id: int | None = None  # the source of a propagated burst annotation

    @property
    def location(self) -> str:
        """The file and line, as a message prefix."""
        return ", ".join(filter(None, [self.file, self.row_reference]))

    def build_error(self, message: str) -> UserError:
        """Return a `UserError` with `message`, prefixed by this annotation's location."""
        return UserError(f"{self.location}: {message}" if self.location else message)


class SuspectNameError(UserError):
    """A new species name that is rejected unless it is passed to `--new-species`."""

    def __init__(
        self, location: str, name: str, reason: str, other_names: Sequence[str] = ()
    ) -> None:
        self.name = name
        self.cause = f"'{name}' {reason}."
        suffix = f" Also {', '.join(other_names[:MAX_LISTED_TYPOS])}." if other_names else ""
        super().__init__(
            f"{location and f'{location}: '}{self.cause} If it is a species of its own, pass "
            f"--new-species '{name}'.{suffix}"
        )


class LikelyTypoError(SuspectNameError):
    """A new species name that is probably a misspelling of `suggestion`."""

    def __init__(
        self, location: str, name: str, suggestion: str, other_names: Sequence[str] = ()
    ) -> None:
        super().__init__(location, name, f"looks like a typo for '{suggestion}'", other_names)
        self.meant = suggestion


def normalise_annotations(
    project: Project, annotations: Sequence[Annotation], confirmed_names: Collection[str]
) -> list[Annotation]:
    """Return `annotations` with the species and attribute spellings of `project`.

    Raise `UserError` for the first invalid one. `confirmed_names` are exempt from the check for
    typos.
    """
    known_names = project.labels.get_species_names()
    renames = RenameMap(
        project.labels.get_renames().values(), names_in_use=[*confirmed_names, *known_names]
    )
    spellings = _resolve_spellings(annotations, renames, known_names, confirmed_names)
    has_attributes = any(
        group.attributes for annotation in annotations for group in annotation.observations
    )
    choices = project.labels.get_attribute_choices() if has_attributes else {}
    cache: dict[tuple, tuple[Observation, ...]] = {}  # most annotations repeat an earlier one
    normalised = []
    for annotation in annotations:
        key = annotation.observations, annotation.scope
        if key not in cache:
            cache[key] = _normalise_observations(annotation, spellings, choices)
        is_unchanged = cache[key] == annotation.observations
        normalised.append(
            annotation if is_unchanged else replace(annotation, observations=cache[key])
        )
    return normalised


def join_annotations(first: Annotation, second: Annotation, *, is_export: bool) -> Annotation:
    """Return one annotation with the distinct groups of the rows `first` and `second`.

    Raise `UserError` for two counts of one group, and for a count and a blank unless `is_export` is
    set.
    """
    observations = tuple(dict.fromkeys(first.observations + second.observations))
    _require_group_limit(second, observations)
    keys = {
        (group.species, group.attributes, is_export and group.count is None)
        for group in observations
    }
    has_empty = len(observations) > 1 and any(group.species == EMPTY for group in observations)
    if len(keys) < len(observations) or has_empty or first.scope != second.scope:
        raise build_contradiction_error("this photo", first, second)
    details = join_detail_names([first.stated_details, second.stated_details])
    return replace(first, observations=observations, stated_details=details)


def _require_group_limit(annotation: Annotation, observations: Sequence[Observation]) -> None:
    if len(observations) > MAX_GROUPS:
        raise annotation.build_error(f"a label may have at most {MAX_GROUPS} groups of animals.")


def build_contradiction_error(subject: str, earlier: Annotation, later: Annotation) -> UserError:
    """Return the error for annotations `earlier` and `later` that conflict on `subject`."""
    later_text, earlier_text = (
        format_observations(annotation.observations) for annotation in (later, earlier)
    )
    if later_text == earlier_text:
        later_text, earlier_text = (
            f"{later_text}, of the {later.scope}",
            f"{earlier_text}, of the {earlier.scope}",
        )
    return later.build_error(
        f"{subject} is '{later_text}' here but '{earlier_text}' at {earlier.row_reference}. "
        "Keep one row; two species go in one cell, as 'fox; deer'."
    )


def _resolve_spellings(
    annotations: Sequence[Annotation],
    renames: RenameMap,
    known_names: Collection[str],
    confirmed_names: Collection[str],
) -> dict[str, str]:
    usage_counts = Counter(
        group.species for annotation in annotations for group in annotation.observations
    )
    first_use = {
        group.species: annotation
        for annotation in annotations[::-1]
        for group in annotation.observations
    }
    vocabulary = SpeciesVocabulary([*map(normalise_whitespace, confirmed_names), *known_names])
    accepted_names = SpeciesVocabulary([*confirmed_names, *known_names])
    # If other names are class numbers, so is 0.
    for code in filter(str.isdecimal, usage_counts.keys() - {"0"}):
        vocabulary.add_name(code)
    spellings, typos = {}, {}
    # Most frequent first, so that the rarer of two similar new names is reported as the typo.
    for rank, (input_name, _) in enumerate(usage_counts.most_common()):
        name, annotation = renames.resolve_name(input_name), first_use[input_name]
        if not 0 < len(normalise_whitespace(name)) <= MAX_NAME_LENGTH:
            raise annotation.build_error(f"a species name needs 1 to {MAX_NAME_LENGTH} characters.")
        if rank >= MAX_SPECIES:
            raise annotation.build_error(
                f"over {MAX_SPECIES} different names. Is it the right column?"
            )
        if not vocabulary.find_spelling(name) and (
            suggestion := vocabulary.suggest_correction(name)
        ):
            typos[input_name] = suggestion
        else:
            spellings[input_name] = vocabulary.add_name(name)
    new_names = [
        name
        for name in usage_counts
        if not accepted_names.find_spelling(renames.resolve_name(name))
    ]
    name_errors = {
        name: reason for name in new_names if (reason := find_name_error(name, vocabulary))
    }
    if suspect_names := [name for name in new_names if name in typos or name in name_errors]:
        first_name, *other_names = suspect_names  # report all of them in one error
        other_references = [
            f"'{normalise_whitespace(name)}' ({first_use[name].row_reference})"
            for name in other_names
        ]
        location = first_use[first_name].location
        if first_name in name_errors and typos.get(first_name) != EMPTY:
            raise SuspectNameError(
                location,
                normalise_whitespace(first_name),
                name_errors[first_name],
                other_references,
            )
        raise LikelyTypoError(
            location, normalise_whitespace(first_name), typos[first_name], other_references
        )
    return spellings


def _normalise_observations(
    annotation: Annotation, spellings: dict[str, str], choices: dict[str, tuple[str, ...]]
) -> tuple[Observation, ...]:
    try:
        observations = normalise_groups(
            normalise_attributes(replace(group, species=spellings[group.species]), choices)
            for group in annotation.observations
        )
    except UserError as error:
        raise annotation.build_error(str(error)) from None
    _require_group_limit(annotation, observations)
    if not observations:
        raise annotation.build_error(f"name a species, `{EMPTY}` or `{UNKNOWN}`.")
    if any(group.count is not None and not 0 < group.count <= MAX_COUNT for group in observations):
        raise annotation.build_error(f"a count must be from 1 to {MAX_COUNT:,}, or left blank.")
    non_empty = tuple(group for group in observations if group.species != EMPTY)
    if non_empty and non_empty != observations and annotation.scope == Scope.PHOTO:
        raise annotation.build_error(
            f"a photo cannot be both empty and {non_empty[0].species}. Keep one."
        )
    return non_empty or observations  # a burst may have both animals and empty frames
