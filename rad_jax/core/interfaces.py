"""The contracts between a recipe's parts, and between a sweep and its task.

A recipe is an `Objective`, a `Model`, a `Penalty` and a `Solver`. Each is a pytree whose numbers
are leaves, so a stack of recipes is a recipe. No part asks another for its name. It asks for an
ability, such as `Objective.linear_form`, and refuses a bad pairing before any solving.

In shapes, n is a number of rows.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, Self, TypeAlias, TypeVar

import jax
from jax import Array

from rad_jax.core.arrays import ArrayInput, Columns, Number, PyTree, Values
from rad_jax.core.data import Data
from rad_jax.core.groups import Group, Groups, GroupSizes
from rad_jax.core.splits import Split
from rad_jax.core.step import Step

if TYPE_CHECKING:
    from rad_jax.runtime.batching import Batch
    from rad_jax.runtime.watch import Watch

__all__ = [
    "Configurable",
    "Demands",
    "Group",
    "Head",
    "LinearInMeans",
    "Mean",
    "Model",
    "Objective",
    "Penalty",
    "Report",
    "Solver",
    "Task",
]

Settings: TypeAlias = dict[str, Any]
"""Values by name. Each name has a type of its own."""
BatchSize: TypeAlias = int | tuple[int, int, int]
"""A number of rows from shuffled epochs, or a count from each group."""
Terms: TypeAlias = Mapping[str, Array]
"""Scalars to record, by name."""


class Configurable(Protocol):
    """Something with named settings, which `Recipe.replace` and a sweep's grid can change."""

    @property
    def settings(self) -> Settings:
        """The present values."""

    def accepted_names(self, changes: Mapping[str, object]) -> Collection[str]:
        """The names that it takes in `changes`. One change, such as a new risk, can add others."""

    def with_settings(self, changes: Mapping[str, object]) -> Self:
        """A copy with those of `changes` that it accepts, each parsed. It ignores the rest."""

    def check(self) -> None:
        """Raise a ValueError if its settings, each fine alone, make no sense together."""


@dataclass(frozen=True)
class Head:
    """How a network's outputs become scores, for an objective that wants more than one a row.

    Attributes:
        init: `(outputs, weights) -> state`, of the training rows before the first step. The
            outputs are (n, d), and the weights (n,). The state is kept with the model, untrained.
        apply: `(state, outputs) -> scores`, of shape (n,).
    """

    init: Callable[[Array, Array], PyTree]
    apply: Callable[[PyTree, Array], Array]


class Mean(NamedTuple):
    """The mean over one group of the loss at `sign` × score.

    Attributes:
        group: Whose rows.
        sign: +1 for the cost of calling them anomalies, and -1 for that of calling them normal.
    """

    group: Group
    sign: int


@dataclass(frozen=True)
class LinearInMeans:
    """The ability "I am linear in these group means of my `loss`", which makes exact fits fast.

    The objective is plain + bracket, or if it is clipped, plain + max(0, bracket).

    Attributes:
        means: One for each group in order, and then any further ones of labeled groups.
        combine: `(means, sizes, **settings) -> (plain, bracket)`, both linear in the means. It gets
            the objective's settings other than `loss`.
        is_clipped: Whether a negative bracket counts as zero.
        has_theory: Whether it is R1 or R2, so that the paper's bounds hold.
    """

    means: tuple[Mean, ...]
    combine: Callable[..., tuple[Array, Array]]
    is_clipped: bool = False
    has_theory: bool = False

    def __post_init__(self) -> None:
        own, further = self.means[: len(Group)], self.means[len(Group) :]
        is_ordered = [mean.group for mean in own] == list(Group)
        if not is_ordered or not all(Group(mean.group).is_labeled for mean in further):
            raise ValueError("means needs one for each group in order, then only labeled groups'.")


class Objective(Configurable, Protocol):
    """What a fit minimises, apart from the penalty. `rad.objective` makes one of a function."""

    @property
    def name(self) -> str:
        """What tables and messages call it."""

    @property
    def head(self) -> Head | None:
        """How outputs become scores, or None if the model's one output is the score."""

    @property
    def linear_form(self) -> LinearInMeans | None:
        """Its structure, if it is linear in group means."""

    @property
    def is_deep_only(self) -> bool:
        """Whether it describes steps of training, and has no minimum to solve for."""

    @property
    def arguments(self) -> Settings:
        """The values of the settings that it computes with."""

    def settled(self, sizes: GroupSizes) -> tuple[Self, dict[str, Number]]:
        """This objective with the settings that were left to the data decided, and those."""

    def lacks(self, sizes: GroupSizes) -> Groups:
        """For each group, whether this settled objective needs it and it is empty."""

    def remedy(self, group: Group) -> str:
        """What a user can do whose data lacks this group."""

    def batch_counts(self, rows: int) -> BatchSize:
        """How to draw a batch, if the user gave only its number of rows."""

    def evaluate(self, step: Step) -> tuple[Array, Terms]:
        """The scalar to descend, and the terms to record, of which the first is "risk"."""

    def value(self, scores: ArrayInput, groups: Groups, weights: ArrayInput | None = None) -> Array:
        """The risk of scores of shape (n,), if it needs nothing else."""


