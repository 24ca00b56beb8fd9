import numpy as np
import pytest

import blurseg
from blurseg.benchmarks.datasets import collect
from blurseg.benchmarks.datasets.catalog import FILE_DATASETS
from blurseg.benchmarks.metrics import compute_kernel_ncc
from blurseg.benchmarks.samples import get_true_mask

BLACK_IMAGE = np.zeros((20, 20, 3), np.uint8)


def test_collect_reads_the_authors_layouts(sample, save_image, tmp_path):
    image, subject_mask = sample("sharp").image, get_true_mask(sample("pan"))
    for name in ("motion0001.jpg", "motion0002.JPG", "out_of_focus0001.jpg"):
        save_image(tmp_path / "BlurDataset/image" / name, image)
        save_image(tmp_path / "BlurDataset/gt" / f"{name[:-4]}.png", subject_mask)
    save_image(tmp_path / "eccv/BlurryImages/Blurry1_2.png", sample("shake").image)
    save_image(tmp_path / "eccv/GroundTruthImg/Image1/GroundTruth1_1_1.png", image)
    for index, name in enumerate(("shallow_focus", "blurred_foreground")):
        save_image(tmp_path / f"LFSD/focus_stack/7__refocus_0{index}.jpg", sample(name).image)
    save_image(tmp_path / "LFSD/ground_truth/7.png", subject_mask)
    save_image(tmp_path / "LFSD/depth_map/7.bmp", subject_mask * np.uint8(120))

    cases, skip_messages = collect(tmp_path)
    samples = {case.name: case.load() for case in cases}
    skipped_names = [message.split(":")[0].removeprefix("skipped ") for message in skip_messages]
    assert skipped_names == ["stand-in", "shaken", *FILE_DATASETS]
    np.testing.assert_array_equal(samples["motion0001"].mask, ~subject_mask)  # a pan: the sharp region moves
    np.testing.assert_array_equal(samples["motion0002"].mask, subject_mask)
    assert samples["out_of_focus0001"].mask is None
    for name in ("motion0001", "out_of_focus0001"):
        np.testing.assert_array_equal(samples[name].blur_mask, subject_mask)
    assert compute_kernel_ncc(samples["Blurry1_2"].kernel, blurseg.composite_kernel(11, 60)) > 0.9
    assert samples["7-subject"].mask.mean() == pytest.approx(subject_mask.mean(), abs=0.01)
    assert 8 <= abs(samples["7-subject"].object_displacement) <= 20
    assert not np.array_equal(samples["7-subject"].image, samples["7-background"].image)
    np.testing.assert_array_equal(cases[-1].load().image, samples["7-background"].image)


def test_collect_searches_several_directories_in_order(save_image, tmp_path):
    for path in ("a/everyday/1.png", "b/everyday/2.png", "b/traffic/blurred/3.png", "a/traffic/sharp/4.png"):
        save_image(tmp_path / path, BLACK_IMAGE)
    cases, _ = collect([tmp_path / "a", tmp_path / "b"], ["everyday", "traffic"])
    assert [(case.dataset, case.name, case.load().has_motion) for case in cases] == [
        ("everyday", "1.png", False),
        ("traffic-blurred", "3.png", True),
        ("traffic-sharp", "4.png", True),
    ]
