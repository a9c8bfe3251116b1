"""Reject a repeated single-valued option, of which Typer would use only the last value."""

from collections import Counter
from typing import Any

import typer
from typer.core import TyperGroup, TyperOption


class StrictOptionGroup(TyperGroup):
    """The root command group. It validates the options of subcommands at any depth."""

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        command: Any = self
        arguments = list(args)
        while isinstance(command, TyperGroup) and arguments:
            command = command.get_command(ctx, arguments.pop(0))
        if command:
            # Resilient parsing leaves every other usage error to the regular parser.
            parser = command.make_parser(typer.Context(command, resilient_parsing=True))
            for option, count in Counter(parser.parse_args(arguments)[2]).items():
                is_single_valued = isinstance(option, TyperOption) and not (
                    option.multiple or option.is_flag or option.count
                )
                if is_single_valued and count > 1:
                    raise ValueError(f"{option.opts[0]} must be given at most once, got {count}")
        return super().resolve_command(ctx, args)
