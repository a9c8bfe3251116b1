"""Writing checkpoints. `colorsal._models.checkpoints` reads them."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch

from colorsal._models.checkpoints import FORMAT_VERSION, METADATA_KEY
from colorsal._util import files


def write_checkpoint(path: Path, content: Any, metadata: Mapping[str, Any]) -> None:
    """Write atomically, in the format that the suffix of `path` selects.

    `content` is an ONNX model for .onnx, `learned.Weights` for .npz, and otherwise a `state_dict`.
    """
    metadata = {"format_version": FORMAT_VERSION, **metadata}
    with files.open_atomic_writer(path) as file:
        if path.suffix == ".onnx":
            content.metadata_props.add(key=METADATA_KEY, value=json.dumps(metadata))
            file.write(content.SerializeToString())
        elif path.suffix == ".npz":
            text = json.dumps({"layers": content.layer_count, **metadata})
            np.savez(file, allow_pickle=False, values=content.values, **{METADATA_KEY: text})
        else:
            tensors = {key: tensor.detach().cpu().contiguous() for key, tensor in content.items()}
            file.write(safetensors.torch.save(tensors, {METADATA_KEY: json.dumps(metadata)}))
