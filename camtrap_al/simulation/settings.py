"""The design of a simulation, and the campaigns that it expands to."""

import math
from dataclasses import dataclass, replace

from camtrap_al.domain.errors import UserError
from camtrap_al.domain.policy import PolicyName

MAX_REPEATS = 1000
SWEEP_BATCH_SIZES = (10, 20, 50)
SWEEP_ORDERS = (0.5, 1.0, 2.0, math.inf)


@dataclass(frozen=True)
class Campaign:
    """One policy configuration, which is replayed once per split."""

    policy: str
    cold_start_policy: str  # selects the first batch
    batch_size: int
    q: float = 1.0


@dataclass(frozen=True)
class StudyDesign:
    """The options of a simulation. Invalid values raise `UserError`."""

    policies: tuple[PolicyName, ...] = (
        PolicyName.VIG,
        PolicyName.UHERDING,
        PolicyName.MARGIN,
        PolicyName.ENTROPY,
        PolicyName.RANDOM,
    )
    batch: int = 20
    budget: int = 300
    repeats: int = 5
    test_share: float = 0.3
    q: float = 1.0
    first_batch: PolicyName | None = (
        None  # a cold-start policy for all; by default each has its own
    )
    sweeps: bool = True
    seed: int = 0

    def __post_init__(self) -> None:
        if not 0 < self.test_share < 1:
            raise UserError("--test-share must lie between 0 and 1, as 0.3 does.")
        if self.batch < 1 or self.budget < 1:
            raise UserError("--batch and --budget must be 1 or more.")
        if not 1 <= self.repeats <= MAX_REPEATS:
            raise UserError(f"--repeats must be from 1 to {MAX_REPEATS}.")
        if self.seed < 0:
            raise UserError("--seed must be 0 or more.")

    @property
    def split_seeds(self) -> range:
        """The seed of each repeat's split."""
        return range(self.seed, self.seed + self.repeats)

    @property
    def compared_campaigns(self) -> list[Campaign]:
        """One campaign for each distinct policy."""
        return [self._build_campaign(policy) for policy in dict.fromkeys(self.policies)]

    @property
    def reference_policy(self) -> PolicyName:
        """The policy that the others are compared with, and that the sweeps vary."""
        return PolicyName.VIG if PolicyName.VIG in self.policies else self.policies[0]

    @property
    def batch_sweep(self) -> list[Campaign]:
        """The reference policy's campaigns at each batch size, if `sweeps` is set."""
        sizes = {self.batch, *(size for size in SWEEP_BATCH_SIZES if size <= self.budget)}
        base_campaign = self._build_campaign(self.reference_policy)
        return [replace(base_campaign, batch_size=size) for size in sorted(sizes) if self.sweeps]

    @property
    def order_sweep(self) -> list[Campaign]:
        """The reference policy's campaigns at each Vendi order, if `sweeps` is set and it has q."""
        orders = (
            {self.q, *SWEEP_ORDERS}
            if self.sweeps and self.reference_policy.uses_vendi_order
            else ()
        )
        return [replace(self._build_campaign(self.reference_policy), q=q) for q in sorted(orders)]

    @property
    def campaigns(self) -> list[Campaign]:
        """All distinct campaigns to run."""
        return list(dict.fromkeys([*self.compared_campaigns, *self.batch_sweep, *self.order_sweep]))

    def _build_campaign(self, policy: PolicyName) -> Campaign:
        cold_start_policy = (self.first_batch or policy).cold_start_policy
        return Campaign(
            policy, cold_start_policy, self.batch, self.q if policy.uses_vendi_order else 1.0
        )
