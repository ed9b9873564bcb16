"""Judges of whether two answers mean the same: word rules, an entailment model, or the user's function."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from unmask.core import progress
from unmask.core.errors import InputError, ModelError, listing, require
from unmask.llm.trust.consistency import claims, english
from unmask.models.loading import open_model


@dataclass(frozen=True)
class Judge:
    #: "words", "entailment" or "function".
    kind: str
    name: str
    same: Callable[[str, str], bool]
    #: Why two answers contradict each other, or "".
    contradiction: Callable[[str, str], str]
    #: Whether an answer holds nothing but the question's words.
    echoes: Callable[[str], bool]
    session: Callable[[], AbstractContextManager[object]] = nullcontext

    def group(self, answers: Sequence[str]) -> list[tuple[str, list[int]]]:
        """The kind and the members of each group, largest first. What is no answer stands alone."""
        meanings: list[list[str]] = []
        kinds = {answer: self._kind(answer) for answer in answers}
        # The commonest and then the shortest wording founds a group, whatever the order of the samples.
        distinct = sorted(
            (answer for answer in kinds if kinds[answer] == "answer"), key=lambda a: (-answers.count(a), len(a), a)
        )
        for done, answer in enumerate(distinct):
            progress.report("Grouping the answers", done, len(distinct))
            # "Paris, France" and "Paris, Texas" both match "Paris", so by words an answer must match every member.
            checked = None if self.kind == "words" else 1
            match = next(
                (texts for texts in meanings if all(self.same(answer, other) for other in texts[:checked])), None
            )
            if match is None:
                meanings.append(match := [])
            match.append(answer)
        groups = [[i for text in texts for i, answer in enumerate(answers) if answer == text] for texts in meanings]
        alone = [(kinds[answer], [i]) for i, answer in enumerate(answers) if kinds[answer] != "answer"]
        return [("answer", members) for members in sorted(groups, key=len, reverse=True)] + alone

    def _kind(self, answer: str) -> str:
        if not claims.TOKEN.search(answer):
            return "empty"
        return "refusal" if english.is_refusal(answer) else "echo" if self.echoes(answer) else "answer"


def make_judge(judge: Any, questions: Sequence[str], continued: bool) -> Judge:
    parse = cache(claims.ClaimParser(questions, continued).parse)

    def contradiction(one: str, other: str) -> str:
        return claims.contradiction(parse(one), parse(other))

    def echoes(answer: str) -> bool:
        return not parse(answer).main_words

    if judge is None:
        return Judge("words", "", lambda one, other: claims.same(parse(one), parse(other)), contradiction, echoes)
    judge = open_model(judge, False, False) if isinstance(judge, str | Path) else judge
    judge = (judge.model, judge.tokenizer) if hasattr(judge, "task") else judge
    if isinstance(judge, tuple | list) and len(judge) == 2:
        return _entailment_judge(judge[0], judge[1], english.last_question(questions[0]), echoes)
    if not callable(judge) or hasattr(judge, "forward"):
        raise InputError(
            "judge is an entailment model (a name, a pipeline, or the pair of model and tokenizer), or a function "
            "from two answers to True or False."
        )

    def same(one: str, other: str) -> bool:
        if not isinstance(verdict := judge(one, other), bool | np.bool_):
            raise InputError(f"The judge returned a {type(verdict).__name__}. It must return True or False.")
        return bool(verdict)

    return Judge("function", getattr(judge, "__name__", type(judge).__name__), same, contradiction, lambda _: False)


def _entailment_judge(module: Any, tokenizer: Any, question: str, echoes: Callable[[str], bool]) -> Judge:
    require("torch", "torch")
    from unmask.models.huggingface.tokenizer_copy import private_tokenizer
    from unmask.models.torch.network import Network

    network, tokenizer = Network(module), private_tokenizer(tokenizer)
    name = str(getattr(module, "name_or_path", "")).rstrip("/").rpartition("/")[2] or network.name
    labels = [str(label).lower() for label in network.labels or ()]
    if not any(label.startswith("entail") for label in labels):
        raise ModelError(
            f"The judge {name} has no label 'entailment' (it has {listing(labels) or 'none'}). Pass a classifier "
            "for natural language inference, such as facebook/bart-large-mnli."
        )
    window = min(tokenizer.model_max_length, getattr(module.config, "max_position_embeddings", None) or 10**6)

    @cache
    def relation(premise: str, hypothesis: str) -> str:
        pair = tokenizer([f"{question} {premise}"], [f"{question} {hypothesis}"], verbose=False)
        if (length := len(pair["input_ids"][0])) > window:
            raise InputError(
                f"Two answers and their question have {length:,} tokens, but the window of the judge {name} holds "
                f"{window:,}. Lower length, or ask for short answers."
            )
        return labels[int(network.predict(pair)[0].argmax())]

    def same(one: str, other: str) -> bool:
        return relation(one, other).startswith("entail") and relation(other, one).startswith("entail")

    def contradiction(one: str, other: str) -> str:
        contradicts = relation(one, other).startswith("contra") or relation(other, one).startswith("contra")
        return "the entailment model finds a contradiction" if contradicts else ""

    return Judge("entailment", name, same, contradiction, echoes, network.session)
