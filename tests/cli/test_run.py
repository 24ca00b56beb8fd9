import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import compute_iou, list_files
from PIL import Image

import blurseg
from blurseg.benchmarks.samples import get_true_mask


def test_run_writes_mask_overlay_and_json(cli, photo, sample):
    process = cli("run", photo, "-o", "out")
    assert process.returncode == 0
    assert process.stdout.startswith(f"{photo}: moving_object, 1 object")
    assert "out" in process.stderr
    assert list_files("out") == ["photo.json", "photo.mask.png", "photo.overlay.jpg"]
    mask = np.asarray(Image.open("out/photo.mask.png"))
    assert np.unique(mask).tolist() == [0, 255]
    assert compute_iou(mask > 0, get_true_mask(sample("object"))) > 0.8


def test_save_all_writes_every_kind_and_stdout_has_only_json(cli, photo):
    record = json.loads(cli("run", photo, "-o", "out", "--save", "all", "--json").stdout)
    assert record == json.loads(Path("out/photo.json").read_text())
    assert record["scene"] == blurseg.load("out/photo.npz").scene == "moving_object"
    assert len(record["files"]) == len(list_files("out")) == 11
    mask, mid_mask = (np.asarray(Image.open(record["files"][kind])) for kind in ("mask", "mid-mask"))
    assert (mid_mask <= mask).all()
    assert 0.8 * mask.sum() < mid_mask.sum() < mask.sum()
    for kind in ("overlay", "cutout", "alpha", "blur", "depth", "kernels"):
        image = np.asarray(Image.open(record["files"][kind]))
        assert image.shape[:2] == (424, 640)
        assert image.std() > 10
    assert np.asarray(Image.open("out/photo.cutout.png"))[0, 0].tolist() == [0, 0, 0, 0]


def test_invalid_inputs_print_one_line_each_and_do_not_fail_others(cli, photo):
    photo.with_name("empty.jpg").touch()
    photo.with_name("junk.jpg").write_text("junk")
    photo.with_name("half.png").write_bytes(photo.read_bytes()[:9000])
    Image.new("RGB", (3, 3)).save(photo.with_name("tiny.png"))
    Path("nothing").mkdir()
    process = cli("run", "missing.jpg", "in", "nothing", "-o", "out", "--save", "mask")
    assert process.returncode == 1
    assert list_files("out") == ["photo.mask.png"]
    errors = [line for line in process.stderr.splitlines() if not line.startswith("Wrote")]
    causes = {
        "nothing": "no photos",
        "missing": "No such file",
        "empty": "is empty",
        "half": "truncated",
        "junk": "not an image",
        "tiny": "too small",
    }
    for line, (name, cause) in zip(errors, causes.items(), strict=True):
        assert name in line
        assert cause in line


def test_photos_with_same_stem_get_distinct_outputs(cli, photo):
    Path("other").mkdir()
    for name in ("in/photo.JPG", "other/photo.png", "other/alone.png"):
        shutil.copy(photo, name)
    process = cli("run", "in", "other", photo, "-o", "out", "--save", "json")
    assert process.returncode == 0
    assert list_files("out") == ["alone.json", "in-photo.png.json", "other-photo.png.json", "photo.JPG.json"]
    assert json.loads(Path("out/other-photo.png.json").read_text())["photo"] == "other/photo.png"


def test_rerun_skips_earlier_outputs(cli, photo):
    cli("run", "in", "-o", "in", "--save", "all")
    before = list_files("in")
    for inputs in (["in"], sorted(Path("in").iterdir())):
        process = cli("run", *inputs, "-o", "in", "--save", "all")
        assert (process.returncode, len(process.stdout.splitlines()), list_files("in")) == (0, 1, before)


@pytest.mark.parametrize("name", ["photo.mask.png", "photo.json"])
def test_user_file_is_not_overwritten(cli, photo, name):
    shutil.copy(photo, photo.with_name(name))
    process = cli("run", "in", "-o", "in")
    assert process.returncode == 0
    assert photo.with_name(name).read_bytes() == photo.read_bytes()
    assert "saved as photo.png.*" in process.stdout
    assert photo.with_name("photo.png.mask.png").exists()


def test_subdirectories_are_mirrored_and_hidden_files_are_skipped(cli, photo):
    Path("in/day").mkdir()
    shutil.copy(photo, "in/day/photo.png")
    Path("in/._photo.png").write_text("resource fork")
    assert cli("run", "in", "-o", "out", "--save", "mask").returncode == 0
    assert list_files("out") == ["day/photo.mask.png", "photo.mask.png"]


@pytest.mark.parametrize("stem", ["café au lait 📷", "[bold red]a[link=x]", "a\x1b[2Jb\nc", "v1.2.final", "\udcff"])
def test_file_name_is_escaped_in_terminal(cli, photo, stem):
    photo.rename(photo.with_name(f"{stem}.png"))
    process = cli("run", "in", "-o", "out")
    assert Path(f"out/{stem}.mask.png").exists()
    assert process.stdout.startswith(f"in/{stem if stem.isprintable() else ascii(stem)[1:-1]}.png: ")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--save", "mask,sketch"], "sketch"),
        (["--estimator", "magic"], "choose from"),
        (["--method", "magic"], "hybrid"),
        (["--backend", "magic"], "onnx, tensorflow"),
        (["--model", "missing.onnx"], "no such file"),
        (["--model", "in/photo.png"], "not an ONNX model"),
        (["-o", "in/photo.png"], "not a directory"),
        (["-o", "in/photo.png/deeper"], "Not a directory"),
    ],
)
def test_invalid_option_prints_one_line(cli, photo, options, cause):
    process = cli("run", photo, *options)
    assert process.returncode != 0
    (line,) = process.stderr.splitlines()
    assert cause in line


@pytest.mark.parametrize("command", [["run", "a.jpg", "--backend", "tensorflow"], ["export"], ["train", "."]])
def test_missing_extra_prints_install_command(cli, monkeypatch, command):
    monkeypatch.setitem(sys.modules, "tensorflow", None)
    process = cli(*command)
    assert process.returncode != 0
    assert 'pip install ".[tensorflow]"' in process.stderr


def test_version(cli):
    assert cli("--version").stdout == f"blurseg {blurseg.__version__}\n"


@pytest.mark.parametrize(
    ("command", "excluded_modules"),
    [("--help", "numpy"), ("run in -o out", "tensorflow keras pymatting sklearn scipy")],
)
def test_command_avoids_unneeded_imports(photo, tmp_path, command, excluded_modules):
    python = [sys.executable, "-X", "importtime", "-m", "blurseg"]
    process = subprocess.run([*python, *command.split()], cwd=tmp_path, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in process.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & set(excluded_modules.split())


def test_decoder_diagnostics_are_suppressed(cli, photo):
    Image.open(photo).save("bad.tif", compression="tiff_lzw")
    data = Path("bad.tif").read_bytes()
    Path("bad.tif").write_bytes(data[:5000] + b"\xff" * 3000 + data[8000:])
    (line,) = cli("run", "bad.tif").stderr.splitlines()
    assert "bad.tif: damaged" in line
