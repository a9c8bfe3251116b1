"""Checkpoints and interrupted runs that releases 0.1.0 and 0.2.0 wrote.

For each release, the archive has its files, the maps that it computed from them, and the losses of
its uninterrupted run. The large networks have periodic weights, which compress well.
"""

import tarfile
from pathlib import Path

import numpy as np
import pytest

import colorsal
from colorsal import datasets
from colorsal.apnet import training

RELEASES = "0.1.0", "0.2.0"


@pytest.fixture(autouse=True)
def extract_archive(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with tarfile.open(Path(__file__).with_name("released_checkpoints.tar.xz")) as archive:
        archive.extractall(filter="data")


def read_expected(release, key):
    with np.load(f"{release}/expected.npz") as archive:
        return archive[key].astype(float)


def resume_run(release, **options):
    items, directory = datasets.load("dataset").items, Path(release, "run")
    options |= {"epochs": 3, "backbone": "vgg", "backend": "cpu"}
    return list(training.train("apnet", items[:2], items[2:], directory, **options))


@pytest.mark.parametrize(
    ("method", "path"),
    [
        *(("apnet:backbone=vgg", f"{release}/run/checkpoint.safetensors") for release in RELEASES),
        *(("learned", f"{release}/learned.npz") for release in RELEASES),
        ("subject", "0.2.0/subject.onnx"),
        ("subject-dino", "0.2.0/subject-dino.safetensors"),
    ],
)
def test_checkpoint_gives_the_released_map(method, path):
    expected = read_expected(Path(path).parts[0], method.partition(":")[0])
    actual = colorsal.saliency(np.load("image.npy"), method, checkpoint=path)
    # Allow for bfloat16, and for the 8-bit DINOv2, whose error an untrained head amplifies.
    tolerance = 0.04 if method == "subject-dino" else 0.02
    assert np.abs(actual - expected).mean() < tolerance * np.ptp(expected)
    assert np.corrcoef(actual.ravel(), expected.ravel())[0, 1] > 0.95


@pytest.mark.parametrize("release", RELEASES)
def test_interrupted_run_resumes(release):
    with pytest.raises(ValueError, match=r"different settings or data.*--overwrite"):
        resume_run(release, seed=1)
    actual, expected = np.array(resume_run(release)), read_expected(release, "losses")
    np.testing.assert_array_equal(actual[0], expected[0])
    np.testing.assert_allclose(actual, expected, rtol=0.01)
    np.testing.assert_allclose(np.diff(actual, axis=0)[1], np.diff(expected, axis=0)[1], rtol=0.2)
    np.testing.assert_array_equal(resume_run(release), actual)
