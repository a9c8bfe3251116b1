"""Tests specific to the CUDA backend. Without a GPU, it runs on tests/emulator."""

import ast
import pkgutil
import sys
import threading
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from colorsal import fast
from colorsal.fast import _cuda
from colorsal.fast._cuda import source
from tests import emulator
from tests.support import load_sample, make_blobs, make_noise

MIXED_IMAGES = [
    load_sample(),
    make_noise(1, 1),
    make_blobs(33, 64, 1),
    make_noise(70, 1),
    load_sample(200, 133),
    make_noise(40, 50),
]


@pytest.mark.parametrize("method", ["rncw", "rc", "hc"])
def test_maps_equal_the_cpus_and_repeat_exactly(cupy, method):
    first = list(fast.batch(MIXED_IMAGES, method, backend="cuda"))
    np.testing.assert_equal(
        list(fast.batch(MIXED_IMAGES[::-1], method, backend="cuda"))[::-1], first
    )
    for image, saliency in zip(MIXED_IMAGES, first, strict=True):
        np.testing.assert_allclose(saliency, getattr(fast, method)(image, backend="cpu"), atol=1e-5)


@pytest.mark.parametrize("method", [fast.rncw, fast.hc, fast.segment])
def test_cupy_arrays_stay_on_the_device(cupy, method):
    rgb = load_sample()
    for image in (rgb, rgb / 255, rgb.astype(np.uint16) * 257, rgb[..., 0]):
        saliency = method(cupy.asarray(image)[::-1, 5:])
        assert isinstance(saliency, cupy.ndarray)
        np.testing.assert_allclose(saliency.get(), method(image[::-1, 5:]), atol=1e-5)


def test_bad_device_arrays_are_rejected(cupy):
    for image, message in [([[0.5, np.nan]], "NaN"), ([[2.0]], "0..1"), ([0.5], "shape")]:
        with pytest.raises(ValueError, match=message):
            fast.hc(cupy.asarray(image))
    with pytest.raises(TypeError, match="only the cuda backend"):
        fast.hc(cupy.asarray(load_sample()), backend="cpu")


@pytest.mark.parametrize("stacked", [False, True])
def test_tensors_come_back_as_tensors(cupy, has_gpu, stacked):
    torch = pytest.importorskip("torch")
    rgb = np.stack([load_sample(60, 40), make_blobs(40, 60)]) if stacked else load_sample(60, 40)
    tensor = torch.tensor(rgb / 255, requires_grad=True).swapaxes(-2, -3)
    if has_gpu and not torch.cuda.is_available():
        pytest.skip("this build of torch has no CUDA")
    if has_gpu:
        tensor = tensor.cuda()
    else:
        tensor.__dlpack_device__ = lambda: (2, 0)
    with pytest.MonkeyPatch.context() as patch:
        if not has_gpu:  # the emulator's memory is the host's
            patch.setattr(torch, "from_dlpack", lambda array: torch.from_numpy(array.memory))
        saliency = fast.rncw(tensor)
    assert (saliency.device, saliency.dtype) == (tensor.device, torch.float32)
    np.testing.assert_allclose(saliency.cpu(), fast.rncw(rgb.swapaxes(-2, -3)), atol=1e-5)


@pytest.mark.parametrize("backend_name", ["auto", "cuda"])
def test_a_batch_may_mix_host_and_device_arrays(cupy, backend_name):
    images = [cupy.asarray(image) if i % 3 else image for i, image in enumerate(MIXED_IMAGES)]
    maps = fast.batch(images, backend=backend_name)
    for host_image, image, saliency in zip(MIXED_IMAGES, images, maps, strict=True):
        assert type(saliency) is type(image)
        actual = saliency if image is host_image else saliency.get()
        np.testing.assert_allclose(actual, fast.rncw(host_image), atol=1e-5)


