"""Training the region scorer of `learned`."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image, ImageEnhance
from torch.nn import functional

from colorsal._image import resizing
from colorsal._models.learned import Weights, graph
from colorsal._models.learned.network import RegionScorer
from colorsal._training import tasks
from colorsal._training.tasks import Batch, ProgressCallback
from colorsal._util import parallel
from colorsal._util.types import Array
from colorsal.datasets import ObjectItem

_BATCH_SIZE = 32
_BATCHES_PER_BUCKET = 24  # each bucket is sorted by region count, which reduces padding
_AUGMENTATION_PERIOD = 3  # epochs
_UNAUGMENTED_FRACTION = 0.15
_DOWNSAMPLED_FRACTION = 0.2
_LEARNING_RATE = 4e-3
_WEIGHT_DECAY = 0.05


class GraphSample(NamedTuple):
    graph: graph.RegionGraph
    foreground_fractions: Array  # of each region


class LearnedTask(tasks.Task):
    checkpoint_name = "checkpoint.npz"
    warmup_fraction = 0.02

    def __init__(
        self,
        training_items: Sequence[ObjectItem],
        validation_items: Sequence[ObjectItem],
        *,
        epochs: int = 45,
        seed: int = 0,
    ) -> None:
        tasks.validate_item_type("learned", [*training_items, *validation_items], ObjectItem)
        super().__init__("learned", training_items, validation_items, epochs, seed, "cpu")
        self._samples: dict[int, GraphSample] = {}  # training samples, then validation samples
        self._generations: dict[int, int] = {}  # of each training sample's augmentation

    def prepare(self, first_epoch_index: int, progress_callback: ProgressCallback) -> None:
        self._progress_callback, training_count = progress_callback, len(self.training_items)
        items = progress_callback(self.validation_items, "Reading validation")
        samples = parallel.map_ordered(_create_sample, items, None)
        self._samples.update(enumerate(samples, training_count))
        self._refresh_samples(first_epoch_index)
        arrays = [self._samples[index].graph.features for index in range(training_count)]
        features = torch.from_numpy(np.concatenate(arrays))
        torch.manual_seed(self.seed)
        self.model = RegionScorer(features.mean(0), features.std(0, correction=0) + 0.01)
        tensors = list(self.model.parameters())
        matrices = [tensor for tensor in tensors if tensor.ndim == 2 and len(tensor) > 1]
        vectors = [tensor for tensor in tensors if tensor.ndim == 1 or len(tensor) == 1]
        self.optimizers = [
            torch.optim.Muon(
                matrices, _LEARNING_RATE, weight_decay=_WEIGHT_DECAY, adjust_lr_fn="match_rms_adamw"
            ),
            torch.optim.AdamW(vectors, _LEARNING_RATE, weight_decay=0, fused=True),
        ]

    def create_training_batches(self, epoch_index: int, rng: np.random.Generator) -> list[Batch]:
        self._refresh_samples(epoch_index)
        return self._create_batches(range(len(self.training_items)), [self.seed, epoch_index])

    def create_validation_batches(self) -> list[Batch]:
        return self._create_batches(range(len(self.training_items), len(self._samples)), [0])

    def iter_losses(
        self, batch: Batch, rng: np.random.Generator | None, progress: float
    ) -> Iterator[torch.Tensor]:
        """Yield the area-weighted cross-entropy plus one minus the soft IoU."""
        arrays = collate_samples([self._samples[index] for index in batch])
        *inputs, areas, targets = (torch.from_numpy(array).to(self.device) for array in arrays)
        logits = self.model(*inputs)
        cross_entropy = functional.binary_cross_entropy_with_logits(
            logits, targets, areas, reduction="none"
        )
        probabilities = logits.sigmoid()
        intersection = (areas * (probabilities * targets)).sum(1) + 1e-3
        union = (areas * (probabilities + targets - probabilities * targets)).sum(1) + 1e-3
        yield cross_entropy.sum(1) + 1 - intersection / union

    def export_model(self) -> Weights:
        weights: Weights = self.model.export_weights()
        return weights

    def get_loss_divisor(self, batch: Batch) -> int:
        return _BATCH_SIZE

    def _create_batches(self, indices: range, seed: list[int]) -> list[Batch]:
        rng = np.random.default_rng(seed)
        order = rng.permutation(indices)
        region_counts = np.array([len(self._samples[index].graph.features) for index in order])
        bucket_indices = np.arange(len(order)) // (_BATCH_SIZE * _BATCHES_PER_BUCKET)
        order = order[np.lexsort((region_counts, bucket_indices))]
        starts = rng.permutation(range(0, len(order), _BATCH_SIZE))
        return [order[start : start + _BATCH_SIZE].tolist() for start in starts]

    def _refresh_samples(self, epoch_index: int) -> None:
        """Augment a different third of the images in each epoch, since segmentation is slow."""

        def augment_sample(index: int) -> tuple[int, GraphSample]:
            rng = np.random.default_rng([self.seed, index, generations[index]])
            return index, _create_sample(self.training_items[index], rng)

        generations = {
            index: (epoch_index + index % _AUGMENTATION_PERIOD) // _AUGMENTATION_PERIOD
            for index in range(len(self.training_items))
        }
        stale_indices = sorted(
            index for index, _ in generations.items() - self._generations.items()
        )
        indices = self._progress_callback(stale_indices, "Reading")
        self._samples.update(parallel.map_ordered(augment_sample, indices, None))
        self._generations = generations


def collate_samples(samples: Sequence[GraphSample]) -> list[Array]:
    """Return the network's three inputs, the region areas and the targets, padded with zeros."""
    max_region_count = max(len(sample.graph.features) for sample in samples)
    inputs = graph.allocate_inputs((len(samples),), max_region_count)
    areas, targets = np.zeros((2, *inputs[0].shape[:2]), np.float32)
    for index, (region_graph, fractions) in enumerate(samples):
        graph.fill_inputs(region_graph, *(array[index] for array in inputs))
        areas[index, : len(fractions)] = region_graph.geometry[:, 2]
        targets[index, : len(fractions)] = fractions
    return [*inputs, areas, targets]


