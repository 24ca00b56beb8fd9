"""A run replaces a file only if it is the same input's unedited output."""

import csv
import json
import os
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
from helpers import STORED, list_files
from PIL import Image, ImageEnhance, PngImagePlugin

from blurseg.batch.journal import JobJournal, open_journal
from blurseg.io.outputs import JOURNAL_FILE_NAME

FIRST_TIME, SECOND_TIME = "2026:05:01 10:00:00", "2026:05:02 11:00:00"


def read_files(directory="out"):
    return {name: Path(directory, name).read_bytes() for name in list_files(directory)}


def read_report_photos(path):
    return [row["photo"] for row in csv.DictReader(Path(path).read_text().splitlines())]


def write_video(path, pattern):
    if not shutil.which("ffmpeg"):
        pytest.skip("ffmpeg is not installed")
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    source = ["-f", "lavfi", "-i", f"{pattern}=size=96x64:rate=4:duration=1"]
    subprocess.run(["ffmpeg", "-v", "error", *source, "-pix_fmt", "yuv420p", path], check=True)


@pytest.mark.parametrize(
    "command",
    [
        ["run", "--save", "mask,json,npz,colmap,xmp,coco", "--report"],
        ["run", "--save", "xmp-lightroom"],
        ["camera", "--estimator", "pose"],
        ["deblur", "--estimator", "pose"],
        ["changes", "reference.png"],
    ],
    ids=lambda command: command[0],
)
def test_separate_runs_keep_outputs_of_same_named_photos(cli, write_photo, command):
    write_photo("reference.png", "sharp")
    write_photo("cards/a/DSC.JPG", "sharp")
    write_photo("cards/b/DSC.JPG", "object")
    assert cli(*command, "cards/a", "-o", "out").returncode == 0
    first = read_files()
    assert cli(*command, "cards/b", "-o", "out").returncode == 0
    both = read_files()
    assert first.items() < both.items()
    assert len(both) == 2 * len(first)
    for card in "ab":
        assert cli(*command, f"cards/{card}", "-o", "out").returncode == 0
    assert read_files() == both


def test_separate_runs_keep_outputs_of_same_named_videos(cli):
    write_video("a/clip.mp4", "testsrc")
    write_video("b/clip.mp4", "smptebars")
    cli("run", "a/clip.mp4", "-o", "out")
    first = read_files()
    cli("run", "b/clip.mp4", "-o", "out")
    both = read_files()
    assert first.items() < both.items()
    assert len(both) == 2 * len(first) == 12
    cli("run", "a/clip.mp4", "-o", "out")
    assert list_files("out") == list(both)


@pytest.mark.parametrize("name", ["clip.jsonl", "clip.frames/000001.mask.png", "clip.frames/notes.txt"])
def test_edited_video_output_is_preserved(cli, name):
    write_video("clip.mp4", "testsrc")
    cli("run", "clip.mp4", "-o", "out")
    with Path("out", name).open("ab") as file:
        file.write(b"\n")
    before = read_files()
    assert "saved as clip.mp4.*" in cli("run", "clip.mp4", "-o", "out", "--every", 2).stdout
    assert before.items() < read_files().items()


@pytest.mark.parametrize("options", [[], ["--resume"]])
@pytest.mark.parametrize("name", ["a.json", "a.mask.png", "a.png.png", "report.csv", "report.html", "coco.json"])
def test_edited_output_is_preserved(cli, write_photo, name, options):
    command = ["run", write_photo("a.png"), "--save", "mask,json,colmap,coco", "--report", "-o", "out", *options]
    cli(*command)
    path, status = Path("out", name), Path("out", name).stat()
    path.write_bytes(path.read_bytes()[:-1] + b" ")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    edited, file_count = path.read_bytes(), len(list_files("out"))
    assert cli(*command).returncode == 0
    names = list_files("out")
    assert len(names) > file_count
    assert cli(*command).returncode == 0
    assert (path.read_bytes(), list_files("out")) == (edited, names)


