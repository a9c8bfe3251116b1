"""VGG-16 as torch layers, with the weights that timm publishes."""

from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from torch import nn
from torch.nn import functional

from colorsal._models import hub
from colorsal._models.backbones.base import Backbone

TensorReader = Callable[[str], torch.Tensor]

_CONVOLUTIONS_PER_BLOCK = (2, 2, 3, 3, 3)
_LINEAR_LAYER_NAMES = ("pre_logits.fc1", "pre_logits.fc2", "head.fc")


class VggStreams(Backbone):
    """APNet's two VGG-16 streams, at 1000×750 and 500×375, or transposed for a portrait."""

    def __init__(self, directory: Path | None = None) -> None:
        super().__init__()
        with _open_weights(directory) as read_tensor:
            self.fine, self.coarse = (_build_convolutions(read_tensor) for _ in range(2))
        self.channels = 2 * self.fine[-3].out_channels

    def get_input_size(self, height: int, width: int) -> tuple[int, int]:
        return (750, 1000) if width >= height else (1000, 750)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        height, width = self.get_input_size(*images.shape[2:])
        fine = self.fine(self._preprocess(images, (height, width))).float()
        coarse = self.coarse(self._preprocess(images, (height // 2, width // 2))).float()
        return torch.cat([fine, functional.interpolate(coarse, fine.shape[2:], mode="bilinear")], 1)


def load_classifier(directory: Path | None = None) -> nn.Sequential:
    """Return the ImageNet classifier, from `directory` or else from the Hugging Face Hub."""
    with _open_weights(directory) as read_tensor:
        first, second, last = (_build_linear(read_tensor, name) for name in _LINEAR_LAYER_NAMES)
        layers = {"features": _build_convolutions(read_tensor), "pool": nn.AdaptiveAvgPool2d(7)}
    head = nn.Sequential(first, nn.ReLU(), second, nn.ReLU(), last)
    return nn.Sequential(OrderedDict(**layers, flatten=nn.Flatten(), head=head)).eval()


@contextmanager
def _open_weights(directory: Path | None) -> Iterator[TensorReader]:
    path = hub.resolve_weights_path(hub.VGG, directory)
    try:
        with safe_open(path, "pt") as file:
            yield lambda name: file.get_tensor(name).clone()
    except SafetensorError as error:
        raise ValueError(f"{path}: not the weights of {hub.VGG}: {error}") from error


def _build_convolutions(read_tensor: TensorReader) -> nn.Sequential:
    """Return the layers up to and including the fifth pooling layer."""
    layers: list[nn.Module] = []
    for convolution_count in _CONVOLUTIONS_PER_BLOCK:
        for _ in range(convolution_count):
            weight, bias = (
                read_tensor(f"features.{len(layers)}.{suffix}") for suffix in ("weight", "bias")
            )
            convolution = nn.Conv2d(weight.shape[1], len(weight), 3, padding=1, device="meta")
            convolution.weight, convolution.bias = nn.Parameter(weight), nn.Parameter(bias)
            layers += [convolution, nn.ReLU(inplace=True)]
        layers.append(nn.MaxPool2d(2, ceil_mode=True))
    return nn.Sequential(*layers)


def _build_linear(read_tensor: TensorReader, name: str) -> nn.Linear:
    weight = read_tensor(f"{name}.weight").flatten(1)  # timm stores fc1 and fc2 as convolutions
    layer = nn.Linear(weight.shape[1], len(weight), device="meta")
    layer.weight, layer.bias = nn.Parameter(weight), nn.Parameter(read_tensor(f"{name}.bias"))
    return layer
