import os
import shutil
import subprocess
import sys
from pathlib import Path

import pybind11
import pytest

from tests.support import ROOT

# Without a GPU, the last two run the CUDA kernels' source under the sanitizers as well.
TESTS = [
    "tests/image/test_reading.py::test_bilinear_resize_matches_pillow",
    "tests/image/test_reading.py::test_resizing_is_exact_in_every_instruction_set",
    "tests/editing/test_cutout.py::test_an_exact_mask_is_only_softened",
    "tests/image/test_icc.py::test_deferred_transforms_match_preconverted_image",
    "tests/fast/test_segment.py",
    "tests/fast/test_contrast.py",
    "tests/models/test_baselines.py",
    "tests/models/test_learned.py::test_maps_lie_between_0_and_1",
    "tests/fast/test_cuda_merge.py::test_labels_equal_the_cpus",
    "tests/fast/test_cuda.py::test_maps_equal_the_cpus_and_repeat_exactly",
]


def find_runtime_library(name):
    result = subprocess.run(["c++", f"-print-file-name={name}"], capture_output=True, text=True)
    if not Path(result.stdout.strip()).is_absolute():
        pytest.skip(f"the compiler has no {name}")
    return result.stdout.strip()


def test_native_code_passes_under_asan_and_ubsan(tmp_path, has_gpu):
    preload = f"{find_runtime_library('libasan.so')} {find_runtime_library('libstdc++.so')}"
    cmake = shutil.which("cmake", path=Path(sys.executable).parent) or "cmake"
    options = [
        f"-DPython_EXECUTABLE={sys.executable}",
        f"-Dpybind11_DIR={pybind11.get_cmake_dir()}",
    ]
    subprocess.run(
        [cmake, "-S", ROOT, "-B", tmp_path, "-DCOLORSAL_SANITIZE=ON", *options], check=True
    )
    subprocess.run([cmake, "--build", tmp_path, "--parallel", "2"], check=True)
    (core,) = tmp_path.glob("_core*")
    assert b"__asan_report" in core.read_bytes()

    # Python itself never frees everything, so leak detection would report false positives.
    environment = os.environ | {"LD_PRELOAD": preload, "ASAN_OPTIONS": "detect_leaks=0"}
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-sx",
        f"--core={core}",
        *TESTS[: -2 if has_gpu else None],
    ]
    result = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert f"core: {core}" in result.stdout
