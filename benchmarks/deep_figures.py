"""Figures 6 to 9: AUROC against a on each image set, and ROC curves. They go in results/."""

from pathlib import Path

import jax
from matplotlib.figure import Figure

import rad_jax as rad
from benchmarks import deep_tables, paper

FOLDER = Path("results")


def main() -> None:
    args = deep_tables.arguments(__doc__)
    fractions = paper.FRACTIONS if args.full else (0.05,)
    losses = paper.DEEP_LOSSES if args.full else paper.DEEP_LOSSES[:2]
    FOLDER.mkdir(exist_ok=True)

    def save(figure: Figure, number: int) -> None:
        figure.savefig(path := FOLDER / f"figure_{number}.png", dpi=130)
        print(f"Saved {path}")

    curves = Figure((4.5 * len(args.sets), 4), layout="constrained")
    for dataset, roc in zip(
        args.sets, curves.subplots(1, len(args.sets), squeeze=False)[0], strict=True
    ):
        images, recipes = deep_tables.load(dataset, args.recipe)
        figure = Figure((5 * len(fractions), 4), layout="constrained")
        for fraction, ax in zip(
            fractions, figure.subplots(1, len(fractions), squeeze=False)[0], strict=True
        ):
            task = rad.protocols.images(*images, anomaly_fraction=fraction)
            grid = {"method": {loss: recipes[loss] for loss in losses}, "a": [0.1, 0.5, 0.9]}
            result = rad.sweep(rad.deep(), task, grid, args.seeds)
            rad.plots.sensitivity(result, "a", ax=ax).set_title(
                f"{dataset}, {fraction:.0%} anomalies"
            )
        save(figure, 6 + list(paper.IMAGE_SETS).index(dataset))

        key = jax.random.key(2)
        train, x_test, truth = rad.protocols.images(*images)(key)
        for loss in losses:
            scores = rad.score(rad.fit(recipes[loss], train, key), x_test)
            rad.plots.roc(scores, truth, label=loss, ax=roc)
        roc.set_title(f"{dataset}, class 2 normal")
    save(curves, 9)


if __name__ == "__main__":
    main()
