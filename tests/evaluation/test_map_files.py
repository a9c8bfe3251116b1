import h5py
import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat

from colorsal import datasets, evaluation, metrics
from colorsal.datasets import Item
from tests.evaluation.conftest import NAMES
from tests.support import write_image

VALUES = np.random.default_rng(0).integers(0, 2048, (6, 8)).astype(float)


def save_hdf5_mat(path, values):
    with h5py.File(path, "w", userblock_size=512) as file:
        file["saliency"] = values.T
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


def load_map(directory):
    return evaluation.Maps(directory).map(Item("a", directory / "a.jpg"), None)


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("a.npy", np.save),
        ("a.npy", lambda path, values: np.save(path, values[None, None].astype(np.float16))),
        ("a.npy", lambda path, values: np.save(path, np.asfortranarray(values, ">i4"))),
        ("a.npz", np.savez_compressed),
        ("a.mat", lambda path, values: savemat(path, {"map": values, "sigma": 3, "by": "me"})),
        ("a.MAT", save_hdf5_mat),
        ("a.png", lambda path, values: Image.fromarray(values.astype(np.uint16)).save(path)),
        ("a.tif", lambda path, values: Image.fromarray(values.astype(np.float32)).save(path)),
    ],
)
def test_every_format_is_read_at_full_precision(tmp_path, name, save):
    save(tmp_path / name, VALUES)
    write_image(tmp_path / "a.jpg", np.zeros((6, 8), np.uint8))  # a preview has lower priority
    np.testing.assert_array_equal(load_map(tmp_path), VALUES)


@pytest.mark.parametrize(
    ("name", "save", "message"),
    [
        ("a.npy", lambda path: np.save(path, np.zeros((6, 8, 3))), r"\(6, 8, 3\)"),
        ("a.npy", lambda path: np.save(path, np.array([{}])), "cannot read"),
        ("a.npy", lambda path: np.save(path, VALUES * np.nan), "NaN"),
        ("a.npz", lambda path: np.savez(path, x=np.array([{}])), "cannot read"),
        ("a.mat", lambda path: savemat(path, {"x": VALUES, "y": VALUES}), r"x \(6, 8\).* y "),
        *((f"a.{suffix}", lambda path: path.touch(), "cannot read") for suffix in ("npy", "mat")),
    ],
)
def test_an_invalid_file_is_named(tmp_path, name, save, message):
    save(tmp_path / name)
    with pytest.raises(ValueError, match=f"{name}: .*{message}"):
        load_map(tmp_path)


def test_an_integer_image_is_not_a_log_density(cli, mask_dataset):
    code, _, errors = cli("evaluate", mask_dataset, "--log-densities", "set/masks")
    assert code == 1
    assert "png: a log density must be floating-point, got dtype uint8" in errors


def test_saved_fixation_maps_have_the_kl_of_their_method(cli, mask_dataset, tmp_path):
    (tmp_path / "f.csv").write_text("image,x,y\na,30,20\na,2,2\nb,78,58")
    dataset = datasets.load(mask_dataset / "images", fixations=tmp_path / "f.csv")
    assert cli("map", mask_dataset / "images", "--method", "gaze", "-o", "maps")[0] == 0
    assert evaluation.Maps("maps").map(dataset[0], None).dtype == np.uint16
    expected, actual = evaluation.evaluate(
        dataset, ["gaze", evaluation.Maps("maps")]
    ).scores.values()
    assert actual["kl"] == pytest.approx(expected["kl"], abs=0.02)


@pytest.mark.parametrize("step", [1, 2])
def test_a_16_bit_png_has_the_kl_of_its_float_map(mask_dataset, tmp_path, step):
    (tmp_path / "f.csv").write_text("image,x,y\na,30,20\na,60,40")
    dataset = datasets.load(mask_dataset / "images", fixations=tmp_path / "f.csv")
    saliency = np.maximum(metrics.density_map([(30, 20)], (60, 80), 4), 0.001)[::step, ::step]
    Image.fromarray(np.rint(saliency * 65535).astype(np.uint16)).save(tmp_path / "a.png")
    methods = [lambda image: saliency, evaluation.Maps(tmp_path / "{}.png")]
    expected, actual = evaluation.evaluate(dataset, methods).scores.values()
    assert actual["kl"] == pytest.approx(expected["kl"], abs=0.02)


@pytest.mark.parametrize("shape", [(80, 60), (40, 30), (161, 120)])
def test_transposed_maps_are_rejected(cli, mask_dataset, shape):
    for name in NAMES:
        write_image(f"maps/{name}.png", np.zeros(shape, np.uint8))
    code, _, errors = cli("evaluate", mask_dataset, "--maps", "maps")
    assert code == 1
    assert f"the map is {shape[1]}×{shape[0]}, but the image is 80×60" in errors


def test_a_model_with_a_fixed_output_size_is_not_transposed(mask_dataset):
    for kind in ("images", "masks"):
        write_image(mask_dataset / f"{kind}/square.png", np.zeros((50, 50), np.uint8))
    dataset = datasets.load(mask_dataset)
    assert evaluation.evaluate(dataset, [lambda image: np.eye(80, 60)]).images == 6
    with pytest.raises(ValueError, match="transpose or rotate"):
        evaluation.evaluate(dataset, [lambda image: image[..., 0].T])
    with pytest.raises(ValueError, match="transposed"):
        evaluation.Accumulator().add(np.eye(80, 60), np.eye(60, 80))
