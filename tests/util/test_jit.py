import os
import sys
from importlib import import_module

import pytest

KERNELS = {
    "probe_limits": "LIMIT = 1\n",
    "probe_inner": "from probe_limits import LIMIT\n{header}def inner():\n    return LIMIT\n",
    "probe_outer": "from probe_inner import inner\n{header}def outer():\n    return inner() + 10\n",
}


@pytest.fixture
def call_after_reimport(tmp_path, monkeypatch):
    """Return a function that reimports and calls the kernel, giving (result, is_cache_hit)."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr("numba.config.CACHE_DIR", "")  # so that the cache is beside the source
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    for name, source in KERNELS.items():
        header = "from colorsal._util.jit import compile_kernel\n@compile_kernel\n"
        (tmp_path / f"{name}.py").write_text(source.format(header=header))

    def call_kernel():
        outer = import_module("probe_outer").outer
        result = outer(), bool(outer.stats.cache_hits)
        for name in KERNELS:
            del sys.modules[name]
        return result

    return call_kernel


def test_a_changed_constant_in_another_file_invalidates_the_cache(call_after_reimport, tmp_path):
    assert [call_after_reimport(), call_after_reimport()] == [(11, False), (11, True)]
    (tmp_path / "probe_limits.py").write_text("LIMIT = 2\n")
    assert call_after_reimport() == (12, False)
    assert len(list(tmp_path.rglob("*.nbi"))) == len(list(tmp_path.rglob("*.nbc"))) == 2


def test_kernel_runs_without_a_writable_cache_directory(call_after_reimport, tmp_path, monkeypatch):
    (tmp_path / "__pycache__").touch()  # a regular file blocks the directory, even for root
    monkeypatch.setattr("numba.config.CACHE_LOCATOR_CLASSES", "InTreeCacheLocator")
    assert [call_after_reimport(), call_after_reimport()] == [(11, False), (11, False)]


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
def test_corrupt_cache_is_rebuilt(call_after_reimport, tmp_path, pattern):
    call_after_reimport()
    for path in tmp_path.rglob(pattern):
        os.truncate(path, 0)
    assert [call_after_reimport(), call_after_reimport()] == [(11, False), (11, True)]
    for path in list(tmp_path.rglob(pattern)):  # a directory is unreadable as a file, even for root
        path.unlink(), path.mkdir()
    assert call_after_reimport() == (11, False)
