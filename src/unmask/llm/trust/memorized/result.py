"""Which texts a model writes out word for word."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from unmask.core.fields import freeze
from unmask.core.result import Result
from unmask.glassbox.ngrams.provenance import Place
from unmask.report.blocks import Bar, Bars, Block, Fold, Folds, Highlights, Page, Prose, Table, Verdict
from unmask.report.text_runs import character_runs
from unmask.report.words import count, label, name, percent

if TYPE_CHECKING:
    import pandas as pd

_SHOWN = 20
_VERDICTS = {
    "whole": "Completed to the end",
    "part": "Partly reproduced",
    "no": "Not reproduced",
    "too short": "Too short to tell",
    "repetitive": "Too repetitive to tell",
}


@dataclass(frozen=True, repr=False)
class Recall:
    """What a model reproduces of one text."""

    text: str
    #: "whole", "part" or "no"; or "too short" or "repetitive" for a text that could not be called memorised.
    verdict: str
    tokens: int
    #: The shortest prefix found from which greedy decoding writes the passage; None unless the text is memorised.
    prefix_tokens: int | None
    prefix_span: tuple[int, int]
    #: The passage: the run of right tokens that has the most telling ones.
    passage_tokens: int
    passage_span: tuple[int, int]
    #: The character ranges of all memorised passages, and their share of the text's tokens.
    spans: tuple[tuple[int, int], ...]
    share: float
    #: The share of tokens that are the model's first choice, in runs of any length.
    guessed: float
    windows: int
    #: With a corpus: how often it holds the passage, or all of a text that is not memorised, and where first.
    occurrences: int | None = None
    source: Place | None = None

    def __post_init__(self) -> None:
        freeze(self)

    @property
    def memorized(self) -> bool:
        return self.verdict in ("whole", "part")

    @property
    def prefix(self) -> str:
        return self.text[slice(*self.prefix_span)]

    @property
    def passage(self) -> str:
        return self.text[slice(*self.passage_span)]

    def __repr__(self) -> str:
        return f"<Recall of {label(self.text, 40)!r}: {self.verdict}>"


@dataclass(frozen=True, eq=False, repr=False)
class Memorization(Result):
    """A `Recall` for each text, in their order."""

    recalls: tuple[Recall, ...]
    min_tokens: int
    #: The most tokens that the model read at once.
    window: int
    model: str

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require(self.recalls and all(own.verdict in _VERDICTS for own in self.recalls), "a verdict is missing")
        self._require(all(own.prefix_tokens for own in self.recalls if own.memorized), "a prefix is missing")

    @property
    def memorized(self) -> tuple[bool, ...]:
        return tuple(own.memorized for own in self.recalls)

    @property
    def prefix_tokens(self) -> tuple[int | None, ...]:
        return tuple(own.prefix_tokens for own in self.recalls)

    def __len__(self) -> int:
        return len(self.recalls)

    def __getitem__(self, index: int) -> Recall:
        return self.recalls[index]

    def page(self) -> Page:
        title = f"The model reproduces {sum(self.memorized):,} of {count(len(self), 'text')}"
        subtitle = f"A passage counts from {self.min_tokens} tokens, word for word, not counting filler."
        return Page(title, tuple(self._blocks()), label(self.model, 100), subtitle)

    def _blocks(self) -> Iterator[Block]:
        ranked = sorted(self.recalls, key=lambda own: (-own.share, -own.passage_tokens))[:_SHOWN]
        untold = sum(own.verdict in ("too short", "repetitive") for own in self.recalls)
        aside = f" Too short or repetitive to tell: {count(untold, 'text')}." * bool(untold)
        if (best := ranked[0]).memorized:
            reason = f"Given {_cue(best)}, it writes the next {count(best.passage_tokens, 'token')} exactly."
            yield Verdict("caution", "It has memorised text", reason + aside)
        elif untold == len(self):
            yield Verdict("unknown", "There is no telling", f"{aside.strip()} Give longer ones, or lower min_tokens.")
        else:
            reason = "That does not show that the texts were absent from its training data."
            yield Verdict("good", "No memorised passage was found", reason + aside)
        yield Bars(
            tuple(Bar(label(own.text, 50), own.share, percent(own.share), _VERDICTS[own.verdict]) for own in ranked),
            reach=(1.0,),
            rest=f"And {count(len(self) - _SHOWN, 'more text')}." * (len(self) > _SHOWN),
            title="Share of each text that is reproduced",
        )
        if best.occurrences is not None:
            found = tuple(
                (label(own.text, 40), _VERDICTS[own.verdict], f"{own.occurrences or 0:,}", label(own.source or "–"))
                for own in ranked
            )
            caption = "Exact copies of the reproduced passage or, where there is none, of the whole text."
            yield Table(found, ("Text", "Model", "Copies", "First at"), title="In the corpus", caption=caption)
        if best.memorized:
            yield _marked(best, "The most memorised text")
        if others := [own for own in ranked[1:] if own.memorized]:
            folds = (Fold(label(own.text), f"from {_cue(own)}", (_marked(own),)) for own in others)
            yield Folds(tuple(folds), title="Other memorised texts")
        rows = [
            (
                label(own.text, 40),
                f"{own.tokens:,}",
                str(own.prefix_tokens or "–"),
                str(own.passage_tokens),
                percent(own.guessed),
            )
            for own in ranked
        ]
        header = ("Text", "Tokens", "Prefix", "Passage", "First choices")
        yield Table(tuple(rows), header, title="In tokens", audience="expert")
        notes = [
            "The model always takes its likeliest token, and must match exactly, line breaks included. Punctuation, "
            "repetition and counting are filler: a model gets them right without having seen the text."
        ]
        if long := sum(own.windows > 1 for own in self.recalls):
            notes.append(
                f"Longer than {self.window:,} tokens, and so read in windows that overlap by half: "
                f"{count(long, 'text')}. Every token was tested, but no prefix and passage together exceed a window."
            )
        yield Prose(tuple(notes), title="Good to know")

    def to_frame(self) -> "pd.DataFrame":
        """A row for each text."""
        import pandas as pd

        columns = ("text", "memorized", "verdict", "tokens", "prefix_tokens", "prefix", "passage_tokens", "passage")
        columns_and_shares = (
            *columns,
            "share",
            "guessed",
            "windows",
            *["occurrences"] * (self[0].occurrences is not None),
        )
        return pd.DataFrame({key: [getattr(own, key) for own in self.recalls] for key in columns_and_shares})

    def __repr__(self) -> str:
        return f"<Memorization: {sum(self.memorized):,} of {count(len(self), 'text')}>"


def _cue(recall: Recall) -> str:
    size = count(recall.prefix_tokens or 0, "token")
    return f"“{name(recall.prefix)}” ({size})" if len(recall.prefix) <= 90 else f"a prefix of {size}"


def _marked(recall: Recall, title: str = "") -> Highlights:
    values = np.zeros(len(recall.text))
    for span in recall.spans:
        values[slice(*span)] = 1
    values[slice(*recall.prefix_span)] = -1
    runs = character_runs(recall.text, values, recall.passage_span[0])
    return Highlights(runs, 1.0, ("the prefix", "reproduced word for word"), "", title=title)
