"""Find the few stretches of the passages that could bear on a claim, by the character n-grams that they share."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise

import numpy as np
import regex

from unmask.inputs.text import splitting
from unmask.llm.trust.judge.literals import names
from unmask.llm.trust.judge.markup import ROW, References, as_prose
from unmask.llm.trust.sources.outline import outline
from unmask.llm.trust.sources.statements import PRONOUN

#: In bytes of UTF-8, which follow tokens in any script better than characters do.
_WINDOW, _LONGEST_SENTENCE = 500, 700
_MIN_GAIN = 0.1

#: Positions of sentences, in the order of the text.
Window = tuple[int, ...]


class SentenceIndex:
    """The passages' sentences. If `contiguous`, passages are pieces of one text, and windows run across them."""

    def __init__(self, passages: Sequence[str], contiguous: bool) -> None:
        self.references, passages = References.of(passages), list(map(as_prose, passages))
        self._text = (" " if contiguous else "\n\n").join(passages)
        lengths = np.array([len(passage) for passage in passages], dtype=int)
        gap = 1 if contiguous else 2
        ends = np.cumsum(lengths + gap) - gap
        documents = [(0, self._text)] if contiguous else zip((ends - lengths).tolist(), passages, strict=True)
        #: By each line's start, where the headings and lead-ins that it stands under end.
        above = {
            at + line.start: [at + end for end in line.heading_ends]
            for at, text in documents
            for line in outline(text, any_lead_in=True)
        }
        cuts = pairwise(sorted({0, len(self._text)}.union(*above.values())))
        sentences = ((at + a, at + b) for at, end in cuts for a, b in splitting.sentences(self._text[at:end]))
        self._spans = [span for sentence in sentences for span in self._pieces(*sentence)]
        #: For each sentence, the passages that hold some of it.
        self.passages = [
            range(int(np.searchsorted(ends, start, "right")), int(np.searchsorted(ends - lengths, end)))
            for start, end in self._spans
        ]
        self._documents = [0 if contiguous else held[0] for held in self.passages]
        starts, lines = [start for start, _ in self._spans], list(above)
        #: For each sentence, the last one of each heading or lead-in that it stands under.
        self._headings = [
            {bisect_left(starts, end) - 1 for end in above[lines[bisect_right(lines, start) - 1]]} for start in starts
        ]
        self.names = names(self._text)
        self._postings: dict[str, list[int]] = {}
        for sentence in range(len(self._spans)):
            for ngram in _ngrams(self.text((sentence,))):
                self._postings.setdefault(ngram, []).append(sentence)

    def _pieces(self, start: int, end: int) -> Iterator[tuple[int, int]]:
        """A sentence; or a very long one, such as a table, in pieces that overlap by half."""
        while len(fits := _head(self._text[start : start + _LONGEST_SENTENCE], _LONGEST_SENTENCE)) < end - start:
            yield start, start + _word_end(fits)
            start += _word_end(fits[: len(fits) // 2])
        yield start, end

    def text(self, window: Window) -> str:
        """The window as written, with a line break where sentences are left out."""
        runs: list[list[int]] = []
        for sentence in window:
            if sentence - 1 in window:
                runs[-1][1] = self._spans[sentence][1]
            else:
                runs.append(list(self._spans[sentence]))
        return "\n".join(self._text[start:end].strip() for start, end in runs)

    def without_other_rows(self, window: Window, claim: str) -> Window:
        """Without the rows of a table whose first cell the claim does not mention, if it mentions any."""
        rows = {i: row[1] for i in window if (row := ROW.search(self.text((i,))))}
        others = {i for i, key in rows.items() if not regex.search(rf"(?i)(?<!\w){regex.escape(key)}(?!\w)", claim)}
        return window if len(others) == len(rows) else tuple(i for i in window if i not in others)

    def has_sentence(self, text: str) -> bool:
        """Whether a passage has this as a whole sentence or line."""
        whole = rf"(?im)(?<=^ *|\p{{Sentence_Terminal}} ?){regex.escape(text)}(?:(?<=\W)| *$)"
        return bool(regex.search(whole, self._text))

    def matches(self, query: str) -> np.ndarray:
        """(sentences, n-grams of the query): each n-gram's share of the query's IDF weight, where a sentence has it."""
        ngrams = sorted(_ngrams(query))
        found = np.zeros((len(self._spans), len(ngrams)), dtype=bool)
        for column, ngram in enumerate(ngrams):
            found[self._postings.get(ngram, []), column] = True
        weights = np.log1p(len(found) / np.maximum(found.sum(0), 1), dtype=np.float32)
        return found * (weights / weights.sum())

    def with_headings(self, window: Window) -> Window:
        """However long they are: an item under "Not covered:" means the opposite without that."""
        return tuple(sorted(set(window).union(*(self._headings[sentence] for sentence in window))))

    def in_context(self, window: Window) -> Window:
        """With what may name each sentence's subject, which would otherwise seem to be another document's.

        That is its document's first sentence, the one before it, and the last before it that opens with no pronoun.
        """
        found = set(window)
        for sentence in window:
            first, before = self._first_of_document(sentence), sentence - 1
            while before > first and PRONOUN.match(self.text((before,))):
                before -= 1
            found |= {first, max(first, before), max(first, sentence - 1)}
        return self.with_headings(tuple(found))

    def lacks_subject(self, sentence: int) -> bool:
        """Whether it and all that could name its subject open with a pronoun, as in a chunk cut from a paragraph."""
        lines = (line for other in self.in_context((sentence,)) for line in self.text((other,)).splitlines())
        pronouns = [PRONOUN.match(line) for line in lines if regex.search(r"\p{Sentence_Terminal}$", line)]  # no titles
        return bool(pronouns) and all(pronouns)

    def in_reverse(self, window: Window) -> str:
        """The window's text with its documents in the opposite order."""
        return "\n\n".join([self.text(tuple(own)) for _, own in groupby(window, self._documents.__getitem__)][::-1])

    def _first_of_document(self, sentence: int) -> int:
        return bisect_left(self._documents, self._documents[sentence])

    def window(self, sentence: int) -> Window:
        """A sentence with its headings. While they fit, also its document's first, those before it and those after."""
        title = self._first_of_document(sentence)
        window = self.with_headings((title, sentence))
        if self.text((title,)).startswith("#") or len(self.text(window).encode(errors="replace")) > _WINDOW:
            window = self.with_headings((sentence,))
        for step in (-1, 1):
            other = sentence + step
            while 0 <= other < len(self._spans) and self._documents[other] == self._documents[sentence]:
                text = self.text(wider := self.with_headings((*window, other)))
                if len(_head(text, _WINDOW)) < len(text):
                    break
                window, other = wider, other + step
        return window


def cover(matches: np.ndarray, most: int) -> Window:
    """A few sentences that together hold most of a query, chosen greedily."""
    chosen: list[int] = []
    while len(chosen) < most and (gains := matches.sum(1)).max() >= _MIN_GAIN:
        chosen.append(int(gains.argmax()))
        matches = matches * (matches[chosen[-1]] == 0)
    return tuple(sorted(chosen))


def _ngrams(text: str) -> set[str]:
    words = [f" {word} " for word in regex.findall(r"\w+", text.casefold())]
    return {word[i : i + size] for word in words for size in (3, 4) for i in range(len(word) - size + 1)}


def _head(text: str, size: int) -> str:
    """As much of a text as fits in `size` bytes."""
    return text.encode(errors="replace")[:size].decode(errors="ignore")


def _word_end(text: str) -> int:
    """The end of the last line or word in the second half of a text, or of the text if it has no spaces."""
    return next((end for space in "\n " if (end := text.rfind(space)) > len(text) // 2), len(text))
