"""Synthetic fixation tables in the export format of each tracker."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from colorsal import datasets
from colorsal._util.tables import Table
from tests.support import get_shared_path, make_blobs, read_pixels, write_image

SIZES = {"p0": (160, 120), "p1": (168, 120), "p2": (176, 120)}
# Observer, image, 1-based index in the trial, x, y
FIXATIONS = [
    (observer, name, index + 1, 108 + 3 * observer_index + 4 * index, 55 + image_index + 5 * index)
    for observer_index, observer in enumerate(["s1", "s2"])
    for image_index, name in enumerate(SIZES)
    for index in range(3)
]


@pytest.fixture
def root(tmp_path):
    for name, (width, height) in SIZES.items():
        write_image(tmp_path / f"study/images/{name}.jpg", make_blobs(height, width))
    return tmp_path / "study"


def write_table(path, header, rows, separator="\t", encoding="utf-8"):
    path.parent.mkdir(exist_ok=True)
    lines = [separator.join(map(str, row)) for row in [header.split(","), *rows]]
    path.write_bytes("\r\n".join([*lines, ""]).encode(encoding))


def convert_to_screen_coordinates(name, x, y):
    return x + (256 - SIZES[name][0]) // 2, y + 36


def write_eyelink_export(root):
    header = "RECORDING_SESSION_LABEL,TRIAL_INDEX,CURRENT_FIX_X,CURRENT_FIX_Y,NEXT_FIX_X,stimulus"
    rows = [
        [
            observer,
            1,
            *(f"{value:7},20" for value in convert_to_screen_coordinates(name, x, y)),
            ".",
            f"{name}.jpg",
        ]
        for observer, name, _, x, y in FIXATIONS
    ]
    write_table(root / "fixation report.xls", header, rows, encoding="utf-16")
    return {"screen": "256x192"}


def write_tobii_export(root, positions, get_cells, media="Media"):
    header = f"Participant name,Recording name,Presented {media} name,Eye movement type"
    empty_cells = [""] * len(positions.split(","))
    rows = [["s1", "R", "", "Fixation", 1, *get_cells("p0", 5, 5)]]  # during calibration
    for event_index, (observer, name, _, x, y) in enumerate(FIXATIONS, 2):
        rows += [
            [observer, "R", f"{name}.jpg", "Fixation", event_index, *get_cells(name, x, y)]
        ] * 4
        rows += [
            [observer, "R", f"{name}.jpg", event_type, event_index, *empty_cells]
            for event_type in ("Fixation", "Saccade")
        ]
    write_table(root / "Data Export.tsv", f"{header},Eye movement type index,{positions}", rows)


def write_tobii_media_export(root, fraction_unit="(MCSnorm)", pixel_unit=""):
    def get_cells(name, x, y):
        fraction_cells = (
            f"{value:.4f}".replace(".", ",") for value in np.divide((x, y), SIZES[name])
        )
        return [*convert_to_screen_coordinates(name, x, y), *fraction_cells]

    names = (
        f"Fixation point {axis} {unit}".strip()
        for unit in (pixel_unit, fraction_unit)
        for axis in "XY"
    )
    write_tobii_export(root, ",".join(names), get_cells)
    return {}


def write_tobii_export_with_units(root):
    return write_tobii_media_export(root, "[MCS norm]", "[DACS px]")


def write_tobii_screen_export(root):
    return write_tobii_export_with_units(root) | {"screen": (256, 192)}


def write_tobii_export_with_media_offset(root):
    names = "Fixation point X,Fixation point Y,Presented Media width,Presented Media height"
    names += ",Presented Media position X (DACSpx),Presented Media position Y (DACSpx)"
    write_tobii_export(
        root,
        names,
        lambda name, x, y: [2 * x + 9, 2 * y + 7, *np.multiply(SIZES[name], 2), 9, 7],
        "Stimulus",
    )
    return {}


def write_gazepoint_export(root):
    """Write expected_item file per observer. The position converges over a fixation's samples."""
    header = "MEDIA_ID,MEDIA_NAME,TIME(2024/08/22 08:28:26.460),FPOGX,FPOGY,FPOGID,FPOGV,USER,"
    for file_observer in ("s1", "s2"):
        rows = [
            [
                0,
                name,
                0.5,
                *np.divide(convert_to_screen_coordinates(name, x + drift, y), (256, 192)).round(5),
                index,
                valid,
                "",
                "",
            ]
            for observer, name, index, x, y in FIXATIONS
            for drift, valid in ((-4, 1), (0, 1), (30, 0))
            if observer == file_observer
        ]
        write_table(root / f"result/{file_observer}_all_gaze.csv", header, rows, ",")
    return {"fixations": root / "result", "screen": "256x192"}


