from dataclasses import replace

import cv2
import numpy as np
import pytest

import blurseg
from blurseg.restoration.skip_checks import (
    DeconvolutionStats,
    get_conflict_skip_reason,
    get_motion_skip_reason,
    get_scene_skip_reason,
)
from blurseg.solvers.tone_curve import LINEAR_CURVE


@pytest.mark.parametrize(
    ("length", "overshoot", "expected"),
    [
        (12, 0.03, None),
        (60, 0.001, None),
        (60, 0.03, "the motion does not explain its blur"),
        (110, 0.001, "its blur is too long for so small a photo"),
    ],
)
def test_long_path_must_fit_better_than_short_path(result, length, overshoot, expected):
    stats = DeconvolutionStats(
        contrast=0.2,
        noise_sigma=0.002,
        residual_rms=0.003,
        overshoot=overshoot,
        contrast_gain=1.3,
        tone_curve=LINEAR_CURVE,
    )
    motion = blurseg.CameraMotion.from_velocity((400, 600), length)
    assert get_motion_skip_reason(result, motion, stats) == expected


def build_segmentation(result, length, angle, sigma):
    kernels = blurseg.KernelField(np.full((8, 8), length), angle, sigma)
    return replace(result, shake=length, shake_angle=angle, kernels=kernels)


@pytest.mark.parametrize(
    ("length", "angle", "expected"),
    [(15, 25, None), (15, 115, "contradicts"), (3, 25, "contradicts"), (60, 25, "contradicts")],
)
def test_motion_must_agree_with_kernel_field(result, shaken, hook, length, angle, expected):
    reason = get_conflict_skip_reason(build_segmentation(result, length, angle, 0.5), hook, shaken)
    assert reason is None if expected is None else expected in reason


def test_defocus_is_not_accepted_as_shake(result, sharp, shaken, hook):
    segmentation = build_segmentation(result, 0, 0, 3)
    disc = cv2.circle(np.zeros((11, 11), np.float32), (5, 5), 5, 1, cv2.FILLED)
    defocused = cv2.filter2D(sharp, -1, disc / disc.sum())
    ring = 3.5 * np.exp(1j * np.linspace(0, 5, 60))
    motion = blurseg.CameraMotion.from_path(ring, 0 * ring, hook.shape).centred()
    assert "missed focus" in get_conflict_skip_reason(segmentation, motion, defocused)
    assert get_conflict_skip_reason(segmentation, hook, shaken) is None


def test_sharp_subject_in_shaken_frame_is_pan(result):
    segmentation = replace(build_segmentation(result, 17, 0, 0.5), scene=blurseg.Scene.SHAKE)
    assert get_scene_skip_reason(segmentation) is None
    segmentation.kernels.length[3, 3] = 0
    assert "pan" in get_scene_skip_reason(segmentation)
