"""The summaries as tables of text, for both the terminal and the HTML report."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from blurseg.benchmarks.datasets.catalog import get_dataset_title
from blurseg.benchmarks.schema import Interval, MetricName, Results, Summary, TradeoffPoint
from blurseg.segmentation.scene import Scene


class Column(NamedTuple):
    heading: str
    format_spec: str


class Cell(NamedTuple):
    text: str
    interval: str = ""


class Table(NamedTuple):
    title: str
    headings: list[str]
    rows: list[list[Cell]]


COLUMNS: dict[MetricName, Column] = {
    "precision": Column("precision", ".3f"),
    "recall": Column("recall", ".3f"),
    "f": Column("F", ".3f"),
    "iou": Column("IoU", ".3f"),
    "specificity": Column("specificity", ".3f"),
    "false_alarm": Column("false alarms", ".1%"),
    "called_moving": Column("called moving", ".1%"),
    "mover_found": Column("mover found", ".1%"),
    "mid_precision": Column("mid-exposure precision", ".3f"),
    "mid_recall": Column("mid-exposure recall", ".3f"),
    "object_found": Column("object found", ".1%"),
    "length_error": Column("own motion: length error", ".1%"),
    "angle_error": Column("own motion: degrees off", ".1f"),
    "blur_f_motion": Column("motion blur F", ".3f"),
    "blur_f_defocus": Column("defocus blur F", ".3f"),
    "mirror_changed": Column("changed by mirror", ".1%"),
    "jpeg_changed": Column("changed by JPEG", ".1%"),
    "kernel_ncc": Column("kernel NCC", ".3f"),
    "pose_ncc": Column("pose NCC", ".3f"),
    "psnr": Column("PSNR", ".2f"),
    "ssim": Column("SSIM", ".3f"),
    "pcc": Column("PCC", ".2f"),
    "jc": Column("JC", ".3f"),
    "yc": Column("YC", ".3f"),
    "flagged": Column("flagged if unchanged", ".2%"),
    "seconds": Column("seconds", ".3f"),
    "memory_mb": Column("peak MB", ".0f"),
}
PUBLISHED_RESULTS = {  # D3M's tables 1 and S2 and section 2.1, on the whole of each data set
    ("cuhk", "d3m"): "P 0.778, R 0.701, F 0.738, spec. 0.964",
    ("cuhk", "chakrabarti"): "P 0.367, R 0.291, F 0.325, spec. 0.741",
    ("cuhk", "paramanand"): "P 0.486, R 0.419, F 0.450, spec. 0.675",
    ("kohler", "d3m"): "spec. 0.939, NCC 0.636",
    ("lfsd", "d3m"): "P 0.856, R 0.782",
    ("lfsd", "chakrabarti"): "P 0.453, R 0.335",
    ("lfsd", "paramanand"): "P 0.554, R 0.493",
}


def build_tables(results: Results) -> list[Table]:
    """A table for each task and data set, then the trade-off table if it has any points."""
    tables = [build_summary_table(summaries) for summaries in group_summaries(results["summary"]).values()]
    if results["tradeoff"]:
        tables.append(build_tradeoff_table(results["tradeoff"]))
    return tables


def group_summaries(summaries: Sequence[Summary]) -> dict[tuple[str, str], list[Summary]]:
    """The summaries of each (task, data set)."""
    groups = defaultdict[tuple[str, str], list[Summary]](list)
    for summary in summaries:
        groups[summary["task"], summary["dataset"]].append(summary)
    return groups


def build_summary_table(summaries: Sequence[Summary]) -> Table:
    """A row for each method on one task and data set. Columns without any value are omitted."""
    first = summaries[0]
    columns = {"method": [Cell(summary["method"]) for summary in summaries]}
    for metric, column in COLUMNS.items():
        columns[column.heading] = [_format_metric(summary[metric], metric) for summary in summaries]
    if first["called_moving"] or first["mover_found"]:
        for scene in Scene:
            columns[scene.value] = [Cell(str(summary["verdicts"].get(scene, 0))) for summary in summaries]
    columns["failed"] = [Cell(str(summary["failures"] or "")) for summary in summaries]
    columns["quoted from the D3M paper"] = [
        Cell(PUBLISHED_RESULTS.get((summary["dataset"], summary["method"]), "")) for summary in summaries
    ]
    columns = {heading: cells for heading, cells in columns.items() if any(cell.text for cell in cells)}
    title = f"{get_dataset_title(first['dataset'])}: {first['photos']} photos"
    if first["task"] != "segment":
        title = f"{first['task']} on {title}"
    return Table(title, list(columns), [list(row) for row in zip(*columns.values(), strict=True)])


def build_tradeoff_table(points: Sequence[TradeoffPoint]) -> Table:
    rows = [
        [
            Cell(f"{point['threshold']:g}{' (default)' if point['default'] else ''}"),
            _format_metric(point["f"], "f"),
            _format_metric(point["called_moving"], "called_moving"),
        ]
        for point in points
    ]
    return Table("F against false alarms", ["whole-photo threshold", "F on CUHK", "everyday called moving"], rows)


def _format_metric(interval: Interval | None, metric: MetricName) -> Cell:
    if interval is None:
        return Cell("")
    spec = COLUMNS[metric].format_spec
    return Cell(f"{interval['value']:{spec}}", f"{interval['low']:{spec}} to {interval['high']:{spec}}")
