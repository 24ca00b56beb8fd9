"""Rebuilds `docs/samples` and the gallery: python docs/make_pictures.py

The astronaut is NASA's portrait of Eileen Collins (public domain), from scikit-image. The pagoda is by
danielbuechele (CC BY 2.0), from scikit-learn.
"""

from itertools import batched
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from skimage import data
from sklearn.datasets import load_sample_image

import blurseg
from blurseg.benchmarks import samples
from blurseg.exports import colmap
from blurseg.imaging.arrays import RGBImage
from blurseg.render import motion as render_motion
from blurseg.render import segmentation as render
from blurseg.training.synthesis.layers import Layer, compose_layers
from blurseg.training.synthesis.sampler import RandomSampler
from blurseg.training.synthesis.sensor import from_linear, to_linear

DOCS_DIRECTORY = Path(__file__).parent
SAMPLE_SCENES = {"moving": "oblique_object", "pan": "fast_pan", "shake": "shake", "focus": "shallow_focus"}
# fmt: off
ASTRONAUT_OUTLINE = [
    (22, 511), (24, 400), (30, 322), (52, 270), (84, 232), (112, 212), (118, 182), (142, 158), (184, 148), (174, 124),
    (158, 104), (154, 70), (170, 42), (200, 20), (240, 16), (274, 34), (298, 66), (298, 104), (276, 134), (258, 174),
    (284, 196), (304, 232), (332, 258), (352, 300), (360, 350), (400, 346), (444, 364), (480, 402), (498, 450),
    (500, 511),
]
# fmt: on


def main() -> None:
    alpha = cv2.fillPoly(np.zeros((512, 512), np.uint8), [np.array(ASTRONAUT_OUTLINE)], (1,))
    astronaut = samples.build_cutout_layer(data.astronaut(), alpha, 0.6, 310, 118)
    pagoda = Layer.from_pixels(to_linear(load_sample_image("china.jpg")[: samples.SHAPE[0]], glare=0))
    (DOCS_DIRECTORY / "samples").mkdir(exist_ok=True)
    photos = {name: samples.build_sample(scene, astronaut, pagoda).image for name, scene in SAMPLE_SCENES.items()}
    # A curved trajectory, as in real camera shake.
    times = np.linspace(-0.5, 0.5, 80)
    shake_motion = blurseg.CameraMotion.from_path(
        14 * times * 1j + 26 * times**2 + 20 * times**3, 0 * times, samples.SHAPE
    )
    for name, layers in (
        ("shake", [layer.blurred(shake_motion.centred()) for layer in (pagoda, astronaut)]),
        ("before", [pagoda]),
    ):
        photos[name] = from_linear(compose_layers(layers).radiance, RandomSampler(0))
    for name, pixels in photos.items():
        Image.fromarray(pixels).save(DOCS_DIRECTORY / "samples" / f"{name}.jpg", quality=92)
        photos[name] = blurseg.read_image(DOCS_DIRECTORY / "samples" / f"{name}.jpg")

    results = {name: blurseg.segment(photos[name]) for name in SAMPLE_SCENES}
    save_montage("verdicts", [render.overlay(photos[name], result) for name, result in results.items()])
    photo, pan = photos["pan"], results["pan"]
    maps = [render.to_uint8(pan.blur), colmap.build_mask(DOCS_DIRECTORY / "samples" / "pan.jpg", pan)]
    blur, usable = (blurseg.read_image(Image.fromarray(values)) for values in maps)
    save_montage("kinds", [blurseg.read_image(render.cutout(photo, pan)), blur, render.kernel_grid(photo, pan), usable])

    shaken, reference = photos["shake"], photos["before"]
    restoration = blurseg.deblur(shaken)
    save_montage("camera", [render_motion.draw_motion_summary(shaken, restoration.motion)])
    save_montage("deblur", [shaken, restoration.image])
    save_montage("changes", [reference, render.draw_mask(shaken, blurseg.detect_changes(reference, shaken).mask)])


def save_montage(name: str, panels: list[RGBImage]) -> None:
    """Write equally sized (H, W, 3) `panels` to `docs/NAME.jpg`, two per row."""
    padded_panels = [np.pad(panel, [(3, 3), (3, 3), (0, 0)], constant_values=255) for panel in panels]
    rows = [np.hstack(row) for row in batched(padded_panels, 2, strict=False)]
    Image.fromarray(np.vstack(rows)).save(DOCS_DIRECTORY / f"{name}.jpg", quality=85)


if __name__ == "__main__":
    main()
