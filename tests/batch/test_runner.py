import errno
import json
import ntpath
import os
import signal
import socket
import subprocess
import sys
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from helpers import list_files
from PIL import Image, ImageEnhance

from blurseg.batch import cluster, summaries
from blurseg.batch.discovery import discover_inputs
from blurseg.batch.journal import open_journal
from blurseg.batch.planning import JobPlanner
from blurseg.batch.pools import Pool
from blurseg.batch.runner import JobRunner
from blurseg.batch.tasks import segmentation
from blurseg.io.outputs import JOURNAL_FILE_NAME

COMMAND = [sys.executable, "-m", "blurseg", "run", "photos", "--save", "mask,json"]


@pytest.fixture
def make_photo_directory(cli, sample):
    def make(count):
        Path("photos/day").mkdir(parents=True)
        for index in range(count):
            image = sample(("object", "pan", "shake")[index % 3]).image[:, index:]
            Image.fromarray(image).save(f"photos/{'day/' * (index % 2)}{index:02}.jpg")

    return make


def read_files(directory, pattern="*.png"):
    return {path.relative_to(directory): path.read_bytes() for path in Path(directory).rglob(pattern)}


def read_mtimes(directory):
    return {name: Path(directory, name).stat().st_mtime_ns for name in list_files(directory)}


def wait_until(condition, timeout_seconds=90):
    deadline = time.monotonic() + timeout_seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_results_are_independent_of_worker_count(cli, make_photo_directory):
    make_photo_directory(6)
    lines = [cli("run", "photos", "-o", f"out{count}", "--workers", count).stdout for count in (1, 3)]
    assert lines[0] == lines[1]
    assert read_files("out1") == read_files("out3")


def test_resume_repeats_only_missing_modified_or_outdated_outputs(cli, make_photo_directory):
    make_photo_directory(6)
    first = cli("run", "photos", "-o", "out", "--json").stdout
    before = read_mtimes("out")
    assert cli("run", "photos", "-o", "out", "--json", "--resume").stdout == first
    assert read_mtimes("out") == before

    Path("out/00.mask.png").unlink()
    Path("out/02.overlay.jpg").write_bytes(Path("out/02.overlay.jpg").read_bytes()[:900])
    truncated = Path("out/02.overlay.jpg").read_bytes()
    status = Path("photos/04.jpg").stat()
    ImageEnhance.Brightness(Image.open("photos/04.jpg")).enhance(0.9).save("photos/04.jpg")
    os.utime("photos/04.jpg", ns=(status.st_atime_ns, status.st_mtime_ns))
    assert "kept 3" in cli("run", "photos", "-o", "out", "--resume").stderr
    changed = {name for name, mtime_ns in read_mtimes("out").items() if mtime_ns != before.get(name)}
    stems = ("00", "02.jpg", "04")
    expected = {f"{stem}{suffix}" for stem in stems for suffix in (".json", ".mask.png", ".overlay.jpg")}
    assert changed == {*expected, "02.overlay.jpg"}
    assert Path("out/02.overlay.jpg").read_bytes() == truncated
    assert "kept" not in cli("run", "photos", "-o", "out", "--resume", "--estimator", "fourier").stderr


@pytest.mark.parametrize("stop_signal", [signal.SIGKILL, signal.SIGINT])
def test_interrupted_run_leaves_complete_files_and_resumes(cli, make_photo_directory, stop_signal):
    make_photo_directory(30)
    # A background job inherits an ignored Ctrl-C, and children get the default only if the parent has a handler.
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    process = subprocess.Popen(
        [*COMMAND, "-o", "out", "--workers", "2"], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    )
    signal.signal(signal.SIGINT, previous_handler)
    wait_until(lambda: len(list(Path("out").glob("*.json"))) >= 7)
    process.send_signal(stop_signal)
    stderr = process.communicate()[1].decode()
    if stop_signal == signal.SIGINT:
        assert (process.returncode, len(stderr.splitlines()), "--resume" in stderr) == (130, 1, True)
    Path("out", f".{'a' * 32}.partial").write_text("half")
    before, completed_masks = read_mtimes("out"), read_files("out")
    assert 7 <= len(completed_masks) < 30

    assert cli(*COMMAND[3:], "-o", "out", "--resume").returncode == 0
    cli(*COMMAND[3:], "-o", "uninterrupted")
    assert list_files("out") == list_files("uninterrupted")
    assert completed_masks.items() <= read_files("uninterrupted").items() == read_files("out").items()
    assert (
        sum(
            name.endswith(".png") and mtime_ns != before.get(name, mtime_ns)
            for name, mtime_ns in read_mtimes("out").items()
        )
        <= 4
    )


def test_full_disk_stops_run_with_one_line(cli, make_photo_directory, monkeypatch):
    make_photo_directory(12)
    write = segmentation.write_image

    def write_until_disk_full(path, pixels):
        if path.name >= "04":
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        write(path, pixels)

    with monkeypatch.context() as patch:
        patch.setattr(segmentation, "write_image", write_until_disk_full)
        process = cli("run", "photos", "-o", "out")
    (line,) = process.stderr.splitlines()
    assert (process.returncode, "No space left" in line, "--resume" in line) == (2, True, True)
    assert "kept 2" in cli("run", "photos", "-o", "out", "--resume").stderr


