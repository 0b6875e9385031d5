"""Resolve paths written by other programs or on other machines to a project's media."""

import posixpath
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import takewhile
from math import inf
from operator import eq
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from camtrap_al.domain.errors import UserError
from camtrap_al.media.directory_names import get_card_directory
from camtrap_al.media.scan import scan_directory

MAX_PATH_LENGTH = 4096

_ABSOLUTE = re.compile(r"([A-Za-z]+:)?[/\\]")

Lookup = Callable[[str], Sequence[tuple[int, str]]]

UNMATCHED = -1

_MAX_PROBES = 20


class UnresolvedPathError(UserError):
    """A path identifies no single media file. Callers prefix the message with its location."""


class UnknownPathError(UnresolvedPathError):
    """A path matches no media file."""

    pass


class AmbiguousPathError(UnresolvedPathError):
    """A path may refer to more than one media file."""

    pass


class PathMatch(NamedTuple):
    """The media file whose path is a suffix of a queried path."""

    id: int
    path: str
    prefix: str  # the path key of the directories before `path`, or "" if there are none


def get_path_key(text: str) -> str:
    """Return the path `text` with case, Unicode form, separators and `./` normalised."""
    return unicodedata.normalize(
        "NFC", unicodedata.normalize("NFD", _normalise_path(text)).casefold()
    )


class PathResolver:
    """A resolver from external path spellings to the media under `root`.

    `lookup` returns the (ID, path) of every media file that has a given path key.
    """

    def __init__(self, lookup: Lookup, root: Path | None = None) -> None:
        self._lookup = lookup
        self._root = root and root.resolve()
        spellings = {root.absolute(), root.resolve()} if root else set()
        self._root_keys = {get_path_key(str(spelling)) for spelling in spellings}
        self._card_prefix: str | None = None

    @classmethod
    def from_paths(cls, paths: Iterable[str], root: Path | None = None) -> PathResolver:
        """Return a resolver for `paths` under `root`, in which each path's ID is its index."""
        paths_by_key = defaultdict(list)
        for index, path in enumerate(paths):
            paths_by_key[get_path_key(path)].append((index, path))
        return cls(lambda key: paths_by_key.get(key, ()), root)

    def resolve_path(self, text: str) -> tuple[int, str]:
        """Return the ID and path of the media file at `text`, or raise `UnresolvedPathError`."""
        match = self.find_match(text)
        if match is None:
            raise UnknownPathError(
                f"'{text[:300]}' is not a photo of this project. "
                "Give its path from the photo folder, camera folders included."
            )
        is_ambiguous = self.is_generic_match(match) and not self._claim_single_card_prefix(
            text, match
        )
        if is_ambiguous or self.is_different_file(text, match):
            raise AmbiguousPathError(
                f"'{text}' ends like '{match.path}' but may be from another card. "
                f"If it is that photo, write '{match.path}'."
            )
        return match.id, match.path

    def find_match(self, text: str) -> PathMatch | None:
        """Return the match whose path is the longest suffix of `text`, or None if there is none."""
        if len(text) > MAX_PATH_LENGTH:
            return None
        key = get_path_key(text)
        for root_key in self._root_keys:
            # A path under the media root is matched exactly before any suffix is tried.
            if key.startswith(f"{root_key}/") and (
                candidates := self._lookup(key[len(root_key) + 1 :])
            ):
                return PathMatch(*_select_exact_spelling(text, candidates), root_key)
        start = 0
        while True:
            if candidates := self._lookup(key[start:]):
                return PathMatch(*_select_exact_spelling(text, candidates), key[:start].rstrip("/"))
            if not (start := key.find("/", start) + 1):
                return None

    def count_shared_root_components(self, prefix: str) -> int:
        """Return the number of trailing components that `prefix` shares with the media root."""
        names = prefix.split("/")[::-1]
        comparisons = (
            map(eq, names, key.split("/")[::-1], strict=False) for key in self._root_keys
        )
        return max((sum(takewhile(bool, is_equal)) for is_equal in comparisons), default=0)

    def is_generic_match(self, match: PathMatch) -> bool:
        """Return whether `match` depends only on names that all cards use, as DCIM/IMG_0001.JPG."""
        if not match.prefix or get_card_directory(match.path):
            return False
        return not self.count_shared_root_components(match.prefix)

    def is_different_file(self, text: str, match: PathMatch) -> bool:
        """Return whether `text` locates a local file whose size differs from that of `match`."""
        if self._root is None or match.prefix in {"", *self._root_keys}:
            return False
        suffix_parts = _normalise_path(text).split("/")[-match.path.count("/") - 2 :]
        candidates = [self._root.parent.joinpath(*suffix_parts), self._root.joinpath(*suffix_parts)]
        if Path(text).is_absolute():
            candidates.append(Path(text))
        size = _get_file_size(self._root / match.path)
        return size is not None and any(
            _get_file_size(candidate) not in (size, None) for candidate in candidates
        )

    def _claim_single_card_prefix(self, text: str, match: PathMatch) -> bool:
        """Return whether `match.prefix` is accepted as the former location of a single-card root.

        Only the first absolute prefix is accepted, so that two cards are never conflated.
        """
        if not _ABSOLUTE.match(text.strip(' "')) or not self._is_single_card_root:
            return False
        self._card_prefix = self._card_prefix or match.prefix
        return self._card_prefix == match.prefix

    @cached_property
    def _is_single_card_root(self) -> bool:
        try:
            return self._root is not None and not any(
                map(get_card_directory, scan_directory(self._root).media_paths)
            )
        except UserError:
            return False


