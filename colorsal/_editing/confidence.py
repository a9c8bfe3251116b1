"""A calibrated estimate of a mask's IoU with the true mask.

It is a logistic regression on how decisive the method's map is, and on the mask's shape.
benchmarks/calibrate_confidence.py fits confidence.json on the validation split of DUTS-TR.
"""

import json
from functools import cache
from pathlib import Path

import numpy as np

from colorsal._image import resizing
from colorsal._util.types import Array, Map

COEFFICIENTS_PATH = Path(__file__).with_name("confidence.json")

_SIDE = 200  # the approximate side length at which the features are computed
_THRESHOLD_PAIRS = (0.02, 0.98), (0.1, 0.9), (0.3, 0.7)


def estimate_iou(saliency: Map, foreground: Map, method: str) -> float:
    """A method without coefficients of its own is estimated as `rncw` is."""
    features = compute_features(saliency, foreground)
    if features is None:
        return 0.0
    coefficients = _load_coefficients()
    return float(1 / (1 + np.exp(-features @ coefficients.get(method, coefficients["rncw"]))))


def compute_features(saliency: Map, foreground: Map) -> Array | None:
    """Return None for an empty mask. The two maps cover the same image, at any sizes."""
    if not (foreground > 0.5).any():
        return None
    step = max(round(max(foreground.shape) / _SIDE), 1)
    mask = foreground[::step, ::step] > 0.5
    values = resizing.resize_map(saliency, foreground.shape)[::step, ::step]
    area, overlap = np.count_nonzero(mask) + 1, float(values[mask].sum()) + 0.5
    perimeter = np.count_nonzero(mask[1:] != mask[:-1]) + np.count_nonzero(
        mask[:, 1:] != mask[:, :-1]
    )
    border = np.concatenate([mask[0], mask[-1], mask[:, 0], mask[:, -1]])
    ratios = [
        overlap / area,
        overlap / (float(values.sum()) + 1),
        area / (mask.size + 1),
        *(
            (np.count_nonzero(values > high) + 0.5) / (np.count_nonzero(values > low) + 1)
            for low, high in _THRESHOLD_PAIRS
        ),
    ]
    clipped = np.clip(ratios, 0.005, 0.995)
    compactness = np.log((perimeter + 1) / np.sqrt(area))
    return np.array([1, *np.log(clipped / (1 - clipped)), compactness, border.mean()])


@cache
def _load_coefficients() -> dict[str, list[float]]:
    return dict(json.loads(COEFFICIENTS_PATH.read_bytes()))
