"""Sources of the maps to score: built-in methods, user-defined functions and map files."""

import copy
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from colorsal import methods
from colorsal._pipeline import Analyzer
from colorsal._util import files
from colorsal._util.hashing import hash_values
from colorsal._util.types import Array
from colorsal.datasets import Item
from colorsal.datasets._names import normalize_name
from colorsal.evaluation import _predictions, _tensors

_model_lock = threading.RLock()  # serializes calls, since functions may share a model


class Source(Protocol):
    """The protocol of an object that supplies `evaluate` with a map for each image.

    `Method`, `Function` and `Maps` follow it. The scores of a source are cached if it also has a
    method ``fingerprint(item)``, which returns a string that changes whenever that item's map may
    change.

    Attributes
    ----------
    label : str
        The name of the source in the results.
    settings : dict
        The metadata that is recorded in ``summary.json``.

    Examples
    --------
    >>> from colorsal.data import SAMPLE_PHOTO
    >>> from colorsal.datasets import Item
    >>> from colorsal.evaluation import Method, Source
    >>> source: Source = Method("center")
    >>> item = Item("coffee", SAMPLE_PHOTO)
    >>> source.check([item])
    >>> source.map(item, item.image).shape
    (400, 600)
    """

    label: str
    settings: dict[str, Any]

    def check(self, items: Sequence[Item]) -> None:
        """Raise an exception before any work starts if a map will not be available.

        Parameters
        ----------
        items : sequence of Item
            All images that will be scored.
        """

    def map(self, item: Item, photo: Callable[[], Array]) -> Array:
        """Return the map of one image.

        Parameters
        ----------
        item : Item
            The image.
        photo : callable
            A function that returns the image's pixels. It decodes them once for all sources.

        Returns
        -------
        ndarray
            The map, of any height and width.
        """


class Method:
    """One of colorsal's methods, as a `Source`.

    By default it runs at full resolution if it supports that, as in published comparisons.

    Parameters
    ----------
    name : str
        A name from `colorsal.methods.METHODS`, with any options, as in "rc:k=80".
    label : str, optional
        Its name in the results. The default is `name`.
    backend, **options
        As for `colorsal.saliency`.

    Examples
    --------
    >>> from colorsal.evaluation import Method
    >>> Method("rc:k=80", label="coarse").settings["options"]
    {'k': 80}
    """

    def __init__(
        self,
        name: str,
        *,
        label: str | None = None,
        backend: str = "auto",
        **options: Any,
    ) -> None:
        self.label = label or name
        name, options = methods.parsed(name, options)
        max_side = options.pop("max_side", methods.method_named(name).fullest_side)
        backend = options.pop("backend", backend)
        self.settings = {
            "method": name,
            "max_side": max_side,
            "backend": backend,
            "options": options,
        }
        self._analyzer = Analyzer(name, max_side=max_side, backend=backend, **options)

    def check(self, items: Sequence[Item]) -> None:
        pass

    def map(self, item: Item, photo: Callable[[], Array]) -> Array:
        return self._analyzer.compute_map(photo())

    def fingerprint(self, item: Item) -> str:
        """Compute a digest of the image and the settings, under which the scores are cached.

        Parameters
        ----------
        item : Item
            The image.

        Returns
        -------
        str
            A string that changes with the image, the settings and any file that they name.

        Examples
        --------
        >>> from colorsal.data import SAMPLE_PHOTO
        >>> from colorsal.datasets import Item
        >>> from colorsal.evaluation import Method
        >>> item = Item("coffee", SAMPLE_PHOTO)
        >>> Method("rc").fingerprint(item) == Method("rc:k=80").fingerprint(item)
        False
        """
        return hash_values(self._settings_fingerprint, item.path.read_bytes())

    @cached_property
    def _settings_fingerprint(self) -> str:
        """The hash of the settings and of the files that they name, such as a checkpoint."""
        parts: list[object] = [self.settings]
        for value in self.settings["options"].values():
            if isinstance(value, np.ndarray):
                parts.append(value.tobytes())
            elif isinstance(value, str | Path) and files.is_present(path := Path(value)):
                parts += map(files.hash_file, files.list_files(path) if path.is_dir() else [path])
        return hash_values(*parts)


class Function:
    """A user-defined function or torch model, as a `Source`. It is called for one image at a time.

    Parameters
    ----------
    function : callable
        It takes a uint8 (H, W, 3) array, and returns a map of any size as an array or a tensor. A
        torch module takes a float (1, 3, H, W) batch in 0..1 on its own device instead, and runs in
        evaluation mode without gradients.
    label : str, optional
        Its name in the results. The default is the name of the function.
    log_density : bool
        Whether the maps are natural logarithms of densities. A normalized log density, whose
        exponential sums to 1, is recognized without this.

    Examples
    --------
    >>> from colorsal.evaluation import Function
    >>> Function(lambda image: image[..., 0], label="redness").label
    'redness'
    """

    def __init__(
        self, function: Callable[[Any], Any], *, label: str | None = None, log_density: bool = False
    ) -> None:
        unwrapped = getattr(function, "func", function)  # e.g. from functools.partial
        name = getattr(unwrapped, "__name__", type(unwrapped).__name__).strip("<>")
        self.label = label or name
        self.settings: dict[str, Any] = {"function": name}
        self._function, self._is_log_density = function, log_density

    def check(self, items: Sequence[Item]) -> None:
        pass

    def map(self, item: Item, photo: Callable[[], Array]) -> Array:
        image = np.array(photo())  # a copy, since the function may modify it
        with _model_lock:
            try:
                # Copy the result, since the function may reuse its output buffer.
                saliency = np.array(_tensors.call_model(self._function, image))
            except Exception as error:
                error.add_note(f"raised by method {self.label} on {item.path}")
                raise
        maps = _tensors.split_into_maps(saliency, f"{self.label} on {item.name}: the map")
        if len(maps) > 1:
            raise ValueError(
                f"{self.label} on {item.name}: expected shape (H, W), got {saliency.shape}"
            )
        return _predictions.convert_log_density(maps[0], self._is_log_density)