def _normalise_path(text: str) -> str:
    text = text.strip().strip('"')  # Windows' "Copy as path" adds quotes
    if text.startswith("file:/"):
        text = unquote(text.removeprefix("file:"))
    return posixpath.normpath(text.replace("\\", "/")).lstrip("/")


def _select_exact_spelling(text: str, candidates: Sequence[tuple[int, str]]) -> tuple[int, str]:
    if len(candidates) == 1:
        return candidates[0]
    for normalise in (
        _normalise_path,
        lambda path: unicodedata.normalize("NFC", _normalise_path(path)),
    ):
        exact_matches = [
            candidate
            for candidate in candidates
            if f"/{normalise(text)}".endswith(f"/{normalise(candidate[1])}")
        ]
        if len(exact_matches) == 1:
            return exact_matches[0]
    raise AmbiguousPathError(
        f"'{text}' could be '{candidates[0][1]}' or '{candidates[1][1]}'. "
        "Spell it exactly as one of them."
    )


def _get_file_size(file: Path) -> int | None:
    try:
        return file.stat().st_size
    except OSError, ValueError:
        return None


def match_paths(
    file: Path, written_paths: Sequence[str], media_paths: Sequence[str], root: Path
) -> list[int]:
    """Return the index in `media_paths`, or `UNMATCHED`, for each of `written_paths`.

    The paths were read from `file`, and may be relative to `root`, to an ancestor or to a
    subdirectory. Raise `UserError` if none matches.
    """
    resolver = PathResolver.from_paths(media_paths, root)
    matches = _match_from_root_or_ancestor(file, written_paths, resolver)
    match_count = len(matches) - matches.count(UNMATCHED)
    if (directory := _get_relative_directory(file, root)) or not match_count:
        # Detectors often write their output into the base directory of its paths.
        subdirectory_matches = (
            _match_from_subdirectory(directory, written_paths, resolver) if directory else []
        )
        if not match_count and subdirectory_matches.count(UNMATCHED) == len(subdirectory_matches):
            subdirectory_matches = _match_from_subdirectory(
                _infer_subdirectory(file, written_paths, media_paths), written_paths, resolver
            )
        if len(subdirectory_matches) - subdirectory_matches.count(UNMATCHED) >= match_count:
            matches = subdirectory_matches
    if matches.count(UNMATCHED) == len(matches):
        raise UserError(
            f"{file}: none of its {len(written_paths):,} paths is a photo in {root}: it has "
            f"'{written_paths[0][:300]}' where the photos look like '{media_paths[0]}'. "
            "Check that the file was made for this folder."
        )
    return matches


