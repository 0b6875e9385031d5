"""The hyperparameters of the model and of the default query policy.

Chunk sizes, numerical guards and the constants of the published baseline policies are not
hyperparameters, and are defined in the modules that use them.
"""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class ModelConfig:
    """Every tunable value of a `Learner`. Pass `ModelConfig(field=value)` to tune or ablate one.

    Projects and model files do not store it, and always use the defaults. After changing a default
    that affects predictions, increment `MODEL_VERSION`. After changing one that
    `FeatureTransformer.transform` reads, also change the model file's `FORMAT_VERSION`.
    """

    # Feature transformer
    dimensions: int = 128
    fit_sample_size: int = 2000  # bursts sampled to fit it, and rows sampled for the projection
    power_iterations: int = 3
    frame_weight: float = 0.5  # of the whole-frame block, relative to the animal blocks
    crop_weights: tuple[float, float] = (1.0, 0.4)  # of the CLS token and the mean patch token
    propagation_neighbours: int = 8  # crop embeddings that a frame averages, nearest in time
    propagation_sharpness: float = 12.0  # inverse temperature of their similarity weights
    frame_difference_scale: float = 0.37  # converts a pixel difference to a cosine distance
    max_smoothing_neighbours: int = 10
    anchors_per_neighbour: int = 16  # a small collection is smoothed over fewer neighbours
    hubness_penalty: float = 0.5

    # Species head
    l2_penalty: float = 0.05
    masks_per_cycle: int = 4  # each input is dropped by exactly one mask of a cycle
    max_full_cycle_rows: int = 3000  # with more rows, one mask each averages out the dropout noise
    fit_tolerance: float = 2e-4
    class_balance_count: int = 50  # classes with far more labels get equal weight per label
    max_examples_per_burst: int = 4  # so that one burst-level label cannot outweigh many labels
    max_pseudo_labels: int = 2000

    # Temperature scaling
    calibration_folds: int = 4
    prior_temperature: float = 0.8
    log_temperature_std: float = 0.3  # of the Gaussian prior

    # Objectness head. By its prior mean, a confident detection and motion imply a non-empty frame.
    objectness_prior_weight: float = 0.7  # of each auxiliary feature
    objectness_feature_penalty: float = 0.15
    objectness_auxiliary_penalty: float = 1.0
    objectness_intercept_penalty: float = 0.3

    # Burst smoothing
    burst_weight: float = 0.7  # of the burst consensus in a frame's log probabilities
    vote_exponent: float = 5  # a frame's vote is its top species probability to this power
    label_vote_weight: float = 5.0  # the vote of a human label; a fully confident frame has 1
    self_vote_weight: float = 3.0  # a confident frame's extra vote: a burst may have two species

    # Prior fusion
    trust_grid: tuple[float, ...] = (0.0, 0.3, 0.6, 0.8, 0.95)
    strength_grid: tuple[float, ...] = (1.0, 4.0, 16.0, 1e4)
    max_unlabelled_strength: float = 4.0  # such a class survives one error, yet may be a synonym
    trust_log_prior: float = 3.0  # the prior log odds of trust 1 against trust 0
    prior_exponent: float = 0.7  # below 1, because the errors of the prior and the heads correlate
    min_mapping_probability: float = 0.05  # unlabelled classes that stay below it are dropped
    empty_mapping_threshold: float = 0.6  # above it, a class with another name counts as `empty`

    # Queries
    max_pool_size: int = 20_000  # a larger pool is subsampled

    # The `vig` policy
    vig_temperature: float = 0.6  # below 1, labels favour the top class, which users are shown
    fantasy_count: int = 3  # hypothetical labels per candidate
    shortlist_size: int = 256  # rows per pick that get the second-order gain
    finalist_count: int = 6  # shortlisted rows that get the full gain
    reference_size: int = 256  # rows on which the full gain is measured
    reference_class_exponent: float = 0.75  # discounts rows of common classes
    reference_burst_exponent: float = 0.7  # discounts rows of long bursts
    screen_reference_size: int = 1000
    screen_impurity_exponent: float = 0.75
    local_reference_size: int = 500
    local_kernel_gamma: float = 0.75
    local_noise_variance: float = 0.2
    max_empty_search_labels: int = 40  # an empty frame is searched for while there are fewer labels
    empty_pick_position: int = 10  # the 1-based position in a batch of that search

    @property
    def dropout_rate(self) -> float:
        """The probability that a mask drops an input."""
        return 1 / self.masks_per_cycle


DEFAULT_CONFIG = ModelConfig()
