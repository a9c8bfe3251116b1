"""The CUDA backend against the CPU's. These need a GPU."""

import subprocess
import sys
from collections import deque
from functools import partial
from itertools import cycle, islice

import numpy as np
import pytest
from PIL import Image

from benchmarks.support import build_mosaic, load_small_images, load_upsampled_images
from benchmarks.timing import format_duration
from colorsal import fast, methods
from colorsal.fast import _cuda, _pipeline, _settings
from colorsal.fast._cpu import CpuBackend
from tests.fast.images import make_adversarial_images
from tests.support import load_sample

IMAGE_COUNT = 4096
LARGE_SIZE = 3840, 2160


@pytest.fixture(scope="module")
def cupy():
    if reason := _cuda.find_unavailable_reason():
        pytest.skip(reason)
    return pytest.importorskip("cupy")


@pytest.fixture(scope="module")
def photos(cupy):
    """Images of mixed sizes near 400×300."""
    return [photo.copy() for photo in islice(cycle(load_small_images()), IMAGE_COUNT)]


@pytest.fixture(scope="module")
def stack(photos):
    return np.stack([Image.fromarray(photo).resize((400, 300)) for photo in photos])


def compute_last_map(method, backend, images):
    return deque(fast.batch(images, method, backend=backend), maxlen=1)[0]


def create_batch_candidates(method, images):
    return {
        name: (partial(compute_last_map, method, name), [images], None) for name in ("cpu", "cuda")
    }


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, atol=1 / 255)


@pytest.mark.parametrize("method", ["rncw", "hc"])
def test_host_batch(cupy, side_by_side, report, photos, method):
    cpu, cuda = side_by_side(create_batch_candidates(method, photos)).values()
    rate = f"{len(photos) / np.median(cuda):,.0f} photos/s"
    report(f"batch {method}, cuda against all cores", cpu / cuda, "×", rate)
    assert_close(
        compute_last_map(method, "cuda", photos[-9:]), compute_last_map(method, "cpu", photos[-9:])
    )


@pytest.mark.parametrize("method", ["rncw", "hc"])
def test_device_batch(cupy, side_by_side, report, photos, method):
    images, run = (
        [cupy.asarray(photo) for photo in photos],
        partial(compute_last_map, method, "auto"),
    )
    times = side_by_side({"cuda": (run, [images], None)})
    report(f"batch {method}, device arrays", len(images) / times["cuda"], "photos/s")
    assert_close(run(images).get(), run(photos[-1:]))


@pytest.mark.parametrize("method", ["rncw", "hc"])
def test_device_stack(cupy, side_by_side, report, stack, method):
    images, run = cupy.asarray(stack), getattr(fast, method)
    times = side_by_side({"cuda": (run, [images], None)})
    report(f"{method}, a stack on the device", len(stack) / times["cuda"], "photos/s")
    assert_close(run(images)[-1].get(), run(stack[-1]))


def test_hard_images_among_photos(cupy, side_by_side, report, photos):
    plain, adversarial = photos[:128], list(make_adversarial_images(300, 400).values())
    groups = {"mixed": plain[len(adversarial) :] + adversarial, "plain": plain}
    run = partial(compute_last_map, "rncw", "cuda")
    times = side_by_side({name: (run, [group], None) for name, group in groups.items()})
    report("a group with noise and gradients", times["mixed"] / times["plain"], "× one without")
    for image in adversarial:
        np.testing.assert_array_equal(fast.segment(image, backend="cuda"), fast.segment(image))


@pytest.mark.parametrize("content", ["sharp", "enlarged"])
def test_one_large_image(cupy, side_by_side, report, content):
    rgb = (
        build_mosaic(*LARGE_SIZE) if content == "sharp" else load_upsampled_images(1, LARGE_SIZE)[0]
    )
    cpu, cuda = side_by_side(
        {
            name: (partial(fast.rncw, backend=name), [rgb], cores)
            for name, cores in (("cpu", 1), ("cuda", None))
        }
    ).values()
    report(f"rncw, {content} 4K, against one core", cpu / cuda, "×", format_duration(cuda))
    np.testing.assert_array_equal(fast.segment(rgb, backend="cuda"), fast.segment(rgb))


