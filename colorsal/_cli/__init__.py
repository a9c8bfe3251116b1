"""The command line. Commands import their dependencies lazily, which keeps start-up fast."""

import glob
import sys
import warnings
from typing import Annotated

import typer

from colorsal._cli import batch, demo, download, evaluate, gaze, info, study, terminal, train
from colorsal._cli.repeated_options import StrictOptionGroup
from colorsal._util.version import VERSION

app = typer.Typer(
    cls=StrictOptionGroup,
    help="Find what draws the eye in a photo.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def _show_version(is_requested: bool) -> None:
    if is_requested:
        print(f"colorsal {VERSION}")
        raise typer.Exit


@app.callback()
def _handle_global_options(
    version: Annotated[
        bool,
        typer.Option("--version", help="Show the version.", callback=_show_version, is_eager=True),
    ] = False,
) -> None:
    # Pillow warns about metadata that is not needed, and does not name the file.
    warnings.filterwarnings("ignore", module=r"PIL\.")


app.command("map")(batch.run_map)
app.command("cut")(batch.run_cut)
app.command("crop")(batch.run_crop)
app.command("dropin")(batch.run_dropin)
app.command("evaluate")(evaluate.run_evaluate)
app.command("gaze")(gaze.run_gaze)
app.command("train")(train.run_train)
app.add_typer(study.app, name="study")
app.command("download")(download.run_download)
app.command("info")(info.run_info)
app.command("demo")(demo.run_demo)


def _expand_wildcards(argument: str) -> list[str]:
    """The shells of Windows leave * and ? to the program. Brackets are literal there."""
    is_pattern = "*" in argument or "?" in argument
    matches = glob.glob(argument.replace("[", "[[]")) if is_pattern else []  # noqa: PTH207
    return sorted(matches) or [argument]


def run_cli(arguments: list[str]) -> None:
    if sys.platform == "win32":
        arguments = [expanded for argument in arguments for expanded in _expand_wildcards(argument)]
    terminal.configure_stdout_escaping()
    try:
        app(arguments, prog_name="colorsal")
    except terminal.USER_ERRORS as error:
        terminal.print_error(error)
        sys.exit(1)
