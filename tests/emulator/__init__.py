"""An emulation of CuPy, so that the real launch code runs the real kernels on the CPU.

It is stricter than a GPU where it can be. New memory is poisoned, arguments are checked
against each kernel's parameters, and a copy to the host arrives only when its stream is waited for.
"""

import ctypes
import itertools
import math
import os
import re
import struct
import subprocess
import tempfile
import threading
from collections import Counter
from contextlib import nullcontext
from functools import cache
from pathlib import Path
from types import ModuleType, SimpleNamespace

import numpy as np

from colorsal.fast._cuda import source

ORDERS = ("forwards", "backwards", "interleaved")

# Of blocks and threads. Without one, launches alternate between the first two, and merge blocks,
# which work with any thread count, get fewer threads to save time.
order = None
barrier_counts = Counter()  # by kernel name

_launch_counter = itertools.count()
_launch_lock = threading.Lock()


class OutOfMemoryError(MemoryError):
    pass


class ndarray:
    """Wraps its memory, so that NumPy cannot access it by accident."""

    def __init__(self, memory):
        self.memory = memory
        self.shape, self.dtype, self.size = memory.shape, memory.dtype, memory.size
        self.itemsize, self.flags = memory.itemsize, memory.flags
        self.data = SimpleNamespace(ptr=memory.ctypes.data)

    def __getattr__(self, name):
        if name not in ("reshape", "view", "astype", "min", "max"):
            raise AttributeError(name)
        method = getattr(self.memory, name)
        return lambda *args, **kwargs: ndarray(np.asarray(method(*args, **kwargs)))

    def __getitem__(self, index):
        return ndarray(self.memory[index])

    def __truediv__(self, scalar):
        return ndarray(self.memory / scalar)

    def __float__(self):
        return float(self.memory)

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, **_):
        return self.memory.__dlpack__()

    def set(self, arr, stream):
        assert (arr.shape, arr.dtype) == (self.shape, self.dtype)
        self.memory[...] = arr

    def get(self, stream=None, out=None, blocking=True):
        if blocking:
            return self.memory.copy()
        assert (out.shape, out.dtype) == (self.shape, self.dtype)
        stream.copies.append((out, self.memory.copy()))
        return out


class Stream(nullcontext):
    def __init__(self, non_blocking=False):
        super().__init__()
        self.copies = []

    def synchronize(self):
        while self.copies:
            np.copyto(*self.copies.pop())


class Event:
    def __init__(self, block, disable_timing):
        pass

    def record(self, stream):
        self.synchronize = stream.synchronize


class Device(nullcontext):
    def __init__(self, device=0):
        super().__init__()
        self.id = device

    def use(self):
        pass


class MemoryPool:
    malloc = None

    def total_bytes(self):
        return 0


def find_kernel_names(code, macro="(?:MERGE_)?KERNEL"):
    return re.findall(rf"^{macro} (\w+)", code, re.M)


@cache
def _compile_library(code, options):
    exports = "".join(f"EXPORT({name})\n" for name in find_kernel_names(code))
    flags = ["-std=c++17", "-O2", "-ffp-contract=off", "-U_FORTIFY_SOURCE", "-shared", "-fPIC"]
    flags += [option for option in options if option.startswith("-D")]
    if "asan" in os.environ.get("LD_PRELOAD", ""):  # see test_sanitizers.py
        flags += [
            "-fsanitize=address,undefined",
            "-fno-sanitize-recover=all",
            "--param=asan-stack=0",
        ]
    with tempfile.TemporaryDirectory() as directory:
        command = ["c++", *flags, "-include", Path(__file__).with_name("cuda.h"), "-xc++", "-"]
        subprocess.run(
            [*command, "-o", f"{directory}/k.so"], input=code + exports, text=True, check=True
        )
        return ctypes.CDLL(f"{directory}/k.so")


def _pack_argument(argument, code):
    if isinstance(argument, ndarray):
        assert code in ("*", argument.dtype.str[1:])
        assert argument.memory.flags.c_contiguous
        return struct.pack("q", argument.data.ptr)
    assert type(argument).__name__ == code
    return struct.pack("q" if code == "int" else "d", argument)


class RawModule:
    def __init__(self, code, options):
        self.library = _compile_library(code, options)
        self.merge_kernels = find_kernel_names(code, "MERGE_KERNEL")

    def compile(self):
        pass

    def get_function(self, name):
        signature, run = self.library[f"signature_{name}"], self.library[f"launch_{name}"]
        signature.restype, run.restype = ctypes.c_char_p, ctypes.c_longlong

        def launch_kernel(grid, block, args):
            assert block == (source.MERGE_THREADS if name in self.merge_kernels else 256,)
            assert 0 < grid[0] < 2**31
            assert 0 < grid[1] < 2**16
            pairs = zip(args, signature().decode().split(), strict=True)
            words = b"".join(_pack_argument(*pair) for pair in pairs)
            with _launch_lock:
                order_index = ORDERS.index(order) if order else next(_launch_counter) % 2
                threads = 64 if name in self.merge_kernels and not order else block[0]
                barrier_count = run(struct.pack("4I", *grid, threads, order_index), words)
                assert barrier_count >= 0, f"the threads of {name} diverge at a barrier"
                barrier_counts[name] += barrier_count

        return launch_kernel


def _allocate_poisoned(shape, dtype):
    """The result is aligned like CUDA memory."""
    size = math.prod(np.atleast_1d(shape).tolist()) * np.dtype(dtype).itemsize
    padded = np.full(size + 32, 0x7B, np.uint8)
    start = -padded.ctypes.data % 32
    return padded[start : start + size].view(dtype).reshape(shape)


def create_modules():
    """Return the entries for `sys.modules`."""
    cupy, cupyx = ModuleType("cupy"), ModuleType("cupyx")
    cupyx.empty_pinned = _allocate_poisoned
    runtime = SimpleNamespace(
        driverGetVersion=lambda: 13000, getDeviceCount=lambda: 1, memGetInfo=lambda: (2**33, 2**33)
    )
    vars(cupy).update(
        ndarray=ndarray,
        RawModule=RawModule,
        empty=lambda shape, dtype: ndarray(_allocate_poisoned(shape, dtype)),
        zeros=lambda shape, dtype: ndarray(np.zeros(shape, dtype)),
        asarray=lambda values: ndarray(np.array(values)),
        ascontiguousarray=lambda array: ndarray(np.ascontiguousarray(array.memory)),
        stack=lambda arrays, axis: ndarray(np.stack([a.memory for a in arrays], axis)),
        cumsum=lambda array, dtype: ndarray(np.cumsum(array.memory, dtype=dtype)),
        copyto=lambda target, values: np.copyto(target.memory, values.memory, "no"),
        from_dlpack=lambda array: ndarray(np.from_dlpack(array)),
        cuda=SimpleNamespace(
            Device=Device,
            Event=Event,
            MemoryPool=MemoryPool,
            using_allocator=nullcontext,
            Stream=Stream,
            get_current_stream=Stream,
            memory=SimpleNamespace(OutOfMemoryError=OutOfMemoryError),
            runtime=runtime,
        ),
    )
    return {"cupy": cupy, "cupyx": cupyx}
