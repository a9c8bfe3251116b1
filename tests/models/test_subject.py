"""Inference with the shipped small network, which needs neither torch nor Numba."""

import os
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import colorsal
from colorsal import datasets, evaluation, fast, metrics
from colorsal._models import runtime
from colorsal._models.subject import SHIPPED_PATH, predictor
from colorsal.data import SAMPLE_PHOTO
from colorsal.methods import METHODS
from tests.support import compute_iou, get_shared_path, load_sample, make_noise


@pytest.fixture
def batch_sizes(monkeypatch):
    """The batch size of each forward pass."""
    sizes, original_run = [], predictor.SubjectSession.run

    def record_batch_size(session, inputs):
        sizes.append(len(inputs))
        return original_run(session, inputs)

    monkeypatch.setattr(predictor.SubjectSession, "run", record_batch_size)
    return sizes


def test_shipped_weights_are_small_and_contain_no_paths():
    content = SHIPPED_PATH.read_bytes()
    assert len(content) < 8e6
    assert b"site-packages" not in content
    assert b"colorsal train DUTS-TR --model subject" in content


def test_subject_iou_on_ecssd():
    items = datasets.load(get_shared_path("data/ECSSD")).items[::4]
    assert np.mean([compute_iou(colorsal.cut(item.path), item.mask()) for item in items]) > 0.85


def test_gaze_nss_on_osie():
    items = datasets.load(get_shared_path("data/OSIE")).items[::4]
    scores = [metrics.nss(colorsal.saliency(i.path, "gaze"), i.fixations().points) for i in items]
    assert np.mean(scores) > 2.5


def test_both_object_networks_can_be_evaluated():
    pytest.importorskip("torch")
    data = datasets.load(get_shared_path("data/ECSSD")).between("0001", "0008")
    estimates = evaluation.evaluate(data, ["subject", "subject-dino"]).estimates
    assert min(scores["s_measure"].value for scores in estimates.values()) > 0.85


def test_both_outputs_share_one_forward_pass(batch_sizes):
    image = load_sample()
    expected = colorsal.saliency(image, "gaze")
    colorsal.saliency(make_noise(20, 20), "subject")
    colorsal.saliency(image, "subject")
    np.testing.assert_array_equal(colorsal.saliency(image, "gaze"), expected)
    assert batch_sizes == [1, 1, 1]
    image[:50] = 0
    assert np.abs(colorsal.saliency(image, "gaze") - expected).max() > 0.1


@pytest.mark.parametrize("method", ["subject", "gaze"])
def test_batches_equal_single_calls(method):
    images = [load_sample(), load_sample(40, 90), make_noise(1, 1)]
    for image, actual in zip(images, fast.batch(images, method), strict=True):
        np.testing.assert_array_equal(actual, colorsal.saliency(image, method))


@pytest.fixture
def preload_calls(monkeypatch):
    """Substitutes the CPU provider for CUDA, and records the calls of `preload_dlls`."""
    calls = []
    monkeypatch.setattr(runtime, "CUDA_PROVIDER", "CPUExecutionProvider")
    monkeypatch.setattr(runtime.onnxruntime, "preload_dlls", lambda: calls.append(1))
    yield calls
    predictor.load_session.clear()


def test_missing_cudnn_is_reported_before_any_image(preload_calls, monkeypatch):
    def raise_load_error(*_):
        raise RuntimeError("cannot load libcudnn.so.9")

    monkeypatch.setattr(runtime.onnxruntime.InferenceSession, "run", raise_load_error)
    with pytest.raises(OSError, match=r"the cuda backend cannot run: .*libcudnn"):
        fast.batch([], "subject:size=96", backend="cuda")
    assert preload_calls == [1]


def test_overwritten_gpu_package_is_detected(tmp_path, monkeypatch):
    monkeypatch.setattr(runtime.onnxruntime, "get_available_providers", list)
    metadata_path = tmp_path / "onnxruntime_gpu-1.32.0.dist-info" / "METADATA"
    metadata_path.parent.mkdir()
    metadata_path.write_text("Name: onnxruntime-gpu\nVersion: 1.32.0\n")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(OSError, match=r"overwritten.*uninstall -y onnxruntime onnxruntime-gpu"):
        fast.batch([], "subject:size=128", backend="cuda")


@pytest.mark.parametrize("method", sorted(METHODS.keys() - {"rc", "rncw", "hc"}))
def test_numba_backend_is_rejected(method):
    for arguments in (
        {"method": method, "backend": "numba"},
        {"method": f"{method}:backend=numba"},
    ):
        with pytest.raises(ValueError, match=f"{method} has no numba backend"):
            fast.batch([], **arguments)


@pytest.mark.usefixtures("preload_calls")
def test_cuda_backend_batches_images(batch_sizes):
    images = [load_sample(), load_sample(40, 90), make_noise(9, 9)]
    expected = list(fast.batch(images, "subject:size=96", workers=1))
    actual = list(fast.batch(images, "subject:size=96", backend="cuda"))
    assert batch_sizes == [1, 1, 1, 3]
    for actual_map, expected_map in zip(actual, expected, strict=True):
        np.testing.assert_allclose(actual_map, expected_map, atol=1e-4)


def test_invalid_checkpoints_are_rejected(tmp_path):
    newer = SHIPPED_PATH.read_bytes().replace(b'"format_version": 1', b'"format_version": 2')
    for name, content, message in (("a", b"text", "not a checkpoint"), ("b", newer, "newer")):
        (tmp_path / name).write_bytes(content)
        with pytest.raises(ValueError, match=message):
            colorsal.saliency(load_sample(), "subject", checkpoint=tmp_path / name)


SCRIPT = """
import os, sys
from colorsal._cli import app
from colorsal._batch import executors

if __name__ == "__main__":
    executors.MIN_PROCESS_POOL_TASK_COUNT = 2
    cut = "cut --method=subject"  # the default method caches its backbone in the home directory
    for command in (f"{cut} --workers=2", f"{cut} --transparent --workers=1", "crop --workers=1"):
        app([*command.split(), *sys.argv[1:], "-o", command.split()[0]], standalone_mode=False)
    print(*sys.modules)
"""


def test_default_commands_skip_slow_imports_and_write_nothing_to_home(tmp_path):
    home, script = tmp_path / "home", tmp_path / "script.py"
    home.mkdir()
    script.write_text(SCRIPT)
    (tmp_path / "a.jpg").write_bytes(SAMPLE_PHOTO.read_bytes())
    variables = {
        k: v for k, v in os.environ.items() if not k.startswith(("ORT_", "XDG_")) and k != "CI"
    }
    environment = variables | dict.fromkeys(("HOME", "USERPROFILE", "LOCALAPPDATA"), str(home))
    command = [sys.executable, script, SAMPLE_PHOTO, "a.jpg"]
    module_names = subprocess.check_output(
        command, cwd=tmp_path, env=environment, text=True
    ).split()
    assert "onnxruntime" in module_names
    assert not {"numba", "torch", "scipy", "matplotlib"} & set(module_names)
    assert sorted(path.name for path in tmp_path.glob("cut/*.png")) == ["a.png", "coffee.png"]
    assert list(Path(home).iterdir()) == []


def test_telemetry_is_disabled_if_the_host_imported_onnx_runtime_first(monkeypatch):
    calls, path = [], runtime.__file__
    monkeypatch.setattr(runtime.onnxruntime, "disable_telemetry_events", lambda: calls.append(1))
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "")
    runpy.run_path(path)
    assert (calls, os.environ["ORT_DISABLE_TELEMETRY"]) == ([1], "1")
