import re
import shutil
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn import functional

import colorsal
from colorsal import datasets
from colorsal._models.backbones.mobilenet import FrozenStridedConv
from colorsal._models.cache import FileVersion
from colorsal._models.subject.network import SubjectNetwork
from colorsal._models.subject.predictor import load_session
from colorsal._training import augmentation, onnx_export
from colorsal._training.checkpoint_writer import write_checkpoint
from colorsal._training.loop import TrainingRun
from colorsal._training.tasks.learned import LearnedTask
from colorsal._training.tasks.subject import SubjectTask
from tests.support import compute_iou, load_sample, make_blobs, write_image


def make_striped_sample(seed):
    """Return an image whose left third is gray, and the mask of that third."""
    mask = np.zeros((64, 96), np.uint8)
    mask[:, :32] = 255
    return np.where(mask[..., None], 128, make_blobs(64, 96, seed)).astype(np.uint8), mask


@pytest.fixture
def dataset_directory(tmp_path):
    for index in range(7):
        image, mask = make_striped_sample(index)
        write_image(tmp_path / "data" / "images" / f"{index}.png", image)
        write_image(tmp_path / "data" / "masks" / f"{index}.png", mask)
    return tmp_path / "data"


@pytest.fixture
def small_input_sizes(monkeypatch):
    monkeypatch.setattr("colorsal._training.tasks.subject._SIDE_LENGTHS", (64, 64, 96, 96, 96))


def test_onnx_export_matches_torch(tmp_path):
    torch.manual_seed(0)
    network, images = (
        SubjectNetwork(),
        torch.tensor(np.stack([load_sample(160, 160), make_blobs(160, 160)])),
    )
    with torch.no_grad():
        for _ in range(20):  # updates the running statistics of the batch norms
            network(images[:, ::2, ::2][:, :64, :64].float())
    path = tmp_path / "a.onnx"
    write_checkpoint(path, onnx_export.export_subject_network(network), {})
    for size in (96, 160):
        inputs = images[:1, :size, :size].contiguous()
        exported = load_session(FileVersion.from_path(path), size, False).run(inputs.numpy())
        with torch.no_grad():
            trained = network.eval()(inputs.float())
            reloaded = onnx_export.load_subject_network(path).eval()(inputs.float())
        for head, logits in exported.items():
            expected = getattr(trained, head)[:, 0].numpy()
            # The file stores float16, so only the reloaded network matches closely.
            assert np.abs(logits - expected).max() < 0.03 * np.ptp(expected)
            np.testing.assert_allclose(logits, getattr(reloaded, head)[:, 0], atol=1e-3)


