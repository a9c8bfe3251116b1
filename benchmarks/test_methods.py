"""Run time after warm-up of every method and editing function, over a range of input sizes."""

from functools import partial

import numpy as np
import pytest

import colorsal
from benchmarks.support import build_size_series
from colorsal.methods import METHODS

FUNCTIONS = {name: partial(colorsal.saliency, method=name) for name in METHODS}
FUNCTIONS |= {
    "cut": colorsal.cut,
    "cutout": colorsal.cutout,
    "crop": partial(colorsal.crop, aspect=1),
}


@pytest.mark.parametrize("name", [n for n in FUNCTIONS if n not in ("apnet", "n-apnet")])
def test_warm(side_by_side, name):
    function, needs_torch = FUNCTIONS[name], name in METHODS and METHODS[name].needs_torch
    image_count, cores = (3, None) if needs_torch else (20, 1)
    side_by_side(
        {
            size: (function, images[:image_count], cores)
            for size, images in build_size_series().items()
        }
    )
    result = np.asarray(function(build_size_series()["400×300"][0]), float)
    assert np.isfinite(result).all()
    assert np.ptp(result) > 0
