"""Find what draws the eye in a photo."""

import lazy_loader as _lazy_loader

from colorsal._util.version import VERSION as __version__  # noqa: F401

__getattr__, __dir__, __all__ = _lazy_loader.attach_stub(__name__, __file__)
__all__.remove("apnet")  # `import *` must not require its extra
__all__.append("__version__")
