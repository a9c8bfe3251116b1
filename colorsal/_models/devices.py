"""Device and precision selection for torch."""

import threading
from collections.abc import Callable

import torch
from llvmlite.binding import get_host_cpu_features

from colorsal._models.cache import ModelCache
from colorsal._util import parallel, parameters

# torch parallelizes each forward pass, so limit concurrent passes to avoid oversubscription.
INFERENCE_SEMAPHORE = threading.Semaphore(
    max(parallel.resolve_worker_count(None) // torch.get_num_threads(), 1)
)


def select_device(backend: str) -> torch.device:
    if parameters.validate_choice("backend", backend, parameters.BACKENDS) == "numba":
        raise ValueError("networks have no numba backend: backend must be auto, cpu or cuda")
    if backend == "cuda" and not torch.cuda.is_available():
        raise OSError("the cuda backend cannot run: torch finds no CUDA device")
    return torch.device("cuda" if backend != "cpu" and torch.cuda.is_available() else "cpu")


def has_bfloat16(device: torch.device) -> bool:
    features = get_host_cpu_features()
    return device.type == "cpu" and bool(features.get("avx512bf16") or features.get("amx-bf16"))


def freeze_backbone[Module: torch.nn.Module](backbone: Module, device: torch.device) -> Module:
    """Move `backbone` to `device` in place, in the fastest dtype, and disable its gradients."""
    dtype = torch.bfloat16 if has_bfloat16(device) else torch.float32
    backbone.to(device, dtype, memory_format=torch.channels_last).requires_grad_(False).eval()
    return backbone


@ModelCache
def load_frozen_backbone[Backbone: torch.nn.Module](
    backbone_class: Callable[..., Backbone], device: torch.device, *arguments: object
) -> Backbone:
    return freeze_backbone(backbone_class(*arguments), device)
