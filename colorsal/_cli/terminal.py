"""Terminal output: status lines, errors, tables and progress bars."""

import io
import sqlite3
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any

USER_ERRORS = (ValueError, TypeError, OSError, sqlite3.OperationalError)  # SQLite's: a full disk


def configure_stdout_escaping() -> None:
    """Escape unencodable characters, as on stderr. Windows uses a local code page for pipes."""
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.encoding.lower() != "utf-8":
        sys.stdout.reconfigure(errors="backslashreplace")


def escape_control_characters(text: str) -> str:
    """Replace unprintable characters, as in a file name, with escape sequences."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def print_status(text: str) -> None:
    """Print one line on stderr."""
    print(escape_control_characters(text), file=sys.stderr)


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    columns = (Column(escape_control_characters(name), overflow="fold") for name in header)
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows:
        table.add_row(*row)
    width = None if sys.stdout.isatty() else 10_000
    Console(markup=False, emoji=False, highlight=False, width=width).print(table)


def print_error(error: BaseException, more: str = "") -> None:
    if isinstance(error, OSError) and error.filename:
        print_status(f"colorsal: {error.filename2 or error.filename}: {error.strerror}{more}")
    else:
        print_status(f"colorsal: {error}{more}")


def create_progress_tracker(
    total: int, description: str
) -> Callable[[Iterable[Any]], Iterable[Any]]:
    """Return a function that wraps an iterable, and shows a progress bar on a terminal."""
    if total < 2 or not sys.stderr.isatty():
        return iter
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import MofNCompleteColumn, Progress

    def track_items(items: Iterable[Any]) -> Iterable[Any]:
        columns = *Progress.get_default_columns(), MofNCompleteColumn()
        console = Console(stderr=True, soft_wrap=True)
        # Results that are piped elsewhere must not be drawn above the bar.
        with Progress(
            *columns, console=console, transient=True, redirect_stdout=sys.stdout.isatty()
        ) as progress:
            yield from progress.track(
                items, total, description=escape(escape_control_characters(description))
            )

    return track_items


def track_progress(steps: Sequence[Any], description: str) -> Iterable[Any]:
    return create_progress_tracker(len(steps), description)(steps)
