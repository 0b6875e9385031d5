"""Canonical species spellings, rename tracking, and validation of new names."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Self

from camtrap_al.domain.annotation import EMPTY, UNKNOWN, Observation
from camtrap_al.domain.taxon import get_name_key, normalise_whitespace
from camtrap_al.storage.project import Project

MAX_NAME_LENGTH = 120

_EMPTY_PLACEHOLDERS = frozenset(["0", "-", "--", "\N{EN DASH}", "\N{EM DASH}", ".", "/"])
# Valid words within a small edit distance of each other, such as moose and mouse.
_DISTINCT_WORDS = frozenset(
    """ant ape ass auk bat bear bee bird boar buck calf car cat cod coon coot cow crab crane crow
    cub deer doe dog dove duck eel elk emu ewe fawn female fowl fox frog gnu goat goose grouse
    hare hart hawk hen hind hog horse house jay kob kite lamb lark lion loon lynx male man mara
    marten martin mink mole monk moose moth mouse mule otter owl ox paca pig pika puma rail ram
    rat red roe sable seal shrew sika snail snake stag stoat swan teal tern tit toad truck vole
    wolf wren yak""".split()  # noqa: SIM905
)

_COMMENT_WORDS = frozenset(
    """x xx xxx y n yes no ok okay true false na n/a tbd tbc todo skip skipped later check recheck
    review same sameasabove asabove seeabove ditto idem correct right wrong agree delete
    blurry blurred dark toodark toofar tooblurry n.a. n.a pending corrupt corrupted error test black
    misfire falsepositive jenesaispas passûr weissnicht nosé""".split()  # noqa: SIM905
)
_COMMENT_PATTERN = re.compile(
    r"^(ask|check|needs?|to|see|same|as|too|hard to|bad|no|nothing|something|empty|can ?no?t|can't"
    r"|don't)( |$)|^0?[.,]\d+$|\.(jpe?g|png|avi|mp4|mov)$"
)
_UNCERTAINTY_PATTERN = re.compile(
    r"\?|\w (or|ou|o|oder|или|vs?\.?) \w|\b(maybe|perhaps|probably|possibly|probable|possible|prob"
    r"|poss|likely|unsure|not sure|i think|could be|might be|looks like|either)\b|^not "
)
_NO_MARKING = r"(?!(lined|banded|striped|spotted|toed|horned)\b)"  # as in nine banded armadillo
_COUNT_PATTERN = re.compile(
    rf"^\d+( ?[x*\N{{MULTIPLICATION SIGN}}] ?| {_NO_MARKING})[^\W\d]"
    rf"|^(two|three|four|five|six|seven|eight|nine|ten|several|many|(a )?few) {_NO_MARKING}"
    r"|^(a )?(lots?|pair|group|herd|flock|couple) of "
    r"|[^\W\d]( ?[*\N{MULTIPLICATION SIGN}:=,#~<>] ?| x ?| - | n ?= ?| )\d+(-\d+)? ?[x+]?$"
    r"|[(\[] ?(x|n ?= ?)?\d+x? ?[)\]]$| \d+ (adult|juvenile|young|male|female|ind)"
)
_NUMBERED_TAXON_PATTERN = re.compile(r"\b(spp?|species|morpho\w*|type|class|group|unknown)\.? \d+$")
_LIST_SEPARATOR = re.compile(r" ?[,+&/|] ?| (?:and|with|plus|et|und) ")
_COLOUR_PAIR_PATTERN = re.compile(
    r"(black|white|red|blue|green|yellow|grey|gray|brown|rufous) (and|&) "
)


class SpeciesVocabulary:
    """A map to canonical species spellings.

    `Red Fox`, `red_fox` and `red-fox` all map to the one that was added first.
    """

    def __init__(self, names: Iterable[str]) -> None:
        self._spellings = {get_name_key(name): name for name in (*names, EMPTY, UNKNOWN)}

    def find_spelling(self, name: str) -> str | None:
        """Return the canonical spelling of `name`, or None if it is unknown."""
        return self._spellings.get(get_name_key(name))

    def add_name(self, name: str) -> str:
        """Add `name` if it is unknown, and return its canonical spelling."""
        return self._spellings.setdefault(get_name_key(name), normalise_whitespace(name))

    def suggest_correction(self, name: str) -> str | None:
        """Return the known name of which `name` is probably a misspelling, or None."""
        from rapidfuzz.distance import OSA

        key = get_name_key(name)
        if key in _EMPTY_PLACEHOLDERS and not any(map(str.isdecimal, self._spellings)):
            return EMPTY
        for other_key, other_name in self._spellings.items():
            shorter, longer = sorted((len(key), len(other_key)))
            max_distance = 0 if longer < 3 else 1 if shorter < 9 else 2
            is_similar = OSA.distance(key, other_key) <= max_distance or key == f"{other_key}es"
            if is_similar and not _is_intentional_difference(name, other_name):
                return other_name
        return None


class RenameMap:
    """A map from former to current species names, so old files cannot restore a former name."""

    def __init__(self, steps: Iterable[dict[str, str]], names_in_use: Iterable[str]) -> None:
        current_names: dict[str, str] = {}
        for step in steps:
            current_names = {old: step.get(new, new) for old, new in current_names.items()}
            current_names |= {get_name_key(old): new for old, new in step.items()}
        spellings_in_use = {get_name_key(name): name for name in (*names_in_use, EMPTY, UNKNOWN)}
        self._current_names = {
            old: spellings_in_use.get(old, new) for old, new in current_names.items()
        }

    @classmethod
    def from_project(cls, project: Project) -> Self:
        """Return the map of all renames in effect in `project`."""
        return cls(project.labels.get_renames().values(), project.labels.get_species_names())

    def resolve_name(self, name: str) -> str:
        """Return the current name for `name`, or `name` if it was never renamed."""
        return self._current_names.get(get_name_key(name), name)

    def rename_observations(self, observations: tuple[Observation, ...]) -> tuple[Observation, ...]:
        """Return `observations` with each species replaced by its current name."""
        if not self._current_names:
            return observations
        return tuple(
            replace(group, species=self.resolve_name(group.species)) for group in observations
        )


def _is_intentional_difference(first: str, second: str) -> bool:
    """Return whether `first` and `second` differ only in valid words, numbers or letters.

    Examples are `mouse` and `moose`, `bird 1` and `bird 2`, and `rodent a` and `rodent b`.
    """
    words = [
        set(re.findall(r"[^\W\d_]+|\d+", normalise_whitespace(name).lower()))
        for name in (first, second)
    ]
    differing = words[0] ^ words[1]
    return bool(differing) and all(
        word in _DISTINCT_WORDS or word.isdigit() or len(word) == 1 for word in differing
    )


def find_name_error(name: str, vocabulary: SpeciesVocabulary) -> str | None:
    """Return the reason why `name` is probably not a species, with a hint, or None.

    `vocabulary` is used to recognise known species within `name`.
    """
    text = normalise_whitespace(name).lower()
    if (
        not any(map(str.isalnum, text))
        or get_name_key(text) in _COMMENT_WORDS
        or _COMMENT_PATTERN.search(text)
    ):
        return "is not a name. Write a species, 'empty' or 'unknown'"
    if _UNCERTAINTY_PATTERN.search(text):
        return "leaves the species open. Write the one that you are sure of, or 'unknown'"
    attached_count = re.fullmatch(r"(\D{3,}?)x?\d+|\d+x?(\D{3,})", text)
    if (_COUNT_PATTERN.search(text) and not _NUMBERED_TAXON_PATTERN.search(text)) or (
        attached_count
        and "_" not in text
        and vocabulary.find_spelling(attached_count[1] or attached_count[2])
    ):
        return "holds a number. Write the name alone, and the number as the count"
    if _is_species_list(text, vocabulary):
        return "is not one name. Write two species as 'fox; deer'"
    return None


def _is_species_list(text: str, vocabulary: SpeciesVocabulary) -> bool:
    parts = _LIST_SEPARATOR.split(text)
    if len(parts) == 1 or _COLOUR_PAIR_PATTERN.match(text):
        return False
    # Species lists invert names, as in "deer, white-tailed".
    is_inverted = len(parts) == 2 and "," in text and re.search(r"[ -]", parts[1])
    return not is_inverted or all(map(vocabulary.find_spelling, parts))