@pytest.mark.parametrize(("size", "side_length"), [(3, 8), (5, 8), (5, 7)])
def test_strided_convolution_gradient_matches_torch(size, side_length):
    layer, features = FrozenStridedConv(4, size), torch.randn(2, 4, side_length, side_length)
    gradients = []
    for convolve in (layer, lambda x: functional.conv2d(x, layer.weight, None, 2, size // 2, 1, 4)):
        inputs = features.clone().requires_grad_()
        convolve(inputs).square().sum().backward()
        gradients.append(inputs.grad)
    torch.testing.assert_close(*gradients)


def test_augmentation_keeps_image_and_mask_aligned():
    mask = np.zeros((augmentation.SIDE_LENGTH, augmentation.SIDE_LENGTH), np.uint8)
    mask[60:150, 40:200] = 255
    image = torch.tensor(np.dstack([mask, 0 * mask, ~mask]))
    sample, rng = augmentation.Sample(image, torch.tensor(mask), None), np.random.default_rng(0)
    scores = []
    for _ in range(150):
        view = augmentation.augment_sample(sample, [sample], 64, rng)
        is_foreground, redness = view.mask[0].numpy() > 0.5, (view.image[0] - view.image[2]).numpy()
        assert 0 <= view.image.min() <= view.image.max() <= 255
        scores.append(compute_iou(redness > (redness.max() + redness.min()) / 2, is_foreground))
    assert np.percentile(scores, 20) > 0.9  # the other views are grayscale or synthetic shapes


def test_fine_tuning_learns_resumes_and_restores_its_checkpoint(
    cli, dataset_directory, small_input_sizes
):
    arguments = (
        "train",
        dataset_directory,
        "--from",
        "shipped",
        "--validation",
        "6",
        "6",
        "--epochs",
        "8",
    )
    code, _, report = cli(*arguments, "-o", "complete")
    assert code == 0
    assert report.endswith("--method subject:checkpoint=complete/checkpoint.onnx\n")
    loss_before, loss_after = re.search(r"(\S+) before fine-tuning, (\S+) after", report).groups()
    losses = np.loadtxt("complete/loss.csv", delimiter=",", skiprows=1)[:, 2]
    assert float(loss_before) > float(loss_after) == round(losses.min(), 4)
    image, mask = make_striped_sample(6)
    tuned = colorsal.cut(image, method="subject:size=96:checkpoint=complete/checkpoint.onnx")
    assert compute_iou(tuned, mask > 0) > compute_iou(colorsal.cut(image, size=96), mask > 0) + 0.2

    items = datasets.load(dataset_directory).items
    task = SubjectTask("subject", items[:6], items[6:], cache=Path(), start="shipped", epochs=8)
    assert len(list(islice(TrainingRun(task, Path("out")).iter_epochs(), 5))) == 5
    for _ in range(2):  # the second iteration restores the deleted checkpoint
        assert cli(*arguments, "-o", "out")[0] == 0
        path = Path("out/checkpoint.onnx")
        assert path.read_bytes() == Path("complete", path.name).read_bytes()
        path.unlink()


def test_fine_tuning_keeps_the_initial_weights_if_no_epoch_is_better(
    cli, dataset_directory, small_input_sizes
):
    image = load_sample(96, 64)
    write_image(dataset_directory / "images/6.png", image)
    write_image(dataset_directory / "masks/6.png", colorsal.cut(image, method="subject:size=96"))
    code, _, report = cli(
        "train", dataset_directory, "--from=shipped", "--validation", "6", "6", "--epochs=2"
    )
    assert code == 0
    assert "has the initial weights" in report
    assert "use it with" not in report
    np.testing.assert_array_equal(
        colorsal.saliency(image, "subject", checkpoint="training/checkpoint.onnx"),
        colorsal.saliency(image, "subject"),
    )


def test_runs_from_scratch_share_one_feature_cache(cli, dataset_directory, small_input_sizes):
    shutil.copytree(dataset_directory / "images", "gaze")
    rows = "".join(f"{index}.png,{20 + index},30\n" for index in range(7))
    Path("gaze/fixations.csv").write_text(f"image,x,y\n{rows}")
    for name in "3456":
        (dataset_directory / "masks" / f"{name}.png").unlink()
    for model, options, name in (
        ("subject", ["--gaze", "gaze"], "checkpoint.onnx"),
        ("subject-dino", [], "checkpoint.safetensors"),
    ):
        arguments = "--model", model, *options, "--epochs", "1", "--cache", "cache", "-o", model
        assert cli("train", dataset_directory, *arguments)[0] == 0
        saliency = colorsal.saliency(load_sample(), model, checkpoint=f"{model}/{name}")
        assert 0 < np.ptp(saliency) <= 1
        first_path, *other_paths = sorted(Path("cache").iterdir())
        assert len(other_paths) == 2
        first_path.write_bytes(b"")  # simulates a power failure
        if model == "subject":
            assert cli("train", "gaze", "--from", f"{model}/{name}", "--epochs", "1")[0] == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--model learned --from shipped", "--from does not apply to learned"),
        ("--model subject --mirror", "--mirror does not apply to subject"),
        ("--model gaze --from shipped", "gaze requires a dataset of fixations"),
        ("--from shipped --cache c", "--cache do not apply to fine-tuning"),
        ("--gaze-validation 1 2", "requires --gaze"),
        ("--backend numba", "no numba backend"),
        ("--model subject --backend numba", "no numba backend"),
        ("--model subject-dino --backend numba", "no numba backend"),
        ("-o existing", "loss.csv was not written by colorsal"),
    ],
)
def test_invalid_arguments_are_rejected(cli, dataset_directory, arguments, message):
    path = Path("existing/loss.csv")
    path.parent.mkdir()
    path.write_text("user data")
    code, _, stderr = cli("train", dataset_directory, *arguments.split())
    assert (code, message in stderr, path.read_text()) == (1, True, "user data")


def test_modified_files_and_other_runs_require_overwrite(cli, dataset_directory):
    arguments, path = ("train", dataset_directory, "--epochs", "1"), Path("training/checkpoint.npz")
    assert cli(*arguments)[0] == 0
    expected = path.read_bytes()
    for name in (path.name, "state.safetensors"):
        path.with_name(name).write_text("user data")
        assert f"{name} was modified" in cli(*arguments)[2]
        assert path.with_name(name).read_text() == "user data"
        assert cli(*arguments, "--overwrite")[0] == 0
        assert path.read_bytes() == expected
    assert "pass --overwrite" in cli(*arguments, "--seed=1")[2]
    assert path.read_bytes() == expected
    assert cli(*arguments, "--seed=1", "--overwrite")[0] == 0
    assert path.read_bytes() != expected
    assert cli(*arguments, "--seed=1")[0] == 0


def test_concurrent_run_is_rejected(cli, dataset_directory):
    items = datasets.load(dataset_directory).items
    epochs = TrainingRun(LearnedTask(items[:2], items[6:], epochs=2), Path("out")).iter_epochs()
    next(epochs)
    code, _, stderr = cli("train", dataset_directory, "--seed=1", "--overwrite", "-o", "out")
    assert (code, "another run is writing" in stderr) == (1, True)
    assert len(list(epochs)) == 1
