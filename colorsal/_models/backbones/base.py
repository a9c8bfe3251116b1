"""The interface of the torch backbones: RGB batches in 0..1 to feature grids."""

import torch
from torch import nn
from torch.nn import functional

from colorsal._models.backbones.preprocessing import IMAGENET_MEAN, IMAGENET_STD, resize_input
from colorsal._util.types import Array


def convert_to_batch(rgb: Array, size: tuple[int, int]) -> torch.Tensor:
    """Return `rgb` as (1, 3, H, W) in 0..1, where `size` is (H, W)."""
    return torch.from_numpy(resize_input(rgb, size)).permute(0, 3, 1, 2) / 255


def normalize_images(images: torch.Tensor) -> torch.Tensor:
    mean, std = (
        images.new_tensor(values)[:, None, None] for values in (IMAGENET_MEAN, IMAGENET_STD)
    )
    return (images - mean) / std


class Backbone(nn.Module):
    channels: int

    def get_input_size(self, height: int, width: int) -> tuple[int, int]:
        """Return the height and width to which an image is resized."""
        raise NotImplementedError

    def _preprocess(self, images: torch.Tensor, size: tuple[int, int]) -> torch.Tensor:
        if images.shape[2:] != size:
            images = functional.interpolate(images, size, mode="bilinear", antialias=True)
        dtype = next(self.parameters()).dtype
        return normalize_images(images).to(dtype, memory_format=torch.channels_last)
