"""Models whose answer is a text: a masked word, a span of the context, or what a decoder writes."""

from contextlib import nullcontext
from functools import cached_property
from typing import Any

import numpy as np
import regex
import torch

from unmask.core.errors import InputError, listing
from unmask.core.model import Label
from unmask.core.protocols import Windowed
from unmask.models.huggingface.answer_odds import id_settings, token_log_probabilities
from unmask.models.huggingface.continuation import LONGEST_ANSWER
from unmask.models.huggingface.tasks.bound import BoundAnswer, places

_SHOWN = 10
_LONGEST_SPAN = 30  # tokens


def _given_ids(given: Any, what: str, vocabulary: int) -> np.ndarray:
    ids = np.ravel(given)
    if ids.dtype.kind not in "iu" or not len(ids) or not 0 <= ids.min() <= ids.max() < vocabulary:
        raise InputError(f"The {what} is a text or the model's token ids, not {str(given)[:60]!r}.")
    return ids


class FillMask(BoundAnswer):
    description = "fills in a masked word"

    def set_target(self, target: Any) -> Label:
        tokenizer = self.encoder.tokenizer
        self.anchors = np.flatnonzero(self.encoded.ids == tokenizer.mask_token_id).tolist()
        if len(self.anchors) != 1:
            raise InputError(
                f"{self.name} {self.description}, so the text needs {tokenizer.mask_token} exactly once, in place of "
                f"that word. It has {len(self.anchors)}. To classify texts, pass a model that was fine-tuned for that."
            )
        with torch.no_grad():
            probabilities = self.forward(*self.untouched())[0, 0].cpu().double().softmax(-1).numpy()
        targets = self.pipeline_call.postprocess_options.get("target_ids") if self.pipeline_call else None
        allowed = np.arange(len(probabilities)) if targets is None else np.asarray(targets)
        top = allowed[np.argsort(-probabilities[allowed], kind="stable")[:_SHOWN]]
        self._verify_pipeline(probabilities, top[0])
        answer = top[:1] if target is None else self._single_token(target, "target", len(probabilities))
        foil = None if self.foil is None else self._single_token(self.foil, "foil", len(probabilities))
        label = self._set_choices(answer, foil, len(probabilities))
        shown = [(tokenizer.decode([token]), float(probabilities[token])) for token in (*top[::-1], *answer)]
        self._record_answer(tokenizer.decode(top[:1]), shown, [tokenizer.decode(ids) for ids in self.choices])
        self.settings = id_settings(self.choices)
        return label

    def _verify_pipeline(self, probabilities: np.ndarray, best: int) -> None:
        if not self.pipeline_call:
            return
        answer = self.pipeline_call.pipeline(self.encoded.text)
        try:
            scores = [answer[0]["score"], probabilities[answer[0]["token"]]]
        except (LookupError, TypeError):
            scores = [np.nan]
        if not np.allclose(scores, probabilities[best], self.pipeline_call.tolerance, 0):
            raise self.pipeline_call.mismatch(
                answer, f"{self.encoder.tokenizer.decode([best])!r} at {probabilities[best]:.6g}"
            )

    def _single_token(self, word: Any, what: str, vocabulary: int) -> np.ndarray:
        tokenizer, given = self.encoder.tokenizer, word
        if isinstance(word, str):
            space = " " if self.encoded.text.partition(tokenizer.mask_token)[0][-1:].isspace() else ""
            given = tokenizer(space + word.strip(), add_special_tokens=False)["input_ids"]
            if not word.strip() or tokenizer.unk_token_id in given:
                raise InputError(f"The {what} {word[:60]!r} is not in the vocabulary of {self.name}. Choose another.")
        if len(ids := _given_ids(given, what, vocabulary)) != 1:
            pieces = listing(tokenizer.convert_ids_to_tokens(ids.tolist()))
            raise InputError(f"A mask stands for one token, but the {what} has {len(ids)}: {pieces}. Choose another.")
        return ids

    def forward(self, ids: torch.Tensor, kept: np.ndarray) -> torch.Tensor:
        """The vocabulary is half of the work, so it is scored at the mask alone where the model allows that."""
        at, last = places(kept, self.anchors), self.encoder.module.get_output_embeddings()
        plain = isinstance(last, torch.nn.Linear)
        with last.register_forward_pre_hook(lambda _, given: (given[0][at],)) if plain else nullcontext():
            logits = self.network.forward(self.inputs(ids, kept))
        logits = logits if logits.shape[1] == 1 else logits[at]
        return logits if self.foil is None else torch.cat([logits, logits], 1)


