"""The top-level functions."""

import io
import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from colorsal import _cascade, methods
from colorsal._editing.boxes import Aspect, Box, Boxes
from colorsal._image import reading, validation
from colorsal._image.reading import ImageSource
from colorsal._pipeline import Analyzer, Background, Color, ImageAnalysis
from colorsal._util.types import Array, Map


def saliency(
    image: ImageSource,
    method: str = methods.DEFAULT_FOR_MAPS,
    *,
    max_side: methods.MaxSide = "auto",
    backend: str = "auto",
    **options: Any,
) -> Map:
    """Compute a map of how much each pixel of an image draws the eye.

    Parameters
    ----------
    image : path, bytes, binary file, PIL image or array
        The image. An array is RGB, RGBA or gray with its channels last, and is uint8, uint16, or
        float in 0..1. Anything that NumPy can view counts as an array.
    method : str
        A name from `colorsal.methods.METHODS`. Options may follow colons, as in "rc:k=80".
    max_side : int, "auto" or None
        A larger image is downsampled to this side length first. "auto" is the length that suits
        the method, and None keeps the full resolution. A trained method rejects None, and any
        length above the one that it works at.
    backend : {"auto", "cpu", "numba", "cuda"}
        Where to compute. A backend that you name is used, or the call raises an exception.
    **options
        The method's own options, such as those of `colorsal.fast.rncw`.

    Returns
    -------
    ndarray
        The map, as float32 (H, W) in 0..1. It has the size of the image as it is displayed.

    References
    ----------
    Wang, Li, Wu and Ding (2022). Bio-driven visual saliency detection with color factor. Frontiers
    in Bioengineering and Biotechnology 10, 946084. doi:10.3389/fbioe.2022.946084

    Examples
    --------
    >>> import colorsal
    >>> from colorsal.data import SAMPLE_PHOTO
    >>> colorsal.saliency(SAMPLE_PHOTO, "subject").shape
    (400, 600)
    """
    return Analyzer(method, max_side=max_side, backend=backend, **options).compute_map(image)


def cut(image: ImageSource, saliency: Array | None = None, **settings: Any) -> NDArray[np.bool_]:
    """Find the mask of an image's salient object, or objects.

    Parameters
    ----------
    image : path, bytes, binary file, PIL image or array
        The image, as for `colorsal.saliency`. If it is cut out already, its opaque part is the
        object.
    saliency : array, optional
        Your own map of the image's size, as float in 0..1, uint8, uint16 or bool. A coarse map is
        refined with the image's colors, and an exact mask comes back unchanged.
    **settings
        If you give no map, these arguments of `colorsal.saliency` make one. Here the default method
        is "subject-auto", or "subject" if its backbone cannot be downloaded.

    Returns
    -------
    ndarray
        The mask, as bool (H, W). It is all False if nothing stands out, and it never includes
        transparent pixels.

    Examples
    --------
    >>> import numpy as np
    >>> import colorsal
    >>> image = np.full((90, 120, 3), 200, np.uint8)
    >>> image[30:60, 40:80] = (255, 0, 0)
    >>> int(colorsal.cut(image, method="rncw").sum())
    1200
    """
    return _create_analysis(image, saliency, settings).get_mask()


def cutout(
    image: ImageSource,
    saliency: Array | None = None,
    *,
    background: Background | None = None,
    **settings: Any,
) -> Image.Image:
    """Remove the background of an image, and leave the salient object with soft edges.

    The color of the old background is also taken out of the edge pixels.

    Parameters
    ----------
    image : path, bytes, binary file, PIL image or array
        The image, as for `colorsal.saliency`.
    saliency : array, optional
        Your own map or mask, as for `cut`.
    background : color or image, optional
        A color such as "white", "#20c0ff" or (32, 192, 255), or an image, which is scaled to cover
        the result. A string that ends in an image suffix is a path.
    **settings
        The method and its options, as for `cut`.

    Returns
    -------
    PIL.Image.Image
        An RGBA image of the input's size, whose fully transparent pixels are black. With
        `background`, it is RGB.

    Examples
    --------
    >>> import colorsal
    >>> from colorsal.data import SAMPLE_PHOTO
    >>> colorsal.cutout(SAMPLE_PHOTO).getpixel((0, 0))
    (0, 0, 0, 0)
    """
    return _create_analysis(image, saliency, settings).render_cutout(background)


def crop(
    image: ImageSource,
    aspect: Aspect,
    saliency: Array | None = None,
    *,
    keep: Boxes = None,
    avoid: Boxes = None,
    zoom: bool = False,
    **settings: Any,
) -> Box:
    """Choose where to crop an image to a given shape.

    The box is as large as the shape allows. By default it is placed so that it keeps heads, and
    centers a subject that fits. With another method or with your own map, it is placed where it
    holds the most saliency.

    Parameters
    ----------
    image : path, bytes, binary file, PIL image or array
        The image, as for `colorsal.saliency`. A large JPEG file is decoded at a fraction of its
        size.
    aspect : float, str or pair
        The width divided by the height, such as 1.5, "16:9" or (16, 9).
    saliency : array, optional
        Your own map, as for `cut`.
    keep : box or list of boxes, optional
        What must stay in the crop, such as a logo. A box is its left, top, right and bottom.
    avoid : box or list of boxes, optional
        What must stay out of the crop, such as a watermark. The crop shrinks if it has to.
    zoom : bool
        Whether to crop tightly around the subject, with a margin.
    **settings
        The method and its options, as for `colorsal.saliency`. The default is "subject".

    Returns
    -------
    tuple of int
        The left, top, right and bottom of the box, in the image as it is displayed. The last two
        are exclusive, as in Pillow.

    Examples
    --------
    >>> import numpy as np
    >>> import colorsal
    >>> image = np.full((90, 300, 3), 200, np.uint8)
    >>> image[30:60, 220:260] = (255, 0, 0)
    >>> colorsal.crop(image, "1:1", image[..., 1] == 0)
    (195, 0, 285, 90)
    """
    return _create_analysis(image, saliency, settings).get_crop_box(aspect, keep, avoid, zoom)


