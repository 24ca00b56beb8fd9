"""D3M: Algorithm 1 of Punnappurath, Balaji, Mohan and Rajagopalan (ECCV 2016). It uses no learned motion prior.

Masks and maps have the shape of the `KernelGrid`. `docs/methods.md` lists the departures from the paper.
"""

from dataclasses import dataclass

import numpy as np

from blurseg.blur.camera_motion import CameraMotion
from blurseg.blur.kernel_field import KernelField
from blurseg.imaging.arrays import (
    ByteArray,
    FloatArray,
    Mask,
    RGBImage,
    downscale_image,
    get_equivalent_side,
    get_shape,
)
from blurseg.imaging.masks import remove_small_components, upsample_mask
from blurseg.imaging.statistics import logit, sigmoid
from blurseg.segmentation.compatibility import MAX_ROTATION_DEGREES
from blurseg.segmentation.d3m.camera_consistency import CameraConsistency, Tolerances
from blurseg.segmentation.d3m.decoupling import DecoupledKernels, decouple_motion_and_defocus
from blurseg.segmentation.kernel_grid import KernelGrid
from blurseg.segmentation.method import CameraFittingMethod, Finding
from blurseg.segmentation.settings import validate_setting
from blurseg.solvers.graph_cut import solve_binary_cut
from blurseg.solvers.matting import estimate_alpha

MATTING_SIDE_PIXELS = 320

_ALPHA_THRESHOLD = 0.5
_LOG_ODDS_BIAS, _LOG_ODDS_RANGE = -2.1, (-3, 1.2)
_STILL_CAMERA_BIAS = -0.65
"""Without camera motion, a defocused edge that resembles a streak fails the test; under shake it often passes."""
_BACKGROUND_MARGIN_WEIGHT, _MAX_BACKGROUND_MARGIN = 0.7, 2.5
"""The threshold falls by this fraction of the log odds by which the background passes the test on average."""
_BOUNDARY_COST_PER_SIDE = 0.03
"""The cost of one cell of the mask's boundary, per cell of the grid's equivalent side."""


