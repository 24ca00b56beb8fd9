from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import blurseg
from blurseg.benchmarks.contenders import TRIVIAL_BASELINES, Contender
from blurseg.benchmarks.datasets.cases import Case, LabeledSample
from blurseg.benchmarks.samples import get_true_mask


@pytest.fixture
def save_image():
    def save(path, pixels, **options):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(path, **options)

    return save


@pytest.fixture
def stub_cases():
    """A black photo whose left half moves, and a white static photo with markup in its name."""
    moving = LabeledSample(np.zeros((32, 32, 3), np.uint8), np.indices((32, 32))[1] < 16)
    static = LabeledSample(np.full((32, 32, 3), 255, np.uint8))
    return [Case("custom", "black", lambda: moving), Case("custom", "<script>x</script>", lambda: static)]


@pytest.fixture
def call_log(tmp_path):
    """A file to which a stub contender appends one character per call."""
    return tmp_path / "calls"


@pytest.fixture
def create_stub_contender(call_log):
    """A factory of contenders that mark the left `column_count` of 32 columns, and pass each image to `on_call`."""

    def create(name="stub", column_count=8, on_call=None, **options):
        @dataclass
        class LeftColumns(blurseg.Method):
            column_count: int

            def find(self, image, kernels):
                with call_log.open("a") as file:
                    file.write(".")
                if on_call:
                    on_call(image)
                mask = np.indices((32, 32))[1] < self.column_count
                return blurseg.Finding(mask, mask.astype(np.float32))

        return Contender(name, LeftColumns(column_count), TRIVIAL_BASELINES[0].estimator, **options)

    return create


@pytest.fixture
def cuhk_directory(sample, save_image, tmp_path):
    """Generated scenes in CUHK's layout: a pan, a moving object, and a static photo with a defocused background."""
    directory, subject_mask = tmp_path / "data" / "cuhk", get_true_mask(sample("pan"))
    for stem, scene_name, blur_mask in [
        ("motion0001", "pan", ~subject_mask),
        ("motion0002", "object", subject_mask),
        ("out_of_focus0001", "shallow_focus", ~subject_mask),
    ]:
        save_image(directory / "image" / f"{stem}.jpg", sample(scene_name).image, quality=95)
        save_image(directory / "gt" / f"{stem}.png", blur_mask)
    return directory