def thumbnail(
    image: ImageSource,
    size: Sequence[int] | str,
    saliency: Array | None = None,
    *,
    keep: Boxes = None,
    avoid: Boxes = None,
    zoom: bool = False,
    pad: Color | None = None,
    enlarge: bool = False,
    **settings: Any,
) -> Image.Image:
    """Crop an image as `crop` does, and resize it to an exact size.

    Parameters
    ----------
    image : path, bytes, binary file, PIL image or array
        The image, as for `colorsal.saliency`.
    size : two ints or str
        The width and height, as a pair or as a text such as "1200x630".
    saliency : array, optional
        Your own map, as for `cut`.
    keep, avoid, zoom : boxes, boxes, bool
        As for `crop`. Zooming stops at the resolution of `size`, unless `enlarge` is set.
    pad : str or three ints, optional
        A color. If the subject does not fit, the crop extends beyond the image with this color.
    enlarge : bool
        Whether to enlarge an image that is too small. Otherwise such an image raises `ValueError`.
    **settings
        The method and its options, as for `crop`.

    Returns
    -------
    PIL.Image.Image
        The thumbnail, as displayed and in sRGB. It is RGB, or RGBA if the image has transparency.

    Examples
    --------
    >>> import colorsal
    >>> from colorsal.data import SAMPLE_PHOTO
    >>> colorsal.thumbnail(SAMPLE_PHOTO, (300, 100)).size
    (300, 100)
    """
    analysis = _create_analysis(image, saliency, settings)
    return analysis.render_thumbnail(size, keep, avoid, zoom, pad, enlarge)


def analyze_image(
    image: ImageSource,
    method: str | None = None,
    *,
    saliency: Array | None = None,
    **options: Any,
) -> ImageAnalysis:
    """Prepare an image for any number of masks, cut-outs, crops and thumbnails.

    The image is decoded and analyzed on first use, and only as far as a result needs it.

    Parameters
    ----------
    image : path, bytes, binary file, PIL image or array
        The image, as for `colorsal.saliency`. It is copied, so it may change afterwards.
    method : str, optional
        As for `colorsal.saliency`. By default, each result uses the default of its own function.
    saliency : array, optional
        Your own map, as for `cut`.
    **options
        `max_side`, `backend` and the method's own options.

    Returns
    -------
    ImageAnalysis
        The object whose methods give the results of `cut`, `cutout`, `crop` and `thumbnail`.

    Examples
    --------
    >>> import colorsal
    >>> from colorsal.data import SAMPLE_PHOTO
    >>> analysis = colorsal.analyze_image(SAMPLE_PHOTO)
    >>> analysis.get_crop_box("16:9") == colorsal.crop(SAMPLE_PHOTO, "16:9")
    True
    """
    settings = options if method is None else options | {"method": method}
    saliency = (
        None if saliency is None else validation.convert_to_array(saliency, "saliency map").copy()
    )
    return _create_analysis(_copy_source(image), saliency, settings, is_single_use=False)


def _create_analysis(
    image: ImageSource, saliency: Array | None, settings: dict[str, Any], is_single_use: bool = True
) -> ImageAnalysis:
    """Without a method, crops use `subject`, and the default for masks is resolved on first use."""

    def create_mask_analyzer() -> Analyzer:
        return Analyzer(_cascade.resolve_default_method(settings), **settings)

    create_analysis = partial(
        ImageAnalysis, image, is_single_use=is_single_use, warns_of_animation=True
    )
    if saliency is not None:
        if settings:
            raise TypeError(f"{', '.join(settings)} cannot be combined with a saliency map")
        return create_analysis(validation.convert_to_array(saliency, "saliency map"))
    if "method" in settings:
        return create_analysis(Analyzer(**settings))
    crop_settings = {key: value for key, value in settings.items() if key not in _cascade.OPTIONS}
    crop_analyzer = Analyzer(methods.DEFAULT_FOR_EDITS, **crop_settings)
    return create_analysis(crop_analyzer, create_mask_analyzer=create_mask_analyzer)


def _copy_source(image: Any) -> ImageSource:
    """Return a snapshot of `image`. An encoded image keeps its name, for error messages."""
    if isinstance(image, Image.Image):
        decoded = reading.read_image(image)
        snapshot = decoded.take_image()
        snapshot.info = dict(decoded.metadata.items())
        return snapshot
    if not reading.is_encoded(image):
        return validation.convert_to_array(image).copy()
    image = reading.buffer_source(image)
    reading.read_displayed_shape(image)  # rejects an invalid file before all of it is read
    if isinstance(image, str | os.PathLike):
        name, data = str(image), Path(image).read_bytes()
    elif hasattr(image, "read"):
        image.seek(0)
        name, data = getattr(image, "name", "the image file"), image.read()
    else:
        return bytes(image)
    file = io.BytesIO(data)
    file.name = name
    return file
