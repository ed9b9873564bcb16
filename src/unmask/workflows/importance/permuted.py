"""A model's answers when one part is permuted.

Either route yields the rows' own answers first, and then, for each part, the answers for each of the (repeats, rows)
`donors`, which are positions among the rows.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from unmask.core import progress
from unmask.core.calls import call
from unmask.core.protocols import compiled_of
from unmask.core.structure import Compiled, StructureError, Sum, require_match
from unmask.core.threads import thread_count
from unmask.numerics.subsets import random_subsets
from unmask.workflows.evaluation.evaluation import Evaluation
from unmask.workflows.evaluation.mixing import table_of
from unmask.workflows.evaluation.scorer import Answers

_VERIFIED = 256  # mixtures of rows
_CELLS = 2**25  # of permuted sums that are held at once
_MOST_THREADS = 8


def permutations(rows: int, repeats: int, seed: int) -> np.ndarray:
    """Those that scikit-learn's `permutation_importance` applies to every column, given this `random_state`."""
    stream = np.random.RandomState(np.random.RandomState(seed % 2**32).randint(2**31))
    steps, donors = np.arange(rows), [np.arange(rows)]
    for _ in range(repeats):
        stream.shuffle(steps)
        donors.append(donors[-1][steps])
    return np.array(donors[1:])


def from_predictions(
    evaluation: Evaluation, members: list[list[int]], rows: np.ndarray, donors: np.ndarray, choices: bool
) -> Iterator[list[Answers]]:
    """The model is asked once about each distinct row that a permutation makes."""
    table, own = table_of(evaluation), evaluation.answers_for(rows)
    yield [own]
    takers, givers = np.tile(np.arange(len(rows)), len(donors)), donors.ravel()
    for part, columns in enumerate(members):
        progress.report("Permuting columns", part, len(members))
        codes = table.codes_of(columns)[rows]
        changed = np.flatnonzero(codes[takers] != codes[givers])
        keys = takers[changed] * (codes.max() + 1) + codes[givers[changed]]
        _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
        asked = changed[firsts]
        with progress.listening(None):
            found = evaluation.scorer.predict(partial(table.swap, columns), rows[takers[asked]], rows[givers[asked]])
        fields = [field[takers] for field in own]
        for field, new in zip(fields, found, strict=True):
            field[changed] = new[places]
        yield [Answers(*repeat) for repeat in zip(*(np.split(field, len(donors)) for field in fields), strict=True)]


def from_structure(
    evaluation: Evaluation, members: list[list[int]], rows: np.ndarray, donors: np.ndarray, choices: bool
) -> Iterator[list[Answers]]:
    """Raises a StructureError unless the compiled model gives the model's own scores and, if wanted, its `choices`."""
    table, compiled = table_of(evaluation), compiled_of(evaluation.model)
    if not isinstance(compiled, Compiled) or table.reads_index:
        raise StructureError("it has no compiled form")
    column_owners = np.empty(table.frame.shape[1], int)
    for part, columns in enumerate(members):
        column_owners[columns] = part
    owners = [total.owners(column_owners) for total in compiled.sums]
    encoders = dict.fromkeys(total.encode for total in compiled.sums)
    encoded = {encode: call(evaluation.model, encode, table.take(rows)) for encode in encoders}
    sums = [(total, owner, encoded[total.encode]) for total, owner in zip(compiled.sums, owners, strict=True)]

    def answers(values: np.ndarray) -> Answers:
        return evaluation.scorer.read(np.reshape(compiled.predict(values), (len(values), -1)))

    def verify(values: np.ndarray, expected: Answers) -> None:
        require_match(compiled.sums, values, lambda values: answers(values).ranking, expected.ranking)
        if choices and not np.array_equal(answers(values).choices, expected.choices):
            raise StructureError("it has a rule of its own for choosing a class")

    rng = np.random.default_rng(0)
    masks = random_subsets(len(members), np.linspace(0, len(members), _VERIFIED).round(), rng)
    first, second = rng.integers(len(rows), size=(2, _VERIFIED))
    mixed = [np.where(masks.T[owner], cells[:, first], cells[:, second]) for _, owner, cells in sums]
    values = np.column_stack([s.intercept + s.terms.predict(c) for s, c in zip(compiled.sums, mixed, strict=True)])
    verify(values, evaluation.scorer.predict(partial(table.mix, members), rows[first], rows[second], masks))

    threads = min(thread_count(), _MOST_THREADS)
    step = max(1, _CELLS // (donors.size * (len(sums) + threads)))
    for start in range(0, len(members), step):
        progress.report("Permuting columns", start, len(members))
        parts = range(start, min(start + step, len(members)))
        own, permuted = zip(*(_permuted(*each, parts, donors, threads) for each in sums), strict=True)
        if not start:
            verify(values := np.column_stack(own), evaluation.answers_for(rows))
            yield [answers(values)]
        for of_part in zip(*permuted, strict=True):
            yield [answers(np.column_stack(of_repeat)) for of_repeat in zip(*of_part, strict=True)]


def _permuted(
    total: Sum, owners: np.ndarray, cells: np.ndarray, parts: range, donors: np.ndarray, threads: int
) -> tuple[np.ndarray, np.ndarray]:
    players = np.where(np.isin(owners, parts), owners - parts.start, len(parts))
    own, permuted = total.terms.permuted(players, len(parts), cells, donors, threads)
    return total.intercept + own, total.intercept + permuted
