"""Color priors: channel weights and color scores from a color study, stored as JSON."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from colorsal._image import lab, validation
from colorsal._util import files, formats, parameters
from colorsal._util.types import Array, Map

CODE_COUNT = 4096
NON_SALIENT_SCORE = 0.1

_FORMAT = "colorsal color prior"
_FORMAT_VERSION = 1


def color_codes(rgb: Array) -> Array:
    """Quantize colors to the 4,096 classes that the color study uses.

    The CIELab values 2.55 L, a + 127 and b + 127 are each reduced to 16 levels, called L', a' and
    b'. The code of a color is 256 L' + 16 a' + b'.

    Parameters
    ----------
    rgb : ndarray
        RGB colors, with the three channels last.

    Returns
    -------
    ndarray
        The codes, as uint16 from 0 to 4,095, in the shape of the input without its last axis.

    References
    ----------
    Wang, Li, Wu and Ding (2022). Bio-driven visual saliency detection with color factor. Frontiers
    in Bioengineering and Biotechnology 10, 946084. doi:10.3389/fbioe.2022.946084

    Examples
    --------
    >>> import numpy as np
    >>> from colorsal.priors import color_codes
    >>> color_codes(np.array([[[0, 0, 0], [255, 0, 0]]], np.uint8)).tolist()
    [[119, 2252]]
    """
    scale, offset = np.array([(2.55, 1, 1), (0, 127, 127)], np.float32)
    levels = (lab.convert_to_lab(rgb) * scale + offset).clip(0, 255).astype(np.uint16) >> 4
    return np.asarray(levels[..., 0] << 8 | levels[..., 1] << 4 | levels[..., 2])


@dataclass(frozen=True)
class ColorPrior:
    """How much each color channel matters, and which colors attract attention.

    Pass a prior, or the path of its file, as the ``weights`` of the methods "rncw", "rc" and "hc",
    or as the ``prior`` of the APNet methods.

    Parameters
    ----------
    weights : three floats
        The weights of the channels L, a and b.
    salient : mapping of int to float
        The score, from 0.1 to 1, of each color code that attracts attention. All other colors score
        0.1. See `color_codes`.
    source : mapping, optional
        Provenance metadata.

    References
    ----------
    Wang, Li, Wu and Ding (2022). Bio-driven visual saliency detection with color factor. Frontiers
    in Bioengineering and Biotechnology 10, 946084. doi:10.3389/fbioe.2022.946084

    Examples
    --------
    >>> from colorsal.priors import ColorPrior
    >>> prior = ColorPrior((0.32, 0.28, 0.40), {2252: 0.5})
    >>> float(prior.scores[2252])
    0.5
    """

    weights: tuple[float, ...]
    salient: Mapping[int, float]
    source: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        parameters.validate_weights(self.weights, "L, a and b")
        for code, score in self.salient.items():
            parameters.validate_integer("each color code", code, 0)
            parameters.validate_number("each color code", code, 0, CODE_COUNT - 1)
            parameters.validate_number("each score", score, NON_SALIENT_SCORE, 1)

    @property
    def scores(self) -> Array:
        """The score of each of the 4,096 color codes."""
        scores = np.full(CODE_COUNT, NON_SALIENT_SCORE, np.float32)
        scores[list(self.salient)] = list(self.salient.values())
        return scores

    def apply(self, saliency: Map, image: Array) -> Map:
        """Multiply a map by the score of each pixel's color, and restore the map's maximum.

        Parameters
        ----------
        saliency : ndarray
            A float (H, W) map.
        image : ndarray
            The RGB or gray image that the map belongs to.

        Returns
        -------
        ndarray
            The new map.

        Examples
        --------
        >>> import numpy as np
        >>> from colorsal.priors import ColorPrior
        >>> prior = ColorPrior((1, 1, 1), {2252: 0.4})
        >>> black_and_red = np.array([[[0, 0, 0], [255, 0, 0]]], np.uint8)
        >>> prior.apply(np.ones((1, 2), np.float32), black_and_red).tolist()
        [[0.25, 1.0]]
        """
        rgb = validation.validate_rgb(image)
        if saliency.shape != rgb.shape[:2]:
            raise ValueError(f"saliency must have shape {rgb.shape[:2]}, got {saliency.shape}")
        weighted: Map = saliency * self.scores[color_codes(rgb)]
        return weighted / weighted.max() * saliency.max() if weighted.any() else weighted

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the prior to a JSON file.

        Parameters
        ----------
        path : path
            The file to write.

        Examples
        --------
        >>> import tempfile
        >>> from pathlib import Path
        >>> from colorsal.priors import ColorPrior
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     ColorPrior((1, 2, 3), {}).save(Path(directory, "prior.json"))
        ...     ColorPrior.load(Path(directory, "prior.json")).weights
        (1, 2, 3)
        """
        content = {"format": _FORMAT, "format_version": _FORMAT_VERSION, **vars(self)}
        files.write_json(Path(path), content)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "ColorPrior":
        """Read a prior from a file that `save` or ``colorsal study color`` wrote.

        Parameters
        ----------
        path : path
            The JSON file.

        Returns
        -------
        ColorPrior
            The prior.

        Examples
        --------
        >>> from colorsal.data import DEFAULT_PRIOR
        >>> from colorsal.priors import ColorPrior
        >>> [round(weight, 2) for weight in ColorPrior.load(DEFAULT_PRIOR).weights]
        [0.32, 0.35, 0.33]
        """
        try:
            content = json.loads(Path(path).read_bytes())
            if not isinstance(content, dict) or content.get("format") != _FORMAT:
                raise ValueError(f"expected a JSON object whose 'format' is {_FORMAT!r}")
            formats.validate_format_version(path, content["format_version"], _FORMAT_VERSION)
            salient = {int(code): score for code, score in dict(content["salient"]).items()}
            return cls(tuple(content["weights"]), salient, content["source"])
        except formats.NewerFormatError:
            raise
        except (ValueError, TypeError, KeyError) as error:
            raise ValueError(f"{path}: not a color prior: {error}") from error
