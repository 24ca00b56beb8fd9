from unittest.mock import Mock

import cv2
import numpy as np

from blurseg.imaging.arrays import resize, resize_for_display, share_pyramid

IMAGE = np.random.default_rng(0).integers(0, 256, (161, 240, 3), np.uint8)


def test_shared_pyramid_halves_once_and_changes_no_pixels(monkeypatch):
    def resize_all():
        return [resize(IMAGE, (15, 22)), resize_for_display(IMAGE, (50, 75)), resize(IMAGE[::-1], (15, 22))]

    expected = resize_all()
    monkeypatch.setattr(cv2, "resize", spy := Mock(wraps=cv2.resize))
    with share_pyramid(IMAGE):
        for observed, pixels in zip(resize_all(), expected, strict=True):
            np.testing.assert_array_equal(observed, pixels)
    assert sum(call.args[0] is IMAGE for call in spy.call_args_list) == 1


def test_resize_for_display_returns_a_copy():
    assert not np.shares_memory(resize_for_display(IMAGE, IMAGE.shape[:2]), IMAGE)
