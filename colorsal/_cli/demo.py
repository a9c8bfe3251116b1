"""colorsal demo"""

from pathlib import Path
from typing import Annotated

import typer

from colorsal._cli import options, terminal
from colorsal._outputs import manifest, overwrite_policy
from colorsal.data import SAMPLE_PHOTO


def run_demo(
    photo: Annotated[
        Path, typer.Argument(help="By default a bundled one.", show_default=False)
    ] = SAMPLE_PHOTO,
    out: options.OutputDirectory = Path("out"),
    overwrite: options.Overwrite = False,
) -> None:
    """Write OUT/demo.png: a photo, its crop, its cut-out and its maps."""
    origins = [manifest.Origin.from_file(photo)]
    with overwrite_policy.claim_outputs(
        out, "demo", ["demo.png"], origins=origins, inputs=[photo], overwrite=overwrite
    ):
        _write_contact_sheet(photo, out / "demo.png")
    terminal.print_status(f"wrote {out / 'demo.png'}")


def _write_contact_sheet(photo: Path, target: Path) -> None:
    import numpy as np

    from colorsal import _api
    from colorsal._image import drawing, reading, resizing, writing

    rgb = resizing.downsample_image(reading.load_rgb(photo), 400)
    cropped = rgb // 4
    left, top, right, bottom = _api.crop(rgb, "1:1")
    cropped[top:bottom, left:right] = rgb[top:bottom, left:right]
    panels = [
        ("Photo", rgb),
        ("crop, 1:1", cropped),
        ("cutout", np.asarray(_api.cutout(rgb, background="white", method="subject"))),
        ("rncw", _api.saliency(rgb)),
        ("subject", _api.saliency(rgb, "subject")),
        ("gaze", drawing.render_heatmap_overlay(rgb, _api.saliency(rgb, "gaze"))),
    ]
    writing.save_image(target, drawing.render_contact_sheet(panels, columns=3))
