"""Infer from its words whether a label name denotes a person, a vehicle or an animal."""

import re
import unicodedata
from functools import cache

from camtrap_al.domain import name_terms as terms
from camtrap_al.domain.annotation import EMPTY, UNKNOWN, LabelType

_CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_POSSESSIVE = "'s"
_TOKEN = re.compile(rf"4x4|4wd|{_POSSESSIVE}\b|[^\W\d_]+|[,;/+&(]")


def _normalise_name(name: str) -> str:
    """Return the tokens of `name` in lower case, without accents, separated by single spaces."""
    decomposed = unicodedata.normalize("NFKD", name.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'"))
    unaccented = "".join(char for char in decomposed if not unicodedata.combining(char))
    return " ".join(_TOKEN.findall(_CAMEL_CASE_BOUNDARY.sub(" ", unaccented).casefold()))


def _build_alternation(*term_lists: str) -> str:
    """Return a pattern for any term of `term_lists`, or its plural, in a normalised name."""
    phrases = (_normalise_name(term) for term_list in term_lists for term in term_list.split())
    return f"(?:(?:{'|'.join(phrase.replace(' ', ' ?') for phrase in phrases)})s?)"


@cache
def _compile_patterns() -> tuple[re.Pattern[str], dict[LabelType, re.Pattern[str]]]:
    """Return the pattern of the text to ignore, and each type's pattern in order of priority."""
    ambiguous = _build_alternation(terms.AMBIGUOUS_PERSON_TERMS, terms.AMBIGUOUS_VEHICLE_TERMS)
    person = _build_alternation(
        terms.PERSON_TERMS, terms.CAMERA_SERVICE_TERMS, terms.AMBIGUOUS_PERSON_TERMS
    )
    vehicle = _build_alternation(terms.VEHICLE_TERMS, terms.AMBIGUOUS_VEHICLE_TERMS)
    phrase_end = rf"(?:{_build_alternation(terms.CONNECTIVES)}|\w{{2,}}ing)\b"
    modifier = rf"(?: (?!{phrase_end}|of\b)[\w']+)"
    ignored_patterns = (
        _build_alternation(terms.ANIMAL_PHRASES),
        rf"{_build_alternation(terms.NEGATIONS)} (?:{person}|{vehicle})",
        rf"{ambiguous}(?={modifier}{{0,4}} {_build_alternation(terms.ANIMAL_NOUNS)}\b)",
        # An eponym: `Walker's sylph`, `van Dam's vanga`. A `hunter's dog` is with its owner.
        rf"(?:van \w+|{ambiguous})(?= {_POSSESSIVE} (?!(?:dog|horse)s?\b|{vehicle}\b)\w)",
    )
    prefix = f"(?:{_build_alternation(terms.COMPOUND_PREFIXES)}|{person})?"
    person_patterns = (
        f"{prefix}{person}",
        f"{person}{vehicle}",
        rf"\w*{_build_alternation(terms.PERSON_SUFFIXES)}",
        f"^{_build_alternation(terms.WHOLE_NAME_PERSON_TERMS)}$",
        rf"^{_build_alternation(terms.GROUP_TERMS)}(?=$| [,;/+&]| {phrase_end})",
    )
    vehicle_patterns = (f"{prefix}{vehicle}", rf"\w*{_build_alternation(terms.VEHICLE_SUFFIXES)}")
    ignored, person_pattern, vehicle_pattern = (
        re.compile(rf"\b(?:{'|'.join(patterns)})\b")
        for patterns in (ignored_patterns, person_patterns, vehicle_patterns)
    )
    return ignored, {LabelType.PERSON: person_pattern, LabelType.VEHICLE: vehicle_pattern}


@cache
def infer_label_type(name: str) -> LabelType:
    """Return the default label type of `name`, inferred from its words."""
    normalised_name = _normalise_name(name)
    if reserved_type := {EMPTY: LabelType.BLANK, UNKNOWN: LabelType.UNKNOWN}.get(normalised_name):
        return reserved_type
    ignored_pattern, type_patterns = _compile_patterns()
    remaining_words = ignored_pattern.sub("-", normalised_name)
    for label_type, pattern in type_patterns.items():
        if pattern.search(remaining_words):
            return label_type
    return LabelType.ANIMAL
