import os
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT
from hypothesis import settings
from PIL import Image
from skimage.data import astronaut

import blurseg
from blurseg.benchmarks import samples
from blurseg.cli import main

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def sample():
    """The fixed scenes, by name."""
    return cache(samples.build_sample)


@pytest.fixture(scope="session")
def result(sample):
    return blurseg.segment(sample("oblique_object").image)


@pytest.fixture
def photo(sample, tmp_path):
    """A file in which one object moves."""
    path = tmp_path / "in" / "photo.png"
    path.parent.mkdir()
    Image.fromarray(sample("object").image).save(path, compress_level=1)
    return path


@pytest.fixture(scope="session")
def data():
    """The research data sets, which are not part of the project."""
    directory = Path(os.environ.get("BLURSEG_DATA", ROOT.parent / "shared" / "data"))
    if not (directory / "cuhk").is_dir():
        pytest.skip("the real data sets are absent; set BLURSEG_DATA to their directory")
    return directory


@pytest.fixture
def cli(monkeypatch, capfd, tmp_path):
    """Runs the command in this process and in a scratch directory."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["blurseg", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return subprocess.CompletedProcess(arguments, stop.value.code or 0, *capfd.readouterr())

    return run


@pytest.fixture(scope="session")
def photo_directory(sample, tmp_path_factory):
    """A training directory: two photos with masks and one without."""
    directory, image = tmp_path_factory.mktemp("photos"), Image.fromarray(sample("sharp").image)
    mask = Image.fromarray(samples.get_true_mask(sample("pan")))
    for name, box in (("a", (200, 0, 640, 424)), ("b", (160, 40, 640, 400))):
        image.crop(box).save(directory / f"{name}.jpg", quality=95)
        mask.crop(box).save(directory / f"{name}.png")
    image.crop((0, 0, 280, 300)).save(directory / "c.png")
    return directory


@pytest.fixture(scope="session")
def sharp():
    """NASA's portrait of Eileen Collins (public domain), from scikit-image."""
    return np.ascontiguousarray(astronaut()[:320, 40:424])


@pytest.fixture(scope="session")
def hook():
    """A shake of that photo whose kernel has no symmetry, so that a mirrored answer is a wrong one."""
    times = np.linspace(0, 1, 60)
    return blurseg.CameraMotion.from_path(13 * times + 8j * times**4, 0 * times, (320, 384)).centred()


@pytest.fixture(scope="session")
def shaken(sharp, hook):
    noise = np.random.default_rng(0).normal(0, 0.7, sharp.shape)
    return np.rint(blurseg.BlurOperator(hook)(sharp) + noise).clip(0, 255).astype(np.uint8)
