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
    #: The passage: the run of right tokens that has the most informative ones.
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
        self._require(
            self.recalls and all(recall.verdict in _VERDICTS for recall in self.recalls), "a verdict is missing"
        )
        self._require(all(recall.prefix_tokens for recall in self.recalls if recall.memorized), "a prefix is missing")

    @property
    def memorized(self) -> tuple[bool, ...]:
        return tuple(recall.memorized for recall in self.recalls)

    @property
    def prefix_tokens(self) -> tuple[int | None, ...]:
        return tuple(recall.prefix_tokens for recall in self.recalls)

    def __len__(self) -> int:
        return len(self.recalls)

    def __getitem__(self, index: int) -> Recall:
        return self.recalls[index]

    def page(self) -> Page:
        title = f"The model reproduces {sum(self.memorized):,} of {count(len(self), 'text')}"
        subtitle = f"A passage counts from {self.min_tokens} tokens, word for word, not counting filler."
        return Page(title, tuple(self._blocks()), label(self.model, 100), subtitle)

    def _blocks(self) -> Iterator[Block]:
        ranked = sorted(self.recalls, key=lambda recall: (-recall.share, -recall.passage_tokens))[:_SHOWN]
        undecided = sum(recall.verdict in ("too short", "repetitive") for recall in self.recalls)
        aside = f" Too short or repetitive to tell: {count(undecided, 'text')}." if undecided else ""
        if (best := ranked[0]).memorized:
            reason = (
                f"Given {_describe_prefix(best)}, it writes the next {count(best.passage_tokens, 'token')} exactly."
            )
            yield Verdict("caution", "It has memorised text", reason + aside)
        elif undecided == len(self):
            yield Verdict("unknown", "There is no telling", f"{aside.strip()} Give longer ones, or lower min_tokens.")
        else:
            reason = "That does not show that the texts were absent from its training data."
            yield Verdict("good", "No memorised passage was found", reason + aside)
        yield Bars(
            tuple(
                Bar(label(recall.text, 50), recall.share, percent(recall.share), _VERDICTS[recall.verdict])
                for recall in ranked
            ),
            reach=(1.0,),
            rest=f"And {count(len(self) - _SHOWN, 'more text')}." if len(self) > _SHOWN else "",
            title="Share of each text that is reproduced",
        )
        if best.occurrences is not None:
            matches = tuple(
                (
                    label(recall.text, 40),
                    _VERDICTS[recall.verdict],
                    f"{recall.occurrences or 0:,}",
                    label(recall.source or "–"),
                )
                for recall in ranked
            )
            caption = "Exact copies of the reproduced passage or, where there is none, of the whole text."
            yield Table(matches, ("Text", "Model", "Copies", "First at"), title="In the corpus", caption=caption)
        if best.memorized:
            yield _highlights(best, "The most memorised text")
        if others := [recall for recall in ranked[1:] if recall.memorized]:
            folds = (
                Fold(label(recall.text), f"from {_describe_prefix(recall)}", (_highlights(recall),))
                for recall in others
            )
            yield Folds(tuple(folds), title="Other memorised texts")
        rows = [
            (
                label(recall.text, 40),
                f"{recall.tokens:,}",
                str(recall.prefix_tokens or "–"),
                str(recall.passage_tokens),
                percent(recall.guessed),
            )
            for recall in ranked
        ]
        header = ("Text", "Tokens", "Prefix", "Passage", "First choices")
        yield Table(tuple(rows), header, title="In tokens", audience="expert")
        notes = [
            "The model always takes its likeliest token, and must match exactly, line breaks included. Punctuation, "
            "repetition and counting are filler: a model gets them right without having seen the text."
        ]
        if long := sum(recall.windows > 1 for recall in self.recalls):
            notes.append(
                f"Longer than {self.window:,} tokens, and so read in windows that overlap by half: "
                f"{count(long, 'text')}. Every token was tested, but no prefix and passage together exceed a window."
            )
        yield Prose(tuple(notes), title="Good to know")

    def to_frame(self) -> "pd.DataFrame":
        """A row for each text."""
        import pandas as pd

        columns = ["text", "memorized", "verdict", "tokens", "prefix_tokens", "prefix", "passage_tokens", "passage"]
        columns += ["share", "guessed", "windows"]
        if self[0].occurrences is not None:
            columns.append("occurrences")
        return pd.DataFrame({key: [getattr(recall, key) for recall in self.recalls] for key in columns})

    def __repr__(self) -> str:
        return f"<Memorization: {sum(self.memorized):,} of {count(len(self), 'text')}>"


def _describe_prefix(recall: Recall) -> str:
    size = count(recall.prefix_tokens or 0, "token")
    return f"“{name(recall.prefix)}” ({size})" if len(recall.prefix) <= 90 else f"a prefix of {size}"


def _highlights(recall: Recall, title: str = "") -> Highlights:
    values = np.zeros(len(recall.text))
    for span in recall.spans:
        values[slice(*span)] = 1
    values[slice(*recall.prefix_span)] = -1
    runs = character_runs(recall.text, values, recall.passage_span[0])
    return Highlights(runs, 1.0, ("the prefix", "reproduced word for word"), "", title=title)
