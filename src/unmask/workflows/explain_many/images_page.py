"""Describe a corpus of images as blocks. Each has regions of its own, so they are shown one by one, never pooled."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from unmask.report.blocks import Bar, Bars, Block, Page, Prose
from unmask.report.words import count, label
from unmask.workflows.check.page import verdict
from unmask.workflows.explain.image_blocks import picture, shared_scales
from unmask.workflows.explain.narration import Reading, class_name
from unmask.workflows.explain.page import doubt
from unmask.workflows.explain_many.corpus import Corpus
from unmask.workflows.explain_many.overview import Overview, shared_notes, shared_settings

_SHOWN, _ANSWERS = 12, 8


def gallery_page(corpus: Corpus) -> Page:
    first = corpus[0]
    about = "Each one's reasons are about the answer that the model gave it." if first.target is not None else ""
    if corpus.target is not None:
        about = f"The reasons are about {class_name(corpus.target)}."
    return Page(
        f"What the model used in {count(len(corpus), 'image')}", tuple(_blocks(corpus)), label(first.model, 100), about
    )


def _blocks(corpus: Corpus) -> Iterator[Block]:
    answers = Counter(e.prediction for e in corpus if e.prediction is not None)
    repeats = len(answers) > 0 and len(answers) < len(corpus)
    yield verdict(corpus.check, half=repeats)
    if repeats:
        said = ((f"class {own}" if type(own) is int else own, times) for own, times in answers.most_common(_ANSWERS))
        bars = tuple(Bar(label(name, 40), times, f"{times:,}") for name, times in said)
        others = len(answers) - len(bars)
        yield Bars(bars, rest=count(others, "other answer") * bool(others), title="The model's answers", half=True)
    readings = [Reading(e) for e in corpus.items[:_SHOWN]]
    shared = shared_scales(readings)
    guide = "Each picture is as the model saw it, with its strongest regions numbered."
    guide += " Heat maps in the same unit share one scale, so a paler map has smaller values." * bool(shared)
    guide += f" These are the first {_SHOWN} images." * (len(corpus) > _SHOWN)
    yield Prose((guide,), aside=True)
    for row, reading in enumerate(readings):
        title = f"Image {row}. {reading.answer()}{doubt(reading.verdict)}"
        block = picture(reading, True, shared)
        caption = " ".join([*reading.context(), *reading.reasons() * (not block.peak)])
        yield replace(block, title=title, caption=caption)
    view = Overview(corpus, [], np.zeros(1), np.zeros(1, bool), mixed=len({e.target for e in corpus}) > 1)
    checks = {row: e.check for row, e in enumerate(corpus) if e.check}
    chances = [dict(e.probabilities).get(e.target) for e in corpus]  # type: ignore[arg-type]
    yield view.singles(checks, None if None in chances else np.array(chances))
    yield from view.closing(checks, shared_settings(corpus), shared_notes(corpus, view.noun))
