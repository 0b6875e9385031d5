"""Vectorised group-by operations, for example over the frames of each burst."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Grouping:
    """A partition of M `members` into G consecutive groups of the given `sizes`."""

    members: np.ndarray  # [M], concatenated by group
    sizes: np.ndarray  # [G]

    @classmethod
    def from_keys(cls, keys: np.ndarray, *sort_keys: np.ndarray) -> Grouping:
        """Return the indices of `keys` grouped by key, each group ordered by `sort_keys`."""
        members = np.lexsort((*sort_keys[::-1], keys))
        return cls(members, np.unique(keys, return_counts=True)[1])

    def __len__(self) -> int:
        return len(self.sizes)

    @property
    def starts(self) -> np.ndarray:
        """The offset of each group in `members`."""
        return np.cumsum(self.sizes) - self.sizes

    @property
    def first_members(self) -> np.ndarray:
        """The first member of each group."""
        return self.members[self.starts]

    def broadcast(self, values: np.ndarray) -> np.ndarray:
        """Return `values` [G] repeated for each member of the group: [M]."""
        return np.repeat(values, self.sizes, axis=0)

    def reduce(self, function: np.ufunc, values: np.ndarray) -> np.ndarray:
        """Return the reduction [G] of `values` [M] by `function` within each group."""
        return function.reduceat(values, self.starts) if len(self) else values[:0]

    def any(self, values: np.ndarray) -> np.ndarray:
        """Return whether any of `values` [M] is true in each group: [G]."""
        return self.reduce(np.logical_or, values)

    def all(self, values: np.ndarray) -> np.ndarray:
        """Return whether all `values` [M] are true in each group: [G]."""
        return self.reduce(np.logical_and, values)

    def select_groups(self, mask: np.ndarray) -> Grouping:
        """Return the grouping of the groups in `mask` [G]."""
        return Grouping(self.members[self.broadcast(mask)], self.sizes[mask])

    def list_members(self, group_indices: np.ndarray) -> list[list[int]]:
        """Return the members of each of the groups at `group_indices`."""
        spans = zip(self.starts[group_indices], self.sizes[group_indices], strict=True)
        return [self.members[start : start + size].tolist() for start, size in spans]
