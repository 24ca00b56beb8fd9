"""F on CUHK against the false-alarm rate on everyday photos, as a function of the whole-photo threshold."""

import inspect
from collections.abc import Collection, Sequence
from dataclasses import replace

from blurseg.backends.dense import DenseEstimator
from blurseg.benchmarks.contenders import Contender, named
from blurseg.benchmarks.schema import Summary, TradeoffPoint
from blurseg.errors import InputError

MOVING_DATASET, STATIC_DATASET = "cuhk", "everyday"
THRESHOLDS = (0.1, 0.2, 0.3, 0.6, 0.8)
"""Values of `DenseEstimator`'s `certainty` that are evaluated besides the default."""
DEFAULT_THRESHOLD: float = inspect.signature(DenseEstimator).parameters["certainty"].default


def add_threshold_contenders(
    contenders: Sequence[Contender], dataset_names: Collection[str], backend: str | None = None
) -> list[Contender]:
    """`contenders`, followed by `hybrid` at the default threshold (unless present) and at each of `THRESHOLDS`."""
    datasets = (MOVING_DATASET, STATIC_DATASET)
    if missing_names := [name for name in datasets if name not in dataset_names]:
        raise InputError(
            f"--tradeoff requires --task segment on the data sets {' and '.join(datasets)}; "
            f"missing: {', '.join(missing_names)}"
        )
    default = replace(named("hybrid", backend), datasets=datasets)
    extended = list(contenders)
    if DEFAULT_THRESHOLD not in map(_get_threshold, contenders):
        extended.append(default)
    for threshold in THRESHOLDS:
        if threshold != DEFAULT_THRESHOLD:
            extended.append(replace(default, name=f"hybrid at {threshold}", estimator_options={"certainty": threshold}))
    return extended


def collect_tradeoff_points(contenders: Sequence[Contender], summaries: Sequence[Summary]) -> list[TradeoffPoint]:
    """A point for each threshold at which the default method ran on both data sets, by increasing threshold."""
    summary_index = {(summary["method"], summary["dataset"]): summary for summary in summaries}
    points: dict[float, TradeoffPoint] = {}
    for contender in contenders:
        threshold = _get_threshold(contender)
        moving = summary_index.get((contender.name, MOVING_DATASET))
        static = summary_index.get((contender.name, STATIC_DATASET))
        if threshold is not None and moving and static and moving["f"] and static["called_moving"]:
            points[threshold] = {
                "threshold": threshold,
                "default": threshold == DEFAULT_THRESHOLD,
                "f": moving["f"],
                "called_moving": static["called_moving"],
            }
    return [points[threshold] for threshold in sorted(points)]


def _get_threshold(contender: Contender) -> float | None:
    """The whole-photo threshold; None unless `contender` is the default method with the shipped dense weights."""
    if contender.method != "hybrid" or contender.estimator not in ("dense", None) or contender.model:
        return None
    return contender.estimator_options.get("certainty", DEFAULT_THRESHOLD)
