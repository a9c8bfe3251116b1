"""Generated clips with a known subject path, for tests and benchmarks."""

import numpy as np
from PIL import Image, ImageDraw

from tests.support import make_noise

FRAME_RATE = 25

# The subject's position, as a fraction of its range, by time in seconds.
PATHS = {
    "walk": lambda t: np.clip(t / 6, 0, 1),
    "run": lambda t: np.clip((t - 1.5) / 2, 0, 1),
    "oscillate": lambda t: 0.5 + 0.5 * np.sin(2 * np.pi * t / 6),
    "stop and go": lambda t: np.interp(t, [0, 1, 2, 3.5, 4.5, 6], [0.9, 0.9, 0.4, 0.4, 0, 0.3]),
}


def make_background(size, seed=0):
    """Return a smooth, dull image whose colors depend on `seed`."""
    base_color = np.random.default_rng(seed).integers(40, 170, 3)
    coarse = (base_color + make_noise(4, 7, seed) // 6).astype(np.uint8)
    return Image.fromarray(coarse).resize(size, Image.BICUBIC)


def make_ball(diameter, color=(230, 30, 30)):
    ball = Image.new("RGBA", (diameter, diameter))
    draw = ImageDraw.Draw(ball)
    draw.ellipse((0, 0, diameter - 1, diameter - 1), color, "black")
    draw.ellipse([diameter * fraction for fraction in (0.25, 0.2, 0.55, 0.5)], "white")
    return ball


def compute_lefts(path, background, subject, seconds=6):
    positions = PATHS[path](np.arange(round(seconds * FRAME_RATE)) / FRAME_RATE)
    return np.round(positions * (background.width - subject.width)).astype(int)


def iter_frames(background, subject, lefts, noise_level=0):
    """Yield RGB arrays with `subject` at each of `lefts`, and Gaussian noise."""
    rng = np.random.default_rng(0)
    for left in lefts:
        frame = background.copy()
        frame.paste(subject, (int(left), (frame.height - subject.height) // 2), subject)
        pixels = np.asarray(frame)
        if noise_level:
            noise = noise_level * rng.standard_normal(pixels.shape, np.float32)
            pixels = np.clip(pixels + noise, 0, 255).astype(np.uint8)
        yield pixels


def compute_contained_fraction(track, lefts, subject):
    return np.mean((track[:, 0] <= lefts) & (lefts + subject.width <= track[:, 2]))


def count_jumps(track):
    steps = np.abs(np.diff(track, axis=0)).max(axis=1)
    return np.count_nonzero(steps > (track[0, 2] - track[0, 0]) / 10)
