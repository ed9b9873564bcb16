"""Fairness as a page: for each sensitive column, a table of its groups."""

from collections.abc import Iterator

from unmask.core.result import page_of
from unmask.report.blocks import Bar, Bars, Block, Page, Prose, Table
from unmask.report.words import class_name, count, label, name, quote
from unmask.workflows.evaluation.groups import SMALLEST_GROUP
from unmask.workflows.evaluation.metrics import KINDS, Measured
from unmask.workflows.evaluation.section import concern_blocks
from unmask.workflows.fairness.result import FOUR_FIFTHS, Fairness, Group

_COLUMNS = {
    "base_rate": ("In the labels", "share"),
    "selection_rate": ("In the answers", "share"),
    "false_positive_rate": ("False positives", "share"),
    "false_negative_rate": ("False negatives", "share"),
    "mean_label": ("Mean label", "number"),
    "mean_prediction": ("Mean prediction", "number"),
} | {metric: (kind.title, kind.form) for metric, kind in KINDS.items()}


@page_of.register
def fairness_page(result: Fairness) -> Page:
    blocks: list[Block] = [*concern_blocks(result.concerns)]
    for column, groups in result.by_column():
        blocks += [*_tables(result, column, groups), *_ratios(result, column, groups)]
    if result.notes:
        blocks.append(Prose(result.notes, title="Notes"))
    subject = f"Fairness of {label(result.model)} on {count(result.size, result.unit)}"
    subtitle = f"{result.headline} {result.cutoff.rule() if result.cutoff else ''}".strip()
    return Page("How does the model treat each group?", tuple(blocks), subject, subtitle)


def _tables(result: Fairness, column: str, groups: list[Group]) -> Iterator[Block]:
    shown = [metric for metric in _COLUMNS if any(metric in group.metrics for group in groups)]
    header = ("Group", "Size", *(_COLUMNS[metric][0] for metric in shown))
    rates = "" if result.outcome is None else f"Rates are those of {class_name(result.outcome)}. "
    small = any(group.size < SMALLEST_GROUP for group in groups)
    caption = rates + (f"Figures for a group of under {SMALLEST_GROUP} say little." if small else "")
    for audience in ("plain", "expert"):
        rows = tuple(
            (
                name(group.name),
                f"{group.size:,}",
                *(
                    m.text(_COLUMNS[metric][1], audience == "expert") if (m := group.metrics.get(metric)) else "–"
                    for metric in shown
                ),
            )
            for group in groups
        )
        yield Table(
            rows,
            header,
            audience == "expert",
            title=f"Groups by {quote(column)}",
            caption=caption.strip(),
            audience=audience,
        )


def _ratios(result: Fairness, column: str, groups: list[Group]) -> Iterator[Block]:
    for metric, outcome in result.ratios().items():
        found = [(group, group.metrics[metric]) for group in groups if metric in group.metrics]
        bars = tuple(
            Bar(label(g.name), m.value, f"{m.value:.2f}", _verdict(m), (m.low, min(m.high, max(1.25, m.value))))
            for g, m in found
        )
        if bars:
            yield Bars(
                bars,
                reach=(1.0,),
                title=f"Adverse-impact ratio by {quote(column)}, for {class_name(outcome)}",
                caption="A group's rate over the best group's. It passes if its whole interval is at 0.8 or more.",
                half=len(result.ratios()) > 1,
            )


def _verdict(ratio: Measured) -> str:
    return "passes" if ratio.low >= FOUR_FIFTHS else "fails" if ratio.high < FOUR_FIFTHS else "unclear"
