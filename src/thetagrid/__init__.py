"""Simulation studies of adaptive and multistage tests."""

import lazy_loader

__version__ = "0.1.0"

# The public names are in __init__.pyi. They load on first use, so that --help does not wait for numba.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
