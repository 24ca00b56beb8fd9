"""Small images of a method's outputs, as data URIs that are cached with its rows."""

import base64
import io

import numpy as np
from PIL import Image

from blurseg.blur.kernels import rescale_kernel
from blurseg.imaging.arrays import FloatArray, Mask, RGBImage, downscale_image, get_shape, limit_shape, resize_nearest
from blurseg.io.html import encode_data_uri
from blurseg.render import segmentation as render

THUMBNAIL_SIDE = 170
"""Thumbnails have at most the area of a square of this side, in pixels."""
_OUTPUT_IMAGE_SIDE = 255
_KERNEL_IMAGE_SIDE = 101
_MIN_KERNEL_SIDE = 15


def encode_mask_thumbnail(mask: Mask) -> str:
    thumbnail = resize_nearest(mask, limit_shape(get_shape(mask), THUMBNAIL_SIDE))
    return encode_data_uri(thumbnail.astype(np.uint8) * np.uint8(255), "png")


def decode_mask_thumbnail(data_uri: str) -> Mask:
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(data_uri.partition(",")[2])))) > 0


def encode_image_thumbnail(image: RGBImage) -> str:
    return encode_data_uri(downscale_image(image, _OUTPUT_IMAGE_SIDE), "jpeg")


def encode_kernel_thumbnail(kernel: FloatArray) -> str:
    """The enlarged kernel, with a square-root tone curve that shows its small weights."""
    scale = (_KERNEL_IMAGE_SIDE - 2) / max(*kernel.shape, _MIN_KERNEL_SIDE)
    enlarged = rescale_kernel(kernel, scale, _KERNEL_IMAGE_SIDE)
    return encode_data_uri(render.to_uint8(np.sqrt(enlarged / enlarged.max())), "png")
