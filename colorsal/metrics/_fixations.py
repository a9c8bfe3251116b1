"""Metrics against fixated pixels, as the MIT saliency benchmark defines them.

A pixel fixated twice counts once, except in `log_likelihood`. A fixation outside the image is an
error. A constant prediction scores at chance.
"""

import numpy as np
from numpy.typing import ArrayLike

from colorsal._util import parameters
from colorsal._util.types import Array, Map
from colorsal.metrics._inputs import EPSILON, compute_fixation_indices, validate_map

_BORJI_THRESHOLDS = np.arange(10, -1, -1) * 0.1


def auc_judd(prediction: ArrayLike, fixations: ArrayLike) -> float:
    """Compute AUC-Judd, the area under the ROC curve that has a threshold at each fixation.

    No random jitter is added. Pixels that tie with a fixation count against it, which lowers the
    score of a map with flat areas. `roc_area` splits ties evenly instead.

    Parameters
    ----------
    prediction : array_like
        The (H, W) map to score, in any range.
    fixations : array_like
        The fixations, as (n, 2) points of x and y, or as a binary (H, W) map.

    Returns
    -------
    float
        A score from 0 to 1, where 0.5 is chance and 1 is best.

    References
    ----------
    Bylinskii, Judd, Oliva, Torralba and Durand (2019). What do different evaluation metrics tell us
    about saliency models? IEEE Transactions on Pattern Analysis and Machine Intelligence.

    Examples
    --------
    >>> from colorsal.metrics import auc_judd
    >>> auc_judd([[0, 1, 2], [3, 4, 9]], [(2, 1)])
    1.0
    """
    values = validate_map(prediction, "prediction")
    thresholds = np.sort(values.sample(fixations))[::-1]
    pixel_count, fixation_count = len(values.flat), len(thresholds)
    if values.is_constant or fixation_count == pixel_count:
        return 0.5
    selected_counts = pixel_count - np.searchsorted(values.sorted_values, thresholds)
    hit_counts = np.arange(1, fixation_count + 1)
    return _integrate_curve(
        (selected_counts - hit_counts) / (pixel_count - fixation_count), hit_counts / fixation_count
    )


def auc_borji(prediction: ArrayLike, fixations: ArrayLike) -> float:
    """Compute AUC-Borji, the area under the ROC curve at thresholds that are 0.1 apart.

    All pixels serve as negatives, where the benchmark's code draws them at random.

    Parameters
    ----------
    prediction : array_like
        The (H, W) map to score, in any range.
    fixations : array_like
        The fixations, as (n, 2) points of x and y, or as a binary (H, W) map.

    Returns
    -------
    float
        A score from 0 to 1, where 0.5 is chance and 1 is best.

    References
    ----------
    Bylinskii, Judd, Oliva, Torralba and Durand (2019). What do different evaluation metrics tell us
    about saliency models? IEEE Transactions on Pattern Analysis and Machine Intelligence.

    Examples
    --------
    >>> from colorsal.metrics import auc_borji
    >>> round(auc_borji([[0, 1, 2], [3, 4, 9]], [(2, 1), (0, 1)]), 3)
    0.75
    """
    values = validate_map(prediction, "prediction")
    normalized = values.normalize_range().ravel()
    fixated = normalized[np.unique(compute_fixation_indices(fixations, values.shape))]
    false_positive_rates, true_positive_rates = (
        np.array([np.count_nonzero(samples >= t) for t in _BORJI_THRESHOLDS]) / len(samples)
        for samples in (normalized, fixated)
    )
    return _integrate_curve(false_positive_rates, true_positive_rates)


def roc_curve(prediction: ArrayLike, fixations: ArrayLike) -> tuple[Array, Array]:
    """Compute the ROC curve of a map as a detector of fixations.

    For each threshold, the curve gives the fractions of all pixels and of the fixated pixels
    that exceed it.

    Parameters
    ----------
    prediction : array_like
        The (H, W) map to score, in any range.
    fixations : array_like
        The fixations, as (n, 2) points of x and y, or as a binary (H, W) map.

    Returns
    -------
    false_positive_rate, true_positive_rate : ndarray
        The points of the curve, from (0, 0) to (1, 1).

    Examples
    --------
    >>> from colorsal.metrics import roc_curve
    >>> [rates.tolist() for rates in roc_curve([[0, 1, 2, 3]], [(2, 0)])]
    [[0.0, 0.25, 0.5, 1.0], [0.0, 0.0, 1.0, 1.0]]
    """
    values = validate_map(prediction, "prediction")
    return _compute_roc_curve(values.sample(fixations), values.sorted_values)


