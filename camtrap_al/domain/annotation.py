"""Labels, their scope and source, and the observations that they hold."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from functools import lru_cache

EMPTY = "empty"
UNKNOWN = "unknown"
COUNT = "count"
MAX_COUNT = 999_999
# The observation attributes that every project has. Users can declare more.
INDIVIDUAL = "individual"
BUILTIN_ATTRIBUTES = ("sex", "life_stage", "behaviour", INDIVIDUAL, "notes")


class Scope(StrEnum):
    """Whether a human label applies to one media file or to its whole burst."""

    PHOTO = "photo"
    BURST = "burst"


class HoldoutUnit(StrEnum):
    """The unit that is assigned to the holdout as a whole."""

    BURST = "burst"
    CAMERA = "camera"


class Source(StrEnum):
    """The origin of a label, in descending order of trust."""

    HUMAN = "human"
    ACCEPTED = "accepted"
    MODEL = "model"


class LabelType(StrEnum):
    """The category of a label name."""

    ANIMAL = "animal"
    PERSON = "person"
    VEHICLE = "vehicle"
    BLANK = "blank"
    UNKNOWN = "unknown"


@dataclass(frozen=True, slots=True)
class Observation:
    """A group of animals with the same species and attributes, or `empty`, or `unknown`."""

    species: str
    count: int | None = None
    attributes: tuple[tuple[str, str], ...] = ()  # (name, value), sorted; no value is blank

    @staticmethod
    def from_attributes(
        species: str, count: int | None, attributes: Mapping[str, str]
    ) -> Observation:
        """Return an observation without the blank `attributes`. Instances are interned."""
        pairs = tuple(sorted(pair for pair in attributes.items() if pair[1]))
        return _create_observation(species, count, pairs)

    def get_attribute(self, attribute: str) -> str:
        """Return the value of `attribute`, or "" if it is not set."""
        return next((value for name, value in self.attributes if name == attribute), "")


# The rows of a large label file repeat a few observations.
_create_observation = lru_cache(maxsize=8192, typed=True)(Observation)


@dataclass(slots=True)
class LabelRow:
    """One row of a label file, before its path and names are validated."""

    row_reference: str  # for messages: "line 12", "annotation 7"
    path: str
    observations: tuple[Observation, ...]  # empty for an unfilled row
    scope: Scope = Scope.PHOTO
    labeller: str | None = None
    rank: int | None = None  # only in sheets that this program wrote
    inherited: bool = False  # propagated from another frame of the burst
    edit_id: int | None = None  # only in this program's exports: the edit that set the label
    human_verified: bool = False  # the file marks the label as a person's
    stated_details: frozenset[str] | None = None  # the details in this row; None: the file's
    # For tools that rename files: the capture time and the tool's name for the camera.
    taken_at: datetime | None = None
    camera: str = ""
