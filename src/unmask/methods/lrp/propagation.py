"""Run one LRP pass: seed the relevance at the outputs, propagate it, and report what was lost on the way."""

from dataclasses import replace
from typing import Any

import numpy as np

from unmask.core.attribution import Attribution
from unmask.core.calls import call
from unmask.core.errors import InputError, ModelError, listing
from unmask.core.gradients import Gradients
from unmask.core.question import Question
from unmask.core.readout import Readout
from unmask.methods.lrp.message_passing import GraphRelevance
from unmask.methods.lrp.rules import Rules
from unmask.methods.lrp.tracer import Tracer

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(64)
_LOSS_WORDS = ((0.9, "Nearly all"), (0.5, "Over half"), (0.25, "Over a quarter"))


def propagate(question: Question, rules: Rules) -> Attribution:
    question.budget.need(2)  # one call is left for the base
    if question.model.input_kind == "graph":
        return call(question.model, _propagate_in_graph, question, rules)
    gradients = Gradients(question)
    weights, total = initial_relevance(question, rules)
    tracer = Tracer(rules, gradients.embedded)
    gradient = gradients.at(gradients.point[None], lambda _: weights, tracer.watching)[1]
    if rules.box and "rule for the first layer" not in rules.used:
        raise InputError("LRP's box rule needs a first layer that reads the input as it is given. Leave box out.")
    arrived = relevance = gradient * gradients.point + tracer.delivered()
    if rules.excitation:  # a norm's centring can leave a little below zero
        relevance = np.maximum(relevance.sum(axis=-1, keepdims=True) if gradients.embedded else relevance, 0)
    attribution = report_conservation(question, rules, tracer, total, arrived, gradients.attribution(relevance))
    finding = gradients.unreachable()
    return replace(attribution, notes=(*attribution.notes, finding)) if finding else attribution


def _propagate_in_graph(question: Question, rules: Rules) -> Attribution:
    if rules.box:
        raise InputError("LRP's box rule is for pixels, and does not apply to a graph. Leave box out.")
    rules.attention = "cp" if rules.attention == "auto" else rules.attention
    weights, total = initial_relevance(question, rules)
    with GraphRelevance(question, rules, gated=question.parts.original().by_edge) as flow:
        values, arrived = graph_relevance(question, flow, weights, along_walks=False)
    values = np.maximum(values, 0) if rules.excitation else values
    return report_conservation(question, rules, flow.tracer, total, arrived, Attribution(values))


def graph_relevance(
    question: Question, flow: GraphRelevance, weights: np.ndarray, along_walks: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The parts' values, and the relevance at the input. An edge gets what crosses it."""
    parts: Any = question.parts
    if parts.by_edge and not parts.graph.steps:
        raise ModelError(
            f'{question.model.name} runs no MessagePassing layer, so no relevance crosses edges. Use "shapley".'
        )
    relevance, crossing, held = flow.totals(weights)
    if parts.by_edge:
        return parts.from_edges(crossing), relevance
    if along_walks and not parts.columns:
        return parts.from_nodes(held), relevance
    return parts.pool(relevance[None], None)[0], relevance


def initial_relevance(question: Question, rules: Rules) -> tuple[np.ndarray, float]:
    """Weights for the outputs, and the relevance that they give them."""
    readout, outputs = question.answer.readout, question.answer.outputs
    if rules.excitation:  # the walk starts from the target's own output alone
        return _target_output_weights(readout, outputs), 1.0
    weights, neutral = _output_weights(readout, outputs)
    return weights, float(np.sum(weights * (outputs - neutral)))


def report_conservation(
    question: Question, rules: Rules, tracer: Tracer, total: float, relevance: np.ndarray, attribution: Attribution
) -> Attribution:
    """The attribution, with a record of where relevance was lost on its way to the input."""
    if question.answer.readout.kind != "probability" and not rules.excitation:
        total = tracer.total  # a language model's logits lie behind the outputs
    arrived = float(relevance.sum(dtype=float))
    size = max(abs(total), 1e-3 * float(np.abs(relevance).sum(dtype=float)), 1e-30)
    settings = rules.used | {"relevance at the output": total, "relevance at the input": arrived}
    settings["relevance lost"] = (total - arrived) / (np.copysign(size, total))
    lost = {name: abs(amount) / size for name, amount in tracer.losses().items()}
    notes: tuple[str, ...] = ()
    if lost:
        settings["without a rule"] = ", ".join(lost)
        noun = "operations" if len(lost) > 1 else "operation"
        notes += (
            f"There is no rule for the {noun} {listing(lost)}, where relevance was lost or "
            f"made up: {sum(lost.values()):.1%} of the total.",
        )
    if tracer.unseen:
        settings["unseen"] = ", ".join(tracer.unseen)
        notes += (
            f"Part of the network is compiled or has a gradient of its own ({listing(tracer.unseen)}), so no rule "
            f"could be applied there. In all, {settings['relevance lost']:.1%} of the relevance was lost.",
        )
    if (cut := abs(sum(tracer.cut)) / size) > 0.01:
        settings["relevance lost without gradients"] = cut
        notes += (
            "Part of the network runs under no_grad, is detached or reads the input as whole numbers, and "
            f"{cut:.1%} of the relevance went there. "
            'The values leave out what it does; "shapley" does not.',
        )
    accounted = sum(lost.values()) + cut
    if not rules.excitation and not tracer.unseen and abs(settings["relevance lost"]) - accounted > _LOSS_WORDS[-1][0]:
        notes += (_loss_note(settings["relevance lost"], settings.get("attention") == "attnlrp"),)
    return replace(attribution, settings=settings, notes=notes)


def _loss_note(lost: float, attends: bool) -> str:
    causes = "AttnLRP's softmax, biases and other added constants" if attends else "biases and other added constants"
    if lost < 0:
        summary = f"The values add up to well over the relevance at the output, because {causes} pull the other way."
    else:
        amount = next(words for least, words in _LOSS_WORDS if lost > least)
        summary = f"{amount} of the relevance did not reach the input: {causes} absorbed it."
    return f"{summary} Compare the values with one another, not with the output."


def _output_weights(readout: Readout, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Weights for the outputs, and the outputs that hold no relevance.

    The weights are the score's mean slope between the two, so the relevance is the score less that of neutral
    outputs, on any scale. A softmax at the end keeps its own gradient, which leads back to the logits.
    """
    if readout.kind == "probability" and outputs.shape[1] > 1:
        logits = np.log(np.maximum(outputs, 1e-30))
        on_logits = replace(readout, kind="logits", scale="log-odds" if readout.scale == "log-odds" else "probability")
        weights = _output_weights(on_logits, logits)[0]
        return weights / np.maximum(outputs, 1e-30), outputs - outputs * logits
    neutral = np.full_like(outputs, 0.5 if readout.kind == "probability" else 0)
    weights = (_WEIGHTS / 2) @ readout.gradient(neutral + (_NODES[:, None] + 1) / 2 * (outputs - neutral))
    return weights[None], neutral


def _target_output_weights(readout: Readout, outputs: np.ndarray) -> np.ndarray:
    """Weights that put a relevance of one on the output that counts most for the target."""
    slope = readout.gradient(outputs)
    is_target = np.arange(outputs.shape[1]) == np.argmax(slope)
    return is_target * np.sign(slope) / np.maximum(np.abs(outputs), 1e-12)
