"""The examples of a run: synthetic scenes, optionally interleaved with crops of real photos."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from math import ceil, floor
from typing import Self

from blurseg.errors import InputError
from blurseg.imaging.arrays import FloatArray, Shape
from blurseg.training.real_crops import RealCropSampler
from blurseg.training.real_patches import sample_real_examples
from blurseg.training.real_photos import BLURRED, SUBDIRECTORY_NAMES, RealPhoto
from blurseg.training.synthesis import SourceCatalog, Synthesizer
from blurseg.training.synthesis.sampler import RandomSampler
from blurseg.training.synthesis.sources import Source, Tracker, analyze_source
from blurseg.training.targets import dense as dense_targets
from blurseg.training.targets import patch as patch_targets
from blurseg.training.tasks import TASKS, Batch

SOURCE_VALIDATION_INTERVAL = 25
"""One source photo in this many is held out for validation."""
REAL_VALIDATION_INTERVAL = 10
"""Likewise for the real photos of each class. A smaller class is not split, since each of its photos matters."""
MAX_REAL_VALIDATION_PHOTOS = 40
"""Per class. The validation batches have no room for more."""

# A background is labeled as free of motion blur, so a still photo that may be shaken must not become one.
MAX_BACKGROUND_BLURRED_FRACTION = 0.15
MAX_BACKGROUND_BLUR_PROBABILITY = 0.5
BACKGROUND_MOBILITY = 0.8

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Dataset:
    """An infinite sequence of examples, each determined by the synthesizer's seed and its index.

    With `real_crops`, which the pose network does not accept, `real_fraction` of any range of indices are real photos.
    """

    synthesizer: Synthesizer
    real_crops: RealCropSampler | None = None
    real_fraction: float = 0

    def with_seed(self, seed: int) -> Self:
        return replace(self, synthesizer=replace(self.synthesizer, seed=seed))

    def build_batch(self, network: str, indices: Sequence[int]) -> Batch:
        if self.real_crops is None:
            return TASKS[network].build_examples(self.synthesizer, indices)
        fraction = Fraction(str(self.real_fraction))  # exact, so that 0.3 is 3 of every 10 examples
        real_indices = {index for index in indices if floor((index + 1) * fraction) > floor(index * fraction)}
        if network == "patch":
            rng = RandomSampler(self.synthesizer.seed, indices[0])
            groups = patch_targets.synthesize_examples(rng, self.synthesizer, len(indices) - len(real_indices))
            return patch_targets.stack_examples(groups + sample_real_examples(rng, self.real_crops, len(real_indices)))
        examples = []
        for index in indices:
            if index in real_indices:
                rng = RandomSampler(self.synthesizer.seed, index)
                examples.append(self.real_crops.sample_example(rng, self.synthesizer.shape))
            else:
                sample = self.synthesizer.sample(index)
                examples.append((sample.image, dense_targets.build_targets(sample)))
        return dense_targets.stack_examples(examples)


@dataclass(frozen=True)
class PhotoSplit:
    """The photos of the training or the validation set."""

    sources: Sequence[Source]
    real_photos: Sequence[RealPhoto]

    def build_dataset(
        self, shape: Shape, traces: Sequence[FloatArray], real_fraction: float, track: Tracker = iter
    ) -> Dataset:
        """Return the examples of this split. Its sharp still photos are also backgrounds for synthetic scenes."""
        still_photos = [photo for photo in self.real_photos if photo.scene_class == "still"]
        candidates = {
            photo: replace(analyze_source(photo.path), mobility=BACKGROUND_MOBILITY) for photo in track(still_photos)
        }
        backgrounds = [
            source
            for photo, source in candidates.items()
            if source.blurred_fraction < MAX_BACKGROUND_BLURRED_FRACTION
            and photo.maps[..., BLURRED].mean() / 255 < MAX_BACKGROUND_BLUR_PROBABILITY
        ]
        if self.sources:
            catalog = SourceCatalog(self.sources, extra_backgrounds=backgrounds)
        else:
            catalog = SourceCatalog(backgrounds or list(candidates.values()))
        real_crops = RealCropSampler(self.real_photos) if self.real_photos else None
        return Dataset(Synthesizer(catalog, shape, traces), real_crops, real_fraction)


def split_photos(sources: Sequence[Source], real_photos: Sequence[RealPhoto] = ()) -> tuple[PhotoSplit, PhotoSplit]:
    """Return the training and the validation split. Without `sources`, still photos are the source photos."""
    if len(sources) == 1:
        raise InputError(f"{sources[0].path.parent}: training needs at least two photos, as one is held out")
    validation_sources = sources[SOURCE_VALIDATION_INTERVAL - 1 :: SOURCE_VALIDATION_INTERVAL] or sources[-1:]
    validation_photos = []
    for name in SUBDIRECTORY_NAMES:
        group = [photo for photo in real_photos if photo.subdirectory == name]
        interval = max(REAL_VALIDATION_INTERVAL, ceil(len(group) / MAX_REAL_VALIDATION_PHOTOS))
        validation_photos += group[interval - 1 :: interval]
    held_out = {*validation_sources, *validation_photos}
    training = PhotoSplit(
        [source for source in sources if source not in held_out],
        [photo for photo in real_photos if photo not in held_out],
    )
    if not sources and not _has_still_photo(training.real_photos):
        raise InputError("synthetic scenes need sharp photos: give a directory of them, or a still/ in --real")
    if not sources and not _has_still_photo(validation_photos):
        _logger.warning("Too few still photos to hold any out: the validation loss is measured on the training photos")
        return training, training
    return training, PhotoSplit(validation_sources, validation_photos)


def _has_still_photo(photos: Sequence[RealPhoto]) -> bool:
    return any(photo.scene_class == "still" for photo in photos)
