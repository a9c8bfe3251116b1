"""Per-image measurements, against a mask or against fixations."""

import math
from collections.abc import Sequence
from functools import cached_property
from importlib.util import find_spec
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from colorsal import metrics
from colorsal._image import validation
from colorsal._util.hashing import hash_values
from colorsal._util.types import Array
from colorsal.datasets import Dataset, FixationItem, ObjectItem
from colorsal.datasets._items import resize_to_shape
from colorsal.evaluation._baselines import Baselines, count_observers
from colorsal.metrics._inputs import validate_map
from colorsal.metrics._objects import ThresholdScores

_ROC_GRID = np.linspace(0, 1, 101)
_POINT_METRICS = metrics.roc_area, metrics.auc_judd, metrics.auc_borji, metrics.nss
_FIXATION_METRICS = (
    *("roc_area", "auc_judd", "auc_borji", "nss", "cc", "sim", "kl", "emd"),
    *("shuffled_auc", "information_gain", "log_likelihood", "explained_gain"),
)
_CROSS_IMAGE_METRICS = "shuffled_auc", "information_gain", "explained_gain"


class ImageScores(NamedTuple):
    scores: dict[str, Array]  # a single value each, or a curve whose peak is the score
    curve: Array  # x and y of the curve to plot


class ImageFlags(NamedTuple):
    """Anomalies of one image and its ground truth."""

    fixations_outside: int = 0
    has_no_fixations: bool = False
    is_empty_mask: bool = False
    is_other_size: bool = False
    has_single_observer: bool = False
    training_set: str = ""  # the shipped models' training set that contains the image


