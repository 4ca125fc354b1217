"""Shoal's commands as Python functions, and the run folder that they share."""

import lazy_loader

# The public names are listed in __init__.pyi, and each is imported when it is first used: a spawned
# environment worker imports this package, and needs no JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
