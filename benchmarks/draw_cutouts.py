"""Render the cut-out figure: python -m benchmarks.draw_cutouts docs/cutouts.jpg"""

import sys

import numpy as np
from PIL import Image
from skimage import data

import colorsal

# Pairs of an image loader and a square crop box.
VIEWS = (
    (data.astronaut, (90, 0, 370, 280)),
    (data.camera, (112, 62, 512, 462)),
    (data.chelsea, (130, 0, 430, 300)),
)
SIDE = 280


def main(output_path):
    rows = []
    for load_image, box in VIEWS:
        images = [Image.fromarray(load_image())]
        images += [colorsal.cutout(load_image(), background=color) for color in ("black", "white")]
        panels = [image.convert("RGB").crop(box).resize((SIDE, SIDE)) for image in images]
        rows.append(
            np.hstack(
                [np.pad(panel, [(2, 2), (2, 2), (0, 0)], constant_values=160) for panel in panels]
            )
        )
    Image.fromarray(np.vstack(rows)).save(output_path, quality=88)


if __name__ == "__main__":
    main(*sys.argv[1:])
