"""Find a removal that changes how a claim is written, among the replies that were counted as repeats of it.

No test of meaning is always right. This one compares text, so that what those tests overlook is still reported.
"""

from collections import Counter
from collections.abc import Sequence
from functools import cache

import numpy as np

from unmask.llm.replies import Reply
from unmask.llm.trust.judge.base import Judge, Pair
from unmask.llm.trust.judge.markup import References
from unmask.llm.trust.sources.claims import Claim, Variant, act_of, claim_spans
from unmask.llm.trust.sources.remote.rules import Posterior
from unmask.llm.trust.sources.remote.survival import call_ranges
from unmask.llm.trust.sources.remote.wording import CLAUSE_END, is_variant, tokens
from unmask.llm.trust.sources.statements import PRONOUN, statements

_LIKELY = 0.95  # that a few parts decide the wording; random wording reaches it about once in 20 times


class VariantFinder:
    """`replies` has the reply to each row of `masks`."""

    def __init__(
        self, answer: Reply, masks: np.ndarray, replies: Sequence[Reply], references: References, judge: Judge | None
    ) -> None:
        self._answer, self._masks, self._references, self._judge = answer, masks, references, judge
        self._known = {reply.text[a:b] for reply in (answer, replies[0]) for a, b in claim_spans(reply.text)}
        self._claims = self._in_context(answer)
        self._tokens = cache(tokens)
        parsed = {reply: list(self._in_context(reply).values()) for reply in set(replies)}
        self._replies = [parsed[reply] for reply in replies]

    def find(self, start: int, end: int, survived: np.ndarray) -> Variant | None:
        """For the claim at this range of `answer_text(answer)`, given which replies repeated it."""
        (first, last), claim = next(item for item in self._claims.items() if start < item[0][1])
        is_whole, rows = start <= first and last <= end, np.flatnonzero(survived)
        if not len(rows) or not (is_whole or start < len(self._answer.text)):  # one argument is compared exactly
            return None
        # A logged answer may be worded as no reply is, so the reply with the most parts is the reference.
        rows = rows[np.argsort(-self._masks[rows].sum(1), kind="stable")]
        stretch, masks = "" if is_whole else self._answer.text[start:end], self._masks[rows]
        written = [self._written(claim, stretch, self._replies[row], self._replies[rows[0]]) for row in rows]
        is_same = np.array([self._tokens(text) == self._tokens(written[0]) for text in written])
        if is_same.all() or (posterior := Posterior(masks, is_same)).few_decide < _LIKELY:
            return None
        variants = [
            Variant(
                tuple(part for part in posterior.best.parts if not masks[i, part]),
                written[i],
                self._is_paraphrase(written[0], written[i]),
            )
            for i in np.flatnonzero(~is_same & ~posterior.best.holds(masks))
        ]
        return min(variants, key=lambda variant: variant.is_paraphrase, default=None)

    def _written(self, claim: str, stretch: str, reply: list[str], reference: list[str]) -> str:
        """The claim as a reply has it, or its clauses with a selected stretch; then any sentences that it only adds."""
        others = {*self._claims.values()} - {claim}
        closest = claim
        if claim not in reply:
            closest = max(reply, key=lambda text: (text not in others, self._overlap(claim, text)), default="")
        clauses = [clause.strip(" ,.") for clause in CLAUSE_END.split(closest) if stretch and stretch in clause]
        added = [text for text in reply if text not in reference] if {*reference} <= {*reply} else []
        return " ".join([*(clauses or [closest]), *added])

    def _in_context(self, reply: Reply) -> dict[tuple[int, int], str]:
        """Each sentence and tool call by its range. A sentence follows its headings, and a question before it.

        One that opens with a pronoun follows its antecedent, if only a removal brought that about.
        """
        claims = [Claim.cited(reply.text, *span, act_of(reply.text, *span)) for span in claim_spans(reply.text)]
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

    def _is_paraphrase(self, one: str, other: str) -> bool:
        """Whether each entails the other. Not if they differ by a few words, a cut or an order: judges miss those."""
        ours, theirs = (Counter(map(str.lower, self._tokens(text))) for text in (one, other))
        if self._judge is None or ours <= theirs or theirs <= ours or is_variant(one, other):
            return False
        with self._judge.session():
            return all(self._judge([pair]) == ["entailment"] for pair in (Pair(other, one), Pair(one, other)))
