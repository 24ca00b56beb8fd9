"""The records of `results.json`. Their keys are a stored format."""

from typing import Literal, TypedDict, get_args

# fmt: off
type MetricName = Literal[
    "precision", "recall", "f", "iou", "specificity", "false_alarm", "called_moving", "mover_found",
    "mid_precision", "mid_recall", "object_found", "length_error", "angle_error",
    "blur_precision", "blur_recall", "blur_f_motion", "blur_f_defocus", "mirror_changed", "jpeg_changed",
    "kernel_ncc", "pose_ncc", "psnr", "ssim", "pcc", "jc", "yc", "flagged", "seconds", "memory_mb",
]
# fmt: on
METRIC_NAMES: tuple[MetricName, ...] = get_args(MetricName.__value__)

type Curve = list[list[float]]
"""[precision, recall] at each of `metrics.CURVE_THRESHOLDS`."""


class Metrics[T](TypedDict, total=False):
    """A value for each `MetricName`. In `results.json` every key is present, and null where it does not apply."""

    precision: T
    recall: T
    f: T
    iou: T
    specificity: T
    false_alarm: T
    called_moving: T
    mover_found: T
    mid_precision: T
    mid_recall: T
    object_found: T
    length_error: T
    angle_error: T
    blur_precision: T
    blur_recall: T
    blur_f_motion: T
    blur_f_defocus: T
    mirror_changed: T
    jpeg_changed: T
    kernel_ncc: T
    pose_ncc: T
    psnr: T
    ssim: T
    pcc: T
    jc: T
    yc: T
    flagged: T
    seconds: T
    memory_mb: T


class Row(Metrics[float | None], total=False):
    """The result of one method on one photo.

    `curve`, `thumbnail` (the predicted mask) and `picture` (any other output) are cached for the report and omitted
    from `results.json`. The last two are data URIs.
    """

    method: str
    task: str
    dataset: str
    image: str
    scene: str | None
    error: str | None
    curve: Curve
    thumbnail: str
    picture: str


class Interval(TypedDict):
    """A point estimate and the bounds of its 95% bootstrap confidence interval."""

    value: float
    low: float
    high: float


class Summary(Metrics[Interval | None]):
    """The result of one method on one data set. `verdicts` counts the photos of each `Scene`."""

    task: str
    dataset: str
    method: str
    photos: int
    failures: int
    verdicts: dict[str, int]
    curve: Curve | None


class TradeoffPoint(TypedDict):
    """F on `cuhk` and the false-alarm rate on `everyday`, at one whole-photo threshold."""

    threshold: float
    default: bool
    f: Interval
    called_moving: Interval


class Results(TypedDict):
    format: str
    version: int
    versions: dict[str, str]
    machine: dict[str, str | int]
    seeds: dict[str, int]
    summary: list[Summary]
    tradeoff: list[TradeoffPoint]
    rows: list[Row]


def create_row(method: str) -> Row:
    """A row for `method` with every metric, `scene` and `error` set to None."""
    row: Row = {"method": method, "scene": None, "error": None}
    for metric in METRIC_NAMES:
        row[metric] = None
    return row


def format_exception(error: Exception) -> str:
    """The value of a row's `error`."""
    return f"{type(error).__name__}: {error}"
