"""Scores that take several passes of a network: over a query and a passage, and over a foil."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import torch

from unmask.core.errors import InputError, ModelError
from unmask.core.model import Model
from unmask.core.protocols import Differentiable
from unmask.core.quantity import Quantity
from unmask.core.tokens import REMOVED, SEPARATOR, EncodedText
from unmask.models.huggingface.batching import equal_length_batches, run_batches
from unmask.models.huggingface.encoding import TextEncoder
from unmask.models.torch.adapter import NetworkAdapter
from unmask.models.torch.differentiable import InputFunction

FOIL_NOTE = "The query, the passage and the foil are shown in that order, with an empty line between them."


def foil_text(foil: Any) -> str:
    if not isinstance(foil, str) or not foil.strip():
        raise InputError(f"A ranker's foil is the text of another passage, not {repr(foil)[:60]}.")
    return foil


def moved(encoded: EncodedText, first: int, by: int) -> EncodedText:
    """The tokens, with each place in the text from `first` on moved by so many characters, and earlier ones empty."""

    def move(ranges: Any) -> tuple[tuple[int, int], ...]:
        return tuple((max(start, first) + by, end + by) for start, end in ranges if end > first)

    return replace(
        encoded, spans=encoded.spans.clip(min=first) + by, free=move(encoded.free), unseen=move(encoded.unseen)
    )


def joined(texts: Sequence[str], sequences: Sequence[EncodedText]) -> EncodedText:
    """The tokens of each pass, one after another. Their spans already lie in the joined texts."""
    types = [each.types for each in sequences if each.types is not None]
    return EncodedText(
        text=SEPARATOR.join(texts),
        ids=np.concatenate([each.ids for each in sequences]),
        spans=np.concatenate([each.spans for each in sequences]),
        free=tuple(stretch for each in sequences for stretch in each.free),
        chat=False,
        sides=np.concatenate([each.sides for each in sequences]),
        types=np.concatenate(types) if types else None,
        unseen=tuple(stretch for each in sequences for stretch in each.unseen),
        breaks=tuple(np.cumsum([len(each.ids) for each in sequences[:-1]]).tolist()),
    )


class Ranking(NetworkAdapter):
    """A batch is (inputs, tokens) ids, with REMOVED for each token that is to go. Each sequence is read by itself."""

    input_kind, output = "text", "raw"

    def __init__(self, handle: Model, encoder: TextEncoder, encoded: EncodedText, table: torch.nn.Module) -> None:
        """`table` looks up the tokens' embeddings."""
        super().__init__(encoder.network)
        self.encoder, self.encoded, self.name, self._table = encoder, encoded, handle.name, table
        self._sequences = [slice(*ends) for ends in pairwise([0, *encoded.breaks, len(encoded.ids)])]
        if handle.foil is not None:
            self.quantities, self.settings = (Quantity("lead"),), {"foil": handle.foil}

    @abstractmethod
    def read(self, sequence: int, ids: torch.Tensor, types: torch.Tensor | None) -> torch.Tensor:
        """The network's (inputs, numbers) for variants of one of the sequences, all of one length."""

    @abstractmethod
    def score(self, readings: list[torch.Tensor]) -> torch.Tensor:
        """(inputs,), from what was read in each sequence."""

    def _read_kept(self, sequence: int, rows: np.ndarray) -> torch.Tensor:
        def kept(numbers: np.ndarray) -> torch.Tensor:
            remaining = np.broadcast_to(numbers, rows.shape)[rows != REMOVED].reshape(len(rows), -1)
            return torch.as_tensor(remaining, device=self.network.device)

        types = self.encoded.types
        return self.read(sequence, kept(rows), None if types is None else kept(types[self._sequences[sequence]]))

    def _read_distinct(self, sequence: int, rows: np.ndarray) -> torch.Tensor:
        """Variants of the whole that leave this sequence alike share one pass."""
        rows, back = np.unique(rows, axis=0, return_inverse=True)
        rows[(rows == REMOVED).all(axis=1), 0] = self.encoder.tokenizer.pad_token_id or 0  # a network needs a token
        lengths = dict(enumerate((rows != REMOVED).sum(axis=1).tolist()))
        batches = list(equal_length_batches(lengths, 1 if self.encoder.one_at_a_time else len(rows)))
        readings = run_batches(lambda some: self._read_kept(sequence, some).cpu().double().numpy(), rows, batches)
        return torch.from_numpy(readings[back.ravel()])

    def read_all(self, batch: np.ndarray) -> list[torch.Tensor]:
        return [self._read_distinct(sequence, batch[:, tokens]) for sequence, tokens in enumerate(self._sequences)]

    @torch.no_grad()
    def predict(self, batch: Any) -> np.ndarray:
        return self.score(self.read_all(batch)).numpy()

    def cost(self, batch: Any) -> float:
        return self.network.cost_of_tokens(len(self.encoded.ids))

    def differentiable(self, batch: Any) -> Differentiable:
        def embed(ids: Any) -> torch.Tensor:
            return self._table(torch.as_tensor(ids, device=self.network.device))

        with torch.no_grad():
            function = InputFunction(self._score_embeddings, embed, embed(self.encoded.ids[None]))
        function.embedded = True
        return self.encoder.with_baseline(function, self.encoded.spans)

    def _score_embeddings(self, points: torch.Tensor) -> torch.Tensor:
        if self.encoder.one_at_a_time and len(points) > 1:
            return torch.cat([self._score_embeddings(point) for point in points.split(1)])

        def swap(unused: list[torch.Tensor], *_: Any) -> torch.Tensor:
            if not unused:
                raise ModelError(f'{self.name} looks its tokens up twice. Use a method without gradients: "shapley".')
            return unused.pop().clone()

        readings = []
        for sequence, tokens in enumerate(self._sequences):
            with self._table.register_forward_hook(partial(swap, [points[:, tokens]])):
                readings.append(self._read_kept(sequence, np.tile(self.encoded.ids[tokens], (len(points), 1))))
        return self.score(readings)


class PassageOverFoil(Ranking):
    """A cross-encoder's score for a query and a passage, less that for the query and the foil."""

    notes: tuple[str, ...] = (FOIL_NOTE, "The scores are taken before any sigmoid.")

    @staticmethod
    def encode(encoder: TextEncoder, query: str, passage: str, foil: Any) -> EncodedText:
        """The query's tokens come twice, at the same places in the text, so that a word goes from both pairs."""
        foil = foil_text(foil)
        first, second = (encoder.encode_once(query, text, may_cut=True) for text in (passage, foil))
        shifted = moved(second, len(query) + len(SEPARATOR), len(passage) + len(SEPARATOR))
        spans = np.where((second.sides == 1)[:, None], shifted.spans, second.spans)
        return joined([query, passage, foil], [first, replace(shifted, spans=spans)])

    def read(self, sequence: int, ids: torch.Tensor, types: torch.Tensor | None) -> torch.Tensor:
        return self.network.forward(self.encoder.inputs(ids, torch.ones_like(ids), types))

    def score(self, readings: list[torch.Tensor]) -> torch.Tensor:
        return readings[0][:, 0] - readings[1][:, 0]
