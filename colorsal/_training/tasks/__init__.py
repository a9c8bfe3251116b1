"""A task defines the model, data, loss and optimizer that the epoch loop trains."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from colorsal._models import devices
from colorsal._models.checkpoints import OptionalPath
from colorsal._util import files, parameters
from colorsal.datasets import FixationItem, Item, ObjectItem

ProgressCallback = Callable[[Sequence[Any], str], Iterable[Any]]  # takes steps and a description
Batch = list[int]  # sample indices


def ignore_progress(steps: Sequence[Any], description: str) -> Iterable[Any]:
    return steps


class Task(ABC):
    """The constructor validates the arguments. `prepare` loads the data and builds the model."""

    checkpoint_name = "checkpoint.safetensors"
    max_validation_count: int | None = None  # limits the default validation split
    exports_each_epoch = True  # otherwise the checkpoint is written only after the last epoch
    selects_best_epoch = True  # otherwise the checkpoint has the weights of the last epoch
    max_gradient_norm: float | None = None
    warmup_fraction: float

    model: torch.nn.Module
    optimizers: list[torch.optim.Optimizer]

    def __init__(
        self,
        model_name: str,
        training_items: Iterable[Item],
        validation_items: Iterable[Item],
        epoch_count: int,
        seed: int,
        backend: str,
        start_path: Path | None = None,
    ) -> None:
        self.device, self.start_path = devices.select_device(backend), start_path
        self.epoch_count = parameters.validate_integer("epochs", epoch_count, 1)
        self.seed = parameters.validate_integer("seed", seed, 0)
        self.training_items: list[Any] = filter_annotated(training_items)
        self.validation_items: list[Any] = filter_annotated(validation_items)
        # A stored run resumes only if these are equal, so keys and values must not change.
        self.settings: dict[str, Any] = {
            "model": model_name,
            "epochs": self.epoch_count,
            "seed": self.seed,
            "data": _hash_splits(self.training_items, self.validation_items),
        }
        if start_path:
            self.settings["start"] = files.hash_file(start_path)

    @abstractmethod
    def prepare(self, first_epoch_index: int, progress_callback: ProgressCallback) -> None:
        """Load the samples, and set `model` and `optimizers`."""

    @abstractmethod
    def create_training_batches(self, epoch_index: int, rng: np.random.Generator) -> list[Batch]:
        """Return the shuffled batches of one epoch."""

    @abstractmethod
    def create_validation_batches(self) -> list[Batch]:
        """Return the same batches on each call."""

    @abstractmethod
    def iter_losses(
        self, batch: Batch, rng: np.random.Generator | None, progress: float
    ) -> Iterator[torch.Tensor]:
        """Yield the per-sample losses of each micro-batch.

        `rng` is None for validation. `progress` is the completed fraction of the run.
        """

    def export_model(self) -> Any:
        """Return the `content` for `write_checkpoint`."""
        return self.get_weights()

    def get_weights(self) -> dict[str, torch.Tensor]:
        return dict(self.model.state_dict())

    def set_training_mode(self, is_training: bool) -> None:
        self.model.train(is_training)

    def get_loss_divisor(self, batch: Batch) -> int:
        return len(batch)

    def get_epoch_fraction(self, step: int, batches: Sequence[Batch]) -> float:
        return (step + 0.5) / len(batches)

    def get_learning_rate_factor(self, progress: float) -> float:
        """Return a linear warm-up followed by a linear decay to 0."""
        return min(progress / self.warmup_fraction, 1 - progress)


def resolve_start_path(start: OptionalPath, shipped_path: Path) -> Path | None:
    return shipped_path if start == "shipped" else Path(start) if start else None


def validate_item_type(consumer: str, items: Iterable[Item], item_type: type[Item]) -> None:
    if not all(isinstance(item, item_type) for item in items):
        expected, actual = ("masks", "fixations")[:: 1 if item_type is ObjectItem else -1]
        raise ValueError(f"{consumer} requires a dataset of {expected}, got one of {actual}")


def filter_annotated(items: Iterable[Item]) -> list[Item]:
    """Drop the fixation items that have no fixations."""
    return [
        item for item in items if not isinstance(item, FixationItem) or len(item.fixations().points)
    ]


def _hash_splits(training_items: Sequence[Any], validation_items: Sequence[Any]) -> str:
    """Validate both splits, and hash the name, file size and ground truth of each item."""
    if not training_items or not validation_items:
        raise ValueError(
            "training and validation each require an image with ground truth,"
            f" got {len(training_items)} and {len(validation_items)}"
        )
    if paths := {item.path for item in training_items} & {item.path for item in validation_items}:
        raise ValueError(f"{min(paths)} is in both the training set and the validation set")
    digest = hashlib.sha256()
    for split_index, items in enumerate([training_items, validation_items]):
        for item in items:
            digest.update(f"{split_index} {item.name!a} {item.path.stat().st_size} ".encode())
            if isinstance(item, FixationItem):
                digest.update(item.blur.encode() + item.fixations().points.tobytes())
            else:
                digest.update(files.hash_file(item.mask_path).encode())
    return digest.hexdigest()[:16]
