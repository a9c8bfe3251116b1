"""Quality metrics for crop boxes."""

import csv
from collections import defaultdict
from functools import cache

import numpy as np
from PIL import Image, ImageOps

from tests.support import get_shared_path, read_pixels

# Whether the portraits are one above the other and on a photo, and their side length in pixels.
PAIR_LAYOUTS = {
    "side by side": (False, False, 300),
    "stacked": (True, False, 300),
    "side by side, busy": (False, True, 200),
    "stacked, busy": (True, True, 200),
}


def load_face_boxes(dataset):
    """Map the name of each portrait image to its main face box, model-labelled by YuNet."""
    with get_shared_path(f"data/faces/{dataset}.csv").open() as file:
        return {name[:-4]: tuple(map(int, box)) for name, *box in list(csv.reader(file))[1:]}


def contains_face(face, box):
    """Return whether `box` contains `face`, and 15% of its height above it."""
    left, top, right, bottom = face
    head_top = max(top - 0.15 * (bottom - top), 0)
    return box[0] <= max(left, 0) and box[1] <= head_top and right <= box[2] and bottom <= box[3]


def compute_retained_fraction(mask, box):
    left, top, right, bottom = box
    return np.count_nonzero(mask[top:bottom, left:right]) / np.count_nonzero(mask)


def has_moved(box, other_box, shape):
    """Return whether the boxes differ by over 5% of the image side on either axis."""
    return any(abs(box[axis] - other_box[axis]) > 0.05 * shape[1 - axis] for axis in (0, 1))


def add_noise(rgb, rng):
    return (rgb + rng.normal(0, 2, rgb.shape)).round().clip(0, 255).astype(np.uint8)


def load_all_face_boxes(dataset):
    """Return every face of each image as rows of left, top, right, bottom and YuNet's score."""
    faces = defaultdict(list)
    with get_shared_path(f"data/faces/{dataset}_all.csv").open() as file:
        for name, *values in list(csv.reader(file))[1:]:
            faces[name[:-4]].append(list(map(float, values)))
    return {name: np.array(rows) for name, rows in faces.items()}


def count_group_faces(faces, box):
    """Return whether `box` cuts a face (10 to 90% of it is inside), and the fraction it keeps."""
    overlaps = np.minimum(faces[:, 2:4], box[2:]) - np.maximum(faces[:, :2], box[:2])
    inside = (overlaps.clip(0) / (faces[:, 2:4] - faces[:, :2])).prod(1)
    return ((inside > 0.1) & (inside < 0.9)).any(), np.mean(inside >= 0.9)


@cache
def load_backgrounds():
    """Return the scenes of OSIE's sample that have no labelled face."""
    faces = load_all_face_boxes("OSIE")
    paths = sorted(get_shared_path("data/OSIE/stimuli").glob("*.jpg"))
    return [Image.fromarray(read_pixels(path)) for path in paths if path.stem not in faces]


def compose_pair(portraits, layout, background):
    """Return an image with a square portrait at each end, and the centers of the portraits."""
    is_vertical, is_busy, side_length = PAIR_LAYOUTS[layout]
    step = -1 if is_vertical else 1
    size, centers = (900, 300)[::step], [(150, 150), (750, 150)[::step]]
    image = ImageOps.fit(background, size) if is_busy else Image.new("RGB", size, "white")
    for portrait, (x, y) in zip(portraits, centers, strict=True):
        corner = x - side_length // 2, y - side_length // 2
        image.paste(portrait.resize((side_length, side_length)), corner)
    return np.asarray(image), centers


def find_kept_portrait(box, centers):
    """Return the index of the center that lies in `box`, or None."""
    is_inside = [box[0] <= x < box[2] and box[1] <= y < box[3] for x, y in centers]
    return is_inside.index(True) if any(is_inside) else None
