import shutil
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis.extra.numpy import array_shapes, arrays
from hypothesis.strategies import booleans, nothing
from PIL import Image
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO

from blurseg.exports import coco
from blurseg.imaging.masks import find_components
from blurseg.segmentation.moving_object import MovingObject, describe_component

pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation")  # pycocotools, under NumPy 2


def test_pycocotools_reads_back_masks_also_after_resume(cli, sample):
    Path("photos/day").mkdir(parents=True)
    for name in ("object", "day/pan", "shake", "shallow_focus"):
        Image.fromarray(sample(Path(name).name).image).save(f"photos/{name}.png", compress_level=1)
    shutil.copy("photos/object.png", "photos/coco.png")
    for _ in range(2):
        assert cli("run", "photos", "--save", "coco,mask,json", "-o", "out", "--resume").returncode == 0
        dataset = COCO("out/coco.json")
        image_ids = {image["file_name"]: image["id"] for image in dataset.dataset["images"]}
        assert set(image_ids) == {"coco.png", "day/pan.png", "object.png", "shake.png", "shallow_focus.png"}
        assert not dataset.getAnnIds(image_ids["shake.png"])
        for name in ("object", "day/pan"):
            (annotation,) = dataset.loadAnns(dataset.getAnnIds(image_ids[f"{name}.png"]))
            mask = dataset.annToMask(annotation)
            np.testing.assert_array_equal(mask * 255, Image.open(f"out/{name}.mask.png"))
            assert (annotation["area"], tuple(annotation["bbox"])) == (mask.sum(), cv2.boundingRect(mask))


@settings(max_examples=100)
@given(mask=arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=14), elements=booleans(), fill=nothing()))
@example(mask=np.eye(5, dtype=bool))
@example(mask=np.pad(np.pad([[True]], 2), 1, constant_values=True))  # an object inside a hole
@example(mask=np.random.default_rng(0).random((90, 120)) < 0.8)  # hundreds of holes
def test_polygons_rasterize_to_their_components(result, mask):
    labels, components = find_components(mask)
    objects = tuple(
        MovingObject(box, area, 0, 0, *describe_component(labels, label, box, np.full((3, 3), 0.25)))
        for label, box, area in components
    )
    annotations = coco.build_annotations(replace(result, mask=mask, objects=objects))
    for component, annotation in zip(components, annotations, strict=True):
        (polygon,) = annotation["segmentation"]
        (run_lengths,) = coco_mask.frPyObjects([polygon], *mask.shape)
        np.testing.assert_array_equal(coco_mask.decode(run_lengths), labels == component.label)
        assert (annotation["iscrowd"], annotation["area"]) == (0, coco_mask.area(run_lengths))
        assert annotation["score"] == 0.25
        assert annotation["bbox"] == coco_mask.toBbox(run_lengths).tolist()
