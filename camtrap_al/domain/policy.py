"""The names of the query policies."""

from enum import StrEnum


class PolicyName(StrEnum):
    """A query policy, by the name that `--policy` accepts."""

    VIG = "vig"
    VIG_EXACT = "vig-exact"
    RANDOM = "random"
    ENTROPY = "entropy"
    LEAST_CONFIDENT = "least-confident"
    MARGIN = "margin"
    MEAN_STD = "mean-std"
    BALD = "bald"
    BATCHBALD = "batchbald"
    VOTE_ENTROPY = "vote-entropy"
    COMMITTEE_KL = "committee-kl"
    DENSITY = "density"
    KMEANS = "kmeans"
    CORESET = "coreset"
    EXPECTED_ERROR = "expected-error"
    BADGE = "badge"
    UHERDING = "uherding"
    SYNTHESIS = "synthesis"

    @property
    def cold_start_policy(self) -> PolicyName:
        """The policy that is used instead of this one until two classes are labelled.

        Purely uncertainty-based policies start with random sampling, as published.
        """
        return self if self in _COLD_START_POLICIES else PolicyName.RANDOM

    @property
    def uses_vendi_order(self) -> bool:
        """Whether the policy depends on the order q of the Vendi entropy."""
        return self in (PolicyName.VIG, PolicyName.VIG_EXACT)


_COLD_START_POLICIES = {
    PolicyName.VIG,
    PolicyName.VIG_EXACT,
    PolicyName.KMEANS,
    PolicyName.CORESET,
    PolicyName.UHERDING,
    PolicyName.SYNTHESIS,
}
