import json
from pathlib import Path

import numpy as np
import pytest

from benchmarks import compare, targets, timing

FIGURES = {}


def pytest_addoption(parser):
    parser.addoption("--figures-json", type=Path, help="save the benchmark figures to this file")


@pytest.fixture
def side_by_side(request, report):
    """Return `timing.time_interleaved`, extended to report each candidate's time."""

    def time_candidates(candidates, rounds=3, warm_up=True, group=None):
        durations = timing.time_interleaved(candidates, rounds, warm_up)
        prefix = request.node.name + (f", {group}" if group else "")
        for name, seconds in durations.items():
            report(f"{prefix}: {name}", seconds * 1e3, "ms")
        return durations

    return time_candidates


@pytest.fixture
def report(request):
    """Return a function that records a figure from one value, or from one value per round."""

    def record_figure(name, values, unit="", detail=""):
        rounds = np.atleast_1d(values).tolist()
        value = float(np.median(rounds))
        figure = {"value": value, "unit": unit, "rounds": rounds, "detail": detail}
        request.node.user_properties.append((name, figure))

    return record_figure


def pytest_make_parametrize_id(val):
    return val.replace("×", "x") if isinstance(val, str) else None  # pytest escapes non-ASCII IDs


def pytest_runtest_logreport(report):
    if report.when == "call" and report.passed:  # discard timings of failed tests
        FIGURES.update(report.user_properties)


def pytest_sessionfinish(session):
    if path := session.config.getoption("--figures-json", None):
        content = {"processor_class": targets.detect_processor_class(), "figures": FIGURES}
        path.write_text(json.dumps(content, indent=1), "utf-8")


@pytest.hookimpl(wrapper=True)
def pytest_terminal_summary(terminalreporter):
    yield
    if FIGURES:
        terminalreporter.section("figures")
        terminalreporter.line(
            compare.format_table(
                FIGURES, FIGURES, targets.CPU | targets.GPU, targets.detect_processor_class()
            )
        )