class ExtractiveQA(BoundAnswer, Windowed):
    """Two choices, the first token and the last, each among the context's tokens and the one for "no answer"."""

    description = "answers a question with a span of a context"

    @cached_property
    def _context(self) -> np.ndarray:
        """The positions of the context's tokens."""
        given = self.encoded
        if not len(context := np.flatnonzero((given.sides == 1) & (given.spans[:, 0] < given.spans[:, 1]))):
            raise InputError("The model reads nothing in the context, so it has no answer to explain.")
        return context

    @cached_property
    def _spans(self) -> np.ndarray:
        return self.encoded.spans[self._context]

    @property
    def _options(self) -> np.ndarray:
        return np.r_[self._context, np.argmax(self.encoded.ids == self.encoder.tokenizer.cls_token_id)]

    @cached_property
    @torch.no_grad()
    def _chances(self) -> np.ndarray:
        """(2, options): each one's probability of being the first token, and the last."""
        return self.forward(*self.untouched())[0, :2].cpu().double().softmax(-1).numpy()

    def _probability(self, span: Any) -> float:
        return float(self._chances[0, span[0]] * self._chances[1, span[1]])

    def _likeliest_spans(self) -> np.ndarray:
        firsts, lasts = np.nonzero(np.triu(np.tri(len(self._context), k=_LONGEST_SPAN - 1)))
        order = np.argsort(-self._chances[0, firsts] * self._chances[1, lasts], kind="stable")
        return np.column_stack([firsts, lasts])[order[:_SHOWN]]

    def likeliest_answers(self) -> list[tuple[str, float]]:
        return [(self._span_text(span), self._probability(span)) for span in self._likeliest_spans()]

    def holds(self, text: Any) -> bool:
        return bool(self._matching_spans(text))

    def probability_of(self, text: Any) -> float:
        return self._probability(self._span_of(text, "target"))

    def _span_of(self, text: Any, what: str) -> np.ndarray:
        if not (spans := self._matching_spans(text)):
            raise InputError(f"The {what} {str(text).strip()[:60]!r} is not in the context. Copy whole words from it.")
        return max(spans, key=self._probability)

    def set_target(self, target: Any) -> Label:
        top = self._likeliest_spans()
        answer = top[0] if target is None else self._span_of(target, "target")
        foil = None if self.foil is None else self._span_of(self.foil, "foil")
        label = self._set_choices(answer, foil, len(self._options))
        self.anchors = self._context[np.concatenate(self.choices)].tolist()
        shown = [(self._span_text(span), self._probability(span)) for span in (*top[::-1], answer)]
        notes = [f"The answer is read at its first and last token, so removing those leaves {self.blank} there."]
        if (unanswered := self._probability((-1, -1))) > self._probability(top[0]):
            notes.append(f"The model finds it likelier, at {unanswered:.0%}, that the context holds no answer.")
        self._record_answer(self._span_text(top[0]), shown, [self._span_text(span) for span in self.choices], *notes)
        self.settings = {} if foil is None else {"foil": self._span_text(foil)}
        return label

    def _span_text(self, span: np.ndarray) -> str:
        return self.encoded.text[self._spans[span[0], 0] : self._spans[span[1], 1]].strip()

    def _matching_spans(self, wanted: Any) -> list[np.ndarray]:
        """Each run of the context's tokens that spells this text, in its own letter case if any does."""
        wanted, (starts, ends) = str(wanted).strip(), self._spans.T
        text, first = self.encoded.text[: ends[-1]], int(starts[0])
        matches = regex.finditer(regex.escape(wanted), text, regex.I, pos=first, overlapped=True)
        runs = [
            np.array([np.searchsorted(ends, match.start(), side="right"), np.searchsorted(starts, match.end()) - 1])
            for match in (matches if wanted else ())
        ]
        for fold in (str, str.casefold):
            if spelled := [run for run in runs if run[0] <= run[1] and fold(self._span_text(run)) == fold(wanted)]:
                return spelled
        return []

    def forward(self, ids: torch.Tensor, kept: np.ndarray) -> torch.Tensor:
        output = self.encoder.module(**self.inputs(ids, kept), return_dict=True)
        at = places(kept, self._options)
        logits = torch.stack([output.start_logits[at], output.end_logits[at]], 1)
        if self.foil is not None:
            logits = torch.cat([logits, logits], 1)
        gone = ~kept[:, None, self._options]
        return logits.masked_fill(torch.as_tensor(gone, device=logits.device), -torch.inf) if gone.any() else logits

    def _token_function(self, forward: Any) -> Any:
        if self.encoder.module.config.is_encoder_decoder:
            return self.encoder.classifier_function(forward, self.encoded.ids)
        return super()._token_function(forward)


