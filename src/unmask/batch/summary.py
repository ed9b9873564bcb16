"""What a finished job tells its user."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from unmask.batch.folder import BAD_ROWS, Folder
from unmask.batch.planning import Outline
from unmask.report.blocks import Bar, Bars, Block, Page, Prose, Verdict
from unmask.report.words import aligned, count, label, name, plural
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

    def to_dict(self) -> dict[str, Any]:
        """Only what the job's result determines, however many runs it took."""
        same = ("model", "rows", "explained", "target", "scale", "exact", "unit", "importance", "notes")
        check = self.check and {
            "verdict": self.check.verdict,
            "reason": self.check.reason,
            "rows": [{"row": row, "verdict": own.verdict, "score": own.score} for row, own in self.checks.items()],
        }
        return {field: getattr(self, field) for field in same} | {"bad": self.rows - self.explained, "check": check}


def summarise(folder: Folder, parts: int, known: Outline, job: Job, resumed: int) -> Summary:
    explained, sizes, notes = 0, Counter[str](), Counter[str]()
    bad, checks = list[dict[str, Any]](), dict[int, Check]()
    for record in map(folder.record, range(parts)):
        explained += record["rows"]
        bad += record["bad"][: _BAD_SHOWN - len(bad)]
        checks |= {row: folder.check(row) for row in record["checked"]}
        for tally, more in ((sizes, record["sizes"]), (notes, record["notes"])):
            tally.update(more)
            if len(tally) > 2 * _WORDS:
                for key, _ in tally.most_common()[_WORDS:]:
                    del tally[key]
    plan = known.plan
    all_notes = [
        note if rows == explained else f"For up to {count(rows, 'row')}: {note}"
        for note, rows in notes.most_common(_NOTES)
    ]
    if checks and plan.columns.exact and plan.background is None:
        all_notes.append("The check filled removed columns from a sample of the other rows.")
    ranked = sizes.most_common(len(plan.columns.parts) or _WORDS_SAVED)
    return Summary(
        model=job.model.name,
        rows=known.rows,
        explained=explained,
        resumed=resumed,
        bad=bad,
        target=job.target,
        scale=job.scale,
        exact=plan.columns.exact,
        unit="column" if plan.columns.parts else plan.parts or "word",
        importance={part: size / explained for part, size in ranked},
        check=job.overall(list(checks.values())),
        checks=checks,
        notes=[*known.notes, *all_notes],
    )


def _incomplete(summary: Summary) -> Verdict:
    """The check speaks only for the rows that were explained."""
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
    share = f"{summary.explained:,} of " * bool(failed) + count(summary.rows, "row")
    about = "" if summary.target is None else f"The values are about {name(summary.target)}. "
    earlier = f" An earlier run had done {count(summary.resumed, 'row')}." * bool(summary.resumed)
    subtitle = f"{about}They are saved" if about else "The values are saved"
    return Page(f"Explained {share}", tuple(blocks), summary.model, f"{subtitle} in {name(out)}.{earlier}")
