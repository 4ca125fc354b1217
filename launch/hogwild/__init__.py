"""Worker processes that update shared parameters without locks.

The method is Hogwild (Niu et al. 2011, arXiv:1106.5730).
"""

import lazy_loader

# The public names are listed in __init__.pyi, and each is imported when it is first used.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
