"""Models whose answer is a text: a masked word, a span of the context, or what a decoder writes."""

from contextlib import nullcontext
from typing import Any

import numpy as np
import regex
import torch

from unmask.core.errors import InputError, listing
from unmask.core.model import Label
from unmask.models.huggingface.answer_odds import token_log_probabilities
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
    does = "fills in a masked word"

    def aim(self, target: Any) -> Label:
        tokenizer = self.reader.tokenizer
        self.anchors = np.flatnonzero(self.given.ids == tokenizer.mask_token_id).tolist()
        if len(self.anchors) != 1:
            raise InputError(
                f"{self.name} {self.does}, so the text needs {tokenizer.mask_token} exactly once, in place of that "
                f"word. It has {len(self.anchors)}. To classify texts, pass a model that was fine-tuned for that."
            )
        with torch.no_grad():
            chances = self.forward(*self.whole())[0, 0].cpu().double().softmax(-1).numpy()
        targets = self.pipeline_call.postprocess_options.get("target_ids") if self.pipeline_call else None
        allowed = np.arange(len(chances)) if targets is None else np.asarray(targets)
        top = allowed[np.argsort(-chances[allowed], kind="stable")[:_SHOWN]]
        self._verify(chances, top[0])
        answer = top[:1] if target is None else self._token(target, "target", len(chances))
        label = self.choose(
            answer, None if self.foil is None else self._token(self.foil, "foil", len(chances)), len(chances)
        )
        shown = [(tokenizer.decode([token]), float(chances[token])) for token in (*top[::-1], *answer)]
        self.tell(tokenizer.decode(top[:1]), shown, [tokenizer.decode(own) for own in self.sequels])
        self.record_ids()
        return label

    def _verify(self, chances: np.ndarray, best: int) -> None:
        if not self.pipeline_call:
            return
        answer = self.pipeline_call.pipeline(self.given.text)
        try:
            scores = [answer[0]["score"], chances[answer[0]["token"]]]
        except (LookupError, TypeError):
            scores = [np.nan]
        if not np.allclose(scores, chances[best], self.tolerance, 0):
            raise self.pipeline_call.mismatch(
                answer, f"{self.reader.tokenizer.decode([best])!r} at {chances[best]:.6g}"
            )

    def _token(self, word: Any, what: str, vocabulary: int) -> np.ndarray:
        tokenizer, given = self.reader.tokenizer, word
        if isinstance(word, str):
            spaced = self.given.text.partition(tokenizer.mask_token)[0][-1:].isspace()
            given = tokenizer(" " * spaced + word.strip(), add_special_tokens=False)["input_ids"]
            if not word.strip() or tokenizer.unk_token_id in given:
                raise InputError(f"The {what} {word[:60]!r} is not in the vocabulary of {self.name}. Choose another.")
        if len(ids := _given_ids(given, what, vocabulary)) != 1:
            pieces = listing(tokenizer.convert_ids_to_tokens(ids.tolist()))
            raise InputError(f"A mask stands for one token, but the {what} has {len(ids)}: {pieces}. Choose another.")
        return ids

    def forward(self, ids: torch.Tensor, kept: np.ndarray) -> torch.Tensor:
        """The vocabulary is half of the work, so it is scored at the mask alone where the model allows that."""
        at, last = places(kept, self.anchors), self.reader.module.get_output_embeddings()
        plain = isinstance(last, torch.nn.Linear)
        with last.register_forward_pre_hook(lambda _, given: (given[0][at],)) if plain else nullcontext():
            logits = self.reader.network.forward(self.inputs(ids, kept))
        logits = logits if logits.shape[1] == 1 else logits[at]
        return logits if self.foil is None else torch.cat([logits, logits], 1)


