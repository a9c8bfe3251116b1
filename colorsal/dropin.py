"""Replacements for the functions of the original RC program, and for OpenCV's static saliency.

The functions take images as float32 (H, W, 3) arrays in 0..1 and in **B, G, R** order, and analyze
them at their own size. Their arguments have the original's names, order and defaults.
"""

from typing import Any, overload

import numpy as np

from colorsal import _core, fast
from colorsal._editing import connected_components, masking, thresholds
from colorsal._image import reading, validation
from colorsal._models import baselines
from colorsal._pipeline import Analyzer
from colorsal._util import parameters
from colorsal._util.types import Array, Map
from colorsal.fast import _constants, _pipeline, _settings
from colorsal.fast._cpu import CpuBackend, Labels

__all__ = [
    "CutObjs",
    "GetFT",
    "GetHC",
    "GetLC",
    "GetRC",
    "GetSR",
    "SegmentImage",
    "SmoothByHist",
    "SmoothByRegion",
    "StaticSaliency",
]

_UNWEIGHTED_LAB_SCALES = _settings.compute_channel_scales(_settings.EQUAL_WEIGHTS)


@overload
def GetRC(img3f: Array) -> Map: ...
@overload
def GetRC(img3f: Array, sigmaDist: float, segK: float, segMinSize: int, segSigma: float) -> Map: ...
@overload
def GetRC(img3f: Array, idx1i: Array, regNum: int, sigmaDist: float = 0.4) -> Map: ...
def GetRC(img3f: Array, *args: Any, **kwargs: Any) -> Map:
    """Compute the region contrast (RC) map.

    Like the original, it can be called in three ways:

    - ``GetRC(img3f)`` uses the defaults 0.4, 50, 200 and 0.5.
    - ``GetRC(img3f, sigmaDist, segK, segMinSize, segSigma)`` sets what `colorsal.fast.rc` calls
      ``sigma_dist``, ``k``, ``min_size`` and ``sigma``.
    - ``GetRC(img3f, idx1i, regNum, sigmaDist=0.4)`` scores your own regions. ``idx1i`` is an
      integer (H, W) array of labels below ``regNum``, some of which may be unused.

    Parameters
    ----------
    img3f : ndarray
        The image, as float32 (H, W, 3) in B, G, R order.
    *args, **kwargs
        The other arguments of the second or third form.

    Returns
    -------
    ndarray
        The map, as float32 (H, W) in 0..1.

    References
    ----------
    Cheng, Mitra, Huang, Torr and Hu (2015). Global contrast based salient region detection. IEEE
    Transactions on Pattern Analysis and Machine Intelligence 37, 569-582.
    doi:10.1109/tpami.2014.2345401

    Examples
    --------
    >>> import numpy as np
    >>> from colorsal.dropin import GetRC
    >>> bgr = np.random.default_rng(0).random((60, 80, 3), np.float32)
    >>> bool((GetRC(bgr) == GetRC(bgr, 0.4, 50, 200, 0.5)).all())
    True
    """
    if not args and not kwargs:
        return fast.rc(_convert_bgr_to_rgb(img3f))
    has_labels = "idx1i" in kwargs or (args and np.ndim(args[0]))
    return (_compute_rc_from_labels if has_labels else _compute_rc)(
        _convert_bgr_to_rgb(img3f), *args, **kwargs
    )


def _compute_rc(rgb: Array, sigmaDist: float, segK: float, segMinSize: int, segSigma: float) -> Map:
    return fast.rc(rgb, sigma_dist=sigmaDist, k=segK, min_size=segMinSize, sigma=segSigma)


def _compute_rc_from_labels(rgb: Array, idx1i: Array, regNum: int, sigmaDist: float = 0.4) -> Map:
    labels, sigma_dist = (
        _validate_labels(idx1i, regNum, rgb.shape),
        _settings.validate_sigma_dist(sigmaDist),
    )
    saliency: Map = _pipeline.compute_maps_from_labels(
        CpuBackend(), rgb, labels, _UNWEIGHTED_LAB_SCALES, sigma_dist
    )[0]
    return saliency


