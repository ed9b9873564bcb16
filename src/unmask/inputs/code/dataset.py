"""Source code. It is edited as text; a model that reads graphs gets the graph of each edited text."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from unmask.core.errors import InputError
from unmask.core.graph import Variants
from unmask.core.model import Model
from unmask.core.protocols import GraphModel, capability
from unmask.inputs.code.program import Code
from unmask.inputs.code.rewriting import declared_names
from unmask.inputs.text.dataset import TextDataset, spans

_SAMPLE_SIZE = 20  # inputs in which a token's kind is looked up
_GRAPH_CALLS = 4000  # each one parses the code and builds its graph


class EditedSource(str):
    """A text that remembers which code it is a version of."""

    code: Code

    @classmethod
    def of(cls, code: Code, text: str | None = None) -> "EditedSource":
        source = cls(code.source if text is None else text)
        source.code = code
        return source


class CodeDataset(TextDataset):
    unit = "program"
    no_perturbation_reason = "A typing slip changes what code does. The renaming test takes this one's place."

    def __init__(self, model: Model, codes: list[Any], size: int) -> None:
        if wrong := [type(code).__name__ for code in codes if not isinstance(code, Code)]:
            raise InputError(f"The inputs mix source code with a {wrong[0]}. Make each one an unmask.Code.")
        super().__init__([code.source for code in codes], size)
        self.codes: list[Code] = codes
        self._model = model
        if model.input_kind == "graph":
            self.max_calls = _GRAPH_CALLS

    def _versions(self, rows: np.ndarray, texts: list[str]) -> list[str]:
        return [EditedSource.of(self.codes[row], text) for row, text in zip(rows.tolist(), texts, strict=True)]

    def take(self, rows: np.ndarray) -> list[str]:
        return self._versions(rows, super().take(rows))

    def without(self, tokens: frozenset[str], rows: np.ndarray, donors: Any = None) -> list[str]:
        return self._versions(rows, super().without(tokens, rows))

    def _planted(self, tokens: frozenset[str], rows: np.ndarray, donors: np.ndarray) -> list[str]:
        return self._versions(rows, super()._planted(tokens, rows, donors))

    def batches(self, items: Any) -> Iterator[tuple[np.ndarray, Any]]:
        if self._model.input_kind != "graph":
            yield np.arange(len(items)), [str(source) for source in items]
            return
        network = capability(self._model, GraphModel)
        for place, source in enumerate(items):
            data = replace(source.code, source=str(source)).graph()
            yield np.array([place]), Variants.whole(network.convert_graph(data))

    def suspicion(self, tokens: frozenset[str], having: np.ndarray) -> str:
        """Operators, numbers and library calls decide what code does. Comments and its own names do not."""
        votes = []
        for row in having[:_SAMPLE_SIZE].tolist():
            code = self.codes[row]
            bare = code.without_comments().source
            left = tokens & {bare[start:end].casefold() for start, end in spans(bare)}
            named = {name.casefold() for name in declared_names(code.source, code.syntax(), code.language)}
            if not left:
                votes.append("a comment")
            else:
                votes.append("a name that the programmer chose" if left <= named else "")
        return max(dict.fromkeys(votes), key=votes.count)

    def perturbations(self, rng: np.random.Generator) -> dict[str, Callable[[np.ndarray], Any]]:
        return {}

    def near_duplicates(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, float]:
        """Programs that differ only in names, comments and layout. One changed operator makes another program."""
        keys = [hash(tuple(code.without_comments().renamed().tokens())) for code in self.codes]
        trained = {key: row for row, key in enumerate(keys[self.size :], self.size)}
        return np.arange(self.size), np.array([trained.get(key, -1) for key in keys[: self.size]]), 0.0
