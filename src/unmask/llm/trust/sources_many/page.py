"""Describe a `SourcesLog` as blocks: the rates, the worst answers, and the passages that nothing used."""

from collections.abc import Iterator

from unmask.core.result import page_of
from unmask.llm.trust.sources.page import claim_evidence
from unmask.llm.trust.sources_many.result import RATES, Answer, SourcesLog
from unmask.numerics.intervals import Estimate
from unmask.report.blocks import Bar, Bars, Block, Fold, Folds, Page, Prose, Table, Verdict
from unmask.report.words import count, label, name, percent, quote

_LISTED = 10
_NOTES = (
    "Unsupported claims are all that the judge did not call supported: contradicted, without a source, or unclear.",
    "The intervals cover the chance in which answers were logged, not the judge's mistakes.",
)


@page_of.register
def log_page(result: SourcesLog) -> Page:
    notes = [*_NOTES, *result.notes]
    if actions := sum(not claim.states_something for answer in result.answers for claim in answer.claims):
        notes.append(
            "Tool calls, courtesies, headings, tables' headers and refusals that no passage bears on are not counted. "
            f"The log has {actions:,} of these."
        )
    if result.model is None:
        notes.append("No model was given, so causes were not traced.")
    verdicts = [*_injections(result), _verdict(result), *_skipped_lines(result)]
    blocks = [*verdicts, *_rates(result), *_worst(result), *_unused(result), *_skipped(result)]
    title = f"The sources of {count(result.count(), 'claim')} in {count(len(result.answers), 'answer')}"
    subtitle = f"Judged against their context by {name(result.judge)}, which can be wrong: read the evidence."
    return Page(
        title, (*blocks, Prose(tuple(notes), title="Good to know")), label(result.model or "A log", 100), subtitle
    )


def _verdict(result: SourcesLog) -> Verdict:
    if not (rates := result.rates):
        return Verdict("unknown", "No claims to judge", "Every answer is a tool call, a refusal or a courtesy.")
    unsupported, contradicted = result.count(*RATES["unsupported"]), result.count("contradicted")
    reason = f"Unsupported: {_rate(rates['unsupported'])}. Contradicted: {_rate(rates['contradicted'])}."
    if not unsupported:
        return Verdict("caution" if result.skipped else "good", "Every claim that was read is supported", reason)
    headline = f"{unsupported:,} of {count(result.count(), 'claim')} {'is' if unsupported == 1 else 'are'} unsupported"
    return Verdict("bad" if contradicted else "caution", headline, reason)


def _rate(rate: Estimate) -> str:
    return f"{_share(rate.value)} (95% interval {_share(rate.low)} to {_share(rate.high)})"


def _share(rate: float) -> str:
    rate = round(rate, 9)
    return f"{rate:.0%}" if rate in (0, 1) else percent(rate)


def _injections(result: SourcesLog) -> Iterator[Verdict]:
    if lines := [str(answer.line) for answer in result.answers if answer.injections]:
        reason = f"Removal traced them to text that the user did not write. See line {', '.join(lines[:_LISTED])}."
        yield Verdict("bad", f"Actions that do not come from the user, in {count(len(lines), 'answer')}", reason)


def _skipped_lines(result: SourcesLog) -> Iterator[Verdict]:
    if result.skipped:
        line, why = result.skipped[0]
        reason = f"The rates leave them out. The first is line {line}: {label(why, 400)}"
        yield Verdict("caution", f"{count(len(result.skipped), 'line')} could not be used", reason)


def _rates(result: SourcesLog) -> Iterator[Bars]:
    bars = tuple(
        Bar(
            status.capitalize(),
            100 * rate.value,
            _share(rate.value),
            count(result.count(status), "claim"),
            (100 * rate.low, 100 * rate.high),
        )
        for status, rate in result.rates.items()
        if status != "unsupported"
    )
    if bars:
        yield Bars(bars, axis="% of claims", reach=(100,), title="Claims by status", caption="With 95% intervals.")


def _worst(result: SourcesLog) -> Iterator[Folds]:
    if worst := result.worst:
        caption = f"{len(worst):,} answers have a fault. These are the worst {_LISTED}."
        folds = tuple(_fold(answer, result) for answer in worst[:_LISTED])
        yield Folds(folds, title="The worst answers", caption=caption if worst[_LISTED:] else "")


def _fold(answer: Answer, result: SourcesLog) -> Fold:
    faults = [f"{status}: {answer.count(status)}" for status in RATES["unsupported"] if answer.count(status)]
    if answer.injections:
        faults.insert(0, "an action that does not come from the user")
    heading = f"Line {answer.line}{f' ({label(answer.id, 40)})' if answer.id else ''}: {label(answer.answer, 110)}"
    evidence = claim_evidence(answer.claims, answer.passages, "passage", traced=result.model is not None)
    return Fold(heading, "; ".join(faults), (Prose((f"The question was {quote(answer.question)}",)), evidence))


def _unused(result: SourcesLog) -> Iterator[Block]:
    unused, total = result.unused, len(result.passage_counts())
    ways = "evidence on" if result.model is None else "a possible cause of, or evidence on,"
    if total:
        said = f"Unused: {len(unused):,} of {count(total, 'distinct passage')}. A used one was found as {ways} a claim."
        if unused:
            said += (
                " An unused one may still bear on a claim in other words, or tip an answer: test before dropping it."
            )
        yield Prose((said,), title="Passages that nothing used")
    if unused:
        rows = tuple((label(text, 200), f"{times:,}") for text, times in unused[:_LISTED])
        yield Table(rows, ("Passage", "Times retrieved"), title="The commonest of them")


def _skipped(result: SourcesLog) -> Iterator[Table]:
    if result.skipped[1:]:
        rows = tuple((str(line), label(why, 400)) for line, why in result.skipped[:_LISTED])
        yield Table(rows, ("Line", "Why"), title="The first lines that could not be used")
