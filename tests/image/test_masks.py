import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageFilter

from colorsal import metrics
from colorsal._image import masks
from tests.support import compute_iou, get_shared_path, read_pixels

LABELS = np.zeros((60, 90), np.uint8)
LABELS[15:45, 25:45], LABELS[15:45, 45:65] = 1, 2
FOREGROUND = LABELS > 0
LABELS_WITH_VOID = np.where(
    cv2.dilate(LABELS, np.ones((5, 5))).astype(bool) & ~FOREGROUND, 255, LABELS
)
VOC_PALETTE = np.zeros((256, 3), np.uint8)
VOC_PALETTE[[1, 2, 255]] = (128, 0, 0), (0, 64, 0), (224, 224, 192)
DISC = np.hypot(*(np.indices((60, 90)) - np.array([30, 40])[:, None, None])) < 18
BLURRED_DISC = np.asarray(Image.fromarray(DISC * np.uint8(255)).filter(ImageFilter.GaussianBlur(2)))


def save_and_load_mask(tmp_path, image, suffix="png"):
    image = Image.fromarray(image) if isinstance(image, np.ndarray) else image
    image.save(tmp_path / f"m.{suffix}")
    return masks.load_mask(tmp_path / f"m.{suffix}")


def make_palette_image(labels, palette, **info):
    image = Image.fromarray(labels)
    image.putpalette(palette.tobytes())
    image.info.update(info)
    return image


def colorize_labels(*colors):
    return np.array(colors, np.uint8)[LABELS]


ENCODINGS = {
    "labels": LABELS,
    "16-bit labels": LABELS * np.uint16(1000),
    "spread labels": LABELS * 50,
    "quarters": LABELS * 64,
    "half gray": FOREGROUND * np.uint8(128),
    "half gray in RGB": np.dstack([FOREGROUND * np.uint8(127)] * 3),
    "voc": make_palette_image(LABELS_WITH_VOID, VOC_PALETTE),
    "voc on transparent": make_palette_image(LABELS_WITH_VOID, VOC_PALETTE, transparency=0),
    "voc in RGB": VOC_PALETTE[LABELS_WITH_VOID],
    "voc in gray": LABELS_WITH_VOID,
    "gray palette": make_palette_image(LABELS, np.arange(256, dtype=np.uint8).repeat(3)),
    "labels in one channel": colorize_labels((0, 0, 0), (1, 0, 0), (2, 0, 0)),
    "white and blue": colorize_labels((0, 0, 0), (255, 255, 255), (0, 0, 255)),
    "colors on white": colorize_labels((255, 255, 255), (255, 0, 0), (255, 255, 0)),
    "colors on transparent": colorize_labels((9, 9, 9, 0), (0, 0, 200, 255), (0, 90, 0, 128)),
    "viridis": colorize_labels((68, 1, 84), (253, 231, 37), (253, 231, 37)),
}


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_mask_encoding_gives_expected_foreground(tmp_path, encoding):
    np.testing.assert_array_equal(save_and_load_mask(tmp_path, ENCODINGS[encoding]), FOREGROUND)


@pytest.mark.parametrize("color", [(255, 0, 0), (0, 0, 255), (0, 128, 0), (128, 128, 128)])
@pytest.mark.parametrize("suffix", ["png", "jpg", "gif"])
def test_soft_edges_are_thresholded_at_half_intensity(tmp_path, color, suffix):
    mask = np.rint(BLURRED_DISC[..., None] / 255 * color).astype(np.uint8)
    assert compute_iou(save_and_load_mask(tmp_path, mask, suffix), BLURRED_DISC > 128) > (
        0.95 if suffix == "jpg" else 0.98
    )


@pytest.mark.parametrize(
    "image", [LABELS + 1, colorize_labels((0, 255, 0), (255, 0, 0), (255, 0, 0))]
)
def test_mask_without_background_is_rejected(tmp_path, image):
    with pytest.raises(ValueError, match=r"m\.png: .*background"):
        save_and_load_mask(tmp_path, image)


@pytest.mark.parametrize("grades", [(21, 106), (43, 128), (128, 149), (21, 255), (85, 234)])
def test_graded_masks_are_thresholded_at_128(tmp_path, grades):
    graded = colorize_labels(0, *grades)
    np.testing.assert_array_equal(save_and_load_mask(tmp_path, graded), graded > 128)


def test_pascal_s_masks_match_published_threshold():
    for path in get_shared_path("data/PASCAL-S/masks").glob("*.png"):
        np.testing.assert_array_equal(masks.load_mask(path), read_pixels(path, "L") > 128)


@given(st.integers(1, 255), st.integers(0, 999))
def test_metrics_treat_any_single_level_as_foreground(level, seed):
    mask = np.random.default_rng(seed).random((9, 12)) < 0.3
    assert metrics.mae(mask, mask * np.uint8(level)) == 0
