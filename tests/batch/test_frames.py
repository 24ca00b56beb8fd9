"""`blurseg frames`."""

import json
import weakref
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from helpers import list_files
from PIL import Image
from skimage.data import astronaut

from blurseg.batch.tasks import frames
from blurseg.benchmarks.samples import get_true_mask
from blurseg.io.video import open_video_reader

SCENE = astronaut()[::2, ::2]
BLACK = None


def write_video(name, images, rotation=0, pixel_aspect_ratio=1):
    """Write `images` as H.264 at 10 frames per second."""
    with av.open(name, "w") as container:
        stream = container.add_stream("libx264", 10, {"preset": "ultrafast", "crf": "18"})
        stream.cctx.height, stream.cctx.width = images[0].shape[:2]
        stream.cctx.sample_aspect_ratio = Fraction(pixel_aspect_ratio)
        stream.set_display_rotation(rotation)
        for image in images:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(image), "rgb24")))
        container.mux(stream.encode(None))


def make_video(name, blur_lengths, **options):
    """A pan whose frames have these horizontal blurs in pixels, or are black."""
    images = [
        cv2.blur(SCENE, (length or 1, 1))[:128, 3 * index : 3 * index + 160] * np.uint8(length is not BLACK)
        for index, length in enumerate(blur_lengths)
    ]
    write_video(name, images, **options)
    return images


def read_entries(path="out/clip.frames.json"):
    return json.loads(Path(path).read_text())["frames"]


def list_expected_files(stem, numbers, image_format="jpg"):
    images = [f"images/{stem}/{number:06}.{image_format}" for number in numbers]
    return [f"{stem}.frames.json", *images, *(f"masks{name.removeprefix('images')}.png" for name in images)]


def test_sharpest_frame_of_each_interval_is_saved_and_blank_frames_are_not(cli):
    make_video("clip.mp4", [5, 1, 3, *[BLACK, 13, BLACK], *[BLACK] * 3, 3, 7])
    process = cli("frames", "clip.mp4", "--interval", 0.3, "-o", "out", "--json")
    assert (process.returncode, json.loads(process.stdout)["decoded_frames"]) == (0, 11)
    assert list_files("out") == list_expected_files("clip", [1, 4, 9])
    entries = read_entries()
    assert [(entry["frame"], entry["time"]) for entry in entries] == [(1, 0.1), (4, 0.4), (9, 0.9)]
    assert entries[0]["score"] > entries[2]["score"] > entries[1]["score"]
    assert sorted(entry[key] for entry in entries for key in ("image", "mask")) == list_files("out")[1:]


def test_mask_is_zero_on_the_moving_object(cli, sample):
    write_video("clip.mp4", [sample("object").image])
    cli("frames", "clip.mp4", "-o", "out")
    usable, moving = np.asarray(Image.open("out/masks/clip/000000.jpg.png")) > 0, get_true_mask(sample("object"))
    assert usable[moving].mean() < 0.1 < 0.8 < usable[~moving].mean()


@pytest.mark.parametrize(("rotation", "pixel_aspect_ratio", "size"), [(90, 2, (128, 320)), (0, 0.5, (160, 256))])
def test_frames_are_upright_with_square_pixels(cli, rotation, pixel_aspect_ratio, size):
    [image] = make_video("clip.mp4", [1], rotation=rotation, pixel_aspect_ratio=pixel_aspect_ratio)
    cli("frames", "clip.mp4", "--format", "png", "-o", "out")
    saved = Image.open("out/images/clip/000000.png")
    assert saved.size == Image.open("out/masks/clip/000000.png.png").size == size
    assert np.abs(np.asarray(saved, float) - cv2.resize(np.rot90(image, rotation // 90), size)).mean() < 6


def test_rerun_leaves_only_its_own_frames_and_resume_skips(cli):
    make_video("clip.mp4", [1, 5, 3, 7])
    cli("frames", "clip.mp4", "--interval", 0.2, "-o", "out")
    assert "kept 1 from before" in cli("frames", "clip.mp4", "--interval", 0.2, "-o", "out", "--resume").stderr
    assert "kept" not in cli("frames", "clip.mp4", "--interval", 1, "-o", "out", "--resume").stderr
    assert list_files("out") == list_expected_files("clip", [0])


@pytest.mark.parametrize("name", ["images/clip/000000.jpg", "images/clip/own.jpg", "masks/clip/000000.jpg.png"])
def test_edited_or_added_file_is_kept(cli, name):
    make_video("clip.mp4", [1, 5])
    cli("frames", "clip.mp4", "-o", "out")
    Path("out", name).write_text("edited")
    assert "saved as clip.mp4.*" in cli("frames", "clip.mp4", "-o", "out", "--resume").stdout
    assert Path("out", name).read_text() == "edited"
    assert set(list_expected_files("clip.mp4", [0])) < set(list_files("out"))


def test_file_added_during_a_rerun_is_kept(cli, monkeypatch):
    make_video("clip.mp4", [1, 5])
    cli("frames", "clip.mp4", "-o", "out")

    def add_file(luma):
        Path("out/images/clip/own.jpg").write_text("added")
        return 1.0

    monkeypatch.setattr(frames, "measure_frame_sharpness", add_file)
    assert cli("frames", "clip.mp4", "-o", "out").returncode == 0
    expected = [*list_expected_files("clip", [0]), "images/clip/own.jpg", *list_expected_files("clip.mp4", [0])]
    assert list_files("out") == sorted(expected)


def test_bad_videos_fail_in_one_line_each_and_the_others_are_processed(cli):
    make_video("clip.mp4", [1])
    make_video("black.mp4", [BLACK] * 2)
    make_video("cut.mkv", [1] * 20)
    Path("cut.mkv").write_bytes(Path("cut.mkv").read_bytes()[: Path("cut.mkv").stat().st_size * 3 // 4])
    Path("text.mp4").write_text("contents")
    process = cli("frames", "black.mp4", "cut.mkv", "missing.mp4", "text.mp4", "clip.mp4", "--interval", 9, "-o", "out")
    errors = [line for line in process.stderr.splitlines() if line.startswith("error: ")]
    assert (process.returncode, len(errors)) == (1, 4)
    assert ("all 2 frames are blank" in errors[0], "truncated" in errors[1]) == (True, True)
    assert len(read_entries("out/cut.frames.json")) == len(read_entries()) == 1
    assert len(list_files("out")) == 6


@pytest.mark.parametrize("interval", ["0", "-1", "nan", "inf"])
def test_invalid_interval_is_rejected(cli, interval):
    process = cli("frames", "clip.mp4", "--interval", interval)
    assert (process.returncode, "--interval must be" in process.stderr) == (2, True)


def test_selection_converts_only_selected_frames_and_retains_none(tmp_path, monkeypatch):
    make_video(str(tmp_path / "clip.mp4"), [3, 1] * 10)
    with open_video_reader(tmp_path / "clip.mp4") as reader:
        converted, convert_to_rgb = [], reader.convert_to_rgb
        monkeypatch.setattr(
            reader, "convert_to_rgb", lambda frame: converted.append(frame.number) or convert_to_rgb(frame)
        )
        images = [weakref.ref(selected.frame.image) for selected in frames.select_sharpest_frames(reader, 0.2)]
    assert converted == list(range(1, 20, 2))
    assert not any(image() is not None for image in images)
