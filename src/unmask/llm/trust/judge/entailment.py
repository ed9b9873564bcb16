"""A classifier for natural language inference, as a judge."""

from contextlib import AbstractContextManager
from typing import Any

import regex
from scipy.special import softmax

from unmask.core.errors import ModelError, listing
from unmask.llm.trust.judge import literals
from unmask.llm.trust.judge.base import Judge, Pair, Relation
from unmask.llm.trust.judge.notation import in_units_of, spelled_out
from unmask.models.huggingface.tokenizer_copy import private_tokenizer
from unmask.models.torch.network import Network

_BATCH = 8
#: Below these, the relation is "unclear". A false "entailment" does more harm than a false "neutral".
_MIN_PROBABILITY = {"entailment": 0.75, "contradiction": 0.75, "neutral": 0.5}
_NOT = regex.compile(r"(?<=\bcan)(?:not|['’]t)\b| (?:not|never)\b|(?<!\b(?:ca|wo))n['’]t\b")


class EntailmentJudge(Judge):
    """Truncates nothing: a pair that is longer than the model's window is "unclear"."""

    kind = "entailment"

    def __init__(self, module: Any, tokenizer: Any) -> None:
        self._network, self._tokenizer = Network(module), private_tokenizer(tokenizer, "judge")
        super().__init__(str(getattr(module, "name_or_path", "")).rstrip("/").rpartition("/")[2] or self._network.name)
        labels = [str(label).lower() for label in self._network.labels or ()]
        self._labels: list[Relation] = [
            "entailment" if label.startswith("entail") else "contradiction" if label.startswith("contra") else "neutral"
            for label in labels
        ]
        if "entailment" not in self._labels:
            raise ModelError(
                f"The judge {self.name} has no label 'entailment' (it has {listing(labels) or 'none'}). Pass a "
                "classifier for natural language inference, or name its classes in its config's id2label."
            )
        self._cross_checks: dict[tuple[str, str], list[bool]] = {}
        positions = getattr(module.config, "max_position_embeddings", None) or 10**6
        self._window = min(tokenizer.model_max_length, positions)

    def session(self) -> AbstractContextManager[object]:
        return self._network.session()

    def cross_checks(self, premise: str, hypothesis: str) -> list[bool]:
        """A real contradiction also holds in reverse, and its premise entails the hypothesis's negation."""
        if (premise, hypothesis) not in self._cross_checks:
            given, claim = spelled_out(premise), spelled_out(hypothesis)
            reverse, negation = self._classify([Pair(claim, given), Pair(given, _negated(claim))])
            self._cross_checks[premise, hypothesis] = [reverse == "contradiction", negation == "entailment"]
        return self._cross_checks[premise, hypothesis]

    def _relations(self, pairs: list[Pair]) -> list[Relation]:
        pairs = [Pair(*map(spelled_out, pair)) for pair in pairs]
        pairs = [pair._replace(hypothesis=in_units_of(pair.premise, pair.hypothesis)) for pair in pairs]
        return [
            "unclear" if relation == "entailment" and self._is_doubtful(pair) else relation
            for pair, relation in zip(pairs, self._classify(pairs), strict=True)
        ]

    def _is_doubtful(self, pair: Pair) -> bool:
        """Whether an entailment overlooks a detail, or holds only while "it" may mean anything.

        A premise about another subject contradicts the hypothesis once that is read in its context. The antecedent is
        added to the premise too, so that its own truth does not matter.
        """
        premise, hypothesis, question, antecedent = pair
        in_context = [Pair(premise, f"{question} {hypothesis}")] if question else []
        in_context += [Pair(f"{premise}\n{antecedent}", f"{antecedent} {hypothesis}")] if antecedent else []
        too_long = self.too_long
        return (
            literals.differ(premise, hypothesis)
            or any(literals.has_another_key(premise, f"{antecedent} {hypothesis}", text) for text in pair[2:])
            or "contradiction" in self._classify(in_context)
            or self.too_long > too_long
        )

    def _classify(self, pairs: list[Pair]) -> list[Relation]:
        # The text "[SEP]" in a passage is text, and must not end the premise.
        rows = [self._tokenizer(*pair[:2], verbose=False, split_special_tokens=True) for pair in pairs]
        lengths = [len(row["input_ids"]) for row in rows]
        readable = sorted((i for i, length in enumerate(lengths) if length <= self._window), key=lengths.__getitem__)
        self.too_long += len(pairs) - len(readable)
        relations: list[Relation] = ["unclear"] * len(pairs)
        size = _BATCH if self._tokenizer.pad_token else 1
        for start in range(0, len(readable), size):
            batch = readable[start : start + size]
            inputs = self._tokenizer.pad([rows[i] for i in batch], padding=size > 1, verbose=False)
            for i, probabilities in zip(batch, softmax(self._network.predict(inputs), axis=1), strict=True):
                if probabilities.max() >= _MIN_PROBABILITY[label := self._labels[probabilities.argmax()]]:
                    relations[i] = label
        return relations


def _negated(claim: str) -> str:
    """Without its one "not", since a model misreads a double negation."""
    affirmed, negations = _NOT.subn("", claim)
    return affirmed if negations == 1 else f"It is not true that {claim[:1].lower()}{claim[1:]}"