class Model(Configurable, Protocol):
    """How parameters turn rows into scores."""

    @property
    def columns(self) -> Columns:
        """The columns that it expects before any fit, as when it continues an earlier one."""

    @property
    def label(self) -> str:
        """What tables call it, beyond its settings. It may be empty."""

    @property
    def is_on_host(self) -> bool:
        """Whether it is plain Python, which can't be traced, batched or saved."""

    def paired_with(self, objective: Objective) -> Self:
        """This model with the output that the objective needs, or a ValueError."""

    def apply(self, features: PyTree, params: PyTree, x: Values, /) -> Values:
        """Scores of shape (n,) for rows of shape (n, ...). Each depends on its own row alone.

        `features` comes from `Solver.prepare`, and `params` from `Solver.solve`.
        """

    def shapes(self, x: jax.ShapeDtypeStruct) -> tuple[PyTree, PyTree]:
        """The shapes of `Step.params` and `Step.features`, for rows like these."""


class Penalty(Configurable, Protocol):
    """A cost on a model's parameters."""

    def paired_with(self, objective: Objective) -> Self:
        """This penalty, or a ValueError if it makes no sense with the objective."""

    def value(self, params: PyTree) -> Number:
        """The cost, as a scalar."""


class Report(NamedTuple):
    """What a solver says of a run, beside its parameters.

    Attributes:
        objective: The risk plus the penalty, where it stopped.
        steps: How many it took.
        status: The number of a `rad.Status`.
        details: Scalars of its own, by name.
        history: Vectors with one value a step, by name.
    """

    objective: Array
    steps: Array
    status: Array
    details: dict[str, Array]
    history: dict[str, Array]


class Demands(NamedTuple):
    """What a solver asks of a sweep's engine.

    Attributes:
        split_bytes: The working memory for one split.
        one_device: Whether its runs can't be sharded over devices.
        one_thread: Whether its runs mustn't overlap in time.
        calls_lapack: Whether it factorises matrices large enough to wake LAPACK's own threads.
    """

    split_bytes: int
    one_device: bool = False
    one_thread: bool = False
    calls_lapack: bool = False


RecipeT = TypeVar("RecipeT", contravariant=True)
PreparedT = TypeVar("PreparedT")


class Solver(Configurable, Protocol[RecipeT, PreparedT]):
    """From a recipe and data to parameters. `fit` and `sweep` make the same calls."""

    @property
    def takes_steps(self) -> bool:
        """Whether it trains on batches, and so can stream `LazyRows` and keep checkpoints."""

    def check_parts(
        self, objective: Objective | None, model: Model, penalty: Penalty | None
    ) -> None:
        """Raise a ValueError if it can't fit these."""

    def arrange(self, data: Data) -> Data:
        """A user's checked data, ordered and padded as suits it."""

    def prepare(
        self, recipe: RecipeT, data: Data, key: Array, validation: Data | None = None
    ) -> tuple[PyTree, PreparedT]:
        """What all settings on a split share: the model's `features`, and what `solve` takes."""

    def solve(
        self, recipe: RecipeT, prepared: PreparedT, batch: "Batch", watch: "Watch"
    ) -> tuple[PyTree, Report]:
        """The parameters and reports of a batch of runs, with the batch's axes first."""

    def demands(self, recipe: RecipeT, data: Data) -> Demands:
        """What runs on splits like this one need."""

    def batch(self, recipe: RecipeT, data: Data, wanted: "Batch", memory: int) -> "Batch":
        """How many of the seeds and settings wanted to fit at once, within `memory` bytes."""


ModelT = TypeVar("ModelT", covariant=True)
PenaltyT = TypeVar("PenaltyT", covariant=True)
SolverT = TypeVar("SolverT", covariant=True)


class Parts(Protocol[ModelT, PenaltyT, SolverT]):
    """A recipe as its solver sees it, once `check_parts` has vouched for the parts' kinds."""

    @property
    def objective(self) -> Objective:
        """What is minimised."""

    @property
    def model(self) -> ModelT:
        """What is fitted."""

    @property
    def penalty(self) -> PenaltyT:
        """The cost on its parameters."""

    @property
    def solver(self) -> SolverT:
        """How it is fitted."""

    @property
    def stamp(self) -> str | None:
        """A digest of what the user's own parts do, if there are any."""


class Task(Configurable, Protocol):
    """A source of splits. A sweep makes one of any function from a key to a `rad.Split`."""

    @property
    def is_uniform(self) -> bool:
        """Whether its fields alone decide its splits, which are checked and all of one shape."""

    def __call__(self, key: Array) -> Split:
        """The split for this key. It is called outside jit, and from several threads."""
