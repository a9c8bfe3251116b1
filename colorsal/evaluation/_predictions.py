"""Reading predicted maps from files, and converting log densities."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from colorsal._image import masks
from colorsal._util import files
from colorsal._util.jit import import_scipy_module
from colorsal._util.types import Array
from colorsal.datasets._file_index import LOSSLESS_FIRST, index_by_name

_ARRAY_SUFFIXES = ".mat", ".npz", ".npy"  # in increasing priority
_MAX_PIXEL_COUNT = 2**28
_LOG_SUM_TOLERANCE = 0.01  # as in pysaliency


def index_map_files(directory: Path) -> dict[str, Path]:
    """Return the maps by relative path without suffix. Arrays take priority over images."""
    paths = files.list_files(directory)
    return index_by_name(directory, paths, LOSSLESS_FIRST) | {
        path.relative_to(directory).with_suffix("").as_posix(): path
        for suffix in _ARRAY_SUFFIXES
        for path in paths
        if path.suffix.lower() == suffix
    }


def load_map(path: Path) -> Array:
    """Return an (H, W) map at the precision of its file."""
    if path.suffix.lower() not in _ARRAY_SUFFIXES:
        return masks.load_gray(path)
    try:
        arrays = _load_arrays(path)
    except Exception as error:  # the parsers raise many exception types for a corrupt file
        raise ValueError(f"{path}: cannot read the array file: {error}") from error
    maps = {name: array for name, array in arrays.items() if _is_map(array)}
    if len(maps) != 1:
        contents = ", ".join(
            f"{name} {array.shape} of {array.dtype}" for name, array in (maps or arrays).items()
        )
        raise ValueError(f"{path}: expected one numeric (H, W) array, got {contents or 'none'}")
    (values,) = maps.values()
    if values.size > _MAX_PIXEL_COUNT:
        raise ValueError(f"{path}: the limit is {_MAX_PIXEL_COUNT:,} pixels, got {values.size:,}")
    dtype = np.result_type(values.dtype, np.float32) if values.dtype.kind == "f" else values.dtype
    return np.array(values.squeeze(), dtype.newbyteorder("="), order="C")


def convert_log_density(values: Array, is_log_density: bool = False) -> Array:
    """Exponentiate a log density to a map whose maximum is 1. Return any other map unchanged.

    Without `is_log_density`, a map is a log density if its exponential sums to 1.
    """
    if values.dtype.kind != "f":
        if is_log_density:
            raise ValueError(f"a log density must be floating-point, got dtype {values.dtype}")
        return values
    maximum = float(values.max())
    if not math.isfinite(maximum) or (maximum > 0 and not is_log_density):
        return values
    density: Array = np.exp(values.astype(np.float64) - maximum)
    is_normalized = abs(maximum + math.log(density.sum())) <= _LOG_SUM_TOLERANCE
    return density if is_log_density or is_normalized else values


def _is_map(array: Any) -> bool:
    return array.dtype.kind in "buif" and array.size > 0 and array.squeeze().ndim == 2


def _load_arrays(path: Path) -> dict[str, Array]:
    if path.suffix.lower() == ".npy":
        return {"an array": np.lib.format.open_memmap(path, "r")}
    with path.open("rb") as file:
        if path.suffix.lower() == ".npz":
            return dict(np.lib.npyio.NpzFile(file))
        matlab = import_scipy_module("io.matlab")
        if matlab.matfile_version(file)[0] < 2:
            variables = matlab.loadmat(file, spmatrix=False)
            return {name: np.asarray(variables[name]) for name in variables if name[0] != "_"}
        import h5py

        with h5py.File(file) as group:  # version 7.3 is HDF5, in column-major order
            datasets = {name: node for name, node in group.items() if hasattr(node, "shape")}
            return {name: np.asarray(dataset).T for name, dataset in datasets.items()}
