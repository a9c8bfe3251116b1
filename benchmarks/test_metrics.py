"""Metrics against reference packages, in environments that `make benchmark` builds."""

import json
import os
import subprocess
from subprocess import PIPE

import numpy as np
import pytest

from benchmarks.support import Command, build_dataset, build_image_directory
from benchmarks.timing import format_duration, limit_cores
from colorsal import datasets, fast, metrics, studies
from colorsal._models import baselines
from tests.support import ROOT, get_shared_path, read_pixels


def get_peer_python(peer):
    python = ROOT / f"build/peers/{peer}/bin/python"
    if not python.exists():
        pytest.skip(f"`make benchmark` builds the environment for {peer}")
    return python


@pytest.fixture
def compare_with_peer(side_by_side, report, tmp_path):
    def compare_results(label, peer, run_colorsal, cases, tolerances):
        paths = [tmp_path / f"{index}.npz" for index in range(len(cases))]
        for path, case in zip(paths, cases, strict=True):
            np.savez(path, *case)
        command = [get_peer_python(peer), ROOT / "benchmarks/peers/serve.py", peer, *paths]
        environment, responses = os.environ | {"OPENBLAS_NUM_THREADS": "1"}, {}
        with limit_cores(1):
            server = subprocess.Popen(command, stdin=PIPE, stdout=PIPE, text=True, env=environment)

        def run_peer(index):
            print(index, file=server.stdin, flush=True)
            responses[index] = server.stdout.readline()

        with server:
            candidates = {
                peer: (run_peer, range(len(cases))),
                "colorsal": (lambda c: run_colorsal(*c), cases),
            }
            times = side_by_side(candidates)
        detail = f"{format_duration(times['colorsal'])}, {peer} {format_duration(times[peer])}"
        report(label, times[peer] / times["colorsal"], "×", detail)
        for index, case in enumerate(cases):
            actual = run_colorsal(*case)
            for name, value in json.loads(responses[index]).items():
                assert actual[name] == pytest.approx(value, abs=tolerances.get(name, 1e-6)), name

    return compare_results


def test_object_metrics(compare_with_peer):
    cases = [
        (
            read_pixels(get_shared_path(f"reference/rc/{item.name}_RC.png"), "L"),
            read_pixels(item.mask_path, "L"),
        )
        for item in datasets.load(get_shared_path("data/ECSSD"))
    ]
    label = "all object metrics, 400×300"
    compare_with_peer(label, "pysodmetrics", metrics.object_scores, cases, {})


def test_fixation_metrics(compare_with_peer):
    def run_colorsal(prediction, density, points):
        scores = {m.__name__: m(prediction, points) for m in (metrics.auc_judd, metrics.nss)}
        return scores | {
            m.__name__: m(prediction, density) for m in (metrics.cc, metrics.sim, metrics.kl)
        }

    cases = []
    for item in datasets.load(get_shared_path("data/OSIE")).items[:50]:
        photo = item.image()
        prediction = (fast.hc(photo) + 0.1).astype(float) * baselines.compute_center_map(photo)
        points = np.unique(item.fixations().points, axis=0)
        cases.append((prediction - prediction.min(), item.density().astype(float), points))
    # pysaliency uses the population standard deviation, and handles ties differently.
    tolerances = {"nss": 1e-5, "auc_judd": 1e-4}
    label = "AUC-Judd, NSS, CC, SIM and KL, 800×600"
    compare_with_peer(label, "pysaliency", run_colorsal, cases, tolerances)


@pytest.mark.parametrize("count", [4096, 20_000])
def test_mic(compare_with_peer, count):
    x, y = np.random.default_rng(count).random((2, count))
    cases = [(x, np.sin(9 * x) + 2 * y)]

    def run_colorsal(x, y):
        return {"mic": studies.mic(x, y)}

    compare_with_peer(f"MIC, n = {count}", "minepy", run_colorsal, cases, {})


def build_evaluate_command(count, directory):
    maps = build_image_directory(count, directory / "maps", "reference/rc/*_RC.png")
    return Command("evaluate", build_dataset(count, directory / "set"), "--maps", maps)


def test_evaluate_end_to_end(side_by_side, report, tmp_path):
    script = [
        get_peer_python("pysodmetrics"),
        "-W",
        "ignore",
        ROOT / "benchmarks/peers/score_directory.py",
    ]
    command, expected = build_evaluate_command(1000, tmp_path), {}

    def run_peer_script(directory):
        stdout = subprocess.check_output([*script, directory / "maps", directory / "set/masks"])
        expected.update(json.loads(stdout))

    command(tmp_path)  # warm-up: compiles the kernels
    candidates = {
        "PySODMetrics": (run_peer_script, [tmp_path], None),
        "colorsal": command.as_candidate(tmp_path),
    }
    peer_times, colorsal_times = side_by_side(candidates, warm_up=False).values()
    detail = f"{format_duration(colorsal_times)} with its figures, "
    detail += f"a PySODMetrics script {format_duration(peer_times)}"
    report("evaluate, 1,000 ECSSD maps", peer_times / colorsal_times, "×", detail)
    (actual,) = json.loads((command.output_directory / "summary.json").read_text())["methods"]
    for name, value in expected.items():
        assert actual["scores"][name]["value"] == pytest.approx(value, abs=1e-6), name


def test_evaluate_in_constant_memory(report, tmp_path):
    small_command, large_command = (
        build_evaluate_command(count, tmp_path / str(count)) for count in (400, 4000)
    )
    for command in (small_command, small_command, large_command):  # the first run is a warm-up
        command(tmp_path)
    small_peak, large_peak = small_command.peak_megabytes, large_command.peak_megabytes
    detail = f"{small_peak:.0f} MB for 400 photos, {large_peak:.0f} MB for 4,000"
    report("evaluate's memory at 10× the photos", large_peak / small_peak, "×", detail)
    assert (large_command.output_directory / "summary.json").exists()


@pytest.mark.parametrize("count", [1000, pytest.param(10_000, marks=pytest.mark.long)])
def test_evaluate_two_methods(side_by_side, report, tmp_path, count):
    methods = "--method", "rc", "--method", "rncw"
    command = Command("evaluate", build_dataset(count, tmp_path / "set"), *methods)
    (seconds,) = side_by_side(
        {"evaluate": command.as_candidate(tmp_path)}, 1, warm_up=False
    ).values()
    report(
        f"evaluate, two methods, {count:,} photos", seconds, "s", f"{command.peak_megabytes:.0f} MB"
    )
    rc, rncw = json.loads((command.output_directory / "summary.json").read_text())["methods"]
    assert min(method["scores"]["s_measure"]["value"] for method in (rc, rncw)) > 0.6
