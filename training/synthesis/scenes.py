"""Samples labeled scenes from a mixture of recipes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from blurseg.imaging.arrays import FloatArray, RGBImage, Shape
from blurseg.segmentation.scene import Scene
from blurseg.training.synthesis import moving_scenes, parallax_scenes, sensor, static_scenes, weather
from blurseg.training.synthesis.layers import Composite, Layer, compose_layers
from blurseg.training.synthesis.sampler import RandomSampler
from blurseg.training.synthesis.scene_builder import SceneBuilder
from blurseg.training.synthesis.sources import SourceCatalog


class Recipe(NamedTuple):
    build: Callable[[SceneBuilder], list[Layer]]
    probability: float
    scene: Scene | None
    """The true verdict; None for a photo to which no blur is added."""


RECIPES = {
    recipe.build.__name__.removeprefix("build_"): recipe
    for recipe in (
        Recipe(moving_scenes.build_moving_objects, 0.1, Scene.MOVING_OBJECT),
        Recipe(moving_scenes.build_small_fast_object, 0.035, Scene.MOVING_OBJECT),
        Recipe(moving_scenes.build_moving_limbs, 0.02, Scene.MOVING_OBJECT),
        Recipe(moving_scenes.build_athlete, 0.045, Scene.MOVING_OBJECT),
        Recipe(moving_scenes.build_large_moving_region, 0.065, Scene.MOVING_OBJECT),
        Recipe(moving_scenes.build_shake_with_moving_object, 0.025, Scene.MOVING_OBJECT),
        Recipe(parallax_scenes.build_slow_object_under_shake, 0.08, Scene.MOVING_OBJECT),
        Recipe(moving_scenes.build_pan, 0.115, Scene.PAN),
        Recipe(moving_scenes.build_radial_pan, 0.05, Scene.PAN),
        Recipe(static_scenes.build_shake, 0.065, Scene.SHAKE),
        Recipe(parallax_scenes.build_shake_with_parallax, 0.05, Scene.SHAKE),
        Recipe(static_scenes.build_portrait, 0.08, Scene.SHALLOW_FOCUS),
        Recipe(static_scenes.build_real_bokeh, 0.02, Scene.SHALLOW_FOCUS),
        Recipe(static_scenes.build_still_life, 0.02, Scene.SHALLOW_FOCUS),
        Recipe(static_scenes.build_defocused_foreground, 0.025, Scene.SHALLOW_FOCUS),
        Recipe(static_scenes.build_depth_gradient, 0.025, Scene.SHALLOW_FOCUS),
        Recipe(static_scenes.build_close_up, 0.045, Scene.SHALLOW_FOCUS),
        Recipe(static_scenes.build_out_of_focus, 0.015, Scene.OUT_OF_FOCUS),
        Recipe(static_scenes.build_sharp, 0.03, Scene.SHARP),
        Recipe(static_scenes.build_clear_sky, 0.01, Scene.SHARP),
        Recipe(static_scenes.build_unblurred_photo, 0.08, None),
    )
}


@dataclass(frozen=True)
class Sample:
    """A synthetic photo with its ground truth."""

    image: RGBImage
    labels: Composite
    recipe: str
    scene: Scene | None


@dataclass(frozen=True)
class Synthesizer:
    """An infinite sequence of scenes. Each depends only on the seed and its index, so a run can resume at any step."""

    catalog: SourceCatalog
    shape: Shape = (256, 352)
    traces: Sequence[FloatArray] = ()
    seed: int = 0

    def sample(self, index: int, recipe: str | None = None) -> Sample:
        """Return scene number `index`, from the named `recipe` or a random one."""
        rng = RandomSampler(self.seed, index)
        recipe = recipe or str(rng.choice(list(RECIPES), p=[recipe.probability for recipe in RECIPES.values()]))
        build, _, scene = RECIPES[recipe]
        has_motion = scene in (Scene.MOVING_OBJECT, Scene.PAN)
        builder = SceneBuilder(rng, self.catalog, self.shape, self.traces, has_motion)
        labels = compose_layers(build(builder))
        radiance = weather.add_weather(rng, labels.radiance)
        return Sample(sensor.simulate_camera_pipeline(rng, radiance, builder.gamma), labels, recipe, scene)
