"""End-to-end commands on directories of JPEGs of about 400×300, on all cores."""

import shutil

import numpy as np
import pytest

from benchmarks.support import (
    Command,
    build_image_directory,
    create_opencv_segmentation_candidate,
    load_small_images,
)
from benchmarks.targets import BATCH_COMMANDS
from tests.cluster import start_local_cluster
from tests.support import read_directory

IMAGE_PATTERN = "data/ECSSD/images/*.jpg"  # a single directory is the worst case


@pytest.mark.parametrize(("count", "rounds"), [(1000, 2), (5000, 1)])
def test_throughput(side_by_side, report, tmp_path, count, rounds):
    directory, warm_up_directory = (
        build_image_directory(count, tmp_path / "in", IMAGE_PATTERN),
        build_image_directory(9, tmp_path / "few", IMAGE_PATTERN),
    )
    for name in BATCH_COMMANDS:
        Command(*name.split(), warm_up_directory)(tmp_path)  # warm-up: compiles the kernels
    commands = {name: Command(*name.split(), directory) for name in BATCH_COMMANDS}
    candidates = {name: command.as_candidate(tmp_path) for name, command in commands.items()}
    times = side_by_side(
        {"B": create_opencv_segmentation_candidate(load_small_images()[:50]), **candidates},
        rounds,
        warm_up=False,
    )
    for name, command in commands.items():
        normalized_rate = np.median(count / times[name] * times["B"] / 0.059)
        detail = f"{normalized_rate:.0f}/s where B takes 59 ms; {command.peak_megabytes:.0f} MB"
        report(f"{name}, {count:,} photos", count / times[name], "photos/s", detail)
        if "--json" in name:
            assert len((command.output_directory / "boxes.jsonl").read_text().splitlines()) == count
        else:
            assert (
                len(
                    [
                        *command.output_directory.glob("*.png"),
                        *command.output_directory.glob("*.jpg"),
                    ]
                )
                == count
            )
    shutil.rmtree(tmp_path)


@pytest.mark.long
def test_throughput_at_50_000_images(side_by_side, report, tmp_path):
    command = Command(
        "map", build_image_directory(50_000, tmp_path / "in", IMAGE_PATTERN), reuse_output=True
    )
    for name in ("map, 50,000 photos", "map, 50,000 photos, up to date"):
        times = side_by_side({name: command.as_candidate(tmp_path)}, rounds=1, warm_up=False)
        report(name, 50_000 / times[name], "photos/s", f"{command.peak_megabytes:.0f} MB")
    assert sum(1 for _ in command.output_directory.iterdir()) == 50_000
    shutil.rmtree(command.output_directory)


@pytest.mark.long
def test_cluster(side_by_side, report, tmp_path):
    count = 10_000
    directory = build_image_directory(count, tmp_path / "in", IMAGE_PATTERN)
    local_command = Command("map", directory, "--workers", "2")
    with start_local_cluster(workers=2) as (address, _):
        cluster_command = Command("map", directory, "--scheduler", address, reuse_output=True)
        commands = {
            "local": local_command,
            "cluster": cluster_command,
            "up to date": cluster_command,
        }
        candidates = {name: command.as_candidate(tmp_path) for name, command in commands.items()}
        local_time, cluster_time, rerun_time = side_by_side(
            candidates, rounds=1, warm_up=False
        ).values()
    overhead = (
        f"{2 * (cluster_time - local_time).item() / count * 1e3:.2f} ms of CPU overhead per image"
    )
    report("map on two Dask workers", count / cluster_time, "photos/s", overhead)
    report("map on two Dask workers, up to date", count / rerun_time, "photos/s")
    assert read_directory(cluster_command.output_directory) == read_directory(
        local_command.output_directory
    )
