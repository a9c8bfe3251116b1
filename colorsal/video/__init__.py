"""Reframe videos and animations. Video files need the ``video`` extra.

The crop box moves as a camera operator would move it: it holds still while the subject stays in
it, pans smoothly otherwise, and jumps only at a shot change.
"""

import lazy_loader as _lazy_loader

__getattr__, __dir__, __all__ = _lazy_loader.attach_stub(__name__, __file__)
