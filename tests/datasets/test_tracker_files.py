"""Event files, workbooks, directories and pysaliency files.

The files in files/pysaliency were written by pysaliency 0.2.22. The tracker files are synthetic.
"""

import shutil
from pathlib import Path

import numpy as np
import openpyxl
import pytest

from colorsal import datasets
from tests.support import make_blobs, write_image

FILES = Path(__file__).with_name("files")
LEFT_EYE = [
    [[82, 61], [109, 54], [121, 77]],
    [[86, 58], [114, 66], [47, 39]],
    [[90, 63], [118, 49], [101, 88]],
]
RIGHT_EYE = (np.array(LEFT_EYE) + np.array([2, -1])).tolist()
ASC_HEADER = "MSG 1 DISPLAY_COORDS 0 0 799 599\nMSG 2 TRIALID 1\n"


def load_file(path, **options):
    return datasets.load(FILES / "images", fixations=path, **options)


def load_text(tmp_path, text, **options):
    (tmp_path / "s1.txt").write_text(text)
    return load_file(tmp_path / "s1.txt", **options)


def list_points(dataset):
    return [item.fixations().points.tolist() for item in dataset]


def format_fixation(start, x, y):
    return f"EFIX R {start} {start + 298} 300 {x} {y} 900\n"


@pytest.mark.parametrize(
    ("name", "options", "expected", "duration"),
    [
        ("tobii_studio_samples.tsv", {}, LEFT_EYE, 102),
        (
            "tobii_studio_samples.tsv",
            {"columns": "x=FixationPointX,y=FixationPointY"},
            LEFT_EYE,
            102,
        ),
        (
            "tobii_studio_samples.tsv",
            {"columns": "image=MediaName,x=FixationPointX (MCSpx)"},
            LEFT_EYE,
            102,
        ),
        ("begaze_event_table.txt", {}, LEFT_EYE, 250),
        ("begaze_event_table.txt", {"eye": "right"}, RIGHT_EYE, 248),
        ("smi_events.txt", {}, LEFT_EYE, 250),
        ("smi_events.txt", {"eye": "right"}, RIGHT_EYE, 248),
        ("eyelink_imgload.asc", {}, LEFT_EYE, 252),
        ("eyelink_imgload.asc", {"eye": "right"}, RIGHT_EYE, 250),
        ("eyelink_trial_var.asc", {}, RIGHT_EYE, 250),
    ],
)
def test_tracker_files_preserve_order_and_durations(name, options, expected, duration):
    dataset = load_file(FILES / name, **options)
    assert list_points(dataset) == expected
    for fixations in (item.fixations() for item in dataset):
        assert (fixations.durations.tolist(), fixations.outside) == ([duration] * 3, 0)
        assert fixations.indices.tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("message", "options", "expected"),
    [
        ("IMGLOAD CENTER p0.jpg", {}, [100, 70]),
        ("IMGLOAD CENTER p0.jpg 440 320", {}, [60, 50]),
        ("IMGLOAD CENTER C:\\my images\\p0.jpg 400 300 320 240", {}, [90, 65]),
        ("IMGLOAD TOP_LEFT p0.jpg 400 300", {}, [20, 10]),
        ("IMGLOAD TOP_LEFT p0.jpg 400 300 80 60", {}, [40, 20]),
        ("IMGLOAD FILL ../p0.jpg", {}, [84, 62]),
        ("IMGLOAD CENTER p0.jpg 400 300", {"shown": "fitted"}, [84, 62]),
        ("TRIAL_VAR scene p0.jpg", {}, [100, 70]),
        ("TRIAL_VAR scene p0", {"columns": "image=scene", "screen": "840x620"}, [80, 60]),
    ],
)
def test_asc_image_geometry(tmp_path, message, options, expected):
    text = f"{ASC_HEADER}MSG 5 -2 !V {message}\n{format_fixation(10, 420, 310)}"
    assert list_points(load_text(tmp_path, text, **options)) == [[expected]]


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ([0, "p0", 1, "p1", 2], {"p0": [1], "p1": [6]}),  # a fixation before the first onset
        (["p0", 0, 1, "!V CLEAR 0 0 0", 2], {"p0": [0, 1]}),
        (["p0", 0, 1, "TRIAL_RESULT 0", 2], {"p0": [0, 1]}),
        ([0, 1, 2, "p0"], {"p0": [0, 1, 2]}),  # the message follows the viewing
        (["background", "p0", 0, "mask", 1], {"p0": [0]}),
    ],
)
def test_asc_fixations_are_assigned_by_display_time(tmp_path, lines, expected):
    text, time = ASC_HEADER, 1000
    for line in lines:
        if isinstance(line, int):
            text += format_fixation(time + 5, 320 + line, 300)
            time += 310
        else:
            text += f"MSG {time} {line if ' ' in line else f'!V IMGLOAD CENTER {line}.jpg'}\n"
    dataset = load_text(tmp_path, text)
    assert {item.name: item.fixations().points[:, 0].tolist() for item in dataset} == expected


