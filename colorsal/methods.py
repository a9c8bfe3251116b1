"""The table of methods that the library, the command line and the benchmarks all read."""

import ast
import pkgutil
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from inspect import signature
from typing import TYPE_CHECKING, Any, Literal, cast

from colorsal._util import parameters

if TYPE_CHECKING:
    from colorsal._util.types import Array, Map

__all__ = ["METHODS"]

Mapper = Callable[["Array"], "Map"]
DEFAULT_FOR_MAPS = "rncw"  # a published method, so its maps can be cited
DEFAULT_FOR_EDITS = "subject"

MaxSide = int | Literal["auto"] | None


@dataclass(frozen=True)
class Method:
    """One row of `METHODS`, which says where a method is and how to run it.

    Attributes
    ----------
    summary : str
        A few words on what the method is.
    location : str
        Its function, as "module:name". The keyword-only parameters are the method's options.
    side : int
        The side length to which ``max_side="auto"`` downsamples a larger image.
    """

    summary: str
    location: str  # imported lazily
    factory: str | None = None  # takes all options, does the one-time setup, and returns a Mapper
    arguments: tuple[Any, ...] = ()  # the leading positional arguments of `factory` and `trainer`
    side: int = 400
    largest_side: int | None = None  # the upper bound of `max_side`, for a trained method
    prior_option: str | None = None  # the option that takes a color prior
    needs_torch: bool = False  # on some backend; batch workers then share one model
    trainer: str | None = None  # the training task class, as "module:name"
    outlines: bool = False  # the map is a foreground probability, and needs no refinement
    predicts_fixations: bool = False  # `map` then writes 16 bits, since KL depends on small values
    has_numba_backend: bool = False

    @cached_property
    def function(self) -> Callable[..., Any]:
        return cast(Callable[..., Any], pkgutil.resolve_name(self.location))

    @cached_property
    def defaults(self) -> dict[str, Any]:
        return {
            name: parameter.default
            for name, parameter in signature(self.function).parameters.items()
            if parameter.kind is parameter.KEYWORD_ONLY
        }

    @property
    def fullest_side(self) -> MaxSide:
        """The `max_side` that gives the highest supported resolution."""
        return "auto" if self.largest_side else None


def _define_contrast_method(summary: str, function: str, factory_name: str) -> Method:
    location, factory = "colorsal.fast._contrast", "colorsal.fast._runner"
    return Method(
        summary,
        f"{location}:{function}",
        f"{factory}:{factory_name}",
        prior_option="weights",
        has_numba_backend=True,
    )


def _define_apnet_method(summary: str, name: str, largest_side: int) -> Method:
    predictor = "colorsal._models.apnet.predictor:FixationPredictor"
    return Method(
        summary,
        predictor,
        predictor,
        (name,),
        side=2048,
        largest_side=largest_side,
        prior_option="prior",
        needs_torch=True,
        trainer="colorsal._training.tasks.apnet:ApnetTask",
        predicts_fixations=True,
    )


def _define_subject_method(summary: str, output_name: str) -> Method:
    predictor = "colorsal._models.subject.predictor:SubjectPredictor"
    return Method(
        summary,
        predictor,
        predictor,
        (output_name,),
        side=512,
        largest_side=512,
        trainer="colorsal._training.tasks.subject:SubjectTask",
        outlines=output_name == "subject",
        predicts_fixations=output_name == "gaze",
    )


def _define_feature_method(summary: str, location: str) -> Method:
    return Method(summary, location, side=1024, predicts_fixations=True)


METHODS = {
    "subject-auto": Method(
        "the salient object, from subject, or from subject-dino where that is not confident",
        "colorsal._cascade:SubjectCascade",
        "colorsal._cascade:SubjectCascade",
        side=512,
        largest_side=768,
        outlines=True,
    ),
    "subject": _define_subject_method("the salient object, from a small network", "subject"),
    "gaze": _define_subject_method("fixations, from the same network", "gaze"),
    "subject-dino": Method(
        "the salient object, from a head on DINOv2",
        "colorsal._models.subject.dino_predictor:DinoSubjectPredictor",
        "colorsal._models.subject.dino_predictor:DinoSubjectPredictor",
        side=768,
        largest_side=768,
        needs_torch=True,
        trainer="colorsal._training.tasks.subject_dino:SubjectDinoTask",
        outlines=True,
    ),
    "rncw": _define_contrast_method(
        "region contrast with weighted Lab channels", "rncw", "create_rc_runner"
    ),
    "rc": _define_contrast_method("region contrast", "rc", "create_rc_runner"),
    "hc": _define_contrast_method("histogram contrast", "hc", "create_hc_runner"),
    "learned": Method(
        "regions scored by a small network",
        "colorsal._models.learned:compute_learned_map",
        "colorsal._models.learned:create_predictor",
        largest_side=400,
        trainer="colorsal._training.tasks.learned:LearnedTask",
    ),
    "ft": Method("distance from the mean color", "colorsal._models.baselines:compute_ft_map"),
    "lc": Method("contrast of gray levels", "colorsal._models.baselines:compute_lc_map"),
    "sr": Method("the spectral residual", "colorsal._models.baselines:compute_sr_map"),
    "itti": _define_feature_method("Itti's center-surround model", "colorsal.features:itti_map"),
    "gbvs": _define_feature_method("graph-based visual saliency", "colorsal.features:gbvs_map"),
    "bms": _define_feature_method("Boolean map saliency", "colorsal.features._bms:compute_bms_map"),
    "apnet-dino": _define_apnet_method("fixations: a gated head on DINOv2", "apnet-dino", 448),
    "apnet": _define_apnet_method("fixations: the paper's gated VGG-16 streams", "apnet", 1000),
    "n-apnet": _define_apnet_method("fixations: the same without the gate", "n-apnet", 1000),
    "center": Method(
        "a baseline that ignores the photo", "colorsal._models.baselines:compute_center_map"
    ),
}
"""Each name that `method` takes, with a `summary` of what it is."""


