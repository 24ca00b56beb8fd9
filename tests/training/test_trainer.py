import shutil
from itertools import islice

import numpy as np
import pytest
from helpers import STORED

from blurseg.backends.networks.weights import FILE_FORMAT, Weights, get_named_variables
from blurseg.backends.runtimes.loader import WEIGHTS_DIRECTORY
from blurseg.io.files import read_archive, write_archive
from blurseg.training.config import TrainingConfig
from blurseg.training.dataset import Dataset
from blurseg.training.synthesis import SourceCatalog, Synthesizer, scan_sources
from blurseg.training.trainer import Trainer


@pytest.mark.parametrize("options", [{}, {"use_muon": True, "reuse_count": 2}])
def test_resumed_run_matches_uninterrupted_run(photo_directory, tmp_path, options):
    dataset, config = (
        Dataset(Synthesizer(SourceCatalog(scan_sources([photo_directory])))),
        TrainingConfig(network="patch", max_steps=6, seed=3, batch_size=32, checkpoint_interval_seconds=0, **options),
    )
    list(Trainer(config, tmp_path / "complete").run(dataset, dataset))
    list(islice(Trainer(config, tmp_path / "interrupted").run(dataset, dataset), 3))
    assert not (tmp_path / "interrupted" / "weights.npz").exists()
    *_, progress = Trainer(
        TrainingConfig(network="patch", checkpoint_interval_seconds=0), tmp_path / "interrupted", resume=True
    ).run(dataset, dataset)
    assert [row["step"] for row in progress.history] == [1, 2, 3, 4, 5, 6]
    assert progress.history[-1]["validation"] < progress.history[0]["validation"]
    uninterrupted, resumed = (
        Weights.read(tmp_path / name / "checkpoint.npz").arrays for name in ("complete", "interrupted")
    )
    for name, values in uninterrupted.items():
        np.testing.assert_allclose(resumed[name], values, atol=1e-6)


def test_resume_accepts_checkpoint_without_newer_keys(photo_directory, tmp_path):
    dataset = Dataset(Synthesizer(SourceCatalog(scan_sources([photo_directory]))))
    next(
        Trainer(
            TrainingConfig(network="patch", max_steps=2, batch_size=8, checkpoint_interval_seconds=0), tmp_path
        ).run(dataset, dataset)
    )
    header, arrays = read_archive(tmp_path / "checkpoint.npz", FILE_FORMAT)
    for name in ("whole", "muon", "reuse", "workers"):
        del header["state"]["plan"][name]
    write_archive(tmp_path / "checkpoint.npz", header, arrays)
    *_, progress = Trainer(TrainingConfig(network="patch", use_muon=True, reuse_count=2), tmp_path, resume=True).run(
        dataset, dataset
    )
    assert progress.step == 2


def test_first_layer_is_frozen_unless_all_layers_train(tmp_path):
    models = [
        Trainer(TrainingConfig(train_all_layers=train_all_layers), tmp_path, WEIGHTS_DIRECTORY / "dense.npz").model
        for train_all_layers in (False, True)
    ]
    variable_names = [
        [variable.name for variable in model.get_layer("conv_stem").trainable_weights] for model in models
    ]
    assert variable_names == [[], ["kernel", "bias"]]


@pytest.mark.parametrize(
    ("network", "batch_size", "learning_rate", "use_muon"), [("pose", 4, 1.5e-3, False), ("dense", 2, 5e-4, True)]
)
def test_resume_restores_checkpoint_of_release_0_4(
    photo_directory, tmp_path, network, batch_size, learning_rate, use_muon
):
    shutil.copy(STORED / f"checkpoint-1-{network}.npz", tmp_path / "checkpoint.npz")
    stored = Weights.read(tmp_path / "checkpoint.npz")
    trainer = Trainer(TrainingConfig(network=network, max_steps=3, seed=1, batch_size=8), tmp_path, resume=True)
    assert trainer.config == TrainingConfig(
        network=network, max_steps=3, seed=5, batch_size=batch_size, learning_rate=learning_rate, use_muon=use_muon
    )
    assert trainer.progress.to_record() == stored.state["progress"]
    assert trainer.config.to_record().items() >= (stored.state["plan"] | {"steps": 3}).items()
    variables = get_named_variables(trainer.model, trainer.model.optimizer)
    assert list(variables) == list(stored.arrays)
    for name, variable in variables.items():
        np.testing.assert_array_equal(variable.numpy(), stored.arrays[name])


def test_checkpoint_of_release_0_4_continues_training(photo_directory, tmp_path):
    shutil.copy(STORED / "checkpoint-1-pose.npz", tmp_path / "checkpoint.npz")
    trainer = Trainer(TrainingConfig(network="pose", max_steps=3), tmp_path, resume=True)
    dataset = Dataset(Synthesizer(SourceCatalog(scan_sources([photo_directory]))))
    *_, progress = trainer.run(dataset, dataset)
    assert [record["step"] for record in progress.history] == [2, 3]
    assert int(trainer.model.optimizer.iterations) == 3
