"""Reading checkpoints. No format contains executable code, and all store metadata as JSON."""

import json
import os
from pathlib import Path
from typing import Any

from colorsal._util import formats

FORMAT_VERSION = 1
METADATA_KEY = "colorsal"

OptionalPath = str | os.PathLike[str] | None


def parse_metadata(path: Path, text: str | None) -> dict[str, Any]:
    """Parse the value of `METADATA_KEY` in the checkpoint `path`, and validate its version."""
    try:
        metadata: dict[str, Any] = json.loads(text or "")
        version = metadata["format_version"]
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(f"{path}: not a colorsal checkpoint (invalid metadata)") from error
    formats.validate_format_version(path, version, FORMAT_VERSION)
    return metadata


def read_tensors(path: Path, framework: str = "pt") -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the tensors and metadata of a safetensors file. `framework` is "pt" or "np"."""
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(path, framework) as file:
            metadata = parse_metadata(path, (file.metadata() or {}).get(METADATA_KEY))
            return {name: file.get_tensor(name) for name in file.keys()}, metadata  # noqa: SIM118
    except SafetensorError as error:
        raise ValueError(f"{path}: not a colorsal checkpoint ({error})") from error


def read_model_weights(path: Path, model_name: str, framework: str = "pt") -> dict[str, Any]:
    tensors, metadata = read_tensors(path, framework)
    if (stored_name := metadata.get("model")) != model_name:
        raise ValueError(f"{path}: expected a checkpoint of {model_name!r}, got {stored_name!r}")
    return tensors
