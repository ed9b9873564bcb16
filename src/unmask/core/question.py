"""A Question is a Predictor, parts and a target: masks in, scores out."""

from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np

from unmask.core.budget import Budget
from unmask.core.errors import ModelError
from unmask.core.model import Label, Model
from unmask.core.noise import Noise
from unmask.core.outputs import sums_to_one
from unmask.core.parts import BATCH_ROWS, GroupedParts, Parts
from unmask.core.predictor import Predictor, uncached
from unmask.core.protocols import Decoding, NeuralNetwork, Prompted, TextAnswer, Windowed, capability, on_gpu
from unmask.core.read_answer import Answer, read_answer

_BATCH_WORK = 3e11  # multiply-adds in one batch: progress moves every second or two
_MASK_CELLS = 2**24  # bytes of masks that are laid out at once
_CACHE_BYTES = 2**27
_SPOT_CHECKS = 3
_MOST_REPEATS, _FEWEST_OF_FUNCTION = 64, 24
_NEGLIGIBLE = 0.02  # low-precision error, as a share of the spread of the scores


class Question:
    """Scores masks of one input's parts. No masked input goes to the model twice.

    `answer` is that of an earlier Question with the same arguments, which saves asking again.
    """

    def __init__(
        self,
        model: Model,
        parts: Parts,
        target: Label | None = None,
        scale: str = "auto",
        budget: int | None = None,
        one_of_many: bool = False,
        answer: Answer | None = None,
    ) -> None:
        foil = None if model.takes_foil else model.foil
        if isinstance(model, Prompted):
            model, target = model.bind_prompt(parts.prompt, target)
        if isinstance(model, Windowed):
            parts = parts.within(model.encoded)
        if foil is not None and model.foil is not None:  # the bound model may have other names for its classes
            foil = model.foil
        self.model, self.parts = model, parts
        self.size = len(parts.labels)
        self.references = parts.references
        original = parts.original()
        self.answer = answer or read_answer(model, original, target, scale, parts.given, foil=foil)
        if isinstance(model, TextAnswer):
            self.answer = replace(self.answer, **model.answer_fields())
        self.output = float(self.answer.readout(self.answer.outputs)[0])
        self.cost = model.cost(original) + parts.cost
        self.predictor = Predictor(model, Budget.of(budget, self.cost, one_of_many), "Explaining")
        self.budget.spent = self.answer.calls + parts.calls + (model.trial_calls if self.budget.stated else 0)
        #: The relative error of the low-precision pass, once it has been measured and accepted.
        self.low_precision_error: float | None = None
        self.low_precision_calls = 0
        self._spot_checked = False
        #: None until it has been measured.
        self.noise: Noise | None = None
        #: Masks, references and scores of some inputs that the model has answered, to ask about again.
        self._answered = np.zeros((0, self.size), dtype=bool), np.zeros(0, dtype=int), np.zeros(0)
        #: The masks and scores of the last check.
        self.check_subsets = np.zeros((0, self.size), dtype=bool), np.zeros(0)
        #: Whether the outputs alone tell the answer, so that `keeps_answer` is free for masks that have been scored.
        self.knows_answers = self.references == 1 and not (model.decide or isinstance(model, Decoding))
        #: From masks and references to the outputs of a verified, compiled copy of the model. It takes no calls.
        self.compiled: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None
        self._compiled_evaluations = 0
        self._known: dict[tuple[bytes, bool], float] = {}
        self._kept: dict[tuple[bytes, bool], bool] = {}
        self._asked: dict[bytes, float | None] = {}

    @property
    def budget(self) -> Budget:
        return self.predictor.budget

    @property
    def evaluations(self) -> int:
        """The inputs that the model or its compiled copy has answered."""
        return self.budget.spent + self._compiled_evaluations

    def differs(self, references: np.ndarray) -> np.ndarray:
        return self.parts.differs(references)

    def grouped(self, groups: np.ndarray) -> "Question":
        """The same question about groups of parts, on the same budget and in full precision. See `GroupedParts`."""
        other = copy(self)
        other.parts = GroupedParts(self.parts, groups)
        other.size = len(other.parts.labels)
        other._known, other._kept, other._asked = {}, {}, {}
        other._spot_checked, other.low_precision_error, other.compiled = True, None, None
        return other

    def scores(
        self, masks: np.ndarray, references: np.ndarray | None = None, low_precision: bool = False
    ) -> np.ndarray:
        """The score of each mask, averaged over `references` (by default the whole background).

        `low_precision` allows a faster, low-precision pass, which is used only if a spot check finds no harm in it.
        """
        references = np.arange(self.references) if references is None else references
        means = np.concatenate([rows.mean(axis=1) for rows in self._tables(masks, references, low_precision)])
        self._remember(masks, means, references)
        return means

    def table(self, masks: np.ndarray, references: np.ndarray, low_precision: bool = False) -> np.ndarray:
        """(masks, references): the score of each mask against each reference."""
        table = np.concatenate(list(self._tables(masks, references, low_precision)))
        self._remember(masks, table.mean(axis=1), references)
        return table

    def paired_scores(self, masks: np.ndarray, references: np.ndarray, low_precision: bool = False) -> np.ndarray:
        """The score of masks[i] against references[i]. No input is passed to the model twice."""
        if self.compiled:
            return self.read(self._compiled_outputs(masks, references))
        low_precision = low_precision and self._trust_low_precision(masks, references)
        keys, touched = self._identify(masks, references, low_precision)
        if len(self._known) * (self.size // 8 + 200) > _CACHE_BYTES:
            self._known.clear()
            self._kept.clear()
        known = self._known
        if new := uncached(keys, known, np.flatnonzero(touched).tolist()):
            rows = np.fromiter(new.values(), int, len(new))
            self.low_precision_calls += len(rows) * low_precision
            scores, kept = self._predict(masks[rows], references[rows], low_precision)
            if self.knows_answers:
                self._kept.update(zip(new, kept.astype(bool).tolist(), strict=True))
            known.update(zip(new, scores.tolist(), strict=True))
            if not low_precision and len(rows) > len(self._answered[0]):
                some = np.unique(np.linspace(0, len(rows) - 1, _MOST_REPEATS).astype(int))
                self._answered = masks[rows[some]], references[rows[some]], scores[some]
        return np.where(touched, [known.get(key, 0.0) for key in keys], self.output)

    def price(self, masks: np.ndarray, references: np.ndarray) -> int:
        """The calls that it would take to score these masks against these references."""
        if self.compiled:
            return 0
        keys, touched = self._identify(*_crossed(masks, references), False)
        return len(uncached(keys, self._known, np.flatnonzero(touched).tolist()))

    def keeps_answer(self, masks: np.ndarray, references: np.ndarray, draft: bool = False) -> np.ndarray:
        """For each mask, the share of the references with which the model still gives its answer.

        A `draft` may come from the compiled copy, which does not know the model's own rule for choosing a class.
        """
        shape = len(masks), len(references)
        masks, references = _crossed(masks, references)
        if draft and self.compiled:
            return self.answer.agrees_with(self._compiled_outputs(masks, references)).reshape(shape).mean(axis=1)
        keys, touched = self._identify(masks, references, False)
        asked = touched | isinstance(self.model, Decoding)  # a given text need not be the model's own answer
        new = uncached(keys, self._kept, np.flatnonzero(asked).tolist())
        rows = np.fromiter(new.values(), int, len(new))

        def ask(positions: np.ndarray) -> np.ndarray:
            batch = self.parts.build(masks[rows[positions]], references[rows[positions]])
            return self.predictor.keeps_answer(self.answer, batch, len(positions))

        kept = self.predictor.in_batches(np.arange(len(rows)), self.batch_size(), ask)
        self._kept.update(zip(new, kept.astype(bool).tolist(), strict=True))
        return np.array([self._kept.get(key, True) for key in keys]).reshape(shape).mean(axis=1)

    def _compiled_outputs(self, masks: np.ndarray, references: np.ndarray) -> np.ndarray:
        assert self.compiled
        self._compiled_evaluations += len(masks)
        return self.compiled(masks, references)

    def _identify(
        self, masks: np.ndarray, references: np.ndarray, low_precision: bool
    ) -> tuple[list[tuple[bytes, bool]], np.ndarray]:
        """A key for each masked input, and whether it differs from the untouched one."""
        distinct, back = np.unique(references, return_inverse=True) if len(references) > 1 else (references, slice(1))
        removed = ~masks & self.parts.differs(distinct)[back]
        return [(key, low_precision) for key in _keys(removed, references)], removed.any(axis=1)

    def draw_references(self, most: int, rng: np.random.Generator) -> np.ndarray:
        """The whole background if it has at most `most` rows, otherwise a random sample of that many."""
        if self.references <= most:
            return np.arange(self.references)
        return np.sort(rng.choice(self.references, max(most, 1), replace=False))

    def asked(self, masks: np.ndarray) -> np.ndarray:
        """Whether each mask has been put to the model before, so that an explanation may be fitted to it."""
        return np.array([key in self._asked for key in _keys(masks)], dtype=bool)

    def forget(self, masks: np.ndarray) -> None:
        """Count these masks as new again, because no method was shown their scores."""
        for key in _keys(masks):
            self._asked.pop(key, None)

    def clear_history(self) -> None:
        """Keep the scores so far out of `history`. Their masks still count as asked."""
        self._asked = dict.fromkeys(self._asked)

    def history(self) -> tuple[np.ndarray, np.ndarray]:
        """The masks that have been scored against the whole background, and their scores."""
        whole = {key: score for key, score in self._asked.items() if score is not None}
        packed = np.frombuffer(b"".join(whole), np.uint8).reshape(len(whole), (self.size + 7) // 8)
        return np.unpackbits(packed, axis=1, count=self.size).astype(bool), np.array(list(whole.values()))

    def measure_noise(self) -> Noise:
        """Ask again about the untouched input and some others, in other batches, as far as the budget allows."""
        fewest = _FEWEST_OF_FUNCTION if self.model.runs_user_code and not self.model.is_network else 2
        count = min(self.budget.left, int(np.clip(self.budget.usual // _MOST_REPEATS, fewest, _MOST_REPEATS)))
        if self.noise is not None or count < 2 or self.compiled:  # a noisy model would not have matched its copy
            return self.noise or Noise()
        masks, references, scores = self._answered
        masks = np.vstack([np.ones(self.size, dtype=bool), masks])
        rows = np.arange(count) % len(masks)
        masks, references, scores = masks[rows], np.r_[0, references][rows], np.r_[self.output, scores][rows]

        alone = np.argsort(masks.sum(axis=1), kind="stable")[: count // 16]
        batches = [np.delete(np.arange(count), alone), *alone[:, None]]

        def ask() -> np.ndarray:
            answers = [self._predict(masks[batch], references[batch], False)[0] for batch in batches]
            return np.concatenate(answers)[np.argsort(np.concatenate(batches))]

        again = ask()
        self.noise = Noise.of(again - scores, scores, self.answer.outputs)
        if self.noise.std and count <= self.budget.left and np.array_equal(ask(), again):
            self.noise = replace(self.noise, batch_dependent=True)
        return self.noise

    def read(self, outputs: np.ndarray) -> np.ndarray:
        if not np.isfinite(outputs).all():
            raise ModelError(
                f"{self.model.name} returned NaN or infinity once a {self.parts.unit} was "
                f"{self.parts.removal}. The model must answer such inputs too: look for missing or "
                "out-of-range values in the background, and for a division by zero on an empty input."
            )
        readout = self.answer.readout
        inferred = self.model.output is None and (readout.kind, readout.scale) == ("probability", "raw")
        if inferred and not sums_to_one(outputs):
            self.answer = self.answer.as_numbers()
        return readout(outputs)

    def batch_size(self) -> int:
        return int(np.clip(_BATCH_WORK / self.cost, 1, self.parts.most_at_once(on_gpu(self.model))))

    def _tables(self, masks: np.ndarray, references: np.ndarray, low_precision: bool) -> Iterator[np.ndarray]:
        step = max(1, min(_MASK_CELLS // self.size, 4 * BATCH_ROWS) // len(references))
        for start in range(0, max(len(masks), 1), step):
            chunk = masks[start : start + step]
            scores = self.paired_scores(*_crossed(chunk, references), low_precision)
            yield scores.reshape(len(chunk), len(references))

    def _remember(self, masks: np.ndarray, scores: np.ndarray, references: np.ndarray) -> None:
        if len(self._asked) * (self.size // 8 + 200) < _CACHE_BYTES:
            whole: list[Any] = scores.tolist() if len(references) == self.references else [None] * len(masks)
            self._asked.update(zip(_keys(masks), whole, strict=True))

    def _predict(self, masks: np.ndarray, references: np.ndarray, low_precision: bool) -> np.ndarray:
        """(2, masks): each score, and whether the outputs give the same answer."""
        predict = capability(self.model, NeuralNetwork).predict_low_precision if low_precision else None

        def score(rows: np.ndarray) -> np.ndarray:
            batch = self.parts.build(masks[rows], references[rows])
            outputs = self.predictor.outputs(batch, len(rows), self.answer, predict)
            return np.column_stack([self.read(outputs), self.answer.agrees_with(outputs)])

        order = np.argsort(masks.sum(axis=1), kind="stable")  # inputs of like length share a batch
        return self.predictor.in_batches(order, self.batch_size(), score).reshape(-1, 2).T

    def _trust_low_precision(self, masks: np.ndarray, references: np.ndarray) -> bool:
        """Compare the two precisions on a few of the first inputs. A stated budget buys full precision."""
        offered = isinstance(self.model, NeuralNetwork) and self.model.has_low_precision
        if offered and not self._spot_checked and not self.budget.stated and len(masks) >= 24:
            self._spot_checked = True
            by_size = np.argsort(masks.sum(axis=1), kind="stable")
            rows = by_size[np.linspace(0, len(masks), _SPOT_CHECKS + 2)[1:-1].astype(int)]
            fine = self.paired_scores(masks[rows], references[rows])
            error = np.sqrt(np.mean((self._predict(masks[rows], references[rows], True)[0] - fine) ** 2))
            spread = np.std([self.output, *self._known.values()])
            if error < _NEGLIGIBLE * spread:
                self.low_precision_error = float(error / spread)
        return self.low_precision_error is not None


def _crossed(masks: np.ndarray, references: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each mask with each reference."""
    return np.repeat(masks, len(references), axis=0), np.tile(references, len(masks))


def _keys(masks: np.ndarray, references: np.ndarray | None = None) -> list[bytes]:
    packed = np.packbits(masks, axis=1)
    if references is not None:
        packed = np.hstack([packed, references.astype(np.uint32).view(np.uint8).reshape(-1, 4)])
    return np.ascontiguousarray(packed).view(f"V{packed.shape[1]}").ravel().tolist()
