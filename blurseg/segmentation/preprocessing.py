"""Turns any photo into the image that estimators analyze: its scene alone, at a normal exposure."""

from dataclasses import replace
from typing import NamedTuple

from blurseg.imaging.arrays import RGBImage
from blurseg.imaging.exposure import normalize_exposure
from blurseg.imaging.scene_extraction import ExtractedScene, extract_scene
from blurseg.io.capture import CaptureInfo, read_photo, validate_capture
from blurseg.io.images import ImageLike, validate_image_size
from blurseg.io.pixels import to_rgb_image


class PreparedPhoto(NamedTuple):
    """`frame` is the photo as `read_image` returns it. The image of `scene` is amplified if it was underexposed."""

    frame: RGBImage
    scene: ExtractedScene
    capture: CaptureInfo


def prepare_photo(photo: ImageLike, capture: CaptureInfo | None = None) -> PreparedPhoto:
    """Read and validate `photo`, and extract its scene. `capture` replaces its EXIF."""
    pixels, stored_capture = read_photo(photo)
    capture = stored_capture if capture is None else validate_capture(capture)
    frame = validate_image_size(to_rgb_image(pixels))
    normalized = normalize_exposure(pixels)
    scene = extract_scene(frame if normalized is pixels else to_rgb_image(normalized))
    if not scene.is_whole_frame:  # a white border or a timestamp may have been the only bright region
        scene = replace(scene, image=normalize_exposure(scene.image))
    return PreparedPhoto(frame, scene, capture)