@pytest.mark.parametrize("image_position", [0, 1, 2])
def test_asc_without_trial_ids_is_split_at_start(tmp_path, image_position):
    text = "MSG 1 GAZE_COORDS -400 300 400 -300\n"  # centered origin, y upwards
    for index in range(3):
        time = 1000 * index
        lines = [f"START {time + 5} RIGHT\n", format_fixation(time + 10, index, 10)]
        message_time = time + (0, 8, 400)[image_position]
        lines.insert(image_position, f"MSG {message_time} !V IMGLOAD CENTER p{index}.jpg\n")
        text += "".join(lines)
    assert list_points(load_text(tmp_path, text)) == [[[80 + 5 * index, 50]] for index in range(3)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("MSG 3 !V TRIAL_VAR page p0\n", "specify --columns image=NAME with one of page"),
        ("MSG 3 !V TRIAL_VAR cue p0.jpg\nMSG 3 !V TRIAL_VAR probe p1.jpg\n", "cue, probe"),
        ("MSG 3 !V IMGLOAD FILL p0.jpg\nMSG 4 !V IMGLOAD FILL p1.jpg\n", "simultaneously"),
        ("MSG 3 GAZE_COORDS 0 0 1023 767\n", "800×600 and 1024×768.*--screen"),
        ("EVENTS HREF RIGHT\n", "line 3: .* expected GAZE coordinates"),
        ("EFIX R 10 308 300 420 3\n", "line 3: invalid EFIX line"),
    ],
)
def test_ambiguous_asc_files_are_rejected(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        load_text(tmp_path, ASC_HEADER + text + format_fixation(10, 420, 310))


def test_asc_image_before_trial_id_is_rejected(tmp_path):
    text = "".join(
        f"MSG {index}000 !V IMGLOAD FILL p{index}.jpg\nMSG {index}001 TRIALID {index}\n"
        + format_fixation(1000 * index + 10, 50, 50)
        for index in range(3)
    )
    with pytest.raises(ValueError, match="before the first TRIALID"):
        load_text(tmp_path, text)


def test_smi_delimiters_and_lost_signal(tmp_path):
    text = (FILES / "smi_events.txt").read_text()
    for variant in (text.replace("\t", ","), text.replace(".00", ",00")):
        assert list_points(load_text(tmp_path, variant)) == LEFT_EYE
    dataset = load_text(tmp_path, text.replace("82.00\t61.00\t12", "0.00\t0.00\t12"))
    assert list_points(dataset) == [RIGHT_EYE[0], *LEFT_EYE[1:]]
    with pytest.raises(ValueError, match="no UserEvent message with an image name"):
        load_text(tmp_path, text.replace(".jpg", " started"))


def test_tobii_studio_media_size_rescales_coordinates(tmp_path):
    header = "MediaName,FixationIndex,FixationPointX (MCSpx),FixationPointY (MCSpx)"
    text = f"{header},MediaWidth,MediaHeight\n" + "p0.jpg,1,400,300,800,600\n" * 2
    assert list_points(load_text(tmp_path, text)) == [[[80, 60]]]
    text = f"{header}\np0.jpg,1,400,300"
    assert list_points(load_text(tmp_path, text, screen="1000x600", shown="fitted")) == [[[80, 60]]]


def test_screen_coordinates_require_a_resolution(tmp_path):
    write_image(tmp_path / "a.jpg", make_blobs(600, 800))
    path = tmp_path / "report.csv"
    path.write_text("image,CURRENT_FIX_X,CURRENT_FIX_Y\na,512,384")
    with pytest.raises(ValueError, match=r"screen pixels.*--screen 1920x1080"):
        datasets.load(tmp_path)
    assert list_points(datasets.load(tmp_path, screen="1024x768")) == [[[400, 300]]]
    for header, cells in (
        ("DISPLAY_COORDS", "0 0 1023 767"),
        ("RecordingResolution", "1024 x 768"),
        ("Recording resolution height,Recording resolution width", "768,1024"),
    ):
        path.write_text(f"image,CURRENT_FIX_X,CURRENT_FIX_Y,{header}\na,512,384,{cells}")
        assert list_points(datasets.load(tmp_path)) == [[[400, 300]]]


def test_generic_table_with_events_eyes_and_unsorted_rows(tmp_path):
    text = """subject,image,type,eye,fixation_index,x,y,duration
        a,p0,fixation,L,2,20,20,0.3\na,p0,fixation,L,2,20,20,0.3\na,p0,saccade,L,,15,15,0.02
        a,p0,fixation,R,1,11,11,0.2\na,p0,fixation,L,1,10,10,0.2"""
    fixations = load_text(tmp_path, text)[0].fixations()
    assert fixations.points.tolist() == [[10, 10], [20, 20]]
    assert fixations.durations.tolist() == [200, 300]


def test_unrelated_columns_with_reserved_names_are_ignored(tmp_path):
    text = "image,x,y,category,eye,duration\np0,5,5,face,left,long\np0,5,5,face,nose"
    assert list_points(load_text(tmp_path, text)) == [[[5, 5], [5, 5]]]
    with pytest.raises(ValueError, match="line 2: duration must be a number"):
        load_text(tmp_path, text.replace("nose", "nose,1"), min_duration=80)


def test_workbooks(tmp_path):
    path, workbook = tmp_path / "export.xlsx", openpyxl.Workbook()
    workbook.active.append(["notes"])
    sheet = workbook.create_sheet("data")
    for row in (["Title"], [], ["subject", "image", "x", "y"], [7, "p0", 10.625, "20"]):
        sheet.append(row)
    workbook.save(path)
    fixations = load_file(path)[0].fixations()
    assert (fixations.points.tolist(), fixations.observer_names) == ([[11, 20]], ["7"])
    sheet.append([7, "p0", "left", 3])
    workbook.save(path)
    with pytest.raises(ValueError, match="line 5: x must be a number"):
        load_file(path)
    workbook.copy_worksheet(sheet)
    workbook.save(path)
    with pytest.raises(ValueError, match=r"ambiguous worksheet \(data, data Copy\)"):
        load_file(path)
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(ValueError, match=r"export\.xlsx: corrupt"):
        load_file(path)


@pytest.fixture
def observer_directory(tmp_path):
    for index, name in enumerate(["p01", "p02", "p03_fixed", "p04"]):
        rows = "".join(f"p0,{10 + index},{y}\n" for y in (10, 20, 30))
        (tmp_path / f"{name}.csv").write_text(f"image,x,y\n{rows}")
    return tmp_path


def test_directory_reads_every_observer(observer_directory):
    (observer_directory / "participants.csv").write_text("subject,age\np01,30")
    (observer_directory / "p05_fixations.csv").write_text("image,x,y\np0,1,2")
    (observer_directory / "p05_all_gaze.csv").write_text("image,x,y\np0,1,2\np0,1,3")
    shutil.copy(FILES / "eyelink_imgload.asc", observer_directory / "p06.asc")
    dataset = load_file(observer_directory)
    assert {
        record.observer: record.fixation_count for record in dataset.compute_observer_quality()
    } == {
        "p01": 3,
        "p02": 3,
        "p03_fixed": 3,
        "p04": 3,
        "p05_fixations": 1,
        "p06": 9,
    }
    assert "skipped 2 other files, including p05_all_gaze.csv, participants.csv" in str(dataset)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("p03.csv", "image,x,y\np0,12,10\np0,12,20\np0,12,30", "contain the same fixations"),
        ("fixations.csv", "image,x,y\np0,1,2", r"p01\.csv: ambiguous file beside fixations"),
        ("p05.csv", "p0,1,2", r"p05\.csv: found no header"),
        ("late.csv", "scene,x,y\np0,1,2", r"late\.csv: found no header with the column image"),
    ],
)
def test_directory_with_an_invalid_file_is_rejected(observer_directory, name, text, message):
    (observer_directory / name).write_text(text)
    with pytest.raises(ValueError, match=message):
        load_file(observer_directory)


