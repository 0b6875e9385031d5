"""Inter-annotator agreement on the media and bursts that have several labellers."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import permutations

from camtrap_al.domain.annotation import UNKNOWN, Scope
from camtrap_al.services.annotation.disputes import get_experts, has_conflict
from camtrap_al.services.annotation.species import RenameMap
from camtrap_al.statistics.agreement import compute_kappa, compute_observed_agreement
from camtrap_al.storage.labels import Label, LabelWeight
from camtrap_al.storage.project import Project

# The species that each labeller assigned to one media file or burst.
SpeciesByLabeller = dict[str, frozenset[str]]
PairWeights = dict[tuple[Hashable, Hashable], float]


@dataclass(frozen=True)
class Agreement:
    """Agreement statistics. The field names are keys of `agreement --json`."""

    compared: int  # media or bursts; for a species, those that any labeller assigned it to
    agreed: float | None  # the fraction of label pairs that agree
    kappa: float | None


@dataclass(frozen=True)
class TeamAgreement:
    """Agreement statistics overall, by labeller and by species."""

    overall: Agreement
    by_person: dict[str, Agreement]
    by_species: dict[str, Agreement]


def compute_team_agreement(project: Project) -> TeamAgreement:
    """Return the agreement between the independent labels of `project`'s labellers."""
    shared_annotations = _collect_shared_annotations(project)
    overall: PairWeights = defaultdict(float)
    by_person: dict[str, PairWeights] = defaultdict(lambda: defaultdict(float))
    for annotations in shared_annotations:
        for first, second in permutations(annotations, 2):
            # Each label has a total weight of 1, regardless of how many it is compared with.
            pair, weight = (annotations[first], annotations[second]), 1 / (len(annotations) - 1)
            overall[pair] += weight
            by_person[first][pair] += weight
    labeller_counts = Counter(
        person for annotations in shared_annotations for person in annotations
    )
    species_counts = Counter(
        name
        for annotations in shared_annotations
        for name in frozenset().union(*annotations.values())
    )
    return TeamAgreement(
        Agreement(
            len(shared_annotations),
            compute_observed_agreement(overall) if shared_annotations else None,
            compute_kappa(overall),
        ),
        {
            person: Agreement(
                count,
                compute_observed_agreement(by_person[person]),
                compute_kappa(by_person[person]),
            )
            for person, count in labeller_counts.most_common()
        },
        {
            name: _compute_species_agreement(name, count, overall)
            for name, count in species_counts.most_common()
        },
    )


def _compute_species_agreement(name: str, compared_count: int, overall: PairWeights) -> Agreement:
    """Return the agreement on the presence of the species `name`, from the `overall` pairs."""
    presence_pairs: PairWeights = defaultdict(float)
    for (first, second), weight in overall.items():
        presence_pairs[name in first, name in second] += weight  # type: ignore[operator]
    both_weight = presence_pairs.get((True, True), 0)
    return Agreement(
        compared_count,
        both_weight / (both_weight + presence_pairs.get((True, False), 0)),
        compute_kappa(presence_pairs),
    )


def _collect_shared_annotations(project: Project) -> list[SpeciesByLabeller]:
    with project.read_transaction():
        histories = project.labels.get_histories(project.labels.get_ids_with_multiple_labellers())
        media, renames = project.media.get_media_by_ids(histories), RenameMap.from_project(project)
        experts = {expert.casefold() for expert in get_experts(project)}
    spellings: dict[str, str] = {}
    shared: dict[tuple, SpeciesByLabeller] = {}
    for media_id, history in histories.items():
        labels = _select_independent_labels(history, experts)
        if len(labels) < 2 or all(label.inherited for label in labels):
            continue
        is_burst_level = all(label.scope == Scope.BURST for label in labels)
        if not is_burst_level and any(label.inherited for label in labels):
            continue  # an empty frame does not contradict a non-empty burst
        shared[is_burst_level, media[media_id].burst if is_burst_level else media_id] = {
            spellings.setdefault(label.labeller.casefold(), label.labeller): frozenset(
                map(renames.resolve_name, label.species)
            )
            for label in labels
        }
    return list(shared.values())


def _select_independent_labels(history: Sequence[Label], experts: set[str]) -> list[Label]:
    """Return each labeller's first label in `history`, up to the first correction or ruling."""
    first_labels: dict[str, Label] = {}
    for label in history:
        person, earlier = label.labeller.casefold(), list(first_labels.values())
        is_disputed = any(has_conflict(earlier[0], other_label) for other_label in earlier[1:])
        if (
            label.weight == LabelWeight.RULING
            and earlier
            and (is_disputed or person not in experts)
        ):
            break
        if label.species != (UNKNOWN,):
            first_labels.setdefault(person, label)
    return list(first_labels.values())
