"""The input size and the output layout of the dense network."""

import numpy as np
from numpy.typing import NDArray

from blurseg.imaging.arrays import FloatArray, get_shape, resize

SIDE_MULTIPLE = 32
"""The sides of the input must be multiples of this."""

MAP_NAMES = ("streaked", "subject", "blurred")
"""The channels of the output `maps`, logits at stride 4: motion-blurred object; sharp subject; blur of any cause."""

SCENE_CLASSES = ("still", "streaked", "pan")
"""The classes of the output `story`, logits per image: no moving object; a motion-blurred one; a tracked, sharp one."""

# The output `kernel`, at stride 8: logits over these lengths (pixels), then angles (degrees), then sigmas (pixels).
LENGTHS = np.array([1, 2, 3, 4, 5, 7, 9, 11, 13, 16, 20, 25, 32, 42, 56, 80], np.float32)
ANGLES = np.arange(0, 180, 10, dtype=np.float32)
SIGMAS = np.array([0, 0.3, 0.6, 0.9, 1.2, 1.6, 2, 2.5, 3.2, 4, 5, 6.5, 8.5], np.float32)
KERNEL_HEAD_SPLITS = (len(LENGTHS), len(LENGTHS) + len(ANGLES))


def resize_to_multiple[T: np.generic](image: NDArray[T], scale: float) -> NDArray[T]:
    """Resize `image` by about `scale`, rounding each side to a multiple of `SIDE_MULTIPLE`."""
    height, width = (max(1, round(size * scale / SIDE_MULTIPLE)) * SIDE_MULTIPLE for size in get_shape(image))
    return resize(image, (height, width))


def mirror_outputs(outputs: dict[str, FloatArray]) -> dict[str, FloatArray]:
    """Return the `outputs` of one image as they are for its mirror image: an angle a becomes 180 - a."""
    first_angle, first_sigma = KERNEL_HEAD_SPLITS
    channels = np.arange(first_sigma + len(SIGMAS))
    channels[first_angle + 1 : first_sigma] = channels[first_sigma - 1 : first_angle : -1]
    return {"maps": outputs["maps"][:, ::-1], "kernel": outputs["kernel"][:, ::-1, channels], "story": outputs["story"]}
