import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis.extra.numpy import array_shapes, arrays
from pycocotools import mask as coco_mask

from blurseg.imaging.run_lengths import decode_mask, encode_mask


@settings(max_examples=60)
@given(mask=arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=40)))
@example(mask=np.tri(700, 900, dtype=bool)[:, ::-1] | np.eye(700, 900, dtype=bool))
def test_encoding_matches_pycocotools_and_round_trips(mask):
    counts = encode_mask(mask)
    assert counts == coco_mask.encode(np.asfortranarray(mask, np.uint8))["counts"].decode()
    np.testing.assert_array_equal(decode_mask(counts, mask.shape), mask)


@pytest.mark.parametrize("counts", ["", "3", "O5"])
def test_decode_rejects_runs_that_do_not_fill_the_shape(counts):
    with pytest.raises(ValueError, match="counts"):
        decode_mask(counts, (2, 2))
