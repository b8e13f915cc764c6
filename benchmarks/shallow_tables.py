"""Reproduce the paper's Tables 5 and 6 with the default penalty, beside the published figures."""

import argparse

import pandas as pd

import rad_jax as rad
from benchmarks import paper


def measure(dataset: str, seeds: int) -> pd.DataFrame:
    """A row a cell. A set that isn't in the paper has no published figure."""
    x, is_anomaly = rad.datasets.adbench(dataset)
    task = rad.protocols.tabular(x, is_anomaly)
    summary = rad.sweep(rad.shallow(), task, paper.grid(is_anomaly.mean()), seeds).summary()
    table = pd.DataFrame(paper.cells(paper.TEN[0]))
    published = [float(cell["auc"]) for cell in paper.cells(dataset)] or float("nan")
    return table.assign(dataset=dataset, auc=published, ours=summary.auroc, failed=summary.failed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=paper.TEN, help="ADBench sets")
    parser.add_argument("--seeds", type=int, default=30)
    args = parser.parse_args()
    table = pd.concat([measure(dataset, args.seeds) for dataset in args.sets])

    published = table.auc.map(" ({:.3g})".format).where(table.auc.notna(), "")
    table["cell"] = table.ours.map("{:.3f}".format) + published
    for number, key in (("5", "anomaly_prior"), ("6", "a")):
        rows = table[table.table == number]
        wide = rows.pivot_table("cell", ["dataset", "loss"], key, "first", sort=False)
        print(f"\nTable {number}: our AUROC (published)\n{wide.to_string()}")

    table["gain"] = table.ours - table.auc
    columns = {"ours": "mean", "auc": "mean", "gain": "min", "failed": "sum"}
    by_set = table.groupby("dataset", sort=False).agg(columns)
    by_set.loc["all"] = table.agg(columns)
    by_set.columns = pd.Index(["rad_jax", "published", "worst cell", "failed runs"])
    print(f"\n{by_set.astype({'failed runs': int}).round(3).to_string()}")


if __name__ == "__main__":
    main()
