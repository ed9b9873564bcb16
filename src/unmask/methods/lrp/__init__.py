"""Layer-wise relevance propagation (Bach et al. 2015), on the operations that a network runs.

The forward values stay as they are and only the gradient changes, so relevance is gradient times input. LRP is under
patent: all of it is in this folder, and nothing but the table of methods depends on it.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from unmask.core.attribution import Attribution
from unmask.core.calls import call
from unmask.core.errors import InputError, ModelError, listing
from unmask.core.gradients import Gradients
from unmask.core.question import Question
from unmask.core.readout import Readout
from unmask.methods.lrp.rules import Rules
from unmask.methods.settings import at_least

if TYPE_CHECKING:
    from unmask.methods.lrp.message_passing import Flow
    from unmask.methods.lrp.tracer import Tracer

_MATTERS = 0.1  # share of the relevance that operations without a rule may lose
_NODES, _SHARES = np.polynomial.legendre.leggauss(64)
_LARGE = ((0.9, "Nearly all"), (0.5, "Over half"), (0.25, "Over a quarter"))


@dataclass(frozen=True)
class LRP:
    """Hand the output back through the network, each operation sharing what it gets among its inputs.

    One pass forward and one back. The values are measured from an input of zeros, whatever the background. If the
    model normalises its own input, they are measured from zero after that.
    """

    #: For layers with weights. "auto" is gamma in a network that convolves pictures, and otherwise epsilon.
    rule: Literal["auto", "epsilon", "gamma", "z+"] = "auto"
    gamma: float = 0.25
    #: Added to the size of each layer's output before dividing by it. Above zero, it absorbs weak relevance.
    epsilon: float = 0.0
    #: The lowest and highest value that the input can take, to use the box rule on the first layer.
    box: tuple[float, float] | None = None
    #: "cp" holds attention weights and gates fixed, and conserves. "attnlrp" gives them half, and does not.
    attention: Literal["auto", "attnlrp", "cp"] = "auto"

    def __post_init__(self) -> None:
        at_least(self, gamma=0, epsilon=0)
        for name, choices in ("rule", ("auto", "epsilon", "gamma", "z+")), ("attention", ("auto", "attnlrp", "cp")):
            if getattr(self, name) not in choices:
                raise InputError(f"LRP's {name} is one of {listing(choices)}, not {getattr(self, name)!r}.")
        if self.box is not None and not (np.shape(self.box) == (2,) and self.box[0] < self.box[1]):
            raise InputError(f"LRP's box is the input's lowest and highest value, such as (0, 1), not {self.box!r}.")

    def __call__(self, question: Question, rng: np.random.Generator) -> Attribution:
        return _propagate(question, Rules(self.rule, self.gamma, self.epsilon, self.box, self.attention))


@dataclass(frozen=True)
class ExcitationBackprop:
    """The chance that a walk from the target, along positive contributions only, ends in each part (Zhang et al. 2018).

    It is the z+ rule with no share for biases. The values are shares: none is negative, and they add up to one.
    """

    def __call__(self, question: Question, rng: np.random.Generator) -> Attribution:
        found = _propagate(question, Rules("z+", 0, 0, None, "cp", excitation=True))
        if not (total := found.values.sum()):
            return replace(found, notes=(*found.notes, "No positive evidence for the target reaches the input."))
        note = "The values are shares of the evidence for the target, and add up to one."
        elements = None if found.elements is None else found.elements / total
        return replace(found, values=found.values / total, elements=elements, notes=(*found.notes, note))


def _propagate(question: Question, rules: Rules) -> Attribution:
    from unmask.methods.lrp.tracer import Tracer

    question.budget.need(2)  # one call is left for the base
    if question.model.input_kind == "graph":
        return call(question.model, _propagate_in_graph, question, rules)
    slopes, (weights, total) = Gradients(question), start(question, rules)
    tracer = Tracer(rules, slopes.embedded)
    gradient = slopes.at(slopes.point[None], _constant(weights), tracer.watching)[1]
    if rules.box and "rule for the first layer" not in rules.used:
        raise InputError("LRP's box rule needs a first layer that reads the input as it is given. Leave box out.")
    arrived = relevance = gradient * slopes.point + tracer.delivered()
    if rules.excitation:  # a norm's centring can leave a little below zero
        relevance = np.maximum(relevance.sum(axis=-1, keepdims=True) if slopes.embedded else relevance, 0)
    found = account(question, rules, tracer, total, arrived, slopes.attribution(relevance))
    finding = slopes.unreachable()
    return replace(found, notes=(*found.notes, finding), sound=False) if finding else found


def _propagate_in_graph(question: Question, rules: Rules) -> Attribution:
    from unmask.methods.lrp.message_passing import Flow

    if rules.box:
        raise InputError("LRP's box rule is for pixels, and does not apply to a graph. Leave box out.")
    rules.attention = "cp" if rules.attention == "auto" else rules.attention
    weights, total = start(question, rules)
    with Flow(question, rules, gated=question.parts.original().by_edge) as flow:
        values, arrived = graph_relevance(question, flow, weights, along_walks=False)
    values = np.maximum(values, 0) if rules.excitation else values
    return account(question, rules, flow.tracer, total, arrived, Attribution(values))


def graph_relevance(
    question: Question, flow: "Flow", weights: np.ndarray, along_walks: bool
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
    return parts.from_nodes(held) if along_walks and not parts.columns else parts.pool(relevance[None], None)[
        0
    ], relevance


def start(question: Question, rules: Rules) -> tuple[np.ndarray, float]:
    """Weights for the outputs, and the relevance that they give them."""
    readout, outputs = question.answer.readout, question.answer.outputs
    if rules.excitation:  # the walk starts from the target's own output alone
        return _own_output(readout, outputs), 1.0
    weights, neutral = _start(readout, outputs)
    return weights, float(np.sum(weights * (outputs - neutral)))


def account(
    question: Question, rules: Rules, tracer: "Tracer", total: float, relevance: np.ndarray, found: Attribution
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
        notes += (
            f"There is no rule for the operation{'s' * (len(lost) > 1)} {listing(lost)}, where relevance was lost or "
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
    named = sum(lost.values()) + cut
    if not rules.excitation and not tracer.unseen and abs(settings["relevance lost"]) - named > _LARGE[-1][0]:
        notes += (_loss_note(settings["relevance lost"], settings.get("attention") == "attnlrp"),)
    sound = named <= _MATTERS and (not tracer.unseen or abs(settings["relevance lost"]) <= _MATTERS)
    return replace(found, settings=settings, notes=notes, sound=sound)


def _loss_note(lost: float, attends: bool) -> str:
    causes = "AttnLRP's softmax, biases and other added constants" if attends else "biases and other added constants"
    if lost < 0:
        said = f"The values add up to well over the relevance at the output, because {causes} pull the other way."
    else:
        amount = next(words for least, words in _LARGE if lost > least)
        said = f"{amount} of the relevance did not reach the input: {causes} absorbed it."
    return f"{said} Compare the values with one another, not with the output."


def _constant(weights: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    return lambda outputs: weights


def _start(readout: Readout, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Weights for the outputs, and the outputs that hold no relevance.

    The weights are the score's mean slope between the two, so the relevance is the score less that of a network
    with nothing to say, on any scale. A softmax at the end keeps its own gradient, which leads back to the logits.
    """
    if readout.kind == "probability" and outputs.shape[1] > 1:
        logits = np.log(np.maximum(outputs, 1e-30))
        on_logits = replace(readout, kind="logits", scale="log-odds" if readout.scale == "log-odds" else "probability")
        weights = _start(on_logits, logits)[0]
        return weights / np.maximum(outputs, 1e-30), outputs - outputs * logits
    neutral = np.full_like(outputs, 0.5 * (readout.kind == "probability"))
    weights = (_SHARES / 2) @ readout.slope(neutral + (_NODES[:, None] + 1) / 2 * (outputs - neutral))
    return weights[None], neutral


def _own_output(readout: Readout, outputs: np.ndarray) -> np.ndarray:
    """Weights that put a relevance of one on the output that speaks most for the target."""
    slope = readout.slope(outputs)
    own = np.arange(outputs.shape[1]) == np.argmax(slope)
    return own * np.sign(slope) / np.maximum(np.abs(outputs), 1e-12)
