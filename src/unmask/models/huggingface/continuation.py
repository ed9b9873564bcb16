"""A language model and one answer, as a classifier of prompts: the answer against all else, or against a foil."""

from collections import defaultdict
from contextlib import nullcontext
from copy import copy
from functools import partial
from typing import Any

import numpy as np
import torch

from unmask.core.errors import InputError
from unmask.core.model import Model
from unmask.core.protocols import Differentiable, Prompted, TextAnswer
from unmask.core.tokens import Prompt
from unmask.models.huggingface.answer_odds import AnswerOdds, token_log_probabilities
from unmask.models.huggingface.causal_lm import LanguageModel
from unmask.models.huggingface.kv_cache import cropped, is_whole, same_positions
from unmask.models.huggingface.reasoning import greedy_reply
from unmask.models.torch.adapter import NetworkAdapter
from unmask.models.torch.differentiable import PromptFunction, halving_on_oom

ANSWER = "answer"
LONGEST_ANSWER = 64  # tokens that the model writes when no answer is given
_BATCH_TOKENS = 2048
_SHARED = 16  # a prefix of fewer tokens is not worth a pass of its own


class TextGenerator(LanguageModel, Prompted):
    """The handle of a causal language model."""

    takes_foil = True

    def bind_prompt(self, prompt: Any, target: Any) -> tuple[Model, Any]:
        return Continuation(self, prompt, target, self.foil), ANSWER


