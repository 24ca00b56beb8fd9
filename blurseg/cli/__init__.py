"""The `blurseg` command. Each subcommand imports what it needs only when it runs, so that help is instant."""

import logging
import sys
from typing import Annotated

import typer

from blurseg import __version__
from blurseg.cli import bench, export, frames, picks, restore, run, train
from blurseg.cli.console import ConsoleHandler, print_error
from blurseg.errors import BlursegError, is_out_of_memory

ERROR_EXIT_STATUS = 2

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command(epilog=run.EXAMPLES)(run.run)
app.command(epilog=frames.EXAMPLES)(frames.frames)
app.command()(picks.picks)
app.command()(restore.camera)
app.command()(restore.deblur)
app.command()(restore.changes)
app.command(epilog=bench.EXAMPLES)(bench.bench)
app.command(epilog=train.EXAMPLES)(train.train)
app.command()(export.export)


def _show_version(requested: bool) -> None:
    if requested:
        print(f"blurseg {__version__}")
        raise typer.Exit


@app.callback()
def _parse_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Read the blur in a photo: find what moved, tell that apart from camera shake and shallow focus, and deblur."""


def main() -> None:
    logger, handler = logging.getLogger("blurseg"), ConsoleHandler()
    logger.addHandler(handler)
    try:
        app(prog_name="blurseg")
    except Exception as error:
        if isinstance(error, BlursegError):
            print_error(str(error))
        elif is_out_of_memory(error):
            print_error("out of memory")
        elif isinstance(error, OSError):
            print_error(f"{error.filename}: {error.strerror}" if error.filename else str(error))
        else:
            raise
        sys.exit(ERROR_EXIT_STATUS)
    finally:
        logger.removeHandler(handler)
