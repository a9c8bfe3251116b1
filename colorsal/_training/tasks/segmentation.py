"""The optimizer, batches and mask loss that `subject` and `subject-dino` share."""

import math
import os
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch.nn import functional

from colorsal._models import devices
from colorsal._models.layers import resize_grid
from colorsal._training.tasks import Batch, Task

_WEIGHT_DECAY = 0.05
_BOUNDARY_WEIGHT = 4
_BOUNDARY_WINDOW = 8  # in pixels of the logits


class SegmentationTask(Task):
    max_validation_count = 500
    exports_each_epoch = False
    max_gradient_norm = 2.0
    warmup_fraction = 0.015

    batch_size: int
    training_indices: Sequence[int]  # an index may be repeated

    def set_model(
        self, modules: dict[str, torch.nn.Module], get_learning_rate: Callable[[str], float]
    ) -> None:
        """Set `model` and `optimizers`. `get_learning_rate` takes a parameter's name."""
        # Each input size needs a few hundred kernels, which exceeds oneDNN's default cache size.
        for variable in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
            os.environ.setdefault(variable, "8192")
        self.model = torch.nn.ModuleDict(modules).to(self.device, memory_format=torch.channels_last)
        self.autocast = torch.autocast(
            self.device.type, torch.bfloat16, devices.has_bfloat16(self.device)
        )
        parameter_lists: dict[tuple[float, float], list[torch.nn.Parameter]] = {}
        for name, parameter in self.model.named_parameters():
            if parameter.requires_grad:
                key = get_learning_rate(name), _WEIGHT_DECAY * (parameter.ndim > 1)
                parameter_lists.setdefault(key, []).append(parameter)
        groups = [
            {"params": parameters, "lr": learning_rate, "weight_decay": weight_decay}
            for (learning_rate, weight_decay), parameters in parameter_lists.items()
        ]
        self.optimizers = [torch.optim.AdamW(groups, betas=(0.9, 0.99), fused=True)]

    def create_training_batches(self, epoch_index: int, rng: np.random.Generator) -> list[Batch]:
        return self._split_into_batches(rng.permutation(self.training_indices))

    def create_validation_batches(self) -> list[Batch]:
        indices = len(self.training_items) + np.arange(len(self.validation_items))
        return self._split_into_batches(indices)

    def _split_into_batches(self, indices: np.ndarray) -> list[Batch]:
        batch_count = math.ceil(len(indices) / self.batch_size)
        return [batch.tolist() for batch in np.array_split(indices, batch_count)]


def compute_mask_loss(logits: torch.Tensor, masks: torch.Tensor) -> torch.Tensor:
    """Return each image's cross-entropy plus one minus its soft IoU, weighted near boundaries."""
    logits, grid_size, axes = logits.float(), logits.shape[2:], (1, 2, 3)
    targets = functional.avg_pool2d(masks, masks.shape[2] // grid_size[0])
    local_means = functional.avg_pool2d(targets, _BOUNDARY_WINDOW, ceil_mode=True)
    weights = 1 + _BOUNDARY_WEIGHT * (resize_grid(local_means, grid_size) - targets).abs()
    cross_entropy = functional.binary_cross_entropy_with_logits(
        logits, targets, weights, reduction="none"
    )
    probabilities = logits.sigmoid()
    overlap = probabilities * targets
    intersection, union = (
        (weights * values).sum(axes) + 1 for values in (overlap, probabilities + targets - overlap)
    )
    return cross_entropy.sum(axes) / weights.sum(axes) + 1 - intersection / union
