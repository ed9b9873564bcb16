"""A job from start to end: plan it, lock its folder, and explain the rows that are not there yet."""

import hashlib
import json
from collections.abc import Callable, Generator, Mapping
from contextlib import ExitStack, closing
from contextvars import copy_context
from itertools import islice, takewhile
from pathlib import Path
from time import monotonic
from typing import Any, NamedTuple

from unmask.batch import fingerprint
from unmask.batch.checkpoints import JobFolder
from unmask.batch.explainer import STAGE, ChunkResult
from unmask.batch.plan import Plan
from unmask.batch.processes import run_in_processes
from unmask.batch.request import Request
from unmask.batch.retry import Outage
from unmask.batch.worker import RESUME, ExplainerFactory, WorkerConfig
from unmask.core import progress
from unmask.core.errors import InputError, ModelError
from unmask.core.model import Model
from unmask.models.loading import open_model
from unmask.readers.chunks import Chunk, chunks
from unmask.readers.files import readable
from unmask.readers.folders import contents_of
from unmask.workflows.evaluation.fingerprints import digest, model_digest

#: By a part's index, the rows that are still to do; None for all.
_Pending = Mapping[int, list[int] | None]
_Results = Generator[tuple[int, ChunkResult], None, None]
_WORKER_START = 2.0  # seconds, most of them for imports


class Task(NamedTuple):
    """The steps in which one kind of job differs from another."""

    plan: Callable[[Request, Model], Plan]
    explainer: ExplainerFactory
    #: From the finished folder, the plan, the model and the number of rows resumed, to something with `to_dict`.
    summarise: Callable[[JobFolder, Any, Model, int], Any]


def run(task: Task, request: Request, out: Path, workers: int | None, scheduler: str | None) -> Any:
    """Do or resume a job, and return its summary."""
    # The folder is checked after each step, so that a job that cannot be resumed is refused as early as possible.
    folder = JobFolder(out)
    job = fingerprint.settings(request)
    folder.check_resumable(job)
    if request.data.is_dir() and out.resolve().is_relative_to(request.data.resolve()):
        raise InputError(f"{out} lies in {request.data}, where it would be read as data. Name a folder outside it.")
    check_unchanged = _watch(request.data)
    job["the data"] = _folder_digest(request.data) if request.data.is_dir() else _digest(request.data)
    job["the background"] = request.background and _digest(request.background)
    folder.check_resumable(job)

    progress.report("Loading the model", 0, None)
    raw_model = open_model(request.model, request.loading.trust_pickle, request.loading.trust_remote_code)
    model = request.loading.wrap(raw_model)
    model.piecewise = True
    job["the model"] = model_digest(request.model, raw_model)
    folder.check_resumable(job)
    try:
        plan = task.plan(request, model)
        job |= plan.derived_settings() | {"answers": fingerprint.sample_outputs(model, plan)}
    except Outage as error:
        raise ModelError(f"{error} Run the command again once it works.") from error
    check_unchanged()

    explainer = task.explainer(model, plan)
    config = WorkerConfig(request.model, request.loading, plan, task.explainer, job["answers"])
    lengths = plan.part_lengths
    with folder.locked(job), ExitStack() as stack:
        missing = [folder.missing_rows(index, length) for index, length in enumerate(lengths)]
        absent = {index: None for index, rows in enumerate(missing) if rows is None}
        incomplete = {index: rows for index, rows in enumerate(missing) if rows}
        done = resumed = plan.rows - sum(lengths[index] for index in absent) - sum(map(len, incomplete.values()))
        outage = None
        if absent or incomplete:
            folder.reopen()
            # Rows that have failed before come last, so that they cannot hold up the others for ever.
            watch = (lambda: None) if request.data.is_dir() else check_unchanged  # a folder is slow to go through
            pending = stack.enter_context(closing(_read_chunks(request, plan, [absent, incomplete], watch)))
            todo = takewhile(lambda _: outage is None, pending)
            results = ((index, _explain_locally(explainer, chunk, done, plan.rows)) for index, chunk in todo)
            if scheduler:
                from unmask.batch.cluster import connect, run_on_cluster, with_model

                client = stack.enter_context(connect(scheduler))
                # A resumed run takes over the name, and so clears away what a killed one left on the cluster.
                name = "unmask-" + hashlib.sha256(json.dumps([job, str(out.resolve())]).encode()).hexdigest()[:16]
                results = run_on_cluster(client, name, with_model(config, raw_model), todo)
            elif workers and len(lengths) > 1:
                seconds = _WORKER_START if plan.uses_every_core else 0
                parts = len(absent) + len(incomplete)
                results = _switching(
                    results, parts, seconds, lambda left: run_in_processes(min(workers, left), config, todo)
                )
            for index, result in stack.enter_context(closing(results)):
                outage = outage or result.outage
                if result.parquet:  # a worker that met an outage while it set itself up has none
                    (folder.amend if index in incomplete else folder.save)(index, result)
                done += result.rows + len(result.bad)
                progress.report(STAGE, done, plan.rows)
        if outage:
            raise ModelError(f"{outage} {RESUME}")
        if request.data.is_dir():
            check_unchanged()
        summary = task.summarise(folder, plan, model, resumed)
        folder.finish(len(lengths), summary.to_dict())
    return summary


