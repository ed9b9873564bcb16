"""Texts. A token is removed by deleting it, and planted at the place that it has in a donor."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from itertools import pairwise, takewhile
from operator import eq
from typing import Any

import numpy as np
import pandas as pd
import regex
from scipy import sparse
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, CountVectorizer, TfidfVectorizer

from unmask.core.errors import InputError
from unmask.inputs.dataset import Cue, Dataset, Preview, Removal, quoted
from unmask.inputs.text import splitting
from unmask.inputs.text.parts import MAX_CHARACTERS
from unmask.numerics.association import association_scores
from unmask.numerics.near_duplicates import near_duplicate_texts
from unmask.report.words import label

#: Small English words that do carry meaning: they negate, contrast or grade.
MEANINGFUL = frozenset(
    regex.findall(
        r"\S+",
        "no not n't never nor neither none nothing nobody nowhere cannot without but however although though yet "
        "despite too very only less least more most much few enough well rather almost still even against",
    )
)
_FUNCTION_WORD = regex.compile(
    "the|an?|and|or|of|to|in|on|at|by|for|with|from|as|is|are|was|were|be|been|its?|this|that|these|those|there|then|"
    "thus|hence|so|also"
)
_MARKUP = regex.compile(r"</?\w[^<>\s]{0,30}\s?/?>|\[\w{1,30}\]|https?://\S+|[@#]\w+|&\w{2,8};")
_EXPRESSIVE = regex.compile(r"[\p{Sc}%!?！？]|(?![\d#*])\p{Emoji}")  # signs that say as much as a word
_MEANINGLESS = "a meaningless token"
_CANDIDATES, _MAX_SEARCHED = 40, 20_000_000  # characters that are searched for cues
_TYPICAL = 20


def spans(text: str) -> list[tuple[int, int]]:
    """Words and punctuation. A tag, a handle or an address is one token."""
    ranges, end = [], 0
    for start, stop in [*(match.span() for match in _MARKUP.finditer(text)), (len(text), len(text))]:
        ranges += [(end + a, end + b) for a, b in splitting.words(text[end:start])]
        if stop > start:
            ranges.append((start, stop))
        end = stop
    return ranges


def _with_typo(text: str, rng: np.random.Generator) -> str:
    """Swap two different neighbouring letters inside a word."""
    positions = [match.start() for match in regex.finditer(r"(?<=\p{Ll})(\p{Ll})(?!\1)(?=\p{Ll}{2})", text)]
    if not positions:
        return text
    at = rng.choice(positions)
    return text[:at] + text[at + 1] + text[at] + text[at + 2 :]


def _restyled(text: str) -> str:
    """Swap the case of the first letter, and drop or add the final full stop."""
    text = text[:1].swapcase() + text.rstrip()[1:]
    return text[:-1].rstrip() if text.endswith(".") else text + "."


class TextDataset(Dataset):
    unit = "text"
    removal = f"one of the slice's {_TYPICAL} most typical words is deleted"

    def __init__(self, texts: list[Any], size: int) -> None:
        for row, text in enumerate(texts):
            if not isinstance(text, str) or len(text) > MAX_CHARACTERS:
                where = f"Input {row}" if row < size else f"Training input {row - size}"
                raise InputError(
                    f"{where} (counting from 0) is not a text of up to {MAX_CHARACTERS:,} characters: "
                    f"{str(text)[:40]!r}. Fix it or leave it out."
                )
        self.texts, self.size = [str(text) for text in texts], size
        self.max_rows = int(np.clip(_MAX_SEARCHED / (1 + np.mean([len(text) for text in texts])) / 2, 200, 20_000))
        self._tokens: dict[int, list[str]] = {}

    def __len__(self) -> int:
        return len(self.texts)

    def take(self, rows: np.ndarray) -> list[str]:
        return [self.texts[row] for row in rows]

    def tokens(self, row: int) -> list[str]:
        if row not in self._tokens:
            self._tokens[row] = [self.texts[row][start:end].casefold() for start, end in spans(self.texts[row])]
        return self._tokens[row]

    def presence(self, rows: np.ndarray) -> tuple[sparse.csc_matrix, np.ndarray]:
        """(rows, tokens): whether each text has each token; and the tokens."""
        counter = CountVectorizer(analyzer=lambda row: self.tokens(row) or [""], binary=True)
        return counter.fit_transform(rows.tolist()).tocsc(), counter.get_feature_names_out()

    def has(self, tokens: frozenset[str], rows: np.ndarray) -> np.ndarray:
        return np.array([all(token in self.tokens(row) for token in tokens) for row in rows.tolist()], bool)

    def _places(self, tokens: frozenset[str], row: int) -> list[tuple[int, int]]:
        return [span for span, token in zip(spans(self.texts[row]), self.tokens(row), strict=True) if token in tokens]

    def without(self, tokens: frozenset[str], rows: np.ndarray, donors: Any = None) -> list[str]:
        texts = []
        for row in rows.tolist():
            text = self.texts[row]
            for start, end in reversed(self._places(tokens, row)):
                left, right = text[:start], text[end:]
                right = right.removeprefix(" ") if not left or left.endswith(" ") else right
                left = left if right else left.removesuffix(" ")
                text = f"{left} {right}" if left and right and splitting.would_fuse(left, right) else left + right
            texts.append(text)
        return texts

    def _planted(self, tokens: frozenset[str], rows: np.ndarray, donors: np.ndarray) -> list[str]:
        texts = []
        for row, donor in zip(rows.tolist(), donors.tolist(), strict=True):
            source, text, places = self.texts[donor], self.texts[row], self._places(tokens, donor)
            if len(tokens) > 1 and places[-1][1] - places[0][0] <= sum(end - start + 1 for start, end in places):
                piece = source[places[0][0] : places[-1][1]]  # a phrase, as it is written
            else:
                piece = " ".join(dict.fromkeys(source[start:end] for start, end in places))
            wanted = len(text) * places[0][0] / max(len(source) - len(piece), 1)
            at = min([*(start for start, _ in spans(text)), len(text)], key=lambda start: abs(start - wanted))
            texts.append(" ".join(filter(None, [text[:at].removesuffix(" "), piece, text[at:]])))
        return texts

    def cues(self, rows: np.ndarray, labels: np.ndarray, classes: int) -> list[Cue]:
        present, tokens = self.presence(rows)
        members = sparse.csr_matrix((np.ones(len(rows)), (np.arange(len(rows)), labels)), (len(rows), classes))
        common = np.flatnonzero(present.getnnz(axis=0) >= 4)
        present, tokens = present[:, common], tokens[common]
        scores = association_scores((present.T @ members).toarray(), np.bincount(labels, minlength=classes))
        top = np.argsort(-scores.max(axis=1), kind="stable")[:_CANDIDATES]
        together = (present[:, top].T @ present[:, top]).toarray()
        # A token joins a stronger one that it always comes with, and that is most of its use: a phrase, a header.
        uses, peaks = together.diagonal(), scores[top].max(axis=1)
        bound = (together >= 0.95 * uses[:, None]) & (together >= 0.4 * uses) & (peaks >= 0.4 * peaks[:, None])
        cues, taken = [], np.zeros(len(top), bool)
        for place, index in enumerate(top):
            if taken[place] or not tokens[index]:
                continue
            group = frozenset(tokens[top[bound[place] & ~taken]])
            taken |= bound[place]
            example = self.tokens(int(rows[present[:, index].indices[0]]))
            subject = " ".join(dict.fromkeys([*(token for token in example if token in group), *sorted(group)]))
            in_a_row = f" {subject} " in f" {' '.join(example)} "
            words = f"the {'token' if len(group) == 1 else 'phrase' if in_a_row else 'set of tokens'} {quoted(subject)}"
            edits = (partial(edit, group) for edit in (self.has, self.without, self._planted))
            suspicion = self.suspicion(group, rows[present[:, index].indices])
            favoured, strength = int(scores[index].argmax()), float(scores[index].max())
            cue = Cue(subject, words, favoured, strength, *edits)  # type: ignore[arg-type]
            cues.append(replace(cue, suspicion=suspicion, by_spelling=suspicion == _MEANINGLESS))
        return cues

    def suspicion(self, tokens: frozenset[str], having: np.ndarray) -> str:
        """What kind of thing these tokens are in the rows that have them, if that should not decide an answer."""
        meaningless = any(map(self._is_meaningless, tokens)) or all(map(_FUNCTION_WORD.fullmatch, tokens))
        return _MEANINGLESS if meaningless else ""

    def _is_meaningless(self, token: str) -> bool:
        """Not a word: markup, a number, punctuation, or letters in an order that hardly any other word here has."""
        if not regex.fullmatch(r"[\p{L}\p{M}]+(?:['’]\p{L}+)?", token):
            return not _EXPRESSIVE.match(token)
        if not token.isascii() or token in ENGLISH_STOP_WORDS or token in MEANINGFUL:
            return False
        strange = np.mean([self._letter_pairs[pair] <= 2 for pair in pairwise(token)] or 0)
        return not set(token) & set("aeiouy") or bool(strange >= 0.25 and self._letter_pairs.total() > 10_000)

    @cached_property
    def _letter_pairs(self) -> Counter[tuple[str, str]]:
        return Counter(pair for word in set().union(*self._tokens.values()) for pair in set(pairwise(word)))

    def perturbations(self, rng: np.random.Generator) -> dict[str, Callable[[np.ndarray], Any]]:
        return {
            "one typing slip": lambda rows: [_with_typo(text, rng) for text in self.take(rows)],
            "changing the first capital and the final full stop": lambda rows: list(map(_restyled, self.take(rows))),
        }

    def attributes(self) -> pd.DataFrame:
        lengths = [(len(text.split()), len(text)) for text in self.texts[: self.size]]
        return pd.DataFrame(lengths, columns=["the length in words", "the length in characters"])

    def words(self) -> tuple[sparse.csc_matrix, np.ndarray]:
        return self._words

    @cached_property
    def _words(self) -> tuple[sparse.csc_matrix, np.ndarray]:
        present, tokens = self.presence(np.arange(self.size))
        return present[:, tokens != ""], tokens[tokens != ""]

    def removals(self, rows: np.ndarray) -> dict[str, Removal]:
        present, tokens = self._words
        here, overall = present[rows].getnnz(axis=0), present.getnnz(axis=0) * len(rows) / self.size
        typical = np.argsort(-here * (here >= 5) * np.log(np.maximum(here, 1) / overall), kind="stable")[:_TYPICAL]
        groups = {quoted(tokens[i]): frozenset([tokens[i]]) for i in typical if here[i] >= 5}
        return {name: Removal(partial(self.without, one), partial(self.has, one)) for name, one in groups.items()}

    def near_duplicates(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, float]:
        word = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]|\w+")
        words = [word.findall(text.casefold()) for text in self.texts]
        matches = near_duplicate_texts(words[: self.size], words[self.size :])
        return np.arange(self.size), np.where(matches < 0, -1, matches + self.size), 0.0

    def features(self, rows: np.ndarray) -> tuple[Any, str]:
        def ngrams(row: int) -> list[str]:
            return ["", *self.tokens(row), *map(" ".join, pairwise(self.tokens(row)))]

        counter = TfidfVectorizer(analyzer=ngrams, min_df=2, sublinear_tf=True)
        return 3 * counter.fit_transform(rows.tolist()), "words and pairs of words"  # unit rows need a weaker penalty

    def show(self, first: list[str], second: list[str] | None = None) -> Preview:
        if second is None:
            return label(first[0], 110), "", None
        same = sum(1 for _ in takewhile(bool, map(eq, first[0], second[0])))
        start = 0 if same < 70 or first == second else same - 40
        prefix = "…" if start else ""
        return prefix + label(first[0][start:], 110), prefix + label(second[0][start:], 110), None
