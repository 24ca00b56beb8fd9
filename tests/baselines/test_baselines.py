import numpy as np
import pytest
import skimage.data
from helpers import compute_angle_error, compute_iou

import blurseg
from blurseg.benchmarks.samples import SHAPE, build_cutout_layer, get_true_mask
from blurseg.blur.kernels import make_blur_vector
from blurseg.training.synthesis.layers import Layer, compose_layers
from blurseg.training.synthesis.sampler import RandomSampler
from blurseg.training.synthesis.sensor import from_linear, to_linear


@pytest.mark.parametrize(("method", "min_iou"), [("chakrabarti", 0.6), ("paramanand", 0.4)])
def test_baseline_segments_horizontal_blur_on_sharp_background(sample, method, min_iou):
    scene = sample("object")
    assert compute_iou(blurseg.segment(scene.image, method=method).mask, get_true_mask(scene)) >= min_iou


@pytest.mark.parametrize(
    ("background_name", "subject_name", "left", "top", "length", "angle"),
    [
        ("coffee", "astronaut", 380, 30, 15, 0),
        ("coffee", "astronaut", 30, 170, 10, 90),
        ("rocket", "coffee", 40, 40, 22, 0),
        ("astronaut", "chelsea", 390, 200, 15, 90),
    ],
)
def test_chakrabarti_segments_off_center_object(background_name, subject_name, left, top, length, angle):
    background = np.pad(getattr(skimage.data, background_name)(), [(0, 200), (0, 200), (0, 0)], "symmetric")
    subject = getattr(skimage.data, subject_name)()[:300, 100:400]
    disc = np.hypot(*np.indices((300, 300)) - 150) < 145
    layer = build_cutout_layer(subject, disc, 0.75, left, top)
    motion = blurseg.CameraMotion.from_velocity(SHAPE, complex(make_blur_vector(length, angle)))
    layers = [Layer.from_pixels(to_linear(background[: SHAPE[0], : SHAPE[1]], glare=0)), layer.blurred(motion)]

    result = blurseg.segment(from_linear(compose_layers(layers).radiance, RandomSampler(0)), method="chakrabarti")

    assert compute_iou(result.mask, layer.alpha > 0.5) >= 0.6
    assert result.objects[0].length == pytest.approx(length, rel=0.15)
    assert compute_angle_error(result.objects[0].angle, angle) < 1
