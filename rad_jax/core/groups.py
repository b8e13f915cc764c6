"""The three groups of rows: checked normals, checked anomalies, and the unlabeled pool."""

import enum
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from rad_jax.core import checks
from rad_jax.core.arrays import Flag, Number, Values


class Group(enum.IntEnum):
    """A group's position in `Groups` and `GroupSizes`."""

    NORMAL = 0
    ANOMALY = 1
    UNLABELED = 2

    @property
    def is_labeled(self) -> bool:
        """Whether its rows were checked."""
        return self is not Group.UNLABELED

    @property
    def stand_in(self) -> "Group":
        """The group whose rows take its places in a batch, if it is empty."""
        return {Group.NORMAL: Group.UNLABELED, Group.UNLABELED: Group.NORMAL}.get(self, self)


class GroupSizes(NamedTuple):
    """One number for each group, such as how many rows it has.

    Attributes:
        normal: For the checked normal rows.
        anomaly: For the checked anomalies.
        unlabeled: For the pool.
    """

    normal: Number
    anomaly: Number
    unlabeled: Number

    @property
    def total(self) -> Number:
        """The sum of the three."""
        return self.normal + self.anomaly + self.unlabeled


class Groups(NamedTuple):
    """Three boolean masks of shape (n,). A row in no group is padding, and has no effect.

    Attributes:
        normal: The checked normal rows (the paper's P).
        anomaly: The checked anomalies (N).
        unlabeled: The pool, a mixture of both (U). A mask that is left out is an empty group.
    """

    # Each is a list, a series, an array or None as the user gave it, and an array once checked.
    normal: Any = None
    anomaly: Any = None
    unlabeled: Any = None

    @classmethod
    def of_codes(cls, codes: Values) -> "Groups":
        """The masks, from each row's `Group`. Any other number marks padding."""
        return cls(*(codes == int(group) for group in Group))

    @property
    def labeled(self) -> Values:
        """The mask of the rows that were checked."""
        return self.normal | self.anomaly

    @property
    def live(self) -> Values:
        """The mask of the rows that are in a group, and so aren't padding."""
        return self.normal | self.anomaly | self.unlabeled

    def sizes(self, weights: Values | None = None) -> GroupSizes:
        """Each group's number of rows, or with `weights` of shape (n,), its total weight."""
        return GroupSizes(*((mask if weights is None else mask * weights).sum() for mask in self))

    def restricted_to(self, rows: Values) -> "Groups":
        """These groups, with every row outside the mask `rows` made padding."""
        return Groups(*(mask & rows for mask in self))

    def checked(self, length: int) -> "Groups":
        """These groups as three boolean vectors of the given length, which don't overlap."""
        groups = Groups(
            *(
                np.zeros(length, bool) if mask is None else checks.as_mask(name, mask, length)
                for name, mask in zip(self._fields, self, strict=True)
            )
        )
        if not checks.is_traced(groups):
            member = np.stack(groups)
            if (twice := member.sum(0, dtype=np.int8) > 1).any():
                row = twice.argmax()
                names = " and ".join(np.array(self._fields)[member[:, row]])
                raise ValueError(f"Row {row} is in the groups {names}. Put it in only one.")
        return groups

    def are_valid(self, length: int, head: int | None) -> Flag:
        """Whether traced masks, which can't be refused, are binary and apart, with no label after
        the first `head` rows."""
        if not checks.is_traced(self):
            return True
        groups = self.checked(length)
        is_valid = checks.is_binary(*self) & (jnp.stack(groups).sum(0) <= 1).all()
        return is_valid if head is None else is_valid & ~jnp.any(groups.labeled[head:])


@jax.tree_util.register_pytree_node_class
class WeightedGroups(Groups):
    """Groups that bring their rows' weights to the risk functions, as a step's groups do."""

    weights: Values

    @classmethod
    def of(cls, groups: Groups, weights: Values) -> "WeightedGroups":
        """These masks, with weights of shape (n,)."""
        weighted = cls(*groups)
        weighted.weights = weights
        return weighted

    def tree_flatten(self) -> tuple[tuple[Groups, Values], None]:
        """For JAX, which would otherwise drop the weights."""
        return (Groups(*self), self.weights), None

    @classmethod
    def tree_unflatten(cls, _: None, parts: tuple[Groups, Values]) -> "WeightedGroups":
        """The inverse of `tree_flatten`."""
        return cls.of(*parts)


NO_ANOMALY = "At least one checked anomaly is needed, but the anomaly group is empty."
ONLY_ANOMALIES = (
    "The data has only anomalies, so only one class. Add checked normals or unlabeled rows."
)
