"""The result type of every method and the input of every renderer. `docs/formats.md` describes its files."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from blurseg.blur.kernel_field import KernelField
from blurseg.errors import InputError
from blurseg.imaging.arrays import (
    Array,
    FloatArray,
    IntArray,
    Mask,
    RGBImage,
    Shape,
    get_shape,
    limit_shape,
    resize,
    resize_nearest,
)
from blurseg.imaging.crops import Box
from blurseg.imaging.statistics import logit
from blurseg.io.files import BinarySource, BinaryTarget, FileFormat, get_source_name, read_archive, write_archive
from blurseg.segmentation.camera_fit import fit_camera_to_background
from blurseg.segmentation.kernel_grid import KernelGrid
from blurseg.segmentation.mid_exposure import remove_streak_fringes
from blurseg.segmentation.moving_object import MovingObject as MovingObject
from blurseg.segmentation.moving_object import Streak
from blurseg.segmentation.object_measurement import measure_objects
from blurseg.segmentation.scene import Scene
from blurseg.segmentation.subject_blur import Subject, SubjectKind, compute_sharpness, find_subject
from blurseg.solvers.graph_cut import solve_binary_cut
from blurseg.solvers.matting import estimate_alpha

FILE_FORMAT = FileFormat("blurseg result", 3)
MAX_RATING = 5

_BLUR_CUT_SIDE_CELLS, _BLUR_CUT_SMOOTHNESS = 176, 20
_MIN_BLURRED_PROBABILITY, _MAX_SHARP_PROBABILITY = 0.6, 0.4
_UINT8_MASK_THRESHOLD = 127


@dataclass(frozen=True, eq=False, repr=False)
class Segmentation:
    """The moving regions of an image. `mask` and the array properties are upright and (H, W), like the image.

    Attributes:
        mask: True where a pixel moved relative to the background, including the semi-transparent fringe of a streak.
        scene: The verdict.
        objects: The connected components of `mask`, largest first.
        shake: The length in pixels of the background's motion blur, from shake or from a pan.
        shake_angle: The direction of that blur, in degrees in [0, 180).
        subject_kind: What was taken as the subject; None for a blank frame.
        subject_box: The subject's left, top, right and bottom in pixels; None for a blank frame.
        subject_blur: The standard deviation of the subject's blur in pixels.
        sharpness: The subject's sharpness in [0, 1]; 0 for a blank frame.
        kernels: The estimator's output.
        maps: The low-resolution arrays from which the array properties are upsampled on first access.
        steps: The method's intermediate maps, by title.
        preview: The image at no more than 0.3 megapixels, on which `alpha` is computed.
    """

    mask: Mask
    scene: Scene
    objects: tuple[MovingObject, ...]
    shake: float
    shake_angle: float
    subject_kind: SubjectKind | None
    subject_box: tuple[int, int, int, int] | None
    subject_blur: float
    sharpness: float
    kernels: KernelField
    maps: dict[str, Array]
    steps: dict[str, Array]
    preview: RGBImage

    @property
    def shape(self) -> Shape:
        return get_shape(self.mask)

    @cached_property
    def mid_exposure_mask(self) -> Mask:
        """The part of `mask` that the objects covered halfway through the exposure, without their streaks' fringes."""
        return remove_streak_fringes(self.mask, self.objects)

    @cached_property
    def probability(self) -> FloatArray:
        """The float32 probability that a pixel moved, before the graph cut."""
        return self._upsample_map(self.maps["probability"])

    @cached_property
    def blur(self) -> FloatArray:
        """The float32 probability that a pixel is blurred by motion or defocus. The decision threshold is 0.5."""
        probability = resize(self.maps["blur"].astype(np.float32), limit_shape(self.shape, _BLUR_CUT_SIDE_CELLS))
        # A textureless surface has no evidence, so the graph cut gives it the label of the object that contains it.
        is_blurred = solve_binary_cut(logit(probability), self.preview, _BLUR_CUT_SMOOTHNESS)
        if_blurred = np.maximum(probability, _MIN_BLURRED_PROBABILITY)
        if_sharp = np.minimum(probability, _MAX_SHARP_PROBABILITY)
        return self._upsample_map(np.where(is_blurred, if_blurred, if_sharp))

    @cached_property
    def layers(self) -> IntArray:
        """Each pixel's depth layer index; 0 is the layer that is best in focus."""
        return resize_nearest(self.maps["layers"], self.shape)

    @cached_property
    def alpha(self) -> FloatArray:
        """The mask as a float32 matte in [0, 1]. Matting runs on first access."""
        if "alpha" not in self.maps:
            coverage = resize(self.mask.view(np.uint8) * np.uint8(255), get_shape(self.preview))
            blur_length = 0.0
            if self.scene == Scene.MOVING_OBJECT:
                blur_length = self.objects[0].length * len(self.preview) / len(self.mask)
            self.maps["alpha"] = estimate_alpha(self.preview, coverage > _UINT8_MASK_THRESHOLD, blur_length)
        return self._upsample_map(self.maps["alpha"])

    @property
    def rating(self) -> int:
        """`sharpness` as 1 to 5 stars. A photo with 4 or more is sharp enough to keep."""
        return min(MAX_RATING, 1 + int(MAX_RATING * self.sharpness))

    def with_subject(self, subject: Subject) -> Segmentation:
        """Return a copy whose subject is `subject`, with the sharpness that its blur and `scene` give."""
        sharpness = compute_sharpness(subject, self.scene, self.shape)
        return replace(
            self, subject_kind=subject.kind, subject_box=subject.box, subject_blur=subject.blur, sharpness=sharpness
        )

    def summary(self) -> dict[str, Any]:
        """Return everything except the arrays, in JSON-serializable form."""
        return {
            **FILE_FORMAT.header,
            "width": self.shape[1],
            "height": self.shape[0],
            "scene": self.scene.value,
            "moving_share": np.count_nonzero(self.mask) / self.mask.size,
            "shake": self.shake,
            "shake_angle": self.shake_angle,
            "subject_kind": self.subject_kind and self.subject_kind.value,
            "subject_box": self.subject_box and list(self.subject_box),
            "subject_blur": self.subject_blur,
            "sharpness": self.sharpness,
            "rating": self.rating,
            "objects": [_serialize_object(moving_object) for moving_object in self.objects],
        }

    def save(self, path: BinaryTarget) -> None:
        """Write an `.npz` archive, which includes `preview`, to a path or an open binary file."""
        arrays: dict[str, Array] = {"mask": self.mask, "preview": self.preview}
        arrays |= {f"maps/{name}": values for name, values in self.maps.items()}
        arrays |= {f"kernels/{name}": values for name, values in self.kernels.to_arrays().items()}
        arrays |= {f"steps/{name}": values for name, values in self.steps.items()}
        write_archive(path, self.summary(), arrays)

    def _upsample_map(self, values: Array) -> FloatArray:
        return np.clip(resize(values.astype(np.float32), self.shape), 0, 1)

    def __repr__(self) -> str:
        return f"<Segmentation {self.scene}: {len(self.objects)} moving, shape {self.shape}, shake {self.shake:.1f} px>"


