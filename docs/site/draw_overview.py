"""Render the README figure: python docs/site/draw_overview.py docs/overview.jpg"""

import sys

import numpy as np
from matplotlib import font_manager
from PIL import Image, ImageDraw, ImageFont
from skimage import data

import colorsal
from colorsal.data import SAMPLE_PHOTO

HEIGHT, GAP, CAPTION_HEIGHT = 270, 10, 40


def composite_on_checkerboard(cutout):
    rows, columns = np.indices(cutout.size[::-1]) // 20
    checkerboard = Image.fromarray(np.where((rows + columns) % 2, 215, 245).astype(np.uint8))
    return Image.alpha_composite(checkerboard.convert("RGBA"), cutout)


def main(output_path):
    portrait = Image.fromarray(data.astronaut())
    square = colorsal.crop(SAMPLE_PHOTO, "1:1")
    panels = [
        ("Photo", portrait),
        ("Crop to 16:9", portrait.crop(colorsal.crop(portrait, "16:9"))),
        ("Crop to 9:16", portrait.crop(colorsal.crop(portrait, "9:16"))),
        ("Photo", Image.open(SAMPLE_PHOTO).crop(square)),
        ("Cut-out", composite_on_checkerboard(colorsal.cutout(SAMPLE_PHOTO).crop(square))),
    ]
    font = ImageFont.truetype(font_manager.findfont("DejaVu Sans"), 22)
    canvas, left = Image.new("RGB", (10 * HEIGHT, HEIGHT + CAPTION_HEIGHT), "white"), 0
    for index, (caption, image) in enumerate(panels):
        width = round(HEIGHT * image.width / image.height)
        left += 3 * GAP * (index == 3)
        canvas.paste(image.resize((width, HEIGHT), Image.Resampling.LANCZOS), (left, 0))
        caption_center = left + width / 2, HEIGHT + CAPTION_HEIGHT / 2
        ImageDraw.Draw(canvas).text(caption_center, caption, "black", font, anchor="mm")
        left += width + GAP
    canvas.crop((0, 0, left - GAP, canvas.height)).save(output_path, quality=88)


if __name__ == "__main__":
    main(*sys.argv[1:])
