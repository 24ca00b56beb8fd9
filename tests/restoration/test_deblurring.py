import io
import json
import re
from dataclasses import replace

import cv2
import numpy as np
import pytest
from helpers import StubEstimator, compute_psnr, list_files
from PIL import ExifTags, Image, ImageCms

import blurseg
from blurseg.backends.refined.estimator import RefinedEstimator
from blurseg.backends.runtimes.loader import WEIGHTS_DIRECTORY
from blurseg.imaging import scene_extraction
from blurseg.io.metadata import undo_orientation
from blurseg.restoration import deblurring, nonblind
from blurseg.solvers import tiling

PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def round_to_uint8(image):
    return np.rint(image).clip(0, 255).astype(np.uint8)


def test_cli_raises_psnr_of_shaken_photo(cli, sharp, shaken):
    Image.fromarray(shaken).save("photo.png")
    process = cli("deblur", "photo.png", "-o", "out")
    assert "deblurred" in process.stdout
    assert compute_psnr("out/photo.deblurred.png", sharp) > compute_psnr(shaken, sharp) + 4
    assert json.loads(cli("run", "out/photo.deblurred.png", "--json").stdout)["shake"] < 6
    assert "only earlier outputs" in cli("deblur", "out").stderr


def test_border_does_not_ring(sharp, hook):
    full_frame = round_to_uint8(blurseg.BlurOperator(hook)(sharp))
    inner, motion = np.s_[30:-30, 30:-30], hook.cropped(30, 30, 354, 290)
    border = ~np.pad(np.ones((230, 294), bool), 15)
    before, after = (
        np.abs(x - sharp[inner].astype(int))[border].mean()
        for x in (full_frame[inner], blurseg.deblur(full_frame[inner], motion).image)
    )
    assert after < 0.7 * before


def test_rotation_is_removed_in_corners(sharp):
    motion = blurseg.CameraMotion.from_velocity((320, 384), 3, 0.05j)
    blurred = round_to_uint8(blurseg.BlurOperator(motion)(sharp))
    assert compute_psnr(blurseg.deblur(blurred, motion).image, sharp) > compute_psnr(blurred, sharp) + 3.5


def test_saturated_highlights_do_not_ring(sharp, hook, monkeypatch):
    scene = sharp * 0.5
    scene[40, 40], scene[100:130, 320:350] = 40000, 900
    blurred = round_to_uint8(blurseg.BlurOperator(hook)(scene))
    with_saturation_model = blurseg.deblur(blurred, hook).image
    monkeypatch.setattr(nonblind, "CLIPPING_THRESHOLD", 2)
    without_saturation_model = blurseg.deblur(blurred, hook, force=True).image
    assert without_saturation_model[106:124, 326:344].min() < 250 <= with_saturation_model[106:124, 326:344].min()
    assert (with_saturation_model[25:55, 25:55, 0] > 170).sum() < (
        blurred[25:55, 25:55, 0] > 170
    ).sum() / 2  # the trail shrinks


def test_tiles_leave_no_seams(shaken, hook, monkeypatch):
    full_frame = blurseg.deblur(shaken, hook, force=True).image
    monkeypatch.setattr(tiling, "MAX_TILE_SIDE", 110)
    assert np.quantile(np.abs(blurseg.deblur(shaken, hook, force=True).image - full_frame.astype(int)), 0.99) <= 4


@pytest.mark.parametrize(
    ("degrade", "reason"),
    [
        (lambda sharp, shaken: sharp, "it is sharp|shallow focus"),
        (lambda sharp, shaken: round_to_uint8(cv2.GaussianBlur(sharp, (0, 0), 3)), "blur is round"),
        (
            lambda sharp, shaken: round_to_uint8(shaken * 0.08 + np.random.default_rng(0).normal(0, 4, shaken.shape)),
            "too dark or noisy",
        ),
    ],
)
def test_unsuitable_photo_is_returned_unchanged_with_reason(sharp, shaken, degrade, reason):
    result = blurseg.deblur(photo := degrade(sharp, shaken))
    assert re.search(reason, result.held_back)
    np.testing.assert_array_equal(result, photo)
    assert not np.shares_memory(result.image, photo)


def test_periodic_texture_does_not_lengthen_long_path(data):
    motion = blurseg.estimate_motion(data / "kohler" / "Blurry3_10.png")
    assert motion.summary()["length"] == pytest.approx(95, rel=0.2)  # as in the other scene under this shake


def test_pan_is_held_back(sample):
    assert "pan" in blurseg.deblur(sample("pan").image).held_back


