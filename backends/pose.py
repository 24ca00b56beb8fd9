"""The estimator of Nimisha, Rengarajan and Rajagopalan (ICIP 2018): one forward pass on 128 x 128 pixels."""

from blurseg.backends.runtimes.loader import load_network
from blurseg.backends.specs.pose import INPUT_SIDE, build_pose_grid
from blurseg.blur.camera_motion import CameraMotion
from blurseg.estimators import MotionEstimator
from blurseg.imaging.arrays import FloatArray, RGBImage, get_shape, resize, to_grayscale
from blurseg.io.files import PathLike

MIN_RELATIVE_WEIGHT = 0.02
"""The softmax gives every pose some weight. Those below this fraction of the maximum cost time and add no blur."""


class PoseEstimator(MotionEstimator):
    """Predicts the weights of 525 poses from the resized central square of an image. Translations scale with it.

    Args:
        backend: "onnx" (the default) or "tensorflow".
        model: A file from `blurseg export` or `blurseg train`, which replaces the shipped weights.
    """

    def __init__(self, backend: str | None = None, model: PathLike | None = None) -> None:
        self._forward = load_network("pose", backend, model)

    def predict_pose_weights(self, image: RGBImage) -> FloatArray:
        """Return the network's output: (rotations, rows, columns) float32 weights that sum to 1."""
        height, width = get_shape(image)
        top, left = (height - min(height, width)) // 2, (width - min(height, width)) // 2
        square = resize(image[top : height - top, left : width - left], (INPUT_SIDE, INPUT_SIDE))
        return build_pose_grid(self._forward(to_grayscale(square)[None, ..., None])["weights"]).weights

    def estimate(self, image: RGBImage) -> CameraMotion:
        weights = self.predict_pose_weights(image)
        grid = build_pose_grid(weights * (weights > MIN_RELATIVE_WEIGHT * weights.max()))
        side = min(get_shape(image))
        motion = grid.resize((side, side)).to_motion()
        return CameraMotion(motion.poses, motion.weights, get_shape(image))
