"""The public functions of `colorsal.apnet`."""

from pathlib import Path
from typing import Any

import numpy as np

from colorsal import _api, methods
from colorsal._image.reading import ImageSource
from colorsal._models import checkpoints
from colorsal._models.apnet import get_shipped_path
from colorsal._models.apnet.network import MODELS, FixationModel, build_model
from colorsal._models.checkpoints import OptionalPath
from colorsal._util import parameters
from colorsal._util.types import Array

__all__ = ["MODELS", "FixationModel", "density", "load"]


def load(
    name: str = "apnet-dino", *, checkpoint: OptionalPath = None, backbone: OptionalPath = None
) -> FixationModel:
    """Load a trained fixation model as a torch module.

    Parameters
    ----------
    name : {"apnet-dino", "apnet", "n-apnet"}
        The model.
    checkpoint : path, optional
        A file from ``colorsal train``. The default is the shipped one, which was trained on OSIE.
    backbone : path, optional
        A directory with the pretrained network's files. By default they come from Hugging Face.

    Returns
    -------
    FixationModel
        The model in evaluation mode, in float32 on the CPU.

    References
    ----------
    Wang, Li, Wu and Ding (2022). Bio-driven visual saliency detection with color factor. Frontiers
    in Bioengineering and Biotechnology 10, 946084. doi:10.3389/fbioe.2022.946084

    Examples
    --------
    >>> from colorsal.apnet import load
    >>> model = load("apnet-dino")
    >>> model.name, model.training
    ('apnet-dino', False)
    """
    architecture = MODELS[parameters.validate_choice("model", name, MODELS)]
    weights = checkpoints.read_model_weights(Path(checkpoint or get_shipped_path(name)), name)
    return build_model(name, architecture.backbone(Path(backbone) if backbone else None), weights)


def density(image: ImageSource, method: str = "apnet-dino", **options: Any) -> Array:
    """Predict the probability that a fixation lands on each pixel of a photo.

    Parameters
    ----------
    image : path, bytes, binary file, PIL image or array
        The photo, as for `colorsal.saliency`.
    method : {"apnet-dino", "apnet", "n-apnet"}
        The model. Options may follow colons.
    **options
        The other arguments of `colorsal.saliency`, such as ``checkpoint``, ``backbone`` or
        ``prior``.

    Returns
    -------
    ndarray
        float64 (H, W) that sums to 1. The map from `colorsal.saliency` is this divided by its peak.

    References
    ----------
    Wang, Li, Wu and Ding (2022). Bio-driven visual saliency detection with color factor. Frontiers
    in Bioengineering and Biotechnology 10, 946084. doi:10.3389/fbioe.2022.946084

    Examples
    --------
    >>> from colorsal.apnet import density
    >>> from colorsal.data import SAMPLE_PHOTO
    >>> probabilities = density(SAMPLE_PHOTO)
    >>> probabilities.shape, round(float(probabilities.sum()), 6)
    ((400, 600), 1.0)
    """
    if methods.parsed(method)[0] not in MODELS:
        raise ValueError(f"method must be one of {', '.join(MODELS)} for a density, got {method!r}")
    saliency = _api.saliency(image, method, **options).astype(float)
    return np.asarray(saliency / saliency.sum())
