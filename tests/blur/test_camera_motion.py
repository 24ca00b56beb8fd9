import io
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, measure_kernel
from hypothesis import given
from hypothesis import strategies as st

from blurseg import BlurOperator, CameraMotion, InputError

MOTION = CameraMotion([[0.1, -2, 0.3, 1.01], [4, 1 / 3, -0.5, 1]], [3, 1], (48, 64))
DISTORTED_MOTION = CameraMotion(
    MOTION.poses, MOTION.weights, MOTION.shape, [[0.02, -0.03, 1e-3, 2e-3], [-0.05, 0.01, -2e-3, 1e-3]]
)


def make_pose_lists(scales):
    pose = st.tuples(st.floats(-9, 9), st.floats(-9, 9), st.floats(-20, 20), scales)
    return st.lists(pose, min_size=1, max_size=5)


def assert_motions_equal(motion, expected):
    assert motion.shape == expected.shape
    np.testing.assert_array_equal(motion.poses, expected.poses)
    np.testing.assert_array_equal(motion.weights, expected.weights)


@pytest.mark.parametrize(
    ("pose", "expected_shift"), [((0, 0, 90, 1), (-10, 10)), ((0, 0, 0, 1.5), (5, 0)), ((1, 2, 0, 1), (1, 2))]
)
def test_pose_maps_sharp_point_to_observed_position(pose, expected_shift):
    kernel = CameraMotion([pose], [1], (41, 41)).kernel_at(30, 20)
    row, column = np.unravel_index(kernel.argmax(), kernel.shape)
    assert (column - kernel.shape[1] // 2, row - kernel.shape[0] // 2) == expected_shift


def test_blur_vector_matches_kernel_moments():
    motion = CameraMotion.from_velocity((200, 300), 6 + 2j, 0.05 + 0.1j)
    blur_vector, sigma = motion.blur_vector_at(280, 30)
    assert blur_vector == pytest.approx(measure_kernel(motion.kernel_at(280, 30))[0], rel=0.02)
    assert sigma == pytest.approx(0, abs=1e-3)


def test_cropped_preserves_local_kernels():
    motion = CameraMotion.from_velocity((200, 300), 5 + 2j, 0.05j)
    np.testing.assert_allclose(motion.cropped(100, 20, 260, 90).kernel_at(7, 9), motion.kernel_at(107, 29), atol=1e-5)


def test_centred_single_pose_is_identity():
    np.testing.assert_allclose(
        CameraMotion([[3, -2, 10, 1.2]], [1], (40, 60)).centred().poses, [[0, 0, 0, 1]], atol=1e-12
    )


@given(make_pose_lists(st.floats(0.5, 2)))
def test_centred_removes_mean_pose(poses):
    motion = CameraMotion(poses, np.arange(len(poses)) + 1, (40, 60))
    centered = motion.centred()
    assert centered.weights @ centered.shifts == pytest.approx(0, abs=1e-9)
    assert np.angle(1 + centered.weights @ centered.rotation_scales) == pytest.approx(0, abs=1e-9)
    scales = motion.poses[:, 3]
    np.testing.assert_allclose(centered.poses[:, 3], scales / (motion.weights @ scales))
    np.testing.assert_allclose(np.diff(centered.poses[:, :3], axis=0), np.diff(motion.poses[:, :3], axis=0), atol=1e-9)


@given(make_pose_lists(st.just(1)))
def test_centred_adds_no_zoom_to_rotations(poses):
    centered = CameraMotion(poses, np.ones(len(poses)), (40, 60)).centred()
    np.testing.assert_allclose(centered.poses[:, 3], 1, rtol=1e-14)


@pytest.mark.parametrize(
    ("poses", "weights", "message"),
    [
        ([[0, 0, 0]], [1], r"shapes \(N, 4\) and \(N,\), not \(1, 3\)"),
        ([[0, 0, 0, 1]], [-1], "weights must be finite and non-negative, not -1"),
        ([[0, 0, 0, 1]], [0], "weights must have a positive sum"),
        ([[0, 0, 0, 0]], [1], "positive scale"),
        ([[np.nan, 0, 0, 1]], [1], r"poses must be finite.*\[nan,"),
    ],
)
def test_constructor_rejects_invalid_arguments(poses, weights, message):
    with pytest.raises(InputError, match=message):
        CameraMotion(poses, weights, (8, 8))


@pytest.mark.parametrize("path_type", [str, Path])
def test_save_and_load_round_trip_through_path(tmp_path, path_type):
    path = path_type(tmp_path / "motion.json")
    MOTION.save(path)
    assert_motions_equal(CameraMotion.load(path), MOTION)


def test_save_and_load_round_trip_through_memory_file():
    file = io.BytesIO()
    MOTION.save(file)
    file.seek(0)
    assert_motions_equal(CameraMotion.load(file), MOTION)
    assert not file.closed


def test_save_writes_same_json_to_open_file_and_path(tmp_path):
    MOTION.save(tmp_path / "expected.json")
    with (tmp_path / "motion.json").open("wb") as file:
        MOTION.save(file)
    assert (tmp_path / "motion.json").read_text() == (tmp_path / "expected.json").read_text()
    assert_motions_equal(CameraMotion.load((tmp_path / "motion.json").read_bytes()), MOTION)


def test_load_reads_format_version_1():
    motion = CameraMotion.load(ROOT / "tests/stored/motion-1.json")
    assert (motion.shape, motion.kernel.tolist()) == ((48, 64), [[0, 0.75, 0.25]])


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"[1]", "not a blurseg motion"),
        (b"\xff\xd8\xff", "not a blurseg motion"),
        (b'{"format": "blurseg motion", "version": 99}', "newer"),
        (b'{"format": "blurseg motion", "version": 1, "poses": 1}', "damaged"),
    ],
)
def test_load_names_invalid_source(tmp_path, contents, message):
    path = tmp_path / "motion.json"
    path.write_bytes(contents)
    with pytest.raises(InputError, match=rf"motion\.json: .*{message}"):
        CameraMotion.load(path)
    with path.open("rb") as file, pytest.raises(InputError, match=rf"motion\.json: .*{message}"):
        CameraMotion.load(file)
    with pytest.raises(InputError, match=f"<bytes>: .*{message}"):
        CameraMotion.load(contents)


