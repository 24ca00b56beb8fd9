import cv2
import numpy as np
import pytest
from helpers import compute_iou, list_files
from PIL import ExifTags, Image

from blurseg.benchmarks.samples import get_true_mask
from blurseg.io.metadata import undo_orientation


@pytest.mark.parametrize("orientation", [1, 3, 6, 7])
def test_mask_has_stored_orientation_and_is_zero_on_moving_objects(cli, sample, orientation):
    exif, scene = Image.Exif(), sample("object")
    exif[ExifTags.Base.Orientation] = orientation
    Image.fromarray(undo_orientation(scene.image, orientation)).save("a.jpg", exif=exif, quality=95)
    cli("run", "a.jpg", "--save", "colmap", "--margin", 0, "-o", "out")
    assert list_files("out") == ["a.jpg.png"]
    expected = undo_orientation(get_true_mask(scene), orientation)
    assert compute_iou(np.asarray(Image.open("out/a.jpg.png")) == 0, expected) > 0.8


def test_margin_dilates_mask_and_strict_adds_defocus(cli, sample):
    def get_excluded_pixels(name, *options):
        cli("run", f"{name}.png", "--save", "colmap", "-o", "out", *options)
        return np.asarray(Image.open(f"out/{name}.png.png")) == 0

    for name in ("object", "shallow_focus"):
        Image.fromarray(sample(name).image).save(f"{name}.png", compress_level=1)
    undilated = get_excluded_pixels("object", "--margin", 0)
    dilated = cv2.dilate(undilated.view(np.uint8), cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (41, 41))) > 0
    assert compute_iou(get_excluded_pixels("object", "--margin", 20), dilated) > 0.98
    assert undilated.sum() < get_excluded_pixels("object").sum() < dilated.sum()
    assert not get_excluded_pixels("shallow_focus").any()
    assert 0.6 < get_excluded_pixels("shallow_focus", "--strict").mean() < 0.9
    assert "--save colmap" in cli("run", "object.png", "--strict").stderr
