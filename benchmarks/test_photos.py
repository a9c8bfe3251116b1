"""saliency, cut and crop on files, against baselines."""

from functools import partial

import numpy as np
import pytest
from PIL import Image

import colorsal
from benchmarks.support import (
    Command,
    build_mosaic,
    create_opencv_segmentation_candidate,
    load_small_images,
)
from benchmarks.timing import format_duration
from colorsal import datasets, dropin
from tests.support import INPUTS, compute_iou, get_shared_path, write_image

METHOD_NAMES = "subject", "rncw"


@pytest.mark.parametrize("method", ["rc", "rncw", "learned"])
def test_cut(side_by_side, report, method):
    photos, cut = load_small_images(), partial(colorsal.cut, method=method)
    true_masks = [item.mask() for item in datasets.load(get_shared_path("data/ECSSD"))]
    times = side_by_side(
        {"B": create_opencv_segmentation_candidate(photos[::4]), "cut": (cut, photos[::4])}
    )
    score = np.mean(
        [
            compute_iou(cut(photo), true_mask)
            for photo, true_mask in zip(photos, true_masks, strict=True)
        ]
    )
    report(f"cut, {method}, IoU", score)
    report(
        f"cut, {method}, with its map",
        times["cut"] / times["B"],
        "of B",
        format_duration(times["cut"]),
    )
    thresholded = (colorsal.saliency(photo, method) > 0.4 for photo in photos)
    assert score > np.mean(list(map(compute_iou, thresholded, true_masks)))


def test_cut_objs(report):
    scores = []
    for item in datasets.load(get_shared_path("data/ECSSD")):
        bgr = item.image()[..., ::-1] * np.float32(1 / 255)
        mask = dropin.CutObjs(bgr, dropin.GetRC(bgr))
        scores.append(compute_iou(mask > 0, item.mask()) if mask.size else 0)
    report("CutObjs, IoU", np.mean(scores), "", "the original's: 0.699")
    assert np.mean(scores) > 0.699


@pytest.mark.parametrize("variant", ["plain", "Display P3", "Display P3, rotated"])
def test_twelve_megapixels(side_by_side, report, tmp_path, variant):
    options = {"exif": Image.Exif()}
    if "rotated" in variant:
        options["exif"][0x0112] = 6
    if "P3" in variant:
        with Image.open(INPUTS / "p3_named_srgb.png") as display_p3:
            options["icc_profile"] = display_p3.info["icc_profile"]
    path = tmp_path / "photo.jpg"
    write_image(path, build_mosaic(4000, 3000), quality=90, **options)

    def decode_image(size, path):
        with Image.open(path) as image:
            image.draft("RGB", size)
            image.load()

    candidates = {"draft": partial(decode_image, (400, 300)), "full": partial(decode_image, None)}
    candidates |= {f"crop, {m}": partial(colorsal.crop, aspect=1, method=m) for m in METHOD_NAMES}
    candidates |= {"saliency": colorsal.saliency, "cut": partial(colorsal.cut, method="subject")}
    times = side_by_side(
        {name: (function, [path]) for name, function in candidates.items()}, rounds=7
    )
    for name in list(times)[2:]:
        baseline = "draft" if "crop" in name else "full"
        ratio = times[name] / times[baseline]
        report(
            f"{name}, 12 MP {variant}",
            ratio,
            f"× {baseline} decoding",
            format_duration(times[name]),
        )
    saliency = colorsal.saliency(path)
    assert saliency.shape == ((4000, 3000) if "rotated" in variant else (3000, 4000))
    assert 0.5 < saliency.max() <= 1
    left, top, right, bottom = colorsal.crop(path, 1)
    assert right - left == bottom - top == 3000


def test_the_largest_photos(side_by_side, report, tmp_path):
    Image.fromarray(load_small_images()[0]).resize((16320, 12240)).save(tmp_path / "phone.jpg")
    Image.new("1", (30_000, 30_000)).save(tmp_path / "oversized.png")
    commands = {
        f"colorsal {name}, 200 MP": Command(name, tmp_path / "phone.jpg")
        for name in ("map", "cut", "crop")
    }
    commands["rejecting 900 MP"] = Command("map", tmp_path / "oversized.png", exit_code=1)
    times = side_by_side(
        {name: command.as_candidate(tmp_path) for name, command in commands.items()}, warm_up=False
    )
    for name, command in commands.items():
        report(name, times[name], "s")
        report(f"{name}, peak memory", command.peak_megabytes, "MB")
        assert any(command.output_directory.glob("phone.*")) == (command.exit_code == 0)
