"""The tables and charts of the pop-out task."""

from collections import defaultdict
from pathlib import Path

from matplotlib.axes import Axes

from colorsal._cli import charts, terminal
from colorsal._util import tables
from colorsal.studies import popout
from colorsal.studies.popout._responses import HUMAN_PROPORTIONS, OUTCOMES, Answer, Share

Detectability = dict[tuple[str, int, int], Share]
Competition = dict[tuple[str, int], dict[str, Share]]


def list_filenames(prefix: str) -> list[str]:
    return [f"{prefix}_detectability.csv", f"{prefix}_competition.csv", f"{prefix}.png"]


def write_report(answers: dict[str, list[Answer]], directory: Path, prefix: str) -> None:
    detectabilities = {label: popout.detectability(answers[label]) for label in answers}
    competitions = {label: popout.competition(answers[label]) for label in answers}
    names = list_filenames(prefix)
    statistic_columns = "trials", "share", "low", "high"
    header = "observer", "feature", "duration_ms", "size", *statistic_columns
    with tables.open_csv_writer(directory / names[0], header) as write_row:
        for label, proportions in detectabilities.items():
            for key, proportion in proportions.items():
                write_row([label, *key, proportion.trials, proportion.value, *proportion.interval])
    header, rows = ("observer", "phase", "angle", "outcome", *statistic_columns), []
    with tables.open_csv_writer(directory / names[1], header) as write_row:
        for label, conditions in competitions.items():
            for (phase, angle), outcomes in conditions.items():
                for outcome, proportion in outcomes.items():
                    statistics = proportion.trials, proportion.value, *proportion.interval
                    write_row([label, phase, angle, outcome, *statistics])
                if angle == 90:
                    rows.append([label, phase, *(f"{p.value:.0%}" for p in outcomes.values())])
    _draw_curves(detectabilities, competitions, directory / names[2])
    rows.append(["the paper's people", "competition", "84%", "under 5%", "", ""])
    terminal.print_table(["seen at 90°", "phase", *OUTCOMES], rows)
    terminal.print_status(f"wrote {names[0]}, {names[1]} and {names[2]} to {directory}")


def _draw_curves(
    detectabilities: dict[str, Detectability], competitions: dict[str, Competition], path: Path
) -> None:
    with charts.open_chart(path, 11, 3.2 * len(detectabilities)) as figure:
        rows = figure.subplots(len(detectabilities), 2, squeeze=False)
        for (left, right), label in zip(rows, detectabilities, strict=True):
            _plot_detectability(left, detectabilities[label])
            left.set(title=f"{label}: one target", xlabel="Bar size (px)", ylabel="Share detected")
            _plot_competition(right, competitions[label])
            right.set(title=f"{label}: two targets", xlabel="Angle (°)", ylabel="Share reported")
            for axes in (left, right):
                axes.set(ylim=(-0.04, 1.04))
                if axes.get_legend_handles_labels()[0]:
                    axes.legend(fontsize=7, loc="upper left", bbox_to_anchor=(1, 1))


def _plot_detectability(axes: Axes, proportions: Detectability) -> None:
    curves = defaultdict(list)
    for (feature, duration, size), proportion in proportions.items():
        curves[feature, duration].append((size, proportion.value))
    durations = sorted({duration for _, duration in curves})
    for (feature, duration), points in curves.items():
        label = f"{feature}, {duration} ms" if len(durations) > 1 else feature
        opacity = (durations.index(duration) + 1) / len(durations)
        color = charts.FEATURE_COLORS[feature]
        axes.plot(*zip(*points, strict=True), ".-", color=color, alpha=opacity, label=label)


def _plot_competition(axes: Axes, conditions: Competition) -> None:
    sweep = {angle: conditions[phase, angle] for phase, angle in conditions if phase == "sweep"}
    for feature, human_proportion in HUMAN_PROPORTIONS.items():
        color = charts.FEATURE_COLORS[feature]
        if sweep:
            values = [outcomes[feature].value for outcomes in sweep.values()]
            lower, upper = zip(*(row[feature].interval for row in sweep.values()), strict=True)
            axes.fill_between(list(sweep), lower, upper, color=color, alpha=0.15, linewidth=0)
            axes.plot(list(sweep), values, ".-", color=color, label=feature)
        qualifier, marker = ("under ", "v") if feature == "color" else ("", "*")
        label = f"the paper's people: {feature}, {qualifier}{human_proportion:.0%}"
        axes.plot(90, human_proportion, marker, color=color, ms=11, mec="black", label=label)