def method_named(name: str) -> Method:
    """Look up a method, and raise `ValueError` with the known names if there is none.

    Parameters
    ----------
    name : str
        A key of `METHODS`.

    Returns
    -------
    Method
        Its row of the table.

    Examples
    --------
    >>> from colorsal.methods import method_named
    >>> method_named("rc").summary
    'region contrast'
    """
    return METHODS[parameters.validate_choice("method", name, METHODS)]


def parsed(text: str, options: Mapping[str, Any] = {}) -> tuple[str, dict[str, Any]]:
    """Split a text such as "rc:k=80" into the method's name and its options.

    Parameters
    ----------
    text : str
        The name, followed by any number of ``:option=value``.
    options : mapping
        Further options, which the text may not repeat.

    Returns
    -------
    name : str
        The name, which is not validated.
    options : dict
        The options from both sources.

    Examples
    --------
    >>> from colorsal.methods import parsed
    >>> parsed("rc:k=80", {"sigma": 1})
    ('rc', {'sigma': 1, 'k': 80})
    """
    if not isinstance(text, str):
        raise TypeError(f"method must be a string such as 'rncw', got {type(text).__name__}")
    # A colon before a slash is part of a path: C:\weights.
    name, *assignments = re.split(r":(?![\\/])", text)
    merged_options = dict(options)
    for assignment in assignments:
        option, _, value = assignment.partition("=")
        if not option or not value:
            raise ValueError(f"in {text}, write options as name=value or name=1,2,3")
        if option in merged_options:
            raise ValueError(f"in {text}, {option} is given twice")
        try:
            merged_options[option] = ast.literal_eval(value)
        except (ValueError, SyntaxError):
            merged_options[option] = value
    return name, merged_options


def analysis_side(name: str, max_side: MaxSide) -> int | None:
    """Return the side length to which a method's images are downsampled.

    Parameters
    ----------
    name : str
        A key of `METHODS`.
    max_side : int, "auto" or None
        The requested length. One that the method does not support raises `ValueError`.

    Returns
    -------
    int or None
        The longest side in pixels, or None for the full resolution.

    Examples
    --------
    >>> from colorsal.methods import analysis_side
    >>> analysis_side("rncw", "auto")
    400
    """
    method = method_named(name)
    if max_side == "auto":
        return method.side
    side = None if max_side is None else parameters.validate_integer("max_side", max_side, 1)
    if method.largest_side and (side is None or side > method.largest_side):
        raise ValueError(
            f"max_side must be at most {method.largest_side} for method {name!r}, got {side}"
        )
    return side


def prepared(text: str, backend: str, options: Mapping[str, Any]) -> Mapper:
    """Validate a method's options once, and return a function that runs it on any array.

    Parameters
    ----------
    text : str
        The method's name, with any options after colons.
    backend : {"auto", "cpu", "numba", "cuda"}
        Only "rc", "rncw" and "hc" have "numba". An unsupported backend raises `ValueError`.
    options : mapping
        Further options.

    Returns
    -------
    callable
        A function from an image to a map of the same height and width.

    Examples
    --------
    >>> import numpy as np
    >>> from colorsal.methods import prepared
    >>> prepared("center:spread=0.1", "cpu", {})(np.zeros((30, 40, 3), np.uint8)).shape
    (30, 40)
    """
    name, options = parsed(text, options)
    method = method_named(name)
    backend = options.get("backend", backend)
    parameters.validate_choice("backend", backend, parameters.BACKENDS)
    is_supported = {"numba": method.has_numba_backend, "cuda": "backend" in method.defaults}
    if not is_supported.get(backend, True):
        raise ValueError(f"{name} has no {backend} backend")
    for option in options:
        if option not in method.defaults:
            option_names = ", ".join(method.defaults) or "none"
            raise TypeError(f"{name} has no option {option!r}: it takes {option_names}")
    settings = method.defaults | options
    if "backend" in settings:
        settings["backend"] = backend
    if method.factory:
        return cast(Mapper, pkgutil.resolve_name(method.factory)(*method.arguments, **settings))
    mapper = partial(method.function, **settings)
    if options:  # without a factory, the options are validated only by a call
        import numpy as np

        mapper(np.zeros((1, 1, 3), np.uint8))
    return mapper
