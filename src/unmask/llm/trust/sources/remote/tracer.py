"""Trace an answer to its sources by asking a model again and again, with parts of the conversation removed."""

import logging
import math
from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import replace
from functools import cache, partial
from itertools import combinations
from typing import Any

import numpy as np

from unmask.core.arguments import temperature_of, whole_number
from unmask.core.errors import BudgetError, InputError, ModelError
from unmask.llm.client import Body, Client, Connection
from unmask.llm.replies import Reply, final_answer, read_message
from unmask.llm.trust.judge.base import Judge
from unmask.llm.trust.sources.claims import ACTIONS, OUTSIDE, Act, Citation, Claim, act_of
from unmask.llm.trust.sources.remote import likelihood
from unmask.llm.trust.sources.remote.conversation import Conversation
from unmask.llm.trust.sources.remote.experiment import Experiment, Observe
from unmask.llm.trust.sources.remote.leave_one_out import FollowUp, mask_without, run_with_leave_one_out
from unmask.llm.trust.sources.remote.survival import Test, answer_text, claim_tests
from unmask.llm.trust.sources.remote.variants import VariantFinder
from unmask.llm.trust.sources.remote.verdict import Finding, check_of
from unmask.llm.trust.sources.remote.wording import Wording
from unmask.llm.trust.sources.request import Request
from unmask.llm.trust.sources.result import Sources
from unmask.report.words import label
from unmask.workflows.questions import random_streams

MAX_PARTS, MAX_CLAIMS = 2_000, 100
_BUDGET, _PER_DOUBLING, _FEW_PARTS = 60, 12, 32
_LEAST_BUDGET = 8
_JUDGE_SHARE = 0.25  # of the budget, where the model is its own judge
_CONTROLS = 6  # requests without the user's words
#: Set by a job that has stated the cost of many answers at once.
COST_IS_STATED = ContextVar("unmask_cost_is_stated", default=False)
_log = logging.getLogger("unmask")


def default_budget(parts: int) -> int:
    return _BUDGET + _PER_DOUBLING * max(0, math.ceil(math.log2(parts / _FEW_PARTS)))