def test_corrupt_journal_is_reported(cli, photo):
    Path("out").mkdir()
    Path("out", JOURNAL_FILE_NAME).write_text("not a database, but long enough to be taken for the start of one" * 9)
    assert "delete it" in cli("run", photo, "-o", "out").stderr


def test_job_that_kills_workers_does_not_fail_others(cli, make_photo_directory):
    make_photo_directory(4)

    class FailingExecutor(ThreadPoolExecutor):
        def submit(self, function, task, jobs, records):
            is_fatal = any(job.photo.stem == "02" for job in jobs)
            return super().submit(int if is_fatal else function, task, jobs, records)

    Path("out").mkdir()
    task, inputs = segmentation.SegmentTask(("json",)), discover_inputs([Path("photos")], Path("out")).inputs
    with FailingExecutor(1) as executor, open_journal(Path("out"), "run") as journal:
        runner = JobRunner(task, JobPlanner(inputs, journal), journal, Pool(executor, 1, 2), resume=False)
        outcomes = list(runner.run_inputs(inputs))
    assert [outcome.job.photo.stem for outcome in outcomes if outcome.error] == ["02"]
    assert len(outcomes) == len(list_files("out")) + 1 == 4


@pytest.mark.parametrize("error", [MemoryError(), RuntimeError("std::bad_alloc")])
def test_out_of_memory_is_named(cli, photo, monkeypatch, error):
    monkeypatch.setattr(segmentation, "prepare_photo", Mock(side_effect=error))
    process = cli("run", photo, "-o", "out")
    assert (process.returncode, process.stderr.startswith(f"error: {photo}: out of memory")) == (1, True)
    monkeypatch.setattr(segmentation, "Segmenter", Mock(side_effect=error))
    process = cli("run", photo, "-o", "out")
    assert (process.returncode, process.stderr) == (2, "error: out of memory\n")


def test_run_restores_warning_filters(cli, make_photo_directory):
    make_photo_directory(4)
    cli("run", "photos/00.jpg", "--save", "none")  # importing a library may add filters
    filters = list(warnings.filters)
    cli("run", "photos", "--save", "none", "--workers", 2)
    assert warnings.filters == filters


def test_windows_drives_have_no_common_directory(monkeypatch):
    monkeypatch.setattr(summaries, "os", SimpleNamespace(path=ntpath))
    assert summaries.find_common_directory({"C:\\cards\\a", "C:\\cards\\b"}) == "C:\\cards"
    assert summaries.find_common_directory({"C:\\cards\\a", "D:\\cards\\b"}) is None


def find_free_address():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"tcp://127.0.0.1:{server.getsockname()[1]}"


def test_unreachable_scheduler_prints_one_line(cli, photo, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_TIMEOUT_SECONDS", 1)
    process = cli("run", photo, "--scheduler", find_free_address(), "-o", "out")
    (line,) = process.stderr.splitlines()
    assert (process.returncode, "cannot reach" in line, Path("out").exists()) == (2, True, False)


@pytest.fixture
def dask_cluster(cli):
    """A scheduler and two workers, in a working directory of their own."""
    from distributed import Client

    address = find_free_address()
    Path("cluster").mkdir()
    with ExitStack() as stack:

        def start_process(*arguments):
            command = [sys.executable, "-m", "dask", *arguments, "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
            process = subprocess.Popen(command, cwd="cluster", stderr=subprocess.DEVNULL)
            stack.callback(process.wait)
            stack.callback(process.kill)
            return process

        scheduler = start_process("scheduler", "--host", address)
        worker_options = ["--nthreads=1", "--no-nanny", "--host=127.0.0.1"]
        workers = [start_process("worker", address, *worker_options) for _ in range(2)]
        with Client(address, timeout=60) as client:
            client.wait_for_workers(2, timeout=60)
        yield SimpleNamespace(address=address, scheduler=scheduler, workers=workers)


def test_lost_scheduler_prints_one_line(make_photo_directory, dask_cluster):
    make_photo_directory(60)
    command = [*COMMAND, "-o", "out", "--scheduler", dask_cluster.address]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    wait_until(lambda: read_files("out"))
    dask_cluster.scheduler.kill()
    stderr = process.communicate(timeout=120)[1]
    assert (process.returncode, len(stderr.splitlines()), "lost the scheduler" in stderr) == (2, 1, True), stderr


def test_cluster_matches_local_run_when_a_worker_is_killed(cli, make_photo_directory, dask_cluster):
    make_photo_directory(30)
    address = dask_cluster.address
    process = subprocess.Popen([*COMMAND, "-o", "remote", "--scheduler", address], stdout=subprocess.DEVNULL)
    wait_until(lambda: len(read_files("remote")) >= 6)
    dask_cluster.workers[0].kill()
    assert len(read_files("remote")) < 30
    assert process.wait(120) == 0
    assert cli("bench", "--limit", 2, "--scheduler", address, "-o", "remote-bench").returncode == 0

    cli(*COMMAND[3:], "-o", "local")
    assert list_files("remote") == list_files("local")
    assert read_files("remote") == read_files("local")
    cli("bench", "--limit", 2, "-o", "local-bench")
    remote, local = (
        json.loads(Path(f"{prefix}-bench/results.json").read_text())["rows"] for prefix in ("remote", "local")
    )
    assert [(row["scene"], row["specificity"]) for row in remote] == [
        (row["scene"], row["specificity"]) for row in local
    ]
