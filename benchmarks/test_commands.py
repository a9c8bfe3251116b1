"""End-to-end latency of the commands on one image, with cold and with warm caches."""

import subprocess
import sys

import numpy as np
import pytest

import colorsal
from benchmarks.support import Command, build_size_series
from colorsal._image import validation
from tests.support import read_pixels, write_image


@pytest.mark.parametrize(
    "name", ["map", "map --method learned", "map --method gbvs", "cut", "cut --transparent", "crop"]
)
def test_single_image_latency(side_by_side, report, tmp_path, name):
    paths = {size: tmp_path / size / "a.jpg" for size in ("400×300", "12 MP")}
    for size, path in paths.items():
        write_image(path, build_size_series()[size][0], quality=90)
    commands = {size: Command(*name.split(), path) for size, path in paths.items()}
    commands["400×300"](tmp_path)  # warm-up: fills the default caches
    commands["first run"] = Command(*name.split(), paths["400×300"], cold_cache=True)
    candidates = {label: command.as_candidate(tmp_path) for label, command in commands.items()}
    for label, seconds in side_by_side(candidates, warm_up=False).items():
        report(f"colorsal {name}, {label}", seconds, "s")

    (warm_path,), (cold_path,) = (
        commands[label].output_directory.glob("a.*") for label in ("400×300", "first run")
    )
    np.testing.assert_array_equal(read_pixels(cold_path), read_pixels(warm_path))
    if name == "map":
        expected = validation.convert_to_uint8(colorsal.saliency(paths["400×300"]))
        np.testing.assert_array_equal(read_pixels(warm_path, "L"), expected)


def test_import(report):
    """Time the import in-process: interpreter start-up varies by more than it takes."""
    script = "import numpy, timeit; print(timeit.timeit('import colorsal', number=1))"
    times = [float(subprocess.check_output([sys.executable, "-c", script])) for _ in range(5)]
    report("import colorsal, after NumPy", np.multiply(times, 1e3), "ms")
    assert min(times) > 0
