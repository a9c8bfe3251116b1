"""The methods `apnet`, `n-apnet` and `apnet-dino`."""

from pathlib import Path


def get_shipped_path(model_name: str) -> Path:
    return Path(__file__).with_name(f"{model_name}.safetensors")
