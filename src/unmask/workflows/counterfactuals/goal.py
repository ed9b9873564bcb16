"""The answer that is wanted, and how far a model's outputs are from it."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
from scipy.special import expit, logit

from unmask.core.answer import Answer
from unmask.core.cutoff import TIE
from unmask.core.decisions import decided_classes, given_labels
from unmask.core.errors import InputError
from unmask.core.model import Label
from unmask.core.predictor import Predictor
from unmask.core.readout import Readout, per_class

_TINIEST = 1e-300
_NETWORK_SLACK = 1e-5  # a network's last digits depend on its batch, so an answer must clear the line by this much
_LOG_ODDS = float(logit(0.55))  # the default margin: 55% for a cut-off of 50%, 17% for one of 20%
_SPREADS = 0.1  # the default margin of a quantity, in standard deviations of the model's outputs


def read_answer(predictor: Predictor, target: Any, batch: Any) -> Answer:
    """The model's answer to a batch of one."""
    model, (output, span) = predictor.model, _split_target(target)
    scale = "raw" if span or model.output == "raw" else "probability" if model.output else "auto"
    return predictor.answer(batch, output, scale, classes=not span)


def answers_like(predictor: Predictor, answer: Answer, target: Any, batch: Any) -> list[Answer]:
    """The answer to each of a batch of inputs, read as `answer` was. Not for a model that gives several labels."""
    answers, is_open = [], _split_target(target)[0] is None
    for outputs, chosen in zip(*predictor.predictions(answer, batch)[:2], strict=True):
        fields: dict[str, Any] = {"outputs": outputs[None]}
        if answer.prediction is not None:
            fields["prediction"] = answer.labels[chosen]
        if answer.prediction is not None and is_open:
            fields |= {"target": answer.labels[chosen], "readout": replace(answer.readout, index=int(chosen))}
        answers.append(replace(answer, **fields))
    return answers


