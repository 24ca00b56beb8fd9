import keras
import pytest
from PIL import Image
from sklearn.datasets import load_sample_image

from blurseg.backends.networks import mobilenet
from blurseg.backends.networks.registry import restore_model
from blurseg.backends.networks.weights import Weights
from blurseg.backends.runtimes.loader import WEIGHTS_DIRECTORY
from blurseg.training.pseudo_labels import add_pseudo_labels
from blurseg.training.synthesis import scan_sources


@pytest.mark.parametrize("columns", [slice(None), slice(120, 280)], ids=["wide", "tall"])
def test_sharp_photo_of_any_aspect_ratio_is_labeled_still(tmp_path, monkeypatch, columns):
    layers = [keras.Input((None, None, 3)), keras.layers.GlobalAveragePooling2D(), keras.layers.Dense(1000, "softmax")]
    monkeypatch.setattr(mobilenet, "build_classifier", lambda: keras.Sequential(layers))  # the real one is a download
    Image.fromarray(load_sample_image("china.jpg")[:, columns]).save(tmp_path / "temple.png")
    (source,) = add_pseudo_labels(
        scan_sources([tmp_path]), restore_model(Weights.read(WEIGHTS_DIRECTORY / "dense.npz"))
    )
    assert not source.is_hard_negative
    assert not source.has_shallow_focus
