"""Describe a corpus as blocks: the words that matter, towards each class, and then single texts."""

from collections.abc import Iterator

import numpy as np

from unmask.core.result import page_of, sarif_of
from unmask.report.blocks import Bar, Bars, Block, Page
from unmask.report.words import aligned, class_name, count, label, quote, series
from unmask.workflows.explain.narration import Narrator
from unmask.workflows.explain.page import both_views
from unmask.workflows.explain.sarif import sarif
from unmask.workflows.explain_many.corpus import Corpus
from unmask.workflows.explain_many.images_page import gallery_page
from unmask.workflows.explain_many.overview import Overview, by_class, class_notes, corpus_closing
from unmask.workflows.explain_many.word_importance import Vocabulary

_BARS = 10
#: Words are chosen as if each had no effect in this many more inputs, so that a rare one needs a larger effect.
_SHRINKAGE = 5


sarif_of.register(Corpus, sarif)


@page_of.register
def corpus_page(corpus: Corpus) -> Page:
    if corpus[0].picture is not None:
        return gallery_page(corpus)
    words = Vocabulary(corpus.items)
    places = {target: place for place, target in enumerate(dict.fromkeys(e.target for e in corpus))}
    targets = np.array([places[e.target] for e in corpus])
    view = Overview(corpus, words.names, words.sizes / len(corpus), words.sizeable(), mixed=len(places) > 1)
    sides: list[_Side] = []
    if view.mixed:
        for rows in by_class(targets):
            sides.append(_Side(view, Vocabulary([corpus[row] for row in rows]), len(rows), view.narrator(rows[0]), 1))
    else:
        sides += [_Side(view, words, len(corpus), view.first, sign) for sign in (-1, 1)]
    sides = [side for side in sides if view.peak and len(side.top) and not view.first.unsigned]
    claims = [side.claim() for side in sides if not view.first.sensitivity]
    if not sides and not view.first.sensitivity:
        claims = [f"No {view.unit} pushes one way clearly enough to be named."]
    return view.page(claims, _blocks(corpus, view, words, sides, class_notes(targets) if view.mixed else []))


class _Side:
    """The words that push one way the hardest where they occur, among `inputs` inputs."""

    def __init__(self, view: Overview, words: Vocabulary, inputs: int, narrator: Narrator, sign: int) -> None:
        self.view, self.words, self.narrator, self.inputs = view, words, narrator, inputs
        self.means = words.totals / words.inputs
        scores = sign * words.totals / (words.inputs + _SHRINKAGE)
        ranked = np.argsort(-scores, kind="stable")
        self.top = ranked[words.directions()[ranked] == sign][:_BARS]
        self.push = narrator.directions[sign > 0]
        chances = dict(narrator.e.probabilities)
        two_classes = narrator.classifies and len(chances) == 2 and abs(sum(chances.values()) - 1) < 1e-6
        if sign < 0 and two_classes and not narrator.explains_probability:
            self.push = f"toward {class_name(next(name for name in chances if name != narrator.e.target))}"
        self.title = f"{view.units.capitalize()} that push {self.push}"
        if narrator.sensitivity:
            self.title = f"{view.units.capitalize()} with a {'positive' if sign > 0 else 'negative'} gradient"
            if narrator.classifies:
                self.title += f" for {class_name(narrator.e.target)}"

    def claim(self) -> str:
        names = series([quote(label(self.words.names[word], 40)) for word in self.top[:3]])
        return f"The clearest pushes {self.push} came from {names}."

    def blocks(self) -> list[Bars]:
        view, words, means = self.view, self.words, self.means
        peak = float(np.abs(means[self.top]).max())
        among = f", of the {self.inputs:,} with this answer" if view.mixed else ""
        block = Bars(
            tuple(
                Bar(label(words.names[i]), means[i], aligned(means[i], peak), count(words.inputs[i], view.noun))
                for i in sorted(self.top, key=lambda word: -abs(means[word]))
            ),
            ("", ""),
            f"mean {self.narrator.axis}",
            title=self.title + view.doubt,
            caption=f"The average over the {view.noun}s that hold the {view.unit}{among}."
            " Only those with a clear effect are listed, and a rare one needs a larger effect.",
            half=True,
        )
        return both_views(block, self.narrator.in_output_units)


def _blocks(corpus: Corpus, view: Overview, words: Vocabulary, sides: list[_Side], notes: list[str]) -> Iterator[Block]:
    if view.peak:
        for side in sides:
            yield from side.blocks()
        yield from view.importance([count(words.inputs[word], view.noun) for word in view.order[:20]])
    if unseen := sum(e.unseen is not None for e in corpus):
        notes.insert(0, f"The model saw only part of {count(unseen, 'text')}. What it never saw counts for nothing.")
    caseless = view.noun == "text" and not any(e.language for e in corpus)
    case_note = f"{view.units.capitalize()} that differ only in letter case are counted as one."
    yield from corpus_closing(corpus, view, notes, [case_note] if caseless else [])
