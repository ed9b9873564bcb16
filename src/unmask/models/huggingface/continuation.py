"""A language model and one answer, as a classifier of prompts: the answer against all else, or against a foil."""

from copy import copy
from functools import partial
from typing import Any

import numpy as np
import torch

from unmask.core.errors import InputError
from unmask.core.model import Model
from unmask.core.protocols import Decoding, Differentiable, Prompted, TextAnswer
from unmask.core.tokens import Prompt
from unmask.models.huggingface.answer_odds import (
    ANSWER,
    LABELS,
    AnswerOdds,
    answer_and_foil,
    id_settings,
    token_log_probabilities,
)
from unmask.models.huggingface.batching import equal_length_batches, run_batches
from unmask.models.huggingface.causal_lm import LanguageModel
from unmask.models.huggingface.kv_cache import cropped, is_whole, same_positions
from unmask.models.huggingface.reasoning import greedy_reply
from unmask.models.torch.adapter import NetworkAdapter
from unmask.models.torch.differentiable import PromptFunction

LONGEST_ANSWER = 64  # tokens that the model writes when no answer is given
_MIN_SHARED = 16  # a prefix of fewer tokens is not worth a pass of its own
_ROUNDING = 64  # epsilons, by which a logit of one pass may differ from that of generating token by token


class TextGenerator(LanguageModel, Prompted):
    """The handle of a causal language model."""

    takes_foil = True

    def bind_prompt(self, prompt: Any, target: Any) -> tuple[Model, Any]:
        return Continuation(self, prompt, target, self.foil), ANSWER


