"""The maximal information coefficient (Reshef et al. 2011 and 2016)."""

import numpy as np
from numpy.typing import ArrayLike

from colorsal._util import parameters
from colorsal._util.jit import compile_kernel
from colorsal._util.types import Array

ESTIMATORS = ("mic_approx", "mic_e")
MAX_CELL_COUNT = 4096

# Entropies are fixed-point integers, so that the search for their minimum vectorizes.
_FIXED_POINT_SCALE = 2.0**30
_BLOCK_SIZE = 4
_INFINITE_COST = 2**62  # the cost of an invalid column, with start > end


def mic(
    x: ArrayLike, y: ArrayLike, *, alpha: float = 0.6, c: float = 15, est: str = "mic_approx"
) -> float:
    """Compute the maximal information coefficient (MIC) of two variables.

    It measures how strongly they are related, whether or not the relation is linear. Independent
    data scores above 0, and the more so the fewer samples there are.

    Parameters
    ----------
    x, y : array_like
        The samples, which are one-dimensional, finite and of equal length n.
    alpha : float
        The grids that are tried have at most ``n ** alpha`` cells. More than 4,096 cells are
        rejected, which by default happens at about a million samples.
    c : float
        The columns of a grid are chosen among `c` times as many candidates.
    est : {"mic_approx", "mic_e"}
        The estimator of the 2011 paper, or the less biased one of the 2016 paper.

    Returns
    -------
    float
        The coefficient, from near 0 for no relation to 1 for a relation without noise.

    References
    ----------
    Reshef et al. (2011). Detecting novel associations in large data sets. Science.

    Reshef, Reshef, Finucane, Sabeti and Mitzenmacher (2016). Measuring dependence powerfully and
    equitably. Journal of Machine Learning Research 17.

    Examples
    --------
    >>> import numpy as np
    >>> from colorsal.studies import mic
    >>> x = np.linspace(-1, 1, 200)
    >>> round(mic(x, x**2), 6)
    1.0
    """
    x, y = np.asarray(x, float), np.asarray(y, float)
    if x.ndim != 1 or x.shape != y.shape or len(x) < 2:
        shapes = f"{x.shape} and {y.shape}"
        raise ValueError(f"x and y must be 1-D with the same length of at least 2, got {shapes}")
    if not (np.isfinite(x).all() and np.isfinite(y).all()):
        raise ValueError("x and y must not contain NaN or infinity")
    max_cell_count = max(int(len(x) ** parameters.validate_number("alpha", alpha, 0.01, 1)), 4)
    if max_cell_count > MAX_CELL_COUNT:
        raise ValueError(
            f"n ** alpha must be at most {MAX_CELL_COUNT}, got {max_cell_count}: "
            "subsample x and y, or lower alpha"
        )
    c = parameters.validate_number("c", c, 0.01, 1e6)
    is_mic_e = parameters.validate_choice("est", est, ESTIMATORS) == "mic_e"

    counts = np.arange(len(x) + 1)
    x_log_x = np.rint(counts * np.log(np.maximum(counts, 1)) * _FIXED_POINT_SCALE).astype(np.int64)
    axes = [np.unique(values, return_inverse=True, return_counts=True)[1:] for values in (x, y)]
    max_score = 0.0
    for (column_ranks, column_tie_counts), (row_ranks, row_tie_counts) in (axes, axes[::-1]):
        ranks = row_ranks[np.argsort(column_ranks)]
        score = _compute_max_grid_score(
            ranks, row_tie_counts, column_tie_counts, max_cell_count, c, is_mic_e, x_log_x
        )
        max_score = max(max_score, score)
    return min(max_score, 1.0)


@compile_kernel
def _partition_equally(sizes: Array, total: int, partition_count: int) -> Array:
    """Return each run's partition index, for near-equal partitions that split no run."""
    partition_indices = np.empty(len(sizes), np.int64)
    partition_index = current_size = assigned_count = 0
    target_size = total / partition_count
    for run_index in range(len(sizes)):
        extended_size = current_size + sizes[run_index]
        if current_size and abs(extended_size - target_size) >= abs(current_size - target_size):
            partition_index, current_size = partition_index + 1, 0
            target_size = (total - assigned_count) / (partition_count - partition_index)
        partition_indices[run_index] = partition_index
        current_size += sizes[run_index]
        assigned_count += sizes[run_index]
    return partition_indices


@compile_kernel
def _compute_clump_sizes(rows: Array, tie_counts: Array) -> Array:
    """Return the lengths of same-row runs. Tied points that span rows form a separate run."""
    sizes = np.zeros(len(tie_counts), np.int64)
    clump_index, start, previous_row = -1, 0, -1
    for size in tie_counts:
        row = rows[start]
        for i in range(start + 1, start + size):
            row = row if rows[i] == row else -1
        clump_index += row < 0 or row != previous_row
        sizes[clump_index] += size
        start, previous_row = start + size, row
    return sizes[: clump_index + 1]


