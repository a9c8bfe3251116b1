"""Metrics against an object mask. Each first min-max normalizes the prediction."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from colorsal._image.validation import make_read_only
from colorsal._util.jit import compile_gil_kernel, compile_kernel, compile_reduction_kernel
from colorsal._util.types import Array
from colorsal.metrics import _s_measure, _weighted_f
from colorsal.metrics._inputs import EPSILON, ValidatedMap, validate_mask

_BETA_SQUARED = 0.3
_THRESHOLD_COUNT = 256


class _ThresholdMetrics(ABC):
    """The metrics that are derived from the confusion matrix at each threshold."""

    @property
    @abstractmethod
    def counts(self) -> Array:
        """True and predicted positives per threshold. The adaptive threshold is last."""

    @cached_property
    def precision(self) -> Array:
        true_positives, predicted_positives = self.counts[:, :-1]
        return np.asarray(true_positives / np.maximum(predicted_positives, 1))

    @cached_property
    def recall(self) -> Array:
        return self.counts[0, :-1] / max(self.counts[0, 0], 1)

    @property
    def f_curve(self) -> Array:
        return self._curves[0, :-1]

    @property
    def e_curve(self) -> Array:
        return self._curves[1, :-1]

    @property
    def f_adaptive(self) -> float:
        return float(self._curves[0, -1])

    @property
    def f_mean(self) -> float:
        return float(self.f_curve.mean())

    @property
    def f_max(self) -> float:
        return float(self.f_curve.max())

    @property
    def e_adaptive(self) -> float:
        return float(self._curves[1, -1])

    @property
    def e_mean(self) -> float:
        return float(self.e_curve.mean())

    @property
    def e_max(self) -> float:
        return float(self.e_curve.max())

    @property
    def iou(self) -> float:
        intersection, predicted_area = self.counts[:, _THRESHOLD_COUNT // 2]
        union = self.counts[0, 0] + predicted_area - intersection
        return float(intersection / union) if union else 1.0

    @property
    def dice(self) -> float:
        return 2 * self.iou / (1 + self.iou)

    @cached_property
    def _curves(self) -> Array:
        return _compute_f_and_e_curves(make_read_only(self.counts))


class ThresholdScores(_ThresholdMetrics):
    """Threshold metrics from precomputed `counts`."""

    def __init__(self, counts: Array) -> None:
        self._counts = counts

    @property
    def counts(self) -> Array:
        return self._counts


class ObjectScores(_ThresholdMetrics):
    """All object scores of one map. Each is computed when you first read it.

    A curve has one value for each threshold t from 0 to 255, which selects the pixels whose value P
    has floor(255 P) >= t. The max F and max E of a dataset are the peaks of the mean curves, and
    not the means of the peaks.

    Parameters
    ----------
    prediction : array_like
        The (H, W) map to score, in any range.
    mask : array_like
        The ground truth, as an (H, W) array of bool, 0 and 1, or 0 and 255.

    Attributes
    ----------
    mae, s_measure, weighted_f, iou, dice : float
        What the functions of the same names return.
    f_adaptive, f_mean, f_max, e_adaptive, e_mean, e_max : float
        What the functions of the same names return.
    precision, recall, f_curve, e_curve : ndarray
        The curves, of 256 values each.

    Examples
    --------
    >>> from colorsal.metrics import ObjectScores
    >>> scores = ObjectScores([[0, 200], [50, 200]], [[0, 1], [0, 1]])
    >>> scores.mae, scores.f_curve.shape
    (0.0625, (256,))
    """

    NAMES = (
        *("mae", "s_measure", "weighted_f"),
        *("f_adaptive", "f_mean", "f_max", "e_adaptive", "e_mean", "e_max"),
    )

    def __init__(self, prediction: ArrayLike, mask: ArrayLike) -> None:
        self._normalized = ValidatedMap(prediction, "prediction").normalize_range()
        self._mask = validate_mask(mask, self._normalized.shape)
        self._area = int(np.count_nonzero(self._mask))

    def as_dict(self) -> dict[str, float]:
        """Compute the nine scores of `object_scores`.

        Returns
        -------
        dict of str to float
            Each score under its name.

        Examples
        --------
        >>> from colorsal.metrics import ObjectScores
        >>> ObjectScores([[0, 200], [50, 200]], [[0, 1], [0, 1]]).as_dict()["mae"]
        0.0625
        """
        return {name: getattr(self, name) for name in self.NAMES}

    @cached_property
    def mae(self) -> float:
        return _sum_absolute_errors(self._normalized.ravel(), self._mask.ravel()) / self._mask.size

    @cached_property
    def s_measure(self) -> float:
        if self._area in (0, self._mask.size):
            return 1 - self.mae
        return _s_measure.compute_s_measure(self._normalized, self._mask)

    @cached_property
    def weighted_f(self) -> float:
        return (
            _weighted_f.compute_weighted_f(self._normalized, self._mask, self._area)
            if self._area
            else 0.0
        )

    @cached_property
    def counts(self) -> Array:
        adaptive_threshold = min(2 * float(self._normalized.mean()), 1.0)
        return _count_positives(self._normalized.ravel(), self._mask.ravel(), adaptive_threshold)


def object_scores(prediction: ArrayLike, mask: ArrayLike) -> dict[str, float]:
    """Compute the nine standard object scores at once, which is faster than one by one.

    Parameters
    ----------
    prediction : array_like
        The (H, W) map to score, in any range.
    mask : array_like
        The ground truth, as an (H, W) array of bool, 0 and 1, or 0 and 255.

    Returns
    -------
    dict of str to float
        Each score under the name of its function, such as "mae" or "s_measure".

    Examples
    --------
    >>> from colorsal.metrics import object_scores
    >>> scores = object_scores([[0, 200], [50, 200]], [[0, 1], [0, 1]])
    >>> scores["mae"], scores["f_max"]
    (0.0625, 1.0)
    """
    return ObjectScores(prediction, mask).as_dict()


def mae(prediction: ArrayLike, mask: ArrayLike) -> float:
    """Compute the mean absolute error between a map and a mask.

    Parameters
    ----------
    prediction : array_like
        The (H, W) map to score, in any range.
    mask : array_like
        The ground truth, as an (H, W) array of bool, 0 and 1, or 0 and 255.

    Returns
    -------
    float
        An error from 0 to 1, where 0 is best.

    References
    ----------
    Perazzi, Krähenbühl, Pritch and Hornung (2012). Saliency filters: Contrast based filtering for
    salient region detection. CVPR.

    Examples
    --------
    >>> from colorsal.metrics import mae
    >>> round(mae([[0, 200, 90], [50, 200, 0]], [[0, 1, 0], [1, 1, 0]]), 3)
    0.2
    """
    return ObjectScores(prediction, mask).mae


def s_measure(prediction: ArrayLike, mask: ArrayLike) -> float:
    """Compute the S-measure, the structural similarity of a map and a mask.

    For an empty or a full mask, it is one minus the mean absolute error.

    Parameters
    ----------
    prediction : array_like
        The (H, W) map to score, in any range.
    mask : array_like
        The ground truth, as an (H, W) array of bool, 0 and 1, or 0 and 255.

    Returns
    -------
    float
        A score from 0 to 1, where 1 is best.

    References
    ----------
    Fan, Cheng, Liu, Li and Borji (2017). Structure-measure: A new way to evaluate foreground maps.
    ICCV, 4548-4557.

    Examples
    --------
    >>> from colorsal.metrics import s_measure
    >>> round(s_measure([[0, 200, 90], [50, 200, 0]], [[0, 1, 0], [1, 1, 0]]), 3)
    0.635
    """
    return ObjectScores(prediction, mask).s_measure


def weighted_f(prediction: ArrayLike, mask: ArrayLike) -> float:
    """Compute the weighted F-measure, which weights each error by its location.

    Precision and recall weigh the same (β² = 1). The score is 0 for an empty mask.

    Parameters
    ----------
    prediction : array_like
        The (H, W) map to score, in any range.
    mask : array_like
        The ground truth, as an (H, W) array of bool, 0 and 1, or 0 and 255.

    Returns
    -------
    float
        A score from 0 to 1, where 1 is best.

    References
    ----------
    Margolin, Zelnik-Manor and Tal (2014). How to evaluate foreground maps? CVPR.

    Examples
    --------
    >>> from colorsal.metrics import weighted_f
    >>> round(weighted_f([[0, 200, 90], [50, 200, 0]], [[0, 1, 0], [1, 1, 0]]), 3)
    0.916
    """
    return ObjectScores(prediction, mask).weighted_f


def iou(prediction: ArrayLike, mask: ArrayLike) -> float:
    """Compute the intersection over union (IoU) of a mask and a thresholded map.

    The threshold is the middle of the map's range. The score is 1 if both are empty.

    Parameters
    ----------
    prediction : array_like
        The (H, W) map to score, in any range.
    mask : array_like
        The ground truth, as an (H, W) array of bool, 0 and 1, or 0 and 255.

    Returns
    -------
    float
        A score from 0 to 1, where 1 is best.

    Examples
    --------
    >>> from colorsal.metrics import iou
    >>> round(iou([[0, 200, 90], [50, 200, 0]], [[0, 1, 0], [1, 1, 0]]), 3)
    0.667
    """
    return ObjectScores(prediction, mask).iou


def dice(prediction: ArrayLike, mask: ArrayLike) -> float:
    """Compute the Dice coefficient of a mask and a thresholded map.

    The threshold is the middle of the map's range. The score is 1 if both are empty.

    Parameters
    ----------
    prediction : array_like
        The (H, W) map to score, in any range.
    mask : array_like
        The ground truth, as an (H, W) array of bool, 0 and 1, or 0 and 255.

    Returns
    -------
    float
        A score from 0 to 1, where 1 is best.

    Examples
    --------
    >>> from colorsal.metrics import dice
    >>> round(dice([[0, 200, 90], [50, 200, 0]], [[0, 1, 0], [1, 1, 0]]), 3)
    0.8
    """
    return ObjectScores(prediction, mask).dice


def precision_recall_curve(prediction: ArrayLike, mask: ArrayLike) -> tuple[Array, Array]:
    """Compute precision and recall at each threshold from 0 to 255.

    Either is 0 where its denominator is 0.

    Parameters
    ----------
    prediction : array_like
        The (H, W) map to score, in any range.
    mask : array_like
        The ground truth, as an (H, W) array of bool, 0 and 1, or 0 and 255.

    Returns
    -------
    precision, recall : ndarray
        256 values each.

    Examples
    --------
    >>> from colorsal.metrics import precision_recall_curve
    >>> precision, recall = precision_recall_curve([[0, 100, 200]], [[0, 0, 1]])
    >>> float(precision[100]), float(recall[100])
    (0.5, 1.0)
    """
    scores = ObjectScores(prediction, mask)
    return scores.precision, scores.recall


def f_adaptive(prediction: ArrayLike, mask: ArrayLike) -> float:
    """Compute the F-measure at a threshold of twice the map's mean.

    The F-measure is a weighted harmonic mean of precision and recall, here with β² = 0.3.

    Parameters
    ----------
    prediction : array_like
        The (H, W) map to score, in any range.
    mask : array_like
        The ground truth, as an (H, W) array of bool, 0 and 1, or 0 and 255.

    Returns
    -------
    float
        A score from 0 to 1, where 1 is best.

    References
    ----------
    Achanta, Hemami, Estrada and Süsstrunk (2009). Frequency-tuned salient region detection. CVPR.

    Examples
    --------
    >>> from colorsal.metrics import f_adaptive
    >>> round(f_adaptive([[0, 200, 90], [50, 200, 0]], [[0, 1, 0], [1, 1, 0]]), 3)
    0.897
    """
    return ObjectScores(prediction, mask).f_adaptive


def f_mean(prediction: ArrayLike, mask: ArrayLike) -> float:
    """Compute the F-measure at 256 thresholds, and return the mean.

    The F-measure is a weighted harmonic mean of precision and recall, here with β² = 0.3.

    Parameters
    ----------
    prediction : array_like
        The (H, W) map to score, in any range.
    mask : array_like
        The ground truth, as an (H, W) array of bool, 0 and 1, or 0 and 255.

    Returns
    -------
    float
        A score from 0 to 1, where 1 is best.

    References
    ----------
    Achanta, Hemami, Estrada and Süsstrunk (2009). Frequency-tuned salient region detection. CVPR.

    Examples
    --------
    >>> from colorsal.metrics import f_mean
    >>> round(f_mean([[0, 200, 90], [50, 200, 0]], [[0, 1, 0], [1, 1, 0]]), 3)
    0.825
    """
    return ObjectScores(prediction, mask).f_mean


def f_max(prediction: ArrayLike, mask: ArrayLike) -> float:
    """Compute the F-measure at 256 thresholds, and return the highest.

    The F-measure is a weighted harmonic mean of precision and recall, here with β² = 0.3.

    Parameters
    ----------
    prediction : array_like
        The (H, W) map to score, in any range.
    mask : array_like
        The ground truth, as an (H, W) array of bool, 0 and 1, or 0 and 255.

    Returns
    -------
    float
        A score from 0 to 1, where 1 is best.

    References
    ----------
    Achanta, Hemami, Estrada and Süsstrunk (2009). Frequency-tuned salient region detection. CVPR.

    Examples
    --------
    >>> from colorsal.metrics import f_max
    >>> round(f_max([[0, 200, 90], [50, 200, 0]], [[0, 1, 0], [1, 1, 0]]), 3)
    0.897
    """
    return ObjectScores(prediction, mask).f_max


def e_adaptive(prediction: ArrayLike, mask: ArrayLike) -> float:
    """Compute the E-measure at a threshold of twice the map's mean.

    The E-measure (enhanced-alignment measure) compares a thresholded map with the mask, each
    relative to its own mean. As published, it divides by the number of pixels minus one, so it can
    slightly exceed 1.

    Parameters
    ----------
    prediction : array_like
        The (H, W) map to score, in any range.
    mask : array_like
        The ground truth, as an (H, W) array of bool, 0 and 1, or 0 and 255.

    Returns
    -------
    float
        A score from 0 to about 1, where higher is better.

    References
    ----------
    Fan, Gong, Cao, Ren, Cheng and Borji (2018). Enhanced-alignment measure for binary foreground
    map evaluation. IJCAI, 698-704.

    Examples
    --------
    >>> from colorsal.metrics import e_adaptive
    >>> round(e_adaptive([[0, 200, 90], [50, 200, 0]], [[0, 1, 0], [1, 1, 0]]), 3)
    0.939
    """
    return ObjectScores(prediction, mask).e_adaptive


def e_mean(prediction: ArrayLike, mask: ArrayLike) -> float:
    """Compute the E-measure at 256 thresholds, and return the mean.

    The E-measure (enhanced-alignment measure) compares a thresholded map with the mask, each
    relative to its own mean. As published, it divides by the number of pixels minus one, so it can
    slightly exceed 1.

    Parameters
    ----------
    prediction : array_like
        The (H, W) map to score, in any range.
    mask : array_like
        The ground truth, as an (H, W) array of bool, 0 and 1, or 0 and 255.

    Returns
    -------
    float
        A score from 0 to about 1, where higher is better.

    References
    ----------
    Fan, Gong, Cao, Ren, Cheng and Borji (2018). Enhanced-alignment measure for binary foreground
    map evaluation. IJCAI, 698-704.

    Examples
    --------
    >>> from colorsal.metrics import e_mean
    >>> round(e_mean([[0, 200, 90], [50, 200, 0]], [[0, 1, 0], [1, 1, 0]]), 3)
    0.909
    """
    return ObjectScores(prediction, mask).e_mean


def e_max(prediction: ArrayLike, mask: ArrayLike) -> float:
    """Compute the E-measure at 256 thresholds, and return the highest.

    The E-measure (enhanced-alignment measure) compares a thresholded map with the mask, each
    relative to its own mean. As published, it divides by the number of pixels minus one, so it can
    slightly exceed 1.

    Parameters
    ----------
    prediction : array_like
        The (H, W) map to score, in any range.
    mask : array_like
        The ground truth, as an (H, W) array of bool, 0 and 1, or 0 and 255.

    Returns
    -------
    float
        A score from 0 to about 1, where higher is better.

    References
    ----------
    Fan, Gong, Cao, Ren, Cheng and Borji (2018). Enhanced-alignment measure for binary foreground
    map evaluation. IJCAI, 698-704.

    Examples
    --------
    >>> from colorsal.metrics import e_max
    >>> round(e_max([[0, 200, 90], [50, 200, 0]], [[0, 1, 0], [1, 1, 0]]), 3)
    0.939
    """
    return ObjectScores(prediction, mask).e_max


@compile_reduction_kernel
def _sum_absolute_errors(normalized: Array, mask: Array) -> float:
    total = 0.0
    for i in range(len(normalized)):
        total += abs(normalized[i] - mask[i])
    return total


@compile_kernel
def _count_positives(normalized: Array, mask: Array, adaptive_threshold: float) -> Array:
    # Adjacent pixels often have the same level, so four histograms are interleaved.
    histograms = np.zeros((4, 2, _THRESHOLD_COUNT), np.int64)
    for i in range(len(normalized)):
        histograms[i & 3, np.uint8(mask[i]), np.uint8(normalized[i] * 255)] += 1
    counts = np.empty((2, _THRESHOLD_COUNT + 1))
    true_positives = predicted_positives = 0
    for level in range(_THRESHOLD_COUNT - 1, -1, -1):
        for lane in range(4):
            true_positives += histograms[lane, 1, level]
            predicted_positives += histograms[lane, 0, level] + histograms[lane, 1, level]
        counts[0, level], counts[1, level] = true_positives, predicted_positives
    true_positives = predicted_positives = 0
    for i in range(len(normalized)):
        predicted_positives += normalized[i] >= adaptive_threshold
        true_positives += (normalized[i] >= adaptive_threshold) & mask[i]
    counts[0, -1], counts[1, -1] = true_positives, predicted_positives
    return counts


@compile_gil_kernel
def _compute_f_and_e_curves(counts: Array) -> Array:
    area, size = counts[0, 0], counts[1, 0]  # every pixel is positive at threshold 0
    curves = np.empty(counts.shape)
    for level in range(counts.shape[1]):
        true_positives, predicted_positives = counts[0, level], counts[1, level]
        curves[0, level] = (
            (1 + _BETA_SQUARED)
            * true_positives
            / max(_BETA_SQUARED * area + predicted_positives, EPSILON)
        )
        total = predicted_positives if area else size - predicted_positives
        if 0 < area < size:
            total = 0.0
            # The alignment term is constant within each cell of the confusion matrix.
            for pixel_count, is_predicted, is_foreground in (
                (true_positives, 1, 1),
                (predicted_positives - true_positives, 1, 0),
                (area - true_positives, 0, 1),
                (size - area - predicted_positives + true_positives, 0, 0),
            ):
                a, b = is_predicted - predicted_positives / size, is_foreground - area / size
                total += pixel_count * (1 + 2 * a * b / (a * a + b * b + EPSILON)) ** 2 / 4
        curves[1, level] = total / max(size - 1, 1)
    return curves