def test_wrong_motion_is_not_applied_unless_forced(sharp, hook):
    assert "does not explain" in blurseg.deblur(sharp, hook).held_back
    assert not np.array_equal(blurseg.deblur(sharp, hook, force=True), sharp)


@pytest.mark.parametrize(
    "convert",
    [
        lambda image: image.astype(np.uint16) * 257,
        lambda image: image / 255,
        lambda image: (image / 255).astype(np.float16),
        lambda image: image[..., 1],
        lambda image: np.dstack([image, np.full(image.shape[:2], 250, np.uint8)]),
    ],
)
def test_array_keeps_dtype_and_channels(sharp, shaken, hook, convert):
    photo = convert(shaken)
    result = blurseg.deblur(photo, hook).image
    assert (result.dtype, result.shape) == (photo.dtype, photo.shape)
    assert compute_psnr(result, blurseg.read_image(convert(sharp))) > compute_psnr(shaken, sharp) + 4
    if photo.shape[-1] == 4:
        np.testing.assert_array_equal(result[..., 3], photo[..., 3])


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "heic"])
def test_cli_output_is_upright_with_profile_and_exif(cli, sharp, shaken, hook, suffix):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation], exif[ExifTags.Base.Model] = 6, "Box camera"
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.ISOSpeedRatings] = 800
    options = {} if suffix == "tif" else {"quality": 98}
    Image.fromarray(undo_orientation(shaken, 6)).save(
        f"photo.{suffix}", exif=exif.tobytes(), icc_profile=PROFILE, **options
    )
    hook.save("hook.json")
    assert cli("deblur", f"photo.{suffix}", "--motion", "hook.json", "-o", ".").returncode == 0
    with Image.open("photo.deblurred.png") as saved:
        saved_exif = saved.getexif()
        assert (saved.info["icc_profile"], saved_exif[ExifTags.Base.Model]) == (PROFILE, "Box camera")
        assert saved_exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.ISOSpeedRatings] == 800
        assert ExifTags.Base.StripOffsets not in saved_exif
    assert compute_psnr("photo.deblurred.png", sharp) > compute_psnr(shaken, sharp) + 3


def test_force_never_holds_back(sharp):
    still = blurseg.CameraMotion.still(sharp.shape[:2])
    assert blurseg.deblur(sharp, still).held_back == "the camera did not move"
    for result in (blurseg.deblur(sharp, still, force=True), blurseg.deblur(sharp, force=True)):
        assert (result.held_back, result.restored_share) == (None, 1)
    np.testing.assert_array_equal(blurseg.deblur(sharp, still, force=True), sharp)


def test_scene_is_classified_by_estimator_segmenter(shaken, hook):
    class StubMotionEstimator(blurseg.MotionEstimator):
        def estimate(self, image):
            return hook

    estimator = StubMotionEstimator()
    assert blurseg.deblur(shaken, estimator=estimator).held_back is None
    estimator.segmenter = blurseg.Segmenter(StubEstimator(blurseg.KernelField(np.zeros((8, 8)), 0, 0)))
    assert blurseg.deblur(shaken, estimator=estimator).held_back == "it is sharp"


def test_photo_is_segmented_once_with_custom_model(shaken, monkeypatch):
    estimator, segmenters = RefinedEstimator(model=WEIGHTS_DIRECTORY / "dense.onnx"), []
    segment_scene = blurseg.Segmenter.segment_scene

    def record_segmenter(self, *arguments):
        segmenters.append(self)
        return segment_scene(self, *arguments)

    monkeypatch.setattr(blurseg.Segmenter, "segment_scene", record_segmenter)
    assert blurseg.deblur(shaken, estimator=estimator).held_back is None
    assert segmenters == [estimator.segmenter]


def test_white_border_is_unchanged_and_does_not_shorten_motion(sharp, shaken, hook):
    result = blurseg.deblur(np.pad(shaken, [(30, 30), (30, 30), (0, 0)], constant_values=255))
    assert result.motion.shape == (380, 444)
    assert result.motion.summary()["length"] == pytest.approx(hook.summary()["length"], rel=0.2)
    assert compute_psnr(result.image[30:-30, 30:-30], sharp) > compute_psnr(shaken, sharp) + 3
    assert (result.image[~np.pad(np.ones((320, 384), bool), 30)] == 255).all()


