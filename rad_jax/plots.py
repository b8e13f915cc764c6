"""Figures of sweeps, scores and training. Each takes and returns Matplotlib axes."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from rad_jax import metrics
from rad_jax.core.arrays import ArrayInput, Values
from rad_jax.core.settings import refuse_unknown, whole
from rad_jax.fitted import Fitted
from rad_jax.sweeps.result import SweepResult

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from numpy.typing import ArrayLike

_TITLES = {"auroc": "AUROC", "average_precision": "average precision"}
_TERMS = {
    "normal": "checked normals",
    "anomaly": "checked anomalies",
    "unlabeled": "pool",
}
_NOT_DRAWN = "anomaly_as_normal", "normal_as_anomaly", "clipped", "validation_auroc"
"""Parts of a history that aren't costs, or that the bracket already holds."""
MOST_WRITTEN_CELLS = 150
"""A larger heat map has no room for a number in each cell."""


def sensitivity(
    result: SweepResult, x: str, *, metric: str = "auroc", ax: "Axes | None" = None, **fixed: object
) -> "Axes":
    """A metric's mean against the grid key `x`, with a band of one standard error.

    Each combination of the other keys that vary gets its own curve.
    A cross marks each point that has collapsed runs in it.

    Args:
        result: A sweep's.
        x: The grid key along the horizontal axis.
        metric: What to show.
        ax: Where to draw. By default, a new figure.
        fixed: Values to hold other keys at, as in `loss="hinge"`.

    Returns:
        The axes.

    >>> import rad_jax as rad
    >>> task = rad.protocols.tabular(np.arange(200.0)[:, None], np.arange(200) >= 160)
    >>> result = rad.sweep(rad.shallow("square"), task, {"a": [0.1, 0.9], "l2": [1, 2]}, seeds=2)
    >>> len(sensitivity(result, "a").lines)
    2
    """
    table, others = _summary(result, [x], metric, fixed)
    ax = _axes(ax)
    if table[x].dtype.kind in "iuf":
        table = table.sort_values(x, kind="stable")
        if 0 < 100 * table[x].min() <= table[x].max():
            ax.set_xscale("log")
    else:
        table[x] = table[x].map(_text)
    for values, rows in table.groupby(others, sort=False) if others else [((), table)]:
        mean, error = rows[metric], rows[f"{metric}_se"]
        (line,) = ax.plot(rows[x], mean, marker="o", label=", ".join(map(_text, values)))
        ax.fill_between(
            rows[x], mean - error, mean + error, color=line.get_color(), alpha=0.15, lw=0
        )
    ax.set(xlabel=x, ylabel=_title(metric))
    collapsed = table[table.collapsed > 0]
    _mark_collapsed(ax, collapsed[x], collapsed[metric])
    if others or len(collapsed):
        ax.legend(title=", ".join(others), frameon=False)
    return ax


