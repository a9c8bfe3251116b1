"""Images that the tests and benchmarks of the GPU's merge share."""

import numpy as np

from tests.support import make_noise


def make_adversarial_images(height, width):
    """Return images with many tied edge weights, or with long chains of joins."""
    y, x = np.mgrid[:height, :width]
    return {
        "noise": make_noise(height, width),
        "noise of one gray level": make_noise(height, width)[..., 0] // 128 + np.uint8(128),
        "a faint gradient": 0.4 + 0.05 * (x / width + y / height),
        "stripes": (x // 2 % 256).astype(np.uint8),
        "checkers": (x + y) % 2 * 1.0,
        "flat": np.full((height, width), 0.5),
    }
