"""The benchmark report, as one self-contained HTML file."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from blurseg.benchmarks.datasets.cases import Case, LabeledSample
from blurseg.benchmarks.report.charts import draw_segmentation_charts, draw_tradeoff_chart
from blurseg.benchmarks.report.tables import COLUMNS, build_summary_table, build_tradeoff_table, group_summaries
from blurseg.benchmarks.report.thumbnails import THUMBNAIL_SIDE, decode_mask_thumbnail
from blurseg.benchmarks.schema import MetricName, Results, Row
from blurseg.imaging.arrays import RGBImage, downscale_image
from blurseg.io.html import encode_data_uri, write_html
from blurseg.render import segmentation as render
from blurseg.render.canvas import OBJECT_COLORS

MAX_GALLERY_PHOTOS = 10
_GROUND_TRUTH_COLOR = OBJECT_COLORS[3]
_RANKING_METRICS: tuple[MetricName, ...] = ("f", "specificity", "jc", "psnr", "kernel_ncc")


class _Panel(NamedTuple):
    label: str
    image_uri: str | None
    caption: str = ""
    error: str | None = None


def write_report(path: Path, results: Results, rows: Sequence[Row], cases: Sequence[Case]) -> None:
    """Unlike those in `results`, `rows` include the thumbnails."""
    sections = []
    for (task, dataset), summaries in group_summaries(results["summary"]).items():
        dataset_rows = [row for row in rows if (row["task"], row["dataset"]) == (task, dataset)]
        dataset_cases = {case.name: case for case in cases if (case.task, case.dataset) == (task, dataset)}
        sections.append(
            {
                "name": f"{task}: {dataset}",
                "table": build_summary_table(summaries),
                "chart": draw_segmentation_charts(summaries) if task == "segment" else None,
                "gallery": _build_gallery(dataset_rows, dataset_cases),
            }
        )
    tradeoff = None
    if points := results["tradeoff"]:
        tradeoff = {"table": build_tradeoff_table(points), "chart": draw_tradeoff_chart(points)}
    failures = [row for row in rows if row["error"]]
    template = Path(__file__).with_name("report.html.jinja")
    write_html(path, template, results=results, tradeoff=tradeoff, sections=sections, failures=failures)


def _build_gallery(rows: Sequence[Row], cases: dict[str, Case]) -> dict[str, list[_Panel]]:
    """For the photos on which the first method scores lowest: the input, then every method's output."""
    first_method_rows = [row for row in rows if row["method"] == rows[0]["method"]]
    gallery = {}
    for worst_row in sorted(first_method_rows, key=lambda row: _get_ranking_score(row)[0])[:MAX_GALLERY_PHOTOS]:
        name = worst_row["image"]
        sample = cases[name].load()
        thumbnail = downscale_image(sample.image, THUMBNAIL_SIDE)
        if isinstance(sample, LabeledSample) and sample.mask is not None:
            overlay = render.draw_mask(thumbnail, sample.mask, _GROUND_TRUTH_COLOR)
            input_panel = _Panel("ground truth", encode_data_uri(overlay, "jpeg"))
        else:
            input_panel = _Panel("photo", encode_data_uri(thumbnail, "jpeg"))
        gallery[name] = [input_panel, *(_build_output_panel(row, thumbnail) for row in rows if row["image"] == name)]
    return gallery


def _build_output_panel(row: Row, thumbnail: RGBImage) -> _Panel:
    image_uri = row.get("picture")
    if "thumbnail" in row:
        image_uri = encode_data_uri(render.draw_mask(thumbnail, decode_mask_thumbnail(row["thumbnail"])), "jpeg")
    return _Panel(row["method"], image_uri, _get_ranking_score(row)[1], row["error"])


def _get_ranking_score(row: Row) -> tuple[float, str]:
    """The score that orders the gallery (higher is better), and a caption for it."""
    if row["called_moving"] is not None:
        return 1 - row["called_moving"], row["scene"] or "failed"
    if row["mover_found"] is not None:
        return row["mover_found"], row["scene"] or "failed"
    if row["flagged"] is not None:
        return 1 - row["flagged"], f"unflagged {1 - row['flagged']:.2f}"
    for metric in _RANKING_METRICS:
        if (value := row[metric]) is not None:
            return value, f"{COLUMNS[metric].heading} {value:.2f}"
    return 0, "failed"
