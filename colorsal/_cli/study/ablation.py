"""colorsal study ablation"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from colorsal._cli import options, terminal
from colorsal._outputs import manifest, overwrite_policy

if TYPE_CHECKING:
    from colorsal.studies.ablation import Ablation


def run_ablation(
    directory: Annotated[Path, typer.Argument(help="One subdirectory of photos for each class.")],
    out: options.OutputDirectory = Path("ablation"),
    folds: Annotated[int, typer.Option(min=2, help="The number of cross-validation folds.")] = 5,
    epochs: Annotated[
        int, typer.Option(min=0, help="Epochs of fine-tuning. 0 fits only the last layer.")
    ] = 0,
    backbone: options.Backbone = None,
    seed: options.Seed = 0,
    overwrite: options.Overwrite = False,
) -> None:
    """Fine-tune VGG-16 on intact photos, and test it on gray and blurred ones."""
    from colorsal._image import reading
    from colorsal._models.backbones import vgg
    from colorsal.studies.ablation import ablate

    if out.resolve().is_relative_to(directory.resolve()):
        raise ValueError(f"--out {out} must be outside {directory}, or it is read as a class")
    origins = [manifest.Origin.from_directory(directory, list(reading.iter_image_paths(directory)))]
    output_names = "summary.json", "per_image.csv", "accuracy.png"
    with overwrite_policy.claim_outputs(
        out, "study ablation", output_names, origins=origins, overwrite=overwrite
    ):
        model = vgg.load_classifier(backbone) if backbone else None
        result = ablate(
            directory, model, folds=folds, epochs=epochs, seed=seed, watch=terminal.track_progress
        )
        settings = {"folder": str(directory), "folds": folds, "epochs": epochs, "seed": seed}
        _write_report(result, settings, directory, out)
    terminal.print_status(f"wrote summary.json, per_image.csv and accuracy.png to {out}")


def _write_report(
    result: "Ablation", settings: dict[str, Any], directory: Path, output_directory: Path
) -> None:
    from colorsal._cli import charts
    from colorsal._util import tables
    from colorsal.studies._statistics import compute_proportion_interval, compute_sign_test_p_value
    from colorsal.studies.ablation import CONDITIONS

    statistics: dict[str, Any] = {
        condition: {
            "accuracy": (is_correct := result.correct(condition)).mean(),
            "interval": compute_proportion_interval(int(is_correct.sum()), len(is_correct)),
            "p_against_intact": compute_sign_test_p_value(is_correct, result.correct("intact")),
            "p_against_gray": compute_sign_test_p_value(is_correct, result.correct("gray")),
        }
        for condition in CONDITIONS
    }
    metadata = {"settings": settings, "classes": result.classes, "images": len(result.paths)}
    manifest.write_summary(output_directory, metadata | {"conditions": statistics})
    with tables.open_csv_writer(
        output_directory / "per_image.csv", ["image", "class", *CONDITIONS]
    ) as write_row:
        for path, *labels in zip(
            result.paths, result.labels, *result.predictions.values(), strict=True
        ):
            write_row(
                [path.relative_to(directory).as_posix(), *(result.classes[i] for i in labels)]
            )
    with charts.open_chart(output_directory / "accuracy.png", 6, 4) as figure:
        axes = figure.subplots()
        axes.bar(CONDITIONS, [row["accuracy"] for row in statistics.values()])
        lower_bounds, upper_bounds = zip(
            *(row["interval"] for row in statistics.values()), strict=True
        )
        axes.vlines(CONDITIONS, lower_bounds, upper_bounds, color="black")
        axes.set(ylabel="Accuracy, with its 95% interval", ylim=(0, 1.02))
    column_formats = ["{accuracy:.1%}", "{interval[0]:.1%} to {interval[1]:.1%}"]
    column_formats += ("{p_against_intact:.1g}", "{p_against_gray:.1g}")
    terminal.print_table(
        [
            f"{len(result.paths)} photos",
            "accuracy",
            "95% interval",
            "p against intact",
            "p against gray",
        ],
        [
            [name, *(column_format.format(**row) for column_format in column_formats)]
            for name, row in statistics.items()
        ],
    )
