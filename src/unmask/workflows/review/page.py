"""A review as a document: a summary, the contents, each section's own page, and what identifies the run."""

from dataclasses import replace

from unmask.core.result import page_of
from unmask.report.blocks import Block, Fold, Folds, Page, Prose, Table, Verdict
from unmask.report.words import count, label, name, series
from unmask.workflows.evaluation.section import LEVELS, Section
from unmask.workflows.review.result import SECTIONS, Review

_IN_SUMMARY = 4


@page_of.register
def review_page(review: Review) -> Page:
    concerns = review.concerns
    blocks: list[Block] = [_verdict(review)]
    if concerns:
        lines = [f"{level.capitalize()}: {text}" for level, text in concerns[:_IN_SUMMARY]]
        if len(concerns) > _IN_SUMMARY:
            lines.append(f"The record at the end lists all {len(concerns)}.")
        blocks.append(Prose(tuple(lines), drawn=True))
    if review.notes:
        blocks.append(Prose(review.notes, title="Notes"))
    chapters = [
        Fold(heading, f"Not run. {review.skipped[field]}")
        if field in review.skipped
        else _chapter(review, heading, getattr(review, field))
        for field, heading in SECTIONS.items()
    ]
    chapters.append(_record(review))
    blocks.append(Folds(tuple(chapters), chapters=True, title="Contents"))
    byline = " · ".join([label(review.author, 200), review.date] if review.author else [review.date])
    subtitle = f"{name(review.model)} on {count(review.size, review.unit)}."
    if review.performance:
        subtitle += f" {review.performance.headline}"
    return Page(label(review.title, 200), tuple(blocks), byline, subtitle)


def _verdict(review: Review) -> Block:
    ran = f"{len(SECTIONS) - len(review.skipped)} of {len(SECTIONS)} sections ran."
    tally = {level: n for level in LEVELS if (n := sum(concern.level == level for concern in review.concerns))}
    if not review.at_least("medium"):
        low = f" {count(tally['low'], 'low concern')} for you to judge." if tally else ""
        reason = f"{ran}{low} Whether its performance is enough depends on the use."
        return Verdict("good" if review.performance else "unknown", "No serious concern was found", reason)
    headline = f"{count(len(review.concerns), 'concern')}: {series([f'{n} {level}' for level, n in tally.items()])}"
    return Verdict("bad" if "high" in tally else "caution", headline, ran)


def _chapter(review: Review, heading: str, section: Section) -> Fold:
    """The notes that all sections share stand once, in the summary. So does the headline, above the chapter."""
    blocks = [
        replace(block, paragraphs=tuple(p for p in block.paragraphs if p not in (*review.notes, section.headline)))
        if isinstance(block, Prose)
        else block
        for block in section.page().blocks
    ]
    return Fold(heading, section.headline, tuple(b for b in blocks if not isinstance(b, Prose) or b.paragraphs))


def _record(review: Review) -> Fold:
    blocks: list[Block] = []
    if len(review.concerns) > _IN_SUMMARY:
        rows = tuple((level.capitalize(), text) for level, text in review.concerns)
        blocks.append(Table(rows, ("Level", "Concern"), title="All concerns"))
    rows = tuple((of.capitalize(), digest) for of, digest in review.fingerprints.items())
    blocks.append(Table((*rows, ("Seed", str(review.seed))), title="Fingerprints (SHA-256)"))
    cutoff = review.performance.cutoff if review.performance else None
    return Fold(
        "Record", f"{cutoff.rule() if cutoff else ''} Fingerprints of the model and the data.".strip(), tuple(blocks)
    )
