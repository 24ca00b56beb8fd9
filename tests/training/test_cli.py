import json
import shutil
from pathlib import Path

import keras
import numpy as np
import pytest
from PIL import Image

from blurseg.backends.networks.registry import BUILDERS
from blurseg.backends.networks.weights import Weights
from blurseg.backends.runtimes.loader import WEIGHTS_DIRECTORY
from blurseg.backends.specs.dense import KERNEL_HEAD_SPLITS, SIGMAS
from blurseg.training.weights import save_weights


def test_train_export_and_run(cli, photo_directory, photo):
    assert cli("train", photo_directory, "-o", "run", "--steps", 2, "--batch", 2, "--size", 64, 96).returncode == 0
    assert Image.open("run/loss.png").width > 300
    before, after = (
        Weights.read(path).arrays["maps/bias"] for path in (WEIGHTS_DIRECTORY / "dense.npz", "run/weights.npz")
    )
    assert 0 < np.abs(after - before).max() < 1e-3
    assert cli("export", "run", "-o", "mine.onnx").returncode == 0
    assert json.loads(cli("run", photo, "--model", "mine.onnx", "--json").stdout)["scene"] == "moving_object"
    assert "dense network" in cli("run", photo, "--model", "mine.onnx", "--estimator", "patch").stderr
    assert "--resume" in cli("train", photo_directory, "-o", "run").stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing"], "not a directory"),
        (["empty"], "no photos"),
        (["in"], "at least two"),
        (["broken"], "junk.jpg"),
        (["mismatched"], "mask has shape (70, 70)"),
        (["good", "--resume"], "checkpoint.npz"),
        (["good", "--start", "in/photo.png"], "not a blurseg weights file"),
        (["good", "--start", WEIGHTS_DIRECTORY / "patch.npz"], "patch network"),
        (["good", "--network", "magic"], "dense, patch"),
        (["good", "--size", 100, 100], "multiples"),
        (["good", "--reuse", 3], "multiple of --reuse"),
        (["good", "--gyro", "empty"], "traces"),
        ([], "give a directory"),
        (["--real", "missing"], "not a directory"),
        (["--real", "good"], "no photos in a subdirectory named still"),
        (["--real", "corrupt"], "junk.jpg"),
        (["--real", "moving"], "need sharp photos"),
        (["--real", "moving", "--network", "pose"], "only the dense and the patch network"),
        (["--real", "moving", "--real-fraction", 1], "less than 1, not 1"),
        (["--real", "moving", "--real-fraction", 0], "greater than 0"),
        (["--real", "moving", "--real-fraction", "nan"], "not nan"),
        (["--real", "moving", "--teacher", WEIGHTS_DIRECTORY / "patch.onnx"], "patch network"),
        (["--real", "moving", "--teacher", "missing.npz"], "missing.npz"),
        (["good", "--real-fraction", 0.5], "need --real"),
    ],
)
def test_train_rejects_invalid_arguments(cli, photo, photo_directory, arguments, message):
    for name in ("good", "broken", "mismatched"):
        shutil.copytree(photo_directory, name)
    Path("empty").mkdir()
    Path("broken/junk.jpg").write_text("junk")
    shutil.copytree("broken", "corrupt/still")
    shutil.copytree("in", "moving/streaked")
    Image.new("L", (70, 70)).save("mismatched/a.png")
    process = cli("train", *arguments, "-o", "run")
    assert process.returncode == 2
    assert message in process.stderr.splitlines()[-1]
    assert not Path("run").exists()


def test_export_rejects_other_keras_backends(cli, monkeypatch):
    monkeypatch.setattr("keras.backend.backend", lambda: "jax")
    process = cli("export", WEIGHTS_DIRECTORY / "patch.npz", "-o", "mine.onnx")
    assert process.returncode == 2
    assert "KERAS_BACKEND=tensorflow" in process.stderr


def test_pose_network_trains_exports_and_runs(cli, photo_directory, photo):
    options = ["--network", "pose", "--steps", 2, "--batch", 6]
    assert "weights, reblur" in cli("train", photo_directory, *options, "--without", "magic").stderr
    assert cli("train", photo_directory, *options, "--without", "reblur", "-o", "run").returncode == 0
    assert cli("export", "run", "-o", "mine.onnx").returncode == 0
    assert cli("camera", photo, "--estimator", "pose", "--model", "mine.onnx").returncode == 0


def build_stub_dense_model(bfloat16=False):
    """Return a linear network with the dense network's outputs, which compiles in a fraction of the time."""
    image = keras.Input((None, None, 3), name="image")
    features = keras.layers.AveragePooling2D(4)(image / 255)
    outputs = {
        "maps": keras.layers.Conv2D(3, 1, name="maps")(features),
        "kernel": keras.layers.Conv2D(KERNEL_HEAD_SPLITS[1] + len(SIGMAS), 1, 2, name="kernel")(features),
        "story": keras.layers.Dense(3, name="story")(keras.layers.GlobalAveragePooling2D()(features)),
    }
    return keras.Model(image, outputs, name="dense")


def test_train_on_false_alarms_alone_and_resume(cli, photo_directory, monkeypatch):
    monkeypatch.setitem(BUILDERS, "dense", build_stub_dense_model)
    save_weights("initial.npz", build_stub_dense_model())
    for name in ("still", "unsure"):
        Path("real", name).mkdir(parents=True)
        shutil.copy(photo_directory / "a.jpg", Path("real", name))
    options = ["--real", "real", "--real-fraction", 0.5, "--start", "initial.npz", "--batch", 2]
    process = cli("train", *options, "-o", "run", "--steps", 1, "--size", 64, 64)
    assert process.returncode == 0
    assert "unsure: its name is not one of" in process.stderr
    assert "on 1 real photo (1 still)" in process.stderr

    process = cli("train", "-o", "run", "--resume", "--steps", 2, "--size", 64, 64)
    assert "on 1 real photo (1 still)" in process.stderr
    state = Weights.read("run/checkpoint.npz").state
    assert (state["progress"]["step"], state["plan"]["rate"]) == (2, 1e-4)
    assert state["plan"]["real"] == {
        "directories": [str(Path("real").absolute())],
        "fraction": 0.5,
        "teacher": str(Path("initial.npz").absolute()),
        "sources": [],
    }
