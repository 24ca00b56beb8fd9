"""Every photo or video that is not processed has a line on standard error."""

import shutil
from pathlib import Path

import pytest
from helpers import list_files


def test_skipped_files_in_a_directory_are_reported(cli, write_photo):
    write_photo("in/pair.jpg")
    for name in ("pair.NEF", "clip.mp4", ".hidden.jpg", "drawing.svg", "._pair.jpg", "notes.txt"):
        Path("in", name).write_text("contents")
    Path("in/link").symlink_to(".")
    process = cli("run", "in", "--save", "mask", "-o", "out")
    assert (process.returncode, list_files("out")) == (0, ["pair.mask.png"])
    reported = [line.partition(": skipped")[0] for line in process.stderr.splitlines()[:-1]]
    assert sorted(reported) == ["in/.hidden.jpg", "in/clip.mp4", "in/drawing.svg", "in/link", "in/pair.NEF"]


def test_damaged_raw_file_without_a_jpeg_fails_and_is_in_the_report(cli, write_photo):
    write_photo("in/a.jpg")
    Path("in/b.CR3").write_text("contents")
    process = cli("run", "in", "--report", "--save", "none", "-o", "out")
    assert (process.returncode, "error: in/b.CR3: " in process.stderr) == (1, True)
    assert "in/b.CR3" in Path("out/report.csv").read_text()


def test_renamed_deblurred_photo_is_an_input(cli, write_photo):
    cli("deblur", write_photo("a.jpg", "sharp"), "-o", "in")
    for name in ("best.png", "best.jpg.png"):
        shutil.copy("in/a.deblurred.png", f"in/{name}")
    assert len(cli("run", "in", "--save", "none").stdout.splitlines()) == 3
    process = cli("deblur", "in", "-o", "out")
    assert len(process.stdout.splitlines()) == 2
    assert "in/a.deblurred.png: skipped, already deblurred" in process.stderr


def test_skipped_outputs_are_reported(cli, write_photo):
    write_photo("in/a.jpg")
    cli("run", "in", "--save", "mask,colmap", "-o", "in")
    assert "in: skipped earlier outputs of blurseg (2)" in cli("run", "in", "--save", "none").stderr
    assert "in/a.mask.png: skipped" in cli("run", "in/a.jpg", "in/a.mask.png", "--save", "none").stderr


@pytest.mark.parametrize(("format_name", "suffix"), [("jpeg", "jpg"), ("tiff", "tif")])
def test_deblur_skips_its_outputs_in_every_format(cli, write_photo, format_name, suffix):
    cli("deblur", write_photo("a.jpg", "sharp"), "-o", "in", "--format", format_name)
    assert f"in/a.deblurred.{suffix}: skipped, already deblurred" in cli("deblur", "in", "-o", "out").stderr
