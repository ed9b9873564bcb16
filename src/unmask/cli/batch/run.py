"""A job from start to end: plan it, claim its folder, and explain the parts that are not there yet."""

import hashlib
import json
from collections.abc import Callable, Generator
from contextlib import ExitStack, closing
from contextvars import copy_context
from pathlib import Path
from typing import Any

from unmask.cli.batch import identity
from unmask.cli.batch.explainer import STAGE, Explainer, Part
from unmask.cli.batch.folder import Folder
from unmask.cli.batch.planning import Outline, outline
from unmask.cli.batch.request import Request
from unmask.cli.batch.summary import Summary, summarise
from unmask.cli.reading.chunks import Chunk, chunks
from unmask.cli.reading.files import readable
from unmask.core import progress
from unmask.core.errors import InputError
from unmask.models.loading import open_model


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
    known = outline(request, model)
    plan, size = known.plan, known.plan.rows_per_part
    job |= identity.settled(plan) | {"answers": identity.behaviour(model, plan)}
    unchanged()

    count, explainer = -(-known.rows // size), Explainer(model, plan)
    with folder.claimed(job), ExitStack() as stack:
        missing = {index for index in range(count) if not folder.has(index)}
        done = resumed = known.rows - sum(min(size, known.rows - index * size) for index in missing)
        if missing:
            folder.reopen()
            todo = stack.enter_context(closing(_chunks(request, known, missing, unchanged)))
            if workers or scheduler:
                from unmask.cli.batch.cluster import Shipment, connected, on_cluster

                client = stack.enter_context(connected(workers, scheduler))
                shipment = Shipment.of(request, opened, plan, job["answers"], local=bool(workers))
                # A resumed run takes over the name, and so clears away what a killed one left on the cluster.
                name = "unmask-" + hashlib.sha256(json.dumps([job, str(out.resolve())]).encode()).hexdigest()[:16]
                parts: Any = stack.enter_context(closing(on_cluster(client, name, shipment, todo)))  # type: ignore[type-var]
            else:
                parts = ((index, _here(explainer, chunk, done, known.rows)) for index, chunk in todo)
            for index, part in parts:
                folder.save(index, part)
                done += part.rows + len(part.bad)
                progress.report(STAGE, done, known.rows)
        summary = summarise(folder, count, known, explainer.job, resumed)
        folder.finish(count, summary.to_dict())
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
    request: Request, known: Outline, missing: set[int], unchanged: Callable[[], None]
) -> Generator[tuple[int, Chunk], None, None]:
    stream = chunks(request.data, known.schema, request.reading, known.plan.rows_per_part, request.keep)
    last = max(missing)
    for index, chunk in enumerate(stream):
        if index in missing:
            unchanged()
            yield index, chunk
            if index == last:
                return
    unchanged()
