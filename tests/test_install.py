"""Installs into a new environment outside the checkout. --install selects the sources."""

import re
import shlex
import shutil
import subprocess
import sys

import numpy as np
import pytest

import colorsal
from colorsal._image import validation
from colorsal.data import SAMPLE_PHOTO
from tests.support import ROOT, compute_iou, read_pixels


def build_package(source_type, directory):
    if source_type == "git":
        return f"git+{ROOT.as_uri()}"
    # The wheel is built from the sdist, and both from a copy that has no earlier build in it.
    ignored = shutil.ignore_patterns(".*", "build", "dist", "out", "*.egg-info", "*.so", "*.pyd")
    source = shutil.copytree(ROOT, directory / "source", ignore=ignored)
    build = [
        sys.executable,
        "-m",
        "build",
        "--no-isolation",
        *["--sdist"] * (source_type == "sdist"),
    ]
    subprocess.run([*build, "--outdir", directory, source], check=True)
    shutil.rmtree(source)
    return next(directory.glob("*.whl" if source_type == "wheel" else "*.tar.gz"))


@pytest.mark.parametrize("source_type", ["wheel", "sdist", "git"])
def test_the_base_install_works(request, tmp_path, monkeypatch, source_type):
    if source_type not in request.config.getoption("--install").split(","):
        pytest.skip(f"runs with --install {source_type}")
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    uv = [sys.executable, "-m", "uv", "--quiet"]
    subprocess.run([*uv, "venv", "--seed", "--python", sys.executable, "env"], check=True)
    requirement = build_package(source_type, tmp_path)
    subprocess.run([*uv, "pip", "install", "--python", "env", requirement], check=True)

    def run_cli(*arguments, command="map", out="out"):
        command = ["env/bin/colorsal", command, SAMPLE_PHOTO, "-o", out, *arguments]
        return subprocess.run(command, stderr=subprocess.PIPE, text=True).stderr

    for method in ("rncw", "learned", "subject"):
        assert run_cli("--method", method) == "out: 1 written\n"
        expected = validation.convert_to_uint8(colorsal.saliency(SAMPLE_PHOTO, method))
        np.testing.assert_allclose(read_pixels("out/coffee.png", "L").astype(int), expected, atol=1)
    assert run_cli("--backend", "numba", out="numba") == "numba: 1 written\n"
    expected = validation.convert_to_uint8(colorsal.saliency(SAMPLE_PHOTO))
    np.testing.assert_allclose(read_pixels("numba/coffee.png", "L").astype(int), expected, atol=1)
    assert run_cli(command="cut", out="masks") == "masks: 1 written\n"
    assert compute_iou(read_pixels("masks/coffee.png", "L") > 0, colorsal.cut(SAMPLE_PHOTO)) > 0.99
    assert run_cli("--aspect", "2:1", command="crop", out="crops") == "crops: 1 written\n"
    assert read_pixels("crops/coffee.jpg").shape == (128, 256, 3)
    for extra, arguments in {
        "apnet": ["--method", "apnet"],
        "cuda13": ["--backend", "cuda"],
        "cluster": ["--scheduler", "127.0.0.1:1"],
    }.items():
        install_command = re.search(
            rf"\S+ -m pip install 'colorsal\[{extra}\]'", run_cli(*arguments)
        )[0]
    plan = subprocess.check_output([*shlex.split(install_command), "--dry-run"], text=True)
    assert re.search(r"Would install .*distributed", plan)
    assert not re.search(r"Would install .*colorsal", plan)
