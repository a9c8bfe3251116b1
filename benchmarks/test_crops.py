"""Crop quality and run time, compared with other tools."""

from functools import partial

import numpy as np
import pytest
from PIL import Image

import colorsal
from benchmarks.crops import (
    add_noise,
    compute_retained_fraction,
    contains_face,
    count_group_faces,
    has_moved,
    load_all_face_boxes,
    load_face_boxes,
)
from benchmarks.support import get_full_dataset
from benchmarks.timing import format_duration

ASPECTS = {"1:1": 1, "9:16": 9 / 16, "3:1": 3}
METHOD_NAMES = "subject", "learned", "rncw"


def build_croppers():
    """Return functions from (rgb, width, height) to the top left corner of the crop box."""
    pyvips, smartcrop = pytest.importorskip("pyvips"), pytest.importorskip("smartcrop")
    pyvips.concurrency_set(1)
    pyvips.cache_set_max(0)

    def crop_with_libvips(rgb, width, height):
        image = pyvips.Image.new_from_array(rgb, interpretation="srgb")
        cropped = image.smartcrop(width, height, interesting="attention")
        return -cropped.xoffset, -cropped.yoffset

    def crop_with_smartcrop(rgb, width, height):  # zoom would reduce the retained area
        result = smartcrop.SmartCrop().crop(Image.fromarray(rgb), width, height, min_scale=1)
        box = result["top_crop"]
        return min(box["x"], rgb.shape[1] - width), min(box["y"], rgb.shape[0] - height)

    def crop_with_colorsal(method, rgb, width, height):
        return colorsal.crop(rgb, width / height, method=method)[:2]

    return {
        **{method: partial(crop_with_colorsal, method) for method in METHOD_NAMES},
        "center": lambda rgb, w, h: ((rgb.shape[1] - w) // 2, (rgb.shape[0] - h) // 2),
        "the top": lambda rgb, w, h: ((rgb.shape[1] - w) // 2, 0),
        "smartcrop.py": crop_with_smartcrop,
        "libvips": crop_with_libvips,
    }


def compute_box(find_origin, rgb, aspect):
    height, width = rgb.shape[:2]
    width, height = min(round(height * aspect), width), min(round(width / aspect), height)
    left, top = find_origin(rgb, width, height)
    return left, top, left + width, top + height


@pytest.mark.parametrize("label", ASPECTS)
def test_retained_object_fraction(side_by_side, report, label):
    candidates = {
        name: partial(compute_box, cropper, aspect=ASPECTS[label])
        for name, cropper in build_croppers().items()
    }
    items, retained = get_full_dataset("ECSSD"), {name: [] for name in candidates}
    for item in items:
        rgb, mask = item.image(), item.mask()
        for name, crop in candidates.items():
            retained[name].append(compute_retained_fraction(mask, crop(rgb)))
    photos = [item.image() for item in items.items[:60]]
    times = side_by_side({name: (crop, photos) for name, crop in candidates.items()})
    for name, fractions in retained.items():
        ratio = np.median(times[name] / times["libvips"])
        detail = f"{format_duration(times[name])}, {ratio:.2f}× libvips"
        report(f"crop {label}, {name}", 100 * np.mean(fractions), "% kept", detail)
    assert np.mean(retained["subject"]) > max(
        np.mean(retained["libvips"]), np.mean(retained["smartcrop.py"])
    )


def test_face_retention(report):
    faces = load_face_boxes("ECSSD")
    portraits = [
        (i.image(), faces[i.name], i.mask()) for i in get_full_dataset("ECSSD") if i.name in faces
    ]
    intact_rates = {}
    for name, find_origin in build_croppers().items():
        rows = []
        for rgb, face, mask in portraits:
            square_box, wide_box = (compute_box(find_origin, rgb, aspect) for aspect in (1, 16 / 9))
            rows.append(
                [
                    contains_face(face, square_box),
                    contains_face(face, wide_box),
                    compute_retained_fraction(mask, wide_box),
                ]
            )
        _, intact_rates[name], _ = means = np.mean(rows, 0)
        titles = "faces intact at 1:1", "faces intact at 16:9", "people kept at 16:9"
        for title, mean in zip(titles, means, strict=True):
            report(f"{title}, {name}", 100 * mean, "%", f"{len(portraits)} photos")
    assert intact_rates["subject"] > max(intact_rates["libvips"], intact_rates["smartcrop.py"])


@pytest.mark.parametrize("label", ["1:1", "9:16"])
def test_group_crops(report, label):
    """OSIE's images with 3 to 8 faces. The crop was tuned on those from 1101 on."""
    faces = load_all_face_boxes("OSIE")
    groups = [
        (item.image(), faces[item.name])
        for item in get_full_dataset("OSIE")
        if 3 <= len(faces.get(item.name, ())) <= 8
    ]
    cut_rates = {}
    for name, find_origin in build_croppers().items():
        counts = [
            count_group_faces(f, compute_box(find_origin, rgb, ASPECTS[label])) for rgb, f in groups
        ]
        cut_rates[name], kept = 100 * np.mean(counts, 0)
        report(
            f"crops that cut a face, {label}, {name}", cut_rates[name], "%", f"{len(groups)} groups"
        )
        report(f"faces kept, {label}, {name}", kept, "%", f"{len(groups)} groups")
    assert cut_rates["subject"] < min(cut_rates["libvips"], cut_rates["smartcrop.py"])


def test_noise_stability_and_horizontal_bias(report):
    rng, is_displaced, offsets = np.random.default_rng(0), [], []
    for item in get_full_dataset("ECSSD").items[:400]:
        rgb = item.image()
        noisy = add_noise(rgb, rng)
        for aspect in (1, 9 / 16, 16 / 9):
            box = colorsal.crop(rgb, aspect)
            is_displaced.append(has_moved(box, colorsal.crop(noisy, aspect), rgb.shape))
        boxes = [colorsal.crop(variant, 9 / 16) for variant in (rgb, rgb[:, ::-1])]
        offsets.append(np.mean([(box[0] + box[2]) / 2 for box in boxes]) / rgb.shape[1] - 0.5)
    report("boxes that noise moves by over 5%", 100 * np.mean(is_displaced), "%")
    report("horizontal bias, over mirrored pairs", 100 * abs(np.mean(offsets)), "% of the width")
    assert abs(np.mean(offsets)) < 0.01
