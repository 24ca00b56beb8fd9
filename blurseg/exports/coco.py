"""COCO instance annotations, one per moving object."""

import json
from collections.abc import Callable, Iterable, Mapping
from itertools import count
from pathlib import Path
from typing import IO, Any

import cv2
import numpy as np

from blurseg import __version__
from blurseg.imaging.arrays import IntArray, Mask
from blurseg.io.files import SIGNATURE, open_atomic
from blurseg.segmentation.result import Segmentation

FILE_NAME = "coco.json"
_CATEGORY_ID = 1

type Entry = tuple[str, Mapping[str, Any], Iterable[Mapping[str, Any]]]
"""A photo's file name, its result JSON, and its annotations from `build_annotations`."""


def build_annotations(result: Segmentation) -> list[dict[str, Any]]:
    """One annotation per object, largest first, without `id` and `image_id`, which `write_dataset` assigns."""
    annotations = []
    for moving_object in result.objects:
        left, top, right, bottom = moving_object.box
        polygon = trace_polygon(moving_object.mask) + np.array([left, top])
        annotations.append(
            {
                "category_id": _CATEGORY_ID,
                "segmentation": [polygon.ravel().tolist()],
                "area": moving_object.area,
                "bbox": [left, top, right - left, bottom - top],
                "iscrowd": 0,
                "score": moving_object.score,
                "attributes": {"length": moving_object.length, "angle": moving_object.angle},
            }
        )
    return annotations


def trace_polygon(mask: Mask) -> IntArray:
    """The (N, 2) x, y vertices of one polygon that rasterizes to the (H, W) `mask` of one 8-connected component.

    COCO's coordinates are pixel corners, so the polygon follows pixel edges, which also preserves parts one pixel
    wide. COCO has no holes, so each is joined to the outline by a bridge of zero width.
    """
    # OpenCV traces pixel centers. At twice the resolution, each boundary pixel touches one corner of the original grid.
    upsampled = mask.view(np.uint8).repeat(2, axis=0).repeat(2, axis=1)
    contours, _ = cv2.findContours(upsampled, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    rings = [(contour[:, 0] + 1) // 2 for contour in sorted(contours, key=cv2.contourArea, reverse=True)]
    polygon, *holes = (ring[(ring != np.roll(ring, 1, axis=0)).any(axis=1)] for ring in rings)
    # From the top down, so that a bridge ends at an earlier hole instead of crossing it.
    for hole in sorted(holes, key=lambda ring: ring[:, 1].min()):
        hole = np.roll(hole, -hole[:, 1].argmin(), axis=0)
        index = np.linalg.norm(polygon - hole[0], axis=1).argmin()
        polygon = np.concatenate([polygon[: index + 1], hole, hole[:1], polygon[index:]])
    return polygon


def write_dataset(path: Path, entries: Callable[[], Iterable[Entry]]) -> None:
    """Write a COCO file. `entries` is iterated twice, so that only one photo's annotations are in memory."""
    header = {
        "info": {"description": f"Model-labelled moving objects, {SIGNATURE}", "version": __version__},
        "licenses": [],
        "categories": [{"id": _CATEGORY_ID, "name": "moving object", "supercategory": "motion"}],
    }
    images = (
        {"id": image_id, "file_name": file_name} | {key: record[key] for key in ("width", "height", "scene")}
        for image_id, (file_name, record, _) in enumerate(entries(), 1)
    )
    annotation_ids = count(1)
    annotations = (
        {"id": next(annotation_ids), "image_id": image_id, **annotation}
        for image_id, (_, _, image_annotations) in enumerate(entries(), 1)
        for annotation in image_annotations
    )
    with open_atomic(path) as file:
        file.write(json.dumps(header).removesuffix("}").encode())
        _write_json_array(file, "images", images)
        _write_json_array(file, "annotations", annotations)
        file.write(b"}\n")


def _write_json_array(file: IO[bytes], key: str, items: Iterable[Mapping[str, Any]]) -> None:
    """Append the member `key` to an open JSON object, with one item per line."""
    file.write(f',\n"{key}": ['.encode())
    separator = "\n"
    for item in items:
        file.write((separator + json.dumps(item)).encode())
        separator = ",\n"
    file.write(b"]")
