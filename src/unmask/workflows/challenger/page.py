"""A challenge as a page: the paired differences, where the two disagree, and their reasons."""

from collections.abc import Iterator

from unmask.core.result import page_of
from unmask.report.blocks import Bar, Bars, Block, Page, Prose, Table
from unmask.report.words import count, label, number, percent
from unmask.workflows.challenger.result import Challenge, ReasonShift
from unmask.workflows.evaluation.metrics import KINDS, figure
from unmask.workflows.evaluation.section import concern_blocks

_PARTS = 8


@page_of.register
def challenge_page(result: Challenge) -> Page:
    beyond_headline = result.concerns[bool(result.winner()) :]
    blocks: list[Block] = [*concern_blocks(beyond_headline), _differences(result), *_disagreements(result)]
    if result.reasons:
        blocks.append(_reasons(result.reasons, result.unit))
    if result.notes:
        blocks.append(Prose(result.notes, title="Notes"))
    size = count(result.disagreement.size, result.unit)
    subject = f"{label(result.challenger)} against {label(result.model)}, on {size}"
    return Page("Is the challenger better?", tuple(blocks), subject, result.headline)


def _differences(result: Challenge) -> Block:
    rows = tuple(
        (
            KINDS[metric].title,
            *(figure(value, KINDS[metric].form) for value in (found.model, found.challenger)),
            found.change.as_change(KINDS[metric].form),
            result.winner(metric) or "–",
        )
        for metric, found in result.differences.items()
    )
    owners = zip(("model", "challenger"), result.cutoffs, strict=True)
    cutoffs = "".join(f" The {owner}'s cut-off is {cutoff.percent}." for owner, cutoff in owners if cutoff)
    header = ("Metric", "Model", "Challenger", "Difference (95% interval)", "Clearly better")
    return Table(
        rows,
        header,
        drawn=True,
        caption=f"Differences are paired by {result.unit}, and each decides by its own rule.{cutoffs}",
    )


def _disagreements(result: Challenge) -> Iterator[Block]:
    if not len(result.rows):
        return
    rows = tuple(
        (
            found.description or "All",
            f"{found.size:,}",
            found.rate.text("share"),
            f"{found.model_better:,}",
            f"{found.challenger_better:,}",
        )
        for found in (result.disagreement, *result.segments)
    )
    wins = "right" if result.tolerance is None else "nearer"
    caption = (
        "" if result.tolerance is None else f"They disagree where they are over {number(result.tolerance)} apart. "
    )
    caption += (
        "A segment's rate is from inputs that took no part in finding it."
        if result.segments
        else "The disagreements gather in no segment that could be confirmed."
    )
    header = ("Segment", "Size", "Disagree", f"Model {wins}", f"Challenger {wins}")
    yield Table(rows, header, title="Where they disagree", caption=caption)
    if result.examples:
        header = ("Input", "It holds", "Label", "Model", "Challenger")
        yield Table(result.examples, header, title="The widest disagreements")


def _reasons(shift: ReasonShift, unit: str) -> Block:
    gains = shift.shares[1] - shift.shares[0]
    bars = tuple(
        Bar(label(shift.parts[i]), gains[i], " → ".join(map(percent, shift.shares[:, i])))
        for i in sorted(range(len(gains)), key=lambda i: -abs(gains[i]))[:_PARTS]
    )
    return Bars(
        bars,
        ("the model leans on it more", "the challenger leans on it more"),
        reach=(-0.1, 0.1),
        title="The reasons that differ",
        caption=f"Each column's share of the Shapley values, on {count(shift.rows, unit)}. For an average {unit}, the "
        f"two share {percent(shift.overlap.value)} of their reasons.",
    )
