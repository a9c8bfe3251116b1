"""Training the head of `subject-dino`."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch

from colorsal._models import subject
from colorsal._models.checkpoints import OptionalPath
from colorsal._models.subject import DINO_GRID_SIZE
from colorsal._models.subject.network import DinoHead, load_dino_head
from colorsal._training import augmentation, tasks
from colorsal._training.distillation import DinoFeatures
from colorsal._training.feature_cache import load_features
from colorsal._training.tasks import Batch, ProgressCallback
from colorsal._training.tasks.segmentation import SegmentationTask, compute_mask_loss
from colorsal.datasets import Item, ObjectItem

_LEARNING_RATES = 1.5e-3, 4e-4  # from scratch, and for fine-tuning
_MIN_CROP_SIZE = 16  # patches


class SubjectDinoTask(SegmentationTask):
    """The features are cached, so samples are flipped and cropped after the backbone."""

    batch_size = 8

    def __init__(
        self,
        training_items: Sequence[Item],
        validation_items: Sequence[Item],
        *,
        cache: Path,
        start: OptionalPath = None,
        epochs: int = 8,
        seed: int = 0,
        backbone: Path | None = None,
        backend: str = "auto",
    ) -> None:
        name = subject.DINO_MODEL_NAME
        tasks.validate_item_type(name, [*training_items, *validation_items], ObjectItem)
        start_path = tasks.resolve_start_path(start, subject.DINO_SHIPPED_PATH)
        super().__init__(name, training_items, validation_items, epochs, seed, backend, start_path)
        self.settings.setdefault("start", None)
        self.selects_best_epoch = bool(start)
        self.training_indices = range(len(training_items))
        self._backbone_directory, self._cache_directory = backbone, cache

    def prepare(self, first_epoch_index: int, progress_callback: ProgressCallback) -> None:
        features = DinoFeatures(self._backbone_directory, self.device, self._cache_directory)
        torch.manual_seed(self.seed)
        if self.start_path:
            head = load_dino_head(self.start_path, features.backbone.channels)
        else:
            head = DinoHead(features.backbone.channels)
            head.detail.load_pretrained_weights()
            head.detail.freeze_stages(head.DETAIL_STAGE_COUNT)
        self._samples = [
            (augmentation.load_sample(item, subject.DETAIL_SIDE_LENGTH), features.store(item))
            for item in progress_callback([*self.training_items, *self.validation_items], "Reading")
        ]
        self.set_model({"network": head}, lambda _: _LEARNING_RATES[bool(self.start_path)])

    def iter_losses(
        self, batch: Batch, rng: np.random.Generator | None, progress: float
    ) -> Iterator[torch.Tensor]:
        crop_size = DINO_GRID_SIZE
        if rng is not None and rng.random() >= progress**2:
            crop_size = int(rng.integers(_MIN_CROP_SIZE, DINO_GRID_SIZE))
        views = [self._create_view(index, crop_size, rng) for index in batch]
        features, images, masks = (
            torch.stack(tensors).to(self.device) for tensors in zip(*views, strict=True)
        )
        with self.autocast:
            logits = self.model["network"](features.permute(0, 3, 1, 2), images)
            losses = compute_mask_loss(logits, masks[:, None] / 255)
        yield losses

    def export_model(self) -> dict[str, torch.Tensor]:
        weights = self.model["network"].state_dict()
        return {key: value.half() if value.ndim > 1 else value for key, value in weights.items()}

    def _create_view(
        self, index: int, crop_size: int, rng: np.random.Generator | None
    ) -> list[torch.Tensor]:
        """Return the features, image and mask. With `rng`, crop to `crop_size` patches and flip."""
        sample, features_path = self._samples[index]
        tensors: list[torch.Tensor] = [
            load_features(features_path).float(),
            sample.image,
            sample.mask,
        ]
        if rng is None:
            return tensors
        top, left = rng.integers(DINO_GRID_SIZE - crop_size + 1, size=2)
        bottom, right, is_mirrored = top + crop_size, left + crop_size, rng.random() < 0.5
        scales = 1, subject.DETAIL_PIXELS_PER_PATCH, subject.DETAIL_PIXELS_PER_PATCH
        crops = (
            tensor[scale * top : scale * bottom, scale * left : scale * right]
            for tensor, scale in zip(tensors, scales, strict=True)
        )
        return [crop.flip(1) if is_mirrored else crop for crop in crops]
