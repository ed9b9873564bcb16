"""Any model that gives an embedding, as the cosine similarity of two inputs."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from unmask.core.calls import as_outputs, call
from unmask.core.errors import ModelError
from unmask.core.model import Model
from unmask.core.protocols import Comparing
from unmask.core.quantity import Quantity

ONE_SIDED = (
    "Each side is changed with the other left whole, and the two results are averaged. Otherwise two emptied inputs "
    "would count as a perfect match."
)


def one_sided_mean(similarity: Callable[[Any, Any], Any], changed: Sequence[Any], whole: Sequence[Any]) -> Any:
    """From the embeddings of the first input, the second and any foil: see ONE_SIDED."""

    def lead(first: Any, others: Sequence[Any]) -> Any:
        return similarity(first, others[0]) - sum(similarity(first, foil) for foil in others[1:])

    return (lead(changed[0], whole[1:]) + lead(whole[0], changed[1:])) / 2


class CosineSimilarity(Model, Comparing):
    """The similarity of the first input to the second, less that to any foil."""

    output, takes_foil = "raw", True
    notes = ("The similarity is the cosine of the embeddings.", ONE_SIDED)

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
        changed = [self.embed(variants, rows.max() + 1)[rows] for variants, rows, _ in batch]
        return one_sided_mean(lambda a, b: (a * b).sum(axis=1), changed, [whole for *_, whole in batch])

    def embed(self, variants: Any, count: int) -> Any:
        """Embeddings of length one. One of zeros, as for a text without words, is similar to nothing."""
        embeddings = call(self.embedder, self.embedder.predict, variants)
        if hasattr(embeddings, "tocsr"):  # stays sparse, since a vocabulary can have a million columns
            from scipy.sparse import csr_array

            embeddings = csr_array(embeddings, dtype=float)
        else:
            embeddings = as_outputs(self.embedder, embeddings, count)
        if embeddings.shape[1] < 2:
            raise ModelError(f"{self.name} gives one number for an input, which is no embedding.")
        lengths = as_outputs(self.embedder, np.sqrt((embeddings * embeddings).sum(axis=1)), count)
        scaled = embeddings / np.where(lengths, lengths, 1)
        return scaled if isinstance(scaled, np.ndarray) else scaled.tocsr()

    def cost(self, batch: Any) -> float:
        return sum(self.embedder.cost(variants) for variants, *_ in batch)

    def session(self) -> AbstractContextManager[object]:
        return self.embedder.session()
