"""The maps and faces from which a crop is chosen."""

from typing import NamedTuple

import numpy as np
from PIL import Image

from colorsal._editing import boxes, face_framing, masking, panoramas
from colorsal._editing.boxes import Box
from colorsal._image import resizing
from colorsal._image.decoded_image import DecodedImage
from colorsal._util.types import Array, Map

NO_FACES = np.zeros((0, 5))
_MAX_FACE_OVERLAP = 0.2  # of the smaller area. A large face may give several detections


class CropCues(NamedTuple):
    """Maps that cover an image of `shape`, at any resolution."""

    shape: tuple[int, int]
    saliency: Map
    gaze: Map | None = None  # if it is set, `saliency` is the foreground probability
    faces: Array = NO_FACES  # rows of left, top, right, bottom (in pixels of `shape`) and score

    def select_region(self, region: Box) -> "CropCues":
        """Return the cues of the part of the image within `region`."""
        left, top, right, bottom = region
        if (bottom - top, right - left) == self.shape:
            return self

        def resample_region(values: Map) -> Map:
            y_scale, x_scale = np.divide(values.shape, self.shape)
            box = left * x_scale, top * y_scale, right * x_scale, bottom * y_scale
            box = box[0], box[1], min(box[2], values.shape[1]), min(box[3], len(values))
            size = values.shape[1], len(values)
            return np.array(Image.fromarray(values).resize(size, Image.Resampling.BILINEAR, box))

        gaze = None if self.gaze is None else resample_region(self.gaze)
        shape, faces = (bottom - top, right - left), self.faces - (left, top, left, top, 0)
        centers = (faces[:, :2] + faces[:, 2:4]) / 2
        is_inside = ((centers > 0) & (centers < shape[::-1])).all(1)
        return CropCues(shape, resample_region(self.saliency), gaze, faces[is_inside])

    def compute_retained_fraction(self, box: Box) -> float:
        """Return the fraction of the faces within `box`, or without faces that of the maps."""
        inside = self.select_region(box)
        area_fraction = np.prod(np.divide(inside.shape, self.shape))
        fractions = [
            (part.mean() + 1e-9) / (whole.mean() + 1e-9) * area_fraction
            for whole, part in ((self.saliency, inside.saliency), (self.gaze, inside.gaze))
            if whole is not None and part is not None
        ]
        map_fraction = float(np.mean(fractions))
        if not len(self.faces):
            return map_fraction
        face_fraction, presence = face_framing.compute_retained_faces(self.faces, self.shape, box)
        return presence * face_fraction + (1 - presence) * map_fraction

    def find_subject_box(self, mask: Array) -> Box | None:
        """Enclose `mask` and every clear face, because a mask may hold only one of two people."""
        parts = face_framing.find_clear_face_boxes(self.faces, self.shape)
        if mask_box := boxes.find_bounding_box(mask, self.shape):
            parts.append(mask_box)
        return boxes.enclose_boxes(parts) if parts else None


def compute_network_cues(
    image: DecodedImage, max_side: int | None, predict: panoramas.Predict
) -> CropCues:
    max_side = max_side and panoramas.scale_side_length(max_side, image.shape)
    rgb = image.get_rgb(max_side)
    if panoramas.is_panorama(image.shape):
        foreground, gaze, faces = panoramas.predict_panorama(rgb, predict)
    else:
        foreground, gaze, faces = predict(rgb)
    if masking.is_cut_out(image):
        foreground = resizing.resize_map(compute_opacity_map(image, max_side), gaze.shape)
        gaze = gaze * foreground
    faces = _remove_duplicate_faces(faces) * (*image.shape[::-1] * 2, 1)
    return CropCues(image.shape, foreground, gaze, faces)


def _remove_duplicate_faces(faces: Array) -> Array:
    """Drop each face that overlaps a face with a higher score."""
    if len(faces) < 2:
        return faces
    faces = faces[np.argsort(-faces[:, 4])]
    starts, ends = faces[:, :2], faces[:, 2:4]
    sides = np.minimum(ends[:, None], ends) - np.maximum(starts[:, None], starts)
    overlaps = np.maximum(sides, 0).prod(2)
    areas = overlaps.diagonal()
    is_overlapping = overlaps > _MAX_FACE_OVERLAP * np.minimum(areas[:, None], areas)
    return np.asarray(faces[~np.tril(is_overlapping, -1).any(1)])


def compute_opacity_map(image: DecodedImage, max_side: int | None) -> Map:
    opaque = masking.find_opaque_pixels(image) * np.uint8(255)
    return np.divide(resizing.downsample_image(opaque, max_side), 255, dtype=np.float32)
