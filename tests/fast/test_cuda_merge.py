"""The GPU's merge against the serial one. Without a GPU, it runs on tests/emulator."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from colorsal import fast
from colorsal.fast import _runner, _settings
from tests import emulator, reference_implementations
from tests.fast.images import make_adversarial_images
from tests.support import generate_small_images, load_sample, make_blobs

OPTIONS = st.fixed_dictionaries(
    {
        "weights": st.sampled_from([(1, 1, 1), _settings.RNCW_WEIGHTS]),
        "k": st.sampled_from([0, 0.5, 3, 50, 300, 1e30]),
        "min_size": st.sampled_from([0, 2, 5, 30, 200, 10**9]),
        "sigma": st.sampled_from([0, 0.1, 0.5, 1.5]),
    }
)


@pytest.fixture(params=["block", "grid"])
def merge_strategy(request, cupy, monkeypatch):
    """Whether one block or the grid merges an image. The grid leaves only 20 edges to a block."""
    if request.param == "grid":
        monkeypatch.setattr("colorsal.fast._cuda.segmenter.GRID_MERGE_PIXELS", 0)
        monkeypatch.setattr("colorsal.fast._cuda.segmenter.MAX_BLOCK_EDGES", 20)
        monkeypatch.setattr("colorsal.fast._cuda.segmenter._GRID_WINDOWS", 8)
    return request.param


def assert_equal_labels(images, **options):
    runner = _runner.create_segment_runner(
        **(fast.segment.__kwdefaults__ | options | {"backend": "cuda"})
    )
    for image, labels in zip(images, runner.predict_many(images, 1), strict=True):
        np.testing.assert_array_equal(labels, fast.segment(image, **options), strict=True)


@settings(max_examples=40)
@given(st.lists(generate_small_images(), min_size=1, max_size=3), OPTIONS)
def test_labels_equal_the_cpus(merge_strategy, images, options):
    assert_equal_labels(images, **options)


@settings(max_examples=15)
@given(
    st.lists(generate_small_images(), min_size=1, max_size=3),
    OPTIONS,
    st.sampled_from(emulator.ORDERS),
)
def test_the_order_of_threads_changes_no_label(merge_strategy, monkeypatch, images, options, order):
    monkeypatch.setattr(emulator, "order", order)
    assert_equal_labels(images, **options)


@pytest.mark.parametrize("order", emulator.ORDERS)
def test_labels_of_hard_images_equal_the_cpus(merge_strategy, monkeypatch, order):
    monkeypatch.setattr(emulator, "order", order)
    assert_equal_labels(
        [load_sample(90, 60), *make_adversarial_images(40, 60).values()], k=5, min_size=30
    )


def test_labels_equal_the_plain_algorithms(merge_strategy):
    rgb, options = make_blobs(50, 70, 3, 20), {"k": 10, "min_size": 12}
    expected = reference_implementations.segment_image(rgb, **options)
    assert expected.max() > 20
    np.testing.assert_array_equal(fast.segment(rgb, backend="cuda", **options), expected)


def test_a_narrow_blur_keeps_its_tiny_weights(cupy):
    dots = np.uint8(255) * (np.random.default_rng(0).random((30, 40)) < 0.05)
    sharp, blurred = (fast.segment(dots, k=0, min_size=0, sigma=sigma) for sigma in (0, 0.1))
    assert blurred.max() > sharp.max()  # by weights whose squares are denormal
    assert_equal_labels([dots], k=0, min_size=0, sigma=0.1)


def test_a_large_image_is_spread_over_the_grid(cupy, has_gpu):
    emulator.barrier_counts.clear()
    assert_equal_labels([load_sample(900, 600), load_sample() / np.float32(299)])
    assert has_gpu or ("run_grid_step" in emulator.barrier_counts)
    assert "merge_image" not in emulator.barrier_counts


@pytest.mark.parametrize("name", ["photo", *make_adversarial_images(1, 1)])
def test_no_image_type_needs_many_rounds(cupy, has_gpu, monkeypatch, name):
    if has_gpu:
        pytest.skip("only the emulator counts barriers")
    monkeypatch.setattr(emulator, "order", "forwards")  # which runs blocks of their real size
    emulator.barrier_counts.clear()
    images = {"photo": load_sample(200, 150), **make_adversarial_images(150, 200)}
    assert_equal_labels([images[name]])
    assert 0 < emulator.barrier_counts["merge_image"] < 2000  # for 30,000 joins
