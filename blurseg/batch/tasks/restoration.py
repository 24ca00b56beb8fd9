"""The tasks of `blurseg camera`, `deblur` and `changes`."""

from dataclasses import dataclass
from pathlib import Path

from blurseg.batch.identity import compute_fingerprint
from blurseg.batch.jobs import Job
from blurseg.batch.tasks.base import JobRecord, Task, get_path_fields
from blurseg.blur.camera_motion import CameraMotion
from blurseg.change_detection.detection import detect_changes
from blurseg.errors import InputError
from blurseg.estimators import MotionEstimator
from blurseg.imaging.arrays import RGBImage
from blurseg.io.capture import read_photo
from blurseg.io.files import write_json
from blurseg.io.images import read_image, validate_image_size
from blurseg.io.outputs import DEBLURRED_KIND_BY_FORMAT, write_array, write_image
from blurseg.io.pixels import to_rgb_image
from blurseg.render import motion as render_motion
from blurseg.render import segmentation as render
from blurseg.render.canvas import MAX_RENDER_SIDE
from blurseg.render.comparison import draw_comparison
from blurseg.restoration.deblurring import deblur, validate_strength
from blurseg.restoration.motion_estimation import estimate_motion, estimate_prepared_motion, resolve_motion_estimator
from blurseg.segmentation.preprocessing import prepare_photo

DEFAULT_ESTIMATOR = "refined"


@dataclass(frozen=True)
class _MotionTask(Task):
    estimator: str | None = None
    backend: str | None = None
    model_path: Path | None = None

    @property
    def _has_estimator_options(self) -> bool:
        return bool(self.estimator or self.backend or self.model_path)

    def _load_estimator(self) -> MotionEstimator:
        return resolve_motion_estimator(self.estimator or DEFAULT_ESTIMATOR, self.backend, self.model_path)


@dataclass(frozen=True)
class CameraTask(_MotionTask):
    command = "camera"

    def list_output_kinds(self, photo: Path) -> list[str]:
        return ["kernel", "motion", "trajectory"]

    def load_model(self) -> MotionEstimator:
        return self._load_estimator()

    def process_job(self, job: Job) -> JobRecord:
        photo = prepare_photo(job.photo)
        motion, image = estimate_prepared_motion(photo, self.model), photo.frame
        paths = self.prepare_output_paths(job)
        write_array(paths["kernel"], motion.kernel)
        motion.save(paths["motion"])
        write_image(paths["trajectory"], render_motion.draw_motion_summary(image, motion))
        summary = motion.summary() | get_path_fields(job, paths)
        return JobRecord(summary, fingerprint=compute_fingerprint(job.photo, image))


@dataclass(frozen=True)
class DeblurTask(_MotionTask):
    command = "deblur"
    motion_path: Path | None = None
    force: bool = False
    strength: float = 1.0
    format_name: str = "png"
    compare: bool = False

    def list_output_kinds(self, photo: Path) -> list[str]:
        return [DEBLURRED_KIND_BY_FORMAT[self.format_name], *(["comparison"] if self.compare else [])]

    def load_model(self) -> tuple[MotionEstimator, CameraMotion | None]:
        validate_strength(self.strength)
        if self.motion_path and self._has_estimator_options:
            raise InputError("--motion replaces the estimator, so it excludes --estimator, --backend and --model")
        return self._load_estimator(), CameraMotion.load(self.motion_path) if self.motion_path else None

    def process_job(self, job: Job) -> JobRecord:
        estimator, motion = self.model
        result = deblur(job.photo, motion, estimator, force=self.force, strength=self.strength)
        paths = self.prepare_output_paths(job)
        result.save(paths[DEBLURRED_KIND_BY_FORMAT[self.format_name]])
        if self.compare:
            write_image(paths["comparison"], draw_comparison(read_image(job.photo), read_image(result.image)))
        summary = result.summary() | get_path_fields(job, paths)
        return JobRecord(summary, fingerprint=compute_fingerprint(job.photo, result.image))


@dataclass(frozen=True)
class ChangesTask(_MotionTask):
    command = "changes"
    reference_path: Path = Path()

    def list_output_kinds(self, photo: Path) -> list[str]:
        return ["changes", "changes_overlay", "changes_json"]

    def load_model(self) -> tuple[RGBImage, MotionEstimator | None]:
        estimator = self._load_estimator() if self._has_estimator_options else None
        reference = read_image(self.reference_path)
        try:
            return validate_image_size(reference), estimator
        except InputError as error:
            raise InputError(f"{self.reference_path}: {error}") from error

    def process_job(self, job: Job) -> JobRecord:
        reference, estimator = self.model
        pixels, capture = read_photo(job.photo)
        image = to_rgb_image(pixels)
        motion = estimate_motion(image, estimator, capture=capture) if estimator else None
        changes = detect_changes(reference, image, motion)
        paths = self.prepare_output_paths(job)
        summary = changes.summary() | {"reference": str(self.reference_path)} | get_path_fields(job, paths)
        write_image(paths["changes"], changes.mask)
        overlay = render.draw_mask(changes.registered(image, MAX_RENDER_SIDE), changes.mask)
        write_image(paths["changes_overlay"], overlay)
        write_json(paths["changes_json"], summary)
        return JobRecord(summary, fingerprint=compute_fingerprint(job.photo, image))
