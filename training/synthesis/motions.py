"""Random camera and object motions, each as a `CameraMotion`. Lengths are in pixels."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from blurseg.blur.camera_motion import CameraMotion
from blurseg.blur.kernels import sample_exposure_times
from blurseg.errors import InputError
from blurseg.imaging.arrays import FloatArray, Shape, get_equivalent_side
from blurseg.training.synthesis.sampler import RandomSampler

TRACE_COLUMN_COUNT = 7
MIN_TRACE_ROW_COUNT = 8


def sample_translation(rng: RandomSampler, shape: Shape, blur_vector: complex, jitter: float = 0.0) -> CameraMotion:
    """Sample a translation by about `blur_vector`; `jitter` curves the path and varies its speed."""
    times = sample_exposure_times(abs(blur_vector) * (1 + 2 * jitter))
    path = times * blur_vector
    for cycles in (0.6, 1.1, 2.0):
        wave = np.sin(2 * np.pi * (cycles * times + rng.random()))
        amplitude = complex(*rng.normal(0, jitter * abs(blur_vector) / cycles, 2))
        path = path + wave * amplitude
    weights = np.ones(len(times))
    if jitter and rng.bernoulli(0.12):  # a pause or a flash adds a peak to the kernel
        weights[rng.integers(len(times))] = len(times) * rng.uniform(0.05, 0.3)
    return CameraMotion.from_path(path - np.average(path, weights=weights), np.zeros(len(times)), shape, weights)


def make_motion_about_point(shape: Shape, center: complex, rotation_scale: complex) -> CameraMotion:
    """Return a zoom (real `rotation_scale`) or rotation (imaginary) about `center`, relative to the frame's center."""
    return CameraMotion.from_velocity(shape, -rotation_scale * center, rotation_scale)


def sample_object_motion(
    rng: RandomSampler,
    shape: Shape,
    length: float,
    horizontal_probability: float,
    nonuniform_probability: float,
    jitter: float,
) -> CameraMotion:
    """Sample an object's translation or, with `nonuniform_probability`, its zoom or rotation."""
    if not rng.bernoulli(nonuniform_probability):
        return sample_translation(
            rng, shape, rng.sample_direction(horizontal_probability) * length, jitter * rng.random() ** 2
        )
    radius, is_rotation = rng.log_uniform(0.3, 2) * get_equivalent_side(shape), rng.bernoulli(0.3)
    center = rng.sample_direction(0 if is_rotation else horizontal_probability) * radius * rng.uniform(0.3, 1)
    return make_motion_about_point(shape, center, min(length / radius, 0.25) * (1j if is_rotation else 1))


def sample_shake(rng: RandomSampler, shape: Shape, length: float, traces: Sequence[FloatArray]) -> CameraMotion:
    """Sample hand shake with a blur of `length` at the center, mostly from gyroscope `traces` if there are any."""
    if traces and rng.bernoulli(0.6):
        trace = rng.choose_item(traces)
        exposure_samples = rng.log_uniform(4, min(70, len(trace) - 1))
        sample_times = (
            rng.uniform(0, len(trace) - 1 - exposure_samples)
            + (sample_exposure_times(2 * length) + 0.5) * exposure_samples
        )
        pitch, yaw, roll = (np.interp(sample_times, np.arange(len(trace)), angle) for angle in trace.T)
        # The focal length is about the frame's side, and the camera may have any orientation.
        shifts, rolls = (yaw + 1j * pitch) * get_equivalent_side(shape) * rng.sample_direction(), roll * rng.random()
    else:
        shifts = sample_translation(rng, shape, rng.sample_direction(0.25) * length, 0.55 * rng.random()).shifts
        rolls = np.linspace(0, rng.normal(0, length / get_equivalent_side(shape)), len(shifts)) * rng.bernoulli(0.4)
    shifts, rolls = shifts - shifts.mean(), rolls - rolls.mean()
    gain = length / max(np.sqrt(12 * abs(np.mean(shifts**2))), np.sqrt(3 * np.mean(abs(shifts) ** 2)), 1e-9)
    return CameraMotion.from_path(shifts * gain, 1j * np.clip(rolls * gain, -0.06, 0.06), shape)


def add_displacement(shake: CameraMotion, displacement: complex, shake_length: float) -> CameraMotion:
    """Return the motion of an object that follows `shake`, of at most `shake_length`, and moves by `displacement`."""
    times = sample_exposure_times(abs(displacement) + shake_length)
    shake_times = np.linspace(-0.5, 0.5, len(shake.shifts))
    shifts = np.interp(times, shake_times, shake.shifts) + times * displacement
    return CameraMotion.from_path(shifts, np.interp(times, shake_times, shake.rotation_scales), shake.shape)


def randomize_speed(rng: RandomSampler, motion: CameraMotion) -> CameraMotion:
    """Return the same path at a varying speed, so that its kernel has peaks and faint tails."""
    log_weights = np.interp(
        np.linspace(0, 5, len(motion.weights)), np.arange(6), rng.normal(0, rng.uniform(0.3, 1.3), 6)
    )
    weights = motion.weights * np.exp(log_weights)
    shifts = motion.shifts - np.average(motion.shifts, weights=weights)
    return CameraMotion.from_path(shifts, motion.rotation_scales, motion.shape, weights)


def read_traces(directory: Path) -> list[FloatArray]:
    """Read each `*.txt` file of `directory` as (N, 3) pitch, yaw and roll in radians.

    The columns are acceleration (3), angular rate in rad/s (3) and time in seconds.
    """
    traces: list[FloatArray] = []
    for path in sorted(directory.glob("*.txt")):
        try:
            rows = np.loadtxt(path, ndmin=2)
        except ValueError as error:
            raise InputError(f"{path}: not a table of numbers") from error
        if rows.shape[1] != TRACE_COLUMN_COUNT or len(rows) < MIN_TRACE_ROW_COUNT or not np.isfinite(rows).all():
            raise InputError(
                f"{path}: a trace needs at least {MIN_TRACE_ROW_COUNT} finite rows of acceleration (3), "
                f"angular rate (3) and time, but the table has shape {rows.shape}"
            )
        traces.append(np.cumsum(rows[1:, 3:6] * np.diff(rows[:, 6])[:, None], axis=0))
    if not traces:
        raise InputError(f"{directory}: no gyroscope traces (*.txt) in this directory")
    return traces