def test_load_rejects_missing_and_closed_files(tmp_path):
    with pytest.raises(InputError, match=r"missing\.json: No such file"):
        CameraMotion.load(tmp_path / "missing.json")
    file = io.BytesIO()
    file.close()
    with pytest.raises(InputError, match="closed file"):
        CameraMotion.load(file)


@pytest.mark.parametrize("method", [CameraMotion.load, MOTION.save])
def test_save_and_load_reject_unsupported_type(method):
    with pytest.raises(InputError, match=r"path must be a path.* not NoneType"):
        method(None)


def test_tilt_matches_yaw_through_pinhole_lens():
    focal_length, yaw = 900, 0.01
    shift = focal_length * np.tan(yaw)
    motion = CameraMotion([[shift, 0, 0, 1]], [1], (601, 801), [[0, 0, shift / focal_length**2, 0]])
    x, y = 400, -300
    depth = np.cos(yaw) - np.sin(yaw) * x / focal_length
    expected = (x * np.cos(yaw) + focal_length * np.sin(yaw) + 1j * y) / depth - (x + 1j * y)
    assert abs(expected - shift) > 2
    assert abs(motion.compute_displacements(800, 0)[0] - expected) < 0.1


def test_distortions_follow_crop_and_resize():
    x, y = np.array([0, 9, 25]), np.array([11, 0, 20])
    expected = DISTORTED_MOTION.compute_displacements(x + 30, y + 5)
    np.testing.assert_allclose(DISTORTED_MOTION.cropped(30, 5, 60, 28).compute_displacements(x, y), expected)
    enlarged = DISTORTED_MOTION.scaled((144, 192))
    np.testing.assert_allclose(enlarged.compute_displacements(3 * x + 91, 3 * y + 16), 3 * expected)


def test_blur_vector_and_radius_include_distortions():
    displacements = DISTORTED_MOTION.compute_displacements(*np.meshgrid(np.arange(64), np.arange(48)))
    blur_vector, _ = DISTORTED_MOTION.blur_vector_at(60, 3)
    assert blur_vector**2 == pytest.approx(12 * 0.75 * 0.25 * np.diff(displacements[3, 60])[0] ** 2)
    assert DISTORTED_MOTION.radius == tuple(np.ceil(abs(v).max()) for v in (displacements.imag, displacements.real))


def test_operator_applies_distortions_with_exact_adjoint():
    blur, impulse = BlurOperator(DISTORTED_MOTION, tolerance=0.3), np.zeros((48, 64))
    impulse[10, 50] = 1
    rows, columns = np.indices(impulse.shape)
    centroid = (blur(impulse) * (columns - 50 + 1j * (rows - 10))).sum() / blur(impulse).sum()
    assert abs(centroid - DISTORTED_MOTION.compute_displacements(50, 10) @ MOTION.weights) < 0.3
    first, second = np.random.default_rng(0).random((2, 48, 64))
    assert (blur(first) * second).sum() == pytest.approx((first * blur.adjoint(second)).sum())


def test_save_and_load_keep_distortions():
    DISTORTED_MOTION.save(file := io.BytesIO())
    np.testing.assert_array_equal(CameraMotion.load(file.getvalue()).distortions, DISTORTED_MOTION.distortions)


@pytest.mark.parametrize("distortions", [[[0, 0]], [[0, 0, np.nan, 0]]])
def test_invalid_distortions_are_rejected(distortions):
    with pytest.raises(InputError, match="distortions must"):
        CameraMotion([[0, 0, 0, 1]], [1], (8, 8), distortions)
