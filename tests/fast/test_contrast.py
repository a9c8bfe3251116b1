import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from colorsal import _core, dropin, fast
from colorsal._util import parallel
from colorsal.fast import _numba
from tests import reference_implementations
from tests.support import generate_small_images, load_sample, make_noise, run_on_instruction_sets


@pytest.mark.parametrize(
    ("regions", "sigma_dist"),
    [(1, 0.4), (2, 0.4), (60, 0.4), (60, 1e-4), (400, 0.4), (250, 1e6), (700, 0.05)],
)
def test_contrast_equals_the_reference_double_sum(regions, sigma_dist):
    rng = np.random.default_rng(regions)
    counts = rng.integers(1, 5000, (regions, 12), np.int32) * (rng.random((regions, 12)) < 0.2)
    colors = rng.random((12, 3), np.float32) * 100
    distances = np.linalg.norm(colors[:, None] - colors, axis=-1)
    centers = rng.random((regions, 2))
    centers[0] = 0, 1
    rows, colors = np.nonzero(counts)
    starts = np.searchsorted(rows, np.arange(regions + 1))
    csr_arrays = [np.int32(values) for values in (starts, colors, counts[rows, colors])]
    expected = reference_implementations.compute_contrast_sums(
        counts, distances, centers.tolist(), sigma_dist
    )
    for actual in run_on_instruction_sets(
        lambda: _core.compute_contrast_sums(*csr_arrays, distances, centers, sigma_dist, 2)
    ):
        np.testing.assert_allclose(actual, expected, rtol=1e-6, atol=1e-200)
    actual = _numba.sum_region_distances(*csr_arrays, distances, centers, sigma_dist)
    np.testing.assert_allclose(actual, expected, rtol=1e-9, atol=1e-200)


@settings(max_examples=60)
@given(
    generate_small_images(),
    st.sampled_from([0, 3, 50]),
    st.sampled_from([0.01, 0.4]),
    st.booleans(),
)
def test_instruction_sets_give_the_same_maps(rgb, k, sigma_dist, as_floats):
    rgb = rgb / np.float32(255) if as_floats else rgb
    first, *others = run_on_instruction_sets(
        lambda: [fast.rc(rgb, k=k, min_size=1, sigma_dist=sigma_dist), fast.hc(rgb)]
    )
    for maps in others:
        np.testing.assert_allclose(maps, first, atol=1e-6)


@given(st.integers(2, 256), st.integers(2, 64), st.integers(0, 100))
def test_distance_ties_are_broken_by_color_index(count, size, seed):
    rng, size = np.random.default_rng(seed), min(size, count)
    colors = rng.integers(0, 5, (count, 3)).astype(np.float32)
    distances, scores = np.linalg.norm(colors[:, None] - colors, axis=-1), rng.random(count)
    nearest = np.argsort(distances, kind="stable")[:, :size]
    neighbor_distances = np.take_along_axis(distances, nearest, 1).astype(float)
    weights = 1 - neighbor_distances / np.maximum(neighbor_distances.sum(1, keepdims=True), 1e-9)
    for actual in run_on_instruction_sets(
        lambda: _core.compute_neighborhood_means(distances, size, scores, np.ones(count))
    ):
        np.testing.assert_allclose(actual, (scores[nearest] * weights).mean(1), atol=1e-12)


@pytest.mark.parametrize("method", [fast.rncw, fast.hc])
def test_threads_change_no_bit_of_a_large_image(method, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    rgb = load_sample(1201, 907)
    serial, threaded = (parallel.call_with_thread_limit(count, method, rgb) for count in (1, 3))
    np.testing.assert_array_equal(serial, threaded)


def test_one_image_gets_the_cores_that_nothing_else_uses(monkeypatch):
    def get_thread_count(_):
        return parallel.get_threads_per_item()

    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr("joblib.cpu_count", lambda: 6)
    for workers in (1, 2):
        assert list(parallel.map_ordered(get_thread_count, range(3), workers)) == [1, 1, 1]
    assert get_thread_count(None) == 6
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    assert get_thread_count(None) == 2


def run_rc_on_single_pixels(rgb):
    return fast.rc(rgb, k=0, min_size=1, backend="cpu")


def run_dropin_on_single_pixels(rgb):
    labels = np.arange(rgb.size // 3).reshape(rgb.shape[:2])
    return dropin.GetRC(rgb[..., ::-1], labels, labels.size)


@pytest.mark.parametrize("method", [run_rc_on_single_pixels, run_dropin_on_single_pixels])
def test_memory_is_linear_when_each_pixel_is_a_region(method):
    rgb = make_noise(400, 500)
    tracemalloc.start()
    try:
        saliency = method(rgb)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert saliency.max() > 0.5
    assert 20 < peak / saliency.size < 120  # a full table of counts alone would take 2,048


def test_the_numba_backend_runs_a_replaced_formula(monkeypatch):
    rgb = load_sample()
    expected = fast.rncw(rgb, sigma_dist=0.05)
    kernel = _numba.sum_region_distances
    monkeypatch.setattr(_numba, "sum_region_distances", lambda *args: kernel(*args[:-1], 0.05))
    np.testing.assert_allclose(fast.rncw(rgb, backend="numba"), expected, atol=1e-5)
    assert np.abs(fast.rncw(rgb) - expected).max() > 0.1


def test_the_numba_backend_rejects_too_many_regions():
    with pytest.raises(ValueError, match=r"90,000 regions.*numba backend is 65,536"):
        fast.rc(make_noise(300, 300), k=0, min_size=1, backend="numba")
