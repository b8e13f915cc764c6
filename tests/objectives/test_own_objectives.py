"""A user's function of a step, in deep fits and in sweeps."""

from functools import partial

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import rad_jax as rad
from tests.reference import as_data, table, three_groups

DATA, TASK = as_data(three_groups()), rad.protocols.tabular(*table())
NETWORK = rad.networks.MLP((6,))
CALLS = []


def mixed(step, *, strength=0.5, share=0.3):
    CALLS.append(None)
    partner = jax.random.permutation(step.key, len(step.x))
    blend = step.score(share * step.x + (1 - share) * step.x[partner])
    gap = step.mean((blend - share * step.scores - (1 - share) * step.scores[partner]) ** 2)
    return rad.nonnegative_risk(step.scores, step.groups) + strength * gap, {"gap": gap}


def terms_of(function, data=DATA, model=NETWORK, **settings):
    """The history of a fit whose objective only looks at its steps."""

    def looking(step):
        return rad.nonnegative_risk(step.scores, step.groups), function(step)

    recipe = rad.deep(model, risk=rad.objective(looking), **{"steps": 5} | settings)
    return rad.fit(recipe, data).history


def test_its_numbers_are_grid_keys_and_new_values_need_no_new_program(traces):
    recipe = rad.deep(NETWORK, risk=rad.objective(mixed), steps=8)
    CALLS.clear()
    grid = {"strength": [0, 0.1, 1, 10], "share": [0.1, 0.5]}
    result = rad.sweep(recipe, TASK, grid, seeds=4, keep="history")
    assert len(CALLS) == 2  # Once to know it by what it does, and once for all 32 runs.
    assert result.to_pandas().objective.nunique() == 28  # At a strength of 0, the share is idle.
    built_in = rad.fit(rad.deep(NETWORK, steps=8), TASK(key := jax.random.key(1)).train, key)
    history = result.history(seed=1, strength=0, share=0.5)
    chex.assert_trees_all_close(history["risk"], built_in.history["risk"], atol=1e-5)
    assert rad.plots.risk_terms(history).get_legend_handles_labels()[1] == ["risk", "gap"]
    CALLS.clear()
    rad.sweep(recipe, TASK, {"strength": [7.0]}, seeds=1)
    assert len(CALLS) == 1


def test_what_a_step_holds():
    data = DATA.with_rows(
        weights=1 + np.arange(len(DATA.x)) % 3, x0=DATA.x[:, 0], w=1 + np.arange(len(DATA.x)) % 3
    )

    def look(step):
        return {
            "misaligned": abs(step.extras["x0"] - step.x[:, 0]).max(),
            "misweighed": abs(step.extras["w"] - step.weights).max(),
            "rescored": abs(step.score(step.x) - step.scores).max(),
            "progress": step.progress,
            "anomalies": step.sizes.anomaly,
            "random": jax.random.uniform(step.key),
            "last_layer": abs(
                step.features @ step.params["Dense_1"]["kernel"][:, 0]
                + step.params["Dense_1"]["bias"]
                - step.scores
            ).max(),
        }

    found = terms_of(look, data)
    for name in ("misaligned", "misweighed", "rescored", "last_layer"):
        np.testing.assert_allclose(found[name], 0, atol=1e-5)
    np.testing.assert_allclose(found["progress"], [0, 0.25, 0.5, 0.75, 1])
    np.testing.assert_allclose(found["anomalies"], data.weights[DATA.groups.anomaly].sum())
    assert len(set(found["random"].tolist())) == 5


@pytest.mark.slow
def test_further_passes_draw_new_dropout_and_leave_batch_statistics_alone():
    def look(step):
        def gap(**mode):
            return abs(step.score(100 + step.x, **mode) - step.score(100 + step.x, **mode)).max()

        return {"training": gap(), "scoring": gap(train=False)}

    network = rad.networks.MLP((6,), batch_norm=True, dropout=0.5)
    found = terms_of(look, model=network)
    assert (found["training"] > 0).all() and (found["scoring"] == 0).all()
    risk = rad.objective(lambda step: (rad.nonnegative_risk(step.scores, step.groups), look(step)))
    fits = [
        rad.fit(rad.deep(network, risk=r, steps=5, average=False), DATA)
        for r in (risk, "nonnegative")
    ]
    chex.assert_trees_all_close(fits[0].params.state, fits[1].params.state, atol=1e-3)


