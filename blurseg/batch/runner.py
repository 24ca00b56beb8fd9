"""Runs a task on many inputs, with a bounded number of jobs pending."""

from collections import deque
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import Future
from itertools import batched
from typing import NamedTuple

from blurseg.batch.jobs import BatchInput, Job
from blurseg.batch.journal import JobJournal
from blurseg.batch.planning import JobPlanner
from blurseg.batch.pools import Pool
from blurseg.batch.tasks.base import JobRecord, Outcome, Task
from blurseg.io.files import remove_partial_files


class _Call(NamedTuple):
    jobs: list[Job]
    future: Future[list[Outcome]]


class JobRunner:
    """Plans, executes and journals the jobs of `task`. With `resume`, it skips those that are up to date."""

    def __init__(self, task: Task, planner: JobPlanner, journal: JobJournal, pool: Pool, resume: bool) -> None:
        self._task, self._planner, self._journal, self._pool, self._resume = task, planner, journal, pool, resume
        _ = task.settings_key  # cached here, and not computed on every worker for every job

    def run_inputs(self, inputs: Sequence[BatchInput]) -> Generator[Outcome]:
        """Yield the outcomes in the order of `inputs`, each after it is journaled."""
        max_pending = self._pool.max_pending
        jobs_per_call = max(1, min(self._pool.max_jobs_per_call, len(inputs) // (2 * max_pending)))
        # `Executor.map` would end at the first failed call, and discard finished results when interrupted.
        pending: deque[_Call] = deque()
        try:
            for group in batched(inputs, jobs_per_call, strict=False):
                pending.append(self._submit_jobs([self._plan_job(item) for item in group]))
                if len(pending) >= max_pending:
                    yield from self._collect_outcomes(pending[0])
                    pending.popleft()
            while pending:
                yield from self._collect_outcomes(pending[0])
                pending.popleft()
        finally:
            started = [call.future for call in pending if not call.future.cancel()]
            for future in started:
                if not future.exception():
                    self._journal_outcomes(future.result())

    def _plan_job(self, item: BatchInput) -> Job:
        return self._planner.plan_job(item, self._task.list_output_kinds(item.path))

    def _submit_jobs(self, jobs: list[Job]) -> _Call:
        for job in jobs:
            self._planner.claim_outputs(job)
        records = [self._journal.get_record(job.input_id) if self._resume else None for job in jobs]
        return _Call(jobs, self._pool.executor.submit(_run_jobs, self._task, jobs, records))

    def _collect_outcomes(self, call: _Call) -> Iterator[Outcome]:
        # `run_job` raises nothing, so a failed call means that a job keeps killing a cluster's workers.
        if error := call.future.exception():
            for job in call.jobs:
                if len(call.jobs) > 1:
                    yield from self._collect_outcomes(self._submit_jobs([job]))
                else:
                    yield Outcome(job, error=f"{job.photo}: failed on the cluster ({type(error).__name__})")
            return
        self._journal_outcomes(call.future.result())
        for outcome in call.future.result():
            if outcome.conflicting_paths:
                self._planner.reserve_paths(outcome.conflicting_paths)
                job = self._plan_job(BatchInput(outcome.job.photo, outcome.job.stem.parent))
                yield from self._collect_outcomes(self._submit_jobs([job]))
            else:
                yield outcome

    def _journal_outcomes(self, outcomes: list[Outcome]) -> None:
        for outcome in outcomes:
            if not outcome.skipped and not outcome.conflicting_paths:
                self._journal.put_outcome(outcome)


def remove_partial_outputs(inputs: Sequence[BatchInput]) -> None:
    """Remove the temporary files of a process that was killed while writing. The caller must hold the lock."""
    for directory in {item.output_directory for item in inputs}:
        remove_partial_files(directory)


def _run_jobs(task: Task, jobs: list[Job], records: list[JobRecord | None]) -> list[Outcome]:
    return [task.run_job(job, record) for job, record in zip(jobs, records, strict=True)]