@pytest.fixture
def launches(cupy, monkeypatch):
    from colorsal.fast._cuda.device import Stream

    names, launch = [], Stream.launch_kernel

    def record_launch(stream, name, *arguments, **options):
        names.append(name)
        launch(stream, name, *arguments, **options)

    monkeypatch.setattr(Stream, "launch_kernel", record_launch)
    return names


def test_a_batch_takes_as_many_launches_as_one_image(launches):
    fast.rncw(MIXED_IMAGES[0], backend="cuda")
    single_image_count = len(launches)
    assert len(list(fast.batch(MIXED_IMAGES * 2, backend="cuda"))) == 12
    assert len(launches) == 2 * single_image_count


def test_auto_keeps_host_arrays_on_the_cpu(launches):
    stack = np.stack([MIXED_IMAGES[2]] * 3)
    np.testing.assert_equal(list(fast.batch(stack)), list(fast.rncw(stack)))
    fast.segment(stack[0])
    assert launches == []


@pytest.mark.parametrize("method", [fast.rncw, fast.hc, fast.segment])
@pytest.mark.parametrize("on_device", [False, True])
def test_a_stack_of_several_groups_gives_one_array(cupy, launches, monkeypatch, method, on_device):
    monkeypatch.setattr("colorsal.fast._cuda.group.MAX_IMAGES", 3)
    stack = np.stack([make_blobs(25, 41, seed) for seed in range(7)])
    for images in (stack, (stack / 255)[..., :1]):
        actual = method(cupy.asarray(images)[::-1] if on_device else images[::-1], backend="cuda")
        assert isinstance(actual, cupy.ndarray if on_device else np.ndarray)
        actual = actual.get() if on_device else actual
        np.testing.assert_allclose(actual[::-1], [method(image) for image in images], atol=1e-5)
    assert launches.count(launches[0]) == 2 * 3


def count_executed_lines(function):
    """Count the lines of colorsal's Python code that run on this thread."""
    lines, previous_trace = [], sys.gettrace()

    def trace_line(frame, event, _):
        lines.append(event)
        return trace_line if frame.f_globals["__name__"].startswith("colorsal") else None

    sys.settrace(trace_line)
    try:
        function()
    finally:
        sys.settrace(previous_trace)
    return lines.count("line")


@pytest.mark.parametrize("on_device", [False, True])
def test_a_stack_takes_no_python_for_each_image(cupy, on_device):
    def count_lines(count):
        stack = np.stack([make_noise(6, 5, seed) for seed in range(count)])
        stack = cupy.asarray(stack) if on_device else stack
        return count_executed_lines(partial(fast.rncw, stack, backend="cuda"))

    count_lines(1)  # fills the caches
    assert count_lines(2) == count_lines(20) > 100


def test_only_a_few_numbers_return_to_the_host(cupy, monkeypatch):
    from colorsal.fast._cuda.device import Stream

    sizes, download = [], Stream.download_arrays

    def record_sizes(stream, *arrays):
        sizes.extend(array.size for array in arrays)
        return download(stream, *arrays)

    monkeypatch.setattr(Stream, "download_arrays", record_sizes)
    fast.rncw(cupy.asarray(np.stack([make_blobs(40, 50, seed) for seed in range(3)])))
    assert sizes == [1, 4, 3]  # the largest bucket size, region offsets, color counts


@pytest.mark.parametrize("on_device", [False, True])
@pytest.mark.parametrize("stacked", [False, True])
def test_a_group_too_large_for_the_gpu_is_split(cupy, launches, monkeypatch, on_device, stacked):
    from colorsal.fast._cuda import segmenter

    build_edges = segmenter._build_edges

    def simulate_small_gpu(pixels, *rest):
        if pixels.size > 1300:
            raise cupy.cuda.memory.OutOfMemoryError(pixels.size, 0)
        return build_edges(pixels, *rest)

    monkeypatch.setattr(segmenter, "_build_edges", simulate_small_gpu)
    convert_array = cupy.asarray if on_device else np.asarray
    images = [make_blobs(20, 26 if stacked else 26 + i, i) for i in range(7)]
    options = {"backend": "cuda", "min_size": 20}
    if stacked:
        maps = fast.rncw(convert_array(np.stack(images)), **options)
    else:
        maps = fast.batch(map(convert_array, images), **options)
    for image, saliency in zip(images, maps, strict=True):
        actual = saliency.get() if on_device else saliency
        np.testing.assert_allclose(actual, fast.rncw(image, min_size=20), atol=1e-5)
    assert launches.count("convert_to_lab") == 4
    with pytest.raises(MemoryError):
        fast.rncw(make_noise(80, 80), backend="cuda")


