"""Explain one answer."""

from collections.abc import Iterable
from dataclasses import asdict, is_dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from unmask.core.attribution import Attribution, Method
from unmask.core.fields import Raster
from unmask.core.model import Label
from unmask.core.question import Question
from unmask.methods.registry import METHODS, candidates
from unmask.models.wrap import with_foil
from unmask.workflows.check.faithfulness import check_references
from unmask.workflows.check.reasons import confirm_pairs, confirm_parts
from unmask.workflows.explain import drafts
from unmask.workflows.explain.minimal_sets import minimal_sets
from unmask.workflows.explain.result import Explanation
from unmask.workflows.explain.tries import Tries, Try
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
        background: What a removed part is replaced with. For a table, rows of real data. For a model with a cut-off
            and no `target`, only the rows that got the other decision are used.
        target: The class or output to explain; by default the predicted one. For a language model, the text that
            follows; by default its next token, or its whole answer to a list of messages. For a model that fills a
            mask, picks a span or writes, the answer's text. For a token classifier, a word, or "word: label".
        method: "auto", a method's name, or a configured method such as `unmask.Lime(samples=2000)`.
        scale: "auto", "log-odds", "margin", "probability", "raw", or the model's inner scale, such as "log".
        parts: Groups of columns, or "correlated" to find them; "token", "word", "sentence" or "line"; an array's
            axes or segments; a graph's "edge", "node" or "feature", or each node's group.
        budget: The most inputs that may be passed to the model, those of the check included.
        exclude: Names of methods that "auto" may not choose.
        seed: The same seed gives the same result.
        check: Whether to test the explanation, and to find the parts that are sufficient and necessary.
        foil: Explain why the target and not this: another class, output or answer or, for a ranker, another passage.
    """
    method_rng, check_rng = random_streams(seed)
    with open_question(with_foil(model, foil), x, background, target, scale, parts, budget, target is None) as question:
        options = candidates(method, exclude, question.model)
        return answer(
            question, options, seed, method_rng, check_rng if check else None, method == "auto", in_depth=True
        )


def answer(
    question: Question,
    options: list[tuple[str, Method]],
    seed: int,
    rng: np.random.Generator,
    check: np.random.Generator | None,
    retry: bool = False,
    in_depth: bool = False,
    confirm_reasons: bool = True,
) -> Explanation:
    """Run the first method that fits the budget, and check it if given random numbers for that.

    `in_depth` adds what one reader of one answer needs: pairs, tested reasons, and sufficient and necessary sets.
    A caller with a test of its own for reasons turns `confirm_reasons` off.
    """
    if check is not None:
        question.budget.reserve_for_check(question.references, in_depth)
    tries = Tries(question, options, rng, check, with_pairs=in_depth)

    def draft(stage: drafts.Stage, run: Try) -> None:
        if in_depth and (listener := drafts.listener.get()):
            listener(stage, _explanation(question, tries, run, seed, {}))

    draft("answer", Try(*options[0], Attribution(np.zeros(question.size)), 0))
    run = tries.run(retry, partial(draft, "values"))
    findings: dict[str, Any] = {"check": run.check, "pairs": run.pairs or ()}
    if in_depth and check is not None and question.references:
        findings |= _confirm(question, run, check.spawn(1)[0], confirm_reasons)
    return _explanation(question, tries, run, seed, findings)


def _explanation(question: Question, tries: Tries, run: Try, seed: int, findings: dict[str, Any]) -> Explanation:
    answer, parts = question.answer, question.parts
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
        raw_output=answer.raw_output,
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
        cutoff=answer.cutoff,
        quantity=answer.quantity,
        foil=answer.foil,
        area=None if question.model.area is None else Raster(question.model.area.astype(np.uint8)),
        contrast=None if parts.contrasted is None else (parts.references, parts.contrasted),
        settings=settings,
        tried=tuple(tries.records),
        notes=parts.notes + answer.notes + tries.notes + attribution.notes,
        interactions=attribution.interactions,
        **findings,
        **parts.describe(),
        **parts.place(attribution.values, attribution.elements),
        **attribution.fields,
    )


def _confirm(question: Question, run: Try, rng: np.random.Generator, reasons: bool) -> dict[str, Any]:
    """The fields that the model itself bears out. Their calls count as the check's."""
    assert run.check
    values, findings = run.attribution.values, dict[str, Any]()
    question.budget.held = 0
    with question.predictor.checking():
        references = check_references(question, rng)
        question.predictor.expect(0, "Confirming")
        findings |= asdict(minimal_sets(question, values, references, rng))
        if reasons and (run.name not in METHODS or METHODS[run.name].gives_effects):
            findings["confirmed"] = confirm_parts(question, run.attribution, run.pairs or (), references)
        findings["confirmed_pairs"] = confirm_pairs(question, values, run.pairs or ())
    return findings | {"check": replace(run.check, calls=question.budget.checked)}
