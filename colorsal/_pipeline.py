"""The one path for an image: decode, downsample, infer, edit. Functions and batch runs share it."""

import warnings
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from colorsal import _cascade, methods
from colorsal._editing import (
    boxes,
    compositing,
    crop_cues,
    cropping,
    foreground,
    framing,
    masking,
    matting,
    panoramas,
    thumbnails,
)
from colorsal._editing.boxes import Aspect, Box, Boxes
from colorsal._editing.crop_cues import CropCues
from colorsal._editing.cropping import Crop, CropConstraints
from colorsal._editing.foreground import Foreground
from colorsal._image import colors, reading, resizing, validation
from colorsal._image.decoded_image import DecodedImage
from colorsal._util.types import Array, Map

Color = str | Sequence[int]
Background = Color | reading.ImageSource

_DRAFT_FRACTION = 0.6  # of a method's side length, which is enough to position a crop


class Analyzer:
    """A method with validated settings, for use on many images."""

    def __init__(
        self,
        method: str = methods.DEFAULT_FOR_MAPS,
        *,
        max_side: methods.MaxSide = "auto",
        backend: str = "auto",
        **options: Any,
    ) -> None:
        self.name, options = methods.parsed(method, options)
        self.max_side = methods.analysis_side(self.name, options.pop("max_side", max_side))
        self.draft_side = self.max_side and max(round(_DRAFT_FRACTION * self.max_side), 1)
        self.predictor = methods.prepared(self.name, backend, options)
        self.predicts_foreground = methods.method_named(self.name).outlines

    def compute_map(self, source: reading.ImageSource) -> Map:
        analysis = ImageAnalysis(source, self, is_single_use=True, warns_of_animation=True)
        return analysis._render_map(as_bytes=False)


