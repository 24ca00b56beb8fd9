"""The output kinds of the batch commands: their suffixes, signatures and writers."""

import io
import os
from pathlib import Path

import numpy as np
from PIL import Image

from blurseg.imaging.arrays import Array
from blurseg.io.files import SIGNATURE, open_atomic
from blurseg.io.png_encoder import compress_png, sign_png

OUTPUT_SUFFIXES = {
    "mask": ".mask.png",
    "mid-mask": ".mid-mask.png",
    "overlay": ".overlay.jpg",
    "cutout": ".cutout.png",
    "alpha": ".alpha.png",
    "blur": ".blur.png",
    "depth": ".depth.png",
    "kernels": ".kernels.png",
    "steps": ".steps.png",
    "json": ".json",
    "npz": ".npz",
    "colmap": ".png",
    "xmp": ".xmp",
    "xmp-lightroom": ".xmp",
    "frames": ".frames",
    "lines": ".jsonl",
    "video": ".overlay.mp4",
    "kernel": ".kernel.npy",
    "motion": ".motion.json",
    "trajectory": ".motion.png",
    "deblurred": ".deblurred.png",
    "deblurred-jpeg": ".deblurred.jpg",
    "deblurred-tiff": ".deblurred.tif",
    "comparison": ".comparison.png",
    "changes": ".changes.png",
    "changes_overlay": ".changes.jpg",
    "changes_json": ".changes.json",
    "frame_list": ".frames.json",
}
OUTPUT_PARENT_DIRECTORIES = {"frame_images": "images", "frame_masks": "masks"}
"""These kinds have no suffix. Each is a directory named by the stem, inside this subdirectory of the output."""
DEBLURRED_KIND_BY_FORMAT = {"png": "deblurred", "jpeg": "deblurred-jpeg", "tiff": "deblurred-tiff"}
JOURNAL_FILE_NAME = ".blurseg.sqlite"
CSV_HEADER = "photo,scene,rating,sharpness,subject_blur,streak,shake,objects,moving_share,width,height,error"
SIDECAR_KINDS = ("xmp", "xmp-lightroom")
EXTERNALLY_NAMED_KINDS = frozenset({"colmap", *SIDECAR_KINDS})
"""Another tool finds these files by the photo's name."""

_SIGNATURES = (SIGNATURE.encode(), b'"format": "blurseg ', b"blurseg.npy", CSV_HEADER.encode())
_SIGNATURE_SEARCH_BYTES = 256
_TRAILING_SIGNATURE_SUFFIXES = (".npy", ".mp4")
_JPEG_QUALITY = 90


def get_output_path(stem: Path, kind: str) -> Path:
    if kind in OUTPUT_PARENT_DIRECTORIES:
        return stem.parent / OUTPUT_PARENT_DIRECTORIES[kind] / stem.name
    return Path(f"{stem}{OUTPUT_SUFFIXES[kind]}")


def get_external_stem(photo: Path, kind: str) -> str:
    """The name, without the kind's suffix, under which another tool looks for the `kind` file of `photo`."""
    return photo.stem if kind == "xmp-lightroom" else photo.name


def has_signature(path: Path) -> bool:
    """Whether blurseg wrote this file, or every visible file in this directory. An edit may keep the signature."""
    try:
        if path.is_dir():
            return all(has_signature(entry) for entry in path.iterdir() if not entry.name.startswith("."))
        if not path.is_file():  # reading would consume a pipe
            return False
        with path.open("rb") as file:
            if path.suffix in _TRAILING_SIGNATURE_SUFFIXES:
                file.seek(-len(SIGNATURE), os.SEEK_END)
            data = file.read(_SIGNATURE_SEARCH_BYTES)
    except OSError:
        return False
    return any(signature in data for signature in _SIGNATURES)


def write_image(path: Path, pixels: Array, jpeg_quality: int = _JPEG_QUALITY) -> None:
    """Write (H, W) or (H, W, C) uint8 `pixels` as JPEG if `path` ends in .jpg, else as PNG. A mask is 0 and 255."""
    pixels = pixels.view(np.uint8) * np.uint8(255) if pixels.dtype == bool else pixels
    with open_atomic(path) as file:
        if path.suffix == ".jpg":
            Image.fromarray(pixels).save(file, "JPEG", quality=jpeg_quality, comment=SIGNATURE)
        else:
            file.write(sign_png(compress_png(np.ascontiguousarray(pixels))))


def write_array(path: Path, array: Array) -> None:
    """Write an `.npy` file. Its header has no field for a signature, but NumPy ignores bytes after the data."""
    np.save(buffer := io.BytesIO(), array)
    with open_atomic(path) as file:
        file.write(buffer.getvalue() + SIGNATURE.encode())
