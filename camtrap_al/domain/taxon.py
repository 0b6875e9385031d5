"""Species names: normalisation, label types and sensitivity."""

import re
import unicodedata
from dataclasses import dataclass, field
from functools import lru_cache

from camtrap_al.domain.annotation import EMPTY, UNKNOWN, LabelType
from camtrap_al.domain.name_types import infer_label_type

_EMPTY_SYNONYMS = """blank nothing none noanimal noanimals nothingthere nothinghere emptyphoto
    emptyframe falsetrigger"""
_UNKNOWN_SYNONYMS = """unsure notsure uncertain unclear unidentified unidentifiable unid unk
    dontknow donotknow idontknow idk dunno noidea canttell cannottell cantsee cannotsee cantidentify
    cannotidentify notidentified notidentifiable undetermined indeterminate indet"""
_SYNONYMS = dict.fromkeys(_EMPTY_SYNONYMS.split(), EMPTY) | dict.fromkeys(
    _UNKNOWN_SYNONYMS.split(), UNKNOWN
)
_SEPARATORS = re.compile(r"[\s_'\N{RIGHT SINGLE QUOTATION MARK}-]+")


def normalise_whitespace(name: str) -> str:
    """Return `name` in NFC form, with single spaces and without control or format characters."""
    printable = "".join(
        char for char in name if char.isspace() or unicodedata.category(char) not in ("Cc", "Cf")
    )
    return unicodedata.normalize("NFC", " ".join(printable.split()))


@lru_cache(maxsize=8192)
def get_name_key(name: str) -> str:
    """Return the comparison key of `name`, ignoring case and separators and mapping synonyms.

    `Red Fox` and `red_fox` have the same key, as do `empty` and `no animal`.
    """
    folded = normalise_whitespace(name.casefold())
    key = _SEPARATORS.sub("", folded) or folded
    if set(key) == {"?"}:
        return UNKNOWN
    word = key.rstrip("?!.")
    canonical_word = _SYNONYMS.get(word, word)
    return UNKNOWN if canonical_word == UNKNOWN else _SYNONYMS.get(key, key)


@dataclass(frozen=True)
class SpeciesList:
    """The user's label types and sensitivity flags, indexed by `get_name_key`."""

    types: dict[str, LabelType] = field(default_factory=dict)
    sensitive: frozenset[str] = frozenset()

    def get_type(self, name: str) -> LabelType:
        """Return the label type that the user set for `name`, or else the inferred type."""
        return self.types.get(get_name_key(name)) or infer_label_type(name)

    def is_person_or_vehicle(self, name: str) -> bool:
        """Return whether the label type of `name` is person or vehicle."""
        return self.get_type(name) in (LabelType.PERSON, LabelType.VEHICLE)

    def is_assumed_animal(self, name: str) -> bool:
        """Return whether `name` is an animal by default, with no type set by the user."""
        return get_name_key(name) not in self.types and self.get_type(name) is LabelType.ANIMAL

    def is_sensitive(self, name: str) -> bool:
        """Return whether the user marked `name` as a sensitive species."""
        return get_name_key(name) in self.sensitive

    def with_type(self, name: str, label_type: LabelType) -> SpeciesList:
        """Return a copy in which `name` has `label_type`."""
        return SpeciesList(self.types | {get_name_key(name): label_type}, self.sensitive)

    def with_sensitive(self, name: str, sensitive: bool) -> SpeciesList:
        """Return a copy in which the sensitivity flag of `name` is `sensitive`."""
        key = {get_name_key(name)}
        return SpeciesList(self.types, self.sensitive | key if sensitive else self.sensitive - key)
