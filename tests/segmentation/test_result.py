import io
import json

import numpy as np
import pytest
from helpers import STORED, compute_iou

import blurseg
from blurseg.io.files import open_atomic, read_archive, write_archive
from blurseg.segmentation.result import FILE_FORMAT


def test_save_and_load_round_trip(result, tmp_path):
    result.save(tmp_path / "result.npz")
    loaded = blurseg.load(tmp_path / "result.npz")
    assert (loaded.summary(), loaded.objects, loaded.scene) == (result.summary(), result.objects, result.scene)
    for name in ("mask", "mid_exposure_mask", "probability", "blur", "layers", "alpha"):
        np.testing.assert_array_equal(getattr(loaded, name), getattr(result, name))
    np.testing.assert_equal(loaded.kernels.to_arrays(), result.kernels.to_arrays())


def test_save_and_load_accept_open_files_and_bytes(result, tmp_path):
    buffer = io.BytesIO()
    result.save(buffer)
    buffer.seek(0)
    with (tmp_path / "result.npz").open("wb") as file:
        result.save(file)
    with (tmp_path / "result.npz").open("rb") as file:
        for source in (buffer, buffer.getvalue(), file):
            loaded = blurseg.load(source)
            assert loaded.summary() == result.summary()
            np.testing.assert_array_equal(loaded.mask, result.mask)
        assert not file.closed


@pytest.mark.parametrize("value", [io.StringIO(), None, 3])
def test_save_and_load_reject_text_files_and_other_types(result, value):
    for function in (result.save, blurseg.load):
        with pytest.raises(blurseg.InputError, match=f"binary mode .*, not {type(value).__name__}"):
            function(value)


def test_load_error_does_not_quote_invalid_bytes():
    with pytest.raises(blurseg.InputError, match=r"^<bytes>: not a blurseg result"):
        blurseg.load(b"invalid")


def test_load_reads_format_version_1():
    loaded = blurseg.load(STORED / "result-1.npz")
    summary, stored = loaded.summary(), json.loads((STORED / "result-1.json").read_text())
    (record,), (stored_record,) = summary.pop("objects"), stored.pop("objects")
    assert summary.items() >= (stored | {"version": FILE_FORMAT.version}).items()
    assert record.items() >= stored_record.items()
    np.testing.assert_array_equal(loaded.objects[0].mask, loaded.mask[12:49, 36:67])
    assert (loaded.subject_kind, loaded.subject_box) == ("moving_object", (36, 12, 67, 49))
    assert loaded.mask.shape == loaded.alpha.shape == loaded.blur.shape == loaded.probability.shape == (53, 80)
    assert loaded.kernels.length.max() == pytest.approx(15, abs=0.1)


def test_load_keeps_every_value_of_format_version_2_and_derives_the_streaks():
    header, arrays = read_archive(STORED / "result-2.npz", FILE_FORMAT)
    loaded = blurseg.load(STORED / "result-2.npz")
    summary = loaded.summary()
    (record,), (stored_record,) = summary.pop("objects"), header.pop("objects")
    assert header["version"] == 2
    assert summary == header | {"version": FILE_FORMAT.version}
    assert record.items() >= stored_record.items()
    np.testing.assert_array_equal(loaded.mask, arrays["mask"])
    assert loaded.objects[0].observed == pytest.approx((10, 15), abs=1)
    assert 0 < loaded.mid_exposure_mask.sum() < loaded.mask.sum()


def test_load_keeps_stored_sharpness_of_format_version_1(tmp_path):
    header, arrays = read_archive(STORED / "result-1.npz", FILE_FORMAT)
    figures = {"subject_blur": 0.5, "sharpness": 0.66, "rating": 4}
    write_archive(tmp_path / "result.npz", header | figures, arrays)
    assert blurseg.load(tmp_path / "result.npz").summary().items() >= figures.items()


def test_alpha_is_fractional_and_computed_lazily(sample):
    result = blurseg.segment(sample("oblique_object").image)
    assert "alpha" not in result.maps
    assert ((result.alpha > 0.1) & (result.alpha < 0.9)).mean() > 0.01
    assert compute_iou(result.alpha > 0.5, result.mask) > 0.85


@pytest.mark.parametrize(
    ("write_file", "message"),
    [
        (lambda path: None, "No such file"),
        (lambda path: path.write_bytes(b"invalid"), "not a blurseg result"),
        (lambda path: np.savez(path, blurseg=np.array([print], object)), "not a blurseg result"),
        (lambda path: write_archive(path, {"format": "blurseg weights", "version": 1}, {}), "not a blurseg result"),
        (lambda path: write_archive(path, {"format": "blurseg result", "version": 99}, {}), "newer blurseg"),
        (lambda path: write_archive(path, {"format": "blurseg result", "version": 1}, {}), "damaged"),
    ],
)
def test_load_rejects_invalid_file(tmp_path, write_file, message):
    write_file(tmp_path / "a.npz")
    with pytest.raises(blurseg.InputError, match=message):
        blurseg.load(tmp_path / "a.npz")


def test_interrupted_write_preserves_existing_file(tmp_path):
    (tmp_path / "a").write_text("old")
    with pytest.raises(KeyboardInterrupt), open_atomic(tmp_path / "a") as file:
        file.write(b"new")
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
