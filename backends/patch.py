"""D3M's estimator: the patch classifier as a sliding window, at three image rotations (section 2 of the paper)."""

import cv2
import numpy as np

from blurseg.backends.runtimes.loader import load_network
from blurseg.backends.specs.patch import CANDIDATES, PATCH_SIDE, ROTATIONS_DEGREES, SIGMAS, STRIDE
from blurseg.backends.texture import measure_texture
from blurseg.blur.kernel_field import KernelField
from blurseg.estimators import KernelEstimator
from blurseg.imaging.arrays import (
    ComplexArray,
    FloatArray,
    RGBImage,
    downscale_image,
    get_cell_centers,
    get_equivalent_side,
    get_shape,
    to_grayscale,
)
from blurseg.imaging.statistics import softmax
from blurseg.io.files import PathLike

MAX_INPUT_SIDE = 340
"""Images are downscaled to this equivalent side, which brings more real blur into the range of the classes."""
_CONFIDENCE_GAIN = 5
"""The confidence is 1 once the probability of the best motion reaches the reciprocal of this."""


class PatchEstimator(KernelEstimator):
    """Predicts the probabilities of 1199 kernels, up to 13 pixels long, for each 30 x 30 patch. It gives no priors.

    Args:
        backend: "onnx" (the default) or "tensorflow".
        model: A file from `blurseg export` or `blurseg train`, which replaces the shipped weights.
    """

    def __init__(self, backend: str | None = None, model: PathLike | None = None) -> None:
        self._forward = load_network("patch", backend, model)

    def estimate(self, image: RGBImage) -> KernelField:
        downscaled = downscale_image(image, MAX_INPUT_SIDE)
        grid_shape = max(1, round(downscaled.shape[0] / STRIDE)), max(1, round(downscaled.shape[1] / STRIDE))
        x, y = get_cell_centers(grid_shape, get_shape(downscaled))
        gray = to_grayscale(downscaled)
        by_rotation = [self._classify_patches(gray, x + 1j * y, rotation) for rotation in ROTATIONS_DEGREES]
        probabilities = _merge_rotations(np.stack(by_rotation, axis=2))

        scale = get_equivalent_side(get_shape(image)) / get_equivalent_side(get_shape(downscaled))
        candidates = CANDIDATES * [scale, 1, scale]
        candidates[: len(SIGMAS), 0] = 1  # no motion has length 1 at any scale
        joint_probabilities = probabilities.reshape(*grid_shape, -1, len(SIGMAS))
        motion_marginal, sigma_marginal = joint_probabilities.sum(3), joint_probabilities.sum(2)
        length, angle, _ = np.moveaxis(candidates[:: len(SIGMAS)][motion_marginal.argmax(-1)], -1, 0)
        texture = measure_texture(downscaled, grid_shape)
        return KernelField(
            length=np.where(texture > 0, length, 1),
            angle=angle,
            sigma=np.where(texture > 0, SIGMAS[sigma_marginal.argmax(-1)] * scale, 0),
            confidence=texture * np.clip(_CONFIDENCE_GAIN * motion_marginal.max(-1), 0, 1),
            probabilities=probabilities,
            candidates=candidates,
        )

    def _classify_patches(self, gray: FloatArray, positions: ComplexArray, rotation_degrees: float) -> FloatArray:
        """Return the (rows, columns, 407) class probabilities of the patches nearest to `positions` (x + iy).

        `gray` is (H, W) in [0, 255], and is first rotated by minus `rotation_degrees`.
        """
        rotor = np.exp(-1j * np.radians(rotation_degrees))
        rotated = positions * rotor
        # The origin is a whole pixel, so that a rotation of 0 does not resample the image.
        origin = np.round(rotated.real.min() - PATCH_SIDE / 2) + 1j * np.round(rotated.imag.min() - PATCH_SIDE / 2)
        rotated -= origin
        size = [int(coordinates.max()) + PATCH_SIDE // 2 + STRIDE for coordinates in (rotated.real, rotated.imag)]
        transform = np.array([[rotor.real, -rotor.imag, -origin.real], [rotor.imag, rotor.real, -origin.imag]])
        rotated_image = cv2.warpAffine(gray, transform, size, flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)
        logits = self._forward(rotated_image[None, ..., None])["classes"][0]
        rows, columns = (
            np.clip(np.rint((coordinates - (PATCH_SIDE - 1) / 2) / STRIDE).astype(int), 0, cell_count - 1)
            for coordinates, cell_count in zip((rotated.imag, rotated.real), get_shape(logits), strict=True)
        )
        return softmax(logits[rows, columns])


def _merge_rotations(probabilities: FloatArray) -> FloatArray:
    """Convert (rows, columns, rotations, 407) class probabilities to (rows, columns, 1199) over `CANDIDATES`.

    The class angle a at the rotation r is the angle a + r. The classes without motion are averaged over rotations.
    """
    rows, columns, rotation_count, _ = probabilities.shape
    without_motion = probabilities[..., : len(SIGMAS)].mean(2)
    with_motion = probabilities[..., len(SIGMAS) :].reshape(rows, columns, rotation_count, -1, len(SIGMAS))
    with_motion = with_motion.swapaxes(2, 3).reshape(rows, columns, -1) / rotation_count
    return np.concatenate([without_motion, with_motion], axis=-1)
