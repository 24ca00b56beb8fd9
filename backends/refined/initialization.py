"""The start of the refinement, from the segmentation: pixel weights, trajectories and the prior of the warp."""

from typing import NamedTuple

import cv2
import numpy as np

from blurseg.blur.kernels import make_blur_vector, sample_exposure_times, splat_kernel
from blurseg.blur.warped_kernel import COEFFICIENT_COUNT, PERSPECTIVE, ROLL, WarpedKernel
from blurseg.imaging.arrays import (
    FloatArray,
    Shape,
    downscale_image,
    get_equivalent_side,
    limit_shape,
    resize,
)
from blurseg.imaging.statistics import weighted_median
from blurseg.io.capture import FULL_FRAME_DIAGONAL_MM
from blurseg.segmentation.camera_fit import fit_similarity_motion
from blurseg.segmentation.crop_refinement import MIN_REFINED_VIEWING_SCALE
from blurseg.segmentation.kernel_grid import KernelGrid
from blurseg.segmentation.postprocessing import MIN_VISIBLE_BLUR_LENGTH
from blurseg.segmentation.result import Segmentation
from blurseg.solvers.warped_kernel import MAX_PERSPECTIVE, WarpPrior

DEFAULT_FOCAL_LENGTH_35MM, LONG_PATH_FOCAL_LENGTH_35MM = 50, 200
"""Without EXIF. A long trajectory suggests a long lens, and leaves too few patches to correct a wrong perspective."""
WEIGHT_MAP_SIDE = 200
_SATURATION_LEVEL = 252
_SATURATED_PIXEL_WEIGHT = 0.3
_CURVED_PATHS = ((1.5, 10), (1.5, -10))
"""Initial parabolas: the length relative to the blur vector, and the curvature relative to sigma."""
_LONG_CURVED_PATHS = ((2.5, 14), (2.5, -14))
_ROLL_SIGMA, _SHEAR_SIGMA, _PERSPECTIVE_SIGMA = 0.6, 0.07, 0.7
_FEATURE_SIGMAS = np.array([1, 1, 0.5, 0.5, 0.5])
"""The prior of the warp: the product of its kind's standard deviation and its feature's."""
_ANCHOR_DISTANCE = 0.7


class InitialEstimate(NamedTuple):
    """The dense network's estimate of the camera blur, in pixels of the full-resolution image.

    `rotation` is in radians, and `blur_vector` is that at `anchor`: see `WarpedKernel`.
    """

    blur_vector: complex
    rotation: float
    sigma: float
    anchor: complex = 0

    @property
    def extent(self) -> float:
        """A loose bound on the trajectory's size. The network reads a long, curved blur as a shorter, wider one."""
        return 1.2 * abs(self.blur_vector) + 12 * self.sigma + 5

    @property
    def width(self) -> float:
        """A loose bound on the trajectory's size across the blur vector."""
        return 0.4 * abs(self.blur_vector) + 12 * self.sigma + 3


