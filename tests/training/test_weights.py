import numpy as np
import pytest

from blurseg.backends.networks.weights import FILE_FORMAT, Weights
from blurseg.backends.runtimes.loader import WEIGHTS_DIRECTORY
from blurseg.errors import BlursegError
from blurseg.io.files import read_archive, write_archive
from blurseg.training.weights import average


def test_average_requires_one_network_and_drops_optimizer(tmp_path):
    header, arrays = read_archive(WEIGHTS_DIRECTORY / "patch.npz", FILE_FORMAT)
    tripled = {name: 3 * array for name, array in arrays.items()} | {"optimizer/0": np.zeros(1)}
    write_archive(tmp_path / "tripled.npz", header, tripled)
    average([tmp_path / "tripled.npz", WEIGHTS_DIRECTORY / "patch.npz"], tmp_path / "mean.npz")
    mean = Weights.read(tmp_path / "mean.npz", "patch").arrays
    assert mean.keys() == arrays.keys()
    np.testing.assert_allclose(mean["classes/bias"], 2 * arrays["classes/bias"], rtol=1e-5)
    with pytest.raises(BlursegError, match="pose network"):
        average([WEIGHTS_DIRECTORY / "patch.npz", WEIGHTS_DIRECTORY / "pose.npz"], tmp_path / "mixed.npz")
