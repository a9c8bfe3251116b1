"""Compare saved runs with the targets. Exit with 1 if a figure fails its floor or is missing."""

import argparse
import json
import sys
from pathlib import Path

from benchmarks import targets

REGRESSED, NOT_MEASURED = "REGRESSED", "NOT MEASURED"


def get_status(name, figure, target, processor_class):
    if figure is None:
        return NOT_MEASURED
    floor = targets.get_floor(name, target, processor_class)
    return "passed" if target.is_met(figure["value"], floor) else REGRESSED


def _format_number(value):
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _format_bound(bound, figure, target):
    """Format `bound` and the figure's distance from it, which is positive if it is met."""
    if bound is None:
        return ""
    if figure is None:
        return f"{bound:,g}"
    margin = target.sign * figure["value"] - target.sign * bound
    return f"{bound:,g} ({margin / bound:+.0%})" if bound else f"0 ({margin:+.3g})"


def _format_row(name, figure, target, processor_class):
    median = spread = floor = threshold = stretch_target = status = detail = ""
    if figure:
        median, detail = f"{_format_number(figure['value'])} {figure['unit']}", figure["detail"]
        if len(rounds := figure["rounds"]) > 1:
            spread = f"{_format_number(min(rounds))} to {_format_number(max(rounds))}"
    if target:
        operator = ">=" if target.sign > 0 else "<="
        floor = f"{operator} {targets.get_floor(name, target, processor_class):,g}"
        threshold = _format_bound(target.threshold, figure, target)
        stretch_target = _format_bound(target.stretch_target, figure, target)
        status = get_status(name, figure, target, processor_class)
    return name, median, spread, floor, threshold, stretch_target, status, detail


def format_table(names, figures, targets_by_name, processor_class):
    floor_header = f"{processor_class} floor"
    rows = [("", "median", "spread", floor_header, "threshold", "stretch target", "", "")]
    for name in names:
        rows.append(
            _format_row(name, figures.get(name), targets_by_name.get(name), processor_class)
        )
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def main(arguments=None):
    parser = argparse.ArgumentParser("python -m benchmarks.compare", description=__doc__)
    parser.add_argument(
        "runs", nargs="+", type=Path, help="JSON files; later files take precedence"
    )
    parser.add_argument("--gpu", action="store_true", help="compare with the GPU targets")
    parser.add_argument("--partial", action="store_true", help="ignore missing figures")
    options, figures = parser.parse_args(arguments), {}
    for path in options.runs:
        try:
            run = json.loads(path.read_text("utf-8"))
            figures |= run["figures"]
            processor_class = run.get("processor_class") or targets.detect_processor_class()
        except (OSError, ValueError, KeyError, TypeError) as error:
            parser.error(f"{path}: not a run saved by --figures-json ({error})")

    selected_targets = targets.GPU if options.gpu else targets.CPU
    statuses = [
        get_status(name, figures.get(name), target, processor_class)
        for name, target in selected_targets.items()
    ]
    regressed_count, missing_count = statuses.count(REGRESSED), statuses.count(NOT_MEASURED)
    print(format_table(selected_targets, figures, selected_targets, processor_class))
    passed_count = len(selected_targets) - regressed_count - missing_count
    print(f"\n{passed_count} passed, {regressed_count} regressed, {missing_count} not measured.")
    if not options.gpu:
        print(f"{len(targets.GPU)} GPU targets are excluded: pass --gpu to compare them.")
    return int(regressed_count > 0 or (missing_count > 0 and not options.partial))


if __name__ == "__main__":
    sys.exit(main())
