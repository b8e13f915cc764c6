import jax
import optax
import pytest

import rad_jax as rad
from rad_jax.runtime.batching import Batch
from rad_jax.solvers.gradient.descent import Gradient
from tests.reference import pictures, table

TASK = rad.protocols.tabular(*table(), labeled_fraction=0.2)
RECIPE = rad.deep(rad.networks.MLP((8,), batch_norm=True), steps=30)


@pytest.fixture(params=[Batch(1, 1), Batch(2, 3)], ids=["in turn", "under vmap"])
def batch(request, monkeypatch):
    monkeypatch.setattr(Gradient, "batch", lambda *_: request.param)


def grid(scale):
    numbers = {"a": 0.3, "anomaly_prior": 0.2, "learning_rate": 0.01, "weight_decay": 0.01}
    return {"loss": ["logistic", "square"]} | {k: [v * scale, 2 * v] for k, v in numbers.items()}


def assert_equals_lone_fit(row, recipe, task):
    key = jax.random.key(row.seed)
    train, x_test, truth = task(key)
    fitted = rad.fit(recipe, train, key)
    assert row.steps == fitted.steps
    assert row.objective == pytest.approx(float(fitted.objective), abs=1e-3)
    assert row.auroc == pytest.approx(
        float(rad.metrics.auroc(rad.score(fitted, x_test), truth)), abs=2e-3
    )


@pytest.mark.slow
def test_one_program_serves_every_number_and_loss(batch, traces):
    rows = rad.sweep(RECIPE, TASK, grid(1), seeds=2).to_pandas()
    assert rows.objective.nunique() == len(rows) == 64
    traces.clear()
    rad.sweep(RECIPE, TASK, grid(0.5), seeds=[5, 6])
    assert not traces
    row = rows.iloc[45]
    assert_equals_lone_fit(row, RECIPE.replace(**row[list(grid(1))]), TASK)


@pytest.mark.slow
def test_a_diverging_run_marks_only_its_own_row(batch):
    recipe = RECIPE.replace(optimizer=optax.sgd, patience=2)
    rows = rad.sweep(recipe, TASK, {"learning_rate": [0.1, 1e30]}, seeds=2).to_pandas()
    assert (rows.status == "diverged").tolist() == rows.auroc.isna().tolist() == [0, 0, 1, 1]
    assert_equals_lone_fit(rows.iloc[1], recipe.replace(learning_rate=0.1), TASK)


@pytest.mark.slow
def test_images_with_the_default_recipe(arrangement):
    task = rad.protocols.images(
        *pictures(), *pictures(1), anomaly_fraction=0.2, labeled_fraction=0.3
    )
    recipe = rad.deep(steps=25, batch_size=(8, 8, 8))
    rows = rad.sweep(recipe, task, seeds=2).to_pandas()
    assert rows.auroc.min() > 0.9
    assert_equals_lone_fit(rows.iloc[1], recipe, task)


@pytest.mark.slow
def test_structures_in_a_grid_get_readable_cells():
    points = [{"model": rad.networks.MLP((4,))}, {"optimizer": optax.sgd(0.1)}]
    summary = rad.sweep(rad.deep(steps=2), TASK, points, seeds=1).summary()
    assert summary.model.tolist() == ["MLP(widths=(4,))", "default"]
    assert summary.optimizer.tolist() == ["adam", "optimizer 1"]


def test_lone_tuples_and_nameless_losses_in_a_grid():
    own = [lambda z: jax.nn.relu(1 - z), lambda z: (1 - z) ** 2]
    points = {"optimizer": optax.sgd(0.1), "batch_size": [(4, 4, 8)], "loss": own}
    summary = rad.sweep(rad.deep(steps=2), TASK, points, seeds=1).summary()
    assert (summary.loss.tolist(), set(summary.batch_size)) == (["loss 1", "loss 2"], {"(4, 4, 8)"})
