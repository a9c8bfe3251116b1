"""Layers of MobileNet and of the subject networks. Attribute names are `state_dict` keys."""

import torch
from torch import nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_eval

_ATTENTION_HEAD_WIDTH = 32


class ConvBlock(nn.Module):
    """A convolution, a batch norm and an activation."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int = 1,
        activation: type[nn.Module] = nn.ReLU,
        *,
        stride: int = 1,
        groups: int = 1,
    ) -> None:
        super().__init__()
        padding = kernel_size // 2
        self.filter = nn.Conv2d(
            in_channels, out_channels, kernel_size, stride, padding, groups=groups, bias=False
        )
        self.norm: nn.Module = nn.BatchNorm2d(out_channels)
        self.activation = activation()

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return self.activation(self.norm(self.filter(features)))


def fold_batch_norms(network: nn.Module) -> None:
    """Fuse each batch norm into its convolution in place, using its running statistics."""
    for layer in list(network.modules()):
        if isinstance(layer, ConvBlock) and isinstance(layer.norm, nn.BatchNorm2d):
            layer.filter = fuse_conv_bn_eval(layer.filter.eval(), layer.norm.eval())
            layer.norm = nn.Identity()


class SeparableBlock(nn.Module):
    """A depthwise and a pointwise convolution with a residual connection."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.spread = nn.Conv2d(width, width, 3, padding=1, groups=width, bias=False)
        self.mix = ConvBlock(width, width)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return features + self.mix(self.spread(features))


class AttentionBlock(nn.Module):
    """A transformer layer over a grid (N, C, H, W), which gives each cell global context."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(2))
        self.ask = nn.Linear(width, 3 * width)  # query, key and value projection
        self.answer = nn.Linear(width, width)  # output projection
        self.think = nn.Sequential(  # feed-forward network
            nn.Linear(width, 2 * width), nn.ReLU(), nn.Linear(2 * width, width)
        )
        self._head_count = width // _ATTENTION_HEAD_WIDTH

    def forward(self, grid: torch.Tensor) -> torch.Tensor:
        # All shapes derive from that of `grid`, so ONNX Runtime can infer them at load time.
        batch_size, width, head_count = grid.shape[0], self.answer.in_features, self._head_count
        tokens = grid.reshape(batch_size, width, -1).transpose(1, 2)
        projections = self.ask(self.norms[0](tokens))
        projections = projections.reshape(batch_size, -1, 3 * head_count, _ATTENTION_HEAD_WIDTH)
        query, key, value = projections.transpose(1, 2).split(head_count, 1)
        attended = (query * _ATTENTION_HEAD_WIDTH**-0.5 @ key.transpose(2, 3)).softmax(3) @ value
        tokens = tokens + self.answer(attended.transpose(1, 2).reshape(batch_size, -1, width))
        tokens = tokens + self.think(self.norms[1](tokens))
        return tokens.transpose(1, 2).reshape(grid.shape)


class PositionalEmbedding(nn.Module):
    """Adds a learned embedding, interpolated to the size of the grid."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.table = nn.Parameter(0.02 * torch.randn(1, width, 6, 6))

    def forward(self, grid: torch.Tensor) -> torch.Tensor:
        symmetric_table = self.table + self.table.flip(3)  # avoids a left or right bias
        return grid + resize_grid(symmetric_table, grid.shape[2:]).to(grid.dtype)


class DecoderBlock(nn.Module):
    """Upsamples coarse features by 2, and adds the features of the next finer level."""

    def __init__(
        self, coarse_width: int, fine_width: int, width: int, *refinement_layers: nn.Module
    ) -> None:
        super().__init__()
        self.coarse = nn.Conv2d(coarse_width, width, 1, bias=False)
        self.fine = ConvBlock(fine_width, width, 1, nn.Identity)
        self.refine = nn.Sequential(nn.ReLU(), *refinement_layers)

    def forward(self, coarse: torch.Tensor, fine: torch.Tensor) -> torch.Tensor:
        upsampled = functional.interpolate(self.coarse(coarse), scale_factor=2.0, mode="bilinear")
        return self.refine(upsampled + self.fine(fine))


def resize_grid(grid: torch.Tensor, size: tuple[int, ...]) -> torch.Tensor:
    return functional.interpolate(grid, tuple(size), mode="bilinear")
