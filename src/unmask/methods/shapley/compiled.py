"""Score masks on a model's compiled trees or terms, for models and scales on which those do not simply add up."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from unmask.core import progress
from unmask.core.attribution import Attribution
from unmask.core.calls import call
from unmask.core.predictor import Predictor
from unmask.core.protocols import compiled_of
from unmask.core.question import Question
from unmask.core.readout import Readout
from unmask.core.structure import Compiled, Encoded, StructureError, require_match, rounding_spread
from unmask.methods.shapley.enumeration import enumerate_subsets
from unmask.methods.shapley.permutations import sample_permutations
from unmask.numerics.additive import Additive
from unmask.numerics.subsets import random_subsets

_MOST_CELLS = 2**24  # of the encoded background
_VERIFIED, _FEWEST_VERIFIED = 256, 32  # inputs
_ENUMERATED, _SAMPLED = 2**17, 2**14  # mixtures for one row
_ROWS = 1024  # that are encoded at once
_STEEP = 100  # times the rounding of a score: how far that of the sums may move it, if the model is not asked


class Estimates(NamedTuple):
    """The values of many rows."""

    values: np.ndarray
    #: None where the values are exact.
    errors: np.ndarray | None
    interactions: np.ndarray | None


class CompiledGame:
    """The Game of one row. `cells` and `background` hold the encoded columns of each of the model's sums."""

    def __init__(self, solver: "CompiledSolver", cells: list[np.ndarray], output: float) -> None:
        self._solver, self.output = solver, output
        self.size, self.references = solver.size, solver.references
        self._differs = np.zeros((self.size, self.references), dtype=bool)
        self._mixtures = []
        for total, owners, row, others in zip(solver.sums, solver.owners, cells, solver.background, strict=True):
            self._mixtures.append(total.terms.mixtures(owners, row, others))
            differs = (others != row[:, None]) & ~(np.isnan(others) & np.isnan(row)[:, None])
            if isinstance(total.terms, Additive):  # a term's last bits depend on how it was computed
                differs &= ~np.isclose(others, row[:, None], rtol=1e-9, atol=1e-12)
            self._differs |= np.eye(self.size, dtype=np.float32)[:, owners] @ differs.astype(np.float32) > 0

    def differs(self, references: np.ndarray) -> np.ndarray:
        return self._differs.T[references]

    def sums(self, masks: np.ndarray, references: np.ndarray) -> np.ndarray:
        pairs = zip(self._solver.sums, self._mixtures, strict=True)
        return np.column_stack([total.intercept + mixtures(masks, references) for total, mixtures in pairs])

    def outputs(self, masks: np.ndarray, references: np.ndarray) -> np.ndarray:
        return self._solver.outputs(self.sums(masks, references))

    def paired_scores(self, masks: np.ndarray, references: np.ndarray, low_precision: bool = False) -> np.ndarray:
        return self._solver.readout(self.outputs(masks, references))

    def table(self, masks: np.ndarray, references: np.ndarray, low_precision: bool = False) -> np.ndarray:
        if not masks.any():
            return np.tile(self._solver.base_scores[references], (len(masks), 1))
        scores = self.paired_scores(np.repeat(masks, len(references), axis=0), np.tile(references, len(masks)))
        return scores.reshape(len(masks), -1)


