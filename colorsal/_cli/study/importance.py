"""colorsal study features"""

from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from colorsal._cli import dataset_options, options, terminal
from colorsal._cli.dataset_options import DatasetOptions
from colorsal._outputs import manifest, overwrite_policy
from colorsal._util import parameters

if TYPE_CHECKING:
    from colorsal.studies.importance import Study


@dataset_options.add_dataset_options(without=("masks",))
def run_feature_study(
    dataset: options.DatasetDirectory,
    dataset_config: DatasetOptions,
    model: Annotated[str, typer.Option(help="itti or gbvs.")] = "itti",
    test: Annotated[
        Path | None, typer.Option(help="A second dataset, on which to evaluate the fitted weights.")
    ] = None,
    first: Annotated[
        int, typer.Option(min=0, help="The number of fixations to use per observer, or 0 for all.")
    ] = 5,
    out: options.OutputDirectory = Path("features"),
    seed: options.Seed = 0,
    workers: options.Workers = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Find which of color, intensity and orientation predicts fixations best."""
    from colorsal.studies import importance

    parameters.validate_choice("model", model, importance.MODELS)
    datasets = {dataset: dataset_config.load(dataset, skip=out)}
    if test:
        if test.resolve() == dataset.resolve():
            raise ValueError(f"--test {test} is the dataset itself: expected a different directory")
        datasets[test] = dataset_config.load_second_dataset(test, skip=out)
    for data in datasets.values():
        data.require_fixations()
    names = "summary.json", "per_image.csv", "wins.png"
    origins = [dataset_config.compute_origin(dataset, datasets[dataset])]
    with overwrite_policy.claim_outputs(
        out, "study features", names, origins=origins, overwrite=overwrite
    ):
        studies, limits = {}, []
        for directory, data in datasets.items():
            terminal.print_status(str(data))
            limit = 0 if data[0].fixations().observers is None else first
            if limit != first:
                terminal.print_status(f"{directory} records no fixation order: using all fixations")
            limits.append(limit)
            track_progress = terminal.create_progress_tracker(len(data), "Measuring")
            studies[directory] = importance.measure(
                data, model, first=limit or None, workers=workers, watch=track_progress
            )
        settings = {"dataset": str(dataset), "model": model, "first": limits[0], "seed": seed}
        if limits[-1] != limits[0]:
            settings["test_first"] = limits[-1]
        summary: dict[str, Any] = {"settings": settings, "density": datasets[dataset][0].blur}
        summary |= _summarize_studies(studies, seed, workers)
        manifest.write_summary(out, summary)
        _write_image_table(studies[dataset], out / "per_image.csv")
        _draw_win_chart(summary["measures"], out / "wins.png")
        _print_summary(summary)
    terminal.print_status(f"wrote summary.json, per_image.csv and wins.png to {out}")


def _summarize_studies(
    studies: dict[Path, "Study"], seed: int, workers: int | None
) -> dict[str, Any]:
    """Fit weights on the first study, and evaluate them on every study."""
    from colorsal.studies.importance import BASES, MEASURES

    study, fits = next(iter(studies.values())), {}
    for basis in BASES:
        fit, keys = study.fit(basis, seed=seed, workers=workers), ("equal", "fitted", "p_value")
        gains = {
            str(path): dict(zip(keys, studies[path].gain(basis, fit.weights), strict=True))
            for path in studies
        }
        fits[basis] = {**fit._asdict(), "auc": gains}
    return {
        "images": len(study.images),
        "without_fixations": study.skipped,
        "master_auc": sum(image.master_auc for image in study.images) / len(study.images),
        "measures": {m: {"of": MEASURES[m], **study.compare(m)._asdict()} for m in MEASURES},
        "fits": fits,
    }


def _write_image_table(study: "Study", path: Path) -> None:
    from colorsal._util import tables
    from colorsal.studies.importance import MEASURES

    columns = [f"{measure}: {name}" for measure, names in MEASURES.items() for name in names]
    with tables.open_csv_writer(path, ["image", *columns, "auc: master"]) as write_row:
        for name, values, master_auc, _ in study.images:
            write_row([name, *(float(value) for m in MEASURES for value in values[m]), master_auc])


def _draw_win_chart(measures: dict[str, Any], path: Path) -> None:
    from colorsal._cli import charts

    with charts.open_chart(path, 11, 6) as figure:
        figure.suptitle("Share of images on which each is highest")
        for axes, name in zip(figure.subplots(2, 3).flat, measures, strict=True):
            channels, wins = measures[name]["of"], measures[name]["wins"]
            labels = [label.replace(" and ", " and\n") for label in channels]
            colors = "C7" if "between" in name else [charts.FEATURE_COLORS[c] for c in channels]
            axes.bar_label(axes.bar(labels, wins, color=colors), fmt="{:.0%}")
            axes.set(title=name, ylim=(0, 1))


def _print_summary(summary: dict[str, Any]) -> None:
    rows_by_header = defaultdict(list)
    for name, comparison in summary["measures"].items():
        cells = map("{:.3f} ({:.0%})".format, comparison["means"], comparison["wins"])
        p_values = " ".join(f"{p:.1g}" for p in comparison["p_values"])
        rows_by_header[comparison["of"]].append([name, *cells, p_values])
    for header, rows in rows_by_header.items():
        terminal.print_table(["mean (images won)", *header, "p: 1-2 1-3 2-3"], rows)
        print()
    print(f"AUC of the model's master map: {summary['master_auc']:.3f}")
    if summary["without_fixations"]:
        print(f"Images skipped for having no fixations: {summary['without_fixations']}")
    print()

    fits, weights_format = summary["fits"].values(), "{0[0]:.2f}, {0[1]:.2f}, {0[2]:.2f}"
    fit_format = weights_format + ": AUC {1:.4f}"
    rows = [
        ["genetic algorithm", *(fit_format.format(f["weights"], f["score"]) for f in fits)],
        ["deviation over its runs", *(weights_format.format(f["spread"]) for f in fits)],
        ["grid search", *(fit_format.format(f["grid_weights"], f["grid_score"]) for f in fits)],
    ]
    gain_format = "{equal:.4f} to {fitted:.4f}, p {p_value:.1g}"
    for directory in summary["fits"]["maps"]["auc"]:
        label = f"AUC on {terminal.escape_control_characters(directory)}, equal to fitted"
        rows.append([label, *(gain_format.format(**f["auc"][directory]) for f in fits)])
    terminal.print_table(["weights", "on the channel maps", "inside the model"], rows)
