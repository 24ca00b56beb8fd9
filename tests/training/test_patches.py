"""The examples of the patch network."""

import numpy as np
import pytest
from helpers import compute_angle_error, measure_kernel
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from blurseg.backends.runtimes.loader import load_network
from blurseg.backends.specs.patch import CANDIDATES, CLASSES
from blurseg.blur.kernels import compute_mean_angle, get_blur_angle, make_blur_vector
from blurseg.imaging.statistics import softmax
from blurseg.training.dataset import Dataset
from blurseg.training.real_crops import RealCropSampler
from blurseg.training.real_patches import sample_real_patches
from blurseg.training.real_photos import label_real_photo
from blurseg.training.synthesis import SourceCatalog, Synthesizer, scan_sources
from blurseg.training.synthesis.patches import sample_blurred_patches, sample_kernel, synthesize_patches
from blurseg.training.synthesis.sampler import RandomSampler
from blurseg.training.targets.patch import build_soft_labels


@pytest.fixture(scope="module")
def sources(photo_directory):
    return scan_sources([photo_directory])


@pytest.fixture(scope="module")
def shaken_photo(sample, tmp_path_factory):
    path = tmp_path_factory.mktemp("real") / "still" / "shake.png"
    path.parent.mkdir()
    Image.fromarray(sample("shake").image).save(path, compress_level=1)
    return label_real_photo(path, load_network("dense"), with_kernels=True)


def compute_median_angle_error(patches, kernels):
    """The error of the labeled angles of long streaks, against the shipped network's predictions."""
    is_long = (kernels[:, 0] > 5) & (kernels[:, 2] < 1)
    assert is_long.sum() >= 10
    forward, vectors = load_network("patch"), make_blur_vector(*CLASSES.T[:2])
    logits = [forward(patch[None, ..., None])["classes"].ravel() for patch in patches[is_long]]
    angles = np.array([compute_mean_angle(vectors, softmax(row)) for row in logits])
    return np.median(compute_angle_error(angles, kernels[is_long, 1]))


def test_kernel_tables_have_the_papers_sizes():
    assert (len(np.unique(CLASSES, axis=0)), len(np.unique(CANDIDATES, axis=0))) == (407, 1199)


@given(st.integers(0, 10**6), st.floats(1, 1.6))
def test_sampled_psf_has_the_extent_of_its_label(seed, scale):
    psf, (length, angle, sigma) = sample_kernel(RandomSampler(seed), (), scale)
    blur_vector, width = measure_kernel(psf)
    expected_extent = scale * np.sqrt((length > 1) * length**2 / 12 + sigma**2)
    assert np.sqrt(abs(blur_vector) ** 2 / 12 + width**2) == pytest.approx(expected_extent, rel=0.2, abs=0.35)
    if abs(blur_vector) > 12:
        assert compute_angle_error(get_blur_angle(blur_vector), angle) < 10


@given(st.floats(0, 60), st.floats(0, 179.9), st.floats(0, 9))
def test_soft_label_is_a_distribution_around_the_nearest_class(length, angle, sigma):
    label = build_soft_labels(np.array([[length, angle, sigma]]))[0]
    assert label.sum() == pytest.approx(1)
    assert label @ CLASSES[:, 0] == pytest.approx(np.clip(length, 1, 13), abs=0.3)
    assert label @ CLASSES[:, 2] == pytest.approx(min(sigma, 2), abs=0.06)
    if length > 3:
        assert compute_angle_error(compute_mean_angle(make_blur_vector(*CLASSES.T[:2]), label), angle) < 1


def test_synthetic_patches_are_blurred_along_their_labels(sources):
    source = sources[-1]
    assert compute_median_angle_error(*synthesize_patches(RandomSampler(0), source, (), 96)) < 15
    kernels = CANDIDATES[-396::11]
    patches, _ = sample_blurred_patches(RandomSampler(0), source, kernels)
    assert compute_median_angle_error(patches, kernels) < 15


def test_real_patches_are_blurred_along_their_rotated_labels(shaken_photo):
    patches, kernels = sample_real_patches(RandomSampler(0), shaken_photo, 64)
    assert kernels[:, 1].std() > 30
    assert np.median(kernels[:, 0]) == pytest.approx(11 * 340 / 521, rel=0.25)
    assert compute_median_angle_error(patches, kernels) < 15


@pytest.mark.parametrize("indices", [range(40), range(1), range(2, 3)], ids=["mixed", "synthetic", "real"])
def test_batch_with_real_photos_is_deterministic(sources, shaken_photo, indices):
    dataset = Dataset(Synthesizer(SourceCatalog(sources)), RealCropSampler([shaken_photo]), 0.4)
    images, targets = dataset.build_batch("patch", indices)
    assert (images.shape, images.dtype) == ((len(indices), 30, 30, 1), np.float32)
    np.testing.assert_allclose(targets["classes"].sum(-1), np.ones((len(indices), 1, 1)), rtol=1e-5)
    np.testing.assert_array_equal(dataset.build_batch("patch", indices)[0], images)
