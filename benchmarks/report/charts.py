"""The report's charts, as PNG data URIs."""

import base64
import io
from collections import defaultdict
from collections.abc import Sequence
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from blurseg.benchmarks.schema import MetricName, Summary, TradeoffPoint

_MARKERS = "osD^vP"


def draw_segmentation_charts(summaries: Sequence[Summary]) -> str | None:
    """For the methods of one data set: accuracy against time and, if it has motion masks, precision against recall.

    Returns None for a data set without pixel-level metrics.
    """
    if summaries[0]["f"]:
        figure = Figure(figsize=(11, 3.8), layout="constrained")
        curve_axes, speed_axes = figure.subplots(1, 2)
        _plot_precision_recall(curve_axes, summaries)
        _plot_speed(speed_axes, summaries, "f", "F")
    elif summaries[0]["specificity"]:
        figure = Figure(figsize=(7, 3.8), layout="constrained")
        speed_axes = figure.subplots()
        _plot_speed(speed_axes, summaries, "specificity", "specificity")
    else:
        return None
    if speed_axes.lines:
        speed_axes.set_xscale("log")
        figure.legend(loc="outside right center", frameon=False)
    return _encode_figure(figure)


def draw_tradeoff_chart(points: Sequence[TradeoffPoint]) -> str:
    """F against the false-alarm rate, with each threshold labeled and the default marked with its 95% intervals."""
    figure = Figure(figsize=(7, 4.2), layout="constrained")
    axes = figure.subplots()
    rates, f_values = [point["called_moving"]["value"] for point in points], [point["f"]["value"] for point in points]
    axes.plot(rates, f_values, "o-", label="whole-photo threshold", clip_on=False)
    labels = defaultdict[tuple[float, float], list[str]](list)  # coincident points share one annotation
    for point, rate, f_value in zip(points, rates, f_values, strict=True):
        labels[rate, f_value].append(f"{point['threshold']:g}")
        if point["default"]:
            axes.hlines(f_value, point["called_moving"]["low"], point["called_moving"]["high"], "C3", linewidth=0.8)
            axes.vlines(rate, point["f"]["low"], point["f"]["high"], "C3", linewidth=0.8)
            axes.plot(rate, f_value, "C3*", markersize=15, label="default, with 95% intervals", clip_on=False)
    for position, thresholds in labels.items():
        axes.annotate(", ".join(thresholds), position, xytext=(7, -13), textcoords="offset points")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.set(xlabel="everyday photos called moving_object or pan", ylabel="F on CUHK")
    axes.set_xlim(left=0)
    axes.legend(loc="lower right", frameon=False)
    return _encode_figure(figure)


def _plot_precision_recall(axes: Axes, summaries: Sequence[Summary]) -> None:
    for index, (summary, marker) in enumerate(zip(summaries, cycle(_MARKERS))):
        if summary["curve"] and summary["precision"] and summary["recall"]:
            precision, recall = np.transpose(summary["curve"])
            axes.plot(recall, precision, color=f"C{index}", linewidth=1.2)
            axes.plot(summary["recall"]["value"], summary["precision"]["value"], marker, color=f"C{index}")
    axes.set(xlabel="recall", ylabel="precision", xlim=(0, 1.02), ylim=(0, 1.02))
    axes.set_title("Probability (line) and final mask (marker)")


def _plot_speed(axes: Axes, summaries: Sequence[Summary], metric: MetricName, metric_label: str) -> None:
    for index, (summary, marker) in enumerate(zip(summaries, cycle(_MARKERS))):
        seconds, accuracy = summary["seconds"], summary[metric]
        if seconds and accuracy:
            label = summary["method"].replace("$", r"\$")  # Matplotlib reads $...$ as mathtext
            axes.plot(seconds["value"], accuracy["value"], marker, color=f"C{index}", label=label)
    axes.set(xlabel="seconds per photo", ylabel=metric_label, ylim=(0, 1.04), title="Accuracy against time")


def _encode_figure(figure: Figure) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=110)
    return f"data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}"
