"""Describe a check as blocks: on a page of its own, and inside an explanation's."""

from collections.abc import Iterator
from dataclasses import replace

from unmask.core.result import page_of
from unmask.report.blocks import Bar, Bars, Block, Page, Plot, Prose, Table, Verdict
from unmask.report.words import count, number
from unmask.workflows.check.result import Check

_MOST_DOTS = 1000
_VERDICTS = {
    "faithful": Verdict("good", "Faithful: the reasons passed the check", ""),
    "weak": Verdict("caution", "Weak: treat the reasons as hints", ""),
    "unfaithful": Verdict("bad", "Unfaithful: do not rely on the reasons", ""),
    "inconclusive": Verdict("unknown", "Inconclusive: the reasons are unconfirmed", ""),
}
_UNCHECKED = Verdict(
    "unknown", "Not checked", "Nothing has tested these reasons against the model. Run it again with the check on."
)
_HOW = (
    "The check removes parts of the input at random, asks the real model again, and compares its answers "
    "with what the explanation predicts."
)


@page_of.register
def check_page(check: Check) -> Page:
    how = f"{_HOW} The score is of {_tested(check)} together." if check.pairs else _HOW
    blocks = [verdict(check), Prose((how,), title="How it was tested"), *evidence(check)]
    if check.notes:
        blocks.append(Prose(check.notes, title="Notes"))
    title = "The check was inconclusive" if check.verdict == "inconclusive" else f"The explanation is {check.verdict}"
    return Page(title, tuple(blocks), subject="Check of an explanation")


def verdict(check: Check | None, half: bool = False, confirmed: bool = False) -> Verdict:
    """`confirmed` says that the page's sentences were each tested, and so hold whatever the verdict."""
    block = replace(_VERDICTS[check.verdict], reason=check.reason) if check else _UNCHECKED
    if check and confirmed and check.verdict != "faithful":
        block = replace(block, headline=f"{check.verdict.capitalize()}: rely on the sentences, not the charts")
    return replace(block, half=half)


def axis_name(scale: str) -> str:
    return {"raw": "model output", "log": "log of the output"}.get(scale, scale)


def evidence(check: Check) -> Iterator[Block]:
    """What the verdict rests on, for experts."""
    scale = axis_name(check.scale)
    if check.score is not None:
        yield _score(check, check.score)
    if check.curves and len(check.curves["removed"]) > 1:
        yield Plot(
            check.curves["removed"],
            (
                ("most supportive first", check.curves["most_first"]),
                ("least first", check.curves["least_first"]),
            ),
            "parts removed",
            scale,
            title="Removal curves",
            caption="The output should fall sooner when the most supportive parts go first.",
            audience="expert",
            half=True,
        )
    if size := len(check.observed):
        shown = f"{_MOST_DOTS:,} of {size:,}" if size > _MOST_DOTS else f"{size:,}"
        yield Plot(
            check.predicted[:_MOST_DOTS],
            (),
            "predicted by values and pairs" if check.pairs else "sum of the kept parts' values",
            f"observed {scale}",
            dots=check.observed[:_MOST_DOTS],
            title="Predicted against observed",
            caption=f"{shown} random subsets, a dot each. Faithful values put them on a rising line.",
            audience="expert",
            half=True,
        )
    measures = {"gap between the curves": check.gap, "residual of the total": check.residual}
    rows = [(name, number(value, signed=True)) for name, value in measures.items() if value is not None]
    rows = [("verdict", check.verdict), *rows, ("model calls", f"{check.calls:,}")]
    yield Table(tuple(rows), title="Check", audience="expert", half=True)


def _tested(check: Check) -> str:
    return f"the values and {count(check.pairs, 'pair')}" if check.pairs else "the values"


def _score(check: Check, score: float) -> Bars:
    interval = " ({:.2f} to {:.2f})".format(*check.interval) if check.interval else ""
    bars = [
        Bar(
            "Values and pairs" if check.pairs else "These values",
            score,
            f"{score:.2f}{interval}",
            interval=check.interval,
        )
    ]
    if check.random is not None:
        high = check.random_high
        text = f"{check.random:z.2f}" + ("" if high is None else f" (95% under {high:.2f})")
        span = None if high is None else (min(check.random, high), max(check.random, high))
        bars.append(Bar("In random order", check.random, text, interval=span, muted=True))
    if check.ceiling is not None:
        # The ceiling is an estimate, and values without pairs are an additive fit too.
        best = check.ceiling if check.pairs else max(check.ceiling, score)
        bars.append(Bar("Best additive fit", best, f"{best:.2f}", muted=True))
    return Bars(
        tuple(bars),
        axis="correlation",
        reach=(1.0,),
        title="Faithfulness score",
        caption=f"How well {_tested(check)} predict the output when random parts are removed, with a 95% interval.",
        audience="expert",
    )
