"""Tests of `benchmarks.compare`."""

import json
from unittest.mock import ANY

import pytest

compare = pytest.importorskip("benchmarks.compare")  # not included in the wheel


@pytest.fixture
def run_comparison(tmp_path, monkeypatch, capsys):
    """Return a function that returns the exit status and the two normalized table rows."""
    targets = compare.targets
    cpu_targets = {"speed": targets.require_at_least(10, 20), "time": targets.require_at_most(2, 1)}
    monkeypatch.setattr(targets, "CPU", cpu_targets)
    monkeypatch.setattr(targets, "FLOORS", {"speed": (8, 4)})

    def compare_values(*options, processor_class="AVX-512", **values):
        figures = {
            name: {"value": value, "rounds": [value], "unit": "", "detail": ""}
            for name, value in values.items()
        }
        path = tmp_path / "run.json"
        path.write_text(json.dumps({"processor_class": processor_class, "figures": figures}))
        exit_status = compare.main([str(path), *options])
        return exit_status, *(
            " ".join(row.split()) for row in capsys.readouterr().out.splitlines()[1:3]
        )

    return compare_values


def test_report_shows_the_distance_to_each_target(run_comparison):
    assert run_comparison(speed=8, time=1.5) == (
        0,
        "speed 8 >= 8 10 (-20%) 20 (-60%) passed",
        "time 1.5 <= 2 2 (+25%) 1 (-50%) passed",
    )


def test_only_the_floor_of_the_processor_class_fails_a_run(run_comparison):
    assert run_comparison(speed=7.99, time=2)[0] == 1
    assert run_comparison(speed=7.99, time=2, processor_class="AVX2")[0] == 0
    assert run_comparison(speed=3.99, time=2, processor_class="AVX2")[0] == 1
    assert run_comparison(speed=25, time=2.01)[0] == 1
    assert run_comparison(speed=float("nan"), time=2)[0] == 1


def test_missing_figure_fails_unless_partial(run_comparison):
    assert run_comparison(speed=10) == (1, ANY, "time <= 2 2 1 NOT MEASURED")
    assert run_comparison("--partial", speed=10)[0] == 0
    assert run_comparison("--partial", speed=7)[0] == 1


def test_every_floor_belongs_to_a_target():
    assert compare.targets.FLOORS.keys() <= compare.targets.CPU.keys()


def test_unrelated_json_file_is_rejected(tmp_path, capsys):
    (tmp_path / "other.json").write_text("{}")
    with pytest.raises(SystemExit, match="2"):
        compare.main([str(tmp_path / "other.json")])
    assert "other.json: not a run" in capsys.readouterr().err
