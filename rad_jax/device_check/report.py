"""Run the trials, and print how each went."""

import platform
import time
from importlib import metadata

import jax

from rad_jax.core import checks
from rad_jax.device_check.trials import TRIALS, Trial

PACKAGES = ("rad-jax", "jax", "jaxlib", "flax", "optax", "numpy", "scikit-learn")


class Passed(dict[str, bool]):
    """Whether each trial passed, by name. It is true only if they all did."""

    def __bool__(self) -> bool:
        return all(self.values())

    def __repr__(self) -> str:
        failed = [name for name, passed in self.items() if not passed]
        return f"Failed: {'; '.join(failed)}." if failed else f"All {len(self)} checks passed."


def check() -> Passed:
    """Run each kind of fit, a sweep and the Detector on this device, beside float64 NumPy.

    It takes about a minute, and prints the versions, and each trial's error, limit and time, with
    compilation. A trial that raises an error is reported, and the others go on.

    Returns:
        Whether each trial passed, by name, as a dict that is true only if they all did.

    >>> passed = check()  # doctest: +ELLIPSIS
    Python ...
    >>> bool(passed)
    True
    """
    devices = jax.local_devices()
    versions = ", ".join(f"{name} {_version(name)}" for name in PACKAGES)
    print(f"Python {platform.python_version()}, {versions}")
    kind = f"{devices[0].device_kind} ({devices[0].platform})"
    print(f"{len(devices)} x {kind}, {checks.float_type()}\n")
    print(f"{'check':40}{'error':>9}{'limit':>9}{'seconds':>9}")
    passed = Passed({trial.name: _run(trial) for trial in TRIALS})
    print(f"\n{passed!r}")
    return passed


def _run(trial: Trial) -> bool:
    started = time.perf_counter()
    try:
        error, problem = trial.error(), ""
    except Exception as raised:  # Whatever a device does wrong is the finding.
        error, problem = float("nan"), f": {type(raised).__name__}: {raised}"
    seconds, passed = time.perf_counter() - started, error <= trial.limit
    verdict = "ok" if passed else f"FAILED{problem}"
    print(f"{trial.name:40}{error:9.1e}{trial.limit:9.0e}{seconds:9.1f}  {verdict}", flush=True)
    return passed


def _version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:  # As when it is imported from a clone.
        return "(not installed)"
