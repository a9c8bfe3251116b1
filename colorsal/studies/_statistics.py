"""Hypothesis tests and confidence intervals."""

import numpy as np

from colorsal._util.jit import import_scipy_module
from colorsal._util.types import Array


def compute_paired_p_value(first: Array, second: Array) -> float:
    """Return the two-sided paired t-test p-value, or 1 for equal inputs or a single pair."""
    differences = np.asarray(first, float) - second
    if len(differences) < 2 or not differences.any():
        return 1.0
    standard_error = differences.std(ddof=1) / np.sqrt(len(differences))
    if standard_error == 0:
        return 0.0
    t_statistic = abs(differences.mean()) / standard_error
    return float(2 * import_scipy_module("special").stdtr(len(differences) - 1, -t_statistic))


def compute_sign_test_p_value(first: Array, second: Array) -> float:
    """Return the p-value of McNemar's exact test on two boolean arrays."""
    discordant_count = int((first != second).sum())
    if not discordant_count:
        return 1.0
    first_only_count = int((first & ~second).sum())
    return float(import_scipy_module("stats").binomtest(first_only_count, discordant_count).pvalue)


def compute_proportion_interval(success_count: int, trial_count: int) -> tuple[float, float]:
    """Return the 95% Wilson score interval."""
    result = import_scipy_module("stats").binomtest(success_count, trial_count)
    lower_bound, upper_bound = result.proportion_ci(method="wilson")
    return float(lower_bound), float(upper_bound)


def find_positive_means(sums: Array, square_sums: Array) -> Array:
    """Return a mask of the means that exceed 0, at a false discovery rate of 5%.

    Uses the normal approximation of a sign-flip permutation test.
    """
    if not len(sums):
        return np.zeros(0, bool)
    stats = import_scipy_module("stats")
    p_values = stats.norm.sf(sums / np.sqrt(np.maximum(square_sums, 1e-300)))
    return np.asarray(stats.false_discovery_control(p_values) <= 0.05)
