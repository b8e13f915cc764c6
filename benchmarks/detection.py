"""`rad.Detector` beside its peers, on the same splits of 24 ADBench sets, under both protocols.

The peers take over an hour, so their runs are kept in results/detection and reused.
"""

import argparse

import numpy as np
import pandas as pd

import rad_jax as rad
from benchmarks import comparison, table_peers

MOST_ROWS = {"5% labeled": 10_000, "5 anomalies": 5000}


def tasks(protocol: str, sets: list[str]) -> dict[str, rad.interfaces.Task]:
    made = {}
    for name in sets:
        x, y = rad.datasets.adbench(name)
        rows = np.random.default_rng(0).permutation(len(x))[: MOST_ROWS[protocol]]
        made[name] = comparison.PROTOCOLS[protocol](x[rows], y[rows])
    return made


def peer_runs(protocol: str, sets: list[str], seeds: int) -> pd.DataFrame:
    grid = {"method": table_peers.peers(has_normals=protocol == "5% labeled")}
    folder = "results/detection"
    return rad.sweep(
        rad.shallow(), tasks(protocol, sets), grid, seeds, directory=folder
    ).to_pandas()


def report(runs: pd.DataFrame) -> None:
    # A peer that can't be fitted on a split, for lack of a labeled normal, drops it for all.
    runs = runs[runs.groupby(["task", "seed"]).auroc.transform(lambda a: a.notna().all())]
    auroc, precision = (
        runs.pivot_table(metric, "task", "method") for metric in ("auroc", "average_precision")
    )
    print(auroc.round(3).to_string(), f"\n{runs.groupby(['task', 'seed']).ngroups} splits")
    for name in auroc.mean().sort_values(ascending=False).index:
        means = f"{name:20} {auroc[name].mean():.3f} {precision[name].mean():.3f}"
        print(means, comparison.paired(auroc, "Detector", name))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=comparison.SETS)
    parser.add_argument("--seeds", type=int, default=10)
    args = parser.parse_args()
    for protocol in MOST_ROWS:
        ours = rad.sweep(rad.baseline(rad.Detector()), tasks(protocol, args.sets), seeds=args.seeds)
        print(f"\n{protocol}: AUROC, average precision, and the Detector's lead in AUROC")
        theirs = peer_runs(protocol, args.sets, args.seeds)
        report(pd.concat([ours.to_pandas().assign(method="Detector"), theirs], ignore_index=True))


if __name__ == "__main__":
    main()
