"""ONNX Runtime sessions, with telemetry disabled."""

import ctypes
import os
import weakref
from collections.abc import Mapping

from colorsal._util.types import Array

# ONNX Runtime reads the variable on import. Each worker process imports this module itself.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

onnxruntime.disable_telemetry_events()  # takes effect if the host imported ONNX Runtime first

CUDA_PROVIDER = "CUDAExecutionProvider"
_LOG_SEVERITY_ERROR, _LOG_SEVERITY_FATAL = 3, 4
_GPU_INSTALL_STEPS = (
    "after installing colorsal and its extras, run `pip uninstall -y onnxruntime onnxruntime-gpu`"
    ' and then `pip install "onnxruntime-gpu[cuda,cudnn]"`'
)

_multithreaded_sessions: weakref.WeakSet[onnxruntime.InferenceSession] = weakref.WeakSet()


def _leak_inherited_sessions() -> None:
    """In a forked child, destroying a session would block on joining threads that do not exist."""
    for session in _multithreaded_sessions:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(session))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leak_inherited_sessions)


def create_session(
    graph: bytes,
    dimensions: Mapping[str, int] = {},
    use_gpu: bool = False,
    *,
    weights: Mapping[str, Array] = {},
    thread_count: int = 1,
) -> onnxruntime.InferenceSession:
    """Return a session. By default it runs on its caller's thread only.

    `graph` is passed as bytes so that it cannot refer to other files. `dimensions` assigns values
    to its symbolic dimensions, and `weights` to its external initializers.
    """
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = thread_count
    # Errors are raised, but only the log states why the CUDA provider failed to load.
    options.log_severity_level = _LOG_SEVERITY_ERROR if use_gpu else _LOG_SEVERITY_FATAL
    options.add_session_config_entry("session.force_spinning_stop", "1")  # when a run returns
    initializers = [onnxruntime.OrtValue.ortvalue_from_numpy(array) for array in weights.values()]
    options.add_external_initializers(list(weights), initializers)
    for name, value in dimensions.items():
        options.add_free_dimension_override_by_name(name, value)
    providers = [CUDA_PROVIDER if use_gpu else "CPUExecutionProvider"]
    session = onnxruntime.InferenceSession(graph, options, providers, enable_fallback=False)
    session.external_initializers = initializers  # the session borrows their memory
    if thread_count > 1:
        _multithreaded_sessions.add(session)
    return session


def load_cuda_libraries() -> None:
    """Load CUDA and cuDNN, also from PyPI packages. Raise if this build has no CUDA provider."""
    if CUDA_PROVIDER in onnxruntime.get_available_providers():
        onnxruntime.preload_dlls()
        return
    from importlib import metadata

    cause = "this build of ONNX Runtime has no CUDA provider"
    if any(metadata.distributions(name="onnxruntime-gpu")):
        cause = "the package onnxruntime has overwritten the files of onnxruntime-gpu"
    raise OSError(f"the cuda backend cannot run: {cause}: {_GPU_INSTALL_STEPS}")
