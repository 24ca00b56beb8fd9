"""The task of `blurseg run`."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from PIL import ExifTags

from blurseg.batch.burst_marks import read_burst_mark
from blurseg.batch.identity import compute_fingerprint, read_exif_text
from blurseg.batch.jobs import Job
from blurseg.batch.likeness import create_miniature
from blurseg.batch.tasks.base import JobRecord, ResultJson, SummaryExtras, Task, get_path_fields
from blurseg.errors import InputError
from blurseg.exports import coco, colmap, contact_sheet, xmp
from blurseg.imaging.arrays import Array, RGBImage, share_pyramid
from blurseg.io.capture import CaptureInfo
from blurseg.io.files import write_json
from blurseg.io.images import read_image
from blurseg.io.outputs import SIDECAR_KINDS, write_image
from blurseg.render import segmentation as render
from blurseg.segmentation.preprocessing import PreparedPhoto, prepare_photo
from blurseg.segmentation.result import Segmentation
from blurseg.segmentation.segmenter import Segmenter

IMAGE_RENDERERS: dict[str, Callable[[RGBImage, Segmentation], Array]] = {
    "mask": lambda _, result: result.mask,
    "mid-mask": lambda _, result: result.mid_exposure_mask,
    "overlay": render.overlay,
    "cutout": render.cutout,
    "alpha": lambda _, result: render.to_uint8(result.alpha),
    "blur": lambda _, result: render.to_uint8(result.blur),
    "depth": render.depth,
    "kernels": render.kernel_grid,
    "steps": render.steps,
}
NATIVE_KINDS = (*IMAGE_RENDERERS, "json", "npz")
EXPORT_KINDS = ("colmap", *SIDECAR_KINDS, "coco")
"""Other tools act on these files as soon as they exist, so `all` excludes them."""
MARKED_KINDS = frozenset({"json", *SIDECAR_KINDS})
"""The files that name a photo's rank in its burst."""


def parse_kinds(text: str) -> tuple[str, ...]:
    """The output kinds in a comma-separated list such as "mask,json", in canonical order."""
    supported = (*NATIVE_KINDS, *EXPORT_KINDS)
    requested = {word.strip().lower() for word in text.split(",")} - {"", "none"}
    if unknown := requested - {*supported, "all"}:
        raise InputError(f"--save has an unknown kind {min(unknown)!r}; choose from {', '.join(supported)}, all, none")
    if "all" in requested:
        requested.update(NATIVE_KINDS)
    return tuple(kind for kind in supported if kind in requested)


@dataclass(frozen=True)
class SegmentTask(Task):
    """Segments photos. `margin` (in pixels) and `strict` apply to the COLMAP mask."""

    command = "run"
    output_kinds: tuple[str, ...] = ()
    method: str = "hybrid"
    estimator: str | None = None
    backend: str | None = None
    model_path: Path | None = None
    write_report: bool = False
    margin: float | None = None
    strict: bool = False
    sensitivity: float | None = None
    # These two are not in `settings_key`: bursts are marked after the jobs, also in the results that --resume keeps.
    find_bursts: bool = field(default=True, compare=False)
    print_json: bool = field(default=False, compare=False)

    @property
    def has_burst_output(self) -> bool:
        return self.print_json or self.write_report or not MARKED_KINDS.isdisjoint(self.output_kinds)

    def list_output_kinds(self, photo: Path) -> list[str]:
        return [kind for kind in self.output_kinds if kind != "coco"]

    def load_model(self) -> Segmenter:
        return Segmenter(self.estimator, self.method, self.backend, self.model_path, self.sensitivity)

    def process_job(self, job: Job) -> JobRecord:
        photo = prepare_photo(job.photo)
        with share_pyramid(photo.frame):  # the estimator, the preview and each rendering downscale it
            return self._write_outputs(job, photo, self.model.segment_prepared(photo))

    def _write_outputs(self, job: Job, photo: PreparedPhoto, result: Segmentation) -> JobRecord:
        image, _, capture = photo
        paths, notes = self.prepare_output_paths(job), []
        # Bursts are marked after all jobs. An unverified output can be reproduced only with the mark that it has.
        for kind in SIDECAR_KINDS:
            if kind in paths:
                is_best = xmp.read_burst_keyword(paths[kind]) if paths[kind] in job.unverified_paths else None
                if not xmp.write_sidecar(paths[kind], result, job.photo, is_best):
                    notes.append(f"{paths.pop(kind)}: not written, since your own sidecar or rating takes precedence")
        summary = result.summary() | get_path_fields(job, paths)
        for kind, path in paths.items():
            if kind in IMAGE_RENDERERS:
                write_image(path, IMAGE_RENDERERS[kind](image, result))
            elif kind == "colmap":
                write_image(path, colmap.build_mask(job.photo, result, self.margin, self.strict))
            elif kind == "npz":
                result.save(path)
            elif kind == "json":
                write_json(path, summary | {"burst": read_burst_mark(path) if path in job.unverified_paths else None})
        if not job.unverified_paths:  # otherwise the missing key makes `BurstMarker` rewrite the files
            summary["burst"] = None

        return JobRecord(
            summary,
            notes,
            self._build_extras(job, result, capture),
            fingerprint=compute_fingerprint(job.photo, image),
            images=_encode_report_images(image, summary) if self.write_report else {},
            miniature=create_miniature(image) if self.find_bursts and self.has_burst_output else None,
        )

    def restore_record(self, job: Job, record: JobRecord) -> JobRecord:
        if not self.write_report:
            return record
        image = read_image(job.photo)
        return replace(record, images=_encode_report_images(image, record.result), miniature=create_miniature(image))

    def _build_extras(self, job: Job, result: Segmentation, capture: CaptureInfo) -> SummaryExtras:
        extras = SummaryExtras()
        if "coco" in self.output_kinds:
            extras["annotations"] = coco.build_annotations(result)
        if self.write_report and result.objects:
            extras["thumbnail_mask"] = contact_sheet.encode_mask_runs(result.mask)
        if capture.capture_time:
            extras["capture_time"] = capture.capture_time.isoformat()
        if capture.camera_model:
            extras["camera"] = f"{capture.camera_model} {read_exif_text(job.photo, ExifTags.Base.BodySerialNumber)}"
        return extras


def _encode_report_images(image: RGBImage, result: ResultJson) -> contact_sheet.ReportImages:
    burst = result.get("burst")
    center = burst["crop_center"] if burst else contact_sheet.find_crop_center(image, result["subject_box"])
    return contact_sheet.encode_images(image, center)
