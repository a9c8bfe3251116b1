"""Dataset layouts, on synthetic files in each format and on real files from ../shared."""

import cProfile
import json
from itertools import product

import h5py
import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat

from colorsal import datasets
from colorsal._util.tables import encode_csv
from tests.support import get_shared_path, make_blobs, read_pixels, write_image

IMAGE = make_blobs(30, 40)
MASK = np.zeros((30, 40), np.uint8)
MASK[5:20, 8:16] = 255
TRIALS = [np.array([[3, 20], [39, 0]]), np.array([[0, 29]])]  # 0-based x, y
POINTS = np.concatenate(TRIALS)
FIXATION_MAP = np.zeros((30, 40), np.uint8)
FIXATION_MAP[POINTS[:, 1], POINTS[:, 0]] = 1


def make_cell_array(*values):
    array = np.empty(len(values), object)
    array[:] = values
    return array


def make_struct_array(field, values):
    return np.array([(value,) for value in values], [(field, object)])


def write_mat(path, **variables):
    path.parent.mkdir(parents=True, exist_ok=True)
    savemat(path, variables)


def build_osie(root):
    write_image(root / "data/stimuli/1001.jpg", IMAGE)
    subjects = [{"fix_x": trial[:, 0] + 1.2, "fix_y": trial[:, 1] + 0.7} for trial in TRIALS]
    entry = {"img": "1001.jpg", "subjects": make_cell_array(*subjects, {"fix_x": [], "fix_y": []})}
    write_mat(root / "data/eye/fixations.mat", fixations=make_cell_array(entry))


def build_mit1003(root):
    write_image(root / "ALLSTIMULI/i1.jpeg", IMAGE)
    write_image(root / "__MACOSX/ALLSTIMULI/i2.jpeg", IMAGE)
    write_image(root / "ALLFIXATIONMAPS/i1fixPts.jpg", FIXATION_MAP * 255)
    write_image(root / "ALLFIXATIONMAPS/i1_fixMap.jpg", MASK, quality=100)


def build_pascal_s(root):
    write_image(root / "datasets/imgs/pascal/1.jpg", IMAGE)
    with h5py.File(root / "datasets/pascalFix.mat", "w") as file:
        file["table"] = np.array([POINTS[:, 1] + 1.0, POINTS[:, 0] + 1, [1, 1, 2]])
        file["fixCell"] = np.array([[file["table"].ref]], h5py.ref_dtype)


def build_cat2000(root):
    write_image(root / "trainSet/Stimuli/Art/001.jpg", IMAGE)
    write_image(root / "trainSet/Stimuli/Art/Output/001_SaliencyMap.jpg", IMAGE)
    write_image(root / "trainSet/FIXATIONMAPS/Art/001.jpg", MASK, quality=100)
    write_mat(root / "trainSet/FIXATIONLOCS/Art/001.mat", fixLocs=FIXATION_MAP)


def build_salicon(root):
    write_image(root / "images/val/COCO_val2014_000000000001.jpg", IMAGE)
    write_image(root / "images/test/COCO_test2014_000000000002.jpg", IMAGE)
    write_image(root / "val/COCO_val2014_000000000001.png", MASK)
    gaze = make_struct_array("fixations", [trial + 1 for trial in TRIALS])
    write_mat(root / "val/COCO_val2014_000000000001.mat", gaze=gaze)


def build_salicon_json(root, name="fixations_val2014.json"):
    write_image(root / "val/COCO_val2014_000000000001.jpg", IMAGE)
    content = {
        "images": [{"id": 1, "file_name": "COCO_val2014_000000000001.jpg"}],
        "annotations": [
            {"image_id": 1, "fixations": (trial[:, ::-1] + 1).tolist()} for trial in TRIALS
        ],
    }
    (root / name).write_text(json.dumps(content))


def build_salicon_2015(root):
    (root / "annotations").mkdir()
    build_salicon_json(root, "annotations/fixations_train2015r1.json")