def test_deblurred_photo_with_added_title_is_preserved(cli, write_photo):
    command = ["deblur", write_photo("a.jpg", "sharp"), "-o", "out"]
    cli(*command)
    with Path("out/a.deblurred.png").open("r+b") as file:
        file.seek(-12, os.SEEK_END)
        PngImagePlugin.putchunk(file, b"tEXt", b"Title\0Harbor")
        PngImagePlugin.putchunk(file, b"IEND")
    assert cli(*command).returncode == 0
    assert Image.open("out/a.deblurred.png").text["Title"] == "Harbor"
    assert list_files("out") == ["a.deblurred.png", "a.jpg.deblurred.png"]


@pytest.mark.parametrize(
    ("first", "second"),
    [({}, {"variant": 2}), ({"capture_time": FIRST_TIME}, {"capture_time": SECOND_TIME})],
    ids=["other image", "other capture time"],
)
def test_other_photo_at_same_path_gets_own_outputs(cli, write_photo, first, second):
    command = ["run", "card", "--report", "-o", "out"]
    write_photo("card/DSC.JPG", **first)
    cli(*command)
    before = read_files()
    write_photo("card/DSC.JPG", **second)
    cli(*command)
    assert before.items() < read_files().items()
    write_photo("card/DSC.JPG", **first)
    assert "kept 1" in cli(*command, "--resume").stderr
    assert len(list_files("out")) == 2 * len(before)


def test_retouched_photo_replaces_own_outputs(cli, write_photo):
    command = ["run", write_photo("a.jpg", capture_time=FIRST_TIME), "--report", "-o", "out"]
    cli(*command)
    before = read_files()
    ImageEnhance.Brightness(Image.open("a.jpg")).enhance(0.8).resize((300, 199)).save("a.jpg")
    cli(*command)
    assert list_files("out") == list(before)
    assert json.loads(Path("out/a.json").read_text())["width"] == 300


@pytest.mark.parametrize("moved", ["project", "project/out", "project/in"])
def test_outputs_are_recognized_after_a_move(cli, write_photo, monkeypatch, moved):
    write_photo("project/in/a.jpg")
    cli("run", "project/in", "--report", "-o", "project/out")
    Path(moved).rename("moved")
    photos, output = (Path(name.replace(moved, "moved")).absolute() for name in ("project/in", "project/out"))
    before = read_files(output)
    monkeypatch.chdir(photos)
    assert cli("run", ".", "--report", "-o", output).returncode == 0
    assert list_files(output) == list(before)
    assert read_report_photos(output / "report.csv") == ["a.jpg"]


def test_stem_is_stable_across_kinds_and_input_sets(cli, write_photo):
    write_photo("a/DSC.JPG")
    write_photo("b/DSC.JPG", variant=1)
    cli("run", "a", "--save", "mask", "-o", "out")
    cli("run", "b", "--save", "json", "-o", "out")
    assert list_files("out") == ["DSC.JPG.json", "DSC.mask.png"]
    cli("run", "a", "b", "--save", "mask,json", "-o", "out")
    cli("run", "b", "--save", "mask", "-o", "out", "--estimator", "classical")
    assert list_files("out") == ["DSC.JPG.json", "DSC.JPG.mask.png", "DSC.json", "DSC.mask.png"]


def test_deleted_journal_causes_neither_loss_nor_duplicates(cli, write_photo):
    write_photo("a/DSC.JPG")
    write_photo("b/DSC.JPG", variant=1)
    options = ["--save", "mask,json,npz,xmp,coco", "--report", "-o", "out"]
    cli("run", "a", *options)
    before = read_files()
    Path("out", JOURNAL_FILE_NAME).unlink()
    cli("run", "a", *options)
    assert read_files() == before
    Path("out", JOURNAL_FILE_NAME).unlink()
    cli("run", "b", *options)
    assert before.items() < read_files().items()


def test_outputs_written_but_not_journaled_are_adopted(cli, write_photo, monkeypatch):
    command = ["run", write_photo("a.jpg"), "-o", "out"]
    cli(*command, "--estimator", "classical")
    with monkeypatch.context() as patch:
        patch.setattr(JobJournal, "put_outcome", lambda *_: None)
        cli(*command)
    before = read_files()
    assert cli(*command, "--resume").returncode == 0
    assert read_files() == before
    assert "kept 1" in cli(*command, "--resume").stderr


