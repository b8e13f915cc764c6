"""One split as the gradient loop wants it, and the mini-batch that it gives at each step."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from rad_jax.core import checks
from rad_jax.core.arrays import Values
from rad_jax.core.data import Data
from rad_jax.core.groups import Groups, GroupSizes
from rad_jax.core.interfaces import BatchSize
from rad_jax.core.sampling import Purpose, RowIndex, stream
from rad_jax.core.step import ALWAYS_PRESENT
from rad_jax.models.network import Scaling
from rad_jax.runtime.devices import DeviceMesh


@jax.tree_util.register_static
@dataclass(frozen=True)
class Plan:
    """How batches are drawn.

    Attributes:
        size: A number of shuffled rows, or a count from each group.
        steps_per_block: If the features are streamed, how many steps' batches arrive together.
    """

    size: BatchSize
    steps_per_block: int | None = None


class Draw(NamedTuple):
    """The random choices of one step, or with a further first axis, of several.

    Attributes:
        step: Its number, from 0.
        rows: The numbers of its batch's rows.
        groups: The `Group` of each.
        augment_key: For the augmentation.
        model_key: For dropout and for the objective.
    """

    step: Array
    rows: Array
    groups: Array
    augment_key: Array
    model_key: Array


class Prepared(NamedTuple):
    """What all the settings on one split share.

    Attributes:
        rows: The training data. If it is streamed, `rows.x` is one block of batches, end to end.
        row_index: Its rows by group.
        sizes: Its groups' sizes.
        scaling: Of the network's inputs.
        validation: The rows for early stopping, if that is on.
        rates: The schedule's multiplier at each step. Its length is the number of steps.
        key: The fit's.
        plan: How batches are drawn.
        mesh: The devices that share out each batch's rows, in a data-parallel fit.
    """

    rows: Data
    row_index: RowIndex
    sizes: GroupSizes
    scaling: Scaling
    validation: Data | None
    rates: Array
    key: Array
    plan: Plan
    mesh: DeviceMesh | None = None

    def draw(self, steps: Array) -> Draw:
        """The choices of the steps with these numbers."""
        rows, groups = self.row_index.batches(
            self.plan.size, stream(self.key, Purpose.BATCHES), steps
        )
        key = stream(self.key, Purpose.STEPS)
        keys = jax.vmap(lambda step: jax.random.split(jax.random.fold_in(key, step)))(steps)
        return Draw(steps, rows, groups, keys[:, 0], keys[:, 1])

    def batch(self, draw: Draw) -> Data:
        """One step's rows as floats, with their groups, weights and extras."""

        def drawn(values: Values) -> Array:
            return jnp.take(values, draw.rows, 0, mode="clip")

        if (block := self.plan.steps_per_block) is None:
            x = drawn(self.rows.x)
        else:
            size = len(draw.rows)
            x = jax.lax.dynamic_slice_in_dim(self.rows.x, draw.step % block * size, size)
        weights, extras = jax.tree.map(drawn, (self.row_index.weights, self.rows.extras))
        groups = Groups.of_codes(draw.groups)
        return Data(x.astype(checks.float_type()), groups, weights=weights, extras=extras)

    def presence(self, batch: Data) -> GroupSizes:
        """How much of each group a batch holds, over how much one holds on average."""
        if isinstance(self.plan.size, tuple):
            return jax.tree.map(lambda one: jnp.asarray(one, checks.float_type()), ALWAYS_PRESENT)
        batches_per_epoch = self.row_index.counts.sum() / self.plan.size
        return jax.tree.map(
            lambda held, size: held * batches_per_epoch / jnp.where(size > 0, size, 1),
            batch.groups.sizes(batch.weights),
            self.sizes,
        )
