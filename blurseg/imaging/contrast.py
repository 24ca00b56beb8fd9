"""Local contrast, and the detection of an image that holds only noise."""

import cv2
import numpy as np

from blurseg.imaging.arrays import FloatArray, resize

_PADDING_CELLS = 3
_FINE_CELL_PIXELS, _COARSE_TO_FINE_RATIO = 4, 4
_MIN_COARSE_SIDE_CELLS = 10
_MAX_NOISE_CONTRAST_RATIO = 0.4
"""The contrast of coarse cells divided by that of fine cells: 1/4 for white noise, and about 1 for a scene."""
_MAX_NOISE_PEAK_RATIO = 6
"""The peak contrast divided by its root mean square. A higher peak is an object, such as a star."""


def measure_contrast(cell_means: FloatArray) -> FloatArray:
    """Return each cell's absolute difference from the mean of its neighborhood."""
    # Odd reflection extrapolates a gradient, which would otherwise produce an edge at the border.
    padded = np.pad(cell_means, _PADDING_CELLS, "reflect", reflect_type="odd")
    interior = slice(_PADDING_CELLS, -_PADDING_CELLS)
    return np.abs(padded - cv2.blur(padded, (5, 5)))[interior, interior]


def is_pure_noise(gray: FloatArray) -> bool:
    """Whether the contrast of `gray` averages out as that of white noise does, and has no outlier."""
    rows, columns = (size // (_FINE_CELL_PIXELS * _COARSE_TO_FINE_RATIO) for size in gray.shape)
    if min(rows, columns) < _MIN_COARSE_SIDE_CELLS:
        return False
    fine_rows, fine_columns = rows * _COARSE_TO_FINE_RATIO, columns * _COARSE_TO_FINE_RATIO
    fine_means = resize(
        gray[: fine_rows * _FINE_CELL_PIXELS, : fine_columns * _FINE_CELL_PIXELS], (fine_rows, fine_columns)
    )
    coarse_means = resize(fine_means, (rows, columns))
    coarse_residuals = (coarse_means - cv2.blur(coarse_means, (5, 5)))[2:-2, 2:-2]
    # Vignetting is about quadratic, which makes the residuals constant away from the border.
    contrasts = measure_contrast(fine_means), np.abs(coarse_residuals - coarse_residuals.mean())
    fine_rms, coarse_rms = (np.sqrt(np.mean(contrast**2)) for contrast in contrasts)
    return bool(
        coarse_rms < _MAX_NOISE_CONTRAST_RATIO * fine_rms
        and contrasts[0].max() < _MAX_NOISE_PEAK_RATIO * fine_rms
        and contrasts[1].max() < _MAX_NOISE_PEAK_RATIO * coarse_rms
    )
