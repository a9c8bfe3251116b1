"""The method `learned`: a small network scores RNCw's regions. Only training requires torch."""

import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from colorsal import _core
from colorsal._image import resizing, validation
from colorsal._models import checkpoints
from colorsal._models.cache import FileVersion, ModelCache
from colorsal._models.checkpoints import OptionalPath
from colorsal._models.learned import graph
from colorsal._util.types import Array, Map
from colorsal.fast._cpu import render_score_map

SHIPPED_PATH = Path(__file__).with_name("learned.npz")


class Weights(NamedTuple):
    values: Array  # float32, in the order in which the network reads them
    layer_count: int


def compute_learned_map(image: Array, *, checkpoint: OptionalPath = None) -> Map:
    """Return the probability that each pixel belongs to the salient object.

    An image whose longer side exceeds 400 px is analyzed at that length.

    Parameters
    ----------
    checkpoint
        A file from `colorsal train --model learned`. The shipped one was trained on DUTS-TR,
        which is licensed for research only.
    """
    return create_predictor(checkpoint)(image)


def create_predictor(checkpoint: OptionalPath) -> Callable[[Array], Map]:
    return partial(_predict_map, load_weights(FileVersion.from_path(checkpoint or SHIPPED_PATH)))


def _predict_map(weights: Weights, image: Array) -> Map:
    rgb = validation.convert_to_uint8(
        resizing.downsample_image(validation.validate_rgb(image), graph.MAX_SIDE_LENGTH)
    )
    labels = graph.segment_image(rgb)
    if labels.region_count == 1:
        return np.zeros(image.shape[:2], np.float32)
    logits = compute_logits(graph.build_graph(rgb, labels), weights)
    probabilities = 0.5 + 0.5 * np.tanh(0.5 * logits)
    return resizing.resize_map(render_score_map(labels.image, probabilities), image.shape)


def compute_logits(region_graph: graph.RegionGraph, weights: Weights) -> Array:
    region_count = len(region_graph.features)
    features, links, attention_biases = graph.allocate_inputs((), region_count)
    graph.fill_inputs(region_graph, features, links, attention_biases)
    return _core.score_regions(features, links, attention_biases, *weights)[:region_count]


@ModelCache
def load_weights(checkpoint: FileVersion) -> Weights:
    path = checkpoint.path
    message = f"{path}: not a checkpoint of the method 'learned'"
    try:
        with path.open("rb") as file, np.load(file) as archive:
            metadata_text = str(archive[checkpoints.METADATA_KEY])
            values = np.asarray_chkfinite(archive.get("values", []))
    except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise ValueError(message) from error
    count = checkpoints.parse_metadata(path, metadata_text).get("layers")
    if not isinstance(count, int) or not 0 <= count <= values.size:
        raise ValueError(f"{message}: invalid layer count {count!r}")
    if values.shape != (_core.count_weights(graph.FEATURE_COUNT, count),):
        raise ValueError(f"{message}: {values.size} weights do not match {count} layers")
    return Weights(_align_to_cache_line(values), count)


def _align_to_cache_line(values: Array) -> Array:
    """Return a copy at a 64-byte boundary, so that no SIMD load spans two cache lines."""
    buffer = np.empty(len(values) + 16, np.float32)
    aligned = buffer[-buffer.ctypes.data % 64 // 4 :][: len(values)]
    aligned[:] = values
    return aligned
