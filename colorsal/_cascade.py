"""`subject-auto`: the small network first, and `subject-dino` only where that is not confident."""

import os
import warnings
from collections.abc import Mapping
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np

from colorsal import methods
from colorsal._editing.foreground import Foreground, estimate_foreground
from colorsal._image import resizing, validation
from colorsal._image.decoded_image import DecodedImage
from colorsal._util import parameters
from colorsal._util.types import Array, Map

NAME, FIRST_STAGE, SECOND_STAGE = "subject-auto", "subject", "subject-dino"
OPTIONS = {"backbone", "threshold"}  # those that the first stage lacks


class SubjectCascade:
    """The predictor of `subject-auto`.

    Parameters
    ----------
    threshold
        `subject-dino` runs on an image whose confidence from `subject` is below this.
    backbone
        A directory with DINOv2's weights. By default they are downloaded now, unless cached.
    """

    def __init__(
        self,
        *,
        threshold: float = 0.85,
        backbone: str | os.PathLike[str] | None = None,
        backend: str = "auto",
    ) -> None:
        from colorsal._models import hub

        self._threshold = parameters.validate_number("threshold", threshold, 0, 1)
        self._backend = backend
        self._backbone = hub.resolve_weights_path(
            hub.DINO, Path(backbone) if backbone else None
        ).parent
        self.first_stage = methods.prepared(FIRST_STAGE, backend, {})

    def __call__(self, image: Array) -> Map:
        rgb = validation.validate_rgb(image)
        values = self.estimate_foreground(DecodedImage(rgb, rgb.shape[:2]), max(rgb.shape)).values
        assert values is not None
        return np.asarray(resizing.resize_map(values, rgb.shape))

    def estimate_foreground(self, image: DecodedImage, max_side: int | None) -> Foreground:
        result = Foreground(FIRST_STAGE, *estimate_foreground(image, max_side, self.first_stage))
        if result.estimate_iou() >= self._threshold:
            return result
        return Foreground(SECOND_STAGE, *estimate_foreground(image, max_side, self._second_stage))

    @cached_property
    def _second_stage(self) -> methods.Mapper:
        return methods.prepared(SECOND_STAGE, self._backend, {"backbone": self._backbone})


def resolve_default_method(options: Mapping[str, Any]) -> str:
    """Return the default method for masks. Options that only `subject` has select it."""
    if options.keys() & {"size", "checkpoint"} or options.get("backend") == "cuda":
        return FIRST_STAGE
    return NAME if options.keys() & OPTIONS or has_backbone() else FIRST_STAGE


@cache
def has_backbone() -> bool:
    """Download DINOv2 unless it is cached. Warn, once for each process, if that fails."""
    from colorsal._models import hub

    try:
        hub.download_backbone(hub.DINO)
    except OSError as error:
        message = (
            f"using method {FIRST_STAGE}, whose masks are less accurate than {NAME}'s: {error}"
        )
        warnings.warn(message, RuntimeWarning, stacklevel=2)
        return False
    return True


def resolve_offline_method() -> str:
    """Return the default method for masks, without downloading anything."""
    from colorsal._models import hub

    return NAME if hub.is_cached(hub.DINO) else FIRST_STAGE
