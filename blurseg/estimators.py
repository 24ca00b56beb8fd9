"""The interfaces of estimators, which turn pixels into blur parameters. Later stages are independent of them."""

from abc import ABC, abstractmethod
from typing import ClassVar

from blurseg.blur.camera_motion import CameraMotion
from blurseg.blur.kernel_field import KernelField
from blurseg.errors import InputError
from blurseg.imaging.arrays import RGBImage


class KernelEstimator(ABC):
    """The base class of per-pixel blur estimators; `docs/extending.md` has a complete example."""

    reads_crops: ClassVar[bool] = False
    """Whether `estimate` is also called on a few crops of a large image, to detect shake that downscaling removes."""

    @abstractmethod
    def estimate(self, image: RGBImage) -> KernelField:
        """Return the local blur of `image`, which is upright (H, W, 3) uint8 RGB and must not be modified."""


class MotionEstimator(ABC):
    """The base class of camera motion estimators."""

    @abstractmethod
    def estimate(self, image: RGBImage) -> CameraMotion:
        """Return the camera motion of `image`, which is upright (H, W, 3) uint8 RGB and must not be modified."""


def estimate_kernels(estimator: KernelEstimator, image: RGBImage) -> KernelField:
    """Call `estimator`, which may be a plug-in, and raise `InputError` if it returns the wrong type."""
    kernels = estimator.estimate(image)
    if not isinstance(kernels, KernelField):
        raise InputError(f"{type(estimator).__name__}.estimate must return a KernelField, not {type(kernels).__name__}")
    return kernels
