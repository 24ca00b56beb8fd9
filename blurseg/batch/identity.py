"""Content digests, and fingerprints that distinguish a retouched photo from another photo at the same path."""

import hashlib
import uuid
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

import cv2
import numpy as np
from PIL import ExifTags, Image

from blurseg.errors import InputError
from blurseg.imaging.arrays import Array
from blurseg.io.images import open_image

MAX_HASH_DISTANCE_BITS = 8
"""Of 64. The perceptual hashes of unrelated photos differ in about half of their bits."""
_MIN_SAMPLES_PER_SIDE, _DCT_SIDE, _HASH_SIDE = 128, 32, 8
_RGB_CHANNEL_COUNT = 3
_FINDER_FILE_NAME = ".DS_Store"


class Fingerprint(NamedTuple):
    """A photo's 64-bit perceptual hash, and its EXIF capture time ("" if it has none)."""

    perceptual_hash: int
    capture_time: str

    def matches(self, other: Self) -> bool:
        """Whether both are versions of one exposure. Only the capture time separates two frames from a tripod."""
        if self.capture_time and other.capture_time and self.capture_time != other.capture_time:
            return False
        return (self.perceptual_hash ^ other.perceptual_hash).bit_count() <= MAX_HASH_DISTANCE_BITS


def compute_fingerprint(path: Path, image: Array) -> Fingerprint:
    """`image` is the decoded `path`: (H, W) or (H, W, C), of any dtype and range."""
    step = max(1, min(image.shape[:2]) // _MIN_SAMPLES_PER_SIDE)
    samples = np.atleast_3d(image[::step, ::step])
    green_or_gray = samples[..., 1] if samples.shape[2] >= _RGB_CHANNEL_COUNT else samples[..., 0]
    downscaled = cv2.resize(green_or_gray.astype(np.float32), (_DCT_SIDE, _DCT_SIDE), interpolation=cv2.INTER_AREA)
    low_frequencies = cv2.dct(downscaled)[:_HASH_SIDE, :_HASH_SIDE]
    bits = np.packbits(low_frequencies > np.median(low_frequencies))
    return Fingerprint(int.from_bytes(bits.tobytes()), read_exif_text(path, ExifTags.Base.DateTimeOriginal))


def read_exif_text(path: Path, tag: int) -> str:
    """The value of `tag` in the photo's Exif IFD, or "" if it has none."""
    if path.is_file():
        # Only the header is read: `read_metadata` and PNG's own `getexif` may decode the pixels again.
        with suppress(Exception), open_image(path) as image:  # malformed EXIF raises any type
            tags = Image.Image.getexif(image).get_ifd(ExifTags.IFD.Exif)
            return str(tags.get(tag, ""))
    return ""


def compute_file_digest(path: Path) -> str:
    """The SHA-256 of an input. A pipe can be read only once, so it gets a digest that equals no other."""
    if path.is_fifo():
        return uuid.uuid4().hex
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error


def compute_output_digest(path: Path) -> str | None:
    """The SHA-256 of a file, or of a directory's names and contents. None for a link or an unreadable path."""
    with suppress(OSError, InputError):
        if path.is_file(follow_symlinks=False):
            return compute_file_digest(path)
        if path.is_dir(follow_symlinks=False):
            digest = hashlib.sha256()
            for entry in sorted(path.iterdir()):
                if entry.name != _FINDER_FILE_NAME:
                    digest.update(ascii((entry.name, compute_output_digest(entry))).encode())
            return digest.hexdigest()
    return None


def get_file_status(path: Path) -> tuple[int, str]:
    """The size in bytes, and a key that changes whenever the file does. They are 0 and "" for a missing file."""
    try:
        status = path.stat()
    except OSError:
        return 0, ""
    return status.st_size, f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
