import subprocess
import sys

import numpy as np

import colorsal
from colorsal import _core
from colorsal._image import validation
from colorsal.data import SAMPLE_PHOTO
from tests.support import read_pixels


def test_map_in_a_subprocess(tmp_path):
    command = [sys.executable, "-m", "colorsal", "map", SAMPLE_PHOTO, "-o", tmp_path]
    subprocess.run(command, check=True)
    expected = validation.convert_to_uint8(colorsal.saliency(SAMPLE_PHOTO))
    np.testing.assert_array_equal(read_pixels(tmp_path / "coffee.png", "L"), expected)


def test_numpy_loads_after_the_process_is_set_up():
    code = "import sys, colorsal.__main__; print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def test_info(cli):
    code, text, _ = cli("info")
    assert code == 0
    for expected in (colorsal.__version__, _core.list_instruction_sets()[0], "backend cpu", "rncw"):
        assert expected in text


def test_demo(cli):
    assert cli("demo")[0] == 0
    assert read_pixels("out/demo.png").shape[1] > 1200


def test_version(cli):
    assert cli("--version")[:2] == (0, f"colorsal {colorsal.__version__}\n")
