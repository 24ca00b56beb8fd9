import numpy as np
import pytest
from PIL import Image

import blurseg
from blurseg.benchmarks.datasets.catalog import DATASETS


def test_pairs_are_matched_by_stem_and_validated(tmp_path, sharp, shaken):
    index_pairs = DATASETS["shake-pairs"].indexers["deblur"]
    for name, image in {"blurred/a.bmp": shaken, "sharp/a.png": sharp, "blurred/b.png": shaken}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.fromarray(image).save(tmp_path / name)
    with pytest.raises(blurseg.InputError, match=r"b\.png has no photo of the same stem"):
        index_pairs(tmp_path)

    Image.fromarray(sharp[:100]).save(tmp_path / "sharp/b.png")
    loaders = index_pairs(tmp_path)
    np.testing.assert_array_equal(loaders["a"]().image, shaken)
    np.testing.assert_array_equal(loaders["a"]().reference, sharp)
    with pytest.raises(blurseg.InputError, match=r"its reference has \(100, 384\)"):
        loaders["b"]()