def initialize_from_segmentation(segmentation: Segmentation) -> tuple[FloatArray, InitialEstimate]:
    """Return a map in [0, 1] of where camera motion is the only blur, and the initial estimate of that blur."""
    cells = KernelGrid.from_field(segmentation.kernels, segmentation.shape)
    moving = downscale_image(segmentation.mask.view(np.uint8), WEIGHT_MAP_SIDE).astype(np.float32)
    static_weights = 1 - resize(moving, cells.grid)
    median_sigma = weighted_median(cells.sigma, static_weights * cells.confidence + 1e-6)
    focus_weights = np.clip(2.5 - (cells.sigma + 0.5) / (median_sigma + 0.5), 0.1, 1)
    cell_weights = static_weights * focus_weights

    _, rotation_scale = fit_similarity_motion(cells, cell_weights)
    blur_vector = complex(make_blur_vector(segmentation.shake, segmentation.shake_angle))
    initial = InitialEstimate(blur_vector, rotation_scale.imag, median_sigma * cells.viewing_scale)
    is_below_grid_resolution = 0 < segmentation.shake < MIN_VISIBLE_BLUR_LENGTH * cells.viewing_scale
    if cells.viewing_scale >= MIN_REFINED_VIEWING_SCALE and is_below_grid_resolution:
        # Only the full-resolution crops detected this shake, so the grid's rotation and sigma do not describe it.
        initial = initial._replace(rotation=0, sigma=min(initial.sigma, segmentation.shake / 6))
    corner_roll = initial.rotation * np.hypot(*segmentation.shape) / 2
    if abs(corner_roll) > abs(blur_vector):
        # The roll is a function of the position in the kernel only where that kernel is long.
        anchor = -1j * _ANCHOR_DISTANCE * np.sign(corner_roll) * np.exp(1j * np.angle(blur_vector))
        initial = initial._replace(blur_vector=blur_vector + 1j * corner_roll * anchor, anchor=anchor)

    # A saturated light streak violates the linear blur model, so it matters only where there is little other data.
    map_shape = limit_shape(segmentation.shape, WEIGHT_MAP_SIDE)
    is_saturated = resize((segmentation.preview.max(-1) >= _SATURATION_LEVEL).astype(np.float32), map_shape) > 0
    erosion_side = int(abs(blur_vector) * map_shape[0] / segmentation.shape[0]) | 1
    saturation_weights = np.where(is_saturated, _SATURATED_PIXEL_WEIGHT, 1).astype(np.float32)
    saturation_weights = cv2.blur(cv2.erode(saturation_weights, np.ones((erosion_side, erosion_side))), (3, 3))
    eroded_weights = cv2.erode(cell_weights, np.ones((3, 3))).astype(np.float32)
    return saturation_weights * resize(eroded_weights, map_shape), initial


def build_prior(initial: InitialEstimate, shape: Shape, focal_length_35mm: float | None) -> WarpPrior:
    """Return the prior of the warp. The focal length is not exact, since cropping a photo leaves its EXIF unchanged."""
    if focal_length_35mm is None:
        is_long = is_long_path(shape, initial.extent)
        focal_length_35mm = LONG_PATH_FOCAL_LENGTH_35MM if is_long else DEFAULT_FOCAL_LENGTH_35MM
    means = np.zeros(COEFFICIENT_COUNT)
    roll = initial.rotation * np.hypot(*shape) / 2 * initial.blur_vector / (abs(initial.blur_vector) ** 2 + 1)
    means[ROLL][:2] = roll.real, roll.imag
    means[PERSPECTIVE] = min((FULL_FRAME_DIAGONAL_MM / 2 / focal_length_35mm) ** 2, MAX_PERSPECTIVE)
    sigmas = _SHEAR_SIGMA * np.resize(_FEATURE_SIGMAS, COEFFICIENT_COUNT)
    sigmas[ROLL], sigmas[PERSPECTIVE] = _ROLL_SIGMA * _FEATURE_SIGMAS, _PERSPECTIVE_SIGMA
    return WarpPrior(means, sigmas)


def is_long_path(shape: Shape, extent: float) -> bool:
    """The network underestimates a long trajectory the most."""
    return extent > max(get_equivalent_side(shape) / 10, 60)


def build_hypotheses(shape: Shape, initial: InitialEstimate, extent: float, prior: WarpPrior) -> list[WarpedKernel]:
    """Return the initial trajectories: a line, and longer parabolas curved to either side."""
    hypotheses = [build_hypothesis(initial.blur_vector, 0, shape, initial, prior)]
    direction = np.exp(1j * np.angle(initial.blur_vector))
    curved_paths = _CURVED_PATHS + _LONG_CURVED_PATHS if is_long_path(shape, extent) else _CURVED_PATHS
    for length_factor, curvature in curved_paths:
        chord = direction * min(length_factor * abs(initial.blur_vector), extent)
        hypotheses.append(build_hypothesis(chord, 1j * direction * curvature * initial.sigma, shape, initial, prior))
    return hypotheses


def build_hypothesis(
    chord: complex, bend: complex, shape: Shape, initial: InitialEstimate, prior: WarpPrior
) -> WarpedKernel:
    """Return the parabola `chord * t + bend * t**2`, in pixels, for t from -1/2 to 1/2."""
    times = sample_exposure_times(abs(chord) + abs(bend))
    kernel = splat_kernel(chord * times + bend * (times**2 - 1 / 12), np.full(len(times), 1 / len(times)))
    return WarpedKernel(kernel, prior.means, shape, initial.anchor)
