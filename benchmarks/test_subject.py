"""Inference time relative to RNCw. Set COLORSAL_U2NETP to an ONNX file to include U²-Netp."""

import os
from functools import partial

import numpy as np
import pytest
from PIL import Image, ImageDraw

import colorsal
from benchmarks.support import build_mosaic, get_full_dataset, load_small_images
from benchmarks.timing import format_duration
from colorsal._models import runtime
from colorsal._util import parallel
from tests.support import compute_iou

FUNCTIONS = {
    **{m: partial(colorsal.saliency, method=m) for m in ("subject", "subject:size=160", "gaze")},
    "cut": colorsal.cut,
    "cutout": colorsal.cutout,
    "cut with subject": partial(colorsal.cut, method="subject"),
    "cutout with subject": partial(colorsal.cutout, method="subject"),
    "crop": partial(colorsal.crop, aspect=1),
}


def load_u2netp(path):
    options = runtime.onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = runtime.onnxruntime.InferenceSession(path, options)

    def run_inference(rgb):
        values = np.asarray(Image.fromarray(rgb).resize((320, 320))) / np.float32(255)
        return session.run(None, {session.get_inputs()[0].name: values.transpose(2, 0, 1)[None]})

    return run_inference


def test_the_small_network(side_by_side, report):
    photos = load_small_images()[:100]
    candidates = {name: (function, photos) for name, function in FUNCTIONS.items()}
    if path := os.environ.get("COLORSAL_U2NETP"):
        candidates["U²-Netp"] = load_u2netp(path), photos[:5]
    times = side_by_side({"rncw": (colorsal.saliency, photos), **candidates})
    for name in candidates:
        report(name, times[name] / times["rncw"], "× rncw", format_duration(times[name]))
    assert colorsal.cut(photos[0]).any()


def test_subject_dino(side_by_side, report):
    predict = partial(colorsal.saliency, method="subject-dino", backend="cpu")
    run_dino = partial(parallel.call_with_thread_limit, 1, predict)
    photos = load_small_images()[:15]
    times = side_by_side({"rncw": (colorsal.saliency, photos), "dino": (run_dino, photos)})
    ratio = times["dino"] / times["rncw"]
    report("subject-dino, one core", ratio, "× rncw", format_duration(times["dino"]))
    assert run_dino(photos[0]).max() > 0.9


@pytest.mark.parametrize("method", ["subject", "learned", "rncw"])
def test_masks(report, method):
    items = get_full_dataset("ECSSD")
    score = np.mean(
        [compute_iou(colorsal.cut(item.path, method=method), item.mask()) for item in items]
    )
    report(f"cut, {method}, IoU on ECSSD", score, "", f"{len(items)} photos")
    assert score > 0.5


def test_a_cutout_of_twelve_megapixels(side_by_side, report):
    photo = Image.fromarray(build_mosaic(4000, 3000) // 4)
    ImageDraw.Draw(photo).ellipse((900, 400, 3100, 2600), "orange")
    natural_photo = Image.fromarray(load_small_images()[0]).resize(photo.size)
    times = side_by_side(
        {"cutout": (colorsal.cutout, [np.asarray(photo), np.asarray(natural_photo)])}
    )
    report("cutout, 12 MP", times["cutout"], "s")
    assert colorsal.cutout(photo).getpixel((2000, 1500)) == (255, 165, 0, 255)
