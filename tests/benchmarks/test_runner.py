import io
import os
import re
import sys
import time
from concurrent.futures import CancelledError, Executor
from functools import partial

import numpy as np
import pytest
from helpers import render_in_browser
from PIL import ExifTags, Image

import blurseg
from blurseg.batch.pools import Pool
from blurseg.benchmarks.contenders import Contender, named
from blurseg.benchmarks.datasets import collect
from blurseg.benchmarks.datasets.cases import Case, FileSample, LabeledSample
from blurseg.benchmarks.runner import compare
from blurseg.benchmarks.schema import METRIC_NAMES
from blurseg.benchmarks.stability import encode_perturbed_photos
from blurseg.benchmarks.worker import LocalWorker


def get_metric_values(results):
    """The point estimates of the first summary."""
    summary = results["summary"][0]
    return {metric: summary[metric]["value"] for metric in METRIC_NAMES if summary[metric]}


@pytest.fixture
def exif_photo_path(save_image, tmp_path):
    """A JPEG with an exposure time of 1/1600 s, stored 64 x 32 and displayed 32 x 64."""
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.ExposureTime: 1 / 1600}
    pixels = np.random.default_rng(0).integers(0, 256, (32, 64, 3), np.uint8)
    save_image(tmp_path / "everyday" / "photo.jpg", pixels, exif=exif)
    return tmp_path / "everyday" / "photo.jpg"


def test_scores_are_cached_until_the_settings_change(create_stub_contender, stub_cases, call_log, tmp_path):
    results = compare([create_stub_contender()], stub_cases, tmp_path)
    expected = {"precision": 1, "recall": 0.5, "f": 2 / 3, "iou": 0.5, "specificity": 0.75}
    assert {name: get_metric_values(results)[name] for name in expected} == pytest.approx(expected)
    calls = call_log.read_text()
    assert compare([create_stub_contender()], stub_cases, tmp_path)["rows"] == results["rows"]
    assert compare([create_stub_contender("renamed")], stub_cases, tmp_path)["rows"][0]["method"] == "renamed"
    assert call_log.read_text() == calls
    assert get_metric_values(compare([create_stub_contender(column_count=16)], stub_cases, tmp_path))["f"] == 1


def test_cache_key_depends_on_the_weights(tmp_path):
    keys = []
    for contents in ("a", "b", "a"):
        (tmp_path / "model.onnx").write_text(contents)
        keys.append(Contender("custom", model=tmp_path / "model.onnx").compute_cache_key())
    assert keys[0] == keys[2] != keys[1]


@pytest.mark.parametrize(("fail", "message"), [(lambda: 1 / 0, "ZeroDivisionError"), (lambda: os._exit(1), "died")])
def test_method_failure_gets_the_worst_score_and_the_run_continues(
    create_stub_contender, stub_cases, tmp_path, fail, message
):
    results = compare([create_stub_contender(on_call=lambda image: image.any() or fail())], stub_cases, tmp_path)
    failed_row, next_row = results["rows"]
    assert message in failed_row["error"]
    assert (failed_row["f"], next_row["error"]) == (0, None)
    assert (results["summary"][0]["failures"], get_metric_values(results)["f"]) == (1, 0)
    assert message in (tmp_path / "report.html").read_text()


def test_cluster_error_ends_the_run_instead_of_being_scored(create_stub_contender, stub_cases, tmp_path):
    pytest.importorskip("distributed")

    class DisconnectedExecutor(Executor):
        def submit(self, function, /, *args, **kwargs):
            raise CancelledError

    with pytest.raises(CancelledError):
        compare([create_stub_contender()], stub_cases, tmp_path, cluster=Pool(DisconnectedExecutor(), 2))
    assert not (tmp_path / "results.json").exists()


def test_seconds_exclude_an_import_that_only_a_later_photo_triggers(create_stub_contender, stub_cases, tmp_path):
    def import_slowly(image):
        if image.any() and "slow_module" not in sys.modules:
            time.sleep(1)
            sys.modules["slow_module"] = os

    results = compare([create_stub_contender(on_call=import_slowly)], stub_cases, tmp_path)
    assert results["rows"][1]["seconds"] < 1


def test_file_sample_reaches_the_segmenter_encoded(create_stub_contender, exif_photo_path, monkeypatch, tmp_path):
    photos, predict = [], LocalWorker.predict
    monkeypatch.setattr(LocalWorker, "predict", lambda self, photo: photos.append(photo) or predict(self, photo))
    cases, _ = collect(tmp_path, ["everyday"])
    for _ in range(2):  # the second run reads the cache
        (summary,) = compare([create_stub_contender()], cases, tmp_path / "out")["summary"]
        assert photos == [exif_photo_path.read_bytes()]
        assert (summary["called_moving"]["value"], summary["verdicts"]) == (1, {"moving_object": 1})


def test_undecodable_file_is_an_input_error(create_stub_contender, tmp_path):
    (tmp_path / "damaged.jpg").write_text("text")
    case = Case("custom", "damaged", partial(FileSample, tmp_path / "damaged.jpg", has_motion=False))
    with pytest.raises(blurseg.InputError, match=r"damaged\.jpg"):
        compare([create_stub_contender()], [case], tmp_path)


def test_perturbed_photos_are_upright_and_keep_the_exposure_time(exif_photo_path):
    photos = dict(encode_perturbed_photos(FileSample(exif_photo_path, has_motion=False)))
    upright = blurseg.read_image(exif_photo_path)
    np.testing.assert_array_equal(blurseg.read_image(photos["mirror_changed"]), upright[:, ::-1])
    assert blurseg.read_image(photos["jpeg_changed"]).shape == upright.shape == (64, 32, 3)
    for photo in photos.values():
        capture_tags = Image.open(io.BytesIO(photo)).getexif().get_ifd(ExifTags.IFD.Exif)
        assert float(capture_tags[ExifTags.Base.ExposureTime]) == pytest.approx(1 / 1600)


def test_stability_is_the_fraction_of_changed_verdicts(create_stub_contender, stub_cases, tmp_path):
    class BrightCorner(blurseg.Method):
        def find(self, image, kernels):
            mask = (np.indices((32, 32))[1] < 8) & (image[0, 0, 0] > 127)
            return blurseg.Finding(mask, mask.astype(np.float32))

    half_white = np.zeros((32, 32, 3), np.uint8)
    half_white[:, :16] = 255
    cases = [Case("custom", "asymmetric", partial(LabeledSample, half_white)), stub_cases[1]]
    contender = Contender("stub", BrightCorner(), create_stub_contender().estimator, measure_stability=True)
    values = get_metric_values(compare([contender], cases, tmp_path))
    assert (values["mirror_changed"], values["jpeg_changed"]) == (0.5, 0)


def test_report_is_self_contained_and_escapes_names(create_stub_contender, stub_cases, tmp_path):
    compare([create_stub_contender("<b>$left$</b>")], stub_cases, tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert all(link.startswith(("data:", "#")) for link in re.findall(r'(?:src|href)="([^"]*)', page))
    dom = render_in_browser(tmp_path / "report.html", tmp_path)
    assert "<h4>&lt;script&gt;x&lt;/script&gt;</h4>" in dom
    assert "<td>&lt;b&gt;$left$&lt;/b&gt;" in dom
    assert dom.count("<img") == 5


def test_default_method_keeps_its_accuracy_on_cuhk(data, tmp_path):
    values = get_metric_values(compare([named("hybrid")], collect(data, ["cuhk"])[0], tmp_path))
    assert values["f"] >= 0.78
    assert values["specificity"] >= 0.975
