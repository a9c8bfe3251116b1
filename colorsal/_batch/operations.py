"""The operation that each batch command applies to one image.

`format_settings` returns text that is hashed into stored stamps. It must cover every field, and
must not change when a class or field is renamed.
"""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from colorsal._editing import compositing
from colorsal._editing.cropping import CropConstraints
from colorsal._editing.thumbnails import OutputSize
from colorsal._image import drawing
from colorsal._image.writing import Pixels
from colorsal._outputs import box_journal, migrations
from colorsal._pipeline import Analyzer, ImageAnalysis
from colorsal.video import _formats
from colorsal.video._clip import ProgressCallback

if TYPE_CHECKING:
    from colorsal.video._reframing import Reframer


@dataclass(frozen=True, kw_only=True)
class ImageOperation:
    command: ClassVar[str]
    record_file_name: ClassVar[str] = ""  # of a JSON line for each image
    file_format: str = "png"
    quality: int | None = None

    def get_output_names(self, name: str) -> list[str]:
        """Return paths relative to the output directory."""
        return [f"{name}.{self.file_format}"]

    def render_images(self, analysis: ImageAnalysis) -> list[Pixels]:
        """Return one image for each of `get_output_names`."""
        raise NotImplementedError

    def format_settings(self) -> str:
        raise NotImplementedError

    def list_v1_settings(self) -> list[str]:
        """Return the texts that release 0.1.0 may have hashed for this command."""
        return migrations.V1_OPERATION_SETTINGS[self.command]

    def _format_encoding(self) -> str:
        return f"kind={self.file_format!r}, quality={self.quality!r}"


@dataclass(frozen=True, kw_only=True)
class MapOperation(ImageOperation):
    command = "map"
    overlay: bool
    bit_depth: int = 8

    def render_images(self, analysis: ImageAnalysis) -> list[Pixels]:
        if self.bit_depth == 16:
            return [np.rint(analysis._render_map(as_bytes=False) * 65535).astype(np.uint16)]
        saliency = analysis._render_map(as_bytes=True)
        if not self.overlay:
            return [saliency]
        overlay = drawing.draw_heatmap(analysis._decoded.take_image(), saliency)
        return [analysis._attach_metadata(overlay)]

    def format_settings(self) -> str:
        bit_depth = "" if self.bit_depth == 8 else f", bit_depth={self.bit_depth!r}"
        return f"Maps({self._format_encoding()}, overlay={self.overlay!r}{bit_depth})"


@dataclass(frozen=True, kw_only=True)
class SubjectOperation(ImageOperation):
    command = "cut"
    record_file_name = box_journal.CONFIDENCE_FILE_NAME

    def render_images(self, analysis: ImageAnalysis) -> list[Pixels]:
        if not analysis.confidence:
            raise ValueError("no subject was found")
        return [self._render_subject(analysis)]

    def compute_record(self, analysis: ImageAnalysis) -> dict[str, Any]:
        method = analysis._foreground.method or "alpha"
        return {"confidence": round(analysis.confidence, 3), "method": method}

    def _render_subject(self, analysis: ImageAnalysis) -> Pixels:
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class MaskOperation(SubjectOperation):
    def _render_subject(self, analysis: ImageAnalysis) -> Pixels:
        return analysis.get_mask() * np.uint8(255)

    def format_settings(self) -> str:
        return f"Masks({self._format_encoding()})"


class BackgroundFile(NamedTuple):
    path: str
    digest: str


@dataclass(frozen=True, kw_only=True)
class CutoutOperation(SubjectOperation):
    background: tuple[int, ...] | BackgroundFile | None

    def _render_subject(self, analysis: ImageAnalysis) -> Pixels:
        if isinstance(self.background, BackgroundFile):
            return analysis.render_cutout(load_background_file(self.background))
        return analysis.render_cutout(self.background)

    def format_settings(self) -> str:
        background = getattr(self.background, "digest", self.background)
        return f"Cutouts({self._format_encoding()}, background={background!r})"


@lru_cache(maxsize=1)
def load_background_file(file: BackgroundFile) -> compositing.Backdrop:
    return compositing.load_background(Path(file.path))


@dataclass(frozen=True, kw_only=True)
class DropinOperation(ImageOperation):
    """Write the map and the mask under the file names of the original RC program."""

    command = "dropin"

    def get_output_names(self, name: str) -> list[str]:
        return [f"{name}_RC.png", f"{name}_RCC.png"]

    def render_images(self, analysis: ImageAnalysis) -> list[Pixels]:
        return [analysis._render_map(as_bytes=False), analysis.get_mask() * np.uint8(255)]

    def format_settings(self) -> str:
        return f"OriginalProgram({self._format_encoding()})"


