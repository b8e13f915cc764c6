"""Time a user's objective in a sweep of 32 runs, beside a built-in risk and a PyTorch loop."""

import itertools
import statistics
from collections.abc import Callable
from functools import partial

import jax
import numpy as np
import torch
from jax import Array
from torch import Tensor
from torch.nn import functional

import rad_jax as rad
from benchmarks import harness, torch_peers

STEPS, BATCH, SEEDS = 400, 128, 8
GRID = {"strength": [0.1, 1.0], "margin": [0.3, 0.5]}
RECIPE = rad.deep(
    rad.networks.MLP((64, 64), standardize=False),
    steps=STEPS,
    batch_size=BATCH,
    learning_rate=1e-3,
    schedule="constant",
    weight_decay=5e-4,
    average=False,
)


def separated(
    step: rad.Step, *, strength: float = 0.5, margin: float = 0.5
) -> tuple[Array, dict[str, Array]]:
    """R1, and a cost for pool rows that score near zero. It runs the network once, as R1 does."""
    doubt = step.mean(jax.nn.relu(margin - abs(step.scores)), step.groups.unlabeled)
    return rad.nonnegative_risk(step.scores, step.groups) + strength * doubt, {"doubt": doubt}


def mixed(
    step: rad.Step, *, strength: float = 0.5, margin: float = 0.5
) -> tuple[Array, dict[str, Array]]:
    """R1 with mixup, which runs the network twice."""
    blend = step.score(margin * step.x + (1 - margin) * step.x[::-1])
    gap = ((blend - margin * step.scores - (1 - margin) * step.scores[::-1]) ** 2).mean()
    return rad.nonnegative_risk(step.scores, step.groups) + strength * gap, {"gap": gap}


def separated_in_torch(
    model: torch.nn.Module, x: Tensor, masks: Tensor, strength: float, margin: float
) -> Tensor:
    scores = model(x)[:, 0]
    doubt = masks[2] @ functional.relu(margin - scores.abs()) / masks[2].sum().clamp(min=1)
    return torch_peers.risk(scores, masks) + strength * doubt


def mixed_in_torch(
    model: torch.nn.Module, x: Tensor, masks: Tensor, strength: float, margin: float
) -> Tensor:
    scores, blend = model(torch.cat([x, margin * x + (1 - margin) * x.flip(0)])).view(2, -1)
    gap = functional.mse_loss(blend, margin * scores + (1 - margin) * scores.flip(0))
    return torch_peers.risk(scores, masks) + strength * gap


def loop(task: rad.interfaces.Task, objective: Callable[..., Tensor], seeds: int = SEEDS) -> float:
    found = []
    for split in (task(jax.random.key(seed)) for seed in range(seeds)):
        x, masks, x_test = torch_peers.tensors(split)
        for numbers in itertools.product(*GRID.values()):
            model = torch_peers.mlp(x.shape[1], [64, 64], batch_norm=False)
            optimizer = torch_peers.adam(model)
            for rows in torch_peers.shuffled(len(x), BATCH, STEPS):
                optimizer.zero_grad()
                objective(model, x[rows], masks[:, rows], *numbers).backward()
                optimizer.step()
            found.append(rad.metrics.auroc(torch_peers.score(model, x_test), split.is_anomaly))
    return float(np.mean(found))


def sweep(task: rad.interfaces.Task, recipe: rad.Recipe, grid: dict[str, list[float]]) -> float:
    return rad.sweep(recipe, task, grid, SEEDS, progress=False).columns["auroc"].mean()


def main() -> None:
    task = rad.protocols.tabular(*rad.datasets.adbench("satellite"))

    def seconds_with(threads: int) -> float:
        torch.set_num_threads(threads)
        return min(harness.timed(loop, task, mixed_in_torch, 1)[0] for _ in range(2))

    torch.set_num_threads(min(harness.thread_counts(), key=seconds_with))
    sides = {
        "built-in R1": partial(sweep, task, RECIPE, {"a": [0.1, 0.2], "anomaly_prior": [0.2, 0.3]}),
        "own, one pass": partial(sweep, task, RECIPE.replace(risk=rad.objective(separated)), GRID),
        "own, mixup": partial(sweep, task, RECIPE.replace(risk=rad.objective(mixed)), GRID),
        "PyTorch, one pass": partial(loop, task, separated_in_torch),
        "PyTorch, mixup": partial(loop, task, mixed_in_torch),
    }
    turns = [{name: harness.timed(side) for name, side in sides.items()} for _ in range(4)]
    print(f"{'32 runs':20}{'first s':>9}{'warm s':>9}{'AUROC':>8}")
    for name, (first, auroc) in turns[0].items():
        warm = statistics.median(turn[name][0] for turn in turns[1:])
        print(f"{name:20}{first:9.2f}{warm:9.2f}{auroc:8.3f}")


if __name__ == "__main__":
    main()
