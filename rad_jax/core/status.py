"""How a run ended. Compiled code returns the number, and the host explains it."""

from enum import IntEnum


class FitError(RuntimeError):
    """A fit gave no usable model."""


class DriftWarning(UserWarning):
    """A column of the table that is being scored is unlike the training table's."""


class ConvergenceWarning(UserWarning):
    """A fit gave a model, but it missed its tolerance or scores all rows alike."""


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
    COLLAPSED = 9
    INVALID_GROUPS = 10
    ERROR = 11

    def __str__(self) -> str:
        return self.name.lower()

    @property
    def ok(self) -> bool:
        """Whether the run did all that was asked."""
        return self not in _REMEDIES

    @property
    def usable(self) -> bool:
        """Whether the run has scores, and so counts in a sweep's means."""
        return self.ok or self in (Status.STEP_LIMIT, Status.COLLAPSED)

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
        "learning rate or raise the penalty, and check that your own loss or objective and its "
        "gradient are finite everywhere: a norm's or a root's gradient isn't, at zero."
    ),
    Status.MISSING_GROUP: (
        "A group that the method needs is empty. rAD needs a checked anomaly, checked normals "
        "unless a = 1, and unlabeled rows unless a = 0; leave a unset to have it follow the data. "
        "Supervised and PU learning need checked normals, and PU learning a pool."
    ),
    Status.ONE_CLASS_TEST: "The test rows are all of one class. Use more of them.",
    Status.PENDING: "The sweep is still running, or was stopped. Run it again to finish it.",
    Status.COLLAPSED: (
        "The best model found gives every row the same score, so its AUROC is 0.5. Raise "
        "anomaly_prior, lower the penalty, or use the square, modified_huber or logistic loss."
    ),
    Status.INVALID_GROUPS: (
        "A mask holds numbers other than 0 and 1, a row is in two groups, or a row after head has "
        "a label; or a weight is negative. Fit outside jit and vmap to see which."
    ),
    Status.ERROR: "The method raised an exception. Running the sweep again tries these runs again.",
}
