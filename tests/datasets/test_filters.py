"""Fixation filters, per-observer data quality and scanpath drawing."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from colorsal import datasets
from colorsal._util.tables import encode_csv
from tests.support import get_shared_path, read_pixels, write_image

HEADER = ["observer", "image", "trial", "x", "y", "duration_ms"]


def write_dataset(root, rows):
    write_image(root / "set/a.png", np.full((120, 160, 3), 128, np.uint8))
    (root / "set/fixations.csv").write_bytes(encode_csv(HEADER, rows))
    return root / "set"


@settings(max_examples=30)
@given(
    st.lists(
        st.tuples(st.sampled_from("AB"), st.integers(1, 2), st.integers(50, 400)), max_size=12
    ),
    st.integers(0, 2),
    st.integers(1, 3),
    st.integers(50, 200),
    st.integers(200, 400),
)
def test_filters_match_a_direct_implementation(tmp_path, events, skip, count, low, high):
    events = [("A", 0, 200)] * 3 + [("B", 0, 200), *events]
    rows = [(name, "a", trial, x, 50, duration) for x, (name, trial, duration) in enumerate(events)]
    expected = [
        [x, duration]
        for x, (name, trial, duration) in enumerate(events)
        if name == "A"
        and low <= duration <= high
        and skip <= sum(event[:2] == (name, trial) for event in events[:x]) < skip + count
    ]
    options = {
        "skip_first": skip,
        "max_fixations": count,
        "min_duration": low,
        "max_duration": high,
    }
    for selection in ({"observers": "a"}, {"exclude_observers": ["B"]}):
        fixations = datasets.load(write_dataset(tmp_path, rows), **options, **selection)[
            0
        ].fixations()
        assert np.column_stack([fixations.points[:, 0], fixations.durations]).tolist() == expected


def test_skip_first_counts_an_out_of_bounds_fixation(tmp_path):
    root = write_dataset(tmp_path, [("s", "a", 1, x, 50, 200) for x in (-5, 20, 30)])
    dataset = datasets.load(root, skip_first=1)
    points, _, outside = fixations = dataset[0].fixations()
    assert (points[:, 0].tolist(), outside) == ([20, 30], 0)
    assert pickle.loads(pickle.dumps(fixations)).first(1).indices.tolist() == [1]
    assert str(dataset).endswith("filtered with skip_first 1")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"exclude_observers": "s,t"}, "unknown observer 't': choose from s"),
        ({"min_duration": 300}, "no fixation remains when filtered with min_duration 300"),
        ({"min_duration": -1}, "min_duration must be between 0"),
        ({"min_duration": 90, "max_duration": 80}, "max_duration must be between 90"),
        ({"max_fixations": 0}, "max_fixations must be at least 1"),
        ({"eye": "left"}, "no fixation of the left eye"),
        ({"shown": "fitted"}, "--shown requires --screen"),
    ],
)
def test_invalid_filters_are_rejected(tmp_path, options, message):
    with pytest.raises(ValueError, match=message):
        datasets.load(write_dataset(tmp_path, [("s", "a", 1, 20, 50, 200)]), **options)


@pytest.mark.parametrize("options", [{"observers": "s"}, {"skip_first": 1}, {"min_duration": 80}])
def test_filters_require_their_columns(tmp_path, options):
    root = write_dataset(tmp_path, [])
    (root / "fixations.csv").write_text("image,x,y\na,3,4\na,5,6")
    with pytest.raises(ValueError, match=r"observer IDs|no duration column"):
        datasets.load(root, **options)


def test_filters_apply_to_public_datasets():
    root = get_shared_path("data/OSIE")
    fixations = datasets.load(root)[0].fixations()
    filtered = datasets.load(root, observers="0,3", min_duration=150, skip_first=1)[0].fixations()
    is_first = np.diff(fixations.observers, prepend=-1) > 0
    rows = np.isin(fixations.observers, [0, 3]) & (fixations.durations >= 150) & ~is_first
    assert filtered.points.tolist() == fixations.points[rows].tolist() != []


def test_invalid_observer_is_detected_despite_a_valid_pooled_fraction(cli, tmp_path):
    rows = [(f"s{index}", "a", 1, 70 + x, 60, 200) for index in range(9) for x in range(10)]
    rows += [("s9", "a", 1, x, 60, 120) for x in [50, 60, "", *range(200, 207)]]
    root = write_dataset(tmp_path, rows)
    message = "observer s9 (80%): specify --exclude-observers s9"
    code, _, errors = cli("evaluate", root, "--method", "center")
    assert (code, message in errors) == (1, True)
    assert len(datasets.load(root, exclude_observers="s9")[0].fixations().points) == 90
    assert len(datasets.load(root, max_outside=0.8)[0].fixations().points) == 92
    code, output, errors = cli("gaze", root, "-o", "gaze")
    assert (code, message in errors) == (0, True)
    assert output.splitlines()[-1].split() == ["s9", "1", "10", "7", "1", "120", "80%"]
    assert Path("gaze/observers.csv").read_text().splitlines()[-1] == "s9,1,10,7,1,120"
    errors = cli("gaze", root, "--skip-first", "7", "--observers", "s0,s1", "-o", "last")[2]
    assert "with 6 fixations" in errors


def test_scanpaths_have_one_panel_per_trial(cli, tmp_path):
    points = [(30, 100), (130, 800), (-9, 200), (130, 200)]
    rows = [
        ("s", "a", 1, x, 30 if index < 3 else 100, duration)
        for index, (x, duration) in enumerate(points)
    ]
    root = write_dataset(tmp_path, [*rows, ("s", "a", 2, 80, 60, 200)])
    assert cli("gaze", root, "--scanpaths", "-o", "gaze")[0] == 0
    sheet = read_pixels("gaze/a.scanpaths.png").astype(int)
    assert sheet.shape[1] // 480 == 2
    panel = sheet[24:384, 8:488]  # the image at a scale of 3
    is_drawn = np.abs(panel - panel[0, 0]).max(axis=2) > 20
    assert is_drawn[91, 240]  # the first saccade
    assert not is_drawn[200, 391]  # no saccade across the out-of-bounds fixation
    assert is_drawn[:150, 391].sum() > 2 * is_drawn[:150, 91].sum() > 0  # the circle diameters
