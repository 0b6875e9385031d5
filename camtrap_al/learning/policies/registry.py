"""The policy registry. Importing it loads neither NumPy nor SciPy."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

from camtrap_al.domain.errors import UserError
from camtrap_al.domain.policy import PolicyName

if TYPE_CHECKING:
    from camtrap_al.learning.policies.base import QueryContext, QueryResult


# For these a large pool is subsampled without the model, so that `random` stays uniform.
MODEL_FREE_POLICIES = frozenset({PolicyName.RANDOM, PolicyName.KMEANS})

_POLICY_FUNCTIONS = {
    PolicyName.VIG: "vig:query_vig",
    PolicyName.VIG_EXACT: "vig_exact:query_vig_exact",
    PolicyName.RANDOM: "base:query_random",
    PolicyName.ENTROPY: "uncertainty:query_entropy",
    PolicyName.LEAST_CONFIDENT: "uncertainty:query_least_confident",
    PolicyName.MARGIN: "uncertainty:query_margin",
    PolicyName.MEAN_STD: "uncertainty:query_mean_std",
    PolicyName.BALD: "uncertainty:query_bald",
    PolicyName.BATCHBALD: "batchbald:query_batchbald",
    PolicyName.VOTE_ENTROPY: "uncertainty:query_vote_entropy",
    PolicyName.COMMITTEE_KL: "uncertainty:query_bald",  # mathematically equal to BALD
    PolicyName.DENSITY: "coverage:query_density",
    PolicyName.KMEANS: "diversity:query_kmeans",
    PolicyName.CORESET: "diversity:query_coreset",
    PolicyName.EXPECTED_ERROR: "expected_error:query_expected_error",
    PolicyName.BADGE: "diversity:query_badge",
    PolicyName.UHERDING: "coverage:query_uherding",
    PolicyName.SYNTHESIS: "synthesis:query_synthesis",
}


def run_policy(name: PolicyName, context: QueryContext, size: int) -> QueryResult:
    """Return `size` pool rows selected by the policy `name`, or the whole pool if it is smaller.

    With fewer than two labelled classes, the policy's cold-start policy runs instead.
    """
    if not context.q >= 0:
        raise UserError(f"The order q is {context.q:g}. It runs from 0 to inf; the default is 1.")
    if size < 1 or len(context.features) == 0:
        name = PolicyName.RANDOM
    elif context.classifier is None or len(context.classifier.species) < 2:
        name = name.cold_start_policy
    return resolve_name(f"{__package__}.{_POLICY_FUNCTIONS[name]}")(context, size)
