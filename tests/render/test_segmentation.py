from dataclasses import replace

import numpy as np
import pytest
from helpers import compute_iou

from blurseg import render
from blurseg.render.canvas import MAX_RENDER_SIDE, OBJECT_COLORS
from blurseg.render.segmentation import draw_mask


@pytest.fixture
def image(sample):
    return sample("oblique_object").image


@pytest.mark.parametrize("renderer", [render.overlay, render.depth, render.kernel_grid])
def test_renderer_keeps_shape_and_does_not_modify_input(renderer, image, result):
    original = image.copy()
    rendered = renderer(image, result)
    assert (rendered.shape, rendered.dtype) == (image.shape, np.uint8)
    assert (rendered != image).any()
    np.testing.assert_array_equal(image, original)


def test_overlay_changes_only_masked_pixels_and_labels(image, result):
    changed = (render.overlay(image, result) != image).any(axis=2)
    assert changed[result.mask].mean() > 0.99
    assert compute_iou(changed, result.mask) > 0.8


def test_cutout_clears_color_of_transparent_pixels(image, result):
    cutout = render.cutout(image, result)
    visible = cutout[..., 3] > 0
    assert compute_iou(cutout[..., 3] > 127, result.mask) > 0.8
    assert not cutout[~visible].any()
    np.testing.assert_array_equal(cutout[visible, :3], image[visible])


def test_steps_pads_last_row_with_black_panels(image, result):
    one_row = render.steps(image, replace(result, steps={"labels": np.eye(4, dtype=int)}))
    two_rows = render.steps(image, replace(result, steps={"vectors": np.eye(4) * 3j, "fractions": np.eye(4)}))
    height, width, _ = one_row.shape
    assert two_rows.shape == (2 * height, width, 3)
    assert two_rows[height:, : width // 3].any()
    assert not two_rows[height:, width // 3 :].any()


def test_draw_mask_limits_size_and_upsamples_mask():
    rendered = draw_mask(np.zeros((2000, 2000, 3), np.uint8), np.array([[True, False]]))
    assert rendered.shape == (MAX_RENDER_SIDE, MAX_RENDER_SIDE, 3)
    np.testing.assert_allclose(rendered[700, 350], 0.32 * np.array(OBJECT_COLORS[0]), atol=1)
    assert not rendered[:, 720:].any()
