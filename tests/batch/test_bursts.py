import csv
import json
from pathlib import Path
from unittest.mock import Mock

import cv2
import numpy as np
import pytest
from helpers import list_files
from PIL import ExifTags, Image

from blurseg.batch import bursts
from blurseg.batch.burst_comparison import BurstFrame, compare_frames
from blurseg.batch.burst_grouping import MAX_FRAME_COUNT, Frame, group_sequence, split_sequences
from blurseg.batch.journal import JobJournal
from blurseg.batch.likeness import create_miniature
from blurseg.errors import InputError
from blurseg.io.outputs import JOURNAL_FILE_NAME

COMMAND = ["run", "photos", "-o", "out", "--save", "json,xmp", "--report", "--estimator", "classical"]


def create_texture(seed, shape=(120, 160)):
    """An RGB image with detail at every scale."""
    generator = np.random.default_rng(seed)
    layers = (generator.normal(size=(shape[0] // step + 1, shape[1] // step + 1, 3)) for step in (2, 5, 12, 30))
    total = sum(cv2.resize(layer, shape[::-1], interpolation=cv2.INTER_CUBIC) for layer in layers)
    return np.clip(128 + 22 * total, 0, 255).astype(np.uint8)


def blur_image(image, sigma):
    return cv2.GaussianBlur(image, (0, 0), sigma)


def group_images(images, seconds=None, cameras=None):
    frames = [
        Frame(index, cameras[index] if cameras else "", image.shape[:2], seconds[index] if seconds else None)
        for index, image in enumerate(images)
    ]
    groups = (
        group
        for sequence in split_sequences(frames)
        for group in group_sequence(sequence, lambda index: create_miniature(images[index]))
    )
    return sorted(sorted(frame.input_id for frame in group) for group in groups)


@pytest.fixture
def compare_images(tmp_path):
    def compare(images, subjects=None):
        frames = []
        for index, image in enumerate(images):
            Image.fromarray(image).save(path := tmp_path / f"{index}.bmp")
            frames.append(BurstFrame(path, image.shape[:2], *(subjects[index] if subjects else (None, None)), 1.0))
        return compare_frames(frames, encode_crops=False)

    return compare


def get_ranking(scores):
    return np.argsort([-score.relative_sharpness for score in scores], kind="stable").tolist()


def test_grouping_tolerates_blur_framing_and_exposure_without_exif():
    scene = create_texture(0, (150, 200))
    frames = [scene[:120, :160], blur_image(scene, 3)[20:140, 30:190], scene[10:130, 15:175] // 2]
    others = [create_texture(seed) for seed in range(1, 9)]
    blanks = [np.zeros((120, 160, 3), np.uint8)] * 2
    assert group_images([frames[0], *others, frames[1], frames[2], *blanks]) == [[0, 9, 10]]


def test_grouping_never_crosses_cameras_or_long_gaps():
    images = [create_texture(0)] * 6
    assert group_images(images, [0, 100, 1, 101, 50, 2], "aaaaab") == [[0, 2], [1, 3]]
    assert group_images(images[:2], [0, None]) == []


def test_grouping_does_not_chain():
    panorama = create_texture(0, (120, 1200))
    offsets = range(0, 1000, 20)
    groups = group_images([panorama[:, offset : offset + 160] for offset in offsets])
    assert len(groups) > 3
    assert all(offsets[group[-1]] - offsets[group[0]] < 160 for group in groups)
    assert group_images([panorama[:, :160]] * 16, range(0, 128, 8)) == [list(range(8)), list(range(8, 16))]
    assert list(map(len, group_images([panorama[:, :160]] * (MAX_FRAME_COUNT + 2)))) == [MAX_FRAME_COUNT, 2]


def test_ranking_follows_blur_and_not_noise_or_exposure(compare_images):
    scene = create_texture(0, (300, 400))
    noisy = np.clip(blur_image(scene, 1.4) + np.random.default_rng(0).normal(0, 12, scene.shape), 0, 255)
    streaked = cv2.blur(scene, (21, 1))
    images = [noisy.astype(np.uint8), streaked, np.roll(scene, 15, 1) // 2, blur_image(scene, 0.7)]
    assert get_ranking(compare_images(images)) == [2, 3, 0, 1]


def test_blur_below_one_preview_pixel_is_ranked(compare_images):
    scene = create_texture(0, (1000, 1500))
    assert get_ranking(compare_images([blur_image(scene, 0.8), scene])) == [1, 0]


@pytest.mark.parametrize(
    ("kind", "corners"),
    [("face", [(30, 40), (80, 60)]), ("moving_object", [(30, 40), (80, 60)]), (None, [(125, 75)] * 2)],
)
def test_sharp_subject_beats_sharp_background(compare_images, kind, corners):
    background, subject = create_texture(0, (300, 400)), create_texture(1, (150, 150))
    images, boxes = [background.copy(), blur_image(background, 5)], [(x, y, x + 150, y + 150) for x, y in corners]
    for image, (left, top, right, bottom), pixels in zip(images, boxes, (blur_image(subject, 3), subject), strict=True):
        image[top:bottom, left:right] = pixels
    scores = compare_images(images, [("sharpest_region", (300, 0, 400, 100)), (kind, kind and boxes[1])])
    assert get_ranking(scores) == [1, 0]
    if kind:
        np.testing.assert_allclose([score.box for score in scores], boxes, atol=3)


def write_frame(name, image, second, serial_number="1"):
    exif = Image.Exif()
    exif[ExifTags.Base.Model] = "Camera"
    tags = {
        ExifTags.Base.DateTimeOriginal: f"2026:05:01 10:00:{second:02}",
        ExifTags.Base.BodySerialNumber: serial_number,
    }
    exif.get_ifd(ExifTags.IFD.Exif).update(tags)
    Image.fromarray(image).save(f"photos/{name}.jpg", exif=exif, quality=95)


@pytest.fixture
def burst_photos(cli):
    """A burst of `a` and the sharper `c`, and `b` from another camera of the same model."""
    Path("photos").mkdir()
    write_frame("a", blur_image(create_texture(0), 3), 0)
    write_frame("b", create_texture(0), 1, serial_number="2")
    write_frame("c", blur_image(create_texture(0), 1), 2)


def read_outputs():
    return {name: Path("out", name).read_bytes() for name in list_files("out")}


def read_ranks():
    marks = {path.stem: json.loads(path.read_text())["burst"] for path in Path("out").glob("*.json")}
    return {stem: mark["rank"] for stem, mark in marks.items() if mark}


def test_best_frame_is_marked_in_every_output(cli, burst_photos):
    results = [json.loads(line) for line in cli(*COMMAND, "--json").stdout.splitlines()]
    assert results == [json.loads(Path(f"out/{name}.json").read_text()) for name in "abc"]
    assert [result["burst"] and result["burst"]["best"] for result in results] == [False, None, True]
    rows = csv.DictReader(Path("out/report.csv").read_text().splitlines())
    assert [(row["burst"], row["burst_best"]) for row in rows] == [("1", "0"), ("", ""), ("1", "1")]
    outputs = read_outputs()
    assert (b"blurseg burst other" in outputs["a.jpg.xmp"], b"blurseg burst best" in outputs["c.jpg.xmp"]) == (
        True,
    ) * 2
    assert b"burst" not in outputs["b.jpg.xmp"]


def test_reruns_reproduce_marked_outputs(cli, burst_photos, monkeypatch):
    cli(*COMMAND)
    expected = read_outputs()
    cli(*COMMAND)
    Path("out", JOURNAL_FILE_NAME).unlink()
    cli(*COMMAND)
    assert read_outputs() == expected
    monkeypatch.setattr(bursts, "group_sequence", Mock(side_effect=AssertionError))
    monkeypatch.setattr(bursts, "compare_frames", Mock(side_effect=AssertionError))
    assert "kept 3" in cli(*COMMAND, "--resume").stderr
    assert read_outputs() == expected


@pytest.mark.parametrize("options", [COMMAND, [option for option in COMMAND if option != "--report"]])
def test_resume_updates_marks_when_frames_are_added_or_deleted(cli, burst_photos, options):
    cli(*options)
    write_frame("d", create_texture(0), 3)
    assert "kept 3" in cli(*options, "--resume").stderr
    assert read_ranks() == {"d": 1, "c": 2, "a": 3}
    for name in "ad":
        Path(f"photos/{name}.jpg").unlink()
    cli(*options, "--resume")
    assert ("c" in read_ranks(), b"burst" in read_outputs()["c.jpg.xmp"]) == (False, False)


@pytest.mark.parametrize("has_journal", [True, False])
def test_edited_mark_is_preserved(cli, burst_photos, has_journal):
    cli(*COMMAND)
    edited = Path("out/a.json").read_text().replace('"best": false', '"best": true')
    Path("out/a.json").write_text(edited)
    if not has_journal:
        Path("out", JOURNAL_FILE_NAME).unlink()
    cli(*COMMAND)
    assert (Path("out/a.json").read_text(), read_ranks()["a.jpg"]) == (edited, 2)


def test_edit_between_job_and_marking_is_preserved(cli, burst_photos, monkeypatch):
    def edit_and_compare(*arguments):
        Path("out/a.json").write_text("mine")
        return compare_frames(*arguments)

    monkeypatch.setattr(bursts, "compare_frames", edit_and_compare)
    cli(*COMMAND)
    assert Path("out/a.json").read_text() == "mine"


def test_interrupted_marking_prints_json_and_resumes(cli, burst_photos, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(JobJournal, "update_record", Mock(side_effect=KeyboardInterrupt))
        process = cli(*COMMAND, "--json")
    assert (process.returncode, len(process.stdout.splitlines())) == (130, 3)
    cli(*COMMAND, "--resume")
    assert (read_ranks(), len(list_files("out"))) == ({"c": 1, "a": 2}, 8)


def test_failed_comparison_is_reported_and_retried(cli, burst_photos, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(bursts, "compare_frames", Mock(side_effect=InputError("unreadable")))
        assert "not compared: unreadable" in cli(*COMMAND).stderr
    assert (read_ranks(), Path("out/report.html").exists()) == ({}, True)
    cli(*COMMAND, "--resume")
    assert read_ranks() == {"c": 1, "a": 2}


@pytest.mark.parametrize("options", [["--save", "mask"], ["--no-bursts"], ["--json"]])
def test_run_without_burst_outputs_does_not_group(cli, burst_photos, monkeypatch, options):
    monkeypatch.setattr(bursts, "split_sequences", Mock(side_effect=AssertionError))
    assert cli("run", "photos", "--estimator", "classical", *options).returncode == 0
