"""Find a removal that tips a greedy answer into another one, though it hardly changes the answer's likelihood."""

from dataclasses import replace

import numpy as np

from unmask.core.errors import BudgetError
from unmask.llm.trust.sources.citations import suspects
from unmask.llm.trust.sources.claims import Claim, Variant
from unmask.llm.trust.sources.passes import Passes
from unmask.models.huggingface.causal_lm import LanguageModel

_FURTHER = 16  # tokens that are written beyond the claim's place


class TippingSearch:
    def __init__(self, lm: LanguageModel, passes: Passes) -> None:
        self._lm, self._passes = lm, passes

    def with_variant(self, claim: Claim, tokens: slice) -> Claim:
        """A claim without a source is not `tested` if the model's reply without one source lacks it."""
        if claim.sources or not claim.tested or claim.values is None or claim.act in ("courtesy", "heading"):
            return claim
        try:
            variant = self._find(claim.text, tokens, suspects(claim.values))
        except BudgetError:
            return replace(claim, tested=False)
        return replace(claim, tested=variant is None, variant=variant)

    def _find(self, claim: str, tokens: slice, sources: list[int]) -> Variant | None:
        passes, size = self._passes, self._passes.question.size
        if not passes.is_greedy(np.ones((1, size), dtype=bool), slice(tokens.stop))[0]:
            return None
        masks = ~np.eye(size, dtype=bool)[sources]
        likelihoods, stays = passes.log_probabilities(masks)[:, tokens].sum(1), passes.is_greedy(masks, tokens)
        for row in np.argsort(likelihoods, kind="stable").tolist():
            if not stays[row] and claim not in (reply := self._reply(masks[row], tokens.stop + _FURTHER)):
                return Variant((sources[row],), reply, is_paraphrase=False)
        return None

    def _reply(self, mask: np.ndarray, most: int) -> str:
        self._passes.question.predictor.charge(1)
        (text,), prompt = self._passes.prompts(mask[None]), self._passes.question.parts.prompt
        assert prompt
        ids = self._lm.encode(text, prompt.chat).ids
        written = self._lm.generate_answer(ids, most)
        return self._lm.decode(written, ids).strip() + ("…" if len(written) == most else "")
