"""The `colorsal evaluate` command."""

import sys
from collections.abc import Iterable
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from colorsal._cli import dataset_options, options, terminal
from colorsal._cli.dataset_options import DatasetOptions
from colorsal._outputs.overwrite_policy import claim_outputs
from colorsal._util import parallel, parameters

if TYPE_CHECKING:
    from colorsal._cli.evaluation_jobs import DatasetJob
    from colorsal.evaluation import Evaluation, ImageResult

_PER_DATASET_FILES = "per_image.csv", "summary.json", "cases.png"
_SUMMARY_FILES = (
    *("table.md", "table.tex", "table.csv"),
    *("curves.pdf", "curves.png", "comparison.pdf", "comparison.png"),
)


@dataset_options.add_dataset_options()
def run_evaluate(
    datasets: Annotated[
        list[str], typer.Argument(help="The directory of each dataset, or NAME=DIRECTORY.")
    ],
    dataset_config: DatasetOptions,
    method: Annotated[
        list[str] | None,
        typer.Option(help="A built-in method, such as rc, rncw:k=80 or LABEL=rc. May be repeated."),
    ] = None,
    maps: Annotated[
        list[str] | None,
        typer.Option(
            help="A directory of maps, a pattern such as maps/{}_RC.png, or LABEL=preds/{dataset}."
            " May be repeated."
        ),
    ] = None,
    log_densities: Annotated[
        list[str] | None,
        typer.Option(help="Like --maps, for natural logarithms of densities. May be repeated."),
    ] = None,
    published: Annotated[
        list[Path] | None,
        typer.Option(
            help="A CSV file of published scores to add to the table, with the columns method,"
            " dataset and one for each metric. May be repeated."
        ),
    ] = None,
    reference: Annotated[
        str | None,
        typer.Option(help="The label of the entry to compare with. The default is the first."),
    ] = None,
    out: options.OutputDirectory = Path("evaluation"),
    metrics: Annotated[
        list[str] | None, typer.Option(help="The table's columns, such as mae,s_measure,f_max.")
    ] = None,
    example: Annotated[
        list[str] | None,
        typer.Option(help="An image to show in the comparison, by name. May be repeated."),
    ] = None,
    max_side: options.MaxSide = None,
    backend: options.Backend = "auto",
    workers: options.Workers = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Score methods and directories of maps on datasets, and write a paper's table and figures."""
    from colorsal._cli.chart_worker import open_chart_renderer

    # The renderer starts first, so that matplotlib and Numba load at the same time.
    in_background = (
        parallel.resolve_worker_count(workers) > 1 and "matplotlib.figure" not in sys.modules
    )
    with ExitStack() as stack, open_chart_renderer(out, in_background=in_background) as render:
        from colorsal._cli import evaluation_examples, evaluation_jobs, paper_figures, paper_table
        from colorsal._cli.published_scores import load_published_scores

        locations = evaluation_jobs.parse_map_locations(maps or [], False)
        locations += evaluation_jobs.parse_map_locations(log_densities or [], True)
        method = method or ([] if locations else ["rncw"])
        method_sources = evaluation_jobs.parse_methods(method, max_side, backend)
        labels = [source.label for source in method_sources]
        labels += [location.label for location in locations]
        reference = parameters.validate_choice("reference", reference or labels[0], labels)
        jobs = evaluation_jobs.build_jobs(datasets, dataset_config, method_sources, locations, out)
        selected_metrics = evaluation_jobs.parse_metrics(metrics or [], jobs.values())
        published_scores = load_published_scores(published or [], list(jobs))
        examples = evaluation_examples.select_examples(jobs, example or [])
        names = [job.prefix + name for job in jobs.values() for name in _PER_DATASET_FILES]
        origins = [job.options.compute_origin(job.directory, job.dataset) for job in jobs.values()]
        inputs = chain(published or [], *(job.iterate_input_paths() for job in jobs.values()))
        stack.enter_context(
            claim_outputs(
                out,
                "evaluate",
                [*names, *_SUMMARY_FILES],
                origins=origins,
                inputs=inputs,
                overwrite=overwrite,
            )
        )

        comparison = evaluation_examples.build_comparison(examples, labels)
        render(paper_figures.write_comparison, comparison, "comparison.png")
        evaluations = {
            name: _score_dataset(job, out, selected_metrics[name], reference, workers)
            for name, job in jobs.items()
        }
        curves = [
            paper_figures.Curves(name, result.task.axis_labels, result.curves, result.f_curves)
            for name, result in evaluations.items()
        ]
        render(paper_figures.write_curves, (labels, curves), "curves.png")
        paper_table.write_tables(
            evaluations, selected_metrics, labels, reference, published_scores, out
        )
        for name, evaluation in evaluations.items():
            evaluation_examples.write_cases(evaluation, out / jobs[name].prefix / "cases.png")
    terminal.print_status(
        f"wrote table.md, table.tex, table.csv, the figures and each score to {out}"
    )


def _score_dataset(
    job: "DatasetJob",
    output_directory: Path,
    metrics: list[str],
    reference: str,
    workers: int | None,
) -> "Evaluation":
    from colorsal._cli import evaluation_report
    from colorsal.evaluation import evaluate

    report_directory = output_directory / job.prefix
    labels = [source.label for source in job.sources]
    track_progress = terminal.create_progress_tracker(len(job.dataset), f"Scoring {job.name}")

    def record_results(results: Iterable["ImageResult"]) -> Iterable["ImageResult"]:
        path = report_directory / "per_image.csv"
        return track_progress(evaluation_report.record_results(results, labels, path))

    evaluation = evaluate(
        job.dataset,
        job.sources,
        reference=reference if reference in labels else None,
        workers=workers,
        cache=output_directory,
        watch=record_results,
    )
    computed_count = evaluation.images * len(job.sources) - evaluation.reused
    terminal.print_status(
        f"{job.name}: {computed_count} maps scored, {evaluation.reused} up to date"
    )
    evaluation_report.write_summary(evaluation, job.directory, report_directory)
    evaluation_report.print_scores(evaluation, job.prefix.replace("/", ", "), metrics)
    return evaluation