def test_detection_does_not_select_one_of_several_observers(observer_directory):
    shutil.copytree(FILES / "images", observer_directory / "images")
    with pytest.raises(ValueError, match="specify a file or directory with --fixations"):
        datasets.load(observer_directory)


@pytest.mark.parametrize(("directory", "names"), [("files", ["a", "b"]), ("arrays", ["0", "1"])])
def test_pysaliency_files(directory, names):
    dataset = datasets.load(FILES / "pysaliency" / directory)
    assert (dataset.layout, [item.name for item in dataset]) == ("pysaliency", names)
    # The values of x_int, y_int, subjects and lengths in pysaliency
    assert list_points(dataset) == [[[1, 2], [15, 11], [7, 0], [0, 5], [2, 6], [4, 7]], [[3, 9]]]
    fixations = dataset[0].fixations()
    assert [fixations.observer_names[index] for index in fixations.observers] == list("003300")
    assert (fixations.indices.tolist(), fixations.outside) == ([0, 1] * 3, 1)
    assert fixations.durations.tolist() == [250, 200, 300, 150, 120, 400]
    for item, name in zip(dataset, "ab", strict=True):
        expected = datasets.Item(name, FILES / f"pysaliency/files/stimuli/{name}.png").image()
        np.testing.assert_array_equal(item.image(), expected)
    filtered = datasets.load(FILES / "pysaliency" / directory, observers="0", skip_first=1)
    assert list_points(filtered) == [[[15, 11], [4, 7]], []]


def test_pysaliency_partial_and_invalid_copies(tmp_path):
    root = shutil.copytree(FILES / "pysaliency/files", tmp_path / "copy")
    (root / "stimuli/b.png").unlink()
    assert datasets.load(root).without_photo == ["b"]
    write_image(root / "stimuli/a.png", make_blobs(16, 12))
    with pytest.raises(ValueError, match=r"a\.png: the displayed shape is \(16, 12\)"):
        datasets.load(root)[0].fixations()
    with pytest.raises(ValueError, match="expected the type Fixations"):
        datasets.load(root, fixations=root / "stimuli.hdf5")
