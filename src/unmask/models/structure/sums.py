"""Turn the affine parts of a score into Sums."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pandas as pd

from unmask.core.structure import Compiled, StructureError, Sum
from unmask.models.structure.forest import Forest
from unmask.models.structure.scores import Affine, Member, Score, affine_parts, evaluate
from unmask.models.structure.sources import Sources
from unmask.numerics.additive import Additive
from unmask.numerics.stacked import Stacked
from unmask.numerics.trees.ensemble import Ensemble
from unmask.numerics.trees.nodes import joined

#: From some transformers to the function that runs a table through them, and the sources of the columns that it gives.
Front = Callable[[tuple[Any, ...]], tuple[Callable[[pd.DataFrame], Any], Sources]]


class TreeColumns:
    """Encodes the columns that some forests read. Each Pipeline runs once; forests that read alike share columns."""

    def __init__(self, members: Sequence[Member], front: Front) -> None:
        groups: dict[Any, dict[Any, list[Member]]] = {}
        for member in members:
            groups.setdefault(front(member.steps)[0], {}).setdefault(member.final.read, []).append(member)
        self.sources: list[frozenset[int]] = []
        #: For each member, the encoded column behind each that its nodes name.
        self.places: dict[Member, np.ndarray] = {}
        #: Each transform, and what is read from its result.
        self.readers = {
            transform: [(read, self._add(alike, front(alike[0].steps)[1])) for read, alike in by_reader.items()]
            for transform, by_reader in groups.items()
        }

    def _add(self, members: list[Member], sources: Sources) -> np.ndarray:
        used, first = np.unique(np.concatenate([member.final.used for member in members]), return_index=True)
        for member in members:
            self.places[member] = len(self.sources) + np.searchsorted(used, member.final.used)
        self.sources += [sources[i] for i in np.concatenate([member.final.origins for member in members])[first]]
        return used

    def __call__(self, rows: pd.DataFrame) -> np.ndarray:
        blocks = []
        for transform, readers in self.readers.items():
            table = transform(rows)
            blocks += [read(table, used) for read, used in readers]
        return blocks[0] if len(blocks) == 1 else np.vstack(blocks)


class Sums:
    """The weighted sums of one affine score's outputs. All have the same nodes."""

    def __init__(self, score: Affine, columns: TreeColumns, front: Front) -> None:
        self._score, self._columns, self._front = score, columns, front
        self._forests = [member for member in score.members if isinstance(member.final, Forest)]
        if self._forests:
            nodes = [member.final.nodes for member in self._forests]
            self._nodes, self._starts = joined(nodes, [columns.places[member] for member in self._forests])
        self._sum = lru_cache(2)(self._weighted)  # each keeps its tables, and two serve a binary classifier

    def __call__(self, weights: np.ndarray) -> Sum:
        if len(weights) != len(self._score.shift):
            raise StructureError("its trees or terms do not match its outputs")
        return self._sum(tuple(weights.tolist()))

    def _weighted(self, weights: tuple[float, ...]) -> Sum:
        pieces = self.pieces(np.array(weights))
        return side_by_side(pieces, Stacked([(piece.terms, len(piece.sources)) for piece in pieces]))

    def pieces(self, weights: np.ndarray) -> list[Sum]:
        """The sum of the trees and that of the linear terms, as far as there are any. The first has the intercept."""
        score = self._score
        weights_of = {member: matrix @ weights for member, matrix in zip(score.members, score.matrices, strict=True)}
        intercept = float(score.shift @ weights + sum(np.sum(w * m.final.intercepts) for m, w in weights_of.items()))
        pieces = [self._trees(weights_of, intercept)] if self._forests else []
        linear: list[Sum] = []
        for member in score.members:
            if not isinstance(member.final, Forest):
                constant = 0.0 if pieces or linear else intercept
                linear.append(member.final.weighted_sum(weights_of[member], constant, *self._front(member.steps)))
        if linear:
            pieces.append(side_by_side(linear, Additive(sum(len(total.sources) for total in linear))))
        return pieces

    def _trees(self, weights_of: dict[Member, np.ndarray], intercept: float) -> Sum:
        roots, leaves = zip(*(member.final.weighted(weights_of[member]) for member in self._forests), strict=True)
        forests = [member.final for member in self._forests]
        trees = Ensemble(
            self._nodes,
            np.concatenate([own + start for own, start in zip(roots, self._starts, strict=True)]),
            np.concatenate(leaves),
            max(forest.depth for forest in forests),
        )
        precision = max(forest.precision for forest in forests)
        return Sum("trees", trees, intercept, self._columns, self._columns.sources, precision)


def side_by_side(sums: list[Sum], terms: Any) -> Sum:
    """The total of some sums, given the terms that read all their columns in turn."""
    if len(sums) == 1:
        return sums[0]
    return Sum(
        " and ".join(dict.fromkeys(total.name for total in sums)),
        terms,
        sum(total.intercept for total in sums),
        lambda rows: np.vstack([total.encode(rows) for total in sums]),
        [source for total in sums for source in total.sources],
        max(total.precision for total in sums),
    )


def compile_score(predict: Score, margins: Score | None, sums_of: Callable[[Affine], Sums]) -> Compiled:
    sums: list[Sum] = []
    places: dict[Affine, slice] = {}
    starts: dict[Affine, list[int]] = {}  # of each output's sums
    for part in dict.fromkeys(affine_parts(predict)):
        first, starts[part] = len(sums), []
        for weights in np.eye(len(part.shift)):
            starts[part].append(len(sums) - first)
            sums += sums_of(part).pieces(weights)
        places[part] = slice(first, len(sums))

    def outputs(score: Score, values: np.ndarray) -> np.ndarray:
        def value_of(part: Affine) -> np.ndarray:
            own = values[:, places[part]]
            return own if own.shape[1] == len(part.shift) else np.add.reduceat(own, starts[part], axis=1)

        return evaluate(score, value_of)

    return Compiled(tuple(sums), partial(outputs, predict), partial(outputs, margins) if margins else None)
