"""Training samples of the subject networks, and their augmentation."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch.nn import functional

from colorsal._image import resizing
from colorsal.datasets import FixationItem, Item, ObjectItem

SIDE_LENGTH = 288  # samples are resized to a square of this size
GAZE_SIDE_LENGTH = 48

# The probability of each synthetic composition. The remaining views show a single image.
_COMPOSITION_PROBABILITIES = {"backdrop": 0.06, "paste": 0.06, "mosaic": 0.06, "shapes": 0.025}
_OVERSAMPLING = 1.2
_LUMA_WEIGHTS = torch.tensor([0.299, 0.587, 0.114])[:, None, None]


class Sample(NamedTuple):
    image: torch.Tensor  # uint8 (H, W, 3)
    mask: torch.Tensor | None  # uint8 (H, W)
    gaze: torch.Tensor | None  # a density (GAZE_SIDE_LENGTH, GAZE_SIDE_LENGTH)
    teacher_features: torch.Tensor | None = None  # (C, h, w)


class View(NamedTuple):
    """An augmented sample."""

    image: torch.Tensor  # (3, H, W) in 0..255
    mask: torch.Tensor | None  # (1, H, W) in 0..1
    gaze: torch.Tensor | None = None  # (1, H / 8, W / 8)
    teacher_features: torch.Tensor | None = None  # (C, H / 16, W / 16)


def load_sample(item: Item, side_length: int = SIDE_LENGTH) -> Sample:
    mask = gaze = None
    size = side_length, side_length
    if isinstance(item, ObjectItem):
        mask = torch.tensor(resizing.resize_bilinear(item.mask() * np.uint8(255), *size))
    if isinstance(item, FixationItem):
        density = torch.tensor(item.density(), dtype=torch.float32)
        gaze = functional.adaptive_avg_pool2d(density[None], GAZE_SIDE_LENGTH)[0]
    return Sample(torch.tensor(resizing.resize_bilinear(item.image(), *size)), mask, gaze)


def resize_sample(sample: Sample, side_length: int) -> View:
    return _warp_sample(sample, side_length, np.eye(2, 3), oversampling=1)


def augment_sample(
    sample: Sample, paste_sources: Sequence[Sample], side_length: int, rng: np.random.Generator
) -> View:
    """Return a random view. `paste_sources` are samples with masks, for compositions."""
    probabilities = _COMPOSITION_PROBABILITIES.values()
    composition = rng.choice(
        [*_COMPOSITION_PROBABILITIES, "single"], p=[*probabilities, 1 - sum(probabilities)]
    )
    if sample.mask is None or not paste_sources or composition == "single":
        view = _warp_sample(sample, side_length, _sample_affine(rng, rng.uniform(0.68, 1.12)))
    elif composition == "shapes":
        view = _draw_shapes(side_length, rng)
    elif composition == "backdrop":
        backdrop = View(_draw_backdrop(side_length, rng), torch.zeros(1, side_length, side_length))
        view = _paste_object(sample, backdrop, rng.uniform(0.8, 2.2), rng)
    else:
        source = paste_sources[int(rng.integers(len(paste_sources)))]
        view = _warp_sample(sample, side_length, _sample_affine(rng, rng.uniform(0.75, 1.1)))
        if composition == "paste":
            view = _paste_object(source, view, rng.uniform(1.3, 2.6), rng)
        else:
            second_view = _warp_sample(source, side_length, _sample_affine(rng, 1))
            view = _concatenate_views(view, second_view, int(rng.integers(1, 3)))
    return view._replace(image=_jitter_colors(view.image, rng))


def _sample_affine(rng: np.random.Generator, scale: float) -> np.ndarray:
    """Return a random 2×3 matrix from view to image coordinates, with a scale near `scale`."""
    scales = scale * np.exp(rng.normal(0, 0.09, 2))
    angle = rng.normal(0, 0.14) * (rng.random() < 0.4)
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    translation = rng.uniform(-1, 1, 2) * (np.abs(1 - scales) + 0.04)
    return np.column_stack([rotation * scales * (rng.choice([-1, 1]), 1), translation])


def _warp_sample(
    sample: Sample,
    side_length: int,
    affine: np.ndarray,
    padding_mode: str = "reflection",
    oversampling: float = _OVERSAMPLING,
) -> View:
    def warp_planes(planes: torch.Tensor, stride: int = 1) -> torch.Tensor:
        length = side_length // stride
        axis = (2 * torch.arange(length) + 1) / length - 1
        grid = axis[:, None] * x_axis + (axis[:, None, None] * y_axis + translation)
        return functional.grid_sample(planes.float(), grid[None], "bilinear", padding_mode, False)[
            0
        ]

    x_axis, y_axis, translation = torch.tensor(affine, dtype=torch.float32).T
    planes, mask, gaze, teacher_features = sample
    if mask is not None:
        planes = torch.cat([planes, mask[..., None]], 2)
    planes = planes[None].permute(0, 3, 1, 2)
    source_length = round(oversampling * side_length / np.abs(np.linalg.det(affine[:, :2])) ** 0.5)
    if source_length < SIDE_LENGTH:  # downsample first, to prevent aliasing
        size = source_length, source_length
        planes = functional.interpolate(planes, size, mode="bilinear", antialias=True)
    planes = warp_planes(planes)
    return View(
        planes[:3],
        None if mask is None else planes[3:] / 255,
        None if gaze is None else warp_planes(gaze[None, None], 8),
        None if teacher_features is None else warp_planes(teacher_features[None], 16),
    )


def _paste_object(sample: Sample, target: View, scale: float, rng: np.random.Generator) -> View:
    affine = _sample_affine(rng, scale)
    image, mask, *_ = _warp_sample(sample, target.image.shape[1], affine, "zeros")
    assert mask is not None
    assert target.mask is not None
    return View(torch.lerp(target.image, image, mask), torch.maximum(target.mask, mask))


def _concatenate_views(first: View, second: View, axis: int) -> View:
    """Concatenate along `axis`, and downsample that axis by 2."""
    window = (2, 1) if axis == 1 else (1, 2)
    image, mask = (
        functional.avg_pool2d(torch.cat(pair, axis), window)
        for pair in zip(first[:2], second[:2], strict=True)
    )
    return View(image, mask)


def _draw_backdrop(side_length: int, rng: np.random.Generator) -> torch.Tensor:
    """Return white, gray or a random color, with an optional linear gradient."""
    colors = (255, rng.uniform(200, 255), rng.uniform(0, 255), rng.uniform(0, 255, (3, 1, 1)))
    gradients = rng.normal(0, 18, 2) * (rng.random() < 0.4)
    ramp = np.add.outer(*(gradient * np.linspace(-1, 1, side_length) for gradient in gradients))
    color = colors[rng.integers(len(colors))]
    values = np.broadcast_to(color + ramp, (3, side_length, side_length))
    return torch.tensor(values.clip(0, 255), dtype=torch.float32)


def _draw_shapes(side_length: int, rng: np.random.Generator) -> View:
    """Draw 0 to 4 uniform shapes, some with holes. Photo datasets lack such images."""
    image, union = _draw_backdrop(side_length, rng), torch.zeros(1, side_length, side_length)
    for _ in range(rng.choice(5, p=[0.15, 0.4, 0.2, 0.15, 0.1])):
        canvas = Image.new("L", (2 * side_length, 2 * side_length))
        draw, center = ImageDraw.Draw(canvas), rng.uniform(0.4, 1.6, 2) * side_length
        radii = side_length * rng.uniform(0.08, 0.65) * np.exp(rng.normal(0, 0.2, 2))
        for fill, scale in [(255, 1), (0, rng.uniform(0.4, 0.8))][: 1 + (rng.random() < 0.35)]:
            draw_shape = (draw.ellipse, draw.rectangle)[int(center[0]) % 2]
            draw_shape([*(center - scale * radii), *(center + scale * radii)], fill)
        mask = torch.from_numpy(np.array(canvas.reduce(2)))[None] / 255
        color = (image.mean((1, 2)) + torch.from_numpy(rng.uniform(35, 220, 3)).float()) % 255
        image, union = torch.lerp(image, color[:, None, None], mask), torch.maximum(union, mask)
    noise_std = rng.uniform(0, 10) * (rng.random() < 0.5)
    return View(image + noise_std * torch.from_numpy(rng.standard_normal(image.shape, "f4")), union)


def _jitter_colors(image: torch.Tensor, rng: np.random.Generator) -> torch.Tensor:
    if rng.random() < 0.2:
        return image.clamp(0, 255)
    saturation = np.exp(rng.normal(0, 0.25)) * (rng.random() > 0.06)
    contrast = np.exp(rng.normal(0, 0.16))
    gains = np.exp(rng.normal(0, 0.13) + rng.normal(0, 0.035, (3, 1, 1)) * (saturation > 0))
    gray = (image * _LUMA_WEIGHTS).sum(0)
    image = torch.lerp(gray.mean(), torch.lerp(gray, image, saturation), contrast)
    return (image * torch.from_numpy(gains).float()).clamp_(0, 255)
