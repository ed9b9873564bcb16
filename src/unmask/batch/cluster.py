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

from unmask.batch.explainer import Part
from unmask.batch.identity import own_modules
from unmask.batch.shipment import RESUME, WORKERS_DIED, RemoteExplainer, Shipment
from unmask.core import progress
from unmask.core.errors import InputError, ModelError, UnmaskError
from unmask.readers.chunks import Chunk

_IN_FLIGHT = 2  # chunks a worker
_TURN = Lock()  # a model may not be safe in several threads


def with_model(shipment: Shipment, opened: Any) -> Shipment:
    """The shipment with the model inside, for workers on other machines."""
    if (path := Path(shipment.name).expanduser()).is_file():
        return replace(shipment, file=path.read_bytes())
    return replace(shipment, pickled=_by_value(shipment.name, opened))


def _by_value(name: str, opened: Any) -> bytes | None:
    """With the user's own modules inside. None for what cannot be pickled, such as an open connection."""
    with ExitStack() as stack, suppress(Exception):
        for module in own_modules(name):
            cloudpickle.register_pickle_by_value(module)
            stack.callback(cloudpickle.unregister_pickle_by_value, module)
        return cloudpickle.dumps(opened)
    return None


class _Holder(WorkerPlugin):
    """Dask hands it to every worker, also to one that joins or restarts later."""

    def __init__(self, shipment: Shipment) -> None:
        self.explainer = RemoteExplainer(shipment)


def _work(name: str, chunk: bytes) -> Part:
    with _TURN:
        return get_worker().plugins[name].explainer(pickle.loads(chunk))


def connect(scheduler: str) -> Client:
    progress.report("Joining the cluster", 0, None)
    try:
        return Client(scheduler)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(
            f"No Dask scheduler answers at {scheduler} ({error}). Check the address, such as tcp://host:8786."
        ) from error


def on_cluster(
    client: Client, name: str, shipment: Shipment, chunks: Iterator[tuple[int, Chunk]]
) -> Generator[tuple[int, Part], None, None]:
    """The parts, as they are finished. Dask gives the chunk of a worker that dies to another."""
    running: dict[Any, int] = {}
    try:
        client.register_plugin(_Holder(shipment), name=name)
        while True:
            if not (workers := len(client.nthreads())):
                progress.report("Waiting for a worker", 0, None)
            while len(running) < _IN_FLIGHT * max(workers, 1) and (item := next(chunks, None)):
                running[client.submit(_work, name, pickle.dumps(item[1]), pure=False)] = item[0]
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
