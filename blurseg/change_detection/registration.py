"""Registers a blurred photo to a sharp reference that may differ in size, framing and exposure."""

from collections.abc import Iterator
from contextlib import suppress

import cv2
import numpy as np
from numpy.typing import NDArray

from blurseg.imaging.arrays import (
    FloatArray,
    Mask,
    RGBImage,
    Shape,
    downscale_image,
    get_equivalent_side,
    get_shape,
    to_grayscale,
)

MIN_CORRELATION = 0.4
"""Registered images with a lower alignment score show different scenes."""
MIN_OVERLAP_FRACTION = 0.1
_SMALL_OVERLAP_PENALTY = 0.1
_SCORE_TOLERANCE = 0.02
_SCORING_SIDE = 120
"""The equivalent side, in pixels, at which candidate homographies are refined and scored."""
_MIN_VALID_COVERAGE = 0.9
_MAX_UNFILTERED_SCALE = 1.3
"""A warp that downscales by more than this would alias without a prefilter."""
_ECC_CRITERIA = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 25, 1e-4)
_ECC_FILTER_SIZE = 3

_FEATURE_SIDES = (480, 200)
"""Features are matched at two equivalent sides, because blur removes the finer ones."""
_MAX_FEATURE_COUNT = 1500
_MAX_DISTANCE_RATIO = 0.85
"""The threshold of Lowe's ratio test."""
_MIN_MATCH_COUNT = 6
_MIN_INLIER_COUNT = 5
_MIN_SCALE, _MAX_SCALE = 0.1, 10


def register_images(reference: RGBImage, photo: RGBImage) -> FloatArray | None:
    """Return the (3, 3) homography from pixels of `reference` to pixels of `photo`, or None if they are unrelated."""
    reference_gray, photo_gray = to_grayscale(reference), to_grayscale(photo)
    candidates = list(_generate_candidates(reference_gray, photo_gray))
    candidates += [
        refine_homography(reference_gray, photo_gray, candidate, _SCORING_SIDE, cv2.MOTION_AFFINE)
        for candidate in candidates
    ]
    scores = [_score_alignment(reference_gray, photo_gray, candidate) for candidate in candidates]
    if max(scores) < MIN_CORRELATION:
        return None
    # Blur biases a fit with more parameters, so the simplest candidate is used unless another is clearly better.
    min_score = max(scores) - _SCORE_TOLERANCE
    return next(candidate for candidate, score in zip(candidates, scores, strict=True) if score >= min_score)


def refine_homography(
    reference: FloatArray,
    photo: FloatArray,
    homography: FloatArray,
    max_side: float,
    motion_type: int,
    valid_mask: Mask | None = None,
) -> FloatArray:
    """Refine `homography` by maximizing the enhanced correlation coefficient (ECC). It is kept if ECC diverges.

    Args:
        reference: (H, W) float32 in [0, 255].
        photo: Likewise, of any shape.
        homography: (3, 3), from pixels of `reference` to pixels of `photo`.
        max_side: The maximum equivalent side, in pixels, at which the images are compared.
        motion_type: The model of the correction: `cv2.MOTION_AFFINE` or `cv2.MOTION_HOMOGRAPHY`.
        valid_mask: (H, W): the pixels of `reference` to use. By default all.
    """
    template, warped, overlap_mask = _warp_at_low_resolution(reference, photo, homography, max_side)
    if valid_mask is not None:
        overlap_mask &= downscale_image(valid_mask.astype(np.float32), max_side) > _MIN_VALID_COVERAGE
    correction = np.eye(3, dtype=np.float32)
    row_count = 3 if motion_type == cv2.MOTION_HOMOGRAPHY else 2
    with suppress(cv2.error):
        _, correction[:row_count] = cv2.findTransformECC(
            _normalize_contrast(template),
            _normalize_contrast(warped),
            correction[:row_count].copy(),
            motion_type,
            _ECC_CRITERIA,
            overlap_mask.view(np.uint8),
            _ECC_FILTER_SIZE,
        )
    downscaling = get_scaling_homography(get_shape(reference), get_shape(template))
    upscaling = get_scaling_homography(get_shape(template), get_shape(reference))
    return homography @ upscaling @ correction @ downscaling


