import flax.linen as nn
import numpy as np
import pytest

import rad_jax as rad
from tests.reference import as_data, pictures

BYTES, CLASSES = pictures()
LINEAR = rad.shallow("square")


def data_of(x):
    return as_data([x[:20], x[20:30], x[30:]])


@pytest.mark.parametrize(
    ("trained", "given"),
    [
        (BYTES, BYTES / 255),
        (BYTES / 255, BYTES),
        ((BYTES - 80.0) / 60, BYTES),
        (BYTES / 255, BYTES * 0.99),
    ],
    ids=["0 to 1 after bytes", "bytes after 0 to 1", "bytes after z-scores", "resized bytes"],
)
def test_pictures_in_another_range_are_refused_everywhere(trained, given, tmp_path):
    rad.save(fitted := rad.fit(LINEAR, data_of(trained)), tmp_path / "model")
    for call in [
        lambda: rad.score(fitted, given[:1]),
        lambda: rad.score(rad.load(tmp_path / "model"), given),
        lambda: as_data([given[:20], trained[20:30], trained[30:]]),
        lambda: rad.fit(rad.deep(patience=1), data_of(trained), validation=data_of(given)),
        lambda: rad.protocols.images(trained, CLASSES, given, CLASSES),
        lambda: rad.sweep(LINEAR, lambda _: rad.Split(data_of(trained), given, CLASSES == 0)),
    ]:
        with pytest.raises(ValueError, match="another range"):
            call()


@pytest.mark.slow
def test_continuing_on_pictures_in_another_range():
    recipe = rad.deep(rad.networks.MLP(()), steps=2)
    with pytest.raises(ValueError, match="another range"):
        rad.fit(recipe.replace(start=rad.fit(recipe, data_of(BYTES))), data_of(BYTES / 255))


def test_dark_bright_and_spotted_pictures_are_scored():
    spotted = BYTES[:1] / 255
    spotted[0, 4, 4] = 200
    for trained, odd in [
        (BYTES, BYTES[:3] // 200),
        (BYTES, BYTES[:3] * 0.0),
        (BYTES / 255, spotted),
    ]:
        fitted = rad.fit(LINEAR, data_of(trained))
        expected = odd.reshape(len(odd), -1) @ fitted.weights + fitted.intercept
        np.testing.assert_allclose(rad.score(fitted, odd), expected, atol=1e-3)


class Convolved(nn.Module):
    moves_channels: bool

    @nn.compact
    def __call__(self, x):
        x = x.transpose(0, 2, 3, 1) if self.moves_channels else x
        return nn.Dense(1)(nn.Conv(2, (3, 3))(x).reshape(len(x), -1))


@pytest.mark.parametrize(
    "model", [None, "mnist_lenet", "cifar10_all_convolutional", Convolved(False)]
)
@pytest.mark.parametrize("channels", [1, 3])
def test_the_channel_first_is_refused_where_it_would_be_misread(model, channels):
    with pytest.raises(ValueError, match="channel first"):
        rad.fit(rad.deep(model), data_of(BYTES[:, None].repeat(channels, 1)))


def test_the_channel_first_where_it_is_understood():
    for model in (rad.networks.MLP(), Convolved(True)):
        assert rad.deep(model).model.refuse_channel_first((1, 8, 8)) is None
    with pytest.raises(ValueError, match="channel first"):
        rad.augment.Crop()(None, BYTES[:, None])
    with pytest.raises(ValueError, match="channel first"):
        rad.score(rad.fit(LINEAR, data_of(BYTES[..., None])), BYTES[:, None])


@pytest.mark.parametrize(("trained", "given"), [(1, 255), (255, 1)])
def test_another_range_is_seen_past_the_overshoot_of_resizing(trained, given):
    x = BYTES / 190 - 0.08
    with pytest.raises(ValueError, match="another range"):
        rad.score(rad.fit(LINEAR, data_of(x * trained)), x * given)


@pytest.mark.slow
def test_weights_dont_start_a_network_that_standardises_otherwise():
    data, plain = data_of(BYTES / 255), rad.networks.MLP((4,), standardize=False)
    first = rad.fit(rad.deep(plain, steps=1), data)
    with pytest.raises(ValueError, match="pixel_moments=None"):
        rad.fit(rad.deep(plain.clone(pixel_moments=((0.1,), (0.3,))), start=first, steps=1), data)
