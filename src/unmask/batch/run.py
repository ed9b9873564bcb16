"""A job from start to end: plan it, claim its folder, and explain the rows that are not there yet."""

import hashlib
import json
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import ExitStack, closing
from contextvars import copy_context
from itertools import chain, takewhile
from pathlib import Path

from unmask.batch import identity
from unmask.batch.explainer import STAGE, Explainer, Part
from unmask.batch.folder import Folder
from unmask.batch.planning import Outline, outline
from unmask.batch.processes import in_processes
from unmask.batch.request import Request
from unmask.batch.retrying import Outage
from unmask.batch.shipment import RESUME, Shipment
from unmask.batch.summary import Summary, summarise
from unmask.core import progress
from unmask.core.errors import InputError, ModelError
from unmask.models.loading import open_model
from unmask.readers.chunks import Chunk, chunks
from unmask.readers.files import readable


def run(request: Request, out: Path, workers: int | None, scheduler: str | None) -> Summary:
    folder, job = Folder(out), identity.settings(request)
    folder.vet(job)
    unchanged = _watch(request.data)
    job["the data"] = _digest(request.data)
    job["the background"] = request.background and _digest(request.background)
    folder.vet(job)

    progress.report("Loading the model", 0, None)
    opened = open_model(request.model, request.loading.trust_pickle, request.loading.trust_remote_code)
    model = request.loading.wrap(opened)
    job["the model"] = identity.model_digest(request.model, opened)
    folder.vet(job)
    try:
        known = outline(request, model)
        job |= identity.settled(known.plan) | {"answers": identity.behaviour(model, known.plan)}
    except Outage as error:
        raise ModelError(f"{error} Run the command again once it works.") from error
    unchanged()

    size, explainer = known.plan.rows_per_part, Explainer(model, known.plan)
    lengths = [min(size, known.rows - start) for start in range(0, known.rows, size)]
    with folder.claimed(job), ExitStack() as stack:
        left_out = [folder.left_out(index, length) for index, length in enumerate(lengths)]
        missing = {index: None for index, rows in enumerate(left_out) if rows is None}
        partial = {index: rows for index, rows in enumerate(left_out) if rows}
        done = resumed = known.rows - sum(lengths[index] for index in missing) - sum(map(len, partial.values()))
        outage = None
        if missing or partial:
            folder.reopen()
            # Rows that have failed before come last, so that they cannot hold up the others for ever.
            passes = [
                stack.enter_context(closing(_chunks(request, known, some, unchanged))) for some in (missing, partial)
            ]
            todo = takewhile(lambda _: outage is None, chain(*passes))
            shipment = Shipment(request.model, request.loading, known.plan, job["answers"])
            parts: Iterator[tuple[int, Part]]
            if scheduler:
                from unmask.batch.cluster import connect, on_cluster, with_model

                client = stack.enter_context(connect(scheduler))
                # A resumed run takes over the name, and so clears away what a killed one left on the cluster.
                name = "unmask-" + hashlib.sha256(json.dumps([job, str(out.resolve())]).encode()).hexdigest()[:16]
                parts = stack.enter_context(closing(on_cluster(client, name, with_model(shipment, opened), todo)))
            elif workers:
                parts = stack.enter_context(
                    closing(in_processes(min(workers, len(missing) + len(partial)), shipment, todo))
                )
            else:
                parts = ((index, _here(explainer, chunk, done, known.rows)) for index, chunk in todo)
            for index, part in parts:
                outage = outage or part.outage
                if part.parquet:  # a worker that met an outage while it set itself up has none
                    (folder.amend if index in partial else folder.save)(index, part)
                done += part.rows + len(part.bad)
                progress.report(STAGE, done, known.rows)
        if outage:
            raise ModelError(f"{outage} {RESUME}")
        summary = summarise(folder, len(lengths), known, explainer.job, resumed)
        folder.finish(len(lengths), summary.to_dict())
    return summary


def _here(explainer: Explainer, chunk: Chunk, before: int, total: int) -> Part:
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
    return identity.digest(path)


def _watch(path: Path) -> Callable[[], None]:
    """A guard for the length of one run, so that no part comes from other data than the job's."""

    def state() -> tuple[int, int, int]:
        with readable(path, streamed=True):
            about = path.stat()
        return about.st_size, about.st_mtime_ns, about.st_ino

    def unchanged() -> None:
        if state() != before:
            raise InputError(f"{path} changed while it was being read. Run the command again once it is at rest.")

    before = state()
    return unchanged


def _chunks(
    request: Request, known: Outline, wanted: Mapping[int, list[int] | None], unchanged: Callable[[], None]
) -> Generator[tuple[int, Chunk], None, None]:
    """The chunks of the wanted parts: whole, or with just the rows that are listed."""
    if not wanted:
        return
    stream = chunks(request.data, known.schema, request.reading, known.plan.rows_per_part, request.keep)
    last = max(wanted)
    for index, chunk in enumerate(stream):
        if index in wanted:
            unchanged()
            yield index, chunk.only(rows) if (rows := wanted[index]) else chunk
            if index == last:
                return
    unchanged()
