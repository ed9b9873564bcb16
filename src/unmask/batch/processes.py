"""Explain chunks in child processes. They are reached through inherited pipes, which no other user can open."""

import multiprocessing
import os
import signal
from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import suppress
from multiprocessing.connection import wait
from typing import Any

from threadpoolctl import threadpool_limits

from unmask.batch.explainer import ChunkResult
from unmask.batch.worker import WORKERS_DIED, RemoteExplainer, WorkerConfig
from unmask.core import progress
from unmask.core.errors import ModelError, UnmaskError
from unmask.readers.chunks import Chunk

_MAX_DEATHS = 3  # on one chunk
_EXIT_SECONDS = 5


def run_in_processes(
    count: int, config: WorkerConfig, chunks: Iterator[tuple[int, Chunk]]
) -> Generator[tuple[int, ChunkResult], None, None]:
    """The parts, as they are finished. A worker that dies is replaced, and its chunk is tried again.

    After an error no chunk is begun, but those in progress are finished before it is raised.
    """
    progress.report("Starting workers", 0, None)
    explainer, deaths = RemoteExplainer(config), Counter[int]()
    failure: UnmaskError | None = None
    workers = [_Worker(explainer) for _ in range(count)]
    try:
        while True:
            for worker in workers:
                if worker.task is None and failure is None and (task := next(chunks, None)):
                    worker.submit(task)
            if not (busy := [worker.connection for worker in workers if worker.task]):
                break
            wait(busy, timeout=2)
            for worker in workers:
                if not (task := worker.task) or not worker.is_done():
                    continue
                if isinstance(reply := worker.result(), ChunkResult):
                    yield task[0], reply
                elif reply is None and deaths[task[0]] + 1 < _MAX_DEATHS:
                    deaths[task[0]] += 1
                    worker.restart()
                    worker.submit(task)
                else:
                    failure = failure or reply or ModelError(WORKERS_DIED)
    finally:
        for worker in workers:
            worker.connection.close()
        for worker in workers:
            worker.stop()
    if failure:
        raise failure


class _Worker:
    def __init__(self, explainer: RemoteExplainer) -> None:
        self._explainer = explainer
        self._start()

    def _start(self) -> None:
        context = multiprocessing.get_context("spawn")
        self.connection, child_end = context.Pipe()
        self.task: tuple[int, Chunk] | None = None
        self._unsent: list[Any] = [self._explainer]  # sending waits for the child to start, so it is put off
        self._process = context.Process(target=_serve, args=(child_end,))
        self._process.start()
        child_end.close()

    def submit(self, task: tuple[int, Chunk]) -> None:
        messages, self._unsent, self.task = [*self._unsent, task[1]], [], task
        with suppress(OSError):  # it has died, which `result` reports
            for message in messages:
                self.connection.send(message)

    def is_done(self) -> bool:
        return not self._process.is_alive() or self.connection.poll()

    def result(self) -> ChunkResult | UnmaskError | None:
        """None if the process died."""
        self.task = None
        with suppress(EOFError, OSError):
            if self.connection.poll():
                return self.connection.recv()
        return None

    def restart(self) -> None:
        self.stop()
        self._start()

    def stop(self) -> None:
        self.connection.close()
        self._process.join(0 if self.task else _EXIT_SECONDS)
        self._process.kill()
        self._process.join()


def _serve(connection: Any) -> None:
    """A worker's life. It ends when the parent closes the pipe, or dies."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    os.environ["OMP_NUM_THREADS"] = "1"
    with threadpool_limits(1), suppress(EOFError, ConnectionError):
        explainer = connection.recv()
        while True:
            try:
                connection.send(explainer(connection.recv()))
            except UnmaskError as error:
                connection.send(error)
