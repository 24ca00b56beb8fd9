import cv2
import numpy as np
from helpers import compute_iou

from blurseg.segmentation.guided_upsampling import upsample_mask_guided


def test_guided_upsampling_recovers_boundary_finer_than_grid():
    y, x = np.indices((1500, 2000))
    expected = np.hypot(x - 900, y - 700) < 400 + 7 * np.sin(90 * np.arctan2(y - 700, x - 900))
    noise = np.random.default_rng(0).normal(0, 6, (1500, 2000, 3))
    image = (np.where(expected[..., None], (200, 60, 50), (40, 110, 160)) + noise).clip(0, 255).astype(np.uint8)
    coarse_mask = cv2.resize(expected.astype(np.float32), (200, 150), interpolation=cv2.INTER_AREA) > 0.5
    guided = upsample_mask_guided(coarse_mask, cv2.resize(image, (640, 480), interpolation=cv2.INTER_AREA), image)
    bilinear = cv2.resize(coarse_mask.astype(np.float32), (2000, 1500)) > 0.5
    assert 1 - compute_iou(guided, expected) < 0.2 * (1 - compute_iou(bilinear, expected))
    assert cv2.connectedComponents(guided.view(np.uint8))[0] == 2
