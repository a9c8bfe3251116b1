"""Interleaved timing of several candidates on a fixed number of cores."""

import os
from collections.abc import Callable, Sequence
from contextlib import contextmanager, suppress
from time import perf_counter
from typing import NamedTuple

import numpy as np
import psutil
import pytest


class Candidate(NamedTuple):
    function: Callable
    inputs: Sequence
    cores: int | None = 1  # None means all cores


def _set_affinity(cores):
    for thread in psutil.Process().threads():  # affinity is per thread on Linux
        with suppress(ProcessLookupError):
            os.sched_setaffinity(thread.id, cores)


@contextmanager
def limit_cores(count):
    """Restrict this process and its new child processes to `count` cores."""
    if count is None:
        yield
        return
    if not hasattr(os, "sched_setaffinity"):
        pytest.skip("requires os.sched_setaffinity (Linux)")
    allowed = sorted(os.sched_getaffinity(0))
    if len(allowed) < count:
        pytest.skip(f"requires {count} cores, got {len(allowed)}")
    _set_affinity(allowed[-count:])
    try:
        yield
    finally:
        _set_affinity(allowed)


def time_interleaved(candidates, rounds=3, warm_up=True):
    """Return the seconds per input in each round, for each name: (function, inputs[, cores]).

    In each round, every candidate processes all its inputs. Drift therefore affects all candidates
    equally, and no input is still in the CPU cache when it is processed again.
    """
    candidates = {name: Candidate(*fields) for name, fields in candidates.items()}
    if warm_up:
        for candidate in candidates.values():
            with limit_cores(candidate.cores):
                candidate.function(candidate.inputs[-1])

    durations = {name: np.empty(rounds) for name in candidates}
    for round_index in range(rounds):
        for name, (function, inputs, cores) in candidates.items():
            with limit_cores(cores):
                start = perf_counter()
                for argument in inputs:
                    function(argument)
                durations[name][round_index] = (perf_counter() - start) / len(inputs)
    return durations


def format_duration(seconds):
    """Format the median of `seconds` with its unit."""
    median = np.median(seconds)
    return f"{median * 1e3:.3g} ms" if median < 0.9995 else f"{median:.3g} s"
