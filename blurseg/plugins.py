"""Resolves estimators and methods by name. Built-in and third-party ones use the same entry-point groups."""

import inspect
from importlib.metadata import entry_points
from typing import Any

from blurseg.errors import BlursegError, InputError

KERNEL_ESTIMATORS = "blurseg.kernel_estimators"
MOTION_ESTIMATORS = "blurseg.motion_estimators"
METHODS = "blurseg.methods"
_GROUP_LABELS = {KERNEL_ESTIMATORS: "estimator", MOTION_ESTIMATORS: "motion estimator", METHODS: "method"}


def list_plugin_names(group: str) -> list[str]:
    return sorted(entry_points(group=group).names)


def load_plugin(group: str, name: str) -> Any:
    """Return the class or function that is registered as `name` in the entry-point `group`."""
    registered = entry_points(group=group)
    if name not in registered.names:
        choices = ", ".join(list_plugin_names(group))
        raise InputError(f"no {_GROUP_LABELS[group]} called {name!r}; choose from {choices}")
    try:
        return registered[name].load()
    except (ImportError, AttributeError) as error:
        raise BlursegError(f"the {_GROUP_LABELS[group]} {name!r} cannot be loaded: {error}") from error


def create_plugin(group: str, name: str, **options: Any) -> Any:
    """Call the factory that is registered as `name`, with the `options` that are not None."""
    factory = load_plugin(group, name)
    arguments = {key: value for key, value in options.items() if value is not None}
    try:
        inspect.signature(factory).bind(**arguments)
    except TypeError as error:
        raise InputError(f"the {_GROUP_LABELS[group]} {name!r} does not accept these options: {error}") from error
    return factory(**arguments)


def resolve_estimator(group: str, estimator: Any, **options: Any) -> Any:
    """Return an estimator of `group`, given either as a name with `options` or as an instance without any."""
    if isinstance(estimator, str):
        return create_plugin(group, estimator, **options)
    for key, value in options.items():
        if value:
            raise InputError(f"{key}={value!r} applies to an estimator given by name, not to an object")
    if isinstance(estimator, type) or not hasattr(estimator, "estimate"):
        base_name = "MotionEstimator" if group == MOTION_ESTIMATORS else "KernelEstimator"
        raise InputError(f"estimator must be a name or an instance of blurseg.{base_name}, not {estimator!r}")
    return estimator
