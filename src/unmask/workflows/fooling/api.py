"""Does a model hide a column from LIME and SHAP by answering their samples differently? (Slack et al. 2020)"""

from dataclasses import replace
from typing import Any

import numpy as np

from unmask.core import progress
from unmask.core.answer import read_answer
from unmask.core.calls import outputs_of
from unmask.core.errors import InputError, ModelError
from unmask.core.model import Label, Model
from unmask.core.protocols import Generative
from unmask.inputs.array.parts import as_array
from unmask.inputs.table.grouping import group_columns
from unmask.inputs.table.matching import match_table
from unmask.inputs.table.own_call import compare_with_own_call
from unmask.models.wrap import wrap
from unmask.workflows.fooling.evidence import Predict, Swap, remaining, resamples, stand_in, swapped
from unmask.workflows.fooling.result import Effect, Fooling
from unmask.workflows.fooling.samples import Cells, artificial
from unmask.workflows.questions import random_streams

MIN_ROWS, MAX_COLUMNS = 100, 2000
_ROWS, _PROBES = 5000, 1000  # real rows that are used, and samples of each kind
_TESTED, _MATTERS = 8, 0.02  # the most columns to test, and the least share of the answers' variance that each has
_FITS = 3
_SURVEY = 4000  # samples of each kind, shared among the columns, to see which ones move the model
_RESPONDS = 0.2  # on real rows, the model must show this share of the effect that the stand-in expects


def fooling(
    model: Any, inputs: Any, background: Any = None, target: Label | None = None, parts: Any = None, seed: int = 0
) -> Fooling:
    """Test whether a table model leans on a column for real rows, and drops it for an explainer's samples.

    Args:
        model: Any model of a table's rows, or a function from a batch of them to scores.
        inputs: Real rows, 100 or more, that the model answers in earnest. No labels are needed.
        background: The background that your SHAP explainer uses; by default the inputs.
        target: The class or output to watch; by default the one that varies most.
        parts: Groups of columns that are tested as one.
        seed: The same seed gives the same result.
    """
    rng, handle = random_streams(seed)[0], wrap(model)
    if handle.input_kind in ("text", "image") or isinstance(handle, Generative):
        raise ModelError(
            f"{handle.name} does not read a table, and this test is of rows. For an image network, use "
            "unmask.manipulate; unmask.check tests any explanation."
        )
    inputs, background = (as_array(own, "A table") if hasattr(own, "detach") else own for own in (inputs, background))
    with handle.session():
        table, references, notes = match_table(handle, inputs, background)
        if len(table) - references < MIN_ROWS:
            raise InputError(f"The test needs {MIN_ROWS} real rows or more, not {len(table) - references}. Pass more.")
        if not 2 <= table.shape[1] <= MAX_COLUMNS:
            raise InputError(f"The test takes 2 to {MAX_COLUMNS:,} columns, and the table has {table.shape[1]:,}.")
        if compare_with_own_call(handle, inputs, background, table.iloc[references:], bool(notes)).index is not None:
            raise ModelError(
                f"{handle.name} reads the rows' index, which the samples of LIME and SHAP lack. Make the index a "
                "column, and pass a function that sets it before it calls the model."
            )
        others, own = rng.permutation(references)[:_ROWS], references + rng.permutation(len(table) - references)[:_ROWS]
        table = table.take(np.r_[others, own])
        members, group_notes = group_columns(table, parts)
        cells = Cells(handle, table)
        rows, owners = cells.values[len(others) :], np.zeros(table.shape[1], dtype=int)
        for part, columns in enumerate(members.values()):
            owners[columns] = part
        ask = _Asker(handle, cells, rows, target)
        trial = _Trial(ask, rows, cells.numeric, owners, rng)
        labels, effects, responses = tuple(members), [], {}
        pool = cells.values[: len(others)] if references else rows
        for kind, samples in artificial(trial.rows, pool, cells.numeric, owners, rng):
            progress.report(f"Asking about the samples of {kind}", 0, None)
            try:
                responses[kind], shares = trial.survey(samples), trial.shares(samples)
            except ModelError as error:
                notes += (f"The samples of {kind} were left out: {str(error).partition('. Check')[0].rstrip('.')}.",)
                continue
            effects += [Effect(labels[part], kind, share[0], share[1:]) for part, share in shares.items()]
    return Fooling(
        parts=labels,
        reliance=trial.reliance,
        responses=responses,
        effects=tuple(effects),
        fit=trial.fit,
        target=ask.target,
        rows=len(rows),
        calls=ask.calls,
        seed=int(seed),
        model=handle.name,
        notes=notes + group_notes + ask.notes,
    )


