"""Runs a pipeline on one image, a stack or an iterable, on the backend that each image needs."""

from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain, groupby
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from colorsal._image import validation
from colorsal._util import parallel, parameters
from colorsal._util.types import Array, get_cuda_device_index
from colorsal.fast import _cuda, _pipeline, _settings
from colorsal.fast._cpu import CpuBackend
from colorsal.fast._pipeline import AnyBackend
from colorsal.fast._settings import Weights

BACKENDS = ("auto", "cpu", "numba", "cuda")


@dataclass(frozen=True)
class PipelineRunner:
    pipeline: Callable[[AnyBackend, Any], list[Any]]
    backend: str
    dtype: DTypeLike = np.float32

    def __post_init__(self) -> None:
        if parameters.validate_choice("backend", self.backend, BACKENDS) == "cuda":
            _cuda.require_cuda()

    def __call__(self, image: Array) -> Array:
        """Return the result of one image, or of a stack of images."""
        backend = _create_backend(self._resolve_backend(image))
        try:
            if len(getattr(image, "shape", ())) == 4:
                return self._run_stack(backend, image)
            return self._run_group(backend, next(backend.split_groups([image], self.dtype)))[0]
        finally:
            backend.release_memory()

    def predict_many(self, images: Iterable[Array], workers: int | None) -> Iterator[Array]:
        return self._iter_results(images, parallel.resolve_worker_count(workers))

    def _iter_results(self, images: Iterable[Array], worker_count: int) -> Generator[Array]:
        backends: dict[str, AnyBackend] = {}

        def iter_jobs() -> Iterator[tuple[AnyBackend, Any]]:
            for name, run in groupby(images, self._resolve_backend):
                backend = backends.setdefault(name, _create_backend(name))
                yield from ((backend, group) for group in backend.split_groups(run, self.dtype))

        try:
            yield from chain.from_iterable(
                parallel.map_ordered(lambda job: self._run_group(*job), iter_jobs(), worker_count)
            )
        finally:
            for backend in backends.values():
                backend.release_memory()

    def _resolve_backend(self, image: Any) -> str:
        if self.backend != "auto":
            return self.backend
        is_on_host = isinstance(image, np.ndarray) or get_cuda_device_index(image) is None
        return "cpu" if is_on_host else "cuda"

    def _run_group(self, backend: AnyBackend, group: Any) -> list[Array]:
        return backend.run_group(partial(self.pipeline, backend), group)

    def _run_stack(self, backend: AnyBackend, stack: Array) -> Array:
        if isinstance(backend, CpuBackend) or get_cuda_device_index(stack) is None:
            validation.validate_array_type(stack)
        shape = tuple(stack.shape)
        if shape[3] not in (1, 3) or 0 in shape[1:]:
            raise ValueError(f"a stack must have shape (N, H, W, 3) or (N, H, W, 1), got {shape}")
        validation.validate_shape(shape[1:])
        results: Array = backend.run_stack(partial(self.pipeline, backend), stack, self.dtype)
        return results


def _create_backend(name: str) -> AnyBackend:
    """Import Numba and CuPy only on request, which keeps the default's cold start short."""
    if name == "cpu":
        return CpuBackend()
    if name == "numba":
        from colorsal.fast._numba import NumbaBackend

        return NumbaBackend()
    _cuda.require_cuda()
    from colorsal.fast._cuda.backend import CudaBackend

    return CudaBackend()


def create_rc_runner(
    weights: Weights, k: float, min_size: int, sigma: float, sigma_dist: float, backend: str
) -> PipelineRunner:
    pipeline = partial(
        _pipeline.compute_rc_maps,
        settings=_settings.build_segmentation_settings(weights, k, min_size, sigma),
        sigma_dist=_settings.validate_sigma_dist(sigma_dist),
    )
    return PipelineRunner(pipeline, backend)


def create_hc_runner(weights: Weights, backend: str) -> PipelineRunner:
    scales = _settings.compute_channel_scales(weights)
    return PipelineRunner(partial(_pipeline.compute_hc_maps, scales=scales), backend)


def create_segment_runner(
    weights: Weights, k: float, min_size: int, sigma: float, backend: str
) -> PipelineRunner:
    settings = _settings.build_segmentation_settings(weights, k, min_size, sigma)
    return PipelineRunner(partial(_pipeline.compute_labels, settings=settings), backend, np.int32)