class Seq2Seq(BoundAnswer):
    """An encoder-decoder's whole answer, with the token that ends it."""

    description = "writes an answer to a text"

    def set_target(self, target: Any) -> Label:
        module, tokenizer = self.encoder.module, self.encoder.tokenizer
        vocabulary, most = module.get_output_embeddings().weight.shape[0], min(LONGEST_ANSWER, self.encoder.window - 2)
        # One token more shows whether the answer was cut short, and takes any end that the model forces there.
        options = {"max_new_tokens": most + 1, "max_length": None, "do_sample": False, "num_return_sequences": 1}
        written = module.generate(**self.inputs(*self.untouched()), **options, return_dict_in_generate=True).sequences[
            0
        ]
        self._start = int(written[0])
        generated = written[1 : most + 1].cpu().numpy()

        def tokens(given: Any, what: str) -> np.ndarray:
            if isinstance(given, str) and given.strip():
                given = tokenizer(text_target=given, verbose=False)["input_ids"]
            if len(ids := _given_ids(given, what, vocabulary)) > self.encoder.window:
                raise InputError(f"The {what} has {len(ids):,} tokens; the limit is {self.encoder.window:,}.")
            return ids

        def decode(ids: np.ndarray) -> str:
            return str(tokenizer.decode(ids, skip_special_tokens=True).strip() or tokenizer.decode(ids))

        answer = generated if target is None else tokens(target, "target")
        label = self._set_choices(answer, None if self.foil is None else tokens(self.foil, "foil"), vocabulary)
        with torch.no_grad():
            probability = token_log_probabilities(self.forward(*self.untouched()), answer).sum().exp()
        cut = target is None and len(written) > most + 1
        notes = [f"Only the first {most} tokens of the answer are explained."] if cut else []
        self._record_answer(
            decode(generated), [(decode(answer), float(probability))], [decode(ids) for ids in self.choices], *notes
        )
        self.settings = id_settings(self.choices)
        return label

    def forward(self, ids: torch.Tensor, kept: np.ndarray) -> torch.Tensor:
        module, mask = self.encoder.module, torch.ones_like(ids)
        read = module.get_encoder()(input_ids=ids, attention_mask=mask, return_dict=True)
        given = {"encoder_outputs": read, "attention_mask": mask, "use_cache": False, "return_dict": True}
        fed = [ids.new_tensor(np.r_[self._start, choice[:-1]]).repeat(len(ids), 1) for choice in self.choices]
        return torch.cat([module(decoder_input_ids=row, **given).logits for row in fed], 1)

    def cost(self, batch: Any) -> float:
        steps = sum(map(len, self.choices))
        both = (self.network.weights() / 2 + 2e4) * (len(self.encoded.ids) + steps)
        return both + self.encoder.module.get_output_embeddings().weight.numel() * steps