def GetHC(img3f: Array) -> Map:
    """Compute the histogram contrast (HC) map, in which rare colors score high.

    Parameters
    ----------
    img3f : ndarray
        The image, as float32 (H, W, 3) in B, G, R order.

    Returns
    -------
    ndarray
        The map, as float32 (H, W) in 0..1.

    References
    ----------
    Cheng, Mitra, Huang, Torr and Hu (2015). Global contrast based salient region detection. IEEE
    Transactions on Pattern Analysis and Machine Intelligence 37, 569-582.
    doi:10.1109/tpami.2014.2345401

    Examples
    --------
    >>> import numpy as np
    >>> from colorsal.dropin import GetHC
    >>> bgr = np.zeros((60, 80, 3), np.float32)
    >>> bgr[20:40, 30:50] = (0, 0, 1)
    >>> float(GetHC(bgr)[30, 40])
    1.0
    """
    return fast.hc(_convert_bgr_to_rgb(img3f))


def GetFT(img3f: Array) -> Map:
    """Compute the frequency-tuned (FT) map: each pixel's squared distance from the mean color.

    Parameters
    ----------
    img3f : ndarray
        The image, as float32 (H, W, 3) in B, G, R order.

    Returns
    -------
    ndarray
        The map, as float32 (H, W) in 0..1.

    References
    ----------
    Achanta, Hemami, Estrada and Süsstrunk (2009). Frequency-tuned salient region detection. CVPR.

    Examples
    --------
    >>> import numpy as np
    >>> from colorsal.dropin import GetFT
    >>> bgr = np.zeros((60, 80, 3), np.float32)
    >>> bgr[20:40, 30:50] = (0, 0, 1)
    >>> round(float(GetFT(bgr)[30, 40]), 3)
    1.0
    """
    return baselines.compute_ft_map(_convert_bgr_to_rgb(img3f))


def GetLC(img3f: Array) -> Map:
    """Compute the luminance contrast (LC) map, in which rare gray levels score high.

    Parameters
    ----------
    img3f : ndarray
        The image, as float32 (H, W, 3) in B, G, R order.

    Returns
    -------
    ndarray
        The map, as float32 (H, W) in 0..1.

    References
    ----------
    Zhai and Shah (2006). Visual attention detection in video sequences using spatiotemporal cues.
    ACM Multimedia.

    Examples
    --------
    >>> import numpy as np
    >>> from colorsal.dropin import GetLC
    >>> bgr = np.zeros((60, 80, 3), np.float32)
    >>> bgr[20:40, 30:50] = 1
    >>> round(float(GetLC(bgr)[30, 40]), 3)
    1.0
    """
    return baselines.compute_lc_map(_convert_bgr_to_rgb(img3f))


def GetSR(img3f: Array) -> Map:
    """Compute the spectral residual (SR) map, from the residual of the log spectrum.

    Parameters
    ----------
    img3f : ndarray
        The image, as float32 (H, W, 3) in B, G, R order. It is analyzed at 64×64 pixels.

    Returns
    -------
    ndarray
        The map, as float32 (H, W) clipped to 0..1. A uniform image gives zeros.

    References
    ----------
    Hou and Zhang (2007). Saliency detection: A spectral residual approach. CVPR.

    Examples
    --------
    >>> import numpy as np
    >>> from colorsal.dropin import GetSR
    >>> bgr = np.random.default_rng(0).random((60, 80, 3), np.float32)
    >>> GetSR(bgr).shape
    (60, 80)
    """
    return baselines.compute_sr_map(_convert_bgr_to_rgb(img3f))


