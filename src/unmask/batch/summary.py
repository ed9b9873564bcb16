"""What a finished job tells its user."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from unmask.batch.checkpoints import BAD_ROWS, JobFolder
from unmask.batch.plan import Plan, ValuesPlan
from unmask.core.cutoff import Cutoff
from unmask.core.model import Model
from unmask.core.quantity import Quantity
from unmask.report.blocks import Bar, Bars, Block, Page, Prose, Verdict
from unmask.report.words import aligned, class_name, count, label, name, plural
from unmask.workflows.check.page import axis_name, verdict
from unmask.workflows.check.result import Check
from unmask.workflows.explain_many.job import Job

_BARS, _BAD_SHOWN, _NOTES = 10, 5, 6
_WORDS, _WORDS_SAVED = 100_000, 1000  # that are tallied at once, and that the summary keeps


@dataclass(frozen=True)
class Summary:
    model: str
    rows: int
    explained: int
    #: The rows that an earlier run had done.
    resumed: int
    #: The first few.
    bad: list[dict[str, Any]]
    target: Any
    scale: str
    exact: bool
    unit: str
    #: The mean size of the values of each column, or of each word over all texts; largest first.
    importance: dict[str, float]
    check: Check | None
    checks: dict[int, Check]
    notes: list[str]
    cutoff: Cutoff | None
    quantity: Quantity | None

    def to_dict(self) -> dict[str, Any]:
        """Only what the job's result determines, however many runs it took."""
        copied = ("model", "rows", "explained", "target", "scale", "exact", "unit", "importance", "notes")
        check = self.check and {
            "verdict": self.check.verdict,
            "reason": self.check.reason,
            "rows": [
                {"row": row, "verdict": row_check.verdict, "score": row_check.score}
                for row, row_check in self.checks.items()
            ],
        }
        cutoff = self.cutoff and {"class": self.cutoff.label, "probability": self.cutoff.value}
        derived = {"bad": self.rows - self.explained, "check": check, "cutoff": cutoff}
        return {field: getattr(self, field) for field in copied} | derived


class Totals(NamedTuple):
    """The records of a job's parts, added up."""

    explained: int
    #: The first few.
    bad: list[dict[str, Any]]
    sizes: Counter[str]
    notes: list[str]
    checks: dict[int, Check]


def add_up(folder: JobFolder, plan: Plan) -> Totals:
    explained = 0
    sizes, notes = Counter[str](), Counter[str]()
    bad: list[dict[str, Any]] = []
    checks: dict[int, Check] = {}
    for record in map(folder.record, range(len(plan.part_lengths))):
        explained += record["rows"]
        bad += record["bad"][: _BAD_SHOWN - len(bad)]
        checks |= {row: folder.check(row) for row in record["checked"]}
        for tally, more in ((sizes, record["sizes"]), (notes, record["notes"])):
            tally.update(more)
            if len(tally) > 2 * _WORDS:
                for key, _ in tally.most_common()[_WORDS:]:
                    del tally[key]
    row_notes = [
        note if rows == explained else f"For up to {count(rows, 'row')}: {note}"
        for note, rows in notes.most_common(_NOTES)
    ]
    return Totals(explained, bad, sizes, row_notes, checks)


def summarise(folder: JobFolder, plan: ValuesPlan, model: Model, resumed: int) -> Summary:
    job = Job(model, **plan.job)
    explained, bad, sizes, row_notes, checks = add_up(folder, plan)
    if checks and plan.output.exact and plan.background is None:
        row_notes.append("The check filled removed columns from a sample of the other rows.")
    ranked = sizes.most_common(len(plan.output.parts) or _WORDS_SAVED)
    return Summary(
        model=job.model.name,
        rows=plan.rows,
        explained=explained,
        resumed=resumed,
        bad=bad,
        target=job.target,
        scale=job.scale,
        exact=plan.output.exact,
        unit="column" if plan.output.parts else "place" if plan.output.images else plan.parts or "word",
        importance={part: size / explained for part, size in ranked},
        check=job.overall(list(checks.values())),
        checks=checks,
        notes=list(dict.fromkeys([*plan.notes, *row_notes])),
        cutoff=job.cutoff,
        quantity=job.quantity,
    )


def _incomplete(summary: Summary) -> Verdict:
    """The verdict for a job that left rows out: the check covers only the others."""
    checked = verdict(summary.check)
    headline = f"Incomplete: {summary.rows - summary.explained:,} of {count(summary.rows, 'row')} left out"
    reason = f"The check covers only the others. {checked.reason}" if summary.check else checked.reason
    return Verdict("bad" if checked.level == "bad" else "caution", headline, reason)


def page(summary: Summary, out: Path) -> Page:
    failed, peak = summary.rows - summary.explained, max(summary.importance.values(), default=0)
    shown = list(summary.importance.items())[:_BARS]
    blocks: list[Block] = [
        _incomplete(summary) if failed else verdict(summary.check),
        Bars(
            tuple(Bar(label(part), size, aligned(size, peak, signed=False)) for part, size in shown),
            title=f"The {plural(summary.unit)} that matter most",
            caption=f"The mean size of the values in a row, in {axis_name(summary.scale)}.",
        ),
    ]
    if failed:
        rows = tuple(f"Row {bad['row']}: {bad['cause']}" for bad in summary.bad)
        caption = f"Rows count from 0. All are listed in {name(out / BAD_ROWS)}, and a rerun tries them again."
        blocks.append(Prose(rows, title=f"{count(failed, 'row')} could not be explained", caption=caption))
    if summary.notes:
        blocks.append(Prose(tuple(summary.notes), title="Notes"))
    share = count(summary.rows, "row")
    if failed:
        share = f"{summary.explained:,} of {share}"
    if summary.quantity:
        subtitle = f"The values are about the {summary.quantity.name}. They are saved in {name(out)}."
    elif summary.target is None:
        subtitle = f"The values are saved in {name(out)}."
    else:
        subtitle = f"The values are about {class_name(summary.target)}. They are saved in {name(out)}."
    if summary.cutoff:
        subtitle += f" {summary.cutoff.rule()}"
    if summary.resumed:
        subtitle += f" An earlier run had done {count(summary.resumed, 'row')}."
    return Page(f"Explained {share}", tuple(blocks), summary.model, subtitle)
