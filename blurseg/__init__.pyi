from . import backends as backends
from . import render as render
from .blur.camera_motion import CameraMotion as CameraMotion
from .blur.kernel_field import KernelField as KernelField
from .blur.kernels import composite_kernel as composite_kernel
from .blur.operator import BlurOperator as BlurOperator
from .change_detection.detection import Changes as Changes
from .change_detection.detection import detect_changes as detect_changes
from .errors import BlursegError as BlursegError
from .errors import InputError as InputError
from .estimators import KernelEstimator as KernelEstimator
from .estimators import MotionEstimator as MotionEstimator
from .io.capture import CaptureInfo as CaptureInfo
from .io.images import read_image as read_image
from .restoration.deblurring import Deblurred as Deblurred
from .restoration.deblurring import deblur as deblur
from .restoration.motion_estimation import estimate_motion as estimate_motion
from .segmentation.method import Finding as Finding
from .segmentation.method import Method as Method
from .segmentation.moving_object import Streak as Streak
from .segmentation.result import MovingObject as MovingObject
from .segmentation.result import Segmentation as Segmentation
from .segmentation.result import load as load
from .segmentation.scene import Scene as Scene
from .segmentation.segmenter import Segmenter as Segmenter
from .segmentation.segmenter import segment as segment

__version__: str
