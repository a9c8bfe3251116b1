"""Datasets and their items. Item files are read lazily."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from PIL import Image

from colorsal._image import masks, reading, resizing
from colorsal._util.hashing import hash_values
from colorsal._util.types import Array
from colorsal.datasets._fixations import (
    Fixations,
    ObserverQuality,
    Shape,
    clip_to_image,
    summarize_observers,
)
from colorsal.metrics._fixations import density_map

# About one degree on common displays, for datasets without a sigma or density maps.
_DEFAULT_SIGMA_FRACTION = 0.03
_SIZE_TOLERANCE_PIXELS, _SIZE_TOLERANCE_FRACTION = 4, 0.02


def resize_to_shape(values: Array, shape: tuple[int, ...]) -> Array:
    """Resize a map of any dtype bilinearly, unless it already has `shape`."""
    if values.shape == shape:
        return values
    max_value = np.iinfo(values.dtype).max if values.dtype.kind == "u" else 1
    return resizing.resize_map(values.astype(np.float32) / np.float32(max_value), shape)


@dataclass(frozen=True, slots=True)
class Item:
    """One image of a dataset.

    Attributes
    ----------
    name : str
        The image's path relative to the image directory, without its suffix.
    path : pathlib.Path
        The image's file.
    """

    name: str
    path: Path

    def image(self) -> Array:
        """Read the image.

        Returns
        -------
        ndarray
            uint8 (H, W, 3), in sRGB, with the EXIF orientation applied.

        Examples
        --------
        >>> from colorsal.data import SAMPLE_PHOTO
        >>> from colorsal.datasets import Item
        >>> Item("coffee", SAMPLE_PHOTO).image().shape
        (400, 600, 3)
        """
        return reading.load_rgb(self.path)

    def shape(self) -> Shape:
        """Read the size of the image without decoding it.

        Returns
        -------
        tuple of int
            The height and width of `image`.

        Examples
        --------
        >>> from colorsal.data import SAMPLE_PHOTO
        >>> from colorsal.datasets import Item
        >>> Item("coffee", SAMPLE_PHOTO).shape()
        (400, 600)
        """
        return reading.read_displayed_shape(self.path)

    def _validate_ground_truth_shape(self, path: Path, values: Array) -> Shape:
        """Return the image shape. `values` may differ by a small tolerance or a scale factor."""
        shape = self.shape()
        if values.shape == shape:
            return shape
        truth_size, image_size = np.array(values.shape), np.array(shape)
        is_within_tolerance = (
            np.abs(truth_size - image_size)
            <= np.maximum(_SIZE_TOLERANCE_PIXELS, _SIZE_TOLERANCE_FRACTION * image_size)
        ).all()
        is_rescaled = (
            np.abs(truth_size - image_size * truth_size.max() / image_size.max()).max() <= 1
        )
        if values.shape == shape[::-1] or not (is_within_tolerance or is_rescaled):
            raise ValueError(
                f"{path}: size {values.shape[1]}×{values.shape[0]} does not match"
                f" the displayed image size {shape[1]}×{shape[0]}"
            )
        return shape


@dataclass(frozen=True, slots=True)
class ObjectItem(Item):
    """An `Item` with the mask of its salient object.

    Attributes
    ----------
    mask_path : pathlib.Path
        The mask's file.

    Examples
    --------
    >>> import tempfile
    >>> from pathlib import Path
    >>> from PIL import Image
    >>> from colorsal.data import SAMPLE_PHOTO
    >>> from colorsal.datasets import ObjectItem
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     Image.new("L", (300, 200), 255).save(Path(directory, "half-size.png"))
    ...     item = ObjectItem("coffee", SAMPLE_PHOTO, Path(directory, "half-size.png"))
    ...     item.mask().shape, item.stored_mask()[0].shape, type(item.fingerprint())
    ((400, 600), (200, 300), <class 'str'>)
    """

    mask_path: Path

    def mask(self) -> Array:
        """Read the mask at the size of the image.

        Returns
        -------
        ndarray
            bool (H, W), which is True on the object.
        """
        mask, shape = self.stored_mask()
        if mask.shape == shape:
            return mask
        image = Image.fromarray(mask.astype(np.uint8))
        return np.asarray(image.resize(shape[::-1], Image.Resampling.NEAREST)) > 0

    def stored_mask(self) -> tuple[Array, Shape]:
        """Read the mask at the size of its file, which is the size at which maps are scored.

        Returns
        -------
        mask : ndarray
            A bool array, which is True on the object.
        shape : tuple of int
            The height and width of the image.
        """
        mask = masks.load_mask(self.mask_path)
        return mask, self._validate_ground_truth_shape(self.mask_path, mask)

    def fingerprint(self) -> str:
        """Compute a digest of the mask's file.

        Returns
        -------
        str
            A hash of the file content.
        """
        return hash_values(self.mask_path.read_bytes())


@dataclass(frozen=True, slots=True)
class FixationItem(Item):
    """An `Item` with recorded fixations.

    Attributes
    ----------
    read : callable
        A function that takes the image's height and width, and returns its `Fixations`.
    sigma : float or None
        The Gaussian sigma of the density map in pixels. The default is 3% of the longer side.
    density_path : pathlib.Path or None
        The precomputed density map, if any.

    Examples
    --------
    >>> import numpy as np
    >>> from colorsal.data import SAMPLE_PHOTO
    >>> from colorsal.datasets import FixationItem, Fixations
    >>> fixations = Fixations(np.array([[300.2, 150.0], [900.0, 0.0]]), None)
    >>> item = FixationItem("coffee", SAMPLE_PHOTO, lambda shape: fixations, sigma=24)
    >>> item.fixations().points.tolist(), float(item.density()[150, 300])
    ([[300, 150]], 1.0)
    >>> item.fingerprint() == FixationItem("coffee", SAMPLE_PHOTO, item.read, 30).fingerprint()
    False
    """

    read: Callable[[Shape], Fixations]
    sigma: float | None = None
    density_path: Path | None = None

    def fixations(self) -> Fixations:
        """Read the fixations inside the image bounds.

        Returns
        -------
        Fixations
            The fixations, rounded to pixels. There may be none.
        """
        shape = self.shape()
        return clip_to_image(self.read(shape), shape)

    def density(self, points: Array | None = None) -> Array:
        """Read the precomputed density map, or else compute one from the fixations.

        Parameters
        ----------
        points : ndarray, optional
            Fixations of shape (n, 2) to blur, instead of all fixations of the image.

        Returns
        -------
        ndarray
            An (H, W) fixation density map.
        """
        if points is None and self.density_path:
            stored_density = masks.load_gray(self.density_path)
            return resize_to_shape(
                stored_density, self._validate_ground_truth_shape(self.density_path, stored_density)
            )
        shape = self.shape()
        sigma = self.sigma or _DEFAULT_SIGMA_FRACTION * max(shape)
        return density_map(self.fixations().points if points is None else points, shape, sigma)

    def fingerprint(self) -> str:
        """Compute a digest of the fixations and their density.

        Returns
        -------
        str
            A hash of the points, image shape, sigma and density file.
        """
        density = self.density_path and self.density_path.read_bytes()
        return hash_values(self.fixations().points.tobytes(), self.shape(), self.sigma, density)

    @property
    def blur(self) -> str:
        """A description of the Gaussian sigma of the density map."""
        if self.sigma:
            return f"sigma {self.sigma:g} px"
        return f"sigma {_DEFAULT_SIGMA_FRACTION:.0%} of the longer side"


@dataclass(frozen=True)
class Dataset[AnyItem: Item]:
    """A sequence of items, which `load` returns. `str` reports missing files.

    Attributes
    ----------
    layout : str
        The name of the layout.
    items : sequence of Item
        The images that have ground truth, which is a mask or fixations.
    without_photo, without_truth : sequence of str
        The names that have only ground truth, and those that have only a image.
    published_size : int
        The number of images in the complete dataset, or 0 if that is not known.
    frame : str
        A description of the mapping from recorded coordinates to image pixels.
    gray_viewing : Dataset or None
        The rows of a color study's table that belong to the grayscale images.
    notes : sequence of str
        The filters that were applied, and the data that was excluded while loading.
    """

    layout: str
    items: Sequence[AnyItem]
    without_photo: Sequence[str] = ()
    without_truth: Sequence[str] = ()
    published_size: int = 0
    frame: str = ""
    gray_viewing: "Dataset[AnyItem] | None" = None
    notes: Sequence[str] = ()

    def __len__(self) -> int:
        return len(self.items)

    def __iter__(self) -> Iterator[AnyItem]:
        return iter(self.items)

    def __getitem__(self, index: int) -> AnyItem:
        return self.items[index]

    def require_fixations(self) -> None:
        """Raise `ValueError` unless this is a dataset of fixations.

        Examples
        --------
        >>> from colorsal.data import SAMPLE_PHOTO
        >>> from colorsal.datasets import Dataset, Item
        >>> Dataset("masks", [Item("coffee", SAMPLE_PHOTO)]).require_fixations()
        Traceback (most recent call last):
        ValueError: expected a dataset of fixations, got a dataset of masks
        """
        if not isinstance(self.items[0], FixationItem):
            raise ValueError("expected a dataset of fixations, got a dataset of masks")

    def require_gray_viewing(self) -> "Dataset[AnyItem]":
        """Return the grayscale condition of a color study, or raise `ValueError` if there is none.

        Returns
        -------
        Dataset
            The fixations on the gray images.

        Examples
        --------
        >>> from colorsal.data import SAMPLE_PHOTO
        >>> from colorsal.datasets import Dataset, Item
        >>> gray = Dataset("csv", [Item("coffee", SAMPLE_PHOTO)])
        >>> Dataset("csv", [], gray_viewing=gray).require_gray_viewing() is gray
        True
        """
        if not self.gray_viewing:
            raise ValueError("no row has gray in a column named version")
        return self.gray_viewing

    def between(self, first: str, last: str) -> "Dataset[AnyItem]":
        """Select a range of images by name.

        Parameters
        ----------
        first, last : str
            The names of the first and the last image to keep.

        Returns
        -------
        Dataset
            The items from `first` to `last`, inclusive.

        Examples
        --------
        >>> from colorsal.data import SAMPLE_PHOTO
        >>> from colorsal.datasets import Dataset, Item
        >>> dataset = Dataset("masks", [Item(name, SAMPLE_PHOTO) for name in "abcd"])
        >>> [item.name for item in dataset.between("b", "c")]
        ['b', 'c']
        """
        names = [item.name for item in self.items]
        if first not in names or last not in names[names.index(first) :]:
            raise ValueError(
                f"expected two image names in dataset order, got {first!r} and {last!r}"
            )
        items = self.items[names.index(first) : names.index(last) + 1]
        return replace(self, items=items, without_photo=(), without_truth=(), published_size=0)

    def compute_observer_quality(self) -> list[ObserverQuality]:
        """Count the valid and invalid fixations of each observer, after the filters of `load`.

        Returns
        -------
        list of ObserverQuality
            One record per observer. It is empty if the dataset has no observer IDs.

        Examples
        --------
        >>> import numpy as np
        >>> from colorsal.data import SAMPLE_PHOTO
        >>> from colorsal.datasets import Dataset, FixationItem, Fixations
        >>> fixations = Fixations(np.array([[30, 20], [900, 20], [5, 5]]), np.array([0, 0, 1]))
        >>> dataset = Dataset("csv", [FixationItem("coffee", SAMPLE_PHOTO, lambda _: fixations)])
        >>> [record.invalid_fraction for record in dataset.compute_observer_quality()]
        [0.5, 0.0]
        """
        self.require_fixations()
        shapes = ((item, item.shape()) for item in self if isinstance(item, FixationItem))
        return summarize_observers((item.read(shape), shape) for item, shape in shapes)

    @property
    def missing(self) -> int:
        """The number of images missing from the complete dataset."""
        unmatched_count = len(self.without_photo) + len(self.without_truth)
        return max(unmatched_count, self.published_size - len(self))

    def __str__(self) -> str:
        text = f"{self.layout}: {len(self)} images"
        if self.missing:
            text += f", {self.missing} of {len(self) + self.missing} missing"
        for names, missing_part in (
            (self.without_photo, "image"),
            (self.without_truth, "ground truth"),
        ):
            if names:
                text += f"; {len(names)} without {missing_part}, such as {names[0]}"
        return "; ".join(filter(None, [text, self.frame, *self.notes]))
