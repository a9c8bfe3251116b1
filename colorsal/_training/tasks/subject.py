"""Training the small network, from ImageNet weights or from a checkpoint."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from colorsal._models import subject
from colorsal._models.backbones.mobilenet import MobileNet
from colorsal._models.checkpoints import OptionalPath
from colorsal._models.layers import DecoderBlock
from colorsal._models.subject.network import SubjectNetwork
from colorsal._training import augmentation, distillation, tasks
from colorsal._training.tasks import Batch, ProgressCallback
from colorsal._training.tasks.segmentation import SegmentationTask, compute_mask_loss
from colorsal._util import optional_dependencies
from colorsal.datasets import FixationItem, Item, ObjectItem

_FROZEN_STAGE_COUNT = 2  # these stages are the most expensive, and their features are generic
_GAZE_REPEAT_COUNT = 2  # per epoch, since few images have recorded fixations
# From scratch, then for fine-tuning. Each pair of learning rates is the backbone's and the heads'.
_EPOCH_COUNTS = 38, 12
_LEARNING_RATES = (5e-4, 2e-3), (1e-4, 4e-4)

# Small inputs train faster, and crops use them. Each row has the probabilities at one milestone.
_SIDE_LENGTHS = 128, 160, 192, 224, 256
_PROGRESS_MILESTONES = 0, 0.55, 0.9
_SIDE_LENGTH_PROBABILITIES = np.array(
    [[0.25, 0.45, 0.3, 0, 0], [0.1, 0.2, 0.45, 0.2, 0.05], [0.1, 0.1, 0, 0.25, 0.55]]
)
_AUXILIARY_LOSS_WEIGHT = 0.3
_GAZE_LOSS_WEIGHT = 0.6
_DISTILLATION_LOSS_WEIGHT = 0.6


class SubjectTask(SegmentationTask):
    """Trains both heads. `output_name` is the head whose ground truth the items have.

    Parameters
    ----------
    gaze
        Additional training and validation items with fixations.
    start
        "shipped" or the path of a checkpoint, for fine-tuning.
    backbone, cache
        The directories of DINOv2 and of its features, for distillation when training from scratch.
    """

    checkpoint_name = "checkpoint.onnx"
    batch_size = 24

    def __init__(
        self,
        output_name: str,
        training_items: Sequence[Item],
        validation_items: Sequence[Item],
        *,
        cache: Path,
        gaze: tuple[Sequence[Item], Sequence[Item]] = ((), ()),
        start: OptionalPath = None,
        epochs: int | None = None,
        seed: int = 0,
        backbone: Path | None = None,
        backend: str = "auto",
    ) -> None:
        optional_dependencies.require_extra("train")
        item_type = ObjectItem if output_name == "subject" else FixationItem
        tasks.validate_item_type(output_name, [*training_items, *validation_items], item_type)
        tasks.validate_item_type("--gaze", [*gaze[0], *gaze[1]], FixationItem)
        if output_name == "gaze" and not start:
            raise ValueError("gaze requires --from, or is trained with --model subject --gaze")
        splits = [*training_items, *gaze[0]], [*validation_items, *gaze[1]]
        start_path = tasks.resolve_start_path(start, subject.SHIPPED_PATH)
        epoch_count = epochs or _EPOCH_COUNTS[bool(start)]
        super().__init__(output_name, *splits, epoch_count, seed, backend, start_path)
        self.settings.setdefault("start", None)
        self.selects_best_epoch = bool(start)
        self._backbone_directory, self._cache_directory = backbone, cache
        self._primary_count = len(tasks.filter_annotated(training_items))
        gaze_indices = list(range(self._primary_count, len(self.training_items)))
        self.training_indices = [*range(self._primary_count), *_GAZE_REPEAT_COUNT * gaze_indices]

    def prepare(self, first_epoch_index: int, progress_callback: ProgressCallback) -> None:
        from colorsal._training import onnx_export

        items = progress_callback([*self.training_items, *self.validation_items], "Reading")
        if self.start_path:
            network = onnx_export.load_subject_network(self.start_path)
            self._samples = [distillation.create_self_labeled_sample(network, i) for i in items]
            torch.manual_seed(self.seed)
        else:
            features = distillation.DinoFeatures(
                self._backbone_directory, self.device, self._cache_directory
            )
            teacher = distillation.DinoTeacher(features, self.training_items[: self._primary_count])
            self._samples = [teacher.create_sample(item) for item in items]
            torch.manual_seed(self.seed)
            network = SubjectNetwork()
            network.backbone.load_pretrained_weights()
        network.backbone.freeze_stages(_FROZEN_STAGE_COUNT)
        training_samples = (self._samples[index] for index in self.training_indices)
        self._paste_sources = [sample for sample in training_samples if sample.mask is not None]

        # The keys are stored in the run state: "middle" is the auxiliary mask head, and "guide"
        # predicts the teacher's features.
        modules = {"network": network, "middle": nn.Conv2d(network.DECODER_WIDTH, 1, 1)}
        projection = nn.Conv2d(192, distillation.COMPONENT_COUNT, 1)
        modules["guide"] = DecoderBlock(network.CONTEXT_WIDTH, MobileNet.WIDTHS[2], 192, projection)
        backbone_rate, head_rate = _LEARNING_RATES[bool(self.start_path)]
        self.set_model(
            modules,
            lambda name: backbone_rate if name.startswith("network.backbone.") else head_rate,
        )

    def iter_losses(
        self, batch: Batch, rng: np.random.Generator | None, progress: float
    ) -> Iterator[torch.Tensor]:
        samples = [self._samples[index] for index in batch]
        if rng is None:
            views = [augmentation.resize_sample(sample, _SIDE_LENGTHS[-1]) for sample in samples]
        else:
            side_length = _sample_side_length(rng, 1 if self.start_path else progress)
            views = [
                augmentation.augment_sample(sample, self._paste_sources, side_length, rng)
                for sample in samples
            ]
        images, masks, densities, teacher_features = zip(*views, strict=True)
        inputs = torch.stack([image.permute(1, 2, 0) for image in images]).to(self.device)
        with self.autocast:
            outputs = self.model["network"](inputs)
            losses = _apply_loss(compute_mask_loss, outputs.subject, masks)
            losses += _GAZE_LOSS_WEIGHT * _apply_loss(_compute_kl_loss, outputs.gaze, densities)
            if rng is not None and not self.start_path:
                logits = self.model["middle"](outputs.decoder_features)
                losses += _AUXILIARY_LOSS_WEIGHT * _apply_loss(compute_mask_loss, logits, masks)
                features = self.model["guide"](outputs.context_features, outputs.backbone_features)
                cosine_losses = _apply_loss(_compute_cosine_loss, features, teacher_features)
                losses += _DISTILLATION_LOSS_WEIGHT * cosine_losses
        yield losses

    def export_model(self) -> Any:
        from colorsal._training import onnx_export

        return onnx_export.export_subject_network(self.model["network"])


def _sample_side_length(rng: np.random.Generator, progress: float) -> int:
    probabilities = [
        np.interp(progress, _PROGRESS_MILESTONES, column) for column in _SIDE_LENGTH_PROBABILITIES.T
    ]
    return int(rng.choice(_SIDE_LENGTHS, p=probabilities))


def _apply_loss(
    compute_loss: Callable[[torch.Tensor, torch.Tensor], torch.Tensor],
    predictions: torch.Tensor,
    targets: Sequence[torch.Tensor | None],
) -> torch.Tensor:
    """Return the loss of each sample, or 0 if its target is None."""
    losses = torch.zeros(len(targets), device=predictions.device)
    if indices := [index for index, target in enumerate(targets) if target is not None]:
        stacked_targets = torch.stack([targets[index] for index in indices])
        losses[indices] = compute_loss(predictions[indices], stacked_targets.to(losses.device))
    return losses


def _compute_kl_loss(logits: torch.Tensor, densities: torch.Tensor) -> torch.Tensor:
    targets, log_densities = densities.flatten(1) + 1e-12, logits.float().flatten(1).log_softmax(1)
    targets = targets / targets.sum(1, keepdim=True)
    return functional.kl_div(log_densities, targets, reduction="none").sum(1)


def _compute_cosine_loss(features: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    return 1 - functional.cosine_similarity(features.float(), targets).mean((1, 2))
