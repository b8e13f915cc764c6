"""Figures of sweeps. Each takes and returns Matplotlib axes."""

from typing import TYPE_CHECKING

from rad_jax.settings import refuse_unknown
from rad_jax.sweeps.result import METRICS, SweepResult

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TITLES = {"auroc": "AUROC", "average_precision": "average precision"}


def sensitivity(
    result: SweepResult, x: str, *, metric: str = "auroc", ax: "Axes | None" = None
) -> "Axes":
    """A metric's mean against the grid key `x`, with a band of one standard error.

    Each combination of the other keys that vary gets its own curve.
    """
    from matplotlib import pyplot as plt

    keys = list(result.settings[0])
    refuse_unknown("grid key", [x], keys)
    refuse_unknown("metric", [metric], METRICS)
    ax = ax or plt.subplots(layout="constrained")[1]
    table = result.summary()
    if table[x].dtype.kind in "iuf":
        table = table.sort_values(x, kind="stable")
        if 0 < 100 * table[x].min() <= table[x].max():
            ax.set_xscale("log")
    else:
        table[x] = table[x].astype(str)
    others = [key for key in keys if key != x and table[key].nunique() > 1]
    for values, rows in table.groupby(others, sort=False) if others else [((), table)]:
        label = ", ".join(map(str, values)).replace("$", r"\$")
        mean, error = rows[metric], rows[f"{metric}_se"]
        (line,) = ax.plot(rows[x], mean, marker="o", label=label)
        ax.fill_between(
            rows[x], mean - error, mean + error, color=line.get_color(), alpha=0.15, lw=0
        )
    ax.set(xlabel=x, ylabel=f"test {_TITLES[metric]}")
    if others:
        ax.legend(title=", ".join(others), frameon=False)
    return ax
