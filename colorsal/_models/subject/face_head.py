"""The face head of the small network, which reads features that the other two heads compute."""

import torch
from torch import nn

from colorsal._models.layers import ConvBlock, DecoderBlock, SeparableBlock
from colorsal._models.subject.faces import CHANNEL_COUNT

_COARSE_INPUT_WIDTH, _FINE_INPUT_WIDTH = 272, 88
_COARSE_WIDTH, _FINE_WIDTH = 64, 32
_INITIAL_LOGIT = -5


class FaceHead(nn.Module):
    """From features at strides 16 and 8 to the output that `faces.decode_faces` takes."""

    def __init__(self) -> None:
        super().__init__()
        self.coarse = nn.Sequential(
            ConvBlock(_COARSE_INPUT_WIDTH, _COARSE_WIDTH), SeparableBlock(_COARSE_WIDTH)
        )
        refinements = SeparableBlock(_FINE_WIDTH), SeparableBlock(_FINE_WIDTH)
        self.merge = DecoderBlock(_COARSE_WIDTH, _FINE_INPUT_WIDTH, _FINE_WIDTH, *refinements)
        self.output = nn.Conv2d(_FINE_WIDTH, 4 * CHANNEL_COUNT, 1)
        assert self.output.bias is not None
        with torch.no_grad():
            self.output.weight *= 0.1
            self.output.bias[:4] = _INITIAL_LOGIT

    def forward(self, coarse: torch.Tensor, fine: torch.Tensor) -> torch.Tensor:
        return torch.pixel_shuffle(self.output(self.merge(self.coarse(coarse), fine)), 2)