class Goal:
    """A class, any class but the present one, the other side of one label, or a range of one output."""

    def __init__(
        self, predictor: Predictor, answer: Answer, target: Any, confidence: float | None, margin: float | None
    ) -> None:
        model = predictor.model
        self._predictor, self.model, self.confidence, self.answer = predictor, model, confidence, answer
        output, self.span = _split_target(target)
        self.kind = "multi-label" if answer.multi_label else answer.readout.kind
        self.index, self.target, self.notes = answer.readout.index, answer.target, answer.notes
        self.outputs, self.width = answer.outputs, answer.outputs.shape[1]
        self.labels: tuple[Label, ...] = answer.labels or (0,)
        if (
            self.kind == "probability"
            and model.output is None
            and model.decide is None
            and not (self.span or answer.cutoff)
        ):
            self.notes += ("The model's outputs add up to 1, so they were read as the probabilities of classes.",)
        self._check_target(output)
        #: Whether the goal is to leave the class at `index`, not to reach it.
        self.away = self.span is None and target is None and len(self.labels) > 2
        if self.kind == "multi-label":
            self.away = answer.prediction == answer.target
        elif self.span is None and target is None and not self.away:
            self.index = 1 - self.index
            self.target = self.labels[self.index]
        #: That class's position among the scores.
        self._contested = 1 if self.kind == "multi-label" else self.index
        #: The log-odds of the second class at which a model with a cut-off chooses it.
        self.cutoff_odds = 0.0 if answer.threshold is None else float(logit(answer.threshold))
        #: The lead that a robust answer must have. A quantity's default waits for `scale_margin`.
        self.clearance, self._has_default_margin = self._clearance(margin), margin is None
        self._slack = _NETWORK_SLACK if model.is_network else 0.0
        chosen = np.array([self.labels.index(answer.prediction) if answer.prediction is not None else 0])
        if answer.multi_label:  # a contest of no against yes
            chosen = np.array([int(self.away)])
        #: Whether the model was seen to choose a class against its outputs and its known cut-off.
        self.has_own_rule = self._overrules(answer.outputs, chosen)
        self.before = self.outcome(answer.outputs[0], int(chosen[0]))
        self.gap = float(self.margin(answer.outputs)[0])
        self.is_met = bool(self._reached(answer.outputs, chosen, 0)[0])

    def refuse_if_met(self) -> None:
        if self.is_met:
            present = f"{self.before[1]:g}, in that range" if self.span else repr(self.target)
            raise InputError(
                f"The model's answer is already {present}, so nothing has to change. Choose another target."
            )

    @property
    def line(self) -> float:
        """The log-odds of the wanted class, against the next, from which the model chooses it."""
        return self.cutoff_odds if self.index else -self.cutoff_odds

    def _clearance(self, margin: float | None) -> float:
        if margin is None:
            return 0.0 if self.span else _LOG_ODDS
        has_odds = self.kind not in ("raw", "margin")
        room = (self.span[1] - self.span[0]) / 2 if self.span else expit(-self.line) if has_odds else np.inf
        if not isinstance(margin, Real) or not (margin == 0 or 0 < margin < room):
            unit = "a probability" if has_odds else "in the units of the model's output"
            raise InputError(f"The margin is {unit}, from 0 to under {room:g} for this target, not {margin!r}.")
        return float(logit(expit(self.line) + margin) - self.line if has_odds and margin else margin)

    def scale_margin(self, outputs: np.ndarray) -> None:
        """Size a quantity's default margin by the outputs for real rows. Whole numbers get none."""
        if not (self.span and self._has_default_margin):
            return
        values = outputs[:, self.index][np.isfinite(outputs[:, self.index])]
        if (values % 1).any():
            self.clearance = min(float(f"{_SPREADS * values.std():.1g}"), (self.span[1] - self.span[0]) / 4)

    @property
    def stated_margin(self) -> float:
        """The clearance in the units of the `margin` argument. Where the line is not known, there is none."""
        if self.has_own_rule:
            return 0.0
        if self.kind in ("raw", "margin"):
            return self.clearance
        return round(float(expit(self.line + self.clearance) - expit(self.line)), 12)

    def _check_target(self, output: Any) -> None:
        if self.span is None and self.kind == "raw":
            raise InputError(
                f"{self.model.name} predicts a quantity, so say which range is wanted: target=(low, high), with None "
                "for an open end, or --target LOW:HIGH. If it is a classifier, say what it returns: "
                'unmask.wrap(model, output="probability") or "logits".'
            )
        if self.span and self.kind != "raw":
            raise InputError(
                f"{self.model.name} chooses a class, so the target is a label and not a range. "
                "To ask for a least probability, add confidence."
            )
        if self.span and self.width > 1 and output is None:
            raise InputError(f"{self.model.name} has {self.width} outputs. Name one: target={{0: (low, high)}}.")
        if self.span is None and len(self.labels) < 2 and self.kind != "multi-label":
            raise InputError(f"{self.model.name} knows only one class, so its answer cannot change.")
        if self.confidence is not None:
            if not isinstance(self.confidence, Real) or not 0 < self.confidence < 1:
                raise InputError(f"The confidence is a probability between 0 and 1, not {self.confidence!r}.")
            if self.kind in ("raw", "margin"):
                raise InputError(f"{self.model.name} gives no probabilities, so a confidence cannot be asked for.")

    def _scores(self, outputs: np.ndarray) -> np.ndarray:
        """(rows, classes): log-probabilities, or margins. One label of many is a contest of no against yes."""
        kind = self.answer.readout.kind
        if self.kind == "multi-label":
            outputs = outputs[:, [self.index]]
            outputs, kind = (outputs.clip(1e-12, 1 - 1e-12), kind) if kind == "probability" else (outputs, "logits")
        scores = per_class(outputs, kind)
        if kind == "probability":
            return np.log(np.maximum(scores, _TINIEST))
        return scores if kind == "margin" else scores - np.logaddexp.reduce(scores, axis=1, keepdims=True)

    def _wanted(self, classes: int) -> np.ndarray:
        """Whether each class meets the goal."""
        return (np.arange(classes) == self._contested) != self.away

    def _contest(self, outputs: np.ndarray) -> np.ndarray:
        """The scores, shifted so that the largest is the class that the cut-off chooses."""
        scores = self._scores(outputs)
        return scores - [0, self.cutoff_odds] if self.cutoff_odds else scores

    def lead(self, outputs: np.ndarray) -> np.ndarray:
        """How far past the line the outputs are: in log-odds, or else in their own units."""
        if self.span:
            return np.minimum(outputs[:, self.index] - self.span[0], self.span[1] - outputs[:, self.index])
        scores = self._contest(outputs)
        wanted = self._wanted(scores.shape[1])
        return scores[:, wanted].max(axis=1) - scores[:, ~wanted].max(axis=1)

    def margin(self, outputs: np.ndarray, lead: np.ndarray | None = None) -> np.ndarray:
        """Positive where the goal is met, and larger the more clearly. It steers the search."""
        lead = self.lead(outputs) if lead is None else lead
        if self.confidence is not None:
            scores = self._scores(outputs)
            lead = np.minimum(lead, scores[:, self._wanted(scores.shape[1])].max(axis=1) - np.log(self.confidence))
        return lead if self.span else np.arcsinh(lead)  # a forest's zero probability should not dwarf every other step

    def progress(self, outputs: np.ndarray) -> np.ndarray:
        """Rises in the direction from the input's answer to the wanted one, also past the far end of a range."""
        if self.span:
            return outputs[:, self.index] * (1 if self.outputs[0, self.index] < self.span[0] else -1)
        return expit(self.lead(outputs))

    def gradient(self, outputs: np.ndarray) -> np.ndarray:
        """The derivative of the margin in each output, by central differences on the outputs that can matter."""
        gradients = np.zeros_like(outputs)
        for column in {self.index % self.width, *np.argsort(-outputs, axis=1)[:, :2].ravel().tolist()}:
            step = np.zeros_like(outputs)
            values = outputs[:, column]
            step[:, column] = 1e-6 * (
                np.minimum(values, 1 - values) if self.kind == "probability" else 1 + np.abs(values)
            )
            rise = self.margin(outputs + step) - self.margin(outputs - step)
            gradients[:, column] = rise / np.maximum(2 * step[:, column], 1e-30)
        return gradients

    def _reached(self, outputs: np.ndarray, chosen: np.ndarray, slack: float) -> np.ndarray:
        if self.span:
            return self.margin(outputs) >= slack * np.abs(outputs[:, self.index])
        met = (chosen == self._contested) != self.away
        if self.confidence is not None:
            met &= self._scores(outputs)[np.arange(len(outputs)), chosen] >= np.log(self.confidence)
        return met & (self.margin(outputs) > slack) if slack else met

    def ask(self, batch: Any, count: int, predictor: Predictor | None = None) -> tuple[np.ndarray, np.ndarray | None]:
        """The model's outputs, and the class that it chooses where they do not tell that."""
        model, chosen = self.model, None
        if model.decide and self.kind == "multi-label":
            chosen = given_labels(model, batch)[:, self.index].astype(int)
        elif model.decide:
            chosen = decided_classes(model, batch, self.labels)
        return (predictor or self._predictor).outputs(batch, count, like=self.answer), chosen

    def _overrules(self, outputs: np.ndarray, chosen: np.ndarray) -> bool:
        """Whether any row's chosen class is not the one that its outputs imply."""
        if self.span:
            return False
        finite = np.isfinite(outputs).all(axis=1)
        scores = self._contest(outputs[finite])
        return bool((scores[np.arange(len(scores)), chosen[finite]] < scores.max(axis=1) - TIE).any())

    def judge(
        self, outputs: np.ndarray, chosen: np.ndarray | None = None, final: bool = False
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The outputs, the chosen classes, and whether they meet the goal. Unless `final`, a network needs slack."""
        self.has_own_rule |= chosen is not None and self._overrules(outputs, chosen)
        finite = np.isfinite(outputs).all(axis=1)
        outputs = np.where(finite[:, None], outputs, np.nan)
        if self.kind == "probability":
            Readout("probability", "probability", 0)(outputs[finite])  # it refuses what is no probability
        with np.errstate(invalid="ignore"):
            if chosen is None:
                chosen = np.zeros(len(outputs), int) if self.span else self._contest(outputs).argmax(axis=1)
            return outputs, chosen, finite & self._reached(outputs, chosen, 0 if final else self._slack)

    @property
    def wanted_label(self) -> Label | None:
        """The class to reach; None if any other than the present one will do."""
        if self.kind == "multi-label":
            return self.outcome(self.outputs[0], int(not self.away))[0]
        return None if self.away else self.target

    def outcome(self, outputs: np.ndarray, chosen: int) -> tuple[Label | None, float | None]:
        """One input's class and its probability, or else its predicted quantity."""
        if self.span:
            return None, float(outputs[self.index])
        scores = self._scores(outputs[None])[0]
        if self.kind == "multi-label":
            return f"{'' if chosen else 'not '}{self.labels[self.index]}", float(np.exp(scores[chosen]))
        return self.labels[chosen], None if self.kind == "margin" else float(np.exp(scores[chosen]))


def _split_target(target: Any) -> tuple[Any, tuple[float, float] | None]:
    """The class or output that a target names, and its range."""
    output = None
    if isinstance(target, Mapping) and len(target) == 1:
        ((output, target),) = target.items()
    elif not isinstance(target, tuple | list) and np.ndim(target) == 0:
        return target, None
    return output, bounds(target, "A target range")


def bounds(given: Any, what: str) -> tuple[float, float]:
    try:
        low, high = [given] if isinstance(given, str) else given
        low, high = -np.inf if low is None else float(low), np.inf if high is None else float(high)
    except (TypeError, ValueError):
        low = high = np.nan
    if not low <= high:
        raise InputError(f"{what} is (low, high), low first and None for an open end, not {str(given)[:80]}.")
    return low, high
