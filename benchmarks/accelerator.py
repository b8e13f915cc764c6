"""On a GPU: 64 LeNet runs, and Tables 5 and 6, beside a PyTorch loop and torch.func.vmap.

Every side draws the same splits inside the timed region and ends with test AUROCs. A loop is timed
on some of the runs and scaled up, as it is far too slow to matter.
"""

import argparse
import copy
import math
import os
import statistics
from collections.abc import Callable
from pathlib import Path
from typing import Any

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # PyTorch shares the card.

import jax
import numpy as np
import torch
from torch import Tensor, func

import rad_jax as rad
from benchmarks import harness, paper, torch_peers

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
LINEAR_STEPS = 200
LOSSES: dict[str, tuple[Callable[[Tensor], Tensor], float]] = {
    "square": (lambda z: (1 - z) ** 2 / 2, 1),
    "hinge": (lambda z: torch.relu(1 - z), 1),
    "modified_huber": (lambda z: torch.where(z < -1, -4 * z, torch.relu(1 - z) ** 2), 2),
}
"""Each loss, and its steepness at 0, which scales the default penalty."""


def splits_of(task: rad.interfaces.Task, seeds: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Training rows, masks, test rows and truth, stacked by seed, with no trip through the host."""
    splits = [task(jax.random.key(seed)) for seed in range(seeds)]
    return (
        torch.stack([torch.from_dlpack(split.train.x) for split in splits]),
        torch.tensor(np.array([split.train.groups for split in splits]), device=DEVICE).float(),
        torch.stack([torch.from_dlpack(split.x_test) for split in splits]),
        torch.tensor(np.array([split.is_anomaly for split in splits]), device=DEVICE),
    )


def mean_auroc(scores: Tensor, truth: Tensor) -> float:
    ranks, count = scores.argsort(-1).argsort(-1).double(), truth.sum(-1)
    above = (ranks * truth).sum(-1) - count * (count - 1) / 2
    return float((above / count / (truth.shape[-1] - count)).nanmean())


def lenets_in_a_loop(task: rad.interfaces.Task, seeds: int, steps: int) -> float:
    found = []
    for x, masks, x_test, truth in zip(*splits_of(task, seeds), strict=True):
        model = torch_peers.PAPER["mnist_lenet"]().to(DEVICE)
        batches = torch_peers.shuffled(int(masks.sum()), 500, steps, DEVICE)
        torch_peers.train(model, x.movedim(-1, 1), masks, batches, [1e-3] * steps)
        found.append(
            rad.metrics.auroc(torch_peers.score(model, x_test.movedim(-1, 1)), truth.cpu())
        )
    return float(np.mean(found))


def lenets_under_vmap(task: rad.interfaces.Task, seeds: int, steps: int) -> float:
    x, masks, x_test, truth = splits_of(task, seeds)
    models = [torch_peers.PAPER["mnist_lenet"]().to(DEVICE) for _ in range(seeds)]
    params, buffers = func.stack_module_state(models)
    shape = copy.deepcopy(models[0]).to("meta")
    forward = func.vmap(lambda p, b, x: func.functional_call(shape, (p, b), x.movedim(-1, 1))[:, 0])
    optimizer = torch.optim.Adam(params.values(), 1e-3, weight_decay=5e-4, fused=True)
    orders = [torch_peers.shuffled(int(size), 500, steps, DEVICE) for size in masks.sum((1, 2))]
    batches = torch.stack([torch.stack(list(order)) for order in orders], 1)
    run = torch.arange(seeds, device=DEVICE)[:, None]
    for rows in batches:
        optimizer.zero_grad()
        scores = forward(params, buffers, x[run, rows])
        func.vmap(torch_peers.risk)(scores, masks[run, :, rows].mT).sum().backward()
        optimizer.step()
    shape.eval()
    with torch.no_grad():
        scores = torch.cat([forward(params, buffers, part) for part in x_test.split(500, 1)], 1)
    return mean_auroc(scores, truth)


def linear_in_torch(task: rad.interfaces.Task, grid: list[dict[str, Any]], seeds: int) -> float:
    """Full-batch Adam on every seed and setting at once."""
    x, masks, x_test, truth = splits_of(task, seeds)
    shares = masks / masks.sum(2, keepdim=True)
    names = list(dict.fromkeys(setting["loss"] for setting in grid))
    numbers = [[[s["a"], s["anomaly_prior"]] for s in grid if s["loss"] == name] for name in names]
    settings = torch.tensor(numbers, device=DEVICE)
    thetas = torch.zeros(len(names), seeds, settings.shape[1], x.shape[2] + 1, device=DEVICE)
    thetas.requires_grad_()

    def objective(theta: Tensor, setting: Tensor, x: Tensor, shares: Tensor, name: str) -> Tensor:
        (loss, steepness), (a, prior), w = LOSSES[name], setting, theta[:-1]
        scores = x @ w + theta[-1]
        normal, as_normal, unlabeled = shares @ loss(-scores)
        risk = (1 - a) * (1 - prior) * normal + prior * shares[1] @ loss(scores)
        return risk + a * (unlabeled - prior * as_normal) + 0.04 * len(w) * steepness * w @ w

    batched = func.vmap(func.vmap(objective, (0, 0, None, None)), (0, None, 0, 0))
    optimizer = torch.optim.Adam([thetas], 0.1, fused=True)
    for step in range(LINEAR_STEPS):
        optimizer.param_groups[0]["lr"] = 0.05 * (1 + math.cos(math.pi * step / LINEAR_STEPS))
        optimizer.zero_grad()
        values = [
            batched(t, s, x, shares, name=n)
            for t, s, n in zip(thetas, settings, names, strict=True)
        ]
        torch.stack(values).sum().backward()
        optimizer.step()
    return mean_auroc(thetas.detach()[..., :-1] @ x_test.mT, truth[:, None])


def ours(
    recipe: rad.Recipe, task: rad.interfaces.Task, grid: list[dict[str, Any]] | None, seeds: int
) -> float:
    return float(np.nanmean(rad.sweep(recipe, task, grid, seeds, progress=False).columns["auroc"]))


def race(name: str, scale: float, loop: Callable, vmap: Callable, sweep: Callable) -> float:
    """Print a row of first and warm times, and return the warm ratio to the better peer."""
    first, warm, auroc = [], [], []
    for contender in (loop, vmap, sweep):
        first.append(harness.timed(contender)[0])
        seconds, found = min(harness.timed(contender) for _ in range(2))
        warm.append(seconds)
        auroc.append(found)
    ratio = min(warm[0] * scale, warm[1]) / warm[2]
    times = f"{warm[0] * scale:9.1f}{warm[1]:8.2f}{warm[2]:8.3f}{ratio:7.1f}×{first[2]:9.1f}"
    print(f"{name:12}{times}{auroc[1]:12.3f}{auroc[2]:7.3f}", flush=True)
    return ratio


def tables(name: str, seeds: int) -> float:
    x, y = rad.datasets.adbench(name)
    task, grid = rad.protocols.tabular(x, y), paper.grid(y.mean())
    return race(
        name,
        seeds * len(grid),
        lambda: linear_in_torch(task, grid[:1], 1),
        lambda: linear_in_torch(task, grid, seeds),
        lambda: ours(rad.shallow(), task, grid, seeds),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder laid out as RAD_JAX_DATA is")
    parser.add_argument("--sets", nargs="*", default=paper.TEN)
    parser.add_argument("--runs", type=int, default=64, help="LeNet runs")
    parser.add_argument("--steps", type=int, default=300, help="of 500 images, in each LeNet run")
    parser.add_argument("--seeds", type=int, default=30, help="for Tables 5 and 6")
    args = parser.parse_args()
    os.environ["RAD_JAX_DATA"] = str(args.data)
    torch.backends.cudnn.benchmark = True
    print(f"{jax.devices()[0].device_kind}; JAX {jax.__version__}; PyTorch {torch.__version__}")
    print("               loop s  vmap s  ours s   ratio  first s  vmap AUROC   ours")

    task = rad.protocols.images(*rad.datasets.mnist())
    recipe = rad.paper_recipe(
        "mnist_lenet", steps=args.steps, learning_rate=1e-3, schedule="constant", batch_size=500
    )
    race(
        f"{args.runs} LeNets",
        args.runs / 2,
        lambda: lenets_in_a_loop(task, 2, args.steps),
        lambda: lenets_under_vmap(task, args.runs, args.steps),
        lambda: ours(recipe, task, None, args.runs),
    )
    if ratios := [tables(name, args.seeds) for name in args.sets]:
        print(f"Tables 5 and 6, geometric mean: {statistics.geometric_mean(ratios):.1f}×")


if __name__ == "__main__":
    main()
