import jax
import numpy as np
import pytest

from rad_jax.augment import Crop


@pytest.mark.parametrize(("fill", "flip"), [(0.0, False), (None, True)])
def test_crops_are_every_window_of_the_padded_image(fill, flip):
    image = np.arange(1.0, 41).reshape(4, 5, 2)
    padded = np.pad(image, ((1, 1), (1, 1), (0, 0)), "edge" if fill is None else "constant")
    windows = [padded[i : i + 4, j : j + 5] for i in range(3) for j in range(3)]
    windows += [window[:, ::-1] for window in windows] * flip
    crops = Crop(1, flip, fill)(jax.random.key(0), np.tile(image, (300, 1, 1, 1)))
    np.testing.assert_array_equal(np.unique(crops, axis=0), np.unique(windows, axis=0))


def test_a_table_is_refused():
    with pytest.raises(ValueError, match="needs images"):
        Crop()(jax.random.key(0), np.ones((3, 4)))
