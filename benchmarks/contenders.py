"""What the benchmark compares: methods with their estimators, and two trivial baselines that ignore the photo."""

import hashlib
import inspect
import pickle
import uuid
from collections.abc import Collection, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path

import joblib
import numpy as np

import blurseg
from blurseg import backends, plugins
from blurseg.backends.runtimes.loader import WEIGHTS_DIRECTORY, validate_backend
from blurseg.blur.kernel_field import KernelField
from blurseg.errors import InputError
from blurseg.estimators import KernelEstimator
from blurseg.imaging.arrays import RGBImage
from blurseg.io.files import PathLike
from blurseg.segmentation.method import Finding, Method
from blurseg.segmentation.segmenter import Segmenter

BUILT_IN_METHODS = ("hybrid", "d3m", "chakrabarti", "paramanand")
ABLATED_METHODS = ("hybrid", "d3m")
"""The methods that `list_contenders` pairs with every estimator."""


@dataclass(frozen=True)
class Contender:
    """A `name` for the tables and the arguments of a `Segmenter`. Objects are pickled to a worker process.

    Attributes:
        estimator_options: Further keyword arguments for an `estimator` that is given by name.
        datasets: The names of the data sets to run on; None for all.
        measure_stability: Whether to also segment a mirrored and a recompressed copy of each photo.
    """

    name: str
    method: Method | str = "hybrid"
    estimator: KernelEstimator | str | None = None
    backend: str | None = None
    model: PathLike | None = None
    _: KW_ONLY
    estimator_options: Mapping[str, float] = field(default_factory=dict, hash=False)
    datasets: Collection[str] | None = field(default=None, hash=False)
    measure_stability: bool = False

    def __post_init__(self) -> None:
        if self.estimator_options and not isinstance(self.estimator, str):
            raise InputError(f"estimator_options requires an estimator name, but estimator is {self.estimator!r}")

    def create_segmenter(self) -> Segmenter:
        if self.estimator_options and isinstance(self.estimator, str):
            options = {"backend": self.backend, "model": self.model, **self.estimator_options}
            return Segmenter(plugins.create_plugin(plugins.KERNEL_ESTIMATORS, self.estimator, **options), self.method)
        return Segmenter(self.estimator, self.method, self.backend, self.model)

    def compute_cache_key(self) -> str:
        """A digest of the settings, the weights and the source code, so that the cache never returns a stale row."""
        method = plugins.load_plugin(plugins.METHODS, self.method) if isinstance(self.method, str) else self.method
        estimator = self.estimator or getattr(method, "estimator", None)
        files = {Path(self.model)} if self.model else set()
        if isinstance(estimator, str):
            files |= set(WEIGHTS_DIRECTORY.glob(f"{estimator}*"))
            estimator = plugins.load_plugin(plugins.KERNEL_ESTIMATORS, estimator)
        for component in (method, estimator):
            if source_file := getattr(inspect.getmodule(component), "__file__", None):
                files.add(Path(source_file))
        settings = (
            _describe_component(self.method),
            _describe_component(self.estimator),
            self.backend,
            sorted(self.estimator_options.items()),
            self.measure_stability,
        )
        return compute_cache_key(settings, files)


def compute_cache_key(settings: object, files: Iterable[Path] | None = None) -> str:
    """A digest of `str(settings)`, of blurseg's source code, and of `files` (by default the shipped weights)."""
    paths = set(WEIGHTS_DIRECTORY.iterdir() if files is None else files)
    for package_file in (blurseg.__file__, backends.__file__, __file__):
        paths.update(Path(package_file).parent.rglob("*.py"))
    digest = hashlib.sha256(str(settings).encode())
    for path in sorted(filter(Path.is_file, paths)):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:20]


def _describe_component(component: object) -> str:
    """A name's repr, or an object's class and a hash of its attributes, which unlike its pickle is deterministic."""
    if isinstance(component, str | None):
        return repr(component)
    try:
        return f"{type(component).__qualname__} {joblib.hash(vars(component))}"
    except pickle.PicklingError, TypeError, AttributeError:  # such as a lambda: a unique key disables the cache
        return uuid.uuid4().hex


def named(spec: str, backend: str | None = None) -> Contender:
    """The contender for "METHOD" or "METHOD+ESTIMATOR". `backend` is ignored if that estimator takes none."""
    method, _, estimator = spec.partition("+")
    default_estimator = getattr(plugins.load_plugin(plugins.METHODS, method), "estimator", Method.estimator)
    estimator = estimator or default_estimator
    if backend:
        validate_backend(backend)
    has_backend = "backend" in inspect.signature(plugins.load_plugin(plugins.KERNEL_ESTIMATORS, estimator)).parameters
    return Contender(spec, method, estimator, backend if has_backend else None)


def list_contenders() -> list[Contender]:
    """Every registered method with its default estimator, then each of `ABLATED_METHODS` with every other one."""
    methods = dict.fromkeys([*BUILT_IN_METHODS, *plugins.list_plugin_names(plugins.METHODS)])
    contenders = [named(method) for method in methods]
    default_pairs = {(contender.method, contender.estimator) for contender in contenders}
    for method in ABLATED_METHODS:
        for estimator in plugins.list_plugin_names(plugins.KERNEL_ESTIMATORS):
            # The Fourier estimator returns one blur vector for the whole photo, which only its own method can use.
            if estimator != "fourier" and (method, estimator) not in default_pairs:
                contenders.append(named(f"{method}+{estimator}"))
    return contenders


class _NoBlurEstimator(KernelEstimator):
    def estimate(self, image: RGBImage) -> KernelField:
        return KernelField(np.zeros((1, 1)), 0, 0)


@dataclass(frozen=True)
class _CenteredEllipse(Method):
    """Predicts a centered ellipse whose axes are `relative_size` times the width and height of the photo."""

    relative_size: float

    def find(self, image: RGBImage, kernels: KernelField) -> Finding:
        coordinates = np.linspace(-1, 1, 128)
        mask = np.hypot(coordinates, coordinates[:, None]) <= self.relative_size
        return Finding(mask, mask.astype(np.float32))


TRIVIAL_BASELINES = (
    Contender("everything moves", _CenteredEllipse(2), _NoBlurEstimator()),
    Contender("centred ellipse", _CenteredEllipse(0.7), _NoBlurEstimator()),
)