class Continuation(NetworkAdapter, Prompted, TextAnswer, Decoding):
    """Its two outputs are log-probabilities. `scored` picks the answer's tokens that count."""

    input_kind = "text"
    output = "logits"
    labels = LABELS

    def __init__(self, language: LanguageModel, prompt: Prompt, answer: Any, foil: Any) -> None:
        super().__init__(language.network)
        self._language, self._prompt, self.name = language, prompt, language.name
        self._cache: dict[tuple[bytes, bool], np.ndarray] = {}
        #: From the untouched prompt: its "kv_cache", and the "next" token's (answer, vocabulary) log-probabilities.
        self._untouched: dict[str, Any] = {}
        self._is_models_answer = answer is None
        self._reasoning = 0  # tokens that the model writes before its answer
        if answer is None and prompt.chat:
            answer, self._reasoning = greedy_reply(language, prompt, LONGEST_ANSWER)
            if not len(answer):
                raise InputError(f"{self.name} gives an empty answer, so there is nothing to explain. Give one.")
        elif answer is None:
            answer = list(language.generate(prompt.ids, 1))
        self.answer, foil = language.continuations(prompt, answer, foil)
        if foil is not None and self._reasoning:
            raise InputError(f"{self.name} reasons before it answers, so a foil needs a target too. Give one.")
        self._choices = answer_and_foil(self.answer, foil)
        self.scored = slice(self._reasoning, None)
        self.settings = id_settings(self._choices)

    def bind_prompt(self, prompt: Any, target: Any) -> tuple[Model, Any]:
        return self, ANSWER

    def for_tokens(self, tokens: slice) -> "Continuation":
        """The same, for some of the answer's tokens. The two share what they have computed."""
        other = copy(self)
        other.scored = tokens
        return other

    def cost(self, batch: Any) -> float:
        return self.network.cost_of_tokens(sum(len(self._prompt.ids) + len(choice) for choice in self._choices))

    def predict(self, batch: Any) -> np.ndarray:
        return AnswerOdds(self._choices, self.scored).outputs(torch.from_numpy(self.log_probabilities(batch))).numpy()

    def log_probabilities(self, batch: Any) -> np.ndarray:
        """(prompts, tokens of the answer and then of the foil)."""
        return self._cached_run(batch)[:, : -len(self.answer)]

    def gives_answer(self, batch: Any) -> np.ndarray:
        if self._language.pipeline_call and not self.scored.start:  # its generation settings choose
            answer = self.answer[self.scored]
            written = (list(self._language.generate(ids, len(answer))) for ids in self._encode(batch))
            return np.array([np.array_equal(tokens, answer) for tokens in written])
        is_likeliest = self._cached_run(batch)[:, -len(self.answer) :]
        return is_likeliest[:, self.scored].min(axis=1) > 0

    def _encode(self, batch: Any) -> list[np.ndarray]:
        # A deletion can split a neighbour into more tokens, and so overfill the window by a few.
        longest = self._language.window - max(map(len, self._choices)) + 1
        return [self._language.encode(text, self._prompt.chat).ids[-longest:] for text in batch]

    def _cached_run(self, batch: Any) -> np.ndarray:
        rows = self._encode(batch)
        keys = [(row.tobytes(), torch.is_autocast_enabled("cpu")) for row in rows]
        if new := {key: row for key, row in zip(keys, rows, strict=True) if key not in self._cache}:
            prompts = list(new.values())
            self._cache.update(zip(new, run_batches(self._run, prompts, self._batches(prompts)), strict=True))
        return np.array([self._cache[key] for key in keys])

    def _batches(self, prompts: list[np.ndarray]) -> list[list[int]]:
        """A prompt that can use the key-value cache runs alone."""
        lengths = {i: len(ids) for i, ids in enumerate(prompts) if not self._shared_prefix(ids)}
        return [*equal_length_batches(lengths), *([i] for i in range(len(prompts)) if i not in lengths)]

    def _shared_prefix(self, row: np.ndarray) -> int:
        """How many leading tokens the cache can stand for. The last must be run, for its logits."""
        ids = self._prompt.ids
        most = min(len(row), len(ids)) - 1
        count = int(np.argmin(np.r_[row[:most] == ids[:most], False]))
        lengths = (len(prompt) + len(choice) - 1 for prompt in (ids, row) for choice in self._choices)
        serves = self._untouched.get("kv_cache") is not None and same_positions(self._language.config, *lengths)
        return count if serves and count >= _MIN_SHARED else 0

    @torch.no_grad()
    def _run(self, prompts: np.ndarray) -> np.ndarray:
        """A row a prompt: the log-probability of each token of the answer and then of the foil, and then whether
        each token of the answer is the likeliest.
        """
        columns, is_likeliest = [], []
        for choice in self._choices:
            first = not self._untouched and np.array_equal(prompts, self._prompt.ids[None])
            shared = self._shared_prefix(prompts[0]) if len(prompts) == 1 else 0
            cache = cropped(self._untouched["kv_cache"], shared) if shared else None
            ids = np.hstack([prompts[:, shared:], np.tile(choice[:-1], (len(prompts), 1))])
            output = self._language.run(ids, len(choice), cache, use_cache=first or shared > 0)
            if first:
                self._untouched["next"] = output.logits[0].cpu().double().log_softmax(-1)
                cache = self._language.reusable_cache(output, ids.shape[1], 0)
                self._untouched["kv_cache"] = cache if is_whole(cache) else None
            columns.append(token_log_probabilities(output.logits, choice).numpy())
            is_likeliest.append(output.logits[:, : len(choice)].argmax(-1).cpu().numpy() == choice)
        return np.hstack([*columns, is_likeliest[0]])

    def differentiable(self, batch: Any) -> Differentiable:
        language, prompt, choices = self._language, self._prompt, self._choices

        def forward(ids: torch.Tensor) -> torch.Tensor:
            fed = [torch.cat([ids, ids.new_tensor(choice[:-1]).expand(len(ids), -1)], 1) for choice in choices]
            return torch.cat(
                [language.run(row, len(choice)).logits for row, choice in zip(fed, choices, strict=True)], 1
            )

        head = AnswerOdds(choices, self.scored).head
        function = PromptFunction(
            forward, language.module.get_input_embeddings(), language.network.tensor(prompt.ids[None]), head
        )
        free = np.zeros(len(prompt.ids), dtype=bool)
        for start, end in prompt.free:
            free |= (prompt.spans[:, 0] < end) & (prompt.spans[:, 1] > start)
        function.spans = prompt.spans * free[:, None]
        function.baseline = (function.point * ~free[:, None], "a zero embedding in place of each token of the text")
        return function

    def answer_fields(self) -> dict[str, Any]:
        answer, next_token = self.answer[self.scored], self._untouched["next"][self.scored]
        decode = partial(self._language.decode, after=np.r_[self._prompt.ids, self.answer[: self.scored.start or 0]])
        target, greedy = decode(answer), next_token.argmax(1).numpy()
        likeliest = greedy
        shortfall = float((next_token.max(1).values - next_token[range(len(answer)), answer]).max())
        is_near_tie = (greedy != answer).any() and shortfall <= _ROUNDING * torch.finfo(
            self.network.dtype or torch.float32
        ).eps
        if self._is_models_answer:
            greedy = answer
        elif (self._language.pipeline_call or is_near_tie) and not self.scored.start:
            written = list(self._language.generate(self._prompt.ids, len(answer)))
            greedy = np.r_[written, greedy[len(written) :]]
        same = int(np.argmin(np.r_[greedy == answer, False]))
        prediction = target if same == len(greedy) else decode(greedy[: same + 1])
        if same < len(greedy) and len(greedy) > 1:
            prediction += "…"
        probabilities = {target: float(next_token[range(len(greedy)), answer].sum().exp())}
        if len(greedy) == 1:
            top = next_token[0].topk(min(10, next_token.shape[1]))
            candidates = [decode([token]) for token in top.indices.tolist()]
            probabilities = dict(zip(candidates, top.values.exp().tolist(), strict=True)) | probabilities
        notes, foil = [], decode(self._choices[1]) if len(self._choices) > 1 else None
        if foil is not None:
            notes.append(f"The values are for {target!r} against the foil {foil!r}, as if there were no other answer.")
        if self._reasoning:
            notes.append(
                f"The {self._reasoning:,} tokens of reasoning before the answer are held as the model wrote them."
            )
        if self._language.pipeline_call and not np.array_equal(greedy[: same + 1], likeliest[: same + 1]):
            notes.append("The pipeline's generation settings choose the answer, but not its probability.")
        if self._is_models_answer and len(greedy) == LONGEST_ANSWER:
            notes.append(f"Only the first {LONGEST_ANSWER} tokens of the answer are explained.")
        ranked = tuple(sorted(probabilities.items(), key=lambda pair: -pair[1]))
        answers = {"target": target, "foil": foil, "prediction": prediction}
        return answers | {"probabilities": ranked, "notes": tuple(notes)}
