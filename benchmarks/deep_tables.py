"""Table 7: deep rAD on images, beside the published figures, extra-trees and shallow rAD.

Seeds cycle through the ten normal classes. With no options it fits two cores.
"""

import argparse
from functools import partial

import jax
import numpy as np
import pandas as pd
from sklearn.ensemble import ExtraTreesClassifier

import rad_jax as rad
from benchmarks import harness, paper


def arguments(description: str | None) -> argparse.Namespace:
    """The options that this command shares with the figures'."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("sets", nargs="*", help=f"from {', '.join(paper.IMAGE_SETS)}")
    parser.add_argument("--full", action="store_true", help="the paper's grid, for an accelerator")
    parser.add_argument("--recipe", choices=["default", "paper"], help="paper with --full")
    parser.add_argument("--seeds", type=int, help="10, or 20 with --full")
    args = parser.parse_args()
    args.sets = args.sets or list(paper.IMAGE_SETS)[: 3 if args.full else 2]
    args.recipe = args.recipe or ("paper" if args.full else "default")
    args.seeds = args.seeds or (20 if args.full else 10)
    return args


def load(dataset: str, recipe: str) -> tuple[rad.datasets.ImageSet, dict[str, rad.Recipe]]:
    """A set, and the recipe for each loss. The authors' network and batches vary with the loss."""
    name = paper.IMAGE_SETS[dataset][0]
    make = partial(rad.paper_recipe, name) if recipe == "paper" else rad.deep
    return getattr(rad.datasets, name)(), {loss: make(loss=loss) for loss in paper.DEEP_LOSSES}


def extra_trees(task: rad.interfaces.Task, seeds: int) -> float:
    """Fitted on the labeled rows' pixels."""
    found = []
    for seed in range(seeds):
        train, x_test, truth = jax.device_get(task(jax.random.key(seed)))
        labeled = train.groups.normal | train.groups.anomaly
        trees = ExtraTreesClassifier(300, n_jobs=-1, random_state=seed)
        trees.fit(train.x[labeled].reshape(labeled.sum(), -1), train.groups.anomaly[labeled])
        scores = trees.predict_proba(x_test.reshape(len(x_test), -1))[:, 1]
        found.append(rad.metrics.auroc(scores, truth))
    return float(np.mean(found))


def measure(dataset: str, args: argparse.Namespace) -> pd.DataFrame:
    images, recipes = load(dataset, args.recipe)
    tables = []
    for fraction in paper.FRACTIONS:
        task = rad.protocols.images(*images, anomaly_fraction=fraction)
        others = {"true": fraction, "0.1": 0.1, "0.3": 0.3, "1-true": 1 - fraction}
        priors = {"0.2": 0.2} | (others if args.full else {})
        losses = paper.DEEP_LOSSES if args.full or fraction == 0.05 else ("logistic",)
        cells = [(loss, name) for loss in losses for name in priors]
        grid = [
            {"method": (loss, recipes[loss]), "anomaly_prior": priors[name]} for loss, name in cells
        ]
        found = rad.sweep(rad.deep(), task, grid, args.seeds).summary()
        table = pd.DataFrame(cells, columns=["loss", "prior"]).assign(
            deep=found.auroc,
            se=found.auroc_se,
            failed=found.failed,
            published=[paper.table_7(dataset, fraction, *cell) for cell in cells],
            extra_trees=extra_trees(task, args.seeds),
            shallow=rad.sweep(rad.shallow(), task, seeds=args.seeds).summary().auroc[0],
        )
        table.insert(0, "fraction", fraction)
        tables.append(table)
    return pd.concat(tables)


def main() -> None:
    args = arguments(__doc__)
    for dataset in args.sets:
        seconds, table = harness.timed(measure, dataset, args)
        print(f"\n{dataset}, {args.recipe} recipe, {args.seeds} seeds, {seconds:.0f} s")
        print(table.round(3).to_string(index=False))


if __name__ == "__main__":
    main()
