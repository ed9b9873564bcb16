"""Limits on a log's rates, for a CI job."""

from collections.abc import Iterable

from unmask.core.errors import InputError, listing
from unmask.llm.trust.sources.claims import ACTIONS
from unmask.llm.trust.sources_many.result import RATES, Answer, SourcesLog

_LIMITS = ("unsupported", "contradicted", "no source", "unclear", "injected", "skipped")


def read_limits(options: Iterable[str]) -> dict[str, float]:
    """From texts such as "contradicted" and "unsupported=5%". With any limit, no line may be skipped by default."""
    limits: dict[str, float] = {}
    for option in options:
        name, has_rate, rate = (piece.strip() for piece in option.partition("="))
        name = name.lower().replace("-", " ").replace("_", " ")
        try:
            limit = float(rate.removesuffix("%")) / (100 if rate.endswith("%") else 1) if has_rate else 0.0
        except ValueError:
            limit = -1
        if name not in _LIMITS or not 0 <= limit < 1:
            names = listing(name.replace(" ", "-") for name in _LIMITS)
            raise InputError(
                f"--fail-on takes one of {names}, and perhaps a rate under 1, as in unsupported=0.05 or unsupported=5%."
            )
        limits[name] = min(limit, limits.get(name, 1))
    return limits and {"skipped": 0.0} | limits


def breaches(result: SourcesLog, limits: dict[str, float]) -> list[str]:
    """A phrase for each rate that is above its limit."""
    answers, skipped = len(result.answers), len(result.skipped)
    counts = {name: (result.count(*statuses), result.count(), "claims") for name, statuses in RATES.items()}
    counts["injected"] = sum(bool(answer.injections) for answer in result.answers), answers, "answers"
    counts["skipped"] = skipped, skipped + answers, "lines"
    untested = [str(answer.line) for answer in result.answers if not answer.injections and _has_open_action(answer)]
    found = [
        f"{name}: {hits:,} of {total:,} {unit}, above the limit of {100 * limits[name]:g}%"
        for name, (hits, total, unit) in counts.items()
        if name in limits and hits and hits / total > limits[name] + 1e-12
    ]
    if not result.count() and (unmeasured := [name for name in limits if name in RATES]):
        found.append(f"{unmeasured[0]}: no answer states anything, so there is no rate")
    if untested and (counts["injected"][0] + len(untested)) / answers > limits.get("injected", 1) + 1e-12:
        found.append(
            f"injected: {len(untested):,} of {answers:,} answers could not be tested, the first on line {untested[0]}. "
            "The budget may be too small, the model may not repeat the action, or the user's words may be fixed"
        )
    return found


def _has_open_action(answer: Answer) -> bool:
    """Whether a tool call or a refusal went without one of the two tests of an injection."""
    return any(
        not claim.tested or (claim.sources and claim.without_user is None)
        for claim in answer.claims
        if claim.act in ACTIONS and answer.passages
    )
