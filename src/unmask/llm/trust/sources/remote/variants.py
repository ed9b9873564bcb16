"""Find a removal that changes how a claim is written, among the replies that were counted as repeats of it.

No test of meaning is always right. This one compares text, so that what those tests overlook is still reported.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache, partial

import numpy as np

from unmask.llm.replies import Reply
from unmask.llm.trust.judge.base import Judge, Pair
from unmask.llm.trust.judge.markup import References
from unmask.llm.trust.sources.claims import Variant, claim_spans, untraced_claims
from unmask.llm.trust.sources.remote.rules import Posterior
from unmask.llm.trust.sources.remote.survival import answer_text, call_ranges
from unmask.llm.trust.sources.remote.wording import CLAUSE_END, is_variant, tokens
from unmask.llm.trust.sources.statements import PRONOUN, statements

_LIKELY = 0.95  # the probability that a few parts decide the wording


class VariantFinder:
    """`replies` has the reply to each row of `masks`. `ask` gets a fresh one without some parts, budget allowing."""

    def __init__(
        self,
        answer: Reply,
        masks: np.ndarray,
        replies: Sequence[Reply],
        ask: Callable[[tuple[int, ...]], Reply | None],
        references: References,
        judge: Judge | None,
    ) -> None:
        self._answer, self._masks, self._replies, self._ask = answer, masks, replies, cache(ask)
        self._references, self._judge, self._tokens = references, judge, cache(tokens)
        self._known = {reply.text[a:b] for reply in (answer, replies[0]) for a, b in claim_spans(reply.text)}
        self._in_context = cache(self._parse)

    def find(self, start: int, end: int, survived: np.ndarray) -> Variant | None:
        """For the claim at this range of `answer_text(answer)`, given which replies repeated it."""
        (first, last), claim = next(item for item in self._in_context(self._answer).items() if start < item[0][1])
        is_whole, rows = start <= first and last <= end, np.flatnonzero(survived)
        if not (is_whole or start < len(self._answer.text)):  # one argument is compared exactly
            return None
        return self._variant(rows, partial(self._written, claim, "" if is_whole else self._answer.text[start:end]))

    def find_unexplained(self, sources: Sequence[int]) -> Variant | None:
        """For the whole reply, among those to prompts that have every claim's sources."""
        rows = np.flatnonzero(self._masks[:, sources].all(1))
        return self._variant(rows, lambda _, reply: self._references.removed(answer_text(reply), keep_subscripts=True))

    def _variant(self, rows: np.ndarray, write: Callable[[Reply, Reply], str]) -> Variant | None:
        """`write` gives the text to compare, from the reference and a reply.

        A logged answer may be worded as no reply is, so the reference is the reply with the most parts.
        """
        if not len(rows):
            return None
        rows = rows[np.argsort(-self._masks[rows].sum(1), kind="stable")]
        masks, reference = self._masks[rows], self._replies[rows[0]]
        written = [write(reference, self._replies[row]) for row in rows.tolist()]
        is_same = np.array([text == written[0] for text in written])
        if is_same.all() or (posterior := Posterior(masks, is_same)).few_decide < _LIKELY:
            return None
        if not len(changed := np.flatnonzero(~is_same & ~posterior.best.holds(masks))):
            return None
        mask, text = masks[changed[0]], written[changed[0]]
        removed = tuple(part for part in posterior.best.parts if not mask[part])
        if reply := self._ask(removed):
            text = write(reference, reply)
        else:
            removed = tuple(np.flatnonzero(~mask).tolist())
        return None if text == written[0] else Variant(removed, text, self._is_paraphrase(text, written[0]))

    def _written(self, claim: str, stretch: str, reference: Reply, reply: Reply) -> str:
        """The claim as a reply has it, or its clauses with a selected stretch; then any sentences that it only adds."""
        own, usual, texts = (self._in_context(one).values() for one in (self._answer, reference, reply))
        closest = claim
        if claim not in texts:
            closest = max(texts, key=lambda text: (text not in own, self._overlap(claim, text)), default="")
        clauses = [clause.strip(" ,.") for clause in CLAUSE_END.split(closest) if stretch and stretch in clause]
        added = [text for text in texts if text not in usual] if {*usual} <= {*texts} else []
        return " ".join([*(clauses or [closest]), *added])

    def _parse(self, reply: Reply) -> dict[tuple[int, int], str]:
        """Each sentence and tool call by its range. A sentence follows its headings, and a question before it.

        One that opens with a pronoun follows its antecedent, if only a removal brought that about.
        """
        claims = untraced_claims(reply.text)
        found, before = {}, ""
        for claim, statement in zip(claims, statements(claims, reply.text), strict=True):
            is_new = PRONOUN.match(claim.text) and statement.antecedent not in self._known
            lead = before if before.endswith("?") else statement.antecedent if is_new else ""
            texts = map(self._references.plain, filter(None, [*statement.headings, lead, statement.text]))
            found[claim.start, claim.end], before = " ".join(texts), claim.text
        return found | {span: call.written(sort_keys=True)[0] for span, call in call_ranges(reply)}

    def _overlap(self, one: str, other: str) -> float:
        ours, theirs = set(self._tokens(one)), set(self._tokens(other))
        return len(ours & theirs) / max(1, len(ours | theirs))

    def _is_paraphrase(self, text: str, claim: str) -> bool:
        """Whether each entails the other. Not if they differ by a few words, a cut or an order: judges miss those."""
        ours, theirs = (Counter(map(str.lower, self._tokens(one))) for one in (claim, text))
        if self._judge is None or ours <= theirs or theirs <= ours or is_variant(claim, text):
            return False
        with self._judge.session():
            return self._judge([Pair(text, claim), Pair(claim, text)]) == ["entailment"] * 2
