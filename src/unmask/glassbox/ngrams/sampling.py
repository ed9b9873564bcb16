"""Write text by drawing each unit from those that follow its context in the corpus."""

from collections.abc import Sequence

import numpy as np

from unmask.core import progress
from unmask.glassbox.ngrams.counts import apply_temperature
from unmask.glassbox.ngrams.index import Index
from unmask.glassbox.ngrams.provenance import Draw

_SHOWN = 12  # units of a context that a step keeps


def sample_text(
    index: Index, prompt: str, length: int, n: int | None, temperature: float, rng: np.random.Generator
) -> tuple[str, tuple[Draw, ...]]:
    """The text that follows the prompt, and its steps. It stops early if it draws the end of a document."""
    context: Sequence[str] = list(index.unit.split(prompt))
    pieces, steps = [prompt], []
    for step in range(length):
        progress.report("Writing", step, length)
        context = index.longest_suffix(truncate_context(context, n))
        starts, counts = index.followers(context)
        probabilities = apply_temperature(counts, temperature)
        pick = rng.choice(len(counts), p=probabilities)
        unit, shown = index.unit_at(int(starts[pick])), tuple(context[-_SHOWN:])
        steps.append(Draw(shown, len(context) + 1, unit, counts[pick], counts.sum(), len(counts), probabilities[pick]))
        if not unit:
            break
        gap = _gap(index, int(starts[pick]), "".join(pieces[-3:]), unit, bool(context)) if index.unit.words else ""
        pieces.append(gap + unit)
        context = [*context, unit]
    return "".join(pieces[1:]), tuple(steps)


def truncate_context(context: Sequence[str], n: int | None) -> Sequence[str]:
    """As much of a context as an n-gram model reads."""
    return context if n is None else context[max(0, len(context) - n + 1) :]


def _gap(index: Index, at: int, written: str, word: str, in_context: bool) -> str:
    """The blank space before the word in the corpus, unless that would join it to what is written."""
    if not written or written[-1].isspace():
        return ""
    number, start, *_ = index.locate(at)
    before = index.documents[number][max(0, start - 8) : start]
    gap, split = before[len(before.rstrip()) :], index.unit.split
    apart = list(split(written + gap + word)) == [*split(written), word]
    return gap if apart and (in_context or gap or not word[0].isalnum()) else " "
