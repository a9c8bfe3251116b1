"""Sets up the process, then runs the command line."""

import gc
import os
import sys


def main() -> None:
    # The worker threads occupy all cores, so OpenBLAS threads would only busy-wait.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Worker processes reuse image buffers. Otherwise page faults take 10% of the time.
    os.environ.setdefault("MALLOC_MMAP_THRESHOLD_", str(2**24))
    os.environ.setdefault("MALLOC_TRIM_THRESHOLD_", str(2**26))
    # POT would import every array library that is installed, which takes seconds.
    for library in ("PYTORCH", "CUPY", "JAX", "TENSORFLOW"):
        os.environ.setdefault(f"POT_BACKEND_DISABLE_{library}", "1")
    # Imports create many long-lived objects. Garbage collection of them, during the imports
    # and at exit, would take up to 20% of the time for one image.
    gc.set_threshold(100_000)
    from colorsal._cli import run_cli  # NumPy reads OPENBLAS_NUM_THREADS on import

    try:
        run_cli(sys.argv[1:])
    finally:
        gc.freeze()


if __name__ == "__main__":
    main()