class Maps:
    """Maps that are saved as images or as .npy, .npz or .mat files, as a `Source`.

    Parameters
    ----------
    location : path
        A directory of maps that are named like the images, or a pattern such as "maps/{}_RC.png",
        in which ``{}`` stands for an image's name without its suffix.
    label : str, optional
        Its name in the results. The default is `location`.
    log_density : bool
        Whether the maps are natural logarithms of densities. A normalized log density, whose
        exponential sums to 1, is recognized without this.

    Examples
    --------
    >>> from colorsal.evaluation import Maps
    >>> Maps("maps/{}_RC.png", label="RC").settings
    {'maps': 'maps/{}_RC.png'}
    """

    def __init__(
        self, location: str | Path, *, label: str | None = None, log_density: bool = False
    ) -> None:
        self.label = label or str(location)
        self.settings: dict[str, Any] = {"maps": str(location)}
        if log_density:
            self.settings["log_density"] = True
        self._location, self._is_log_density = str(location), log_density
        self._paths: dict[str, Path] = {}
        if "{}" not in self._location:
            paths = _predictions.index_map_files(Path(location))
            self._paths = {normalize_name(name): path for name, path in paths.items()} | paths

    def check(self, items: Sequence[Item]) -> None:
        missing_names = [item.name for item in items if not self.path(item)]
        if missing_names:
            raise ValueError(
                f"{self._location}: no map for {len(missing_names)} of {len(items)} images, such as"
                f" {', '.join(missing_names[:3])}."
                " For other file names, pass a pattern such as maps/{}_RC.png"
            )

    def map(self, item: Item, photo: Callable[[], Array]) -> Array:
        values = _predictions.load_map(path := self._require_path(item))
        try:
            values = _predictions.convert_log_density(values, self._is_log_density)
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None
        if values.dtype.kind == "f" and not np.isfinite(values).all():
            raise ValueError(f"{path}: the map contains NaN or infinity")
        return values

    def fingerprint(self, item: Item) -> str:
        """Compute a digest of one image's map, under which its scores are cached.

        Parameters
        ----------
        item : Item
            The image.

        Returns
        -------
        str
            A string that changes with the map's file.

        Examples
        --------
        >>> from colorsal.data import SAMPLE_PHOTO
        >>> from colorsal.datasets import Item
        >>> from colorsal.evaluation import Maps
        >>> maps, item = Maps(SAMPLE_PHOTO.parent), Item("coffee", SAMPLE_PHOTO)
        >>> isinstance(maps.fingerprint(item), str)
        True
        """
        content = self._require_path(item).read_bytes()
        return hash_values(content, "log") if self._is_log_density else hash_values(content)

    def _require_path(self, item: Item) -> Path:
        if path := self.path(item):
            return path
        raise ValueError(f"{self._location}: no map for {item.name}")

    def path(self, item: Item) -> Path | None:
        """Find the file of one image's map.

        Parameters
        ----------
        item : Item
            The image.

        Returns
        -------
        pathlib.Path or None
            The file, or None if there is none.

        Examples
        --------
        >>> from colorsal.data import SAMPLE_PHOTO
        >>> from colorsal.datasets import Item
        >>> from colorsal.evaluation import Maps
        >>> Maps(SAMPLE_PHOTO.parent).path(Item("coffee", SAMPLE_PHOTO)).name
        'coffee.jpg'
        """
        if "{}" in self._location:
            path = Path(self._location.replace("{}", item.name))
            return path if files.is_regular_file(path) else None
        # `colorsal map` keeps the suffix of images that share a stem.
        for name in (item.name, item.name + item.path.suffix):
            if match := self._paths.get(name) or self._paths.get(normalize_name(name)):
                return match
        return None


MethodLike = str | Source | Callable[[Any], Any]


def create_sources(
    method_specs: Iterable[MethodLike] | Mapping[str, MethodLike] | MethodLike,
) -> list[Source]:
    if isinstance(method_specs, Mapping):
        return [_create_source(method, label) for label, method in method_specs.items()]
    is_single = (
        isinstance(method_specs, str)
        or callable(method_specs)
        or not isinstance(method_specs, Iterable)
    )
    specs: list[Any] = [method_specs] if is_single else list(method_specs)  # type: ignore[arg-type]
    sources, label_counts = [_create_source(method, None) for method in specs], Counter[str]()
    for method, source in zip(specs, sources, strict=True):
        label_counts[source.label] += 1
        if callable(method) and label_counts[source.label] > 1:  # lambdas are anonymous
            source.label += f" {label_counts[source.label]}"
    return sources


def _create_source(method: Any, label: str | None) -> Source:
    if isinstance(method, str):
        return Method(method, label=label)
    if all(hasattr(method, attribute) for attribute in ("label", "check", "map")):
        source: Source = copy.copy(method) if label else method
        if label:
            source.label = label
        return source
    if callable(method):
        return Function(method, label=label)
    raise TypeError(f"a method must be a name, a callable or a Source, got {type(method).__name__}")
