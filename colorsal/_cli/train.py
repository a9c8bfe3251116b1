"""colorsal train"""

import inspect
import pkgutil
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from colorsal._cli import dataset_options, options, terminal
from colorsal._cli.dataset_options import DatasetOptions
from colorsal._util import parameters
from colorsal.methods import METHODS

if TYPE_CHECKING:
    from colorsal._training.loop import TrainingRun
    from colorsal._training.run_state import Epoch
    from colorsal.datasets import Dataset, Item

NameRange = tuple[str, str] | None

_MODELS = [name for name, method in METHODS.items() if method.trainer]
# Keyed by whether the dataset has masks, and whether the run starts from a checkpoint.
_DEFAULT_MODELS = {
    (True, False): "learned",
    (False, False): "apnet-dino",
    (True, True): "subject",
    (False, True): "gaze",
}
_LOSS_TABLE, _LOSS_CHART = _REPORT_NAMES = "loss.csv", "loss.png"


@dataset_options.add_dataset_options()
def run_train(
    dataset: options.DatasetDirectory,
    dataset_config: DatasetOptions,
    model: Annotated[
        str | None,
        typer.Option(
            help=f"{', '.join(_MODELS)}. By default learned for masks and apnet-dino for fixations,"
            " or with --from, subject and gaze."
        ),
    ] = None,
    output_directory: options.OutputDirectory = Path("training"),
    start: Annotated[
        str | None, typer.Option("--from", help="Fine-tune from: shipped, or a checkpoint path.")
    ] = None,
    validation: Annotated[
        NameRange,
        typer.Option(help="The first and last validation image. By default a random 10%."),
    ] = None,
    epochs: Annotated[
        int | None, typer.Option(min=1, help="The epoch count. The default depends on the model.")
    ] = None,
    gaze: Annotated[
        Path | None, typer.Option(help="subject: a fixation dataset, for the gaze head.")
    ] = None,
    gaze_validation: Annotated[
        NameRange, typer.Option(help="Like --validation, for --gaze.")
    ] = None,
    faces: Annotated[
        Path | None, typer.Option(help="subject: a CSV file of face boxes. Trains only that head.")
    ] = None,
    recipe: Annotated[
        str | None, typer.Option(help="APNet: frozen trains the head, paper also the backbone.")
    ] = None,
    mirror: Annotated[
        bool, typer.Option("--mirror", help="APNet: flip half of the images horizontally.")
    ] = False,
    backbone: options.Backbone = None,
    cache: Annotated[
        Path | None,
        typer.Option(help="The cache directory for backbone features. By default OUT/features."),
    ] = None,
    seed: options.Seed = 0,
    backend: options.Backend = "auto",
    overwrite: options.Overwrite = False,
) -> None:
    """Train a model of objects or of fixations. The same command resumes an interrupted run."""
    from colorsal import datasets
    from colorsal._outputs import overwrite_policy
    from colorsal._training.loop import TrainingRun

    if gaze_validation and not gaze:
        raise ValueError("--gaze-validation requires --gaze")
    overwrite_policy.prepare_directory(output_directory, filter(None, [dataset, gaze]), [])
    items = dataset_config.load(dataset, output_directory)
    default_model = _DEFAULT_MODELS[isinstance(items[0], datasets.ObjectItem), bool(start)]
    model = parameters.validate_choice("model", model or default_model, _MODELS)
    task_class = pkgutil.resolve_name(str(METHODS[model].trainer))
    if faces and model in ("subject", "gaze"):
        task_class = pkgutil.resolve_name("colorsal._training.tasks.faces:FaceTask")
    terminal.print_status(str(items))

    task_options: dict[str, Any] = {"start": start, "epochs": epochs, "gaze": gaze, "seed": seed}
    task_options |= {"recipe": recipe, "mirror": mirror, "backbone": backbone, "cache": cache}
    task_options["faces"] = faces
    task_options = _select_task_options(model, task_class, task_options, backend, output_directory)
    max_count = task_class.max_validation_count
    if gaze:
        gaze_items = DatasetOptions().load(gaze, output_directory)
        task_options["gaze"] = _split_dataset(gaze_items, gaze_validation, seed, max_count)
    splits = _split_dataset(items, validation, seed, max_count)
    task = task_class(*METHODS[model].arguments, *splits, **task_options)

    flags: dict[str, Any] = {"--model": model, "--seed": str(seed), "--mirror": mirror}
    flags |= {"--validation": validation, "--recipe": recipe, "--epochs": epochs}
    flags |= {"--from": start and Path(start), "--gaze": gaze, "--gaze-validation": gaze_validation}
    command = _format_command(dataset, flags | {"--faces": faces}, dataset_config)
    run = TrainingRun(
        task, output_directory, command, overwrite, terminal.track_progress, _REPORT_NAMES
    )
    history: list[Epoch] = []
    for losses in run.iter_epochs():
        history.append(losses)
        _report_losses(history, output_directory)
    _print_result(run, model)