def roc_area(prediction: ArrayLike, fixations: ArrayLike) -> float:
    """Compute the area under `roc_curve`.

    This is the probability that a fixated pixel has a higher value than a random pixel, with ties
    counting half.

    Parameters
    ----------
    prediction : array_like
        The (H, W) map to score, in any range.
    fixations : array_like
        The fixations, as (n, 2) points of x and y, or as a binary (H, W) map.

    Returns
    -------
    float
        A score from 0 to 1, where 0.5 is chance and 1 is best.

    References
    ----------
    Bylinskii, Judd, Oliva, Torralba and Durand (2019). What do different evaluation metrics tell us
    about saliency models? IEEE Transactions on Pattern Analysis and Machine Intelligence.

    Examples
    --------
    >>> from colorsal.metrics import roc_area
    >>> round(roc_area([[0, 1, 2], [3, 4, 9]], [(2, 1), (0, 1)]), 3)
    0.75
    """
    return _integrate_curve(*roc_curve(prediction, fixations))


def shuffled_auc(prediction: ArrayLike, fixations: ArrayLike, other_fixations: ArrayLike) -> float:
    """Compute `roc_area` with the fixations on other images as the negatives.

    This variant gives no credit for predicting the center bias.

    Parameters
    ----------
    prediction : array_like
        The (H, W) map to score, in any range.
    fixations : array_like
        The fixations, as (n, 2) points of x and y, or as a binary (H, W) map.
    other_fixations : array_like
        The fixations on other images, in this image's pixels and in either form.

    Returns
    -------
    float
        A score from 0 to 1, where 0.5 is chance and 1 is best.

    References
    ----------
    Bylinskii, Judd, Oliva, Torralba and Durand (2019). What do different evaluation metrics tell us
    about saliency models? IEEE Transactions on Pattern Analysis and Machine Intelligence.

    Examples
    --------
    >>> from colorsal.metrics import shuffled_auc
    >>> round(shuffled_auc([[0, 1, 2], [3, 4, 9]], [(2, 1), (0, 1)], [(0, 0), (1, 1)]), 3)
    0.75
    """
    values = validate_map(prediction, "prediction")
    negatives = values.sample(other_fixations, "other_fixations", unique=False)
    return _integrate_curve(*_compute_roc_curve(values.sample(fixations), np.sort(negatives)))


def nss(prediction: ArrayLike, fixations: ArrayLike) -> float:
    """Compute the normalized scanpath saliency (NSS), the map's mean z-score at the fixations.

    Parameters
    ----------
    prediction : array_like
        The (H, W) map to score, in any range.
    fixations : array_like
        The fixations, as (n, 2) points of x and y, or as a binary (H, W) map.

    Returns
    -------
    float
        A number of standard deviations, where 0 is chance and higher is better.

    References
    ----------
    Peters, Iyer, Itti and Koch (2005). Components of bottom-up gaze allocation in natural images.
    Vision Research 45, 2397-2416. doi:10.1016/j.visres.2005.03.019

    Examples
    --------
    >>> from colorsal.metrics import nss
    >>> round(nss([[0, 1, 2], [3, 4, 9]], [(2, 1), (0, 1)]), 3)
    0.889
    """
    values = validate_map(prediction, "prediction")
    fixated = float(values.sample(fixations).mean(dtype=np.float64))
    mean, std = values.compute_mean_and_std()
    return (fixated - mean) / std if std else 0.0


def information_gain(prediction: ArrayLike, fixations: ArrayLike, baseline: ArrayLike) -> float:
    """Compute how much better a map predicts fixations than a baseline map does.

    Each map becomes a distribution by subtracting its minimum and dividing by its sum.

    Parameters
    ----------
    prediction : array_like
        The (H, W) map to score, in any range.
    fixations : array_like
        The fixations, as (n, 2) points of x and y, or as a binary (H, W) map.
    baseline : array_like
        The (H, W) map to compare with, such as a centered Gaussian.

    Returns
    -------
    float
        Bits per fixation. It is above 0 if the prediction is better than the baseline.

    References
    ----------
    Kümmerer, Wallis and Bethge (2015). Information-theoretic model comparison unifies saliency
    metrics. PNAS 112, 16054-16059.

    Examples
    --------
    >>> from colorsal.metrics import information_gain
    >>> round(information_gain([[0, 1], [1, 2]], [(1, 1)], [[1, 1], [1, 1]]), 3)
    1.0
    """
    predicted = validate_map(prediction, "prediction")
    log_likelihoods = []
    for values in (predicted, validate_map(baseline, "baseline", predicted.shape)):
        offset, factor = values.compute_normalization(values.minimum)
        probabilities = (values.sample(fixations).astype(np.float64) - offset) * factor
        log_likelihoods.append(np.log2(EPSILON + probabilities).mean())
    return float(log_likelihoods[0] - log_likelihoods[1])