def write_custom_columns(root):
    rows = [[observer, name, 0, x, y] for observer, name, _, x, y in FIXATIONS]
    write_table(root / "gaze.csv", "Wer,Bild,x,Blick X (px),Blick Y (px)", rows, ";")
    return {"columns": "observer=wer,image=Bild,x=Blick X (px), y=blick y"}


@pytest.mark.parametrize(
    "write_export",
    [
        *(write_eyelink_export, write_gazepoint_export, write_custom_columns),
        *(
            write_tobii_media_export,
            write_tobii_export_with_units,
            write_tobii_screen_export,
            write_tobii_export_with_media_offset,
        ),
    ],
)
def test_exports_yield_each_fixation_once(root, write_export):
    dataset = datasets.load(root, **write_export(root))
    assert ([item.name for item in dataset], dataset.missing) == (list(SIZES), 0)
    for item in dataset:
        points, observers, outside = item.fixations()
        assert points.tolist() == [[x, y] for _, name, _, x, y in FIXATIONS if name == item.name]
        assert (observers.tolist(), outside) == ([0, 0, 0, 1, 1, 1], 0)


@pytest.mark.parametrize("name", ["eyelink.tsv", "gazepoint.csv", "utf16.tsv", "screen.csv"])
def test_shared_examples_match_the_generic_table(name):
    directory = get_shared_path("inputs/gaze")
    screen = "256x192" if name == "screen.csv" else None
    expected = datasets.load(directory, fixations=directory / "plain.csv")
    actual = datasets.load(directory, fixations=directory / name, screen=screen)
    assert len(actual) == 3
    # Two of the files assume that all images have the width of the first.
    for expected_item, actual_item in zip(
        expected.items[: 3 if "tsv" in name else 1], actual, strict=False
    ):
        np.testing.assert_equal(expected_item.fixations()[:2], actual_item.fixations()[:2])


@settings(max_examples=20)
@given(
    st.integers(160, 2000),
    st.integers(120, 2000),
    st.sampled_from(datasets._coordinates.SCALING_MODES),
)
def test_screen_mapping_round_trip(root, width, height, shown):
    scale = {"centered": 1, "fitted": min(width / 160, height / 120)}.get(shown)
    scale_x, scale_y = (scale, scale) if scale else (width / 160, height / 120)
    points = [[0, 0], [159, 119], [30, 100]]
    rows = [
        ["p0", width / 2 + (x - 80) * scale_x, height / 2 + (y - 60) * scale_y] for x, y in points
    ]
    write_table(root / "f.csv", "image,x,y", rows, ",")
    (item,) = datasets.load(root, screen=(width, height), shown=shown)
    assert item.fixations().points.tolist() == points


