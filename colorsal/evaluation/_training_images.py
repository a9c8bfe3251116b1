"""Recognition of the shipped models' training images, by perceptual hash.

The hash is robust to renaming, resizing, recompression and conversion to gray, but not to cropping.
"""

from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image

from colorsal._util.types import Array
from colorsal.evaluation._sources import Method, Source

HASH_FILE = Path(__file__).with_name("training_images.npz")  # an (n, 2) uint64 array per dataset

_TRAINING_SETS = {
    **dict.fromkeys(("subject", "subject-auto", "gaze"), ("DUTS-TR", "OSIE")),
    **dict.fromkeys(("subject-dino", "learned"), ("DUTS-TR",)),
    **dict.fromkeys(("apnet", "n-apnet", "apnet-dino"), ("OSIE",)),
}
_SIDE_LENGTH = 32
_BIT_COUNT = 128
_MAX_HAMMING_DISTANCE = 14

_INDICES = np.arange(_SIDE_LENGTH)
_DCT_MATRIX = np.cos(np.pi * np.outer(_INDICES, _INDICES + 0.5) / _SIDE_LENGTH)
_FREQUENCY_ORDER = np.argsort(np.add.outer(_INDICES, _INDICES), axis=None, kind="stable")


def get_training_sets(source: Source) -> tuple[str, ...]:
    """Return the datasets that `source` was trained on. They are known only for shipped weights."""
    if not isinstance(source, Method) or source.settings["options"].get("checkpoint"):
        return ()
    return _TRAINING_SETS.get(source.settings["method"], ())


def find_training_set(image: Array) -> str:
    """Return the name of the training set that contains `image`, or an empty string."""
    image_hash = compute_perceptual_hash(image)
    for name, hashes in _load_hashes().items():
        distances = np.bitwise_count(hashes ^ image_hash)
        if (distances[:, 0] + distances[:, 1]).min() <= _MAX_HAMMING_DISTANCE:
            return name
    return ""


def compute_perceptual_hash(image: Array) -> Array:
    """Return one bit per low-frequency DCT coefficient: whether it exceeds their median."""
    gray = Image.fromarray(image).convert("L").resize((_SIDE_LENGTH,) * 2, Image.Resampling.HAMMING)
    spectrum = _DCT_MATRIX @ np.asarray(gray) @ _DCT_MATRIX.T
    coefficients = spectrum.take(_FREQUENCY_ORDER[1 : _BIT_COUNT + 1])
    return np.packbits(coefficients > np.median(coefficients)).view("<u8")


@cache
def _load_hashes() -> dict[str, Array]:
    with np.load(HASH_FILE) as archive:
        return dict(archive)
