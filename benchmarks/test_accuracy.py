"""Plot accuracy against run time for colorsal and OpenCV methods, to build/accuracy.png."""

from functools import partial

import numpy as np
import pytest

import colorsal
from benchmarks.support import create_opencv_saliency_candidate, get_full_dataset
from benchmarks.timing import format_duration
from colorsal import metrics
from colorsal._cli import charts
from colorsal._image import validation
from tests.support import ROOT

METHOD_NAMES = "subject", "learned", "rncw", "rc", "hc", "ft", "lc", "sr"
LABEL_BELOW = "rc", "sr", "lc"


@pytest.mark.long
def test_accuracy_against_time(side_by_side, report):
    items = get_full_dataset("ECSSD")
    photos, masks = [item.image() for item in items], [item.mask() for item in items]
    candidates = {name: (partial(colorsal.saliency, method=name), photos) for name in METHOD_NAMES}
    for name in ("SpectralResidual", "FineGrained"):
        candidates[f"OpenCV {name}"] = create_opencv_saliency_candidate(name, photos)
    times, scores = side_by_side(candidates), {}
    for name, (function, inputs) in candidates.items():
        maps = (validation.convert_to_uint8(function(image).clip(0, 1)) for image in inputs)
        scores[name] = np.mean(list(map(metrics.s_measure, maps, masks)))
        report(f"{name}, S-measure", scores[name], "", format_duration(times[name]))
    assert max(scores, key=scores.get) == "subject"
    draw_chart({name: (np.median(times[name]) * 1e3, score) for name, score in scores.items()})


def draw_chart(points):
    (ROOT / "build").mkdir(exist_ok=True)
    with charts.open_chart(ROOT / "build/accuracy.png", 7, 4.2) as figure:
        axes = figure.subplots()
        for name, point in points.items():
            axes.plot(*point, "o", color="C0" if name in METHOD_NAMES else "C1")
            offset = 0, -14 if name in LABEL_BELOW else 7
            axes.annotate(name, point, offset, textcoords="offset points", ha="center")
        axes.set(xscale="log", xlabel="Milliseconds for a photo, on one core")
        axes.set(ylabel="S-measure on ECSSD")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.margins(0.22, 0.1)
        axes.grid(alpha=0.3, which="both")
