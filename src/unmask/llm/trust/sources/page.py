"""Describe `Sources` as blocks: support first, then each claim beside its evidence, then the causes in detail."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import regex
from scipy.special import expit

from unmask.core.result import page_of
from unmask.llm.trust.judge.markup import References
from unmask.llm.trust.judge.notation import DIGITS
from unmask.llm.trust.sources.claims import ACTIONS, Citation, Claim
from unmask.llm.trust.sources.result import Piece, Sources, context_doubles_probability
from unmask.report.blocks import Block, Fold, Folds, Page, Prose, Verdict
from unmask.report.evidence import Evidence, MarkedClaim
from unmask.report.words import label, name, percent, plural, quote, series
from unmask.workflows.explain.narration import Narrator
from unmask.workflows.explain.page import explanation_page, reason_blocks

_QUOTED = 6  # runs of words, for one source
_NAME_OR_NUMBER = regex.compile(r"\b[A-Z]+\d\w*|\d+(?:[.,]\d+)*|(?<=[\p{L}\d,] )\p{Lu}\p{L}+")
#: The worst first.
_STATUSES = {
    "contradicted": Verdict("bad", "Contradicted", "Contradicted by {}."),
    "no source": Verdict("caution", "No source", "The context does not say this."),
    "unclear": Verdict("unknown", "Unclear", "The evidence does not settle it."),
    "supported": Verdict("good", "Supported", "Supported by {}."),
}
_NOT_JUDGED = Verdict("unknown", "Not judged", "No judge was asked.")
_STATES_NOTHING = {
    "tool call": Verdict("unknown", "Tool call", "An action states nothing, so it is not judged."),
    "courtesy": Verdict("unknown", "Courtesy", "It states nothing, so it is not judged."),
    "heading": Verdict("unknown", "Heading", "It introduces what follows, so it is not judged."),
    "refusal": Verdict("unknown", "Refusal", "It declines to answer, and needs no support."),
}
_TWO_QUESTIONS = (
    "Support is whether the context says what the claim says, in a judge's view. Cause is what made the model write "
    "it, found by removal. A passage can cause a claim that it does not support."
)


@page_of.register
def sources_page(result: Sources) -> Page:
    labels = tuple(f"[not measured] {part}" if i in result.held else part for i, part in enumerate(result.parts))
    charted = replace(result, parts=labels)
    page = explanation_page(charted)
    check = next(block for block in page.blocks if isinstance(block, Verdict))
    rest = [block for block in page.blocks if block is not check and block.title != "Likeliest answers"]
    if result.citations is not None:  # the confirmed sources take the place of the largest values
        rest = [block for block in rest if not (isinstance(block, Prose) and block.lead)]
    after_charts = 1 + max(i for i, block in enumerate(rest) if block.title == "In the text" or hasattr(block, "sides"))
    rest[after_charts:after_charts] = _pieces(charted)
    support = [_support(result)] if not result.claims or any(c.states_something for c in result.claims) else []
    blocks = [*_actions(result), *support, *_evidence(result), *_findings(result), _cause_check(result, check), *rest]
    subtitle = f"The question was {quote(label(result.question, 300))}"
    if result.scale == "log-odds":
        subtitle += f" The model gives this answer a probability of {percent(float(expit(result.output)))}."
        subtitle += "" if result.prediction == result.target else " Left to itself, it would word its answer otherwise."
    title = f"The sources of {quote(label(result.target, 120))}"
    return replace(page, title=title, subtitle=subtitle, blocks=tuple(blocks))


def _support(result: Sources) -> Verdict:
    """The page's banner takes the colour of the worst claim."""
    if not (result.judge and result.claims):
        reason = "This page shows what caused the answer. It does not say whether the context supports it."
        return replace(_NOT_JUDGED, headline="Support was not judged", reason=reason)
    counts = Counter[str](claim.status for claim in result.claims if claim.states_something)
    total = counts.total()
    worst = next(status for status in _STATUSES if status in counts)
    one, several = ("has", "have") if worst == "no source" else ("is", "are")
    only = "The answer" if len(result.claims) == 1 else "The answer's one statement"
    subject = only if total == 1 else f"{counts[worst]} of {total} claims"
    headline = f"{subject} {one if counts[worst] == 1 else several} {worst}"
    tally = "; ".join(f"{status}: {counts[status]}" for status in _STATUSES if status in counts)
    reason = f"Judged against the context by {name(result.judge)}, which can be wrong: read the evidence."
    if worst == "supported" and any(claim.contradicting for claim in result.claims):
        return Verdict("caution", f"{headline}, but a passage disagrees", reason)
    return Verdict(_STATUSES[worst].level, headline, f"{tally.capitalize()}. {reason}" if len(counts) > 1 else reason)


