"""Semi-supervised anomaly detection by risk estimators (rAD), in JAX.

A high score means anomalous, everywhere. Names load on first use, so that the command line
starts without JAX.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rad_jax import augment as augment
    from rad_jax import bounds as bounds
    from rad_jax import datasets as datasets
    from rad_jax import losses as losses
    from rad_jax import metrics as metrics
    from rad_jax import networks as networks
    from rad_jax import plots as plots
    from rad_jax import protocols as protocols
    from rad_jax.batching import stack as stack
    from rad_jax.caching import enable_compilation_cache as enable_compilation_cache
    from rad_jax.data import Data as Data
    from rad_jax.data import Groups as Groups
    from rad_jax.data import Split as Split
    from rad_jax.detector.estimator import Detector as Detector
    from rad_jax.detector.selection import PartialKFold as PartialKFold
    from rad_jax.detector.selection import partial_auroc as partial_auroc
    from rad_jax.device_check import check as check
    from rad_jax.fitted import Fitted as Fitted
    from rad_jax.fitted import score as score
    from rad_jax.fitting import fit as fit
    from rad_jax.priors import estimate_prior as estimate_prior
    from rad_jax.published import paper_recipe as paper_recipe
    from rad_jax.recipes import Recipe as Recipe
    from rad_jax.recipes import baseline as baseline
    from rad_jax.recipes import deep as deep
    from rad_jax.recipes import shallow as shallow
    from rad_jax.risks import RiskTerms as RiskTerms
    from rad_jax.risks import nonnegative_risk as nonnegative_risk
    from rad_jax.risks import unbiased_risk as unbiased_risk
    from rad_jax.saving import load as load
    from rad_jax.saving import save as save
    from rad_jax.status import ConvergenceWarning as ConvergenceWarning
    from rad_jax.status import DriftWarning as DriftWarning
    from rad_jax.status import FitError as FitError
    from rad_jax.status import Status as Status
    from rad_jax.sweeps import SweepResult as SweepResult
    from rad_jax.sweeps import load_sweep as load_sweep
    from rad_jax.sweeps import sweep as sweep

_MODULES = ("augment", "bounds", "datasets", "losses", "metrics", "networks", "plots", "protocols")
_NAMES = {
    "batching": ("stack",),
    "caching": ("enable_compilation_cache",),
    "device_check": ("check",),
    "data": ("Data", "Groups", "Split"),
    "detector.estimator": ("Detector",),
    "detector.selection": ("PartialKFold", "partial_auroc"),
    "fitted": ("Fitted", "score"),
    "fitting": ("fit",),
    "priors": ("estimate_prior",),
    "published": ("paper_recipe",),
    "recipes": ("Recipe", "baseline", "deep", "shallow"),
    "risks": ("RiskTerms", "nonnegative_risk", "unbiased_risk"),
    "saving": ("load", "save"),
    "status": ("ConvergenceWarning", "DriftWarning", "FitError", "Status"),
    "sweeps": ("SweepResult", "load_sweep", "sweep"),
}
_HOMES = {name: module for module, names in _NAMES.items() for name in names}
__all__ = [*_MODULES, *_HOMES]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"{__name__}.{name}")
    if name in _HOMES:
        globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
        return globals()[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
