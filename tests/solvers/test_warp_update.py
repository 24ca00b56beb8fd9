import numpy as np
import pytest
from scipy import fft

from blurseg.blur.warped_kernel import COEFFICIENT_COUNT, PERSPECTIVE, WarpedKernel
from blurseg.solvers import warped_kernel as solver


def test_update_recovers_roll_and_perspective_from_exact_edges(hook, monkeypatch):
    monkeypatch.setattr(solver, "WARP_STEP_FACTOR", 1)  # exact edges are not biased towards the previous warp
    coefficients, shape = np.zeros(COEFFICIENT_COUNT), (64, 64)
    coefficients[[0, PERSPECTIVE]] = 0.3, 0.4
    centers = np.add.outer([-150, 0, 150], [-120j, 0, 120j]).ravel()
    true_otfs = solver.render_otfs(WarpedKernel(hook.kernel, coefficients, hook.shape), centers, shape)
    power = np.square(abs(fft.rfft2(np.random.default_rng(0).normal(size=(9, *shape))))).astype(np.float32)
    blur = WarpedKernel(hook.kernel, 0 * coefficients, hook.shape)
    prior = solver.WarpPrior(0 * coefficients, np.ones(COEFFICIENT_COUNT))
    for _ in range(12):
        spectra = solver.PatchSpectra(
            power, power * (true_otfs - solver.render_otfs(blur, centers, shape)), shape, centers
        )
        blur = solver.update_warped_kernel(blur, spectra, hook.kernel > 0, prior, 0, on_simplex=True)
    assert blur.coefficients[PERSPECTIVE] == pytest.approx(0.4, abs=0.08)
    assert abs(solver.render_otfs(blur, centers, shape) - true_otfs).mean() < 0.03
