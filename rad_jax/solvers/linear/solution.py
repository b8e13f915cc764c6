"""What the two ways of solving a linear model share: their inputs' type, and their outcome."""

from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from jax import Array

from rad_jax.core.interfaces import Parts
from rad_jax.models.linear import Linear
from rad_jax.penalties import ElasticNet

if TYPE_CHECKING:
    from rad_jax.solvers.linear.exact import Exact

ShallowRecipe: TypeAlias = Parts[Linear, ElasticNet, "Exact"]


class Solution(NamedTuple):
    """The outcome of solving at one weight of the L2 penalty.

    Attributes:
        theta: The weights in the design's coordinates, and last the score at its centre.
        value: The objective there, with the penalty.
        steps: How many gradients it took.
        status: The number of a `Status`.
        l2: That weight.
        terms: The objective's own terms there, if they were evaluated.
    """

    theta: Array
    value: Array
    steps: Array
    status: Array
    l2: Array
    terms: dict[str, Array]
