"""Change detection under camera shake (after Nimisha, Rengarajan and Rajagopalan, ICIP 2018)."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from blurseg.blur.camera_motion import CameraMotion, validate_motion
from blurseg.change_detection.reblurring import ReblurredReference, RegisteredPair, fit_motion, refine_motion
from blurseg.change_detection.registration import get_scaling_homography, refine_homography, register_images, warp_image
from blurseg.errors import InputError
from blurseg.imaging.arrays import (
    FloatArray,
    Mask,
    RGBImage,
    downscale_image,
    get_equivalent_side,
    get_shape,
    limit_shape,
    to_grayscale,
)
from blurseg.imaging.masks import find_components, remove_small_components, upsample_mask
from blurseg.io.files import FileFormat
from blurseg.io.images import ImageLike, read_image, validate_image_size
from blurseg.solvers.deconvolution import DeconvolutionConfig, deconvolve
from blurseg.solvers.graph_cut import solve_binary_cut

FILE_FORMAT = FileFormat("blurseg changes", 1)
MIN_COMPARISON_SIDE, MAX_COMPARISON_SIDE = 64, 480
"""The limits, in pixels, on the equivalent side to which the reference is downscaled."""
MIN_INTENSITY_DIFFERENCE = 0.06
"""The smallest change, for intensities in [0, 1], in an image whose mean is `NOMINAL_MEAN_INTENSITY`."""
NOMINAL_MEAN_INTENSITY = 0.45
MIN_CHANGE_AREA_FRACTION = 0.0003
MIN_HOLE_AREA_FRACTION = 0.004
_REGISTRATION_SIDE = 320
_MIN_REGISTRATION_WEIGHT = 0.5
_BORDER_WEIGHT = 0.6
_NOISE_THRESHOLD_MEDIANS = 5
_EDGE_THRESHOLD_WEIGHT = 0.35
_DIFFERENCE_SMOOTHING_SIGMA = 1.2
_DECONVOLUTION_CONFIG = DeconvolutionConfig(sparsity=3e-3, outlier_threshold=1)


@dataclass(frozen=True, eq=False, repr=False)
class Changes:
    """The changed regions, in the coordinates and at the resolution of the reference.

    Attributes:
        mask: (H, W) booleans. Pixels that the photo does not cover are False.
        homography: (3, 3), from pixels of the reference to pixels of the photo.
        motion: The motion that blurs the reference into the registered photo.
        overlap: The fraction of the reference that the photo covers.
    """

    mask: Mask
    homography: FloatArray
    motion: CameraMotion
    overlap: float

    def registered(self, photo: ImageLike, side: float = np.inf) -> RGBImage:
        """Warp `photo` onto the reference, at an equivalent side of at most `side`. Uncovered pixels are black."""
        shape = limit_shape(get_shape(self.mask), side)
        homography = self.homography @ get_scaling_homography(shape, get_shape(self.mask))
        warped, overlap_mask = warp_image(read_image(photo), homography, shape)
        return warped * overlap_mask[..., None]

    def summary(self) -> dict[str, Any]:
        """Return everything but the mask and the poses, as a JSON-serializable dict. Regions are largest first."""
        _, components = find_components(self.mask)
        components.sort(key=lambda component: component.area, reverse=True)
        return self.motion.summary() | {
            **FILE_FORMAT.header,
            "changed_share": np.count_nonzero(self.mask) / self.mask.size,
            "regions": [{"box": list(component.box), "area": component.area} for component in components],
            "overlap": self.overlap,
            "homography": self.homography.tolist(),
        }

    def __repr__(self) -> str:
        return f"<Changes: {self.mask.mean():.1%} of shape {self.mask.shape}>"


def detect_changes(reference: ImageLike, photo: ImageLike, motion: CameraMotion | None = None) -> Changes:
    """Segment the differences between a sharp `reference` and a `photo` of the same scene, which may be shaken.

    The camera motion is estimated from the pair. A given `motion` of the photo initializes that estimate.
    """
    reference, photo = validate_image_size(read_image(reference)), validate_image_size(read_image(photo))
    motion = None if motion is None else validate_motion(motion, get_shape(photo))
    homography = register_images(reference, photo)
    if homography is None:
        raise InputError("the photo and the reference do not show the same scene, or overlap too little to register")

    # The comparison runs at the lower of the two resolutions.
    full_shape = get_shape(reference)
    photo_scale = np.sqrt(abs(np.linalg.det(homography[:2, :2])))
    side = max(MIN_COMPARISON_SIDE, get_equivalent_side(full_shape) * photo_scale * 1.02)
    downscaled = downscale_image(reference, min(MAX_COMPARISON_SIDE, side))
    homography = homography @ get_scaling_homography(get_shape(downscaled), full_shape)
    pair = _build_pair(downscaled, photo, homography)
    grid = fit_motion(pair, motion)

    # Registration is far more accurate once both images have the same blur.
    prediction = ReblurredReference(pair, grid.to_motion())
    valid_mask = prediction.inlier_weights * prediction.visibility > _MIN_REGISTRATION_WEIGHT
    template = to_grayscale(prediction.blurred * 255)
    homography = refine_homography(
        template, to_grayscale(photo), homography, _REGISTRATION_SIDE, cv2.MOTION_HOMOGRAPHY, valid_mask
    )
    pair = _build_pair(downscaled, photo, homography)
    grid = refine_motion(pair, grid, iterations=2)

    homography = homography @ get_scaling_homography(full_shape, get_shape(downscaled))
    return Changes(
        mask=upsample_mask(_segment_changes(pair, grid.to_motion()), full_shape),
        homography=homography / homography[2, 2],
        motion=grid.resize(full_shape).to_motion(),
        overlap=float(pair.overlap_mask.mean()),
    )


def _build_pair(reference: RGBImage, photo: RGBImage, homography: FloatArray) -> RegisteredPair:
    warped, overlap_mask = warp_image(photo, homography, get_shape(reference))
    return RegisteredPair(reference / np.float32(255), warped / np.float32(255), overlap_mask)


def _segment_changes(pair: RegisteredPair, motion: CameraMotion) -> Mask:
    """Threshold the deconvolved difference between the photo and the reblurred reference, by a graph cut."""
    prediction = ReblurredReference(pair, motion)
    # Near the border the prediction extrapolates the reference, so the difference has a lower weight.
    weights = np.maximum(prediction.visibility, np.float32(_BORDER_WEIGHT) * pair.overlap_mask)
    blurred_difference = (pair.photo - prediction.blurred) * weights[..., None]
    # Deconvolution moves each change back to its position in the reference.
    difference = deconvolve(blurred_difference, motion, _DECONVOLUTION_CONFIG)
    # Strong edges and moving foliage leave high-frequency residuals, which smoothing cancels.
    magnitude = np.sqrt(np.square(cv2.GaussianBlur(difference, (0, 0), _DIFFERENCE_SMOOTHING_SIGMA)).mean(-1))

    edge_strength = cv2.morphologyEx(to_grayscale(prediction.blurred), cv2.MORPH_GRADIENT, np.ones((3, 3)))
    edge_strength = cv2.blur(edge_strength, (3, 3))
    mean_intensity = max(float(prediction.blurred.mean()), 0.02)
    min_difference = MIN_INTENSITY_DIFFERENCE * np.sqrt(mean_intensity / NOMINAL_MEAN_INTENSITY)
    noise_threshold = _NOISE_THRESHOLD_MEDIANS * np.median(magnitude[pair.overlap_mask])
    threshold = max(min_difference, noise_threshold) + _EDGE_THRESHOLD_WEIGHT * edge_strength
    log_odds = np.clip(3 * (magnitude / threshold - 1), -2, 4)
    mask = solve_binary_cut(log_odds, 255 * difference, smoothness=18)
    mask = remove_small_components(mask, MIN_CHANGE_AREA_FRACTION)
    # Fill small holes, where part of an object matches the background that it occludes.
    return ~remove_small_components(~mask, MIN_HOLE_AREA_FRACTION) & pair.overlap_mask
