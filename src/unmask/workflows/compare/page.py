"""Describe a comparison as blocks: the choice first, then the scorecard and its evidence."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from unmask.core.result import page_of
from unmask.report.blocks import Bar, Bars, Block, Fold, Folds, Page, Plot, Prose, Table, Verdict
from unmask.report.words import count, label, name, number, plural, series
from unmask.workflows.compare.result import CRITERIA, TESTS, Comparison
from unmask.workflows.explain.image_blocks import shared_scales
from unmask.workflows.explain.narration import Narrator
from unmask.workflows.explain.page import reason_blocks

#: A plain heading, and how to read the score.
_SCORES = {
    "descriptive_accuracy": (
        "Accuracy ↑",
        "how far the answer falls as the top {units} are removed, up to half of all",
    ),
    "robustness": ("Robustness ↑", "the share of the top tenth that stays on top when the input changes slightly"),
    "contrastivity": ("Contrast ↑", "how much the top {units} differ between classes"),
    "sparsity": ("Sparsity ↑", "how few {units} carry the values"),
    "stability": ("Spread ↓", "how much accuracy and sparsity vary between runs"),
    "seconds": ("Seconds ↓", "the time for one input"),
    "deduction": ("Deduction ↓", "how often the class survives the loss of the top fifth of {units}"),
    "augmentation": ("Augmentation ↑", "how often that fifth wins over an input of another class"),
    "synthetic": ("Synthetic ↑", "how often that fifth is enough alone"),
    "randomisation": ("Randomisation ↓", "how alike the values stay when the network's top weights are scrambled"),
}
_CURVES = 4
#: Methods whose values are amounts of the output, though they do not add up to it.
_AMOUNTS = ("occlusion", "lime", "lemna", "gradient_x_input")


@page_of.register
def comparison_page(result: Comparison) -> Page:
    best = result.recommended
    if not best:
        title = "No method can be recommended"
    elif len(best) == 1:
        title = f"Use {_listed(best)}"
    else:
        title = f"{_listed(best)} tie" if len(best) < 4 else f"{len(best)} methods tie"
    subtitle = (
        f"{count(len(result.methods) - 1, 'method')} ran on {count(len(result.inputs), 'input')}, beside random values."
    )
    if cutoff := result.examples[0].cutoff:
        subtitle += f" {cutoff.rule()}"
    return Page(title, tuple(_blocks(result)), label(result.examples[0].model, 100), subtitle)


def _listed(methods: Sequence[str]) -> str:
    return series([name(label(method)) for method in methods])


def _blocks(result: Comparison) -> Iterator[Block]:
    units = plural(label(result.examples[0].unit))
    accuracy = result.estimates["descriptive_accuracy"]
    order = np.argsort(-accuracy[:, 0], kind="stable").tolist()
    yield _verdict(result, units)
    bars = tuple(
        Bar(
            label(result.methods[i]),
            accuracy[i, 0],
            f"{accuracy[i, 0]:.2f}",
            interval=tuple(accuracy[i, 1:]) if np.isfinite(accuracy[i]).all() else None,
            muted=result.methods[i] not in result.recommended,
        )
        for i in order
    )
    scale = (
        "probability" if result.measure == "probability" else "output, as a share of its usual distance from the base,"
    )
    caption = (
        f"The mean fall in {scale} as up to half of the {units} go, highest values first. Lines are 95% intervals."
    )
    yield Bars(bars, title=f"Which method finds the {units} that matter", caption=caption)
    yield _scorecard(result, order, CRITERIA, "Scorecard", units, False)
    yield _scorecard(result, order, CRITERIA, "Scorecard, with 95% intervals", units, True)
    if tests := tuple(test for test in TESTS if test not in result.missing):
        yield _scorecard(result, order, tests, "Further tests", units, True)
    for i in [i for i in order if i < len(order) - 1][:_CURVES]:
        lines = (label(result.methods[i]), result.curves[i]), ("random", result.curves[-1])
        axes = f"% of {units} removed", f"mean {result.measure}"
        yield Plot(100 * result.shares, lines, *axes, title=f"Removal by {label(result.methods[i])}", half=True)
    yield from _agreement(result, order)
    yield _examples(result, order)
    notes = [f"{test.replace('_', ' ').capitalize()} was not computed. {why}" for test, why in result.missing.items()]
    notes += [f"{name(label(method))} could not run. {why}" for method, why in result.skipped.items()]
    notes += [f"A removed {label(result.examples[0].unit)} is {result.examples[0].removal}.", *result.notes]
    yield Prose(tuple(notes), title="Good to know")


def _verdict(result: Comparison, units: str) -> Verdict:
    best = result.recommended
    seconds = dict(zip(result.methods, result.estimates["seconds"][:, 0], strict=True))
    blind = ""
    if result.blind:
        blind = f" Do not trust {_listed(result.blind)}: the values hardly change when the"
        blind += " network's top weights are replaced with random ones."
    if not best:
        reason = f"None was shown to find the {units} that matter better than chance. More inputs may tell them apart."
        return Verdict("unknown", "No clear result", reason + blind)
    if len(best) == 1:
        rivals = " and than every other method that passed the tests" if len(result.methods) > 2 else ""
        reason = f"Removing its top {units} hurts the answer more than chance{rivals}."
        reason += " Methods are compared input by input, so their intervals may still overlap." if rivals else ""
        return Verdict("good", "One method is ahead", reason + blind)
    quickest = name(label(min(best, key=seconds.__getitem__)))
    reason = f"These inputs cannot tell {_listed(best)} apart, and each of these beats chance."
    return Verdict("good", "A tie", f"{reason} The quickest of them is {quickest}.{blind}")


def _scorecard(
    result: Comparison, order: list[int], columns: tuple[str, ...], title: str, units: str, full: bool
) -> Table:
    def cell(column: str, score: float, low: float, high: float) -> str:
        if np.isnan(score):
            return "–"
        show = (lambda seconds: number(seconds, digits=2)) if column == "seconds" else "{:.2f}".format
        return show(score) + (f" ({show(low)} to {show(high)})" if full and np.isfinite(low) else "")

    rows = tuple(
        (label(result.methods[i]), *(cell(column, *result.estimates[column][i]) for column in columns)) for i in order
    )
    meanings = [f"{_SCORES[column][0][:-2]}: {_SCORES[column][1].format(units=units)}." for column in columns]
    header = ("Method", *(_SCORES[column][0] for column in columns))
    caption = " ".join(["Arrows point the better way.", *meanings])
    return Table(rows, header, title=title, caption=caption, audience="expert" if full else "plain")


def _agreement(result: Comparison, order: list[int]) -> Iterator[Block]:
    title, first = "How far the methods agree", order[0]
    rows = tuple(
        (f"{place}. {label(result.methods[i])}", *(f"{result.agreement[i, j]:.1f}" for j in order))
        for place, i in enumerate(order, 1)
    )
    caption = "Rank correlation of the values: 1 is the same order, 0 is unrelated."
    yield Table(rows, ("", *map(str, range(1, len(order) + 1))), title=title, caption=caption, audience="expert")
    with_first = result.agreement[first]
    bars = tuple(Bar(label(result.methods[i]), with_first[i], f"{with_first[i]:.2f}") for i in order[1:])
    title += f" with {label(result.methods[first])}"
    yield Bars(bars, reach=(1.0,), title=title, caption=caption, audience="plain")


def _examples(result: Comparison, order: list[int]) -> Folds:
    narrators = [Narrator(replace(e, notes=())) for e in result.examples]
    # The unit of random values and of a user's own is not known.
    amounts = [n for n in narrators if n.e.picture is not None and (n.e.additive or n.e.method in _AMOUNTS)]
    shared = shared_scales(amounts)
    folds = []
    for i in order:
        narrator = narrators[i]
        top = ", ".join(label(narrator.e.parts[part], 30) for part in np.argsort(-narrator.values, kind="stable")[:3])
        blocks = tuple(reason_blocks(narrator, True, shared if narrator in amounts else None))
        folds.append(Fold(label(result.methods[i]), f"leads with {top}", blocks))
    caption = " ".join([f"{narrator.answer()}.", *narrator.context()])
    return Folds(tuple(folds), title=f"Input {result.inputs[0]} under each method", caption=caption)