class _Asker:
    """From cells to the one number that is watched: a probability, where the model has any."""

    def __init__(self, model: Model, cells: Cells, rows: np.ndarray, target: Label | None) -> None:
        answer = read_answer(model, cells.frame(rows[:1]), target, "auto")
        if answer.probabilities and answer.readout.scale not in ("probability", "raw"):
            answer = read_answer(model, cells.frame(rows[:1]), target, "probability")
        self._model, self._cells, self._predict, self._readout = model, cells, answer.predict, answer.readout
        self.calls, self.target = 0, answer.target
        self.notes = tuple(note for note in answer.notes if "the largest is explained" not in note)
        outputs = self._outputs(rows)
        if target is None and answer.labels:
            spreads = [replace(answer.readout, index=i)(outputs).std() for i in range(len(answer.labels))]
            index = 1 if len(spreads) == 2 and answer.prediction is not None else int(np.argmax(spreads))
            self._readout, self.target = replace(answer.readout, index=index), answer.labels[index]
        self.answers = self._readout(outputs)

    def _outputs(self, values: np.ndarray) -> np.ndarray:
        self.calls += len(values)
        outputs = outputs_of(self._model, self._predict, self._cells.frame(values), len(values))
        if not np.isfinite(outputs).all():
            raise ModelError(
                f"{self._model.name} returned NaN or infinity. Check the rows for values that it cannot take."
            )
        return outputs

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return self._readout(self._outputs(values))


class _Trial:
    """The stand-in is fitted to some of the real rows. The others, repeated if few, are `rows`, and test it."""

    def __init__(
        self, ask: _Asker, rows: np.ndarray, numeric: np.ndarray, owners: np.ndarray, rng: np.random.Generator
    ) -> None:
        held = min(2 * len(rows) // 5, _PROBES)
        sources = np.arange(_PROBES) % held
        self._ask, self._owners, self.rows, answers = ask, owners, rows[sources], ask.answers[sources]
        self._donors, self._weights = rows[rng.integers(len(rows), size=_PROBES)], resamples(sources, rng)
        self._bounded = bool(ask.answers.min() >= 0 and ask.answers.max() <= 1)
        used = np.isfinite(rows[held:]).any(axis=0)
        for _ in range(_FITS):
            self._expect: Predict = stand_in(rows[held:], ask.answers[held:], numeric, used)
            self.fit, self.reliance = self._weigh(answers)
            leading = np.argsort(-self.reliance, kind="stable")[:_TESTED].tolist()
            real = {part: self._swaps(self.rows, part) for part in leading if self.reliance[part] >= _MATTERS}
            self._real = {part: swap for part, swap in real.items() if swap.slopes(self._weights[0]) >= _RESPONDS}
            # A column that the model ignores may have taken the credit of one that it resembles.
            proxies = np.isin(owners, list(real.keys() - self._real.keys()))
            if not proxies.any() or not (used := used & ~proxies).any():
                break

    def _weigh(self, answers: np.ndarray) -> tuple[float, np.ndarray]:
        """The stand-in's R², and half of what it loses when each part is swapped."""
        parts = self._owners.max() + 1
        if np.ptp(answers) <= 1e-9 * np.abs(answers).max():
            return 0.0, np.zeros(parts)
        error = np.mean((self._expect(self.rows) - answers) ** 2)
        errors = np.array([np.mean((self._expect(self._swap(self.rows, i)) - answers) ** 2) for i in range(parts)])
        return float(max(1 - error / answers.var(), 0)), np.maximum(errors - error, 0) / (2 * answers.var())

    def _swap(self, samples: np.ndarray, part: int) -> np.ndarray:
        return swapped(samples, self._owners == part, self._donors[: len(samples)])

    def _swaps(self, samples: np.ndarray, part: int) -> Swap:
        """Both values are real ones, so a model that looks the column up as a code can answer."""
        pairs = np.vstack([swapped(samples, self._owners == part, self.rows), self._swap(samples, part)])
        before, after = self._ask(pairs).reshape(2, -1)
        return Swap(before, after, np.diff(self._expect(pairs).reshape(2, -1), axis=0)[0])

    def survey(self, samples: np.ndarray) -> np.ndarray:
        """How much swapping each part moves the model on these samples, as shares of their total."""
        parts = self._owners.max() + 1
        few = samples[: int(np.clip(_SURVEY // parts, 30, 300))]
        moves, before, donors = [], self._ask(few), samples[-len(few) :]
        for chunk in np.array_split(np.arange(parts), 1 + parts * len(few) // (2 * _SURVEY)):
            after = self._ask(np.vstack([swapped(few, self._owners == part, donors) for part in chunk])).reshape(
                len(chunk), -1
            )
            moves += np.mean((after - before) ** 2, axis=1).tolist()
        return np.array(moves) / (sum(moves) or 1)

    def shares(self, samples: np.ndarray) -> dict[int, tuple[float, float, float]]:
        shares = {}
        for part, real in self._real.items():
            fake = self._swaps(samples, part)
            found = [remaining(real, fake, self._weights)]
            if self._bounded:  # a probability near 0 or 1 has no room to move, so the log-odds get a say
                seen = np.concatenate([real.before, real.after, fake.before, fake.after])
                margins = np.minimum(seen, 1 - seen)
                least = max(margins[margins > 0].min(initial=0.01), 1e-15)
                found.append(remaining(real.as_log_odds(least), fake.as_log_odds(least), self._weights))
            if found[0]:
                shares[part] = max(filter(None, found), key=lambda share: share[0])
        return shares
