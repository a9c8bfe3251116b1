"""A clip of frames that the caller holds in memory or generates."""

from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np
from PIL import Image

from colorsal._image import reading
from colorsal._image.decoded_image import DecodedImage
from colorsal._image.reading import ImageSource
from colorsal.video._clip import PREVIEW_SIZE, Frame, Geometry, ProgressCallback


class FrameSequence:
    """Can be read once."""

    def __init__(self, frames: Iterable[ImageSource], frame_rate: float) -> None:
        images = map(reading.read_image, frames)
        if (first_image := next(images, None)) is None:
            raise ValueError("source must have at least one frame")
        self._images, self._frame_rate = chain([first_image], images), frame_rate
        self.geometry = Geometry(first_image.shape[::-1])

    def iter_frames(
        self, max_side: int | None, progress_callback: ProgressCallback
    ) -> Iterator[Frame]:
        for index, image in enumerate(self._images):
            if image.shape[::-1] != self.geometry.size:
                raise ValueError(
                    "frame {} must have the size of the first frame, {}×{}, got {}×{}".format(
                        index, *self.geometry.size, *image.shape[::-1]
                    )
                )
            yield create_frame(image, index / self._frame_rate, max_side)


def create_frame(image: DecodedImage, time: float, max_side: int | None) -> Frame:
    """Copy the pixels, since a reader may reuse its buffer before the frame is scored."""
    rgb = image.get_rgb(max_side)
    if image.alpha is None:
        snapshot = DecodedImage(rgb.copy(), image.shape)
    else:
        snapshot = DecodedImage(image.get_image().copy(), image.shape)
    preview = DecodedImage(rgb, image.shape).get_image().resize(PREVIEW_SIZE, Image.Resampling.BOX)
    return Frame(time, np.asarray(preview), lambda: snapshot)
