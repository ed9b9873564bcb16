"""Importance as a page: the two measures side by side, and a word where they disagree."""

from unmask.core.result import page_of
from unmask.report.blocks import Bar, Bars, Block, Page, Prose
from unmask.report.words import aligned, count, label, quote, series
from unmask.workflows.evaluation.metrics import KINDS, figure
from unmask.workflows.importance.result import Importance

_BARS, _NAMED = 15, 5
_REMARKS = {
    "harms": "The model does better with {} permuted: what it learnt there does not hold on these rows.",
    "helps less": "The model leans on {}, and gains little by it. It may have fitted noise, or these rows may differ "
    "from those it was trained on.",
    "helps more": "Performance rests on {} more than the mean Shapley size suggests. That is usual where a column "
    "matters greatly for a few rows, or together with others.",
}


@page_of.register
def importance_page(result: Importance) -> Page:
    kind, remarks = KINDS[result.metric], result.remarks
    leading = sorted(result.parts, key=lambda part: -part.shapley)[: _BARS // 3]
    shown = [part for place, part in enumerate(result.parts) if place < _BARS or part in leading]
    peak, hidden = max(part.shapley for part in shown), len(result.parts) - len(shown)
    losses = (
        Bar(label(p.name), p.loss, result.amount(p.loss), interval=(p.low, p.high), muted=p.low <= 0 <= p.high)
        for p in shown
    )
    sizes = (Bar(label(p.name), p.shapley, aligned(p.shapley, peak, signed=False)) for p in shown)
    rest = f"And {hidden:,} more, with smaller losses." if hidden else ""
    blocks: list[Block] = [
        Bars(
            tuple(losses),
            axis=f"{'fall' if kind.better > 0 else 'rise'} in {kind.in_sentence}",
            rest=rest,
            title="Loss when a column is permuted",
            caption=f"{kind.title} is {figure(result.baseline, 'number' if kind.form == 'number' else 'score')} with "
            f"nothing permuted. Means of {count(result.repeats, 'permutation')}, with 95% intervals. A hollow bar may "
            "be chance.",
            half=True,
        ),
        Bars(
            tuple(sizes),
            axis="the model's units" if result.scale == "raw" else result.scale,
            rest=rest,
            title="How far it moves the output",
            caption=f"The mean size of its Shapley value, over {count(result.shapley_rows, 'row')}.",
            half=True,
        ),
    ]
    sentences = []
    for remark, sentence in _REMARKS.items():
        if names := [quote(name) for name, found in remarks.items() if found == remark]:
            more = [f"{len(names) - _NAMED:,} more"] if len(names) > _NAMED else []
            sentences.append(sentence.format(series(names[:_NAMED] + more)))
    if sentences:
        blocks.append(Prose(tuple(sentences), title="Where the two disagree", drawn=True))
    if result.notes:
        blocks.append(Prose(result.notes, title="Notes"))
    subject = f"Importance for {label(result.model)} on {count(result.size, 'row')}"
    return Page("Which columns does the model need?", tuple(blocks), subject, result.headline)
