import numpy as np
import pytest
from helpers import StubEstimator, compute_iou

import blurseg
from blurseg.imaging.arrays import resize_nearest

CAMERA_LENGTH = 6


def segment_with_proposal(image, region, interior=0.2, exterior=0.001, blurred=1.0, confidence=1.0, motion=None):
    """The estimator gives every cell the camera's kernel and an empty prior, so only the image can show the object."""
    ones = np.ones(region.shape)
    proposal = np.where(region, interior, exterior)
    priors = {"moving": 0 * ones, "blurred": blurred * ones, "proposal": proposal}
    field = blurseg.KernelField(CAMERA_LENGTH * ones, 0, 0, confidence=confidence * ones, **priors)
    return blurseg.segment(image, StubEstimator(field), motion=motion)


@pytest.mark.parametrize("object_vector", [12j, 8 + 10j, 22])
@pytest.mark.parametrize("motion", [None, blurseg.CameraMotion.from_velocity((192, 256), CAMERA_LENGTH)])
def test_streak_that_the_camera_cannot_explain_is_an_object(render_streaks, region, object_vector, motion):
    result = segment_with_proposal(render_streaks(object_vector, CAMERA_LENGTH), region, motion=motion)
    assert result.scene == "moving_object"
    assert compute_iou(result.mask, resize_nearest(region, result.shape)) > 0.85


@pytest.mark.parametrize(("object_vector", "background_vector"), [(6, 6), (9, 6), (0, 6), (12j, 12j)])
def test_shake_and_parallax_are_no_object(render_streaks, region, object_vector, background_vector):
    assert segment_with_proposal(render_streaks(object_vector, background_vector), region).scene == "shake"


@pytest.mark.parametrize(
    "priors", [{"interior": 0.02, "exterior": 0}, {"exterior": 0.1}, {"exterior": 0.2}, {"blurred": 0}]
)
def test_faint_or_diffuse_proposal_and_sharp_image_give_no_object(render_streaks, region, priors):
    assert not segment_with_proposal(render_streaks(12j, CAMERA_LENGTH), region, **priors).objects


def test_small_sharp_subject_is_no_object(render_streaks, region):
    # Padding makes the subject too small for the test of whether the whole image is blurred.
    image = np.pad(render_streaks(12j, CAMERA_LENGTH), ((64, 64), (192, 192), (0, 0)), "linear_ramp", end_values=180)
    subject = np.pad(region, ((8, 8), (24, 24)))
    assert subject.mean() < 0.1
    assert segment_with_proposal(image, subject, interior=0.9).objects
    assert not segment_with_proposal(image, subject, interior=0.9, blurred=~subject).objects


def test_region_with_most_of_the_texture_is_no_object(render_streaks, region):
    confidence = np.where(region, 1, 0.2)
    assert not segment_with_proposal(render_streaks(12j, CAMERA_LENGTH), region, confidence=confidence).objects
