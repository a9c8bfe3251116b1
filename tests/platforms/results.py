"""Results that must agree across platforms. Run as a program, it writes them to a file."""

import sys

import numpy as np

import colorsal
from colorsal import fast
from colorsal._image import reading
from colorsal.data import SAMPLE_PHOTO

METHODS = "rc", "rncw", "hc", "learned", "subject", "gaze"


def make_images():
    photo = reading.load_rgb(SAMPLE_PHOTO)
    noise = np.random.default_rng(0).integers(0, 256, (97, 131, 3), np.uint8)
    return {"photo": photo, "detail": photo[::3, ::3][7:, 5:], "noise": noise, "ties": noise & 192}


def compute_labels():
    return {
        f"labels of {name}, {sigma=}, {min_size=}": fast.segment(
            image, sigma=sigma, min_size=min_size
        )
        for name, image in make_images().items()
        for sigma, min_size in ((0.5, 200), (0, 1), (0.8, 20), (2.5, 20))
    }


def compute_maps(method):
    return {
        f"{method} of {name}": colorsal.saliency(image, method)
        for name, image in make_images().items()
    }


if __name__ == "__main__":
    results = compute_labels()
    for method in METHODS:
        results |= compute_maps(method)
    np.savez_compressed(sys.argv[1], **results)
