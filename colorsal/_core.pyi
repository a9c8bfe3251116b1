from typing import Any

import numpy as np
from numpy.typing import NDArray

_Bytes = NDArray[np.uint8]
_Ints = NDArray[np.int32]
_Floats = NDArray[np.float32]
_Doubles = NDArray[np.float64]

BINS: int
LARGE_IMAGE: int
LIGHT_BITS: int
MAX_COLORS: int
SPECTRUM: int

def list_instruction_sets() -> list[str]: ...
def use_instruction_set(name: str, /) -> None: ...

# csrc/segmenter
def convert_to_lab(rgb: _Floats, table: NDArray[np.int16], scales: _Floats) -> _Floats: ...
def segment_image(
    rgb: _Bytes | _Floats,
    table: NDArray[np.int16] | None,
    scales: _Floats,
    taps: _Floats,
    k: float,
    min_size: int,
    threads: int = 1,
    tile_side: int = ...,
) -> tuple[_Ints, int]: ...

# csrc/contrast
def compute_palette(
    rgb: _Bytes | _Floats, drop_budget: int, threads: int, /
) -> tuple[NDArray[np.uint16], _Bytes, _Doubles, _Floats]: ...
def compute_color_distances(lab: _Floats, /) -> _Floats: ...
def describe_regions(
    labels: _Ints,
    count: int,
    bins: NDArray[np.uint16],
    color_of_bin: _Bytes,
    side: int,
    top: int,
    threads: int,
    /,
) -> tuple[Any, ...]: ...
def compute_contrast_sums(
    starts: _Ints,
    colors: _Ints,
    pixels: _Ints,
    distances: _Floats,
    centers: _Doubles,
    sigma_dist: float,
    threads: int,
    /,
) -> _Doubles: ...
def compute_neighborhood_means(
    distances: _Floats, size: int, scores: _Doubles, weights: _Doubles, /
) -> _Doubles: ...
def render_map(
    indexes: _Ints | NDArray[np.uint16], scores: _Floats, side: int, top: int, threads: int, /
) -> _Floats: ...
def normalize_range[Real: NDArray[Any]](values: Real) -> Real: ...

# csrc/image/spectrum.cpp
def compute_spectral_residual(gray: _Floats, white: float) -> bool: ...

# csrc/scorer
def score_regions(
    features: _Floats, links: _Floats, attention_biases: _Floats, weights: _Floats, layers: int
) -> _Floats: ...
def count_weights(features: int, layers: int) -> int: ...

# csrc/image
def compute_block_means(image: _Bytes, block: int) -> _Bytes: ...
def upsample_map(map: _Floats, out: _Floats | _Bytes) -> None: ...
def resize_image(image: _Bytes, out: _Bytes) -> None: ...
def filter_rows(
    planes: NDArray[Any], rows: NDArray[np.uint32], weights: NDArray[Any], transposed: bool, /
) -> NDArray[Any]: ...
def convert_colors(pixels: _Bytes, contributions: _Ints, encoded: _Bytes, /) -> _Bytes: ...
def compute_color_moments(rgb: _Bytes, purities: _Bytes, cell: int) -> _Doubles: ...
def apply_matting(
    rgba: _Bytes, top: int, height: int, prior: _Bytes, uncertainty: _Bytes, models: _Floats
) -> None: ...
