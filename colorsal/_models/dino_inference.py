"""DINOv2 with 8-bit weights, and its heads, on ONNX Runtime. This module does not import torch.

The shipped graphs contain no weights. Those of the backbone are quantized at load time, and those
of a head are read from its checkpoint.
"""

import ctypes
import json
import os
import sys
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file

from colorsal._image import resampling
from colorsal._models import checkpoints, hub, runtime
from colorsal._models.backbones.preprocessing import DINO_PATCH_SIZE, resize_input
from colorsal._models.cache import FileVersion, ModelCache
from colorsal._util import parallel
from colorsal._util.types import Array

# The values of config.json that the graph implements: ViT-S/14.
ARCHITECTURE: dict[str, Any] = {
    "hidden_size": 384,
    "num_hidden_layers": 12,
    "num_attention_heads": 6,
    "mlp_ratio": 4,
    "patch_size": DINO_PATCH_SIZE,
    "image_size": 518,
    "layer_norm_eps": 1e-6,
    "hidden_act": "gelu",
    "qkv_bias": True,
    "use_swiglu_ffn": False,
}
# With larger weights, AVX2's 16-bit sums of two uint8 × int8 products would saturate.
_MAX_QUANTIZED_WEIGHT = 64
_MAX_THREAD_COUNT = 8
_LAYER_SCALE_NAMES = {"attention.output.dense": "layer_scale1", "mlp.fc2": "layer_scale2"}


class BackboneWeights(NamedTuple):
    initializers: dict[str, Array]
    position_grid: Array  # (C, h, w), resized to the patch grid of each input


class DinoModel:
    """DINOv2 and one head. The constructor downloads the backbone if `directory` is None."""

    def __init__(self, model_name: str, checkpoint: FileVersion, directory: Path | None) -> None:
        self._head = _load_head(model_name, checkpoint)
        self._directory = hub.resolve_weights_path(hub.DINO, directory).parent
        self._position_grid = load_backbone_weights(self._directory).position_grid

    def compute_logits(
        self, rgb: Array, input_size: tuple[int, int], **head_inputs: Array
    ) -> Array:
        thread_count = min(parallel.get_threads_per_item(), _MAX_THREAD_COUNT)
        backbone = _load_backbone(self._directory, thread_count, os.getpid())
        grid_size = input_size[0] // DINO_PATCH_SIZE, input_size[1] // DINO_PATCH_SIZE
        positions = resize_bicubic(self._position_grid, grid_size)  # ONNX's Resize is slower
        inputs = {"images": resize_input(rgb, input_size), "positions": positions}
        (features,) = backbone.run(None, inputs)
        return np.asarray(self._head.run(None, {"features": features, **head_inputs})[0][0, 0])


def requires_torch(directory: Path | None, backend: str) -> bool:
    """Return whether inference uses a GPU, or a DINOv2 variant that the graph does not support."""
    if backend == "cuda" or (backend == "auto" and _has_torch_gpu()):
        return True
    if directory is None:
        return False
    path = hub.resolve_weights_path(hub.DINO, directory).with_name(hub.CONFIG_FILE)
    try:
        config = dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise ValueError(f"{path}: not a JSON object ({error})") from error
    is_bfloat16 = "bfloat16" in (config.get("dtype"), config.get("torch_dtype"))  # not in NumPy
    return is_bfloat16 or any(config.get(key) != value for key, value in ARCHITECTURE.items())


def resize_bicubic(planes: Array, size: tuple[int, ...]) -> Array:
    """Resize (N, H, W) to `size` like torch's bicubic interpolation, which matches OpenCV's."""
    vertical, horizontal = map(resampling.build_opencv_cubic_filter, planes.shape[1:], size[:2])
    return resampling.apply_separable_filters(planes, [vertical], [horizontal])


def get_graph_path(name: str) -> Path:
    return Path(__file__).parent / "graphs" / f"{name}.onnx"


@ModelCache
def load_backbone_weights(directory: Path) -> BackboneWeights:
    try:
        tensors = load_file(directory / hub.WEIGHTS_FILE)
        return _convert_weights({key: np.asarray(a, np.float32) for key, a in tensors.items()})
    except (SafetensorError, KeyError, ValueError, TypeError) as error:
        raise ValueError(f"{directory}: not the weights of {hub.DINO} ({error})") from error


