"""Inference in torch for `subject-dino`, on a GPU or with another DINOv2 size."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

from colorsal._models import devices, subject
from colorsal._models.backbones.base import convert_to_batch
from colorsal._models.backbones.dino import Dino
from colorsal._models.cache import FileVersion, ModelCache
from colorsal._models.subject.network import load_dino_head
from colorsal._util.types import Array


@ModelCache
def load_subject_model(
    checkpoint: FileVersion, directory: Path | None, backend: str
) -> Callable[[Array, Array], Array]:
    """Return a function from an image and its detail batch to the logits of `subject-dino`."""

    def compute_logits(rgb: Array, detail_images: Array) -> Array:
        images = convert_to_batch(rgb, subject.DINO_INPUT_SIZE).to(device)
        with devices.INFERENCE_SEMAPHORE, torch.inference_mode():
            logits = head(backbone(images), torch.tensor(detail_images, device=device))
            return np.asarray(logits[0, 0].cpu().contiguous().numpy())

    device = devices.select_device(backend)
    backbone = devices.load_frozen_backbone(Dino, device, directory, subject.DINO_GRID_SIZE**2)
    head = load_dino_head(checkpoint.path, backbone.channels)
    head.to(device, memory_format=torch.channels_last).eval()
    return compute_logits
