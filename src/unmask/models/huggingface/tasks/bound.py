"""A model and one passage, as a classifier of that passage with some tokens removed."""

from abc import abstractmethod
from functools import partial
from typing import Any

import numpy as np
import torch

from unmask.core.errors import InputError
from unmask.core.model import Label, Model
from unmask.core.protocols import Differentiable, Prompted, TextAnswer, capability
from unmask.core.tokens import REMOVED, EncodedText
from unmask.models.huggingface.answer_odds import AnswerOdds
from unmask.models.huggingface.encoding import TextEncoder
from unmask.models.huggingface.pipeline_call import PipelineCall
from unmask.models.torch.adapter import NetworkAdapter
from unmask.models.torch.differentiable import EncoderFunction, halving_on_oom

_BATCH_TOKENS = 2048
_BATCH_LOGITS = 2**24
ANSWER = "answer"


class BoundTask(NetworkAdapter, TextAnswer):
    """A batch is (inputs, tokens) ids, with REMOVED for each token that is to go.

    The answer is read at the `anchors`. Those cannot be deleted, so a blank token takes their place.
    """

    input_kind = "text"
    #: What such a model does, to follow its name.
    does: str

    def __init__(
        self, handle: Model, reader: TextEncoder, passage: EncodedText, pipeline_call: PipelineCall | None = None
    ) -> None:
        super().__init__(reader.network)
        self.pipeline_call = pipeline_call
        self.reader, self.given, self.name = reader, passage, reader.name
        self.labels, self.output, self.foil = handle.labels, handle.output, capability(handle, Prompted).foil
        self.tolerance = pipeline_call.tolerance if pipeline_call else handle.tolerance
        self.anchors: list[int] = []
        #: How many logits `forward` gives for each input.
        self.width = 1
        own = reader.tokenizer
        self.blank = own.mask_token or own.unk_token or own.pad_token or own.eos_token

    @abstractmethod
    def aim(self, target: Any) -> Label | None:
        """Settle what is read out, and return its label."""

    @abstractmethod
    def forward(self, ids: torch.Tensor, kept: np.ndarray) -> torch.Tensor:
        """The logits that matter, for inputs of one length. `kept` marks the passage's tokens that each has."""

    def head(self, logits: torch.Tensor, watched: bool) -> torch.Tensor:
        return logits

    def inputs(self, ids: torch.Tensor, kept: np.ndarray) -> Any:
        types: Any = self.given.types
        if types is not None:
            types = ids.new_tensor(np.broadcast_to(types, kept.shape)[kept]).view(ids.shape)
        return self.reader.inputs(ids, torch.ones_like(ids), types)

    def whole(self, count: int = 1) -> tuple[torch.Tensor, np.ndarray]:
        """The arguments of `forward` for the untouched passage."""
        ids = np.tile(self.given.ids, (count, 1))
        return self.reader.network.tensor(ids), np.ones(ids.shape, dtype=bool)

    def predict(self, batch: Any) -> np.ndarray:
        rows = np.array(batch)
        needed = np.zeros(rows.shape, dtype=bool)
        needed[:, self.anchors] = True
        needed[:, 0] |= (rows == REMOVED).all(axis=1)  # a network cannot read no tokens at all
        rows[needed & (rows == REMOVED)] = self.reader.tokenizer.convert_tokens_to_ids(self.blank) if self.blank else 0
        lengths = (rows != REMOVED).sum(axis=1)
        groups: list[np.ndarray] = []
        for length in np.unique(lengths):  # inputs of one length go together, so nothing is padded
            most = 1 if self.reader.one_at_a_time else min(_BATCH_TOKENS // length, _BATCH_LOGITS // self.width)
            alike = np.flatnonzero(lengths == length)
            groups += np.array_split(alike, -(-len(alike) // max(most, 1)))
        outputs = [halving_on_oom(partial(self._ask, rows[group]), 0, len(group))[0] for group in groups]
        return np.concatenate(outputs)[np.argsort(np.concatenate(groups))]

    @torch.no_grad()
    def _ask(self, rows: np.ndarray, some: slice) -> list[np.ndarray]:
        kept = rows[some] != REMOVED
        ids = self.reader.network.tensor(rows[some][kept].reshape(len(kept), -1))
        return [self.head(self.forward(ids, kept), False).cpu().double().numpy()]

    def cost(self, batch: Any) -> float:
        return (self.reader.network.weights() + 2e4) * len(self.given.ids)

    def differentiable(self, batch: Any) -> Differentiable:
        def forward(ids: torch.Tensor) -> torch.Tensor:
            return self.forward(ids, np.ones(tuple(ids.shape), dtype=bool))

        return self.reader.lay_out(self._surface(forward), self.given.spans)

    def _surface(self, forward: Any) -> Differentiable:
        module = self.reader.module
        table = (module.get_encoder() if module.config.is_encoder_decoder else module).get_input_embeddings()
        return EncoderFunction(forward, table, self.whole()[0], self.head)

    def answer_fields(self) -> dict[str, Any]:
        return {"labels": ()}  # they hold for this input alone


def places(kept: np.ndarray, tokens: Any) -> tuple[np.ndarray, np.ndarray]:
    """An index into (inputs, length) that finds these tokens of the passage, wherever deletions have moved them."""
    return np.arange(len(kept))[:, None], np.maximum(kept.cumsum(axis=1)[:, tokens] - 1, 0)


class BoundAnswer(BoundTask):
    """An answer made of choices, against a foil or all else. `forward` gives (inputs, steps, options) logits."""

    def choose(self, answer: np.ndarray, foil: np.ndarray | None, options: int) -> str:
        if foil is not None and np.array_equal(answer, foil):
            raise InputError("The foil is the answer itself. Give another text to set against it.")
        self.sequels = [answer] + ([] if foil is None else [foil])
        self.output, self.labels = "logits", (ANSWER, "other")
        self.width = options * sum(map(len, self.sequels))
        return ANSWER

    def head(self, logits: torch.Tensor, watched: bool) -> torch.Tensor:
        return AnswerOdds(self.sequels).head(logits, watched)

    def tell(self, prediction: str, chances: list[tuple[str, float]], asked: list[str], *notes: str) -> None:
        """`asked` words the answer and any foil. Of equal texts in `chances`, the last counts."""
        if asked[1:]:
            notes += (f"The values are for {asked[0]!r} against the foil {asked[1]!r}, as if there were no other.",)
        ranked = tuple(sorted(dict(chances).items(), key=lambda pair: -pair[1]))
        self._told = {"target": asked[0], "prediction": prediction, "probabilities": ranked, "notes": notes}

    def record_ids(self) -> None:
        self.settings = dict(zip(("answer ids", "foil ids"), (own.tolist() for own in self.sequels), strict=False))

    def answer_fields(self) -> dict[str, Any]:
        return super().answer_fields() | self._told
