"""Measures how well sharpness orders and rates photos: `blurseg bench --task cull`, or run this module on DATA.

Blurred copies get additive noise, which a high-frequency focus measure mistakes for sharpness.
"""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import typer
from skimage.measure import blur_effect
from sklearn.metrics import roc_auc_score

from blurseg.benchmarks.datasets.catalog import DATASET_GROUPS, DATASETS
from blurseg.benchmarks.datasets.degradations import add_defocused_face, generate_ladder, generate_rejects
from blurseg.benchmarks.datasets.discovery import DataDirectories, locate_dataset, resolve_data_directories
from blurseg.benchmarks.datasets.segmentation import read_cuhk_polarity
from blurseg.benchmarks.report.tables import Cell, Table
from blurseg.errors import InputError
from blurseg.imaging.arrays import Array, FloatArray, RGBImage, get_shape, to_grayscale
from blurseg.io.files import FileFormat, write_json
from blurseg.io.images import find_photos, open_image, read_image
from blurseg.segmentation.scene import Scene
from blurseg.segmentation.segmenter import Segmenter
from blurseg.segmentation.subject_blur import place_square
from blurseg.segmentation.verdict import MIN_KEEPER_RATING
from blurseg.training.synthesis.sampler import RandomSampler

FILE_NAME = "culling.json"
FILE_FORMAT = FileFormat("blurseg culling benchmark", 1)
DATASET_NAMES = ("cuhk", "originals", "camera")
METHOD_NAMES = ("blurseg", "blur_effect", "Laplacian variance")
MIN_SCORE_STEPS = (0.02, 0, 0)
"""The decrease by which each method must score a blurrier copy lower. The baselines have no comparable scale."""
BASELINE_CROP_SIDE_PIXELS = 2048
"""The baselines read a central crop of this side at full resolution."""
MIN_TIMED_PIXEL_COUNT = 19_000_000

_LADDER_STEPS = ((0, 1), (1, 2), (0, 3), (3, 4))
"""Index pairs into an original followed by `generate_ladder`'s copies, the sharper one first."""
_HEAVY_COPY_INDICES = [2, 4]


class Measure(NamedTuple):
    """One row of the table. `values` follow `METHOD_NAMES`; the baselines give no stars and no verdicts."""

    name: str
    photo_count: int
    values: tuple[float, ...]
    format_spec: str = ".1%"


class Assessment(NamedTuple):
    """The `scores` of an image follow `METHOD_NAMES`, and are higher if it is sharper."""

    scores: tuple[float, float, float]
    is_accepted: bool
    scene: Scene
    seconds: float


