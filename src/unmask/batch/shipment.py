"""What a worker is sent, and how it sets itself up from that."""

import pickle
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from unmask import __version__
from unmask.batch.explainer import Explainer, Part, Plan
from unmask.batch.identity import behaviour, same_behaviour
from unmask.batch.retrying import Outage
from unmask.core.errors import InputError, ModelError, UnmaskError
from unmask.models.options import LoadOptions
from unmask.models.quiet import quietly
from unmask.readers.chunks import Chunk

RESUME = "The rows so far are saved: run the command again to resume."
WORKERS_DIED = (
    "Several workers died on the same rows: the model may crash on them, or need more memory. Try fewer workers. "
    + RESUME
)


@dataclass(frozen=True)
class Shipment:
    name: str
    loading: LoadOptions
    plan: Plan
    answers: list[float] | None
    #: The model's file, or else the model pickled. With neither, the worker loads it by name.
    file: bytes | None = None
    pickled: bytes | None = None
    version: str = __version__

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


class RemoteExplainer:
    """An Explainer that can be sent to a worker. The first chunk loads the model."""

    def __init__(self, shipment: Shipment) -> None:
        self._shipment = pickle.dumps(shipment)
        self._explainer: Explainer | None = None

    def __call__(self, chunk: Chunk) -> Part:
        with quietly():
            if self._explainer is None:
                try:
                    self._explainer, self._shipment = pickle.loads(self._shipment).unpack(), b""
                except Outage as outage:
                    return Part(outage=str(outage))
                except Exception as error:
                    cause = error if isinstance(error, UnmaskError) else f"{error!r}. Give it the same packages."
                    raise ModelError(f"A worker cannot take up the job. {cause}") from error
            return self._explainer(chunk)
