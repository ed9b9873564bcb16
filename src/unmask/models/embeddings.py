"""Any model that gives an embedding, as the cosine similarity of two inputs."""

from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from unmask.core.calls import outputs_of
from unmask.core.errors import ModelError
from unmask.core.model import Model
from unmask.core.protocols import Comparing
from unmask.core.quantity import Quantity


class CosineSimilarity(Model, Comparing):
    """The similarity of the first input to the second, less that to any foil."""

    output, takes_foil = "raw", True
    notes = ("The similarity is the cosine of the embeddings.",)

    def __init__(self, embedder: Model) -> None:
        self.embedder, self.name, self.input_kind = embedder, embedder.name, embedder.input_kind
        self.runs_user_code, self.is_network = embedder.runs_user_code, embedder.is_network

    @property
    def quantities(self) -> tuple[Quantity, ...]:  # type: ignore[override]
        return (Quantity("similarity" if self.foil is None else "lead"),)

    @property
    def settings(self) -> dict[str, Any]:  # type: ignore[override]
        return {"foil": self.foil} if isinstance(self.foil, str) else {}

    def predict(self, batch: Any) -> np.ndarray:
        if not isinstance(batch, tuple):
            raise ModelError(f"{self.name} gives embeddings. Use unmask.explain on a pair, for their similarity.")
        first, *others = (self._directions(variants, rows.max() + 1)[rows] for variants, rows in batch)
        second, *foil = ((first * other).sum(axis=1) for other in others)
        return second - sum(foil)

    def _directions(self, variants: Any, count: int) -> np.ndarray:
        """Embeddings of length one. One of zeros, as for a text without words, is similar to nothing."""
        embeddings = outputs_of(self.embedder, self.embedder.predict, variants, count)
        if embeddings.shape[1] < 2:
            raise ModelError(f"{self.name} gives one number for an input, which is no embedding.")
        lengths = np.linalg.norm(embeddings, axis=1, keepdims=True)
        return embeddings / np.where(lengths, lengths, 1)

    def cost(self, batch: Any) -> float:
        return sum(self.embedder.cost(variants) for variants, _ in batch)

    def session(self) -> AbstractContextManager[object]:
        return self.embedder.session()
