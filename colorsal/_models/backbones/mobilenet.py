"""MobileNetV3-Large (Howard et al. 2019) as torch layers, with the weights that timm publishes."""

import re
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import nn
from torch.nn import functional

from colorsal._models.backbones.preprocessing import IMAGENET_MEAN, IMAGENET_STD
from colorsal._models.layers import ConvBlock, fold_batch_norms

# For each block: kernel size, hidden width, output width, stride and squeeze-excitation width.
_STAGES = (
    [(3, 16, 16, 1, 0)],
    [(3, 64, 24, 2, 0), (3, 72, 24, 1, 0)],
    [(5, 72, 40, 2, 24), (5, 120, 40, 1, 32), (5, 120, 40, 1, 32)],
    [(3, 240, 80, 2, 0), (3, 200, 80, 1, 0), (3, 184, 80, 1, 0), (3, 184, 80, 1, 0)],
    [(3, 480, 112, 1, 120), (3, 672, 112, 1, 168)],
    [(5, 672, 160, 2, 168), (5, 960, 160, 1, 240), (5, 960, 160, 1, 240)],
)
_FIRST_HARDSWISH_STAGE = 3
_TIMM_KEY_REPLACEMENTS = {
    r"^conv_stem": "stem.filter",
    r"^bn1": "stem.norm",
    r"^(blocks\.0\.0)\.bn1": r"\1.spread.norm",
    r"^(blocks\.0\.0)\.bn2": r"\1.project.norm",
    r"^(blocks\.0\.0)\.conv_pw": r"\1.project.filter",
    r"conv_pwl": "project.filter",
    r"conv_pw": "expand.filter",
    r"conv_dw": "spread.filter",
    r"bn1": "expand.norm",
    r"bn2": "spread.norm",
    r"bn3": "project.norm",
    r"se\.conv_reduce": "gate.0",
    r"se\.conv_expand": "gate.2",
}


class MobileNet(nn.Module):
    """Maps RGB batches (N, H, W, 3) in 0..255 to features at strides 4, 8, 16 and 32."""

    WIDTHS = 24, 40, 112, 160

    def __init__(self, stage_count: int = len(_STAGES)) -> None:
        super().__init__()
        mean, std = (torch.tensor(rgb)[:, None, None] for rgb in (IMAGENET_MEAN, IMAGENET_STD))
        self.register_buffer("scale", 1 / (255 * std), persistent=False)
        self.register_buffer("shift", -mean / std, persistent=False)
        self.stem = ConvBlock(3, 16, 3, nn.Hardswish, stride=2)
        self.blocks, width = nn.ModuleList(), 16
        for index, stage in enumerate(_STAGES[:stage_count]):
            activation = nn.Hardswish if index >= _FIRST_HARDSWISH_STAGE else nn.ReLU
            self.blocks.append(nn.Sequential())
            for config in stage:
                self.blocks[-1].append(_InvertedResidual(width, config, activation))
                width = config[2]

    def forward(self, images: torch.Tensor) -> list[torch.Tensor]:
        features = [self.stem(images.permute(0, 3, 1, 2) * self.scale + self.shift)]
        for stage in self.blocks:
            features.append(stage(features[-1]))
        return features[2:4] + features[5:]

    def freeze_stages(self, stage_count: int) -> None:
        """Freeze the first stages, and the 5×5 and strided filters, whose gradients are slow."""
        for stage in (self.stem, *self.blocks[:stage_count]):
            fold_batch_norms(stage)
            stage.requires_grad_(False)
        for layer in self.modules():
            has_large_kernel = isinstance(layer, nn.Conv2d) and layer.kernel_size[0] > 3
            if has_large_kernel or isinstance(layer, FrozenStridedConv):
                layer.requires_grad_(False)

    def load_pretrained_weights(self) -> None:
        from colorsal._models import hub

        path = hub.resolve_weights_path(hub.MOBILENET, None)
        try:
            tensors = {_translate_timm_key(key): value for key, value in load_file(path).items()}
            self.load_state_dict({key: tensors[key] for key in self.state_dict()})
        except (SafetensorError, KeyError, RuntimeError) as error:
            raise ValueError(f"{path}: not the weights of {hub.MOBILENET}") from error


class _InvertedResidual(nn.Module):
    def __init__(self, in_width: int, config: tuple[int, ...], activation: type[nn.Module]) -> None:
        super().__init__()
        kernel_size, width, out_width, stride, gate_width = config
        self.expand = ConvBlock(in_width, width, 1, activation) if width > in_width else None
        self.spread = ConvBlock(width, width, kernel_size, activation, groups=width)
        if stride == 2:
            self.spread.filter = FrozenStridedConv(width, kernel_size)
        self.gate = None
        if gate_width:
            squeeze, excite = nn.Conv2d(width, gate_width, 1), nn.Conv2d(gate_width, width, 1)
            self.gate = nn.Sequential(squeeze, nn.ReLU(), excite, nn.Hardsigmoid())
        self.project = ConvBlock(width, out_width, 1, nn.Identity)
        self._is_residual = stride == 1 and in_width == out_width

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        hidden = self.spread(self.expand(features) if self.expand else features)
        if self.gate:
            hidden = hidden * self.gate(_compute_channel_means(hidden))
        return features + self.project(hidden) if self._is_residual else self.project(hidden)


class FrozenStridedConv(nn.Conv2d):
    """A frozen depthwise convolution of stride 2, with a faster input gradient on the CPU."""

    def __init__(self, width: int, kernel_size: int) -> None:
        super().__init__(width, width, kernel_size, 2, kernel_size // 2, groups=width, bias=False)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        if not features.requires_grad:
            return super().forward(features)
        output = _StridedConvFunction.apply(features, self.weight.to(features.dtype))
        return output if self.bias is None else output + self.bias.to(output.dtype)[:, None, None]


class _StridedConvFunction(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, features: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
        context.save_for_backward(weight)
        context.shape = features.shape
        return functional.conv2d(features, weight, None, 2, weight.shape[2] // 2, 1, len(weight))

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None]:
        # oneDNN has a fast path only for stride 1, so dilate `gradient` with zeros.
        (weight,), (batch_size, width, *grid_size) = context.saved_tensors, context.shape
        dilated = gradient.new_zeros(batch_size, *grid_size, width).permute(0, 3, 1, 2)
        dilated[:, :, ::2, ::2] = gradient
        padding = weight.shape[2] // 2
        return functional.conv2d(dilated, weight.flip(2, 3), None, 1, padding, 1, width), None


def _compute_channel_means(features: torch.Tensor) -> torch.Tensor:
    """Return (N, C, 1, 1). In training, the gradient keeps the channels-last layout."""
    if not features.requires_grad:
        return functional.adaptive_avg_pool2d(features, 1)
    return features.permute(0, 2, 3, 1).mean((1, 2))[:, :, None, None]


def _translate_timm_key(key: str) -> str:
    for pattern, replacement in _TIMM_KEY_REPLACEMENTS.items():
        key = re.sub(pattern, replacement, key)
    return key
