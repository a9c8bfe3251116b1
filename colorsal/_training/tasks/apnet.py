"""Training the APNet models."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional

from colorsal._models import checkpoints, devices
from colorsal._models.apnet import get_shipped_path, network
from colorsal._models.backbones.base import convert_to_batch
from colorsal._models.checkpoints import OptionalPath
from colorsal._training import tasks
from colorsal._training.feature_cache import FeatureCache, load_features
from colorsal._training.tasks import Batch, ProgressCallback
from colorsal._util import optional_dependencies, parameters
from colorsal.datasets import FixationItem

_TARGET_SIZE = 48, 64
_CALIBRATION_IMAGE_COUNT = 32
_FINE_TUNING_LEARNING_RATE_FACTOR = 0.25  # for the "frozen" recipe


class Recipe(NamedTuple):
    """The settings behind one value of the ``recipe`` argument of `train`.

    Attributes
    ----------
    whole_network : bool
        Whether the backbone is trained too.
    batch : int
        The batch size.
    rate, decay : float
        The learning rate and the weight decay.
    """

    whole_network: bool
    batch: int
    rate: float
    decay: float


RECIPES = {
    "frozen": Recipe(whole_network=False, batch=8, rate=1e-3, decay=0.5),  # AdamW, cosine decay
    "paper": Recipe(whole_network=True, batch=32, rate=5e-5, decay=5e-4),  # SGD, momentum 0.9
}


class _Sample(NamedTuple):
    item: FixationItem
    is_mirrored: bool
    features_path: Path | None  # None if the backbone is trained
    density: torch.Tensor


class ApnetTask(tasks.Task):
    """Every image is resized to 4:3, so that any images can share a batch."""

    def __init__(
        self,
        name: str,
        training_items: Sequence[FixationItem],
        validation_items: Sequence[FixationItem],
        *,
        cache: Path,
        start: OptionalPath = None,
        recipe: str = "frozen",
        epochs: int = 12,
        mirror: bool = False,
        seed: int = 0,
        backbone: OptionalPath = None,
        backend: str = "auto",
    ) -> None:
        optional_dependencies.require_extra("apnet")
        self._recipe = RECIPES[parameters.validate_choice("recipe", recipe, RECIPES)]
        architecture = network.MODELS[parameters.validate_choice("model", name, network.MODELS)]
        if self._recipe.whole_network and architecture.deep:
            # DINOv2's `state_dict` keys change between releases of transformers.
            raise ValueError(f"recipe 'paper' requires the model apnet or n-apnet, got {name}")
        tasks.validate_item_type(name, [*training_items, *validation_items], FixationItem)
        start_path = tasks.resolve_start_path(start, get_shipped_path(name))
        super().__init__(name, training_items, validation_items, epochs, seed, backend, start_path)
        self._start_weights = checkpoints.read_model_weights(start_path, name) if start_path else {}
        self._name, self._cache_directory = name, cache
        self._backbone_directory = Path(backbone) if backbone else None
        self._mirror_flags = (False, True) if mirror else (False,)
        backbone_name = Path(backbone).resolve().name if backbone else ""
        self.settings |= {"recipe": recipe, "mirror": mirror, "backbone": backbone_name}

    def prepare(self, first_epoch_index: int, progress_callback: ProgressCallback) -> None:
        backbone = network.MODELS[self._name].backbone(self._backbone_directory)
        torch.manual_seed(self.seed)
        if self.start_path:
            self.model = network.build_model(self._name, backbone, self._start_weights)
        else:
            self.model = network.FixationModel(self._name, backbone)
        self.model.to(self.device)
        cache = None
        if not self._recipe.whole_network:
            devices.freeze_backbone(backbone, self.device)
            cache = FeatureCache(backbone, self.device, self._cache_directory)
        self._samples = [
            self._create_sample(item, is_mirrored, cache)
            for item in progress_callback(self.training_items, "Reading")
            for is_mirrored in self._mirror_flags
        ]
        # One row for each image, and one column for each mirror flag.
        self._training_indices = np.arange(len(self._samples)).reshape(-1, len(self._mirror_flags))
        self._samples += [
            self._create_sample(item, False, cache)
            for item in progress_callback(self.validation_items, "Reading validation")
        ]
        if not first_epoch_index and not self.start_path:
            self._calibrate_feature_scale()
        self.optimizers = [self._create_optimizer()]

    def create_training_batches(self, epoch_index: int, rng: np.random.Generator) -> list[Batch]:
        image_count, variant_count = self._training_indices.shape
        rows, columns = rng.permutation(image_count), rng.integers(variant_count, size=image_count)
        indices, size = self._training_indices[rows, columns].tolist(), self._recipe.batch
        return [indices[start : start + size] for start in range(0, image_count, size)]

    def create_validation_batches(self) -> list[Batch]:
        return [list(range(self._training_indices.size, len(self._samples)))]

    def iter_losses(
        self, batch: Batch, rng: np.random.Generator | None, progress: float
    ) -> Iterator[torch.Tensor]:
        size = 1 if self._recipe.whole_network else 4  # training a backbone takes 2 GB per image
        for start in range(0, len(batch), size):
            samples = [self._samples[index] for index in batch[start : start + size]]
            logits = self.model.head(self._get_features(samples))
            densities = torch.stack([sample.density for sample in samples]).to(self.device)
            log_densities = network.compute_log_density(logits, _TARGET_SIZE)
            yield functional.kl_div(log_densities, densities, reduction="none").sum((1, 2))

    def get_weights(self) -> dict[str, torch.Tensor]:
        if self._recipe.whole_network:
            return super().get_weights()
        # The initial checkpoint may include a trained backbone, which the head depends on.
        return {**self._start_weights, **self.model.head.state_dict(prefix="head.")}

    def set_training_mode(self, is_training: bool) -> None:
        (self.model if self._recipe.whole_network else self.model.head).train(is_training)

    def get_epoch_fraction(self, step: int, batches: Sequence[Batch]) -> float:
        return step * self._recipe.batch / len(self.training_items)

    def get_learning_rate_factor(self, progress: float) -> float:
        return 1 if self._recipe.whole_network else (1 + math.cos(math.pi * progress)) / 2

    def _create_optimizer(self) -> torch.optim.Optimizer:
        learning_rate, weight_decay = self._recipe.rate, self._recipe.decay
        if self._recipe.whole_network:
            return torch.optim.SGD(
                self.model.parameters(), learning_rate, momentum=0.9, weight_decay=weight_decay
            )
        if self.start_path:
            learning_rate *= _FINE_TUNING_LEARNING_RATE_FACTOR
        tensors = list(self.model.head.parameters())
        groups = [
            {"params": [tensor for tensor in tensors if tensor.ndim > 1]},
            {"params": [tensor for tensor in tensors if tensor.ndim <= 1], "weight_decay": 0},
        ]
        return torch.optim.AdamW(groups, learning_rate, weight_decay=weight_decay)

    def _create_sample(
        self, item: FixationItem, is_mirrored: bool, cache: FeatureCache | None
    ) -> _Sample:
        density = torch.tensor(item.density(), dtype=torch.float32)
        density = functional.adaptive_avg_pool2d(density[None], _TARGET_SIZE)[0]
        density = (density.flip(1) if is_mirrored else density) / density.sum()
        path = cache.store_features(self._load_image(item, is_mirrored)) if cache else None
        return _Sample(item, is_mirrored, path, density)

    def _load_image(self, item: FixationItem, is_mirrored: bool) -> torch.Tensor:
        size = self.model.backbone.get_input_size(3, 4)
        return convert_to_batch(item.image()[:, :: -1 if is_mirrored else 1], size)

    def _get_features(self, samples: Sequence[_Sample]) -> torch.Tensor:
        tensors = [
            load_features(path) if path else self._load_image(item, is_mirrored)[0].permute(1, 2, 0)
            for item, is_mirrored, path, _ in samples
        ]
        inputs = torch.stack(tensors).to(self.device).float().permute(0, 3, 1, 2)
        return self.model.backbone(inputs) if self._recipe.whole_network else inputs

    def _calibrate_feature_scale(self) -> None:
        """Equalize the RMS of the channels, with a floor for those that are rarely active."""
        stride = math.ceil(len(self.training_items) / _CALIBRATION_IMAGE_COUNT)
        with torch.no_grad():
            mean_squares = [
                self._get_features([self._samples[index]]).square().mean((0, 2, 3))
                for index in self._training_indices[::stride, 0]
            ]
        mean_square = torch.stack(mean_squares).mean(0)
        self.model.head.scale[:, 0, 0] = (mean_square + 0.1 * mean_square.mean() + 1e-12).rsqrt()
