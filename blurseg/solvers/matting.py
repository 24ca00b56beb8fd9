"""Closed-form matting (Levin et al., TPAMI 2008) from an automatic trimap."""

import logging
import sys
import threading
from functools import partial

import cv2
import numpy as np

from blurseg.imaging.arrays import FloatArray, Mask, RGBImage, get_equivalent_side, get_shape

log = logging.getLogger(__name__)

TRIMAP_UNKNOWN = 0.5
_MIN_BAND_RADIUS_PIXELS = 1.5
_MIN_BAND_RADIUS_FRACTION, _MAX_BAND_RADIUS_FRACTION = 0.012, 0.03
"""The limits of the unknown band's radius, relative to the image's equivalent side."""
_MEDIAL_AXIS_FRACTION = 0.8
"""A pixel is on the medial axis if its distance to the boundary is at least this fraction of the local maximum."""
_MAX_NONZEROS_PER_UNKNOWN = 200
"""The size of the incomplete Cholesky factor. PyMatting's default reserves 4 GB."""
_IMPORT_WARNING_DELAY_SECONDS = 5


def build_trimap(mask: Mask, band_radius: float) -> FloatArray:
    """Return an (H, W) trimap: `TRIMAP_UNKNOWN` within `band_radius` pixels of the boundary of `mask`, else 1 or 0."""
    is_known = np.where(mask, _find_known_pixels(mask, band_radius), _find_known_pixels(~mask, band_radius))
    return np.where(is_known, mask.astype(float), TRIMAP_UNKNOWN)


def estimate_alpha(image: RGBImage, mask: Mask, blur_length: float = 0) -> FloatArray:
    """Return the (H, W) float32 alpha in [0, 1] for `mask`. `blur_length`, in pixels, widens the unknown band."""
    if mask.all() or not mask.any():
        return mask.astype(np.float32)
    side = get_equivalent_side(get_shape(image))
    band_radius = float(np.clip(blur_length / 2, _MIN_BAND_RADIUS_FRACTION * side, _MAX_BAND_RADIUS_FRACTION * side))
    trimap = build_trimap(mask, max(_MIN_BAND_RADIUS_PIXELS, band_radius))
    unknown_count = int((trimap == TRIMAP_UNKNOWN).sum())
    if not unknown_count:
        return mask.astype(np.float32)
    _import_pymatting()
    from pymatting import estimate_alpha_cf, ichol

    try:
        alpha = estimate_alpha_cf(
            image / 255,
            trimap,
            preconditioner=partial(ichol, max_nnz=_MAX_NONZEROS_PER_UNKNOWN * unknown_count, shifts=(1e-4, 1e-2, 1.0)),
            laplacian_kwargs={"epsilon": 1e-5},
            cg_kwargs={"rtol": 1e-5, "maxiter": 1000},
        )
    except ValueError:
        log.warning("matting did not converge, so the alpha is the hard mask")
        return mask.astype(np.float32)
    return alpha.astype(np.float32)


def _find_known_pixels(region: Mask, radius: float) -> Mask:
    """Return the pixels deeper than `radius` in `region`, and its medial axis, which preserves thin parts."""
    distance = cv2.distanceTransform(region.astype(np.uint8), cv2.DIST_L2, 3)
    window_side = 2 * int(radius) + 1
    local_maximum = cv2.dilate(distance, np.ones((window_side, window_side)))
    return (distance > radius) | (distance >= _MEDIAL_AXIS_FRACTION * local_maximum)


def _import_pymatting() -> None:
    """Import PyMatting, with a warning if Numba's compilation makes that slow."""
    if "pymatting" in sys.modules:
        return
    message = "loading the matting library; the first time it compiles, which takes up to two minutes"
    timer = threading.Timer(_IMPORT_WARNING_DELAY_SECONDS, log.warning, [message])
    timer.start()
    try:
        import pymatting  # noqa: F401
    finally:
        timer.cancel()