class ExtractiveQA(BoundAnswer):
    """Two choices, the first token and the last, each among the context's tokens and the one for "no answer"."""

    does = "answers a question with a span of a context"

    def aim(self, target: Any) -> Label:
        given = self.given
        context = np.flatnonzero((given.sides == 1) & (given.spans[:, 0] < given.spans[:, 1]))
        if not len(context):
            raise InputError("The model reads nothing in the context, so it has no answer to explain.")
        self._spans = given.spans[context]
        self._options = np.r_[context, np.argmax(given.ids == self.reader.tokenizer.cls_token_id)]
        with torch.no_grad():
            starts, ends = self.forward(*self.whole())[0, :2].cpu().double().softmax(-1).numpy()

        def chance(span: Any) -> float:
            return float(starts[span[0]] * ends[span[1]])

        short = ((a, b) for a in range(len(context)) for b in range(a, min(a + _LONGEST_SPAN, len(context))))
        top = np.array(sorted(short, key=chance, reverse=True)[:_SHOWN])
        answer = top[0] if target is None else max(self._find(target, "target"), key=chance)
        foil = None if self.foil is None else max(self._find(self.foil, "foil"), key=chance)
        label = self.choose(answer, foil, len(self._options))
        self.anchors = context[np.concatenate(self.sequels)].tolist()
        shown = [(self._say(span), chance(span)) for span in (*top[::-1], answer)]
        notes = [f"The answer is read at its first and last token, so removing those leaves {self.blank} there."]
        if (unanswered := chance((-1, -1))) > chance(top[0]):
            notes.append(f"The model finds it likelier, at {unanswered:.0%}, that the context holds no answer.")
        self.tell(self._say(top[0]), shown, [self._say(own) for own in self.sequels], *notes)
        self.settings = {} if foil is None else {"foil": self._say(foil)}
        return label

    def _say(self, span: np.ndarray) -> str:
        return self.given.text[self._spans[span[0], 0] : self._spans[span[1], 1]].strip()

    def _find(self, wanted: Any, what: str) -> list[np.ndarray]:
        """Each run of the context's tokens that spells this text, in its own letter case if any does."""
        wanted, (starts, ends) = str(wanted).strip(), self._spans.T
        matches = regex.finditer(regex.escape(wanted), self.given.text, regex.I, pos=int(starts[0]), overlapped=True)
        runs = [
            np.array([np.searchsorted(ends, match.start(), side="right"), np.searchsorted(starts, match.end()) - 1])
            for match in (matches if wanted else ())
        ]
        for fold in (str, str.casefold):
            if found := [run for run in runs if run[0] <= run[1] and fold(self._say(run)) == fold(wanted)]:
                return found
        raise InputError(f"The {what} {wanted[:60]!r} is not in the context. Copy whole words from it.")

    def forward(self, ids: torch.Tensor, kept: np.ndarray) -> torch.Tensor:
        output = self.reader.module(**self.inputs(ids, kept), return_dict=True)
        at = places(kept, self._options)
        logits = torch.stack([output.start_logits[at], output.end_logits[at]] * (1 + (self.foil is not None)), 1)
        gone = ~kept[:, None, self._options]
        return logits.masked_fill(torch.as_tensor(gone, device=logits.device), -torch.inf) if gone.any() else logits

    def _surface(self, forward: Any) -> Any:
        if self.reader.module.config.is_encoder_decoder:
            return self.reader.classifier_function(forward, self.given.ids)
        return super()._surface(forward)


class Seq2Seq(BoundAnswer):
    """An encoder-decoder's whole answer, with the token that ends it."""

    does = "writes an answer to a text"

    def aim(self, target: Any) -> Label:
        module, tokenizer = self.reader.module, self.reader.tokenizer
        vocabulary, most = module.get_output_embeddings().weight.shape[0], min(LONGEST_ANSWER, self.reader.window - 2)
        # One token more shows whether the answer was cut short, and takes any end that the model forces there.
        options = {"max_new_tokens": most + 1, "max_length": None, "do_sample": False, "num_return_sequences": 1}
        written = module.generate(**self.inputs(*self.whole()), **options, return_dict_in_generate=True).sequences[0]
        self._start, own = int(written[0]), written[1 : most + 1].cpu().numpy()

        def tokens(given: Any, what: str) -> np.ndarray:
            if isinstance(given, str) and given.strip():
                given = tokenizer(text_target=given, verbose=False)["input_ids"]
            if len(ids := _given_ids(given, what, vocabulary)) > self.reader.window:
                raise InputError(f"The {what} has {len(ids):,} tokens; the limit is {self.reader.window:,}.")
            return ids

        def say(ids: np.ndarray) -> str:
            return str(tokenizer.decode(ids, skip_special_tokens=True).strip() or tokenizer.decode(ids))

        answer = own if target is None else tokens(target, "target")
        label = self.choose(answer, None if self.foil is None else tokens(self.foil, "foil"), vocabulary)
        with torch.no_grad():
            chance = token_log_probabilities(self.forward(*self.whole()), answer).sum().exp()
        cut = target is None and len(written) > most + 1
        notes = [f"Only the first {most} tokens of the answer are explained."] * cut
        self.tell(say(own), [(say(answer), float(chance))], [say(ids) for ids in self.sequels], *notes)
        self.record_ids()
        return label

    def forward(self, ids: torch.Tensor, kept: np.ndarray) -> torch.Tensor:
        module, mask = self.reader.module, torch.ones_like(ids)
        read = module.get_encoder()(input_ids=ids, attention_mask=mask, return_dict=True)
        given = {"encoder_outputs": read, "attention_mask": mask, "use_cache": False, "return_dict": True}
        fed = [ids.new_tensor(np.r_[self._start, own[:-1]]).repeat(len(ids), 1) for own in self.sequels]
        return torch.cat([module(decoder_input_ids=own, **given).logits for own in fed], 1)

    def cost(self, batch: Any) -> float:
        steps = sum(map(len, self.sequels))
        both = (self.reader.network.weights() / 2 + 2e4) * (len(self.given.ids) + steps)
        return both + self.reader.module.get_output_embeddings().weight.numel() * steps