@pytest.mark.slow
def test_a_penalty_on_a_models_second_output_shrinks_it():
    class Both(nn.Module):
        @nn.compact
        def __call__(self, x):
            hidden = nn.Dense(4)(x)
            return nn.Dense(1)(hidden), hidden

    def small(step, *, strength):
        size = (step.features**2).mean()
        return rad.unbiased_risk(step.scores, step.groups) + strength * size, {"size": size}

    recipe = rad.deep(Both(), risk=rad.objective(small), steps=200, learning_rate=0.03)
    free, held = (rad.fit(recipe.replace(strength=s), DATA).history["size"][-1] for s in (0, 5))
    assert held < free / 20
    with pytest.raises(ValueError, match="needs a value for strength"):
        rad.fit(recipe, DATA)


def test_settings_follow_the_risk():
    def own(step, *, loss="square", anomaly_prior=0.1, kind="plain", k=3): ...

    risk = rad.objective(own, static="k")
    for make in (rad.shallow, rad.deep):
        found = make().replace(risk=risk).settings
        assert (found["loss"].chosen.name, found["anomaly_prior"], found["k"]) == ("square", 0.1, 3)
        assert make(anomaly_prior=0.2).replace(risk=risk).settings["anomaly_prior"] == 0.2
        assert make(risk=risk, kind="other").replace(risk="upu").settings["anomaly_prior"] == 0.2
        assert make(risk=rad.objective(partial(own, kind="odd"))).settings["kind"] == "odd"
    assert rad.stack([rad.deep(risk=risk, anomaly_prior=p) for p in (None, 0.3)]).settings[
        "anomaly_prior"
    ].tolist() == [0.1, 0.3]
    assert jax.tree.structure(rad.deep()) == jax.tree.structure(rad.deep(anomaly_prior=0.3))


@rad.objective
def errors(step):
    return step.mean((step.scores > 0) != step.groups.anomaly)


def top(step, *, k=3):
    return jax.lax.top_k(step.scores, k)[0].mean() ** 2


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: rad.deep(risk=mixed), r"rad.objective\(mixed\)"),
        (lambda: rad.deep(risk=rad.objective(mixed), strenght=1), "Unknown setting.*strength"),
        (lambda: rad.deep(risk=rad.objective(mixed), a=0.3), "doesn't use a"),
        (lambda: rad.deep(risk=rad.objective(mixed), strength=np.nan), "strength must be a number"),
        (lambda: rad.deep(risk=rad.objective(lambda step, steps=1: 0)), "already a setting"),
        (
            lambda: rad.deep(risk=rad.objective(mixed, ranges={"share": "(0, 1)"}), share=1),
            r"\(0, 1\)",
        ),
        (lambda: rad.objective(mixed, static="typo"), "Unknown setting 'typo'"),
        (lambda: rad.objective(lambda: 0), r"function of \(step\)"),
        (lambda: terms_of(lambda step: {"each": step.scores}), "its term 'each'"),
        (lambda: terms_of(lambda step: {"x": step.extras["age"]}), r"with_rows\(age="),
        (lambda: rad.fit(rad.deep(NETWORK, risk=rad.objective(top)), DATA), "static="),
        (
            lambda: rad.deep(risk="vpu").objective.value(np.zeros(len(DATA.x)), DATA.groups),
            "runs the model",
        ),
        (lambda: rad.shallow(risk="vpu"), "needs rad.deep"),
        (lambda: terms_of(lambda step: {"noise": np.random.rand()}), "numpy.random"),  # noqa: NPY002
        (
            lambda: terms_of(lambda s: {"n": s.mean(np.random.default_rng().random(128))}),
            "numpy.random",
        ),
        (lambda: terms_of(lambda step: {"x": step.mean(step.x)}), "one value a row"),
        (lambda: rad.fit(rad.deep(NETWORK, risk=errors), DATA), "has no gradient"),
        (lambda: rad.fit(rad.shallow(risk=errors), DATA), "has no gradient"),
    ],
)
def test_slips_are_named(attempt, message):
    with pytest.raises((ValueError, TypeError, KeyError), match=message):
        attempt()


@pytest.mark.slow
def test_a_static_number_may_decide_a_shape():
    recipe = rad.deep(NETWORK, risk=rad.objective(top, static="k"), steps=2)
    assert rad.sweep(recipe, TASK, {"k": [1, 9]}, seeds=1).to_pandas().objective.nunique() == 2


