"""Read labels from the keywords of the media in a directory."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from camtrap_al.domain.annotation import COUNT, EMPTY, UNKNOWN, LabelRow, Observation, Scope
from camtrap_al.domain.errors import UserError
from camtrap_al.domain.taxon import get_name_key
from camtrap_al.formats.common.detail_columns import get_detail_names_by_key
from camtrap_al.formats.common.label_file import (
    VOUCH_HINT,
    LabelFile,
    LabelFormat,
    ReadOptions,
    is_machine_source,
    is_marked_unseen,
    parse_json_count,
)
from camtrap_al.formats.tables.grids import read_bytes
from camtrap_al.formats.tables.table import make_column_key
from camtrap_al.formats.tags.keywords import Keyword, TagMetadata, parse_xmp, read_embedded_metadata
from camtrap_al.formats.tags.provenance import (
    get_provenance,
    is_prediction_keyword,
    remove_predictions,
)
from camtrap_al.media.directory_names import is_species
from camtrap_al.media.file_names import get_directory, is_clip, is_media
from camtrap_al.media.generated import is_sorted_by_classifier
from camtrap_al.media.scan import scan_directory

SAMPLE_SIZE = 200
MAX_LISTED_KEYWORDS = 12
SPECIES, SOURCE, SEEN = "species", "labelsource", "labelseen"

_SPECIES_HEADINGS = ("species", "taxon", "taxa", "espèce", "espèces", "especie", "art", "soort")
_HEADINGS_BY_VALUE = {
    **dict.fromkeys(["female", "male"], "sex"),
    **dict.fromkeys(["adult", "subadult", "juvenile"], "life_stage"),
}


@dataclass
class TaggedMedia:
    """The keywords of one media file, grouped by heading."""

    path: str
    values_by_heading: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    ungrouped_keywords: list[Keyword] = field(default_factory=list)  # under no known heading
    has_predictions: bool = False  # a classifier's keywords were removed
    verified_species: Sequence[str] = ()  # the classifier's species that a person confirmed


def read_tags(root: Path, options: ReadOptions) -> LabelFile:
    """Return the labels in the keywords of the media under `root`, with absolute paths.

    A sidecar's keywords replace those embedded in its media file. `options` names the species
    heading, the attributes and the known species.
    """
    if not root.is_dir():
        raise UserError(f"{root}: not a folder. Give --format tags the folder of the photos.")
    headings = get_detail_names_by_key(options.attributes) | {SOURCE: SOURCE, SEEN: SEEN}
    for heading in [options.species_column] if options.species_column else _SPECIES_HEADINGS:
        headings[make_column_key(heading)] = SPECIES
    known_keys, is_output = set(map(get_name_key, options.species)), cache(is_sorted_by_classifier)
    tagged_media = [
        _parse_tags(
            path, metadata, headings, known_keys, is_output(root / get_directory(path)), options
        )
        for path, metadata in _scan_metadata(root)
        if metadata.keywords
    ]
    species = _infer_ungrouped_species(tagged_media, options.species)
    label_file = LabelFile(LabelFormat.TAGS)
    ignored_counts: Counter[str] = Counter()
    detail_names: set[str] = set()
    multi_group_count = prediction_count = 0
    for tagged in tagged_media:
        headed_species = tagged.values_by_heading.pop(SPECIES, [])
        names = headed_species or [
            keyword[-1] for keyword in tagged.ungrouped_keywords if keyword[-1] in species
        ]
        ignored_counts.update(
            "|".join(keyword)
            for keyword in tagged.ungrouped_keywords
            if headed_species or keyword[-1] not in species
        )
        names = names if headed_species else [*dict.fromkeys([*tagged.verified_species, *names])]
        source = tagged.values_by_heading.pop(SOURCE, [""])[0]
        is_inherited = any(map(is_marked_unseen, tagged.values_by_heading.pop(SEEN, [])))
        if is_machine_source(source):
            label_file.machine_row_count += 1
        elif tagged.has_predictions and not names:
            prediction_count += 1
        elif names:
            detail_names.update(tagged.values_by_heading)
            details = (
                {} if _has_several_groups(names, tagged, bool(source)) else tagged.values_by_heading
            )
            multi_group_count += details != tagged.values_by_heading
            label_file.rows.append(
                LabelRow(
                    f"file {tagged.path}",
                    str(root.absolute() / tagged.path),
                    _build_observations(names, details),
                    Scope.BURST if is_inherited else Scope.PHOTO,
                    inherited=is_inherited,
                    human_verified=bool(source or tagged.verified_species),
                    stated_details=frozenset(details),  # an absent keyword clears no stored value
                )
            )
    label_file.detail_names = frozenset(detail_names)
    label_file.machine_row_count += prediction_count
    if prediction_count and not options.vouched:
        label_file.notes.append(
            f"Photos with a classifier's keywords: {prediction_count:,}. {VOUCH_HINT}"
        )
    _report_ignored_keywords(root, label_file, ignored_counts, multi_group_count)
    return label_file


def _parse_tags(
    path: str, metadata: TagMetadata, headings: dict[str, str], known_keys: Collection[str],
    in_output_directory: bool, options: ReadOptions,
) -> TaggedMedia:  # fmt: skip
    """Return the keywords in `metadata` by heading, without a classifier's predictions."""
    keywords = [keyword for keyword in metadata.keywords if not is_prediction_keyword(keyword)]
    tagged = group_keywords(path, keywords, headings)
    tagged.has_predictions = len(keywords) < len(metadata.keywords)
    provenance = get_provenance(metadata, in_output_directory=in_output_directory)
    if provenance and SOURCE not in tagged.values_by_heading:  # exported sidecars have a source
        keywords, verified = remove_predictions(
            keywords, provenance, known_keys, vouched=options.vouched
        )
        tagged = group_keywords(path, keywords, headings)
        tagged.has_predictions, tagged.verified_species = True, verified
    return tagged


