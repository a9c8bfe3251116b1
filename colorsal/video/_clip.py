"""The interface between a source of frames and the analysis."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

from colorsal._editing.boxes import Size
from colorsal._image.decoded_image import DecodedImage
from colorsal._util.types import Array

PREVIEW_SIZE = 48, 32

ProgressCallback = Callable[[float], object]  # takes the completed fraction, from 0 to 1


class Geometry(NamedTuple):
    size: Size  # in stored pixels, after rotation
    pixel_aspect: float = 1  # a pixel's displayed width divided by its height
    size_multiple: int = 1  # that the encoder requires of each side length

    def compute_displayed_size(self, size: Size) -> Size:
        """Convert `size` to square pixels by lengthening one side, so that no detail is lost."""
        width, height = size
        if self.pixel_aspect >= 1:
            return round(width * self.pixel_aspect), height
        return width, round(height / self.pixel_aspect)


class Frame(NamedTuple):
    time: float  # in seconds from the start of the clip
    preview: Array  # RGB of `PREVIEW_SIZE`, to compare frames
    load_image: Callable[[], DecodedImage]  # upright, with square pixels


class Clip(Protocol):
    geometry: Geometry

    def iter_frames(
        self, max_side: int | None, progress_callback: ProgressCallback
    ) -> Iterator[Frame]:
        """Yield at least one frame. An image may be downsampled to `max_side`."""


def ignore_progress(fraction: float) -> None:
    """The default `ProgressCallback`."""


def scale_progress(callback: ProgressCallback, start: float, end: float) -> ProgressCallback:
    """Return the callback of a step that covers the fractions from `start` to `end`."""
    return lambda fraction: callback(start + (end - start) * min(max(fraction, 0), 1))
