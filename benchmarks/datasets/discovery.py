"""Locates the data sets under the data directories and lists their cases."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from blurseg.benchmarks.datasets.cases import Case, Dataset, Loaders
from blurseg.benchmarks.datasets.catalog import DATASET_GROUPS, DATASETS, GENERATED, GENERATED_INDEXERS, TASKS
from blurseg.errors import InputError
from blurseg.io.files import PathLike

type DataDirectories = PathLike | Sequence[PathLike] | None


def collect(
    data: DataDirectories, names: Sequence[str] = (), limit: int | None = None, tasks: Sequence[str] = ("segment",)
) -> tuple[list[Case], list[str]]:
    """The cases for `tasks`, and a message for each data set that was skipped because it is absent.

    Args:
        data: A data directory, or several in order of precedence; None for the generated suite.
        names: Data sets or `DATASET_GROUPS`, which must be present; by default, all that are present.
        limit: The maximum number of cases of each data set and task.
    """
    tasks, names, directories = resolve_tasks(tasks), _resolve_dataset_names(names), resolve_data_directories(data)
    loaders: dict[tuple[str, str], Loaders] = {}
    skip_messages = []
    if GENERATED in names or not (names or directories):
        loaders |= {(task, GENERATED): GENERATED_INDEXERS[task]() for task in tasks}
    for name, dataset in DATASETS.items():
        supported_tasks = [task for task in tasks if task in dataset.indexers]
        if name in names and not supported_tasks:
            raise InputError(f"{name} is for --task {' or '.join(dataset.indexers)}")
        if not supported_tasks or (names and name not in names):
            continue
        parent = directories[0] if len(directories) == 1 else Path("DATA")
        expectation = f"expected {parent / dataset.directory}/ with {dataset.layout}, from {dataset.source}"
        if root := locate_dataset(dataset, directories):
            try:
                loaders |= {(task, name): _index_dataset(dataset, task, root) for task in supported_tasks}
            except (InputError, OSError) as error:
                raise InputError(f"{name} has an invalid layout ({error}): {expectation}") from error
        elif names:
            raise InputError(f"{name} not found{'' if directories else ' (pass --data)'}: {expectation}")
        else:
            skip_messages.append(f"skipped {name}: {expectation}")
    if not loaders:
        raise InputError(
            f"no data set in {', '.join(map(str, directories))}; run blurseg bench without --data to see the layouts"
        )

    cases = []
    for task, name in sorted(loaders, key=lambda key: TASKS.index(key[0])):
        dataset_cases = [Case(name, case_name, load, task) for case_name, load in loaders[task, name].items()]
        cases += _subsample_cases(dataset_cases, limit)
    return cases, skip_messages


def resolve_tasks(names: Sequence[str]) -> list[str]:
    """The validated task `names` without duplicates, with "all" expanded."""
    if unknown_names := set(names) - {*TASKS, "all"}:
        raise InputError(f"no task called {min(unknown_names)!r}; choose from {', '.join(TASKS)}, all")
    return list(TASKS if "all" in names else dict.fromkeys(names))


def resolve_data_directories(data: DataDirectories) -> list[Path]:
    """`data` as a list of existing directories."""
    directories = [Path(data)] if isinstance(data, str | os.PathLike) else [Path(path) for path in data or ()]
    for directory in directories:
        if not directory.is_dir():
            raise InputError(f"--data {directory}: not a directory")
    return directories


def locate_dataset(dataset: Dataset, data_directories: Sequence[Path]) -> Path | None:
    """The root of `dataset`: its default path in any data directory, else a marker match up to two levels down."""
    for directory in data_directories:
        if (directory / dataset.directory).is_dir():
            return directory / dataset.directory
    for directory in data_directories:
        for candidate in (directory, *sorted(directory.glob("*/")), *sorted(directory.glob("*/*/"))):
            if dataset.marker_pattern and any(candidate.glob(dataset.marker_pattern)):
                return candidate
    return None


def _resolve_dataset_names(names: Sequence[str]) -> list[str]:
    valid_names = [*DATASETS, *DATASET_GROUPS, GENERATED]
    if unknown_names := set(names) - set(valid_names):
        raise InputError(f"no data set called {min(unknown_names)!r}; choose from {', '.join(valid_names)}")
    return [member for name in names for member in DATASET_GROUPS.get(name, [name])]


def _index_dataset(dataset: Dataset, task: str, root: Path) -> Loaders:
    loaders = dataset.indexers[task](root)
    if not loaders:
        raise InputError(f"no matching photos in {root}")
    return loaders


def _subsample_cases(cases: list[Case], limit: int | None) -> list[Case]:
    """At most `limit` evenly spaced cases, so that a short run includes both moving and static photos."""
    case_count = min(limit or len(cases), len(cases))
    return [cases[index] for index in np.linspace(0, len(cases) - 1, case_count).round().astype(int)]
