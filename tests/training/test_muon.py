import numpy as np
import pytest

from blurseg.training.muon import orthogonalize


@pytest.mark.parametrize("shape", [(20, 70), (70, 20)])
def test_orthogonalize_equalizes_singular_values(shape):
    left, _, right = np.linalg.svd(np.random.default_rng(0).normal(size=shape), full_matrices=False)
    step = np.asarray(orthogonalize((left * np.geomspace(0.02, 1, 20) @ right).astype(np.float32)))
    np.testing.assert_allclose(left.T @ step @ right.T, np.eye(20), atol=0.33)
