"""The kernel source, and the constants that it shares with the launch code. Needs no CuPy."""

from pathlib import Path

from colorsal import _core

THREADS = 256
RUN_LENGTH = 32  # pixels for each thread, in the kernels that accumulate before they store
RENDER_ROWS = 8  # for each thread, in render.cu
PALETTE_BYTES = 8 * _core.MAX_COLORS + 4 * _core.MAX_COLORS**2 + _core.BINS
REGION_BYTES = 88

BUCKETS = 8192  # of each image's edges
MERGE_THREADS = 512  # of the block that merges one image
MERGE_BLOCKS = 2  # for each multiprocessor, which bounds the registers of a thread
MAX_WINDOW = 16384  # edges, when one block merges an image
TARGET_LOAD = 0.85  # the fraction of a merge block's threads that should get a pending edge
GRAPH_BYTES = 144

_FILES = (
    "../_include/constants.h",
    "../_include/pixel_math.h",
    "common.cu",
    "palette.cu",
    "graph.cu",
    "merge_rules.cu",
    "merge.cu",
    "labels.cu",
    "regions.cu",
    "render.cu",
)


def read_source() -> str:
    """Concatenate the files, since CuPy's kernel cache does not detect changes to includes."""
    directory = Path(__file__).parent
    texts = (f'#line 1 "{name}"\n{(directory / name).read_text("utf-8")}' for name in _FILES)
    return "".join(texts).replace("#pragma once", "")


def get_compiler_options() -> tuple[str, ...]:
    constants = {name: value for name, value in globals().items() if name.isupper()}
    macros = (f"-D{name}={value!r}" for name, value in constants.items() if name[0] != "_")
    return ("--std=c++17", "--fmad=false", *macros)
