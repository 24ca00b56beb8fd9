"""Chakrabarti, Zickler and Freeman (CVPR 2010): a sharp background, one motion kernel, and a color model."""

import warnings
from dataclasses import dataclass

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture

from blurseg.blur.kernel_field import KernelField
from blurseg.imaging.arrays import Array, FloatArray, Mask, RGBImage, downscale_image, get_shape, resize
from blurseg.imaging.masks import remove_small_components
from blurseg.imaging.statistics import sigmoid
from blurseg.segmentation.method import Finding, Method
from blurseg.segmentation.settings import validate_setting
from blurseg.solvers.graph_cut import solve_binary_cut

GRAPH_CUT_SIDE_PIXELS = 128
MIXTURE_COMPONENT_COUNT, MIXTURE_SAMPLE_COUNT = 5, 1000

_MIN_REGION_PIXELS = 4 * MIXTURE_COMPONENT_COUNT
_MAX_COLOR_LOG_ODDS = 5
_CONVERGENCE_FRACTION = 0.002
"""Iteration stops once fewer than this fraction of the pixels change their label."""
_LOGIT_SCALE = 4


@dataclass(frozen=True)
class Chakrabarti(Method):
    """Marks motion-blurred regions, by a Markov random field over that cue and a Gaussian color mixture per class.

    Attributes:
        color_weight: The weight of the color log odds, relative to the blur cue.
        smoothness: The graph cut's boundary cost.
        max_iterations: The largest number of alternations between fitting the mixtures and the graph cut.
    """

    estimator = "fourier"

    color_weight: float = 0.4
    smoothness: float = 1.5
    max_iterations: int = 3

    def __post_init__(self) -> None:
        validate_setting(self, "color_weight")
        validate_setting(self, "smoothness")
        validate_setting(self, "max_iterations", integer=True)

    def find(self, image: RGBImage, kernels: KernelField) -> Finding:
        downscaled = downscale_image(image, GRAPH_CUT_SIDE_PIXELS)
        blur_cue = resize(np.where(kernels.length > 1, kernels.confidence, -kernels.confidence), get_shape(downscaled))
        log_odds = blur_cue
        mask = initial_mask = solve_binary_cut(log_odds, downscaled, self.smoothness)
        for _ in range(self.max_iterations):
            if min(mask.sum(), (~mask).sum()) < _MIN_REGION_PIXELS:
                break
            color_cue = _compute_color_log_likelihood(downscaled, mask) - _compute_color_log_likelihood(
                downscaled, ~mask
            )
            log_odds = blur_cue + self.color_weight * np.clip(color_cue, -_MAX_COLOR_LOG_ODDS, _MAX_COLOR_LOG_ODDS)
            previous_mask, mask = mask, solve_binary_cut(log_odds, downscaled, self.smoothness)
            if (mask != previous_mask).mean() < _CONVERGENCE_FRACTION:
                break
        probability = sigmoid(_LOGIT_SCALE * log_odds)
        steps: dict[str, Array] = {
            "chosen streak": kernels.blur_vector,
            "blur cue": sigmoid(_LOGIT_SCALE * blur_cue),
            "cut without colour": initial_mask,
            "with colour": probability,
        }
        return Finding(remove_small_components(mask), probability, steps=steps)


def _compute_color_log_likelihood(image: RGBImage, region: Mask) -> FloatArray:
    """Return each pixel's log-likelihood under a Gaussian mixture fitted to the colors in `region`."""
    stride = max(1, region.sum() // MIXTURE_SAMPLE_COUNT)
    mixture = GaussianMixture(
        MIXTURE_COMPONENT_COUNT, reg_covar=9, max_iter=15, init_params="k-means++", random_state=0
    )
    # A few EM iterations are sufficient, whether or not they converge.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        mixture.fit(image[region][::stride].astype(float))
    return mixture.score_samples(image.reshape(-1, 3).astype(float)).reshape(region.shape)
