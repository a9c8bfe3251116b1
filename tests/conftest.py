import os
import sys
from importlib import import_module

import pytest

# colorsal is imported inside the fixtures, since --core takes effect only after this file loads.


@pytest.fixture(autouse=True)
def default_to_first_stage(monkeypatch):
    """Keep default masks fast and independent of a download. test_cascade.py overrides this."""
    monkeypatch.setattr("colorsal._cascade.has_backbone", lambda: False)
    monkeypatch.setattr("colorsal._cascade.resolve_offline_method", lambda: "subject")


@pytest.fixture(scope="session")
def has_gpu(request):
    reason = import_module("colorsal.fast._cuda").find_unavailable_reason()
    if reason and request.config.getoption("--gpu"):
        pytest.exit(f"--gpu was given, but {reason}", returncode=1)
    return reason is None


@pytest.fixture
def cupy(has_gpu, monkeypatch):
    """The real CuPy if there is a GPU, and otherwise the emulator, which the backend then uses."""
    if has_gpu:
        return import_module("cupy")
    from tests import emulator

    if sys.platform != "linux":
        pytest.skip("the emulator needs Linux's ucontext")
    monkeypatch.setattr("colorsal.fast._cuda.find_unavailable_reason", lambda: None)
    modules = emulator.create_modules()
    with monkeypatch.context() as during_import:
        for name, module in modules.items():
            during_import.setitem(sys.modules, name, module)
        return import_module("colorsal.fast._cuda.backend").cupy


@pytest.fixture(params=["cpu", "numba", "cuda"])
def backend(request):
    if request.param == "cuda":
        request.getfixturevalue("cupy")
    return request.param


@pytest.fixture
def cli(monkeypatch, capsys, tmp_path):
    """Run the command line in an empty directory. Returns the exit code, stdout and stderr.

    Paths on stderr have forward slashes on every system.
    """
    from colorsal._cli import run_cli

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "200")

    def invoke_cli(*arguments):
        with pytest.raises(SystemExit) as exit_info:
            run_cli([str(argument) for argument in arguments])
        stdout, stderr = capsys.readouterr()
        return exit_info.value.code, stdout, stderr.replace(os.sep, "/")

    return invoke_cli
