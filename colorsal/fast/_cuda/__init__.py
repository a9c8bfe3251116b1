"""The CUDA backend. This module and `source` can be imported without CuPy."""

from functools import cache

from colorsal._util.optional_dependencies import format_install_command


class CudaUnavailableError(OSError):
    """CuPy, NVRTC, the CUDA headers, the driver or a supported device is missing."""


def require_cuda() -> None:
    if reason := find_unavailable_reason():
        raise CudaUnavailableError(f"the cuda backend cannot run: {reason}")


@cache
def find_unavailable_reason() -> str | None:
    """Return why the backend cannot run, or None. This creates no CUDA context."""
    try:
        import cupy
    except ImportError as error:
        if error.name == "cupy":
            return f"CuPy is not installed: {format_install_command('cuda13')} (cuda12 for CUDA 12)"
        return f"CuPy cannot be imported: {_join_lines(error)}"
    runtime = cupy.cuda.runtime
    if runtime.driverGetVersion() == 0:
        return "no NVIDIA driver is installed"
    try:
        devices = [runtime.getDeviceProperties(index) for index in range(runtime.getDeviceCount())]
    except runtime.CUDARuntimeError as error:
        return f"no CUDA device can be used: {error}"
    if not devices:
        return "no CUDA device was found"
    architecture = max(10 * device["major"] + device["minor"] for device in devices)
    try:
        min_architecture = min(cupy.cuda.nvrtc.getSupportedArchs())
    except (RuntimeError, OSError) as error:
        return describe_compiler_error(error)
    if architecture < min_architecture:
        return (
            f"the GPU has compute capability {architecture / 10}, and this NVRTC needs at least "
            f"{min_architecture / 10}: uninstall cupy-cuda13x and run "
            f"{format_install_command('cuda12')}"
        )
    if not _has_cuda_headers():
        return describe_compiler_error("the CUDA headers were not found")
    return None


def _has_cuda_headers() -> bool:
    """CuPy's own kernels, such as its prefix sum, include them."""
    from cuda.pathfinder import find_nvidia_header_directory

    return find_nvidia_header_directory("cudart") is not None


def describe_compiler_error(error: object) -> str:
    return (
        f"NVRTC cannot compile for this GPU ({_join_lines(error)}). To install NVRTC and the CUDA "
        f"headers, run {format_install_command('cuda13')} (cuda12 for CUDA 12)"
    )


def _join_lines(error: object) -> str:
    return " ".join(str(error).split())
