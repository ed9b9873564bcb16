"""Describe a corpus of images as blocks. Each has regions of its own, so they are shown one by one, never pooled."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from unmask.report.blocks import Bar, Bars, Block, Page, Prose
from unmask.report.words import class_name, count, label
from unmask.workflows.check.page import verdict
from unmask.workflows.explain.image_blocks import picture, shared_scales
from unmask.workflows.explain.narration import Narrator
from unmask.workflows.explain.page import doubt
from unmask.workflows.explain_many.corpus import Corpus
from unmask.workflows.explain_many.overview import Overview, corpus_closing

_SHOWN, _ANSWERS = 12, 8


def gallery_page(corpus: Corpus) -> Page:
    first = corpus[0]
    about = "Each one's reasons are about the answer that the model gave it." if first.target is not None else ""
    if corpus.target is not None:
        about = f"The reasons are about {class_name(corpus.target)}."
    if first.foil is not None:
        about = f"The reasons weigh {class_name(first.target)} against {class_name(first.foil)} alone."
    if first.cutoff:
        about += f" {first.cutoff.rule()}"
    return Page(
        f"What the model used in {count(len(corpus), 'image')}", tuple(_blocks(corpus)), label(first.model, 100), about
    )


def _blocks(corpus: Corpus) -> Iterator[Block]:
    answers = Counter(e.prediction for e in corpus if e.prediction is not None)
    repeats = 0 < len(answers) < len(corpus)
    yield verdict(corpus.check, half=repeats)
    if repeats:
        bars = tuple(
            Bar(label(f"class {answer}" if type(answer) is int else answer, 40), times, f"{times:,}")
            for answer, times in answers.most_common(_ANSWERS)
        )
        others = len(answers) - len(bars)
        yield Bars(bars, rest=count(others, "other answer") if others else "", title="The model's answers", half=True)
    narrators = [Narrator(e) for e in corpus.items[:_SHOWN]]
    shared = shared_scales(narrators)
    guide = "Each picture is as the model saw it, with its strongest regions numbered."
    if shared:
        guide += " Heat maps in the same unit share one scale, so a paler map has smaller values."
    if len(corpus) > _SHOWN:
        guide += f" These are the first {_SHOWN} images."
    yield Prose((guide,), aside=True)
    for row, narrator in enumerate(narrators):
        title = f"Image {row}. {narrator.answer()}{doubt(narrator.verdict)}"
        block = picture(narrator, True, shared)
        caption = " ".join([*narrator.context(), *(() if block.peak else narrator.reasons())])
        yield replace(block, title=title, caption=caption)
    view = Overview(corpus, [], np.zeros(1), np.zeros(1, bool), mixed=len({e.target for e in corpus}) > 1)
    yield from corpus_closing(corpus, view)
