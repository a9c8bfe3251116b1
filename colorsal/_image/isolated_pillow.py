"""A second instance of Pillow's Python modules, which decodes with colorsal's settings.

Pillow is configured through module globals, such as `MAX_IMAGE_PIXELS` and `LOAD_TRUNCATED_IMAGES`,
and has no per-call equivalents. Importing the package again under another name gives colorsal its
own globals, so neither the host application nor colorsal sees the settings of the other.
"""

import importlib
import importlib.util
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, BinaryIO

import PIL
from PIL import ExifTags

from colorsal._image import validation

_PACKAGE_NAME = f"{__package__}._pillow"


def _import_package() -> None:
    spec = importlib.util.spec_from_file_location(_PACKAGE_NAME, PIL.__file__)
    if spec is None or spec.loader is None:
        raise ImportError(f"cannot import Pillow from {PIL.__file__}")
    sys.modules[_PACKAGE_NAME] = package = importlib.util.module_from_spec(spec)
    sys.modules[f"{_PACKAGE_NAME}.ExifTags"] = ExifTags  # stateless, and slow to import
    spec.loader.exec_module(package)


_import_package()
_image_module: Any = importlib.import_module(f"{_PACKAGE_NAME}.Image")
# Pillow passes half of its limit to the AVIF decoder. The exact limit is checked after opening.
_image_module.MAX_IMAGE_PIXELS = 2 * validation.MAX_PIXELS
warnings.filterwarnings("error", category=_image_module.DecompressionBombWarning)
# The decoders' other warnings concern corrupt metadata, which does not affect the pixels.
warnings.filterwarnings("ignore", category=UserWarning, module=re.escape(_PACKAGE_NAME))


def open_image(plugin_name: str, file: BinaryIO) -> Any:
    """Parse the header with a plugin such as "Jpeg", and return this instance's `ImageFile`.

    Raises `SyntaxError` if the plugin cannot parse the header.
    """
    file.seek(0)
    with translate_limit_errors():
        image = _import_image_class(plugin_name)(file)
    validation.validate_pixel_count(*image.size)
    return image


@cache
def _import_image_class(plugin_name: str) -> Any:
    plugin = importlib.import_module(f"{_PACKAGE_NAME}.{plugin_name}ImagePlugin")
    return getattr(plugin, f"{plugin_name}ImageFile")


@contextmanager
def translate_limit_errors() -> Iterator[None]:
    """Raise `PixelLimitError` in place of Pillow's decompression bomb exceptions."""
    try:
        yield
    except (_image_module.DecompressionBombError, _image_module.DecompressionBombWarning):
        raise validation.PixelLimitError(
            f"the pixel count exceeds the limit of {validation.MAX_PIXELS:,}"
        ) from None