@pytest.mark.parametrize("convert", [np.asarray, lambda image: image[..., 1].astype(np.uint16) * 257])
def test_watermark_is_unchanged_and_does_not_ring(sharp, shaken, hook, monkeypatch, convert):
    text_mask = cv2.putText(np.zeros(hook.shape, np.uint8), "2027-01-08", (200, 300), 0, 0.8, 1, 2) > 0
    monkeypatch.setattr(scene_extraction, "find_watermarks", lambda gray: text_mask)
    photo = convert(np.where(text_mask[..., None], np.uint8(255), shaken))
    result = blurseg.deblur(photo, hook, force=True).image
    np.testing.assert_array_equal(result[text_mask], photo[text_mask])
    surroundings = (cv2.dilate(text_mask.view(np.uint8), np.ones((21, 21))) > 0) & ~text_mask
    before, after = (np.abs(x - convert(sharp).astype(int))[surroundings].mean() for x in (photo, result))
    assert after < before


@pytest.mark.parametrize("max_radius", [110, 5])
def test_moving_object_keeps_input_pixels_at_any_working_resolution(sharp, shaken, hook, monkeypatch, max_radius):
    mask = np.zeros(hook.shape, bool)
    mask[200:280, 250:330] = True
    segmentation = replace(blurseg.segment(shaken), mask=mask)
    monkeypatch.setattr(blurseg.Segmenter, "segment_scene", lambda *arguments: segmentation)
    monkeypatch.setattr(RefinedEstimator, "estimate_from_segmentation", lambda *arguments: hook)
    monkeypatch.setattr(deblurring, "MAX_KERNEL_RADIUS_PIXELS", max_radius)
    result = blurseg.deblur(shaken)
    np.testing.assert_array_equal(result.image[mask], shaken[mask])
    assert result.restored_share < 0.95
    assert compute_psnr(result.image[:170], sharp[:170]) > compute_psnr(shaken[:170], sharp[:170]) + 1.5


def test_strength_scales_change(shaken, hook):
    changes = [blurseg.deblur(shaken, hook, strength=value).image - shaken.astype(float) for value in (0, 0.5, 1, 2)]
    assert not changes[0].any()
    assert np.abs(changes[1] - changes[2] / 2).mean() < 0.5
    assert changes[3].std() > changes[2].std()


@pytest.mark.parametrize("strength", [-0.1, 2.1, float("nan"), "1"])
def test_invalid_strength_is_rejected(shaken, strength):
    with pytest.raises(blurseg.InputError, match=r"strength must be a number in \[0, 2\]"):
        blurseg.deblur(shaken, strength=strength)


@pytest.mark.parametrize(("format_name", "suffix"), [("jpeg", "jpg"), ("TIFF", "tif")])
def test_cli_writes_format_and_unscaled_comparison(cli, sharp, shaken, hook, format_name, suffix):
    exif = Image.Exif()
    exif[ExifTags.Base.Model] = "Box camera"
    Image.fromarray(shaken).save("photo.png", exif=exif, icc_profile=PROFILE)
    hook.save("hook.json")
    for _ in range(2):  # the second run replaces its own outputs
        cli("deblur", "photo.png", "--motion", "hook.json", "--format", format_name, "--compare", "-o", "out")
    assert list_files("out") == ["photo.comparison.png", f"photo.deblurred.{suffix}"]
    with Image.open(f"out/photo.deblurred.{suffix}") as saved:
        assert (saved.format, saved.info["icc_profile"]) == (format_name.upper(), PROFILE)
        assert saved.getexif()[ExifTags.Base.Model] == "Box camera"
    assert compute_psnr(f"out/photo.deblurred.{suffix}", sharp) > compute_psnr(shaken, sharp) + 4
    below_titles = blurseg.read_image("out/photo.comparison.png")[40:]
    np.testing.assert_array_equal(below_titles[:, :384], shaken[40:])
    np.testing.assert_array_equal(below_titles[:, -384:], blurseg.deblur(shaken, hook).image[40:])


def test_save_follows_format_and_protects_source(tmp_path, sharp):
    Image.fromarray(sharp).save(path := tmp_path / "photo.jpg")
    original_bytes, result = path.read_bytes(), blurseg.deblur(path, blurseg.CameraMotion.still(sharp.shape[:2]))
    with pytest.raises(blurseg.InputError, match="overwrite=True"):
        result.save(path)
    assert path.read_bytes() == original_bytes
    result.save(path, overwrite=True)
    result.save(buffer := io.BytesIO(), format="jpeg")
    assert path.read_bytes() == buffer.getvalue() != original_bytes
    assert Image.open(buffer).format == "JPEG"