class Continuation(NetworkAdapter, Prompted, TextAnswer):
    """Its two outputs are log-probabilities. `scored` picks the answer's tokens that count."""

    input_kind = "text"
    output = "logits"
    labels = (ANSWER, "other")

    def __init__(self, language: LanguageModel, prompt: Prompt, answer: Any, foil: Any) -> None:
        super().__init__(language.network)
        self._language, self._prompt, self.name = language, prompt, language.name
        self._known: dict[tuple[bytes, bool], np.ndarray] = {}
        #: From the untouched prompt: the "cache", and the (answer, vocabulary) log-probabilities of what comes "next".
        self._first: dict[str, Any] = {}
        self._own = answer is None
        self._reasoning = 0  # tokens that the model writes before its answer
        if answer is None and prompt.chat:
            answer, self._reasoning = greedy_reply(language, prompt, LONGEST_ANSWER)
            if not len(answer):
                raise InputError(f"{self.name} gives an empty answer, so there is nothing to explain. Give one.")
        elif answer is None:
            answer = list(language.generate(prompt.ids, 1))
        self.answer = language.continuation(prompt, answer)
        self._sequels = [self.answer] + ([] if foil is None else [language.continuation(prompt, foil, "foil")])
        if foil is not None and self._reasoning:
            raise InputError(f"{self.name} reasons before it answers, so a foil needs a target too. Give one.")
        if foil is not None and np.array_equal(self.answer, self._sequels[1]):
            raise InputError("The foil is the answer itself. Give another text to set against it.")
        self.scored = slice(self._reasoning, None)
        self.settings = dict(zip(("answer ids", "foil ids"), (own.tolist() for own in self._sequels), strict=False))

    def bind_prompt(self, prompt: Any, target: Any) -> tuple[Model, Any]:
        return self, ANSWER

    def piece(self, tokens: slice) -> "Continuation":
        """The same, for some of the answer's tokens. The two share what they have computed."""
        other = copy(self)
        other.scored = tokens
        return other

    def cost(self, batch: Any) -> float:
        return (self._language.network.weights() + 2e4) * sum(len(self._prompt.ids) + len(own) for own in self._sequels)

    def predict(self, batch: Any, low_precision: bool = False) -> np.ndarray:
        chances = torch.from_numpy(self.log_probabilities(batch, low_precision))
        return AnswerOdds(self._sequels, self.scored).outputs(chances).numpy()

    def log_probabilities(self, batch: Any, low_precision: bool = False) -> np.ndarray:
        """(prompts, tokens of the answer and then of the foil), cached."""
        rows = [self._language.encode(text, self._prompt.chat).ids for text in batch]
        # A deletion can split a neighbour into more tokens, and so overfill the window by a few.
        rows = [row[-(self._language.window - max(map(len, self._sequels)) + 1) :] for row in rows]
        new = list({key: row for row in rows if (key := (row.tobytes(), low_precision)) not in self._known}.items())
        with torch.no_grad(), torch.autocast("cpu", torch.bfloat16) if low_precision else nullcontext():
            for group in self._groups([row for _, row in new]):
                found = halving_on_oom(partial(self._ask, np.array([new[i][1] for i in group])), 0, len(group))[0]
                self._known.update(zip((new[i][0] for i in group), found, strict=True))
        return np.array([self._known[row.tobytes(), low_precision] for row in rows])

    def predict_low_precision(self, batch: Any) -> np.ndarray:
        return self.predict(batch, low_precision=True)

    def _groups(self, rows: list[np.ndarray]) -> list[list[int]]:
        """Prompts of one length go together, so nothing is padded. One that can use the cache goes alone."""
        alike = defaultdict(list)
        for place, row in enumerate(rows):
            alike[-1 - place if self._shared(row) else len(row)].append(place)
        steps = {length: max(1, _BATCH_TOKENS // len(rows[own[0]])) for length, own in alike.items()}
        return [own[at : at + steps[key]] for key, own in alike.items() for at in range(0, len(own), steps[key])]

    def _shared(self, row: np.ndarray) -> int:
        """How many leading tokens the cache can stand for. The last must be run, for its logits."""
        ids = self._prompt.ids
        most = min(len(row), len(ids)) - 1
        count = int(np.argmin(np.r_[row[:most] == ids[:most], False]))
        lengths = (len(own) + len(sequel) - 1 for own in (ids, row) for sequel in self._sequels)
        serves = self._first.get("cache") is not None and same_positions(self._language.config, *lengths)
        return count if serves and count >= _SHARED else 0

    def _ask(self, prompts: np.ndarray, rows: slice) -> list[np.ndarray]:
        """(prompts, tokens of the answer and then of the foil): the log-probability of each."""
        prompts, found = prompts[rows], list[torch.Tensor]()
        untouched = not self._first and np.array_equal(prompts, self._prompt.ids[None])
        for sequel in self._sequels:
            shared, first = self._shared(prompts[0]) * (len(prompts) == 1), untouched and not found
            cache = cropped(self._first["cache"], shared) if shared else None
            ids = np.hstack([prompts[:, shared:], np.tile(sequel[:-1], (len(prompts), 1))])
            output = self._language.run(ids, len(sequel), cache, use_cache=first or shared > 0)
            if first:
                self._first["next"] = output.logits[0].cpu().double().log_softmax(-1)
                cache = self._language.cache_of(output, ids.shape[1], 0)
                self._first["cache"] = cache if is_whole(cache) else None
            found.append(token_log_probabilities(output.logits, sequel))
        return [torch.cat(found, 1).numpy()]

    def differentiable(self, batch: Any) -> Differentiable:
        language, prompt, sequels = self._language, self._prompt, self._sequels

        def forward(ids: torch.Tensor) -> torch.Tensor:
            fed = [torch.cat([ids, ids.new_tensor(own[:-1]).expand(len(ids), -1)], 1) for own in sequels]
            return torch.cat([language.run(row, len(own)).logits for row, own in zip(fed, sequels, strict=True)], 1)

        head = AnswerOdds(sequels, self.scored).head
        surface = PromptFunction(
            forward, language.module.get_input_embeddings(), language.network.tensor(prompt.ids[None]), head
        )
        free = np.zeros(len(prompt.ids), dtype=bool)
        for start, end in prompt.free:
            free |= (prompt.spans[:, 0] < end) & (prompt.spans[:, 1] > start)
        surface.spans = prompt.spans * free[:, None]
        surface.baseline = (surface.point * ~free[:, None], "a zero embedding in place of each token of the text")
        return surface

    def answer_fields(self) -> dict[str, Any]:
        answer, following = self.answer[self.scored], self._first["next"][self.scored]
        say = partial(self._language.decode, after=np.r_[self._prompt.ids, self.answer[: self.scored.start or 0]])
        target, greedy = say(answer), following.argmax(1).numpy()
        likeliest = greedy
        if self._language.pipeline_call and self._own:
            greedy = answer
        elif self._language.pipeline_call and not self.scored.start:
            written = list(self._language.generate(self._prompt.ids, len(answer)))
            greedy = np.r_[written, greedy[len(written) :]]
        same = int(np.argmin(np.r_[greedy == answer, False]))
        prediction = target if same == len(greedy) else say(greedy[: same + 1]) + "…" * (len(greedy) > 1)
        chances = {target: float(following[range(len(greedy)), answer].sum().exp())}
        if len(greedy) == 1:
            top = following[0].topk(min(10, following.shape[1]))
            chances = {
                say([i]): p for i, p in zip(top.indices.tolist(), top.values.exp().tolist(), strict=True)
            } | chances
        notes = []
        if len(self._sequels) > 1:
            foil = say(self._sequels[1])
            notes.append(f"The values are for {target!r} against the foil {foil!r}, as if there were no other answer.")
        if self._reasoning:
            notes.append(
                f"The {self._reasoning:,} tokens of reasoning before the answer are held as the model wrote them."
            )
        if not np.array_equal(greedy[: same + 1], likeliest[: same + 1]):
            notes.append("The pipeline's generation settings choose the answer, but not its probability.")
        if self._own and len(greedy) == LONGEST_ANSWER:
            notes.append(f"Only the first {LONGEST_ANSWER} tokens of the answer are explained.")
        ranked = tuple(sorted(chances.items(), key=lambda pair: -pair[1]))
        return {"target": target, "prediction": prediction, "probabilities": ranked, "notes": tuple(notes)}