class ImageScorer(Protocol):
    @property
    def flags(self) -> ImageFlags: ...

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape at which maps are scored."""

    def measure(self, saliency: Array) -> Array:
        """Return a short vector that can be cached, and from which all scores are derived."""


class MaskScorer(NamedTuple):
    mask: Array
    flags: ImageFlags = ImageFlags()

    @property
    def shape(self) -> tuple[int, ...]:
        return self.mask.shape

    def measure(self, saliency: Array) -> Array:
        saliency = resize_to_shape(saliency, self.shape)
        if saliency.dtype.kind == "f" and 0 <= saliency.min() <= saliency.max() <= 1:
            saliency = validation.convert_to_uint8(saliency)  # as in published benchmarks
        scores = metrics.ObjectScores(saliency, self.mask)
        return np.concatenate([(scores.mae, scores.s_measure, scores.weighted_f), *scores.counts])


class ObjectTask:
    metrics: tuple[str, ...] = (*metrics.ObjectScores.NAMES, "iou", "dice")
    default_metrics = "mae", "s_measure", "f_max", "e_max", "weighted_f"
    ranking_metric = "s_measure"
    axis_labels = "Recall", "Precision"

    def create_scorer(self, item: ObjectItem) -> ImageScorer:
        mask, shape = item.stored_mask()
        flags = ImageFlags(is_empty_mask=not mask.any(), is_other_size=mask.shape != shape)
        return MaskScorer(mask, flags)

    def compute_cache_key(self, item: ObjectItem) -> tuple[str, ...]:
        return "masks", item.fingerprint()

    def compute_scores(self, measurement: Array) -> ImageScores:
        thresholded = ThresholdScores(measurement[3:].reshape(2, -1))
        values = [*measurement[:3], *(getattr(thresholded, name) for name in self.metrics[3:])]
        scores = dict(zip(self.metrics, np.array(values)[:, None], strict=True))
        curves = {"f_max": thresholded.f_curve, "e_max": thresholded.e_curve}
        return ImageScores(scores | curves, np.array([thresholded.recall, thresholded.precision]))


def compute_single_image_metrics(
    saliency: ArrayLike, fixations: Array, density: ArrayLike
) -> dict[str, float]:
    """Return the fixation metrics that need no other image. Undefined ones are NaN."""
    saliency = validate_map(saliency, "prediction")
    density = validate_map(density, "density", saliency.shape)
    scores = {metric.__name__: metric(saliency, fixations) for metric in _POINT_METRICS}
    scores |= {"cc": metrics.cc(saliency, density), "sim": metrics.sim(saliency, density)}
    distribution_metrics: list[Any] = [(metrics.kl, density), (metrics.log_likelihood, fixations)]
    if is_emd_available():
        distribution_metrics.append((metrics.emd, density))
    is_distribution = saliency.minimum >= 0 or saliency.is_constant
    for metric, ground_truth in distribution_metrics:
        scores[metric.__name__] = metric(saliency, ground_truth) if is_distribution else math.nan
    return scores


class FixationScorer:
    def __init__(self, item: FixationItem, task: FixationTask) -> None:
        self._item, self._task, self._fixations = item, task, item.fixations()
        self.flags = ImageFlags(
            self._fixations.outside,
            has_no_fixations=not len(self._fixations.points),
            has_single_observer=count_observers(self._fixations) == 1,
        )

    @property
    def shape(self) -> tuple[int, ...]:
        return self._density.shape

    @cached_property
    def _density(self) -> Array:
        return self._item.density()

    @cached_property
    def _other_points(self) -> Array:
        return self._task.baselines.get_other_points(self._item.name, self.shape)

    @cached_property
    def _baseline_scores(self) -> tuple[float, float]:
        """The log-likelihood of the center bias, and the information gain of the ceiling."""
        baselines, fixations = self._task.baselines, self._fixations
        center_bias = baselines.compute_center_bias(self._item.name, fixations.points, self.shape)
        ceiling = center_bias
        if baselines.ceiling:
            ceiling = baselines.compute_ceiling(fixations, self.shape, center_bias)
        return np.log2(center_bias).mean(), np.log2(ceiling / center_bias).mean()

    def measure(self, saliency: Array) -> Array:
        values = validate_map(resize_to_shape(saliency, self.shape), "prediction")
        points = self._fixations.points
        scores = compute_single_image_metrics(values, points, self._density)
        if self._task.baselines.center_bias:
            center_bias_score, scores["ceiling_gain"] = self._baseline_scores
            scores["information_gain"] = scores["log_likelihood"] - center_bias_score
            scores["shuffled_auc"] = metrics.shuffled_auc(values, points, self._other_points)
        roc_curve = np.interp(_ROC_GRID, *metrics.roc_curve(values, points))
        return np.concatenate([[scores[name] for name in self._task.score_names], roc_curve])


class FixationTask:
    default_metrics = "auc_judd", "shuffled_auc", "nss", "cc", "sim", "kl"
    ranking_metric = "nss"
    axis_labels = "False positive rate", "True positive rate"

    def __init__(self, items: Sequence[FixationItem]) -> None:
        self.baselines = Baselines(items)
        unavailable = set() if self.baselines.center_bias else set(_CROSS_IMAGE_METRICS)
        if not self.baselines.ceiling:
            unavailable.add("explained_gain")
        if not is_emd_available():
            unavailable.add("emd")
        self.metrics = tuple(name for name in _FIXATION_METRICS if name not in unavailable)
        # explained_gain is a ratio of dataset means, so each image stores its denominator.
        self.score_names = [name.replace("explained", "ceiling") for name in self.metrics]

    def create_scorer(self, item: FixationItem) -> ImageScorer:
        return FixationScorer(item, self)

    def compute_cache_key(self, item: FixationItem) -> tuple[str, ...]:
        observers = item.fixations().observers
        observer_hash = hash_values(None if observers is None else observers.tolist())
        return *self.score_names, self.baselines.fingerprint, item.fingerprint(), observer_hash

    def compute_scores(self, measurement: Array) -> ImageScores:
        values, rates = np.split(measurement, [len(self.score_names)])
        scores = dict(zip(self.score_names, values[:, None], strict=True))
        return ImageScores(scores, np.array([_ROC_GRID, rates]))


Task = ObjectTask | FixationTask


def get_metric_names(dataset: Dataset[Any]) -> tuple[str, ...]:
    """Return all metrics for this type of ground truth. A task may lack some of them."""
    return ObjectTask.metrics if isinstance(dataset[0], ObjectItem) else _FIXATION_METRICS


def is_emd_available() -> bool:
    return find_spec("ot") is not None