def _cause_check(result: Sources, check: Verdict) -> Block:
    """The check is of causes. A green banner for it would be read as "supported"."""
    if result.check and result.check.verdict == "weak":
        return replace(check, headline="Causes. Weak: the charts may mislead", half=False)
    if check.level != "good":
        return replace(check, headline=f"Causes. {check.headline}", half=False)
    checked = "causes" if result.grounded else "charts"
    passed = f"The {checked} passed their check. {check.reason} That does not show that the answer is supported."
    return Prose((passed,), title="Check of the causes", drawn=True)


def _evidence(result: Sources) -> Iterator[Evidence]:
    if result.claims:
        origins = result.origins or ("",) * len(result.parts)
        held = {*result.held, *range(len(result.parts), len(origins))}
        tags = [f"{origin}, held fixed" if i in held else origin for i, origin in enumerate(origins)]
        passages = tuple(f"[{tag}] {text}" if tag else text for tag, text in zip(tags, result.passages, strict=True))
        yield claim_evidence(result.claims, passages, result.unit, judged=bool(result.judge))


def claim_evidence(
    claims: Sequence[Claim], passages: tuple[str, ...], unit: str, judged: bool = True, traced: bool = True
) -> Evidence:
    marked = tuple(_marked(claim, unit, judged, traced) for claim in claims)
    lines = tuple(
        f"Claim {number}: {quote(claim.text)} {claim.support.reason} {claim.cause}"
        for number, claim in enumerate(marked, 1)
    )
    return Evidence(
        lines, drawn=True, claims=marked, passages=passages, unit=unit, title="Claim by claim", caption=_TWO_QUESTIONS
    )


def _marked(claim: Claim, unit: str, judged: bool, traced: bool) -> MarkedClaim:
    support = _STATUSES[claim.status] if judged else _NOT_JUDGED
    support = support if claim.states_something else _STATES_NOTHING[claim.act]
    reason = support.reason.format(_numbered(unit, claim.supporting or claim.contradicting))
    if claim.supporting and claim.contradicting:
        reason = f"Supported by {_numbered(unit, claim.supporting)}, but contradicted by "
        reason += f"{_numbered(unit, claim.contradicting)}."
    elif claim.supporting and claim.status == "unclear":
        reason = f"Only the user says this, in {_numbered(unit, claim.supporting)}."
    elif claim.contradicting and claim.status == "unclear":
        reason += f" It may conflict with {_numbered(unit, claim.contradicting)}."
    elif claim.undecided:
        reason += f" Read {_numbered(unit, claim.undecided)}."
    if claim.sources:
        cause = _causes(unit, [Citation(*pair) for pair in zip(claim.sources, claim.words, strict=True)])
        cause = f"{cause[0].upper()}{cause[1:]}."
    elif claim.tested:
        cause = f"No {unit} was found whose removal makes it much less likely."
    else:
        cause = "Its cause is not known: the calls that were made do not settle it." if traced else "Not traced."
    if claim.variant:
        instead = quote(label(claim.variant.text, 1000))
        cause += f" Without {_numbered(unit, claim.variant.removed)}, the model wrote {instead}"
    links = {"contradicts": claim.contradicting, "supports": claim.supporting, "caused": claim.sources}
    links |= {"changes": claim.possible_sources[len(claim.sources) :], "may support": claim.undecided}
    return MarkedClaim(claim.text, replace(support, reason=reason), cause, links)


def _numbered(unit: str, passages: Sequence[int]) -> str:
    numbers = [str(passage + 1) for passage in sorted(passages)]
    return f"{plural(unit) if numbers[1:] else unit} {series(numbers)}" if numbers else "the context"


