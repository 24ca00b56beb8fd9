import numpy as np
import pytest

from blurseg.solvers.matting import build_trimap, estimate_alpha


def test_estimate_alpha_recovers_linear_ramp():
    expected = np.clip((np.arange(240) - 114) / 12, 0, 1) * np.ones((200, 1))
    image = (expected[..., None] * (230, 60, 20) + (1 - expected[..., None]) * (20, 90, 200)).astype(np.uint8)
    assert np.abs(estimate_alpha(image, expected > 0.5, 14) - expected).max() < 0.1


@pytest.mark.parametrize("value", [False, True])
def test_estimate_alpha_returns_constant_mask_unchanged(value):
    assert (estimate_alpha(np.zeros((20, 20, 3), np.uint8), np.full((20, 20), value)) == value).all()


def test_estimate_alpha_returns_mask_if_solver_does_not_converge(monkeypatch, caplog):
    def raise_convergence_error(*arguments, **options):
        raise ValueError("did not converge")

    monkeypatch.setattr("pymatting.estimate_alpha_cf", raise_convergence_error)
    mask = np.indices((40, 40))[1] > 20
    np.testing.assert_array_equal(estimate_alpha(np.zeros((40, 40, 3), np.uint8), mask), mask)
    assert "converge" in caplog.text


def test_build_trimap_preserves_thin_structures():
    mask = np.zeros((40, 40), bool)
    mask[5:35, 19:22] = True
    assert (build_trimap(mask, 6)[10:30, 20] == 1).all()