def test_too_many_regions_split_a_group_and_reject_an_image(launches, monkeypatch):
    monkeypatch.setattr("colorsal.fast._cuda.backend.MAX_REGIONS", 100)
    stack, options = (
        np.stack([make_noise(8, 10, seed) for seed in range(2)]),
        {"k": 0, "min_size": 1},
    )
    actual = fast.rc(stack, backend="cuda", **options)
    np.testing.assert_allclose(actual, fast.rc(stack, **options), atol=1e-5)
    assert launches.count("compute_region_contrast") == 2
    with pytest.raises(ValueError, match=r"has 110 regions.*raise min_size or k, or use the cpu"):
        fast.rc(make_noise(11, 10), backend="cuda", **options)
    assert launches.count("count_colors") == 2


def test_staging_stays_within_its_buffer():
    from colorsal.fast._cuda import staging

    arrays, offsets = [np.uint8([1, 2, 3]), np.uint8([4, 5])], np.array([0, 4])
    staging.pack_arrays(arrays, buffer := np.zeros(6, np.uint8), offsets)
    assert buffer.tolist() == [1, 2, 3, 0, 4, 5]
    for invalid_buffer in (buffer[:5], buffer[::-1]):
        with pytest.raises(ValueError, match="within the buffer"):
            staging.unpack_arrays(arrays, invalid_buffer, offsets)


def test_groups_wait_for_memory(cupy):
    from colorsal.fast._cuda.device import select_device

    with select_device(0) as device:
        entered = threading.Event()

    def acquire_all_memory():
        with device.acquire_stream(2**50):
            entered.set()

    thread = threading.Thread(target=acquire_all_memory)
    with device.acquire_stream(1):
        thread.start()
        assert not entered.wait(0.05)
    thread.join()
    assert entered.is_set()


def test_scratch_memory_is_released_after_a_call(cupy, has_gpu, monkeypatch):
    if not has_gpu:
        pytest.skip("the emulator has no memory pool")
    from colorsal.fast._cuda.device import select_device

    monkeypatch.setattr("colorsal.fast._cuda.device.MAX_RETAINED_BYTES", 2**20)
    stack = np.stack([load_sample(400, 300)] * 8)
    default_pool_bytes = cupy.get_default_memory_pool().total_bytes()
    for run in (fast.rncw, lambda *args, **options: list(fast.batch(*args, **options))):
        run(stack, backend="cuda")
        with select_device(0) as device:
            assert device.pool.total_bytes() == 0
    assert cupy.get_default_memory_pool().total_bytes() <= default_pool_bytes + 2**20


def test_worker_threads_never_select_another_device(cupy, monkeypatch):
    from colorsal.fast._cuda.device import select_device

    current, selected = threading.local(), set()

    class RecordingDevice:
        def __init__(self, index):
            self.index = index

        def use(self):
            current.index = self.index
            selected.add(self.index)

        def __enter__(self):
            self.previous = getattr(current, "index", 0)
            self.use()

        def __exit__(self, *_):
            RecordingDevice(self.previous).use()

    monkeypatch.setattr(cupy.cuda, "Device", RecordingDevice)
    monkeypatch.setattr("colorsal.fast._cuda.device._devices", {1: "GPU 1"})
    with select_device(1, is_worker_thread=True) as device:
        assert device == "GPU 1"
    assert selected == {1}
    current.index = 0
    with select_device(1):
        assert current.index == 1
    assert current.index == 0


