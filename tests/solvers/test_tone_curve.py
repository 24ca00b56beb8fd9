import cv2
import numpy as np
import pytest
from helpers import compute_psnr

import blurseg
from blurseg.restoration import nonblind
from blurseg.solvers.tone_curve import DISPLAY_CURVE, LINEAR_CURVE, select_tone_curve


def blur_light(image, motion, curve):
    light = blurseg.BlurOperator(motion)(curve.decode(image.astype(np.float32) / 255))
    return np.rint(255 * curve.encode(light)).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize("curve", [LINEAR_CURVE, DISPLAY_CURVE])
def test_data_selects_curve_that_formed_image(sharp, hook, curve):
    assert select_tone_curve(blur_light(cv2.cvtColor(sharp, cv2.COLOR_RGB2GRAY), hook, curve), hook) == curve


def test_deblur_inverts_tone_curve(sharp, hook, monkeypatch):
    blurred = blur_light(sharp, hook, DISPLAY_CURVE)
    psnr = compute_psnr(blurseg.deblur(blurred, hook, force=True).image, sharp)
    monkeypatch.setattr(nonblind, "select_tone_curve", lambda *arguments: LINEAR_CURVE)
    assert psnr > compute_psnr(blurseg.deblur(blurred, hook, force=True).image, sharp) + 1
