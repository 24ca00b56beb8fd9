import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from blurseg.blur.kernels import make_blur_vector
from blurseg.segmentation.compatibility import KernelSupports


@given(st.floats(0, 180))
def test_kernels_are_compatible_if_one_motion_produces_both(angle):
    vector = complex(make_blur_vector(12, angle))
    position = 400 * vector / abs(vector)  # here a rotation adds blur perpendicular to `vector`
    rotated = vector + 0.015j * position
    supports = KernelSupports.from_blur_vectors(
        np.array([vector, rotated, rotated, vector * 1j, 0]), np.array([0, position, 0, position, position])
    )
    is_compatible = supports.find_compatible(0, max_rotation=0.5, tolerance=1, relative_tolerance=0)
    assert is_compatible.tolist() == [True, True, False, False, False]
