"""Evaluates every contender on every case, caching each finished photo so that an interrupted run resumes."""

import json
import platform
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import cast

import cv2

from blurseg.batch.pools import Pool
from blurseg.benchmarks.contenders import Contender, compute_cache_key
from blurseg.benchmarks.datasets import quasi_real
from blurseg.benchmarks.datasets.cases import Case, Sample
from blurseg.benchmarks.report.html import write_report
from blurseg.benchmarks.restoration_evaluation import RestorationEvaluator
from blurseg.benchmarks.schema import Results, Row
from blurseg.benchmarks.segmentation_evaluation import evaluate_segmentation
from blurseg.benchmarks.summary import BOOTSTRAP_SEED, summarize_rows
from blurseg.benchmarks.tradeoff import collect_tradeoff_points
from blurseg.benchmarks.worker import ClusterWorker, LocalWorker
from blurseg.errors import InputError
from blurseg.io.files import FileFormat, PathLike, write_json

FILE_FORMAT = FileFormat("blurseg benchmark", 1)
RESULTS_FILE_NAME, REPORT_FILE_NAME = "results.json", "report.html"
_REPORTED_PACKAGES = ("blurseg", "numpy", "scipy", "onnxruntime", "scikit-learn", "pymatting", "PyMaxflow")
_REPORT_ONLY_KEYS = ("curve", "thumbnail", "picture")

type _Evaluate = Callable[[Sample], list[Row]]


def compare(
    contenders: Sequence[Contender],
    cases: Sequence[Case],
    output_directory: PathLike,
    on_progress: Callable[[Case], None] = lambda case: None,
    evaluators: Sequence[RestorationEvaluator] = (),
    cluster: Pool | None = None,
) -> Results:
    """Write `results.json` and `report.html` into `output_directory`, and return the contents of the former.

    Args:
        contenders: Run on the cases of the task "segment".
        on_progress: Called each time that a contender or an evaluator finishes a case.
        evaluators: Run on the cases of the other tasks.
        cluster: From `open_cluster_pool`; None to run on this machine.
    """
    names = [contender.name for contender in contenders]
    if duplicates := sorted({name for name in names if names.count(name) > 1}):
        raise InputError(f"contender names must be unique, but {duplicates[0]!r} is repeated")
    output_directory = Path(output_directory)
    rows: list[Row] = []

    def evaluate_cases(evaluate: _Evaluate, selected_cases: Sequence[Case], cache_key: str) -> Iterator[Row]:
        cache_directory = output_directory / "cache" / cache_key
        cache_directory.mkdir(parents=True, exist_ok=True)
        row_lists = _map_cases(partial(_evaluate_cached, evaluate, cache_directory), selected_cases, cluster)
        for case, case_rows in zip(selected_cases, row_lists, strict=True):
            for row in case_rows:
                yield {**row, "task": case.task, "dataset": case.dataset, "image": case.name}
            on_progress(case)

    for contender in contenders:
        with closing(ClusterWorker(contender, cluster.executor) if cluster else LocalWorker(contender)) as worker:
            evaluate: _Evaluate = partial(evaluate_segmentation, contender, worker)
            for row in evaluate_cases(evaluate, select_cases(contender, cases), contender.compute_cache_key()):
                rows.append({**row, "method": contender.name})  # the cache key does not include the name
    for evaluator in evaluators:
        evaluate = partial(_evaluate_remotely, cluster.executor, evaluator) if cluster else evaluator
        task_cases = [case for case in cases if case.task == evaluator.task]
        rows.extend(evaluate_cases(evaluate, task_cases, compute_cache_key(evaluator)))

    results = _build_results(contenders, rows)
    write_json(output_directory / RESULTS_FILE_NAME, results, indent=1)
    write_report(output_directory / REPORT_FILE_NAME, results, rows, cases)
    return results


def select_cases(contender: Contender, cases: Sequence[Case]) -> list[Case]:
    """The cases that `contender` runs on."""
    datasets = contender.datasets
    return [case for case in cases if case.task == "segment" and (datasets is None or case.dataset in datasets)]


def _map_cases(
    function: Callable[[Case], list[Row]], cases: Sequence[Case], cluster: Pool | None
) -> Iterator[list[Row]]:
    """Sequential on this machine, so that timings are valid; on a cluster, one local thread for each pending call."""
    if cluster is None:
        yield from map(function, cases)
        return
    with ThreadPoolExecutor(cluster.max_pending) as executor:
        yield from executor.map(function, cases, buffersize=cluster.max_pending)


def _evaluate_cached(evaluate: _Evaluate, cache_directory: Path, case: Case) -> list[Row]:
    """The cache is keyed by content, not by name. Failures are not cached, since their cause may be transient."""
    sample = case.load()
    path = cache_directory / f"{sample.compute_digest()[:24]}.json"
    with suppress(OSError, ValueError):
        return json.loads(path.read_bytes())["rows"]
    rows = evaluate(sample)
    if not any(row["error"] for row in rows):
        write_json(path, {"rows": rows}, indent=None)
    return rows


def _evaluate_remotely(executor: Executor, evaluator: RestorationEvaluator, sample: Sample) -> list[Row]:
    return executor.submit(evaluator, sample).result()


def _build_results(contenders: Sequence[Contender], rows: Sequence[Row]) -> Results:
    summaries = summarize_rows(rows)
    versions = {"python": platform.python_version(), "opencv": cv2.__version__}
    versions |= {package: version(package) for package in _REPORTED_PACKAGES}
    return {
        "format": FILE_FORMAT.name,
        "version": FILE_FORMAT.version,
        "versions": versions,
        "machine": {"system": platform.system(), "processor": platform.machine(), "threads": cv2.getNumThreads()},
        "seeds": {"quasi_real": quasi_real.SEED, "bootstrap": BOOTSTRAP_SEED, "methods": 0},
        "summary": summaries,
        "tradeoff": collect_tradeoff_points(contenders, summaries),
        "rows": [cast(Row, {key: value for key, value in row.items() if key not in _REPORT_ONLY_KEYS}) for row in rows],
    }
