"""A network behind a Hugging Face tokenizer."""

from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np
import torch

from unmask.core.errors import InputError, ModelError
from unmask.core.model import DirectCall, Label, Model, Output
from unmask.core.protocols import Differentiable, Prompted, Tokenizing
from unmask.core.read_answer import read_answer
from unmask.core.readout import class_probabilities
from unmask.core.tokens import PAIR_KEYS, EncodedText, TokenBatch, Tokens
from unmask.models.huggingface.batching import similar_length_batches
from unmask.models.huggingface.encoding import TextEncoder, pair_in
from unmask.models.huggingface.tasks.labels import PairClassification
from unmask.models.huggingface.tasks.ranking import PassageOverFoil
from unmask.models.libraries import is_from_transformers
from unmask.models.refusals import refusal
from unmask.models.thresholds import carry_threshold
from unmask.models.torch.adapter import NetworkAdapter

_TRIAL_PADDING = 7  # tokens


def padded(sequences: list[Any], filler: int, width: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Token ids padded on the right, and their attention mask."""
    lengths = np.array([[len(sequence)] for sequence in sequences])
    mask = np.arange(width or lengths.max()) < lengths
    ids = np.full(mask.shape, filler)
    ids[mask] = np.concatenate(sequences)
    return ids, mask.astype(int)


class OwnCall(Protocol):
    """A pipeline, or the like: what it makes of the logits, and its answer for a text or a pair."""

    tolerance: float

    def output(self) -> Output: ...
    def reported_labels(self) -> tuple[Label, ...] | None: ...
    def scores(self, x: Any) -> dict[Label | None, float]: ...


class TextClassifier(NetworkAdapter, Tokenizing, Prompted):
    input_kind = "text"
    encodes_pairs = has_fixed_classes = True

    def __init__(self, encoder: TextEncoder, pipeline_call: OwnCall | None = None) -> None:
        super().__init__(encoder.network)
        self._encoder, self._pipeline_call = encoder, pipeline_call
        model = self.network
        self.tokenizer = tokenizer = encoder.tokenizer
        stock = is_from_transformers(model.base)
        if stock and not model.class_name_has("ForSequenceClassification"):
            raise refusal(f"{model.name} is not a text classifier.", type(model.base).__name__)
        self.name, self.output, self.labels = encoder.name, model.output, model.labels
        self.takes_foil = getattr(getattr(model.module, "config", None), "num_labels", None) == 1  # a ranker
        if pipeline_call:
            self.output, self.labels = pipeline_call.output(), pipeline_call.reported_labels()
            self.direct_call = DirectCall(self._direct_scores, pipeline_call.tolerance)
        elif stock:
            self.direct_call = DirectCall(self._direct_scores)
        self._argument_names, self._window, self._pad = encoder.argument_names, encoder.window, encoder.pad
        self._may_pad = (
            "attention_mask" in self._argument_names and self._pad is not None and tokenizer.padding_side == "right"
        )
        self._padding_tested, self.trial_calls = False, 4 if self._may_pad else 0
        # Most tokenizers give a lone text type 0, the default. XLNet's sets the last token apart, Funnel's the first.
        self._token_types = (
            encoder.encode("a a a").get("token_type_ids", []) if "token_type_ids" in self._argument_names else []
        )

    def _direct_scores(self, x: Any) -> Mapping[Label | None, float]:
        """The pipeline's answer, or that of model(**tokenizer(x)). Neither has one for a text that does not fit."""
        encoder = self._encoder
        x = getattr(x, "source", x)
        texts = pair_in(x) or (x if isinstance(x, str) else next(iter(x)),)
        tokens = encoder.encode(*([text] for text in texts), return_tensors="pt")
        if not (length := tokens["input_ids"].shape[1]) or (length > self._window and not encoder.truncates):
            return {}
        if self._pipeline_call:
            scores = self._pipeline_call.scores(dict(zip(PAIR_KEYS[0], texts, strict=True)) if texts[1:] else texts[0])
            return scores if self.labels else {None: next(iter(scores.values()))}
        with torch.no_grad():
            logits = self.network.forward(
                {key: ids for key, ids in tokens.items() if key in self._argument_names}
            ).cpu()
        outputs, output = logits.double().numpy(), self.network.output or "raw"
        numbers = (outputs if output == "raw" else class_probabilities(outputs, output))[0].tolist()
        return dict(zip(self.network.labels or (None,), numbers, strict=False))

    def tokenize(self, text: str) -> Tokens | None:
        encoding = self._encoder.encode(text, return_offsets_mapping=True, return_special_tokens_mask=True)
        if "offset_mapping" not in encoding:
            if len(encoding["input_ids"]) > self._window:
                raise InputError(f"The text is longer than the model's window of {self._window} tokens. Shorten it.")
            return None
        ids, spans = np.array(encoding["input_ids"]), np.array(encoding["offset_mapping"]).reshape(-1, 2)
        added = np.array(encoding["special_tokens_mask"], dtype=bool)
        in_window = self._encoder.in_window(-added.astype(int))
        seen = self._encoder.seen_range(spans[~added], in_window[~added], 0, len(text))
        return Tokens(ids[in_window], spans[in_window].clip(*seen), seen)

    def encode_input(self, x: Any) -> EncodedText | None:
        pair = pair_in(x)
        if not (self.takes_foil and self.foil is not None):
            return self._encoder.encode_once(*pair, may_cut=True) if pair else None
        if not pair:
            raise InputError(f"{self.name} gives one score, so a foil is another passage. Pass (query, passage).")
        encoded = PassageOverFoil.encode(self._encoder, *pair, self.foil)
        for texts in (pair, (pair[0], self.foil)):  # each score must be that of the user's own call
            tokens = self._encoder.encode_once(*texts, may_cut=True)
            read_answer(PairClassification(self, self._encoder, tokens), tokens.ids[None], None, "auto", texts)
        return encoded

    def bind_prompt(self, prompt: Any, target: Any) -> tuple[Model, Any]:
        if not isinstance(prompt, EncodedText):
            return self, target
        if prompt.breaks:
            ranking = PassageOverFoil(self, self._encoder, prompt, self._encoder.module.get_input_embeddings())
            ranking.trial_calls = 4  # in `encode_input`
            return ranking, None
        pair = PairClassification(self, self._encoder, prompt)
        carry_threshold(self, pair)
        return pair, pair.set_target(target)

    def encode_ids(self, batch: Any) -> list[Any]:
        if not (isinstance(batch, TokenBatch) or all(isinstance(text, str) for text in batch)):
            raise InputError(
                f"Here {self.name} takes single texts. A pair works in explain, explain_many, check and compare; "
                "elsewhere, pass a function that holds one of its texts fixed."
            )
        rows = batch.ids if isinstance(batch, TokenBatch) else self._truncated(list(batch))
        stand_ins = (self.tokenizer.bos_token_id, self.tokenizer.eos_token_id, self._pad, 0)
        filler = [next(token for token in stand_ins if token is not None)]  # a network cannot read no tokens at all
        return [row if len(row) else filler for row in rows]

    def _truncated(self, texts: list[str]) -> list[Any]:
        encoding = self._encoder.encode(texts, return_special_tokens_mask=True)
        return [
            np.array(ids)[self._encoder.in_window(-np.array(added))] if len(ids) > self._window else ids
            for ids, added in zip(encoding["input_ids"], encoding["special_tokens_mask"], strict=True)
        ]

    def _inputs(self, ids: Any, mask: Any) -> Any:
        types = None
        if self._token_types:
            types = np.full(tuple(ids.shape), self._token_types[1])
            types[:, 0] = self._token_types[0]
            types[np.arange(len(ids)), np.array(mask.sum(1).tolist()) - 1] = self._token_types[-1]
        return self._encoder.inputs(ids, mask, types)

    def predict(self, batch: Any) -> np.ndarray:
        sequences = self.encode_ids(batch)
        lengths = np.array([len(sequence) for sequence in sequences])
        if self._may_pad and not self._padding_tested and np.ptp(lengths):
            ranked = np.argsort(lengths, kind="stable")
            self._may_pad = self._padding_is_harmless([sequences[row] for row in {ranked[0], ranked[len(ranked) // 3]}])
            self._padding_tested = True
        batches = list(similar_length_batches(lengths, self._may_pad, self._encoder.one_at_a_time))
        outputs = [self._predict_padded([sequences[row] for row in rows], lengths[rows].max()) for rows in batches]
        return np.concatenate(outputs)[np.argsort(np.concatenate(batches))]

    def _predict_padded(self, sequences: list[Any], width: int) -> np.ndarray:
        return self.network.predict(self.network_inputs(sequences, width))

    def network_inputs(self, sequences: list[Any], width: int | None = None) -> Any:
        """What the network takes for these token ids, padded to `width` or to the longest."""
        return self._inputs(*padded(sequences, self._pad or 0, width))

    def _padding_is_harmless(self, sequences: list[Any]) -> bool:
        """Test it, even with a mask: XLNet reads the last position, and a head may average over them all."""
        with torch.autocast("cpu", enabled=False):
            alone = np.concatenate([self._predict_padded([sequence], len(sequence)) for sequence in sequences])
            together = self._predict_padded(sequences, min(max(map(len, sequences)) + _TRIAL_PADDING, self._window))
        rounding = max(1e-4, 4 * torch.finfo(self.network.dtype or torch.float32).eps)
        probabilities = alone.min() >= 0 and alone.max() <= 1  # a small probability's own digits count
        return bool(np.all(np.abs(together - alone) <= rounding * (alone if probabilities else np.abs(alone).max())))

    def cost(self, batch: Any) -> float:
        return self.network.cost_of_tokens(len(self.encode_ids(batch)[0]))

    def differentiable(self, batch: Any) -> Differentiable:
        tokens = self.tokenize(batch.text if isinstance(batch, TokenBatch) else batch[0])
        if tokens is None:
            raise ModelError("Gradients for a text need a tokenizer that gives each token's place in it.")
        return self._encoder.with_baseline(self._encoder.classifier_function(self._forward, tokens.ids), tokens.spans)

    def _forward(self, ids: torch.Tensor) -> torch.Tensor:
        return self.network.forward(self._inputs(ids, torch.ones_like(ids)))
