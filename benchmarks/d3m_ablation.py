"""Separates D3M's errors from its estimator's: python -m blurseg.benchmarks.d3m_ablation DIRECTORY [--limit N]

The directory holds the stand-in's photos and masks. The same algorithm runs on the true kernels and on estimated ones.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import numpy as np
import rich
import typer
from rich.table import Table

from blurseg import plugins
from blurseg.benchmarks.datasets.cases import LabeledSample
from blurseg.benchmarks.datasets.segmentation import index_stand_in
from blurseg.benchmarks.metrics import compute_f_measure, compute_precision_recall
from blurseg.blur.kernel_field import KernelField
from blurseg.blur.kernels import get_blur_angle
from blurseg.imaging.arrays import get_shape
from blurseg.imaging.masks import upsample_mask
from blurseg.segmentation.d3m.method import D3M

ESTIMATOR_NAMES = ("dense", "patch")


def score_kernel_sources(samples: Iterable[LabeledSample]) -> dict[str, tuple[float, float]]:
    """D3M's mean precision and recall on quasi-real `samples`, for "true" kernels and for each estimator's."""
    estimators = {name: plugins.create_plugin(plugins.KERNEL_ESTIMATORS, name) for name in ESTIMATOR_NAMES}
    scores: dict[str, list[tuple[float, float]]] = {name: [] for name in ("true", *estimators)}
    for sample in samples:
        assert sample.mask is not None and sample.blur_vector is not None and sample.sigma is not None
        fields = {"true": KernelField(np.abs(sample.blur_vector), get_blur_angle(sample.blur_vector), sample.sigma)}
        fields |= {name: estimator.estimate(sample.image) for name, estimator in estimators.items()}
        for name, field in fields.items():
            mask = upsample_mask(D3M().find(sample.image, field).mask, get_shape(sample.image))
            scores[name].append(compute_precision_recall(mask, sample.mask))
    return {name: tuple(np.mean(rows, axis=0).tolist()) for name, rows in scores.items()}


def main(
    directory: Annotated[Path, typer.Argument(exists=True, file_okay=False)],
    limit: Annotated[int | None, typer.Option(min=1, help="Use only the first N scenes.")] = None,
) -> None:
    loaders = list(index_stand_in(directory).values())[:limit]
    if not loaders:
        raise typer.BadParameter(f"no photos in {directory}")
    samples = (sample for load in loaders if isinstance(sample := load(), LabeledSample))
    table = Table("kernels", "precision", "recall", "F", title=f"d3m on {len(loaders)} scenes")
    for name, (precision, recall) in score_kernel_sources(samples).items():
        table.add_row(name, *(f"{value:.3f}" for value in (precision, recall, compute_f_measure(precision, recall))))
    rich.print(table)


if __name__ == "__main__":
    typer.run(main)
