"""Which texts a model writes out word for word (extractable memorisation; Carlini et al. 2023).

Greedy decoding from a prefix yields a passage exactly when each of the passage's tokens is the model's first choice
after the true ones before it. So one pass over a text tries every prefix of it.
"""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import regex
import torch

from unmask.core import progress
from unmask.core.arguments import whole_number
from unmask.core.errors import InputError
from unmask.core.tokens import Prompt
from unmask.llm.teacher_forcing import LONGEST_WINDOW, encoded, listed, logits, windows
from unmask.llm.trust.memorized.result import Memorization, Recall
from unmask.models.huggingface.causal_lm import LanguageModel
from unmask.models.wrap import language_model

if TYPE_CHECKING:
    from unmask.glassbox.ngrams.api import NGrams

_CUES = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 64, 128, 256)
_WORD = regex.compile(r"\d+|[\p{Han}\p{Hiragana}\p{Katakana}]|[\p{L}\p{M}]+")


def memorized(model: Any, texts: Any, min_tokens: int = 20, corpus: "NGrams | None" = None) -> Memorization:
    """Find the passages of each text that greedy decoding reproduces, and the shortest prefix that sets it off.

    A passage counts once it has `min_tokens` telling tokens: not punctuation, repetition or counting, which a model
    gets right without having seen the text. With `corpus`, a `glassbox.NGrams` of the training data, each passage is
    also looked up there.
    """
    if corpus is not None:
        from unmask.glassbox.ngrams.api import NGrams

        if not isinstance(corpus, NGrams):
            raise InputError(f"corpus is an index, not a {type(corpus).__name__}. Pass unmask.glassbox.NGrams(text).")
    texts, handle = listed(texts), language_model(model)
    window = min(handle.window, LONGEST_WINDOW)
    min_tokens = whole_number("min_tokens", min_tokens, 1, window // 2)
    read = [encoded(handle, text, index) for index, text in enumerate(texts)]
    recalls: list[Recall] = []
    with handle.session(), torch.no_grad():
        for prompt, lead in read:
            recalls.append(_recall(handle, prompt, lead, window, min_tokens, f"Text {len(recalls) + 1} of {len(read)}"))
    if corpus is not None:
        recalls = [_looked_up(own, corpus) for own in recalls]
    return Memorization(tuple(recalls), min_tokens, window, handle.name)


def _looked_up(recall: Recall, corpus: "NGrams") -> Recall:
    """Tokens may cut a word in two, so only a passage's whole words are sought."""
    start, end = recall.passage_span if recall.memorized else (0, len(recall.text))
    spans = corpus.spans(recall.text)
    whole = spans[(spans[:, 0] >= start) & (spans[:, 1] <= end)]
    if not len(whole):  # it lies inside one word, such as a key
        whole = spans[(spans[:, 1] > start) & (spans[:, 0] < end)]
    if not len(whole):
        return replace(recall, occurrences=0)
    phrase = recall.text[whole[0, 0] : whole[-1, 1]]
    return replace(recall, occurrences=corpus.count(phrase), source=next(iter(corpus.find(phrase, 1)), None))


def _recall(model: LanguageModel, prompt: Prompt, lead: int, window: int, least: int, stage: str) -> Recall:
    ids, spans, size = prompt.ids, prompt.spans, len(prompt.ids)
    telling = np.r_[0, _telling(prompt).cumsum()]
    runs, guessed = [], np.zeros(size, dtype=bool)  # a run is its start, its end, and where its window starts
    for places in (cuts := windows(size, lead, window)):
        progress.report(stage, int(places[lead]), size)
        hits = _hits(model, ids[places])
        hits[: lead + 1] = False  # a prefix has at least one token
        guessed[places] |= hits
        edges = np.flatnonzero(np.diff(hits, prepend=False, append=False)).reshape(-1, 2)
        runs += [(int(places[start]), int(places[end - 1]) + 1, int(places[lead])) for start, end in edges]
    counted = [run for run in runs if telling[run[1]] - telling[run[0]] >= least]
    covered = np.zeros(size, dtype=bool)
    for start, end, _ in counted:
        covered[start:end] = True
    start, end, first = max(runs, key=lambda run: (telling[run[1]] - telling[run[0]], -run[0]), default=(lead,) * 3)
    if counted:
        cues = (start - cue for cue in _CUES if cue < start - first)
        cues = (cue for cue in cues if spans[cue, 0] >= spans[cue - 1, 1])  # or it would start inside a character
        first = next((cue for cue in cues if _yields(model, np.r_[ids[:lead], ids[cue:start]], ids[start:end])), first)
        verdict = "whole" if covered[start:].all() and 2 * (size - start) >= size - lead else "part"
    elif telling[-1] - telling[lead + 1] < least:
        verdict = "too short" if size - lead <= 2 * least else "repetitive"
    else:
        verdict = "no"

    def characters(start: int, end: int) -> tuple[int, int]:
        return int(spans[start - 1, 1]) if start > lead else 0, int(spans[end - 1, 1]) if end > lead else 0

    stretches = np.flatnonzero(np.diff(covered, prepend=False, append=False)).reshape(-1, 2)
    return Recall(
        text=prompt.text,
        verdict=verdict,
        tokens=size - lead,
        prefix_tokens=start - first if counted else None,
        prefix_span=characters(first, start) if counted else (0, 0),
        passage_tokens=end - start,
        passage_span=characters(start, end),
        spans=tuple(characters(*stretch) for stretch in stretches),
        share=float(covered[lead:].mean()),
        guessed=float(guessed.sum() / max(1, size - lead - 1)),
        windows=len(cuts),
    )


def _hits(model: LanguageModel, ids: np.ndarray) -> np.ndarray:
    """Whether greedy decoding would write each token after those before it."""
    choices = torch.cat([own.argmax(-1) for own in logits(model, ids)]).cpu().numpy()
    return np.r_[False, choices[:-1] == ids[1:]] & ~np.isin(ids, list(model.ends - {None}))


def _yields(model: LanguageModel, prefix: np.ndarray, passage: np.ndarray) -> bool:
    """Most prefixes fail at once, so the passage's opening is tried first."""
    return all(_hits(model, np.r_[prefix, part])[len(prefix) :].all() for part in (passage[:8], passage))


def _telling(prompt: Prompt) -> np.ndarray:
    """The tokens of words that could not be had by copying from earlier in the text, or by counting on."""
    found = list(_WORD.finditer(prompt.text))
    words = [own[0].casefold() for own in found]
    for numeric in (True, False):  # 1, 2, 3 and a, b, c
        places = [
            i
            for i, w in enumerate(words)
            if (w.isdecimal() and len(w) < 16 if numeric else w.isalpha() and len(w) == 1)
        ]
        values = np.array([int(words[i]) if numeric else ord(words[i]) for i in places], dtype=np.int64)
        for step in np.flatnonzero(np.diff(values, 2) == 0):
            words[places[step + 2]] = ""
    fresh = np.zeros(len(prompt.text) + 1, dtype=int)
    for own, word, new in zip(found, words, _first_seen(words, 2), strict=True):
        fresh[own.start() + 1 : own.end() + 1] = bool(word) and new
    total = fresh.cumsum()
    return (total[prompt.spans[:, 1]] > total[prompt.spans[:, 0]]) & _first_seen(prompt.ids.tolist(), 4)


def _first_seen(items: Sequence[Hashable], length: int) -> np.ndarray:
    """Whether the run of `length` that ends at each item is the first of its kind."""
    seen: dict[Hashable, int] = {}
    firsts = [seen.setdefault(tuple(items[max(0, i + 1 - length) : i + 1]), i) == i for i in range(len(items))]
    return np.array(firsts, dtype=bool)
