"""Inference for `subject-dino`."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from colorsal._image import resizing, validation
from colorsal._models import dino_inference, subject
from colorsal._models.cache import FileVersion
from colorsal._models.checkpoints import OptionalPath
from colorsal._models.subject.predictor import render_subject_map
from colorsal._util import optional_dependencies
from colorsal._util.types import Array, Map


class DinoSubjectPredictor:
    """See `colorsal.apnet.load` for `checkpoint` and `backbone`."""

    def __init__(
        self,
        *,
        checkpoint: OptionalPath = None,
        backbone: OptionalPath = None,
        backend: str = "auto",
    ) -> None:
        file = FileVersion.from_path(checkpoint or subject.DINO_SHIPPED_PATH)
        directory = Path(backbone).resolve() if backbone else None
        self._infer: Callable[[Array, Array], Array] = self._infer_with_onnx
        if dino_inference.requires_torch(directory, backend):
            optional_dependencies.require_extra("apnet")
            from colorsal._models.subject import torch_inference

            self._infer = torch_inference.load_subject_model(file, directory, backend)
        else:
            self._model = dino_inference.DinoModel(subject.DINO_MODEL_NAME, file, directory)

    def __call__(self, image: Array) -> Map:
        rgb, side_length = validation.validate_rgb(image), subject.DETAIL_SIDE_LENGTH
        detail_images = resizing.resize_bilinear(rgb, side_length, side_length)[None]
        return render_subject_map(self._infer(rgb, detail_images), rgb.shape)

    def _infer_with_onnx(self, rgb: Array, detail_images: Array) -> Array:
        images = detail_images.astype(np.float32)
        return self._model.compute_logits(rgb, subject.DINO_INPUT_SIZE, images=images)