def SegmentImage(
    src3f: Array, idx1i: Array, sigma: float = 0.5, k: float = 200, min_size: int = 50
) -> int:
    """Segment an image into regions of similar color, and write their labels into an array.

    The defaults are the original's. RC itself passes a Lab image, ``k=50`` and ``min_size=200``.

    Parameters
    ----------
    src3f : ndarray
        A float32 (H, W, 3) image in any color space. Its channels are not converted.
    idx1i : ndarray
        An int32 (H, W) array, which receives each pixel's label.
    sigma, k, min_size : float, float, int
        See `colorsal.fast.segment`.

    Returns
    -------
    int
        The number of regions.

    References
    ----------
    Felzenszwalb and Huttenlocher (2004). Efficient graph-based image segmentation. International
    Journal of Computer Vision 59, 167-181. doi:10.1023/b:visi.0000022288.19776.77

    Examples
    --------
    >>> import numpy as np
    >>> from colorsal.dropin import SegmentImage
    >>> image = np.zeros((20, 40, 3), np.float32)
    >>> image[:, 20:] = 100
    >>> labels = np.empty((20, 40), np.int32)
    >>> SegmentImage(image, labels), int(labels[0, 0]), int(labels[0, -1])
    (2, 0, 1)
    """
    validation.validate_array_type(src3f)
    _validate_output_array("idx1i", idx1i, validation.validate_shape(src3f.shape), np.int32)
    channels = np.require(src3f, np.float32, ["C", "A"])
    if not np.abs(channels).max() < 1e15:
        raise ValueError("src3f must be finite, with absolute values below 1e15")
    segmentation = _settings.build_segmentation_settings(
        _settings.EQUAL_WEIGHTS, k, min_size, sigma
    )
    idx1i[:], region_count = CpuBackend().segment_pixels(channels, segmentation, in_lab=False)
    return region_count


def SmoothByHist(img3f: Array, sal1f: Map, delta: float) -> None:
    """Smooth a map in place, so that similar colors get similar values.

    The map is averaged over the pixels of each color, and then over the most similar colors.

    Parameters
    ----------
    img3f : ndarray
        The image, as float32 (H, W, 3) in B, G, R order.
    sal1f : ndarray
        The float (H, W) map, which is overwritten.
    delta : float
        The fraction of the image's colors, from 0 to 1, over which each color is averaged.

    Returns
    -------
    None
        The result is in `sal1f`.

    References
    ----------
    Cheng, Mitra, Huang, Torr and Hu (2015). Global contrast based salient region detection. IEEE
    Transactions on Pattern Analysis and Machine Intelligence 37, 569-582.
    doi:10.1109/tpami.2014.2345401

    Examples
    --------
    >>> import numpy as np
    >>> from colorsal.dropin import SmoothByHist
    >>> bgr = np.zeros((2, 4, 3), np.float32)
    >>> bgr[:, 2:] = 1
    >>> saliency = np.array([[0, 0.2, 0.6, 1]] * 2, np.float32)
    >>> SmoothByHist(bgr, saliency, 0.1)
    >>> saliency[0].tolist()
    [0.0, 0.0, 1.0, 1.0]
    """
    rgb = _convert_bgr_to_rgb(img3f)
    _validate_output_array("sal1f", sal1f, rgb.shape[:2], np.floating)
    palette = CpuBackend().build_palette(rgb, _UNWEIGHTED_LAB_SCALES)
    colors = palette.color_of_bin[palette.bins]
    means = _core.normalize_range(np.bincount(colors.ravel(), sal1f.ravel()) / palette.areas)
    fraction = parameters.validate_number("delta", delta, 0, 1)
    sal1f[:] = CpuBackend().smooth_scores(palette, means, fraction, by_area=True)[colors]


