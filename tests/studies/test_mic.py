import csv
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import entropy

from colorsal.studies import mic
from tests.support import get_shared_path

ESTIMATORS = ["mic_approx", "mic_e"]


@pytest.mark.parametrize("est", ESTIMATORS)
def test_values_match_minepy(est):
    rows = list(csv.DictReader(get_shared_path("reference/mic/expected.csv").read_text().split()))
    assert len(rows) == 12
    with np.load(get_shared_path("reference/mic/pairs.npz")) as pairs:
        for row in rows:
            actual = mic(pairs[f"{row['name']}/x"], pairs[f"{row['name']}/y"], est=est)
            assert actual == pytest.approx(float(row[est]), abs=1e-6), row["name"]


@pytest.mark.parametrize("seed", range(8))
def test_value_matches_exhaustive_search(seed):
    """12 points allow 6 cells at this alpha, and divide evenly into 2 or 3 rows."""
    x, y = np.random.default_rng(seed).permuted([np.arange(12)] * 2, axis=1)

    def compute_grid_score(column_values, row_values, rows, cuts):
        joint = np.histogram2d(
            column_values, row_values * rows // 12, ([0, *cuts, 12], range(rows + 1))
        )[0]
        information = entropy(joint.sum(0)) + entropy(joint.sum(1)) - entropy(joint, axis=None)
        return information / np.log(min(rows, len(cuts) + 1))

    expected = max(
        compute_grid_score(*axes, rows, cuts)
        for axes in ((x, y), (y, x))
        for rows, count in ((2, 1), (2, 2), (3, 1))
        for cuts in combinations(range(1, 12), count)
    )
    assert mic(x, y, alpha=0.75) == pytest.approx(expected)


@given(
    st.integers(2, 300),
    st.sampled_from([1, 3, 1000]),
    st.sampled_from(ESTIMATORS),
    st.integers(0, 99),
)
def test_value_depends_only_on_ranks(count, levels, est, seed):
    rng = np.random.default_rng(seed)
    x, y = rng.integers(0, levels, count), rng.integers(0, 20, count)
    order, value = rng.permutation(count), mic(x, y, est=est)
    assert 0 <= value <= (levels > 1)
    assert mic(np.exp(y[order]), x[order] * 3 - 1, est=est) == pytest.approx(value, abs=1e-12)


@pytest.mark.parametrize(
    ("x", "y", "options", "message"),
    [
        ([1, np.nan], [1, 2], {}, "NaN"),
        ([1, 2], [1, np.inf], {}, "infinity"),
        ([1, 2, 3], [1, 2], {}, r"\(3,\) and \(2,\)"),
        ([1], [1], {}, "at least 2"),
        ([1, 2], [1, 2], {"alpha": 0}, "alpha"),
        ([1, 2], [1, 2], {"c": -1}, "c must"),
        ([1, 2], [1, 2], {"est": "tic"}, "est"),
        (np.zeros(2_000_000), np.zeros(2_000_000), {}, "at most 4096"),
    ],
)
def test_invalid_input_is_rejected(x, y, options, message):
    with pytest.raises(ValueError, match=message):
        mic(x, y, **options)
