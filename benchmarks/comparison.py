"""Every method on the same splits of 24 ADBench sets, under both protocols.

It prints mean metrics, mean ranks, and differences from shallow rAD that are paired by set. Each
run goes in results/comparison.csv.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import wilcoxon
from sklearn.ensemble import ExtraTreesClassifier, IsolationForest
from sklearn.svm import SVC, OneClassSVM

import rad_jax as rad
from benchmarks import paper

SETS = (
    *paper.TEN,
    *("annthyroid", "cardio", "donors", "glass", "Ionosphere", "PageBlocks", "pendigits"),
    *("Pima", "shuttle", "WBC", "WPBC", "CIFAR10_0", "SVHN_0", "20news_3"),
)
PROTOCOLS: dict[str, Callable[..., rad.interfaces.Task]] = {
    "5% labeled": rad.protocols.tabular,
    "5 anomalies": rad.protocols.anomalies_only,
}
REFERENCE = "shallow rAD"
POOL_PAIRS = [(f"{kind} rAD", f"{kind}, a = 0") for kind in ("shallow", "kernel", "deep")]


def methods(has_normals: bool) -> dict[str, object]:
    """Each with its default settings, but for DevNet, which overfits the default network."""
    trees = ExtraTreesClassifier(100)
    always = {
        "shallow rAD": rad.shallow(),
        "kernel rAD": rad.shallow(features="rbf"),
        "deep rAD": rad.deep(),
        "Deep SAD": rad.deep(risk="deep_sad"),
        "DevNet": rad.deep(rad.networks.MLP((20,)), risk="devnet", weight_decay=0.02),
        "RBF SVM": SVC(),
        "one-class SVM": OneClassSVM(),
        "isolation forest": IsolationForest(),
        "extra-trees": rad.baseline(trees, rows="labeled" if has_normals else "all"),
    }
    with_normals = {
        "shallow, a = 0": rad.shallow(a=0),
        "kernel, a = 0": rad.shallow(features="rbf", a=0),
        "deep, a = 0": rad.deep(a=0),
        "shallow uPU": rad.shallow(risk="upu"),
        "deep nnPU": rad.deep(risk="nnpu"),
        "VPU": rad.deep(risk="vpu"),
        "Dist-PU": rad.deep(risk="dist_pu"),
    }
    return always | (with_normals if has_normals else {})


def measure(name: str, seeds: int, most_rows: int) -> pd.DataFrame:
    x, y = rad.datasets.adbench(name)
    rows = np.random.default_rng(0).permutation(len(x))[:most_rows]
    tables = []
    for protocol, make in PROTOCOLS.items():
        grid = {"method": methods(has_normals=make is rad.protocols.tabular)}
        result = rad.sweep(rad.shallow(), make(x[rows], y[rows]), grid, seeds, progress=False)
        tables.append(result.to_pandas().assign(dataset=name, protocol=protocol))
    return pd.concat(tables)


def paired(by_set: pd.DataFrame, method: str, other: str) -> str:
    """The mean difference with its standard error, the sets won, and Wilcoxon's p."""
    gap = by_set[method] - by_set[other]
    if not gap.any():
        return ""
    mean, error, wins = np.mean(gap), np.std(gap, ddof=1) / len(gap) ** 0.5, np.sum(gap > 0)
    return f"{mean:+.3f} ({error:.3f}), {wins} wins, p = {wilcoxon(gap).pvalue:.2g}"


def report(runs: pd.DataFrame) -> None:
    by_set, precision = (
        runs.pivot_table(metric, "dataset", "method") for metric in ("auroc", "average_precision")
    )
    table = pd.DataFrame(
        {
            "AUROC": by_set.mean().round(3),
            "AP": precision.mean().round(3),
            "rank": by_set.rank(axis=1, ascending=False).mean().round(1),
            f"against {REFERENCE}": {
                name: paired(by_set, name, REFERENCE) for name in by_set.columns
            },
        }
    )
    print(table.sort_values("rank").to_string())
    print(runs.status.value_counts().to_dict())
    for with_pool, without in POOL_PAIRS:
        if without in by_set:
            print(f"The pool's effect on {with_pool}: {paired(by_set, with_pool, without)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=SETS)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--rows", type=int, default=5000, help="larger sets are sampled down")
    args = parser.parse_args()
    tables = []
    for name in args.sets:
        tables.append(measure(name, args.seeds, args.rows))
        print(name, end=" ", flush=True)
    runs = pd.concat(tables)
    Path("results").mkdir(exist_ok=True)
    runs.to_csv("results/comparison.csv", index=False)
    for protocol, its_runs in runs.groupby("protocol", sort=False):
        print(f"\n\n{protocol}, {len(args.sets)} sets, {args.seeds} seeds")
        report(its_runs)


if __name__ == "__main__":
    main()
