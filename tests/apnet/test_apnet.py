"""Most tests use a small random VGG. A few use the pretrained DINOv2."""

import json
import pickle
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

import colorsal
from colorsal import apnet, datasets, metrics
from colorsal._models import checkpoints, hub
from colorsal._models.apnet import get_shipped_path, network
from colorsal._models.backbones.base import Backbone, convert_to_batch
from colorsal._models.backbones.vgg import VggStreams
from colorsal._training.checkpoint_writer import write_checkpoint
from colorsal.apnet import training
from colorsal.data import DEFAULT_PRIOR
from colorsal.priors import ColorPrior
from tests.support import (
    get_shared_path,
    load_sample,
    make_noise,
    read_pixels,
    write_image,
    write_small_vgg,
)


@pytest.fixture(scope="module")
def vgg(tmp_path_factory):
    return write_small_vgg(tmp_path_factory.mktemp("vgg"))


@pytest.fixture(scope="module")
def dataset_directory(tmp_path_factory):
    """A dataset with one fixation per image, on a yellow square."""
    directory, rows = tmp_path_factory.mktemp("spots"), ["image,x,y"]
    for index, (x, y) in enumerate(np.random.default_rng(0).integers(15, (105, 75), (10, 2))):
        photo = make_noise(90, 120, index) // 16 + 110
        photo[y - 6 : y + 6, x - 6 : x + 6] = 255, 255, 0
        write_image(directory / f"{index}.png", photo)
        rows.append(f"{index},{x},{y}")
    (directory / "fixations.csv").write_text("\n".join(rows))
    return directory


def start_training(dataset_directory, vgg, output_directory, **options):
    items = datasets.load(dataset_directory).items
    return training.train(
        "apnet", items[:3], items[3:4], output_directory, backbone=vgg, backend="cpu", **options
    )


