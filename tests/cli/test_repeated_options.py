import pytest
import typer
from typer.core import TyperGroup, TyperOption

from colorsal._cli import app
from tests.support import read_directory, write_images


def iter_single_valued_options(command, path=()):
    if isinstance(command, TyperGroup):
        for name, subcommand in command.commands.items():
            yield from iter_single_valued_options(subcommand, (*path, name))
    for option in command.params:
        if isinstance(option, TyperOption) and not (option.multiple or option.is_flag):
            yield path, option


def test_every_single_valued_option_is_rejected_if_repeated():
    root = typer.main.get_command(app)
    cases = list(iter_single_valued_options(root))
    assert {("crop",), ("train",), ("study", "popout", "make")} <= {path for path, _ in cases}
    for path, option in cases:
        arguments = [*path, option.opts[0], *"1" * option.nargs, option.opts[-1]]
        with pytest.raises(ValueError, match=f"{option.opts[0]} must be given at most once, got 2"):
            root.main([*arguments, *"2" * option.nargs], standalone_mode=False)


@pytest.mark.parametrize("options", ["--size 10 --size=20", "--pad red --pad blue"])
def test_repeated_crop_option_is_a_one_line_error(cli, options):
    write_images("a.png")
    code, _, errors = cli("crop", "a.png", "-o", "out", *options.split())
    assert (code, errors.count("\n"), read_directory("out")) == (1, 1, {})
    assert options.split()[0] in errors


def test_repeatable_options_flags_and_usage_errors_are_unaffected(cli):
    write_images("a.png")
    options = "--json --json --aspect 1 --aspect 2 --method center"
    assert cli("crop", "a.png", *options.split())[0] == 0
    for arguments in ("crop --unknown", "crop --size", "study unknown", "unknown"):
        assert cli(*arguments.split())[0] == 2
    assert cli("study", "popout", "--help")[0] == 0
