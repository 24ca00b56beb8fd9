"""Binary and multi-label graph cuts on pixel grids."""

import cv2
import maxflow
import numpy as np
from maxflow.fastmin import aexpansion_grid

from blurseg.imaging.arrays import Array, FloatArray, IntArray, Mask, get_shape, resize

_NEIGHBOR_OFFSETS = ((0, 1), (1, 0), (1, 1), (1, -1))
"""(dy, dx) of the 8-neighborhood, each pair once."""
_CUT_WEIGHT_PER_CELL = 2.4
"""The sum of the inverse lengths of the edges that an axis-aligned boundary cuts per cell: about 1 + sqrt(2)."""
_MIN_AFFINITY = 0.15
"""The fraction of the pairwise cost that remains across the strongest image edge."""
_GRAPH_MARGIN_CELLS = 6
_MAX_EXPANSION_CYCLES = 2


def solve_binary_cut(log_odds: FloatArray, image: Array, smoothness: float) -> Mask:
    """Return the (h, w) mask that minimizes a contrast-sensitive Potts energy (Boykov and Jolly, ICCV 2001).

    Args:
        log_odds: (h, w) unary terms, positive for the foreground.
        image: (H, W, 3) on the scale of [0, 255], at any resolution. A boundary costs less where its color changes.
        smoothness: The approximate cost of one cell of boundary in a uniform region, in the units of `log_odds`.
    """
    mask = np.zeros(log_odds.shape, bool)
    is_positive = (log_odds > 0).astype(np.uint8)
    if not is_positive.any():
        return mask
    # Leaving the bounding box of the positive cells never shortens a boundary, so the graph covers only that box.
    dilation_side = 2 * _GRAPH_MARGIN_CELLS + 1
    left, top, width, height = cv2.boundingRect(cv2.dilate(is_positive, np.ones((dilation_side, dilation_side))))
    box = slice(top, top + height), slice(left, left + width)
    colors = resize(image, get_shape(log_odds))[box].astype(np.float32)

    graph = maxflow.GraphFloat(width * height, len(_NEIGHBOR_OFFSETS) * width * height)
    nodes = graph.add_grid_nodes((height, width))
    for dy, dx in _NEIGHBOR_OFFSETS:
        cells = slice(0, height - dy), slice(max(0, -dx), width - max(0, dx))
        neighbors = slice(dy, height), slice(max(0, dx), width - max(0, -dx))
        if not nodes[cells].size:
            continue
        squared_distance = cv2.transform(np.square(colors[cells] - colors[neighbors]), np.ones((1, 3)))
        affinity = _MIN_AFFINITY + (1 - _MIN_AFFINITY) * np.exp(-squared_distance / (squared_distance.mean() + 1))
        capacities = (smoothness / _CUT_WEIGHT_PER_CELL / np.hypot(dy, dx) * affinity).ravel()
        graph.add_edges(nodes[cells].ravel(), nodes[neighbors].ravel(), capacities, capacities)
    graph.add_grid_tedges(nodes, np.maximum(-log_odds[box], 0), np.maximum(log_odds[box], 0))
    graph.maxflow()
    mask[box] = graph.get_grid_segments(nodes)
    return mask


def solve_multilabel_cut(unary_costs: FloatArray, pairwise_costs: Array, max_label_count: int = 32) -> IntArray:
    """Return the (h, w) label indices found by alpha expansion (Boykov, Veksler and Zabih, TPAMI 2001).

    Args:
        unary_costs: (h, w, L).
        pairwise_costs: (L, L): the cost of each pair of labels on 4-neighbors. It must be a metric.
        max_label_count: Each label costs one cut per cycle, so only this many are used, out of those that minimize
            the unary cost of some cell.
    """
    margins = unary_costs.mean(-1) - unary_costs.min(-1) + 1e-6
    label_scores = np.bincount(unary_costs.argmin(-1).ravel(), margins.ravel())
    label_count = min(max_label_count, np.count_nonzero(label_scores))
    active_labels = np.sort(np.argsort(-label_scores, kind="stable")[:label_count])
    active_unary = np.ascontiguousarray(unary_costs[..., active_labels], float)
    active_pairwise = np.ascontiguousarray(pairwise_costs[np.ix_(active_labels, active_labels)], float)
    return active_labels[aexpansion_grid(active_unary, active_pairwise, max_cycles=_MAX_EXPANSION_CYCLES)]
