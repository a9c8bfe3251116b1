"""Draw docs/video.jpg: `python -m benchmarks.draw_video_strip`."""

import numpy as np
from PIL import Image, ImageDraw

import colorsal
from colorsal.data import SAMPLE_PHOTO
from tests.support import ROOT
from tests.video import clips

TILE_SIZE, TILE_COUNT, GAP = (192, 108), 5, 6


def draw_strip():
    subject = colorsal.cutout(SAMPLE_PHOTO)
    subject = subject.crop(subject.getbbox())
    subject.thumbnail((140, 140))
    background = clips.make_background((640, 360), seed=4)
    frames = list(clips.iter_frames(background, subject, np.linspace(30, 470, 100)))
    track = colorsal.video.compute_crop_track(frames, "9:16", frame_rate=clips.FRAME_RATE)
    strip = Image.new("RGB", (TILE_COUNT * (TILE_SIZE[0] + GAP) - GAP, TILE_SIZE[1]), "white")
    for column, index in enumerate(np.linspace(0, len(frames) - 1, TILE_COUNT, dtype=int)):
        tile, box = Image.fromarray(frames[index] // 2), tuple(track[index].tolist())
        tile.paste(Image.fromarray(frames[index]).crop(box), box)
        ImageDraw.Draw(tile).rectangle(box, outline="white", width=5)
        strip.paste(tile.resize(TILE_SIZE, Image.LANCZOS), (column * (TILE_SIZE[0] + GAP), 0))
    return strip


if __name__ == "__main__":
    draw_strip().save(ROOT / "docs" / "video.jpg", quality=88)
