import numpy as np

from blurseg.solvers.graph_cut import solve_binary_cut, solve_multilabel_cut


def test_binary_cut_aligns_boundary_with_image_edge():
    image, log_odds = np.zeros((40, 60, 3), np.uint8), np.full((40, 60), -2.0)
    image[10:30, 20:40] = 200
    log_odds[7:33, 17:43], log_odds[13:27, 23:37], log_odds[2, 2] = 0.05, 2, 1
    np.testing.assert_array_equal(solve_binary_cut(log_odds, image, smoothness=4), image[..., 0] > 0)
    np.testing.assert_array_equal(solve_binary_cut(log_odds, image, smoothness=0), log_odds > 0)


def test_multilabel_cut_removes_noise_and_preserves_regions():
    expected = np.repeat([0, 2, 1], 10) * np.ones((20, 1), int)
    costs = 1 - np.eye(3)[expected] + np.random.default_rng(0).normal(0, 0.5, (20, 30, 3))
    labels = solve_multilabel_cut(costs, 1 - np.eye(3))
    assert (labels == expected).mean() > 0.97 > (costs.argmin(-1) == expected).mean()