def warp_image[T: np.generic](image: NDArray[T], homography: FloatArray, shape: Shape) -> tuple[NDArray[T], Mask]:
    """Resample `image` to `shape`, where `homography` maps output pixels to input pixels.

    Returns:
        The bicubically warped image with replicated borders, and the mask of the output pixels that `image` covers.
    """
    scale = np.sqrt(abs(np.linalg.det(homography[:2, :2] / homography[2, 2])))
    if scale > _MAX_UNFILTERED_SCALE:
        downscaled = downscale_image(image, get_equivalent_side(get_shape(image)) / scale)
        homography = get_scaling_homography(get_shape(image), get_shape(downscaled)) @ homography
        image = downscaled
    flags = cv2.WARP_INVERSE_MAP | cv2.INTER_CUBIC
    warped = cv2.warpPerspective(image, homography, shape[::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE)
    coverage = np.ones(get_shape(image), np.uint8)
    coverage = cv2.warpPerspective(coverage, homography, shape[::-1], flags=cv2.WARP_INVERSE_MAP)
    return warped, coverage.view(bool)


def get_scaling_homography(source_shape: Shape, target_shape: Shape) -> FloatArray:
    """Return the (3, 3) homography from pixels of an image of `source_shape` to those of its resized copy."""
    x_scale, y_scale = target_shape[1] / source_shape[1], target_shape[0] / source_shape[0]
    return np.array([[x_scale, 0, (x_scale - 1) / 2], [0, y_scale, (y_scale - 1) / 2], [0, 0, 1]])


def _warp_at_low_resolution(
    reference: FloatArray, photo: FloatArray, homography: FloatArray, max_side: float
) -> tuple[FloatArray, FloatArray, Mask]:
    """Return `reference` downscaled to `max_side`, `photo` warped onto it, and the mask of their overlap."""
    template = downscale_image(reference, max_side)
    upscaling = get_scaling_homography(get_shape(template), get_shape(reference))
    return template, *warp_image(photo, homography @ upscaling, get_shape(template))


def _generate_candidates(reference: FloatArray, photo: FloatArray) -> Iterator[FloatArray]:
    """Yield homographies, simplest first: equal framing, a shift by phase correlation, and feature matches."""
    scaling = get_scaling_homography(get_shape(reference), get_shape(photo))
    yield scaling

    template, warped, _ = _warp_at_low_resolution(reference, photo, scaling, _SCORING_SIDE)
    (x, y), _ = cv2.phaseCorrelate(_normalize_contrast(template), _normalize_contrast(warped))
    upscaling = get_scaling_homography(get_shape(template), get_shape(reference))
    yield scaling @ [[1, 0, x * upscaling[0, 0]], [0, 1, y * upscaling[1, 1]], [0, 0, 1]]

    for max_side in _FEATURE_SIDES:
        if (homography := _match_features(reference, photo, max_side)) is not None:
            yield homography


def _match_features(reference: FloatArray, photo: FloatArray, max_side: float) -> FloatArray | None:
    """Fit a similarity to SIFT matches at `max_side` by RANSAC, and return it as a full-size homography, or None."""
    source, target = (
        cv2.equalizeHist(downscale_image(image, max_side).astype(np.uint8)) for image in (reference, photo)
    )
    detector = cv2.SIFT.create(_MAX_FEATURE_COUNT, contrastThreshold=0.02)
    source_keypoints, source_descriptors = detector.detectAndCompute(source, None)
    target_keypoints, target_descriptors = detector.detectAndCompute(target, None)
    if min(len(source_keypoints), len(target_keypoints)) < _MIN_MATCH_COUNT:
        return None
    neighbors = cv2.BFMatcher().knnMatch(source_descriptors, target_descriptors, 2)
    matches = [best for best, second in neighbors if best.distance < _MAX_DISTANCE_RATIO * second.distance]
    if len(matches) < _MIN_MATCH_COUNT:
        return None
    source_points = np.array([source_keypoints[match.queryIdx].pt for match in matches], np.float32)
    target_points = np.array([target_keypoints[match.trainIdx].pt for match in matches], np.float32)
    similarity, inliers = cv2.estimateAffinePartial2D(source_points, target_points, ransacReprojThreshold=4)
    if similarity is None or inliers.sum() < _MIN_INLIER_COUNT:
        return None
    if not _MIN_SCALE < np.hypot(*similarity[0, :2]) < _MAX_SCALE:
        return None
    downscaling = get_scaling_homography(get_shape(reference), get_shape(source))
    upscaling = get_scaling_homography(get_shape(target), get_shape(photo))
    return upscaling @ np.vstack([similarity, [0, 0, 1]]) @ downscaling


def _normalize_contrast(image: FloatArray) -> FloatArray:
    """Band-pass `image` and divide by its local contrast, so that neither exposure nor one bright change dominates."""
    band_pass = cv2.GaussianBlur(image, (0, 0), 1) - cv2.GaussianBlur(image, (0, 0), 5)
    local_power = cv2.GaussianBlur(band_pass**2, (0, 0), 8)
    return band_pass / np.sqrt(local_power + 0.3 * local_power.mean() + 1e-3)


def _score_alignment(reference: FloatArray, photo: FloatArray, homography: FloatArray) -> float:
    """Return the normalized cross-correlation on the overlap, reduced for a small one, which can agree by chance."""
    template, warped, overlap_mask = _warp_at_low_resolution(reference, photo, homography, _SCORING_SIDE)
    overlap_fraction = overlap_mask.mean()
    if overlap_fraction < MIN_OVERLAP_FRACTION:
        return 0.0
    first, second = _normalize_contrast(template)[overlap_mask], _normalize_contrast(warped)[overlap_mask]
    correlation = first @ second / (np.linalg.norm(first) * np.linalg.norm(second) + 1e-6)
    return float(correlation - _SMALL_OVERLAP_PENALTY * (1 / np.sqrt(overlap_fraction) - 1))
