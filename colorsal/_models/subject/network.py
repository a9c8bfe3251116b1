"""The torch definitions of the small network and of the head of `subject-dino`."""

from pathlib import Path
from typing import NamedTuple

import torch
from torch import nn

from colorsal._models import checkpoints
from colorsal._models.backbones.mobilenet import MobileNet
from colorsal._models.layers import (
    AttentionBlock,
    ConvBlock,
    DecoderBlock,
    PositionalEmbedding,
    SeparableBlock,
)
from colorsal._models.subject import DINO_MODEL_NAME


class NetworkOutputs(NamedTuple):
    subject: torch.Tensor  # logits at stride 2
    gaze: torch.Tensor  # logits of the fixation density, at stride 8
    # Intermediate features for the auxiliary losses.
    context_features: torch.Tensor
    backbone_features: torch.Tensor
    decoder_features: torch.Tensor
    # The other inputs of the face head.
    gaze_features: torch.Tensor
    stride_8_features: tuple[torch.Tensor, torch.Tensor]  # of the backbone and of the decoder

    def join_face_features(self) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the arguments of `FaceHead.forward`."""
        coarse = torch.cat([self.backbone_features, self.decoder_features, self.gaze_features], 1)
        return coarse, torch.cat(self.stride_8_features, 1)


class SubjectNetwork(nn.Module):
    """Takes RGB batches (N, H, W, 3) in 0..255, where H and W are multiples of 32."""

    CONTEXT_WIDTH = 128
    DECODER_WIDTH = 96

    def __init__(self) -> None:
        super().__init__()
        self.backbone, widths = MobileNet(), MobileNet.WIDTHS
        context_width, decoder_width = self.CONTEXT_WIDTH, self.DECODER_WIDTH
        self.context = nn.Sequential(
            ConvBlock(widths[3], context_width, 1, nn.Identity),
            PositionalEmbedding(context_width),
            *(AttentionBlock(context_width) for _ in range(2)),
        )
        self.merges = nn.ModuleList(
            [
                _build_separable_decoder(context_width, widths[2], decoder_width),
                _build_separable_decoder(decoder_width, widths[1], 48),
                DecoderBlock(48, widths[0], 16, ConvBlock(16, 16, 3)),
            ]
        )
        self.subject = _build_output_layer(16)
        self.gaze = _build_separable_decoder(context_width, widths[2], 64, PositionalEmbedding(64))
        self.gaze_logits = _build_output_layer(64)

    def forward(self, images: torch.Tensor) -> NetworkOutputs:
        stride_4, stride_8, stride_16, stride_32 = self.backbone(images)
        context = self.context(stride_32)
        decoded = self.merges[0](context, stride_16)
        decoded_8 = self.merges[1](decoded, stride_8)
        fine, gaze = self.merges[2](decoded_8, stride_4), self.gaze(context, stride_16)
        features = context, stride_16, decoded, gaze, (stride_8, decoded_8)
        return NetworkOutputs(self.subject(fine), self.gaze_logits(gaze), *features)


class DinoHead(nn.Module):
    """Maps DINOv2 features (N, C, h, w) and RGB (N, 16h, 16w, 3) in 0..255 to logits at stride 2.

    The features identify the object, and the first stages of MobileNet localize its boundary.
    """

    DETAIL_STAGE_COUNT = 3
    CONTEXT_WIDTH = 128

    def __init__(self, channel_count: int) -> None:
        super().__init__()
        width = self.CONTEXT_WIDTH
        self.detail = MobileNet(self.DETAIL_STAGE_COUNT)
        self.context = nn.Sequential(
            nn.Dropout2d(0.1),
            ConvBlock(channel_count, width, 1, nn.Identity),
            *(block(width) for block in 2 * (SeparableBlock, AttentionBlock)),
        )
        self.merges = nn.ModuleList(
            [
                _build_separable_decoder(width, MobileNet.WIDTHS[1], 64),
                DecoderBlock(64, MobileNet.WIDTHS[0], 32, SeparableBlock(32), ConvBlock(32, 16, 3)),
            ]
        )
        self.subject = _build_output_layer(16)

    def forward(self, features: torch.Tensor, images: torch.Tensor) -> torch.Tensor:
        stride_4, stride_8 = self.detail(images)
        decoded = self.merges[0](self.context(features), stride_8)
        return self.subject(self.merges[1](decoded, stride_4))


def load_dino_head(path: Path, channel_count: int) -> DinoHead:
    weights = checkpoints.read_model_weights(path, DINO_MODEL_NAME)
    head = DinoHead(channel_count)
    head.detail.freeze_stages(head.DETAIL_STAGE_COUNT)
    try:
        head.load_state_dict(weights)
    except RuntimeError as error:
        raise ValueError(f"{path}: the weights were trained on another backbone") from error
    return head


def _build_separable_decoder(
    coarse_width: int, fine_width: int, width: int, *first_layers: nn.Module
) -> DecoderBlock:
    blocks = SeparableBlock(width), SeparableBlock(width)
    return DecoderBlock(coarse_width, fine_width, width, *first_layers, *blocks)


def _build_output_layer(width: int) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(width, 4, 3, padding=1), nn.PixelShuffle(2))
