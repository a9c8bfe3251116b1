import io

import numpy as np
import pytest
from PIL import Image

import colorsal
from colorsal._image import reading
from colorsal._pipeline import Analyzer, ImageAnalysis
from tests.support import load_sample, write_image


@pytest.mark.parametrize("size", [(300, 200), (2400, 1600)])
@pytest.mark.parametrize("settings", [{}, {"method": "rncw"}])
def test_every_result_equals_that_of_its_function_in_any_order(tmp_path, size, settings):
    write_image(path := tmp_path / "a.jpg", load_sample(*size))
    calls = [
        ("render_cutout", colorsal.cutout, ()),
        ("get_crop_box", colorsal.crop, ("9:16",)),
        ("get_mask", colorsal.cut, ()),
        ("render_thumbnail", colorsal.thumbnail, ((90, 40),)),
    ]
    expected = {name: function(path, *args, **settings) for name, function, args in calls}
    for ordered_calls in (calls + calls[:1], calls[::-1]):
        analysis = colorsal.analyze_image(path, **settings)
        for name, _, args in ordered_calls:
            np.testing.assert_array_equal(getattr(analysis, name)(*args), expected[name])


def test_an_image_is_decoded_once_and_inferred_once(tmp_path, monkeypatch):
    write_image(path := tmp_path / "a.png", load_sample())
    calls, read_image, analyzer = [], reading.read_image, Analyzer("rncw")
    monkeypatch.setattr(reading, "read_image", lambda *a: calls.append("decode") or read_image(*a))
    predictor = analyzer.predictor
    analyzer.predictor = lambda rgb: calls.append("infer") or predictor(rgb)
    analysis = ImageAnalysis(path, analyzer)
    assert calls == []
    for aspect in (1, "16:9", (9, 16)):
        analysis.get_crop_box(aspect, zoom=True)
    analysis.render_thumbnail((20, 20)), analysis.get_mask(), analysis.render_cutout()
    assert analysis.subject_box == Image.fromarray(analysis.get_mask()).getbbox()
    assert calls == ["decode", "infer"]


def test_the_source_may_change_after_the_call(tmp_path):
    array, file = load_sample(), io.BytesIO()
    image, expected = Image.fromarray(load_sample()), colorsal.cutout(array)
    image.save(file, "PNG"), image.save(tmp_path / "a.png")
    analyses = [colorsal.analyze_image(s) for s in (array, image, file, tmp_path / "a.png")]
    array.fill(0), image.paste(0, (0, 0, *image.size)), file.close(), (tmp_path / "a.png").unlink()
    for analysis in analyses:
        np.testing.assert_array_equal(analysis.render_cutout(), expected)


def test_results_share_no_memory():
    mask = np.pad(np.ones((50, 50), bool), ((25, 25), (50, 50)))
    analysis = colorsal.analyze_image(load_sample(), saliency=mask)
    analysis.get_mask().fill(False)
    np.testing.assert_array_equal(analysis.get_mask(), mask)
    assert analysis.subject_box == (50, 25, 100, 75)


def test_an_invalid_file_is_rejected_at_once_by_name(tmp_path):
    (tmp_path / "notes.jpg").write_text("text")
    with pytest.raises(OSError, match=r"notes\.jpg"):
        colorsal.analyze_image(tmp_path / "notes.jpg")


def test_an_image_without_a_subject_has_no_box():
    assert colorsal.analyze_image(np.full((50, 60), 9, np.uint8)).subject_box is None
