"""Run one method on the chosen inputs, and take every measurement of it."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any

import numpy as np

from unmask.core.answer import Answer
from unmask.core.errors import ModelError
from unmask.core.model import Label, Model
from unmask.core.noise import Noise
from unmask.core.parts import Parts
from unmask.core.protocols import NeuralNetwork, capability
from unmask.core.question import Question
from unmask.inputs.collection import InputCollection
from unmask.inputs.image.region_names import region_places
from unmask.workflows.compare import scores
from unmask.workflows.compare.candidates import Candidate
from unmask.workflows.compare.fidelity_tests import FidelityTests
from unmask.workflows.explain.api import answer
from unmask.workflows.explain.result import Explanation

SHARES = np.array([0.05, 0.1, 0.2, 0.3, 0.4, 0.5])  # of the parts, removed from the top
_RUNS = 5
_REPEATED = 5  # inputs on which the costly criteria are measured
_REFERENCES = 200
_RANDOMIZED = 0.25  # of the layers, from the output down


@dataclass
class Measurements:
    example: Explanation
    values: list[np.ndarray] = field(default_factory=list)
    curves: list[np.ndarray] = field(default_factory=list)
    #: What each input's top parts are: a column, a word, a place or a type of node.
    top_parts: list[list[str]] = field(default_factory=list)
    scores: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))


class Evaluator:
    """All methods meet the same inputs, the same changes to them, and the same background rows when judged."""

    def __init__(
        self,
        model: Model,
        collection: InputCollection,
        chosen: list[int],
        target: Label | None,
        scale: str,
        budget: int | None,
        seed: int,
    ) -> None:
        self._model, self._scale, self._budget, self._seed = model, scale, budget, seed
        rng = np.random.default_rng([seed, 1])
        self._inputs = [collection[index] for index in chosen]
        input_parts = [collection.parts(index) for index in chosen]
        questions = [Question(model, parts, target) for parts in input_parts]
        self.predictions = [question.answer.prediction for question in questions]
        self._targets = [question.model.settings.get("answer ids", question.answer.target) for question in questions]
        has_probabilities = all(q.answer.probabilities and q.answer.readout.foil is None for q in questions)
        self._questions = questions
        if has_probabilities:
            self._questions = [
                Question(model, parts, label, "probability")
                for parts, label in zip(input_parts, self._targets, strict=True)
            ]
        self._references = [q.draw_references(min(_REFERENCES, q.budget.usual // 8), rng) for q in questions]
        self.measure = "probability" if has_probabilities else "output"
        self._unit = 1.0
        if not has_probabilities:
            gaps = [q.output - self._score_masks(i, np.zeros((1, q.size), bool))[0] for i, q in enumerate(questions)]
            self._unit = float(np.abs(gaps).mean()) or 1
        self._perturbed = [
            collection.perturb(index, parts, rng) for index, parts in zip(chosen, input_parts, strict=True)
        ]
        #: By an input's position, and whether it is perturbed. None for a prompt, whose answer holds a cache.
        self._answers: dict[tuple[int, bool], Answer | None] = {}
        self._fidelity = FidelityTests(collection, self._inputs, questions, rng)
        #: Why a score cannot be computed.
        self.missing = dict(self._fidelity.missing)
        if not any(self._perturbed):
            self.missing["robustness"] = "These inputs cannot be changed slightly and keep their parts."
        try:
            self._network = capability(model, NeuralNetwork).layer("")
        except ModelError:
            self._network = None
        if self._network is None or not any(weight.ndim > 1 for weight in self._network.parameters()):
            self._network = None
            self.missing["randomisation"] = f"{model.name} is not a torch network with weights to replace."
        elif questions[0].model.area is not None:
            self._network = None
            self.missing["randomisation"] = "With other weights, the model would not find the same box or mask."
        elif any(weight.is_meta or type(weight).__name__ != "Parameter" for weight in self._network.parameters()):
            self._network = None
            self.missing["randomisation"] = f"The weights of {model.name} are offloaded or quantised."

    def evaluate(self, name: str, candidate: Candidate) -> Measurements:
        answers = self._answers

        def ask(i: int, parts: Parts) -> Question:
            """Each run has a Question of its own, so that it finds no scores left by another."""
            key = i, parts is not self._questions[i].parts
            question = Question(self._model, parts, self._targets[i], self._scale, self._budget, True, answers.get(key))
            answers[key] = question.answer if question.model is self._model else None
            return question

        def explain(
            i: int, repeat: int = 0, x: Any = None, parts: Parts | None = None, shown: bool = False
        ) -> Explanation:
            x, parts = (self._inputs[i], self._questions[i].parts) if parts is None else (x, parts)
            question = ask(i, parts)
            if not shown:  # the test for noise only widens the errors, which no score reads
                question.noise = Noise()
            rng = np.random.default_rng([self._seed, i, repeat])
            return answer(question, [(name, candidate.method_for(x))], self._seed, rng, None)

        measurements = Measurements(explain(0, shown=True))  # which also keeps imports and compiling out of the times
        for i in range(len(self._questions)):
            if (i, False) not in answers:  # or the first method alone would be timed with the answer
                ask(i, self._questions[i].parts)
            start = perf_counter()
            explanation = explain(i)
            seconds = perf_counter() - start
            values = explanation.values
            measurements.values.append(values)
            curve = self._deletion_curve(i, values)
            measurements.curves.append(curve)
            measurements.top_parts.append([_part_name(explanation, part) for part in scores.top_parts(values)])
            input_scores = {"seconds": seconds, "sparsity": scores.sparsity(values)}
            input_scores["descriptive_accuracy"] = self._descriptive_accuracy(curve)
            if perturbed := self._perturbed[i]:
                x, parts, kept = perturbed
                input_scores["robustness"] = scores.top_overlap(values[kept], explain(i, 1, x, parts).values)
            if i < _REPEATED:
                input_scores["stability"] = self._stability(i, values, explain)
            for column, score in (input_scores | self._fidelity.run(i, values)).items():
                measurements.scores[column].append(score)
        if self._network is not None:
            from unmask.models.torch.weight_randomization import randomized_weights

            rng, answers = np.random.default_rng([self._seed, 2]), {}  # other weights give other answers
            with randomized_weights(self._network, _RANDOMIZED, rng, candidate.is_user_function):
                for i, values in enumerate(measurements.values[:_REPEATED]):
                    correlation = scores.rank_correlation(values, explain(i, 1).values)
                    measurements.scores["randomisation"].append(correlation)
        return measurements

    def _score_masks(self, i: int, masks: np.ndarray) -> np.ndarray:
        with self._questions[i].predictor.off_budget():
            return self._questions[i].scores(masks, self._references[i])

    def _deletion_curve(self, i: int, values: np.ndarray) -> np.ndarray:
        """The score as the top parts are removed. Ties go in random order, so constant values gain nothing."""
        tie_breaks = np.random.default_rng([self._seed, i]).random(len(values))
        ranks = np.argsort(np.lexsort((tie_breaks, -values)))
        return self._score_masks(i, ranks >= np.r_[0, np.ceil(SHARES * len(values) - 1e-9)][:, None])

    def _descriptive_accuracy(self, curve: np.ndarray) -> float:
        return float(curve[0] - np.trapezoid(curve, np.r_[0, SHARES]) / SHARES[-1]) / self._unit

    def _stability(self, i: int, first: np.ndarray, explain: Callable[[int, int], Explanation]) -> float:
        runs = [first]
        for repeat in range(1, _RUNS):
            runs.append(explain(i, repeat).values)
            if repeat == 1 and np.array_equal(first, runs[1]):
                return 0.0
        criteria = [(self._descriptive_accuracy(self._deletion_curve(i, run)), scores.sparsity(run)) for run in runs]
        return float(np.std(criteria, axis=0, ddof=1).mean())


def _part_name(explanation: Explanation, index: int) -> str:
    """A name that is comparable across inputs: a region's place, a node's type, a word or a column."""
    if explanation.graph is not None:
        return explanation.graph.kinds[index]
    if explanation.regions is not None:
        return region_places(np.asarray(explanation.regions))[index]
    label = explanation.parts[index]
    return label if explanation.text is None else label.casefold()
