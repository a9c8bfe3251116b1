"""`colorsal train --from shipped` on a domain where the shipped weights fail."""

import string

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

import colorsal
from benchmarks.support import Command, load_medium_images
from benchmarks.timing import format_duration
from tests.support import compute_iou, write_image


def draw_headline(photo, rng):
    """Return a crop of `photo` overlaid with a random word, and the mask of its letters."""
    left, top = rng.integers(0, (400, 300)).tolist()
    image = Image.fromarray(photo).crop((left, top, left + 400, top + 300))
    mask, word = Image.new("L", image.size), "".join(rng.choice(list(string.ascii_uppercase), 4))
    font = ImageFont.load_default(int(rng.integers(70, 110)))
    origin = tuple(rng.integers(0, (110, 190)).tolist())
    ImageDraw.Draw(mask).text(origin, word, 255, font, stroke_width=4, stroke_fill=255)
    image.paste(tuple(rng.integers(0, 256, 3).tolist()), mask=mask)
    return np.asarray(image), np.asarray(mask)


@pytest.mark.long
def test_headlines(side_by_side, report, tmp_path):
    rng, photos = np.random.default_rng(0), load_medium_images()
    for index in range(300):
        for directory, pixels in zip(
            ("images", "masks"), draw_headline(photos[index % 70], rng), strict=True
        ):
            write_image(tmp_path / "data" / directory / f"{index}.png", pixels)
    train = Command("train", tmp_path / "data", "--from", "shipped")
    times = side_by_side({"train": train.as_candidate(tmp_path)}, rounds=1, warm_up=False)
    test_samples = [draw_headline(photo, rng) for photo in 2 * photos[70:]]
    baseline_iou, tuned_iou = (
        np.mean(
            [
                compute_iou(colorsal.cut(photo, checkpoint=path), mask > 127)
                for photo, mask in test_samples
            ]
        )
        for path in (None, train.output_directory / "checkpoint.onnx")
    )
    detail = f"from {baseline_iou:.2f}, in {format_duration(times['train'])}"
    report("fine-tuning on 300 headlines, IoU", tuned_iou, "", detail)
    assert tuned_iou > baseline_iou
