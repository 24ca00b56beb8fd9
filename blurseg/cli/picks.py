"""`blurseg picks`."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from blurseg.cli.console import format_count, print_error, print_line, stderr
from blurseg.errors import InputError


def picks(
    picks_file: Annotated[Path, typer.Argument(metavar="FILE", help="The picks exported from report.html.")],
    save: Annotated[
        str,
        typer.Option(metavar="KIND,...", help="The sidecars to create: xmp (darktable, digiKam), xmp-lightroom."),
    ] = "xmp",
    photo_directory: Annotated[
        Path | None,
        typer.Option("--photos", metavar="DIR", help="The photos' directory.", show_default="the one in FILE"),
    ] = None,
) -> None:
    """Write a report's keep and reject picks into XMP sidecars beside the photos.

    Existing sidecars keep their other content. The exit status is 1 if any pick failed.
    """
    from blurseg.exports.picks import PickWriter, read_picks
    from blurseg.io.outputs import SIDECAR_KINDS

    kinds = [word.strip().lower() for word in save.split(",")]
    if unknown := set(kinds).difference(SIDECAR_KINDS):
        raise InputError(f"--save has an unknown kind {min(unknown)!r}; choose from {', '.join(SIDECAR_KINDS)}")
    entries, writer, counts = read_picks(picks_file, photo_directory), PickWriter(kinds), Counter[bool]()
    for pick in entries:
        try:
            writer.apply_pick(pick)
        except InputError as error:
            print_error(str(error))
        except OSError as error:
            print_error(f"{pick.photo}: cannot write its sidecar: {error.strerror or error}")
        else:
            counts[pick.is_kept] += 1
    photo_count = format_count(counts.total(), "photo")
    print_line(stderr, f"Wrote sidecars for {photo_count}: {counts[True]} kept, {counts[False]} rejected")
    if counts.total() < len(entries):
        raise typer.Exit(1)
