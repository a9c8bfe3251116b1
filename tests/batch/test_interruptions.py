"""Batch runs in subprocesses: signals, cluster failures and write errors."""

import errno
import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil
import pytest
from PIL import Image

from colorsal._batch import executors
from colorsal._outputs import stamps
from colorsal._util import files
from tests.batch.support import WINDOWS, get_process_group_options, send_interrupt
from tests.cluster import start_local_cluster
from tests.support import ROOT, make_blobs, make_noise, read_directory, wait_until, write_image

COLORSAL = [sys.executable, "-m", "colorsal"]


@pytest.fixture(scope="module")
def image_directory(tmp_path_factory):
    """Enough small images to select the process pool instead of threads."""
    image_directory = tmp_path_factory.mktemp("photos")
    for index in range(executors.MIN_PROCESS_POOL_TASK_COUNT):
        write_image(image_directory / f"{index % 3}" / f"{index}.bmp", make_blobs(40, 50, index))
    return image_directory


@pytest.fixture
def run_reference(cli):
    def run_command(*arguments):
        cli(*arguments, "-o", "reference", "--workers", "1")
        return read_directory("reference")

    return run_command


def kill_process(process):
    process.kill()


def estimate_output_size(directory):
    return sum(path.stat().st_size for path in Path(directory).glob(".*journal")) + sum(
        200 for _ in Path(directory).glob("*/*.png")
    )


@pytest.mark.parametrize(
    ("command", "stop_process"),
    [
        (["map"], send_interrupt),
        (["map"], kill_process),
        (["crop", "--json", "--method", "rncw"], kill_process),
    ],
)
def test_interrupted_run_resumes_with_identical_outputs(
    cli, run_reference, image_directory, command, stop_process
):
    expected = run_reference(*command, image_directory)
    arguments = [*command, image_directory, "-o", "out", "--workers", "2"]
    with psutil.Popen(
        [*COLORSAL, *arguments], stderr=subprocess.PIPE, **get_process_group_options()
    ) as process:
        wait_until(lambda: estimate_output_size("out") > 9000)
        children = process.children()
        stop_process(process)
        errors = process.communicate()[1]  # returns after the workers have exited too
    assert len(children) >= 2
    assert process.returncode != 0
    assert b"Traceback" not in errors
    assert read_directory("out") != expected
    code, _, summary = cli(*arguments[:-1], "1")
    assert (code, "written" in summary, "up to date" in summary) == (0, True, True)
    assert read_directory("out") == expected


def test_temporary_file_of_a_killed_write_is_reused(tmp_path):
    script = """if True:
        import os, sys, pathlib
        from colorsal._util import files
        with files.open_atomic_writer(pathlib.Path(sys.argv[1])) as file:
            file.write(b"half of it"), file.flush(), os._exit(9)"""
    subprocess.run([sys.executable, "-c", script, tmp_path / "a"], check=False)
    suffixes = sorted(Path(name).suffix for name in read_directory(tmp_path))
    assert suffixes == [".lock"] * WINDOWS + [".partial"]
    files.write_json(tmp_path / "a", 1)
    assert read_directory(tmp_path) == {"a": b"1\n"}


def test_concurrent_writers_are_serialized(tmp_path):
    def write_and_read(index):
        files.write_json(tmp_path / "a", [index] * 5000)
        return len(set(json.loads((tmp_path / "a").read_bytes())))

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(write_and_read, range(100))) == {1}
    assert list(read_directory(tmp_path)) == ["a"]


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_full_disk_stops_the_run_and_a_rerun_resumes(cli, run_reference, monkeypatch):
    for index in range(9):
        write_image(f"in/{index}.png", make_blobs(40, 50, index))
    expected, original_dup, remaining_writes = run_reference("map", "in"), os.dup, iter(range(4))

    def open_full_device(descriptor):
        return (
            os.open("/dev/full", os.O_WRONLY)
            if next(remaining_writes, None) is None
            else original_dup(descriptor)
        )

    with monkeypatch.context() as patch:
        patch.setattr(os, "dup", open_full_device)
        code, _, errors = cli("map", "in", "-o", "out", "--workers", "1")
    assert (code, errors) == (1, "colorsal: out/4.png: No space left on device\n")
    assert cli("map", "in", "-o", "out")[2] == "out: 5 written, 4 up to date\n"
    assert read_directory("out") == expected


