"""Means and paired confidence intervals, computed from running sums."""

import math
from typing import NamedTuple

import numpy as np

from colorsal._util.jit import import_scipy_module
from colorsal._util.types import Array

_BATCH_SIZE = 24  # images whose products are summed in one step


class Estimate(NamedTuple):
    """A method's score on a dataset, and how it compares with the reference method's.

    Attributes
    ----------
    value : float
        The score.
    difference : float
        The score minus that of the reference method.
    interval : (float, float) or None
        The paired 95% confidence interval of the difference. It is None for a single image, or if
        the difference is NaN.
    """

    value: float
    difference: float
    interval: tuple[float, float] | None


class PairedStatistics:
    """Running sums of one metric for one method, paired by image with the reference method.

    A score may be a curve over thresholds. The dataset's value is then the peak of the mean curve,
    and the two methods are compared at their respective peaks.
    """

    def __init__(self, length: int) -> None:
        self._count = 0
        self._has_difference = False
        self._sums = np.zeros((2, length))
        self._sums_of_squares = np.zeros((2, length))
        self._cross_products = np.zeros((length, length))
        self._pending: list[tuple[Array, Array]] = []

    def add(self, score: Array, reference_score: Array) -> None:
        self._pending.append((score, reference_score))
        if len(self._pending) == _BATCH_SIZE:
            self._flush()

    def _flush(self) -> None:
        if self._pending:
            pairs: Array = np.array(self._pending)
            self._count += len(pairs)
            self._sums += pairs.sum(axis=0)
            self._sums_of_squares += (pairs**2).sum(axis=0)
            self._has_difference |= bool((pairs[:, 0] != pairs[:, 1]).any())
            self._cross_products += pairs[:, 0].T @ pairs[:, 1]
            self._pending.clear()

    def compute_mean(self) -> Array:
        self._flush()
        return np.asarray(self._sums[0] / self._count)

    def compute_estimate(self, scale: float = 1) -> Estimate:
        """Return the estimate, multiplied by the constant `scale`."""
        value, difference, standard_error = (scale * term for term in self._compute_moments())
        if math.isnan(standard_error):
            return Estimate(value, difference, None)
        margin = 0.0
        if standard_error:  # otherwise SciPy need not be imported
            quantile = import_scipy_module("special").stdtrit(self._count - 1, 0.975)
            margin = float(quantile * standard_error)
        return Estimate(value, difference, (difference - margin, difference + margin))

    def compute_p_value(self) -> float:
        """Return the two-sided p-value of the paired t-test, or NaN if it is undefined."""
        _, difference, standard_error = self._compute_moments()
        if not standard_error:
            return float(difference == 0)
        statistic = -abs(difference) / standard_error
        return float(2 * import_scipy_module("special").stdtr(self._count - 1, statistic))

    def _compute_moments(self) -> tuple[float, float, float]:
        """Return the mean, the mean difference and the standard error of the difference."""
        self._flush()
        count, (peak, reference_peak) = self._count, self._sums.argmax(axis=1)
        value = float(self._sums[0, peak] / count)
        difference = value - float(self._sums[1, reference_peak] / count)
        if count < 2 or math.isnan(difference):
            return value, difference, math.nan
        if not self._has_difference:
            return value, 0.0, 0.0
        squared_differences = (
            self._sums_of_squares[0, peak]
            + self._sums_of_squares[1, reference_peak]
            - 2 * self._cross_products[peak, reference_peak]
        )
        variance = max(squared_differences - count * difference**2, 0) / (count - 1)
        return value, difference, math.sqrt(variance / count)
