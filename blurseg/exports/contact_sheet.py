"""A run's report, for culling: a CSV table and an interactive HTML page."""

import csv
import io
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Required, TypedDict
from urllib.parse import quote

import numpy as np

from blurseg.exports import picks
from blurseg.imaging.arrays import (
    Mask,
    RGBImage,
    downscale_sampled,
    get_shape,
    limit_shape,
    resize_nearest,
    to_grayscale,
)
from blurseg.imaging.crops import Box, select_textured_crops
from blurseg.imaging.run_lengths import decode_mask, encode_mask
from blurseg.io.files import SIGNATURE, open_atomic
from blurseg.io.html import encode_data_uri, write_html
from blurseg.io.outputs import CSV_HEADER
from blurseg.render.canvas import OBJECT_COLORS
from blurseg.segmentation.scene import Scene

CSV_FILE_NAME, HTML_FILE_NAME = "report.csv", "report.html"
THUMBNAIL_SIDE = 200
"""In pixels: the side of the square whose area a thumbnail has at most."""
CROP_SHAPE = (240, 320)
_BURST_COLUMNS = ("burst", "burst_size", "burst_rank", "burst_best", "burst_sharpness")
_TEXTURE_SEARCH_SIDE = 160
_OVERLAY_ALPHA = 120
_DECIMAL_PLACES = 4


class ReportRow(TypedDict, total=False):
    """One photo. A failed one has only `photo` and `error`. Only a frame of a burst has the `burst` keys."""

    photo: Required[str]
    scene: str
    rating: int
    sharpness: float
    subject_blur: float
    streak: float
    shake: float
    objects: int
    moving_share: float
    width: int
    height: int
    error: str
    subject_kind: str | None
    burst: int
    burst_size: int
    burst_rank: int
    burst_best: int
    burst_sharpness: float


class MaskRuns(TypedDict):
    """A mask of `shape` [H, W] as the `counts` that `encode_mask` returns."""

    shape: list[int]
    counts: str


class ReportImages(TypedDict, total=False):
    """Data URIs of the whole photo, its subject at 100%, and the mask that tints the `thumbnail`."""

    thumbnail: str
    crop: str
    overlay: str


class Card(NamedTuple):
    """A photo on the HTML page, with its `name` from the photos' common directory, and the URL of its file."""

    row: ReportRow
    name: str
    link: str
    capture_time: str | None
    images: ReportImages


def encode_images(image: RGBImage, crop_center: Sequence[int]) -> ReportImages:
    """The thumbnail of the (H, W, 3) uint8 `image`, and its crop at the (x, y) `crop_center`."""
    thumbnail = downscale_sampled(image, THUMBNAIL_SIDE)
    return {"thumbnail": encode_data_uri(thumbnail, "jpeg"), "crop": encode_crop(image, crop_center)}


def find_crop_center(image: RGBImage, box: Sequence[int] | None) -> tuple[int, int]:
    """The (x, y) of strong texture near the center of `box` (left, top, right, bottom), or of the whole `image`."""
    region = Box(*box) if box else Box(0, 0, image.shape[1], len(image))
    pixels = image[region.slices]
    gray = to_grayscale(downscale_sampled(pixels, _TEXTURE_SEARCH_SIDE))
    weights = np.outer(*(np.hanning(side + 2)[1:-1] for side in gray.shape))
    [crop] = select_textured_crops(gray, weights, min(CROP_SHAPE), 1, get_shape(pixels))
    return region.left + round(crop.center[0]), region.top + round(crop.center[1])


def encode_crop(image: RGBImage, center: Sequence[int]) -> str:
    """A JPEG data URI of at most `CROP_SHAPE` unscaled pixels of `image`, around the (x, y) `center`."""
    shape = get_shape(image)
    height, width = crop_shape = np.minimum(CROP_SHAPE, shape)
    top, left = np.clip(center[::-1] - crop_shape // 2, 0, shape - crop_shape)
    return encode_data_uri(image[top : top + height, left : left + width], "jpeg")


def build_link(photo: Path, report_directory: Path) -> str:
    """The URL of `photo` from a page in `report_directory`. It is relative, so that both can be moved together."""
    try:
        relative_path = os.path.relpath(photo.parent.resolve() / photo.name, report_directory.resolve())
    except ValueError:  # Windows has no relative path between drives
        return photo.absolute().as_uri()
    return quote(os.fsencode(Path(relative_path).as_posix()))


def encode_mask_runs(mask: Mask) -> MaskRuns:
    """Run-length encode the (H, W) `mask` at thumbnail size."""
    downscaled = resize_nearest(mask, limit_shape(get_shape(mask), THUMBNAIL_SIDE))
    return {"shape": list(downscaled.shape), "counts": encode_mask(downscaled)}


def encode_overlay(runs: MaskRuns) -> str:
    """A PNG data URI that is tinted inside the mask and transparent outside it."""
    palette = np.array([(0, 0, 0, 0), (*OBJECT_COLORS[0], _OVERLAY_ALPHA)], np.uint8)
    height, width = runs["shape"]
    return encode_data_uri(palette[decode_mask(runs["counts"], (height, width)).view(np.uint8)], "png")


def build_row(result: Mapping[str, Any]) -> ReportRow:
    """The row for a result JSON. The streak is the largest object's, or else the camera's."""
    streak = result["objects"][0]["length"] if result["objects"] else result["shake"]
    row: ReportRow = {
        "photo": result["photo"],
        "scene": result["scene"],
        "rating": result["rating"],
        "sharpness": round(result["sharpness"], _DECIMAL_PLACES),
        "subject_blur": round(result["subject_blur"], _DECIMAL_PLACES),
        "streak": round(streak, _DECIMAL_PLACES),
        "shake": round(result["shake"], _DECIMAL_PLACES),
        "objects": len(result["objects"]),
        "moving_share": round(result["moving_share"], _DECIMAL_PLACES),
        "width": result["width"],
        "height": result["height"],
        "subject_kind": result["subject_kind"],
    }
    if burst := result.get("burst"):
        row["burst"], row["burst_size"], row["burst_rank"] = burst["group"], burst["size"], burst["rank"]
        row["burst_best"], row["burst_sharpness"] = int(burst["best"]), burst["relative_sharpness"]
    return row


def write_csv(path: Path, rows: Iterable[ReportRow]) -> None:
    with open_atomic(path) as file, io.TextIOWrapper(file, "utf-8", "backslashreplace", newline="") as text:
        writer = csv.DictWriter(text, [*CSV_HEADER.split(","), *_BURST_COLUMNS], extrasaction="ignore")
        writer.writeheader()
        for row in rows:
            escaped = {"photo": _escape_formula(row["photo"]), "error": _escape_formula(row.get("error", ""))}
            writer.writerow({**row, **escaped})


def write_sheet(path: Path, cards: Iterable[Card], photo_directory: str) -> None:
    """Write the HTML page. `photo_directory` is the absolute path to which the names of `cards` are relative."""
    template = Path(__file__).with_name("contact_sheet.html.jinja")
    picks_header = picks.FILE_FORMAT.header | {"directory": photo_directory}
    write_html(
        path,
        template,
        cards=cards,
        picks_header=picks_header,
        scenes=[scene.value for scene in Scene],
        signature=SIGNATURE,
    )


def _escape_formula(text: str) -> str:
    """Prefix `./` to a relative path that a spreadsheet would evaluate as a formula. It still names the same file."""
    return f"./{text}" if text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r")) else text
