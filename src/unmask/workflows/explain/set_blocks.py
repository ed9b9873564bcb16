"""Say which parts are sufficient and necessary for the answer, and show the input reduced to the sufficient ones."""

import re
from collections.abc import Iterator

import numpy as np

from unmask.report.blocks import Block, Highlights, Prose, Run
from unmask.report.text_runs import gap
from unmask.report.words import count
from unmask.workflows.explain.graph_blocks import reduced_network
from unmask.workflows.explain.image_blocks import reduced_picture
from unmask.workflows.explain.narration import MOST_LISTED, Narrator
from unmask.workflows.explain.source_blocks import line_spans

_NUMERALS = {2: "two", 3: "three", 4: "four", 5: "five"}
_LONGEST_TEXT, _MOST_LINES, _WIDEST_LINE = 1200, 25, 400
_TITLE = "What is enough, and what is needed"


def set_blocks(narrator: Narrator) -> Iterator[Block]:
    e = narrator.e
    sentences = tuple(filter(None, [sufficient_sentence(narrator), necessary_sentence(narrator)]))
    if not sentences:
        return
    kept = narrator.sufficient
    yield Prose(sentences, lead=True, drawn=True, title=_TITLE, half=bool(kept) and e.picture is not None)
    caption = f"This is a drawing of which {narrator.units} are kept. In the test, each other one was {e.removal}."
    if kept and e.picture is not None:
        yield reduced_picture(narrator, caption)
    elif kept and e.text is not None and e.spans is not None:
        runs = (_kept_lines if e.language else _kept_text)(narrator, e.text, e.spans)
        yield Highlights(tuple(runs), 0, ("", ""), "", caption=caption)
    elif len(kept) > MOST_LISTED and e.graph is not None and e.unit != "feature":
        yield reduced_network(narrator, e.graph, caption)


def sufficient_sentence(narrator: Narrator) -> str:
    """What alone keeps the answer, and whether nothing at all does too. Empty if there is nothing to say."""
    kept, answer, sentences = narrator.sufficient, _answer(narrator), []
    condition = ""
    if _has_background(narrator):
        condition = f" in at least 95% of trials, with the rest taken from {_source(narrator)}"
    if len(kept) == 1:
        sentences.append(f"One {narrator.unit} alone keeps {answer}{condition}: {narrator.listing(kept)}.")
    elif len(kept) in _NUMERALS:
        these = f"These {_NUMERALS[len(kept)]} {narrator.units}"
        sentences.append(f"{these} alone keep {answer}{condition}: {narrator.listing(kept)}.")
    elif kept:
        sentences.append(f"A set of {_share(narrator, kept)} alone keeps {answer}{condition}.")
    if narrator.e.default_answer:
        default = f"with every {narrator.unit} removed, the model gives {answer}"
        if _has_background(narrator):
            default += " in at least half of the trials"
        sentences.append(f"That may mean little: even {default}." if kept else f"Even {default}.")
    return " ".join(sentences)


def necessary_sentence(narrator: Narrator) -> str:
    """What the answer changes without. Empty if there is nothing to say."""
    if not (needed := narrator.necessary):
        return ""
    if len(needed) > MOST_LISTED:
        named = f"a set of {_share(narrator, needed)}"
    else:
        named = narrator.listing(needed) + (" together" if len(needed) > 1 else "")
    if _has_background(narrator):
        return f"Taking {named} from {_source(narrator)} changes {_answer(narrator)} in most trials."
    return f"Removing {named} changes {_answer(narrator)}."


def _has_background(narrator: Narrator) -> bool:
    return "background rows" in narrator.e.settings


def _source(narrator: Narrator) -> str:
    e = narrator.e
    if e.cutoff and e.contrast:
        return f"rows that got {narrator.label_name(e.cutoff.other(e.prediction))}"
    return "the background"


def _answer(narrator: Narrator) -> str:
    """The sets are about the model's own answer, whatever the target."""
    e = narrator.e
    if e.multi_label:
        return f"the decision on {narrator.label_name(e.target)}"
    return "this answer" if e.target == e.prediction else f"the answer {narrator.label_name(e.prediction)}"


def _share(narrator: Narrator, members: tuple[int, ...]) -> str:
    return f"{len(members):,} of the {count(len(narrator.e.parts), narrator.unit)}"


def _covered(length: int, spans: list[tuple[int, int]]) -> np.ndarray:
    covered = np.zeros(length, dtype=bool)
    for start, end in spans:
        covered[start:end] = True
    return covered


def _elided(text: str, shown: np.ndarray) -> str:
    """The text with an ellipsis for each stretch that is not shown. White space does not end a stretch."""
    states = "".join(" " if char.isspace() else "+" if keep else "-" for char, keep in zip(text, shown, strict=True))
    edges = [0, *(edge for match in re.finditer(r"-(?:[- ]*-)?", states) for edge in match.span()), len(text)]
    return "…".join(text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))


def _kept_text(narrator: Narrator, text: str, spans: tuple[tuple[int, int], ...]) -> Iterator[Run]:
    """What belongs to no part stays, as it does for the model, unless it is long."""
    kept = _covered(len(text), [spans[index] for index in narrator.sufficient])
    removable = _covered(len(text), [*spans, narrator.e.unseen or (0, 0)])
    reduced = _elided(text, kept | ~removable).strip()
    if len(reduced) > _LONGEST_TEXT:
        reduced = _elided(text, kept).strip()
    yield Run(reduced[:_LONGEST_TEXT])
    if len(reduced) > _LONGEST_TEXT:
        yield gap(len(reduced) - _LONGEST_TEXT, "character")


def _kept_lines(narrator: Narrator, text: str, spans: tuple[tuple[int, int], ...]) -> Iterator[Run]:
    kept = _covered(len(text), [spans[index] for index in narrator.sufficient])
    shown = kept | ~_covered(len(text), list(spans))
    lines = [(row, slice(*span)) for row, span in enumerate(line_spans(text).tolist(), 1) if kept[slice(*span)].any()]
    for row, line in lines[:_MOST_LINES]:
        code = _elided(text[line], shown[line]).expandtabs(4)
        yield Run(code if len(code) <= _WIDEST_LINE else f"{code[:_WIDEST_LINE]} …", line=row)
    if len(lines) > _MOST_LINES:
        yield gap(len(lines) - _MOST_LINES, "line")