def test_externally_named_outputs_keep_their_names(cli, write_photo):
    write_photo("in/a.jpg")
    for name in ("a.json", "a.jpg.json"):
        Path("in", name).write_text("{}")
    cli("run", "in", "--save", "json,colmap,xmp,xmp-lightroom", "-o", "in")
    assert {"a.jpg.png", "a.jpg.xmp", "a.xmp", "in-a.jpg.json"} < set(list_files("in"))


def test_sidecar_is_never_named_after_another_photo(cli, write_photo):
    write_photo("a/DSC.JPG")
    write_photo("b/DSC.JPG", variant=1)
    process = cli("run", "b", "--save", "xmp,xmp-lightroom", "-o", "a")
    assert list_files("a") == ["DSC.JPG", "b-DSC.JPG.xmp"]
    assert "other tools look for DSC.JPG.xmp" in process.stderr


def test_report_is_replaced_after_photos_are_added_or_deleted(cli, write_photo):
    for name in "ab":
        write_photo(f"in/{name}.jpg")
    Path("in/c.jpg").write_text("damaged")
    command = ["run", "in", "--report", "--save", "none", "-o", "out"]
    cli(*command)
    Path("in/b.jpg").unlink()
    write_photo("in/c.jpg")
    write_photo("in/d.jpg")
    cli(*command)
    assert list_files("out") == ["report.csv", "report.html"]
    assert "report-2.csv" in cli("run", "in/a.jpg", *command[2:]).stderr
    assert read_report_photos("out/report.csv") == ["in/a.jpg", "in/c.jpg", "in/d.jpg"]


def test_concurrent_run_is_refused(cli, write_photo):
    Path("out").mkdir()
    with open_journal(Path("out"), "run"):
        process = cli("run", write_photo("a.jpg"), "-o", "out")
    (line,) = process.stderr.splitlines()
    assert (process.returncode, "another blurseg run" in line, list_files("out")) == (2, True, [])
    assert cli("run", "a.jpg", "-o", "out").returncode == 0


def test_journal_has_no_images_and_resumed_report_is_complete(cli, write_photo):
    command = ["run", write_photo("a.jpg"), write_photo("b.png"), "--report", "--save", "none", "-o", "out"]
    cli(*command)
    Path("out/report.html").unlink()
    journal = Path("out", JOURNAL_FILE_NAME).read_bytes()
    assert not [marker for marker in (b"base64", b"JFIF", b"\x89PNG") if marker in journal]
    assert "kept 2" in cli(*command, "--resume").stderr
    page = Path("out/report.html").read_text()
    assert (page.count("data:image/jpeg"), page.count("data:image/png")) == (4, 2)


@pytest.mark.parametrize("is_edited", [False, True])
def test_version_1_journal_is_migrated(cli, is_edited):
    shutil.copytree(STORED / "journal-1", "copy", copy_function=shutil.copyfile)
    result_path, journal_path = Path("copy/out/moving.json"), Path("copy/out", JOURNAL_FILE_NAME)
    if is_edited:
        result_path.write_text(result_path.read_text().replace('"rating": 1', '"rating": 5'))
    before = read_files("copy/out")
    assert b"data:image" in journal_path.read_bytes()

    assert cli("run", "copy/photos", "-o", "copy/out", "--resume").returncode == 0
    assert cli("deblur", "copy/photos/sharp.jpg", "-o", "copy/out").returncode == 0
    after = read_files("copy/out")
    expected = {"moving.jpg.json", "moving.jpg.mask.png", "moving.jpg.overlay.jpg"} if is_edited else set()
    assert after.keys() - before.keys() == expected
    assert (after["moving.json"] == before["moving.json"]) == is_edited
    thumbnail = before["report.html"].partition(b"base64,")[2].partition(b'"')[0]
    journal = journal_path.read_bytes()
    assert not any(thumbnail[start : start + 40] in journal for start in range(0, len(thumbnail) - 40, 500))
    assert b"data:image" not in journal
    with closing(sqlite3.connect(journal_path)) as database:
        assert database.execute("PRAGMA user_version").fetchone() == (2,)


def test_summary_line_omits_files_not_written_for_videos(cli):
    write_video("clip.mp4", "testsrc")
    process = cli("run", "clip.mp4", "--save", "json,coco", "--report", "-o", "out")
    assert list_files("out") == ["clip.jsonl"]
    assert process.stderr.splitlines()[-1] == "Wrote json for 1 input to out"
    assert "--report covers only photos" in process.stderr