class ImageAnalysis:
    """An image and what a method finds in it. `colorsal.analyze_image` creates one.

    Each step runs on first use and at most once, so a crop never pays for a mask.

    Attributes
    ----------
    shape : tuple of int
        The height and width of the image as displayed.
    confidence : float
        The estimated intersection over union (IoU) of the mask with the true mask, from 0 to 1.
    focal_point : tuple of int
        The x and y of the most interesting point, in pixels of the image as displayed.
    subject_box : tuple of int or None
        The left, top, right and bottom of the mask. None if the image has no subject.

    Examples
    --------
    >>> import colorsal
    >>> from colorsal.data import SAMPLE_PHOTO
    >>> analysis = colorsal.analyze_image(SAMPLE_PHOTO)
    >>> analysis.get_mask().shape, analysis.render_cutout().mode
    ((400, 600), 'RGBA')
    >>> analysis.get_crop_box("1:1")[1::2], analysis.render_thumbnail((64, 64), zoom=True).size
    ((0, 400), (64, 64))
    """

    # Members with a leading underscore are private to the package: batch operations use them too.

    def __init__(
        self,
        source: reading.ImageSource,
        analyzer: Analyzer | Array,
        is_single_use: bool = False,
        create_mask_analyzer: Callable[[], Analyzer] | None = None,
        warns_of_animation: bool = False,
    ) -> None:
        """`analyzer` may be the user's own map. A single-use analysis edits pixels in place."""
        self._source, self._is_single_use = reading.buffer_source(source), is_single_use
        self._analyzer, self._create_mask_analyzer = analyzer, create_mask_analyzer
        self._warns_of_animation = warns_of_animation
        self._maps: dict[DecodedImage, Map] = {}

    @cached_property
    def confidence(self) -> float:
        return self._foreground.estimate_iou()

    @property
    def shape(self) -> tuple[int, int]:
        cues: CropCues | None = vars(self).get("_crop_cues")
        return cues.shape if cues else reading.read_displayed_shape(self._source)

    @property
    def focal_point(self) -> tuple[int, int]:
        return framing.find_focal_point(self._crop_cues)

    @cached_property
    def subject_box(self) -> Box | None:
        return boxes.find_bounding_box(self.get_mask(), self._decoded.shape)

    def get_mask(self) -> NDArray[np.bool_]:
        """Return the result of `colorsal.cut`.

        Returns
        -------
        ndarray
            A new bool (H, W) array.
        """
        return self._foreground.render_mask(self._decoded)

    def render_cutout(self, background: Background | None = None) -> Image.Image:
        """Return the result of `colorsal.cutout`.

        Parameters
        ----------
        background : color or image, optional
            As for `colorsal.cutout`.

        Returns
        -------
        PIL.Image.Image
            A new image.
        """
        backdrop = None if background is None else compositing.load_background(background)
        values, image = self._foreground.values, self._decoded
        automatic = self._render_unedited_parts(values) if values is not None else None
        if not self._is_single_use:
            image = DecodedImage(image.get_image(), image.shape)  # borrowed, so it is copied
        cutout = (
            matting.convert_to_rgba(image)
            if values is None
            else matting.compute_matte(image, values)
        )
        if automatic:
            cutout.paste(automatic[0], mask=automatic[1])
        if backdrop is not None:
            cutout = compositing.composite_cutout(cutout, backdrop)
        return self._attach_metadata(cutout)

    def get_crop_box(
        self, aspect: Aspect, keep: Boxes = (), avoid: Boxes = (), zoom: bool = False
    ) -> Box:
        """Return the result of `colorsal.crop`.

        Parameters
        ----------
        aspect, keep, avoid, zoom
            As for `colorsal.crop`.

        Returns
        -------
        tuple of int
            The left, top, right and bottom of the box.
        """
        constraints = CropConstraints.from_arguments(keep, avoid, zoom)
        return self._choose_crop(boxes.parse_aspect(aspect)[1], constraints).box

    def render_thumbnail(
        self,
        size: Sequence[int] | str,
        keep: Boxes = (),
        avoid: Boxes = (),
        zoom: bool = False,
        pad: Color | None = None,
        enlarge: bool = False,
    ) -> Image.Image:
        """Return the result of `colorsal.thumbnail`.

        Parameters
        ----------
        size, keep, avoid, zoom, pad, enlarge
            As for `colorsal.thumbnail`.

        Returns
        -------
        PIL.Image.Image
            A new image.
        """
        width, height = exact_size = boxes.parse_size(size)
        pad_color = None if pad is None else colors.parse_color(pad)
        constraints = CropConstraints.from_arguments(keep, avoid, zoom, pad_color)
        output_size = thumbnails.OutputSize(exact_size, enlarge=enlarge)
        return self._render_thumbnails([width / height], output_size, constraints)[0]

    def _render_unedited_parts(self, mask: Array) -> tuple[Image.Image, Image.Image] | None:
        """For a corrected result of `cut`, return the automatic cut-out and where it applies."""
        image = self._decoded
        if mask.dtype != bool or masking.is_cut_out(image):
            return None
        analyzer = Analyzer(_cascade.resolve_offline_method())
        automatic = self._estimate_foreground(analyzer, image)
        is_unedited = matting.find_unedited_area(mask, automatic.render_mask(image))
        if is_unedited is None or automatic.values is None:
            return None
        borrowed = DecodedImage(image.get_image(), image.shape)
        return matting.compute_matte(borrowed, automatic.values), is_unedited

    @cached_property
    def _decoded(self) -> DecodedImage:
        return self._get_full_size_draft() or self._decode_source(None)

    @cached_property
    def _draft(self) -> DecodedImage:
        """The image for crops. A large JPEG file is decoded at a reduced size, which is faster."""
        side_length = self._analyzer.draft_side if isinstance(self._analyzer, Analyzer) else None
        decoded = vars(self).get("_decoded")
        if not side_length or (decoded and max(decoded.shape) <= 4 * side_length):
            return self._decoded
        draft = self._decode_source(side_length)
        tiled_side_length = panoramas.scale_side_length(side_length, draft.shape)
        if tiled_side_length > side_length and draft.get_image().size[::-1] != draft.shape:
            return reading.read_image(self._source, tiled_side_length)
        return draft

    def _decode_source(self, side_length: int | None) -> DecodedImage:
        image = reading.read_image(self._source, side_length)
        if self._warns_of_animation and image.frame_count > 1:
            message = f"using only the first of {image.frame_count} frames: see colorsal.video"
            warnings.warn(message, stacklevel=2)
        return image

    def _get_full_size_draft(self) -> DecodedImage | None:
        draft: DecodedImage | None = vars(self).get("_draft")
        return draft if draft and draft.get_image().size[::-1] == draft.shape else None

    def _get_map(self, analyzer: Analyzer, image: DecodedImage) -> Map:
        """Return the method's map at its own resolution."""
        if image not in self._maps:
            self._maps[image] = analyzer.predictor(image.get_rgb(analyzer.max_side))
        return self._maps[image]

    def _render_map(self, as_bytes: bool) -> Array:
        image, analyzer = self._decoded, self._analyzer
        assert isinstance(analyzer, Analyzer)
        if analyzer.predicts_foreground and masking.is_cut_out(image):
            white: Any = np.uint8(255) if as_bytes else np.float32(1)
            return np.asarray(masking.find_opaque_pixels(image) * white)
        return resizing.resize_map(self._get_map(analyzer, image), image.shape, as_bytes)

    @cached_property
    def _foreground(self) -> Foreground:
        analyzer = self._create_mask_analyzer() if self._create_mask_analyzer else self._analyzer
        return self._estimate_foreground(analyzer, self._decoded)

    def _estimate_foreground(self, analyzer: Analyzer | Array, image: DecodedImage) -> Foreground:
        is_cut_out = masking.is_cut_out(image)
        if isinstance(analyzer, Analyzer):
            if is_cut_out:
                return Foreground()
            if isinstance(analyzer.predictor, _cascade.SubjectCascade):
                return analyzer.predictor.estimate_foreground(image, analyzer.max_side)
            saliency = self._get_map(analyzer, image)
            if not analyzer.predicts_foreground:
                return Foreground(
                    analyzer.name, saliency, masking.refine_foreground(image, saliency)
                )
            evidence, probabilities = foreground.estimate_foreground(
                image, analyzer.max_side, analyzer.predictor, saliency
            )
            return Foreground(analyzer.name, evidence, probabilities)
        saliency = validation.validate_map(analyzer, image.shape)
        if masking.is_binary(analyzer) and (saliency.any() or not is_cut_out):
            return Foreground(values=saliency > 0)
        if masking.is_probability_map(saliency):
            result = Foreground("subject", saliency, saliency)
        else:
            result = Foreground("rncw", saliency, masking.refine_foreground(image, saliency))
        return Foreground() if is_cut_out and not result.render_mask(image).any() else result

    @cached_property
    def _crop_cues(self) -> CropCues:
        analyzer = self._analyzer
        if not isinstance(analyzer, Analyzer):
            shape = reading.read_displayed_shape(self._source)
            return CropCues(shape, validation.validate_map(analyzer, shape))
        network = getattr(analyzer.predictor, "first_stage", analyzer.predictor)
        image, predict = self._draft, getattr(network, "predict_crop_cues", None)
        if predict and analyzer.predicts_foreground:
            return crop_cues.compute_network_cues(image, analyzer.max_side, predict)
        if masking.is_cut_out(image):
            return CropCues(image.shape, crop_cues.compute_opacity_map(image, analyzer.max_side))
        return CropCues(image.shape, self._get_map(analyzer, image))

    @cached_property
    def _crop_subject_box(self) -> Box | None:
        """The subject's box in the draft, so that zooming does not decode the full image."""
        image, cues = self._draft, self._crop_cues
        is_tiled = cues.gaze is not None and panoramas.is_panorama(cues.shape)
        values = (
            cues.saliency if is_tiled else self._estimate_foreground(self._analyzer, image).values
        )
        mask = masking.find_opaque_pixels(image) if values is None else values > 0.5
        return cues.find_subject_box(mask)

    def _choose_crop(
        self, aspect: float, constraints: CropConstraints, min_size: boxes.Size = (1, 1)
    ) -> Crop:
        subject_box = self._crop_subject_box if constraints.zoom or constraints.pad else None
        return cropping.choose_crop(self._crop_cues, aspect, constraints, subject_box, min_size)

    def _render_thumbnails(
        self, aspects: Sequence[float], size: thumbnails.OutputSize, constraints: CropConstraints
    ) -> list[Image.Image]:
        image, crops = self._draft, []
        for aspect in aspects:
            crop = self._choose_crop(aspect, constraints, size.compute_min_crop_size(aspect))
            crops.append((crop, size.resolve_size(crop.box, aspect)))
        scale = max(max(output_size) / max(boxes.get_size(crop.box)) for crop, output_size in crops)
        side_length = round(max(image.shape) * min(scale, 1))
        if max(image.get_image().size) < side_length:
            image = reading.read_image(self._source, side_length)
        return [
            self._attach_metadata(thumbnails.render_crop(image, *crop, constraints.pad), image)
            for crop in crops
        ]

    def _attach_metadata(
        self, output: Image.Image, source: DecodedImage | None = None
    ) -> Image.Image:
        output.info = dict((source or self._decoded).metadata.items())
        return output
