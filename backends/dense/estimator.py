"""The default estimator: the dense network, with the pre- and post-processing that both runtimes share."""

import cv2
import numpy as np

from blurseg.backends.dense.decoding import (
    STILL_CLASS,
    decode_blur_prior,
    decode_kernels,
    decode_motion_prior,
    decode_proposal,
    may_have_motion,
)
from blurseg.backends.dense.spectral_refinement import fit_spectral_correction
from blurseg.backends.runtimes.loader import load_network
from blurseg.backends.specs.dense import mirror_outputs, resize_to_multiple
from blurseg.backends.texture import measure_texture
from blurseg.blur.kernel_field import KernelField
from blurseg.blur.kernels import get_blur_angle
from blurseg.estimators import KernelEstimator
from blurseg.imaging.arrays import (
    ComplexArray,
    FloatArray,
    RGBImage,
    Shape,
    get_equivalent_side,
    get_shape,
    resize,
    resize_nearest,
)
from blurseg.io.files import PathLike
from blurseg.segmentation.settings import validate_setting

INPUT_SIDE_PIXELS = 560
"""Images are downscaled to the area of a square of this side, at which the masks are most accurate."""

_SECOND_VIEW_SCALE = 1.3
"""The errors of an enlarged, mirrored view differ from those of the first, so the mean of both is more accurate."""
_OVERFLOW_THRESHOLD, _MAX_OVERFLOW_FRACTION = 0.5, 0.03
_COARSE_SIDE_PIXELS = INPUT_SIDE_PIXELS / 2.5
"""The input size of the second pass, which brings blur lengths beyond the network's range into it."""
_TEXTURE_THRESHOLD, _MIN_TEXTURED_FRACTION = 0.5, 0.004


class DenseEstimator(KernelEstimator):
    """Estimates blur kernels, and learned priors on motion and blur.

    Args:
        backend: "onnx" (the default) or "tensorflow".
        model: A file from `blurseg export` or `blurseg train`, in place of the shipped weights.
        certainty: The probability in [0, 1] that anything moves, below which the motion prior is empty. A higher
            value gives fewer false positives and more false negatives.
    """

    reads_crops = True

    def __init__(self, backend: str | None = None, model: PathLike | None = None, certainty: float = 0.5) -> None:
        self.certainty = certainty
        validate_setting(self, "certainty", maximum=1)
        self._forward = load_network("dense", backend, model)

    def estimate(self, image: RGBImage) -> KernelField:
        network_input = prepare_network_input(image)
        outputs = self._run_network(network_input)
        map_logits, class_logits = outputs["maps"], outputs["story"]
        if may_have_motion(class_logits, self.certainty):
            second = self._run_network(resize_to_multiple(network_input, _SECOND_VIEW_SCALE), is_canonical=False)
            map_logits = (map_logits + resize(np.ascontiguousarray(second["maps"]), get_shape(map_logits))) / 2
            class_logits = (class_logits + second["story"]) / 2
        blur_vector, sigma, confidence, overflow_probability = decode_kernels(outputs["kernel"])
        texture = measure_texture(network_input, get_shape(blur_vector))
        confidence = confidence * texture

        is_overflow = overflow_probability > _OVERFLOW_THRESHOLD
        if (texture * is_overflow).mean() > _MAX_OVERFLOW_FRACTION:
            coarse_vector = resize_nearest(self._estimate_at_coarse_scale(network_input), get_shape(blur_vector))
            is_longer = np.abs(coarse_vector) > np.abs(blur_vector)
            blur_vector = np.where(is_overflow & is_longer, coarse_vector, blur_vector)
        if class_logits.argmax() == STILL_CLASS:
            vector_factor, sigma_factor = fit_spectral_correction(network_input, blur_vector, sigma, confidence)
            blur_vector, sigma = blur_vector * vector_factor, sigma * sigma_factor
        blur_vector = _rescale_blur_vectors(blur_vector, get_shape(network_input), get_shape(image))
        sigma = sigma * (get_equivalent_side(get_shape(image)) / get_equivalent_side(get_shape(network_input)))

        # Blur is undefined in a textureless image, so all outputs fade to zero there.
        texture_gate = float(np.clip((texture > _TEXTURE_THRESHOLD).mean() / _MIN_TEXTURED_FRACTION, 0, 1))
        return KernelField(
            length=np.abs(blur_vector) * texture_gate,
            angle=get_blur_angle(blur_vector),
            sigma=sigma * texture_gate,
            confidence=confidence,
            moving=decode_motion_prior(map_logits, class_logits, self.certainty) * texture_gate,
            blurred=decode_blur_prior(map_logits, class_logits) * texture_gate,
            proposal=decode_proposal(map_logits, self.certainty) * texture_gate,
        )

    def _run_network(self, image: RGBImage, is_canonical: bool = True) -> dict[str, FloatArray]:
        """Return the outputs for `image`, computed in its canonical orientation or in the opposite one.

        The network is not equivariant to mirroring. In the canonical orientation the left half is the darker one, so
        an image and its mirror image give the network the same input.
        """
        left_sum, right_sum = (sum(cv2.sumElems(half)) for half in np.split(image, 2, axis=1))
        is_mirrored = (left_sum > right_sum) == is_canonical
        batch = (cv2.flip(image, 1) if is_mirrored else image)[None].astype(np.float32)
        outputs = {name: logits[0] for name, logits in self._forward(batch).items()}
        return mirror_outputs(outputs) if is_mirrored else outputs

    def _estimate_at_coarse_scale(self, image: RGBImage) -> ComplexArray:
        """Return the blur vectors of a downscaled copy of `image`, in pixels of `image`."""
        coarse_input = prepare_network_input(image, _COARSE_SIDE_PIXELS)
        blur_vector = decode_kernels(self._run_network(coarse_input)["kernel"]).blur_vector
        return _rescale_blur_vectors(blur_vector, get_shape(coarse_input), get_shape(image))


def prepare_network_input(image: RGBImage, side: float = INPUT_SIDE_PIXELS) -> RGBImage:
    """Return `image` at no more than about the area of a square of `side`, with sides that the network accepts."""
    return resize_to_multiple(image, min(1.0, side / get_equivalent_side(get_shape(image))))


def _rescale_blur_vectors(blur_vector: ComplexArray, source_shape: Shape, target_shape: Shape) -> ComplexArray:
    x_scale, y_scale = target_shape[1] / source_shape[1], target_shape[0] / source_shape[0]
    return blur_vector.real * x_scale + 1j * blur_vector.imag * y_scale