def _find_unambiguous_match(resolver: PathResolver, text: str) -> PathMatch | None:
    try:
        return resolver.find_match(text)
    except AmbiguousPathError:
        return None


def _match_from_root_or_ancestor(
    file: Path, written_paths: Sequence[str], resolver: PathResolver
) -> list[int]:
    matches = [UNMATCHED] * len(written_paths)
    rows_by_prefix = defaultdict(list)
    probes: dict[str, list[tuple[str, PathMatch]]] = defaultdict(list)
    for row, text in enumerate(written_paths):
        if match := _find_unambiguous_match(resolver, text):
            matches[row] = match.id
            rows_by_prefix[match.prefix].append(row)
            if len(probes[match.prefix]) < _MAX_PROBES:
                probes[match.prefix].append((text, match))

    # A prefix may be a former name of the media root, or the directory of a sibling site.
    similarity = {
        prefix: resolver.count_shared_root_components(prefix) if prefix else inf
        for prefix in probes
    }
    is_single_card = len(rows_by_prefix) == 1 and matches.count(UNMATCHED) <= len(written_paths) / 2
    prefix_by_media: dict[int, str] = {}
    root_parents = set()
    for prefix in sorted(similarity, key=similarity.__getitem__, reverse=True):
        rows = rows_by_prefix[prefix]
        competing_prefixes = {
            prefix_by_media[matches[row]] for row in rows if matches[row] in prefix_by_media
        }
        parent = prefix.rpartition("/")[0]
        if (
            any(
                similarity[competing_prefix] > similarity[prefix]
                for competing_prefix in competing_prefixes
            )
            or (not similarity[prefix] and parent in root_parents)
            or any(resolver.is_different_file(*probe) for probe in probes[prefix])
            or (
                not is_single_card
                and any(resolver.is_generic_match(match) for _, match in probes[prefix])
            )
        ):
            for row in rows:
                matches[row] = UNMATCHED
        elif competing_prefixes:
            raise UserError(
                f"{file}: its paths under '{min(competing_prefixes)}' and under '{prefix}' "
                "both end like these photos. "
                "Keep only the part of the file that belongs to this photo folder."
            )
        else:
            prefix_by_media.update((matches[row], prefix) for row in rows)
            if prefix and similarity[prefix]:
                root_parents.add(parent)
    return matches


def _match_from_subdirectory(
    directory: str, written_paths: Sequence[str], resolver: PathResolver
) -> list[int]:
    matches = (_find_unambiguous_match(resolver, f"{directory}/{text}") for text in written_paths)
    return [match.id if match and not match.prefix else UNMATCHED for match in matches]


def _get_relative_directory(file: Path, root: Path) -> str:
    directory, root = file.resolve().parent, root.resolve()
    return directory.relative_to(root).as_posix() if root in directory.parents else ""


def _infer_subdirectory(
    file: Path, written_paths: Sequence[str], media_paths: Sequence[str]
) -> str:
    """Return the one subdirectory that contains most of `written_paths`, or an empty string."""
    keys = set(map(get_path_key, written_paths))
    match_counts: Counter[str] = Counter()
    for media_path in media_paths:
        key, start = get_path_key(media_path), 0
        while start := key.find("/", start) + 1:
            if key[start:] in keys:
                match_counts[key[: start - 1]] += 1
    (best, best_count), (second, second_count), *_ = [
        *match_counts.most_common(2),
        ("", 0),
        ("", 0),
    ]
    if best_count < len(keys) / 2:
        return ""
    if second_count >= best_count / 2:
        raise UserError(
            f"{file}: its paths, such as '{written_paths[0][:300]}', fit both '{best}' and "
            f"'{second}'. Move the file into the folder that its paths start from."
        )
    return best
