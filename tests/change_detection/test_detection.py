import json
from pathlib import Path

import cv2
import numpy as np
import pytest
from helpers import compute_iou, list_files
from PIL import Image

import blurseg


@pytest.fixture(scope="module")
def change_mask(sharp):
    mask = np.zeros(sharp.shape[:2], bool)
    mask[60:130, 270:350] = True
    return mask


@pytest.fixture(scope="module")
def changed_image(sharp, sample, change_mask):
    """The reference with a patch of another image inside `change_mask`."""
    return np.where(change_mask[..., None], sample("sharp").image[100:420, :384], sharp)


def apply_shake(image, trajectory, rotation=0):
    rotation_scales = 1j * rotation * np.linspace(0, 1, 60)
    motion = blurseg.CameraMotion.from_path(trajectory.shifts + 4, rotation_scales, trajectory.shape)
    return np.rint(blurseg.BlurOperator(motion)(image)).clip(0, 255).astype(np.uint8)


def test_changes_command_locates_change_in_reference_coordinates(cli, sharp, changed_image, change_mask, hook):
    Image.fromarray(sharp).save("before.png")
    Image.fromarray(apply_shake(changed_image, hook, rotation=0.03)).save("after.png")
    assert "1 change" in cli("changes", "before.png", "after.png", "-o", "out").stdout
    assert list_files("out") == ["after.changes.jpg", "after.changes.json", "after.changes.png"]
    mask = np.asarray(Image.open("out/after.changes.png"))
    assert np.unique(mask).tolist() == [0, 255]
    assert compute_iou(mask > 0, change_mask) > 0.85
    (region,) = json.loads(Path("out/after.changes.json").read_text())["regions"]
    assert region["box"] == pytest.approx([270, 60, 350, 130], abs=5)


@pytest.mark.parametrize(
    "transform",
    [
        lambda image: np.clip(255 * (image / 255) ** 1.4 * (0.8, 0.7, 0.6), 0, 255).astype(np.uint8),
        lambda image: np.clip(image * 1.3, 0, 255).astype(np.uint8),
        lambda image: cv2.resize(image, None, fx=0.6, fy=0.6, interpolation=cv2.INTER_AREA),
        lambda image: cv2.resize(image[30:290, 70:], None, fx=2.2, fy=2.2),
    ],
    ids=["darker", "clipped", "downscaled", "cropped and upscaled"],
)
def test_detection_is_invariant_to_exposure_and_framing(sharp, changed_image, change_mask, hook, transform):
    assert blurseg.detect_changes(sharp, transform(apply_shake(sharp, hook))).mask.mean() < 0.005
    changes = blurseg.detect_changes(sharp, transform(apply_shake(changed_image, hook)))
    assert compute_iou(changes.mask, change_mask) > 0.8


def test_identical_images_give_empty_mask_and_identity_homography(sharp):
    changes = blurseg.detect_changes(sharp, sharp)
    assert not changes.mask.any()
    corners = np.array([[[0, 0], [383, 0], [0, 319], [383, 319]]], float)
    np.testing.assert_allclose(cv2.perspectiveTransform(corners, changes.homography), corners, atol=0.1)
    assert changes.motion.kernel.max() > 0.6


def test_changes_command_rejects_unrelated_and_blank_images(cli, sharp, photo):
    Image.fromarray(sharp).save("before.png")
    Image.new("RGB", (300, 200), "gray").save("in/blank.png")
    process = cli("changes", "before.png", "in", "-o", "out")
    assert process.returncode == 1
    assert process.stderr.count("do not show the same scene") == 2
    assert list_files("out") == []
    assert cli("changes", "missing.png", "in").returncode == 2
