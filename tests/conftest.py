import jax
import matplotlib
import pytest

matplotlib.use("Agg")

_TRACED = []
jax.monitoring.register_event_duration_secs_listener(
    lambda event, _, **details: event.endswith("jaxpr_trace_duration") and _TRACED.append(details)
)


@pytest.fixture
def traces():
    """A list that gains an entry whenever JAX traces a function for jit."""
    _TRACED.clear()
    return _TRACED
