"""From equal weights and batches, our steps are PyTorch's."""

import jax
import numpy as np
import pytest

import rad_jax as rad
from tests.reference import as_data, three_groups

torch = pytest.importorskip("torch")
peers = pytest.importorskip("benchmarks.torch_peers")

STEPS, SIZES = 8, (12, 4, 24)


def copy_weights(params, model, last_image=None):
    layers = [layer for layer in model if isinstance(layer, torch.nn.Linear | torch.nn.Conv2d)]
    names = sorted(params, key=lambda name: (name.startswith("Dense"), name))
    for layer, name in zip(layers, [n for n in names if "kernel" in params[n]], strict=True):
        kernel = np.asarray(params[name]["kernel"])
        if name == "Dense_0" and last_image:  # We flatten with channels last.
            kernel = np.moveaxis(kernel.reshape(*last_image, -1), 2, 0).reshape(kernel.shape)
        layer.weight.data = torch.tensor(
            kernel.transpose(3, 2, 0, 1) if kernel.ndim == 4 else kernel.T
        )
        if layer.bias is not None:
            layer.bias.data.zero_()


def compare(module, model, data, risk, last_image=None):
    """Each batch is a whole epoch, so both sides see the same rows at every step."""
    variables = module.init(jax.random.key(0), data.x)
    copy_weights(variables["params"], model, last_image)
    settings = {"a": 0.7, "anomaly_prior": 0.6, "learning_rate": 0.01, "batch_size": sum(SIZES)}
    recipe = rad.paper_recipe(module, risk=risk, epochs=STEPS, start=variables, **settings)
    fitted = rad.fit(recipe, data)

    x, masks, _ = peers.tensors(rad.Split(data, data.x, None))
    optimizer = torch.optim.Adam(model.parameters(), 0.01, weight_decay=5e-4)
    schedule = torch.optim.lr_scheduler.MultiStepLR(optimizer, [STEPS // 4], 0.1)
    treat = {"unbiased": lambda b: b, "absolute": torch.abs}.get(risk, torch.relu)
    risks = []
    for _ in range(STEPS):
        optimizer.zero_grad()
        scores = model(x)[:, 0]
        target = peers.risk(scores, masks, 0.7, 0.6, treat)
        risks.append(target.item())
        shortfall = target - peers.risk(scores, masks, 0.7, 0.6, lambda b: b)
        (shortfall if risk == "corrective" and shortfall > 0 else target).backward()
        optimizer.step()
        schedule.step()

    np.testing.assert_allclose(fitted.history["risk"], risks, atol=2e-4)
    # PyTorch's running variance has Bessel's correction, so compare with the batch's statistics.
    ours = module.apply(
        {"params": fitted.params.params, **fitted.params.state}, data.x, True, mutable=True
    )[0]
    np.testing.assert_allclose(ours, model(x)[:, 0].detach(), atol=3e-3)
    return fitted


@pytest.mark.slow
@pytest.mark.parametrize("risk", ["unbiased", "nonnegative", "absolute", "corrective"])
def test_mlp(risk):
    module = rad.networks.MLP((32, 32), batch_norm=True, standardize=False)
    fitted = compare(module, peers.mlp(5, [32, 32], True), as_data(three_groups(sizes=SIZES)), risk)
    assert fitted.history["clipped"].any()


@pytest.mark.slow
def test_lenet():
    rng = np.random.default_rng(0)
    data = as_data(
        [rng.normal(size=(n, 12, 12, 1)) * (rng.random((n, 12, 1, 1)) < 0.4) for n in SIZES]
    )
    compare(rad.networks.LeNet(), peers.lenet([8, 4], [32], 12), data, "nonnegative", (3, 3, 4))
