"""Validates the methods' parameters, and converts them to the kernels' arguments."""

import os
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from colorsal._image.validation import MAX_PIXELS
from colorsal._util import parameters
from colorsal._util.types import Array
from colorsal.priors import ColorPrior

Weights = parameters.Weights | ColorPrior | str | os.PathLike[str]

EQUAL_WEIGHTS = (1.0, 1.0, 1.0)
RNCW_WEIGHTS = (0.32, 0.28, 0.40)


@dataclass(frozen=True)
class SegmentationSettings:
    scales: Array
    taps: Array
    k: float
    min_size: int


def build_segmentation_settings(
    weights: Weights, k: float, min_size: int, sigma: float
) -> SegmentationSettings:
    return SegmentationSettings(
        compute_channel_scales(weights),
        _compute_blur_taps(parameters.validate_number("sigma", sigma, 0, 50)),
        parameters.validate_number("k", k, 0, 1e30),
        min(parameters.validate_integer("min_size", min_size, 0), MAX_PIXELS),
    )


def validate_sigma_dist(sigma_dist: float) -> float:
    return parameters.validate_number("sigma_dist", sigma_dist, 1e-4, 1e6)


def compute_channel_scales(weights: Weights) -> Array:
    """Return factors for L, a and b that make the weighted distance a Euclidean one."""
    if isinstance(weights, str) and not weights.lower().endswith(".json"):
        raise ValueError(f"weights must be three numbers or a color prior's file, got {weights!r}")
    if isinstance(weights, str | os.PathLike):
        weights = ColorPrior.load(weights)
    if isinstance(weights, ColorPrior):
        weights = weights.weights
    return np.sqrt(parameters.validate_weights(weights, "L, a and b")).astype(np.float32)


@lru_cache(maxsize=16)
def _compute_blur_taps(sigma: float) -> Array:
    """Return the center and one half of OpenCV's Gaussian, padded to the fastest radius (2)."""
    radius = round(8 * sigma + 1) // 2
    half_kernel = np.exp(-0.5 * (np.arange(1, radius + 1) / sigma) ** 2)
    taps = np.zeros(max(radius, 2) + 1, np.float32)
    taps[: radius + 1] = np.append(1, half_kernel) / (1 + 2 * half_kernel.sum())
    return taps