@pytest.mark.parametrize(
    ("transform", "options", "message"),
    [
        (
            convert_to_screen_coordinates,
            {},
            "do not match the images: 4 of 18 are outside.*--screen 1920x1080",
        ),
        (lambda name, x, y: (x + 880, y + 480), {}, "18 of 18 are outside"),
        (lambda name, x, y: (x - 80, 60 - y), {}, "are outside"),
        (lambda name, x, y: (x / 4, y / 4), {}, "top left corner"),
        (convert_to_screen_coordinates, {"screen": "1920x1080"}, "check --screen and --shown"),
        (convert_to_screen_coordinates, {"screen": "100x100"}, "larger than the 100×100 screen"),
        (convert_to_screen_coordinates, {"screen": "wide"}, "such as 1920x1080, got 'wide'"),
        (convert_to_screen_coordinates, {"screen": "256x192", "shown": "big"}, "unknown shown"),
        (convert_to_screen_coordinates, {"columns": "z=depth"}, "unknown column 'z'"),
        (convert_to_screen_coordinates, {"columns": "x"}, "columns must have the form"),
        (
            convert_to_screen_coordinates,
            {"columns": "observer=who"},
            "no header with the column observer",
        ),
    ],
)
def test_mismatched_coordinate_system_is_rejected(root, transform, options, message):
    write_table(
        root / "f.csv",
        "image,x,y",
        [[name, *transform(name, x, y)] for _, name, _, x, y in FIXATIONS],
        ",",
    )
    with pytest.raises(ValueError, match=message):
        datasets.load(root, **options)


def test_screen_fractions_require_screen_if_aspect_ratios_differ(root):
    options = write_gazepoint_export(root)
    assert "assumed to fill the screen" in str(datasets.load(root, fixations=options["fixations"]))
    write_image(root / "images/p2.jpg", make_blobs(160, 120))
    with pytest.raises(ValueError, match="differ in aspect ratio"):
        datasets.load(root, fixations=options["fixations"])


def test_missing_image_column_error_suggests_columns_option(root):
    write_table(root / "f.tsv", "CURRENT_FIX_X,CURRENT_FIX_Y,scene", [[3, 4, "p0.jpg"]])
    with pytest.raises(ValueError, match=r"the column image: .*--columns image="):
        datasets.load(root)
    write_table(root / "none/f.csv", "MEDIA_NAME,FPOGX,FPOGY,FPOGV", [["p0", 0.5, 0.5, 0]])
    with pytest.raises(ValueError, match=r"none: found no fixation"):
        datasets.load(root, fixations=root / "none")
    (root / "none/f.csv").unlink()
    assert datasets.load(root, columns={"image": "scene"})[0].fixations().points.tolist() == [
        [3, 4]
    ]


def test_color_study_parses_the_table_once(cli, root, monkeypatch):
    rows = [
        [name, ("color", "gray")[observer == "s2"], *convert_to_screen_coordinates(name, x, y)]
        for observer, name, _, x, y in FIXATIONS
    ]
    write_table(root / "f.tsv", "image,version,CURRENT_FIX_X,CURRENT_FIX_Y", rows)
    parse_calls, parse = [], Table._read_table
    monkeypatch.setattr(Table, "_read_table", lambda *args: parse_calls.append(parse(*args)))
    errors = cli("study", "color", root, "--screen", "256x192", "--sigma", "3")[2]
    assert "3 of 3 " in errors
    assert len(parse_calls) == 1
    gray = datasets.load(root, screen="256x192", version="gray", sigma=3)[0]
    assert (gray.fixations().points[0].tolist(), gray.sigma) == ([111, 55], 3)


def test_gaze_density_overlay(cli, root):
    write_eyelink_export(root)
    code, _, errors = cli("gaze", root, "--screen", "256x192", "--sigma", "8")
    assert (code, "3 images with 18 fixations" in errors) == (0, True)
    assert sorted(path.name for path in Path("gaze").glob("*.png")) == [
        f"{name}.png" for name in SIZES
    ]
    assert cli("gaze", root, "--screen", "256x192", "-o", root / "overlays")[0] == 0
    assert datasets.load(root, screen="256x192")[0].path == root / "images/p0.jpg"
    overlay, image = read_pixels("gaze/p0.png").astype(int), read_pixels(root / "images/p0.jpg")
    assert overlay.shape == image.shape
    assert overlay[55, 108].tolist() == [255] * 3
    density = (overlay - 0.4 * image).sum(axis=2)
    assert density[64, 109] > density[60, 130] > density[110, 10]
