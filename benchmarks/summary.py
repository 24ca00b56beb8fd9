"""Aggregates per-photo rows into statistics with bootstrap confidence intervals."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

import numpy as np
from scipy.stats import bootstrap

from blurseg.benchmarks.metrics import compute_f_measure
from blurseg.benchmarks.schema import METRIC_NAMES, Interval, MetricName, Row, Summary
from blurseg.imaging.arrays import FloatArray

BOOTSTRAP_SEED = 0
BOOTSTRAP_RESAMPLE_COUNT = 1000

type _Statistic = tuple[Callable[..., FloatArray], tuple[MetricName, ...]]


def _compute_f_of_means(precision: FloatArray, recall: FloatArray, axis: int) -> FloatArray:
    return compute_f_measure(precision.mean(axis), recall.mean(axis))


_STATISTICS: dict[MetricName, _Statistic] = {
    "f": (_compute_f_of_means, ("precision", "recall")),
    "blur_f_motion": (_compute_f_of_means, ("blur_precision", "blur_recall")),
    "blur_f_defocus": (_compute_f_of_means, ("blur_precision", "blur_recall")),
    "length_error": (np.median, ("length_error",)),
    "angle_error": (np.median, ("angle_error",)),
    "seconds": (np.median, ("seconds",)),
    "memory_mb": (np.max, ("memory_mb",)),
}
"""The statistic and its input columns, for each metric that is not summarized by its mean."""


def summarize_rows(rows: Sequence[Row]) -> list[Summary]:
    """One summary for each task, data set and method, in order of first appearance."""
    groups = defaultdict[tuple[str, str, str], list[Row]](list)
    for row in rows:
        groups[row["task"], row["dataset"], row["method"]].append(row)
    return [_summarize_group(group) for group in groups.values()]


def estimate_metric(rows: Sequence[Row], metric: MetricName) -> Interval | None:
    """The statistic of `metric` over the rows that have it, with a 95% percentile interval; None if no row has it."""
    default: _Statistic = (np.mean, (metric,))
    statistic, columns = _STATISTICS.get(metric, default)
    scored_rows = [row for row in rows if row.get(metric) is not None]
    if not scored_rows:
        return None
    samples = [np.array([row[column] for row in scored_rows]) for column in columns]
    low = high = value = statistic(*samples, axis=-1)
    if len(scored_rows) > 1:  # scipy rejects a single observation
        low, high = bootstrap(
            samples,
            statistic,
            n_resamples=BOOTSTRAP_RESAMPLE_COUNT,
            paired=True,
            method="percentile",
            rng=BOOTSTRAP_SEED,
        ).confidence_interval
    return {"value": float(value), "low": float(low), "high": float(high)}


def _summarize_group(rows: Sequence[Row]) -> Summary:
    curves = [row["curve"] for row in rows if "curve" in row]
    summary: Summary = {
        "task": rows[0]["task"],
        "dataset": rows[0]["dataset"],
        "method": rows[0]["method"],
        "photos": len(rows),
        "failures": sum(row["error"] is not None for row in rows),
        "verdicts": dict(Counter(row["scene"] for row in rows if row["scene"])),
        "curve": np.mean(curves, axis=0).round(4).tolist() if curves else None,
    }
    for metric in METRIC_NAMES:
        summary[metric] = estimate_metric(rows, metric)
    return summary
