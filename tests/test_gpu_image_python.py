"""GPU images commonly have Python 3.12, on which the modules that use a GPU must import."""

import os
import subprocess
import sys
import tomllib

import pytest

from tests.support import ROOT

PACKAGES = "filelock,hypothesis,lazy-loader,numpy,pillow,pytest,typer"
# The core is built for another interpreter, and the others are large downloads.
SCRIPT = """
import importlib, importlib.machinery, sys
from unittest.mock import MagicMock

MOCKED = '''cupy cupyx cv2 h5py huggingface_hub joblib llvmlite numba onnx onnxruntime psutil rich
    safetensors scipy skimage torch transformers'''.split()

class SubclassableMock(MagicMock):
    def __mro_entries__(self, bases):
        return (object,)

class MockImporter:
    def find_spec(self, name, *_):
        if name == "colorsal._core" or name.partition(".")[0] in MOCKED:
            return importlib.machinery.ModuleSpec(name, self, is_package=True)

    def create_module(self, spec):
        counts = {"get_num_threads.return_value": 1, "cpu_count.return_value": 1}
        return SubclassableMock(__path__=[], __spec__=spec, **counts)

    def exec_module(self, module):
        pass

assert sys.version_info[:2] == (3, 12)
sys.meta_path.insert(0, MockImporter())
for name in sys.argv[1:]:
    importlib.import_module(name)
print(*(getattr(module, "__file__", "") for module in list(sys.modules.values())), sep="\\n")
"""
ENTRY_POINTS = (
    "colorsal/__main__.py",
    "colorsal/_cli/train.py",
    "colorsal/_models/**/*.py",
    "colorsal/_training/**/*.py",
    "colorsal/apnet/*.py",
    "colorsal/fast/**/*.py",
    "tests/fast/*.py",
    "tests/conftest.py",
    "benchmarks/test_cuda.py",
)


def test_gpu_modules_import_on_python_3_12_and_ruff_targets_it():
    uv, environment = [sys.executable, "-m", "uv"], os.environ | {"PYENV_VERSION": "3.12"}
    options = {"cwd": ROOT, "env": environment, "capture_output": True, "text": True}
    run = [*uv, "run", "--quiet", "--no-project", "--python", "3.12"]
    if subprocess.run([*run, "python", "-V"], **options).returncode:
        pytest.skip("Python 3.12 is not installed, and uv cannot download it")
    names = [
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
        for pattern in ENTRY_POINTS
        for path in ROOT.glob(pattern)
    ]
    result = subprocess.run([*run, "--with", PACKAGES, "python", "-c", SCRIPT, *names], **options)
    assert result.returncode == 0, result.stderr

    config = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
    patterns = config["tool"]["ruff"]["per-file-target-version"]
    targeted = {str(path) for pattern in patterns for path in ROOT.glob(pattern)}
    imported = set(result.stdout.splitlines()) & set(map(str, ROOT.glob("colorsal/**/*.py")))
    assert len(imported) > 50
    assert imported <= targeted
