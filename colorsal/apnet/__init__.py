"""Networks that predict where people look. They need the ``apnet`` extra.

Each model is a small trained head on a large pretrained network, its backbone. The heads ship with
colorsal, and a backbone is downloaded from Hugging Face when it is first used.
"""

import lazy_loader as _lazy_loader

from colorsal._util.optional_dependencies import require_extra as _require_extra

_require_extra("apnet")

__getattr__, __dir__, __all__ = _lazy_loader.attach_stub(__name__, __file__)