class Tracer:
    """One job. `trace` and `ask` go inside `client.session()`, and share the budget."""

    def __init__(
        self,
        model: Any,
        conversation: Conversation,
        request: Request,
        connection: Connection,
        temperature: float | None = None,
        length: int | None = None,
        positions: Sequence[Any] = (),
    ) -> None:
        """`positions` are the parts' places in the user's list of documents, by which the check names them."""
        self._conversation, self._request, size = conversation, request, len(conversation.parts)
        self._numbers = [position + 1 for position in positions[:size] or range(size)]
        if size > MAX_PARTS:
            raise InputError(f"There are {size:,} parts; the limit behind an API is {MAX_PARTS:,}. Use larger parts.")
        if request.method not in ("auto", "sampling") or request.exclude:
            raise InputError('Behind a server or a function, method is "auto" or "sampling", and none is excluded.')
        self.budget = default_budget(size)
        if request.budget is not None:
            self.budget = whole_number("The budget, a number of requests,", request.budget, _LEAST_BUDGET)
        self._settings: Body = {} if temperature is None else {"temperature": temperature_of(temperature)}
        self._settings |= {} if length is None else {"max_tokens": whole_number("length", length)}
        if self._settings and connection.server is None:
            raise InputError("A function does its own sampling, so temperature and length do not apply to it.")
        self._rng, self._seeds = random_streams(request.seed)
        self.client = Client(model, connection, self.budget)
        self._asked = self._cut = 0
        #: The sampled reply to each of the experiment's masks.
        self._replies: list[Reply] = []

    def state_cost(self) -> None:
        """As a log record, which Python prints to standard error unless logging is set up otherwise."""
        body = self._conversation.build(np.ones(len(self._conversation.parts), bool))
        characters = len(str(body))
        cost = f"at most {self.budget:,} requests of up to about {characters:,} characters each"
        resume = "" if self.client.cache else " Replies are not cached, so a stopped run starts again."
        if not COST_IS_STATED.get():
            _log.warning("Asking %s: %s.%s", label(self.client.name, 200), cost, resume)

    def ask(self, conversations: Sequence[list[dict[str, str]]]) -> list[str]:
        """For a judge: the text of a reply to each, empty once the budget is spent."""
        return [reply.text if reply else "" for reply in self._sample([{"messages": m} for m in conversations])]

    def trace(self, judge: Judge | None = None, judges_itself: bool = False) -> Sources:
        """`judge` helps to tell whether a reply repeats a claim. `judges_itself` leaves some budget for `ask`."""
        request, parts = self._request, self._conversation.parts
        answer = self._answer()
        text = answer_text(answer)
        selected = request.selected_span(text)
        wording = Wording(parts, request.question)
        tests = claim_tests(answer, selected, wording, judge)
        if len(tests) > MAX_CLAIMS:
            raise InputError(f"The answer has {len(tests):,} sentences; the limit is {MAX_CLAIMS}. Select a stretch.")
        can_score = self.client.server and request.method == "auto" and not (answer.tool_calls or answer.withheld)
        scorer = self._scorer(text, list(tests)) if can_score else None
        experiment = Experiment(scorer or self._sampler(list(tests.values())), len(parts), len(tests), self._rng)
        acts = [_act(answer, text, *span, request.question) for span in tests]
        can_control = self._conversation.without_user and self.budget >= 4 * _CONTROLS
        controls = _CONTROLS if can_control and set(acts) & set(ACTIONS) else 0
        limit = self.budget - controls - int(_JUDGE_SHARE * self.budget) * judges_itself
        run_with_leave_one_out(experiment, limit - self._asked)
        if not len(experiment.masks):
            raise self._spent()
        used = loose = list(tests.values())
        if not scorer:
            verbatim = list(claim_tests(answer, selected, wording, judge, strict=True).values())
            experiment, used = self._refined(experiment, used, verbatim, acts, limit)
        follow_up = FollowUp(experiment, limit - self._asked)
        findings = [Finding.of(experiment, claim) for claim in range(len(tests))]
        findings = [found.with_trials(follow_up.trials(claim, found.sources)) for claim, found in enumerate(findings)]
        if not scorer:
            ask = partial(self._reply_without, limit)
            finder = VariantFinder(answer, experiment.masks, self._replies, ask, wording.references, judge)
            readings = [experiment.survived.T]
            if used is not loose:
                readings.append(np.array([test(self._replies[: len(experiment.masks)]) for test in loose]))
            findings = self._with_variants(findings, finder, list(tests), acts, np.stack(readings, axis=1))
        claims = [
            replace(Claim.cited(text, *span, act, finding.values, _citations(finding)), variant=finding.variant)
            for span, finding, act in zip(tests, findings, acts, strict=True)
        ]
        ends = np.array([[False] * len(parts), [True] * len(parts)])
        rates = np.array([posterior.predict(ends) for posterior in experiment.posteriors])
        claims = self._without_user(claims, used, rates[:, 1]) if controls else claims
        values = np.mean([finding.values for finding in findings], axis=0)
        cited = sorted({part for claim in claims for part in claim.sources}, key=lambda part: -values[part])
        base, output = rates.mean(0).tolist()
        redundant = {pair for f in findings for pair in combinations(sorted({*f.sources} & {*f.alternatives}), 2)}
        target, unit = text[slice(*selected)], self._conversation.described["unit"]
        return Sources(
            parts=parts,
            values=values,
            errors=np.mean([finding.errors for finding in findings], axis=0),
            base=base,
            output=output,
            target=target,
            prediction=target if request.answer is None else None,
            scale="probability",
            method="logprobs" if scorer else "sampling",
            exact=False,
            calls=0,
            seed=request.seed,
            additive=False,
            model=self.client.name,
            notes=self._notes(bool(scorer), judge),
            check=check_of(experiment, findings, unit, self._numbers) if request.check else None,
            confirmed=tuple(cited),
            question=request.question,
            answer=text,
            redundant=tuple(sorted(redundant)),
            citations=tuple(Citation(part, ()) for part in cited),
            claims=tuple(claims),
            **self._conversation.described,
        )

    def with_cost(self, result: Sources) -> Sources:
        """Add what was spent, once the judge is done too."""
        client, notes = self.client, list(result.notes)
        if client.reused:
            notes.append(f"{client.reused:,} of the replies came from the cache.")
        if client.exhausted:
            more = "Run it again to go on from the cache." if client.cache else "Raise it."
            notes.append(f"The budget ran out before every request was answered; failed ones count too. {more}")
        if client.server and client.server.refused:
            notes.append(f"The server refused these settings: {', '.join(dict.fromkeys(client.server.refused))}.")
        calls = client.sent + client.reused - (result.check.calls if result.check else 0)
        settings = {"budget": self.budget, "requests": client.sent, "from_cache": client.reused} | self._settings
        return replace(result, calls=calls, settings=settings, notes=tuple(notes))

    def _refined(
        self, experiment: Experiment, tests: list[Test], verbatim: list[Test], acts: list[Act], limit: int
    ) -> tuple[Experiment, list[Test]]:
        """Trace to the letter each claim whose words only removal changes, except a call with one outside source.

        Another query, payee or "true" passes for reworded text. The result stands if it confirms more sources,
        or shows that one of several redundant passages gives only a variant.
        """
        origins, whole = self._conversation.described.get("origins"), experiment.masks.all(1)
        findings = [Finding.of(experiment, claim) for claim in range(len(tests))]
        before = [set(finding.sources) for finding in findings]
        exact = np.array([test(self._replies) for test in verbatim]).T
        due = [
            bool(exact[whole, claim].all() and (experiment.survived[:, claim] & ~exact[:, claim]).any())
            and not (
                acts[claim] == "tool call" and len(sources) == 1 and (not origins or origins[min(sources)] in OUTSIDE)
            )
            for claim, sources in enumerate(before)
        ]
        if not any(due):
            return experiment, tests
        strict = [new if is_due else old for old, new, is_due in zip(tests, verbatim, due, strict=True)]
        refined = experiment.rescored(self._sampler(strict), np.where(due, exact, experiment.survived))
        refined.run(limit - self._asked)
        after = [set(Finding.of(refined, claim).sources) for claim in range(len(tests))]
        gains = after != before and all(
            old - new <= set(finding.alternatives if new else ())
            for old, new, finding in zip(before, after, findings, strict=True)
        )
        return (refined, strict) if gains else (experiment, tests)

    def _with_variants(
        self,
        findings: list[Finding],
        finder: VariantFinder,
        spans: list[tuple[int, int]],
        acts: list[Act],
        survived: np.ndarray,
    ) -> list[Finding]:
        """`survived` is (claims, tests, replies). By a second, looser test, a source may only reword its claim.

        A claim that seems to need no part also gets any change of the whole reply that no source explains.
        """
        unexplained = cache(partial(finder.find_unexplained, [part for each in findings for part in each.sources]))
        found = []
        for finding, span, act, readings in zip(findings, spans, acts, survived, strict=True):
            variants = (finder.find(*span, repeated) for repeated in readings if act != "refusal")
            variant = next(filter(None, variants), None)
            if not variant and finding.without_rule == "independent" and self._request.select is None:
                variant = unexplained()
            found.append(replace(finding, variant=variant))
        return found

    def _without_user(self, claims: list[Claim], tests: list[Test], rates: np.ndarray) -> list[Claim]:
        """Ask whether the actions that have a source keep about half of their `rates` without the user's words."""
        due = [claim.act in ACTIONS and bool(claim.sources) for claim in claims]
        replies = list(filter(None, self._sample([self._conversation.without_user or {}] * _CONTROLS * any(due))))
        return [
            replace(claim, without_user=int(sum(test(replies))) >= max(1, int(rate * _CONTROLS / 2)))
            if is_due and len(replies) == _CONTROLS
            else claim
            for claim, test, rate, is_due in zip(claims, tests, rates, due, strict=True)
        ]

    def _answer(self) -> Reply:
        """The given answer or one of the model's own, without reasoning."""
        given: Any = self._request.answer
        if given is None:
            (answer,) = self._sample([self._conversation.build(np.ones(len(self._conversation.parts), bool))])
            if answer is None:
                raise self._spent()
            if not answer_text(answer):
                if self.client.cache:  # or the next run would resume with this reply
                    self.client.cache.finish()
                fix = "Raise length" if answer.cut else "Give one"
                raise ModelError(f"{self.client.name} gives an empty answer, so there is nothing to explain. {fix}.")
            return answer
        if not answer_text(answer := final_answer(Reply(given) if isinstance(given, str) else read_message(given))):
            raise InputError("The answer is empty, apart from any reasoning. Give the text to explain.")
        return answer

    def _sample(self, bodies: list[Body]) -> list[Reply | None]:
        """Each has its own seed, so that a repeated prompt is a new sample, and a new entry in the cache."""
        seeds = self._seeds.integers(2**31, size=len(bodies)).tolist()
        replies = self._send([body | self._settings | {"seed": seed} for body, seed in zip(bodies, seeds, strict=True)])
        self._cut += sum(reply.cut for reply in replies if reply)
        return [reply and final_answer(reply) for reply in replies]

    def _reply_without(self, limit: int, removed: tuple[int, ...]) -> Reply | None:
        mask = mask_without(removed, len(self._conversation.parts))
        return self._sample([self._conversation.build(mask)])[0] if self._asked < limit else None

    def _send(self, bodies: list[Body]) -> list[Reply | None]:
        self._asked += len(bodies)
        return self.client.ask(bodies)

    def _sampler(self, tests: list[Test]) -> Observe:
        def observe(masks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            replies = self._sample([self._conversation.build(mask) for mask in masks])
            self._replies += (answered := [reply for reply in replies if reply])
            survived = [test(answered) for test in tests]
            return masks[[reply is not None for reply in replies]], np.array(survived, dtype=bool).T

        return observe

    def _scorer(self, answer: str, spans: list[tuple[int, int]]) -> Observe | None:
        """None if the server does not score a given answer, which takes one request to find out."""

        def score(masks: np.ndarray) -> list[np.ndarray | None]:
            replies = self._send([likelihood.scoring_request(self._conversation.build(m), answer) for m in masks])
            return [likelihood.claim_logprobs(reply, answer, spans) if reply else None for reply in replies]

        everything = np.ones((1, len(self._conversation.parts)), bool)
        if (full := score(everything)[0]) is None or (empty := score(~everything)[0]) is None:
            return None
        threshold = likelihood.survival_threshold(full, empty)

        def observe(masks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            scores = score(masks)
            survived = np.reshape([row >= threshold for row in scores if row is not None], (-1, len(spans)))
            return masks[[row is not None for row in scores]], survived.astype(bool)

        return observe

    def _spent(self) -> BudgetError:
        return BudgetError(f"Failed requests used up the budget of {self.budget:,}. Check the server, or raise it.")

    def _notes(self, scored: bool, judge: Judge | None) -> tuple[str, ...]:
        if scored:
            survival = (
                "A claim survives a removal if, by the server's log-probabilities, it keeps a third of its "
                "probability, or three quarters of what the context adds to its log-probability."
            )
        else:
            by = f"their words and the judge {judge.name}" if judge else "their words, which misses some rewordings"
            survival = f"A claim survives a removal if a sampled reply makes it again. Replies are compared by {by}."
        notes = [
            survival,
            "A value is the fall in the rate of survival when the part is removed, once any that can stand in for it "
            "are gone. Parts that work against a claim are not sought.",
        ]
        if self._cut:
            notes.append(f"The limit on tokens cut off {self._cut:,} of the replies, perhaps before a claim.")
        if empty := sum(not (answer_text(reply) or reply.withheld) for reply in self._replies):
            notes.append(f"{empty:,} of the replies were empty, and count as making no claim.")
        return tuple(notes)


def _citations(finding: Finding) -> tuple[Citation, ...] | None:
    return tuple(Citation(part, ()) for part in finding.sources) if finding.tested else None


def _act(answer: Reply, text: str, start: int, end: int, question: str) -> Act:
    if start >= len(answer.text):
        return "tool call"
    return "refusal" if answer.withheld else act_of(text, start, end, question)
