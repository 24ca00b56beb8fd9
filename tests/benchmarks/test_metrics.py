import numpy as np
import pytest

from blurseg import MovingObject, Streak
from blurseg.benchmarks import metrics
from blurseg.benchmarks.schema import METRIC_NAMES, Metrics, create_row
from blurseg.benchmarks.summary import estimate_metric


def test_metric_names_match_the_stored_keys():
    assert tuple(Metrics.__annotations__) == METRIC_NAMES


def test_change_metrics_match_their_definitions():
    predicted_mask, true_mask = np.array([[1, 1, 1, 0, 0, 0, 0, 0], [1, 1, 0, 1, 0, 0, 0, 0]], bool)
    expected = {"pcc": 75, "jc": 0.5, "yc": 2 / 3 + 4 / 5 - 1}
    assert metrics.score_changes(predicted_mask, true_mask) == pytest.approx(expected)


def test_own_motion_is_scored_on_the_object_that_covers_the_true_mask():
    mask, true_mask = np.zeros((2, 20, 60), bool)
    mask[:, :20] = mask[5:15, 28:42] = true_mask[5:15, 30:40] = True
    decoy = MovingObject((0, 0, 20, 20), 400, 90, 50)
    match = MovingObject((28, 5, 42, 15), 140, 175, 12, observed=Streak(0, 8))
    expected = {"mid_precision": 0.2, "mid_recall": 1, "object_found": 1, "length_error": 0.2, "angle_error": 5}
    assert metrics.score_objects(mask, [decoy, match], true_mask, -10 + 0j) == pytest.approx(expected)
    missed = metrics.score_objects(mask, [decoy], true_mask, -10 + 0j)
    assert missed == {"mid_precision": 0, "mid_recall": 0, "object_found": 0}


@pytest.mark.parametrize("metric", ["length_error", "angle_error"])
def test_own_motion_errors_are_summarized_by_their_median(metric):
    assert estimate_metric([{metric: error} for error in (1, 2, 90, None)], metric)["value"] == 2


def test_psnr_is_invariant_to_shift_and_gain(sharp):
    shifted = (np.roll(sharp, (5, -3), (0, 1)) * 0.9).round().astype(np.uint8)
    assert metrics.score_image(shifted, sharp, border=20)["psnr"] > 50


@pytest.mark.parametrize(
    ("scene", "expected"),
    [("moving_object", 1), ("pan", 1), ("shake", 0), ("sharp", 0), ("shallow_focus", 0), ("out_of_focus", 0)],
)
def test_only_moving_object_and_pan_count_as_moving(scene, expected):
    assert metrics.score_verdict(scene, has_motion=False) == {"called_moving": expected}
    assert metrics.score_verdict(scene, has_motion=True) == {"mover_found": expected}


def test_interval_contains_the_estimate_and_narrows_with_more_photos():
    wide, narrow = (estimate_metric([{"iou": iou} for iou in np.linspace(0, 1, count)], "iou") for count in (10, 200))
    assert wide["low"] < narrow["low"] < narrow["value"] < narrow["high"] < wide["high"]


@pytest.mark.parametrize("row_count", [1, 3])
def test_interval_of_constant_scores_has_zero_width(row_count):
    assert estimate_metric([{"iou": 0.5}] * row_count, "iou") == {"value": 0.5, "low": 0.5, "high": 0.5}


def test_blur_f_is_computed_from_mean_precision_and_recall_within_each_blur_type():
    full, quarter = np.ones(4, bool), np.arange(4) < 1
    inputs = [(full, quarter, True), (quarter, full, True), (full, full, False)]
    rows = [create_row("stub") | metrics.score_blur_mask(*arguments) for arguments in inputs]
    assert estimate_metric(rows, "blur_f_motion")["value"] == pytest.approx(0.625)  # the mean of per-photo F is 0.4
    assert estimate_metric(rows, "blur_f_defocus")["value"] == 1
    assert estimate_metric(rows, "psnr") is None
