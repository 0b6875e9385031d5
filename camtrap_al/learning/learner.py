"""The learner shared by the command line, the review page, `simulate` and the Python API."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from camtrap_al.domain.annotation import EMPTY, UNKNOWN, Scope
from camtrap_al.domain.policy import PolicyName
from camtrap_al.domain.prediction import TopPredictions
from camtrap_al.learning.bursts import expand_to_bursts, smooth_burst_probabilities
from camtrap_al.learning.classifier import Classifier
from camtrap_al.learning.config import DEFAULT_CONFIG, ModelConfig
from camtrap_al.learning.embeddings import Embeddings, chunk_by_burst
from camtrap_al.learning.policies import subsampling
from camtrap_al.learning.policies.base import Policy, QueryContext, QueryResult
from camtrap_al.learning.policies.registry import MODEL_FREE_POLICIES, run_policy
from camtrap_al.learning.prior import Prior, PriorFusion
from camtrap_al.learning.threads import limit_blas_threads
from camtrap_al.learning.transformer import AUXILIARY_COUNT, fit_transform_collection

ALL_ROWS = slice(None)
CHUNK_SIZE = 16_384


class TrainingLabel(NamedTuple):
    """The species label of one row."""

    row: int
    species: tuple[str, ...]
    scope: Scope = Scope.PHOTO
    inherited: bool = False  # copied from a burst-level label on another frame


def build_training_labels(names: Mapping[int, str]) -> list[TrainingLabel]:
    """Return one single-species, photo-level label for each row index and name in `names`."""
    return [TrainingLabel(int(row), (str(name),)) for row, name in names.items()]


@dataclass(frozen=True)
class Learner:
    """The model inputs of a collection, one row per media, and the model fitted to its labels."""

    inputs: np.ndarray  # [n, d + AUXILIARY_COUNT] float16, from `FeatureTransformer.transform`
    bursts: np.ndarray  # [n] integers
    seed: int = 0
    duplicate_keys: np.ndarray | None = None  # [n], equal for identical files
    labels: tuple[TrainingLabel, ...] = ()
    classifier: Classifier | None = None  # None until a label names a species
    prior: Prior | None = None  # other models' predictions for each row
    fusion: PriorFusion | None = None
    config: ModelConfig = DEFAULT_CONFIG

    @classmethod
    def from_embeddings(
        cls, embeddings: Embeddings, seed: int, config: ModelConfig = DEFAULT_CONFIG
    ) -> Learner:
        """Return an untrained learner for in-memory `embeddings`, with the settings `config`."""
        _, inputs = fit_transform_collection(embeddings.take_rows, embeddings.bursts, seed, config)
        return cls(inputs, embeddings.bursts, seed, config=config)

    @limit_blas_threads
    def fit(self, labels: Iterable[TrainingLabel]) -> Learner:
        """Return a copy trained from scratch on `labels` and the other frames of their bursts."""
        known_labels = (label for label in labels if label.species != (UNKNOWN,))
        untrained = replace(self, labels=tuple(known_labels), classifier=None, fusion=None)
        examples = untrained.list_examples()
        if self.prior:
            fusion = PriorFusion.fit(self.prior, examples, self.bursts, self.config)
            untrained = replace(untrained, fusion=fusion)
        if not examples:
            return untrained
        labelled_rows, species = zip(*examples, strict=True)
        unlabelled_rows = np.setdiff1d(
            expand_to_bursts(self.bursts, np.array(labelled_rows)), labelled_rows
        )
        rows = np.concatenate([labelled_rows, unlabelled_rows])
        names = [*species, *[None] * len(unlabelled_rows)]
        classifier = Classifier.train(
            self._get_inputs(rows), names, self.bursts[rows], self.seed, self.config
        )
        return replace(untrained, classifier=classifier)

    @property
    def species(self) -> tuple[str, ...]:
        """The predicted class names. Empty if there is neither a label nor a prior."""
        source = self.fusion or self.classifier
        return source.species if source else ()

    def predict_proba(self, rows: np.ndarray | None = None) -> np.ndarray:
        """Return the burst-smoothed probabilities [len(rows), C] of `rows`, by default all."""
        rows = np.arange(len(self.bursts)) if rows is None else rows
        burst_rows = expand_to_bursts(self.bursts, rows)
        probabilities = np.empty((len(burst_rows), len(self.species)), np.float32)
        for chunk, chunk_probabilities in self.predict_in_chunks(burst_rows):
            probabilities[np.searchsorted(burst_rows, chunk)] = chunk_probabilities
        return probabilities[np.searchsorted(burst_rows, rows)]

    def predict(self) -> TopPredictions:
        """Return every row's top class and its probability, in bounded memory."""
        classes = np.empty(len(self.bursts), np.int32)
        confidences = np.empty(len(self.bursts), np.float32)
        for chunk, probabilities in self.predict_in_chunks(np.arange(len(self.bursts))):
            classes[chunk], confidences[chunk] = probabilities.argmax(1), probabilities.max(1)
        return TopPredictions(self.species, classes, confidences)

    def predict_in_chunks(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield row indices [k] and probabilities [k, C] for the whole bursts of `rows`."""
        burst_rows = expand_to_bursts(self.bursts, rows)
        for positions in chunk_by_burst(self.bursts[burst_rows], CHUNK_SIZE):
            chunk = burst_rows[positions]
            yield chunk, self._predict_chunk(chunk)

    def _predict_chunk(self, rows: np.ndarray) -> np.ndarray:
        classifier, fusion, bursts = self.classifier, self.fusion, self.bursts[rows]
        if fusion is None or self.prior is None:
            assert classifier is not None
            return classifier.predict_burst_proba(self._get_inputs(rows), bursts)
        local = classifier.predict_proba(self._get_inputs(rows)) if classifier else None
        probabilities = fusion.predict_proba(self.prior.probabilities[rows], local)
        if classifier is None:
            return probabilities
        empty_class = fusion.species.index(EMPTY) if EMPTY in fusion.species else None
        labels = fusion.labelled_classes[classifier.labels]
        return smooth_burst_probabilities(
            probabilities, bursts, empty_class, labels, classifier.bursts, self.config
        )

    def score_prior_disagreement(self) -> np.ndarray:
        """Return a score [n] for how confidently the prior and the classifier disagree.

        It is the product of their top probabilities, or 0 where their top classes are equal.
        """
        scores = np.zeros(len(self.bursts), np.float32)
        if not (self.classifier and self.prior and self.fusion):
            return scores
        # Only prior classes whose name has no label are mapped to their most probable species.
        names, local_names = np.array(self.prior.names), np.array(self.classifier.species)
        mapped_names = np.array(self.fusion.species)[self.fusion.class_mapping.argmax(1)]
        prior = self.prior.with_names(np.where(np.isin(names, local_names), names, mapped_names))
        for rows in chunk_by_burst(self.bursts, CHUNK_SIZE):
            local = self.classifier.predict_burst_proba(self._get_inputs(rows), self.bursts[rows])
            external = prior.probabilities[rows].toarray()
            disagrees = local_names[local.argmax(1)] != np.array(prior.names)[external.argmax(1)]
            scores[rows] = disagrees * local.max(1) * external.max(1)
        return scores

    @limit_blas_threads
    def query(
        self,
        policy: PolicyName | Policy,
        size: int,
        candidates: np.ndarray,
        q: float = 1.0,
        costs: np.ndarray | None = None,
        attribute_learners: Sequence[Learner] = (),
    ) -> QueryResult:
        """Return the `size` rows among `candidates` that `policy` selects for labelling.

        `q` is the order of the Vendi entropy. `costs` [n] are annotation times in seconds, if they
        differ. `vig` adds the gains of `attribute_learners`, which share these rows, to its own.
        """
        rows = self.subsample_pool(candidates, use_model=policy not in MODEL_FREE_POLICIES)
        query_policy = partial(run_policy, policy) if isinstance(policy, PolicyName) else policy
        context = replace(
            self.build_query_context(rows, q),
            costs=None if costs is None else costs[rows],
            attribute_classifiers=tuple(
                learner.classifier for learner in attribute_learners if learner.classifier
            ),
        )
        return query_policy(context, size).map_indices(rows)

    def find_candidates(
        self, size: int, excluded: np.ndarray, held_out: np.ndarray | None = None
    ) -> np.ndarray:
        """Return the rows that are in neither of the masks `excluded` [n] and `held_out` [n].

        Duplicates of another candidate or of an excluded row are dropped if `size` rows remain.
        """
        rows = np.flatnonzero(~excluded if held_out is None else ~excluded & ~held_out)
        if self.duplicate_keys is None:
            return rows
        keys, first_indices = np.unique(self.duplicate_keys[rows], return_index=True)
        distinct = np.sort(rows[first_indices[~np.isin(keys, self.duplicate_keys[excluded])]])
        return distinct if len(distinct) >= size else rows

    def list_examples(self) -> list[tuple[int, str]]:
        """Return the (row, species) pairs that the classifier is trained on, in training order.

        A frame that only inherits a burst-level animal label may be empty. Such frames are omitted
        here and get pseudo-labels, like any unlabelled frame of a labelled burst.
        """
        counts: Counter[tuple[int, str]] = Counter()
        examples = []
        for label in sorted(self.labels, key=lambda label: (label.inherited, label.row)):
            for name in label.species:
                key = (self.bursts[label.row], name)
                is_inherited_animal = label.inherited and name != EMPTY
                max_count = 1 if is_inherited_animal else self.config.max_examples_per_burst
                if name != UNKNOWN and (label.scope == Scope.PHOTO or counts[key] < max_count):
                    examples.append((label.row, name))
                    counts[key] += 1
        return examples

    def get_features(self, rows: np.ndarray | slice = ALL_ROWS) -> np.ndarray:
        """Return the float32 features [len(rows), d] of `rows`, without the auxiliary features."""
        return np.asarray(self.inputs[rows][..., :-AUXILIARY_COUNT], np.float32)

    def _get_inputs(self, rows: np.ndarray) -> np.ndarray:
        return np.asarray(self.inputs[rows], np.float32)

    def subsample_pool(
        self,
        rows: np.ndarray,
        *,
        use_model: bool = True,
        species: str | None = None,
        example: np.ndarray | None = None,
    ) -> np.ndarray:
        """Return `rows`, or a subsample if the row count exceeds `config.max_pool_size`.

        The subsample favours rows that resemble `example` [d]. With `use_model` it otherwise
        favours rows of `species`, or uncertain rows.
        """
        if len(rows) <= self.config.max_pool_size:
            return rows
        chunks = np.array_split(rows, len(rows) // CHUNK_SIZE + 1)
        return subsampling.subsample_pool(
            ((chunk, self.get_features(chunk)) for chunk in chunks),
            self.classifier if use_model else None,
            self._query_seed,
            self.config.max_pool_size,
            species=species,
            example=example,
        )

    def build_query_context(self, rows: np.ndarray, q: float = 1.0) -> QueryContext:
        """Return the policy input whose pool is `rows`, with Vendi order `q`."""
        return QueryContext(
            self._get_inputs(rows),
            self.bursts[rows],
            self.classifier,
            self._query_seed,
            q,
            config=self.config,
        )

    @property
    def _query_seed(self) -> int:
        """A seed that differs between rounds and is reproducible for each round."""
        return int(np.random.SeedSequence((self.seed, len(self.labels))).generate_state(1)[0])
