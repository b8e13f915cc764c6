"""How a run ended. Compiled code returns the number, and the host explains it."""

from enum import IntEnum


class FitError(RuntimeError):
    """A fit gave no usable model."""


class ConvergenceWarning(UserWarning):
    """A fit gave a model, but not to the tolerance that was asked for."""


class Status(IntEnum):
    """The outcome of a run. Tables show the name in lower case, and files hold the number."""

    CONVERGED = 0
    STEP_LIMIT = 1
    UNBOUNDED = 2
    DIVERGED = 3
    MISSING_GROUP = 4
    ONE_CLASS_TEST = 5
    FINISHED = 6
    STOPPED_EARLY = 7
    PENDING = 8

    def __str__(self) -> str:
        return self.name.lower()

    @property
    def ok(self) -> bool:
        """Whether the run did all that was asked."""
        return self not in _REMEDIES

    @property
    def usable(self) -> bool:
        """Whether the run's scores mean anything."""
        return self.ok or self is Status.STEP_LIMIT

    @property
    def remedy(self) -> str:
        """What went wrong and what to do about it; empty if nothing did."""
        return _REMEDIES.get(self, "")


_REMEDIES = {
    Status.STEP_LIMIT: (
        "The solver ran out of steps before it reached its tolerance. "
        "Raise l2, max_steps or tolerance."
    ),
    Status.UNBOUNDED: (
        "The objective is unbounded below, or its minimum is too far out to compute. "
        "Raise l2 or l1, or lower a."
    ),
    Status.DIVERGED: (
        "The objective or the weights stopped being finite. Standardise the features, lower the "
        "learning rate or raise the penalty, and check that the loss is finite at every margin."
    ),
    Status.MISSING_GROUP: (
        "A group that the method needs is empty. rAD needs a checked anomaly, checked normals "
        "unless a = 1, and unlabeled rows unless a = 0; leave a unset to have it follow the data. "
        "Supervised and PU learning need checked normals, and PU learning a pool."
    ),
    Status.ONE_CLASS_TEST: "The test rows are all of one class. Use more of them.",
    Status.PENDING: "The sweep is still running, or was stopped. Run it again to finish it.",
}
