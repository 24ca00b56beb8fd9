import numpy as np
import pytest

import blurseg
from blurseg.backends.specs.dense import SCENE_CLASSES
from blurseg.backends.specs.pose import build_pose_grid
from blurseg.training.synthesis import SourceCatalog, Synthesizer, scan_sources
from blurseg.training.synthesis.sampler import RandomSampler
from blurseg.training.synthesis.trajectories import sample_shaken_square
from blurseg.training.targets import dense as dense_targets
from blurseg.training.targets import pose as pose_targets


@pytest.mark.parametrize(("recipe", "scene_class"), [("athlete", "pan"), ("moving_limbs", "streaked")])
def test_athlete_moves_as_a_whole_and_limb_alone(photo_directory, recipe, scene_class):
    synthesizer = Synthesizer(SourceCatalog(scan_sources([photo_directory])))
    for index in range(4):
        scene = synthesizer.sample(index, recipe)
        sharp_yet_moving = (scene.labels.moving > 0.5) & (scene.labels.blur_vector == 0)
        assert SCENE_CLASSES[dense_targets.build_targets(scene)["story"].argmax()] == scene_class
        assert sharp_yet_moving.any() == (recipe == "athlete")


@pytest.mark.parametrize("recipe", ["pan", "portrait"])
def test_only_pan_background_is_labeled_streaked(photo_directory, recipe):
    synthesizer = Synthesizer(SourceCatalog(scan_sources([photo_directory])))
    for index in range(4):
        streaked, subject, _ = np.moveaxis(
            dense_targets.build_targets(synthesizer.sample(index, recipe))["maps"], -1, 0
        )
        assert streaked[subject > 0.95].max() < 0.05
        assert streaked[subject < 0.05].mean() == pytest.approx(float(recipe == "pan"), abs=0.2)


def test_mirror_examples_reflects_kernel_angle():
    kernel = np.zeros((1, 1, 2, 3), np.float32)
    kernel[0, 0] = (9, np.radians(30), 1), (-1, -1, -1)
    _, targets = dense_targets.mirror_examples(np.zeros((1, 8, 16, 3), np.uint8), {"maps": kernel, "kernel": kernel})
    unknown, (length, angle, sigma) = targets["kernel"][0, 0]
    assert (length, np.degrees(angle) % 180, sigma) == pytest.approx((9, 150, 1))
    assert (unknown[0], unknown[2]) == (-1, -1)


def test_true_pose_weights_minimize_reblur_loss(photo_directory):
    _, targets = pose_targets.build_examples(Synthesizer(SourceCatalog(scan_sources([photo_directory]))), range(32))
    true, other = (
        np.asarray(pose_targets.compute_reblur_loss(targets["reblur"], weights))
        for weights in (targets["weights"], np.roll(targets["weights"], 4, axis=0))
    )
    assert true.mean() < other.mean() / 5


@pytest.mark.parametrize("symmetry", range(8))
def test_symmetry_transforms_image_and_pose_weights_consistently(sharp, symmetry):
    plane, blurred, weights = sample_shaken_square(RandomSampler(5), sharp)
    (plane, weights), (blurred,) = (
        pose_targets._apply_symmetry(symmetry, plane, weights),
        pose_targets._apply_symmetry(symmetry, blurred),
    )
    reblurred = blurseg.BlurOperator(build_pose_grid(weights).to_motion(), tolerance=1.5)(plane)
    assert np.abs(reblurred - blurred).mean() < min(2, np.abs(plane - blurred).mean() / 2)