@dataclass(frozen=True)
class D3M(CameraFittingMethod):
    """Splits the scene into depth layers by defocus, and marks the blur in each that the camera motion cannot explain.

    Attributes:
        depth_smoothness: The pairwise cost between sigmas that differ by 1: the paper's beta 1, rescaled.
        motion_smoothness: The largest pairwise cost between blur vectors: the paper's beta 2, rescaled.
        max_rotation: The largest camera rotation in either direction, in degrees.
        tolerance: The compatibility test's distance tolerance, in multiples of the shortest motion label.
        relative_tolerance: Added to `tolerance` per pixel of kernel radius, since long blurs have larger errors.
        min_correlation: A PSF whose correlation with the camera's is lower is moving. The default is the paper's.
        max_parallax: The largest factor by which depth may multiply or divide a translation; at least 1.
        min_area_fraction: Components smaller than this fraction of the image are removed.
    """

    estimator = "patch"

    depth_smoothness: float = 1.0
    motion_smoothness: float = 2.0
    max_rotation: float = 0.25
    tolerance: float = 0.15
    relative_tolerance: float = 0.18
    min_correlation: float = 0.5
    max_parallax: float = 1.5
    min_area_fraction: float = 0.007

    def __post_init__(self) -> None:
        for name in ("depth_smoothness", "motion_smoothness", "tolerance", "relative_tolerance"):
            validate_setting(self, name)
        validate_setting(self, "max_rotation", maximum=MAX_ROTATION_DEGREES)
        validate_setting(self, "min_correlation", maximum=1)
        validate_setting(self, "max_parallax", minimum=1)
        validate_setting(self, "min_area_fraction", maximum=1)

    def find_against(self, image: RGBImage, kernels: KernelField, motion: CameraMotion | None) -> Finding:
        # Step 1: decouple the motion and defocus components of the estimator's composite kernels.
        cells = KernelGrid.from_field(kernels, get_shape(image))
        decoupled = decouple_motion_and_defocus(kernels, cells, self.depth_smoothness, self.motion_smoothness)
        tolerances = Tolerances(
            self.max_rotation, self.tolerance, self.relative_tolerance, self.min_correlation, self.max_parallax
        )
        camera = CameraConsistency(cells, decoupled, tolerances)

        if motion is None:
            # Step 3: separate the background from the moving objects by blur compatibility.
            is_compatible = camera.segment_by_blur_compatibility()
        else:  # a known motion replaces steps 3 and 4
            tsf = camera.rescale_motion(motion)
            is_compatible = camera.find_consistent_labels(tsf)
        background = _get_cut_label_values(is_compatible, decoupled)
        # Step 2: the depth layer with the most background is the reference depth layer d_0.
        layers, reference = select_reference_depth_layer(decoupled.sigma, background)
        if motion is None:
            # Step 4: estimate the transformation spread function (TSF) omega_0 from a few background PSFs.
            tsf = camera.estimate_reference_tsf(reference & background)

        # Steps 5 to 7: in every other depth layer d_p, check the PSFs for consistency with those from omega_0.
        is_consistent = camera.check_other_depth_layers(tsf, decoupled.sigma - decoupled.sigma[reference][0])
        is_static = is_compatible | (is_consistent & ~reference[..., None])
        static_probability = decoupled.motion_probabilities.sum(-1, where=is_static).clip(0, 1)
        is_camera_still = bool(is_compatible[..., decoupled.motion_labels == 0].any(-1).all())
        log_odds = compute_motion_log_odds(static_probability, cells.confidence, is_camera_still)
        boundary_cost = _BOUNDARY_COST_PER_SIDE * get_equivalent_side(cells.grid)
        moving = remove_small_components(solve_binary_cut(log_odds, image, boundary_cost), self.min_area_fraction)

        # Step 8: refine the borders of the moving objects by alpha matting.
        alpha = refine_borders_by_alpha_matting(image, moving)

        steps = {
            "1a. motion kernels": cells.blur_vector,
            "1b. motion after the cut": decoupled.blur_vector,
            "1c. depth layers after the cut": layers,
            "2. reference layer": reference,
            "3. its background": reference & background,
            "4. consistency with the camera": static_probability,
            "6. inconsistent in other layers": ~reference & ~_get_cut_label_values(is_static, decoupled),
            "8. matte": alpha,
        }
        return Finding(
            mask=remove_small_components(alpha > _ALPHA_THRESHOLD, self.min_area_fraction / 4),
            probability=(moving + sigmoid(log_odds)) / 2,
            alpha=alpha,
            layers=layers,
            steps=steps,
        )


def select_reference_depth_layer(sigma: FloatArray, background: Mask) -> tuple[ByteArray, Mask]:
    """Algorithm 1, step 2: return each cell's depth layer, one per distinct `sigma`, and the reference layer's mask.

    It is the layer with the most `background`. The largest layer is often a tracked subject, whose focus is uniform.
    """
    layers = np.unique(sigma, return_inverse=True)[1].reshape(sigma.shape).astype(np.uint8)
    return layers, layers == np.bincount(layers.ravel(), background.ravel()).argmax()


def compute_motion_log_odds(
    static_probability: FloatArray, confidence: FloatArray, is_camera_still: bool
) -> FloatArray:
    """Return each cell's log odds of motion, from the probability of the labels that the camera's motion explains."""
    log_odds = -logit(static_probability)
    margin = -np.average(log_odds, weights=static_probability * confidence + 1e-6)
    bias = _LOG_ODDS_BIAS + is_camera_still * _STILL_CAMERA_BIAS
    bias += _BACKGROUND_MARGIN_WEIGHT * min(float(margin), _MAX_BACKGROUND_MARGIN)
    return (confidence**2 * (log_odds + bias).clip(*_LOG_ODDS_RANGE)).astype(np.float32)


def _get_cut_label_values(values: Mask, decoupled: DecoupledKernels) -> Mask:
    """Select from (rows, columns, L) `values` each cell's entry for its motion label after the graph cut."""
    return np.take_along_axis(values, decoupled.motion_indices[..., None], -1)[..., 0]


def refine_borders_by_alpha_matting(image: RGBImage, mask: Mask) -> FloatArray:
    """Algorithm 1, step 8: return the matte of `mask` in [0, 1], on a downscaled copy of `image`."""
    downscaled = downscale_image(image, MATTING_SIDE_PIXELS)
    shape = get_shape(downscaled)
    # A blur as long as the image selects the widest unknown band of the trimap.
    return estimate_alpha(downscaled, upsample_mask(mask, shape), get_equivalent_side(shape))
