import shutil
from collections import Counter
from contextlib import closing
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from blurseg.backends.networks.weights import FILE_FORMAT
from blurseg.backends.runtimes.loader import WEIGHTS_DIRECTORY
from blurseg.backends.specs.dense import SCENE_CLASSES
from blurseg.imaging.arrays import resize
from blurseg.io.files import write_archive
from blurseg.training.config import RealPhotoConfig, TrainingConfig, TrainingProgress
from blurseg.training.data_loader import DataLoader
from blurseg.training.dataset import split_photos
from blurseg.training.real_crops import RealCropSampler
from blurseg.training.real_photos import RealPhoto, label_real_photo, list_real_photos
from blurseg.training.synthesis import scan_sources
from blurseg.training.synthesis.sampler import RandomSampler
from blurseg.training.trainer import Trainer

SHAPE = (64, 96)


def make_teacher(class_logits=(0, 0, 0), map_logits=(5, 5, -5)):
    """Return a stub network with constant outputs."""

    def forward(batch):
        maps = np.full((1, batch.shape[1] // 4, batch.shape[2] // 4, 3), map_logits, np.float32)
        return {"maps": maps, "story": np.array([class_logits], np.float32)}

    return forward


def write_photo(path, image=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    noise = np.random.default_rng(0).integers(256, size=(96, 128, 3), dtype=np.uint8)
    Image.fromarray(noise if image is None else image).save(path)
    return path


@pytest.fixture
def real_photos(tmp_path):
    counts = {"still": 12, "streaked": 1, "pan": 3}
    paths = [write_photo(tmp_path / name / f"{index}.jpg") for name, count in counts.items() for index in range(count)]
    return [label_real_photo(path, make_teacher()) for path in paths]


def test_list_real_photos_skips_maps_and_reports_other_content(tmp_path, caplog):
    expected = [write_photo(tmp_path / name) for name in ("pan/a.b.png", "still/a.jpg")]
    for name in ("pan/a.b.maps.png", "unsure/c.jpg", "d.jpg"):
        write_photo(tmp_path / name)
    assert list_real_photos([tmp_path, tmp_path]) == expected
    assert "unsure" in caplog.text
    assert "photos directly in" in caplog.text


@pytest.mark.parametrize(
    ("scene_class", "map_logits", "expected"),
    [
        ("still", (9, 9, 9), (0, 1, 1)),
        ("streaked", (9, -3, 9), (1, 0, 1)),
        ("streaked", (-9, 9, -9), (-1, 1, 0)),
        ("pan", (9, 9, 9), (1, 1, 1)),
        ("pan", (9, -9, 9), (1, -1, 1)),
    ],
)
def test_targets_never_contradict_scene_class(tmp_path, scene_class, map_logits, expected):
    photo = label_real_photo(write_photo(tmp_path / scene_class / "a.jpg"), make_teacher((9, 0, 0), map_logits))
    _, targets = RealCropSampler([photo]).sample_example(RandomSampler(0), SHAPE)
    np.testing.assert_allclose(targets["maps"], np.full((16, 24, 3), expected), atol=1e-5)
    np.testing.assert_array_equal(targets["kernel"], np.full((8, 12, 3), -1))
    assert SCENE_CLASSES[targets["story"].argmax()] == scene_class


@pytest.mark.parametrize(
    ("class_logits", "map_logits", "expected"),
    [
        ((5, 0, 0), (-5, 5, 5), "still"),
        ((0, 0, 5), (5, 5, 5), "pan"),
        ((2, 0, 0), (-5, 5, 5), None),
        ((5, 0, 0), (5, 5, 5), None),
        ((0, 5, 0), (-5, 5, 5), None),
    ],
)
def test_unlabeled_photo_needs_confident_and_consistent_teacher(tmp_path, class_logits, map_logits, expected):
    photo = label_real_photo(write_photo(tmp_path / "unlabelled/a.jpg"), make_teacher(class_logits, map_logits))
    assert (photo.scene_class if photo else None) == expected


@pytest.mark.parametrize("shape", [(480, 640), (640, 160)], ids=["wide", "tall"])
def test_crops_contain_moving_object_aligned_with_precomputed_maps(tmp_path, monkeypatch, shape):
    monkeypatch.setattr("blurseg.training.real_crops.add_weather", lambda _, radiance: radiance)
    maps = np.zeros((16, 16, 3), np.uint8)
    maps[1:3, 11:15, 0] = 255
    image = np.repeat(resize(maps, shape)[..., :1], 3, axis=2)
    path = write_photo(tmp_path / "streaked/a.b.jpg", image)
    write_photo(tmp_path / "streaked/a.b.maps.png", maps)
    sampler = RealCropSampler([label_real_photo(path, teacher=None)])
    for seed in range(20):
        crop, targets = sampler.sample_example(RandomSampler(seed), (256, 352))
        brightness, streaked = resize(crop, (64, 88)).mean(-1), targets["maps"][..., 0]
        interior = np.s_[4:-4, 4:-4]  # the camera pipeline may draw a border
        assert (streaked > 0.5).mean() > 0.01
        assert np.corrcoef(brightness[interior].ravel(), streaked[interior].ravel())[0, 1] > 0.8


def test_classes_are_balanced_regardless_of_photo_count(real_photos):
    sampler = RealCropSampler(real_photos)
    counts = sum(sampler.sample_example(RandomSampler(seed), (32, 32))[1]["story"] for seed in range(2000))
    np.testing.assert_allclose(counts / 2000, [0.6, 0.2, 0.2], atol=0.04)


def test_split_holds_out_one_in_ten_of_each_class_up_to_a_limit():
    counts = {"still": 1000, "streaked": 9, "pan": 25}
    photos = [RealPhoto(Path(name, str(index)), name, name, None) for name in counts for index in range(counts[name])]
    training, validation = split_photos([], photos)
    assert Counter(photo.scene_class for photo in validation.real_photos) == {"still": 40, "pan": 2}
    assert set(training.real_photos) == set(photos) - set(validation.real_photos)


def test_only_sharp_training_stills_become_backgrounds(real_photos, photo_directory, tmp_path):
    shaken = label_real_photo(write_photo(tmp_path / "still/shaken.jpg"), make_teacher(map_logits=(0, 0, 5)))
    training, validation = split_photos(scan_sources([photo_directory]), [*real_photos, shaken])
    backgrounds = training.build_dataset(SHAPE, [], 0.4).synthesizer.catalog.backgrounds
    expected = {photo.path for photo in real_photos[:12] if photo not in validation.real_photos}
    assert len(expected) == 11
    assert {source.path for source in backgrounds if source.path.is_relative_to(tmp_path)} == expected


def test_batches_have_real_fraction_and_depend_only_on_seed_and_step(real_photos, tmp_path):
    dataset = split_photos([], real_photos)[0].build_dataset(SHAPE, [], 0.3)

    def load_batches(seed, first_step, worker_count=0):
        loader = DataLoader(
            network="dense",
            dataset=dataset.with_seed(seed),
            batch_size=10,
            directory=tmp_path / "buffer",
            worker_count=worker_count,
        )
        with closing(loader.iterate_batches(first_step)) as batches:
            return list(islice(batches, 3 - first_step))

    batches = load_batches(seed=1, first_step=0)
    np.testing.assert_equal(load_batches(seed=1, first_step=2, worker_count=1), batches[2:])
    for _, targets in batches:
        is_real = (targets["kernel"] == -1).all((1, 2, 3))
        assert is_real.sum() == 3
    assert not np.array_equal(load_batches(seed=2, first_step=2)[0][0][is_real], batches[2][0][is_real])


def test_resume_keeps_real_settings_and_initial_teacher(tmp_path):
    initial_weights = Path(shutil.copy(WEIGHTS_DIRECTORY / "dense.npz", tmp_path))
    real = RealPhotoConfig(directories=(tmp_path / "real",), fraction=0.25, source_directories=(tmp_path / "sharp",))
    config = Trainer(TrainingConfig(real=real), tmp_path, initial_weights).config
    assert config.real.teacher_path == initial_weights
    state = {"plan": config.to_record(), "progress": TrainingProgress().to_record()}
    write_archive(tmp_path / "checkpoint.npz", {**FILE_FORMAT.header, "network": "dense", "state": state}, {})

    assert Trainer(TrainingConfig(), tmp_path, WEIGHTS_DIRECTORY / "dense.npz", resume=True).config == config
    moved = Trainer(TrainingConfig(real=RealPhotoConfig(directories=(tmp_path,))), tmp_path, resume=True).config.real
    assert (moved.directories, moved.fraction, moved.teacher_path) == ((tmp_path,), 0.25, initial_weights)
