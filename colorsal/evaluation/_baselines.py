"""The lower and upper baselines of information gain (Kümmerer, Wallis and Bethge 2015).

Both are cross-validated Gaussian kernel density estimates. The center bias of an image uses the
fixations on the other images. The ceiling for an observer uses the other observers of the image.
All densities here are relative to the uniform density, so their log2 is in bits per fixation.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from colorsal._util.hashing import hash_values
from colorsal._util.jit import import_scipy_module
from colorsal._util.types import Array
from colorsal.datasets import FixationItem, Fixations

_MAX_POOL_IMAGES = 1000
_MAX_POOL_POINTS_PER_IMAGE = 200
_MAX_FIT_IMAGES = 48
_FIT_GRID_SHAPE = 100, 100
_CENTER_BIAS_BANDWIDTHS = np.geomspace(0.01, 0.32, 11)  # fractions of the height and the width
_CEILING_BANDWIDTHS = np.geomspace(0.005, 0.08, 9)  # fractions of the longer side
_PRIOR_WEIGHTS = np.geomspace(0.001, 1, 61)

type Shape = tuple[int, ...]


class Mixture(NamedTuple):
    """The parameters of `(1 - prior_weight) * kernel density estimate + prior_weight * prior`."""

    bandwidth: float
    prior_weight: float

    def mix(self, estimate: Array, prior: Array | float) -> Array:
        return (1 - self.prior_weight) * estimate + self.prior_weight * prior


class Baselines:
    """Fits both baselines to a seeded sample of a dataset.

    `center_bias` is None if fewer than two images have fixations. `ceiling` is None then too, and
    also if no sampled image has two observers.
    """

    def __init__(self, items: Sequence[FixationItem]) -> None:
        rng = np.random.default_rng(0)
        self._pool: dict[str, Array] = {}  # x and y as fractions of the width and the height
        samples: list[tuple[str, Fixations, Shape]] = []
        for index in rng.permutation(len(items))[:_MAX_POOL_IMAGES]:
            item = items[index]
            fixations = item.fixations()
            points = rng.permutation(fixations.points)[:_MAX_POOL_POINTS_PER_IMAGE]
            if len(points):
                shape = item.shape()
                self._pool[item.name] = (points + 0.5) / shape[::-1]
                if len(samples) < _MAX_FIT_IMAGES and count_observers(fixations) > 1:
                    samples.append((item.name, fixations, shape))
        self.center_bias = self._fit_center_bias() if len(self._pool) > 1 else None
        self.ceiling = self._fit_ceiling(samples) if self.center_bias and samples else None
        positions = (values.tobytes() for values in self._pool.values())
        self.fingerprint = hash_values(self.center_bias, self.ceiling, *self._pool, *positions)

    def get_other_points(self, name: str, shape: Shape) -> Array:
        """Return the pooled fixations of all images except `name`, scaled to `shape`."""
        positions = [values for other_name, values in self._pool.items() if other_name != name]
        return np.asarray(np.concatenate(positions) * shape[::-1], int)

    def compute_center_bias(self, name: str, points: Array, shape: Shape) -> Array:
        """Return the center bias of image `name` at `points`."""
        assert self.center_bias
        counts = _count_points(self.get_other_points(name, shape), shape)
        estimate = _estimate_from_counts(counts, points, self.center_bias.bandwidth)
        return self.center_bias.mix(estimate, 1)

    def compute_ceiling(self, fixations: Fixations, shape: Shape, center_bias: Array) -> Array:
        """Return the ceiling at each fixation. For a single observer it is `center_bias`."""
        assert self.ceiling
        if count_observers(fixations) < 2:
            return center_bias
        estimate = _estimate_from_other_observers(fixations, shape, self.ceiling.bandwidth)
        return self.ceiling.mix(estimate, center_bias)

    def _fit_center_bias(self) -> Mixture:
        estimates = []
        for name, positions in list(self._pool.items())[:_MAX_FIT_IMAGES]:
            counts = _count_points(self.get_other_points(name, _FIT_GRID_SHAPE), _FIT_GRID_SHAPE)
            points = (positions * _FIT_GRID_SHAPE).astype(int)
            estimates.append(
                [_estimate_from_counts(counts, points, value) for value in _CENTER_BIAS_BANDWIDTHS]
            )
        return _fit_mixture(_CENTER_BIAS_BANDWIDTHS, estimates, [1.0] * len(estimates))

    def _fit_ceiling(self, samples: list[tuple[str, Fixations, Shape]]) -> Mixture:
        estimates, priors = [], []
        for name, fixations, shape in samples:
            priors.append(self.compute_center_bias(name, fixations.points, shape))
            estimates.append(
                [_estimate_from_other_observers(fixations, shape, b) for b in _CEILING_BANDWIDTHS]
            )
        return _fit_mixture(_CEILING_BANDWIDTHS, estimates, priors)


def count_observers(fixations: Fixations) -> int:
    """Return 0 if the dataset does not identify observers."""
    return 0 if fixations.observers is None else len(np.unique(fixations.observers))


def _fit_mixture(
    bandwidths: Array, estimates: Sequence[Sequence[Array]], priors: Sequence[Array | float]
) -> Mixture:
    """Maximize the mean log-likelihood by grid search. `estimates` is by image, then bandwidth.

    The grid includes the prior alone, so the result is never worse than the prior.
    """
    weights = _PRIOR_WEIGHTS[:, None, None]
    log_likelihoods = sum(
        np.log((1 - weights) * np.array(estimate) + weights * prior).mean(axis=2)
        for estimate, prior in zip(estimates, priors, strict=True)
    )
    weight_index, bandwidth_index = divmod(int(np.argmax(log_likelihoods)), len(bandwidths))
    return Mixture(float(bandwidths[bandwidth_index]), float(_PRIOR_WEIGHTS[weight_index]))


def _count_points(points: Array, shape: Shape) -> Any:
    """Return the number of points on each pixel, as a sparse matrix."""
    x, y = points.T
    return import_scipy_module("sparse").csr_array((np.ones(len(x)), (y, x)), shape)


def _estimate_from_counts(counts: Any, points: Array, bandwidth: float) -> Array:
    height, width = counts.shape
    vertical = _compute_kernels(points[:, 1], height, bandwidth * height)
    horizontal = _compute_kernels(points[:, 0], width, bandwidth * width)
    blurred = (vertical * (counts @ horizontal.T).T).sum(axis=1)
    return np.asarray(blurred * (height * width / counts.sum()))


def _estimate_from_other_observers(fixations: Fixations, shape: Shape, bandwidth: float) -> Array:
    (height, width), (x, y), sigma = shape, fixations.points.T, bandwidth * max(shape)
    vertical, horizontal = _compute_kernels(y, height, sigma), _compute_kernels(x, width, sigma)
    estimate = np.empty(len(x))
    for observer in np.unique(np.asarray(fixations.observers)):
        held_out = fixations.observers == observer
        kernels = vertical[held_out][:, y[~held_out]] * horizontal[held_out][:, x[~held_out]]
        estimate[held_out] = kernels.mean(axis=1)
    return estimate * (height * width)


def _compute_kernels(centers: Array, length: int, sigma: float) -> Array:
    """Return one row per center, equal to `scipy.ndimage.gaussian_filter1d` of a unit impulse."""
    radius = int(4 * sigma + 0.5)
    offsets = np.arange(-radius, radius + 1)
    kernel = np.exp(-0.5 * (offsets / sigma) ** 2)
    # Reflection at both borders makes the signal periodic, with a period of twice its length.
    periodic = np.bincount(offsets % (2 * length), kernel / kernel.sum(), 2 * length)
    windows = np.lib.stride_tricks.sliding_window_view(np.tile(periodic, 2), length)
    return np.asarray(windows[2 * length - centers] + windows[centers + 1])
