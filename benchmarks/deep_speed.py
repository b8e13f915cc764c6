"""Time deep rAD on a CPU beside a tight PyTorch loop.

PyTorch gets its best thread count and memory layout. Sides take turns, and medians are reported.
"""

import argparse
import itertools
import statistics
from collections.abc import Callable
from functools import partial

import flax.linen as nn
import jax
import numpy as np
import torch

import rad_jax as rad
from benchmarks import harness, paper, torch_peers

KEY = jax.random.key(0)
PAPER_STEPS = 200 * 6000 // 500


def best_setting(peer: Callable[[bool], object]) -> bool:
    """Set PyTorch's threads, and return whether channels should come last."""

    def seconds(option: tuple[int, bool]) -> float:
        torch.set_num_threads(option[0])
        return min(harness.timed(peer, option[1])[0] for _ in range(3))

    threads, layout = min(itertools.product(harness.thread_counts(), (False, True)), key=seconds)
    torch.set_num_threads(threads)
    return layout


def race(
    name: str, peer: Callable[[], object], ours: Callable[[], object], unit: float
) -> list[object]:
    """Print both sides' warm times, in milliseconds a `unit`, and our first call's seconds."""
    first = harness.timed(ours)[0]
    turns = [[harness.timed(side) for side in (peer, ours)] for _ in range(5)]
    slow, fast = (
        statistics.median(turn[side][0] for turn in turns) * 1e3 / unit for side in (0, 1)
    )
    print(f"{name:44}{slow:9.1f}{fast:9.1f}{slow / fast:7.1f}×{first:9.1f}", flush=True)
    return [value for _, value in turns[0]]


def trained(network: str, split: rad.Split, steps: int, channels_last: bool) -> torch.nn.Module:
    x, masks, _ = torch_peers.tensors(split, channels_last=channels_last)
    model = torch_peers.paper_network(network, channels_last)
    return torch_peers.train(
        model, x, masks, torch_peers.shuffled(len(x), 500, steps), [1e-4] * steps
    )


def small_runs() -> None:
    task, steps = rad.protocols.tabular(*rad.datasets.adbench("satellite")), 400
    recipe = rad.paper_recipe(rad.networks.MLP((64, 64), standardize=False), steps=steps)
    recipe = recipe.replace(batch_size=128, learning_rate=1e-3, schedule="constant")

    def loop(seeds: int) -> float:
        found = []
        for split in (task(jax.random.key(seed)) for seed in range(seeds)):
            x, masks, x_test = torch_peers.tensors(split)
            model = torch_peers.mlp(x.shape[1], [64, 64], batch_norm=False)
            torch_peers.train(
                model, x, masks, torch_peers.shuffled(len(x), 128, steps), [1e-3] * steps
            )
            found.append(rad.metrics.auroc(torch_peers.score(model, x_test), split.is_anomaly))
        return float(np.mean(found))

    def sweep() -> float:
        return rad.sweep(recipe, task, seeds=32, progress=False).columns["auroc"].mean()

    best_setting(lambda _: loop(1))
    theirs, ours = race("32 runs of a 2×64 MLP (ms a run)", partial(loop, 32), sweep, 32)
    print(f"  AUROC {theirs:.3f} against {ours:.3f}")


class OwnLeNet(nn.Module):
    """MNIST's LeNet from stock layers, as a user would write it."""

    @nn.compact
    def __call__(self, x: jax.Array, train: bool) -> jax.Array:
        norm = partial(nn.BatchNorm, not train, use_bias=False, use_scale=False)
        for channels in (8, 4):
            x = nn.leaky_relu(norm()(nn.Conv(channels, (5, 5), use_bias=False)(x)))
            x = nn.max_pool(x, (2, 2), (2, 2))
        x = nn.leaky_relu(norm()(nn.Dense(32, use_bias=False)(x.reshape(len(x), -1))))
        return nn.Dense(1, use_bias=False)(x)


def steps() -> None:
    split, count = rad.protocols.images(*rad.datasets.mnist())(KEY), 60
    cases: list[tuple[str, str | nn.Module]] = [(name, name) for name in torch_peers.PAPER]
    for network, model in [*cases, ("mnist_lenet", OwnLeNet())]:
        layout = best_setting(partial(trained, network, split, 4))
        recipe = rad.paper_recipe(model, steps=count, batch_size=500)
        ours = partial(rad.fit, recipe, split.train, progress=False)
        name = network if model == network else f"{network} from stock layers"
        race(f"{name} (ms a step)", partial(trained, network, split, count, layout), ours, count)


def time_to_auroc(dataset: str) -> None:
    """Whole recipes; and both sides cut short, by the test labels, once they reach the figure."""
    loader, network = paper.IMAGE_SETS[dataset]
    task = rad.protocols.images(*getattr(rad.datasets, loader)())
    target = paper.table_7(dataset, 0.05, "logistic")
    splits = [task(jax.random.key(seed)) for seed in range(10)]
    layout = best_setting(partial(trained, network, splits[0], 4))

    def ours(steps: int | None) -> tuple[float, float]:
        def run() -> float:
            return (
                rad.sweep(rad.deep(steps=steps), task, seeds=10, progress=False)
                .columns["auroc"]
                .mean()
            )

        run()
        seconds, auroc = harness.timed(run)
        return seconds / 10, auroc

    models = [torch_peers.paper_network(network, layout) for _ in splits]
    optimizers = [torch_peers.adam(model) for model in models]
    seconds, done, reached = 0.0, 0, 0.0
    while reached < target and done < PAPER_STEPS // 4:
        more, found = max(25, done // 3), []
        for model, optimizer, split in zip(models, optimizers, splits, strict=True):
            x, masks, x_test = torch_peers.tensors(split, channels_last=layout)
            batches = torch_peers.shuffled(len(x), 500, more)
            seconds += (
                harness.timed(
                    torch_peers.train, model, x, masks, batches, [1e-4] * more, optimizer
                )[0]
                / 10
            )
            scoring, scores = harness.timed(torch_peers.score, model, x_test)
            found.append(rad.metrics.auroc(scores, split.is_anomaly))
        done, reached = done + more, float(np.mean(found))

    whole, (fast, auroc) = seconds * PAPER_STEPS / done + scoring, ours(None)
    print(f"{dataset}, published AUROC {target}; seconds a run, over ten normal classes")
    print(f"  whole: {whole:.1f} s against {fast:.2f} s ({auroc:.3f}), {whole / fast:.0f}×")
    for count in (5, 10, 25, 50, 100, 200):
        fast, auroc = ours(count)
        if auroc >= target:
            break
    theirs = f"{seconds + scoring:.1f} s ({done} steps, {reached:.3f})"
    ratio = (seconds + scoring) / fast
    print(f"  cut short: {theirs} against {fast:.2f} s ({count} steps, {auroc:.3f}), {ratio:.0f}×")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["runs", "steps", "MNIST", "Fashion-MNIST"])
    print(f"{'':44}{'PyTorch':>9}{'ours':>9}{'ratio':>8}{'first s':>9}")
    for part in parser.parse_args().parts:
        {"runs": small_runs, "steps": steps}.get(part, partial(time_to_auroc, part))()


if __name__ == "__main__":
    main()