@dataclass(frozen=True, kw_only=True)
class ThumbnailOperation(ImageOperation):
    command = "crop"
    aspects: dict[str, float]  # aspect ratios by label
    size: OutputSize
    constraints: CropConstraints

    def get_output_names(self, name: str) -> list[str]:
        if len(self.aspects) == 1:
            return super().get_output_names(name)
        return [f"{label.replace(':', 'x')}/{name}.{self.file_format}" for label in self.aspects]

    def render_images(self, analysis: ImageAnalysis) -> list[Pixels]:
        return [*analysis._render_thumbnails([*self.aspects.values()], self.size, self.constraints)]

    def format_settings(self) -> str:
        return (
            f"Thumbnails({self._format_encoding()}, aspects={self.aspects!r},"
            f" sizing=Sizing(exact={self.size.exact!r}, longer_side={self.size.longer_side!r},"
            f" enlarge={self.size.enlarge!r}), {_format_constraints(self.constraints)})"
        )

    def list_v1_settings(self) -> list[str]:
        return migrations.list_v1_crop_settings(
            self.aspects, self.size.longer_side, self.file_format
        )


@dataclass(frozen=True, kw_only=True)
class ReframeOperation(ThumbnailOperation):
    """Takes the place of a `ThumbnailOperation` for a video or an animation."""

    def create_reframer(
        self, path: Path, analyzer: Analyzer, progress_callback: ProgressCallback
    ) -> "Reframer":
        from colorsal.video._reframing import Reframer  # imported lazily: most runs have no clip

        arguments = self.constraints, self.size, self.file_format, self.quality, progress_callback
        return Reframer(path, analyzer, [*self.aspects.values()], *arguments)

    def format_settings(self) -> str:
        return f"Reframed({super().format_settings()})"


class ReframeOptions(NamedTuple):
    """The options of `crop` whose defaults differ for videos and animations."""

    file_format: str | None  # None for the input's own
    video_size: OutputSize

    def create_operation(self, operation: ThumbnailOperation, name: str) -> ReframeOperation | None:
        """Return the operation for a video, or for an image file if it proves to be animated."""
        video_format = _formats.get_default_video_format(name)
        file_format = (
            self.file_format or video_format or _formats.get_default_animation_format(name)
        )
        if not file_format or not (video_format or file_format in _formats.ANIMATION_FORMATS):
            return None
        is_lossless_default = not self.file_format and file_format in ("gif", "png")
        return ReframeOperation(
            aspects=operation.aspects,
            size=self.video_size if video_format else operation.size,
            constraints=operation.constraints,
            file_format=file_format,
            quality=None if is_lossless_default else operation.quality,
        )


@dataclass(frozen=True)
class BoxOperation:
    command: ClassVar[str] = "crop"
    record_file_name: ClassVar[str] = box_journal.BOXES_FILE_NAME
    aspects: dict[str, float]  # aspect ratios by label
    constraints: CropConstraints

    def compute_record(self, analysis: ImageAnalysis) -> dict[str, Any]:
        boxes = {
            label: analysis._choose_crop(aspect, self.constraints).box
            for label, aspect in self.aspects.items()
        }
        height, width = analysis.shape
        return {"width": width, "height": height, "focus": analysis.focal_point, "boxes": boxes}

    def compute_clip_record(
        self, path: Path, analyzer: Analyzer, progress_callback: ProgressCallback
    ) -> dict[str, Any]:
        """Return the fields of `compute_record` for the first frame, and the tracks."""
        from colorsal.video._reframing import open_clip_file
        from colorsal.video._tracking import analyze_clip

        clip, aspects = open_clip_file(path), [*self.aspects.values()]
        analysis = analyze_clip(clip, analyzer, aspects, self.constraints, progress_callback)
        tracks = dict(zip(self.aspects, (t.tolist() for t in analysis.tracks), strict=True))
        return {
            "width": clip.geometry.size[0],
            "height": clip.geometry.size[1],
            "focus": analysis.focal_point,
            "boxes": {label: track[0] for label, track in tracks.items()},
            "times": analysis.times.round(6).tolist(),
            "shot_starts": analysis.shot_starts,
            "tracks": tracks,
        }

    def format_settings(self) -> str:
        return f"Boxes(aspects={self.aspects!r}, {_format_constraints(self.constraints)})"


def _format_constraints(constraints: CropConstraints) -> str:
    """Without the constraints that release 0.2.0 lacked, return the text of that release."""
    keep = constraints.keep[0] if len(constraints.keep) == 1 else constraints.keep or None
    options = {"avoid": constraints.avoid, "zoom": constraints.zoom, "pad": constraints.pad}
    return ", ".join([f"keep={keep!r}", *(f"{k}={v!r}" for k, v in options.items() if v)])


Operation = ImageOperation | BoxOperation
