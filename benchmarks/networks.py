"""Measures the model card's figures: python -m blurseg.benchmarks.networks DIRECTORY... [--cuhk DIRECTORY]

The directories hold photos that no network was trained on, in the layout that `blurseg train` reads.
"""

from collections import Counter
from pathlib import Path
from typing import Annotated

import numpy as np
import rich
import typer
from rich.table import Table

from blurseg.backends.runtimes.loader import load_network
from blurseg.backends.specs.patch import CLASSES, count_class_steps
from blurseg.benchmarks.datasets.cases import LabeledSample
from blurseg.benchmarks.datasets.segmentation import index_cuhk
from blurseg.benchmarks.metrics import score_blur_mask
from blurseg.benchmarks.summary import estimate_metric
from blurseg.benchmarks.worker import BLURRED_PROBABILITY_THRESHOLD
from blurseg.segmentation.scene import Scene
from blurseg.segmentation.segmenter import Segmenter
from blurseg.training.synthesis import SourceCatalog, Synthesizer, scan_sources
from blurseg.training.synthesis.patches import sample_blurred_patches
from blurseg.training.synthesis.sampler import RandomSampler

SEED = 2016
SCENE_SHAPE = (288, 384)
PATCHES_PER_SOURCE = 64
ANGLE_STEP_DEGREES = 30


def compute_confusion_matrix(
    catalog: SourceCatalog, segmenter: Segmenter, scene_count: int
) -> Counter[tuple[Scene, Scene]]:
    """The count of each (true verdict, predicted verdict), over scenes sampled from the training distribution."""
    synthesizer = Synthesizer(catalog, SCENE_SHAPE, seed=SEED)
    confusion = Counter[tuple[Scene, Scene]]()
    for index in range(scene_count):
        sample = synthesizer.sample(index)
        if sample.scene:
            confusion[sample.scene, segmenter.segment(sample.image).scene] += 1
    return confusion


def measure_patch_accuracy(catalog: SourceCatalog, model: Path | None = None) -> tuple[int, float, float]:
    """Classify textured patches blurred by the 407 kernels.

    Returns:
        The patch count, the fraction classified exactly, and the fraction within one step of length, angle and sigma.
    """
    forward, sampler, step_errors = load_network("patch", model=model), RandomSampler(SEED), []
    for source in catalog.all:
        true_classes = sampler.permutation(CLASSES)[:PATCHES_PER_SOURCE]
        patches, is_textured = sample_blurred_patches(sampler, source, true_classes)
        inputs = np.rint(patches[is_textured]).astype(np.float32)
        for patch, true_class in zip(inputs, true_classes[is_textured], strict=True):
            predicted_class = CLASSES[forward(patch[None, ..., None])["classes"].argmax()]
            step_errors.append(count_class_steps(true_class, predicted_class, ANGLE_STEP_DEGREES).max())
    return len(step_errors), float(np.mean(np.equal(step_errors, 0))), float(np.mean(np.less_equal(step_errors, 1)))


def measure_blur_map_f(cuhk_directory: Path, segmenter: Segmenter) -> dict[str, float]:
    """F of the blur map against CUHK's masks of blurred pixels, for its "motion" and its "defocus" photos."""
    rows = []
    for load_sample in index_cuhk(cuhk_directory).values():
        sample = load_sample()
        if isinstance(sample, LabeledSample) and sample.blur_mask is not None:
            predicted_mask = segmenter.segment(sample.image).blur > BLURRED_PROBABILITY_THRESHOLD
            rows.append(score_blur_mask(predicted_mask, sample.blur_mask, has_motion=sample.mask is not None))
    intervals = {"motion": estimate_metric(rows, "blur_f_motion"), "defocus": estimate_metric(rows, "blur_f_defocus")}
    return {name: round(interval["value"], 3) for name, interval in intervals.items() if interval}


def main(
    directories: list[Path],
    scene_count: Annotated[int, typer.Option("--scenes", min=1)] = 600,
    cuhk_directory: Annotated[Path | None, typer.Option("--cuhk")] = None,
) -> None:
    segmenter = Segmenter()
    if cuhk_directory:
        rich.print("blur map, F:", measure_blur_map_f(cuhk_directory, segmenter))
    catalog = SourceCatalog(scan_sources(directories))
    patch_count, exact_fraction, near_fraction = measure_patch_accuracy(catalog)
    rich.print(f"patch network: {patch_count} patches, {exact_fraction:.1%} exact, {near_fraction:.1%} within one step")
    confusion = compute_confusion_matrix(catalog, segmenter, scene_count)
    accuracy = sum(confusion[scene, scene] for scene in Scene) / confusion.total()
    table = Table("true \\ predicted", *Scene, title=f"verdicts: {accuracy:.1%} of {confusion.total()} correct")
    for true_scene in Scene:
        table.add_row(true_scene, *(str(confusion[true_scene, predicted_scene]) for predicted_scene in Scene))
    rich.print(table)


if __name__ == "__main__":
    typer.run(main)
