"""`subject-auto`, and the default method for masks."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import colorsal
from colorsal import _cascade, methods
from colorsal._cascade import has_backbone
from colorsal._models import hub
from tests.support import load_sample, write_image, write_images


@pytest.fixture
def second_stage_calls(monkeypatch, tmp_path):
    """Replace `subject-dino` with a predictor of the top half, and record its use."""
    calls, prepare = [], methods.prepared

    def predict_top_half(rgb):
        calls.append("inference")
        return np.float32(np.indices(rgb.shape[:2])[0] < len(rgb) / 2)

    def prepare_mock(text, *arguments):
        if text != "subject-dino":
            return prepare(text, *arguments)
        calls.append("load")
        return predict_top_half

    (tmp_path / hub.WEIGHTS_FILE).touch()
    monkeypatch.setattr(hub, "download_backbone", lambda repository: tmp_path)
    monkeypatch.setattr(methods, "prepared", prepare_mock)
    monkeypatch.setattr(_cascade, "has_backbone", lambda: True)
    return calls


@pytest.fixture
def download_attempts(monkeypatch):
    attempts = []

    def fail_download(repository):
        attempts.append(repository)
        raise OSError("could not download")

    monkeypatch.setattr(hub, "download_backbone", fail_download)
    monkeypatch.setattr(_cascade, "has_backbone", has_backbone)
    has_backbone.cache_clear()
    yield attempts
    has_backbone.cache_clear()


def test_the_second_stage_loads_only_for_a_low_confidence(second_stage_calls):
    image = load_sample()
    first = colorsal.analyze_image(image, "subject")
    mask = colorsal.cut(image, threshold=first.confidence - 0.01)
    np.testing.assert_array_equal(mask, first.get_mask())
    assert second_stage_calls == []
    mask = colorsal.cut(image, threshold=first.confidence + 0.01)
    assert second_stage_calls == ["load", "inference"]
    assert mask.mean(1).tolist() == [1] * 50 + [0] * 50


def test_the_record_names_the_stage(second_stage_calls, cli):
    write_image("a.png", np.full((40, 60), 128, np.uint8))
    assert cli("cut", "a.png", "-o", "out", "--workers", "1")[0] == 0
    assert json.loads(Path("out/confidence.jsonl").read_text())["method"] == "subject-dino"


def test_without_a_backbone_the_default_warns_once_and_a_named_method_fails(download_attempts):
    image = load_sample()
    colorsal.crop(image, 1), colorsal.thumbnail(image, (9, 9), zoom=True)
    colorsal.analyze_image(image).get_crop_box(1), colorsal.cut(image, size=128)
    assert download_attempts == []
    with pytest.warns(RuntimeWarning, match="using method subject"):
        mask = colorsal.cut(image)
    np.testing.assert_array_equal(mask, colorsal.cut(image, method="subject"))
    colorsal.cutout(image)
    assert download_attempts == [hub.DINO]
    with pytest.raises(OSError, match="could not download"):
        colorsal.cut(image, method="subject-auto")


def test_the_stamp_records_the_fallback(download_attempts, cli):
    write_images("a.png")
    code, _, stderr = cli("cut", "a.png", "-o", "out")
    assert (code, stderr.count("using method subject")) == (0, 1)
    assert cli("cut", "a.png", "-o", "out", "--method", "subject")[2].endswith("1 up to date\n")


def test_a_corrected_mask_keeps_the_matting_away_from_the_correction():
    image = load_sample(600, 400)
    mask, expected = colorsal.cut(image), np.asarray(colorsal.cutout(image))
    np.testing.assert_array_equal(colorsal.cutout(image, mask), expected)
    mask[:, :200] = False
    corrected = np.asarray(colorsal.cutout(image, mask))
    np.testing.assert_array_equal(corrected[:, 220:], expected[:, 220:])
    assert not corrected[:, :199].any()


def test_a_function_warns_when_it_uses_one_frame_of_an_animation(tmp_path):
    first, second = (Image.fromarray(rgb) for rgb in (load_sample(), load_sample()[::-1]))
    first.save(tmp_path / "a.gif", append_images=[second])
    for function in (colorsal.saliency, colorsal.cutout, lambda path: colorsal.crop(path, 1)):
        with pytest.warns(UserWarning, match="only the first of 2 frames"):
            function(tmp_path / "a.gif")