def SmoothByRegion(sal1f: Map, idx1i: Array, regNum: int, bNormalize: bool = True) -> None:
    """Replace the values of a map, in place, with their mean in each region.

    Parameters
    ----------
    sal1f : ndarray
        The float (H, W) map, which is overwritten.
    idx1i : ndarray
        Each pixel's region, as integers of shape (H, W).
    regNum : int
        The number of regions. Every label must be below it.
    bNormalize : bool
        Whether the means are normalized to 0..1.

    Returns
    -------
    None
        The result is in `sal1f`.

    Examples
    --------
    >>> import numpy as np
    >>> from colorsal.dropin import SmoothByRegion
    >>> saliency = np.array([[0, 0.5, 0.5, 1]], np.float32)
    >>> SmoothByRegion(saliency, np.array([[0, 0, 1, 1]]), 2, bNormalize=False)
    >>> saliency.tolist()
    [[0.25, 0.25, 0.75, 0.75]]
    """
    _validate_output_array("sal1f", sal1f, np.shape(idx1i), np.floating)
    labels = _validate_labels(idx1i, regNum, sal1f.shape).image
    means = np.bincount(labels.ravel(), sal1f.ravel()) / np.bincount(labels.ravel())
    sal1f[:] = (_core.normalize_range(means) if bNormalize else means)[labels]


def CutObjs(
    img3f: Array,
    sal1f: Map,
    t1: float = 0.2,
    t2: float = 0.9,
    borderMask: Array | None = None,
    wkSize: int = 20,
) -> Array:
    """Convert a map to the mask of one object.

    The map is refined as in `colorsal.cut`. The original uses GrabCut, so its masks differ.

    Parameters
    ----------
    img3f : ndarray
        The image, as float32 (H, W, 3) in B, G, R order.
    sal1f : ndarray
        Its map, as float (H, W) in 0..1.
    t1, t2 : float
        Values up to `t1` count as 0, and values above `t2` count as 1.
    borderMask : ndarray, optional
        An (H, W) array that is nonzero where the object is excluded. The default is a border
        whose width is 2% of each side.
    wkSize : int
        The margin, in pixels, that the object may occupy around the bounding box of the values
        above `t1`.

    Returns
    -------
    ndarray
        The mask, as uint8 (H, W) with the values 0 and 255. It has shape (0, 0) if there is no
        object.

    Examples
    --------
    >>> import numpy as np
    >>> from colorsal.dropin import CutObjs, GetRC
    >>> bgr = np.full((90, 120, 3), 0.8, np.float32)
    >>> bgr[30:60, 40:80] = (0, 0, 1)
    >>> mask = CutObjs(bgr, GetRC(bgr))
    >>> int(mask[45, 60]), int(mask[10, 10])
    (255, 0)
    """
    rgb = _convert_bgr_to_rgb(img3f)
    saliency = validation.validate_map(sal1f, rgb.shape)
    is_allowed = _compute_interior_mask(borderMask, saliency.shape)
    is_candidate = is_allowed & (saliency > parameters.validate_number("t1", t1, 0, 1))
    is_foreground = saliency > parameters.validate_number("t2", t2, 0, 1)
    margin = parameters.validate_integer("wkSize", wkSize, 0)
    for axis in (0, 1):
        indices = np.flatnonzero(is_candidate.any(1 - axis))
        if not indices.size:
            return np.empty((0, 0), np.uint8)
        axis_view = is_allowed.swapaxes(0, axis)
        axis_view[: max(indices[0] - margin, 0)] = axis_view[indices[-1] + margin + 1 :] = False
    decoded = reading.read_image(rgb)
    foreground = masking.render_mask(
        decoded,
        masking.refine_foreground(decoded, np.maximum(saliency, is_foreground) * is_candidate),
    )
    foreground &= is_allowed
    mask = connected_components.remove_small_components(foreground, 1) * np.uint8(255)
    return mask if foreground.any() else np.empty((0, 0), np.uint8)


