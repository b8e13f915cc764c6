"""The paper's CIFAR-10 network learning, with one class normal and 10% anomalies."""

import argparse
from pathlib import Path

import jax

import rad_jax as rad


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, nargs="?", help="an npz subset; by default all of it")
    parser.add_argument("--normal-class", type=int, default=5, help="5 is dog")
    parser.add_argument("--steps", type=int, default=20, help="in each of the stages")
    parser.add_argument("--stages", type=int, default=4)
    args = parser.parse_args()
    images = rad.datasets.image_file(args.file) if args.file else rad.datasets.cifar10()
    task = rad.protocols.images(*images, normal_class=args.normal_class, anomaly_fraction=0.1)
    train, x_test, truth = task(jax.random.key(0))
    recipe = rad.deep(
        "cifar10_all_convolutional",
        steps=args.steps,
        learning_rate=3e-4,
        schedule="constant",
        batch_size=(16, 16, 32),
        augment=rad.augment.Crop(4, flip=True),
    )
    print("steps  training risk  test AUROC")
    for stage in range(1, args.stages + 1):
        fitted = rad.fit(recipe, train, jax.random.key(stage))
        auroc = rad.metrics.auroc(rad.score(fitted, x_test), truth)
        print(
            f"{stage * args.steps:5}{fitted.history['risk'].mean():15.3f}{auroc:12.3f}", flush=True
        )
        recipe = recipe.replace(start=fitted)


if __name__ == "__main__":
    main()
