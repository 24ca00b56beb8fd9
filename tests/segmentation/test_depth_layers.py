import numpy as np
from helpers import compute_iou

from blurseg.benchmarks.samples import get_true_mask


def test_depth_layers_follow_defocus(sample, segment_with_true_kernels):
    result, subject_mask = segment_with_true_kernels("shallow_focus"), get_true_mask(sample("pan"))
    assert np.unique(result.layers).tolist() == [0, 1]
    assert compute_iou(result.layers == 0, subject_mask) > 0.9
    assert compute_iou(result.blur < 0.5, subject_mask) > 0.9
