"""Inference in torch for the APNet models."""

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch

from colorsal._image import validation
from colorsal._models import checkpoints, devices
from colorsal._models.apnet import network as apnet
from colorsal._models.backbones.base import Backbone, convert_to_batch
from colorsal._models.cache import FileVersion, ModelCache
from colorsal._util.types import Array, Map


@ModelCache
def load_fixation_model(
    name: str, checkpoint: FileVersion, directory: Path | None, backend: str
) -> Callable[[Array], Map]:
    """Return a function from an image to its fixation density, divided by the maximum."""

    def compute_map(rgb: Array) -> Map:
        with devices.INFERENCE_SEMAPHORE, torch.inference_mode():
            pixels = validation.convert_to_uint8(rgb).tobytes()
            features = _compute_features(model.backbone, pixels, rgb.shape, device)
            log_density = apnet.compute_log_density(model.head(features), rgb.shape[:2])[0]
            return np.asarray((log_density - log_density.max()).exp().cpu().numpy())

    device, backbone_class = devices.select_device(backend), apnet.MODELS[name].backbone
    weights = checkpoints.read_model_weights(checkpoint.path, name)
    if any(key.startswith("backbone.") for key in weights):
        model = apnet.build_model(name, backbone_class(directory), weights)
        devices.freeze_backbone(model.backbone, device)
    else:
        backbone = devices.load_frozen_backbone(backbone_class, device, directory)
        model = apnet.build_model(name, backbone, weights)
    model.head.to(device)
    return compute_map


# An evaluation runs several heads on the same image, and the backbone dominates the cost.
@lru_cache(maxsize=4)
def _compute_features(
    backbone: Backbone, pixels: bytes, shape: tuple[int, ...], device: torch.device
) -> torch.Tensor:
    rgb = np.frombuffer(pixels, np.uint8).reshape(shape)
    return backbone(convert_to_batch(rgb, backbone.get_input_size(*shape[:2])).to(device))
