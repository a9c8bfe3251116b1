"""Check that the packages of an extra are installed."""

import shlex
import subprocess
import sys
from importlib.util import find_spec

_MODULES_BY_EXTRA = {
    "apnet": ("torch", "huggingface_hub", "safetensors", "transformers"),
    "cluster": ("distributed",),
    "emd": ("ot",),
    "heic": ("pillow_heif",),
    "jxl": ("pillow_jxl",),
    "train": ("torch", "safetensors", "onnx", "huggingface_hub"),
    "video": ("av",),
}


class MissingExtraError(OSError):
    """A feature requires packages that are not installed."""


def format_install_command(extra: str) -> str:
    """Return the command that installs `extra` in this environment, without upgrading colorsal."""
    join = subprocess.list2cmdline if sys.platform == "win32" else shlex.join
    requirement = f"colorsal[{extra}]"
    if find_spec("pip") is None:  # uv creates environments without pip
        return join(["uv", "pip", "install", "--python", sys.executable, requirement])
    return join([sys.executable, "-m", "pip", "install", requirement])


def require_extra(extra: str, only: tuple[str, ...] = ()) -> None:
    """Raise `MissingExtraError` if a module of `extra`, or of the subset `only`, is missing."""
    for module in only or _MODULES_BY_EXTRA[extra]:
        if find_spec(module) is None:
            raise MissingExtraError(f"{module} is not installed: {format_install_command(extra)}")
