"""Render heat map overlays and contact sheets."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from colorsal._image import colors, resizing, validation
from colorsal._util.types import Array, Map

_HEATMAP_OPACITY = 0.6
_PANEL_SPACING = 8
_CAPTION_HEIGHT = 24


def render_heatmap_overlay(rgb: Array, saliency: Map) -> Array:
    return np.asarray(draw_heatmap(Image.fromarray(validation.convert_to_uint8(rgb)), saliency))


def draw_heatmap(image: Image.Image, saliency: Map) -> Image.Image:
    """Blend a heat map into an RGB or RGBA image in place. The image becomes opaque."""
    from matplotlib import colormaps

    palette = colormaps["inferno"](np.arange(256), bytes=True)[:, :3].tobytes()
    for rows, strip in resizing.iter_strips(image):
        heatmap = Image.fromarray(validation.convert_to_uint8(saliency[rows]))
        heatmap.putpalette(palette)
        opaque = colors.composite_on_background("white", strip)
        image.paste(Image.blend(opaque, heatmap.convert("RGB"), _HEATMAP_OPACITY), (0, rows.start))
    return image


def render_contact_sheet(panels: Sequence[tuple[str, Array]], columns: int) -> Array:
    """Arrange (caption, image or map) pairs in a grid."""
    cell_width = max(panel.shape[1] for _, panel in panels) + _PANEL_SPACING
    cell_height = max(panel.shape[0] for _, panel in panels) + _PANEL_SPACING + _CAPTION_HEIGHT
    size = columns * cell_width + _PANEL_SPACING, -(-len(panels) // columns) * cell_height
    sheet = Image.new("RGB", size, "white")
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(14)
    for index, (caption, panel) in enumerate(panels):
        left, top = index % columns * cell_width + _PANEL_SPACING, index // columns * cell_height
        # Erase any overflow of the previous caption.
        draw.rectangle((left, top, sheet.width, top + _CAPTION_HEIGHT), "white")
        draw.text((left, top + 5), caption, "black", font)
        sheet.paste(
            Image.fromarray(validation.convert_to_uint8(panel)), (left, top + _CAPTION_HEIGHT)
        )
    return np.asarray(sheet)
