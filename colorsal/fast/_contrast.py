"""The public functions, for one image or a stack of images."""

import numpy as np
from numpy.typing import NDArray

from colorsal._util.types import Array, Map
from colorsal.fast import _runner
from colorsal.fast._settings import EQUAL_WEIGHTS, RNCW_WEIGHTS, Weights


def rncw(
    image: Array,
    *,
    weights: Weights = RNCW_WEIGHTS,
    k: float = 50,
    min_size: int = 200,
    sigma: float = 0.5,
    sigma_dist: float = 0.4,
    backend: str = "auto",
) -> Map:
    """Find the salient object by region contrast with weighted color channels (RNCw).

    The image is split into regions of similar color, and a region scores high if its colors differ
    from those of the regions around it. This is `rc`, except that every color distance gives the
    three channels of the CIELab color space different weights.

    Parameters
    ----------
    image : array
        An RGB (H, W, 3) or gray (H, W) image, or a stack of shape (N, H, W, 3) or (N, H, W, 1). It
        is uint8, uint16, or float in 0..1, and is analyzed at its own size.
    weights : three floats, ColorPrior or path
        The weights of the squared differences in L, a and b. A `colorsal.priors.ColorPrior`, or the
        path of its file, supplies the weights that its color study found.
    k, min_size, sigma : float, int, float
        The settings of the segmentation. See `segment`.
    sigma_dist : float
        The spatial range of contrast. A region at distance d, measured in image sides, has the
        weight exp(-d² / sigma_dist).
    backend : {"auto", "cpu", "numba", "cuda"}
        Where to compute. "auto" uses the GPU only for an array that is already on it.
        "numba" runs the contrast formula from Python source that you can edit.

    Returns
    -------
    array
        The map, as float32 (H, W) in 0..1, or (N, H, W) for a stack.

    References
    ----------
    Wang, Li, Wu and Ding (2022). Bio-driven visual saliency detection with color factor. Frontiers
    in Bioengineering and Biotechnology 10, 946084. doi:10.3389/fbioe.2022.946084

    Examples
    --------
    >>> import numpy as np
    >>> from colorsal.fast import rncw
    >>> image = np.zeros((90, 120, 3), np.uint8)
    >>> image[:20] = 40
    >>> image[30:60, 40:80] = (255, 0, 0)
    >>> saliency = rncw(image)
    >>> float(saliency[45, 60]), float(saliency[80, 10])
    (1.0, 0.0)
    """
    return _runner.create_rc_runner(weights, k, min_size, sigma, sigma_dist, backend)(image)


def rc(
    image: Array,
    *,
    weights: Weights = EQUAL_WEIGHTS,
    k: float = 50,
    min_size: int = 200,
    sigma: float = 0.5,
    sigma_dist: float = 0.4,
    backend: str = "auto",
) -> Map:
    """Find the salient object by region contrast (RC), as the original program does.

    The image is split into regions of similar color. A region scores high if its colors differ from
    those of the regions around it, and if it lies near the center.

    Parameters
    ----------
    image : array
        An image or a stack of images. See `rncw`.
    weights : three floats, ColorPrior or path
        The weights of the squared differences in L, a and b. The original's are all 1.
    k, min_size, sigma : float, int, float
        The settings of the segmentation. See `segment`.
    sigma_dist, backend : float, str
        See `rncw`.

    Returns
    -------
    array
        The map, as float32 (H, W) in 0..1, or (N, H, W) for a stack.

    References
    ----------
    Cheng, Mitra, Huang, Torr and Hu (2015). Global contrast based salient region detection. IEEE
    Transactions on Pattern Analysis and Machine Intelligence 37, 569-582.
    doi:10.1109/tpami.2014.2345401

    Examples
    --------
    >>> import numpy as np
    >>> from colorsal.fast import rc
    >>> image = np.zeros((90, 120, 3), np.uint8)
    >>> image[:20] = 40
    >>> image[30:60, 40:80] = (255, 0, 0)
    >>> float(rc(image)[45, 60])
    1.0
    """
    return _runner.create_rc_runner(weights, k, min_size, sigma, sigma_dist, backend)(image)


def hc(image: Array, *, weights: Weights = EQUAL_WEIGHTS, backend: str = "auto") -> Map:
    """Score each color by its distance from all other pixels (histogram contrast, HC).

    The position of a pixel is ignored, so a rare color scores high wherever it occurs.

    Parameters
    ----------
    image : array
        An image or a stack of images. See `rncw`.
    weights : three floats, ColorPrior or path
        The weights of the squared differences in L, a and b.
    backend : {"auto", "cpu", "numba", "cuda"}
        See `rncw`.

    Returns
    -------
    array
        The map, as float32 (H, W) in 0..1, or (N, H, W) for a stack.

    References
    ----------
    Cheng, Mitra, Huang, Torr and Hu (2015). Global contrast based salient region detection. IEEE
    Transactions on Pattern Analysis and Machine Intelligence 37, 569-582.
    doi:10.1109/tpami.2014.2345401

    Examples
    --------
    >>> import numpy as np
    >>> from colorsal.fast import hc
    >>> image = np.zeros((90, 120, 3), np.uint8)
    >>> image[30:60, 40:80] = (255, 0, 0)
    >>> saliency = hc(image)
    >>> float(saliency[45, 60]), float(saliency[80, 10])
    (1.0, 0.0)
    """
    return _runner.create_hc_runner(weights, backend)(image)


def segment(
    image: Array,
    *,
    weights: Weights = EQUAL_WEIGHTS,
    k: float = 50,
    min_size: int = 200,
    sigma: float = 0.5,
    backend: str = "auto",
) -> NDArray[np.int32]:
    """Split an image into connected regions of similar color.

    This is graph-based segmentation in the CIELab color space, in which every pixel is linked to
    its eight neighbors.

    Parameters
    ----------
    image : array
        An image or a stack of images. See `rncw`.
    weights : three floats, ColorPrior or path
        The weights of the squared differences in L, a and b.
    k : float
        A larger value gives larger regions.
    min_size : int
        A region with fewer pixels than this joins a neighbor.
    sigma : float
        The standard deviation of the Gaussian blur that comes first, from 0 to 50 pixels.
    backend : {"auto", "cpu", "numba", "cuda"}
        See `rncw`. All backends give the same labels.

    Returns
    -------
    array
        The region of each pixel, as int32 (H, W), or (N, H, W) for a stack. The regions of each
        image are numbered from 0 in the order in which they first appear.

    References
    ----------
    Felzenszwalb and Huttenlocher (2004). Efficient graph-based image segmentation. International
    Journal of Computer Vision 59, 167-181. doi:10.1023/b:visi.0000022288.19776.77

    Examples
    --------
    >>> import numpy as np
    >>> from colorsal.fast import segment
    >>> segment(np.array([[0, 0, 255, 255]], np.uint8), min_size=1, sigma=0)
    array([[0, 0, 1, 1]], dtype=int32)
    """
    return _runner.create_segment_runner(weights, k, min_size, sigma, backend)(image)