def _switching(local: _Results, parts: int, seconds: float, shared: Callable[[int], _Results]) -> _Results:
    """Work here for so many seconds, then pass the number of parts that are left to `shared`, if any are."""
    end = monotonic() + seconds
    for left in range(parts, 0, -1):
        if monotonic() >= end:
            yield from shared(left)
            return
        yield from islice(local, 1)


def _explain_locally(explainer: Callable[[Chunk], ChunkResult], chunk: Chunk, before: int, total: int) -> ChunkResult:
    """Explain a chunk in this process, and show its progress as the job's."""
    outer = copy_context()

    def relay(stage: str, done: int, _: int | None) -> None:
        if stage == STAGE:
            outer.run(progress.report, STAGE, before + done, total)

    with progress.listening(relay):
        return explainer(chunk)


def _digest(path: Path) -> str:
    with readable(path, streamed=True):
        if not path.is_file():
            raise InputError(f"{path} is a pipe or a device, and a job reads it more than once. Save it as a file.")
    progress.report(f"Reading {path.name}", 0, None)
    return digest(path)


def _folder_digest(folder: Path) -> str:
    total, files = hashlib.sha256(), contents_of(folder).files
    for done, file in enumerate(files):
        progress.report(f"Reading {folder.name}", done, len(files))
        total.update(json.dumps([file.relative_to(folder).as_posix(), digest(file)]).encode())
    return total.hexdigest()


def _watch(path: Path) -> Callable[[], None]:
    """Return a function that raises if the file or the folder has changed since this call."""

    def stamp(file: Path) -> tuple[Path, int, int, int]:
        with readable(file, streamed=True):
            stat = file.stat()
        return file, stat.st_size, stat.st_mtime_ns, stat.st_ino

    def state() -> list[tuple[Path, int, int, int]]:
        return list(map(stamp, contents_of(path).files if path.is_dir() else [path]))

    def check_unchanged() -> None:
        if state() != before:
            raise InputError(f"{path} changed while it was being read. Run the command again once it is at rest.")

    before = state()
    return check_unchanged


def _read_chunks(
    request: Request, plan: Plan, passes: list[_Pending], check_unchanged: Callable[[], None]
) -> Generator[tuple[int, Chunk], None, None]:
    """Read the file once for each pass, and yield the chunks of its parts: whole, or with just the listed rows."""
    for pending in filter(None, passes):
        last = max(pending)
        for index, chunk in enumerate(
            chunks(request.data, plan.schema, request.reading, plan.rows_per_part, request.keep + plan.source.unread)
        ):
            if index in pending:
                check_unchanged()
                rows = pending[index]
                yield index, chunk.only(rows) if rows else chunk
            if index == last:
                break
        else:
            check_unchanged()  # the file ended early
