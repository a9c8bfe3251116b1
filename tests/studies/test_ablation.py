import json
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from colorsal._models.backbones import vgg
from colorsal._util import optional_dependencies
from colorsal.studies.ablation import ablate, degraded
from tests.support import make_noise, write_image, write_small_vgg


def write_class_directories(directory, **patterns):
    for name, pattern in patterns.items():
        for seed in range(10):
            write_image(
                directory / name / f"{seed}.png",
                (make_noise(32, 32, seed) // 8 + pattern).astype(np.uint8),
            )
    return directory


def build_classifier():
    torch.manual_seed(0)
    layers = nn.Conv2d(3, 32, 3), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(32, 9)
    return nn.Sequential(*layers)


def compute_accuracies(result):
    return {condition: result.correct(condition).mean() for condition in result.predictions}


@pytest.mark.parametrize("epochs", [0, 1])
def test_classes_that_differ_in_color_need_color(tmp_path, epochs):
    model = build_classifier()
    initial_parameters = [parameter.clone() for parameter in model.parameters()]
    directory = write_class_directories(tmp_path, red=(196, 0, 0), green=(0, 100, 0))  # same luma
    accuracies = compute_accuracies(ablate(directory, model, size=32, epochs=epochs))
    assert accuracies["intact"] == accuracies["blur 15"] == 1
    assert accuracies["gray"] == 0.5
    assert all(map(torch.equal, initial_parameters, model.parameters(), strict=True))


def test_classes_that_differ_in_orientation_need_edges(tmp_path):
    stripes = np.arange(32)[:, None] % 2 * 200
    accuracies = compute_accuracies(
        ablate(
            write_class_directories(tmp_path, horizontal=stripes[:, None], vertical=stripes),
            build_classifier(),
            size=32,
        )
    )
    assert accuracies["intact"] == accuracies["gray"] == 1
    assert accuracies["blur 15"] < 0.9


def test_predictions_are_out_of_fold(tmp_path):
    for seed in range(40):
        write_image(tmp_path / "ab"[seed % 2] / f"{seed}.png", make_noise(8, 8, seed))
    memorizer = nn.Sequential(nn.Flatten(), nn.Linear(192, 2))
    assert compute_accuracies(ablate(tmp_path, memorizer, size=8))["intact"] < 0.75


def test_blur_is_a_box_filter():
    impulse = np.zeros((21, 21, 3), np.uint8)
    impulse[10, 10] = 245
    assert np.count_nonzero(degraded(impulse, "blur 7")[..., 0] == 5) == 49


def test_too_few_photos_are_rejected(tmp_path):
    with pytest.raises(ValueError, match="at least two subdirectories"):
        ablate(write_class_directories(tmp_path, first=0))
    with pytest.raises(ValueError, match=r"at least 11 images .*, got 10"):
        ablate(write_class_directories(tmp_path, second=9), folds=11)


def test_command_with_a_small_vgg(cli, tmp_path):
    write_small_vgg(tmp_path)
    directory = write_class_directories(tmp_path / "photos", red=(200, 0, 0), blue=(0, 0, 200))
    exit_code, stdout, _ = cli("study", "ablation", directory, "--backbone", ".")
    assert exit_code == 0
    intact = json.loads(Path("ablation/summary.json").read_text())["conditions"]["intact"]
    assert intact["accuracy"] == 1
    assert "83.9% to 100.0%" in stdout

    Path("model.safetensors").write_text("invalid")
    assert "not the weights of" in cli("study", "ablation", directory, "--backbone", ".")[2]


def test_download_error_names_the_remedy(monkeypatch):
    def raise_connection_error(*_, **__):
        raise RuntimeError("no connection")

    monkeypatch.setattr("colorsal._models.hub.try_to_load_from_cache", lambda *_, **__: None)
    monkeypatch.setattr("colorsal._models.hub.hf_hub_download", raise_connection_error)
    with pytest.raises(
        OSError, match=r"could not download .*no connection.*set backbone to a directory"
    ):
        vgg.load_classifier()


def test_a_missing_extra_gives_its_install_command(monkeypatch):
    monkeypatch.setattr(optional_dependencies, "find_spec", lambda module: module == "pip" or None)
    with pytest.raises(OSError, match=r"-m pip install 'colorsal\[apnet\]'"):
        optional_dependencies.require_extra("apnet")