def log_likelihood(prediction: ArrayLike, fixations: ArrayLike) -> float:
    """Compute the mean log-likelihood of the fixations, relative to the uniform distribution.

    The map is divided by its sum. Every fixation counts, including repeats of a pixel. A
    probability below 2^-52 is raised to that value, so the result is finite.

    Parameters
    ----------
    prediction : array_like
        The (H, W) density to score, without negative values. Exponentiate a log density first.
    fixations : array_like
        The fixations, as (n, 2) points of x and y, or as a binary (H, W) map.

    Returns
    -------
    float
        Bits per fixation, where 0 is chance and higher is better.

    References
    ----------
    Kümmerer, Wallis and Bethge (2015). Information-theoretic model comparison unifies saliency
    metrics. PNAS 112, 16054-16059.

    Examples
    --------
    >>> from colorsal.metrics import log_likelihood
    >>> log_likelihood([[0.125, 0.125], [0.25, 0.5]], [(1, 1)])
    1.0
    """
    values = validate_map(prediction, "prediction")
    offset, factor = values.compute_normalization()
    probabilities = (values.sample(fixations, unique=False).astype(np.float64) - offset) * factor
    return float(np.log2(np.maximum(probabilities, EPSILON) * len(values.flat)).mean())


def density_map(fixations: ArrayLike, shape: tuple[int, int], sigma: float) -> Map:
    """Blur fixations into a density map.

    Parameters
    ----------
    fixations : array_like
        (n, 2) points of x and y, or a binary (H, W) map.
    shape : tuple of int
        The height and width of the image.
    sigma : float
        The standard deviation of the Gaussian in pixels, usually one degree of visual angle. The
        Gaussian is truncated at 4 sigma.

    Returns
    -------
    ndarray
        float32 (H, W), with a peak of 1.

    Examples
    --------
    >>> from colorsal.metrics import density_map
    >>> density = density_map([(2, 1)], (3, 5), sigma=1)
    >>> float(density[1, 2]), round(float(density[1, 3]), 3)
    (1.0, 0.607)
    """
    sigma = parameters.validate_number("sigma", sigma, 0.01, 1e6)
    rows, columns = np.divmod(np.unique(compute_fixation_indices(fixations, shape)), shape[1])

    def compute_kernel_matrix(length: int) -> Array:
        """Return a matrix whose row i is the Gaussian centered on pixel i."""
        offsets = np.arange(1 - length, length)
        kernel = np.exp(-0.5 * (offsets / sigma) ** 2) * (np.abs(offsets) <= int(4 * sigma + 0.5))
        return np.lib.stride_tricks.sliding_window_view(kernel.astype(np.float32), length)[::-1]

    vertical_kernels, horizontal_kernels = map(compute_kernel_matrix, shape)
    fixated_rows, row_starts = np.unique(rows, return_index=True)
    blurred_rows = np.array(
        [
            horizontal_kernels[row_columns].sum(axis=0)
            for row_columns in np.split(columns, row_starts[1:])
        ]
    )
    density: Map = vertical_kernels[fixated_rows].T @ blurred_rows
    density /= density.max()
    return density


def _compute_roc_curve(positives: Array, sorted_negatives: Array) -> tuple[Array, Array]:
    """Return two points per threshold, which exclude and include the values equal to it."""
    thresholds = np.unique(positives)[::-1]
    rates = []
    for samples in (sorted_negatives, np.sort(positives)):
        ranks = np.searchsorted(samples, thresholds, "right"), np.searchsorted(samples, thresholds)
        rates.append(np.r_[0, 1 - np.column_stack(ranks).ravel() / len(samples), 1])
    return rates[0], rates[1]


def _integrate_curve(false_positive_rates: Array, true_positive_rates: Array) -> float:
    false_positive_rates, true_positive_rates = (
        np.r_[0, false_positive_rates, 1],
        np.r_[0, true_positive_rates, 1],
    )
    return float(
        (np.diff(false_positive_rates) * (true_positive_rates[1:] + true_positive_rates[:-1])).sum()
        / 2
    )
