"""Two classic models of where people look: Itti's model and graph-based visual saliency (GBVS).

Both measure contrast in three channels (color, intensity and orientation), and add the channels up
to a master map. They follow Harel's GBVS toolbox. Images are RGB or gray arrays of uint8, uint16,
or float in 0..1. A gray image has no color channel, even if it is stored as RGB.
"""

from colorsal._util.parameters import Weights
from colorsal._util.types import Array, Map
from colorsal.features import _gbvs, _itti
from colorsal.features._master_map import FeatureMaps, combine_channels

__all__ = ["FeatureMaps", "gbvs", "itti"]


def itti(image: Array, *, weights: Weights = (1, 1, 1)) -> FeatureMaps:
    """Predict fixations with Itti's model, from center-surround contrast.

    Parameters
    ----------
    image : ndarray
        An RGB (H, W, 3) or gray (H, W) image.
    weights : three floats
        The factors of the color, intensity and orientation channels in the master map.

    Returns
    -------
    FeatureMaps
        The master map and the three channels, at an eighth of the image's width and height.

    References
    ----------
    Itti, Koch and Niebur (1998). A model of saliency-based visual attention for rapid scene
    analysis. IEEE Transactions on Pattern Analysis and Machine Intelligence 20, 1254-1259.

    Examples
    --------
    >>> import numpy as np
    >>> from colorsal.features import itti
    >>> image = np.full((240, 320, 3), 128, np.uint8)
    >>> image[80:104, 200:224] = (128, 0, 0)
    >>> maps = itti(image)
    >>> maps.master.shape, divmod(int(maps.color.argmax()), 40)
    ((30, 40), (11, 26))
    """
    return combine_channels(_itti.compute_channels(image), weights, sigma_fraction=0.03)


def gbvs(image: Array, *, weights: Weights = (1, 1, 1)) -> FeatureMaps:
    """Predict fixations with graph-based visual saliency (GBVS).

    A random walk over the image prefers to step to cells that differ from the current one. A cell
    is salient if the walk spends much time there.

    Parameters
    ----------
    image : ndarray
        An RGB (H, W, 3) or gray (H, W) image.
    weights : three floats
        The factors of the color, intensity and orientation channels in the master map.

    Returns
    -------
    FeatureMaps
        The master map and the three channels, each 32 cells along its longer side.

    References
    ----------
    Harel, Koch and Perona (2006). Graph-based visual saliency. Advances in Neural Information
    Processing Systems.

    Examples
    --------
    >>> import numpy as np
    >>> from colorsal.features import gbvs
    >>> image = np.full((240, 320, 3), 128, np.uint8)
    >>> image[80:100, 200:220] = (128, 0, 0)
    >>> gbvs(image).master.shape
    (24, 32)
    """
    return combine_channels(_gbvs.compute_channels(image), weights, sigma_fraction=0.02)


def itti_map(image: Array, *, weights: Weights = (1, 1, 1)) -> Map:
    """Compute the master map of `itti` at the size of the image.

    Parameters
    ----------
    image, weights : ndarray, three floats
        See `itti`.

    Returns
    -------
    ndarray
        The map, as float32 (H, W) in 0..1.

    References
    ----------
    Itti, Koch and Niebur (1998). A model of saliency-based visual attention for rapid scene
    analysis. IEEE Transactions on Pattern Analysis and Machine Intelligence 20, 1254-1259.

    Examples
    --------
    >>> import numpy as np
    >>> from colorsal.features import itti_map
    >>> itti_map(np.zeros((240, 320, 3), np.uint8)).shape
    (240, 320)
    """
    return itti(image, weights=weights).full_size(image.shape)


def gbvs_map(image: Array, *, weights: Weights = (1, 1, 1)) -> Map:
    """Compute the master map of `gbvs` at the size of the image.

    Parameters
    ----------
    image, weights : ndarray, three floats
        See `gbvs`.

    Returns
    -------
    ndarray
        The map, as float32 (H, W) in 0..1.

    References
    ----------
    Harel, Koch and Perona (2006). Graph-based visual saliency. Advances in Neural Information
    Processing Systems.

    Examples
    --------
    >>> import numpy as np
    >>> from colorsal.features import gbvs_map
    >>> gbvs_map(np.zeros((240, 320, 3), np.uint8)).shape
    (240, 320)
    """
    return gbvs(image, weights=weights).full_size(image.shape)
