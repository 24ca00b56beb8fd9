"""`blurseg bench`."""

from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from blurseg.cli import options
from blurseg.cli.console import create_progress_bar, print_error, print_line, print_table, stderr
from blurseg.errors import InputError

if TYPE_CHECKING:
    from blurseg.benchmarks.contenders import Contender
    from blurseg.benchmarks.datasets.cases import Case
    from blurseg.benchmarks.report.tables import Table
    from blurseg.benchmarks.restoration_evaluation import RestorationEvaluator

EXAMPLES = """Examples:

blurseg bench --all-methods

blurseg bench --data data/ --dataset cuhk --method hybrid --method d3m+dense --limit 40

blurseg bench --data data/ --data photos/ --dataset cuhk,everyday --tradeoff

blurseg bench --data data/ --task deblur,changes

blurseg bench --data data/ --data photos/ --task cull

blurseg bench --speed --limit 100
"""


def bench(
    task: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="segment, camera, deblur, changes or all; or cull, on its own.", show_default="segment"
        ),
    ] = None,
    speed: Annotated[
        bool, typer.Option("--speed", help="Time every command and method instead of scoring them.")
    ] = False,
    all_methods: Annotated[
        bool, typer.Option("--all-methods", help="Every method, and hybrid and d3m with every estimator.")
    ] = False,
    tradeoff: Annotated[
        bool,
        typer.Option("--tradeoff", help="Plot F on cuhk against false alarms on everyday, at several thresholds."),
    ] = False,
    stability: Annotated[
        bool, typer.Option("--stability", help="Count the verdicts that mirroring or JPEG recompression changes.")
    ] = False,
    data_directories: Annotated[
        list[Path] | None,
        typer.Option(
            "--data", metavar="DIR", help="A directory of data sets; repeatable.", show_default="a generated suite"
        ),
    ] = None,
    dataset: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="Only these: cuhk, kohler, lfsd, stand-in, shaken, levin, trajectories, highway, everyday, originals, "
            "camera (or camera-sharp, -shake, -defocus), traffic (or traffic-blurred, -sharp), generated.",
        ),
    ] = None,
    method: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Only these, each METHOD or METHOD+ESTIMATOR.", show_default="hybrid"),
    ] = None,
    estimator: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="For each method that names none; or a motion estimator, for those tasks."),
    ] = None,
    backend: options.Backend = None,
    limit: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="At most N photos of each data set, or of a directory for --speed."),
    ] = None,
    scheduler: options.Scheduler = None,
    output_directory: Annotated[
        Path, typer.Option("--out", "-o", metavar="DIR", help="For the report, the results and the cache.")
    ] = Path("blurseg-bench"),
) -> None:
    """Compare methods on public data sets. An interrupted run resumes where it stopped."""
    tasks, method_specs = _split_names(task), _split_names(method)
    if (tradeoff or stability) and (speed or (tasks and not {"segment", "all"} & set(tasks))):
        raise InputError(f"{'--tradeoff' if tradeoff else '--stability'} requires --task segment, without --speed")
    if "cull" in tasks:
        if set(tasks) != {"cull"} or speed or all_methods or scheduler or len(method_specs) > 1:
            raise InputError("--task cull takes one method, and no other task, --speed, --all-methods or --scheduler")
        method_name, _, estimator_name = (method_specs or ["hybrid"])[0].partition("+")
        segmenter_arguments = (estimator_name or estimator, method_name, backend)
        _run_culling(segmenter_arguments, data_directories, _split_names(dataset), limit, output_directory)
        return
    if speed:
        _run_speed_sweep(data_directories, tasks, method_specs, limit, output_directory)
        return

    from blurseg import plugins
    from blurseg.benchmarks.contenders import TRIVIAL_BASELINES, list_contenders
    from blurseg.benchmarks.datasets.catalog import FILE_DATASETS
    from blurseg.benchmarks.datasets.discovery import collect, resolve_tasks
    from blurseg.benchmarks.restoration_evaluation import RestorationEvaluator
    from blurseg.benchmarks.tradeoff import add_threshold_contenders

    tasks = resolve_tasks(tasks or ["segment"])
    cases, skip_messages = collect(data_directories, _split_names(dataset), limit, tasks)

    # --estimator names a motion estimator if a task uses one and it is registered as one, or if no task segments.
    motion_estimators: tuple[str, ...] = ()
    is_motion_estimator = tasks != ["segment"] and estimator in plugins.list_plugin_names(plugins.MOTION_ESTIMATORS)
    if estimator and (is_motion_estimator or "segment" not in tasks):
        plugins.load_plugin(plugins.MOTION_ESTIMATORS, estimator)
        motion_estimators, estimator = (estimator,), None
    evaluators = [RestorationEvaluator(name, motion_estimators, backend) for name in tasks if name != "segment"]

    contenders = []
    if "segment" in tasks:
        if all_methods and not method_specs:
            method_specs = [contender.name for contender in list_contenders()]
        contenders = _create_contenders(method_specs or ["hybrid"], estimator, backend, stability)
        dataset_names = {case.dataset for case in cases}
        if tradeoff:
            contenders = add_threshold_contenders(contenders, dataset_names, backend)
        # A baseline that ignores the photo has a constant verdict, so it runs only where masks are scored.
        contenders += [replace(baseline, datasets=dataset_names - set(FILE_DATASETS)) for baseline in TRIVIAL_BASELINES]

    if skip_messages and not data_directories:
        print_line(stderr, "No --data, so this runs a small generated suite. Pass --data DATA for the real data sets:")
    for message in skip_messages:
        print_line(stderr, (message, "dim"))
    _run_comparison(contenders, evaluators, cases, scheduler, output_directory)


