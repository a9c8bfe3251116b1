"""Decorators for Numba kernels, with a disk cache that is safe when stale or corrupt."""

import hashlib
import inspect
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, cast

import numba
import numpy as np
from numba.core.compiler_lock import global_compiler_lock
from numba.core.errors import NumbaError


def import_scipy_module(name: str) -> ModuleType:
    """Import `scipy.<name>` while no other thread imports a SciPy subpackage.

    The subpackages import each other, so concurrent first imports can deadlock. Numba imports
    `scipy.linalg` on the first kernel call, under its compiler lock, so this takes the same lock.
    """
    with global_compiler_lock:
        return import_module(f"scipy.{name}")


@cache
def _compute_fingerprint(function: Any) -> str:
    """Hash a kernel's source file, its global constants and the kernels that it calls."""
    digest = hashlib.sha256(
        _hash_source_file(inspect.getfile(function)) + _hash_source_file(__file__)
    )
    for name in sorted(set(_iterate_global_names(function.__code__)) & function.__globals__.keys()):
        value = function.__globals__[name]
        if (callee := getattr(value, "py_func", function)) is not function:
            digest.update(_compute_fingerprint(callee).encode())
        elif isinstance(value, ModuleType) and value.__name__.startswith("colorsal"):
            digest.update(_hash_source_file(inspect.getfile(value)))
        elif isinstance(value, np.ndarray):
            digest.update(value.tobytes())
        elif isinstance(value, int | float | str | tuple | np.generic):
            digest.update(repr(value).encode())
    return digest.hexdigest()


def _iterate_global_names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _iterate_global_names(constant)


@cache
def _hash_source_file(path: str) -> bytes:
    return hashlib.sha256(Path(path).read_bytes()).digest()


def _enable_cache(dispatcher: Any) -> None:
    """Put the fingerprint in the cache file names: Numba checks only the kernel's own file."""
    function = dispatcher.py_func
    function.__qualname__ = f"{function.__name__}.{_compute_fingerprint(function)[:16]}"
    with suppress(RuntimeError):  # no writable cache directory: compile in every process
        dispatcher.enable_caching()


def _delete_cache_files(dispatcher: Any, *, keep_current: bool) -> None:
    if dispatcher.stats.cache_path is None:
        return
    function = dispatcher.py_func
    module_name = Path(inspect.getfile(function)).stem
    pattern = f"{module_name}.{function.__name__}[.-]*.nb[ic]"
    for path in Path(dispatcher.stats.cache_path).glob(pattern):
        if not (keep_current and function.__qualname__ in path.name):
            with suppress(OSError):
                path.unlink()


def _create_dispatcher[Function: Callable[..., object]](
    function: Function, fastmath: set[str], nogil: bool = True
) -> Function:
    decorate = partial(
        numba.njit, nogil=nogil, error_model="numpy", fastmath=fastmath, no_cfunc_wrapper=True
    )
    dispatcher = decorate(function)
    if dispatcher is function:  # NUMBA_DISABLE_JIT is set
        return function
    load_or_compile = dispatcher.compile
    fallbacks = []  # Numba unregisters compiled code when its dispatcher is garbage collected

    def compile_signature(signature: Any) -> Any:
        # The fingerprint is computed here because callees may be defined after the kernel.
        if dispatcher.stats.cache_path is None:
            _enable_cache(dispatcher)
        for _ in range(2):
            try:
                entry_point = load_or_compile(signature)
            except NumbaError:
                raise
            except Exception:  # unpickling a corrupt file can raise any exception type
                _delete_cache_files(dispatcher, keep_current=False)
            else:
                if dispatcher.stats.cache_misses:
                    _delete_cache_files(dispatcher, keep_current=True)
                return entry_point
        uncached = decorate(function)  # the cache files can be neither read nor deleted
        fallbacks.append(uncached)
        entry_point = uncached.compile(signature)
        dispatcher.add_overload(*uncached.overloads.values())
        return entry_point

    dispatcher.compile = global_compiler_lock(compile_signature)
    return cast(Function, dispatcher)


def compile_kernel[Function: Callable[..., object]](function: Function) -> Function:
    """Compile on first use, cache on disk, and run without the GIL."""
    return _create_dispatcher(function, set())


def compile_reduction_kernel[Function: Callable[..., object]](function: Function) -> Function:
    """Like `compile_kernel`, but allow sums to be reordered so that they vectorize."""
    return _create_dispatcher(function, {"reassoc", "contract", "nsz"})


def compile_gil_kernel[Function: Callable[..., object]](function: Function) -> Function:
    """Like `compile_kernel`, but hold the GIL: for kernels faster than reacquiring it."""
    return _create_dispatcher(function, set(), nogil=False)
