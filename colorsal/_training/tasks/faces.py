"""Training the face head on the frozen features of the small network."""

import csv
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from colorsal._models import subject
from colorsal._models.checkpoints import OptionalPath
from colorsal._models.subject.face_head import FaceHead
from colorsal._models.subject.predictor import CROP_SIZE
from colorsal._training import face_augmentation, face_targets, tasks
from colorsal._training.face_augmentation import FaceExample
from colorsal._training.tasks import Batch, ProgressCallback
from colorsal._training.tasks.segmentation import SegmentationTask
from colorsal._util import files, optional_dependencies
from colorsal._util.types import Array
from colorsal.datasets import Item

_EPOCH_COUNT = 8
_LEARNING_RATE = 8e-3
_VIEWS_PER_IMAGE = 8  # for each image with faces
_FEATURE_BATCH_SIZE = 4
# Below these scores, many of YuNet's detections are animals or objects. An image whose best face
# is below them is neither a positive nor a negative.
_MIN_SINGLE_SCORE, _MIN_GROUP_SCORE = 0.87, 0.75


class FaceTask(SegmentationTask):
    """Adds a new face head to the checkpoint `start`, whose other outputs do not change.

    The views are rendered once, and their features stay in memory: 150 kB for each view.

    Parameters
    ----------
    faces
        A CSV file for `read_face_labels`. An image that it does not list has no face.
    """

    checkpoint_name = "checkpoint.onnx"
    batch_size = 32
    selects_best_epoch = False

    def __init__(
        self,
        output_name: str,
        training_items: Sequence[Item],
        validation_items: Sequence[Item],
        *,
        faces: Path,
        start: OptionalPath = None,
        epochs: int | None = None,
        seed: int = 0,
        backend: str = "auto",
    ) -> None:
        optional_dependencies.require_extra("train")
        if not start:
            raise ValueError("--faces requires --from: the checkpoint that gets the face output")
        start_path = tasks.resolve_start_path(start, subject.SHIPPED_PATH)
        splits = training_items, validation_items
        super().__init__(output_name, *splits, epochs or _EPOCH_COUNT, seed, backend, start_path)
        self._labels, self.settings["faces"] = read_face_labels(faces), files.hash_file(faces)
        self._positives, self._negatives = [], []
        for item in self.training_items:
            if (rows := self._labels.get(item.path.stem)) is None:
                self._negatives.append(item)
            elif rows[:, 4].max() >= (_MIN_SINGLE_SCORE if len(rows) == 1 else _MIN_GROUP_SCORE):
                self._positives.append(item)
        if not self._positives:
            raise ValueError(
                f"{faces}: no training image has a face with a score of {_MIN_SINGLE_SCORE} or more"
            )
        self.training_indices = range(_VIEWS_PER_IMAGE * len(self._positives))

    def prepare(self, first_epoch_index: int, progress_callback: ProgressCallback) -> None:
        from colorsal._training import onnx_export

        assert self.start_path
        self._network = onnx_export.load_subject_network(self.start_path)
        self._tensors = self._extract_features(progress_callback)
        torch.manual_seed(self.seed)
        self.set_model({"head": FaceHead()}, lambda name: _LEARNING_RATE)

    def create_validation_batches(self) -> list[Batch]:
        indices = len(self.training_indices) + np.arange(len(self.validation_items))
        return self._split_into_batches(indices)

    def iter_losses(
        self, batch: Batch, rng: np.random.Generator | None, progress: float
    ) -> Iterator[torch.Tensor]:
        coarse, fine, targets = (tensor[batch].to(self.device).float() for tensor in self._tensors)
        outputs = self.model["head"](coarse.permute(0, 3, 1, 2), fine.permute(0, 3, 1, 2))
        yield face_targets.compute_face_loss(outputs, targets)

    def export_model(self) -> Any:
        from colorsal._training import onnx_export

        return onnx_export.export_subject_network(self._network, self.model["head"])

    def _load_example(self, item: Item) -> FaceExample:
        rows = self._labels.get(item.path.stem, np.zeros((0, 5)))
        return FaceExample(Image.fromarray(item.image()), rows[:, :4])

    def _generate_views(self) -> Iterator[FaceExample]:
        """Return the training views, followed by the validation views."""
        positives = [cache(partial(self._load_example, item)) for item in self._positives]
        negatives = [partial(self._load_example, item) for item in self._negatives]
        rng = np.random.default_rng(self.seed)
        training_views = (
            face_augmentation.render_random_view(positives, negatives, CROP_SIZE, rng)
            for _ in self.training_indices
        )
        validation_views = (
            face_augmentation.render_plain_view(self._load_example(item), CROP_SIZE)
            for item in self.validation_items
        )
        return chain(training_views, validation_views)

    def _extract_features(self, progress_callback: ProgressCallback) -> list[torch.Tensor]:
        """Return the coarse and fine features of all views, channels last, and their targets."""
        network = self._network.eval().requires_grad_(False)
        network.to(self.device, memory_format=torch.channels_last)
        view_count = len(self.training_indices) + len(self.validation_items)
        views, tensors = self._generate_views(), list[torch.Tensor]()
        for start in progress_callback(range(0, view_count, _FEATURE_BATCH_SIZE), "Reading"):
            images, boxes = zip(*islice(views, _FEATURE_BATCH_SIZE), strict=True)
            outputs = network(torch.from_numpy(np.stack(images)).to(self.device).float())
            parts = [features.permute(0, 2, 3, 1) for features in outputs.join_face_features()]
            parts.append(torch.stack([face_targets.encode_faces(b, CROP_SIZE) for b in boxes]))
            if not tensors:
                tensors = [torch.empty(view_count, *p.shape[1:], dtype=torch.half) for p in parts]
            for tensor, part in zip(tensors, parts, strict=True):
                tensor[start : start + len(images)] = part
        return tensors


def read_face_labels(path: Path) -> dict[str, Array]:
    """Return rows of left, top, right, bottom and score by the stem of the image's file name."""
    labels = defaultdict(list)
    with path.open(newline="", encoding="utf-8-sig") as file:
        for row in (reader := csv.DictReader(file)):
            try:
                box = [float(row[column]) for column in ("left", "top", "right", "bottom")]
                face, name = [*box, float(row.get("score") or 1)], Path(row["image"]).stem
            except (KeyError, TypeError, ValueError) as error:
                raise ValueError(
                    f"{path}, line {reader.line_num}: expected the column image, and numbers in"
                    " the columns left, top, right and bottom"
                ) from error
            if not (np.isfinite(face).all() and box[0] < box[2] and box[1] < box[3]):
                raise ValueError(f"{path}, line {reader.line_num}: {box} is not a valid box")
            labels[name].append(face)
    return {name: np.array(faces) for name, faces in labels.items()}
