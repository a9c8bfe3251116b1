"""Inputs and helpers that many tests use."""

import time
from pathlib import Path

import numpy as np
import pytest
from hypothesis import strategies as st
from PIL import Image

from colorsal import _core
from colorsal.data import SAMPLE_PHOTO

ROOT = Path(__file__).resolve().parents[1]
INPUTS = ROOT / "tests" / "inputs"


def get_shared_path(relative):
    path = ROOT.parent / "shared" / relative
    if not path.exists():
        pytest.skip(f"needs the reference material in ../shared/{relative}")
    return path


def read_pixels(path, mode="RGB"):
    with Image.open(path) as image:
        return np.array(image.convert(mode))


def load_sample(width=150, height=100):
    return np.array(Image.fromarray(read_pixels(SAMPLE_PHOTO)).resize((width, height), Image.BOX))


def make_noise(height, width, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)


def make_blobs(height, width, seed=0, noise_level=4):
    """Return color patches with additive noise."""
    rng = np.random.default_rng(seed)
    coarse = Image.fromarray(make_noise(rng.integers(1, 7), rng.integers(1, 7), seed))
    resample = (Image.NEAREST, Image.BICUBIC)[seed % 2]
    smooth = np.asarray(coarse.resize((width, height), resample))
    return np.clip(smooth + rng.integers(0, noise_level + 1, smooth.shape), 0, 255).astype(np.uint8)


@st.composite
def generate_small_images(draw, max_side_length=70):
    """Noise, patches, and images of few colors, which have many tied edge weights."""
    side_lengths = st.integers(1, max_side_length) | st.sampled_from([1, 2, 3, 16, 31, 32, 33, 64])
    height, width, seed = draw(side_lengths), draw(side_lengths), draw(st.integers(0, 10_000))
    image_type = draw(st.sampled_from(["noise", "blobs", "blobs", "few"]))
    if image_type == "noise":
        return make_noise(height, width, seed)
    if image_type == "few":
        colors = make_noise(1, draw(st.integers(1, 4)), seed)[0] // draw(st.sampled_from([1, 16]))
        return colors[np.random.default_rng(seed).integers(len(colors), size=(height, width))]
    return make_blobs(height, width, seed, draw(st.sampled_from([0, 1, 4, 20])))


def run_on_instruction_sets(function):
    """Return the result of `function` for each instruction set, the widest first."""
    names, results = _core.list_instruction_sets(), []
    try:
        for name in names:
            _core.use_instruction_set(name)
            results.append(function())
    finally:
        _core.use_instruction_set(names[0])
    return results


def write_image(path, values, **options):
    """Write an image file, and its parent directories."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(values).save(path, **options)


def read_directory(directory):
    """Return the bytes of every file below `directory`, including hidden files."""
    paths = (path for path in Path(directory).rglob("*") if path.is_file())
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}


def wait_until(condition, timeout=120):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"the condition was still false after {timeout} s"
        time.sleep(0.005)
    return result


def write_small_vgg(directory):
    """Write random weights in the layout of timm's VGG-16, eight channels wide."""
    import torch
    from safetensors.torch import save_file

    torch.manual_seed(0)
    convolutions = (0, 2, 5, 7, 10, 12, 14, 17, 19, 21, 24, 26, 28)
    shapes = {f"features.{i}": (8, 8 if i else 3, 3, 3) for i in convolutions}
    shapes |= {
        "pre_logits.fc1": (32, 8, 7, 7),
        "pre_logits.fc2": (32, 32, 1, 1),
        "head.fc": (10, 32),
    }
    tensors = {}
    for name, shape in shapes.items():
        tensors[f"{name}.weight"] = torch.nn.init.kaiming_normal_(torch.empty(shape))
        tensors[f"{name}.bias"] = torch.zeros(shape[0])
    save_file(tensors, directory / "model.safetensors")
    return directory


def compute_iou(mask, truth):
    return np.count_nonzero(mask & truth) / max(np.count_nonzero(mask | truth), 1)


def make_scene(seed=0):
    """Return a 60×40 image that has a subject."""
    rgb, left = make_blobs(40, 60, seed) // 2, 10 + seed % 20
    rgb[10:30, left : left + 20] += np.uint8([127, 100, 0])
    return rgb


def write_images(*names, seed=0):
    for offset, name in enumerate(names):
        write_image(name, make_scene(seed + offset))
