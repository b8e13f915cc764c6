"""The paper's protocol for images."""

from collections.abc import Hashable
from dataclasses import dataclass, field

import jax.numpy as jnp
import numpy as np
from jax import Array

from rad_jax.core import checks, pixels, settings
from rad_jax.core.arrays import ArrayInput, Values
from rad_jax.core.data import Data
from rad_jax.core.groups import Groups
from rad_jax.core.settings import real, setting
from rad_jax.core.splits import Split, scoring_rows
from rad_jax.protocols.task import SplitProtocol
from rad_jax.runtime import programs


@dataclass(frozen=True, eq=False)
class Images(SplitProtocol):
    """See `images`. The pixels are held once, on the device."""

    x_train: Array = field(repr=False)
    y_train: np.ndarray = field(repr=False)
    x_test: Array = field(repr=False)
    y_test: np.ndarray = field(repr=False)
    brightest: float = field(repr=False)
    normal_class: Hashable = setting(lambda _, value: value)
    anomaly_fraction: float = setting(real(0, 1, "()"))
    labeled_fraction: float = setting(real(0, 1, "(]"))

    def check(self) -> None:
        """Refuse a normal class that the training set lacks."""
        if self.normal_class is not None:
            settings.refuse_unknown("normal_class", [self.normal_class], self._classes()[0])

    def count_rows(self) -> int:
        """How many training images there are."""
        return len(self.y_train)

    def _classes(self) -> tuple[list[Hashable], np.ndarray]:
        classes, counts = np.unique(self.y_train, return_counts=True)
        return classes.tolist(), counts

    def draw(self, rng: np.random.Generator, seed: int) -> Split:
        """The split in which the class for this seed is normal."""
        classes, counts = self._classes()
        normal = classes[seed % len(classes)] if self.normal_class is None else self.normal_class
        is_normal = self.y_train == normal
        size = int(is_normal.sum())
        anomalies = min(max(round(self.anomaly_fraction * size), 1), size - 1)
        if anomalies > len(is_normal) - size:
            raise ValueError(
                f"anomaly_fraction={self.anomaly_fraction} needs {anomalies} training images "
                f"outside class {normal!r}, but there are {len(is_normal) - size}. Lower it."
            )
        good = rng.permutation(np.flatnonzero(is_normal))[: size - anomalies]
        bad = rng.choice(np.flatnonzero(~is_normal), anomalies, replace=False)
        n_good, n_bad = (max(round(self.labeled_fraction * len(rows)), 1) for rows in (good, bad))
        pool = rng.permutation(np.concatenate([good[n_good:], bad[n_bad:]]))

        padding = counts.max() - size
        rows = np.concatenate([good[:n_good], bad[:n_bad], pool, np.full(padding, good[0])])
        group = np.repeat(np.arange(4), [n_good, n_bad, len(pool), padding])
        groups = Groups.of_codes(group)
        head = min(round(self.labeled_fraction * len(rows)) + 3, len(rows))
        data = Data(_pixels(self.x_train, rows, self.brightest), groups, head)
        return Split(self.carrying(data, rows), self.x_test, self.y_test != normal)


def images(
    x_train: ArrayInput,
    y_train: ArrayInput,
    x_test: ArrayInput,
    y_test: ArrayInput,
    *,
    normal_class: Hashable = None,
    anomaly_fraction: float = 0.05,
    labeled_fraction: float = 0.05,
) -> Images:
    """The task of the paper's Table 7: one class is normal, and all the others are anomalies.

    The training set has the normal class's size, with a share of it replaced by images from the
    other classes. A share of its normals and of its anomalies is labeled, at least one of each.
    It is padded to the size of the largest class. The whole test set is used. Pixels are divided
    by the largest training value, so 0 to 255 becomes 0 to 1.

    Args:
        x_train, x_test: Images of shape (n, height, width) or (n, height, width, channels).
        y_train, y_test: Their classes.
        normal_class: By default it cycles with the seed, so ten seeds cover ten classes.
        anomaly_fraction: The share of anomalies in the training set.
        labeled_fraction: The share of the training set that is labeled.

    Returns:
        The task: a function from a key to a `Split`, whose three settings are keys of a grid.

    >>> import jax
    >>> x, y = np.zeros((60, 8, 8)), np.arange(60) % 3
    >>> images(x, y, x[:9], y[:9], normal_class=2)(jax.random.key(0)).train.x.shape
    (20, 8, 8, 1)
    """
    train = checks.as_rows("x_train", x_train)
    test = scoring_rows("x_test", x_test, train.shape[1:], None, pixels.brightness(train))
    y_train, y_test = (
        np.array(checks.as_vector(*y)) for y in (("y_train", y_train), ("y_test", y_test))
    )
    for name, x, y in (("train", train, y_train), ("test", test, y_test)):
        if len(x) != len(y):
            raise ValueError(f"x_{name} has {len(x)} images, but y_{name} has {len(y)} classes.")
    counts = np.unique(y_train, return_counts=True)[1]
    if len(counts) < 2 or counts.min() < 2:
        raise ValueError("y_train needs two or more classes, with two or more images in each.")
    brightest = max(abs(float(train.max())), abs(float(train.min()))) or 1.0
    held = train if train.dtype.itemsize <= 2 else checks.to_float("x_train", train)
    task = Images(
        jnp.asarray(held),
        y_train,
        _pixels(test, np.arange(len(test)), brightest),
        y_test,
        brightest,
        normal_class,
        anomaly_fraction,
        labeled_fraction,
    )
    return task.checked()


@programs.jit
def _pixels(x: Values, rows: Values, brightest: float) -> Array:
    chosen = jnp.take(x, rows, axis=0, mode="clip").astype(checks.float_type()) / brightest
    return chosen[..., None] if chosen.ndim == 3 else chosen
