import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from blurseg import BlurOperator, CameraMotion, InputError


@st.composite
def motions(draw):
    pose = st.tuples(st.floats(-9, 9), st.floats(-9, 9), st.floats(-4, 4), st.floats(0.95, 1.05))
    poses = draw(st.lists(pose, min_size=1, max_size=4))
    shape = draw(st.tuples(st.integers(1, 50), st.integers(1, 50)))
    return CameraMotion(poses, np.arange(len(poses)) + 1, shape)


@given(motions(), st.sampled_from([(), (1,), (3,)]))
def test_adjoint_satisfies_inner_product_identity(motion, channel_shape):
    x, y = np.random.default_rng(0).normal(size=(2, *motion.shape, *channel_shape))
    blur = BlurOperator(motion)
    assert blur(x).shape == blur.adjoint(y).shape == x.shape
    assert (blur(x) * y).sum() == pytest.approx((x * blur.adjoint(y)).sum(), abs=1e-8)


@given(motions())
def test_blur_preserves_constant_image(motion):
    np.testing.assert_allclose(BlurOperator(motion)(np.ones(motion.shape)), 1, atol=1e-5)


def test_blur_convolves_asymmetric_kernel():
    motion = CameraMotion([[0, 0, 0, 1], [3, 0, 0, 1], [0, -2, 0, 1]], [5, 3, 2], (21, 31))
    impulse = np.zeros(motion.shape)
    impulse[12, 10] = 1
    response = BlurOperator(motion)(impulse)
    assert [response[12, 10], response[12, 13], response[10, 10]] == pytest.approx([0.5, 0.3, 0.2])
    image = np.random.default_rng(0).random(motion.shape)
    np.testing.assert_allclose(BlurOperator(motion)(image), ndimage.convolve(image, motion.kernel_at(0, 0)), atol=1e-6)


def test_blur_equals_weighted_mean_of_warped_images():
    image = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(120, 160)), 2)
    motion = CameraMotion([[2, -1, 1.5, 1], [-3, 0, -1, 1.02], [0, 2, 0, 0.99]], [1, 2, 1], image.shape)
    expected = np.zeros_like(image)
    for (x, y, rotation, scale), weight in zip(motion.poses, motion.weights, strict=True):
        transform = cv2.getRotationMatrix2D((79.5, 59.5), -rotation, scale) + np.array([[0, 0, x], [0, 0, y]])
        expected += weight * cv2.warpAffine(image, transform, (160, 120))
    error = (BlurOperator(motion, tolerance=0.5)(image) - expected)[10:-10, 10:-10]
    assert error.std() < 0.05 * expected.std()


def test_blur_rejects_mismatched_shape():
    with pytest.raises(InputError, match=r"image must have the motion's shape \(4, 6\).* not \(6, 4\)"):
        BlurOperator(CameraMotion.still((4, 6)))(np.ones((6, 4)))
