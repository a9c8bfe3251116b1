"""Inference for the APNet models."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from colorsal._image import validation
from colorsal._models import dino_inference
from colorsal._models.apnet import get_shipped_path
from colorsal._models.backbones.preprocessing import compute_dino_input_size
from colorsal._models.cache import FileVersion
from colorsal._models.checkpoints import OptionalPath
from colorsal._util import optional_dependencies
from colorsal._util.types import Array, Map
from colorsal.data import DEFAULT_PRIOR
from colorsal.priors import ColorPrior


class FixationPredictor:
    """Predicts the fixation density, divided by its maximum.

    Parameters
    ----------
    prior
        A `ColorPrior` or its path, by which the map is multiplied. True selects the bundled
        estimate, which lowers every score on OSIE's validation images.
    checkpoint, backbone
        See `colorsal.apnet.load`.
    backend
        "cpu", "cuda", or "auto", which selects CUDA if torch supports it.
    """

    def __init__(
        self,
        name: str,
        *,
        prior: bool | ColorPrior | OptionalPath = False,
        checkpoint: OptionalPath = None,
        backbone: OptionalPath = None,
        backend: str = "auto",
    ) -> None:
        if prior is True:
            prior = DEFAULT_PRIOR
        self._prior = prior if isinstance(prior, ColorPrior) else prior and ColorPrior.load(prior)
        file = FileVersion.from_path(checkpoint or get_shipped_path(name))
        directory = Path(backbone).resolve() if backbone else None
        self._infer: Callable[[Array], Map] = self._infer_with_onnx
        if name != "apnet-dino" or dino_inference.requires_torch(directory, backend):
            optional_dependencies.require_extra("apnet")
            from colorsal._models.apnet import torch_inference

            self._infer = torch_inference.load_fixation_model(name, file, directory, backend)
        else:
            self._model = dino_inference.DinoModel(name, file, directory)

    def __call__(self, image: Array) -> Map:
        rgb = validation.validate_rgb(image)
        saliency = self._infer(rgb)
        return self._prior.apply(saliency, rgb) if self._prior else saliency

    def _infer_with_onnx(self, rgb: Array) -> Map:
        logits = self._model.compute_logits(rgb, compute_dino_input_size(*rgb.shape[:2]))
        (log_density,) = dino_inference.resize_bicubic(logits[None], rgb.shape)
        return np.asarray(np.exp(log_density - log_density.max()))
