"""The experiments of the two papers, as tools that run on your own data."""

import lazy_loader as _lazy_loader

__getattr__, __dir__, __all__ = _lazy_loader.attach_stub(__name__, __file__)
__all__.remove("ablation")  # `import *` must not require torch