def raise_runtime_error(message):
    raise RuntimeError(message)


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        (None, r"CuPy is not installed: .*pip install"),
        ({"driverGetVersion": lambda: 0}, "no NVIDIA driver"),
        ({"getDeviceCount": partial(raise_runtime_error, "NoDevice")}, "no CUDA device .*NoDevice"),
        ({"getDeviceCount": lambda: 0}, "no CUDA device"),
        ({"getSupportedArchs": partial(raise_runtime_error, "no libnvrtc")}, "libnvrtc.*cuda13"),
        ({"getSupportedArchs": lambda: (100, 120)}, r"9\.0.*at least 10\.0.*cuda12"),
        ({}, "CUDA headers were not found.*cuda13"),
    ],
)
def test_the_missing_requirement_is_named(monkeypatch, cli, overrides, cause):
    api = SimpleNamespace(
        driverGetVersion=lambda: 13000,
        getDeviceCount=lambda: 1,
        getDeviceProperties=lambda index: {"major": 9, "minor": 0},
        getSupportedArchs=lambda: (75, 90),
        CUDARuntimeError=RuntimeError,
    )
    vars(api).update(overrides or {})
    mock_cupy = SimpleNamespace(cuda=SimpleNamespace(runtime=api, nvrtc=api))
    monkeypatch.setitem(sys.modules, "cupy", None if overrides is None else mock_cupy)
    monkeypatch.setattr(_cuda, "_has_cuda_headers", lambda: False)
    monkeypatch.setattr(_cuda, "find_unavailable_reason", _cuda.find_unavailable_reason.__wrapped__)
    with pytest.raises(OSError, match=cause):
        fast.hc(make_noise(4, 4), backend="cuda")
    with pytest.raises(OSError, match=cause):
        fast.batch([], backend="cuda")
    assert f"backend cuda: {_cuda.find_unavailable_reason()}" in cli("info")[1]
    assert fast.hc(make_noise(4, 4)).shape == (4, 4)


@pytest.mark.parametrize("architecture", ["sm_75", "sm_90"])
def test_every_kernel_compiles_with_nvrtc(architecture):
    nvrtc = pytest.importorskip("cuda.bindings.nvrtc")
    _, program = nvrtc.nvrtcCreateProgram(source.read_source().encode(), b"colorsal.cu", 0, [], [])
    options = [
        o.encode() for o in (*source.get_compiler_options(), "-ftz=true", f"-arch={architecture}")
    ]
    (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
    log = bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1])
    nvrtc.nvrtcGetProgramLog(program, log)
    assert (status, log.decode().strip("\0")) == (nvrtc.nvrtcResult.NVRTC_SUCCESS, "")
    binary = bytearray(nvrtc.nvrtcGetCUBINSize(program)[1])
    nvrtc.nvrtcGetCUBIN(program, binary)
    names = emulator.find_kernel_names(source.read_source())
    assert len(names) > 15
    assembly = bytearray(nvrtc.nvrtcGetPTXSize(program)[1])
    nvrtc.nvrtcGetPTX(program, assembly)
    weight_kernel = assembly.partition(b".entry compute_edge_weights")[2].partition(b".entry")[0]
    assert b"sqrt.rn.f32" in weight_kernel
    assert b"sqrt.rn.ftz" not in weight_kernel
    assert all(f".text.{name}\0".encode() in binary for name in names)


def test_the_launch_code_names_only_what_cupy_has():
    pytest.importorskip("cupy")
    used = {
        ast.unparse(node)
        for path in Path(_cuda.__file__).parent.glob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Attribute)
    }
    names = [name for name in used if name.startswith("cupy") and "(" not in name]
    assert len(names) > 10
    assert all(pkgutil.resolve_name(name) is not None for name in names)
