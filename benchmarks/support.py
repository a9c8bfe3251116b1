"""Input images, OpenCV baselines and a subprocess runner for the benchmarks."""

import os
import re
import sys
import tempfile
import threading
from contextlib import suppress
from functools import cache
from itertools import cycle
from pathlib import Path

import cv2
import numpy as np
import psutil
from PIL import Image

from colorsal import datasets
from tests.support import get_shared_path, make_noise, read_pixels


def get_full_dataset(name):
    """Load the dataset at the path in COLORSAL_<name>, or by default its sample."""
    return datasets.load(os.environ.get(f"COLORSAL_{name}") or get_shared_path(f"data/{name}"))


@cache
def load_small_images():
    """Return 200 images of about 400×300."""
    return [
        read_pixels(path) for path in sorted(get_shared_path("data/ECSSD/images").glob("*.jpg"))
    ]


@cache
def load_medium_images():
    """Return 100 images of 800×600."""
    return [
        read_pixels(path) for path in sorted(get_shared_path("data/OSIE/stimuli").glob("*.jpg"))
    ]


def load_upsampled_images(count, size):
    return [
        np.asarray(Image.fromarray(photo).resize(size)) for photo in load_medium_images()[:count]
    ]


def build_mosaic(width, height):
    """Tile 800×600 images, to get a large image with full-resolution detail."""
    tiles = iter(load_medium_images())
    rows = [np.hstack([next(tiles) for _ in range(0, width, 800)]) for _ in range(0, height, 600)]
    return np.ascontiguousarray(np.vstack(rows)[:height, :width])


@cache
def build_size_series():
    return {
        "64×64": load_upsampled_images(20, (64, 64)),
        "400×300": load_upsampled_images(20, (400, 300)),
        "noise": [make_noise(300, 400, seed) for seed in range(20)],
        "12 MP": [build_mosaic(4000, 3000)],
    }


def create_opencv_segmentation_candidate(photos):
    cv2.setNumThreads(1)
    segmenter = cv2.ximgproc.segmentation.createGraphSegmentation(0.5, 50, 200)
    labs = [cv2.cvtColor(photo * np.float32(1 / 255), cv2.COLOR_RGB2Lab) for photo in photos]
    return segmenter.processImage, labs


def create_opencv_saliency_candidate(name, photos):
    cv2.setNumThreads(1)
    model = getattr(cv2.saliency, f"StaticSaliency{name}_create")()
    bgr = [np.ascontiguousarray(photo[..., ::-1]) for photo in photos]
    return (lambda item: model.computeSaliency(item)[1]), bgr


def build_image_directory(count, directory, source_pattern):
    """Create `count` symlinks that cycle through the shared files matching `source_pattern`."""
    parent, pattern = source_pattern.rsplit("/", 1)
    paths = sorted(get_shared_path(parent).glob(pattern))
    directory.mkdir(parents=True)
    for index, path in zip(range(count), cycle(paths)):
        (directory / f"{index:08}{path.suffix}").symlink_to(path)
    return directory


def build_dataset(count, directory):
    """Create a dataset of `count` symlinks to the ECSSD sample images and masks."""
    build_image_directory(count, directory / "images", "data/ECSSD/images/*.jpg")
    build_image_directory(count, directory / "masks", "data/ECSSD/masks/*.png")
    return directory


class Command:
    """A colorsal subprocess, which must exit with `exit_code`.

    Unless `reuse_output` is set, each run gets a new output directory, so no image is skipped.
    """

    def __init__(self, *arguments, exit_code=0, cold_cache=False, reuse_output=False):
        self.arguments, self.exit_code, self.cold_cache, self.reuse_output = (
            arguments,
            exit_code,
            cold_cache,
            reuse_output,
        )
        self.output_directory = None
        self.peak_megabytes = 0  # sum of the peak RSS of the last run's processes

    def as_candidate(self, directory):
        """Return the fields of a `timing.Candidate` that runs on all cores."""
        return self, [directory], None

    def __call__(self, directory):
        if not (self.reuse_output and self.output_directory):
            self.output_directory = Path(tempfile.mkdtemp(dir=directory)) / "out"
        cache_variables = ("NUMBA_CACHE_DIR", "MPLCONFIGDIR", "XDG_CACHE_HOME") * self.cold_cache
        process = psutil.Popen(
            [
                sys.executable,
                "-m",
                "colorsal",
                *map(str, self.arguments),
                "-o",
                self.output_directory,
            ],
            env=os.environ
            | {name: str(self.output_directory.with_name(name)) for name in cache_variables},
        )
        self.peak_megabytes = _wait_and_measure_peak_memory(process)
        assert process.returncode == self.exit_code


def _wait_and_measure_peak_memory(process):
    peaks = {}
    wait_thread = threading.Thread(target=process.communicate)
    wait_thread.start()
    while wait_thread.is_alive():
        with suppress(psutil.Error, OSError, TypeError):  # the process may have exited
            for member in (process, *process.children()):
                status = Path(f"/proc/{member.pid}/status").read_text()
                peaks[member.pid] = int(re.search(r"VmHWM:\s+(\d+)", status)[1]) / 1024
        wait_thread.join(0.05)
    return sum(peaks.values())