def _select_task_options(
    model: str, task_class: type, values: dict[str, Any], backend: str, output_directory: Path
) -> dict[str, Any]:
    """Return the options that are set, and raise for any that `model` does not support."""
    supported_names = set(inspect.signature(task_class).parameters)
    selected = {name: value for name, value in values.items() if value}
    if "backend" in supported_names:
        selected["backend"] = backend
    elif backend not in ("auto", "cpu"):
        raise ValueError(f"{model} has no {backend} backend")
    for name in sorted(selected.keys() - supported_names):
        raise ValueError(f"--{'from' if name == 'start' else name} does not apply to {model}")
    if "gaze" in supported_names and "start" in selected and {"backbone", "cache"} & set(selected):
        raise ValueError(f"--backbone and --cache do not apply to fine-tuning {model}")
    if "cache" in supported_names:
        selected.setdefault("cache", output_directory / "features")
    return selected


def _split_dataset(
    items: "Dataset[Item]", name_range: NameRange, seed: int, max_count: int | None
) -> tuple[list["Item"], list["Item"]]:
    """Return the training and validation items. `max_count` limits a random validation split."""
    import numpy as np

    if name_range:
        validation_items = list(items.between(*name_range))
    else:
        indices = np.random.default_rng(seed).permutation(len(items))[: max(len(items) // 10, 1)]
        validation_items = [items[index] for index in sorted(indices[:max_count])]
    validation_names = {item.name for item in validation_items}
    return [item for item in items if item.name not in validation_names], validation_items


def _format_command(dataset: Path, flags: dict[str, Any], dataset_config: DatasetOptions) -> str:
    """Reduce each path to its last component, since the checkpoint may be published."""
    arguments: list[Any] = ["colorsal", "train", dataset]
    for flag, value in flags.items():
        if value is True:
            arguments.append(flag)
        elif value:
            arguments += [flag, *(value if isinstance(value, tuple) else [value])]
    return shlex.join(
        argument.resolve().name if isinstance(argument, Path) else str(argument)
        for argument in [*arguments, *dataset_config.format_arguments()]
    )


def _report_losses(history: Sequence["Epoch"], output_directory: Path) -> None:
    from colorsal._cli import charts
    from colorsal._util import tables

    losses, epochs = history[-1], range(1, len(history) + 1)
    terminal.print_status(
        f"epoch {len(history)}: loss {losses.training:.4f} in training,"
        f" {losses.validation:.4f} in validation"
    )
    header = ["epoch", *losses._fields]
    with tables.open_csv_writer(output_directory / _LOSS_TABLE, header) as write_row:
        for epoch, row in zip(epochs, history, strict=True):
            write_row((epoch, *row))
    with charts.open_chart(output_directory / _LOSS_CHART, 6, 4) as figure:
        axes = figure.subplots()
        axes.plot(epochs, history, ".-", label=losses._fields)
        axes.set(xlabel="Epoch", ylabel="Loss")
        axes.legend()


def _print_result(run: "TrainingRun", model: str) -> None:
    state = run.state
    if state.initial_loss is not None:
        terminal.print_status(
            f"validation loss: {state.initial_loss:.4f} before fine-tuning,"
            f" {state.get_validation_loss(state.best_epoch):.4f} after (epoch {state.best_epoch})"
        )
    if state.best_epoch:
        terminal.print_status(f"use it with --method {model}:checkpoint={run.checkpoint_path}")
    else:
        terminal.print_status(
            f"no epoch lowered the validation loss, so {run.checkpoint_path} has the initial"
            " weights: train on more images"
        )
