import doctest
import importlib
import os
import shutil
import subprocess
import sys
import sysconfig
import zipfile

import pytest
from helpers import ROOT

import blurseg


def test_the_wheel_is_one_package_that_runs_from_anywhere(photo, tmp_path):
    source = shutil.copytree(
        ROOT, tmp_path / "source", ignore=shutil.ignore_patterns(".*", "build", "*.egg-info", "out", "runs")
    )
    subprocess.run([sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", tmp_path, source], check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {name.split("/")[0] for name in wheel.namelist()} == {
            "blurseg",
            f"blurseg-{blurseg.__version__}.dist-info",
        }
        assert max(item.file_size for item in wheel.infolist()) < 20e6
        wheel.extractall(tmp_path / "site")
    # -S skips the hook of the editable install, so only the wheel's own files can answer.
    path = os.pathsep.join([str(tmp_path / "site"), sysconfig.get_path("platlib")])
    subprocess.run(
        [sys.executable, "-S", "-m", "blurseg", "run", photo], cwd=photo.parent, env={"PYTHONPATH": path}, check=True
    )
    assert (photo.parent / "blurseg-out" / "photo.mask.png").exists()


def test_every_public_name_exists():
    assert all(getattr(blurseg, name).__name__.removeprefix("blurseg.") == name for name in blurseg.__all__)


@pytest.mark.parametrize("module", ["blur.operator", "blur.camera_motion", "blur.kernels"])
def test_the_docstring_examples_hold(module):
    failed, tried = doctest.testmod(importlib.import_module(f"blurseg.{module}"))
    assert failed == 0 < tried
