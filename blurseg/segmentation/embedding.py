"""Converts estimates between an extracted scene and its frame, and excludes inpainted pixels from them."""

from dataclasses import replace

import numpy as np

from blurseg.blur.camera_motion import CameraMotion
from blurseg.blur.kernel_field import KernelField
from blurseg.imaging.arrays import Array, Mask, RGBImage, downscale_image, get_cell_centers, get_shape, resize_nearest
from blurseg.imaging.crops import Box
from blurseg.imaging.inpainting import fill_from_nearest
from blurseg.imaging.scene_extraction import ExtractedScene
from blurseg.segmentation.method import Finding
from blurseg.segmentation.postprocessing import PREVIEW_SIDE_PIXELS
from blurseg.segmentation.result import Segmentation

_EVIDENCE_FIELDS = ("confidence", "moving")
"""The fields of a `KernelField` that are 0 outside the scene. The others continue the scene's nearest cell."""
_GRID_FIELDS = (*_EVIDENCE_FIELDS, "length", "angle", "sigma", "blurred", "probabilities", "psfs", "proposal")


def exclude_inpainted_cells(kernels: KernelField, scene: ExtractedScene) -> KernelField:
    """Replace the estimates for inpainted pixels by the nearest real ones. An object continues behind a watermark."""
    if scene.excluded is None:
        return kernels
    fields = {name: fill_from_nearest(values, scene.excluded) for name, values in _get_grids(kernels).items()}
    if scene.rim is not None:
        fields |= {name: _clear_cells(fields[name], scene.rim) for name in _EVIDENCE_FIELDS if name in fields}
    return replace(kernels, **fields)


def exclude_rim_from_finding(finding: Finding, scene: ExtractedScene) -> Finding:
    if (rim := scene.rim) is None:
        return finding
    return replace(
        finding,
        mask=_clear_cells(finding.mask, rim),
        probability=_clear_cells(finding.probability, rim),
        alpha=None if finding.alpha is None else _clear_cells(finding.alpha, rim),
    )


def crop_motion(motion: CameraMotion, scene: ExtractedScene) -> CameraMotion:
    """Convert the `motion` of the frame to that of the scene's box."""
    return motion if scene.box.shape == scene.frame_shape else motion.cropped(*scene.box)


def crop_kernels(kernels: KernelField, scene: ExtractedScene) -> KernelField:
    """Convert `kernels` that span the frame to ones that span the scene's box."""
    return replace(kernels, **{name: crop_grid(values, scene) for name, values in _get_grids(kernels).items()})


def crop_grid(values: Array, scene: ExtractedScene) -> Array:
    """Return the cells of `values`, a grid that spans the frame, whose centers are in the scene's box."""
    x, y = (centers.ravel() + 0.5 for centers in get_cell_centers(get_shape(values), scene.frame_shape))
    (left, right), (top, bottom) = x.searchsorted(scene.box[::2]), y.searchsorted(scene.box[1::2])
    # A box that is smaller than a cell gets one cell.
    return values[min(top, len(y) - 1) : max(bottom, top + 1), min(left, len(x) - 1) : max(right, left + 1)]


def embed_motion(motion: CameraMotion, scene: ExtractedScene) -> CameraMotion:
    """The inverse of `crop_motion`."""
    if scene.box.shape == scene.frame_shape:
        return motion
    height, width = scene.frame_shape
    return motion.cropped(*Box(0, 0, width, height).shift(-scene.box.left, -scene.box.top))


def embed_segmentation(result: Segmentation, scene: ExtractedScene, frame: RGBImage) -> Segmentation:
    """Convert the `result` for the scene's box to one for `frame`. Outside the scene, nothing moves or is blurred."""
    if scene.image is frame:
        return result
    result = replace(result, preview=downscale_image(frame, PREVIEW_SIDE_PIXELS).copy())
    if scene.rim is not None:
        result = replace(result, maps=result.maps | {"blur": _clear_cells(result.maps["blur"], scene.rim)})
    if scene.box.shape == scene.frame_shape:
        return result
    mask = np.zeros(scene.frame_shape, bool)
    mask[scene.box.slices] = result.mask
    grids = {
        name: _embed_grid(values, scene, is_extended=name not in _EVIDENCE_FIELDS)
        for name, values in _get_grids(result.kernels).items()
    }
    return replace(
        result,
        mask=mask,
        objects=tuple(replace(item, box=_embed_box(item.box, scene)) for item in result.objects),
        subject_box=result.subject_box and _embed_box(result.subject_box, scene),
        kernels=replace(result.kernels, **grids),
        maps={name: _embed_grid(values, scene, is_extended=name == "layers") for name, values in result.maps.items()},
        steps={title: _embed_grid(values, scene, is_extended=False) for title, values in result.steps.items()},
    )


def _get_grids(kernels: KernelField) -> dict[str, Array]:
    return {name: values for name in _GRID_FIELDS if (values := getattr(kernels, name)) is not None}


def _clear_cells(values: Array, mask: Mask) -> Array:
    return values * ~resize_nearest(mask, get_shape(values))


def _embed_box(box: tuple[int, int, int, int], scene: ExtractedScene) -> tuple[int, int, int, int]:
    left, top, right, bottom = Box(*box).shift(scene.box.left, scene.box.top)
    return left, top, right, bottom


def _embed_grid(values: Array, scene: ExtractedScene, is_extended: bool) -> Array:
    """Resample a grid that spans the scene's box to one of the same cell size that spans the frame.

    Cells outside the box repeat the nearest one if `is_extended`; otherwise they are 0, and `values` must be 2-D.
    """
    (rows, columns), (height, width) = get_shape(values), scene.box.shape
    grid = round(rows * scene.frame_shape[0] / height), round(columns * scene.frame_shape[1] / width)
    x, y = get_cell_centers(grid, scene.frame_shape)
    row_indices = np.floor((y + 0.5 - scene.box.top) * rows / height).astype(int)
    column_indices = np.floor((x + 0.5 - scene.box.left) * columns / width).astype(int)
    nearest_rows, nearest_columns = row_indices.clip(0, rows - 1), column_indices.clip(0, columns - 1)
    embedded: Array = values[nearest_rows, nearest_columns]
    return embedded if is_extended else embedded * ((nearest_rows == row_indices) & (nearest_columns == column_indices))
