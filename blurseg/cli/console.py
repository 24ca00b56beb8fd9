"""Terminal output. File names are untrusted text, and are never interpreted as markup or control codes."""

import logging
from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, ProgressColumn, TextColumn, TimeRemainingColumn
from rich.table import Column, Table
from rich.text import Text

type StyledText = str | tuple[str, str]
"""Plain text, or text and its style."""

_MAX_TABLE_WIDTH = 400
_ALLOWED_SEPARATORS = "\u200d\u00a0\u202f\u3000"
"""The zero-width joiner and the spaces that occur in ordinary file names, although `str.isprintable` rejects them."""

stdout = Console(soft_wrap=True, highlight=False)
stderr = Console(soft_wrap=True, highlight=False, stderr=True)


def print_line(console: Console, *parts: StyledText) -> None:
    """Print one line."""
    styled = [(part, "") if isinstance(part, str) else part for part in parts]
    console.print(Text.assemble(*((_escape_text(text, console.encoding), style) for text, style in styled)))


def print_error(message: str) -> None:
    print_line(stderr, ("error: ", "bold red"), message)


def format_count(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def print_table(title: str, headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    columns = (Column(text, justify="right" if index else "left", no_wrap=True) for index, text in enumerate(headings))
    table = Table(
        *columns, title=Text(title), title_justify="left", box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True
    )
    for row in rows:
        table.add_row(*map(Text, row))
    # A number must never be truncated, so the table keeps its width in a narrow terminal.
    table.width = stdout.measure(table, options=stdout.options.update_width(_MAX_TABLE_WIDTH)).maximum
    stdout.print(table, crop=False)


def create_progress_bar(counter: ProgressColumn | None = None) -> Progress:
    """A bar on standard error, shown only in a terminal, that does not redirect standard output."""
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        counter or MofNCompleteColumn(),
        TimeRemainingColumn(),
    )
    return Progress(*columns, console=stderr, transient=True, redirect_stdout=False, disable=not stderr.is_terminal)


class ConsoleHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print_line(stderr, (record.getMessage(), "yellow"))


def _escape_text(text: str, encoding: str) -> str:
    """Replace control characters, and those that `encoding` lacks, with escape sequences."""
    escaped = "".join(
        character if character.isprintable() or character in _ALLOWED_SEPARATORS else ascii(character)[1:-1]
        for character in text
    )
    return escaped.encode(encoding, "backslashreplace").decode(encoding)
