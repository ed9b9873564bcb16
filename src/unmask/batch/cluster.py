"""Explain chunks on Dask. Chunks and parts travel through the client, so workers need none of its files."""

import pickle
from collections.abc import Generator, Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from threading import Lock
from typing import Any

import cloudpickle
from distributed import Client, KilledWorker, WorkerPlugin, get_worker, wait

from unmask.batch.explainer import ChunkResult
from unmask.batch.worker import RESUME, WORKERS_DIED, RemoteExplainer, WorkerConfig
from unmask.core import progress
from unmask.core.errors import InputError, ModelError, UnmaskError
from unmask.readers.chunks import Chunk
from unmask.workflows.evaluation.fingerprints import user_modules

_IN_FLIGHT = 2  # chunks a worker
_MODEL_LOCK = Lock()  # a model may not be safe in several threads


def with_model(config: WorkerConfig, raw_model: Any) -> WorkerConfig:
    """The config with the model inside, for workers on other machines."""
    if (path := Path(config.name).expanduser()).is_file():
        return replace(config, file=path.read_bytes())
    return replace(config, pickled=_pickle_by_value(config.name, raw_model))


def _pickle_by_value(name: str, raw_model: Any) -> bytes | None:
    """Pickle a model with the user's modules inside. None for what cannot be pickled, such as an open connection."""
    with ExitStack() as stack, suppress(Exception):
        for module in user_modules(name):
            cloudpickle.register_pickle_by_value(module)
            stack.callback(cloudpickle.unregister_pickle_by_value, module)
        return cloudpickle.dumps(raw_model)
    return None


class _ExplainerPlugin(WorkerPlugin):
    """Dask hands it to every worker, also to one that joins or restarts later."""

    def __init__(self, config: WorkerConfig) -> None:
        self.explainer = RemoteExplainer(config)


def _explain_chunk(name: str, chunk: bytes) -> ChunkResult:
    with _MODEL_LOCK:
        return get_worker().plugins[name].explainer(pickle.loads(chunk))


def connect(scheduler: str) -> Client:
    progress.report("Joining the cluster", 0, None)
    try:
        return Client(scheduler)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(
            f"No Dask scheduler answers at {scheduler} ({error}). Check the address, such as tcp://host:8786."
        ) from error


def run_on_cluster(
    client: Client, name: str, config: WorkerConfig, chunks: Iterator[tuple[int, Chunk]]
) -> Generator[tuple[int, ChunkResult], None, None]:
    """The parts, as they are finished. Dask gives the chunk of a worker that dies to another."""
    running: dict[Any, int] = {}
    try:
        client.register_plugin(_ExplainerPlugin(config), name=name)
        while True:
            if not (workers := len(client.nthreads())):
                progress.report("Waiting for a worker", 0, None)
            while len(running) < _IN_FLIGHT * max(workers, 1) and (item := next(chunks, None)):
                running[client.submit(_explain_chunk, name, pickle.dumps(item[1]), pure=False)] = item[0]
            if not running:
                return
            with suppress(TimeoutError):
                wait(list(running), timeout=2, return_when="FIRST_COMPLETED")
            for future in [future for future in running if future.done()]:
                yield running.pop(future), future.result()
    except UnmaskError:
        raise
    except KilledWorker as error:
        raise ModelError(WORKERS_DIED) from error
    except Exception as error:
        raise InputError(
            f"The cluster failed ({type(error).__name__}: {str(error)[:300]}). Check that it runs, with the same "
            f"unmask on the scheduler and every worker. {RESUME}"
        ) from error
    finally:
        if client.status == "running":
            with suppress(Exception):  # the cluster may be gone
                client.cancel(list(running))
                client.unregister_worker_plugin(name)
