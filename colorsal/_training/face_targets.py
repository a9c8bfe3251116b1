"""The targets and the loss of the face head. `subject.faces` describes the channels."""

import numpy as np
import torch
from torch.nn import functional

from colorsal._models.subject.faces import CHANNEL_COUNT, OFFSET_UNIT, SIZE_UNIT, STRIDE
from colorsal._util.types import Array

_MIN_SIGMA = 0.7  # in cells
_SIGMAS_PER_FACE = 7
_MIN_FACE_SIZE = 1.1  # in cells. A smaller face is neither a positive nor a negative
_IGNORED_HEAT = 0.05
_FACE_AREA = 6  # in cells. Each face adds this much weight, so that small faces count too
_BOX_WEIGHTS = torch.tensor([0.5, 0.5, 1, 1])[:, None, None]


def encode_faces(boxes: Array, side_length: int) -> torch.Tensor:
    """Return the five target channels, then the weights of the heat map and of the boxes."""
    centers = np.arange(side_length // STRIDE) + 0.5
    target = np.zeros((CHANNEL_COUNT + 2, len(centers), len(centers)), np.float32)
    target[CHANNEL_COUNT] = 1
    for left, top, right, bottom in boxes / STRIDE:
        size = np.array([right - left, bottom - top])
        sigmas = np.hypot(_MIN_SIGMA, size / _SIGMAS_PER_FACE)
        dx, dy = (left + right) / 2 - centers, (top + bottom) / 2 - centers[:, None]
        heat = np.exp(-((dx / sigmas[0]) ** 2 + (dy / sigmas[1]) ** 2) / 2)
        is_nearest = heat > np.maximum(target[0], 1e-3)
        if size.prod() < _MIN_FACE_SIZE**2:
            target[CHANNEL_COUNT, is_nearest & (heat > _IGNORED_HEAT)] = 0
            continue
        energy = np.square(heat).sum()
        channels = heat, dx / OFFSET_UNIT, dy / OFFSET_UNIT, *np.log(size / SIZE_UNIT)
        weights = 1 + _FACE_AREA / energy * (heat > _IGNORED_HEAT), np.square(heat) / energy
        np.copyto(target, np.stack(np.broadcast_arrays(*channels, *weights)), where=is_nearest)
    return torch.from_numpy(target)


def compute_face_loss(outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    """Return for each image the quality focal loss (Li et al. 2020) plus the boxes' L1 loss."""
    outputs, targets = outputs.float(), targets.float()
    logits, heat, (heat_weights, box_weights) = outputs[:, 0], targets[:, 0], targets.unbind(1)[-2:]
    heat_loss = functional.binary_cross_entropy_with_logits(logits, heat, reduction="none")
    heat_loss = heat_loss * (logits.sigmoid() - heat).square() * heat_weights
    errors = (outputs[:, 1:] - targets[:, 1:CHANNEL_COUNT]).abs() * _BOX_WEIGHTS.to(outputs.device)
    return (heat_loss / 2 + errors.sum(1) * box_weights).sum((1, 2))