class StaticSaliency:
    """A replacement for ``cv2.saliency.StaticSaliencyFineGrained_create()`` and similar classes.

    Parameters
    ----------
    method : str
        A name from `colorsal.methods.METHODS`.
    **settings
        The other arguments of `colorsal.saliency`, such as ``max_side``.

    Examples
    --------
    >>> import numpy as np
    >>> from colorsal.dropin import StaticSaliency
    >>> ok, saliency = StaticSaliency().computeSaliency(np.zeros((30, 40, 3), np.uint8))
    >>> ok, saliency.shape
    (True, (30, 40))
    """

    def __init__(self, method: str = "rncw", **settings: Any) -> None:
        self._analyzer = Analyzer(method, **settings)

    def computeSaliency(self, image: Array) -> tuple[bool, Map]:
        """Compute the map of an image.

        Parameters
        ----------
        image : ndarray
            A BGR or gray image, as ``cv2.imread`` returns it.

        Returns
        -------
        ok : bool
            Always True, because bad input raises an exception.
        saliency : ndarray
            The map, as float32 (H, W) in 0..1.

        Examples
        --------
        >>> import numpy as np
        >>> from colorsal.dropin import StaticSaliency
        >>> StaticSaliency("hc").computeSaliency(np.zeros((30, 40), np.uint8))[1].shape
        (30, 40)
        """
        return True, self._analyzer.compute_map(_convert_bgr_to_rgb(image))

    def computeBinaryMap(self, saliencyMap: Array) -> tuple[bool, Array]:
        """Binarize a map.

        As in OpenCV, the map's values are quantized to five k-means clusters, and then split at
        Otsu's threshold. The centers are initialized evenly, so the result is deterministic.

        Parameters
        ----------
        saliencyMap : ndarray
            A float (H, W) map in 0..1.

        Returns
        -------
        ok : bool
            Always True, because bad input raises an exception.
        mask : ndarray
            uint8 (H, W), with the values 0 and 255.

        Examples
        --------
        >>> import numpy as np
        >>> from colorsal.dropin import StaticSaliency
        >>> StaticSaliency().computeBinaryMap(np.array([[0.1, 0.2, 0.8]], np.float32))
        (True, array([[  0,   0, 255]], dtype=uint8))
        """
        saliency = validation.validate_map(saliencyMap, np.shape(saliencyMap)[:2])
        return True, thresholds.threshold_clustered_otsu(
            validation.convert_to_uint8(saliency)
        ) * np.uint8(255)


def _convert_bgr_to_rgb(bgr: Array) -> Array:
    validated = validation.validate_rgb(bgr)
    return np.stack([validated[..., channel] for channel in (2, 1, 0)], -1)


def _compute_interior_mask(border: Array | None, shape: tuple[int, ...]) -> Array:
    if border is None or not np.size(border):
        (left, top), is_allowed = _constants.compute_border_widths(*shape), np.zeros(shape, bool)
        is_allowed[top : shape[0] - top, left : shape[1] - left] = True
        return is_allowed
    if np.shape(border) != shape:
        raise ValueError(f"borderMask must have the image's shape {shape}, got {np.shape(border)}")
    return np.asarray(np.equal(border, 0))


def _validate_labels(idx1i: Array, regNum: int, shape: tuple[int, ...]) -> Labels:
    """Validate and renumber the labels consecutively. Unused ones cause a division by zero."""
    labels, region_count = np.asarray(idx1i), parameters.validate_integer("regNum", regNum, 1)
    if labels.shape != shape[:2] or labels.dtype.kind not in "iu":
        raise ValueError(
            f"idx1i must be integers of shape {shape[:2]}, got {labels.dtype} {labels.shape}"
        )
    if labels.min() < 0 or labels.max() >= region_count:
        raise ValueError(
            f"idx1i must be in 0..{region_count - 1}, got {labels.min()}..{labels.max()}"
        )
    unique_labels = np.unique(labels)
    return Labels(np.searchsorted(unique_labels, labels).astype(np.int32), len(unique_labels))


def _validate_output_array(
    name: str, array: Array, shape: tuple[int, ...], dtype: type[np.generic]
) -> None:
    if not (isinstance(array, np.ndarray) and np.issubdtype(array.dtype, dtype)):
        raise TypeError(
            f"{name} is modified in place, and must be a NumPy array of {dtype.__name__}"
        )
    if array.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, got {array.shape}")
