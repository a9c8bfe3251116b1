"""One GPU: its compiled kernels, its streams and its scratch memory."""

import queue
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import cupy
import cupyx
import numpy as np
from numpy.typing import DTypeLike

from colorsal._image.lab import get_lab_table
from colorsal._util.types import Array, DeviceArray
from colorsal.fast._cuda import CudaUnavailableError, describe_compiler_error, source

_USABLE_MEMORY_FRACTION = 0.8
# A pool up to this size is kept between calls, so that calls on single images do not allocate.
MAX_RETAINED_BYTES = 2**28


class Device:
    """Must be created and used while its GPU is the current device."""

    def __init__(self) -> None:
        try:
            self.module = cupy.RawModule(
                code=source.read_source(), options=source.get_compiler_options()
            )
            self.module.compile()
        except (RuntimeError, cupy.cuda.compiler.CompileException) as error:
            raise CudaUnavailableError(describe_compiler_error(error)) from error
        self.kernels: dict[str, Any] = {}
        self.lab_table = cupy.asarray(get_lab_table())
        cupy.cuda.get_current_stream().synchronize()
        self.pool = cupy.cuda.MemoryPool()  # private, so that freeing it leaves the caller's alone
        self._capacity = int(cupy.cuda.runtime.memGetInfo()[0] * _USABLE_MEMORY_FRACTION)
        self._reserved_bytes = 0
        self._reservation_ended = threading.Condition()
        # CuPy pools memory by stream, so streams are reused.
        self._idle_streams: queue.LifoQueue[Any] = queue.LifoQueue()

    @contextmanager
    def acquire_stream(self, byte_count: int) -> Iterator["Stream"]:
        """Wait until `byte_count` bytes are free, then yield an exclusive stream and drain it."""
        with self._reserve_memory(byte_count), cupy.cuda.using_allocator(self.pool.malloc):
            try:
                cuda_stream = self._idle_streams.get_nowait()
            except queue.Empty:
                cuda_stream = cupy.cuda.Stream(non_blocking=True)
            stream = Stream(self, cuda_stream)
            try:
                with cuda_stream:
                    yield stream
            finally:
                stream.synchronize()
                self._idle_streams.put(cuda_stream)

    def release_memory(self) -> None:
        """Return the pool's unused blocks to the driver, for other libraries such as torch."""
        if self.pool.total_bytes() > MAX_RETAINED_BYTES:
            self.pool.free_all_blocks()

    @contextmanager
    def _reserve_memory(self, byte_count: int) -> Iterator[None]:
        with self._reservation_ended:
            self._reservation_ended.wait_for(
                lambda: (
                    self._reserved_bytes == 0 or self._reserved_bytes + byte_count <= self._capacity
                )
            )
            self._reserved_bytes += byte_count
        try:
            yield
        finally:
            with self._reservation_ended:
                self._reserved_bytes -= byte_count
                self._reservation_ended.notify_all()


class Stream:
    """Enqueues kernel launches and copies on one CUDA stream."""

    def __init__(self, device: Device, cuda_stream: Any) -> None:
        self.device = device
        self._cuda_stream = cuda_stream
        self._pinned_buffers: list[Array] = []  # they must outlive their asynchronous copies

    def launch_kernel(
        self, name: str, grid: tuple[int, int], *arguments: Any, threads: int = source.THREADS
    ) -> None:
        """A Python int is passed as `long long`, and a float as `double`."""
        if name not in self.device.kernels:
            self.device.kernels[name] = self.device.module.get_function(name)
        self.device.kernels[name](grid, (threads,), arguments)

    def allocate_pinned(self, shape: int | tuple[int, ...], dtype: DTypeLike) -> Array:
        buffer: Array = cupyx.empty_pinned(shape, dtype)
        self._pinned_buffers.append(buffer)
        return buffer

    def upload_pinned(self, buffer: Array) -> DeviceArray:
        array = cupy.empty(buffer.shape, buffer.dtype)
        array.set(buffer, stream=self._cuda_stream)
        return array

    def upload_array(self, values: Array) -> DeviceArray:
        buffer = self.allocate_pinned(values.shape, values.dtype)
        np.copyto(buffer, values)
        return self.upload_pinned(buffer)

    def download_arrays(self, *arrays: DeviceArray, spin: bool = False) -> list[Array]:
        """Wait for the enqueued work, and return pinned host copies of `arrays`."""
        buffers = [self.allocate_pinned(array.shape, array.dtype) for array in arrays]
        for array, buffer in zip(arrays, buffers, strict=True):
            array.get(stream=self._cuda_stream, out=buffer, blocking=False)
        self.synchronize(spin)
        return buffers

    def synchronize(self, spin: bool = False) -> None:
        """Sleep, which leaves the core to other workers, or `spin`, which has lower latency."""
        event = cupy.cuda.Event(block=not spin, disable_timing=True)
        event.record(self._cuda_stream)
        event.synchronize()


def count_blocks(thread_count: int) -> int:
    return -(-thread_count // source.THREADS)


_devices: dict[int, Device] = {}
_devices_lock = threading.Lock()


@contextmanager
def select_device(index: int, is_worker_thread: bool = False) -> Iterator[Device]:
    """Make GPU `index` current. Restore the previous device only on a caller's own thread.

    A new thread's device is GPU 0, and restoring that would create a CUDA context on it.
    """
    if is_worker_thread:
        cupy.cuda.Device(index).use()
    with cupy.cuda.Device(index):
        with _devices_lock:
            if index not in _devices:
                _devices[index] = Device()
        yield _devices[index]
