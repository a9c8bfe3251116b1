"""APNet (Wang et al. 2022, section 5.2) and its variants."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import nn
from torch.nn import functional

from colorsal._models.backbones.base import Backbone
from colorsal._models.backbones.dino import Dino
from colorsal._models.backbones.vgg import VggStreams

_GATE_WIDTH = 32
_HEAD_WIDTH = 96
_BLUR_RADIUS = 4


class Architecture(NamedTuple):
    backbone: type[VggStreams] | type[Dino]
    gated: bool
    deep: bool  # several convolutions and a positional term, instead of one 1×1 convolution


MODELS = {
    "apnet": Architecture(VggStreams, gated=True, deep=False),
    "n-apnet": Architecture(VggStreams, gated=False, deep=False),
    "apnet-dino": Architecture(Dino, gated=True, deep=True),
}


class ChannelGate(nn.Module):
    """Squeeze-and-excitation: scales each channel by a function of the pooled features."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.weigh = nn.Sequential(
            nn.Linear(channels, _GATE_WIDTH), nn.ReLU(), nn.Linear(_GATE_WIDTH, channels)
        )

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        context = functional.max_pool2d(features, 2).mean((2, 3))
        return features * (2 * torch.sigmoid(self.weigh(context)))[:, :, None, None]


class FixationHead(nn.Module):
    """Maps features to logits of the fixation density. Attribute names are `state_dict` keys."""

    def __init__(self, channels: int, gated: bool, deep: bool) -> None:
        super().__init__()
        self.register_buffer("scale", torch.ones(channels, 1, 1))  # set from the training set
        self.gate = ChannelGate(channels) if gated else nn.Identity()
        self.drop = nn.Dropout2d(0.4) if deep else nn.Identity()
        self.reduce = nn.Conv2d(channels, _HEAD_WIDTH if deep else 1, 1)
        self.place = nn.Conv2d(2, _HEAD_WIDTH, 1) if deep else None
        self.refine = nn.Identity()
        if deep:
            self.refine = nn.Sequential(
                *(nn.GELU(), nn.Dropout2d(0.1), nn.Conv2d(_HEAD_WIDTH, 48, 3, padding=1)),
                *(nn.GELU(), nn.Conv2d(48, 48, 3, padding=2, dilation=2)),
                *(nn.GELU(), nn.Conv2d(48, 1, 3, padding=1)),
            )
        self.log_blur = nn.Parameter(torch.tensor(-0.3))

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        hidden = self.reduce(self.drop(self.gate(features * self.scale)))
        if self.place is not None:
            axes = (torch.linspace(-1, 1, n, device=hidden.device) for n in hidden.shape[2:])
            hidden = hidden + self.place(torch.stack(torch.meshgrid(*axes, indexing="ij")) ** 2)
        return self._apply_blur(self.refine(hidden))

    def _apply_blur(self, logits: torch.Tensor) -> torch.Tensor:
        offsets = torch.arange(-_BLUR_RADIUS, _BLUR_RADIUS + 1, device=logits.device)
        kernel = torch.softmax(-0.5 * (offsets / self.log_blur.exp()) ** 2, 0)
        padded = functional.pad(logits, [_BLUR_RADIUS] * 4, mode="replicate")
        return functional.conv2d(padded, torch.outer(kernel, kernel)[None, None])


class FixationModel(nn.Module):
    """A torch module that predicts where people look. `load` returns a trained one.

    Parameters
    ----------
    name : {"apnet-dino", "apnet", "n-apnet"}
        The architecture of the head, which is initialized with random weights.
    backbone : torch.nn.Module
        The pretrained network whose features the head reads, such as another model's ``backbone``.

    References
    ----------
    Wang, Li, Wu and Ding (2022). Bio-driven visual saliency detection with color factor. Frontiers
    in Bioengineering and Biotechnology 10, 946084. doi:10.3389/fbioe.2022.946084
    """

    def __init__(self, name: str, backbone: Backbone) -> None:
        super().__init__()
        self.name = name
        self.backbone = backbone
        self.head = FixationHead(backbone.channels, MODELS[name].gated, MODELS[name].deep)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        """Predict the logarithm of the fixation density. Calling the model runs this.

        Parameters
        ----------
        images : torch.Tensor
            An RGB batch of shape (N, 3, H, W), in 0..1.

        Returns
        -------
        torch.Tensor
            Log probabilities of shape (N, H, W).

        Examples
        --------
        >>> import torch
        >>> from colorsal.apnet import load
        >>> with torch.no_grad():
        ...     load("apnet-dino")(torch.zeros(1, 3, 48, 64)).shape
        torch.Size([1, 48, 64])
        """
        return compute_log_density(self.head(self.backbone(images)), images.shape[2:])


def build_model(
    name: str, backbone: Backbone, weights: Mapping[str, torch.Tensor]
) -> FixationModel:
    """Return a model in evaluation mode. `weights` may omit the keys of the backbone."""
    model = FixationModel(name, backbone)
    try:
        missing_keys, unexpected_keys = model.load_state_dict(weights, strict=False)
    except RuntimeError as error:
        raise ValueError(f"the weights of {name} were trained on another backbone") from error
    if keys := unexpected_keys + [key for key in missing_keys if not key.startswith("backbone.")]:
        raise ValueError(f"the checkpoint does not match {name}: missing or unexpected {keys[0]}")
    model.eval()
    return model


def compute_log_density(logits: torch.Tensor, size: tuple[int, ...]) -> torch.Tensor:
    resized = functional.interpolate(logits, tuple(size), mode="bicubic")[:, 0]
    return resized.flatten(1).log_softmax(1).view_as(resized)