def test_read_only_install_and_home_directory(tmp_path, run_reference):
    # A regular file at a cache directory's path blocks writes even for the superuser.
    site = tmp_path / "site" / "colorsal"
    shutil.copytree(ROOT / "colorsal", site, ignore=shutil.ignore_patterns("__pycache__"))
    for package in site.rglob("__init__.py"):
        package.with_name("__pycache__").touch()
    (tmp_path / "home").touch()
    write_image("a.png", make_blobs(40, 50))
    before = read_directory(site)
    environment = {"HOME": str(tmp_path / "home"), "PYTHONPATH": str(site.parent)}
    if WINDOWS:
        home_variables = dict.fromkeys(("USERPROFILE", "LOCALAPPDATA"), environment["HOME"])
        environment = os.environ | environment | home_variables | {"NUMBA_CACHE_DIR": ""}
    arguments = "map", "a.png", "--method", "gbvs"
    subprocess.run([*COLORSAL, *arguments, "-o", "out"], env=environment, check=True)
    assert read_directory("out") == run_reference(*arguments)
    assert read_directory(site) == before


def test_cluster_with_a_killed_worker_matches_the_local_run(cli, run_reference, image_directory):
    pytest.importorskip("distributed")
    Path("bad.jpg").write_text("no photo")
    expected = run_reference("map", image_directory, "bad.jpg")
    with start_local_cluster(workers=2) as (address, workers):
        command = [
            *COLORSAL,
            "map",
            image_directory,
            "bad.jpg",
            "-o",
            "out",
            "--scheduler",
            address,
        ]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            wait_until(lambda: estimate_output_size("out") > 60_000)
            workers[0].kill()
            assert len(list(Path("out").glob("*/*.png"))) < len(expected)
            errors = process.communicate()[1]
    assert process.returncode == 1
    assert "bad.jpg: not an image" in errors
    assert errors.endswith(", 1 failed\n")
    assert read_directory("out") == expected


@contextmanager
def limit_file_size(size):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("file_format", ["jpg", "png", "webp", "avif"])
def test_short_write_is_an_error_and_a_rerun_completes_it(cli, run_reference, file_format):
    write_image("a.png", make_noise(100, 100))
    arguments = "crop", "a.png", "--format", file_format, "--method", "center"
    expected = run_reference(*arguments)
    with limit_file_size(len(expected[f"a.{file_format}"]) // 2):
        code, _, errors = cli(*arguments, "-o", "out")
    assert (code, read_directory("out")) == (1, {})
    assert f"out/a.{file_format}: {os.strerror(errno.EFBIG)}" in errors
    assert cli(*arguments, "-o", "out")[0] == 0
    assert read_directory("out") == expected


@pytest.mark.parametrize("encoder", ["JPEG", "TIFF", "BMP", "numpy"])
def test_atomic_writer_detects_short_writes_of_any_encoder(tmp_path, encoder):
    def write_pixels():
        with files.open_atomic_writer(tmp_path / "a") as file:
            if encoder == "numpy":
                np.save(file, pixels)
            else:
                Image.fromarray(pixels).save(file, encoder)

    pixels = make_noise(100, 100)
    with pytest.raises(OSError, match=os.strerror(errno.EFBIG)), limit_file_size(3000):
        write_pixels()
    assert read_directory(tmp_path) == {}


def test_truncated_jpeg_with_a_matching_checksum_is_rewritten(cli):
    """Release 0.2.0 left such a file after a short write."""
    write_image("a.png", make_noise(100, 100))
    arguments = "crop", "a.png", "-o", "b.jpg", "--method", "center"
    cli(*arguments)
    expected, stored = Path("b.jpg").read_bytes(), stamps.read_stamp(Path("b.jpg"))
    with Path("b.jpg").open("r+b") as file:
        file.truncate(len(expected) // 2)
        stamps.write_stamp(file, stored.text)
    assert cli(*arguments)[2] == "b.jpg: 1 written\n"
    assert Path("b.jpg").read_bytes() == expected


def test_run_without_posix_semaphores_uses_threads(cli, run_reference, monkeypatch):
    def raise_not_implemented(*_, **__):
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))

    for index in range(3):
        write_image(f"in/{index}.png", make_blobs(40, 50, index))
    expected = run_reference("map", "in")
    monkeypatch.setattr(executors, "MIN_PROCESS_POOL_TASK_COUNT", 2)
    monkeypatch.setattr("multiprocessing.synchronize.SemLock.__init__", raise_not_implemented)
    assert cli("map", "in", "-o", "out", "--workers", "2")[::2] == (0, "out: 3 written\n")
    assert read_directory("out") == expected
