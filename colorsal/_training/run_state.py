"""The stored state of a training run, from which an interrupted run resumes.

Tensor keys are those of the model, "best/KEY" for the best epoch if it is not the last, and
"OPTIMIZER:PARAMETER:KEY" for optimizer state.
"""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import torch

from colorsal._training.checkpoint_writer import write_checkpoint
from colorsal._training.tasks import Task

FILE_NAME = "state.safetensors"
_BEST_PREFIX = "best/"


class Epoch(NamedTuple):
    """Mean losses. The field names are the header of loss.csv."""

    training: float
    validation: float


class RunState:
    """Epochs are numbered from 1. Epoch 0 stands for the initial weights of a fine-tuning run."""

    def __init__(
        self,
        task: Task,
        tensors: Mapping[str, torch.Tensor],
        metadata: Mapping[str, Any],
        has_checkpoint: bool,
    ) -> None:
        self._task = task
        self.history = [Epoch(*losses) for losses in metadata.get("history", [])]
        self.initial_loss: float | None = metadata.get("initial_loss")
        self._optimizer_tensors = {key: value for key, value in tensors.items() if ":" in key}
        self._weights = {key: value for key, value in tensors.items() if not {":", "/"} & set(key)}
        self.best_weights = {
            key.removeprefix(_BEST_PREFIX): value
            for key, value in tensors.items()
            if key.startswith(_BEST_PREFIX)
        }
        last_epoch = len(self.history)
        self.best_epoch: int = metadata["best_epoch"] if self.best_weights else last_epoch
        if not self.best_weights and has_checkpoint and task.exports_each_epoch:
            # Releases up to 0.2.0 stored the weights of the best epoch only in the checkpoint.
            self.best_epoch = min(range(last_epoch, -1, -1), key=self.get_validation_loss)
        if self.best_epoch == last_epoch:
            self.best_weights = self._weights

    def get_validation_loss(self, epoch: int) -> float:
        if epoch:
            return self.history[epoch - 1].validation
        return math.inf if self.initial_loss is None else self.initial_loss

    def update_best(self, epoch: int) -> bool:
        """Store the model's weights if `epoch` is the best so far, and return whether it is."""
        best_loss = self.get_validation_loss(self.best_epoch)
        if self._task.selects_best_epoch and self.get_validation_loss(epoch) > best_loss:
            return False
        self.best_epoch = epoch
        self.best_weights = {
            key: value.to("cpu", copy=True) for key, value in self._task.get_weights().items()
        }
        return True

    def restore_training_state(self) -> None:
        """Load the model weights and the optimizer state of the last completed epoch."""
        if not self.history:
            return
        self._task.model.load_state_dict(self._weights, strict=False)
        states = [optimizer.state_dict() for optimizer in self._task.optimizers]
        for name, tensor in self._optimizer_tensors.items():
            optimizer_index, parameter_index, key = name.split(":")
            states[int(optimizer_index)]["state"].setdefault(int(parameter_index), {})[key] = tensor
        for optimizer, state in zip(self._task.optimizers, states, strict=True):
            optimizer.load_state_dict(state)
            # A fused optimizer assumes that each moment has the memory layout of its parameter.
            for parameter, moments in optimizer.state.items():
                for key, tensor in moments.items():
                    if tensor.shape == parameter.shape:
                        moments[key] = torch.empty_like(parameter).copy_(tensor)

    def save(self, path: Path) -> None:
        tensors = self._task.get_weights() | {
            f"{optimizer_index}:{parameter_index}:{key}": tensor
            for optimizer_index, optimizer in enumerate(self._task.optimizers)
            for parameter_index, moments in optimizer.state_dict()["state"].items()
            for key, tensor in moments.items()
        }
        if self.best_epoch != len(self.history):
            tensors |= {_BEST_PREFIX + key: value for key, value in self.best_weights.items()}
        metadata: dict[str, Any] = {"settings": self._task.settings, "history": self.history}
        metadata |= {"initial_loss": self.initial_loss, "best_epoch": self.best_epoch}
        write_checkpoint(path, tensors, metadata)
