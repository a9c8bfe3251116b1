"""Any method on many arrays."""

from collections.abc import Iterable, Iterator
from typing import Any, cast

from colorsal import methods
from colorsal._util import parallel
from colorsal._util.types import Array, Map


def batch(
    images: Iterable[Array],
    method: str = "rncw",
    *,
    workers: int | None = None,
    backend: str = "auto",
    **options: Any,
) -> Iterator[Map]:
    """Compute the maps of many arrays on all cores, and yield them in order.

    Parameters
    ----------
    images : iterable of arrays
        The images, which may differ in size. A reader may reuse one buffer for all of them.
    method : str
        A name from `colorsal.methods.METHODS`.
    workers : int, optional
        The number of threads. The default is one for each core.
    backend : {"auto", "cpu", "numba", "cuda"}
        See `rncw`.
    **options
        The method's own options, such as ``k=80``.

    Returns
    -------
    iterator of arrays
        One float32 (H, W) map in 0..1 for each image. The maps are computed as you ask for them.

    Examples
    --------
    >>> import numpy as np
    >>> from colorsal.fast import batch
    >>> [m.shape for m in batch([np.zeros((2, 3)), np.zeros((4, 5))], "hc")]
    [(2, 3), (4, 5)]
    """
    mapper = methods.prepared(method, backend, options)
    if not isinstance(images, list | tuple) and not hasattr(images, "shape"):
        images = map(_copy_array, images)  # workers lag behind a reader that may reuse its buffer
    if predict_many := getattr(mapper, "predict_many", None):  # a method that groups images itself
        return cast(Iterator[Map], predict_many(images, workers))
    return parallel.map_ordered(mapper, images, workers)


def _copy_array(image: Any) -> Any:
    """Copy a NumPy array, CuPy array or tensor. Return any other value, for validation."""
    if hasattr(image, "clone"):
        return image.detach().clone()
    return image.copy() if hasattr(image, "shape") and hasattr(image, "copy") else image
