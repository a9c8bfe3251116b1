"""The region scorer in torch, for training. csrc/scorer/ implements the same network.

Each layer aggregates messages from adjacent regions over three link types, and from all regions
through three attention heads. Two heads are global, and the third has a locality bias.
Attribute names are `state_dict` keys.
"""

import torch
from torch import nn
from torch.nn import functional

from colorsal._models.learned import Weights
from colorsal._models.learned.graph import FEATURE_COUNT

_WIDTH, _HIDDEN_WIDTH, _MESSAGE_WIDTH, _KEY_WIDTH = 64, 96, 16, 8
_LINK_TYPE_COUNT = _HEAD_COUNT = 3
_AGGREGATED_WIDTH = (_LINK_TYPE_COUNT + _HEAD_COUNT) * _MESSAGE_WIDTH
_LAYER_COUNT = 7


def _normalize_state(state: torch.Tensor) -> torch.Tensor:
    return functional.rms_norm(state, (_WIDTH,), eps=1e-6)


class MessagePassingLayer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.send = nn.Linear(_WIDTH, _AGGREGATED_WIDTH + _HEAD_COUNT * 2 * _KEY_WIDTH)
        self.hear = nn.Linear(_WIDTH + _AGGREGATED_WIDTH, _HIDDEN_WIDTH)
        self.update = nn.Linear(_HIDDEN_WIDTH, _WIDTH)

    def forward(
        self, state: torch.Tensor, links: torch.Tensor, attention_biases: torch.Tensor
    ) -> torch.Tensor:
        normalized = _normalize_state(state)
        projections = (
            self.send(normalized).unflatten(2, (-1, _MESSAGE_WIDTH)).transpose(1, 2).contiguous()
        )
        messages, values, queries_and_keys = projections.split(
            [_LINK_TYPE_COUNT, _HEAD_COUNT, _HEAD_COUNT], 1
        )
        queries, keys = queries_and_keys.flatten(0, 1).split(_KEY_WIDTH, 2)
        attention = torch.baddbmm(attention_biases, queries, keys.mT).softmax(2).view(links.shape)
        aggregated = torch.cat([links @ messages, attention @ values], 1).transpose(1, 2).flatten(2)
        return state + self.update(self.hear(torch.cat([normalized, aggregated], 2)).relu())


class RegionScorer(nn.Module):
    def __init__(self, mean: torch.Tensor, deviation: torch.Tensor) -> None:
        """`mean` and `deviation` standardize each feature."""
        super().__init__()
        self.register_buffer("mean", mean)
        self.register_buffer("deviation", deviation)
        self.embed = nn.Sequential(
            nn.Linear(FEATURE_COUNT, _HIDDEN_WIDTH), nn.ReLU(), nn.Linear(_HIDDEN_WIDTH, _WIDTH)
        )
        self.layers = nn.ModuleList(MessagePassingLayer() for _ in range(_LAYER_COUNT))
        self.score = nn.Linear(_WIDTH, 1)

    def forward(
        self, features: torch.Tensor, links: torch.Tensor, attention_biases: torch.Tensor
    ) -> torch.Tensor:
        """Map a batch of the arrays from `graph.fill_inputs` to each region's logit."""
        state = self.embed((features - self.mean) / self.deviation)
        head_biases = attention_biases[:, [0] * (_HEAD_COUNT - 1) + [1]].flatten(0, 1)
        for layer in self.layers:
            state = layer(state, links, head_biases)
        return self.score(_normalize_state(state))[..., 0]

    def export_weights(self) -> Weights:
        """Return the flattened weights, with the standardization folded into the first layer."""
        linear_layers = (module for module in self.modules() if isinstance(module, nn.Linear))
        pairs = [(layer.weight.T, layer.bias) for layer in linear_layers]
        first_weight = pairs[0][0] / self.deviation[:, None]
        pairs[0] = first_weight, pairs[0][1] - self.mean @ first_weight
        values = torch.cat([tensor.flatten() for pair in pairs for tensor in pair])
        return Weights(values.detach().cpu().numpy(), len(self.layers))
