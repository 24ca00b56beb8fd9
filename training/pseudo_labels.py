"""Pseudo-labels the source photos, so that synthetic scenes resemble real ones more closely.

Salient-object datasets are full of fruit and furniture, while real moving objects are mostly vehicles and people.
They also hold a few real pans, and static photos whose fur or water resembles motion blur. Many have real shallow
focus: the network's blur map of the original becomes the target for its noisy and cropped versions.
"""

from collections.abc import Sequence
from dataclasses import replace

import keras
import numpy as np

from blurseg.backends.networks import mobilenet
from blurseg.backends.networks.registry import build_forward_function
from blurseg.backends.specs.dense import MAP_NAMES, resize_to_multiple
from blurseg.imaging.arrays import FloatArray, RGBImage, get_equivalent_side, get_shape, resize
from blurseg.imaging.statistics import sigmoid, softmax
from blurseg.training.synthesis.sources import Source

# ImageNet class numbers. It has no class for a person, so clothes and sports stand in.
# fmt: off
ANIMALS = list(range(398))
VEHICLES = [
    404, 407, 408, 436, 444, 450, 466, 468, 472, 476, 479, 511, 518, 537, 547, 555, 561, 565, 569, 573, 575, 581, 586,
    603, 609, 612, 627, 654, 656, 661, 665, 670, 671, 675, 690, 705, 717, 734, 751, 757, 779, 802, 803, 814, 817, 820,
    829, 847, 864, 866, 867, 870, 874, 880, 895,
]
PEOPLE = [
    399, 400, 411, 416, 422, 430, 433, 445, 457, 459, 474, 501, 515, 523, 543, 560, 568, 578, 601, 602, 608, 610, 614,
    615, 617, 638, 639, 652, 655, 667, 678, 689, 693, 697, 702, 735, 746, 747, 752, 768, 775, 795, 808, 834, 836, 837,
    841, 842, 843, 869, 887, 890, 903, 906, 981, 982, 983,
]
# fmt: on

IMAGENET_CLASS_COUNT = 1000
CLASSIFIER_INPUT_SIDE = 192
DENSE_INPUT_SIDE = 440
UNMASKED_MOBILITY = 0.8
"""Photos without a subject are mostly landscapes, which are good backgrounds."""
MIN_VEHICLE_PROBABILITY = 0.5
MIN_PAN_PROBABILITY = 0.3
MAX_HARD_NEGATIVE_STILL_PROBABILITY = 0.8
BLUR_MAP_SHAPE = (48, 64)


def add_pseudo_labels(sources: Sequence[Source], dense: keras.Model) -> list[Source]:
    """Return `sources` with the predictions of an ImageNet classifier and of the `dense` network to be trained."""
    class_mobility = np.full(IMAGENET_CLASS_COUNT, 0.07)
    class_mobility[ANIMALS], class_mobility[PEOPLE], class_mobility[VEHICLES] = 0.22, 0.9, 1
    classify, run_dense = build_forward_function(mobilenet.build_classifier()), build_forward_function(dense)

    def label_source(source: Source) -> Source:
        image = source.load()[0]
        class_probabilities = classify(_prepare_batch(image, CLASSIFIER_INPUT_SIDE)).numpy()[0]
        outputs = run_dense(_prepare_batch(image, DENSE_INPUT_SIDE))
        still, _, pan = softmax(outputs["story"].numpy()[0])
        blur_map = sigmoid(outputs["maps"].numpy()[0, ..., MAP_NAMES.index("blurred")])
        is_vehicle = bool(source.mask_path and class_probabilities[VEHICLES].sum() > MIN_VEHICLE_PROBABILITY)
        return replace(
            source,
            mobility=float(class_probabilities @ class_mobility) if source.mask_path else UNMASKED_MOBILITY,
            is_vehicle=is_vehicle,
            is_pan=bool(is_vehicle and pan > MIN_PAN_PROBABILITY),
            is_hard_negative=bool(not is_vehicle and still < MAX_HARD_NEGATIVE_STILL_PROBABILITY),
            blur_map=resize(blur_map, BLUR_MAP_SHAPE).astype(np.float16),
        )

    return [label_source(source) for source in sources]


def _prepare_batch(image: RGBImage, side: float) -> FloatArray:
    """Return a batch of one image with its aspect ratio kept: a stretched sharp photo appears motion-blurred."""
    return resize_to_multiple(image, side / get_equivalent_side(get_shape(image)))[None].astype(np.float32)