class CompiledSolver:
    """Gives the values of any rows against a question's background: exact for few parts, and otherwise sampled.

    Every row is sampled in the same fixed orders, so its values depend neither on a seed nor on the other rows.
    From now on the question's own masks are scored on the compiled model too.
    """

    notes: tuple[str, ...] = ()

    def __init__(self, question: Question) -> None:
        model, answer, parts, budget = question.model, question.answer, question.parts, question.budget
        compiled = compiled_of(model)
        if not isinstance(compiled, Compiled) or parts.owners is None:
            raise StructureError(str(compiled or "it is not a sum"))
        if parts.index is not None:
            raise StructureError("a step before it reads the index")
        link = compiled.margins if answer.predict is model.margins else compiled.predict
        if link is None or not question.references:
            raise StructureError(f"its parts do not add up on the {answer.readout.scale} scale")
        self._model, self._link, self.sums = model, link, compiled.sums
        self.readout: Readout = answer.readout
        self.size, self.references = question.size, question.references
        self.owners = [total.owners(parts.owners) for total in self.sums]
        if self.references * sum(map(len, self.owners)) > _MOST_CELLS:
            raise StructureError("its background is too large to hold in encoded form")
        self.settings = {"estimator": "compiled " + " and ".join(dict.fromkeys(total.name for total in self.sums))}
        #: The share by which the values of `prepare` may differ from those of `values`.
        self.rounding = _STEEP * max(total.precision for total in self.sums)
        self._effort = max(_SAMPLED * (budget.effort or 1), budget.limit if budget.stated else 0)

        references = np.arange(self.references + 1) % self.references
        masks = np.zeros((len(references), self.size), dtype=bool)
        masks[-1] = True
        cells = self._encode(parts.build(masks, references))
        self.background = [np.ascontiguousarray(columns[:, :-1]) for columns in cells]
        # A copy, since a cycle would keep the game's large tables until the garbage collector's next full pass.
        self._game = CompiledGame(copy(self), [columns[:, -1] for columns in cells], question.output)
        if question.compiled is None:
            self._verify(question)
        question.compiled = self._game.outputs

    @property
    def exact(self) -> bool:
        return bool(self.references * (2**self.size - 1) <= max(_ENUMERATED, self._effort))

    def with_effort(self, times: int) -> "CompiledSolver":
        """The same solver, on so many times the mixtures."""
        other = copy(self)
        other._effort *= times
        return other

    @cached_property
    def base_scores(self) -> np.ndarray:
        """The score of each background row."""
        return self._scores_of(self._sums_of(self.background))

    @property
    def base(self) -> float:
        return float(self.base_scores.mean())

    def _sums_of(self, cells: list[np.ndarray]) -> np.ndarray:
        pairs = zip(self.sums, cells, strict=True)
        return np.column_stack([total.intercept + total.terms.predict(columns) for total, columns in pairs])

    def outputs(self, sums: np.ndarray) -> np.ndarray:
        return np.reshape(self._link(sums), (len(sums), -1))

    def _scores_of(self, sums: np.ndarray) -> np.ndarray:
        return self.readout(self.outputs(sums))

    def _encode(self, rows: pd.DataFrame) -> list[np.ndarray]:
        encoded = {id(total.encode): total.encode for total in self.sums}
        cells = {key: call(self._model, encode, rows) for key, encode in encoded.items()}
        return [cells[id(total.encode)] for total in self.sums]

    def _verify(self, question: Question) -> None:
        """Compare with the model, in one call, on mixtures that keep from none of the parts to all."""
        if (count := min(_VERIFIED, question.budget.left // 2)) < _FEWEST_VERIFIED:
            raise StructureError("the budget does not cover comparing its compiled form with it")
        masks, references = self._mixtures(count)
        outputs = question.predictor.outputs(question.parts.build(masks, references), count, question.answer)
        self._require_match(self._game.sums(masks, references), outputs, lambda outputs: outputs)

    def _mixtures(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Masks and references. The last mask keeps every part."""
        rng = np.random.default_rng(0)
        masks = random_subsets(self.size, np.linspace(-self.size / 4, self.size, count).round(), rng)
        return masks, np.resize(rng.permutation(self.references), count)

    def share(self, questions: Sequence[Question]) -> None:
        """Compile other rows' questions on the same background. One call of the model verifies mixtures of them all."""
        count = _FEWEST_VERIFIED
        if not (questions := [question for question in questions if question.budget.left // 2 >= count]):
            return
        masks, references = self._mixtures(count)
        rows = pd.concat([question.parts.build(masks, references) for question in questions], ignore_index=True)
        cells = self._encode(rows.iloc[count - 1 :: count])
        games = [CompiledGame(self, [columns[:, i] for columns in cells], q.output) for i, q in enumerate(questions)]
        for question in questions:
            question.predictor.charge(count)
        outputs = Predictor(self._model).outputs(rows, len(rows), questions[0].answer)
        self._require_match(np.vstack([game.sums(masks, references) for game in games]), outputs, lambda same: same)
        for question, game in zip(questions, games, strict=True):
            question.compiled = game.outputs

    def _require_match(self, sums: np.ndarray, expected: np.ndarray, read: Callable[[np.ndarray], np.ndarray]) -> None:
        require_match(self.sums, sums, lambda sums: read(self.outputs(sums)), expected)

    def scores(self, cells: Encoded) -> np.ndarray:
        return self._scores_of(self._sums_of([cells[total.encode] for total in self.sums]))

    def require_prediction(self, cells: Encoded, scores: np.ndarray) -> None:
        """Raise a StructureError unless the compiled model gives these encoded rows the model's own scores."""
        self._require_match(self._sums_of([cells[total.encode] for total in self.sums]), scores, self.readout)

    def prepare(self) -> Callable[[Encoded], np.ndarray | None]:
        """From encoded rows to their values. It verifies nothing.

        It gives None where the model's own rounding decides a score, as on a step of an isotonic calibration.
        """
        most = self.rounding * np.abs(self.base_scores).max()

        def values(encoded: Encoded) -> np.ndarray | None:
            cells = [encoded[total.encode] for total in self.sums]
            sums = self._sums_of(cells)
            with np.errstate(all="ignore"):
                if not rounding_spread(self.sums, sums, self._scores_of).max() <= most:
                    return None
            scores = enumerate(self._scores_of(sums))
            games = (CompiledGame(self, [columns[:, row] for columns in cells], score) for row, score in scores)
            return np.array([self._solve(game, False).values for game in games])

        return values

    def _solve(self, game: CompiledGame, interactions: bool) -> Attribution:
        if self.exact:
            return enumerate_subsets(game, interactions)
        if interactions:
            raise StructureError(f"its parts do not add up on the {self.readout.scale} scale")
        calls = max(self._effort, 64 * self.size, 2 * self.references)  # the last makes the base exact
        return sample_permutations(game, calls, np.random.default_rng(0))

    def estimates(self, rows: pd.DataFrame, scores: Callable[[], np.ndarray], interactions: bool = False) -> Estimates:
        """Each row's score on the compiled model must be the model's own."""
        found, expected = list[Attribution](), scores()
        for start in range(0, len(rows), _ROWS):
            cells, chosen = self._encode(rows.iloc[start : start + _ROWS]), expected[start : start + _ROWS]
            self._require_match(self._sums_of(cells), chosen, self.readout)
            for row, score in enumerate(chosen):
                progress.report("Explaining rows", start + row, len(rows))
                game = CompiledGame(self, [columns[:, row] for columns in cells], score)
                found.append(self._solve(game, interactions))
        return Estimates(
            np.array([row.values for row in found]),
            None if self.exact else np.array([row.errors for row in found]),
            np.array([row.interactions for row in found]) if interactions else None,
        )

    def values(self, rows: pd.DataFrame, scores: Callable[[], np.ndarray]) -> np.ndarray:
        return self.estimates(rows, scores).values

    def attribution(self, question: Question, interactions: bool) -> Attribution:
        found = self._solve(self._game, interactions)
        estimator = f"{found.settings['estimator']} on {self.settings['estimator']}"
        return replace(found, settings=found.settings | {"estimator": estimator}, structural=True)


def compile_question(question: Question, others: Sequence[Question] = ()) -> None:
    """Score the question's masks on the compiled model from now on, if that gives the model's own predictions.

    `others` are about other rows, against the same background.
    """
    if question.compiled is None:
        with suppress(StructureError):
            CompiledSolver(question).share(others)