@dataclass(frozen=True)
class CullingBenchmark:
    """Scores `segmenter` on at most `limit` photos of each data set, calling `on_progress` before each photo."""

    segmenter: Segmenter
    limit: int | None = None
    on_progress: Callable[[Path], None] = lambda path: None

    def run(self, data: DataDirectories, names: Sequence[str] = ()) -> list[Measure]:
        """Return the measures on the data sets `names`; by default, on those of `DATASET_NAMES` that are present."""
        if unknown_names := set(names) - set(DATASET_NAMES):
            raise InputError(
                f"--task cull has no data set {min(unknown_names)!r}; choose from {', '.join(DATASET_NAMES)}"
            )
        directories = resolve_data_directories(data)
        evaluators: dict[str, Callable[..., Iterable[Measure]]] = {
            "cuhk": self._measure_cuhk,
            "originals": self._measure_originals,
            "camera": self._measure_triplets,
        }
        measures: list[Measure] = []
        for name in names or DATASET_NAMES:
            roots = [locate_dataset(DATASETS[member], directories) for member in DATASET_GROUPS.get(name, [name])]
            if all(roots):
                measures += evaluators[name](*roots)
            elif names:
                raise InputError(f"{name} not found under --data")
        if not measures:
            raise InputError(f"--task cull needs --data with one of {', '.join(DATASET_NAMES)}")
        return measures

    def _measure_cuhk(self, root: Path) -> Iterator[Measure]:
        """The keepers are the pans and the static photos. Each gives two rejects."""
        blurred_region_moves, paths = read_cuhk_polarity(), find_photos(root / "image")
        rows, is_pan = [], []
        for path in self._select([path for path in paths if not blurred_region_moves.get(path.stem)], root):
            image = read_image(path)
            rows.append([*map(self._assess, (image, *generate_rejects(image, RandomSampler(0, paths.index(path)))))])
            is_pan.append(path.stem in blurred_region_moves)
        scores, is_accepted = _stack_assessments(rows)
        yield Measure("cuhk: AUC, keepers against rejects", len(rows), _compute_auc(scores), ".3f")
        yield _measure_rate("cuhk: keepers with 4 stars or more", is_accepted[:, 0])
        yield _measure_rate("cuhk: rejects with 4 stars or more", is_accepted[:, 1:])
        if any(is_pan):
            yield _measure_rate("cuhk: pans with 4 stars or more", is_accepted[is_pan, 0])

    def _measure_originals(self, root: Path) -> Iterator[Measure]:
        rows, face_is_rejected, timings = [], [], []
        for index, path in enumerate(self._select(find_photos(root), root)):
            image, decoding_seconds = _time_call(read_image, path)
            original = self._assess(image)
            rows.append([original, *map(self._assess, generate_ladder(image, RandomSampler(0, index)))])
            face_is_rejected.append(self.segmenter.segment(add_defocused_face(image)).rating < MIN_KEEPER_RATING)
            if image.shape[0] * image.shape[1] >= MIN_TIMED_PIXEL_COUNT:
                pillow_seconds = _time_call(_decode_with_pillow, path)[1]
                timings.append((decoding_seconds + original.seconds, pillow_seconds, decoding_seconds))
        scores, is_accepted = _stack_assessments(rows)
        steps = [scores[:, sharper] - scores[:, blurrier] > MIN_SCORE_STEPS for sharper, blurrier in _LADDER_STEPS]
        yield Measure("originals: every step of blur scores lower", len(rows), (*np.all(steps, axis=0).mean(0),))
        auc = _compute_auc(scores[:, [0, *_HEAVY_COPY_INDICES]])
        yield Measure("originals: AUC against radius-7 and 15 px copies", len(rows), auc, ".3f")
        yield _measure_rate("originals: 4 stars or more", is_accepted[:, 0])
        yield _measure_rate("radius-7 and 15 px copies: 4 stars or more", is_accepted[:, _HEAVY_COPY_INDICES])
        yield _measure_rate("defocused faces: at most 3 stars", face_is_rejected)
        if timings:
            total, *decoding_totals = np.sum(timings, axis=0)
            for name, seconds in zip(("decoding with Pillow", "decoding alone"), decoding_totals, strict=True):
                yield Measure(f"from 19 megapixels: CPU time over {name}", len(timings), (total / seconds,), ".2f")

    def _measure_triplets(self, *roots: Path) -> Iterator[Measure]:
        """`roots` hold the sharp, the shaken and the defocused photo of each scene, under one stem."""
        paths_by_stem = [{path.stem: path for path in find_photos(root)} for root in roots]
        complete = [path for stem, path in paths_by_stem[0].items() if all(stem in paths for paths in paths_by_stem)]
        rows = [
            [self._assess(read_image(paths[path.stem])) for paths in paths_by_stem]
            for path in self._select(complete, roots[0])
        ]
        scores, is_accepted = _stack_assessments(rows)
        is_first = scores[:, 0] > scores[:, 1:].max(axis=1)
        yield Measure("camera: the sharp frame scores highest", len(rows), (*is_first.mean(0),))
        yield _measure_rate("camera/sharp: 4 stars or more", is_accepted[:, 0])
        yield _measure_rate("camera/shake: called shake", [row[1].scene == Scene.SHAKE for row in rows])
        yield _measure_rate("camera/defocus: called out_of_focus", [row[2].scene == Scene.OUT_OF_FOCUS for row in rows])

    def _select(self, paths: Sequence[Path], root: Path) -> Iterator[Path]:
        """Yield at most `limit` evenly spaced `paths`, which are photos under `root`."""
        if not paths:
            raise InputError(f"no matching photos in {root}")
        for index in np.linspace(0, len(paths) - 1, min(self.limit or len(paths), len(paths))).round().astype(int):
            self.on_progress(paths[index])
            yield paths[index]

    def _assess(self, image: RGBImage) -> Assessment:
        result, seconds = _time_call(self.segmenter.segment, image)
        height, width = get_shape(image)
        box = place_square((width / 2, height / 2), BASELINE_CROP_SIDE_PIXELS, (height, width))
        gray = to_grayscale(image[box.slices])
        scores = (result.sharpness, 1 - blur_effect(gray), float(cv2.Laplacian(gray, -1).var()))
        return Assessment(scores, result.rating >= MIN_KEEPER_RATING, result.scene, seconds)


def build_table(measures: Iterable[Measure]) -> Table:
    rows = []
    for measure in measures:
        values = [format(value, measure.format_spec) for value in measure.values]
        padding = [""] * (len(METHOD_NAMES) - len(values))
        rows.append([Cell(text) for text in (measure.name, str(measure.photo_count), *values, *padding)])
    return Table("Culling", ["measure", "photos", *METHOD_NAMES], rows)


def write_measures(output_directory: Path, measures: Iterable[Measure]) -> None:
    """Write `FILE_NAME` into `output_directory`."""
    rows = [
        {"measure": name, "photos": photo_count, "values": dict(zip(METHOD_NAMES, map(float, values), strict=False))}
        for name, photo_count, values, _ in measures
    ]
    output_directory.mkdir(parents=True, exist_ok=True)
    write_json(output_directory / FILE_NAME, {**FILE_FORMAT.header, "rows": rows})


def _time_call[A, R](function: Callable[[A], R], argument: A) -> tuple[R, float]:
    """Return the result of the call, and its CPU time in seconds."""
    start_time = time.process_time()
    return function(argument), time.process_time() - start_time


def _decode_with_pillow(path: Path) -> RGBImage:
    with open_image(path) as image:
        return read_image(image)


def _stack_assessments(rows: Sequence[Sequence[Assessment]]) -> tuple[FloatArray, Array]:
    """Return the (photos, variants, methods) scores and the (photos, variants) booleans `is_accepted`."""
    scores = np.nan_to_num([[assessment.scores for assessment in row] for row in rows])
    return scores, np.array([[assessment.is_accepted for assessment in row] for row in rows])


def _compute_auc(scores: FloatArray) -> tuple[float, ...]:
    """Return each method's AUC for separating the first variant of (photos, variants, methods) from the others."""
    is_keeper = np.indices(scores.shape[:2])[1].ravel() == 0
    return tuple(roc_auc_score(is_keeper, method_scores.ravel()) for method_scores in np.moveaxis(scores, -1, 0))


def _measure_rate(name: str, outcomes: Array | Sequence[bool]) -> Measure:
    return Measure(name, np.size(outcomes), (float(np.mean(outcomes)),))


def main(data: Path) -> None:
    try:
        table = build_table(CullingBenchmark(Segmenter()).run(data))
    except InputError as error:
        raise SystemExit(f"error: {error}") from error
    for row in (table.headings, *([cell.text for cell in cells] for cells in table.rows)):
        print("\t".join(row))


if __name__ == "__main__":
    typer.run(main)
