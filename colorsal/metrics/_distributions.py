"""Metrics against a fixation density, as the MIT saliency benchmark defines them.

A constant map, including an all-zero one, is treated as the uniform distribution.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from colorsal._image.resampling import resize_cubic
from colorsal._util import parameters
from colorsal._util.jit import compile_kernel, compile_reduction_kernel, import_scipy_module
from colorsal._util.optional_dependencies import require_extra
from colorsal._util.types import Array
from colorsal.metrics._inputs import EPSILON, ValidatedMap, validate_map

_EMD_CELL_SIZE = 32
_EMD_MAX_CELL_COUNT = 4096
_CHUNK_SIZE = 2**14


def cc(prediction: ArrayLike, density: ArrayLike) -> float:
    """Compute Pearson's correlation (CC) between a map and the density of fixations.

    Parameters
    ----------
    prediction : array_like
        The (H, W) map to score, in any range.
    density : array_like
        The (H, W) fixation density, such as `density_map` returns.

    Returns
    -------
    float
        A score from -1 to 1, where 1 is best. It is 0 if either map is constant.

    References
    ----------
    Bylinskii, Judd, Oliva, Torralba and Durand (2019). What do different evaluation metrics tell us
    about saliency models? IEEE Transactions on Pattern Analysis and Machine Intelligence.

    Examples
    --------
    >>> from colorsal.metrics import cc
    >>> cc([[0, 1, 2]], [[9, 7, 5]])
    -1.0
    """
    predicted, target = _validate_map_pair(prediction, density)
    mean, std = predicted.compute_mean_and_std()
    target_mean, target_std = target.compute_mean_and_std()
    if not std or not target_std:
        return 0.0
    covariance = _sum_products(predicted.flat, mean, target.flat, target_mean)
    return min(max(covariance / (len(target.flat) - 1) / std / target_std, -1.0), 1.0)


def sim(prediction: ArrayLike, density: ArrayLike) -> float:
    """Compute the similarity (SIM), the histogram intersection of two distributions.

    Each map becomes a distribution by subtracting its minimum and dividing by its sum.

    Parameters
    ----------
    prediction : array_like
        The (H, W) map to score, in any range.
    density : array_like
        The (H, W) fixation density, such as `density_map` returns.

    Returns
    -------
    float
        A score from 0 to 1, where 1 is best.

    References
    ----------
    Bylinskii, Judd, Oliva, Torralba and Durand (2019). What do different evaluation metrics tell us
    about saliency models? IEEE Transactions on Pattern Analysis and Machine Intelligence.

    Examples
    --------
    >>> from colorsal.metrics import sim
    >>> round(sim([[0, 1, 3]], [[0, 1, 1]]), 3)
    0.75
    """
    predicted, target = _validate_map_pair(prediction, density)
    return _compute_histogram_intersection(
        predicted.flat,
        predicted.compute_normalization(predicted.minimum),
        target.flat,
        target.compute_normalization(target.minimum),
    )


def kl(prediction: ArrayLike, density: ArrayLike) -> float:
    """Compute the Kullback-Leibler divergence of a map from the density of fixations.

    Parameters
    ----------
    prediction : array_like
        The (H, W) map to score, without negative values.
    density : array_like
        The (H, W) fixation density, such as `density_map` returns.

    Returns
    -------
    float
        The divergence in nats. It is 0 for equal distributions, and lower is better.

    References
    ----------
    Bylinskii, Judd, Oliva, Torralba and Durand (2019). What do different evaluation metrics tell us
    about saliency models? IEEE Transactions on Pattern Analysis and Machine Intelligence.

    Examples
    --------
    >>> from colorsal.metrics import kl
    >>> round(kl([[0, 1, 3]], [[0, 1, 1]]), 3)
    0.144
    """
    predicted, target = _validate_map_pair(prediction, density)
    normalization, (offset, factor) = (
        predicted.compute_normalization(),
        target.compute_normalization(),
    )
    total, buffer = 0.0, np.empty(_CHUNK_SIZE)
    for start in range(0, len(target.flat), _CHUNK_SIZE):
        chunk = slice(start, start + _CHUNK_SIZE)
        values = target.flat[chunk]
        ratios = buffer[: len(values)]
        _compute_ratios(predicted.flat[chunk], normalization, values, (offset, factor), ratios)
        # NumPy's log is vectorized, and Numba's is not.
        total += _sum_products(values, offset, np.log(ratios, out=ratios), 0.0)
    return total * factor


def emd(prediction: ArrayLike, density: ArrayLike) -> float:
    """Compute the earth mover's distance (EMD) between two maps as distributions.

    The maps are compared on a grid of 32-pixel cells. Above 4 megapixels the grid is coarser, but
    the unit stays the same. This function requires the extra ``emd``.

    Parameters
    ----------
    prediction : array_like
        The (H, W) map to score, without negative values.
    density : array_like
        The (H, W) fixation density, such as `density_map` returns.

    Returns
    -------
    float
        The distance in units of 32 pixels. It is 0 for equal distributions, and lower is better.

    References
    ----------
    Rubner, Tomasi and Guibas (2000). The earth mover's distance as a metric for image retrieval.
    International Journal of Computer Vision 40, 99-121. doi:10.1023/a:1026543900054

    Examples
    --------
    >>> import numpy as np
    >>> from colorsal.metrics import emd
    >>> left = np.zeros((32, 320))
    >>> left[:, 64:96] = 1
    >>> round(emd(left, np.roll(left, 96, axis=1)))
    3
    """
    require_extra("emd")
    import ot  # deferred import: it loads torch and CuPy if they are installed

    predicted, target = _validate_map_pair(prediction, density)
    height, width = target.shape
    cell_size = max(_EMD_CELL_SIZE, math.sqrt(height * width / _EMD_MAX_CELL_COUNT))
    grid_shape = math.ceil(height / cell_size), math.ceil(width / cell_size)

    def downsample(values: ValidatedMap, scale: float | None) -> Array:
        offset, _ = values.compute_normalization()
        downsampled = resize_cubic(values.flat.reshape(values.shape), grid_shape, scale) - offset
        return np.asarray(downsampled / downsampled.sum())

    surplus = downsample(predicted, None) - downsample(target, 1 / cell_size)
    sources, sinks = surplus > 0, surplus < 0
    if not sources.any() or not sinks.any():
        return 0.0
    cdist = import_scipy_module("spatial.distance").cdist
    costs = cdist(np.argwhere(sources), np.argwhere(sinks)) * (cell_size / _EMD_CELL_SIZE)
    supply, demand = surplus[sources], -surplus[sinks]
    distance = ot.emd2(supply / supply.sum(), demand / demand.sum(), costs, numItermax=10**8)
    return float(distance * supply.sum())


def mutual_information(prediction: ArrayLike, density: ArrayLike, *, bins: int = 256) -> float:
    """Compute the mutual information between the values of two maps.

    Parameters
    ----------
    prediction : array_like
        The (H, W) map to score, in any range.
    density : array_like
        The (H, W) fixation density, such as `density_map` returns.
    bins : int
        The number of histogram bins for each map's range, from 2 to 4,096.

    Returns
    -------
    float
        The information in bits. It is 0 for unrelated maps, and higher is better.

    Examples
    --------
    >>> from colorsal.metrics import mutual_information
    >>> round(mutual_information([[0, 0, 1, 1]], [[5, 5, 2, 2]]), 3)
    1.0
    """
    parameters.validate_number("bins", parameters.validate_integer("bins", bins, 2), 2, 4096)
    predicted_bins, target_bins = (
        np.minimum((values.normalize_range().ravel() * bins).astype(np.intp), bins - 1)
        for values in _validate_map_pair(prediction, density)
    )
    joint = np.bincount(predicted_bins * bins + target_bins, minlength=bins**2).reshape(bins, bins)

    def compute_entropy(counts: Array) -> float:
        probabilities = counts[counts > 0] / len(target_bins)
        return float(-(probabilities * np.log2(probabilities)).sum())

    marginal_entropy = compute_entropy(joint.sum(axis=0)) + compute_entropy(joint.sum(axis=1))
    return max(marginal_entropy - compute_entropy(joint), 0.0)


def _validate_map_pair(
    prediction: ArrayLike, density: ArrayLike
) -> tuple[ValidatedMap, ValidatedMap]:
    predicted = validate_map(prediction, "prediction")
    return predicted, validate_map(density, "density", predicted.shape)


_Normalization = tuple[float, float]  # offset and factor


@compile_reduction_kernel
def _sum_products(x: Array, x_offset: float, y: Array, y_offset: float) -> float:
    total = 0.0
    for i in range(len(x)):
        total += (x[i] - x_offset) * (y[i] - y_offset)
    return total


@compile_reduction_kernel
def _compute_histogram_intersection(
    x: Array, x_normalization: _Normalization, y: Array, y_normalization: _Normalization
) -> float:
    total = 0.0
    for i in range(len(x)):
        p = (x[i] - x_normalization[0]) * x_normalization[1]
        q = (y[i] - y_normalization[0]) * y_normalization[1]
        total += p if p < q else q
    return total


@compile_kernel
def _compute_ratios(
    x: Array,
    x_normalization: _Normalization,
    y: Array,
    y_normalization: _Normalization,
    output: Array,
) -> None:
    """Compute the probability ratio y / x, regularized as in the MIT benchmark."""
    for i in range(len(output)):
        p = (x[i] - x_normalization[0]) * x_normalization[1]
        output[i] = EPSILON + (y[i] - y_normalization[0]) * y_normalization[1] / (p + EPSILON)