@pytest.mark.slow
def test_batched_runs_and_early_stopping(arrangement):
    recipe = rad.deep(NETWORK, risk=rad.objective(mixed), steps=12, patience=9, check_every=4)
    result = rad.sweep(recipe, TASK, {"strength": [0.1, 3]}, seeds=2)
    alone = result.model(seed=1, strength=3).objective
    assert result.columns["objective"][1, 1] == pytest.approx(float(alone), abs=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("make", [partial(rad.deep, NETWORK, steps=4), partial(rad.shallow, l2=1)])
def test_a_change_inside_it_gives_new_runs_and_no_change_gives_none(make, tmp_path):
    knob = {"scale": 1.0}
    inner = jax.jit(lambda scores: knob["scale"] * scores)

    def scaled(step, *, a=0.5):
        return rad.unbiased_risk(inner(step.scores), step.groups, a=a)

    def run():
        result = rad.sweep(make(risk=rad.objective(scaled)), TASK, seeds=1, directory=tmp_path)
        return result.columns["objective"].item(), len(list(tmp_path.glob("chunks/*")))

    first, again = run(), run()
    knob["scale"] = 3.0
    assert first == again and run()[0] != first[0]


@pytest.mark.slow
def test_a_saved_fit_scores_without_its_objective_unless_that_has_a_head(tmp_path):
    fitted = rad.fit(rad.deep(NETWORK, risk=rad.objective(mixed), strength=2, steps=3), DATA)
    rad.save(fitted, path := tmp_path / "model")
    loaded = rad.load(path)
    chex.assert_trees_all_equal(rad.score(loaded, DATA.x), rad.score(fitted, DATA.x))
    assert loaded.recipe.settings["strength"] == 2
    with pytest.raises(ValueError, match="your own risk, mixed"):
        rad.fit(loaded.recipe, DATA)
    assert (
        rad.fit(rad.load(path, risk=rad.objective(mixed)).recipe, DATA).objective
        == fitted.objective
    )

    head = rad.Head(lambda out, w: {"top": out.max(0)}, lambda s, out: abs(out - s["top"]).sum(1))
    risk = rad.objective(mixed, head=head)
    rad.save(fitted := rad.fit(rad.deep(risk=risk, steps=3), DATA), path)
    with pytest.raises(ValueError, match="your own risk"):
        rad.load(path)
    chex.assert_trees_all_equal(
        rad.score(rad.load(path, risk=risk), DATA.x), rad.score(fitted, DATA.x)
    )
    with pytest.raises(ValueError, match="its scores differ"):
        rad.load(
            path,
            risk=rad.objective(mixed, head=rad.Head(head.init, lambda s, out: jnp.sum(out, 1))),
        )


@pytest.mark.slow
def test_rads_risks_see_the_weights_even_in_a_jitted_objective():
    @jax.jit
    def own(step, *, a=0.1):
        zero = jax.vmap(lambda row: 0 * row["n"])(step.extras).sum()
        return rad.nonnegative_risk(step.scores, step.groups, a=a) + zero

    data = DATA.with_rows(weights=1 + np.arange(len(DATA.x)) % 3, n=np.ones(len(DATA.x)))
    fits = [
        rad.fit(rad.deep(NETWORK, risk=r, steps=5), data)
        for r in (rad.objective(own), "nonnegative")
    ]
    chex.assert_trees_all_close(*(fitted.history["risk"] for fitted in fits), atol=1e-5)


def test_declarations_outlast_a_new_name_and_a_stack_outlasts_a_new_risk():
    renamed = rad.objective(rad.objective(top, static="k", deep_only=True), name="best")
    assert (renamed.name, renamed.static, renamed.deep_only) == ("best", ("k",), True)
    stack = rad.stack([rad.shallow(loss, a=a) for loss, a in (("square", 0.1), ("hinge", 0.2))])
    expected = rad.stack(
        [
            rad.shallow(loss, risk="nonnegative", a=a)
            for loss, a in (("square", 0.1), ("hinge", 0.2))
        ]
    )
    chex.assert_trees_all_equal(stack.replace(risk="nonnegative"), expected)
    with pytest.raises(ValueError, match="doesn't use a"):
        stack.replace(risk="upu")
