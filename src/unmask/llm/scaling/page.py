"""The page of a scaling law."""

from collections.abc import Iterator

import numpy as np

from unmask.core.result import page_of
from unmask.llm.scaling.result import NAMES, ScalingLaw, loss_of
from unmask.report.blocks import Block, Page, Plot, Prose, Table, Verdict
from unmask.report.words import count, number, percent, series

_MEANINGS = (
    "the loss that no size or data removes",
    "the scale of the loss due to size",
    "the scale of the loss due to data",
    "how fast loss falls with size",
    "how fast loss falls with data",
)
_DOTS = 1500
_POOR = 0.03  # a median miss


@page_of.register
def page(law: ScalingLaw) -> Page:
    shown = {name: name if name in law.unidentified else _format(value, 4) for name, value in law.constants.items()}
    residuals = law.loss / loss_of(law.constants.values(), law.parameters, law.tokens) - 1
    typical = float(np.median(np.abs(residuals)))
    subtitle = f"N is parameters and D is tokens. The median miss of a run's loss is {percent(typical)}."
    subject = f"A scaling law from {count(len(law.loss), 'run')}"
    if law.dropped:
        subject += f", without the {law.dropped:,} of highest loss"
    title = "Loss = {E} + {A}/N^{alpha} + {B}/D^{beta}".format(**shown)
    return Page(
        title, (_verdict(law, typical), _constants(law), *_budget(law), *_fit(law, residuals)), subject, subtitle
    )


def _format(value: float, digits: int = 3) -> str:
    return number(value, digits=digits) if value < 1e6 else f"{value:.{digits}g}".replace("e+0", "e").replace("e+", "e")


def _verdict(law: ScalingLaw, miss: float) -> Verdict:
    if not law.unidentified and miss > _POOR:
        reason = "Each constant has a bounded interval, but the runs are noisy or follow another law. See the misses."
        return Verdict("caution", "The law fits poorly", reason)
    if not law.unidentified:
        return Verdict(
            "good",
            "The runs identify all five constants",
            "Each has a bounded interval below, which may still be wide.",
        )
    x, y = np.log(law.parameters), np.log(law.tokens)
    sizes, amounts = (len(np.unique(logs.round(2))) for logs in (x, y))
    if sizes < 3 or amounts < 3:
        why = (
            f"They have {count(sizes, 'model size')} and {count(amounts, 'amount')} of data; each needs three or more."
        )
    elif abs(np.corrcoef(x, y)[0, 1]) > 0.97:
        why = "Size and data move together in them. Train some sizes on several amounts of data."
    elif law.splits:
        why = "They cannot tell where the loss levels off. Add larger runs."
    else:
        why = "They are too few, noisy or alike, or the loss does not follow this law. Add runs over a wider range."
    headline = f"The runs cannot identify {series(law.unidentified)}"
    if law.splits:
        return Verdict("caution", headline, why)
    return Verdict("bad", headline, f"{why} No budget is split.")


def _constants(law: ScalingLaw) -> Table:
    rows = (
        (name, "–", "not identified", meaning)
        if name in law.unidentified
        else (name, _format(law.constants[name], 4), " to ".join(map(_format, law.intervals[name])), meaning)
        for name, meaning in zip(NAMES, _MEANINGS, strict=True)
    )
    return Table(tuple(rows), ("Constant", "Fit", "95% interval", "Meaning"), title="The constants", drawn=True)


def _budget(law: ScalingLaw) -> Iterator[Block]:
    spent = 6 * law.parameters * law.tokens
    x, dots = np.log10(spent), _spaced_indices(len(spent))
    if not law.splits:
        yield Plot(x[dots], (), "log₁₀ of compute in FLOP", "loss", law.loss[dots], title="Loss and compute")
        return
    split = law.best_split()
    rows = tuple(
        (name.replace("_", " "), _format(getattr(split, name)), " to ".join(map(_format, ends)))
        for name, ends in split.intervals.items()
    )
    caption = "Compute is taken as 6 N D."
    if (beyond := law.compute / spent.max()) > 1:
        caption += f" This is {_format(beyond)} times the largest run: the intervals assume that the law still holds."
    title = f"The best split of {_format(law.compute)} FLOP"
    yield Table(rows, ("", "Best", "95% interval"), title=title, caption=caption, drawn=True)
    limits = min(x.min(), np.log10(law.compute)), max(x.max(), np.log10(law.compute))
    along = np.linspace(*limits, 40).clip(0, 60)
    line = np.array([along, [law.best_split(10**exponent).loss for exponent in along]])
    caption = "A dot is a run. The line is the law's loss at the best split."
    axes = ("log₁₀ of compute in FLOP", "loss")
    yield Plot(x[dots], (), *axes, law.loss[dots], line, limits, title="Loss and compute", caption=caption, half=True)
    sizes = split.parameters * np.geomspace(0.03, 1 / 0.03, 41)
    lines = ((f"{_format(law.compute)} FLOP", loss_of(law.constants.values(), sizes, law.compute / 6 / sizes)),)
    yield Plot(np.log10(sizes), lines, "log₁₀ of parameters", "loss", title="Other splits of the budget", half=True)


def _fit(law: ScalingLaw, residuals: np.ndarray) -> Iterator[Block]:
    dots = _spaced_indices(len(residuals))
    for name, values in (("parameters", law.parameters), ("tokens", law.tokens)):
        x, title = np.log10(values[dots]), f"Misses, by {name}"
        yield Plot(x, (), f"log₁₀ of {name}", "% above the law", 100 * residuals[dots], title=title, half=True)
    notes = []
    if len(far := np.flatnonzero(np.abs(residuals) > max(10 * np.median(np.abs(residuals)), 0.02))):
        worst = far[np.argsort(-np.abs(residuals[far]))[:5]]
        named = series([f"{law.rows[run]} ({residuals[run]:+.0%})" for run in worst])
        notes.append(
            f"Far from the law: {count(len(far), 'run')}, led by {named}, counting from 0. They can pull the fit: "
            "leave out any that diverged or had hardly begun, and compare."
        )
    if min(law.parameters.max(), law.tokens.max()) < 1e4:
        notes.append("These counts are small. If they are in millions or billions, A, B and the budget are too.")
    if notes:
        yield Prose(tuple(notes), title="Good to know")


def _spaced_indices(size: int) -> np.ndarray:
    return np.linspace(0, size - 1, min(size, _DOTS)).round().astype(int)