def _create_contenders(
    specs: Sequence[str], default_estimator: str | None, backend: str | None, measure_stability: bool
) -> list[Contender]:
    from blurseg.benchmarks.contenders import named

    if default_estimator:
        specs = [spec if "+" in spec else f"{spec}+{default_estimator}" for spec in specs]
    return [replace(named(spec, backend), measure_stability=measure_stability) for spec in dict.fromkeys(specs)]


def _run_comparison(
    contenders: Sequence[Contender],
    evaluators: Sequence[RestorationEvaluator],
    cases: Sequence[Case],
    scheduler: str | None,
    output_directory: Path,
) -> None:
    from blurseg.batch.cluster import open_cluster_pool
    from blurseg.benchmarks import runner
    from blurseg.benchmarks.report.tables import build_tables

    step_count = sum(len(runner.select_cases(contender, cases)) for contender in contenders)
    step_count += sum(case.task != "segment" for case in cases)
    with open_cluster_pool(scheduler) if scheduler else nullcontext() as cluster, create_progress_bar() as progress:
        progress_id = progress.add_task("Starting", total=step_count)

        def advance_progress(case: Case) -> None:
            progress.update(progress_id, advance=1, description=f"{case.task} on {case.dataset}")

        results = runner.compare(contenders, cases, output_directory, advance_progress, evaluators, cluster)
    for row in results["rows"]:
        if row["error"]:
            print_error(f"{row['method']} failed on {row['dataset']}/{row['image']}: {row['error']}")
    _print_tables(build_tables(results))
    report_path, results_path = output_directory / runner.REPORT_FILE_NAME, output_directory / runner.RESULTS_FILE_NAME
    report, stored_results = (str(report_path), "bold"), (str(results_path), "bold")
    print_line(stderr, "Wrote ", report, " and ", stored_results, ", which add bootstrap intervals")


def _run_culling(
    segmenter_arguments: tuple[str | None, str, str | None],
    data_directories: list[Path] | None,
    dataset_names: list[str],
    limit: int | None,
    output_directory: Path,
) -> None:
    from blurseg.benchmarks import culling
    from blurseg.segmentation.segmenter import Segmenter

    with create_progress_bar() as progress:
        progress_id = progress.add_task("Rating", total=None)
        benchmark = culling.CullingBenchmark(
            Segmenter(*segmenter_arguments), limit, lambda _: progress.advance(progress_id)
        )
        measures = benchmark.run(data_directories, dataset_names)
    _print_tables([culling.build_table(measures)])
    culling.write_measures(output_directory, measures)
    print_line(stderr, "Wrote ", (str(output_directory / culling.FILE_NAME), "bold"))


def _run_speed_sweep(
    data_directories: list[Path] | None, tasks: list[str], methods: list[str], limit: int | None, output_directory: Path
) -> None:
    from blurseg.benchmarks.speed import sweep

    commands, real_photos = sweep.list_commands(tasks, methods), sweep.find_real_photos(data_directories)
    if data_directories and not real_photos:
        print_line(stderr, ("No cuhk photos under --data, so directories are timed on a generated photo.", "dim"))
    with create_progress_bar() as progress:
        progress_id = progress.add_task("Starting", total=None)
        rows = sweep.run_sweep(
            commands, output_directory, real_photos, limit, lambda text: progress.update(progress_id, description=text)
        )
    _print_tables(sweep.build_tables(rows))
    print_line(stderr, "Wrote ", (str(output_directory / sweep.FILE_NAME), "bold"))


def _print_tables(tables: Iterable[Table]) -> None:
    for table in tables:
        print_table(table.title, table.headings, [[cell.text for cell in row] for row in table.rows])


def _split_names(values: list[str] | None) -> list[str]:
    """The names in a repeatable, comma-separated option."""
    return [name.strip() for value in values or () for name in value.split(",")]
