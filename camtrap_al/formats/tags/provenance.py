"""Distinguish the keywords and directories written by a classifier from those of a person."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import msgspec

from camtrap_al.domain.taxon import get_name_key
from camtrap_al.formats.tags.keywords import Keyword, TagMetadata

_CLASSIFIERS = "addaxai|ecoassist|megadetector|speciesnet|deepfaune|mewc|wildlife ?ai"
_CLASSIFIER_NAME = re.compile(rf"\b({_CLASSIFIERS})(?![a-z])", re.IGNORECASE)
# digiKam puts its classifier's keywords under `auto`.
_PREDICTION_HEADING = re.compile(r"auto|ai|predict(ed|ions?)( species)?", re.IGNORECASE)
_SCORE = r"(0[.,]\d+|\d{1,3}(\.\d+)? ?%)"
_SCORE_KEYWORD = re.compile(
    rf"\b(conf(idence)?|score|probability)\W{{1,3}}({_SCORE}|1\.0+)$|\({_SCORE}\)$",
    re.IGNORECASE,
)
# AddaxAI's caption, `Red fox (V. vulpes) 95%, Person 80%`, is its only trace in a clip.
_SCORED_CAPTION = re.compile(r"[^,%]+ \d{1,3}%(, [^,%]+ \d{1,3}%)*(, \+ \d+ more)?")
_CAPTION_SEPARATOR = re.compile(r"[(),]| \d{1,3}%")


class AddaxDetection(msgspec.Struct, frozen=True):
    """One entry of the JSON that AddaxAI writes to the EXIF UserComment."""

    category: str | None = None
    label: str | None = None
    common_name: str | None = None
    scientific_name: str | None = None
    verified: bool = False

    @property
    def names(self) -> list[str]:
        """The species names of the detection, or its category if it has no species."""
        species_names = [self.common_name, self.label, self.scientific_name]
        return [*filter(None, species_names if self.label else [self.category])]

    @property
    def keys(self) -> set[str]:
        """The normalised form of each of `names`."""
        return set(map(get_name_key, self.names))


class _AddaxComment(msgspec.Struct):
    detections: list[AddaxDetection]


@dataclass(frozen=True)
class Provenance:
    """The predictions that a classifier recorded in one file."""

    detections: Sequence[AddaxDetection] = ()
    is_unattributed: bool = False  # a classifier tagged it, and did not list its predictions

    @property
    def verified(self) -> list[AddaxDetection]:
        """The detections, if a person verified every species among them; otherwise none."""
        verified = [detection for detection in self.detections if detection.verified]
        verified_keys = {key for detection in verified for key in detection.keys}
        is_complete = all(detection.keys & verified_keys for detection in self.detections)
        return verified if is_complete else []


def get_provenance(metadata: TagMetadata, *, in_output_directory: bool) -> Provenance | None:
    """Return the classifier provenance in `metadata`, or None if there is no evidence of one.

    `in_output_directory` states that the file is in a classifier's output directory.
    """
    for comment in metadata.comments:
        try:
            return Provenance(msgspec.json.decode(comment, type=_AddaxComment).detections)
        except msgspec.DecodeError, RecursionError:
            continue
    flat_keywords = [keyword[0] for keyword in metadata.keywords if len(keyword) == 1]
    has_trace = (
        in_output_directory
        or any(map(_CLASSIFIER_NAME.search, [*metadata.software, *flat_keywords]))
        or any('"detections"' in comment for comment in metadata.comments)
        or any(_is_prediction_caption(caption, metadata.keywords) for caption in metadata.captions)
        or any(_SCORE_KEYWORD.search("|".join(keyword)) for keyword in metadata.keywords)
    )
    return Provenance(is_unattributed=True) if has_trace else None


def _is_prediction_caption(caption: str, keywords: Sequence[Keyword]) -> bool:
    """Return whether `caption` scores a name in `keywords`, unlike a camera's `Battery 85%`."""
    if not _SCORED_CAPTION.fullmatch(caption):
        return False
    caption_keys = {
        get_name_key(name) for name in _CAPTION_SEPARATOR.split(caption) if name.strip()
    }
    return any(get_name_key(keyword[-1]) in caption_keys for keyword in keywords)


def is_prediction_keyword(keyword: Keyword) -> bool:
    """Return whether `keyword` is under a heading such as `auto` or `SpeciesNet`."""
    return any(
        _PREDICTION_HEADING.fullmatch(heading) or _CLASSIFIER_NAME.search(heading)
        for heading in keyword[:-1]
    )


def remove_predictions(
    keywords: Sequence[Keyword],
    provenance: Provenance,
    known_keys: Collection[str],
    *,
    vouched: bool,
) -> tuple[list[Keyword], list[str]]:
    """Return the `keywords` that a person added, and the species that a person verified.

    AddaxAI writes flat keywords, with a common and a scientific name for each species. A species is
    returned once, under a name in `known_keys` if it has one. `vouched` verifies every prediction.
    """
    if provenance.is_unattributed:
        return [*keywords] if vouched else [], []
    detections = provenance.detections
    flat_keys = {get_name_key(keyword[0]) for keyword in keywords if len(keyword) == 1}
    # A person who deleted a species' keywords has rejected that detection.
    retained_detections = [
        entry for entry in detections if entry.keys & flat_keys or not entry.label
    ]
    verified = retained_detections if vouched else Provenance(retained_detections).verified
    species = [
        next((name for name in entry.names if get_name_key(name) in known_keys), entry.names[0])
        for entry in verified
        if entry.label or entry.category in ("person", "vehicle")
    ]
    written_keys = {key for entry in detections for key in entry.keys}
    added_keywords = [
        keyword
        for keyword in keywords
        if keyword[1:] or get_name_key(keyword[0]) not in written_keys
    ]
    return added_keywords, [*dict.fromkeys(species)]
