"""The training loop: a budget of steps or minutes, a learning-rate schedule, validation and checkpoints."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import keras
import numpy as np
from matplotlib.figure import Figure

from blurseg.backends.networks import mobilenet
from blurseg.backends.networks.registry import BUILDERS
from blurseg.backends.networks.weights import Weights
from blurseg.backends.runtimes.loader import WEIGHTS_DIRECTORY
from blurseg.errors import BlursegError, InputError
from blurseg.io.files import open_atomic
from blurseg.training.config import LossRecord, RealPhotoConfig, TrainingConfig, TrainingProgress
from blurseg.training.data_loader import DataLoader
from blurseg.training.dataset import Dataset
from blurseg.training.muon import Muon
from blurseg.training.tasks import TASKS, Batch
from blurseg.training.weights import save_checkpoint, save_weights

CHECKPOINT_FILE_NAME = "checkpoint.npz"
WEIGHTS_FILE_NAME = "weights.npz"
PLOT_FILE_NAME = "loss.png"
BUFFER_DIRECTORY_NAME = ".waiting-examples"

DEFAULT_MINUTES = 30
VALIDATION_BATCH_COUNT = 8
WARMUP_STEPS = 100
DECAY_FRACTION = 0.7
"""The learning rate decays linearly over this last fraction of the budget. Without decay, false alarms are higher."""
FINAL_RATE_FACTOR = 0.01
DEFAULT_REAL_FRACTION = 0.4
REAL_FINE_TUNING_RATE = 1e-4
"""The default learning rate when trained weights are fine-tuned on real photos, which are few and easily memorized."""


class Trainer:
    """One run in `output_directory`. The constructor validates `config` and fills in its defaults.

    Args:
        initial_weights: The file to start from. Without one, the dense network starts from ImageNet.
        resume: Continue from the directory's checkpoint; see `TrainingConfig.merge_stored`.
    """

    def __init__(
        self, config: TrainingConfig, output_directory: Path, initial_weights: Path | None = None, resume: bool = False
    ) -> None:
        _validate_names(config)
        self.output_directory, self.task, self.progress = output_directory, TASKS[config.network], TrainingProgress()
        weights: Weights | None
        if resume:
            weights = Weights.read(output_directory / CHECKPOINT_FILE_NAME, config.network)
            if weights.state is None:
                raise InputError(f"{weights.path}: these are final weights, not a checkpoint; pass them to --start")
            self.progress = TrainingProgress.from_record(weights.state["progress"])
            config = config.merge_stored(TrainingConfig.from_record(weights.state["plan"]))
        elif any((output_directory / name).exists() for name in (CHECKPOINT_FILE_NAME, WEIGHTS_FILE_NAME)):
            raise InputError(f"{output_directory} already holds a run: pass --resume to continue it, or another --out")
        else:
            weights = Weights.read(initial_weights, config.network) if initial_weights else None

        is_real_fine_tuning = bool(config.real.directories) and weights is not None
        default_rate = REAL_FINE_TUNING_RATE if is_real_fine_tuning else self.task.learning_rate
        self.config = config = replace(
            config,
            max_minutes=config.max_minutes or (None if config.max_steps else DEFAULT_MINUTES),
            batch_size=config.batch_size or self.task.batch_size,
            learning_rate=config.learning_rate or default_rate,
            real=_resolve_real_config(config, None if resume else initial_weights),
        )
        if config.batch_size % config.reuse_count:
            raise InputError(f"--batch {config.batch_size} must be a multiple of --reuse {config.reuse_count}")
        self._weights, self._is_resumed = weights, resume

    @cached_property
    def model(self) -> keras.Model:
        """The compiled network. It is built on first use, so that errors in the photos are reported sooner."""
        model = self._compile_model()
        if self._weights is None:
            self.task.initialize(model)
        else:
            self._weights.assign_to(model, model.optimizer if self._is_resumed else None)
        return model

    def run(self, training: Dataset, validation: Dataset) -> Iterator[TrainingProgress]:
        """Train, yielding after each step, and finally write `weights.npz` to the output directory."""
        model, config, progress, losses = self.model, self.config, self.progress, []
        self.output_directory.mkdir(parents=True, exist_ok=True)
        validation_batches = [
            validation.build_batch(config.network, range(index * config.batch_size, (index + 1) * config.batch_size))
            for index in range(VALIDATION_BATCH_COUNT)
        ]
        start_time, last_checkpoint_seconds = time.monotonic() - progress.elapsed_seconds, progress.elapsed_seconds
        loader = DataLoader(
            network=config.network,
            dataset=training.with_seed(config.seed),
            batch_size=config.batch_size,
            directory=self.output_directory / BUFFER_DIRECTORY_NAME,
            reuse_count=config.reuse_count,
            worker_count=config.worker_count,
        )
        with closing(loader.iterate_batches(progress.step)) as batches:
            while progress.compute_budget_fraction(config) < 1:
                model.optimizer.learning_rate = self._compute_learning_rate()
                losses.append(self._run_step(model.train_on_batch, next(batches)))
                progress.step, progress.elapsed_seconds = progress.step + 1, time.monotonic() - start_time
                is_due = progress.elapsed_seconds - last_checkpoint_seconds >= config.checkpoint_interval_seconds
                if is_due or progress.compute_budget_fraction(config) >= 1:
                    self._write_checkpoint(float(np.mean(losses)), validation_batches)
                    last_checkpoint_seconds, losses = progress.elapsed_seconds, []
                yield progress
        save_weights(self.output_directory / WEIGHTS_FILE_NAME, model)

    def _compile_model(self) -> keras.Model:
        config = self.config
        keras.utils.set_random_seed(config.seed)
        model = BUILDERS[config.network](config.use_bfloat16)
        if not config.train_all_layers:
            mobilenet.freeze_slow_layers(model)
        optimizer_class = Muon if config.use_muon else keras.optimizers.AdamW
        optimizer = optimizer_class(weight_decay=0.02, beta_2=0.99, global_clipnorm=2.0)
        loss_weights = dict(self.task.loss_weights)
        if config.excluded_loss:
            loss_weights[config.excluded_loss] = 0.0
        model.compile(optimizer, dict(self.task.losses), loss_weights)
        optimizer.build(model.trainable_variables)
        return model

    def _compute_learning_rate(self) -> float:
        warmup = (self.progress.step + 1) / WARMUP_STEPS
        decay = FINAL_RATE_FACTOR + (1 - self.progress.compute_budget_fraction(self.config)) / DECAY_FRACTION
        return min(warmup, 1, decay) * self.config.learning_rate

    def _run_step(self, step_function: Callable[..., Any], batch: Batch) -> float:
        """Return the loss of one training or validation step."""
        self.model.reset_metrics()
        loss = float(step_function(*batch, return_dict=True)["loss"])
        if not np.isfinite(loss):
            raise BlursegError(f"the loss is {loss} at step {self.progress.step}; pass --resume with a lower --rate")
        return loss

    def _write_checkpoint(self, training_loss: float, validation_batches: Sequence[Batch]) -> None:
        """Validate, then write the checkpoint and the loss plot."""
        progress = self.progress
        validation_loss = np.mean([self._run_step(self.model.test_on_batch, batch) for batch in validation_batches])
        progress.history.append({"step": progress.step, "train": training_loss, "validation": float(validation_loss)})
        state = {"plan": self.config.to_record(), "progress": progress.to_record()}
        save_checkpoint(self.output_directory / CHECKPOINT_FILE_NAME, self.model, state)
        _plot_losses(self.output_directory / PLOT_FILE_NAME, progress.history)


def _validate_names(config: TrainingConfig) -> None:
    if config.network not in TASKS:
        raise InputError(f"unknown --network {config.network!r}; choose from {', '.join(TASKS)}")
    losses = TASKS[config.network].losses
    if config.excluded_loss not in (None, *losses):
        raise InputError(
            f"unknown --without {config.excluded_loss!r}; the {config.network} network's losses are {', '.join(losses)}"
        )


def _resolve_real_config(config: TrainingConfig, initial_weights: Path | None) -> RealPhotoConfig:
    """Validate `config.real` and fill in its defaults. The dense network's default teacher is its initial weights."""
    real = config.real
    if not real.directories:
        if real.fraction is not None or real.teacher_path:
            raise InputError("--real-fraction and --teacher need --real DIR")
        return real
    if config.network not in ("dense", "patch"):
        raise InputError(f"--real trains only the dense and the patch network, not --network {config.network}")
    fraction = DEFAULT_REAL_FRACTION if real.fraction is None else real.fraction
    if not 0 < fraction < 1:
        raise InputError(f"--real-fraction must be greater than 0 and less than 1, not {fraction:g}")
    teacher_path = real.teacher_path
    is_dense = config.network == "dense"
    if teacher_path is None and is_dense and initial_weights and initial_weights.parent != WEIGHTS_DIRECTORY:
        teacher_path = initial_weights.absolute()
    return replace(real, fraction=fraction, teacher_path=teacher_path)


def _plot_losses(path: Path, history: Sequence[LossRecord]) -> None:
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    steps = [record["step"] for record in history]
    axes.plot(steps, [record["train"] for record in history], ".-", label="train")
    axes.plot(steps, [record["validation"] for record in history], ".-", label="validation")
    axes.set(xlabel="step", ylabel="loss")
    axes.legend()
    with open_atomic(path) as file:
        figure.savefig(file, format="png")
