"""Say in plain words what an explanation's numbers support, and nothing more."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from statistics import NormalDist
from string import ascii_uppercase

import numpy as np
from scipy.special import expit

from unmask.core.cutoff import Cutoff
from unmask.numerics.pair_terms import Pair
from unmask.report.words import (
    cell_text,
    class_name,
    count,
    is_index,
    label,
    name,
    number,
    percent,
    plural,
    quote,
    series,
)
from unmask.workflows.check.page import axis_name
from unmask.workflows.explain.pair_wording import Member, pair_sentence
from unmask.workflows.explain.result import Explanation, Label

Z95 = 1.96
#: A longer set of parts is counted, not listed.
MOST_LISTED = 5
#: Methods whose values say how the output would respond to a small change, not what a part contributed.
_SENSITIVITIES = ("gradient", "smoothgrad")
_MASKS = ("gnn_explainer", "pg_explainer")
#: Methods whose values are not amounts of the output, and what they are instead.
_AXIS_NAMES = {
    "lrp": "relevance",
    "gnn_lrp": "relevance",
    **dict.fromkeys(_MASKS, "mask"),
    "excitation_backprop": "share of the evidence",
    "grad_cam": "evidence",
    "guided_backprop": "guided gradient",
}
#: An untested part under this share of the strongest is not worth a sentence.
_SLIGHT = 0.05
_EACH_SIDE, _SAID_PAIRS = 3, 3
_LONG_NAME = 24
_WARNINGS = {
    "weak": "These reasons match the model only in part.",
    "unfaithful": "These reasons failed the check, and may have little to do with how the model decided.",
    "inconclusive": "The check could not confirm these reasons.",
    None: "These reasons have not been checked.",
}


class Narrator:
    """Ranks the parts of one explanation, and puts them into sentences."""

    def __init__(self, explanation: Explanation) -> None:
        self.e = e = explanation
        #: The values, or zeros when all of them are rounding noise beside the output.
        self.values = e.values.copy() if np.abs(e.values).max() > 1e-14 * abs(e.output) else np.zeros(len(e.parts))
        if e.errors is not None and not e.exact:  # a fit leaves a trace on the parts that the model ignores
            self.values[np.abs(self.values) < 1e-6 * np.abs(self.values).max()] = 0
        self.sizes = np.abs(self.values)
        self.order = np.argsort(-self.sizes, kind="stable")
        self.errors = np.zeros(len(e.parts)) if e.errors is None else e.errors
        self.peak = float(self.sizes.max())
        # The largest of many noisy values always looks real, so the 5% risk is shared among the parts.
        self.clear = self.sizes > NormalDist().inv_cdf(1 - 0.025 / len(e.parts)) * self.errors
        self.clear[list(e.confirmed or ())] = True
        self.has_noisy_parts = not self.clear[self.sizes > 0].all()
        if e.confirmed is None:
            is_reason = self.clear & (self.sizes >= _SLIGHT * self.peak)
        else:
            is_reason = np.isin(np.arange(len(e.parts)), e.confirmed) & (self.sizes > 0)
        #: The parts that are worth a sentence, strongest first.
        self.named = self.order[is_reason[self.order]]
        #: The confirmed pairs, strongest first, by the letter that tags each one in drawings.
        self.pairs = dict(zip(ascii_uppercase, (e.pairs[i] for i in sorted(e.confirmed_pairs or ())), strict=False))
        #: The sets, or () where there is none that leaves out any part.
        self.sufficient, self.necessary = (
            members if members and len(members) < len(e.parts) else () for members in (e.sufficient, e.necessary)
        )
        if e.default_answer and "background rows" not in e.settings:
            self.sufficient = ()  # the empty set is sufficient too, so any other would be arbitrary
        self.sensitivity = e.method in _SENSITIVITIES
        #: At an embedding, a sensitivity is the length of a gradient, and so has no direction.
        self.unsigned = self.sensitivity and bool(e.values.min() >= 0)
        scale = e.quantity.name if e.quantity and e.scale == "raw" else axis_name(e.scale)
        self.axis = _AXIS_NAMES.get(e.method, f"gradient of the {scale}" if self.sensitivity else scale)
        self.is_mask = e.method in _MASKS
        self.classifies = (e.prediction is not None or e.multi_label) and e.target is not None
        #: Whether the values start from a base that may lie on either side of a cut-off, so that they need not
        #: account for the decision.
        self.explains_probability = bool(e.cutoff and not e.contrast)
        #: What a regressor predicts, to follow "the".
        self.quantity = e.quantity.name if e.quantity else "output"
        #: Whether the output is the target's score less the foil's. A text's probability is its share of the two.
        self.is_lead = e.foil is not None and not (e.scale == "probability" and {"foil ids", "foil"} & set(e.settings))
        if e.foil is not None:
            wording = "lead of {} over {}" if self.is_lead else "probability of {} rather than {}"
            self.quantity = wording.format(self.label_name(e.target), self.label_name(e.foil))
        #: Whether the values are amounts of what the model predicts, and so mean something to anyone.
        self.in_output_units = e.additive and e.scale == "raw" and not self.classifies
        self.verdict = e.check.verdict if e.check else None
        #: Whether nothing vouches for the values' exact sizes, in sentences that claim to be tested.
        self._rough = e.confirmed is not None and e.errors is None and self.verdict != "faithful"
        self.unit = label(e.unit)
        self.units = plural(self.unit)
        self._uses = Counter(e.parts)
        self.shortfall = e.output - e.base - float(e.values.sum())
        self.adds_up = e.additive and abs(self.shortfall) <= 0.005 * self.sizes.sum() + 1e-9 * abs(e.output)
        #: Whether the exponentials of the values multiply the base up to the model's output.
        self.multiplies = self.adds_up and e.scale == "log"

    def short(self, target: Label | None) -> Label | None:
        """The first of an image class's many names, unless another class in the result starts with it too."""
        if self.e.picture is None or not isinstance(target, str) or len(target) <= _LONG_NAME:
            return target
        first = target.partition(", ")[0]
        others = {self.e.target, self.e.prediction, *(other for other, _ in self.e.probabilities)} - {target}
        return target if any(str(other).partition(", ")[0] == first for other in others) else first

    def label_name(self, target: Label | None) -> str:
        if self.e.multi_label and target is not None:
            return name(f"label {target}") if is_index(target) else f"the label {quote(self.short(target))}"
        return class_name(self.short(target))

    @property
    def sides(self) -> tuple[str, str]:
        """What a negative and a positive value mean."""
        if self.unsigned:
            return "", "more sensitive"
        if self.is_mask:
            return "", "needed for the answer"
        target = self.e.target
        if "answer ids" in self.e.settings and len(str(target)) > _LONG_NAME and not self.sensitivity:
            return "against that answer", "toward that answer"
        if self.sensitivity:
            score = f"the score for {self.label_name(target)}" if self.classifies else f"the {self.quantity}"
            score = score if self.e.foil is None else f"the {self.quantity}"
            return f"an increase lowers {score}", "an increase raises it"
        if self.explains_probability:
            return f"lowers the probability of {self.label_name(target)}", "raises it"
        if self.classifies and self.e.foil is not None:
            return f"toward {self.label_name(self.e.foil)}", f"toward {self.label_name(target)}"
        if self.classifies:
            return f"against {self.label_name(target)}", f"toward {self.label_name(target)}"
        if self._scores_anomalies:
            return "more unusual", "more ordinary"
        return f"lowers the {self.quantity}", f"raises the {self.quantity}"

    @property
    def _scores_anomalies(self) -> bool:
        return self.e.quantity is not None and self.e.quantity.kind == "anomaly"

    @property
    def measure(self) -> str:
        """What `base` and `output` are amounts of, on the scales that a plain reader knows."""
        if self.e.scale != "probability" or self.e.foil is not None:
            return f"the {self.quantity}"
        return f"the probability of {self.label_name(self.e.target)}" if self.classifies else "the probability"

    def answer(self) -> str:
        """The model's answer as a headline."""
        e = self.e
        node = f" for node {e.graph.focus}" if e.graph and e.graph.focus is not None else ""
        node = f" for {label(e.graph.subject, 120)}" if e.graph and e.graph.subject else node
        if e.multi_label:
            verb = "gave" if e.prediction == e.target else "did not give"
            return f"The model {verb} {self.label_name(e.target)}{node}"
        if e.prediction is not None:
            return f"The model answered {class_name(self.short(e.prediction))}{node}"
        output = e.output if e.raw_output is None else e.raw_output
        amount = name(percent(output) if e.scale == "probability" else number(output, digits=4))
        if self._scores_anomalies:
            return f"The model finds {'an' if e.output < 0 else 'no'} anomaly: its {self.quantity} is {amount}"
        if e.area is not None:
            return f"The {self.quantity} {self.label_name(e.target)} is {amount}"
        if e.quantity or e.foil is not None:
            return f"The {self.quantity} is {amount}"
        if e.target is None:
            return f"The model's output{node} is {amount}"
        which = f"number {e.target}" if is_index(e.target) else f"for {quote(e.target)}"
        return f"The model's output {which}{node} is {amount}"

    def context(self) -> Iterator[str]:
        """What belongs right under the headline."""
        e = self.e
        chances = dict(e.probabilities)
        if e.multi_label and e.target in chances:
            yield f"It decides on each label separately. Its probability for this one is {percent(chances[e.target])}."
        elif e.cutoff and e.target in chances:
            yield e.cutoff.sentence(e.cutoff.shown(chances[e.target], e.target))
        elif e.prediction in chances:
            yield f"Its probability for this answer is {percent(chances[e.prediction])}."
        if self.classifies and e.target != e.prediction and not e.multi_label:
            chance = f" ({percent(chances[e.target])})" if e.target in chances else ""
            yield f"The reasons below are about {class_name(self.short(e.target))}{chance}, which it did not choose."
        if self.classifies and e.foil is not None:
            chance = f" ({percent(chances[e.foil])})" if e.foil in chances else ""
            yield f"The reasons weigh {self.label_name(e.target)} against {self.label_name(e.foil)}{chance} alone."
        if e.cutoff:
            yield from self._comparison(e.cutoff)
        elif self._pushes_against_answer:
            yield (
                f"On balance the {self.units} push against this answer: with all of them removed, the model favours "
                "it more. So they explain how sure it is, and not why it chose this."
            )
        if e.quantity:
            yield e.quantity.meaning
        if e.unseen and e.text:
            yield f"It never saw {e.unseen[1] - e.unseen[0]:,} of the text's {len(e.text):,} characters."

    @property
    def _pushes_against_answer(self) -> bool:
        e = self.e
        of_answer = self.classifies and e.target == e.prediction and e.foil is None
        return of_answer and self.adds_up and e.base - e.output > _SLIGHT * self.peak > 0

    def _comparison(self, cutoff: Cutoff) -> Iterator[str]:
        """What a decision is compared with, or that the values do not account for it."""
        e = self.e
        if e.contrast:
            rows = f"{e.contrast[0]:,} of {count(e.contrast[1], 'background row')}"
            yield f"The reasons compare it with the {rows} that got {self.label_name(cutoff.other(e.prediction))}."
        elif e.additive and e.scale in ("probability", "log-odds"):
            start = e.base if e.scale == "probability" else float(expit(e.base))
            if (start > cutoff.on(e.target)) == (e.target == e.prediction):
                yield (
                    f"With every {self.unit} removed it is already {cutoff.against(cutoff.shown(start, e.target))}, "
                    "so the reasons explain the probability and not the decision."
                )
        elif e.additive and (e.output > e.base) != (e.target == e.prediction):
            yield "The reasons lead toward the cut-off, so they explain the probability and not the decision."

    def no_signal(self) -> str:
        return f"There is no signal: every {self.unit} scored zero, so none can be named as a reason."

    def caption(self, *sentences: str) -> str:
        """The caption of values drawn on the input: any sentences that are not empty, and notes on noise and pairs."""
        noise = f"{self.units.capitalize()} whose effect could be noise are left unmarked."
        return " ".join(filter(None, [*sentences, noise if self.has_noisy_parts else "", self.pair_key]))

    @property
    def pair_key(self) -> str:
        return f"Each letter marks two {self.units} that act together." if self.pairs else ""

    def tags(self, index: int) -> str:
        """The letters of the confirmed pairs that a part is in."""
        return "".join(letter for letter, pair in self.pairs.items() if index in pair[:2])

    @property
    def paired(self) -> list[int]:
        return list(dict.fromkeys(member for pair in self.pairs.values() for member in pair[:2]))

    @property
    def mentioned(self) -> set[int]:
        """The parts that a sentence may name: the first on each side, and the members of pairs and of short sets."""
        sides = [self.named[sign * self.values[self.named] > 0][:_EACH_SIDE].tolist() for sign in (1, -1)]
        listed = [members for members in (self.sufficient, self.necessary) if len(members) <= MOST_LISTED]
        return set(self.paired).union(*sides, *listed)

    def reasons(self) -> tuple[str, ...]:
        """The named parts and the confirmed pairs in sentences, or why there are none."""
        named, tested = self.named, self.e.confirmed is not None
        pairs = [self.pair(pair) for pair in list(self.pairs.values())[:_SAID_PAIRS]]
        if not (self.peak and len(named)):
            return hedged(pairs, self.verdict, tested) if pairs else (self._no_reason(),)
        if self.sensitivity:
            claims = [f"The model is sensitive to small changes in {self.listing(named[:_EACH_SIDE])}."]
        elif self.is_mask:
            claims = [f"To keep its answer, the model needs {self.listing(named[:_EACH_SIDE])} most."]
        else:
            claims = self._pushes(named)
        return hedged(claims + pairs, self.verdict, tested)

    def _no_reason(self) -> str:
        if not self.peak:
            return self.no_signal()
        if self.e.confirmed is None:
            return f"No {self.unit} stands out from the noise in the estimate. A larger budget may show one."
        return (
            f"No single {self.unit} could be confirmed as a reason, so none is named. A larger budget, or fewer and "
            "larger parts, may show one."
        )

    @property
    def directions(self) -> tuple[str, str]:
        """Where a negative and a positive value push."""
        if self.explains_probability:
            chance = f"probability of {self.label_name(self.e.target)}"
            return f"toward a lower {chance}", f"toward a higher {chance}"
        if self._scores_anomalies:
            return "toward unusual", "toward ordinary"
        return self.sides if self.classifies else ("downward", "upward")

    def pair(self, pair: Pair) -> str:
        """A sentence on how two parts act together. Values in a unit of their own say nothing of either alone."""
        margins = Z95 * self.errors if self.e.additive and not self._rough else np.full(len(self.errors), np.inf)
        first, second = (Member(self.part(i), float(self.values[i]), float(margins[i])) for i in pair[:2])
        sentence = pair_sentence(first, second, pair[2], self.directions)
        # "node 2" takes a capital at the start; the user's own names keep their case.
        return re.sub(rf"^\u2068?{re.escape(self.unit)} ", lambda start: start[0].title(), sentence)

    def _pushes(self, named: np.ndarray) -> list[str]:
        """A sentence for each side, that of the largest reason first."""
        claims = []
        for sign in (1, -1) if self.values[named[0]] > 0 else (-1, 1):
            side, push = named[sign * self.values[named] > 0][:_EACH_SIDE], self.directions[sign > 0]
            if len(side) > 1 and not self._rough and self._leads(side[0]):
                first, others = self.part(side[0]), self.listing(side[1:])
                claims.append(f"The strongest push {push} came from {first}, helped by {others}.")
            elif len(side):
                pushed = "model" if self.classifies else self.quantity
                claims.append(f"The {pushed} was pushed {push} by {self.listing(side)}.")
        return claims

    def _leads(self, first: int) -> bool:
        """Whether a part is ahead of every other on its side by more than the errors, and than rounding."""
        lead = self.sizes[first] - np.sign(self.e.values[first]) * self.e.values
        doubt = np.maximum(Z95 * np.hypot(self.errors, self.errors[first]), 0.01 * self.sizes[first])
        return bool(np.delete(lead > doubt, first).all())

    def listing(self, indices: Iterable[int]) -> str:
        return series([self.part(index) for index in indices])

    def part(self, index: int) -> str:
        """A part as a sentence names it."""
        e = self.e
        text = name(e.parts[index]) if e.text is None else quote(e.parts[index])
        if e.edges is not None:
            text = f"edge {text}"
        detail = self.detail(index)
        return f"{text} ({detail})" if detail else text

    def detail(self, index: int) -> str:
        """What the input holds in a part or, for a label that repeats, which one it is."""
        if self.e.data is None:
            return f"{self.unit} {index + 1:,}" if self._uses[self.e.parts[index]] > 1 else ""
        return cell_text(self.e.data[index], column=self.e.parts[index])


def hedged(claims: list[str], verdict: str | None, confirmed: bool = False) -> tuple[str, ...]:
    """Claims, after a warning unless they passed the check. `confirmed` claims were each tested by themselves."""
    if verdict == "faithful":
        return tuple(claims)
    if confirmed:
        return "The explanation as a whole did not pass the check, but removals bear out this much:", *claims
    return f"{_WARNINGS[verdict]} Taken at face value, they say:", *claims
