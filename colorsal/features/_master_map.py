"""Combine a model's three channels into its master map."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from colorsal._image import resampling
from colorsal._util import parameters
from colorsal._util.types import Array, Map
from colorsal.features._pyramid import attenuate_borders

_MIN_RELATIVE_RANGE = 1e-5


@dataclass(frozen=True)
class FeatureMaps:
    """The result of `itti` or `gbvs`, at the model's internal resolution.

    Attributes
    ----------
    master : ndarray
        The model's saliency map, in 0..1.
    color, intensity, orientation : ndarray
        The three channels. Each is normalized to 0..1 separately, so they do not sum to the master.
    terms : ndarray
        The three channels on a common scale, with shape (3, h, w). The master is their weighted
        sum, scaled to 0..1.
    """

    master: Map
    color: Map
    intensity: Map
    orientation: Map
    terms: Array

    def full_size(self, shape: tuple[int, ...]) -> Map:
        """Upsample the master map to the size of an image.

        Parameters
        ----------
        shape : tuple of int
            The shape of the image. Only its height and width are used.

        Returns
        -------
        ndarray
            The map, as float32 (H, W) in 0..1.

        Examples
        --------
        >>> import numpy as np
        >>> from colorsal.features import gbvs
        >>> image = np.zeros((240, 320, 3), np.uint8)
        >>> gbvs(image).full_size(image.shape).shape
        (240, 320)
        """
        return normalize_maps(resampling.resize_cubic(self.master, shape[:2]))


def combine_channels(
    channels: Array, weights: parameters.Weights, sigma_fraction: float
) -> FeatureMaps:
    factors = parameters.validate_weights(weights, "color, intensity and orientation")
    # A constant channel is zeroed: it would contribute only the border attenuation pattern.
    normalized = normalize_maps(channels)
    terms = attenuate_borders(channels * normalized.any(axis=(1, 2), keepdims=True), 4)
    sigma = sigma_fraction * max(channels.shape[1:])
    vertical, horizontal = (_build_gaussian_filter(n, sigma) for n in channels.shape[1:])
    terms = resampling.apply_separable_filters(terms, [vertical], [horizontal])
    master = normalize_maps(np.einsum("c,cyx->yx", np.array(factors, np.float32), terms))
    return FeatureMaps(master, normalized[0], normalized[1], normalized[2], terms)


@lru_cache(maxsize=64)
def _build_gaussian_filter(length: int, sigma: float) -> resampling.Filter:
    radius = int(2 * sigma + 0.5)
    offsets = np.arange(-radius, radius + 1)
    taps = (np.arange(length)[:, None] + offsets).clip(0, length - 1)
    return resampling.build_normalized_filter(taps, np.exp(-0.5 * (offsets / sigma) ** 2))


def normalize_maps(maps: Array) -> Map:
    """Scale each map to span 0..1. A constant map becomes 0."""
    minimum, maximum = (
        maps.min(axis=(-2, -1), keepdims=True),
        maps.max(axis=(-2, -1), keepdims=True),
    )
    result: Map = maps - minimum
    extent = maximum - minimum
    result /= np.where(extent > _MIN_RELATIVE_RANGE * np.abs(maximum), extent, np.float32(np.inf))
    return result
