"""What the pages on many inputs share: the ranking, single inputs on demand, and the evidence."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from unmask.core.cutoff import Cutoff
from unmask.core.index import row_name
from unmask.report.blocks import Bar, Bars, Block, Fold, Folds, Page, Prose, Table
from unmask.report.words import aligned, class_name, count, label, name, percent, quote, series
from unmask.workflows.check.page import evidence, verdict
from unmask.workflows.check.result import Check
from unmask.workflows.explain.narration import Narrator, hedged
from unmask.workflows.explain.page import both_views, doubt, reason_blocks, settings_table
from unmask.workflows.explain_many.corpus import Corpus
from unmask.workflows.explain_many.result import Explanations

#: Where each input explains its own class, this many of the commonest get charts.
CLASSES = 6
_BARS, _CHECKED_SHOWN, _NOTES = 12, 4, 6
#: The share of all the effect that the parts in a headline must have.
_DOMINANT = 0.2


def leaders(sizes: np.ndarray, clear: np.ndarray, most: int) -> np.ndarray:
    """Up to `most` parts, all of which are `clear`, matter, and are plainly ahead of the rest."""
    order = np.argsort(-sizes, kind="stable")[: most + 1]
    top = np.append(sizes[order], 0)
    ends = [k for k in range(1, min(most, len(order)) + 1) if top[k - 1] > max(1.05 * top[k], 0.25 * top[0])]
    return order[: max((k for k in ends if clear[order[:k]].all()), default=0)]


class Overview:
    """Many explanations, ranked by `sizes`: the mean absolute value of each of `names`.

    `clear` marks the parts whose effect stands out from noise. Sentences name only those.
    """

    def __init__(
        self, many: Explanations | Corpus, names: Sequence[str], sizes: np.ndarray, clear: np.ndarray, mixed: bool
    ) -> None:
        self.many, self.names, self.clear, self.mixed = many, names, clear, mixed
        self.sizes = sizes if sizes.max() > 1e-14 * np.abs(many.output).mean() else np.zeros_like(sizes)
        self.order = np.argsort(-self.sizes, kind="stable")
        self.peak = float(self.sizes.max())
        self.leaders = leaders(self.sizes, clear, 3)
        self.verdict = many.check.verdict if many.check else None
        self.doubt = doubt(self.verdict)
        self.first = self.narrator(0)
        self.unit, self.units = self.first.unit, self.first.units
        self.noun = "image" if self.first.e.picture is not None else "input" if self.first.e.text is None else "text"

    def narrator(self, row: int) -> Narrator:
        """The narrator for the inputs that share this one's target."""
        narrator, values = Narrator(self.many[int(row)]), self.many.values
        if narrator.unsigned:
            narrator.unsigned = all(array.min() >= 0 for array in (values if isinstance(values, tuple) else [values]))
        return narrator

    def page(self, claims: list[str], blocks: Iterator[Block]) -> Page:
        e = self.first.e
        about = f"Over {count(len(self.many), self.noun)}."
        if self.mixed:
            which = "the answer that the model gave it" if self.first.classifies else "its largest output"
            about += f" Each one's reasons are about {which}."
        elif e.quantity:
            about += f" The reasons are about the {e.quantity.name}. {e.quantity.meaning}"
        elif e.foil is not None:
            about += f" The reasons are about the {self.first.quantity}."
        elif e.target is not None:
            about += f" The reasons are about {class_name(e.target) if self.first.classifies else quote(e.target)}."
        if e.cutoff:
            about += f" {e.cutoff.rule()} {self._decided(e.cutoff)}"
        paragraphs = hedged([self._ranking(), *claims], self.verdict) if self.peak else (self.first.no_signal(),)
        lead = Prose(paragraphs, lead=True, title="In short" if self.verdict == "faithful" else "Claimed reasons")
        return Page(self._headline(), (verdict(self.many.check), lead, *blocks), label(e.model, 100), about)

    def _decided(self, cutoff: Cutoff) -> str:
        """How many inputs got the class that the cut-off is shown on."""
        if isinstance(self.many, Corpus):
            decided = sum(e.prediction == cutoff.label for e in self.many)
        else:
            decided = int(np.count_nonzero(self.many.predictions == cutoff.positive))
        return f"It does so for {decided:,} of them ({percent(decided / len(self.many))})."

    def _list(self, indices: np.ndarray) -> str:
        return series([(name if self.noun == "input" else quote)(label(self.names[i], 40)) for i in indices])

    def _headline(self) -> str:
        if not self.peak:
            return f"No {self.unit} has any effect"
        if self.verdict != "faithful":
            return "What may drive the model"
        if self.sizes[self.leaders].sum() < _DOMINANT * self.sizes.sum():
            return f"No single {self.unit} drives the model"
        verb = "is most sensitive to" if self.first.sensitivity else "relies most on"
        return f"The model {verb} {self._list(self.leaders)}"

    def _ranking(self) -> str:
        top = self.leaders if len(self.leaders) else self.order[(self.clear & (self.sizes > 0))[self.order]][:3]
        if not len(top):
            return f"No {self.unit} stands out from the noise in the estimates. A larger budget may show one."
        share = percent(round(float(self.sizes[top].sum() / self.sizes.sum()), 6))
        kind = "sensitivity" if self.first.sensitivity else "effect"
        among = count(len(self.names), ("different " if self.noun == "text" else "") + self.unit)
        if self.noun == "input" and self.first.e.graph is not None and self.unit != "feature":
            among = f"{count(len(self.names), 'kind')} of {self.unit}"
        verb = "accounts" if len(top) == 1 else "account"
        return f"Of {among}, {self._list(top)} {verb} for {share} of all the {kind}."

    def importance(self, details: Sequence[str] | None = None) -> list[Bars]:
        shown = self.order[: _BARS + (len(self.order) == _BARS + 1)]
        bars = tuple(
            Bar(label(self.names[i], 90), self.sizes[i], aligned(self.sizes[i], self.peak, signed=False), detail)
            for i, detail in zip(shown, details or [""] * len(shown), strict=False)
        )
        others = len(self.order) - len(shown)
        kind = "sensitivity" if self.first.sensitivity else "effect"
        caption = f"The average size of the {kind}, in either direction, over all {self.noun}s."
        if details is not None:
            caption += f" A {self.unit} counts as zero where it is absent, so common ones lead."
        block = Bars(
            bars,
            axis=f"mean size, {self.first.axis}",
            rest=f"{count(others, f'other {self.unit}')}, none with a longer bar" if others else "",
            title=f"How much each {self.unit} matters{self.doubt}",
            caption=caption,
        )
        return both_views(block, self.first.in_output_units)

    def single_inputs(self, checks: dict[int, Check], chances: np.ndarray | None) -> Folds:
        """The inputs at both ends, and the checked ones, worst first. `chances` are those of the targets."""
        scores = chances if self.mixed and chances is not None else self.many.output
        ends = ("surest answer", "least sure answer") if scores is chances else ("highest output", "lowest output")
        why = {int(scores.argmax()): ends[0], int(scores.argmin()): ends[1]} if np.ptp(scores) else {0: "the first"}
        verdicts = ["unfaithful", "weak", "inconclusive", "faithful"]
        for row in sorted(checks, key=lambda row: verdicts.index(checks[row].verdict))[:_CHECKED_SHOWN]:
            why[row] = f"{why.get(row, 'checked')}, {checks[row].verdict}"
        folds = []
        for row, reason in why.items():
            e = self.many[row]
            narrator = Narrator(e)
            blocks: list[Block] = []
            if context := tuple(narrator.context()):
                blocks.append(Prose(context))
            if e.check:
                blocks.append(verdict(e.check))
            detail = f"{narrator.answer()}{'' if e.text is None else f' · {label(e.text, 50)}'}"
            heading = f"{self.noun.capitalize()} {row_name(self.many.index, row)} ({reason})"
            folds.append(Fold(heading, detail, (*blocks, *reason_blocks(narrator, brief=True))))
        naming = "count from 0" if self.many.index is None else "are named by their index"
        return Folds(tuple(folds), title=f"Single {self.noun}s", caption=f"{self.noun.capitalize()}s {naming}.")

    def closing(self, checks: dict[int, Check], settings: dict[str, Any], notes: Sequence[str]) -> Iterator[Block]:
        """The checks, the settings and the notes."""
        many, e = self.many, self.first.e
        if checks:
            rows = tuple(
                (row_name(many.index, row), check.verdict, "none" if check.score is None else f"{check.score:.2f}")
                for row, check in list(checks.items())[:20]
            )
            yield Table(
                rows,
                (self.noun, "verdict", "score"),
                title=f"The checked {self.noun}s",
                caption="They were drawn at random. The evidence that follows is for a typical one of them.",
                audience="expert",
            )
        if many.check:
            yield from evidence(many.check)
        facts = {"method": many.method, "exact": many.exact, "scale": many.scale, "model calls": many.calls}
        yield settings_table([*facts.items(), ("seed", str(e.seed)), *settings.items()])
        notes = [f"A removed {self.unit} is {e.removal}.", *notes]
        if not many.exact and e.errors is not None:
            notes.append(f"The values are estimates. Their noise makes a {self.unit} with no effect seem to have some.")
        notes.append(f"The reasons describe this model on these {self.noun}s, not cause and effect in the world.")
        yield Prose(tuple(notes), title="Good to know")
        if many.check and many.check.notes:
            yield Prose(many.check.notes, title="Notes on the check", audience="expert")


