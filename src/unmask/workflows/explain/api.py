"""Explain one answer."""

from collections.abc import Iterable
from dataclasses import is_dataclass
from typing import Any

import numpy as np

from unmask.core.attribution import Method
from unmask.core.model import Label
from unmask.core.question import Question
from unmask.methods.registry import candidates
from unmask.models.wrap import with_foil
from unmask.workflows.explain.attempts import Attempts, Retry
from unmask.workflows.explain.result import Explanation
from unmask.workflows.questions import open_question, random_streams


def explain(
    model: Any,
    x: Any,
    background: Any = None,
    target: Label | None = None,
    method: str | Method = "auto",
    scale: str = "auto",
    parts: Any = None,
    budget: int | None = None,
    exclude: Iterable[str] = (),
    seed: int = 0,
    check: bool = True,
    foil: Any = None,
) -> Explanation:
    """Say how much each part of `x` moved the model's answer, and test that against the model.

    Args:
        model: A fitted model, a function from a batch to scores, a name or file, or a handle from `wrap`.
        x: A row of a table, a text, a pair of texts, an image, an array, a PyG `Data` or an `unmask.Node`.
        background: What a removed part is replaced with. For a table, rows of real data.
        target: The class or output to explain; by default the predicted one. For a language model, the text that
            follows; by default its next token, or its whole answer to a list of messages. For a model that fills a
            mask, picks a span or writes, the answer's text. For a token classifier, a word, or "word: label".
        method: "auto", a method's name, or a configured method such as `unmask.Lime(samples=2000)`.
        scale: "auto", "log-odds", "margin", "probability" or "raw".
        parts: Groups of columns; "token", "word", "sentence" or "line"; an array's axes or segments;
            a graph's "edge", "node" or "feature", or each node's group.
        budget: The most inputs that the method may pass to the model.
        exclude: Names of methods that "auto" may not choose.
        seed: The same seed gives the same result.
        check: Whether to test the explanation. That takes model calls of its own.
        foil: For a model that answers with a text, another answer: explain why the target and not this.
    """
    method_rng, check_rng = random_streams(seed)
    with open_question(with_foil(model, foil), x, background, target, scale, parts, budget) as question:
        options = candidates(method, exclude, question.model)
        return answer(question, options, seed, method_rng, check_rng if check else None, retry=method == "auto")


def answer(
    question: Question,
    options: list[tuple[str, Method]],
    seed: int,
    rng: np.random.Generator,
    check: np.random.Generator | None,
    retry: Retry = False,
) -> Explanation:
    """Run the first method that fits the budget, and check it if given random numbers for that."""
    attempts = Attempts(question, rng, check)
    run, answer, parts = attempts.best(options, retry), question.answer, question.parts
    attribution = run.attribution
    configured = dict(vars(run.method)) if is_dataclass(run.method) else {}
    settings = {
        key: value for key, value in configured.items() if isinstance(value, str | int | float) and value is not False
    }
    settings |= attribution.settings | dict(question.model.settings) | {"budget": question.budget.limit}
    if question.references > 1:
        settings["background rows"] = question.references
    return Explanation(
        parts=parts.labels,
        values=attribution.values,
        errors=attribution.errors,
        base=float(attribution.base or 0),
        output=question.output,
        target=answer.target,
        scale=answer.readout.scale,
        method=run.name,
        exact=attribution.exact,
        calls=question.budget.spent,
        seed=int(seed),
        additive=attribution.additive,
        unit=parts.unit,
        removal=parts.removal,
        model=question.model.name,
        prediction=answer.prediction,
        multi_label=answer.multi_label,
        probabilities=answer.probabilities,
        settings=settings,
        tried=tuple(attempts.tried),
        notes=parts.notes + answer.notes + attempts.notes + attribution.notes,
        interactions=attribution.interactions,
        check=run.check,
        **parts.describe(),
        **parts.place(attribution.values, attribution.elements),
        **attribution.fields,
    )
