import pytest

import rad_jax as rad
from tests.reference import ledger


@pytest.fixture(scope="session")
def fitted():
    """The default detector, on a table with every kind of column."""
    frame, labels, _ = ledger()
    return rad.Detector().fit(frame, labels)
