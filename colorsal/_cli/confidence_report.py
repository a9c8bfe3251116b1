"""The least confident masks of a `cut` run, as a status line and as a contact sheet."""

import bisect
from collections.abc import Callable
from pathlib import Path

import numpy as np

from colorsal._batch import jobs
from colorsal._cli import terminal
from colorsal._image import drawing, resizing, writing
from colorsal._outputs import overwrite_policy
from colorsal._pipeline import ImageAnalysis

_LISTED_COUNT = 5
_DRAWN_COUNT = 24
_MIN_ACCEPTABLE_CONFIDENCE = 0.7  # a single result is reported only below it
_PANEL_SIDE_LENGTH = 240
_PANEL_BACKGROUND = "magenta"


class ConfidenceReport:
    def __init__(
        self, settings: jobs.MethodSettings, sheet_path: Path | None, overwrite: bool
    ) -> None:
        self._settings, self._sheet_path, self._overwrite = settings, sheet_path, overwrite
        self._lowest: list[tuple[float, str]] = []

    def add_result(self, image_path: str, confidence: float) -> None:
        bisect.insort(self._lowest, (confidence, image_path))
        del self._lowest[_DRAWN_COUNT:]

    def write_report(self, is_input: Callable[[str], bool]) -> None:
        if not self._lowest:
            return
        if len(self._lowest) > 1 or self._lowest[0][0] < _MIN_ACCEPTABLE_CONFIDENCE:
            entries = (f"{path} ({value:.2f})" for value, path in self._lowest[:_LISTED_COUNT])
            terminal.print_status(f"least confident: {', '.join(entries)}")
        if sheet_path := self._sheet_path:
            if is_input(str(sheet_path)):
                raise overwrite_policy.create_input_error(str(sheet_path))
            with overwrite_policy.claim_outputs(
                sheet_path.parent, "cut --review", [sheet_path.name], overwrite=self._overwrite
            ):
                self._write_sheet(sheet_path)

    def _write_sheet(self, sheet_path: Path) -> None:
        panels = []
        for confidence, image_path in self._lowest:
            analysis = ImageAnalysis(image_path, jobs.get_analyzer(self._settings))
            cutout = np.asarray(analysis.render_cutout(_PANEL_BACKGROUND))
            panels += [
                (Path(image_path).name, analysis._decoded.get_rgb(_PANEL_SIDE_LENGTH)),
                (
                    f"confidence {confidence:.2f}",
                    resizing.downsample_image(cutout, _PANEL_SIDE_LENGTH),
                ),
            ]
        writing.save_image(sheet_path, drawing.render_contact_sheet(panels, min(len(panels), 6)))
