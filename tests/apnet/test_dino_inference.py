"""`subject-dino` and `apnet-dino` on ONNX Runtime, with torch as the reference."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from huggingface_hub.utils import build_hf_headers
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import save_file

import colorsal
from colorsal import apnet, metrics
from colorsal._models import checkpoints, dino_inference, hub, runtime
from colorsal._models.apnet import get_shipped_path
from colorsal._models.backbones.dino import Dino
from colorsal._models.subject import DINO_SHIPPED_PATH
from colorsal._training import dino_graphs
from colorsal._training.checkpoint_writer import write_checkpoint
from tests.support import load_sample


@pytest.fixture(scope="module")
def backbone_directory():
    try:
        return hub.download_backbone(hub.DINO)
    except OSError as error:
        pytest.skip(str(error))


@pytest.mark.usefixtures("backbone_directory")
@pytest.mark.parametrize(
    ("method", "size"), [("subject-dino", (300, 200)), ("apnet-dino", (90, 250))]
)
def test_maps_match_torch(method, size, monkeypatch):
    image = load_sample(*size)
    actual = colorsal.saliency(image, method, backend="cpu")
    monkeypatch.setattr(dino_inference, "requires_torch", lambda *_: True)
    expected = colorsal.saliency(image, method, backend="cpu")
    assert (actual.shape, actual.dtype) == (expected.shape, np.float32)
    assert metrics.cc(actual, expected) > 0.995
    assert np.abs(actual - expected).mean() < 0.01


@given(*[st.integers(1, 70)] * 4)
def test_bicubic_resize_matches_torch(height, width, output_height, output_width):
    planes = np.random.default_rng(0).random((2, height, width), np.float32)
    size = output_height, output_width
    expected = torch.nn.functional.interpolate(torch.tensor(planes[None]), size, mode="bicubic")
    np.testing.assert_allclose(dino_inference.resize_bicubic(planes, size), expected[0], atol=1e-4)


def test_shipped_graphs_match_their_builders(backbone_directory):
    weights = dino_inference.load_backbone_weights(backbone_directory).initializers
    shipped_graph = dino_inference.get_graph_path("dinov2").read_bytes()
    assert dino_graphs.build_backbone_graph(weights).SerializeToString() == shipped_graph
    rng = np.random.default_rng(0)
    for name, path in [
        ("apnet-dino", get_shipped_path("apnet-dino")),
        ("subject-dino", DINO_SHIPPED_PATH),
    ]:
        tensors = checkpoints.read_model_weights(path, name, "np")
        weights = {
            key: np.array(a, np.float32) for key, a in tensors.items() if a.dtype.kind == "f"
        }
        graphs = [
            dino_graphs.build_head_graph(name).SerializeToString(),
            dino_inference.get_graph_path(name).read_bytes(),
        ]
        assert len(graphs[1]) < 100_000
        sessions = [runtime.create_session(graph, weights=weights) for graph in graphs]
        inputs = {"features": rng.standard_normal((1, 1152, 24, 24), np.float32)}
        if name == "subject-dino":
            inputs["images"] = load_sample(384, 384)[None].astype(np.float32)
        np.testing.assert_allclose(*(session.run(None, inputs) for session in sessions), atol=1e-4)


SCRIPT = """
import os, signal, sys
from functools import partial
sys.modules["torch"] = sys.modules["transformers"] = sys.modules["onnx"] = None
import colorsal
from colorsal._util.parallel import call_with_thread_limit
from colorsal.data import SAMPLE_PHOTO

def compute_map(method, thread_count):
    return call_with_thread_limit(thread_count, partial(colorsal.saliency, SAMPLE_PHOTO), method)

assert compute_map("apnet-dino", 2).max() == 1
expected = compute_map("subject-dino", 1)
assert expected.max() > 0.9
if hasattr(os, "fork"):
    if os.fork():
        sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
    signal.alarm(30)
assert (compute_map("subject-dino", 2) == expected).all()
"""


@pytest.mark.usefixtures("backbone_directory")
def test_inference_without_torch_is_independent_of_threads_and_forks():
    environment = os.environ | {"OMP_NUM_THREADS": "2", "HF_HUB_OFFLINE": "1"}
    subprocess.run([sys.executable, "-c", SCRIPT], check=True, env=environment, timeout=120)


def test_other_dino_variants_run_in_torch(tmp_path):
    from transformers import Dinov2Config, Dinov2Model

    config = Dinov2Config(hidden_size=8, num_hidden_layers=4, num_attention_heads=2)
    Dinov2Model(config).save_pretrained(tmp_path)
    weights = apnet.FixationModel("apnet-dino", Dino(tmp_path)).head.state_dict(prefix="head.")
    path = tmp_path / "head.safetensors"
    write_checkpoint(path, weights, {"model": "apnet-dino"})
    saliency = colorsal.saliency(load_sample(), "apnet-dino", checkpoint=path, backbone=tmp_path)
    assert saliency.min() < saliency.max() == 1
    with pytest.raises(ValueError, match="trained on another backbone"):
        colorsal.saliency(load_sample(), "apnet-dino", checkpoint=path, backend="cpu")


def test_invalid_files_are_rejected(tmp_path, monkeypatch, capfd):
    def assert_rejected(message, **options):
        with pytest.raises((ValueError, OSError), match=message):
            colorsal.saliency(load_sample(), "subject-dino", backend="cpu", **options)

    monkeypatch.chdir(tmp_path)
    assert_rejected(r"has no model\.safetensors", backbone=".")
    Path("model.safetensors").write_text("text")
    assert_rejected(r"config\.json", backbone=".")
    Path("config.json").write_text("[1]")
    assert_rejected("not a JSON object", backbone=".")
    Path("config.json").write_text(json.dumps(dino_inference.ARCHITECTURE))
    assert_rejected("not the weights of", backbone=".")
    save_file({"key": np.zeros(1)}, "model.safetensors")
    assert_rejected("not the weights of", backbone=".")
    weights, metadata = checkpoints.read_tensors(DINO_SHIPPED_PATH)
    del weights["subject.0.weight"]
    write_checkpoint(Path("partial"), weights, metadata)
    assert_rejected("incomplete", checkpoint="partial")
    assert_rejected("expected a checkpoint of", checkpoint=get_shipped_path("apnet-dino"))
    assert capfd.readouterr().err == ""


def test_download_command_fetches_each_pinned_backbone_once(cli, tmp_path, monkeypatch):
    def record_download(repository, file_name, revision):
        requests.append((repository, file_name, len(revision)))
        return tmp_path / repository / file_name

    requests = []
    monkeypatch.setattr(hub, "try_to_load_from_cache", lambda *_, **__: None)
    monkeypatch.setattr(hub, "hf_hub_download", record_download)
    assert cli("download", "apnet", "rc")[0] == 1
    assert cli("download")[:2] == (0, f"{tmp_path / hub.DINO}\n")
    assert cli("download", "apnet", "n-apnet")[:2] == (0, f"{tmp_path / hub.VGG}\n")
    assert requests == [
        (hub.DINO, "config.json", 40),
        (hub.DINO, "model.safetensors", 40),
        (hub.VGG, "model.safetensors", 40),
    ]


def test_hub_requests_do_not_report_the_environment():
    assert "torch" not in build_hf_headers(token=False)["user-agent"]
