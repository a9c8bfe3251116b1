"""Render fixation densities and scanpaths for `colorsal gaze`."""

import math

import numpy as np
from matplotlib import colormaps
from PIL import Image, ImageDraw, ImageFont

from colorsal._image import drawing
from colorsal._util.types import Array
from colorsal.datasets import FixationItem, Fixations
from colorsal.datasets._fixations import get_observer_name, select_rows
from colorsal.metrics._inputs import ValidatedMap

_MAX_PANELS = 100
_PANEL_SIDE = 480
_SUPERSAMPLING = 2  # ImageDraw has no antialiasing
_REFERENCE_DURATION_MS, _REFERENCE_RADIUS = 250, 11


def render_density(item: FixationItem, points: Array) -> Array:
    """Return the image with the density as a heat map and a marker at each of `points`."""
    image = item.image()
    density = np.zeros(image.shape[:2])
    if len(points):
        density = ValidatedMap(item.density(), "density").normalize_range()
    overlay = Image.fromarray(drawing.render_heatmap_overlay(image, density.astype(np.float32)))
    radius, canvas = max(round(max(overlay.size) / 300), 2), ImageDraw.Draw(overlay)
    for point in points.tolist():
        canvas.circle(point, radius, "white", "black", max(radius // 3, 1))
    return np.asarray(overlay)


def render_scanpaths(item: FixationItem) -> Array:
    """Return a contact sheet with one panel per trial, sorted by observer."""
    fixations, image = item.fixations(), Image.fromarray(item.image())
    assert fixations.observers is not None
    assert fixations.trials is not None
    scale = _PANEL_SIDE / max(image.size)
    size = [_SUPERSAMPLING * max(round(side * scale), 1) for side in image.size]
    background = image.resize((size[0], size[1])).point(lambda value: 64 + value * 3 // 4)
    trials = sorted(set(zip(fixations.observers.tolist(), fixations.trials.tolist(), strict=True)))
    panels = []
    for observer, trial in trials[:_MAX_PANELS]:
        rows = (fixations.observers == observer) & (fixations.trials == trial)
        points = (fixations.points[rows] + 0.5) * scale * _SUPERSAMPLING
        panel = _draw_scanpath(background.copy(), select_rows(fixations, rows, points))
        panels.append((f"observer {get_observer_name(fixations, observer)}", panel))
    if not trials or len(trials) > _MAX_PANELS:
        caption = f"{len(trials) - _MAX_PANELS} more trials not shown" if trials else "no fixations"
        panels.append((caption, np.asarray(background.reduce(_SUPERSAMPLING))))
    return drawing.render_contact_sheet(panels, math.ceil(math.sqrt(len(panels))))


def _draw_scanpath(panel: Image.Image, fixations: Fixations) -> Array:
    """Draw numbered circles with areas proportional to duration, colored by temporal order."""
    assert fixations.indices is not None
    points, indices = fixations.points.tolist(), fixations.indices.tolist()
    durations = (
        np.full(len(points), math.nan) if fixations.durations is None else fixations.durations
    )
    areas = np.nan_to_num(durations / _REFERENCE_DURATION_MS, nan=1).clip(0.4, 12)
    radii = _REFERENCE_RADIUS * _SUPERSAMPLING * np.sqrt(areas)
    colors = colormaps["viridis"](np.linspace(0, 1, len(points)), bytes=True)[:, :3].tolist()
    canvas = ImageDraw.Draw(panel, "RGBA")
    for color, width in (("white", 4), ("black", 2)):
        for row in range(1, len(points)):
            if indices[row] == indices[row - 1] + 1:  # no saccade across an excluded fixation
                canvas.line([*points[row - 1], *points[row]], color, width * _SUPERSAMPLING)
    for point, radius, rgb in zip(points, radii, colors, strict=True):
        canvas.circle(point, radius, (*rgb, 200), "white", _SUPERSAMPLING)
    font = ImageFont.load_default(12 * _SUPERSAMPLING)
    for point, index in zip(points, indices, strict=True):
        canvas.text(
            point,
            str(index + 1),
            "white",
            font,
            "mm",
            stroke_width=_SUPERSAMPLING,
            stroke_fill="black",
        )
    return np.asarray(panel.reduce(_SUPERSAMPLING))