@pytest.fixture(scope="module")
def checkpoint(dataset_directory, vgg, tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("run")
    list(start_training(dataset_directory, vgg, output_directory, epochs=1))
    return output_directory / training.CHECKPOINT


@pytest.fixture(scope="module")
def dino():
    try:
        return hub.download_backbone(hub.DINO)
    except OSError as error:
        pytest.skip(str(error))


def test_feature_shapes_and_gate_match_the_paper(vgg):
    streams = VggStreams(vgg)
    with torch.no_grad():
        assert streams(torch.rand(1, 3, 60, 90)).shape == (1, 16, 24, 32)
        assert streams(torch.rand(1, 3, 90, 60)).shape == (1, 16, 32, 24)
        features = torch.rand(1, 16, 24, 32)
        changed = features.clone()
        changed[..., :8] *= 50  # only the gate propagates this change to the right side
        for name, is_propagated in (("apnet", True), ("n-apnet", False)):
            head = apnet.FixationModel(name, streams).head
            assert torch.equal(head(features)[..., 20:], head(changed)[..., 20:]) != is_propagated


def test_a_model_is_a_module_that_takes_batches(checkpoint, vgg):
    model = apnet.load("apnet", checkpoint=checkpoint, backbone=vgg)
    images = torch.rand(2, 3, 45, 70, generator=torch.Generator().manual_seed(0))
    with torch.no_grad():
        log_densities = model(images)
        torch.testing.assert_close(model(images[1:]), log_densities[1:], atol=1e-4, rtol=0)
    assert log_densities.shape == (2, 45, 70)
    torch.testing.assert_close(log_densities.exp().sum((1, 2)), torch.ones(2))


def test_map_density_and_prior(checkpoint, vgg):
    options = {"checkpoint": checkpoint, "backbone": vgg}
    saliency = colorsal.saliency(load_sample(), "apnet", **options)
    assert (saliency.shape, saliency.dtype, saliency.max()) == ((100, 150), np.float32, 1)
    np.testing.assert_allclose(
        apnet.density(load_sample(), "apnet", **options), saliency / saliency.sum(), rtol=1e-5
    )
    expected = ColorPrior.load(DEFAULT_PRIOR).apply(saliency, load_sample())
    assert (expected != saliency).any()
    for prior in (True, DEFAULT_PRIOR, ColorPrior.load(DEFAULT_PRIOR)):
        np.testing.assert_array_equal(
            colorsal.saliency(load_sample(), "apnet", prior=prior, **options), expected
        )
    assert colorsal.saliency(make_noise(1, 1)[..., 0], "apnet", **options).tolist() == [[1]]


@pytest.mark.parametrize("recipe", ["frozen", "paper"])
def test_resumed_run_gives_the_same_weights(dataset_directory, vgg, tmp_path, recipe):
    options = {"recipe": recipe, "epochs": 2, "mirror": True}
    expected_losses = list(start_training(dataset_directory, vgg, tmp_path / "complete", **options))
    assert (
        list(islice(start_training(dataset_directory, vgg, tmp_path / "resumed", **options), 1))
        == expected_losses[:1]
    )
    assert (
        list(start_training(dataset_directory, vgg, tmp_path / "resumed", **options))
        == expected_losses
    )
    expected, actual = (
        (tmp_path / run / training.CHECKPOINT).read_bytes() for run in ("complete", "resumed")
    )
    assert expected == actual
    tuned = apnet.load(
        "apnet", checkpoint=tmp_path / "complete" / training.CHECKPOINT, backbone=vgg
    )
    pretrained = VggStreams(vgg)
    is_unchanged = map(
        torch.equal, tuned.backbone.parameters(), pretrained.parameters(), strict=True
    )
    assert all(is_unchanged) == (recipe == "frozen")
    with pytest.raises(ValueError, match="pass --overwrite"):
        list(start_training(dataset_directory, vgg, tmp_path / "complete", seed=1, **options))


def test_fine_tuning_keeps_a_trained_backbone(dataset_directory, vgg, tmp_path):
    list(start_training(dataset_directory, vgg, tmp_path / "paper", recipe="paper", epochs=1))
    start_path = tmp_path / "paper" / training.CHECKPOINT
    losses = list(
        start_training(dataset_directory, vgg, tmp_path / "tuned", start=start_path, epochs=2)
    )
    start_weights, start_metadata = checkpoints.read_tensors(start_path)
    weights, metadata = checkpoints.read_tensors(tmp_path / "tuned" / training.CHECKPOINT)
    initial_loss = metadata["initial_validation_loss"]
    assert initial_loss == pytest.approx(start_metadata["validation_loss"], rel=0.02)
    assert metadata["validation_loss"] == min(initial_loss, *(loss for _, loss in losses))
    for key, tensor in start_weights.items():
        if key.startswith("backbone.") or key == "head.scale":
            assert torch.equal(weights[key], tensor)
    with pytest.raises(ValueError, match="is an input"):
        list(
            start_training(
                dataset_directory, vgg, start_path.parent, start=start_path, overwrite=True
            )
        )


@pytest.mark.parametrize("name", ["apnet", "n-apnet"])
@pytest.mark.parametrize("validation_losses", [[1, 3, 2, 4], [3, 1, 2, 4], [4, 3, 2, 1]])
def test_best_epoch_survives_interruptions(
    dataset_directory, vgg, tmp_path, monkeypatch, name, validation_losses
):
    def compute_scripted_loss(run):
        snapshots.append(run.task.model.head.reduce.weight.detach().clone())
        return validation_losses[len(snapshots) - 1]

    snapshots, items = [], datasets.load(dataset_directory).items
    start_path, path = tmp_path / "start.safetensors", tmp_path / "out" / training.CHECKPOINT
    head = apnet.FixationModel(name, VggStreams(vgg)).head
    write_checkpoint(start_path, head.state_dict(prefix="head."), {"model": name})
    monkeypatch.setattr(training.TrainingRun, "_compute_validation_loss", compute_scripted_loss)
    options = {"start": start_path, "epochs": 3, "backbone": vgg, "cache": vgg / "features"}
    for epoch_count in (1, 2, None):
        path.unlink(missing_ok=True)
        list(
            islice(training.train(name, items[:1], items[1:2], path.parent, **options), epoch_count)
        )
    weights, metadata = checkpoints.read_tensors(path)
    assert metadata["epoch"] == np.argmin(validation_losses)
    assert torch.equal(weights["head.reduce.weight"], snapshots[metadata["epoch"]])


def test_command_fine_tunes_the_shipped_head(cli, dataset_directory, dino):
    options = "--from=shipped", "--model=apnet-dino", "--epochs=2", "--sigma=5"
    code, _, stderr = cli("train", dataset_directory, *options, "--validation", "3", "9")
    metadata = checkpoints.read_tensors(Path("training/checkpoint.safetensors"))[1]
    assert code == 0
    assert f"{metadata['initial_validation_loss']:.4f} before fine-tuning" in stderr
    assert metadata["validation_loss"] < metadata["initial_validation_loss"]


def test_command_learns_fixations(cli, dataset_directory, dino):
    options = "--validation", "8", "9", "--epochs", "15", "--sigma", "5", "--backbone", dino
    assert cli("train", dataset_directory, *options)[0] == 0
    losses = np.loadtxt("training/loss.csv", delimiter=",", skiprows=1)
    assert losses[-1, 2] < losses[0, 2] / 2
    assert read_pixels("training/loss.png").std() > 0
    assert (
        "/" not in checkpoints.read_tensors(Path("training/checkpoint.safetensors"))[1]["command"]
    )
    method = "apnet-dino:checkpoint=training/checkpoint.safetensors"
    assert cli("map", dataset_directory / "9.png", "-o", "out", "--method", method)[0] == 0
    assert (
        metrics.nss(
            read_pixels("out/9.png", "L"), datasets.load(dataset_directory)[9].fixations().points
        )
        > 3
    )


class PicklePayload:
    def __reduce__(self):
        return Path.touch, (Path("executed"),)


def test_invalid_checkpoints_are_rejected(checkpoint, vgg, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tensors, metadata = checkpoints.read_tensors(checkpoint)
    Path("pickle").write_bytes(pickle.dumps(PicklePayload()))
    save_file(tensors, "bare")
    write_checkpoint(Path("partial"), dict(list(tensors.items())[1:]), metadata)
    write_checkpoint(Path("newer"), tensors, metadata | {"format_version": 2})
    for name, path, message in [
        ("apnet", "pickle", "not a colorsal checkpoint"),
        ("apnet", "bare", "not a colorsal checkpoint"),
        ("apnet", "partial", "does not match"),
        ("apnet", "newer", "needs a newer colorsal"),
        ("n-apnet", checkpoint, "expected a checkpoint of 'n-apnet', got 'apnet'"),
        ("apnet", None, "trained on another backbone"),
    ]:
        with pytest.raises(ValueError, match=message):
            colorsal.saliency(load_sample(), name, checkpoint=path, backbone=vgg)
    assert not Path("executed").exists()
    with pytest.raises(OSError, match=r"has no model\.safetensors"):
        apnet.load(backbone="nowhere")


@pytest.mark.skipif(torch.cuda.is_available(), reason="torch has CUDA")
def test_cuda_never_falls_back():
    with pytest.raises(OSError, match="torch finds no CUDA device"):
        colorsal.saliency(load_sample(), "apnet-dino", backend="cuda")


@pytest.mark.parametrize("name", apnet.MODELS)
def test_shipped_heads(name):
    path = get_shipped_path(name)
    tensors, metadata = checkpoints.read_tensors(path)
    assert path.stat().st_size <= 2_000_000
    assert metadata["command"].startswith(f"colorsal train OSIE --model {name} ")
    assert "/" not in json.dumps(metadata)
    channels = len(tensors["head.scale"])
    assert channels == (1152 if name == "apnet-dino" else 1024)
    backbone = Backbone()
    backbone.channels = channels
    assert network.build_model(name, backbone, tensors).name == name


def test_apnet_dino_predicts_real_fixations_offline(dino, monkeypatch):
    monkeypatch.setattr(hub, "hf_hub_download", None)
    model, scores = apnet.load(), []
    for item in datasets.load(get_shared_path("data/OSIE")).items[:4]:
        photo, points = item.image(), item.fixations().points
        with torch.no_grad():
            expected = model(convert_to_batch(photo, (600, 800)))[0].exp().numpy()
        actual = colorsal.saliency(photo, "apnet-dino")
        assert metrics.cc(actual, expected) > 0.99
        scores.append([metrics.nss(m, points) for m in (actual, colorsal.saliency(photo, "gbvs"))])
    apnet_nss, gbvs_nss = np.mean(scores, axis=0)
    assert apnet_nss > gbvs_nss + 1
