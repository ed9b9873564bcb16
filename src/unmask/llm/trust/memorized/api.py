"""Which texts a model writes out word for word (extractable memorisation; Carlini et al. 2023).

Greedy decoding from a prefix yields a passage exactly when each of the passage's tokens is the model's first choice
after the true ones before it. So one pass over a text tries every prefix of it.
"""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import regex
import torch

from unmask.core import progress
from unmask.core.arguments import whole_number
from unmask.core.errors import InputError
from unmask.core.tokens import Prompt
from unmask.glassbox.ngrams.api import NGrams
from unmask.llm.teacher_forcing import LONGEST_WINDOW, as_text_list, encode_text, forced_logits, sliding_windows
from unmask.llm.trust.memorized.result import Memorization, Recall
from unmask.models.huggingface.causal_lm import LanguageModel
from unmask.models.wrap import language_model

_PREFIX_LENGTHS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 64, 128, 256)
_WORD = regex.compile(r"\d+|[\p{Han}\p{Hiragana}\p{Katakana}]|[\p{L}\p{M}]+")


def memorized(model: Any, texts: Any, min_tokens: int = 20, corpus: NGrams | None = None) -> Memorization:
    """Find the passages of each text that greedy decoding reproduces, and the shortest prefix that sets it off.

    A passage counts once it has `min_tokens` informative tokens: not punctuation, repetition or counting, which a model
    gets right without having seen the text. With `corpus`, a `glassbox.NGrams` of the training data, each passage is
    also looked up there.
    """
    if not isinstance(corpus, NGrams | None):
        raise InputError(f"corpus is an index, not a {type(corpus).__name__}. Pass unmask.glassbox.NGrams(text).")
    texts, lm = as_text_list(texts), language_model(model)
    window = min(lm.window, LONGEST_WINDOW)
    min_tokens = whole_number("min_tokens", min_tokens, 1, window // 2)
    prompts = [encode_text(lm, text, index) for index, text in enumerate(texts)]
    recalls: list[Recall] = []
    with lm.session(), torch.no_grad():
        for prompt, n_start in prompts:
            stage = f"Text {len(recalls) + 1} of {len(prompts)}"
            recalls.append(_recall(lm, prompt, n_start, window, min_tokens, stage))
    if corpus is not None:
        recalls = [_with_corpus_matches(recall, corpus) for recall in recalls]
    return Memorization(tuple(recalls), min_tokens, window, lm.name)


def _with_corpus_matches(recall: Recall, corpus: NGrams) -> Recall:
    """Add where the corpus has the passage. Only whole words are sought, as tokens may cut one in two."""
    start, end = recall.passage_span if recall.memorized else (0, len(recall.text))
    spans = corpus.spans(recall.text)
    whole = spans[(spans[:, 0] >= start) & (spans[:, 1] <= end)]
    if not len(whole):  # it lies inside one word, such as a key
        whole = spans[(spans[:, 1] > start) & (spans[:, 0] < end)]
    if not len(whole):
        return replace(recall, occurrences=0)
    phrase = recall.text[whole[0, 0] : whole[-1, 1]]
    return replace(recall, occurrences=corpus.count(phrase), source=next(iter(corpus.find(phrase, 1)), None))


def _recall(model: LanguageModel, prompt: Prompt, n_start: int, window: int, min_tokens: int, stage: str) -> Recall:
    ids, spans, size = prompt.ids, prompt.spans, len(prompt.ids)
    informative = np.r_[0, _informative_tokens(prompt).cumsum()]
    runs, guessed = [], np.zeros(size, dtype=bool)  # a run is its start, its end, and where its window starts
    for positions in (windows := sliding_windows(size, n_start, window)):
        progress.report(stage, int(positions[n_start]), size)
        matches = _greedy_matches(model, ids[positions])
        matches[: n_start + 1] = False  # a prefix has at least one token
        guessed[positions] |= matches
        first = int(positions[n_start])
        runs += [(int(positions[start]), int(positions[end - 1]) + 1, first) for start, end in _true_runs(matches)]
    counted = [run for run in runs if informative[run[1]] - informative[run[0]] >= min_tokens]
    covered = np.zeros(size, dtype=bool)
    for start, end, _ in counted:
        covered[start:end] = True
    start, end, first = max(
        runs, key=lambda run: (informative[run[1]] - informative[run[0]], -run[0]), default=(n_start,) * 3
    )
    if counted:
        starts = (start - length for length in _PREFIX_LENGTHS if length < start - first)
        starts = (at for at in starts if spans[at, 0] >= spans[at - 1, 1])  # or it would start inside a character
        first = next(
            (at for at in starts if _reproduces(model, np.r_[ids[:n_start], ids[at:start]], ids[start:end])), first
        )
        verdict = "whole" if covered[start:].all() and 2 * (size - start) >= size - n_start else "part"
    elif informative[-1] - informative[n_start + 1] < min_tokens:
        verdict = "too short" if size - n_start <= 2 * min_tokens else "repetitive"
    else:
        verdict = "no"

    def characters(start: int, end: int) -> tuple[int, int]:
        return int(spans[start - 1, 1]) if start > n_start else 0, int(spans[end - 1, 1]) if end > n_start else 0

    return Recall(
        text=prompt.text,
        verdict=verdict,
        tokens=size - n_start,
        prefix_tokens=start - first if counted else None,
        prefix_span=characters(first, start) if counted else (0, 0),
        passage_tokens=end - start,
        passage_span=characters(start, end),
        spans=tuple(characters(*run) for run in _true_runs(covered)),
        share=float(covered[n_start:].mean()),
        guessed=float(guessed.sum() / max(1, size - n_start - 1)),
        windows=len(windows),
    )


def _true_runs(mask: np.ndarray) -> np.ndarray:
    """(runs, 2): the start and end of each run of True."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)


def _greedy_matches(model: LanguageModel, ids: np.ndarray) -> np.ndarray:
    """Whether greedy decoding would write each token after those before it."""
    choices = torch.cat([chunk.argmax(-1) for chunk in forced_logits(model, ids)]).cpu().numpy()
    return np.r_[False, choices[:-1] == ids[1:]] & ~np.isin(ids, list(model.end_tokens - {None}))


def _reproduces(model: LanguageModel, prefix: np.ndarray, passage: np.ndarray) -> bool:
    """Whether greedy decoding from the prefix writes the passage. Most fail at once, so 8 tokens go first."""
    return all(_greedy_matches(model, np.r_[prefix, part])[len(prefix) :].all() for part in (passage[:8], passage))


def _informative_tokens(prompt: Prompt) -> np.ndarray:
    """The tokens of words that could not be had by copying from earlier in the text, or by counting on."""
    matches = list(_WORD.finditer(prompt.text))
    words = [match[0].casefold() for match in matches]
    for numeric in (True, False):  # 1, 2, 3 and a, b, c
        positions = [
            i
            for i, w in enumerate(words)
            if (w.isdecimal() and len(w) < 16 if numeric else w.isalpha() and len(w) == 1)
        ]
        values = np.array([int(words[i]) if numeric else ord(words[i]) for i in positions], dtype=np.int64)
        for step in np.flatnonzero(np.diff(values, 2) == 0):
            words[positions[step + 2]] = ""
    is_new = np.zeros(len(prompt.text) + 1, dtype=int)
    for match, word, new in zip(matches, words, _first_seen(words, 2), strict=True):
        is_new[match.start() + 1 : match.end() + 1] = bool(word) and new
    total = is_new.cumsum()
    return (total[prompt.spans[:, 1]] > total[prompt.spans[:, 0]]) & _first_seen(prompt.ids.tolist(), 4)


def _first_seen(items: Sequence[Hashable], length: int) -> np.ndarray:
    """Whether the run of `length` that ends at each item is the first of its kind."""
    seen: dict[Hashable, int] = {}
    firsts = [seen.setdefault(tuple(items[max(0, i + 1 - length) : i + 1]), i) == i for i in range(len(items))]
    return np.array(firsts, dtype=bool)
