"""RC, RNCw and HC, on every backend."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from colorsal import fast
from tests import reference_implementations
from tests.support import generate_small_images, load_sample, make_blobs, make_noise

METHODS = [fast.rncw, fast.rc, fast.hc]
TOLERANCE = 1e-4


def assert_is_map(saliency, shape):
    assert saliency.dtype == np.float32
    assert saliency.shape == shape[:2]
    assert 0 <= saliency.min() <= saliency.max() <= 1


@hypothesis_settings(max_examples=60)
@given(generate_small_images(), st.sampled_from([(1, 1, 1), (0.32, 0.28, 0.4), (0, 1, 0)]))
def test_hc_equals_the_reference(backend, rgb, weights):
    saliency = fast.hc(rgb, weights=weights, backend=backend)
    assert_is_map(saliency, rgb.shape)
    np.testing.assert_allclose(
        saliency, reference_implementations.compute_hc(rgb, weights), atol=TOLERANCE
    )


@hypothesis_settings(max_examples=60)
@given(
    generate_small_images(),
    st.sampled_from([(1, 1, 1), (0.32, 0.28, 0.4), (0, 1, 0)]),
    st.sampled_from([30, 200]),
    st.sampled_from([0.01, 0.4, 50]),
)
def test_rc_equals_the_reference(backend, rgb, weights, min_size, sigma_dist):
    options = {"weights": weights, "min_size": min_size}
    saliency = fast.rc(rgb, sigma_dist=sigma_dist, backend=backend, **options)
    assert_is_map(saliency, rgb.shape)
    expected = reference_implementations.compute_rc(
        rgb, fast.segment(rgb, **options), weights, sigma_dist
    )
    np.testing.assert_allclose(saliency, expected, atol=TOLERANCE)


@pytest.mark.parametrize("min_size", [200, 8])
def test_rncw_on_a_photo_equals_the_reference(backend, min_size):
    rgb, weights = load_sample(240, 160), (0.32, 0.28, 0.40)
    labels = fast.segment(rgb, weights=weights, k=20, min_size=min_size)
    saliency = fast.rncw(rgb, k=20, min_size=min_size, backend=backend)
    assert saliency.max() > 0.9
    np.testing.assert_allclose(
        saliency, reference_implementations.compute_rc(rgb, labels, weights), atol=TOLERANCE
    )


def test_huge_regions_do_not_overflow():
    rgb = np.full((1500, 2200, 3), 200, np.uint8)  # the background's area times 2200 is above 2^31
    rgb[300:700, 300:900] = 200, 30, 30
    rgb[800:1300, 900:1600] = 20, 40, 220
    rgb[200:500, 1500:1900] = 30, 160, 60
    expected = reference_implementations.compute_rc(rgb, fast.segment(rgb, sigma=0))
    np.testing.assert_allclose(fast.rc(rgb, sigma=0), expected, atol=TOLERANCE)
    np.testing.assert_allclose(
        fast.hc(rgb), reference_implementations.compute_hc(rgb), atol=TOLERANCE
    )


@pytest.mark.parametrize("method", METHODS)
def test_every_tiny_size_gives_a_map(backend, method):
    for shape in itertools.product([1, 2, 3, 25, 26], repeat=2):
        assert_is_map(method(make_noise(*shape), backend=backend), shape)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("value", [0, 128, 255])
def test_a_constant_image_gives_a_zero_map(backend, method, value):
    assert not method(np.full((40, 50), value, np.uint8), backend=backend).any()


def test_two_colors_give_the_mask_of_the_rarer(backend):
    mask = np.zeros((40, 50), bool)
    mask[0, :7] = True
    np.testing.assert_array_equal(fast.rc(np.where(mask, 0.2, 0.9), backend=backend), mask)


@pytest.mark.parametrize("method", METHODS)
def test_layout_and_dtype_make_no_difference(backend, method):
    rgb = load_sample(90, 60)
    expected = method(rgb, backend=backend)
    read_only = rgb.copy()
    read_only.flags.writeable = False
    for equivalent in (
        read_only,
        np.asfortranarray(rgb),
        np.repeat(rgb, 2, axis=1)[:, ::2],
        rgb[::-1, :, ::-1].copy()[::-1, :, ::-1],
        rgb / 255,
        rgb * np.float32(1 / 255),
        rgb.astype(np.uint16) * 257,
        (rgb.astype(np.uint16) * 257).astype(">u2"),
    ):
        before, writeable = equivalent.copy(), equivalent.flags.writeable
        np.testing.assert_array_equal(method(equivalent, backend=backend), expected)
        np.testing.assert_array_equal(equivalent, before)
        assert equivalent.flags.writeable == writeable


@pytest.mark.parametrize("method", METHODS)
def test_gray_equals_three_equal_channels(backend, method):
    gray = load_sample(90, 60)[..., 1]
    expected = method(np.dstack([gray] * 3), backend=backend)
    np.testing.assert_array_equal(method(gray, backend=backend), expected)
    np.testing.assert_array_equal(method(gray[..., None], backend=backend), expected)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("image", "error", "message"),
    [
        (np.zeros((4, 4, 4), np.uint8), ValueError, r"\(4, 4, 4\)"),
        (np.zeros((3, 8, 8)), ValueError, r"\(3, 8, 8\)"),
        (np.zeros(5), ValueError, r"\(5,\)"),
        (np.zeros((0, 4, 3)), ValueError, r"\(0, 4, 3\)"),
        (np.array([[0.5, np.nan]]), ValueError, "NaN"),
        (np.array([[0.5, np.inf]]), ValueError, "0..1"),
        (np.array([[0, 255.0]]), ValueError, r"0\.\.255"),
        (np.array([[-0.1, 0.5]]), ValueError, "0..1"),
        (np.zeros((4, 4), int), TypeError, "int64"),
        (np.broadcast_to(np.uint8(0), (20_000, 20_000, 3)), ValueError, "limit"),
        ("photo.jpg", TypeError, "str"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_images_are_rejected(backend, method, image, error, message):
    with pytest.raises(error, match=message):
        method(image, backend=backend)


@pytest.mark.parametrize(
    ("option", "values"),
    [
        ("weights", [(1, 1), (0, 0, 0), (1, -1, 1), (1, np.nan, 1), (np.inf, 1, 1), 3, "abc"]),
        ("k", [-1, np.nan, np.inf, "50", None]),
        ("min_size", [-1, 2.5, True]),
        ("sigma", [-0.5, np.nan, 1e9]),
        ("sigma_dist", [0, -1, np.nan]),
        ("backend", ["gpu", None]),
    ],
)
def test_invalid_options_are_rejected_by_name(option, values):
    for value in values:
        with pytest.raises((ValueError, TypeError), match=option.removesuffix("s")):
            fast.rncw(make_noise(4, 4), **{option: value})


def test_calls_from_many_threads(backend):
    jobs = list(itertools.product(METHODS, [make_blobs(50 + i, 70 - i, i) for i in range(6)])) * 2
    with ThreadPoolExecutor(8) as pool:
        maps = list(pool.map(lambda job: job[0](job[1], backend=backend), jobs))
    for (method, image), saliency in zip(jobs, maps, strict=True):
        np.testing.assert_array_equal(saliency, method(image, backend=backend))


@pytest.mark.parametrize("workers", [1, 3])
@pytest.mark.parametrize(
    ("method", "options"), [("rncw", {}), ("rc", {"min_size": 20}), ("hc", {"weights": (1, 2, 3)})]
)
def test_batch_equals_single_calls_in_order(backend, method, options, workers):
    images = [make_blobs(20 + 9 * i, 100 - 7 * i, i) for i in range(9)]
    images += [make_noise(1, 1), images[3][..., 0], images[4] / 255, np.eye(30), make_noise(40, 33)]
    maps = fast.batch(images, method, workers=workers, backend=backend, **options)
    for image, saliency in zip(images, maps, strict=True):
        expected = getattr(fast, method)(image, backend=backend, **options)
        np.testing.assert_array_equal(saliency, expected)


@pytest.mark.parametrize("method", [*METHODS, fast.segment])
def test_a_stack_equals_single_calls(backend, method):
    stack = np.stack([make_blobs(31, 45, seed) for seed in range(3)])
    for images in (stack, stack[:1], stack[:, ::2, :, 1:2] / 255):
        expected = np.stack([method(image, backend=backend) for image in images])
        np.testing.assert_array_equal(method(images, backend=backend), expected, strict=True)
    assert method(stack[:0], backend=backend).shape == (0, 31, 45)


@pytest.mark.parametrize(
    ("stack", "error", "message"),
    [
        (np.zeros((2, 3, 8, 8)), ValueError, r"\(N, H, W, 3\).*\(2, 3, 8, 8\)"),
        (np.zeros((2, 0, 8, 3)), ValueError, r"\(2, 0, 8, 3\)"),
        (np.zeros((1, 2, 8, 8, 3)), ValueError, r"\(1, 2, 8, 8, 3\)"),
        (np.array([0.5, np.nan]).reshape(2, 1, 1, 1), ValueError, "NaN"),
        (np.zeros((2, 4, 4, 3), int), TypeError, "int64"),
        (np.broadcast_to(np.uint8(0), (2, 20_000, 20_000, 3)), ValueError, "limit"),
        (memoryview(np.zeros((2, 4, 4, 3))), TypeError, "memoryview"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_stacks_are_rejected(backend, stack, error, message):
    with pytest.raises(error, match=message):
        fast.hc(stack, backend=backend)


@pytest.mark.parametrize("method", ["rncw", "ft"])
def test_batch_accepts_a_reader_that_reuses_its_buffer(backend, method):
    frames, buffer = [make_blobs(30, 40, seed) for seed in range(12)], make_noise(30, 40)

    def read_frames():
        for frame in frames:
            buffer[:] = frame
            yield buffer

    options = {"workers": 2, "backend": backend if method == "rncw" else "cpu"}
    expected = list(fast.batch(frames, method, **options))
    np.testing.assert_equal(list(fast.batch(read_frames(), method, **options)), expected)


def test_batch_reads_only_a_few_images_ahead():
    counter = itertools.count()
    maps = fast.batch((make_noise(8, 8, seed) for seed in counter), workers=2, backend="cpu")
    assert next(counter) == 0
    assert len(list(itertools.islice(maps, 5))) == 5
    assert next(counter) < 20


@pytest.mark.parametrize(
    "options", [{"method": "gbv"}, {"workers": 0}, {"k": -1}, {"size": 3}, {"backend": "tpu"}]
)
def test_batch_validates_its_options_eagerly(options):
    with pytest.raises((ValueError, TypeError), match=next(iter(options))):
        fast.batch([], **options)


def test_batch_yields_the_maps_before_an_invalid_image():
    maps = fast.batch([make_noise(5, 5), np.zeros(3)], workers=2, backend="cpu")
    assert next(maps).shape == (5, 5)
    with pytest.raises(ValueError, match="shape"):
        next(maps)
