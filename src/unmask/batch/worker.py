"""What a worker is sent, and how it sets itself up from that."""

import pickle
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from unmask import __version__
from unmask.batch.explainer import ChunkResult
from unmask.batch.fingerprint import same_outputs, sample_outputs
from unmask.batch.plan import Plan
from unmask.batch.retry import Outage
from unmask.core.errors import InputError, ModelError, UnmaskError
from unmask.core.model import Model
from unmask.models.options import LoadOptions
from unmask.models.quiet import quietly
from unmask.readers.chunks import Chunk

RESUME = "The rows so far are saved: run the command again to resume."
WORKERS_DIED = (
    "Several workers died on the same rows: the model may crash on them, or need more memory. Try fewer workers. "
    + RESUME
)

#: From a model and a plan to the function that explains a chunk.
ExplainerFactory = Callable[[Model, Any], Callable[[Chunk], ChunkResult]]


@dataclass(frozen=True)
class WorkerConfig:
    name: str
    loading: LoadOptions
    plan: Plan
    explainer: ExplainerFactory
    answers: list[float] | None
    #: The model's file, or else the model pickled. With neither, the worker loads it by name.
    file: bytes | None = None
    pickled: bytes | None = None
    version: str = __version__

    def load(self) -> Callable[[Chunk], ChunkResult]:
        if self.version != __version__:
            raise InputError(f"It has unmask {__version__}, not {self.version}. Install the same one everywhere.")
        if self.file is None:
            model = self.loading.wrap(pickle.loads(self.pickled) if self.pickled else self.name)
        else:
            with TemporaryDirectory() as folder:
                (path := Path(folder, Path(self.name).name)).write_bytes(self.file)
                model = self.loading.wrap(path)
        model.piecewise = True
        if not same_outputs(self.answers, sample_outputs(model, self.plan)):
            raise ModelError("The model answers differently there. Give it the same files and package versions.")
        return self.explainer(model, self.plan)


class RemoteExplainer:
    """An Explainer that can be sent to a worker. The first chunk loads the model."""

    def __init__(self, config: WorkerConfig) -> None:
        self._config = pickle.dumps(config)
        self._explainer: Callable[[Chunk], ChunkResult] | None = None

    def __call__(self, chunk: Chunk) -> ChunkResult:
        with quietly():
            if self._explainer is None:
                try:
                    self._explainer, self._config = pickle.loads(self._config).load(), b""
                except Outage as outage:
                    return ChunkResult(outage=str(outage))
                except Exception as error:
                    cause = error if isinstance(error, UnmaskError) else f"{error!r}. Give it the same packages."
                    raise ModelError(f"A worker cannot take up the job. {cause}") from error
            return self._explainer(chunk)