def _create_sample(item: ObjectItem, rng: np.random.Generator | None = None) -> GraphSample:
    """The image is augmented only if `rng` is given."""
    image, mask = Image.fromarray(item.image()), Image.fromarray(item.mask() * np.uint8(255))
    if rng is not None and rng.random() > _UNAUGMENTED_FRACTION:
        image, mask = _augment_image(image, mask, rng)
    rgb = resizing.downsample_image(image, graph.MAX_SIDE_LENGTH)
    mask_values = resizing.downsample_image(mask, graph.MAX_SIDE_LENGTH).ravel()
    labels = graph.segment_image(rgb)
    region_indices = labels.image.ravel().astype(np.intp)
    fractions = np.bincount(region_indices, mask_values) / (255 * np.bincount(region_indices))
    return GraphSample(graph.build_graph(rgb, labels), fractions.astype(np.float32))


def _augment_image(
    image: Image.Image, mask: Image.Image, rng: np.random.Generator
) -> tuple[Image.Image, Image.Image]:
    """Apply a random crop, resize and color jitter."""
    left, top, right, bottom = rng.uniform(-0.15, 0.22, 4).clip(0) * (*image.size, *image.size)
    box = left, top, image.width - right, image.height - bottom
    size = np.subtract(box[2:], box[:2]) * np.exp(rng.normal(0, 0.08, 2))
    scale = rng.uniform(0.25, 1) if rng.random() < _DOWNSAMPLED_FRACTION else 1
    side_length = graph.MAX_SIDE_LENGTH * scale
    width, height = np.rint(size * side_length / size.max()).clip(1).astype(int).tolist()
    image = image.resize((width, height), Image.Resampling.BICUBIC, box)
    saturation = np.exp(rng.normal(0, 0.2)) * (rng.random() > 0.02)
    gains = np.exp(rng.normal(0, 0.1) + rng.normal(0, 0.025, (3, 1)))
    curves = 255 * gains * np.linspace(0, 1, 256) ** np.exp(rng.normal(0, 0.18))
    lookup_table = curves.clip(0, 255).ravel().tolist()
    image = ImageEnhance.Color(image).enhance(saturation).point(lookup_table)
    return image, mask.resize((width, height), Image.Resampling.NEAREST, box)
