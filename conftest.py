import importlib.util
import sys

import pytest
from hypothesis import HealthCheck, settings

SLOW_TESTS = {
    "benchmarks",
    "apnet",
    "test_ablation.py",
    "test_cuda.py",
    "test_cuda_merge.py",
    "test_subject_training.py",
    "test_install.py",
    "test_sanitizers.py",
}
# Each builds the core. They run first, or one worker would finish them while the others are idle.
BUILD_TESTS = {"test_install.py", "test_sanitizers.py"}

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[
        HealthCheck.too_slow,
        HealthCheck.function_scoped_fixture,
        HealthCheck.differing_executors,
    ],
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--benchmark", action="store_true", help="also run benchmarks/")
    parser.addoption("--gpu", action="store_true", help="stop if there is no GPU to test on")
    parser.addoption("--install", default="wheel", help="any of wheel,sdist,git")
    parser.addoption("--core", help="test this build of colorsal._core instead")
    parser.addoption("--agree-with", help="results that tests/platforms/results.py has stored")
    parser.addoption("--quick", action="store_true", help="skip tests that need torch or a build")


def pytest_configure(config):
    if path := config.getoption("--core"):
        spec = importlib.util.spec_from_file_location("colorsal._core", path)
        sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[spec.name])


def pytest_ignore_collect(collection_path, config):
    return (config.getoption("--quick") and collection_path.name in SLOW_TESTS) or None


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    items.sort(key=lambda item: item.path.name not in BUILD_TESTS)
    if not config.getoption("--benchmark"):
        benchmarks = [
            item for item in items if item.path.is_relative_to(config.rootpath / "benchmarks")
        ]
        config.hook.pytest_deselected(items=benchmarks)
        items[:] = [item for item in items if item not in benchmarks]


def pytest_report_header():
    from colorsal import _core

    return f"core: {_core.__file__} ({', '.join(_core.list_instruction_sets())})"
