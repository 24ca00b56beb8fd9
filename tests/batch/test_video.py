import json
from dataclasses import replace
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from helpers import compute_iou, list_files
from PIL import Image

import blurseg
from blurseg.benchmarks.samples import get_true_mask
from blurseg.segmentation.result import MovingObject
from blurseg.segmentation.temporal_smoothing import SegmentedFrame, smooth_masks


def write_video(name, images):
    """Write `images` at 10 frames per second."""
    height, width, _ = images[0].shape
    codec = "MJPG" if name.endswith("avi") else "mp4v"
    writer = cv2.VideoWriter(name, cv2.VideoWriter.fourcc(*codec), 10, (width, height))
    for image in images:
        writer.write(np.ascontiguousarray(image[..., ::-1]))
    writer.release()


@pytest.fixture
def make_video(cli, sample):
    """Writes one frame per named scene, panning by 2 pixels per frame."""

    def write_scenes(name, scenes):
        write_video(name, [sample(scene).image[:, 2 * index : 2 * index + 608] for index, scene in enumerate(scenes)])

    return write_scenes


def read_json_lines(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def read_frame_times(path):
    with av.open(path) as container:
        return [frame.time for frame in container.decode(video=0)]


def test_every_third_frame_gets_mask_record_and_overlay_frame(cli, make_video, sample):
    make_video("clip.mp4", ["object"] * 7)
    Path("clip.mp4").rename("100%d é.mp4")
    for _ in range(2):  # the second run replaces the outputs of the first
        process = cli("run", "100%d é.mp4", "--every", 3, "-o", "out")
    assert (process.returncode, "3 frames: 3 moving_object" in process.stdout) == (0, True)
    mask_names = [f"100%d é.frames/00000{number}.mask.png" for number in (0, 3, 6)]
    assert list_files("out") == [*mask_names, "100%d é.jsonl", "100%d é.overlay.mp4"]
    records = read_json_lines("out/100%d é.jsonl")
    assert [(record["frame"], record["time"]) for record in records] == [(0, 0), (3, 0.3), (6, 0.6)]
    assert [record["files"]["mask"] for record in records] == [f"out/{name}" for name in mask_names]
    mask = np.asarray(Image.open(f"out/{mask_names[2]}")) > 0
    assert compute_iou(mask, get_true_mask(sample("object"))[:, 12:620]) > 0.8
    assert read_frame_times("out/100%d é.overlay.mp4") == pytest.approx([0, 0.3, 0.6])

    modification_time = Path("out/100%d é.jsonl").stat().st_mtime_ns
    assert cli("run", "100%d é.mp4", "--every", 3, "-o", "out", "--resume").returncode == 0
    assert Path("out/100%d é.jsonl").stat().st_mtime_ns == modification_time


def test_rerun_leaves_only_its_own_frames(cli, make_video):
    make_video("clip.avi", ["object"] * 3)
    cli("run", "clip.avi", "--save", "mask,blur", "-o", "out")
    assert len(list_files("out")) == 6
    cli("run", "clip.avi", "--save", "mask", "--every", 2, "-o", "out")
    assert list_files("out") == ["clip.frames/000000.mask.png", "clip.frames/000002.mask.png"]


def test_failed_rerun_keeps_earlier_outputs(cli, make_video, monkeypatch):
    def raise_error(*_):
        raise RuntimeError("estimator failure")

    make_video("clip.avi", ["object"] * 2)
    cli("run", "clip.avi", "-o", "out")
    expected = {name: Path("out", name).read_bytes() for name in list_files("out")}
    monkeypatch.setattr(blurseg.Segmenter, "segment", raise_error)
    process = cli("run", "clip.avi", "--every", 2, "-o", "out")
    assert (process.returncode, "estimator failure" in process.stderr) == (1, True)
    assert {name: Path("out", name).read_bytes() for name in list_files("out")} == expected
    assert [path.name for path in Path("out").iterdir() if path.is_dir()] == ["clip.frames"]


@pytest.mark.parametrize(("majority", "outlier"), [("object", "shallow_focus"), ("shallow_focus", "object")])
def test_smoothing_removes_single_frame_outlier(cli, make_video, majority, outlier):
    make_video("clip.avi", [majority] * 3 + [outlier] + [majority] * 2)
    for options, expected_state_count in (([], 2), (["--smooth"], 1)):
        cli("run", "clip.avi", "--save", "json", "-o", "out", *options)
        records = read_json_lines("out/clip.jsonl")
        assert [record["frame"] for record in records] == list(range(6))
        assert len({bool(record["objects"]) for record in records}) == expected_state_count


@pytest.fixture
def shaken_1080p(sample):
    """A 5-pixel shake, which is invisible at viewing scale."""
    image = np.tile(sample("sharp").image, (3, 3, 1))[:1080, :1920]
    return cv2.filter2D(image, -1, blurseg.composite_kernel(5, 0, 0))


def test_smoothing_repeats_shake_check_when_it_removes_an_object(shaken_1080p):
    segmenter = blurseg.Segmenter()
    result = segmenter.segment(shaken_1080p)
    mask = np.zeros_like(result.mask)
    mask[:300, :300] = True
    outlier = replace(result, mask=mask, objects=(MovingObject((0, 0, 300, 300), 300**2, 0, 10),))
    frames = [SegmentedFrame(None, shaken_1080p, item) for item in (result, outlier, result)]
    _, smoothed, _ = (frame.result for frame in smooth_masks(frames, segmenter.estimator))
    assert (smoothed.objects, smoothed.scene, smoothed.rating) == ((), "shake", 2)


def test_smoothing_ignores_a_letterbox(sample):
    image, segmenter = sample("fast_pan").image, blurseg.Segmenter()
    results = []
    for frame in (image, np.pad(image, [(150, 150), (0, 0), (0, 0)])):
        frames = [SegmentedFrame(None, frame, segmenter.segment(frame))] * 2
        results.append(next(smooth_masks(frames, segmenter.estimator)).result)
    plain, framed = results
    assert (framed.scene, framed.rating) == (plain.scene, plain.rating)
    assert framed.shake == pytest.approx(plain.shake, rel=0.02)
    assert np.mean(framed.mask[150:-150] != plain.mask) < 0.02
    assert framed.mask[150:-150].sum() == framed.mask.sum() > 0
    assert framed.blur[:140].max() < 0.5


def test_smoothing_keeps_full_resolution_shake(cli, shaken_1080p):
    write_video("clip.avi", [shaken_1080p] * 2)
    verdicts = []
    for options in ([], ["--smooth"]):
        cli("run", "clip.avi", "--save", "json", "-o", "out", *options)
        verdicts.append([(line["scene"], line["rating"], line["shake"]) for line in read_json_lines("out/clip.jsonl")])
    assert verdicts[0] == verdicts[1] == [("shake", 2, pytest.approx(5, abs=1))] * 2


def test_truncated_video_keeps_frames_and_reports_position(cli, make_video):
    make_video("clip.avi", ["object"] * 10)
    contents = Path("clip.avi").read_bytes()
    Path("clip.avi").write_bytes(contents[: len(contents) * 6 // 10])
    for _ in range(2):  # the second run replaces the outputs of the first
        process = cli("run", "clip.avi", "-o", "out")
    frame_count = len(read_json_lines("out/clip.jsonl"))
    (message,) = process.stderr.splitlines()
    assert (process.returncode, f"truncated: it stops at frame {frame_count} " in message) == (1, True)
    assert 4 <= frame_count == len(list_files("out/clip.frames")) == len(read_frame_times("out/clip.overlay.mp4"))
    assert len(list_files("out")) == frame_count + 2


def test_invalid_video_gets_one_error_line(cli, photo):
    Path("junk.mp4").write_text("junk")
    process = cli("run", "junk.mp4", photo, "-o", "out", "--save", "mask")
    assert (process.returncode, list_files("out")) == (1, ["photo.mask.png"])
    assert [line for line in process.stderr.splitlines() if "Wrote" not in line] == [
        "error: junk.mp4: not a video in a known format, or truncated before its index or first frame"
    ]
