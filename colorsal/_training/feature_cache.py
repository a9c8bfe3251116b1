"""A disk cache of a frozen backbone's features, keyed by the hash of its weights and input."""

import hashlib
from pathlib import Path

import numpy as np
import torch

from colorsal._util import files


class FeatureCache:
    def __init__(self, backbone: torch.nn.Module, device: torch.device, directory: Path) -> None:
        self._backbone, self._device, self._directory = backbone, device, directory
        self._weights_hash = hashlib.sha256()
        for parameter in backbone.parameters():
            self._weights_hash.update(parameter.detach().float().cpu().contiguous().numpy())

    def store_features(self, image: torch.Tensor) -> Path:
        """Return the features file of `image` (1, 3, H, W). Rewrite it if missing or corrupt."""
        digest = self._weights_hash.copy()
        digest.update(image.permute(0, 2, 3, 1).contiguous().numpy())
        path = self._directory / f"{digest.hexdigest()[:32]}.npy"
        try:
            np.load(path, mmap_mode="r")
        except (FileNotFoundError, ValueError, EOFError):
            with torch.no_grad():
                features = self._backbone(image.to(self._device))[0].permute(1, 2, 0)
            with files.open_atomic_writer(path) as file:
                np.save(file, features.half().cpu().contiguous().numpy())
        return path


def load_features(path: Path) -> torch.Tensor:
    """Return float16 (H, W, C)."""
    return torch.from_numpy(np.load(path))
