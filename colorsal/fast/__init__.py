"""RNCw, RC and HC on arrays at their own resolution, like the original program.

Images are RGB (H, W, 3) or gray (H, W) arrays: uint8, uint16, or float in 0..1. They are never
modified. Maps are float32 (H, W) in 0..1. Every function may be called from many threads.
One large image is spread over up to eight cores, or as many as OMP_NUM_THREADS allows.

`rncw`, `rc`, `hc` and `segment` also take a stack, (N, H, W, 3) or (N, H, W, 1), and give one
(N, H, W) array. They and `batch` take CuPy arrays and torch CUDA tensors too, and return the same
kind on the same device.
"""

from colorsal.fast._batch import batch
from colorsal.fast._contrast import hc, rc, rncw, segment

__all__ = ["batch", "hc", "rc", "rncw", "segment"]
