"""colorsal info"""

from colorsal._util.version import VERSION
from colorsal.methods import METHODS


def run_info() -> None:
    """Show the version, the instruction set, the backends and the methods."""
    from colorsal import _core
    from colorsal._util import parallel
    from colorsal.fast import _cuda

    print(f"version: {VERSION}")
    print(f"instruction set: {_core.list_instruction_sets()[0]}")
    print(f"backend cpu: {parallel.resolve_worker_count(None)} cores")
    print("backend numba: available")
    print(f"backend cuda: {_cuda.find_unavailable_reason() or 'available'}")
    print("backend auto: cuda for arrays on a GPU, and otherwise cpu")
    for name, method in METHODS.items():
        print(f"method {name}: {method.summary}")