def heatmap(
    result: SweepResult,
    x: str,
    y: str,
    *,
    metric: str = "auroc",
    ax: "Axes | None" = None,
    **fixed: object,
) -> "Axes":
    """A metric's mean at each pair of values of two grid keys. Hold any others by name.

    A cross marks each cell that has collapsed runs in it.

    Args:
        result: A sweep's.
        x, y: The grid keys along the two axes.
        metric: What to show.
        ax: Where to draw. By default, a new figure.
        fixed: Values to hold all other keys at.

    Returns:
        The axes.

    >>> import rad_jax as rad
    >>> task = rad.protocols.tabular(np.arange(200.0)[:, None], np.arange(200) >= 160)
    >>> result = rad.sweep(rad.shallow("square"), task, {"a": [0.1, 0.9], "l2": [1, 2]}, seeds=2)
    >>> heatmap(result, "a", "l2").get_ylabel()
    'l2'
    """
    import pandas as pd

    table, others = _summary(result, [x, y], metric, fixed)
    if others or x == y:
        hint = ", ".join(f"{key}={table[key].tolist()[0]!r}" for key in others)
        raise ValueError(f"A heat map shows two different keys. Hold the others, as in {hint}.")
    (columns, xs), (rows, ys) = (
        pd.factorize(table[key], sort=table[key].dtype.kind in "iuf") for key in (x, y)
    )
    means = np.full((len(ys), len(xs)), np.nan)
    means[rows, columns] = table[metric]
    ax = _axes(ax)
    image = ax.imshow(means, origin="lower", aspect="auto")
    ax.figure.colorbar(image, ax=ax, label=_title(metric))
    for axis, labels in ((ax.xaxis, xs), (ax.yaxis, ys)):
        shown = range(0, len(labels), 1 + len(labels) // 13)
        axis.set_ticks(shown, [_text(labels[place]) for place in shown])
    if means.size <= MOST_WRITTEN_CELLS:
        for row, column in np.argwhere(~np.isnan(means)):
            mean = means[row, column]
            colour = "black" if np.asarray(image.norm(mean)) > 0.6 else "white"
            ax.text(column, row, f"{mean:.3f}", ha="center", va="center", color=colour, size=8)
    if (has_collapsed := table.collapsed.to_numpy() > 0).any():
        _mark_collapsed(ax, columns[has_collapsed] + 0.35, rows[has_collapsed] + 0.3)
        ax.legend(frameon=False, loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0)
    ax.set(xlabel=x, ylabel=y)
    return ax


def roc(
    scores: ArrayInput, is_anomaly: ArrayInput, *, label: str = "", ax: "Axes | None" = None
) -> "Axes":
    """The ROC curve. Call it again with the same axes to compare models.

    Args:
        scores, is_anomaly: As in `rad.metrics.auroc`.
        label: The model's name in the legend.
        ax: Where to draw. By default, a new figure.

    Returns:
        The axes.

    >>> roc([0.1, 0.4, 0.9], [False, True, True]).lines[-1].get_label()
    'AUROC 1.000'
    """
    false_alarms, found = _rates(scores, is_anomaly)
    area = f"AUROC {metrics.auroc(scores, is_anomaly):.3f}"
    ax = _axes(ax)
    if not ax.lines:
        ax.plot([0, 1], [0, 1], ":", color="grey")
    ax.plot(false_alarms, found, label=f"{_text(label)}: {area}" if label else area)
    ax.set(xlabel="false-alarm rate", ylabel="share of anomalies found")
    ax.legend(frameon=False, loc="lower right")
    return ax


def precision_recall(
    scores: ArrayInput, is_anomaly: ArrayInput, *, label: str = "", ax: "Axes | None" = None
) -> "Axes":
    """The precision-recall curve, whose steps' area is the average precision.

    Args:
        scores, is_anomaly: As in `rad.metrics.auroc`.
        label: The model's name in the legend.
        ax: Where to draw. By default, a new figure.

    Returns:
        The axes.

    >>> precision_recall([0.1, 0.4, 0.9], [False, True, True]).lines[-1].get_label()
    'average precision 1.000'
    """
    false_alarms, found = (rate[1:] for rate in _rates(scores, is_anomaly))
    share = np.mean(np.asarray(is_anomaly))
    precision = share * found / (share * found + (1 - share) * false_alarms)
    area = f"average precision {metrics.average_precision(scores, is_anomaly):.3f}"
    ax = _axes(ax)
    if not ax.lines:
        ax.axhline(share, ls=":", color="grey")
    label = f"{_text(label)}: {area}" if label else area
    ax.step([0, *found], [precision[0], *precision], where="pre", label=label)
    ax.set(xlabel="recall", ylabel="precision", ylim=(0, 1.03))
    ax.legend(frameon=False, loc="lower left")
    return ax


def risk_terms(
    fitted: Fitted | Mapping[str, Values], *, window: int | None = None, ax: "Axes | None" = None
) -> "Axes":
    """A deep fit's risk and its terms over training: rAD's, or those of your own objective.

    Args:
        fitted: The fit, or its history. A shallow fit of your own objective is drawn as bars.
        window: Each point is a mean over this many steps; by default, a hundredth of them.
        ax: Where to draw. By default, a new figure.

    Returns:
        The axes.

    >>> ax = risk_terms({"risk": np.array([0.9, 0.5]), "gap": np.array([0.2, 0.1])})
    >>> ax.get_legend_handles_labels()[1]
    ['risk', 'gap']
    """
    history = fitted.history if isinstance(fitted, Fitted) else fitted
    if np.ndim(history.get("risk", 0)) != 1:
        raise ValueError(
            "risk_terms needs one fit with terms. A built-in shallow one has no history."
        )
    names = [name for name in dict.fromkeys(["risk", *_TERMS, *history]) if name in history]
    names = [name for name in names if name not in _NOT_DRAWN]
    labels, steps, ax = (
        [_TERMS.get(name, _text(name)) for name in names],
        len(history["risk"]),
        _axes(ax),
    )
    if steps == 1:
        ax.bar_label(ax.bar(labels, [float(history[name][0]) for name in names]), fmt="%.3g")
        ax.set(ylabel="value at the end of the fit")
        return ax
    window = -(-steps // 100) if window is None else whole(1)("window", window)
    starts = np.arange(0, steps, window)
    ends = np.append(starts[1:], steps)
    means = np.add.reduceat(np.array([history[name] for name in names]), starts, 1) / (
        ends - starts
    )
    ax.axhline(0, color="grey", lw=0.5)
    ax.plot(ends, means[0], label=labels[0], color="black", lw=2)
    for label, values in zip(labels[1:], means[1:], strict=True):
        ax.plot(ends, values, label=label)
    # One term can dwarf the rest. The axis is linear only up to the size of the smallest.
    sizes = np.median(abs(means[:, np.isfinite(means).all(0)]), 1)
    smallest = max(sizes[sizes > 0].min(initial=0.1), 1e-4 * sizes.max())
    ax.set_yscale("symlog", linthresh=10 ** np.floor(np.log10(smallest)), subs=range(2, 10))
    ax.yaxis.set_major_formatter("{x:g}")
    ax.set(xlabel="step", ylabel="mean over batches (log scale)")
    ax.legend(frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))
    return ax


def _mark_collapsed(ax: "Axes", x: "ArrayLike", y: "ArrayLike") -> None:
    if np.size(x):
        label = "some runs collapsed to a constant"
        ax.scatter(x, y, 90, "red", marker="X", edgecolors="white", zorder=3, label=label)


def _rates(scores: ArrayInput, is_anomaly: ArrayInput) -> tuple[np.ndarray, np.ndarray]:
    false_alarms, found = np.asarray(metrics.roc_curve(scores, is_anomaly)[:2], float)
    if np.isnan(found).any():
        raise ValueError("A curve needs a normal row and an anomaly, and scores with no NaN.")
    return false_alarms, found


def _summary(
    result: SweepResult, shown: list[str], metric: str, fixed: Mapping[str, object]
) -> tuple["pd.DataFrame", list[str]]:
    """The summary's rows with the fixed values, and the keys that vary but aren't shown."""
    keys = list(result.settings[0])
    refuse_unknown("grid key", [*shown, *fixed], keys)
    refuse_unknown("metric", [metric], result.metrics)
    table = result.summary()
    for key, value in fixed.items():
        refuse_unknown(key, [value], table[key].unique().tolist())
        table = table[table[key] == value].copy()
    return table, [key for key in keys if key not in shown and table[key].nunique() > 1]


def _axes(ax: "Axes | None") -> "Axes":
    if ax is not None:
        return ax
    from matplotlib import pyplot as plt

    return plt.subplots(layout="constrained")[1]


def _title(metric: str) -> str:
    return f"test {_TITLES.get(metric, _text(metric))}"


def _text(value: object) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value).replace("$", r"\$")