@pytest.mark.parametrize("method", ["rncw", "hc"])
def test_break_even(cupy, side_by_side, report, photos, method):
    """Find the number of host images from which the GPU is faster."""

    def run_first_call(backend):
        call = f"colorsal.fast.{method}(numpy.eye(9), backend={backend!r})"
        subprocess.run([sys.executable, "-c", f"import colorsal, numpy; {call}"], check=True)

    def measure_saving(candidates, group):
        times = side_by_side(candidates, group=group)
        return np.median(times["cpu"] - times["cuda"])

    start = -measure_saving(
        {name: (run_first_call, [name], None) for name in ("cpu", "cuda")}, "start"
    )
    counts = [count for count in (1, 4, 16, 64, 256, 1024) if count < len(photos)] + [len(photos)]
    savings = {
        n: measure_saving(create_batch_candidates(method, photos[:n]), f"{n} photos")
        for n in counts
    }
    warm_break_even = next((count for count in counts if savings[count] > 0), np.inf)
    saving_per_image = savings[len(photos)] / len(photos)
    report(f"{method} breaks even, once started", warm_break_even, "photos")
    report(
        f"{method} breaks even, with the start",
        start / saving_per_image if saving_per_image > 0 else np.inf,
        "photos",
    )
    assert_close(
        compute_last_map(method, "cuda", photos[:1]), compute_last_map(method, "cpu", photos[:1])
    )


@pytest.mark.parametrize(
    "name", ["subject", *(n for n, method in methods.METHODS.items() if method.needs_torch)]
)
def test_networks(cupy, side_by_side, report, name):
    rgb = load_sample(400, 267)
    try:
        on_gpu, on_cpu = (methods.prepared(name, backend, {}) for backend in ("cuda", "cpu"))
    except OSError as error:  # torch without CUDA, or a backbone that cannot be downloaded
        pytest.skip(str(error))
    times = side_by_side({name: (on_gpu, [rgb], None)})
    report(f"{name}, one photo on the GPU", times[name] * 1e3, "ms")
    assert np.corrcoef(on_gpu(rgb).ravel(), on_cpu(rgb).ravel())[0, 1] > 0.99


def test_contrast_stage(cupy, side_by_side, report):
    """Every step of RNCw but the segmentation, with pixels, labels and map on the device."""
    from colorsal.fast._cuda.backend import CudaBackend

    rgb = np.asarray(Image.fromarray(np.tile(load_sample(600, 400), (3, 3, 1))).resize(LARGE_SIZE))
    settings = _settings.build_segmentation_settings(_settings.RNCW_WEIGHTS, 50, 200, 0.5)
    cpu, cuda = CpuBackend(), CudaBackend()

    def prepare_stage(backend, pixels):
        labels = backend.segment_pixels(pixels, settings)
        return partial(_pipeline.compute_maps_from_labels, backend, pixels, labels, settings.scales)

    def run_on_pixels(backend, image, pipeline):
        return backend.run_group(pipeline, next(backend.split_groups([image], np.float32)))

    def time_stages(on_host, on_device):
        cuda_stage, cpu_stage = prepare_stage(cuda, on_device), prepare_stage(cpu, on_host)
        times = side_by_side(
            {"cpu": (cpu_stage, [0.4]), "cuda": (cuda_stage, [0.4], None)}, rounds=10
        )
        return [times, *cuda_stage(0.4), *cpu_stage(0.4)]

    times, saliency, expected = run_on_pixels(
        cpu,
        rgb,
        lambda on_host: run_on_pixels(cuda, cupy.asarray(rgb), partial(time_stages, on_host)),
    )
    ratio = times["cpu"] / times["cuda"]
    report("contrast stage, 4K, against one core", ratio, "×", format_duration(times["cuda"]))
    assert_close(saliency.get(), expected)
