"""Explain chunks on Dask. Chunks and parts travel through the client, so workers need none of its files."""

import logging
import pickle
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock
from typing import Any

import cloudpickle
import dask
from distributed import Client, KilledWorker, LocalCluster, WorkerPlugin, get_worker, wait

from unmask import __version__
from unmask.cli.batch.explainer import Explainer, Part, Plan
from unmask.cli.batch.identity import behaviour, own_modules, same_behaviour
from unmask.cli.batch.request import Request
from unmask.cli.options import Loading
from unmask.cli.reading.chunks import Chunk
from unmask.cli.working import quietly
from unmask.core import progress
from unmask.core.errors import InputError, ModelError, UnmaskError

_IN_FLIGHT = 2  # chunks a worker
_RESUME = "The parts so far are saved: run the command again to resume."
_TURN = Lock()  # a model may not be safe in several threads
_SETTINGS = {
    "distributed.admin.low-level-log-length": 100,
    "distributed.worker.profile.enabled": False,
    "distributed.scheduler.worker-ttl": None,  # compiled code may keep a worker silent for long
    "distributed.worker.daemon": False,  # a model may start processes of its own
}


@dataclass(frozen=True)
class Shipment:
    """What a worker needs to set itself up."""

    name: str
    #: The model's file, or else the model pickled. With neither, the worker loads it by name.
    file: bytes | None
    pickled: bytes | None
    loading: Loading
    plan: Plan
    answers: list[float] | None
    version: str

    @classmethod
    def of(cls, request: Request, opened: Any, plan: Plan, answers: list[float] | None, local: bool) -> "Shipment":
        path = Path(request.model).expanduser()
        file = path.read_bytes() if not local and path.is_file() else None
        pickled = None if local or file else _by_value(request.model, opened)
        return cls(request.model, file, pickled, request.loading, plan, answers, __version__)

    def unpack(self) -> Explainer:
        if self.version != __version__:
            raise InputError(f"It has unmask {__version__}, not {self.version}. Install the same one everywhere.")
        if self.file is None:
            model = self.loading.wrap(pickle.loads(self.pickled) if self.pickled else self.name)
        else:
            with TemporaryDirectory() as folder:
                (path := Path(folder, Path(self.name).name)).write_bytes(self.file)
                model = self.loading.wrap(path)
        if not same_behaviour(self.answers, behaviour(model, self.plan)):
            raise ModelError("The model answers differently there. Give it the same files and package versions.")
        return Explainer(model, self.plan)


def _by_value(name: str, opened: Any) -> bytes | None:
    """With the user's own modules inside. None for what cannot be pickled, such as an open connection."""
    with ExitStack() as stack, suppress(Exception):
        for module in own_modules(name):
            cloudpickle.register_pickle_by_value(module)
            stack.callback(cloudpickle.unregister_pickle_by_value, module)
        return cloudpickle.dumps(opened)
    return None


class _Holder(WorkerPlugin):
    """Dask hands it to every worker, also to one that joins or restarts later. The first chunk loads the model."""

    def __init__(self, shipment: Shipment) -> None:
        self.shipment = pickle.dumps(shipment)
        self.explainer: Explainer | None = None


def _work(name: str, chunk: bytes) -> Part:
    holder = get_worker().plugins[name]
    with _TURN, quietly():
        if holder.explainer is None:
            try:
                holder.explainer, holder.shipment = pickle.loads(holder.shipment).unpack(), None
            except Exception as error:
                cause = error if isinstance(error, UnmaskError) else f"{error!r}. Give it the same packages."
                raise ModelError(f"A worker cannot take up the job. {cause}") from error
        return holder.explainer(pickle.loads(chunk))


@contextmanager
def connected(workers: int | None, scheduler: str | None) -> Iterator[Client]:
    progress.report("Starting workers" if workers else "Joining the cluster", 0, None)
    with ExitStack() as stack:
        place: Any = scheduler
        if workers:
            stack.enter_context(dask.config.set(_SETTINGS))
            place = LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address=None,
                scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # Dask's health page has no off switch
                memory_limit=0,
                silence_logs=logging.CRITICAL,
            )
            stack.enter_context(place)
        try:
            client = stack.enter_context(Client(place))
        except (OSError, ValueError, TypeError) as error:
            raise InputError(
                f"No Dask scheduler answers at {scheduler} ({error}). Check the address, such as tcp://host:8786."
            ) from error
        yield client


def on_cluster(
    client: Client, name: str, shipment: Shipment, chunks: Iterator[tuple[int, Chunk]]
) -> Iterator[tuple[int, Part]]:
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
        raise ModelError(
            "Several workers died on the same rows: the model may crash on them, or need more memory. Try fewer "
            f"workers. {_RESUME}"
        ) from error
    except Exception as error:
        raise InputError(
            f"The cluster failed ({type(error).__name__}: {str(error)[:300]}). Check that it runs, with the same "
            f"unmask on the scheduler and every worker. {_RESUME}"
        ) from error
    finally:
        if client.status == "running":
            with suppress(Exception):  # the cluster may be gone
                client.cancel(list(running))
                client.unregister_worker_plugin(name)
