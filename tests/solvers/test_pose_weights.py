import numpy as np

from blurseg import BlurOperator, CameraMotion
from blurseg.benchmarks.metrics import compute_kernel_ncc
from blurseg.blur.pose_grid import PoseGrid
from blurseg.imaging.arrays import to_grayscale
from blurseg.imaging.fourier import compute_interior_gradients
from blurseg.solvers.pose_weights import PoseSolver


def test_solver_recovers_translation_and_rotation_from_sharp_image(sharp, hook):
    expected = CameraMotion.from_path(hook.shifts, 0.03j * np.linspace(-0.5, 0.5, 60), hook.shape)
    gray = to_grayscale(sharp) / 255
    observed = BlurOperator(expected)(gray)
    weights = np.pad(np.ones((280, 344), np.float32), 20)
    grid = PoseGrid.from_motion(CameraMotion.still(hook.shape)).pad((9, 9), extra_rotations=4)
    for _ in range(8):
        residual = observed - BlurOperator(grid.to_motion())(gray)
        solver = PoseSolver(compute_interior_gradients(gray), compute_interior_gradients(residual) * weights, grid, 4)
        grid, _ = solver.solve(grid)
    for x, y in [(40, 40), (344, 40), (40, 280), (344, 280)]:
        assert compute_kernel_ncc(grid.to_motion().kernel_at(x, y), expected.kernel_at(x, y)) > 0.8
