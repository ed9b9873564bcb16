"""A model and one text, as a classifier of that text with some tokens removed."""

from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

from unmask.core.model import Label, Model
from unmask.core.protocols import Decoding, Differentiable, TextAnswer
from unmask.core.tokens import REMOVED, EncodedText
from unmask.models.huggingface.answer_odds import ANSWER, LABELS, AnswerOdds, answer_and_foil
from unmask.models.huggingface.batching import equal_length_batches, run_batches
from unmask.models.huggingface.encoding import TextEncoder
from unmask.models.huggingface.pipeline_call import PipelineCall
from unmask.models.torch.adapter import NetworkAdapter
from unmask.models.torch.differentiable import PromptFunction

_BATCH_LOGITS = 2**24


class BoundTask(NetworkAdapter, TextAnswer):
    """A batch is (inputs, tokens) ids, with REMOVED for each token that is to go.

    The answer is read at the `anchors`. Those cannot be deleted, so a blank token takes their place.
    """

    input_kind = "text"
    #: What such a model does, to follow its name.
    description: str

    def __init__(
        self, handle: Model, encoder: TextEncoder, encoded: EncodedText, pipeline_call: PipelineCall | None = None
    ) -> None:
        super().__init__(encoder.network)
        self.pipeline_call = pipeline_call
        self.encoder, self.encoded, self.name = encoder, encoded, encoder.name
        self.labels, self.output, self.foil = handle.labels, handle.output, handle.foil
        self.anchors: list[int] = []
        #: How many logits `forward` gives for each input.
        self.width = 1
        tokenizer = encoder.tokenizer
        self.blank = tokenizer.mask_token or tokenizer.unk_token or tokenizer.pad_token or tokenizer.eos_token

    @abstractmethod
    def set_target(self, target: Any) -> Label | None:
        """Choose what is read out, and return its label."""

    @abstractmethod
    def forward(self, ids: torch.Tensor, kept: np.ndarray) -> torch.Tensor:
        """The logits that matter, for inputs of one length. `kept` marks the text's tokens that each has."""

    def head(self, logits: torch.Tensor, modified_backward: bool) -> torch.Tensor:
        return logits

    def inputs(self, ids: torch.Tensor, kept: np.ndarray) -> Any:
        types: Any = self.encoded.types
        if types is not None:
            types = ids.new_tensor(np.broadcast_to(types, kept.shape)[kept]).view(ids.shape)
        return self.encoder.inputs(ids, torch.ones_like(ids), types)

    def untouched(self, count: int = 1) -> tuple[torch.Tensor, np.ndarray]:
        """The arguments of `forward` for the untouched text."""
        ids = np.tile(self.encoded.ids, (count, 1))
        return self.network.tensor(ids), np.ones(ids.shape, dtype=bool)

    def predict(self, batch: Any) -> np.ndarray:
        return self.read_logits(batch, lambda logits: self.head(logits, False))

    def read_logits(self, batch: Any, read: Callable[[torch.Tensor], torch.Tensor]) -> np.ndarray:
        """`read` of the logits that `forward` gives for each input."""
        rows = np.array(batch)
        needed = np.zeros(rows.shape, dtype=bool)
        needed[:, self.anchors] = True
        needed[:, 0] |= (rows == REMOVED).all(axis=1)  # a network cannot read no tokens at all
        rows[needed & (rows == REMOVED)] = self.encoder.tokenizer.convert_tokens_to_ids(self.blank) if self.blank else 0
        lengths = dict(enumerate((rows != REMOVED).sum(axis=1).tolist()))
        most = 1 if self.encoder.one_at_a_time else _BATCH_LOGITS // self.width
        return run_batches(partial(self._run, read), rows, list(equal_length_batches(lengths, most)))

    @torch.no_grad()
    def _run(self, read: Callable[[torch.Tensor], torch.Tensor], rows: np.ndarray) -> np.ndarray:
        kept = rows != REMOVED
        ids = self.network.tensor(rows[kept].reshape(len(kept), -1))
        return read(self.forward(ids, kept)).cpu().double().numpy()

    def cost(self, batch: Any) -> float:
        return self.network.cost_of_tokens(len(self.encoded.ids))

    def differentiable(self, batch: Any) -> Differentiable:
        def forward(ids: torch.Tensor) -> torch.Tensor:
            return self.forward(ids, np.ones(tuple(ids.shape), dtype=bool))

        return self.encoder.with_baseline(self._token_function(forward), self.encoded.spans)

    def _token_function(self, forward: Any) -> Differentiable:
        module = self.encoder.module
        table = (module.get_encoder() if module.config.is_encoder_decoder else module).get_input_embeddings()
        return PromptFunction(forward, table, self.untouched()[0], self.head, first_lookup_only=True)

    def answer_fields(self) -> dict[str, Any]:
        return {"labels": ()}  # they hold for this input alone


def places(kept: np.ndarray, tokens: Any) -> tuple[np.ndarray, np.ndarray]:
    """An index into (inputs, length) that finds these tokens of the text, wherever deletions have moved them."""
    return np.arange(len(kept))[:, None], np.maximum(kept.cumsum(axis=1)[:, tokens] - 1, 0)


class BoundAnswer(BoundTask, Decoding):
    """An answer of several steps, against a foil or all else. `forward` gives (inputs, steps, options) logits."""

    def _set_choices(self, answer: np.ndarray, foil: np.ndarray | None, options: int) -> str:
        self.choices = answer_and_foil(answer, foil)
        self.output, self.labels = "logits", LABELS
        self.width = options * sum(map(len, self.choices))
        return ANSWER

    def head(self, logits: torch.Tensor, modified_backward: bool) -> torch.Tensor:
        return AnswerOdds(self.choices).head(logits, modified_backward)

    def gives_answer(self, batch: Any) -> np.ndarray:
        answer = self.choices[0]
        return (self.read_logits(batch, lambda logits: logits[:, : len(answer)].argmax(-1)) == answer).all(axis=1)

    def _record_answer(
        self, prediction: str, probabilities: list[tuple[str, float]], asked: list[str], *notes: str
    ) -> None:
        """`asked` has the texts of the answer and of any foil. Of equal texts in `probabilities`, the last counts."""
        if asked[1:]:
            notes += (f"The values are for {asked[0]!r} against the foil {asked[1]!r}, as if there were no other.",)
        ranked = tuple(sorted(dict(probabilities).items(), key=lambda pair: -pair[1]))
        target, foil = asked[0], asked[1] if asked[1:] else None
        self.answer: dict[str, Any] = {
            "target": target,
            "foil": foil,
            "prediction": prediction,
            "probabilities": ranked,
            "notes": notes,
        }

    def answer_fields(self) -> dict[str, Any]:
        return super().answer_fields() | self.answer
