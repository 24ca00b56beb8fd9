"""The interface of a segmentation method: from an image and its kernel field to a mask of the moving regions."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from blurseg.blur.camera_motion import CameraMotion
from blurseg.blur.kernel_field import KernelField
from blurseg.errors import InputError
from blurseg.imaging.arrays import Array, ByteArray, FloatArray, IntArray, Mask, RGBImage
from blurseg.imaging.validation import validate_map, validate_range

_MAX_UINT8 = 255


@dataclass(frozen=True)
class Finding:
    """A method's output. Each array is 2-D, on its own regular grid that spans the image.

    Attributes:
        mask: The moving regions: boolean, or numeric with the values 0 and 1, or 0 and 255.
        probability: The probability of motion in [0, 1], from which `mask` was derived.
        alpha: The matte in [0, 1], if the method computes one.
        layers: Depth layer indices in [0, 255], if the method computes them.
        steps: Intermediate maps by title, for `--save steps`: fractions in [0, 1], integer labels or complex blur
            vectors.
    """

    mask: Array
    probability: FloatArray
    alpha: FloatArray | None = None
    layers: IntArray | None = None
    steps: dict[str, Array] = field(default_factory=dict)


class Method(ABC):
    """The base class of segmentation methods; `docs/extending.md` has a complete example."""

    estimator: ClassVar[str] = "dense"
    """The name of the default kernel estimator."""

    @abstractmethod
    def find(self, image: RGBImage, kernels: KernelField) -> Finding:
        """Segment the moving regions of `image`, which is upright (H, W, 3) uint8 RGB."""

    def find_against(self, image: RGBImage, kernels: KernelField, motion: CameraMotion) -> Finding:
        """As `find`, with a known camera `motion`. Only a `CameraFittingMethod` supports it by default."""
        raise InputError(f"the method {type(self).__name__} fits no camera motion, so it cannot be given one")


class CameraFittingMethod(Method):
    """A method that fits the camera motion to the background unless the caller supplies it."""

    def find(self, image: RGBImage, kernels: KernelField) -> Finding:
        return self.find_against(image, kernels, None)

    @abstractmethod
    def find_against(self, image: RGBImage, kernels: KernelField, motion: CameraMotion | None) -> Finding:
        """Segment the regions that move relative to `motion`, or to a fitted camera motion if it is None."""


def validate_finding(finding: object, source: str) -> Finding:
    """Return `finding` with a boolean mask, floating-point probabilities and uint8 layers, or raise `InputError`.

    `source` names the function that returned it, such as "Hybrid.find", in error messages.
    """
    if not isinstance(finding, Finding):
        raise InputError(f"{source} must return a Finding, not {type(finding).__name__}")
    prefix = f"{source}: Finding"
    if not isinstance(finding.steps, Mapping):
        raise InputError(f"{prefix}.steps must be a dict, not {type(finding.steps).__name__}")
    steps = {}
    for title, values in finding.steps.items():
        if not isinstance(title, str):
            raise InputError(f"{prefix}.steps must have str keys, not {title!r}")
        steps[title] = validate_map(f"{prefix}.steps[{title!r}]", values, allow_complex=True)
    return Finding(
        mask=_validate_mask(f"{prefix}.mask", finding.mask),
        probability=_validate_probability(f"{prefix}.probability", finding.probability),
        alpha=None if finding.alpha is None else _validate_probability(f"{prefix}.alpha", finding.alpha),
        layers=None if finding.layers is None else _validate_layers(f"{prefix}.layers", finding.layers),
        steps=steps,
    )


def _validate_mask(name: str, values: object) -> Mask:
    array = validate_map(name, values)
    if array.dtype == bool:
        return array
    mask = array != 0
    foreground = array[mask]
    if not ((foreground == 1).all() or (foreground == _MAX_UINT8).all()):
        raise InputError(
            f"{name} must be boolean, 0 and 1, or 0 and 255, "
            f"not {array.dtype} with non-zero values from {foreground.min():g} to {foreground.max():g}"
        )
    return mask


def _validate_probability(name: str, values: object) -> FloatArray:
    array = validate_map(name, values)
    if array.dtype not in (np.float32, np.float64):
        array = array.astype(np.float32)
    return validate_range(name, array, 0, 1)


def _validate_layers(name: str, values: object) -> ByteArray:
    array = validate_map(name, values)
    is_invalid = (array < 0) | (array > _MAX_UINT8) | (array % 1 != 0)
    if is_invalid.any():
        raise InputError(f"{name} must hold integers in [0, {_MAX_UINT8}], not {array[is_invalid][0]:g}")
    return array.astype(np.uint8)