def _convert_weights(tensors: Mapping[str, Array]) -> BackboneWeights:
    """Split the position embedding, fold each layer scale, and quantize each linear layer."""
    positions = tensors["embeddings.position_embeddings"]
    grid_size = ARCHITECTURE["image_size"] // DINO_PATCH_SIZE
    weights = {
        key: value for key, value in tensors.items() if ".projection." in key or ".norm" in key
    }
    weights["class_token"] = tensors["embeddings.cls_token"] + positions[:, :1]
    position_grid = positions[0, 1:].T.reshape(ARCHITECTURE["hidden_size"], grid_size, grid_size)
    attention_names = [f"attention.attention.{name}" for name in ("query", "key", "value")]
    for index in range(ARCHITECTURE["num_hidden_layers"]):
        prefix = f"encoder.layer.{index}."
        input_scales: dict[str, Array] = {}
        for norm_name, names in (("norm1", attention_names), ("norm2", ["mlp.fc1"])):
            # Activations are quantized per tensor, so move channel magnitudes into the matrices.
            gain_key, bias_key = f"{prefix}{norm_name}.weight", f"{prefix}{norm_name}.bias"
            magnitudes = np.abs(tensors[gain_key]) + np.abs(tensors[bias_key]) / 3 + 1e-3
            weights |= {key: tensors[key] / magnitudes for key in (gain_key, bias_key)}
            input_scales |= dict.fromkeys(names, magnitudes)
        for name in [*input_scales, *_LAYER_SCALE_NAMES]:
            matrix = tensors[f"{prefix}{name}.weight"] * input_scales.get(name, 1)
            bias = tensors[f"{prefix}{name}.bias"]
            if name in _LAYER_SCALE_NAMES:
                layer_scale = tensors[f"{prefix}{_LAYER_SCALE_NAMES[name]}.lambda1"]
                matrix, bias = matrix * layer_scale[:, None], bias * layer_scale
            scales = np.abs(matrix).max(1).clip(1e-20) / _MAX_QUANTIZED_WEIGHT  # per output channel
            weights[f"{prefix}{name}.weight"] = np.rint(matrix / scales[:, None]).astype(np.int8).T
            weights[f"{prefix}{name}.scale"], weights[f"{prefix}{name}.bias"] = scales, bias
    initializers = {key: np.ascontiguousarray(value) for key, value in weights.items()}
    return BackboneWeights(initializers, position_grid.copy())


@ModelCache
def _load_backbone(directory: Path, thread_count: int, process_id: int) -> Any:
    """`process_id` is part of the cache key, since a thread pool does not survive a fork."""
    graph = get_graph_path("dinov2").read_bytes()
    weights = load_backbone_weights(directory).initializers
    try:
        return runtime.create_session(graph, weights=weights, thread_count=thread_count)
    except Exception as error:  # ONNX Runtime's errors have no common base class
        raise ValueError(f"{directory}: not the weights of {hub.DINO}") from error


@ModelCache
def _load_head(model_name: str, checkpoint: FileVersion) -> Any:
    tensors = checkpoints.read_model_weights(checkpoint.path, model_name, "np")
    weights = {
        key: value.astype(np.float32)
        for key, value in tensors.items()
        if not key.endswith(".num_batches_tracked")
    }
    try:
        return runtime.create_session(get_graph_path(model_name).read_bytes(), weights=weights)
    except Exception as error:  # ONNX Runtime's errors have no common base class
        raise ValueError(
            f"{checkpoint.path}: the weights do not match {model_name} on {hub.DINO}:"
            " they are incomplete, or were trained on another backbone"
        ) from error


def _has_torch_gpu() -> bool:
    """Import torch only if it is installed and an NVIDIA or AMD GPU driver is present."""
    if find_spec("torch") is None:
        return False
    if not Path("/dev/kfd").exists():
        try:
            ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
        except OSError:
            return False
    import torch

    return bool(torch.cuda.is_available())
