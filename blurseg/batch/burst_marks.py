"""The `burst` key of a result JSON."""

import json
import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

type BurstMark = dict[str, Any]

_DECIMAL_PLACES = 3


def build_burst_mark(
    group: int, size: int, rank: int, relative_sharpness: float, box: Sequence[int], crop_center: Sequence[int]
) -> BurstMark:
    """`group` and `rank` count from 1. The other arguments are those of the frame's `FrameScore`."""
    fields: BurstMark = {"group": group, "size": size, "rank": rank, "best": rank == 1}
    fields["relative_sharpness"] = round(relative_sharpness, _DECIMAL_PLACES)
    return _add_checksum(fields | {"box": list(box), "crop_center": list(crop_center)})


def renumber_burst_mark(mark: BurstMark, group: int) -> BurstMark:
    return _add_checksum(mark | {"group": group})


def read_burst_mark(path: Path) -> BurstMark | None:
    """The mark in the result JSON at `path`, or None unless it has one that is as blurseg wrote it."""
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        mark = json.loads(path.read_bytes())["burst"]
        if mark == _add_checksum(mark):
            return mark
    return None


def _add_checksum(mark: BurstMark) -> BurstMark:
    fields = {key: value for key, value in mark.items() if key != "checksum"}
    return fields | {"checksum": f"{zlib.crc32(json.dumps(fields).encode()):08x}"}
