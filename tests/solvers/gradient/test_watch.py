import jax
import numpy as np
import pytest

import rad_jax as rad
from rad_jax.runtime.watch import Watch
from tests.reference import as_data, three_groups

DATA = as_data(three_groups())
NETWORK = rad.networks.MLP((4,), batch_norm=True, dropout=0.2)


@pytest.mark.slow
@pytest.mark.parametrize("patience", [None, 50])
def test_an_interrupted_fit_resumes_and_ends_the_same(patience, tmp_path, monkeypatch):
    recipe, path = rad.deep(NETWORK, steps=40, patience=patience), tmp_path / "new/state"
    whole, taken = rad.fit(recipe, DATA), []

    def two_strides(self, first, total, every):
        for start in range(first, min(first + 16, total), 2):
            taken.append(start)
            yield start, start + 2
        if first + 16 < total:
            raise KeyboardInterrupt

    monkeypatch.setattr(Watch, "strides", two_strides)
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            rad.fit(recipe, DATA, checkpoint=path)
    for _ in range(2):
        resumed = rad.fit(recipe, DATA, checkpoint=path)
        jax.tree.map(np.testing.assert_array_equal, resumed, whole)
    assert taken == list(range(0, 40, 2))

    for other in [(recipe.replace(a=0.3), DATA), (recipe, DATA, jax.random.key(1))]:
        with pytest.raises(ValueError, match="another recipe, data or key"):
            rad.fit(*other, checkpoint=path)


def test_options_that_would_do_nothing(tmp_path):
    with pytest.raises(ValueError, match="for deep fits"):
        rad.fit(rad.shallow(), DATA, checkpoint=tmp_path / "state")
    with pytest.raises(ValueError, match="devices must be a list"):
        rad.fit(rad.deep(), DATA, devices=2)
