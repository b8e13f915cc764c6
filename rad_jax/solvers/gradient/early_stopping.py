"""Check a run on its validation rows, remember its best model, and decide when it stops."""

import jax.numpy as jnp
import optax
from jax import Array

from rad_jax import metrics
from rad_jax.core.data import Data
from rad_jax.core.sampling import Purpose, stream
from rad_jax.core.step import Step
from rad_jax.solvers.gradient.batches import Prepared
from rad_jax.solvers.gradient.state import Best, DeepRecipe, State
from rad_jax.solvers.gradient.training import current_model


def validate(recipe: DeepRecipe, prepared: Prepared, state: State, done: Array) -> State:
    """Check the model after `done` steps, and remember it if it is the best so far.

    The measure is the AUROC of checked anomalies against all other validation rows, which ranks
    models as the true AUROC does. The risk breaks ties, which are common with few anomalies.
    """
    rows, best, patience = prepared.validation, state.best, recipe.solver.patience
    assert rows is not None and best is not None and patience is not None
    variables = current_model(recipe, prepared, state)
    scores, features, _ = recipe.model.evaluate(prepared.scaling, variables, rows.x)
    step = Step.on(
        rows,
        scores,
        lambda x, train=True: recipe.model.apply(prepared.scaling, variables, x),
        key=stream(prepared.key, Purpose.WHOLE_DATA),
        params=variables.params,
        sizes=prepared.sizes,
        features=features,
    )
    risk = recipe.objective.settled(prepared.sizes)[0].evaluate(step)[1]["risk"]
    auroc = _auroc(scores, rows)

    is_better = (auroc > best.auroc) | ((auroc == best.auroc) & (risk < best.risk))
    new = Best(variables, auroc, risk, done, jnp.int32(0), best.curve, best.stopped_at)
    new = optax.tree.where(is_better, new, best._replace(stale=best.stale + 1))
    stops = (new.stale >= patience) & (done < len(prepared.rates))
    new = new._replace(
        curve=best.curve.at[done - 1].set(auroc), stopped_at=jnp.where(stops, done, 0)
    )
    return state._replace(best=optax.tree.where(best.stopped_at > 0, best, new))


def _auroc(scores: Array, rows: Data) -> Array:
    """The AUROC of the checked anomalies, in which each row counts as its weight says."""
    is_anomaly = rows.groups.anomaly
    if rows.weights is None:
        return metrics.auroc(scores, is_anomaly, rows.groups.live)
    order, weights = scores.argsort(), rows.live_weights
    lighter = jnp.pad((weights * ~is_anomaly)[order].cumsum(), (1, 0))
    below, not_above = (lighter[scores[order].searchsorted(scores, s)] for s in ("left", "right"))
    auroc = jnp.average((below + not_above) / (2 * lighter[-1]), weights=weights * is_anomaly)
    return jnp.where(jnp.isnan(scores).any(), jnp.nan, auroc)