def load(path: BinarySource) -> Segmentation:
    """Read a result that `Segmentation.save` wrote, from a path, an open binary file or bytes."""
    header, arrays = read_archive(path, FILE_FORMAT)
    try:
        mask, scene, maps = arrays["mask"], Scene(header["scene"]), _select_by_prefix(arrays, "maps/")
        kernels = KernelField.from_arrays(_select_by_prefix(arrays, "kernels/"))
        if header["version"] < FILE_FORMAT.version:
            header = _upgrade_header(header, mask, arrays["preview"], kernels, maps)
        return Segmentation(
            mask=mask,
            scene=scene,
            objects=tuple(_deserialize_object(record) for record in header["objects"]),
            shake=header["shake"],
            shake_angle=header["shake_angle"],
            subject_kind=header["subject_kind"] and SubjectKind(header["subject_kind"]),
            subject_box=header["subject_box"] and Box(*header["subject_box"]),
            subject_blur=header["subject_blur"],
            sharpness=header["sharpness"],
            kernels=kernels,
            maps=maps,
            steps=_select_by_prefix(arrays, "steps/"),
            preview=arrays["preview"],
        )
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{get_source_name(path)}: a damaged result file ({error})") from error


def _serialize_object(moving_object: MovingObject) -> dict[str, Any]:
    """The keys belong to `FILE_FORMAT`, and do not follow the field names."""
    return {
        "box": list(moving_object.box),
        "area": moving_object.area,
        "angle": moving_object.angle,
        "length": moving_object.length,
        "score": moving_object.score,
        "mask": {"size": list(moving_object.shape), "counts": moving_object.run_lengths},
        "observed": _serialize_streak(moving_object.observed),
        "alternative": _serialize_streak(moving_object.alternative),
    }


def _deserialize_object(record: Mapping[str, Any]) -> MovingObject:
    left, top, right, bottom = record["box"]
    return MovingObject(
        (left, top, right, bottom),
        area=record["area"],
        angle=record["angle"],
        length=record["length"],
        score=record["score"],
        run_lengths=record["mask"]["counts"],
        observed=_deserialize_streak(record["observed"]),
        alternative=_deserialize_streak(record["alternative"]),
    )


def _serialize_streak(streak: Streak) -> dict[str, float]:
    return {"angle": streak.angle, "length": streak.length}


def _deserialize_streak(record: Mapping[str, float]) -> Streak:
    return Streak(record["angle"], record["length"])


def _upgrade_header(
    header: Mapping[str, Any], mask: Mask, preview: RGBImage, kernels: KernelField, maps: Mapping[str, Array]
) -> dict[str, Any]:
    """Add the keys that an earlier version lacks, derived from its arrays. Every stored value is kept."""
    scene, shape = Scene(header["scene"]), get_shape(mask)
    cells = KernelGrid.from_field(kernels, shape)
    moving_fraction = resize_nearest(mask, cells.grid).astype(np.float32)
    camera_blur = fit_camera_to_background(cells, resize_nearest(maps["layers"], cells.grid), moving_fraction)
    objects = measure_objects(preview, mask, maps["probability"], cells, camera_blur)
    derived_records = {(item.box, item.area): _serialize_object(item) for item in objects}
    records = [derived_records[tuple(record["box"]), record["area"]] | record for record in header["objects"]]
    subject = find_subject(cells, mask, objects, scene, header["shake"])
    derived = {
        "subject_kind": subject.kind,
        "subject_box": subject.box,
        "subject_blur": subject.blur,
        "sharpness": compute_sharpness(subject, scene, shape),
    }
    return {**derived, **header, "objects": records}


def _select_by_prefix(arrays: Mapping[str, Array], prefix: str) -> dict[str, Array]:
    return {name.removeprefix(prefix): values for name, values in arrays.items() if name.startswith(prefix)}
