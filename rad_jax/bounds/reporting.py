"""The theory's numbers for one fitted shallow model."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from rad_jax.bounds import calibration, concentration, nonnegativity
from rad_jax.core.arrays import Number
from rad_jax.core.data import Data
from rad_jax.core.interfaces import Settings

if TYPE_CHECKING:
    from rad_jax.fitted import Fitted

ASSUMPTIONS = """Assumptions
  - anomaly_prior is the pool's true anomaly share, and rows are independent draws.
  - Checked rows are typical of their class.
  - The norms and rho are measured on this fit and these rows. The theorems want them fixed
    beforehand, so the figures are indicative.
  - The bounds for a fixed model apply to rows that it wasn't fitted on.
  - The estimation bound is for the risk's minimiser among models with ‖(w, b)‖ at most the norm.
  - The last line also needs the best of all functions to be among those models."""

_LABELS = {
    "objective": "objective where the fit stopped",
    "l2": "l2 in use",
    "l2_threshold": "l2 that keeps R2's objective non-negative",
    "norm": "‖(w, b)‖",
    "score_bound": "bound on |score|",
    "rho": "rho, the normal rows' mean loss",
    "risk": "estimated risk",
    "bias_bound": "(21) bias of R1, for a fixed model",
    "deviation_bound": "(22, 23) |estimate - true risk|, for a fixed model",
    "estimation_bound": "Theorems 2, 3: true risk above the class's best",
    "misclassification_bound": "(42) misclassification above the best",
}


@dataclass(frozen=True)
class Report:
    """Print it to read it. `values` has the numbers by name."""

    heading: str
    values: dict[str, float]

    def __repr__(self) -> str:
        lines = [f"  {_LABELS[name]:52}{value:10.4g}" for name, value in self.values.items()]
        if self.values["misclassification_bound"] >= 1:
            lines.append("  At these sizes the last two bounds are too loose to say anything.")
        return "\n".join([self.heading, *lines, ASSUMPTIONS])


def report(fitted: "Fitted", data: Data, delta: float = 0.05) -> Report:
    """The thresholds and bounds of a shallow rAD fit, on the data that it was fitted to.

    Args:
        fitted: A shallow fit of R1 or R2.
        data: Its training data, without weights.
        delta: The bounds' chance of failing.

    Returns:
        A report to print, whose `values` has the numbers by name.

    >>> import rad_jax as rad
    >>> data = rad.Data.from_groups(anomaly=[[5.0]], unlabeled=[[0.0], [1.0], [-1.0], [4.0]])
    >>> report(rad.fit(rad.shallow(), data), data).values["misclassification_bound"]
    1.0
    """
    recipe, objective = fitted.recipe, fitted.recipe.objective
    form = objective and objective.linear_form
    if not (objective and form and form.has_theory) or recipe.solver.takes_steps:
        raise ValueError("The theory covers shallow fits with risk='unbiased' or 'nonnegative'.")
    if data.weights is not None:
        raise ValueError("The theory counts independent rows, and doesn't cover weighted ones.")
    data = data.checked().without_wild_rows(recipe.settings["wild_rows"])
    loss, intercept = recipe.settings["loss"].chosen, recipe.settings["intercept"]
    given = loss, float(fitted.details["a"]), recipe.settings["anomaly_prior"]
    features = np.asarray(fitted.transform(data.x), float)
    features = np.c_[features, np.full(len(features), intercept != "none")]
    theta = np.append(np.asarray(fitted.weights, float), fitted.intercept)
    groups = [features[np.asarray(mask)] for mask in data.groups]
    normal, anomaly, pool = groups

    values: dict[str, Number] = {"objective": fitted.objective, "l2": fitted.details["l2"]}
    if all(recipe.settings[name] is None for name in ("l2", "l1", "features")):
        del values["l2"]  # It is in other units than the threshold.
    if intercept == "free" or given[1] == 1:
        distance = nonnegativity.group_distance(loss, anomaly, pool) if len(pool) else 0.0
        values["l2_threshold"] = nonnegativity.free_intercept_l2_threshold(*given, distance)
    else:
        radius = np.linalg.norm(anomaly, axis=1).max()
        values["l2_threshold"] = nonnegativity.l2_threshold(*given, radius)

    norm, sizes = float(np.linalg.norm(theta)), [len(rows) for rows in groups]
    bound = norm * np.linalg.norm(np.concatenate(groups), axis=1).max()
    values |= {"norm": norm, "score_bound": bound}
    values["risk"] = objective.value(features @ theta, data.groups)
    options: Settings = {"delta": delta, "risk": objective.name}
    if form.is_clipped:
        # With no checked normals nothing supports a positive rho, and 0 is always safe.
        values["rho"] = options["rho"] = loss(-normal @ theta).mean() if len(normal) else 0.0
        values["bias_bound"] = concentration.bias_bound(*given, sizes, bound, values["rho"])
    complexities = [concentration.linear_rademacher_bound(x, norm) if len(x) else 0 for x in groups]
    values["deviation_bound"] = concentration.deviation_bound(*given, sizes, bound, **options)
    excess = concentration.estimation_bound(*given, sizes, bound, complexities, **options)
    values["estimation_bound"] = excess
    values["misclassification_bound"] = calibration.misclassification_bound(loss, excess)
    heading = (
        f"Shallow rAD: {objective.name} risk, {loss} loss, a = {given[1]:.3g}, prior = "
        f"{given[2]:.3g}, intercept {intercept}\n{sizes[0]} normals, {sizes[1]} anomalies and "
        f"{sizes[2]} unlabeled rows; bounds hold with probability {1 - delta:.3g}"
    )
    return Report(heading, {name: float(value) for name, value in values.items()})