@compile_kernel
def _compute_cumulative_counts(
    rows: Array, row_count: int, sizes: Array, max_cut_count: int
) -> Array:
    """Return cumulative point counts at each candidate cut: per row, then over all rows."""
    cut_indices = _partition_equally(sizes, len(rows), max_cut_count)
    if len(sizes) <= max_cut_count:
        for clump_index in range(len(sizes)):
            cut_indices[clump_index] = clump_index
    counts = np.zeros((row_count + 1, cut_indices[-1] + 2), np.uint32)
    start = 0
    for clump_index in range(len(sizes)):
        for i in range(start, start + sizes[clump_index]):
            counts[rows[i], cut_indices[clump_index] + 1] += 1
        counts[row_count, cut_indices[clump_index] + 1] += sizes[clump_index]
        start += sizes[clump_index]
    for row in range(row_count + 1):
        for cut in range(1, counts.shape[1]):
            counts[row, cut] += counts[row, cut - 1]
    return counts


@compile_kernel
def _compute_column_costs(counts: Array, end: int, x_log_x: Array, costs: Array) -> None:
    """Set `costs[start]` to the row entropy of column `start:end` times its point count."""
    total_counts = counts[-1]
    end_count = total_counts[end]
    for start in range(end + 1):
        costs[start] = x_log_x[np.uint32(end_count - total_counts[start])]
    for row in range(len(counts) - 1):
        row_counts = counts[row]
        end_count = row_counts[end]
        for start in range(end + 1):
            costs[start] -= x_log_x[np.uint32(end_count - row_counts[start])]


@compile_kernel
def _compute_min_costs(counts: Array, column_count: int, x_log_x: Array) -> Array:
    """Return the minimum cost of partitioning all points into at most 1, 2, ... columns."""
    cut_count = counts.shape[1]
    min_costs = np.empty((column_count, cut_count + _BLOCK_SIZE), np.int64)
    costs = np.full((_BLOCK_SIZE, cut_count), _INFINITE_COST, np.int64)
    first_costs, second_costs, third_costs, fourth_costs = costs[0], costs[1], costs[2], costs[3]
    for first in range(0, cut_count, _BLOCK_SIZE):  # 4 values of `end` per pass over `min_costs`
        last = min(first + _BLOCK_SIZE, cut_count)
        for end in range(first, last):
            _compute_column_costs(counts, end, x_log_x, costs[end - first])
            min_costs[0, end] = costs[end - first, 0]
        for column in range(1, column_count):
            min_0 = min_1 = min_2 = min_3 = _INFINITE_COST
            for start in range(last):
                prefix_cost = min_costs[column - 1, start]
                min_0 = min(min_0, prefix_cost + first_costs[start])
                min_1 = min(min_1, prefix_cost + second_costs[start])
                min_2 = min(min_2, prefix_cost + third_costs[start])
                min_3 = min(min_3, prefix_cost + fourth_costs[start])
            min_costs[column, first], min_costs[column, first + 1] = min_0, min_1
            min_costs[column, first + 2], min_costs[column, first + 3] = min_2, min_3
    return min_costs[:, cut_count - 1]


@compile_kernel
def _compute_max_grid_score(
    ranks: Array,
    row_tie_counts: Array,
    column_tie_counts: Array,
    max_cell_count: int,
    c: float,
    is_mic_e: bool,
    x_log_x: Array,
) -> float:
    """Maximize over grids with equipartitioned rows. `ranks` holds y ranks, sorted by x."""
    max_score = 0.0
    rows = np.empty(len(ranks), np.int64)
    for target_row_count in range(2, max_cell_count // 2 + 1):
        row_indices = _partition_equally(row_tie_counts, len(ranks), target_row_count)
        row_count, column_count = row_indices[-1] + 1, max_cell_count // target_row_count
        if row_count < 2:
            continue
        for i in range(len(ranks)):
            rows[i] = row_indices[ranks[i]]
        sizes = _compute_clump_sizes(rows, column_tie_counts)
        counts = _compute_cumulative_counts(rows, row_count, sizes, max(int(c * column_count), 1))
        max_column_count = min(column_count, target_row_count) if is_mic_e else column_count
        costs = _compute_min_costs(counts, max_column_count, x_log_x)
        for index in range(1, len(costs)):
            information = (costs[0] - costs[index]) / (_FIXED_POINT_SCALE * len(ranks))
            max_score = max(max_score, information / np.log(min(index + 1, row_count)))
    return max_score