def count_tagged_media(root: Path, paths: Sequence[str]) -> tuple[int, int]:
    """Return the number of files with keywords in a sample of `paths`, and the sample size.

    `paths` are relative to `root`, and are sampled at even intervals.
    """
    sample, tagged_count = paths[:: len(paths) // SAMPLE_SIZE + 1], 0
    for path in sample:
        file = root / path
        sidecars = (Path(f"{file}.xmp"), file.with_suffix(".xmp"), file.with_suffix(".XMP"))
        with suppress(ValueError, UserError):
            tagged_count += bool(
                _read_metadata(file, next(filter(Path.is_file, sidecars), None)).keywords
            )
    return tagged_count, len(sample)


def group_keywords(path: str, keywords: Iterable[Keyword], headings: dict[str, str]) -> TaggedMedia:
    """Return the `keywords` of `path` grouped by `headings`, which maps column keys to names."""
    tagged = TaggedMedia(path)
    keywords = [_split_inline_heading(keyword, headings) for keyword in keywords]
    parents = {keyword[:depth] for keyword in keywords for depth in range(1, len(keyword))}
    for keyword in dict.fromkeys(keywords):
        *ancestors, leaf = keyword
        known_headings = [
            headings[key] for key in map(make_column_key, ancestors) if key in headings
        ]
        if keyword in parents or (not ancestors and make_column_key(leaf) in headings):
            continue
        if (
            heading := known_headings[-1]
            if known_headings
            else _HEADINGS_BY_VALUE.get(leaf.lower())
        ):
            tagged.values_by_heading[heading].append(leaf)
        else:
            tagged.ungrouped_keywords.append(keyword)
    return tagged


def _split_inline_heading(keyword: Keyword, headings: dict[str, str]) -> Keyword:
    """Return a flat `keyword` such as `Species: Fox` or `Species/Fox` as two levels."""
    heading, *value = re.split(r"\s*[:=/]\s*", keyword[0], maxsplit=1)
    has_inline_heading = len(keyword) == 1 and any(value) and make_column_key(heading) in headings
    return (heading, *value) if has_inline_heading else keyword


def _infer_ungrouped_species(
    tagged_media: Sequence[TaggedMedia], project_species: Iterable[str]
) -> set[str]:
    """Return the ungrouped keywords that are known species, or whose siblings mostly are."""
    headed_species = (
        name for tagged in tagged_media for name in tagged.values_by_heading.get(SPECIES, ())
    )
    known_keys = {*map(get_name_key, (*project_species, *headed_species)), EMPTY, UNKNOWN}
    keyword_lists = [
        tagged.ungrouped_keywords
        for tagged in tagged_media
        if SPECIES not in tagged.values_by_heading
    ]
    names_by_parent = defaultdict(set)
    for keyword in (keyword for keywords in keyword_lists for keyword in keywords):
        names_by_parent[keyword[:-1]].add(keyword[-1])
    has_single_keywords = all(len(keywords) <= 1 for keywords in keyword_lists)
    species = set()
    for parent, names in names_by_parent.items():
        known_names = {
            name for name in names if get_name_key(name) in known_keys or is_species(name)
        }
        species |= (
            names
            if (parent or has_single_keywords) and 2 * len(known_names) > len(names)
            else known_names
        )
    return species


def _has_several_groups(names: Sequence[str], tagged: TaggedMedia, is_own_export: bool) -> bool:
    """Return whether `tagged` has several groups, so its details cannot be assigned to one."""
    headings = (
        tagged.values_by_heading.keys()
        if is_own_export
        else tagged.values_by_heading.keys() & {COUNT}
    )
    return len(names) > 1 or any(len(tagged.values_by_heading[heading]) > 1 for heading in headings)


def _build_observations(
    names: Sequence[str], details: dict[str, list[str]]
) -> tuple[Observation, ...]:
    attributes = {name: ", ".join(values) for name, values in details.items() if name != COUNT}
    count = parse_json_count(details[COUNT][0]) if COUNT in details else None
    return tuple(Observation.from_attributes(name, count, attributes) for name in names)


def _report_ignored_keywords(
    root: Path, label_file: LabelFile, ignored_counts: Counter[str], multi_group_count: int
) -> None:
    keyword_summary = ", ".join(
        f"{name} ({count:,})" for name, count in ignored_counts.most_common(MAX_LISTED_KEYWORDS)
    )
    hint = (
        "Name a species among them with --new-species, the heading that your species are under "
        "with --species-column, or another heading with --attribute."
    )
    if not label_file.rows and not label_file.machine_row_count:
        cause = f"no keyword is known to be a species: {keyword_summary}. {hint}"
        raise UserError(
            f"{root}: {cause if ignored_counts else 'no photo or sidecar has a species tag.'}"
        )
    if ignored_counts:
        label_file.notes.append(f"Keywords that were not read: {keyword_summary}. {hint}")
    if multi_group_count:
        label_file.notes.append(
            "Photos of several groups, whose counts and attributes were not read: "
            f"{multi_group_count:,}."
        )


def _scan_metadata(root: Path) -> Iterator[tuple[str, TagMetadata]]:
    try:
        media_paths = scan_directory(root).media_paths
        sidecar_files = [
            file
            for directory in {*map(get_directory, media_paths)}
            for file in _find_sidecars(root / directory, "*")
        ]
    except UserError:  # a directory may hold only sidecars, named after their media files
        media_paths, sidecar_files = [], _find_sidecars(root, "**/*")
    sidecar_paths = [file.relative_to(root).as_posix() for file in sidecar_files]
    sidecars = {path[:-4].lower(): path for path in sidecar_paths}  # by media path or stem
    media_paths = media_paths or sorted(path[:-4] for path in sidecar_paths if is_media(path[:-4]))
    still_stems = {file.rpartition(".")[0].lower() for file in media_paths if not is_clip(file)}
    for path in media_paths:
        stem = path.rpartition(".")[0].lower()
        # IMG_1.xmp belongs to IMG_1.JPG, not to IMG_1.AVI.
        stem_sidecar = None if is_clip(path) and stem in still_stems else sidecars.get(stem)
        sidecar = sidecars.get(path.lower(), stem_sidecar)
        try:
            yield path, _read_metadata(root / path, root / sidecar if sidecar else None)
        except ValueError as error:
            raise UserError(f"{root / (sidecar or path)}: {error}. Write its tags again.") from None


def _find_sidecars(directory: Path, pattern: str) -> list[Path]:
    files = directory.glob(f"{pattern}.xmp", case_sensitive=False)
    return [file for file in files if "/." not in f"/{file.relative_to(directory).as_posix()}"]


def _read_metadata(media_file: Path, sidecar: Path | None) -> TagMetadata:
    """Return the metadata of both files. Keywords in `sidecar` replace those in `media_file`."""
    metadata = parse_xmp(read_bytes(sidecar)) if sidecar else TagMetadata()
    return metadata.merge(read_embedded_metadata(media_file, with_keywords=not metadata.keywords))
