"""DINOv2 (Oquab et al. 2024) in torch."""

from pathlib import Path

import torch
from safetensors import SafetensorError
from torch.nn import functional

from colorsal._models import hub
from colorsal._models.backbones import preprocessing
from colorsal._models.backbones.base import Backbone


class Dino(Backbone):
    """Concatenates the patch tokens after half, three quarters and all of the layers."""

    def __init__(
        self, directory: Path | None = None, patch_count: int = preprocessing.DEFAULT_PATCH_COUNT
    ) -> None:
        from transformers import Dinov2Model
        from transformers.utils import logging

        super().__init__()
        directory = hub.resolve_weights_path(hub.DINO, directory).parent
        logging.disable_progress_bar()
        try:
            self.network, loading_info = Dinov2Model.from_pretrained(
                directory, local_files_only=True, use_safetensors=True, output_loading_info=True
            )
            if loading_info["missing_keys"]:
                raise KeyError(min(loading_info["missing_keys"]))
        except (SafetensorError, RuntimeError, KeyError) as error:
            raise ValueError(f"{directory}: not the weights of {hub.DINO}") from error
        config, self._patch_count = self.network.config, patch_count
        self.channels = 3 * config.hidden_size
        self._layer_indices = [config.num_hidden_layers * quarters // 4 for quarters in (2, 3, 4)]

    def get_input_size(self, height: int, width: int) -> tuple[int, int]:
        return preprocessing.compute_dino_input_size(height, width, self._patch_count)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        height, width = self.get_input_size(*images.shape[2:])
        output = self.network(self._preprocess(images, (height, width)), output_hidden_states=True)
        states = [output.hidden_states[index][:, 1:].float() for index in self._layer_indices]
        tokens = torch.cat([functional.layer_norm(state, state.shape[2:]) for state in states], 2)
        row_count = height // preprocessing.DINO_PATCH_SIZE
        return tokens.unflatten(1, (row_count, -1)).permute(0, 3, 1, 2)
