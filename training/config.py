"""The settings and progress of a training run, and their keys in a checkpoint's header."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from math import inf
from pathlib import Path
from typing import Any, Self, TypedDict

# Field name: stored key. The keys are part of the checkpoint format and must not change.
_CONFIG_KEYS = {
    "network": "network",
    "max_steps": "steps",
    "max_minutes": "minutes",
    "seed": "seed",
    "batch_size": "batch",
    "learning_rate": "rate",
    "use_bfloat16": "bfloat16",
    "checkpoint_interval_seconds": "checkpoint_seconds",
    "excluded_loss": "without",
    "train_all_layers": "whole",
    "use_muon": "muon",
    "reuse_count": "reuse",
    "worker_count": "workers",
}
_PROGRESS_KEYS = {"step": "step", "elapsed_seconds": "seconds", "history": "history"}


@dataclass(frozen=True, kw_only=True)
class RealPhotoConfig:
    """How real photos are used. Paths are absolute, so that a run resumes from any working directory.

    Attributes:
        directories: Each has subdirectories named by scene class.
        fraction: The fraction of the examples that are real photos; None is the default.
        teacher_path: The dense model that predicts map targets; None is the shipped one.
        source_directories: The run's source photos. They are stored because a run with real photos may have none, so
            a resumed run could not otherwise tell that they were left out.
    """

    directories: tuple[Path, ...] = ()
    fraction: float | None = None
    teacher_path: Path | None = None
    source_directories: tuple[Path, ...] = ()

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        return cls(
            directories=tuple(map(Path, record["directories"])),
            fraction=record["fraction"],
            teacher_path=Path(record["teacher"]) if record["teacher"] else None,
            source_directories=tuple(map(Path, record["sources"])),
        )

    def to_record(self) -> dict[str, Any]:
        return {
            "directories": list(map(str, self.directories)),
            "fraction": self.fraction,
            "teacher": str(self.teacher_path) if self.teacher_path else None,
            "sources": list(map(str, self.source_directories)),
        }

    def merge_stored(self, stored: Self) -> Self:
        """Return this config, with the values of `stored` in place of those that are not set."""
        return replace(
            self,
            directories=self.directories or stored.directories,
            fraction=stored.fraction if self.fraction is None else self.fraction,
            teacher_path=self.teacher_path or stored.teacher_path,
            source_directories=self.source_directories or stored.source_directories,
        )


@dataclass(frozen=True, kw_only=True)
class TrainingConfig:
    """The settings of a run, which ends at `max_steps` or `max_minutes`, whichever comes first.

    Attributes:
        batch_size: Examples per step; 0 is the network's default.
        learning_rate: The peak of the schedule; 0 is the network's default.
        excluded_loss: The name of a loss to disable, for an ablation.
        train_all_layers: Also train the layers whose gradients are slow on a CPU.
        reuse_count: The number of steps that use each example.
        worker_count: The number of processes that generate examples; with 0, one thread does.
    """

    network: str = "dense"
    max_steps: int | None = None
    max_minutes: float | None = None
    seed: int = 0
    batch_size: int = 0
    learning_rate: float = 0
    use_bfloat16: bool = False
    checkpoint_interval_seconds: float = 120
    excluded_loss: str | None = None
    train_all_layers: bool = False
    use_muon: bool = False
    reuse_count: int = 1
    worker_count: int = 0
    real: RealPhotoConfig = RealPhotoConfig()

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        """Read a stored config. A key that an earlier release did not write takes its default."""
        real = RealPhotoConfig.from_record(record["real"]) if "real" in record else RealPhotoConfig()
        return cls(real=real, **{name: record[key] for name, key in _CONFIG_KEYS.items() if key in record})

    def to_record(self) -> dict[str, Any]:
        record = {key: getattr(self, name) for name, key in _CONFIG_KEYS.items()}
        if self.real.directories:
            record["real"] = self.real.to_record()
        return record

    def merge_stored(self, stored: Self) -> Self:
        """Return `stored` with this config's resources, and its budget, rate and real photos where they are set."""
        budget = self if self.max_steps or self.max_minutes else stored
        return replace(
            stored,
            max_steps=budget.max_steps,
            max_minutes=budget.max_minutes,
            learning_rate=self.learning_rate or stored.learning_rate,
            use_bfloat16=self.use_bfloat16,
            checkpoint_interval_seconds=self.checkpoint_interval_seconds,
            worker_count=self.worker_count,
            real=self.real.merge_stored(stored.real),
        )


class LossRecord(TypedDict):
    """The mean losses at one checkpoint. The keys are stored."""

    step: int
    train: float
    validation: float


@dataclass(kw_only=True)
class TrainingProgress:
    """The completed steps of a run, with one entry in `history` per checkpoint."""

    step: int = 0
    elapsed_seconds: float = 0
    history: list[LossRecord] = field(default_factory=list)

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        return cls(**{name: record[key] for name, key in _PROGRESS_KEYS.items()})

    def to_record(self) -> dict[str, Any]:
        return {key: getattr(self, name) for name, key in _PROGRESS_KEYS.items()}

    def compute_budget_fraction(self, config: TrainingConfig) -> float:
        """Return the fraction of the budget that is spent. The run ends when it reaches 1."""
        return max(self.step / (config.max_steps or inf), self.elapsed_seconds / 60 / (config.max_minutes or inf))
