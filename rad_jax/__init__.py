"""Semi-supervised anomaly detection by risk estimators (rAD), in JAX.

A high score means anomalous, everywhere. Names load on first use, so that the command line
starts without JAX.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