def corpus_closing(
    corpus: Corpus, view: Overview, before: Sequence[str] = (), after: Sequence[str] = ()
) -> list[Block]:
    """Single inputs, and the closing blocks. The inputs' commonest notes go between those `before` and `after`."""
    checks = {row: e.check for row, e in enumerate(corpus) if e.check}
    chances = [dict(e.probabilities).get(e.target) for e in corpus]  # type: ignore[arg-type]
    commonest = Counter(note for e in corpus for note in e.notes).most_common(_NOTES)
    notes = [note if n == len(corpus) else f"For {n:,} of the {view.noun}s: {note}" for note, n in commonest]
    settings = {k: value for k, value in corpus[0].settings.items() if all(e.settings.get(k) == value for e in corpus)}
    single_inputs = view.single_inputs(checks, None if None in chances else np.array(chances))
    return [single_inputs, *view.closing(checks, settings, [*before, *notes, *after])]


def by_class(targets: np.ndarray) -> list[np.ndarray]:
    """The inputs of each of the commonest targets."""
    counts = np.bincount(targets)
    return [
        np.flatnonzero(targets == target) for target in np.argsort(-counts, kind="stable")[:CLASSES] if counts[target]
    ]


def class_notes(targets: np.ndarray) -> list[str]:
    """For a page that is split by class."""
    notes = ["Charts for a class show only inputs that got that answer. To see one class on all, pass it as target."]
    if (classes := np.count_nonzero(np.bincount(targets))) > CLASSES:
        notes.append(f"Only the {CLASSES} commonest of {classes:,} answers have charts of their own.")
    return notes
