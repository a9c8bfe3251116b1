"""Concurrent first calls in a fresh interpreter, where lazy imports race."""

import subprocess
import sys

import pytest

SCRIPT = """
import random, sys, threading, time
from concurrent.futures import ThreadPoolExecutor
import numpy as np
import colorsal

random.seed(int(sys.argv[1]))
image = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)
calls = [(colorsal.saliency, method) for method in ("gbvs", "itti", "rc", "hc", "sr")]
calls += [(colorsal.cut, "rncw"), (colorsal.cut, "rc"), (colorsal.crop, "rncw")]
barrier = threading.Barrier(len(calls))

def run_call(call, delay):
    function, method = call
    arguments = (image, "1:1") if function is colorsal.crop else (image,)
    barrier.wait()
    time.sleep(delay)
    return function(*arguments, method=method)

with ThreadPoolExecutor(len(calls)) as executor:
    print(len(list(executor.map(run_call, calls, [random.random() / 20 for _ in calls]))))
"""


@pytest.mark.parametrize("seed", range(3))
def test_concurrent_first_calls_succeed(seed):
    command = [sys.executable, "-c", SCRIPT, str(seed)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=180)
    assert (result.returncode, result.stdout.strip()) == (0, "8"), result.stderr
