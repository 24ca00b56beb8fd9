import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import blurseg
from blurseg.benchmarks.metrics import score_image
from blurseg.io.outputs import JOURNAL_FILE_NAME

ROOT = Path(__file__).parent.parent
STORED = ROOT / "tests" / "stored"


def list_files(directory):
    return sorted(
        str(path.relative_to(directory))
        for path in Path(directory).rglob("*")
        if path.is_file() and path.name != JOURNAL_FILE_NAME
    )


def compute_iou(first, second):
    return (first & second).sum() / max((first | second).sum(), 1)


def compute_angle_error(first, second):
    return abs((first - second + 90) % 180 - 90)


def measure_kernel(kernel):
    """The streak (x + iy) and the sigma across it that a image of a point of light shows."""
    y, x = np.indices(kernel.shape)
    positions, weights = (x + 1j * y).ravel(), kernel.ravel() / kernel.sum()
    positions = positions - weights @ positions
    square = weights @ positions**2
    return np.sqrt(12 * square), np.sqrt(max(weights @ abs(positions) ** 2 - abs(square), 0) / 2)


class StubEstimator(blurseg.KernelEstimator):
    def __init__(self, field):
        self.field = field

    def estimate(self, image):
        return self.field


def compute_psnr(actual, expected):
    return score_image(blurseg.read_image(actual), expected, border=20)["psnr"]


def render_in_browser(page, directory):
    """The document of an HTML file after its scripts have run in a real browser."""
    if not shutil.which("chromium"):
        pytest.skip("chromium is not installed")
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
    flags += ["--disable-component-update", "--disable-sync", f"--user-data-dir={directory / 'profile'}"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = ["chromium", *flags, "--dump-dom", page.as_uri()]
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
