"""Run one method on the chosen inputs, and take every measurement of it."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any

import numpy as np

from unmask.core.errors import ModelError
from unmask.core.model import Label, Model
from unmask.core.parts import Parts
from unmask.core.protocols import NeuralNetwork, capability
from unmask.core.question import Question
from unmask.inputs.collection import InputCollection
from unmask.workflows.compare import scores
from unmask.workflows.compare.candidates import Entrant, is_function
from unmask.workflows.compare.fidelity_tests import Crafting
from unmask.workflows.compare.perturbations import nudged
from unmask.workflows.explain.api import answer
from unmask.workflows.explain.result import Explanation

SHARES = np.array([0.05, 0.1, 0.2, 0.3, 0.4, 0.5])  # of the parts, removed from the top
_RUNS = 5
_REPEATED = 5  # inputs on which the costly criteria are measured
_REFERENCES = 200
_SCRAMBLED = 0.25  # of the layers, from the output down


@dataclass
class Record:
    example: Explanation
    values: list[np.ndarray] = field(default_factory=list)
    curves: list[np.ndarray] = field(default_factory=list)
    #: What kind of thing each input's leading parts are: a column, a word, a place or a type of node.
    leaders: list[list[str]] = field(default_factory=list)
    measured: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))


class Trials:
    """All methods meet the same inputs, the same changes to them, and the same background rows when judged."""

    def __init__(
        self,
        model: Model,
        given: InputCollection,
        chosen: list[int],
        target: Label | None,
        scale: str,
        budget: int | None,
        seed: int,
    ) -> None:
        self._model, self._scale, self._budget, self._seed = model, scale, budget, seed
        rng = np.random.default_rng([seed, 1])
        self._inputs, cuts = [given[index] for index in chosen], [given.parts(index) for index in chosen]
        asked = [Question(model, parts, target) for parts in cuts]
        self.predictions = [own.answer.prediction for own in asked]
        self._targets = [own.model.settings.get("answer ids", own.answer.target) for own in asked]
        chances = all(own.answer.probabilities for own in asked)
        self._judges = asked
        if chances:
            self._judges = [Question(model, *own, "probability") for own in zip(cuts, self._targets, strict=True)]
        self._references = [own.draw_references(min(_REFERENCES, own.budget.usual // 8), rng) for own in asked]
        self.measure, self._unit = "probability", 1.0
        if not chances:
            bases = [self._ask(place, np.zeros((1, own.size), dtype=bool))[0] for place, own in enumerate(asked)]
            self.measure = "output"
            self._unit = float(np.mean([abs(own.output - base) for own, base in zip(asked, bases, strict=True)])) or 1
        self._nudged = [nudged(given, index, parts, rng) for index, parts in zip(chosen, cuts, strict=True)]
        self._crafting = Crafting(given, self._inputs, asked, rng)
        #: Why a score cannot be computed.
        self.missing = dict(self._crafting.missing)
        if not any(self._nudged):
            self.missing["robustness"] = "These inputs cannot be changed slightly and keep their parts."
        try:
            self._network = capability(model, NeuralNetwork).layer("")
        except ModelError:
            self._network = None
        if self._network is None or not any(weight.ndim > 1 for weight in self._network.parameters()):
            self._network = None
            self.missing["randomisation"] = f"{model.name} is not a torch network with weights to replace."

    def run(self, name: str, entrant: Entrant) -> Record:
        def explain(place: int, turn: int = 0, x: Any = None, parts: Parts | None = None) -> Explanation:
            """Each run has a Question of its own, so that it finds no answers left by another."""
            x, parts = (self._inputs[place], self._judges[place].parts) if parts is None else (x, parts)
            question = Question(self._model, parts, self._targets[place], self._scale, self._budget, True)
            rng = np.random.default_rng([self._seed, place, turn])
            return answer(question, [(name, entrant(x))], self._seed, rng, None)

        record = Record(explain(0))  # which also keeps imports and compiling out of the times
        for place in range(len(self._judges)):
            start = perf_counter()
            found = explain(place)
            seconds, values = perf_counter() - start, found.values
            record.values.append(values)
            record.curves.append(curve := self._curve(place, values))
            record.leaders.append([_kind(found, i) for i in scores.leading(values)])
            taken = {"seconds": seconds, "descriptive_accuracy": self._fall(curve), "sparsity": scores.sparsity(values)}
            if change := self._nudged[place]:
                taken["robustness"] = scores.overlap(values[change[2]], explain(place, 1, *change[:2]).values)
            if place < _REPEATED:
                taken["stability"] = self._stability(place, values, explain)
            for column, score in (taken | self._crafting.tests(place, values)).items():
                record.measured[column].append(score)
        if self._network is not None:
            from unmask.models.torch.weight_randomization import randomized_weights

            with randomized_weights(
                self._network, _SCRAMBLED, np.random.default_rng([self._seed, 2]), is_function(entrant)
            ):
                for place, values in enumerate(record.values[:_REPEATED]):
                    likeness = scores.rank_correlation(values, explain(place, 1).values)
                    record.measured["randomisation"].append(likeness)
        return record

    def _ask(self, place: int, masks: np.ndarray) -> np.ndarray:
        with self._judges[place].predictor.off_budget():
            return self._judges[place].scores(masks, self._references[place])

    def _curve(self, place: int, values: np.ndarray) -> np.ndarray:
        """Ties go in a random order, so that constant values gain nothing from the order of the parts."""
        luck = np.random.default_rng([self._seed, place]).random(len(values))
        ranks = np.argsort(np.lexsort((luck, -values)))
        return self._ask(place, ranks >= np.r_[0, np.ceil(SHARES * len(values) - 1e-9)][:, None])

    def _fall(self, curve: np.ndarray) -> float:
        return float(curve[0] - np.trapezoid(curve, np.r_[0, SHARES]) / SHARES[-1]) / self._unit

    def _stability(self, place: int, first: np.ndarray, explain: Callable[[int, int], Explanation]) -> float:
        runs = [first]
        for turn in range(1, _RUNS):
            runs.append(explain(place, turn).values)
            if turn == 1 and np.array_equal(first, runs[1]):
                return 0.0
        criteria = [(self._fall(self._curve(place, values)), scores.sparsity(values)) for values in runs]
        return float(np.std(criteria, axis=0, ddof=1).mean())


def _kind(found: Explanation, index: int) -> str:
    """A region's or a node's number means nothing in another input, but its place or its type does."""
    if found.graph is not None:
        return found.graph.kinds[index]
    label = found.parts[index]
    return label.partition(" (")[2] if found.picture is not None else label if found.text is None else label.casefold()