def build_toronto(root):
    write_image(root / "fixdens/Original Image Set/2.jpg", IMAGE)
    densities = "fixdens/Density Maps produced from raw experimental eye tracking data"
    write_image(root / densities / "d2.jpg", MASK, quality=100)
    write_mat(
        root / "fixdens/origfixdata.mat", white=make_cell_array(FIXATION_MAP * 0, FIXATION_MAP)
    )


def build_nusef(root):
    write_image(
        root / "stimuli/tall.jpg", make_blobs(30, 20)
    )  # displayed at 512×768 with a left margin of 256
    write_image(root / "stimuli/1112_0.jpg", MASK)
    (root / "fix_data/tall").mkdir(parents=True)
    for observer, trial in enumerate(TRIALS):
        tracker_points = (trial // (2, 1) * 25.6 + (256, 0)) * (260 / 1024, 280 / 768)
        rows = "".join(f"1 2 3 4 12:00:01 0.2 0 0 {h} {v} 0 0 0 0 0\n" for h, v in tracker_points)
        text = f"[Header]\nCOLS=a b c\n{rows}[Fix Segment Summary]\n1 2\n"
        (root / f"fix_data/tall/{observer}.fix").write_text(text)


def build_ehinger(root):
    write_image(root / "Dataset_STIMULI/present/street.jpg", IMAGE)
    write_image(root / "Dataset_ContextOracle/street.jpg", MASK[:9])
    record = {
        "imgName": "street.jpg",
        "subdata": make_struct_array("fixXY", [trial + 1 for trial in TRIALS]),
    }
    write_mat(root / "Dataset_EyeData/street.mat", street=record)


def build_csv(root):
    write_image(root / "photos/Café.JPG", IMAGE)
    rows = ["Ann;C:\\lab\\photos\\café.jpg;3,2;20", "ann;CAFÉ;39;0", "Bo;photos/Café.JPG;-0,4;29"]
    text = "\n".join(["Subject;Image;X;Y", *rows, "Bo;café;-1;5", "Bo;café;;"])
    (root / "gaze.csv").write_text(text, "utf-8")


@pytest.mark.parametrize(
    ("build_dataset", "layout", "has_observers", "has_density"),
    [
        (build_osie, "nus", True, False),
        (build_mit1003, "mit1003", False, True),
        (build_pascal_s, "pascal-s", True, False),
        (build_cat2000, "cat2000", False, True),
        (build_salicon, "salicon", True, True),
        (build_salicon_json, "salicon", True, False),
        (build_salicon_2015, "salicon", True, False),
        (build_toronto, "toronto", False, True),
        (build_nusef, "nusef", True, False),
        (build_ehinger, "ehinger", True, False),
        (build_csv, "csv", True, False),
    ],
)
def test_fixation_layouts(tmp_path, build_dataset, layout, has_observers, has_density):
    build_dataset(tmp_path)
    dataset = datasets.load(tmp_path)
    (item,) = dataset
    assert (dataset.layout, dataset.without_truth) == (layout, [])
    fixations, expected = item.fixations(), POINTS // (2, 1) if layout == "nusef" else POINTS
    assert sorted(fixations.points.tolist()) == sorted(expected.tolist())
    assert fixations.outside == (2 if layout == "csv" else 0)
    assert item.density().shape == item.image().shape[:2]
    if has_observers:
        np.testing.assert_array_equal(fixations.first(1).points, expected[[0, 2]])
    else:
        with pytest.raises(ValueError, match="no observer IDs"):
            fixations.first(1)
    if has_density:
        np.testing.assert_allclose(item.density().astype(int), MASK, atol=3)
    (blurred,) = datasets.load(tmp_path, sigma=0.01)
    assert np.count_nonzero(blurred.density()) == 3


@pytest.mark.parametrize(
    ("image_name", "mask"),
    [
        ("images/a.jpg", "masks/a.png"),
        ("images/a.jpg", "ground_truth_mask/a.png"),
        ("pascal/a.jpg", "mask/a.png"),
        ("DUTS-TE/DUTS-TE-Image/a.jpg", "DUTS-TE/DUTS-TE-Mask/a.png"),
        ("Imgs/cats/A.JPEG", "GT/cats/a_gt.BMP"),
        ("a.png", "labels/a.png"),
        ("Imgs/a.jpg", "Imgs/a.png"),
    ],
)
def test_mask_layouts(tmp_path, image_name, mask):
    write_image(tmp_path / image_name, IMAGE)
    write_image(tmp_path / mask, MASK)
    dataset = datasets.load(tmp_path)
    (item,) = dataset
    assert (item.path, dataset.missing) == (tmp_path / image_name, 0)
    np.testing.assert_array_equal(item.mask(), MASK > 0)


def make_label_image(mask):
    image = Image.fromarray(mask // 255)
    image.putpalette([0, 0, 0, 128, 0, 0])
    return image


@pytest.mark.parametrize(
    "image",
    [
        Image.fromarray(MASK > 0),
        Image.fromarray(MASK // 255),
        Image.fromarray(MASK * np.uint16(257)),
        Image.fromarray(np.dstack([MASK] * 3)),
        Image.fromarray(np.dstack([MASK, MASK * 0, MASK * 0])),
        Image.fromarray(np.dstack([MASK * 0 + 255, MASK])),
        Image.fromarray(np.dstack([MASK * 0, MASK])),
        Image.fromarray(MASK).convert("P"),
        make_label_image(MASK),
    ],
    ids=[
        "1",
        "0/1",
        "16 bits",
        "rgb",
        "red",
        "white on transparent",
        "black on transparent",
        "P",
        "labels",
    ],
)
def test_mask_pixel_formats(tmp_path, image):
    write_image(tmp_path / "a.jpg", IMAGE)
    image.save(tmp_path / "a.png")
    np.testing.assert_array_equal(datasets.load(tmp_path)[0].mask(), MASK > 0)


@pytest.mark.parametrize("suffix", ["jpg", "tif", "png"])
def test_masks_match_the_exif_oriented_image(tmp_path, suffix):
    exif = Image.Exif()
    exif[0x0112] = 6
    for name, mask in (("a", MASK), ("b", MASK.T)):
        write_image(tmp_path / f"images/{name}.{suffix}", np.rot90(IMAGE), exif=exif)
        write_image(tmp_path / f"masks/{name}.png", mask)
    matching_item, transposed_item = datasets.load(tmp_path)
    assert matching_item.mask().shape == matching_item.image().shape[:2] == (30, 40)
    with pytest.raises(ValueError, match=r"b\.png: size 30×40 does not match .* 40×30"):
        transposed_item.mask()


def test_partial_dataset_reports_missing_files_and_loads_lazily(tmp_path):
    for name in ("images/a.bmp", "images/a.jpg", "images/b.jpg", "masks/a.png", "masks/c.png"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    dataset = datasets.load(tmp_path)
    assert [item.path.name for item in dataset] == ["a.jpg"]
    assert str(dataset) == (
        "masks: 1 images, 2 of 3 missing; 1 without image, such as c;"
        " 1 without ground truth, such as b"
    )


def test_ambiguous_image_directory_is_rejected(tmp_path):
    for name in ("left/a.jpg", "right/a.jpg", "masks/a.png"):
        write_image(tmp_path / name, MASK)
    with pytest.raises(ValueError, match="left, right\\): specify --images"):
        datasets.load(tmp_path)
    assert datasets.load(tmp_path, images=tmp_path / "right")[0].path.parent.name == "right"


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a,3,4", "a matches day/a and night/a"),
        ("day/a,0.25,0.75", "fractions of the image"),
        (",3,4", "line 2: the image name is empty"),
        ("z,3,4", "no image has ground truth .* such as z"),
    ],
)
def test_invalid_tables_are_rejected(tmp_path, rows, message):
    for name in ("day/a.jpg", "night/a.jpg"):
        write_image(tmp_path / name, IMAGE)
    (tmp_path / "fixations.csv").write_text(f"image,x,y\n{rows}")
    with pytest.raises(ValueError, match=message):
        datasets.load(tmp_path)


def test_missing_image_does_not_match_same_name_in_other_directory(tmp_path):
    write_image(tmp_path / "day/a.jpg", IMAGE)
    (tmp_path / "fixations.csv").write_text("image,x,y\nday/a.jpg,3,4\nnight/a.jpg,9,9\na,5,6")
    dataset = datasets.load(tmp_path)
    assert dataset[0].fixations().points.tolist() == [[3, 4], [5, 6]]
    assert dataset.without_photo == ["night/a.jpg"]


@pytest.mark.parametrize(
    "build_dataset", [build_osie, build_toronto, build_pascal_s, build_cat2000]
)
@pytest.mark.parametrize("fraction", [0, 0.1, 0.5, 0.9])
def test_truncated_file_error_names_the_file(tmp_path, build_dataset, fraction):
    build_dataset(tmp_path)
    (path,) = tmp_path.rglob("*.mat")
    path.write_bytes(path.read_bytes()[: int(fraction * path.stat().st_size)])
    with pytest.raises(ValueError, match=rf"{path.name}: corrupt"):
        datasets.load(tmp_path)[0].fixations()


def test_corrupt_compressed_file_error_names_the_file(tmp_path):
    path = tmp_path / "fixations.mat"
    savemat(path, {"fixations": IMAGE}, do_compression=True)
    path.write_bytes(path.read_bytes()[:140] + b"\xff" * 40 + path.read_bytes()[180:])
    with pytest.raises(ValueError, match=r"fixations\.mat: corrupt"):
        datasets.load(tmp_path)


def test_loading_is_linear_in_directory_count(tmp_path):
    def count_calls(count):
        for index, (subdirectory, suffix) in product(
            range(count), [("images", "jpg"), ("masks", "png")]
        ):
            (directory := tmp_path / f"{count}/{subdirectory}/{index}").mkdir(parents=True)
            (directory / f"a.{suffix}").touch()
        with cProfile.Profile() as profile:
            assert len(datasets.load(tmp_path / str(count))) == count
        return sum(entry.callcount for entry in profile.getstats())

    assert count_calls(100) < 11 * count_calls(10)


def test_explicit_image_directory_with_sibling_masks(tmp_path):
    for name in ("train/a.jpg", "train/a.png", "test/b.jpg", "test/b.png"):
        write_image(tmp_path / name, MASK)
    for options in ({}, {"masks": tmp_path / "test"}):
        (item,) = datasets.load(tmp_path, images=tmp_path / "test", **options)
        assert (item.path.name, item.mask_path.name) == ("b.jpg", "b.png")


@pytest.mark.parametrize(
    ("name", "layout", "present", "missing"),
    [
        ("ECSSD", None, 200, 800),
        ("PASCAL-S", None, 16, 834),
        ("PASCAL-S", "pascal-s", 16, 834),
        ("OSIE", None, 100, 600),
        ("MIT1003", None, 12, 991),
    ],
)
def test_real_datasets(name, layout, present, missing):
    dataset = datasets.load(get_shared_path(f"data/{name}"), layout)
    assert (len(dataset), dataset.missing) == (present, missing)
    for item in dataset.items[:12]:
        if isinstance(item, datasets.ObjectItem):
            np.testing.assert_array_equal(item.mask(), read_pixels(item.mask_path, "L") > 128)
        else:
            assert len(item.fixations().points) > 20 * (1 + item.fixations().outside)


def test_osie_fixations_match_the_reference():
    lines = get_shared_path("reference/fixation_metrics/fixations.csv").read_text().split()[1:]
    actual = {
        f"{item.name},{x},{y}"
        for item in datasets.load(get_shared_path("data/OSIE")).items[:10]
        for x, y in item.fixations().points
    }
    assert actual == set(lines)


def test_escaped_image_names_match_their_files(tmp_path):
    expected = {"-x": [[1, 2]], "=1+1": [[3, 4]], "@a": [[5, 6]], "'+b": [[7, 8]]}
    for name in expected:
        Image.new("RGB", (12, 12)).save(tmp_path / f"{name}.png")
    rows = [(name, *points[0]) for name, points in expected.items()]
    (tmp_path / "fixations.csv").write_bytes(encode_csv(["image", "x", "y"], rows))
    dataset = datasets.load(tmp_path)
    assert {item.name: item.fixations().points.tolist() for item in dataset} == expected
