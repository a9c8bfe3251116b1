"""Downloads of pretrained backbones from the Hugging Face Hub, with telemetry disabled."""

import os
from pathlib import Path

# The variable covers child processes and the Xet client, and the constant an earlier import.
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache

constants.HF_HUB_DISABLE_TELEMETRY = True

WEIGHTS_FILE = "model.safetensors"
CONFIG_FILE = "config.json"
DINO = "facebook/dinov2-small"
MOBILENET = "timm/mobilenetv3_large_100.ra_in1k"
VGG = "timm/vgg16.tv_in1k"

# The shipped heads were trained on these revisions.
_REVISIONS = {
    DINO: "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    MOBILENET: "96f46a1c52932f27492dff66c72378eb99b443a7",
    VGG: "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f",
}


def download_backbone(repository: str) -> Path:
    """Return the directory with the files of `repository`. Cached files need no network access."""
    revision = _REVISIONS.get(repository)
    file_names = [CONFIG_FILE, WEIGHTS_FILE] if repository == DINO else [WEIGHTS_FILE]
    for file_name in file_names:
        path = try_to_load_from_cache(repository, file_name, revision=revision)
        try:
            if not isinstance(path, str):
                path = hf_hub_download(repository, file_name, revision=revision)
        except Exception as error:  # HTTP client errors and hub errors have no common base class
            cause = str(error).partition("\n")[0]
            raise OSError(
                f"could not download {repository} ({cause}):"
                f" set backbone to a directory that contains {' and '.join(file_names)}"
            ) from error
    return Path(path).parent


def is_cached(repository: str) -> bool:
    path = try_to_load_from_cache(repository, WEIGHTS_FILE, revision=_REVISIONS.get(repository))
    return isinstance(path, str)


def resolve_weights_path(repository: str, directory: Path | None) -> Path:
    """Return the weights file in `directory`, or download it if `directory` is None."""
    path = (directory or download_backbone(repository)) / WEIGHTS_FILE
    if not path.is_file():
        raise OSError(f"{path.parent}: the backbone directory has no {WEIGHTS_FILE}")
    return path