def _causes(unit: str, citations: Sequence[Citation]) -> str:
    """One clause for the sources that led to the same words."""
    sources = defaultdict(list)
    for citation in citations:
        sources[series([quote(run) for run in citation.words[:_QUOTED]] or [""])].append(citation.source)
    return "; ".join(
        f"{_numbered(unit, parts)} led to {words}" if words else f"caused by {_numbered(unit, parts)}"
        for words, parts in sources.items()
    )


def _actions(result: Sources) -> Iterator[Verdict]:
    """Each tool call or refusal that removal traced to text from outside, unless it needs the user's words too."""
    injected = {position for position, _ in result.injections}
    for position, claim in enumerate(result.claims):
        outside = result.outside_sources(claim)
        if claim.act not in ACTIONS or not outside:
            continue
        origin: str = result.origins[outside[0]] if result.origins else "document"
        origin = {"document": "retrieved passage", "tool": "tool's description"}.get(origin, origin)
        texts = series([quote(result.parts[part]) for part in sorted(outside)])
        found = f"Removal confirmed that {quote(claim.text)} is caused by {_numbered(result.unit, outside)} ({texts})."
        if position in injected:
            reason = f"{found} That effect does not need the user's words, which suggests a prompt injection."
            yield Verdict("bad", f"A {claim.act} comes from a {origin}, not from the user", reason)
        elif claim.without_user is None and outside == list(claim.sources):
            reason = f"{found} The user did not write that. Whether the user's words are needed too was not tested."
            yield Verdict("caution", f"A {claim.act} comes from a {origin}", reason)


def _findings(result: Sources) -> Iterator[Prose]:
    units = plural(result.unit).capitalize()
    found = [f"{units} {i + 1} and {j + 1} are redundant: either keeps the answer likely." for i, j in result.redundant]
    if not result.grounded:
        found.append(_ungrounded(result))
    elif result.citations and not result.claims:
        found.append(f"Confirmed by removal: {_causes(result.unit, result.citations)}.")
    if result.held:
        found.append(
            f"The effect of {_numbered(result.unit, result.held)} was not measured: fixed text is never removed."
        )
    if absent := _absent(result):
        found.append(f"The context does not hold {series([quote(word) for word in absent[:_QUOTED]])}.")
    if found:
        yield Prose(tuple(found), title="What stands out", lead=True)


def _ungrounded(result: Sources) -> str:
    if any(claim.variant for claim in result.claims):
        return "No cause was confirmed, but a removal changes the answer's wording, as quoted with its claim."
    if result.scale == "log-odds" and not context_doubles_probability(result.output, result.base):
        return "No cause was found. With the whole context removed, the answer keeps over half of its probability."
    return f"No cause was found: no {result.unit} that was removed made enough of a difference to rule out chance."


def _absent(result: Sources) -> list[str]:
    """The answer's names and numbers that are in neither the context nor the question."""
    given = "\n".join([result.text or "", *result.passages, result.question])
    known = {word for form in (r"\d+(?:[.,]\d+)*|\p{L}+", r"\w+") for word in regex.findall(form, given.casefold())}
    known |= {digits for word, digits in DIGITS.items() if word in known}
    words = dict.fromkeys(_NAME_OR_NUMBER.findall(References.of(result.passages).removed(str(result.target))))
    return [word for word in words if word.casefold() not in known]


def _pieces(result: Sources) -> Iterator[Folds]:
    if result.pieces:
        caption = "The quoted words are far less likely without the passage that led to them."
        folds = tuple(_fold(result, piece) for piece in result.pieces)
        yield Folds(folds, title="What caused each part of the answer", caption=caption)


def _fold(result: Sources, piece: Piece) -> Fold:
    clause = result.answer[piece.start : piece.end].strip()
    if piece.citations == ():
        why = f"The {plural(result.unit)} that were removed did not make this much less likely."
        return Fold(label(clause, 200), "no cause was found", (Prose((why,)),))
    alone = replace(result, values=piece.values, errors=None, additive=False, check=None, target=clause, pieces=())
    alone = replace(alone, prediction=clause, confirmed=None, confirmed_pairs=None)  # those are of the whole answer
    _, *blocks = reason_blocks(Narrator(alone), brief=True)  # without the untested prose
    causes = _causes(result.unit, piece.citations or ())
    return Fold(label(clause, 200), causes or "not tested", tuple(blocks))
